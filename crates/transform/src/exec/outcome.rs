//! What a finished draft amounts to: a topic, schemas, and the programs that write the bytes.

use std::sync::Arc;

use foldhash::HashMap;
use reschema_schema_model::Schema;

use super::compile::compile;
use super::json_writer::JsonWriter;
use super::program::Compiled;
use super::text::TextProgram;
use crate::config::usage::Usage;
use crate::draft::changes::Changes;
use crate::draft::expr::Expr;
use crate::draft::{Data, Datum, Draft, Stop};
use crate::finding::FindingKind;
use crate::format::layout::{Layout, Slot};
use crate::{Chain, Finding, Format, Part};

/// One way in which records leave the chain.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub(crate) index: usize,
    topic: String,
    parts: [Option<OutputPart>; 2],
    warnings: Vec<Finding>,
    /// What the data gave to name the topic.
    pub(crate) routing: Vec<Option<String>>,
    usage: Usage,
}

#[derive(Clone, Debug)]
struct OutputPart {
    origin: Part,
    format: Format,
    schema: Option<Schema>,
    changed: bool,
    /// The `Conform` step whose schema this is, unchanged.
    given_to: Option<String>,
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
    Program(Part, Compiled),
    /// What the program writes in Avro is then written as JSON.
    AsJson(Part, Compiled, Box<JsonWriter>),
}

impl Outcome {
    /// Numbers the outcomes of one plan from 0, for callers that keep something for each. A number is never
    /// reused, but where data names thousands of topics, an outcome that returns may get a new one.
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

    /// How the part is written; `None` if it is null.
    pub fn format(&self, part: Part) -> Option<Format> {
        self.parts[part].as_ref().map(|output| output.format)
    }

    /// The alias of the `Conform` step whose schema the part has, if no later step has changed that.
    #[doc(hidden)]
    pub fn conformed_by(&self, part: Part) -> Option<&str> {
        self.parts[part].as_ref()?.given_to.as_deref()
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

    /// What the chain matched for the first record that came to this outcome.
    #[doc(hidden)]
    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    /// What the user should know.
    pub fn warnings(&self) -> &[Finding] {
        &self.warnings
    }

    /// Checks the schemas that a draft ended with, and compiles it.
    pub(crate) fn of(draft: &mut Draft<'_>, chain: &Chain) -> Result<(Self, Writers), Stop> {
        let mut findings = std::mem::take(&mut draft.warnings);
        let [(key, key_writer), (value, value_writer)] = Part::BOTH.map(|part| {
            let origin = match draft.data[part] {
                Data::Null => return (None, Writer::Null),
                Data::Unknown(origin) => origin,
                _ => part,
            };
            if let Some(editor) = draft.edit(part) {
                let (output, writer) = finish(part, editor.datum, editor.layout, chain, &mut findings);
                return (Some(output), writer);
            }
            let format = if draft.is_json(origin) { Format::Json } else { Format::Bytes };
            // Of JSON whose shape is not known, an earlier step may have made anything.
            if matches!(draft.data[part], Data::Opaque) || format == Format::Json && chain.reads_any_json(origin) {
                findings.extend(unwritable(part, format, chain).map(|finding| finding.about(origin)));
            }
            (Some(OutputPart::new(origin, format)), Writer::Copy(origin))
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
            usage: draft.usage.clone(),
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
}

/// The outcomes that a plan has come to. Those that a caller cannot tell apart are one, and share an index.
#[derive(Default)]
pub(crate) struct OutcomeSet {
    /// The outcomes under one key differ in their schemas.
    by_key: HashMap<OutcomeKey, Vec<Arc<Outcome>>>,
    next_index: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct OutcomeKey {
    topic: String,
    is_routed_by_data: bool,
    origins: [Option<Part>; 2],
    formats: [Option<Format>; 2],
    given_to: [Option<String>; 2],
    warnings: Vec<Finding>,
}

impl OutcomeSet {
    pub fn intern(&mut self, mut outcome: Outcome) -> Arc<Outcome> {
        let key = OutcomeKey {
            topic: outcome.topic.clone(),
            is_routed_by_data: outcome.is_routed_by_data(),
            origins: Part::BOTH.map(|part| outcome.origin(part)),
            formats: Part::BOTH.map(|part| outcome.format(part)),
            given_to: Part::BOTH.map(|part| outcome.conformed_by(part).map(str::to_owned)),
            warnings: outcome.warnings.clone(),
        };
        let similar = self.by_key.entry(key).or_default();
        let has_same_schemas =
            |known: &&Arc<Outcome>| Part::BOTH.iter().all(|part| known.schema(*part) == outcome.schema(*part));
        if let Some(known) = similar.iter().find(has_same_schemas) {
            return known.clone();
        }
        outcome.index = self.next_index;
        self.next_index += 1;
        let outcome = Arc::new(outcome);
        similar.push(outcome.clone());
        outcome
    }

    /// Frees the outcomes. Their indexes are not given out again.
    pub fn forget(&mut self) {
        self.by_key.clear();
    }

    /// In the order in which they came.
    pub fn into_vec(self) -> Vec<Outcome> {
        let mut outcomes: Vec<_> = self.by_key.into_values().flatten().map(Arc::unwrap_or_clone).collect();
        outcomes.sort_by_key(Outcome::index);
        outcomes
    }
}

impl OutputPart {
    fn new(origin: Part, format: Format) -> Self {
        Self { origin, format, schema: None, changed: false, given_to: None, changes: Changes::default() }
    }
}

fn finish(
    part: Part,
    datum: &Datum,
    layout: &mut Layout,
    chain: &Chain,
    findings: &mut Vec<Finding>,
) -> (OutputPart, Writer) {
    let Datum { origin, format, ref graph, ref expr, ref functions, .. } = *datum;
    let mut output = OutputPart::new(origin, format);
    findings.extend(unwritable(part, format, chain).map(|finding| finding.about(origin)));
    if format == Format::Json && *expr == Expr::Slot(Slot::ROOT) {
        return (output, Writer::Copy(origin));
    }
    let program = compile(format, graph, expr, functions, layout).unwrap_or_else(|_| {
        let remedy = "correct the schema where it is produced";
        findings.push(Finding::error("malformed-schema", "a value has no branch in its union", remedy).about(origin));
        Compiled::default()
    });
    if format == Format::Json {
        return (output, Writer::Program(origin, program));
    }
    output.changes = Changes::of(part, datum, layout);
    if chain.output_format(part) == Some(Format::Json) {
        output.format = Format::Json;
        return (output, Writer::AsJson(origin, program, JsonWriter::new(graph, chain.limits.json_bytes).into()));
    }
    let schema = Schema::from_graph(graph.clone());
    let flaws = schema.flaws();
    // Of two definitions under one name only the first is compared, so equal schemas can hide a change.
    output.changed = schema != layout.schema || flaws.len() != layout.schema.flaws().len();
    findings.extend(flaws.iter().map(|flaw| Finding::from_flaw(flaw, part, output.changed).about(origin)));
    let conformed = datum.conformed.as_ref().filter(|conformed| conformed.schema == schema);
    output.given_to = conformed.map(|conformed| conformed.alias.clone());
    output.schema = Some(schema);
    (output, Writer::Program(origin, program))
}

/// Why a part that ends the chain in `format` cannot be written in the format that the job asks for.
fn unwritable(part: Part, format: Format, chain: &Chain) -> Option<Finding> {
    let (message, remedy) = match (format, chain.output_format(part)?) {
        (Format::Bytes, _) => (
            format!("the {part} is read as plain bytes, so it cannot be written in another format"),
            format!("set {part}.format to avro or json, or remove target.{part}.format"),
        ),
        (Format::Json, Format::Avro) => (
            format!("the {part} is JSON, and no step gives it a schema to be written as Avro"),
            format!("let a Conform{} step apply to it, or remove target.{part}.format", part.suffix()),
        ),
        _ => return None,
    };
    Some(Finding::of_kind(FindingKind::WrongFormat, message, remedy))
}
