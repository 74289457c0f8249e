//! Whether a chain changes only a schema. If it does, the records that exist are already its result, and nobody
//! need copy them.

use std::fmt;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Kind, Primitive};

use super::identity::is_identity;
use super::outcome::Writers;
use super::output::PartWriter;
use super::variant::{Node, Variant};
use crate::config::usage::Usage;
use crate::{Chain, Finding, Input, Outcome, Part};

/// The parts that a record may have.
const PRESENT_PARTS: [&[Part]; 3] = [&Part::BOTH, &[Part::Value], &[Part::Key]];

/// What a chain does to some record, beyond giving it one new schema. Of several, the first listed here is reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RecordChange {
    Body(Part),
    Headers,
    Dropped,
    RoutedByData,
    Failed,
    SchemaVaries,
}

enum Verdict {
    SchemaOnly(Box<Outcome>, Usage),
    Changes(RecordChange),
    /// The chain cannot run on this schema at all.
    Refused(Vec<Finding>),
}

/// Whether datums of this schema travel without their length, as they do in Confluent's framing.
pub fn is_plain_bytes(schema: &Schema) -> bool {
    schema.graph().root.kind == Kind::Primitive(Primitive::Bytes)
}

impl Chain {
    /// The one outcome of all records whose `part` has this schema, if the chain leaves every one of them as it is.
    /// Otherwise a finding names the step that does not.
    #[doc(hidden)]
    pub fn schema_only_outcome(&self, topic: &str, part: Part, schema: &Schema) -> Result<Outcome, Vec<Finding>> {
        match self.judge(topic, part, schema) {
            Verdict::SchemaOnly(outcome, usage) => {
                // A mask that misses its field changes no byte either, and would show what it is meant to hide.
                let leaks = self.leaks(&usage);
                if leaks.is_empty() { Ok(*outcome) } else { Err(leaks) }
            }
            Verdict::Refused(findings) => Err(findings),
            Verdict::Changes(change) => Err(vec![self.blame(topic, part, schema, change)]),
        }
    }

    /// One step may undo another. The step to name is the one after the longest start of the chain that is fine.
    fn blame(&self, topic: &str, part: Part, schema: &Schema, mut change: RecordChange) -> Finding {
        let aliases: Vec<_> = self.aliases().collect();
        let mut culprit = aliases.len().saturating_sub(1);
        while culprit > 0 {
            match self.first_steps(culprit).judge(topic, part, schema) {
                Verdict::SchemaOnly(..) => break,
                Verdict::Changes(earlier) => change = earlier,
                Verdict::Refused(_) => {}
            }
            culprit -= 1;
        }
        let alias = aliases.get(culprit).copied().unwrap_or_default();
        let message = format!("the step `{alias}` {change}, and a proxy can change only schemas");
        let remedy = format!("copy the topic with `reschema run`, or take `{alias}` out of the chain");
        Finding::error("changes-records", message, remedy)
    }

    fn judge(&self, topic: &str, part: Part, schema: &Schema) -> Verdict {
        let [key, value] =
            Part::BOTH.map(|other| if other == part { Input::Avro(schema.clone()) } else { Input::Unknown });
        let plan = self.plan(topic, key, value);
        let mut usage = Usage::default();
        let mut outcomes = Vec::new();
        let mut changes = Vec::new();
        for present in PRESENT_PARTS {
            let (variant, exploration) = plan.explore_tree(present, None);
            match exploration.outcomes {
                Ok(found) => outcomes.extend(found.into_iter().filter(|_| present.contains(&part))),
                Err(findings) => return Verdict::Refused(findings),
            }
            usage.merge(&exploration.usage);
            changes.extend(variant.nodes.iter().filter_map(|node| change_at(node, &variant, present)));
        }
        if let Some(change) = changes.into_iter().min() {
            return Verdict::Changes(change);
        }
        let Some(outcome) = outcomes.pop() else { return Verdict::Changes(RecordChange::Dropped) };
        if outcomes.iter().any(|other| other.schema(part) != outcome.schema(part)) {
            return Verdict::Changes(RecordChange::SchemaVaries);
        }
        if outcome.schema(part).is_none_or(|new| is_plain_bytes(new) != is_plain_bytes(schema)) {
            return Verdict::Changes(RecordChange::Body(part));
        }
        Verdict::SchemaOnly(outcome.into(), usage)
    }
}

fn change_at(node: &Node, variant: &Variant, present: &[Part]) -> Option<RecordChange> {
    match node {
        Node::Pending(_) | Node::Ask(..) | Node::Match(..) | Node::Stamp(..) => None,
        Node::Route(_) => Some(RecordChange::RoutedByData),
        Node::Drop => Some(RecordChange::Dropped),
        Node::Refuse(_) => Some(RecordChange::Failed),
        Node::Emit(_, writers) => change_by(writers, variant, present),
    }
}

fn change_by(writers: &Writers, variant: &Variant, present: &[Part]) -> Option<RecordChange> {
    for part in Part::BOTH {
        let is_kept = match &writers.parts[part] {
            PartWriter::Null => !present.contains(&part),
            PartWriter::Copy(origin) => *origin == part,
            PartWriter::Program(origin, program) => *origin == part && is_identity(program, variant.layout(part)),
            PartWriter::Converted(..) => false,
        };
        if !is_kept {
            return Some(RecordChange::Body(part));
        }
    }
    let keeps_headers = writers.added_headers.is_empty() && writers.dropped_headers.is_empty();
    if keeps_headers { None } else { Some(RecordChange::Headers) }
}

impl fmt::Display for RecordChange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body(part) => write!(out, "rewrites the bytes of {part}s"),
            Self::Headers => out.write_str("changes the headers of records"),
            Self::Dropped => out.write_str("drops records"),
            Self::Failed => out.write_str("fails on some records"),
            Self::RoutedByData => out.write_str("chooses a topic for each record"),
            Self::SchemaVaries => out.write_str("gives different records different schemas"),
        }
    }
}
