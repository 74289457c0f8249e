//! Reports a job's progress from what its clusters hold. Nothing is written.

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use reschema_kafka::GroupMember;
use reschema_kafka::{OffsetRange, TopicPartition, partitions_of};
use reschema_wire::Problem;
use reschema_wire::internal::Access;

use crate::connect::ConnectedJob;
use crate::positions::{Claim, LiveMembers, Notes, Positions, chosen_starts, find_gap};
use crate::prepare::Preparer;
use crate::{Error, Job};

pub struct Status {
    pub name: String,
    /// The fingerprint of the job's transforms, as they are configured now.
    pub chain: String,
    /// The job's positions topic, if the target cluster has one.
    pub positions_topic: Option<String>,
    /// The live workers, each with the source partitions that it reads.
    pub members: Vec<GroupMember>,
    pub topics: Vec<TopicStatus>,
}

#[derive(Default)]
pub struct TopicStatus {
    pub topic: String,
    /// The targets that the stored positions name, or the configured ones if they name none.
    pub targets: BTreeSet<String>,
    /// The fingerprints of the transforms that made the latest commit of each partition.
    pub chains: BTreeSet<String>,
    /// Why the topic is paused, or would be if the job ran.
    pub paused: Vec<String>,
    pub partitions: Vec<PartitionStatus>,
}

pub struct PartitionStatus {
    pub partition: i32,
    /// `None` until the job has committed.
    pub position: Option<i64>,
    pub end: i64,
    pub lag: u64,
    /// The id of the member that reads it.
    pub member: Option<String>,
}

pub fn status(job: &Job) -> Result<Status, Error> {
    let connected = &ConnectedJob::new(job, job.name()?, Access::DryRun)?;
    let names = connected.first_topics(false)?;
    let partitions = partitions_of(&names);
    let positions = Positions::open(connected)?;
    let claim = Claim::new(connected)?;
    let commits = positions.read(&partitions)?;
    let ranges = connected.clusters.source.offset_ranges(&partitions)?;
    let starts = chosen_starts(connected, &partitions, &commits)?;
    let members = members(&positions, &partitions)?;
    let owners: HashMap<_, _> =
        members.iter().flat_map(|member| member.partitions.iter().map(|partition| (partition, &member.id))).collect();

    let mut topics = BTreeMap::<String, TopicStatus>::new();
    for ((partition, commit), range) in partitions.iter().zip(&commits).zip(ranges) {
        let topic = topics.entry(partition.topic.to_string()).or_default();
        let notes = Notes::of(commit.as_ref());
        let position = commit.as_ref().map(|commit| commit.offset);
        let next = position.or(starts.get(partition).copied()).unwrap_or(range.start);
        if let Some(mark) = notes.mark {
            topic.targets.extend(mark.targets());
            topic.chains.insert(mark.chain);
        }
        if let Some(pause) = notes.paused {
            let command = job.cat_command(partition, pause.offset);
            topic.paused.push(format!("{}. To see the record, run: {command}", pause.reason));
        }
        if !job.errors.skips_gaps
            && let Some(gap) = find_gap(partition, next, range)
        {
            topic.paused.push(gap.what);
        }
        topic.partitions.push(PartitionStatus {
            partition: partition.partition,
            position,
            end: range.end,
            lag: OffsetRange { start: next.max(range.start), end: range.end }.len(),
            member: owners.get(partition).map(|id| (*id).clone()),
        });
    }
    let problems =
        or_warn(claim.problems(&partitions, &commits)).into_iter().chain(or_warn(refusals(connected, &names)));
    for problem in problems.filter(|problem| problem.finding.is_error()) {
        topics.entry(problem.topic).or_default().paused.push(format!("{:#}", problem.finding));
    }
    for (name, topic) in &mut topics {
        topic.topic.clone_from(name);
        if topic.targets.is_empty() {
            topic.targets.extend(claim.mark(name).targets());
        }
    }
    Ok(Status {
        name: job.name()?.to_owned(),
        chain: job.fingerprint.clone(),
        positions_topic: positions.store().map(|store| store.topic.name.to_string()),
        members,
        topics: topics.into_values().collect(),
    })
}

fn members(positions: &Positions<'_>, partitions: &[TopicPartition]) -> Result<Vec<GroupMember>, Error> {
    let LiveMembers { on_source: mut members, on_target } = positions.members()?;
    for mut member in on_target {
        let owns = |partition: &&TopicPartition| {
            positions.store().is_some_and(|store| member.partitions.contains(&store.topic.slot_of(partition)))
        };
        member.partitions = partitions.iter().filter(owns).cloned().collect();
        members.push(member);
    }
    members.sort_by(|one, other| one.id.cmp(&other.id));
    Ok(members)
}

/// The problems that `run` would find before the first record. A topic with such an error is never read, so no commit
/// records it.
fn refusals(connected: &ConnectedJob<'_>, topics: &BTreeMap<String, i32>) -> Result<Vec<Problem>, Error> {
    let preflight = Preparer::new(connected).preflight(&Vec::from_iter(topics.keys().cloned()), &|| {})?;
    Ok(preflight.survey.topics.into_iter().flat_map(|topic| topic.problems).collect())
}

/// Logs an error instead of failing, as users need the lag most when a registry is unavailable.
fn or_warn(problems: Result<Vec<Problem>, Error>) -> Vec<Problem> {
    problems.unwrap_or_else(|error| {
        tracing::warn!("could not check whether `run` would refuse a topic: {error}");
        Vec::new()
    })
}
