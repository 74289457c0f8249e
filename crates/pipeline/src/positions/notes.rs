//! What a job stores beside a position, as the metadata of its commit.
//!
//! It is empty in format 1. Formats 2 and 3 are JSON objects, and 3 has the job's mark. `docs/positions.md` lists the
//! members.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Commit, OffsetRange, Record};
use reschema_wire::SchemaId;
use serde::{Deserialize, Serialize};

use super::JobMark;

const FORMAT: u32 = 3;
/// The default of the brokers' `offset.metadata.max.bytes`.
const MAX_METADATA_BYTES: usize = 4096;
/// This many skipped ids, and as many partition counts, fit into the metadata beside the mark.
const MAX_NOTES: usize = 32;
const MAX_REASON_BYTES: usize = 400;

/// What a job has noted about one source partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    #[serde(rename = "job", skip_serializing_if = "Option::is_none")]
    pub mark: Option<JobMark>,
    /// The offset at which the job began. Nothing before it is expected in the target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<i64>,
    /// Whether the target has acknowledged a copy.
    #[serde(rename = "copied", skip_serializing_if = "std::ops::Not::not")]
    pub has_copied: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<Pause>,
    /// The positions topic, if the target keeps the position. A group's commit that has this is only a copy.
    #[serde(rename = "in", skip_serializing_if = "Option::is_none")]
    pub positions_topic: Option<String>,
    /// The last record that was read. It is noted only in a positions topic, whose positions outlive a source topic
    /// that is recreated.
    #[serde(rename = "last", skip_serializing_if = "Option::is_none")]
    pub last_record: Option<RecordChecksum>,
    /// For each schema id that was unknown, the first and the last offset that was skipped or dead-lettered for it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    skipped: BTreeMap<String, [i64; 2]>,
    /// Under `partitioning=key`, the numbers of partitions that targets had when records were written.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    partitions: BTreeSet<i32>,
}

/// The record that a partition cannot get past.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub offset: i64,
    pub reason: String,
}

/// Distinguishes a record from the one that a recreated topic has at the same offset.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordChecksum {
    pub offset: i64,
    crc32: u32,
}

#[derive(Serialize, Deserialize)]
struct CommitMetadata {
    format: u32,
    #[serde(flatten)]
    notes: Notes,
}

impl Notes {
    /// The notes in a commit. They are empty if there is no commit, or if another program wrote its metadata.
    pub fn of(commit: Option<&Commit>) -> Self {
        commit.and_then(Self::read).unwrap_or_default()
    }

    /// `None` unless a job has written the metadata.
    pub fn read(commit: &Commit) -> Option<Self> {
        serde_json::from_str::<CommitMetadata>(&commit.metadata).ok().map(|metadata| metadata.notes)
    }

    pub fn commit_at(&self, offset: i64) -> Commit {
        let text = |notes| serde_json::to_string(&CommitMetadata { format: FORMAT, notes }).unwrap_or_default();
        let mut metadata = text(self.clone());
        if metadata.len() > MAX_METADATA_BYTES {
            metadata = text(Self { paused: None, ..self.clone() });
        }
        Commit { offset, metadata }
    }

    pub fn note_pause(&mut self, offset: i64, reason: &str) {
        // `str::ceil_char_boundary` would do this, but needs Rust 1.91.
        let mut characters = reason.char_indices();
        let reason = match characters.find(|(index, _)| *index >= MAX_REASON_BYTES) {
            Some((end, _)) => format!("{}…", &reason[..end]),
            None => reason.to_owned(),
        };
        self.paused = Some(Pause { offset, reason });
    }

    /// The notes after `reset` moves a job that has processed `copied` to `offset`.
    pub fn after_move(self, copied: OffsetRange, offset: i64) -> Self {
        let moved = Self { paused: None, last_record: None, ..self };
        if copied.start < offset && offset <= copied.end {
            return moved;
        }
        // Nothing that the job has copied leads up to the new position, so it counts as beginning there.
        Self { start: Some(offset), has_copied: false, ..moved }
    }

    pub fn note_skipped(&mut self, id: SchemaId, offset: i64) {
        self.widen(id.to_string(), [offset, offset]);
    }

    pub fn note_partitions(&mut self, count: i32) {
        if self.partitions.len() < MAX_NOTES {
            self.partitions.insert(count);
        }
    }

    /// Adds the notes about a later batch.
    pub fn merge(&mut self, other: Self) {
        self.last_record = other.last_record.or(self.last_record);
        for (id, offsets) in other.skipped {
            self.widen(id, offsets);
        }
        for count in other.partitions {
            self.note_partitions(count);
        }
    }

    pub fn has_skipped(&self) -> bool {
        !self.skipped.is_empty()
    }

    /// Whether the job may have skipped the record at `offset` because it did not know this id.
    pub fn was_skipped(&self, id: SchemaId, offset: i64) -> bool {
        self.skipped.get(&id.to_string()).is_some_and(|[first, last]| (*first..=*last).contains(&offset))
    }

    pub fn partition_counts(&self) -> impl Iterator<Item = i32> {
        self.partitions.iter().copied().filter(|count| *count > 0)
    }

    fn widen(&mut self, id: String, [first, last]: [i64; 2]) {
        if self.skipped.len() < MAX_NOTES || self.skipped.contains_key(&id) {
            let offsets = self.skipped.entry(id).or_insert([first, last]);
            *offsets = [offsets[0].min(first), offsets[1].max(last)];
        }
    }
}

impl RecordChecksum {
    pub fn of(record: &Record<'_>) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&record.timestamp.unwrap_or(-1).to_be_bytes());
        hasher.update(record.key.unwrap_or_default());
        hasher.update(record.value.unwrap_or_default());
        Self { offset: record.offset, crc32: hasher.finalize() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn older_formats_are_read_and_others_metadata_is_ignored() {
        let read = |metadata: &str| Notes::of(Some(&Commit { offset: 50, metadata: metadata.to_owned() }));
        assert_eq!([read(""), read("AgAAAYw="), read("[1]")], [(); 3].map(|()| Notes::default()));

        let text = r#"{"format":2,"skipped":{"7":[12,40]},"partitions":[3,6]}"#;
        let notes = read(text);
        assert_eq!(
            [11, 12, 40, 41].map(|offset| notes.was_skipped(SchemaId::Id(7), offset)),
            [false, true, true, false]
        );
        assert!(!notes.was_skipped(SchemaId::Id(8), 12) && notes.partition_counts().eq([3, 6]));
        assert_eq!(notes.commit_at(50).metadata, text.replace(r#""format":2"#, r#""format":3"#));
    }

    #[test]
    fn format_3_is_read_and_written_as_the_manual_shows_it() {
        let manual = std::fs::read_to_string(reschema_testkit::path("docs/positions.md")).unwrap();
        let example = manual.lines().find(|line| line.starts_with(r#"{"format":3"#)).unwrap();
        let commit = Commit { offset: 50, metadata: example.to_owned() };
        let notes = Notes::of(Some(&commit));
        assert!(notes.has_copied && notes.start == Some(0) && notes.mark.is_some());
        assert_eq!(notes.commit_at(50), commit);
    }

    #[test]
    fn the_notes_always_fit_into_a_commit() {
        let mut notes = Notes {
            mark: Some(JobMark::largest()),
            start: Some(i64::MAX),
            has_copied: true,
            positions_topic: Some("t".repeat(249)),
            last_record: Some(RecordChecksum { offset: i64::MAX, crc32: u32::MAX }),
            ..Notes::default()
        };
        notes.note_pause(i64::MAX, &"\u{1}é".repeat(1000));
        for number in 0..=255 {
            notes.note_skipped(SchemaId::Guid([number; 16]), i64::MAX);
            notes.note_partitions(i32::MAX - i32::from(number));
        }
        assert!(notes.commit_at(0).metadata.len() <= MAX_METADATA_BYTES);
    }
}
