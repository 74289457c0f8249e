//! Reruns the job's decisions over the source, up to its commits, and compares the target with the result.
//!
//! A record of the target is matched by its provenance. `stream` compares every record, and `compacted` the last value
//! of each key. The bytes that a copy should have come from `run`'s own code, so `audit` checks them by reading both
//! sides as consumers do. One consumer reads all sources and another all targets, however many partitions there are.

mod agreement;
mod audit;
mod checksums;
mod compacted;
mod content;

mod expect;
mod explain;
mod passed_over;
mod report;
mod sources;
mod stream;
mod targets;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::OffsetRange;
use reschema_wire::internal::Access;

use self::content::Digester;
use self::expect::Expectations;
use self::passed_over::PassedOver;
pub use self::report::{Counts, Difference, TopicReport};
use self::sources::{SourceId, SourcePartition, Sources};
use self::targets::{TargetId, TargetInUse, Targets};
use crate::connect::ConnectedJob;
use crate::prepare::Preparer;
use crate::{Error, Job};

/// What both ways of comparing work with. Topics go by their indexes in `sources` and `reports`.
struct Verifier<'a> {
    connected: &'a ConnectedJob<'a>,
    sources: &'a Sources,
    digester: &'a Digester,
    passed_over: &'a PassedOver<'a>,
    progress: &'a Progress<'a>,
    expectations: Expectations<'a>,
    targets: Targets<'a>,
    reports: Vec<TopicReport>,
}

/// Counts the records of the source that are read.
struct Progress<'a> {
    done: Cell<u64>,
    total: Cell<u64>,
    show: &'a dyn Fn(u64, u64),
}

/// `progress` is called with the records read so far, and about how many there are.
pub fn verify(job: &Job, progress: &dyn Fn(u64, u64)) -> Result<Vec<TopicReport>, Error> {
    job.require_provenance()?;
    let connected = &ConnectedJob::new(job, job.name()?, Access::Lookup)?;
    let topics = connected.first_topics(false)?;
    let sources = &Sources::read(connected, &topics)?;
    let mut preparer = Preparer::new(connected);
    let mut preflight = preparer.preflight(&topics.into_keys().collect::<Vec<_>>(), &|| {})?;
    preparer.make_ready(&mut preflight)?;

    let progress = &Progress { done: Cell::new(0), total: Cell::new(0), show: progress };
    let (mut reports, mut streams, mut compacted) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (index, (source, surveyed)) in sources.topics.iter().zip(preflight.survey.topics).enumerate() {
        let refusal = surveyed.problems.iter().find(|problem| problem.finding.is_error());
        let mut report = source.begin_report(job, refusal.map(|problem| problem.finding.to_string()));
        // Targets that only records name take after their source.
        report.is_compacted = job.chain.routes_by_data() && source.is_compacted
            || preparer.targets.of_source(&source.name).any(|target| target.topic.is_compacted);
        report.targets = surveyed.targets;
        let is_compacted = report.is_compacted;
        for partition in &source.partitions {
            progress.extend(if is_compacted { partition.range.len() } else { partition.committed_range().len() });
        }
        if is_compacted { &mut compacted } else { &mut streams }.insert(index);
        reports.push(report);
    }

    let digester = &Digester::default();
    let mut targets = Targets::new(connected, sources, digester)?;
    let passed_over = &PassedOver::read(connected, sources, &mut targets.fetcher)?;
    let advance = &|count| progress.advance(count);
    let expectations = Expectations::new(preparer, sources, passed_over, advance)?;
    let mut verifier = Verifier { connected, sources, digester, passed_over, progress, expectations, targets, reports };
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

    /// The partitions of the targets that these topics are known to have so far.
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
