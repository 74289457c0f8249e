//! Finds where groups resume in the target topics, by the `reschema.source` header of each copy.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Admin, Commit, Fetch, Next, OffsetRange, TopicPartition};

use crate::Error;
use crate::placement::Provenance;

/// Where a group resumes in one partition of a target.
pub struct Translation {
    pub topic: String,
    pub partition: i32,
    /// The offset that the group has committed in this partition so far.
    pub current: Option<i64>,
    /// The offset that the group should resume from.
    pub offset: i64,
    pub end: i64,
    /// The source of the record at `offset`, as `topic:partition:offset`. `None` if the group has read every copy.
    pub source: Option<String>,
    /// The metadata of the group's commit on the source, which is carried over.
    metadata: String,
}

/// One group's offsets in the source topics, and their translations to the targets.
pub(super) struct TranslationTable {
    /// The group's commit for each partition of the topics that it reads.
    pub commits: BTreeMap<String, Vec<Commit>>,
    pub rows: BTreeMap<TopicPartition, Translation>,
}

impl Translation {
    pub(super) fn commit(&self) -> (TopicPartition, Commit) {
        let commit = Commit { offset: self.offset, metadata: self.metadata.clone() };
        (TopicPartition::new(&self.topic, self.partition), commit)
    }
}

impl TranslationTable {
    /// Adds a row for this partition of a target, unless the group reads none of its sources.
    pub fn add(&mut self, target: &TopicPartition, range: OffsetRange, sources: &BTreeSet<String>) {
        let read: Vec<_> = sources.iter().filter_map(|source| self.commits.get(source)).collect();
        if read.is_empty() {
            return;
        }
        let mut same_number = read.iter().filter_map(|commits| commits.get(target.partition as usize));
        let row = Translation {
            topic: target.topic.to_string(),
            partition: target.partition,
            current: None,
            offset: range.start,
            end: range.end,
            source: None,
            metadata: same_number.find(|commit| !commit.metadata.is_empty()).cloned().unwrap_or_default().metadata,
        };
        self.rows.insert(target.clone(), row);
    }

    /// Moves a target partition's row past those of `copies` whose sources the group has read. Each copy comes with its
    /// offset in the target. Returns whether more copies are needed.
    fn follow(&mut self, target: &TopicPartition, copies: &[(i64, Provenance<'_>)]) -> bool {
        let Some(row) = self.rows.get_mut(target).filter(|row| row.source.is_none()) else { return false };
        for (offset, from) in copies {
            let Some(commits) = self.commits.get(from.topic) else { continue };
            if from.offset >= commits.get(from.partition as usize).map_or(0, |commit| commit.offset) {
                row.offset = *offset;
                row.source = Some(format!("{}:{}:{}", from.topic, from.partition, from.offset));
                return false;
            }
            // The row does not jump to the partition's end, as records that others wrote after the last copy are new to
            // the group.
            row.offset = offset + 1;
        }
        true
    }
}

/// Fills in the rows of `tables`. Repeated copies mean that the source offsets in a target do not always increase,
/// which rules out a binary search. So each partition is read from its start, once for all groups.
pub(super) fn translate(
    target: &Admin,
    ranges: &[(TopicPartition, OffsetRange)],
    tables: &mut [&mut TranslationTable],
    progress: &dyn Fn(u64, u64),
) -> Result<(), Error> {
    let total = ranges.iter().map(|(_, range)| range.len()).sum();
    let mut done = 0;
    target.fetcher()?.fetch(ranges, |batch| {
        done += batch.records().len() as u64;
        progress(done, total);
        let copies: Vec<_> =
            batch.records().filter_map(|record| Some((record.offset, Provenance::of_copy(&record)?))).collect();
        let mut next = Next::SkipPartition;
        for table in tables.iter_mut() {
            if table.follow(batch.partition(), &copies) {
                next = Next::Continue;
            }
        }
        Ok(next)
    })
}
