//! Carries the positions of consumer groups over to the target topics.

mod targets;
mod translate;

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Admin, Commit, ErrorKind, OffsetRange, TopicPartition, partitions_of};
use reschema_transform::ConfigError;
use reschema_transform::internal::Pattern;
use reschema_wire::internal::Access;

use self::targets::sources_of_targets;
pub use self::translate::Translation;
use self::translate::{Table, translate};
use crate::connect::{Clusters, ConnectedJob};
use crate::positions::{Notes, Positions};
use crate::{Error, Job};

const REGEX_FLAG: &str = "--groups-regex";

pub struct OffsetsOptions<'a> {
    pub apply: bool,
    /// Called with the offsets of the targets that have been read, and about how many there are.
    pub progress: &'a dyn Fn(u64, u64),
}

pub struct GroupReport {
    pub group: String,
    /// It is empty for a group that has no commit on the job's topics. After an error, nothing was committed for it.
    pub result: Result<Vec<Translation>, Error>,
}

/// What is the same for all groups.
struct Mover<'a> {
    connected: ConnectedJob<'a>,
    apply: bool,
    partitions: Vec<TopicPartition>,
    ranges: Vec<OffsetRange>,
}

/// A group that can be moved, as it was when that was decided.
struct Candidate {
    commits: Vec<Option<Commit>>,
    table: Table,
}

/// The clients for one group. Each has threads of its own, so none is kept while the targets are read.
struct MovedGroup<'a> {
    name: &'a str,
    clusters: Clusters,
}

pub fn offsets(job: &Job, group: &str, options: &OffsetsOptions<'_>) -> Result<Vec<Translation>, Error> {
    job.require_provenance()?;
    if group == job.name()? {
        let why = "is also the --group, which must name a consumer of the topics, not the job";
        return Err(ConfigError::new("name", why).into());
    }
    let mut reports = Mover::new(job, options.apply)?.move_groups(vec![group.to_owned()], options.progress)?;
    let table = reports.pop().map_or(Ok(Vec::new()), |report| report.result)?;
    if table.is_empty() { Err(refusal(group, "has no commit on the job's topics. Check its name")) } else { Ok(table) }
}

/// Moves each group of the source cluster whose whole name matches. One that is refused holds up no other.
pub fn offsets_of_groups(job: &Job, regex: &str, options: &OffsetsOptions<'_>) -> Result<Vec<GroupReport>, Error> {
    job.require_provenance()?;
    let pattern = Pattern::new(regex, job.limits()).map_err(|why| ConfigError::new(REGEX_FLAG, why))?;
    let (mover, mut groups) = (Mover::new(job, options.apply)?, Vec::new());
    for group in mover.connected.clusters.source.groups()? {
        if group != job.name()?
            && pattern.matches(&group).map_err(|why| ConfigError::new(REGEX_FLAG, why.to_string()))?
        {
            groups.push(group);
        }
    }
    if groups.is_empty() {
        let why = "matches no consumer group that the login may see. It must match a whole name, as `billing-.*` does";
        return Err(ConfigError::new(REGEX_FLAG, why).into());
    }
    mover.move_groups(groups, options.progress)
}

impl<'a> Mover<'a> {
    fn new(job: &'a Job, apply: bool) -> Result<Self, Error> {
        let connected = ConnectedJob::new(job, job.name()?, Access::Lookup)?;
        let partitions = partitions_of(&connected.first_topics(false)?);
        let ranges = connected.clusters.source.offset_ranges(&partitions)?;
        Ok(Self { connected, apply, partitions, ranges })
    }

    fn move_groups(&self, groups: Vec<String>, progress: &dyn Fn(u64, u64)) -> Result<Vec<GroupReport>, Error> {
        let mut candidates: Vec<_> = groups.iter().map(|group| self.read_group(group)).collect();
        // After the groups' commits, so that a job which is running has had the time to get past them.
        let positions = Positions::open(&self.connected)?.read(&self.partitions)?;
        for (group, candidate) in groups.iter().zip(&mut candidates) {
            if let Ok(Some(Candidate { table, .. })) = candidate
                && let Some(why) = self.what_it_would_skip(table, &positions)
            {
                *candidate = Err(refusal(group, &why));
            }
        }
        let tables = candidates.iter_mut().flatten().flatten().map(|candidate| &mut candidate.table);
        self.fill(&mut tables.collect::<Vec<_>>(), progress)?;
        let report = |(group, candidate): (String, Result<Option<Candidate>, Error>)| {
            let result =
                candidate.and_then(|candidate| candidate.map_or(Ok(Vec::new()), |found| self.finish(&group, found)));
            GroupReport { group, result }
        };
        Ok(groups.into_iter().zip(candidates).map(report).collect())
    }

    /// `None` if it has no commit on the job's topics.
    fn read_group(&self, name: &str) -> Result<Option<Candidate>, Error> {
        let group = MovedGroup { name, clusters: Clusters::connect(self.connected.job, name)? };
        let Clusters { source, target } = &group.clusters;
        let commits = source.committed(&self.partitions)?;
        let committed = self.partitions.iter().zip(&commits);
        let committed: Vec<_> =
            committed.filter_map(|(partition, commit)| Some((partition.clone(), commit.clone()?))).collect();
        if committed.is_empty() {
            return Ok(None);
        }
        // Where the listing fails, the broker still refuses to commit for a group that has members.
        if [source, target].iter().any(|cluster| cluster.members().is_ok_and(|members| !members.is_empty())) {
            return Err(group.is_live());
        }
        if self.apply {
            // Only a refused commit shows a live group of the new protocol. This one changes nothing.
            group.commit(source, &committed)?;
        }

        let topics: BTreeSet<_> = committed.iter().map(|(partition, _)| &partition.topic).collect();
        let mut table = Table { commits: BTreeMap::new(), rows: BTreeMap::new() };
        for (partition, commit) in self.partitions.iter().zip(&commits) {
            if topics.contains(&partition.topic) {
                // Without a commit the group may have read nothing, and to skip nothing is the safe side.
                let mut commit = commit.clone().unwrap_or_default();
                // Another job's notes are about the source's offsets.
                if Notes::read(&commit).is_some() {
                    commit.metadata.clear();
                }
                table.commits.entry(partition.topic.to_string()).or_default().push(commit);
            }
        }
        Ok(Some(Candidate { commits, table }))
    }

    /// The target has copies only from where the job began to where it is.
    fn what_it_would_skip(&self, table: &Table, positions: &[Option<Commit>]) -> Option<String> {
        self.partitions.iter().zip(&self.ranges).zip(positions).find_map(|((partition, range), position)| {
            let offset = table.commits.get(&*partition.topic)?[partition.partition as usize].offset;
            let done = position.as_ref().map_or(range.start, |position| position.offset);
            let start = Notes::of(position.as_ref()).start.unwrap_or(0);
            if offset > done.max(range.end) {
                Some(format!("is at {offset} in {partition}, which ends at {}. Correct its offset on the source", range.end))
            } else if offset > done {
                Some(format!("is ahead of the job in {partition}: at {offset}, against {done}. Let `run` catch up first"))
            } else if offset.max(range.start) < start {
                Some(format!(
                    "is at {offset} in {partition}, and the job began at {start}, so it would skip the records between. \
                     Let it read past that on the source first"
                ))
            } else {
                None
            }
        })
    }

    fn fill(&self, tables: &mut [&mut Table], progress: &dyn Fn(u64, u64)) -> Result<(), Error> {
        if tables.is_empty() {
            return Ok(());
        }
        let topics = tables.iter().flat_map(|table| table.commits.keys().cloned()).collect();
        let ranges: Vec<_> = self.partitions.iter().cloned().zip(self.ranges.iter().copied()).collect();
        let sources = sources_of_targets(&self.connected, &topics, &ranges)?;
        let cluster = &self.connected.clusters.target;
        let existing = cluster.find_topics(sources.keys())?;
        for (name, topics) in sources.iter().filter(|(name, _)| !existing.contains_key(*name)) {
            let topics = Vec::from_iter(topics.iter().cloned()).join(", ");
            tracing::warn!("no group gets offsets for {name}, the target of {topics}, as there is no such topic");
        }
        let ranges = cluster.ranges_to_fetch(&partitions_of(&existing))?;
        for (partition, range) in &ranges {
            tables.iter_mut().for_each(|table| table.add(partition, *range, &sources[&*partition.topic]));
        }
        translate(cluster, &ranges, tables, progress)
    }

    fn finish(&self, name: &str, Candidate { commits, table }: Candidate) -> Result<Vec<Translation>, Error> {
        if table.rows.is_empty() {
            return Err(refusal(name, "has no target topic to move to. Run the job first"));
        }
        let group = MovedGroup { name, clusters: Clusters::connect(self.connected.job, name)? };
        let Clusters { source, target } = &group.clusters;
        let (partitions, mut rows): (Vec<_>, Vec<_>) = table.rows.into_iter().unzip();
        for (row, current) in rows.iter_mut().zip(target.committed(&partitions)?) {
            row.current = current.map(|commit| commit.offset);
        }
        if let Some(Translation { topic, partition, current: Some(current), offset, .. }) =
            rows.iter().find(|row| row.current > Some(row.offset))
        {
            return Err(refusal(
                name,
                &format!(
                    "would move backwards in {topic}, partition {partition}: from {current} to {offset}. If that is meant, delete its offsets there first"
                ),
            ));
        }
        if source.committed(&self.partitions)? != commits {
            return Err(group.is_live());
        }
        if self.apply {
            group.commit(target, &rows.iter().map(Translation::commit).collect::<Vec<_>>())?;
        }
        Ok(rows)
    }
}

impl MovedGroup<'_> {
    fn is_live(&self) -> Error {
        refusal(self.name, "has live members. Stop them, and run this again")
    }

    fn commit(&self, cluster: &Admin, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        cluster
            .commit(commits)
            .map_err(|error| if error.kind == ErrorKind::Rebalance { self.is_live() } else { error.into() })
    }
}

fn refusal(group: &str, why: &str) -> Error {
    Error::CutOver { group: group.to_owned(), why: why.to_owned() }
}
