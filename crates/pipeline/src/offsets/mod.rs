//! Translates the committed offsets of consumer groups from the source topics to the target topics.

mod targets;
mod translate;

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Admin, Commit, ErrorKind, OffsetRange, TopicPartition, partitions_of};
use reschema_transform::ConfigError;
use reschema_transform::internal::Pattern;
use reschema_wire::internal::Access;

use self::targets::sources_of_targets;
pub use self::translate::Translation;
use self::translate::{TranslationTable, translate};
use crate::connect::{Clusters, ConnectedJob};
use crate::positions::{Notes, Positions};
use crate::{Error, Job};

const REGEX_FLAG: &str = "--groups-regex";

pub struct OffsetsOptions<'a> {
    pub apply: bool,
    /// Called with the number of the targets' records read so far, and an estimate of their total.
    pub progress: &'a dyn Fn(u64, u64),
}

pub struct GroupReport {
    pub group: String,
    /// The list is empty if the group has no committed offset on the job's topics. After an error, nothing was
    /// committed for the group.
    pub result: Result<Vec<Translation>, Error>,
}

/// Moves groups, and holds what is the same for all of them: the job's source partitions and their ranges.
struct GroupMover<'a> {
    connected: ConnectedJob<'a>,
    apply: bool,
    partitions: Vec<TopicPartition>,
    ranges: Vec<OffsetRange>,
}

/// A group that can be moved. Its `commits` are kept to check later that it has not consumed anything since.
struct MovableGroup {
    commits: Vec<Option<Commit>>,
    table: TranslationTable,
}

/// The clients for one group. Each client has its own threads, so none is kept while the targets are read.
struct GroupClients<'a> {
    name: &'a str,
    clusters: Clusters,
}

pub fn offsets(job: &Job, group: &str, options: &OffsetsOptions<'_>) -> Result<Vec<Translation>, Error> {
    job.require_provenance()?;
    if group == job.name()? {
        let why = format!(
            "--group {group} is the job's own consumer group. Pass the group of an application that reads the source \
             topics"
        );
        return Err(ConfigError::new("name", why).into());
    }
    let mut reports = GroupMover::new(job, options.apply)?.move_groups(vec![group.to_owned()], options.progress)?;
    let table = reports.pop().map_or(Ok(Vec::new()), |report| report.result)?;
    if table.is_empty() {
        Err(cannot_move(group, "has no committed offsets on the job's topics. Check the group's name"))
    } else {
        Ok(table)
    }
}

/// Moves each group of the source cluster whose whole name matches. A group that cannot be moved does not hold up the
/// others.
pub fn offsets_of_groups(job: &Job, regex: &str, options: &OffsetsOptions<'_>) -> Result<Vec<GroupReport>, Error> {
    job.require_provenance()?;
    let pattern = Pattern::new(regex, job.limits()).map_err(|why| ConfigError::new(REGEX_FLAG, why))?;
    let mover = GroupMover::new(job, options.apply)?;
    let mut groups = Vec::new();
    for group in mover.connected.clusters.source.groups()? {
        if group != job.name()?
            && pattern.matches(&group).map_err(|why| ConfigError::new(REGEX_FLAG, why.to_string()))?
        {
            groups.push(group);
        }
    }
    if groups.is_empty() {
        let why = "the pattern matches no consumer group that this login may see. It must match a group's whole name, \
                   as `billing-.*` does";
        return Err(ConfigError::new(REGEX_FLAG, why).into());
    }
    mover.move_groups(groups, options.progress)
}

impl<'a> GroupMover<'a> {
    fn new(job: &'a Job, apply: bool) -> Result<Self, Error> {
        let connected = ConnectedJob::new(job, job.name()?, Access::Lookup)?;
        let partitions = partitions_of(&connected.first_topics(false)?);
        let ranges = connected.clusters.source.offset_ranges(&partitions)?;
        Ok(Self { connected, apply, partitions, ranges })
    }

    fn move_groups(&self, groups: Vec<String>, progress: &dyn Fn(u64, u64)) -> Result<Vec<GroupReport>, Error> {
        let mut candidates: Vec<_> = groups.iter().map(|group| self.read_group(group)).collect();
        // The job's positions are read after the groups' offsets, so that a running job has had time to get past those.
        let positions = Positions::open(&self.connected)?.read(&self.partitions)?;
        for (group, candidate) in groups.iter().zip(&mut candidates) {
            if let Ok(Some(MovableGroup { table, .. })) = candidate
                && let Some(why) = self.why_not_movable(table, &positions)
            {
                *candidate = Err(cannot_move(group, &why));
            }
        }
        let tables = candidates.iter_mut().flatten().flatten().map(|candidate| &mut candidate.table);
        self.fill(&mut tables.collect::<Vec<_>>(), progress)?;
        let report = |(group, candidate): (String, Result<Option<MovableGroup>, Error>)| {
            let result =
                candidate.and_then(|candidate| candidate.map_or(Ok(Vec::new()), |found| self.finish(&group, found)));
            GroupReport { group, result }
        };
        Ok(groups.into_iter().zip(candidates).map(report).collect())
    }

    /// Reads a group's committed offsets. Returns `None` if it has none on the job's topics.
    fn read_group(&self, name: &str) -> Result<Option<MovableGroup>, Error> {
        let group = GroupClients { name, clusters: Clusters::connect(self.connected.job, name)? };
        let Clusters { source, target } = &group.clusters;
        let commits = source.committed(&self.partitions)?;
        let committed = self.partitions.iter().zip(&commits);
        let committed: Vec<_> =
            committed.filter_map(|(partition, commit)| Some((partition.clone(), commit.clone()?))).collect();
        if committed.is_empty() {
            return Ok(None);
        }
        // A failed listing is ignored, as the broker still refuses a commit for a group that has members.
        if [source, target].iter().any(|cluster| cluster.members().is_ok_and(|members| !members.is_empty())) {
            return Err(group.live_members_error());
        }
        if self.apply {
            // Under the new consumer protocol, only a refused commit shows that a group has members. This commit
            // repeats the present offsets, and so changes nothing.
            group.commit(source, &committed)?;
        }

        let topics: BTreeSet<_> = committed.iter().map(|(partition, _)| &partition.topic).collect();
        let mut table = TranslationTable { commits: BTreeMap::new(), rows: BTreeMap::new() };
        for (partition, commit) in self.partitions.iter().zip(&commits) {
            if topics.contains(&partition.topic) {
                // Without a committed offset the group may have read nothing, so it is safest to assume offset 0.
                let mut commit = commit.clone().unwrap_or_default();
                // If the group is another reschema job, its notes are about the source's offsets and would be wrong on
                // the target.
                if Notes::read(&commit).is_some() {
                    commit.metadata.clear();
                }
                table.commits.entry(partition.topic.to_string()).or_default().push(commit);
            }
        }
        Ok(Some(MovableGroup { commits, table }))
    }

    /// Says why the group cannot be moved, if it cannot. The target has copies only from where the job began to where
    /// it is now, so the group's offsets must lie in between.
    fn why_not_movable(&self, table: &TranslationTable, positions: &[Option<Commit>]) -> Option<String> {
        self.partitions.iter().zip(&self.ranges).zip(positions).find_map(|((partition, range), position)| {
            let offset = table.commits.get(&*partition.topic)?[partition.partition as usize].offset;
            let done = position.as_ref().map_or(range.start, |position| position.offset);
            let start = Notes::of(position.as_ref()).start.unwrap_or(0);
            if offset > done.max(range.end) {
                Some(format!(
                    "has committed offset {offset} in {partition}, but that partition ends at {}. Correct the group's \
                     offset on the source",
                    range.end
                ))
            } else if offset > done {
                Some(format!(
                    "is ahead of the job in {partition}: the group is at offset {offset}, and the job at {done}. Let \
                     `run` catch up first"
                ))
            } else if offset.max(range.start) < start {
                Some(format!(
                    "is at offset {offset} in {partition}, but the job began at {start}, so the group would miss the \
                     records in between. Let it read up to offset {start} on the source first"
                ))
            } else {
                None
            }
        })
    }

    /// Reads the targets once, and fills in the rows of all tables.
    fn fill(&self, tables: &mut [&mut TranslationTable], progress: &dyn Fn(u64, u64)) -> Result<(), Error> {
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
            tracing::warn!("no group gets offsets for {name}, the target of {topics}, as that topic does not exist");
        }
        let ranges = cluster.ranges_to_fetch(&partitions_of(&existing))?;
        for (partition, range) in &ranges {
            for table in tables.iter_mut() {
                table.add(partition, *range, &sources[&*partition.topic]);
            }
        }
        translate(cluster, &ranges, tables, progress)
    }

    /// Checks that the translated offsets are safe to commit, and commits them if that was asked for.
    fn finish(&self, name: &str, MovableGroup { commits, table }: MovableGroup) -> Result<Vec<Translation>, Error> {
        if table.rows.is_empty() {
            return Err(cannot_move(
                name,
                "cannot be moved, as none of its topics has a target topic yet. Run the job first",
            ));
        }
        let group = GroupClients { name, clusters: Clusters::connect(self.connected.job, name)? };
        let Clusters { source, target } = &group.clusters;
        let (partitions, mut rows): (Vec<_>, Vec<_>) = table.rows.into_iter().unzip();
        for (row, current) in rows.iter_mut().zip(target.committed(&partitions)?) {
            row.current = current.map(|commit| commit.offset);
        }
        if let Some(Translation { topic, partition, current: Some(current), offset, .. }) =
            rows.iter().find(|row| row.current > Some(row.offset))
        {
            return Err(cannot_move(
                name,
                &format!(
                    "would move backwards in {topic}, partition {partition}: from offset {current} to {offset}. If \
                     that is intended, delete the group's offsets on that topic first"
                ),
            ));
        }
        if source.committed(&self.partitions)? != commits {
            return Err(group.live_members_error());
        }
        if self.apply {
            group.commit(target, &rows.iter().map(Translation::commit).collect::<Vec<_>>())?;
        }
        Ok(rows)
    }
}

impl GroupClients<'_> {
    fn live_members_error(&self) -> Error {
        cannot_move(self.name, "has live members. Stop them, and run this command again")
    }

    fn commit(&self, cluster: &Admin, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        cluster
            .commit(commits)
            .map_err(|error| if error.kind == ErrorKind::Rebalance { self.live_members_error() } else { error.into() })
    }
}

fn cannot_move(group: &str, why: &str) -> Error {
    Error::CutOver { group: group.to_owned(), why: why.to_owned() }
}
