//! The description of an output record that transforms edit. It holds no data.

#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
pub(crate) mod changes;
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
pub(crate) use self::question::{Answer, Answers, Question, Stop};
use crate::config::usage::Usage;
use crate::format::layout::{Layout, Reading};
use crate::record::Meta;
use crate::{Finding, Part};

/// What a plan knows of one part of its input.
pub(crate) enum Source {
    Null,
    /// An envelope with a schema and no payload. Steps take it for null, and yet it is no tombstone in Kafka.
    EmptyEnvelope,
    Opaque,
    /// There, but of a shape that only a record will tell. Steps that read it are taken on trust.
    Unknown,
    Structured(Layout),
}

impl Source {
    pub fn layout(&mut self) -> Option<&mut Layout> {
        if let Self::Structured(layout) = self { Some(layout) } else { None }
    }
}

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
    pub answers: Answers<'a>,
    /// The parts that are null, and are to be copied all the same.
    pub empty_envelopes: [bool; 2],
    /// Whether a step that replaces keys has left this one, as the record is a tombstone.
    pub keeps_old_key: bool,
    /// Whether a step has given the record another timestamp.
    has_new_timestamp: bool,
    sources: &'a mut [Source; 2],
}

impl<'a> Draft<'a> {
    /// A draft that copies its input.
    pub fn new(topic: &str, sources: &'a mut [Source; 2], answers: Answers<'a>) -> Self {
        let data = Part::BOTH.map(|origin| match &sources[origin] {
            Source::Null | Source::EmptyEnvelope => Data::Null,
            Source::Opaque => Data::Opaque,
            Source::Unknown => Data::Unknown(origin),
            Source::Structured(layout) if layout.reading == Reading::AnyJson => Data::Unknown(origin),
            Source::Structured(layout) => Data::Structured(Datum::new(origin, layout).into()),
        });
        Self {
            topic: topic.to_owned(),
            data,
            empty_envelopes: sources.each_ref().map(|source| matches!(source, Source::EmptyEnvelope)),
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
        let Source::Structured(layout) = &mut self.sources[datum.origin] else { return None };
        Some(Editor { datum, layout, warnings: &mut self.warnings, usage: &mut self.usage, answers: self.answers })
    }

    /// False if the part is known to be null, plain bytes, or anything else than a record.
    pub fn has_fields(&self, part: Part) -> bool {
        match &self.data[part] {
            Data::Null | Data::Opaque => false,
            Data::Unknown(_) => true,
            Data::Structured(datum) => datum.graph.root.branches().iter().any(|ty| datum.graph.record(ty).is_some()),
        }
    }

    /// Whether this part of the input is JSON.
    pub fn is_json(&self, origin: Part) -> bool {
        matches!(&self.sources[origin], Source::Structured(layout) if layout.reading != Reading::Avro)
    }

    /// The part as a document of any shape, if it is JSON whose shape is not known.
    pub fn any_json(&mut self, part: Part) -> Option<Datum> {
        let Data::Unknown(origin) = self.data[part] else { return None };
        Some(Datum::new(origin, self.layout(origin)?))
    }

    /// Edits a datum that is no part of the draft.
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

    /// What stands for `meta` at this place in the chain.
    pub fn current(&self, meta: Meta) -> Meta {
        if meta == Meta::Timestamp && self.has_new_timestamp { Meta::NewTimestamp } else { meta }
    }

    /// Gives the record the timestamp that `millis` spells. Where that is null, it keeps the one that it has.
    pub fn set_timestamp(&mut self, millis: Text) -> Result<(), Stop> {
        self.answers.index(Question::Timestamp(millis))?;
        self.has_new_timestamp = true;
        Ok(())
    }

    /// The text of the record at hand that its topic is named after. `None` if that is null or blank.
    pub fn route(&self, text: Text) -> Result<Option<String>, Stop> {
        self.answers.text(Question::Route(text, "example".into()))
    }

    /// Notes that only a record can tell its topic.
    pub fn route_to_example(&mut self) -> Result<(), Stop> {
        if let Some(example) = self.route(Text::constant(""))? {
            self.topic = example;
        }
        Ok(())
    }

    /// Makes the part null in Kafka too.
    pub fn remove(&mut self, part: Part) {
        self.data[part] = Data::Null;
        self.empty_envelopes[part] = false;
    }

    pub fn layout(&mut self, part: Part) -> Option<&mut Layout> {
        self.sources[part].layout()
    }
}
