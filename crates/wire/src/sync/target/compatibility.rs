//! Checks whether a subject's compatibility level lets a schema follow the versions before it.

use std::sync::Arc;

use reschema_schema_model::{Direction, Level, Schema};
use reschema_transform::Finding;

use super::SubjectSettings;
use crate::stored::{ImportedText, SchemaIdentity, StoredSchema};
use crate::sync::rewritten::{Purpose, RewrittenSchema};
use crate::{SchemaText, Version};

/// A live version that the subject has, or will have by the time that the next schema comes.
pub(super) struct LiveVersion {
    /// The id; `None` until the version is registered.
    pub id: Option<i32>,
    /// What messages call it, such as "version 2 of orders-value".
    pub label: String,
    pub text: SchemaText,
    schema: Option<Schema>,
    imports: Vec<ImportedText>,
    /// Where it comes from; `None` if it is not from this job, as when a team has registered its own schema.
    pub origin: Option<VersionOrigin>,
}

/// The source version that a live version was made from.
pub(super) struct VersionOrigin {
    subject: String,
    number: Option<i32>,
    stored: Arc<StoredSchema>,
    purpose: Purpose,
}

/// One reason why the level forbids a schema.
pub(super) struct LevelConflict {
    pub message: String,
    /// Whether no chain could avoid it: the two source versions conflict as well, or one is a tombstone's old key.
    pub is_unavoidable: bool,
    /// Whether the other version is not from this job.
    pub is_with_foreign_version: bool,
}

impl VersionOrigin {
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
    pub fn registered(version: &Version, stored: &StoredSchema) -> Self {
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
            label: label.unwrap_or_else(|| {
                "a schema that records use and that is not a version of the source subject".to_owned()
            }),
            text: rewritten.text.clone(),
            schema: rewritten.schema.clone(),
            imports: rewritten.source.imports.clone(),
            origin: Some(VersionOrigin::of(rewritten)),
        }
    }

    /// Whether it is this very schema.
    pub fn is(&self, rewritten: &RewrittenSchema) -> bool {
        SchemaIdentity::new(self.schema.as_ref(), &self.text, &self.imports) == rewritten.identity()
    }

    /// The source version that it was made from, if that came before the schema's in one subject.
    pub fn predecessor_of(&self, rewritten: &RewrittenSchema) -> Option<&StoredSchema> {
        let origin = self.origin.as_ref()?;
        (origin.subject == rewritten.source_subject && origin.number? < rewritten.number()?).then_some(&origin.stored)
    }
}

/// The conflicts of a new schema with the live versions. None are found for Protobuf and JSON Schema, which only the
/// registry can check.
pub(super) fn conflicts(
    settings: &SubjectSettings,
    rewritten: &RewrittenSchema,
    live: &[LiveVersion],
) -> Vec<LevelConflict> {
    let Some(schema) = &rewritten.schema else { return Vec::new() };
    let SubjectSettings { subject, level, .. } = settings;
    // A version without metadata inherits the latest's, and with that its group.
    let with_metadata = match live.last() {
        Some(latest) if rewritten.text.metadata.is_none() => &latest.text,
        _ => &rewritten.text,
    };
    let is_in_group = |version: &&LiveVersion| {
        settings.group.as_ref().is_none_or(|group| version.text.property(group) == with_metadata.property(group))
    };
    let (peers, schemas): (Vec<_>, Vec<_>) =
        live.iter().filter(is_in_group).filter_map(|peer| Some((peer, peer.schema.clone()?))).unzip();
    let describe = |conflict: reschema_schema_model::Conflict| {
        let peer = peers[conflict.index];
        let direction = conflict.direction;
        let is_between_keys = peer
            .origin
            .as_ref()
            .is_some_and(|origin| [origin.purpose, rewritten.purpose].contains(&Purpose::TombstoneKeys));
        let verb = if direction == Direction::Backward { "cannot read" } else { "cannot be read by" };
        LevelConflict {
            message: format!(
                "{subject} has the compatibility level {level}, and the rewritten schema {verb} {}: {}",
                peer.label, conflict.incompatibility
            ),
            is_unavoidable: is_between_keys
                || peer.predecessor_of(rewritten).is_some_and(|old| is_break(&rewritten.source, old, direction)),
            is_with_foreign_version: peer.origin.is_none(),
        }
    };
    level.conflicts(schema, &schemas).into_iter().map(describe).collect()
}

fn is_break(new: &StoredSchema, old: &StoredSchema, direction: Direction) -> bool {
    let (Ok(new), Ok(old)) = (&new.parsed, &old.parsed) else { return false };
    let (reader, writer) = direction.reader_and_writer(new, old);
    !reader.incompatibilities(writer).is_empty()
}

impl LevelConflict {
    pub fn refusal(&self, SubjectSettings { subject, is_new, .. }: &SubjectSettings) -> Finding {
        let remedy = if self.is_with_foreign_version {
            format!(
                "write to another topic with --to, or change the transforms until their result is compatible: \
                 {subject} has a schema that does not come from this job, and its consumers rely on that schema"
            )
        } else if *is_new && self.is_unavoidable {
            "set the target registry's global compatibility level to NONE until the subject is copied, as this \
             registry cannot set NONE for a single subject"
                .into()
        } else if *is_new {
            "correct the transforms, which cause this incompatibility, or set target.compatibility=NONE to create new \
             subjects without compatibility checks"
                .into()
        } else {
            format!(
                "write to another topic with --to, or lower the compatibility level of {subject} in the target \
                 registry"
            )
        };
        Finding::error("incompatible-history", &self.message, remedy)
    }
}

pub(super) fn copied_break(conflict: &str, level: Level) -> Finding {
    let message = format!("{conflict}. Both schemas are in the source, so the incompatible version is copied anyway");
    let remedy = format!(
        "nothing needs to be done; the subject is set to NONE while this one version is registered, and then back to \
         {level}"
    );
    Finding::warning("history-break", message, remedy)
}

pub(super) fn stale_latest(subject: &str, latest: &str) -> Finding {
    let message = format!("this is the source's latest version, but the latest version of {subject} will be {latest}");
    let remedy = "check the clients that set use.latest.version; consumers that use each record's schema id are not \
                  affected";
    Finding::warning("stale-latest", message, remedy)
}

/// The warning for a break that only the registry can detect, as in a Protobuf schema.
pub(super) fn unforeseen_break(SubjectSettings { subject, level, .. }: &SubjectSettings) -> Finding {
    copied_break(
        &format!("{subject} has the compatibility level {level}, and the registry finds this version incompatible"),
        *level,
    )
}
