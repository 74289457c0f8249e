//! The source topics, and how far the job has committed in each partition.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use reschema_kafka::{OffsetRange, TopicPartition, partitions_of};

use super::report::TopicVerification;
use crate::connect::ConnectedJob;
use crate::placement::Provenance;
use crate::positions::{Notes, Positions, chosen_starts, find_gap};
use crate::{Error, Job};

pub(super) struct Sources {
    /// The topics are sorted by name, as the reports are.
    pub topics: Vec<SourceTopic>,
    by_name: HashMap<String, usize>,
}

pub(super) struct SourceTopic {
    pub name: String,
    pub is_compacted: bool,
    pub partitions: Vec<SourcePartition>,
    /// Every partition count that this topic's targets have had, according to the notes in the job's commits.
    pub target_sizes: BTreeSet<i32>,
}

pub(super) struct SourcePartition {
    pub name: TopicPartition,
    /// The offsets from where the job began, or from the oldest record if that is later, to the partition's end.
    pub range: OffsetRange,
    /// The number of offsets that the source still has from before the job began.
    before_start: u64,
    /// The job's committed offset. Every record before it must have been copied.
    pub commit: Option<i64>,
    pub notes: Notes,
}

/// A partition of [`Sources`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct SourceId {
    pub topic: usize,
    pub partition: i32,
}

impl Sources {
    /// Reads the job's commits. This must happen before the end of any target is read, so that the targets' ranges
    /// include every copy that the commits cover.
    pub fn read(connected: &ConnectedJob<'_>, topics: &BTreeMap<String, i32>) -> Result<Self, Error> {
        let cluster = &connected.clusters.source;
        let names = partitions_of(topics);
        let commits = Positions::open(connected)?.read(&names)?;
        let starts = chosen_starts(connected, &names, &commits)?;
        let ranges = cluster.offset_ranges(&names)?;
        let configs = cluster.topic_configs(topics.keys())?;
        let mut partitions = names.into_iter().zip(ranges).zip(commits).map(|((name, range), commit)| {
            let mut notes = Notes::of(commit.as_ref());
            notes.start = notes.start.or(starts.get(&name).copied());
            // A start past the end is from before the topic was recreated.
            let start = notes.start.filter(|start| range.start < *start && *start <= range.end).unwrap_or(range.start);
            SourcePartition {
                name,
                before_start: start.abs_diff(range.start),
                range: OffsetRange { start, end: range.end },
                notes,
                commit: commit.map(|commit| commit.offset),
            }
        });
        let mut source_topics = Vec::new();
        for (name, count) in topics {
            let partitions: Vec<_> = partitions.by_ref().take(*count as usize).collect();
            source_topics.push(SourceTopic {
                name: name.clone(),
                is_compacted: crate::prepare::is_compacted(&configs[name]),
                target_sizes: partitions.iter().flat_map(|partition| partition.notes.partition_counts()).collect(),
                partitions,
            });
        }
        Ok(Self { topics: source_topics, by_name: topics.keys().cloned().zip(0..).collect() })
    }

    pub fn topic_named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// `None` for a topic that the job does not read, or a partition that it does not have.
    pub fn id_of(&self, topic: &str, partition: i32) -> Option<SourceId> {
        let topic = self.topic_named(topic)?;
        ((partition as usize) < self.topics[topic].partitions.len()).then_some(SourceId { topic, partition })
    }

    pub fn id_of_copy(&self, provenance: &Provenance<'_>) -> Option<SourceId> {
        self.id_of(provenance.topic, provenance.partition)
    }
}

impl std::ops::Index<SourceId> for Sources {
    type Output = SourcePartition;

    fn index(&self, id: SourceId) -> &SourcePartition {
        &self.topics[id.topic].partitions[id.partition as usize]
    }
}

impl SourceTopic {
    /// Begins a report with what the offsets alone show. `refusal` is the reason why `run` would pause the topic now,
    /// if it would.
    pub fn begin_report(&self, job: &Job, refusal: Option<String>) -> TopicVerification {
        let mut report = TopicVerification { topic: self.name.clone(), ..TopicVerification::default() };
        for SourcePartition { name, range, before_start, commit, .. } in &self.partitions {
            report.counts.before_start += before_start;
            let next = commit.unwrap_or(range.start);
            report.counts.pending += OffsetRange { start: next.max(range.start), end: range.end }.len();
            let Some(gap) = find_gap(name, next, *range) else { continue };
            let deleted = OffsetRange { start: next, end: range.start }.len();
            if job.errors.skips_gaps {
                report.counts.expired += deleted;
            } else if deleted > 0 {
                report.missing(name.partition, next, deleted, gap.what);
            } else {
                report.not_copied = Some(gap.what);
            }
        }
        let has_begun = self.partitions.iter().any(|partition| partition.commit > Some(partition.range.start));
        if report.counts.pending > 0 && (refusal.is_some() || !has_begun) {
            report.not_copied =
                Some(refusal.unwrap_or("it has committed none of the records that the topic holds".to_owned()));
        }
        report
    }
}

impl SourcePartition {
    /// The offsets that the source still has, and that the job has committed.
    pub fn committed_range(&self) -> OffsetRange {
        OffsetRange { start: self.range.start, end: self.commit.unwrap_or(0).min(self.range.end) }
    }

    pub fn is_committed(&self, offset: i64) -> bool {
        Some(offset) < self.commit
    }
}
