//! The positions topic. It holds a job's positions in the target cluster, so that a transaction there can cover them.
//!
//! The positions of one source partition all go to the same partition of this topic, its *slot*. `docs/positions.md`
//! describes the format.

use std::collections::BTreeMap;
use std::sync::Arc;

use reschema_kafka::{Commit, Headers, OutputBatch, OutputRecord, Record, TopicPartition, partition_for_key};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Clone)]
pub(crate) struct PositionsTopic {
    pub name: Arc<str>,
    pub owner: PositionsOwner,
}

/// Says whose topic this is. Every record repeats it, because a job that read another job's positions would skip
/// records.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PositionsOwner {
    pub name: String,
    /// The id of the source cluster.
    pub source: String,
    pub slots: i32,
}

#[derive(Serialize, Deserialize)]
struct PositionValue {
    format: u32,
    #[serde(flatten)]
    owner: PositionsOwner,
    offset: i64,
    /// The same metadata as in a consumer group's commit.
    metadata: String,
}

/// Only the version of a record's format. It is read first, as a later format may have other members.
#[derive(Deserialize)]
struct FormatVersion {
    format: u32,
}

/// A record of the topic.
pub(super) struct StoredPosition {
    pub source: TopicPartition,
    /// `None` for a tombstone.
    pub commit: Option<Commit>,
}

impl PositionsTopic {
    /// The partitions of one topic go to neighbouring slots, so that they spread over the workers.
    pub fn slot_of(&self, source: &TopicPartition) -> TopicPartition {
        let slots = self.owner.slots;
        self.slot((partition_for_key(source.topic.as_bytes(), slots) + source.partition % slots) % slots)
    }

    pub fn slots(&self) -> Vec<TopicPartition> {
        (0..self.owner.slots).map(|number| self.slot(number)).collect()
    }

    /// The records that store these positions. `None` deletes one.
    pub fn batches<'p>(
        &self,
        positions: impl IntoIterator<Item = (&'p TopicPartition, Option<&'p Commit>)>,
    ) -> Vec<OutputBatch> {
        let mut batches = BTreeMap::new();
        for (source, commit) in positions {
            let key = format!("{}:{}", source.topic, source.partition);
            let value = commit.map(|commit| self.value(commit));
            let record = OutputRecord {
                key: Some(key.as_bytes()),
                value: value.as_deref(),
                timestamp: None,
                copied_headers: Headers::NONE,
            };
            let batch = batches.entry(self.slot_of(source)).or_insert_with_key(|slot| OutputBatch::new(slot.clone()));
            batch.push(&record, []);
        }
        batches.into_values().collect()
    }

    /// Parses a record of the topic. The error says why the job cannot use this topic.
    pub(super) fn read(&self, record: &Record<'_>) -> Result<StoredPosition, String> {
        let another = "Give this job a topic of its own with positions.topic";
        let not_ours = || format!("the record at offset {} is not a job's position. {another}", record.offset);
        let source = record.key.and_then(source_of).ok_or_else(not_ours)?;
        let Some(bytes) = record.value else { return Ok(StoredPosition { source, commit: None }) };
        let FormatVersion { format } = serde_json::from_slice(bytes).map_err(|_| not_ours())?;
        if format > FORMAT {
            return Err(format!("a later version of reschema wrote this topic, in format {format}. Use that version"));
        }
        let PositionValue { owner, offset, metadata, .. } = serde_json::from_slice(bytes).map_err(|_| not_ours())?;
        if owner == self.owner {
            Ok(StoredPosition { source, commit: Some(Commit { offset, metadata }) })
        } else if owner.slots != self.owner.slots {
            Err(format!(
                "the topic had {} partitions, and now has {}. Stop all instances with SIGTERM and delete the topic; \
                 the job then continues from its consumer group's committed offsets on the source",
                owner.slots, self.owner.slots
            ))
        } else {
            Err(format!(
                "the topic belongs to the job {} that reads cluster {}. {another}, or choose another `name`",
                owner.name, owner.source
            ))
        }
    }

    fn slot(&self, number: i32) -> TopicPartition {
        TopicPartition { topic: self.name.clone(), partition: number }
    }

    fn value(&self, Commit { offset, metadata }: &Commit) -> Vec<u8> {
        let value =
            PositionValue { format: FORMAT, owner: self.owner.clone(), offset: *offset, metadata: metadata.clone() };
        serde_json::to_vec(&value).unwrap_or_default()
    }
}

fn source_of(key: &[u8]) -> Option<TopicPartition> {
    let (topic, partition) = str::from_utf8(key).ok()?.rsplit_once(':')?;
    Some(TopicPartition::new(topic, partition.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use reschema_kafka::OwnedRecord;

    use super::*;

    fn topic() -> PositionsTopic {
        let owner =
            PositionsOwner { name: "shop-move".to_owned(), source: "q1Sh-9_ISia_zwGINzRvyQ".to_owned(), slots: 8 };
        PositionsTopic { name: "positions".into(), owner }
    }

    #[test]
    fn format_1_is_read_and_written_as_the_manual_shows_it() {
        let manual = std::fs::read_to_string(reschema_testkit::path("docs/positions.md")).unwrap();
        let example = manual.lines().find(|line| line.starts_with(r#"{"format":1"#)).unwrap();
        let stored =
            OwnedRecord { key: Some("orders:3".into()), value: Some(example.into()), ..OwnedRecord::default() };
        let StoredPosition { source, commit } = topic().read(&stored.as_record()).unwrap();
        assert_eq!((&source, commit.as_ref().unwrap().offset), (&TopicPartition::new("orders", 3), 1200));
        assert_eq!(topic().batches([(&source, commit.as_ref())])[0].to_records(), [stored]);
    }

    #[test]
    fn the_slots_of_a_partition_never_change() {
        // Java's producer puts the key `foobar` into partition 6 of 8.
        let slot = |partition| topic().slot_of(&TopicPartition::new("foobar", partition)).partition;
        assert_eq!([0, 1, 2, 8, i32::MAX].map(slot), [6, 7, 0, 6, 5]);
    }

    #[test]
    fn what_is_not_this_jobs_position_is_refused() {
        let value = |rest: &str| format!(r#"{{"format":1,"offset":5,"metadata":"",{rest}}}"#);
        for (value, why) in [
            ("text".to_owned(), "is not a job's position"),
            (r#"{"format":2}"#.to_owned(), "later version"),
            (value(r#""name":"shop-move","source":"other","slots":8"#), "reads cluster other"),
            (value(r#""name":"shop-move","source":"q1Sh-9_ISia_zwGINzRvyQ","slots":4"#), "had 4 partitions"),
        ] {
            let record = OwnedRecord { key: Some("t:0".into()), value: Some(value.into()), ..OwnedRecord::default() };
            assert!(topic().read(&record.as_record()).is_err_and(|error| error.contains(why)), "{why}");
        }
    }
}
