//! Compares the target with the sources, as a `read_committed` consumer of both sees them.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{OffsetRange, OwnedRecord, TopicPartition};
use reschema_sandbox::memory::MemoryKafka;

use super::clusters::MemoryClusters;
use super::instance::{TARGET, TARGET_PARTITIONS};
use crate::placement::{PROVENANCE, Provenance};

const EVERYTHING: OffsetRange = OffsetRange { start: 0, end: i64::MAX };

pub(super) struct Checker {
    /// For each source partition, the offsets that must be copied.
    pub expected: BTreeMap<TopicPartition, BTreeSet<i64>>,
    /// How many commits had been made at the last check.
    commit_count: u64,
}

impl Checker {
    pub fn new(sources: &[TopicPartition]) -> Self {
        Self { expected: sources.iter().map(|source| (source.clone(), BTreeSet::new())).collect(), commit_count: 0 }
    }

    /// A commit promises that every record before it is in the target. That must hold at once, as the job may crash
    /// now.
    pub fn check_new_commits(&mut self, clusters: &MemoryClusters, is_exactly_once: bool) -> Result<(), String> {
        let count = clusters.each().map(MemoryKafka::commit_count).sum();
        if std::mem::replace(&mut self.commit_count, count) == count {
            return Ok(());
        }
        self.check(clusters, is_exactly_once)
    }

    pub fn check(&self, clusters: &MemoryClusters, is_exactly_once: bool) -> Result<(), String> {
        let mut copied = BTreeMap::<_, BTreeSet<_>>::new();
        for (number, records) in targets(&clusters.target).iter().enumerate() {
            let mut last_first_copies = BTreeMap::new();
            for record in records {
                let provenance = Provenance::read(&[(PROVENANCE, record.value.as_deref())]).unwrap();
                let source = TopicPartition::new(provenance.topic, provenance.partition);
                let offset = provenance.offset;
                if !self.expected[&source].contains(&offset) {
                    return Err(format!("{source}, offset {offset} should not have been copied"));
                }
                let is_first_copy = copied.entry(source.clone()).or_default().insert(offset);
                if !is_first_copy && is_exactly_once {
                    return Err(format!("{source}, offset {offset} is repeated"));
                }
                if is_first_copy && last_first_copies.insert(source.clone(), offset) > Some(offset) {
                    return Err(format!("{source}, offset {offset} is out of order in target partition {number}"));
                }
            }
        }
        // The copy of a position promises as much as the position.
        for (source, commit) in clusters.positions().into_iter().chain(clusters.source.commits()) {
            let copied = copied.entry(source.clone()).or_default();
            if let Some(lost) = self.expected[&source].range(..commit.offset).find(|offset| !copied.contains(offset)) {
                return Err(format!("{source}, offset {lost} is lost: the group is at {}", commit.offset));
            }
        }
        Ok(())
    }
}

pub(super) fn targets(kafka: &MemoryKafka) -> Vec<Vec<OwnedRecord>> {
    (0..TARGET_PARTITIONS).map(|number| kafka.records(&TopicPartition::new(TARGET, number), EVERYTHING)).collect()
}
