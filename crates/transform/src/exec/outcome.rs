//! The result of a finished draft: a topic, schemas, and the programs that write the bytes.

use std::sync::Arc;

use foldhash::HashMap;
use reschema_schema_model::Schema;

use super::output::{self, OutputPart, PartWriter};
use super::text::TextProgram;
use crate::config::usage::Usage;
use crate::draft::changes::Changes;
use crate::draft::{Draft, Stop};
use crate::{Chain, Finding, Format, Part};

/// One possible result of the transforms: a target topic, and the format and schema of the key and of the value.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub(crate) index: usize,
    topic: String,
    parts: [Option<OutputPart>; 2],
    warnings: Vec<Finding>,
    /// The texts from the record that the topic was named after.
    pub(crate) routing: Vec<Option<String>>,
    usage: Usage,
}

/// The programs that write the key, the value and the headers for one outcome.
pub(crate) struct Writers {
    pub parts: [PartWriter; 2],
    pub dropped_headers: Vec<String>,
    pub added_headers: Vec<String>,
    pub header_values: Vec<TextProgram>,
}

impl Outcome {
    /// The outcome's number within its plan, from 0, for callers that cache something for each outcome. A number is
    /// never reused. If records name thousands of topics, the plan forgets its outcomes, and an outcome that occurs
    /// again gets a new number.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The topic after the chain's routers.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// Whether the topic is named after something in the record. If the outcome was listed without a record, its topic
    /// is then only an example.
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

    /// Whether the part is written as JSON or by a converter, so that no registry has its schema.
    #[doc(hidden)]
    pub fn is_unframed(&self, part: Part) -> bool {
        matches!(self.format(part), Some(Format::Json | Format::Converter(_)))
    }

    /// The alias of the `Conform` step whose schema the part has, if no later step has changed that.
    #[doc(hidden)]
    pub fn conformed_by(&self, part: Part) -> Option<&str> {
        self.parts[part].as_ref()?.conformed_by.as_deref()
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
        let (key, key_writer) = output::finish(Part::Key, draft, chain, &mut findings)?;
        let (value, value_writer) = output::finish(Part::Value, draft, chain, &mut findings)?;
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

/// The outcomes that a plan has produced. Outcomes that a caller cannot tell apart are merged, and share an index.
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
    conformed_by: [Option<String>; 2],
    warnings: Vec<Finding>,
}

impl OutcomeSet {
    pub fn intern(&mut self, mut outcome: Outcome) -> Arc<Outcome> {
        let key = OutcomeKey {
            topic: outcome.topic.clone(),
            is_routed_by_data: outcome.is_routed_by_data(),
            origins: Part::BOTH.map(|part| outcome.origin(part)),
            formats: Part::BOTH.map(|part| outcome.format(part)),
            conformed_by: Part::BOTH.map(|part| outcome.conformed_by(part).map(str::to_owned)),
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

    /// The outcomes, in the order in which they were first produced.
    pub fn into_vec(self) -> Vec<Outcome> {
        let mut outcomes: Vec<_> = self.by_key.into_values().flatten().map(Arc::unwrap_or_clone).collect();
        outcomes.sort_by_key(Outcome::index);
        outcomes
    }
}
