//! Reruns the job's decisions over the source, up to the job's commits, and compares the target with the result.
//!
//! A *copy* is a record of a target, and is matched with its source record by its `reschema.source` header. `stream`
//! compares every record, and `compacted` only the last value of each key. The bytes that a copy should have come from
//! `run`'s own code, so `audit` checks them independently, by reading both sides as consumers do. One consumer reads
//! all sources and another all targets, however many partitions there are.

mod agreement;
mod audit;
mod checksums;
mod compacted;
mod content;
mod expect;
mod explain;
mod report;
mod skipped;
mod sources;
mod stream;
mod targets;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::OffsetRange;
use reschema_wire::internal::Access;

use self::content::Digester;
use self::expect::Expectations;
pub use self::report::{Counts, Difference, TopicVerification};
use self::skipped::SkippedRecords;
use self::sources::{SourceId, SourcePartition, Sources};
use self::targets::{TargetId, TargetInUse, Targets};
use crate::connect::ConnectedJob;
use crate::prepare::Preparer;
use crate::{Error, Job};

/// The state that `stream` and `compacted` share. A topic is identified by its index, which is the same in `sources`
/// and `reports`.
struct Verifier<'a> {
    connected: &'a ConnectedJob<'a>,
    sources: &'a Sources,
    digester: &'a Digester,
    skipped: &'a SkippedRecords<'a>,
    progress: &'a Progress<'a>,
    expectations: Expectations<'a>,
    targets: Targets<'a>,
    reports: Vec<TopicVerification>,
}

/// Counts the records of the source that are read.
struct Progress<'a> {
    done: Cell<u64>,
    total: Cell<u64>,
    show: &'a dyn Fn(u64, u64),
}

/// `progress` is called with the number of records read so far, and an estimate of their total.
pub fn verify(job: &Job, progress: &dyn Fn(u64, u64)) -> Result<Vec<TopicVerification>, Error> {
    job.require_provenance()?;
    let connected = &ConnectedJob::new(job, job.name()?, Access::Lookup)?;
    let topics = connected.first_topics(false)?;
    let sources = &Sources::read(connected, &topics)?;
    let mut preparer = Preparer::new(connected);
    let mut preflight = preparer.preflight(&topics.into_keys().collect::<Vec<_>>(), &|| {})?;
    preparer.make_ready(&mut preflight)?;

    let progress = &Progress { done: Cell::new(0), total: Cell::new(0), show: progress };
    let mut reports = Vec::new();
    let mut streams = BTreeSet::new();
    let mut compacted = BTreeSet::new();
    for (index, (source, surveyed)) in sources.topics.iter().zip(preflight.survey.topics).enumerate() {
        let refusal = surveyed.problems.iter().find(|problem| problem.finding.is_error());
        let mut report = source.begin_report(job, refusal.map(|problem| problem.finding.to_string()));
        // If records are routed by their content, the targets are not known yet, and are taken to be compacted if the
        // source is.
        report.is_compacted = job.chain.routes_by_data() && source.is_compacted
            || preparer.targets.of_source(&source.name).any(|target| target.topic.is_compacted);
        report.targets = surveyed.targets;
        let is_compacted = report.is_compacted;
        for partition in &source.partitions {
            progress.extend(if is_compacted { partition.range.len() } else { partition.committed_range().len() });
        }
        if is_compacted {
            compacted.insert(index);
        } else {
            streams.insert(index);
        }
        reports.push(report);
    }

    let digester = &Digester::default();
    let mut targets = Targets::new(connected, sources, digester)?;
    let skipped = &SkippedRecords::read(connected, sources, &mut targets.fetcher)?;
    let advance = &|count| progress.advance(count);
    let expectations = Expectations::new(preparer, sources, skipped, advance)?;
    let mut verifier = Verifier { connected, sources, digester, skipped, progress, expectations, targets, reports };
    verifier.compare_streams(&streams)?;
    verifier.compare_last_values(&compacted)?;
    verifier.explain_differences()?;
    Ok(verifier.reports)
}

impl Verifier<'_> {
    fn ranges_of(
        &self,
        topics: &BTreeSet<usize>,
        range: impl Fn(&SourcePartition) -> OffsetRange,
    ) -> Vec<(SourceId, OffsetRange)> {
        let mut ranges = Vec::new();
        for topic in topics.iter().copied() {
            for source in &self.sources.topics[topic].partitions {
                ranges.push((SourceId { topic, partition: source.name.partition }, range(source)));
            }
        }
        ranges
    }

    /// Looks up the partitions of the targets that these source topics are known to have so far.
    fn look_up_targets(&mut self, topics: &BTreeSet<usize>) -> Result<Vec<TargetId>, Error> {
        let mut in_use = BTreeMap::new();
        for target in self.expectations.preparer().targets.all() {
            let sources = target.sources.iter().filter_map(|name| self.sources.topic_named(name));
            for first_source in sources.filter(|topic| topics.contains(topic)) {
                let name = target.topic.name.to_string();
                self.reports[first_source].targets.insert(name.clone());
                if let Some(partitions) = target.existing {
                    in_use.entry(name).or_insert(TargetInUse { partitions, first_source });
                }
            }
        }
        self.targets.look_up(&in_use)
    }
}

impl Progress<'_> {
    fn extend(&self, records: u64) {
        self.total.set(self.total.get() + records);
    }

    fn advance(&self, records: u64) {
        self.done.set(self.done.get() + records);
        (self.show)(self.done.get(), self.total.get().max(self.done.get()));
    }
}
