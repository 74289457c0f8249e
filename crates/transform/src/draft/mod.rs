//! A *draft* describes an output record without holding any data. It starts as a copy of the input, and each transform
//! edits it.

#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
pub(crate) mod changes;
mod conversions;
mod datum;
pub(crate) mod defaults;
pub(crate) mod editor;
pub(crate) mod expr;
pub(crate) mod headers;
pub(crate) mod loops;
mod question;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
pub(crate) mod redaction;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
pub(crate) mod value_changes;

pub(crate) use self::datum::{Conformed, Datum};
use self::editor::Editor;
use self::headers::{Headers, Text};
pub(crate) use self::question::{Answer, KnownAnswers, Question, Stop};
use crate::config::usage::Usage;
use crate::format::layout::{Layout, ScanMode};
use crate::record::Meta;
use crate::{Finding, Part};

/// What a plan knows of one part of its input.
pub(crate) enum PartSource {
    Null,
    /// An envelope with a schema and a null payload. Steps treat it as null, although it is not a tombstone in Kafka.
    EmptyEnvelope,
    Opaque,
    /// Present, but of a shape that only a record will tell. Steps that read it are assumed to succeed.
    Unknown,
    Structured(Layout),
}

impl PartSource {
    pub fn layout(&mut self) -> Option<&mut Layout> {
        if let Self::Structured(layout) = self { Some(layout) } else { None }
    }
}

/// What the output's key or value is, after the steps so far.
pub(crate) enum Data {
    Null,
    Opaque,
    /// Made from this part of the input, whose shape is not known. If that is JSON, steps that look for their
    /// fields by name can still [read it](Draft::any_json).
    Unknown(Part),
    Structured(Box<Datum>),
}

pub(crate) struct Draft<'a> {
    pub topic: String,
    pub data: [Data; 2],
    pub headers: Headers,
    pub warnings: Vec<Finding>,
    pub usage: Usage,
    pub answers: KnownAnswers<'a>,
    /// For each part, whether it is an envelope with a null payload. Steps see null, but the envelope is copied.
    pub empty_envelopes: [bool; 2],
    /// Whether a step that replaces keys has left the old key, because the record is a tombstone.
    pub keeps_old_key: bool,
    /// Whether a step has given the record another timestamp.
    has_new_timestamp: bool,
    sources: &'a mut [PartSource; 2],
}

impl<'a> Draft<'a> {
    /// A draft that copies its input.
    pub fn new(topic: &str, sources: &'a mut [PartSource; 2], answers: KnownAnswers<'a>) -> Self {
        let data = Part::BOTH.map(|origin| match &sources[origin] {
            PartSource::Null | PartSource::EmptyEnvelope => Data::Null,
            PartSource::Opaque => Data::Opaque,
            PartSource::Unknown => Data::Unknown(origin),
            PartSource::Structured(layout) if layout.scan_mode == ScanMode::AnyJson => Data::Unknown(origin),
            PartSource::Structured(layout) => Data::Structured(Datum::new(origin, layout).into()),
        });
        Self {
            topic: topic.to_owned(),
            data,
            empty_envelopes: sources.each_ref().map(|source| matches!(source, PartSource::EmptyEnvelope)),
            keeps_old_key: false,
            has_new_timestamp: false,
            headers: Headers::default(),
            warnings: Vec::new(),
            usage: Usage::default(),
            sources,
            answers,
        }
    }

    /// The part, ready to be edited, unless it is null or opaque.
    pub fn edit(&mut self, part: Part) -> Option<Editor<'_>> {
        let Data::Structured(datum) = &mut self.data[part] else { return None };
        let PartSource::Structured(layout) = &mut self.sources[datum.origin] else { return None };
        Some(Editor { datum, layout, warnings: &mut self.warnings, usage: &mut self.usage, answers: self.answers })
    }

    /// False if the part is known to be null, plain bytes, or anything other than a record.
    pub fn has_fields(&self, part: Part) -> bool {
        match &self.data[part] {
            Data::Null | Data::Opaque => false,
            Data::Unknown(_) => true,
            Data::Structured(datum) => datum.graph.root.branches().iter().any(|ty| datum.graph.record(ty).is_some()),
        }
    }

    /// Whether this part of the input is JSON.
    pub fn is_json(&self, origin: Part) -> bool {
        matches!(&self.sources[origin], PartSource::Structured(layout) if layout.scan_mode != ScanMode::Avro)
    }

    /// The part as a document of any shape, if it is JSON whose shape is not known.
    pub fn any_json(&mut self, part: Part) -> Option<Datum> {
        let Data::Unknown(origin) = self.data[part] else { return None };
        Some(Datum::new(origin, self.layout(origin)?))
    }

    /// An editor for a datum that is not yet the draft's key or value.
    pub fn edit_apart<'d>(&'d mut self, datum: &'d mut Datum) -> Option<Editor<'d>> {
        let layout = self.sources[datum.origin].layout()?;
        Some(Editor { datum, layout, warnings: &mut self.warnings, usage: &mut self.usage, answers: self.answers })
    }

    pub fn has_header(&self, name: &str) -> Result<bool, Stop> {
        self.headers.has(name).map_or_else(|| Ok(self.answers.index(Question::HasHeader(name.to_owned()))? == 1), Ok)
    }

    pub fn has(&self, meta: Meta) -> Result<bool, Stop> {
        Ok(self.answers.index(Question::Has(self.current(meta)))? == 1)
    }

    /// The metadata that `meta` means at this step: once a step has set the timestamp, later steps see the new one.
    pub fn current(&self, meta: Meta) -> Meta {
        if meta == Meta::Timestamp && self.has_new_timestamp { Meta::NewTimestamp } else { meta }
    }

    /// Sets the record's timestamp to the number in the text `millis`. If that text is null, the record keeps its
    /// timestamp.
    pub fn set_timestamp(&mut self, millis: Text) -> Result<(), Stop> {
        self.answers.index(Question::Timestamp(millis))?;
        self.has_new_timestamp = true;
        Ok(())
    }

    /// Asks for the value of `text` in the current record, to name a topic after it. `None` if it is null or blank.
    pub fn route(&self, text: Text) -> Result<Option<String>, Stop> {
        self.answers.text(Question::Route(text, "example".into()))
    }

    /// Notes that the topic depends on each record's data, and uses an example name for it.
    pub fn route_to_example(&mut self) -> Result<(), Stop> {
        if let Some(example) = self.route(Text::constant(""))? {
            self.topic = example;
        }
        Ok(())
    }

    /// Makes the part null. An envelope with a null payload is removed too.
    pub fn remove(&mut self, part: Part) {
        self.data[part] = Data::Null;
        self.empty_envelopes[part] = false;
    }

    pub fn layout(&mut self, part: Part) -> Option<&mut Layout> {
        self.sources[part].layout()
    }
}
