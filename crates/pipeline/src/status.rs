//! How far a job is, as far as its clusters can tell. Nothing is written.

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use reschema_kafka::Member;
use reschema_kafka::{OffsetRange, TopicPartition, partitions_of};
use reschema_wire::Problem;
use reschema_wire::internal::Access;

use crate::connect::ConnectedJob;
use crate::positions::{Claim, Members, Notes, Positions, chosen_starts, find_gap};
use crate::prepare::Preparer;
use crate::{Error, Job};

pub struct Status {
    pub name: String,
    /// The fingerprint of the job's chain, as its keys are now.
    pub chain: String,
    /// Set if the target has one.
    pub positions_topic: Option<String>,
    /// Their partitions are the source's.
    pub members: Vec<Member>,
    pub topics: Vec<TopicStatus>,
}

#[derive(Default)]
pub struct TopicStatus {
    pub topic: String,
    /// Those that the positions name, or else the job's.
    pub targets: BTreeSet<String>,
    /// The fingerprints of the chains that have committed its partitions last.
    pub chains: BTreeSet<String>,
    /// Why it does not go on, or would not.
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
    let (positions, claim) = (Positions::open(connected)?, Claim::new(connected)?);
    let commits = positions.read(&partitions)?;
    let ranges = connected.clusters.source.offset_ranges(&partitions)?;
    let starts = chosen_starts(connected, &partitions, &commits)?;
    let members = members(&positions, &partitions)?;
    let owners: HashMap<_, _> =
        members.iter().flat_map(|member| member.partitions.iter().map(|partition| (partition, &member.id))).collect();

    let mut topics = BTreeMap::<String, TopicStatus>::new();
    for ((partition, commit), range) in partitions.iter().zip(&commits).zip(ranges) {
        let topic = topics.entry(partition.topic.to_string()).or_default();
        let (notes, position) = (Notes::of(commit.as_ref()), commit.as_ref().map(|commit| commit.offset));
        let next = position.or(starts.get(partition).copied()).unwrap_or(range.start);
        if let Some(mark) = notes.mark {
            topic.targets.extend(mark.targets());
            topic.chains.insert(mark.chain);
        }
        if let Some(pause) = notes.paused {
            let command = job.cat_command(partition, pause.offset);
            topic.paused.push(format!("{}. To see the record, run: {command}", pause.reason));
        }
        topic.paused.extend(find_gap(partition, next, range).filter(|_| !job.errors.skips_gaps).map(|gap| gap.what));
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

fn members(positions: &Positions<'_>, partitions: &[TopicPartition]) -> Result<Vec<Member>, Error> {
    let Members { on_source: mut members, on_target } = positions.members()?;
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

/// A topic that is refused before its first record is not read at all, so no commit tells of it.
fn refusals(connected: &ConnectedJob<'_>, topics: &BTreeMap<String, i32>) -> Result<Vec<Problem>, Error> {
    let preflight = Preparer::new(connected).preflight(&Vec::from_iter(topics.keys().cloned()), &|| {})?;
    Ok(preflight.survey.topics.into_iter().flat_map(|topic| topic.problems).collect())
}

/// The lag is wanted most when a registry is away.
fn or_warn(problems: Result<Vec<Problem>, Error>) -> Vec<Problem> {
    problems.unwrap_or_else(|error| {
        tracing::warn!("it is not known whether `run` would refuse a topic: {error}");
        Vec::new()
    })
}
