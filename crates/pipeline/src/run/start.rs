//! What is measured and checked before the first record.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use reschema_kafka::{Commit, TopicPartition, partitions_of};
use reschema_transform::Finding;
use reschema_transform::internal::FindingKind;
use reschema_wire::Problem;

use super::shared::End;
use super::task::Setup;
use crate::Error;
use crate::connect::ConnectedJob;
use crate::positions::{Claim, Positions, START_KEY, Start, chosen_starts, find_gap};
use crate::prepare::Preflight;
use crate::throttle::Throttle;

/// What `until_end` has to get through.
#[derive(Default)]
pub(super) struct Backlog {
    pub ends: BTreeMap<TopicPartition, i64>,
    /// Those of the ends that the group has not committed.
    pub ends_ahead: BTreeMap<TopicPartition, End>,
    pub records: u64,
}

impl Backlog {
    /// The commits were read before this, as another instance may move them past an end that was read earlier.
    pub fn measure(
        setup: &Setup<'_>,
        partitions: &[TopicPartition],
        commits: &[Option<Commit>],
    ) -> Result<Self, Error> {
        let (connected, source) = (setup.connected, &setup.connected.clusters.source);
        // All that is written before the last stable offset is read lies before it, unless a transaction is open.
        let high_watermarks = source.high_watermarks(partitions)?;
        let ranges = source.offset_ranges(partitions)?;

        let mut backlog = Self::default();
        for (index, partition) in partitions.iter().cloned().enumerate() {
            let (commit, range) = (commits[index].as_ref().map(|commit| commit.offset), ranges[index]);
            let start = commit.or(setup.starts.get(&partition).copied()).unwrap_or(range.start);
            let gap = find_gap(&partition, start, range);
            if commit != Some(range.end) {
                backlog.ends_ahead.insert(partition.clone(), End { offset: range.end, first_commit: commit });
            }
            backlog.records += match gap {
                Some(gap) if !connected.job.errors.skips_gaps => return Err(Error::Gap(gap)),
                Some(_) => range.len().max(1),
                None => range.end.abs_diff(start),
            };
            if let hidden @ 1.. = high_watermarks[index] - range.end {
                tracing::warn!(
                    topic = &*partition.topic,
                    partition = partition.partition,
                    "{partition}: an open transaction holds back {hidden} offsets; a later run takes them"
                );
            }
            backlog.ends.insert(partition, range.end);
        }
        // A start that was chosen is committed even so, or the next run would choose a later one.
        if backlog.records == 0 && setup.starts.is_empty() {
            backlog.ends_ahead.clear();
        }
        Ok(backlog)
    }
}

/// Makes sure that the job may go on from its positions, and returns them. Nothing is written before that is certain.
pub(super) fn set_up<'a>(
    connected: &'a ConnectedJob<'a>,
    partitions: &[TopicPartition],
    until_end: bool,
) -> Result<(Setup<'a>, Vec<Option<Commit>>), Error> {
    let (mut positions, claim) = (Positions::open(connected)?, Claim::new(connected)?);
    positions.check_topic()?;
    positions.await_other_deliveries()?;
    let commits =
        if until_end { positions.read(partitions)? } else { positions.read_within(partitions, Duration::MAX)? };
    claim.check(partitions, &commits)?;
    claim.check_marks(partitions, &commits)?;
    let starts = chosen_starts(connected, partitions, &commits)?;
    positions.hand_over(partitions, &commits)?;
    Ok((Setup { connected, positions, claim, starts, throttle: Throttle::new(connected.job.rates) }, commits))
}

/// Refuses a job that is wrong as a whole. Other problems pause their topics only.
pub(super) fn check_job(preflight: &Preflight) -> Result<(), Error> {
    // One problem for each kind of loop: 500 topics that loop alike need one message.
    let mut loops: Vec<Problem> = Vec::new();
    for problem in preflight.survey.topics.iter().flat_map(|topic| &topic.problems) {
        if problem.finding.is(FindingKind::Loop)
            && loops.iter().all(|known| known.finding.remedy() != problem.finding.remedy())
        {
            loops.push(problem.clone());
        }
    }
    if !loops.is_empty() {
        return Err(Error::Loop(loops));
    }
    let errors: Vec<Finding> = preflight.unmatched.iter().filter(|finding| finding.is_error()).cloned().collect();
    if errors.is_empty() { Ok(()) } else { Err(Error::Schema(errors)) }
}

/// The offsets of an idle group expire, after seven days by default, and the job would then copy all again.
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
    let begun = sources.iter().zip(commits).filter(|(_, commit)| commit.is_some());
    let begun: HashSet<_> = begun.map(|(partition, _)| &*partition.topic).collect();
    let ranges = connected.clusters.target.offset_ranges(&targets)?;
    let filled = targets.iter().zip(ranges).filter(|(_, range)| !range.is_empty());
    let filled: HashSet<_> = filled.map(|(partition, _)| &*partition.topic).collect();
    for plan in &preflight.targets {
        if filled.contains(plan.name.as_str()) && !plan.sources.iter().any(|source| begun.contains(source.as_str())) {
            let (topic, target) = (&plan.sources[0], &plan.name);
            let place = if connected.job.start == Start::Earliest { "its start" } else { START_KEY };
            tracing::warn!(
                topic,
                "the job has no commit for {topic} and reads it from {place}, although {target} already holds records"
            );
        }
    }
    Ok(())
}
