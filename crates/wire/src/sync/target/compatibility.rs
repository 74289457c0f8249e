//! Whether a subject's level lets a schema follow the versions before it.

use std::sync::Arc;

use reschema_schema_model::{Direction, Level, Schema};
use reschema_transform::Finding;

use super::SubjectSettings;
use crate::stored::{Identity, Import, Stored};
use crate::sync::rewritten::{Purpose, RewrittenSchema};
use crate::{SchemaText, Version};

/// A live version that the subject has, or will have by the time that the next schema comes.
pub(super) struct LiveVersion {
    /// `None` until it is registered.
    pub id: Option<i32>,
    pub label: String,
    pub text: SchemaText,
    schema: Option<Schema>,
    imports: Vec<Import>,
    /// `None` if it is no schema of this job, as when a team has registered its own schema.
    pub origin: Option<Provenance>,
}

/// The source version that a live version was made from.
pub(super) struct Provenance {
    subject: String,
    number: Option<i32>,
    stored: Arc<Stored>,
    purpose: Purpose,
}

/// One reason why the level forbids a schema.
pub(super) struct Conflict {
    pub message: String,
    /// Whether no chain could avoid it: the two source versions conflict as well, or one is a tombstone's old key.
    pub is_unavoidable: bool,
    pub is_with_foreign_version: bool,
}

impl Provenance {
    pub fn of(rewritten: &RewrittenSchema) -> Self {
        Self {
            subject: rewritten.source_subject.clone(),
            number: rewritten.number(),
            stored: rewritten.source.clone(),
            purpose: rewritten.purpose,
        }
    }
}

impl LiveVersion {
    pub fn registered(version: &Version, stored: &Stored) -> Self {
        Self {
            id: Some(version.id),
            label: format!("version {} of {}", version.number, version.subject),
            text: stored.text.clone(),
            schema: stored.parsed.clone().ok(),
            imports: stored.imports.clone(),
            origin: None,
        }
    }

    pub fn planned(rewritten: &RewrittenSchema) -> Self {
        let label = rewritten
            .version
            .as_ref()
            .map(|version| format!("the rewritten version {} of {}", version.number, version.subject));
        Self {
            id: None,
            label: label.unwrap_or_else(|| "an unlisted schema".to_owned()),
            text: rewritten.text.clone(),
            schema: rewritten.schema.clone(),
            imports: rewritten.source.imports.clone(),
            origin: Some(Provenance::of(rewritten)),
        }
    }

    /// Whether it is this very schema.
    pub fn is(&self, rewritten: &RewrittenSchema) -> bool {
        Identity::new(self.schema.as_ref(), &self.text, &self.imports) == rewritten.identity()
    }

    /// The source version that it was made from, if that came before the schema's in one subject.
    pub fn predecessor_of(&self, rewritten: &RewrittenSchema) -> Option<&Stored> {
        let origin = self.origin.as_ref()?;
        (origin.subject == rewritten.source_subject && origin.number? < rewritten.number()?).then_some(&origin.stored)
    }
}

/// Only the registry can judge Protobuf and JSON Schema, so they have none here.
pub(super) fn conflicts(
    settings: &SubjectSettings,
    rewritten: &RewrittenSchema,
    live: &[LiveVersion],
) -> Vec<Conflict> {
    let (Some(schema), SubjectSettings { subject, level, .. }) = (&rewritten.schema, settings) else {
        return Vec::new();
    };
    // A version without metadata inherits the latest's, and with that its group.
    let heir = live.last().filter(|_| rewritten.text.metadata.is_none()).map_or(&rewritten.text, |latest| &latest.text);
    let is_in_group = |version: &&LiveVersion| {
        settings.group.as_ref().is_none_or(|group| version.text.property(group) == heir.property(group))
    };
    let (peers, schemas): (Vec<_>, Vec<_>) =
        live.iter().filter(is_in_group).filter_map(|peer| Some((peer, peer.schema.clone()?))).unzip();
    let describe = |conflict: reschema_schema_model::Conflict| {
        let (peer, direction) = (peers[conflict.index], conflict.direction);
        let is_between_keys = peer
            .origin
            .as_ref()
            .is_some_and(|origin| [origin.purpose, rewritten.purpose].contains(&Purpose::TombstoneKeys));
        let verb = if direction == Direction::Backward { "cannot read" } else { "cannot be read by" };
        Conflict {
            message: format!(
                "{subject} is {level}, and the rewritten schema {verb} {}: {}",
                peer.label, conflict.incompatibility
            ),
            is_unavoidable: is_between_keys
                || peer.predecessor_of(rewritten).is_some_and(|old| is_break(&rewritten.source, old, direction)),
            is_with_foreign_version: peer.origin.is_none(),
        }
    };
    level.conflicts(schema, &schemas).into_iter().map(describe).collect()
}

fn is_break(new: &Stored, old: &Stored, direction: Direction) -> bool {
    let (Ok(new), Ok(old)) = (&new.parsed, &old.parsed) else { return false };
    let (reader, writer) = direction.reader_and_writer(new, old);
    !reader.incompatibilities(writer).is_empty()
}

impl Conflict {
    pub fn refusal(&self, SubjectSettings { subject, is_free, .. }: &SubjectSettings) -> Finding {
        let remedy = if self.is_with_foreign_version {
            format!(
                "write to another topic with --to, or change the chain until its result fits: {subject} has a schema \
                 that is not this job's, and its readers rely on that"
            )
        } else if *is_free && self.is_unavoidable {
            "set the target's global level to NONE until the subject is copied, as it cannot do that for one subject"
                .into()
        } else if *is_free {
            "correct the chain, which makes this break, or set target.compatibility=NONE, which new subjects then take"
                .into()
        } else {
            format!("write to another topic with --to, or lower the level of {subject} in the registry")
        };
        Finding::error("incompatible-history", &self.message, remedy)
    }
}

pub(super) fn copied_break(conflict: &str, level: Level) -> Finding {
    let message = format!("{conflict}. Both schemas are in the source, so the break is copied");
    let remedy = format!("none: the subject is NONE for this one version, and then {level} again");
    Finding::warning("history-break", message, remedy)
}

pub(super) fn stale_latest(subject: &str, latest: &str) -> Finding {
    let message = format!("this is the source's latest version, but the latest version of {subject} will be {latest}");
    let remedy = "check readers that set use.latest.version; those that follow each record's id are not affected";
    Finding::warning("stale-latest", message, remedy)
}

/// For a break that only the registry can see, as in Protobuf.
pub(super) fn unforeseen_break(SubjectSettings { subject, level, .. }: &SubjectSettings) -> Finding {
    copied_break(&format!("{subject} is {level}, and the registry finds this version incompatible"), *level)
}
