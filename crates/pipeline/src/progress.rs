//! Where a job's positions are stored: in the commits of the consumer group that has its name.
//!
//! A commit's metadata holds what `verify` could not find out later. It is empty in format 1, and whenever there is
//! nothing to note. Format 2 is a JSON object such as `{"format":2,"skipped":{"7":[12,40]},"partitions":[3,6]}`.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Commit, ErrorKind, OffsetRange, TopicPartition};
use reschema_wire::SchemaId;
use serde::{Deserialize, Serialize};

use crate::connect::ConnectedJob;
use crate::{Error, Gap};

const FORMAT: u32 = 2;
/// So many of each kind of note fit into the 4,096 bytes that brokers allow by default.
const MAX_NOTES: usize = 32;

/// What a job has noted about one source partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// For each schema id that was unknown, the first and the last offset that was skipped or dead-lettered for it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    skipped: BTreeMap<String, [i64; 2]>,
    /// Under `partitioning=key`, the numbers of partitions that targets had when records were written.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    partitions: BTreeSet<i32>,
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    format: u32,
    #[serde(flatten)]
    notes: Notes,
}

impl Notes {
    /// Metadata that something else has written holds no notes.
    pub fn of(commit: Option<&Commit>) -> Self {
        let metadata = commit.and_then(|commit| serde_json::from_str::<Metadata>(&commit.metadata).ok());
        metadata.map(|metadata| metadata.notes).unwrap_or_default()
    }

    pub fn commit_at(&self, offset: i64) -> Commit {
        let mut metadata = String::new();
        if *self != Self::default() {
            metadata = serde_json::to_string(&Metadata { format: FORMAT, notes: self.clone() }).unwrap_or_default();
        }
        Commit { offset, metadata }
    }

    pub fn note_skipped(&mut self, id: SchemaId, offset: i64) {
        self.widen(id.to_string(), [offset, offset]);
    }

    pub fn note_partitions(&mut self, count: i32) {
        if self.partitions.len() < MAX_NOTES {
            self.partitions.insert(count);
        }
    }

    pub fn merge(&mut self, other: Self) {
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

/// The job's commits. An instance that died while it committed hides them until its transaction expires, which takes
/// longer than one request waits.
pub(crate) fn commits(
    connected: &ConnectedJob<'_>,
    partitions: &[TopicPartition],
) -> Result<Vec<Option<Commit>>, Error> {
    let source = &connected.clusters.source;
    let mut retries = if connected.job.is_exactly_once { 4 } else { 0 };
    loop {
        match source.committed(partitions) {
            Err(error) if error.kind == ErrorKind::Transient && retries > 0 => {
                tracing::warn!("will try again, as a transaction may be open: {error}");
            }
            other => return Ok(other?),
        }
        retries -= 1;
    }
}

/// What is lost if the job is to go on at `next`, and the partition holds only `range`.
pub(crate) fn find_gap(source: &TopicPartition, next: i64, range: OffsetRange) -> Option<Gap> {
    let (partition, OffsetRange { start, end }) = (source.partition, range);
    let what = if next < start {
        format!("offsets {next} to {} of partition {partition} were deleted before the job read them", start - 1)
    } else if next > end {
        format!(
            "the job is at offset {next} of partition {partition}, which ends at {end}, as when a topic is recreated"
        )
    } else {
        return None;
    };
    Some(Gap { topic: source.topic.to_string(), what })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_are_read_and_others_metadata_is_ignored() {
        let read = |metadata: &str| Notes::of(Some(&Commit { offset: 50, metadata: metadata.to_owned() }));
        assert_eq!([read(""), read("AgAAAYw="), read("[1]")], [(); 3].map(|()| Notes::default()));
        assert_eq!(Notes::default().commit_at(5).metadata, "");

        let text = r#"{"format":2,"skipped":{"7":[12,40]},"partitions":[3,6]}"#;
        let notes = read(text);
        assert_eq!(
            [11, 12, 40, 41].map(|offset| notes.was_skipped(SchemaId::Id(7), offset)),
            [false, true, true, false]
        );
        assert!(!notes.was_skipped(SchemaId::Id(8), 12) && notes.partition_counts().eq([3, 6]));
        assert_eq!(notes.commit_at(50).metadata, text);
    }

    #[test]
    fn the_notes_always_fit_into_a_commit() {
        let mut notes = Notes::default();
        for number in 0..=255 {
            notes.note_skipped(SchemaId::Guid([number; 16]), i64::MAX);
            notes.note_partitions(i32::MAX - i32::from(number));
        }
        assert!(notes.commit_at(0).metadata.len() < 4096);
    }
}
