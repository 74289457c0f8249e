//! The target topics, read as an ordinary consumer reads them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reschema_kafka::{Admin, Fetch, Fetcher, Next, OffsetRange, Record, TopicPartition, partitions_of};

use super::content::Digester;
use super::report::{Mismatch, TopicVerification};
use super::sources::{SourceId, Sources};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::placement::{Partitioning, Provenance};
use crate::settled::settled_ranges;

/// The target partitions that have been looked up, and a consumer for them.
pub(super) struct Targets<'a> {
    cluster: &'a Admin,
    partitioning: Partitioning,
    sources: &'a Sources,
    digester: &'a Digester,
    pub fetcher: Fetcher,
    pub partitions: Vec<TargetPartition>,
    ids: HashMap<TopicPartition, TargetId>,
}

/// An index of [`Targets::partitions`].
pub(super) type TargetId = usize;

pub(super) struct TargetPartition {
    pub name: TopicPartition,
    pub range: OffsetRange,
    /// How many partitions its topic has.
    count: i32,
    /// The index of the source topic whose report counts this partition's foreign records. `None` once they have been
    /// counted.
    owner: Option<usize>,
}

/// A record of a target that names its source.
pub(super) struct TargetCopy<'a> {
    pub target: TargetId,
    pub record: Record<'a>,
    pub provenance: Provenance<'a>,
    /// `None` if it was copied from a topic that the job does not read.
    pub source: Option<SourceId>,
    pub digest: u64,
    /// The largest partition count that the target has had under which the copy belongs in this partition. `None` if
    /// the copy is in the wrong partition under every count.
    pub placed_among: Option<i32>,
}

impl<'a> Targets<'a> {
    pub fn new(connected: &'a ConnectedJob<'a>, sources: &'a Sources, digester: &'a Digester) -> Result<Self, Error> {
        let cluster = &*connected.clusters.target;
        Ok(Self {
            cluster,
            partitioning: connected.partitioning,
            sources,
            digester,
            fetcher: cluster.fetcher()?,
            partitions: Vec::new(),
            ids: HashMap::default(),
        })
    }

    pub fn id_of(&self, partition: &TopicPartition) -> Option<TargetId> {
        self.ids.get(partition).copied()
    }

    /// Looks up the ranges of these topics' partitions, unless they are known already, and returns their ids.
    pub fn look_up(&mut self, topics: &BTreeMap<String, TargetInUse>) -> Result<Vec<TargetId>, Error> {
        let names = partitions_of(&topics.iter().map(|(name, topic)| (name.clone(), topic.partitions)).collect());
        let new: Vec<_> = names.iter().filter(|name| !self.ids.contains_key(*name)).cloned().collect();
        for (name, range) in settled_ranges(self.cluster, new)? {
            let TargetInUse { partitions, first_source } = topics[&*name.topic];
            self.ids.insert(name.clone(), self.partitions.len());
            self.partitions.push(TargetPartition { name, range, count: partitions, owner: Some(first_source) });
        }
        Ok(names.iter().map(|name| self.ids[name]).collect())
    }

    /// Visits the copies in these partitions. The first time that a partition is read, its foreign records are counted.
    pub fn read_whole(
        &mut self,
        ids: &[TargetId],
        reports: &mut [TopicVerification],
        mut visit: impl FnMut(&TargetCopy<'_>, &TopicPartition, &mut [TopicVerification]) -> Next,
    ) -> Result<(), Error> {
        let ranges: Vec<_> = ids.iter().map(|id| (*id, self.partitions[*id].range)).collect();
        self.read(&ranges, |copy, partition| {
            if let Some(owner) = partition.owner
                && copy.is_none_or(|copy| copy.source.is_none())
            {
                reports[owner].counts.foreign += 1;
            }
            copy.map_or(Next::Continue, |copy| visit(copy, &partition.name, reports))
        })?;
        for id in ids {
            self.partitions[*id].owner = None;
        }
        Ok(())
    }

    /// `visit` gets `None` for a record that names no source.
    pub fn read(
        &mut self,
        ranges: &[(TargetId, OffsetRange)],
        mut visit: impl FnMut(Option<&TargetCopy<'_>>, &TargetPartition) -> Next,
    ) -> Result<(), Error> {
        let Self { partitioning, sources, digester, fetcher, partitions, ids, .. } = self;
        let ranges: Vec<_> = ranges.iter().map(|(id, range)| (partitions[*id].name.clone(), *range)).collect();
        fetcher.fetch(&ranges, |batch| {
            let target = ids[batch.partition()];
            let partition = &partitions[target];
            let mut headers = Vec::new();
            let mut next = Next::Continue;
            for record in batch.records() {
                // A record whose headers cannot be read is not a copy, so the error is ignored.
                record.headers.read_into(&mut headers).ok();
                let copy = Provenance::read(&headers).map(|provenance| {
                    let source = sources.id_of_copy(&provenance);
                    let is_placed = |count: &i32| {
                        partitioning.partition(record.key, provenance.partition, *count) == partition.name.partition
                    };
                    let earlier_counts =
                        source.iter().flat_map(|id| sources.topics[id.topic].target_sizes.iter().rev().copied());
                    TargetCopy {
                        target,
                        record,
                        provenance,
                        source,
                        digest: digester.of_copy(&partition.name.topic, &record, &headers),
                        placed_among: match partitioning {
                            Partitioning::Key => [partition.count].into_iter().chain(earlier_counts).find(is_placed),
                            Partitioning::Source => {
                                (provenance.partition == partition.name.partition).then_some(partition.count)
                            }
                        },
                    }
                });
                next = visit(copy.as_ref(), partition);
            }
            Ok(next)
        })
    }
}

/// A target topic that exists.
#[derive(Clone, Copy)]
pub(super) struct TargetInUse {
    pub partitions: i32,
    /// The index of the first source topic that is written to it.
    pub first_source: usize,
}

/// The mismatch for a copy that is where it should not be.
pub(super) fn misplaced(partition: &TopicPartition, why: &str) -> Mismatch {
    Mismatch::new(format!("a copy is in {partition}, {why}"))
}
