//! Compares compacted topics. Compaction may have removed any record but a key's last, so only that is compared. Each
//! key is kept in memory with a few numbers, for one large topic or several small ones at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use reschema_kafka::{Next, TopicPartition};
use reschema_transform::{Input, Part};

use super::Verifier;
use super::expect::Expected;
use super::report::{CopyLocation, Mismatch, TopicVerification};
use super::skipped::NoCopy;
use super::sources::SourceId;
use super::targets::{TargetCopy, TargetId, misplaced};
use crate::Error;
use crate::placement::Partitioning;

/// Small topics are compared together, up to this number of offsets in all.
const GROUP_OFFSETS: u64 = 1 << 16;

/// The part of a target in which records with the same key replace each other. That is usually one partition. Under
/// `partitioning=key` it is the whole topic, as a key may move to another partition when the target grows.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct KeySpace {
    topic: Arc<str>,
    partition: Option<i32>,
}

/// The state of each key, by key space, then by the index of the source topic, then by the key's bytes.
type KeysBySpace = BTreeMap<KeySpace, HashMap<usize, BTreeMap<Vec<u8>, KeyState>>>;

#[derive(Default)]
struct KeyState {
    expected: Option<LastRecord>,
    found: Option<LastCopy>,
    skipped: Option<SkippedRecord>,
    /// What consumers would get wrong even with the expected copy, or what else is wrong with the key.
    mismatch: Option<Box<Mismatch>>,
    /// Whether the key has records past the job's commit. The target may hold any of those, so the key is not compared.
    has_uncommitted_records: bool,
    may_have_expired: bool,
}

/// A record that is later than the expected one, which the job once skipped and may have replayed since.
#[derive(Clone, Copy)]
struct SkippedRecord {
    digest: u64,
    outcome: NoCopy,
}

/// A key's last record on one side.
#[derive(Clone, Copy)]
struct LastRecord {
    /// The partition and the offset are those of the source record.
    partition: i32,
    offset: i64,
    digest: u64,
    is_tombstone: bool,
}

/// A key's last record in the target, and where it is.
#[derive(Clone, Copy)]
struct LastCopy {
    last: LastRecord,
    target: TargetId,
    target_offset: i64,
    placed_among: i32,
}

impl Verifier<'_> {
    pub(super) fn compare_last_values(&mut self, topics: &BTreeSet<usize>) -> Result<(), Error> {
        let mut group = BTreeSet::new();
        let mut offsets = 0;
        for topic in topics {
            let size: u64 = self.sources.topics[*topic].partitions.iter().map(|partition| partition.range.len()).sum();
            if offsets + size > GROUP_OFFSETS {
                self.compare_group(&std::mem::take(&mut group))?;
                offsets = 0;
            }
            group.insert(*topic);
            offsets += size;
        }
        self.compare_group(&group)
    }

    fn compare_group(&mut self, topics: &BTreeSet<usize>) -> Result<(), Error> {
        let mut keys = self.last_of_sources(topics)?;
        self.last_of_targets(topics, &mut keys)?;
        for (space, by_source) in keys {
            for (topic, keys) in by_source {
                let plan =
                    self.connected.job.chain.plan(&self.sources.topics[topic].name, Input::Unknown, Input::Unknown);
                let follows_deletions = plan.outcomes(&[Part::Key]).is_ok_and(|outcomes| !outcomes.is_empty());
                for key in keys.into_values().filter(|key| !key.has_uncommitted_records) {
                    self.judge_key(topic, &space, key, follows_deletions);
                }
            }
        }
        Ok(())
    }

    fn last_of_sources(&mut self, topics: &BTreeSet<usize>) -> Result<KeysBySpace, Error> {
        let ranges = self.ranges_of(topics, |partition| partition.range);
        let Self { connected, sources, digester, skipped, expectations, reports, .. } = self;
        let mut keys = KeysBySpace::new();
        expectations.read(&ranges, |source, record, expected| {
            let offset = record.raw.offset;
            let report = &mut reports[source.topic];
            let has_uncommitted_records = !sources[source].is_committed(offset);
            match expected {
                Expected::Copy { write, mismatch } => {
                    let space = KeySpace::new(connected.partitioning, &write.target.name, write.partition);
                    let name = write.output.key().unwrap_or_default().to_vec();
                    let key = keys.entry(space).or_default().entry(source.topic).or_default().entry(name).or_default();
                    let digest = digester.of_expected(&write);
                    if let Some(earlier) = key.skipped.take() {
                        earlier.outcome.count(&mut report.counts);
                    }
                    if !has_uncommitted_records && let Some(outcome) = skipped.for_unknown_schema(source, record) {
                        key.skipped = Some(SkippedRecord { digest, outcome });
                        return;
                    }
                    let is_tombstone = write.output.value().is_none();
                    *key = KeyState {
                        expected: Some(LastRecord { partition: source.partition, offset, digest, is_tombstone }),
                        mismatch: mismatch.map(Box::new),
                        has_uncommitted_records,
                        may_have_expired: write.target.may_have_expired(write.timestamp),
                        ..KeyState::default()
                    };
                }
                _ if has_uncommitted_records => {}
                Expected::NoCopy(outcome) => outcome.count(&mut report.counts),
                Expected::Missing(why) => report.missing(source.partition, offset, 1, why),
            }
        })?;
        Ok(keys)
    }

    fn last_of_targets(&mut self, topics: &BTreeSet<usize>, keys: &mut KeysBySpace) -> Result<(), Error> {
        let ids = self.look_up_targets(topics)?;
        let Self { connected, sources, targets, reports, .. } = self;
        let allows_shared_keys = connected.job.target_rules.allow_shorter_retention;
        targets.read_whole(&ids, reports, |copy, partition, reports| {
            let by_source =
                keys.entry(KeySpace::new(connected.partitioning, &partition.topic, partition.partition)).or_default();
            let name = copy.record.key.unwrap_or_default();
            if !allows_shared_keys {
                let other = copy.provenance.topic;
                for (topic, keys) in by_source.iter_mut() {
                    if sources.topics[*topic].name != other
                        && let Some(key) = keys.get_mut(name)
                    {
                        let message = format!(
                            "{partition} has a record with the same key from the topic {other}, and compaction keeps \
                             only one of the two"
                        );
                        key.mismatch = Some(Box::new(Mismatch::new(message)));
                    }
                }
            }
            if let Some(source) = copy.source.filter(|source| topics.contains(&source.topic)) {
                let key = by_source.entry(source.topic).or_default().entry(name.to_vec()).or_default();
                key.has_uncommitted_records |= !sources[source].is_committed(copy.provenance.offset);
                key.note(source, copy, partition, &mut reports[source.topic]);
            }
            Next::Continue
        })
    }

    /// Compares a key's last record on both sides, and adds the result to the report.
    fn judge_key(&mut self, topic: usize, space: &KeySpace, key: KeyState, follows_deletions: bool) {
        let report = &mut self.reports[topic];
        let is_gone = |last: LastRecord| {
            let start = self.sources[SourceId { topic, partition: last.partition }].range.start;
            // If the transforms drop tombstones, a deleted key rightly stays in the target.
            last.is_tombstone || last.offset < start || !follows_deletions
        };
        let is_skipped = key.skipped.is_some();
        if let Some(SkippedRecord { digest, outcome }) = key.skipped {
            if key.found.is_some_and(|found| found.last.digest == digest) {
                report.counts.matched += 1;
                return;
            }
            outcome.count(&mut report.counts);
        }
        match (key.expected, key.found) {
            (Some(expected), Some(LastCopy { last, target, target_offset, .. })) => {
                let LastRecord { partition, offset, .. } = expected;
                if expected.digest == last.digest {
                    match key.mismatch {
                        Some(mismatch) => report.different(partition, offset, *mismatch),
                        None => report.counts.matched += 1,
                    }
                } else if (last.partition, last.offset) == (partition, offset) {
                    let copy =
                        CopyLocation { partition: self.targets.partitions[target].name.clone(), offset: target_offset };
                    report.altered(partition, offset, copy);
                } else {
                    let message = format!(
                        "its key's last value in {} comes from another source record, at partition {}, offset {}",
                        space.topic, last.partition, last.offset
                    );
                    report.different(partition, offset, Mismatch::new(message));
                }
            }
            (Some(expected), None) if !expected.is_tombstone && !key.may_have_expired => {
                let place = space.partition.map_or(String::new(), |number| format!(", partition {number}"));
                report.missing(
                    expected.partition,
                    expected.offset,
                    1,
                    format!("its key is not in {}{place}", space.topic),
                );
            }
            (None, Some(LastCopy { last, .. })) if !is_gone(last) => {
                let message = if is_skipped {
                    format!(
                        "{} holds a value for its key, but the job as it is configured now skips the record. After a \
                         replay, run `verify` with the configuration that the replay used",
                        space.topic
                    )
                } else {
                    format!("{} still holds this record's value, but the source no longer has its key", space.topic)
                };
                report.different(last.partition, last.offset, Mismatch::new(message));
            }
            (None, None) => {}
            _ => report.counts.expired += 1,
        }
    }
}

impl KeySpace {
    fn new(partitioning: Partitioning, topic: &Arc<str>, partition: i32) -> Self {
        Self { topic: topic.clone(), partition: (partitioning == Partitioning::Source).then_some(partition) }
    }
}

impl KeyState {
    /// Notes a copy of this key. It replaces an earlier copy in the same target partition. Between target partitions,
    /// the copy that was written later counts.
    fn note(
        &mut self,
        source: SourceId,
        copy: &TargetCopy<'_>,
        partition: &TopicPartition,
        report: &mut TopicVerification,
    ) {
        let offset = copy.provenance.offset;
        let Some(placed_among) = copy.placed_among else {
            if !self.has_uncommitted_records {
                report.different(source.partition, offset, misplaced(partition, "where it does not belong"));
            }
            return;
        };
        let replaces = |other: LastCopy| match other.last.partition == source.partition {
            _ if other.target == copy.target => true,
            true => other.last.offset < offset,
            false => other.placed_among < placed_among,
        };
        if self.found.is_none_or(replaces) {
            let last = LastRecord {
                partition: source.partition,
                offset,
                digest: copy.digest,
                is_tombstone: copy.record.value.is_none(),
            };
            self.found = Some(LastCopy { last, target: copy.target, target_offset: copy.record.offset, placed_among });
        }
    }
}
