//! Compares topics that keep every record: first by [checksums](super::checksums), and where those differ, record by
//! record. That is done in rounds of a few chunks, so the memory does not grow with the topics.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
use reschema_kafka::{Next, OffsetRange, TopicPartition};

use super::Verifier;
use super::checksums::{CHUNK_OFFSETS, ChunkId, CopySpan, ExpectedChunks, FoundChunks, Lane, Recheck};
use super::expect::Expected;
use super::report::{CopyLocation, Mismatch, TopicVerification};
use super::skipped::SkippedRecords;
use super::sources::SourceId;
use super::targets::{TargetId, Targets, misplaced};
use crate::Error;
use crate::process::Write;

/// The most offsets that one round compares.
const ROUND_OFFSETS: u64 = 8 * CHUNK_OFFSETS as u64;

/// A copy of a record in a chunk that is rechecked.
struct FoundCopy {
    source_offset: i64,
    digest: u64,
    target: TargetId,
    target_offset: i64,
    /// Whether a copy of the same or a later record came before it.
    is_late: bool,
}

/// Chunks that are compared together.
struct Round {
    scope: Recheck,
    chunks: Vec<ChunkId>,
    /// One unbroken range of each source partition.
    ranges: BTreeMap<SourceId, OffsetRange>,
    offsets: u64,
}

/// The copies of each source partition, sorted by source offset.
type Copies = HashMap<SourceId, VecDeque<FoundCopy>>;

impl Verifier<'_> {
    pub(super) fn compare_streams(&mut self, topics: &BTreeSet<usize>) -> Result<(), Error> {
        let (expected, found) = self.add_up(topics)?;
        let to_recheck = expected.compare(&found, &mut self.reports);
        let mut rounds = self.plan_rounds(&to_recheck, Recheck::Everything, &found);
        rounds.extend(self.plan_rounds(&to_recheck, Recheck::Repeats, &found));
        self.progress.extend(rounds.iter().flat_map(|round| round.ranges.values()).map(|range| range.len()).sum());
        rounds.iter().try_for_each(|round| self.compare_records(round, &found))
    }

    /// Computes the checksums of both sides, which are read at the same time.
    fn add_up(&mut self, topics: &BTreeSet<usize>) -> Result<(ExpectedChunks, FoundChunks), Error> {
        let ranges = self.ranges_of(topics, |partition| partition.committed_range());
        let foreseen = self.look_up_targets(topics)?;
        let sources = self.sources;
        let digester = self.digester;
        let mut expected = ExpectedChunks::default();
        let mut found = FoundChunks::default();
        let has_failed = AtomicBool::new(false);
        let mut read_targets = |targets: &mut Targets<'_>, ids: &[TargetId], reports: &mut [TopicVerification]| {
            targets.read_whole(ids, reports, |copy, partition, reports| {
                if let Some(source) = copy.source.filter(|source| topics.contains(&source.topic)) {
                    found.add(digester, sources, source, copy, partition, &mut reports[source.topic]);
                }
                if has_failed.load(Relaxed) { Next::SkipTopic } else { Next::Continue }
            })
        };

        let Self { expectations, targets, reports, .. } = self;
        std::thread::scope(|scope| {
            let reader = std::thread::Builder::new().spawn_scoped(scope, || read_targets(targets, &foreseen, reports));
            let reader = reader.map_err(|source| Error::Io { action: "start a thread", source })?;
            let read = expectations.read(&ranges, |source, record, expectation| {
                expected.add(digester, source, record.raw.offset, &expectation);
            });
            has_failed.store(read.is_err(), Relaxed);
            read.and(reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;

        let foreseen: HashSet<_> = foreseen.into_iter().collect();
        let mut named_by_records = self.look_up_targets(topics)?;
        named_by_records.retain(|id| !foreseen.contains(id));
        read_targets(&mut self.targets, &named_by_records, &mut self.reports)?;
        Ok((expected, found))
    }

    fn plan_rounds(&self, to_recheck: &BTreeMap<ChunkId, Recheck>, scope: Recheck, found: &FoundChunks) -> Vec<Round> {
        let mut rounds: Vec<Round> = Vec::new();
        for id in to_recheck.keys().filter(|id| to_recheck[id] == scope) {
            let wanted = found.offsets(*id, scope);
            let committed = self.sources[id.source].committed_range();
            let range = OffsetRange { start: wanted.start.max(committed.start), end: wanted.end.min(committed.end) };
            let leaves_hole = |last: &ChunkId| last.source == id.source && last.offsets().end != id.offsets().start;
            let has_room = |round: &Round| {
                round.offsets + range.len() <= ROUND_OFFSETS && !round.chunks.last().is_some_and(leaves_hole)
            };
            if !rounds.last().is_some_and(has_room) {
                rounds.push(Round { scope, chunks: Vec::new(), ranges: BTreeMap::new(), offsets: 0 });
            }
            if let Some(round) = rounds.last_mut() {
                round.chunks.push(*id);
                round.ranges.entry(id.source).or_insert(range).end = range.end;
                round.offsets += range.len();
            }
        }
        rounds
    }

    fn compare_records(&mut self, round: &Round, found: &FoundChunks) -> Result<(), Error> {
        let mut copies = self.collect_copies(round, found)?;
        let Self { sources, digester, skipped, expectations, targets, reports, .. } = self;
        let without_source = |source: SourceId, copy: FoundCopy, report: &mut TopicVerification| {
            if sources.topics[source.topic].is_compacted {
                report.counts.expired += 1;
            } else {
                let mismatch = misplaced(&targets.partitions[copy.target].name, "but the source has no such record");
                report.different(source.partition, copy.source_offset, mismatch);
            }
        };
        expectations.read(&Vec::from_iter(round.ranges.clone()), |source, record, expected| {
            let offset = record.raw.offset;
            let report = &mut reports[source.topic];
            let waiting = copies.entry(source).or_default();
            let earlier = waiting.partition_point(|copy| copy.source_offset < offset);
            for copy in waiting.drain(..earlier) {
                without_source(source, copy, report);
            }
            let own: Vec<_> = waiting.drain(..waiting.partition_point(|copy| copy.source_offset == offset)).collect();

            let mut check = RecordCheck { source, offset, targets, found, skipped, report };
            match expected {
                Expected::Copy { write, mismatch } => {
                    let has_first_copy = round.scope == Recheck::Repeats;
                    if !check.judge_copies(&own, has_first_copy, &write, digester.of_expected(&write), mismatch) {
                        match skipped.for_unknown_schema(source, record) {
                            Some(outcome) => outcome.count(&mut check.report.counts),
                            None => check.judge_absence(&write),
                        }
                    }
                }
                // The first pass has counted this record already.
                _ if round.scope == Recheck::Repeats => check.report_unwanted_copies(&own),
                Expected::NoCopy(outcome) => {
                    outcome.count(&mut check.report.counts);
                    check.report_unwanted_copies(&own);
                }
                Expected::Missing(why) => {
                    check.report.missing(source.partition, offset, 1, why);
                    check.report_unwanted_copies(&own);
                }
            }
        })?;
        for (source, left) in copies {
            for copy in left {
                without_source(source, copy, &mut reports[source.topic]);
            }
        }
        Ok(())
    }

    /// Reads again those parts of the targets that hold copies of the round's chunks.
    fn collect_copies(&mut self, round: &Round, found: &FoundChunks) -> Result<Copies, Error> {
        let mut ranges = BTreeMap::<TargetId, OffsetRange>::new();
        let mut lanes = HashMap::<Lane, CopySpan>::default();
        for id in &round.chunks {
            for (target, span) in found.spans(*id, round.scope) {
                ranges.entry(target).and_modify(|range| *range = range.span(span.offsets)).or_insert(span.offsets);
                let earliest = lanes.entry(Lane { source: id.source, target }).or_insert(span);
                if span.offsets.start < earliest.offsets.start {
                    *earliest = span;
                }
            }
        }

        let sources = self.sources;
        let chunks: HashSet<_> = round.chunks.iter().collect();
        let mut copies = Copies::default();
        self.targets.read(&Vec::from_iter(ranges), |copy, _| {
            if let Some(copy) = copy.filter(|copy| copy.placed_among.is_some())
                && let Some(source) = copy.source.filter(|source| sources[*source].is_committed(copy.provenance.offset))
                && let Some(CopySpan { offsets, highest_before }) = lanes.get_mut(&Lane { source, target: copy.target })
                && copy.record.offset >= offsets.start
            {
                let source_offset = copy.provenance.offset;
                let is_late = source_offset <= *highest_before;
                *highest_before = source_offset.max(*highest_before);
                let is_in_round = source_offset >= sources[source].range.start
                    && chunks.contains(&ChunkId::of(source, source_offset));
                if is_in_round && (is_late || round.scope == Recheck::Everything) {
                    let copy = FoundCopy {
                        source_offset,
                        digest: copy.digest,
                        target: copy.target,
                        target_offset: copy.record.offset,
                        is_late,
                    };
                    copies.entry(source).or_default().push_back(copy);
                }
            }
            Next::Continue
        })?;
        for list in copies.values_mut() {
            list.make_contiguous().sort_by_key(|copy| (copy.source_offset, copy.is_late));
        }
        Ok(copies)
    }
}

/// Judges one record of a source by its copies.
struct RecordCheck<'v, 'a> {
    source: SourceId,
    offset: i64,
    targets: &'v Targets<'a>,
    found: &'v FoundChunks,
    skipped: &'v SkippedRecords<'a>,
    report: &'v mut TopicVerification,
}

impl RecordCheck<'_, '_> {
    /// Counts or reports each of `copies`, in which the late ones come last. Returns whether the right target topic has
    /// a copy at all.
    fn judge_copies(
        &mut self,
        copies: &[FoundCopy],
        mut has_copy: bool,
        write: &Write<'_>,
        digest: u64,
        mismatch: Option<Mismatch>,
    ) -> bool {
        let partition = self.source.partition;
        let offset = self.offset;
        for copy in copies {
            let target = &self.targets.partitions[copy.target].name;
            if target.topic != write.target.name {
                self.report.different(partition, offset, misplaced(target, "where it does not belong"));
                continue;
            }
            let mut is_first = !std::mem::replace(&mut has_copy, true);
            let is_late = copy.is_late && !self.skipped.may_be_replayed(self.source, offset);
            if is_first && is_late && self.may_have_expired(copy.target, write) {
                self.report.counts.expired += 1;
                is_first = false;
            }
            if is_first && is_late {
                self.report.different(partition, offset, misplaced(target, "but it is out of order"));
            } else if copy.digest != digest {
                self.report.altered(
                    partition,
                    offset,
                    CopyLocation { partition: target.clone(), offset: copy.target_offset },
                );
            } else if let Some(mismatch) = &mismatch {
                self.report.different(partition, offset, mismatch.clone());
            } else if is_first {
                self.report.counts.matched += 1;
            } else {
                self.report.counts.repeated += 1;
            }
        }
        has_copy
    }

    fn judge_absence(&mut self, write: &Write<'_>) {
        let partition = TopicPartition { topic: write.target.name.clone(), partition: write.partition };
        if self.targets.id_of(&partition).is_some_and(|target| self.may_have_expired(target, write)) {
            self.report.counts.expired += 1;
        } else if self.skipped.has_dead_letter(self.source, self.offset) {
            let message = format!(
                "the record is not in {partition}; it became a dead letter, which `reschema replay` can write now"
            );
            self.report.missing(self.source.partition, self.offset, 1, message);
        } else {
            self.report.missing(self.source.partition, self.offset, 1, format!("the record is not in {partition}"));
        }
    }

    fn report_unwanted_copies(&mut self, copies: &[FoundCopy]) {
        for copy in copies {
            let mismatch =
                misplaced(&self.targets.partitions[copy.target].name, "although the job should not copy this record");
            self.report.different(self.source.partition, self.offset, mismatch);
        }
    }

    /// Retention deletes a partition's oldest records, so it can have deleted only copies before the first one that is
    /// left.
    fn may_have_expired(&self, target: TargetId, write: &Write<'_>) -> bool {
        let is_before_first =
            self.found.first_in(Lane { source: self.source, target }).is_none_or(|first| self.offset < first);
        self.targets.partitions[target].range.start > 0
            && is_before_first
            && write.target.may_have_expired(write.timestamp)
    }
}
