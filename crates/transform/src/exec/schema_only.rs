//! Decides whether a chain changes only a schema. If so, the existing records are already valid under the new schema,
//! and need not be copied.

use std::fmt;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Kind, Primitive};

use super::identity::is_identity;
use super::outcome::Writers;
use super::output::PartWriter;
use super::variant::{PlanNode, Variant};
use crate::config::usage::Usage;
use crate::{Chain, Finding, Input, Outcome, Part};

/// The combinations of non-null parts that a record may have.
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

enum SchemaOnlyVerdict {
    SchemaOnly(Box<Outcome>, Usage),
    Changes(RecordChange),
    /// The chain cannot run on this schema at all.
    Refused(Vec<Finding>),
}

/// Whether the schema is plain `bytes`. The Confluent wire format writes such a value without Avro's length prefix.
pub fn is_plain_bytes(schema: &Schema) -> bool {
    schema.graph().root.kind == Kind::Primitive(Primitive::Bytes)
}

impl Chain {
    /// The one outcome of all records whose `part` has this schema, if the chain leaves every one of them as it is.
    /// Otherwise a finding names the step that does not.
    #[doc(hidden)]
    pub fn schema_only_outcome(&self, topic: &str, part: Part, schema: &Schema) -> Result<Outcome, Vec<Finding>> {
        match self.judge(topic, part, schema) {
            SchemaOnlyVerdict::SchemaOnly(outcome, usage) => {
                // A mask that misses its field changes no byte either, and would show what it is meant to hide.
                let leaks = self.leaks(&usage);
                if leaks.is_empty() { Ok(*outcome) } else { Err(leaks) }
            }
            SchemaOnlyVerdict::Refused(findings) => Err(findings),
            SchemaOnlyVerdict::Changes(change) => Err(vec![self.blame(topic, part, schema, change)]),
        }
    }

    /// Reports the step that changes records. One step may undo another, so this is the step after the longest prefix
    /// of the chain that changes only schemas.
    fn blame(&self, topic: &str, part: Part, schema: &Schema, mut change: RecordChange) -> Finding {
        let aliases: Vec<_> = self.aliases().collect();
        let mut culprit = aliases.len().saturating_sub(1);
        while culprit > 0 {
            match self.first_steps(culprit).judge(topic, part, schema) {
                SchemaOnlyVerdict::SchemaOnly(..) => break,
                SchemaOnlyVerdict::Changes(earlier) => change = earlier,
                SchemaOnlyVerdict::Refused(_) => {}
            }
            culprit -= 1;
        }
        let alias = aliases.get(culprit).copied().unwrap_or_default();
        let message = format!("the transform `{alias}` {change}, and a proxy can change only schemas");
        let remedy = format!("copy the topic with `reschema run`, or take `{alias}` out of `transforms`");
        Finding::error("changes-records", message, remedy)
    }

    fn judge(&self, topic: &str, part: Part, schema: &Schema) -> SchemaOnlyVerdict {
        let [key, value] =
            Part::BOTH.map(|other| if other == part { Input::Avro(schema.clone()) } else { Input::Unknown });
        let plan = self.plan(topic, key, value);
        let mut usage = Usage::default();
        let mut outcomes = Vec::new();
        let mut changes = Vec::new();
        for present in PRESENT_PARTS {
            let (variant, exploration) = plan.explore_tree(present, None);
            match exploration.outcomes {
                Ok(found) if present.contains(&part) => outcomes.extend(found),
                Ok(_) => {}
                Err(findings) => return SchemaOnlyVerdict::Refused(findings),
            }
            usage.merge(&exploration.usage);
            changes.extend(variant.nodes.iter().filter_map(|node| change_at(node, &variant, present)));
        }
        if let Some(change) = changes.into_iter().min() {
            return SchemaOnlyVerdict::Changes(change);
        }
        let Some(outcome) = outcomes.pop() else { return SchemaOnlyVerdict::Changes(RecordChange::Dropped) };
        if outcomes.iter().any(|other| other.schema(part) != outcome.schema(part)) {
            return SchemaOnlyVerdict::Changes(RecordChange::SchemaVaries);
        }
        if outcome.schema(part).is_none_or(|new| is_plain_bytes(new) != is_plain_bytes(schema)) {
            return SchemaOnlyVerdict::Changes(RecordChange::Body(part));
        }
        SchemaOnlyVerdict::SchemaOnly(outcome.into(), usage)
    }
}

fn change_at(node: &PlanNode, variant: &Variant, present: &[Part]) -> Option<RecordChange> {
    match node {
        PlanNode::Pending(_) | PlanNode::Ask(..) | PlanNode::Match(..) | PlanNode::Stamp(..) => None,
        PlanNode::Route(_) => Some(RecordChange::RoutedByData),
        PlanNode::Drop => Some(RecordChange::Dropped),
        PlanNode::Refuse(_) => Some(RecordChange::Failed),
        PlanNode::Emit(_, writers) => change_by(writers, variant, present),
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
