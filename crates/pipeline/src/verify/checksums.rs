//! The first pass over topics that keep every record. It reads each side once, and keeps only a few numbers for each
//! *chunk*, which is a fixed range of a source partition's offsets.
//!
//! Each side adds up the digests of a chunk's copies. A copy is *late* if a copy of the same or a later record came
//! before it, and late copies are left out of the sums. If the sums agree and nothing else is wrong, every record of
//! the chunk has exactly one correct copy in the right order, and only the late copies, which are repeats, are left to
//! compare. The other chunks are compared record by record.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reschema_kafka::{OffsetRange, TopicPartition};

use super::content::Digester;
use super::expect::Expected;
use super::report::{Counts, TopicVerification};
use super::sources::{SourceId, Sources};
use super::targets::{TargetCopy, TargetId, misplaced};

pub(super) const CHUNK_OFFSETS: i64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct ChunkId {
    pub source: SourceId,
    index: i64,
}

/// The copies of one source partition in one target partition. Within a lane, the first copies of the records must be
/// in the source's order.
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
    /// Counts the records that should have no copy.
    counts: Counts,
    has_mismatch: bool,
}

#[derive(Default)]
pub(super) struct FoundChunks {
    chunks: HashMap<ChunkId, FoundChunk>,
    lanes: HashMap<Lane, LaneOffsets>,
}

/// The source offsets of a lane's copies so far.
struct LaneOffsets {
    first: i64,
    highest: i64,
}

#[derive(Default)]
struct FoundChunk {
    /// The checksum of the copies that are not late.
    checksum: Checksum,
    spans: HashMap<TargetId, CopySpan>,
    /// The source offsets of the late copies.
    late_offsets: Option<OffsetRange>,
    /// Where the late copies are in each target partition.
    late_spans: HashMap<TargetId, CopySpan>,
}

/// Which of a chunk's copies are compared one by one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recheck {
    Everything,
    Repeats,
}

/// Where a chunk's copies lie in one target partition.
#[derive(Clone, Copy)]
pub(super) struct CopySpan {
    pub offsets: OffsetRange,
    /// The lane's highest source offset before the first of these copies.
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
            Expected::Copy { write, mismatch: None } => {
                chunk.checksum.add(digester, digester.of_expected(write), offset)
            }
            Expected::NoCopy(outcome) => outcome.count(&mut chunk.counts),
            Expected::Copy { .. } | Expected::Missing(_) => chunk.has_mismatch = true,
        }
    }

    /// Counts the chunks that agree, and returns what is left to compare.
    pub fn compare(self, found: &FoundChunks, reports: &mut [TopicVerification]) -> BTreeMap<ChunkId, Recheck> {
        let unexpected = found.chunks.keys().filter(|id| !self.0.contains_key(id));
        let mut to_recheck: BTreeMap<_, _> = unexpected.map(|id| (*id, Recheck::Everything)).collect();
        for (id, expected) in self.0 {
            let found = found.chunks.get(&id);
            let agrees = expected.checksum == found.map_or(Checksum::default(), |chunk| chunk.checksum);
            if !agrees || expected.has_mismatch {
                to_recheck.insert(id, Recheck::Everything);
                continue;
            }
            if found.is_some_and(|chunk| chunk.late_offsets.is_some()) {
                to_recheck.insert(id, Recheck::Repeats);
            }
            let counts = &mut reports[id.source.topic].counts;
            counts.matched += expected.checksum.copies;
            counts.filtered += expected.counts.filtered;
            counts.dead_lettered += expected.counts.dead_lettered;
            counts.skipped += expected.counts.skipped;
            counts.expired += expected.counts.expired;
        }
        to_recheck
    }
}

impl FoundChunks {
    /// Adds a copy of a record of `source`. If the copy can be judged without the source record, it goes straight to
    /// the report.
    pub fn add(
        &mut self,
        digester: &Digester,
        sources: &Sources,
        source: SourceId,
        copy: &TargetCopy<'_>,
        partition: &TopicPartition,
        report: &mut TopicVerification,
    ) {
        let offset = copy.provenance.offset;
        if !sources[source].is_committed(offset) {
            return;
        }
        if copy.placed_among.is_none() {
            return report.different(source.partition, offset, misplaced(partition, "where it does not belong"));
        }
        let lane = Lane { source, target: copy.target };
        let lane = self.lanes.entry(lane).or_insert(LaneOffsets { first: offset, highest: -1 });
        let highest_before = lane.highest;
        lane.highest = offset.max(highest_before);
        if offset < sources[source].range.start {
            report.counts.expired += u64::from(Some(offset) >= sources[source].notes.start);
            return;
        }
        let chunk = self.chunks.entry(ChunkId::of(source, offset)).or_default();
        let offsets = OffsetRange::of(copy.record.offset);
        let span = CopySpan { offsets, highest_before };
        chunk.spans.entry(copy.target).or_insert(span).offsets.end = offsets.end;
        if offset > highest_before {
            chunk.checksum.add(digester, copy.digest, offset);
        } else {
            let source_offsets = OffsetRange::of(offset);
            chunk.late_offsets = Some(chunk.late_offsets.map_or(source_offsets, |so_far| so_far.span(source_offsets)));
            chunk.late_spans.entry(copy.target).or_insert(span).offsets.end = offsets.end;
        }
    }

    /// The source offsets of a chunk that must be read again for this kind of recheck.
    pub fn offsets(&self, id: ChunkId, scope: Recheck) -> OffsetRange {
        match (scope, self.chunks.get(&id).and_then(|chunk| chunk.late_offsets)) {
            (Recheck::Repeats, Some(late)) => late,
            _ => id.offsets(),
        }
    }

    pub fn spans(&self, id: ChunkId, scope: Recheck) -> impl Iterator<Item = (TargetId, CopySpan)> {
        let spans =
            self.chunks.get(&id).map(|chunk| if scope == Recheck::Repeats { &chunk.late_spans } else { &chunk.spans });
        spans.into_iter().flatten().map(|(target, span)| (*target, *span))
    }

    /// The source offset of the first copy that a lane still has.
    pub fn first_in(&self, lane: Lane) -> Option<i64> {
        self.lanes.get(&lane).map(|offsets| offsets.first)
    }
}
