//! The first pass over topics that keep every record. It reads each side once, and keeps a few words for each *chunk*,
//! which is a fixed range of a source partition's offsets.
//!
//! Both sides add up the digests of a chunk's copies. Where the sums agree and nothing else was odd, every record of
//! the chunk has exactly one right copy in its turn, and only repeats are left to compare. The other chunks are compared
//! record by record.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reschema_kafka::{OffsetRange, TopicPartition};

use super::content::Digester;
use super::expect::Expected;
use super::report::{Counts, TopicReport};
use super::sources::{SourceId, Sources};
use super::targets::{Copy, TargetId, stray};

pub(super) const CHUNK_OFFSETS: i64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct ChunkId {
    pub source: SourceId,
    index: i64,
}

/// One source partition's copies in one target partition. Their first copies must come in the source's order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Lane {
    pub source: SourceId,
    pub target: TargetId,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Checksum {
    sum: u64,
    copies: u64,
}

#[derive(Default)]
pub(super) struct ExpectedChunks(HashMap<ChunkId, ExpectedChunk>);

#[derive(Default)]
struct ExpectedChunk {
    checksum: Checksum,
    /// Of the records that rightly have no copy.
    counts: Counts,
    has_fault: bool,
}

#[derive(Default)]
pub(super) struct FoundChunks {
    chunks: HashMap<ChunkId, FoundChunk>,
    /// The source offsets of each lane's first copy, and of its highest so far.
    lanes: HashMap<Lane, [i64; 2]>,
}

#[derive(Default)]
struct FoundChunk {
    /// Of the copies that came in their turn.
    checksum: Checksum,
    traces: HashMap<TargetId, Trace>,
    /// The source offsets of the copies that came late, and where those lie.
    late_offsets: Option<OffsetRange>,
    late_traces: HashMap<TargetId, Trace>,
}

/// Which of a chunk's copies are compared one by one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Everything,
    Repeats,
}

/// Where a chunk's copies lie in one target partition.
#[derive(Clone, Copy)]
pub(super) struct Trace {
    pub offsets: OffsetRange,
    /// The lane's highest source offset before the first of them.
    pub highest_before: i64,
}

impl ChunkId {
    pub fn of(source: SourceId, offset: i64) -> Self {
        Self { source, index: offset / CHUNK_OFFSETS }
    }

    pub fn offsets(self) -> OffsetRange {
        let start = self.index * CHUNK_OFFSETS;
        OffsetRange { start, end: start.saturating_add(CHUNK_OFFSETS) }
    }
}

impl Checksum {
    fn add(&mut self, digester: &Digester, digest: u64, offset: i64) {
        self.sum = self.sum.wrapping_add(digester.at_offset(digest, offset));
        self.copies += 1;
    }
}

impl ExpectedChunks {
    pub fn add(&mut self, digester: &Digester, source: SourceId, offset: i64, expected: &Expected<'_>) {
        let chunk = self.0.entry(ChunkId::of(source, offset)).or_default();
        match expected {
            Expected::Copy { write, fault: None } => chunk.checksum.add(digester, digester.of_expected(write), offset),
            Expected::NoCopy(outcome) => outcome.count(&mut chunk.counts),
            Expected::Copy { .. } | Expected::Missing(_) => chunk.has_fault = true,
        }
    }

    /// Counts the chunks that agree, and returns what is left to compare.
    pub fn compare(self, found: &FoundChunks, reports: &mut [TopicReport]) -> BTreeMap<ChunkId, Scope> {
        let unexpected = found.chunks.keys().filter(|id| !self.0.contains_key(id));
        let mut doubtful: BTreeMap<_, _> = unexpected.map(|id| (*id, Scope::Everything)).collect();
        for (id, expected) in self.0 {
            let found = found.chunks.get(&id);
            let agrees = expected.checksum == found.map_or(Checksum::default(), |chunk| chunk.checksum);
            if !agrees || expected.has_fault {
                doubtful.insert(id, Scope::Everything);
                continue;
            }
            if found.is_some_and(|chunk| chunk.late_offsets.is_some()) {
                doubtful.insert(id, Scope::Repeats);
            }
            let counts = &mut reports[id.source.topic].counts;
            counts.matched += expected.checksum.copies;
            counts.filtered += expected.counts.filtered;
            counts.dead_lettered += expected.counts.dead_lettered;
            counts.skipped += expected.counts.skipped;
            counts.expired += expected.counts.expired;
        }
        doubtful
    }
}

impl FoundChunks {
    /// Takes in a copy of a record of `source`. What needs no source record to be judged goes straight to the report.
    pub fn add(
        &mut self,
        digester: &Digester,
        sources: &Sources,
        source: SourceId,
        copy: &Copy<'_>,
        partition: &TopicPartition,
        report: &mut TopicReport,
    ) {
        let offset = copy.provenance.offset;
        if !sources[source].is_committed(offset) {
            return;
        }
        if copy.placed_among.is_none() {
            return report.different(source.partition, offset, stray(partition, "where it does not belong"));
        }
        let [_, highest] = self.lanes.entry(Lane { source, target: copy.target }).or_insert([offset, -1]);
        let highest_before = std::mem::replace(highest, offset.max(*highest));
        if offset < sources[source].range.start {
            report.counts.expired += u64::from(Some(offset) >= sources[source].notes.start);
            return;
        }
        let chunk = self.chunks.entry(ChunkId::of(source, offset)).or_default();
        let offsets = OffsetRange::of(copy.record.offset);
        let trace = Trace { offsets, highest_before };
        chunk.traces.entry(copy.target).or_insert(trace).offsets.end = offsets.end;
        if offset > highest_before {
            chunk.checksum.add(digester, copy.digest, offset);
        } else {
            let source_offsets = OffsetRange::of(offset);
            chunk.late_offsets = Some(chunk.late_offsets.map_or(source_offsets, |so_far| so_far.span(source_offsets)));
            chunk.late_traces.entry(copy.target).or_insert(trace).offsets.end = offsets.end;
        }
    }

    /// The source offsets that have copies in this scope, or may have.
    pub fn offsets(&self, id: ChunkId, scope: Scope) -> OffsetRange {
        let late = self.chunks.get(&id).and_then(|chunk| chunk.late_offsets);
        late.filter(|_| scope == Scope::Repeats).unwrap_or(id.offsets())
    }

    pub fn traces(&self, id: ChunkId, scope: Scope) -> impl Iterator<Item = (TargetId, Trace)> {
        let traces =
            self.chunks.get(&id).map(|chunk| if scope == Scope::Repeats { &chunk.late_traces } else { &chunk.traces });
        traces.into_iter().flatten().map(|(target, trace)| (*target, *trace))
    }

    /// The source offset of the first copy that a lane still has.
    pub fn first_in(&self, lane: Lane) -> Option<i64> {
        self.lanes.get(&lane).map(|[first, _]| *first)
    }
}
