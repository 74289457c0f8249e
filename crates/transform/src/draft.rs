//! The description of an output record that transforms edit. It holds no data.

use reschema_schema_model::graph::{Graph, TypeId};

use crate::changes::Concealment;
use crate::editor::Editor;
use crate::expr::Expr;
use crate::headers::{Headers, Text};
use crate::layout::{Layout, Slot};
use crate::record::Meta;
use crate::transforms::Transform;
use crate::{Finding, Format, Part};

/// Something that only a record can tell.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    /// 1 if a header has this name, else 0.
    HasHeader(String),
    /// The branch that a union of the input takes.
    Branch(Part, Slot),
    /// 1 if the record has this, else 0.
    Has(Meta),
    /// Text that a topic is named after, and an example for when there is no record.
    Route(Text, String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer {
    Index(usize),
    Text(Option<String>),
}

/// What is known of the records that a draft is for.
#[derive(Clone, Copy)]
pub(crate) struct Answers<'a>(pub &'a [(Test, Answer)]);

impl Answers<'_> {
    pub fn index(self, test: Test) -> Result<usize, Stop> {
        match self.find(&test) {
            Some(Answer::Index(index)) => Ok(*index),
            _ => Err(Stop::Ask(test)),
        }
    }

    pub fn text(self, test: Test) -> Result<Option<String>, Stop> {
        match self.find(&test) {
            Some(Answer::Text(text)) => Ok(text.clone()),
            _ => Err(Stop::Ask(test)),
        }
    }

    /// The answers that named the topic, in order.
    pub fn routing(self) -> Vec<Option<String>> {
        self.0
            .iter()
            .filter_map(|(_, answer)| if let Answer::Text(text) = answer { Some(text.clone()) } else { None })
            .collect()
    }

    fn find(&self, test: &Test) -> Option<&Answer> {
        self.0.iter().find(|(asked, _)| asked == test).map(|(_, answer)| answer)
    }
}

/// Why the chain did not run to its end.
pub(crate) enum Stop {
    Drop,
    /// The chain is run again once the answer is known.
    Ask(Test),
    Refuse(Vec<Finding>),
    /// The schema is fine, but records of this kind are bad.
    Reject(String),
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Self::Refuse(vec![finding])
    }
}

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

/// An output key or value: its type, and where its content comes from.
#[derive(Clone)]
pub(crate) struct Datum {
    pub format: Format,
    /// The input that the slots of `expr` lie in.
    pub origin: Part,
    /// Starts as a copy of the input's graph and is only added to, so ids mean the same in both.
    pub graph: Graph,
    pub expr: Expr,
    /// Records that were given other fields: the copy, and what it is a copy of.
    pub copies: Vec<(TypeId, TypeId)>,
    /// See [`Changes::notes`](crate::changes::Changes::notes).
    pub notes: Vec<Finding>,
    pub concealments: Vec<Concealment>,
}

impl Datum {
    /// The type that `id` began as.
    pub fn original(&self, id: TypeId) -> TypeId {
        self.copies.iter().rev().fold(id, |id, (copy, original)| if id == *copy { *original } else { id })
    }
}

pub(crate) struct Draft<'a> {
    pub topic: String,
    pub data: [Data; 2],
    pub headers: Headers,
    pub warnings: Vec<Finding>,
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
                concealments: Vec::new(),
            }),
        });
        Self { topic: topic.to_owned(), data, headers: Headers::default(), warnings: Vec::new(), sources, answers }
    }

    /// Runs one step, and ties what it finds to the input that it read.
    pub fn apply(&mut self, alias: &str, transform: &dyn Transform) -> Result<(), Stop> {
        let Some(part) = transform.reads() else { return transform.apply(self) };
        let (origin, fit) = match &self.data[part] {
            Data::Null => {
                transform.apply_to_null(self)?;
                if transform.replaces_key() && !matches!(self.data[Part::Key], Data::Null) {
                    self.warnings.push(stranded_tombstone(alias));
                }
                return Ok(());
            }
            Data::Unknown(origin) => {
                if transform.replaces_key() {
                    self.data[Part::Key] = Data::Unknown(*origin);
                }
                return Ok(());
            }
            Data::Opaque => {
                let remedy = format!("set {part}.format to avro or json");
                (part, Err((format!("the {part} is read as plain bytes"), remedy)))
            }
            Data::Structured(datum) => {
                let misfit = |(option, why)| (why, format!("change transforms.{alias}.{option}"));
                (datum.origin, transform.check(datum.format).map_err(misfit))
            }
        };
        let earlier = self.warnings.len();
        let result = match fit {
            Ok(()) => transform.apply(self),
            Err((why, remedy)) => {
                Err(Finding::error("wrong-format", format!("`{alias}` cannot run: {why}"), remedy).into())
            }
        };
        for warning in &mut self.warnings[earlier..] {
            *warning = warning.clone().about(origin);
        }
        result.map_err(|stop| match stop {
            Stop::Refuse(findings) => Stop::Refuse(findings.into_iter().map(|it| it.about(origin)).collect()),
            other => other,
        })
    }

    /// The part, ready to be edited, unless it is null or opaque.
    pub fn edit(&mut self, part: Part) -> Option<Editor<'_>> {
        let Data::Structured(datum) = &mut self.data[part] else { return None };
        let Source::Structured(_, layout) = &mut self.sources[datum.origin] else { return None };
        Some(Editor { datum, layout, warnings: &mut self.warnings, answers: self.answers })
    }

    pub fn has_header(&self, name: &str) -> Result<bool, Stop> {
        self.headers.has(name).map_or_else(|| Ok(self.answers.index(Test::HasHeader(name.to_owned()))? == 1), Ok)
    }

    pub fn has(&self, meta: Meta) -> Result<bool, Stop> {
        Ok(self.answers.index(Test::Has(meta))? == 1)
    }

    pub fn layout(&mut self, part: Part) -> Option<&mut Layout> {
        self.sources[part].layout()
    }
}

fn stranded_tombstone(alias: &str) -> Finding {
    Finding::warning(
        "tombstone-keeps-key",
        format!("a tombstone has no value for `{alias}` to make a key of, so it keeps its old key and deletes nothing"),
        "drop tombstones before this step, with a Filter whose predicate is RecordIsTombstone",
    )
}
