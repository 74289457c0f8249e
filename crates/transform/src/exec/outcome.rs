//! What a finished draft amounts to: a topic, schemas, and the programs that write the bytes.

use reschema_schema_model::Schema;

use super::program::Program;
use super::text::TextProgram;
use super::{compile_avro, compile_json};
use crate::draft::changes::Changes;
use crate::draft::expr::Expr;
use crate::draft::{Data, Datum, Draft, Stop};
use crate::format::layout::{Layout, Slot};
use crate::{Finding, Format, Part};

/// One way in which records leave the chain.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub(crate) index: usize,
    topic: String,
    parts: [Option<OutputPart>; 2],
    warnings: Vec<Finding>,
    /// What the data gave to name the topic.
    pub(crate) routing: Vec<Option<String>>,
}

#[derive(Clone, Debug)]
struct OutputPart {
    origin: Part,
    schema: Option<Schema>,
    changed: bool,
    changes: Changes,
}

pub(crate) struct Writers {
    pub parts: [Writer; 2],
    pub dropped_headers: Vec<String>,
    pub added_headers: Vec<String>,
    pub header_values: Vec<TextProgram>,
}

/// How the bytes of one part are made.
pub(crate) enum Writer {
    Null,
    /// A whole input, untouched.
    Copy(Part),
    Program(Part, Program),
}

impl Outcome {
    /// Numbers the outcomes of one plan from 0, for callers that keep something for each.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The topic after the chain's routers.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// Whether the topic is named after something in the record. In the outcomes that a plan lists without a
    /// record, it is then only an example.
    pub fn is_routed_by_data(&self) -> bool {
        self.routing.iter().any(Option::is_some)
    }

    /// The input that the part is made from; `None` if the part is null.
    pub fn origin(&self, part: Part) -> Option<Part> {
        self.parts[part].as_ref().map(|output| output.origin)
    }

    /// The schema of the part, if it is Avro and not null.
    pub fn schema(&self, part: Part) -> Option<&Schema> {
        self.parts[part].as_ref()?.schema.as_ref()
    }

    /// Whether the part's schema differs from its origin's.
    pub fn schema_changed(&self, part: Part) -> bool {
        self.parts[part].as_ref().is_some_and(|output| output.changed)
    }

    #[doc(hidden)]
    pub fn changes(&self, part: Part) -> Option<&Changes> {
        self.parts[part].as_ref().map(|output| &output.changes)
    }

    /// What the user should know.
    pub fn warnings(&self) -> &[Finding] {
        &self.warnings
    }

    /// Checks the schemas that a draft ended with, and compiles it.
    pub(crate) fn of(draft: &mut Draft<'_>) -> Result<(Self, Writers), Stop> {
        let mut findings = std::mem::take(&mut draft.warnings);
        let [(key, key_writer), (value, value_writer)] = Part::BOTH.map(|part| {
            let origin = match draft.data[part] {
                Data::Null => return (None, Writer::Null),
                Data::Unknown(origin) => origin,
                _ => part,
            };
            match draft.edit(part) {
                Some(editor) => finish(part, editor.datum, editor.layout, &mut findings),
                None => (
                    Some(OutputPart { origin, schema: None, changed: false, changes: Changes::default() }),
                    Writer::Copy(origin),
                ),
            }
        });
        if findings.iter().any(Finding::is_error) {
            return Err(Stop::Refuse(findings));
        }
        let headers = std::mem::take(&mut draft.headers);
        let (added_headers, header_values) = headers
            .added
            .into_iter()
            .map(|(name, text)| (name, TextProgram::new(&text, draft.layout(text.origin))))
            .unzip();
        let outcome = Self {
            index: 0,
            topic: draft.topic.clone(),
            parts: [key, value],
            warnings: findings,
            routing: draft.answers.routing(),
        };
        Ok((
            outcome,
            Writers {
                parts: [key_writer, value_writer],
                dropped_headers: headers.dropped,
                added_headers,
                header_values,
            },
        ))
    }

    /// Equal for outcomes that a caller cannot tell apart.
    pub(crate) fn identity(&self) -> String {
        let parts = Part::BOTH.map(|part| (self.origin(part), self.schema(part).map(Schema::to_string)));
        format!("{:?}", (&self.topic, parts, &self.warnings, &self.routing))
    }
}

fn finish(part: Part, datum: &Datum, layout: &mut Layout, findings: &mut Vec<Finding>) -> (Option<OutputPart>, Writer) {
    let Datum { origin, ref graph, ref expr, .. } = *datum;
    let mut output = OutputPart { origin, schema: None, changed: false, changes: Changes::default() };
    let mut program = Program::default();
    if datum.format == Format::Avro {
        let schema = Schema::from_graph(graph.clone());
        let flaws = schema.flaws();
        // Of two definitions under one name only the first is printed, so the text alone can hide a change.
        output.changed = schema.to_string() != layout.schema.to_string() || flaws.len() != layout.schema.flaws().len();
        findings.extend(flaws.iter().map(|flaw| Finding::from_flaw(flaw, part, output.changed).about(origin)));
        output.schema = Some(schema);
        output.changes = Changes::of(part, datum, layout);
        if compile_avro::compile(graph, &graph.root, expr, layout, &mut program).is_err() {
            let remedy = "correct the schema where it is produced";
            findings
                .push(Finding::error("malformed-schema", "a value has no branch in its union", remedy).about(origin));
        }
    } else if *expr == Expr::Slot(Slot::ROOT) {
        return (Some(output), Writer::Copy(origin));
    } else {
        compile_json::compile(graph, expr, layout, &mut program);
    }
    (Some(output), Writer::Program(origin, program))
}
