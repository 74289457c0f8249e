//! Compaction may have taken any record but a key's last, so only that is compared. This keeps a few words for each
//! key, of one large topic or of several small ones at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use reschema_kafka::{Next, TopicPartition};
use reschema_transform::{Input, Part};

use super::Verifier;
use super::expect::Expected;
use super::passed_over::NoCopy;
use super::report::{Fault, Location, TopicReport};
use super::sources::SourceId;
use super::targets::{Copy, TargetId, stray};
use crate::Error;
use crate::placement::Partitioning;

/// Small topics are compared together, up to so many offsets.
const GROUP_OFFSETS: u64 = 1 << 16;

/// Where equal keys replace each other. Under `partitioning=key` a key may move to another partition when the target
/// grows, so there it is the whole topic.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct KeySpace {
    topic: Arc<str>,
    partition: Option<i32>,
}

/// By key space, then by source topic, then by key.
type Keys = BTreeMap<KeySpace, HashMap<usize, BTreeMap<Vec<u8>, Key>>>;

#[derive(Default)]
struct Key {
    expected: Option<Last>,
    found: Option<Found>,
    passed_over: Option<PassedOverRecord>,
    /// What consumers would get wrong even with the expected copy, or what else is wrong with the key.
    fault: Option<Box<Fault>>,
    /// Whether it has records past the job's commit, so that the target may hold any of them.
    is_moving: bool,
    may_have_expired: bool,
}

/// A later record than the expected one, which the job has passed over once, and may have copied since.
#[derive(Clone, Copy)]
struct PassedOverRecord {
    digest: u64,
    outcome: NoCopy,
}

/// A key's last record on one side.
#[derive(Clone, Copy)]
struct Last {
    /// In the source.
    partition: i32,
    offset: i64,
    digest: u64,
    is_tombstone: bool,
}

#[derive(Clone, Copy)]
struct Found {
    last: Last,
    target: TargetId,
    target_offset: i64,
    placed_among: i32,
}

impl Verifier<'_> {
    pub(super) fn compare_last_values(&mut self, topics: &BTreeSet<usize>) -> Result<(), Error> {
        let (mut group, mut offsets) = (BTreeSet::new(), 0);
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
                for key in keys.into_values().filter(|key| !key.is_moving) {
                    self.settle(topic, &space, key, follows_deletions);
                }
            }
        }
        Ok(())
    }

    fn last_of_sources(&mut self, topics: &BTreeSet<usize>) -> Result<Keys, Error> {
        let ranges = self.ranges_of(topics, |partition| partition.range);
        let Self { connected, sources, digester, passed_over, expectations, reports, .. } = self;
        let mut keys = Keys::new();
        expectations.read(&ranges, |source, record, expected| {
            let (offset, report) = (record.raw.offset, &mut reports[source.topic]);
            let is_moving = !sources[source].is_committed(offset);
            match expected {
                Expected::Copy { write, fault } => {
                    let space = KeySpace::new(connected.partitioning, &write.target.name, write.partition);
                    let name = write.output.key().unwrap_or_default().to_vec();
                    let key = keys.entry(space).or_default().entry(source.topic).or_default().entry(name).or_default();
                    let digest = digester.of_expected(&write);
                    if let Some(earlier) = key.passed_over.take() {
                        earlier.outcome.count(&mut report.counts);
                    }
                    if let Some(outcome) = passed_over.for_unknown_schema(source, record).filter(|_| !is_moving) {
                        key.passed_over = Some(PassedOverRecord { digest, outcome });
                        return;
                    }
                    let is_tombstone = write.output.value().is_none();
                    *key = Key {
                        expected: Some(Last { partition: source.partition, offset, digest, is_tombstone }),
                        fault: fault.map(Box::new),
                        is_moving,
                        may_have_expired: write.target.may_have_expired(write.timestamp),
                        ..Key::default()
                    };
                }
                _ if is_moving => {}
                Expected::NoCopy(outcome) => outcome.count(&mut report.counts),
                Expected::Missing(why) => report.missing(source.partition, offset, 1, why),
            }
        })?;
        Ok(keys)
    }

    fn last_of_targets(&mut self, topics: &BTreeSet<usize>, keys: &mut Keys) -> Result<(), Error> {
        let ids = self.look_up_targets(topics)?;
        let Self { connected, sources, targets, reports, .. } = self;
        let allows_shared_keys = connected.job.target_rules.allow_shorter_retention;
        targets.read_whole(&ids, reports, |copy, partition, reports| {
            let by_source =
                keys.entry(KeySpace::new(connected.partitioning, &partition.topic, partition.partition)).or_default();
            let name = copy.record.key.unwrap_or_default();
            for (topic, keys) in by_source.iter_mut().filter(|_| !allows_shared_keys) {
                if sources.topics[*topic].name != copy.provenance.topic
                    && let Some(key) = keys.get_mut(name)
                {
                    let other = copy.provenance.topic;
                    let message =
                        format!("{partition} has a record of the same key from {other}, and compaction keeps only one");
                    key.fault = Some(Box::new(Fault::new(message)));
                }
            }
            if let Some(source) = copy.source.filter(|source| topics.contains(&source.topic)) {
                let key = by_source.entry(source.topic).or_default().entry(name.to_vec()).or_default();
                key.is_moving |= !sources[source].is_committed(copy.provenance.offset);
                key.note(source, copy, partition, &mut reports[source.topic]);
            }
            Next::Continue
        })
    }

    fn settle(&mut self, topic: usize, space: &KeySpace, key: Key, follows_deletions: bool) {
        let report = &mut self.reports[topic];
        let is_gone = |last: Last| {
            let start = self.sources[SourceId { topic, partition: last.partition }].range.start;
            // Where the chain drops tombstones, a key rightly outlives its deletion.
            last.is_tombstone || last.offset < start || !follows_deletions
        };
        let is_passed_over = key.passed_over.is_some();
        if let Some(PassedOverRecord { digest, outcome }) = key.passed_over {
            if key.found.is_some_and(|found| found.last.digest == digest) {
                report.counts.matched += 1;
                return;
            }
            outcome.count(&mut report.counts);
        }
        match (key.expected, key.found) {
            (Some(expected), Some(Found { last, target, target_offset, .. })) => {
                let Last { partition, offset, .. } = expected;
                if expected.digest == last.digest {
                    match key.fault {
                        Some(fault) => report.different(partition, offset, *fault),
                        None => report.counts.matched += 1,
                    }
                } else if (last.partition, last.offset) == (partition, offset) {
                    let copy =
                        Location { partition: self.targets.partitions[target].name.clone(), offset: target_offset };
                    report.altered(partition, offset, copy);
                } else {
                    let message = format!(
                        "its key's last value in {} comes from partition {}, offset {}",
                        space.topic, last.partition, last.offset
                    );
                    report.different(partition, offset, Fault::new(message));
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
            (None, Some(Found { last, .. })) if !is_gone(last) => {
                let message = if is_passed_over {
                    format!(
                        "{} holds a value for its key, but the job as it is now passes over the record. After a replay, verify with the keys that mended it",
                        space.topic
                    )
                } else {
                    format!("{} holds its value, but the source has no such key any more", space.topic)
                };
                report.different(last.partition, last.offset, Fault::new(message));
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

impl Key {
    /// A copy replaces the one before it in its partition. Between partitions, the one that was written later counts.
    fn note(&mut self, source: SourceId, copy: &Copy<'_>, partition: &TopicPartition, report: &mut TopicReport) {
        let offset = copy.provenance.offset;
        let Some(placed_among) = copy.placed_among else {
            if !self.is_moving {
                report.different(source.partition, offset, stray(partition, "where it does not belong"));
            }
            return;
        };
        let replaces = |other: Found| match other.last.partition == source.partition {
            _ if other.target == copy.target => true,
            true => other.last.offset < offset,
            false => other.placed_among < placed_among,
        };
        if self.found.is_none_or(replaces) {
            let last = Last {
                partition: source.partition,
                offset,
                digest: copy.digest,
                is_tombstone: copy.record.value.is_none(),
            };
            self.found = Some(Found { last, target: copy.target, target_offset: copy.record.offset, placed_among });
        }
    }
}
