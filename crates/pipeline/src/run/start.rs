//! What is measured and checked before the first record.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use reschema_kafka::{Commit, TopicPartition, partitions_of};
use reschema_transform::Finding;
use reschema_transform::internal::FindingKind;
use reschema_wire::Problem;

use super::shared::EndOffset;
use super::task::RunSetup;
use crate::Error;
use crate::connect::ConnectedJob;
use crate::positions::{Claim, Positions, START_KEY, Start, begun_topics, chosen_starts, find_gap};
use crate::prepare::Preflight;
use crate::throttle::RateLimiter;

/// The records that a run with `until_end` has to process.
#[derive(Default)]
pub(super) struct Backlog {
    pub ends: BTreeMap<TopicPartition, i64>,
    /// The end offsets that the group has not committed yet.
    pub ends_ahead: BTreeMap<TopicPartition, EndOffset>,
    pub records: u64,
}

impl Backlog {
    /// `commits` must be read before this call. Otherwise another instance could move them past the ends that are read
    /// here.
    pub fn measure(
        setup: &RunSetup<'_>,
        partitions: &[TopicPartition],
        commits: &[Option<Commit>],
    ) -> Result<Self, Error> {
        let connected = setup.connected;
        let source = &setup.connected.clusters.source;
        // The high watermarks are read first, so the last stable offset falls short of one only if a transaction is
        // open.
        let high_watermarks = source.high_watermarks(partitions)?;
        let ranges = source.offset_ranges(partitions)?;

        let mut backlog = Self::default();
        let mut held_back = Vec::new();
        for (index, partition) in partitions.iter().cloned().enumerate() {
            let commit = commits[index].as_ref().map(|commit| commit.offset);
            let range = ranges[index];
            let start = commit.or(setup.starts.get(&partition).copied()).unwrap_or(range.start);
            let gap = find_gap(&partition, start, range);
            if commit != Some(range.end) {
                backlog.ends_ahead.insert(partition.clone(), EndOffset { offset: range.end, first_commit: commit });
            }
            backlog.records += match gap {
                Some(gap) if !connected.job.errors.skips_gaps => return Err(Error::Gap(gap)),
                Some(_) => range.len().max(1),
                None => range.end.abs_diff(start),
            };
            if let hidden @ 1.. = high_watermarks[index] - range.end {
                held_back.push((partition.clone(), hidden));
            }
            backlog.ends.insert(partition, range.end);
        }
        if let Some((partition, hidden)) = held_back.first() {
            tracing::warn!(
                topic = &*partition.topic,
                partition = partition.partition,
                "{partition}: an open transaction holds back {hidden} offsets, which a later run will read{}",
                total_affected(held_back.len(), "partitions")
            );
        }
        // The offsets from `start.from` are committed even if there is nothing to read. Otherwise the next run would
        // choose later ones.
        if backlog.records == 0 && setup.starts.is_empty() {
            backlog.ends_ahead.clear();
        }
        Ok(backlog)
    }
}

/// Checks that the job may continue from its positions, and returns them. Nothing is written before that is certain.
pub(super) fn set_up<'a>(
    connected: &'a ConnectedJob<'a>,
    partitions: &[TopicPartition],
    until_end: bool,
) -> Result<(RunSetup<'a>, Vec<Option<Commit>>), Error> {
    let mut positions = Positions::open(connected)?;
    let claim = Claim::new(connected)?;
    positions.check_topic()?;
    positions.await_other_deliveries()?;
    let commits =
        if until_end { positions.read(partitions)? } else { positions.read_within(partitions, Duration::MAX)? };
    claim.check(partitions, &commits)?;
    claim.check_marks(partitions, &commits)?;
    let starts = chosen_starts(connected, partitions, &commits)?;
    positions.hand_over(partitions, &commits)?;
    Ok((RunSetup { connected, positions, claim, starts, throttle: RateLimiter::new(connected.job.rates) }, commits))
}

/// Refuses a job that is wrong as a whole. Other problems pause their topics only.
pub(super) fn check_job(preflight: &Preflight) -> Result<(), Error> {
    let problems = preflight.survey.topics.iter().flat_map(|topic| &topic.problems);
    let loops: Vec<Problem> = problems.filter(|problem| problem.finding.is(FindingKind::Loop)).cloned().collect();
    if !loops.is_empty() {
        return Err(Error::Loop(loops));
    }
    let errors: Vec<Finding> = preflight.unmatched.iter().filter(|finding| finding.is_error()).cloned().collect();
    if errors.is_empty() { Ok(()) } else { Err(Error::Schema(errors)) }
}

/// Warns if the job starts a topic afresh although its target holds records. The offsets of an idle group expire, after
/// seven days by default, and the job would then copy everything again.
pub(super) fn warn_of_fresh_starts(
    connected: &ConnectedJob<'_>,
    sources: &[TopicPartition],
    commits: &[Option<Commit>],
    preflight: &Preflight,
) -> Result<(), Error> {
    let existing: BTreeMap<_, _> =
        preflight.targets.iter().filter_map(|plan| Some((plan.name.clone(), plan.existing?))).collect();
    if existing.is_empty() {
        return Ok(());
    }
    let targets = partitions_of(&existing);
    let begun = begun_topics(sources, commits);
    let ranges = connected.clusters.target.offset_ranges(&targets)?;
    let filled = targets.iter().zip(ranges).filter(|(_, range)| !range.is_empty());
    let filled: HashSet<_> = filled.map(|(partition, _)| &*partition.topic).collect();
    let mut fresh_starts = Vec::new();
    for plan in &preflight.targets {
        if filled.contains(plan.name.as_str()) && !plan.sources.iter().any(|source| begun.contains(source.as_str())) {
            fresh_starts.push((&plan.sources[0], &plan.name));
        }
    }
    if let Some((topic, target)) = fresh_starts.first() {
        let place = if connected.job.start == Start::Earliest { "its start" } else { START_KEY };
        tracing::warn!(
            topic,
            "the job has no committed offsets for {topic} and reads it from {place}, although its target {target} \
             already holds records{}",
            total_affected(fresh_starts.len(), "targets")
        );
    }
    Ok(())
}

/// Ends a warning that describes only the first of `count` cases.
fn total_affected(count: usize, plural: &str) -> String {
    if count > 1 { format!(". In all, {count} {plural} are affected") } else { String::new() }
}
