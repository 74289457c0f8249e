//! Carries a consumer group's position over to the target topics, by the records' provenance.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Admin, Commit, ErrorKind, Fetch, Next, OffsetRange, TopicPartition, partitions_of};
use reschema_transform::ConfigError;
use reschema_wire::internal::Access;

use crate::connect::{Clusters, ConnectedJob};
use crate::placement::Provenance;
use crate::prepare::{Need, Preparer};
use crate::process::{BlockingDecider, Decision, SourceRecord};
use crate::{Error, Job, progress};

/// Where the group goes on in one partition of a target.
pub struct Translation {
    pub topic: String,
    pub partition: i32,
    /// What the group has committed there so far.
    pub current: Option<i64>,
    pub offset: i64,
    pub end: i64,
    /// The source of the record at `offset`, as `topic:partition:offset`; `None` if the group has read all.
    pub source: Option<String>,
    /// What the group has stored with its commit in the source.
    metadata: String,
}

/// The group's commit for each partition of the topics that it reads.
type Positions = BTreeMap<String, Vec<Commit>>;

/// The group that is moved.
struct MovedGroup<'a> {
    name: &'a str,
    clusters: Clusters,
}

/// `progress` is called with the offsets of the targets that have been read, and about how many there are.
pub fn offsets(job: &Job, group: &str, apply: bool, progress: &dyn Fn(u64, u64)) -> Result<Vec<Translation>, Error> {
    job.require_provenance()?;
    if group == job.name()? {
        let why = "is also the --group, which must name a consumer of the topics, not the job";
        return Err(ConfigError::new("name", why).into());
    }
    let connected = ConnectedJob::new(job, job.name()?, Access::Lookup)?;
    let group = MovedGroup { name: group, clusters: Clusters::connect(job, group)? };
    let Clusters { source, target } = &group.clusters;
    if source.lists_members() || target.lists_members() {
        return Err(group.is_live());
    }

    let partitions = partitions_of(&connected.first_topics(false)?);
    let commits = source.committed(&partitions)?;
    let committed = partitions.iter().zip(&commits);
    let committed: Vec<_> =
        committed.filter_map(|(partition, commit)| Some((partition.clone(), commit.clone()?))).collect();
    if committed.is_empty() {
        return Err(group.refusal("has no commit on the job's topics. Check its name"));
    }
    if apply {
        // Only a refused commit shows a live group of the new protocol. This one changes nothing.
        group.commit(source, &committed)?;
    }
    let ranges = source.ranges_to_fetch(&partitions)?;
    let mut positions = group.positions(&connected, &ranges, &commits)?;
    positions.retain(|topic, _| committed.iter().any(|(partition, _)| *partition.topic == **topic));

    let sources = sources_of_targets(&connected, &positions, &ranges)?;
    let existing = target.find_topics(sources.keys())?;
    for (name, topics) in sources.iter().filter(|(name, _)| !existing.contains_key(*name)) {
        let topics = Vec::from_iter(topics.iter().cloned()).join(", ");
        tracing::warn!("the group gets no offsets for {name}, the target of {topics}, as there is no such topic");
    }
    if existing.is_empty() {
        return Err(group.refusal("has no target topic to move to. Run the job first"));
    }
    let table = translate(target, &partitions_of(&existing), &positions, &sources, progress)?;

    if let Some(Translation { topic, partition, current: Some(current), offset, .. }) =
        table.iter().find(|row| row.current > Some(row.offset))
    {
        return Err(group.refusal(&format!(
            "would move backwards in {topic}, partition {partition}: from {current} to {offset}. If that is meant, delete its offsets there first"
        )));
    }
    if source.committed(&partitions)? != commits {
        return Err(group.is_live());
    }
    if apply {
        group.commit(target, &table.iter().map(Translation::commit).collect::<Vec<_>>())?;
    }
    Ok(table)
}

impl Translation {
    fn commit(&self) -> (TopicPartition, Commit) {
        (
            TopicPartition::new(&self.topic, self.partition),
            Commit { offset: self.offset, metadata: self.metadata.clone() },
        )
    }
}

impl MovedGroup<'_> {
    fn refusal(&self, why: &str) -> Error {
        Error::CutOver { group: self.name.to_owned(), why: why.to_owned() }
    }

    fn is_live(&self) -> Error {
        self.refusal("has live members. Stop them, and run this again")
    }

    fn commit(&self, cluster: &Admin, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        cluster
            .commit(commits)
            .map_err(|error| if error.kind == ErrorKind::Rebalance { self.is_live() } else { error.into() })
    }

    /// Refuses a group that has read further than the job.
    fn positions(
        &self,
        connected: &ConnectedJob<'_>,
        ranges: &[(TopicPartition, OffsetRange)],
        commits: &[Option<Commit>],
    ) -> Result<Positions, Error> {
        let partitions: Vec<_> = ranges.iter().map(|(partition, _)| partition.clone()).collect();
        let mut positions = Positions::new();
        for (((partition, range), commit), done) in
            ranges.iter().zip(commits).zip(progress::commits(connected, &partitions)?)
        {
            // Without a commit the group may have read nothing, and to skip nothing is the safe side.
            let commit = commit.clone().unwrap_or_default();
            let done = done.map_or(range.start, |done| done.offset);
            if commit.offset > done {
                let offset = commit.offset;
                let why = format!(
                    "is ahead of the job in {partition}: at {offset}, against {done}. Let `run` catch up first"
                );
                return Err(self.refusal(&why));
            }
            positions.entry(partition.topic.to_string()).or_default().push(commit);
        }
        Ok(positions)
    }
}

/// The targets of the group's topics, each with those of its sources.
fn sources_of_targets(
    connected: &ConnectedJob<'_>,
    positions: &Positions,
    ranges: &[(TopicPartition, OffsetRange)],
) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
    let mut survey = connected.registrar.survey(&positions.keys().cloned().collect::<Vec<_>>(), &|| {})?;
    // This only notes the ids that the target has.
    connected.registrar.register(&mut survey)?;
    for topic in survey.topics {
        for target in topic.targets {
            sources.entry(target).or_default().insert(topic.topic.clone());
        }
    }
    if !connected.job.chain.routes_by_data() {
        return Ok(sources);
    }

    // Only the records can name these targets. A name is all that is wanted, so no target is looked up.
    let mut decider = BlockingDecider::new(Preparer::new(connected));
    let mut ranges = ranges.to_vec();
    ranges.retain(|(partition, _)| positions.contains_key(&*partition.topic));
    connected.clusters.source.fetcher()?.fetch(&ranges, |batch| {
        let mut headers = Vec::new();
        for record in batch.records() {
            let record = SourceRecord::read(batch.partition(), record, &mut headers);
            while let Decision::Prepare(need) = decider.decider.decide(&record) {
                if let Need::Target { source, target, .. } = need {
                    sources.entry(target).or_default().insert(source.to_string());
                    break;
                } else if decider.meet(need)?.is_some() {
                    break;
                }
            }
        }
        Ok::<_, Error>(Next::Continue)
    })?;
    Ok(sources)
}

/// Replays make provenance go back and forth, so each partition is read from its start.
fn translate(
    target: &Admin,
    partitions: &[TopicPartition],
    positions: &Positions,
    sources: &BTreeMap<String, BTreeSet<String>>,
    progress: &dyn Fn(u64, u64),
) -> Result<Vec<Translation>, Error> {
    let ranges = target.ranges_to_fetch(partitions)?;
    let mut table = BTreeMap::new();
    for ((partition, range), current) in ranges.iter().zip(target.committed(partitions)?) {
        let same_number = |source: &String| positions.get(source)?.get(partition.partition as usize);
        let mut metadata = sources[&*partition.topic].iter().filter_map(same_number).map(|commit| &commit.metadata);
        let row = Translation {
            topic: partition.topic.to_string(),
            partition: partition.partition,
            current: current.map(|commit| commit.offset),
            offset: range.start,
            end: range.end,
            source: None,
            metadata: metadata.find(|text| !text.is_empty()).cloned().unwrap_or_default(),
        };
        table.insert(partition.clone(), row);
    }

    let total = ranges.iter().map(|(_, range)| range.len()).sum();
    let mut done = 0;
    target.fetcher()?.fetch(&ranges, |batch| {
        done += batch.records().len() as u64;
        progress(done, total);
        let Some(row) = table.get_mut(batch.partition()) else { return Ok::<_, Error>(Next::SkipPartition) };
        for record in batch.records() {
            let Some(from) = Provenance::of_copy(&record) else { continue };
            let Some(commits) = positions.get(from.topic) else { continue };
            if from.offset >= commits.get(from.partition as usize).map_or(0, |commit| commit.offset) {
                row.offset = record.offset;
                row.source = Some(format!("{}:{}:{}", from.topic, from.partition, from.offset));
                return Ok(Next::SkipPartition);
            }
            // Not the end: what others wrote after the last copy is new to the group.
            row.offset = record.offset + 1;
        }
        Ok(Next::Continue)
    })?;
    Ok(table.into_values().collect())
}
