//! The description of an output record that transforms edit. It holds no data.

#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
pub(crate) mod changes;
mod datum;
pub(crate) mod defaults;
pub(crate) mod editor;
pub(crate) mod expr;
pub(crate) mod headers;
mod question;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
pub(crate) mod redaction;

pub(crate) use self::datum::Datum;
use self::editor::Editor;
use self::expr::Expr;
use self::headers::Headers;
pub(crate) use self::question::{Answer, Answers, Question, Stop};
use crate::config::usage::Usage;
use crate::format::layout::{Layout, Slot};
use crate::record::Meta;
use crate::{Finding, Format, Part};

/// What a plan knows of one part of its input.
pub(crate) enum Source {
    Null,
    Opaque,
    /// There, but of a shape that only a record will tell. Steps that read it are taken on trust.
    Unknown,
    Structured(Format, Layout),
}

impl Source {
    pub fn layout(&mut self) -> Option<&mut Layout> {
        if let Self::Structured(_, layout) = self { Some(layout) } else { None }
    }
}

pub(crate) enum Data {
    Null,
    Opaque,
    /// Made from this part of the input, whose shape is not known.
    Unknown(Part),
    Structured(Datum),
}

pub(crate) struct Draft<'a> {
    pub topic: String,
    pub data: [Data; 2],
    pub headers: Headers,
    pub warnings: Vec<Finding>,
    pub usage: Usage,
    pub answers: Answers<'a>,
    sources: &'a mut [Source; 2],
}

impl<'a> Draft<'a> {
    /// A draft that copies its input.
    pub fn new(topic: &str, sources: &'a mut [Source; 2], answers: Answers<'a>) -> Self {
        let data = Part::BOTH.map(|origin| match &sources[origin] {
            Source::Null => Data::Null,
            Source::Opaque => Data::Opaque,
            Source::Unknown => Data::Unknown(origin),
            Source::Structured(format, layout) => Data::Structured(Datum {
                format: *format,
                origin,
                graph: layout.graph().clone(),
                expr: Expr::Slot(Slot::ROOT),
                copies: Vec::new(),
                notes: Vec::new(),
                redactions: Vec::new(),
            }),
        });
        Self {
            topic: topic.to_owned(),
            data,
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
        let Source::Structured(_, layout) = &mut self.sources[datum.origin] else { return None };
        Some(Editor { datum, layout, warnings: &mut self.warnings, usage: &mut self.usage, answers: self.answers })
    }

    pub fn has_header(&self, name: &str) -> Result<bool, Stop> {
        self.headers.has(name).map_or_else(|| Ok(self.answers.index(Question::HasHeader(name.to_owned()))? == 1), Ok)
    }

    pub fn has(&self, meta: Meta) -> Result<bool, Stop> {
        Ok(self.answers.index(Question::Has(meta))? == 1)
    }

    pub fn layout(&mut self, part: Part) -> Option<&mut Layout> {
        self.sources[part].layout()
    }
}
