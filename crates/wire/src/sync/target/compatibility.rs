//! Whether a subject's level lets an image follow the versions before it.

use std::sync::Arc;

use reschema_schema_model::{Direction, Level, Schema};
use reschema_transform::Finding;

use super::Settings;
use crate::stored::{Identity, Import, Stored};
use crate::sync::image::{Image, Purpose};
use crate::{SchemaText, Version};

/// A live version that the subject has, or will have by the time that the next image comes.
pub(super) struct Held {
    /// `None` until it is registered.
    pub id: Option<i32>,
    pub label: String,
    pub text: SchemaText,
    schema: Option<Schema>,
    imports: Vec<Import>,
    /// `None` if it is no image of this job, as when a team has registered its own schema.
    pub origin: Option<Origin>,
}

/// The source version that a held version is the image of.
pub(super) struct Origin {
    subject: String,
    number: Option<i32>,
    stored: Arc<Stored>,
    purpose: Purpose,
}

/// One reason why the level forbids an image.
pub(super) struct Conflict {
    pub message: String,
    /// Whether no chain could avoid it: the two source versions conflict as well, or one is a tombstone's old key.
    pub is_unavoidable: bool,
    pub is_with_foreign_version: bool,
}

impl Origin {
    pub fn of(image: &Image) -> Self {
        Self {
            subject: image.source_subject.clone(),
            number: image.number(),
            stored: image.source.clone(),
            purpose: image.purpose,
        }
    }
}

impl Held {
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

    pub fn planned(image: &Image) -> Self {
        let label =
            image.version.as_ref().map(|(subject, number)| format!("the image of version {number} of {subject}"));
        Self {
            id: None,
            label: label.unwrap_or_else(|| "an unlisted schema".to_owned()),
            text: image.text.clone(),
            schema: image.schema.clone(),
            imports: image.source.imports.clone(),
            origin: Some(Origin::of(image)),
        }
    }

    /// Whether it is this very schema.
    pub fn is(&self, image: &Image) -> bool {
        Identity::new(self.schema.as_ref(), &self.text, &self.imports) == image.identity()
    }

    /// The source version that it was made from, if that came before the image's in one subject.
    pub fn predecessor_of(&self, image: &Image) -> Option<&Stored> {
        let origin = self.origin.as_ref()?;
        (origin.subject == image.source_subject && origin.number? < image.number()?).then_some(&origin.stored)
    }
}

/// Only the registry can judge Protobuf and JSON Schema, so they have none here.
pub(super) fn conflicts(settings: &Settings, image: &Image, held: &[Held]) -> Vec<Conflict> {
    let (Some(schema), Settings { subject, level, .. }) = (&image.schema, settings) else { return Vec::new() };
    // A version without metadata inherits the latest's, and with that its group.
    let heir = held.last().filter(|_| image.text.metadata.is_none()).map_or(&image.text, |latest| &latest.text);
    let is_in_group =
        |it: &&Held| settings.group.as_ref().is_none_or(|group| it.text.property(group) == heir.property(group));
    let (peers, schemas): (Vec<_>, Vec<_>) =
        held.iter().filter(is_in_group).filter_map(|it| Some((it, it.schema.clone()?))).unzip();
    let describe = |conflict: reschema_schema_model::Conflict| {
        let (peer, direction) = (peers[conflict.index], conflict.direction);
        let is_between_keys =
            peer.origin.as_ref().is_some_and(|it| [it.purpose, image.purpose].contains(&Purpose::TombstoneKeys));
        let verb = if direction == Direction::Backward { "cannot read" } else { "cannot be read by" };
        Conflict {
            message: format!(
                "{subject} is {level}, and the rewritten schema {verb} {}: {}",
                peer.label, conflict.incompatibility
            ),
            is_unavoidable: is_between_keys
                || peer.predecessor_of(image).is_some_and(|old| is_break(&image.source, old, direction)),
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
    pub fn refusal(&self, Settings { subject, is_free, .. }: &Settings) -> Finding {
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
    let message = format!("the latest of {subject} will be {latest}, not the image of this version");
    let remedy = "check readers that set use.latest.version; those that follow each record's id are not affected";
    Finding::warning("stale-latest", message, remedy)
}

/// For a break that only the registry can see, as in Protobuf.
pub(super) fn unforeseen_break(Settings { subject, level, .. }: &Settings) -> Finding {
    copied_break(&format!("{subject} is {level}, and the registry finds this version incompatible"), *level)
}
