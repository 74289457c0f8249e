//! Checks that the positions stored under a job's name belong to this job. Continuing from the positions of another job
//! or application would skip records.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use reschema_kafka::{Commit, DEFAULT_CLIENT_ID, GroupMember, OffsetRange, TopicPartition, partitions_of};
use reschema_wire::Problem;
use reschema_wire::internal::{FOREIGN_POSITIONS, OTHER_TARGET, TARGET_LOST};

use super::{JobMark, Notes, evidence};
use crate::Error;
use crate::connect::ConnectedJob;

/// A job's claim to the positions under its name. It compares the marks in commits with the job's own.
pub(crate) struct Claim<'a> {
    connected: &'a ConnectedJob<'a>,
    name: &'a str,
    cache: Mutex<ClaimCache>,
}

#[derive(Default)]
struct ClaimCache {
    /// The job's own marks, by source topic.
    marks: HashMap<String, JobMark>,
    /// The fingerprints of other transforms that have already been warned of.
    other_chains: BTreeSet<String>,
}

/// The commits of one topic.
pub(super) type TopicCommits<'c> = Vec<(&'c TopicPartition, &'c Commit)>;

impl<'a> Claim<'a> {
    pub fn new(connected: &'a ConnectedJob<'a>) -> Result<Self, Error> {
        Ok(Self { connected, name: connected.job.name()?, cache: Mutex::default() })
    }

    pub fn mark(&self, topic: &str) -> JobMark {
        self.cache().marks.entry(topic.to_owned()).or_insert_with(|| JobMark::new(self.connected, topic)).clone()
    }

    /// Why the job must not continue from these commits, with at most one problem for each topic. A problem is only a
    /// warning if `findings.allow` names its code.
    pub fn problems(&self, partitions: &[TopicPartition], commits: &[Option<Commit>]) -> Result<Vec<Problem>, Error> {
        if let Some(GroupMember { client_id, host, .. }) = self.other_application(commits) {
            let topics: BTreeSet<_> = partitions.iter().map(|partition| &*partition.topic).collect();
            let message = format!(
                "the consumer group {} has a live member that is not reschema: the client {client_id} on {host}",
                self.name
            );
            let problem = |topic| self.problem(topic, FOREIGN_POSITIONS, message.clone(), "choose another `name`");
            return Ok(topics.into_iter().map(problem).collect());
        }
        let mut topics = BTreeMap::<_, TopicCommits<'_>>::new();
        for (partition, commit) in partitions.iter().zip(commits) {
            if let Some(commit) = commit {
                topics.entry(&*partition.topic).or_default().push((partition, commit));
            }
        }
        let held = self.offsets_in_targets(topics.keys().copied())?;
        let mut problems = Vec::new();
        let mut unmarked = BTreeMap::new();
        for (topic, commits) in topics {
            let marks: Vec<_> = commits.iter().filter_map(|(_, commit)| Notes::of(Some(commit)).mark).collect();
            if !marks.is_empty() {
                let other_target = marks.iter().find_map(|mark| self.other_target(topic, mark));
                problems.extend(other_target.or_else(|| self.lost_target(topic, &commits, &held)));
            } else if commits.iter().any(|(_, commit)| !commit.metadata.is_empty() && Notes::read(commit).is_none()) {
                problems.push(self.foreign(topic, "they carry another program's metadata"));
            } else if let Some(absent) = self.mark(topic).topics.iter().find(|target| !held.contains_key(*target)) {
                problems.push(self.foreign(topic, &format!("the target {absent} does not exist")));
            } else {
                unmarked.insert(topic, commits);
            }
        }
        for (topic, target) in evidence::never_copied(self.connected, &unmarked)? {
            problems.push(self.foreign(&topic, &format!("{target} holds no copy of the records before those offsets")));
            unmarked.remove(&*topic);
        }
        self.warn_of_unmarked(&unmarked);
        Ok(problems)
    }

    /// Fails if the positions have an error, and logs their warnings. Commands call this before they write.
    pub fn check(&self, partitions: &[TopicPartition], commits: &[Option<Commit>]) -> Result<(), Error> {
        let problems = self.problems(partitions, commits)?;
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(|problem| problem.finding.is_error());
        if !errors.is_empty() {
            return Err(Error::Positions(errors));
        }
        if !warnings.is_empty() {
            for line in Error::Positions(warnings).to_string().lines() {
                tracing::warn!("{line}");
            }
        }
        Ok(())
    }

    /// Refuses commits that were made for another target, and warns of those made with other transforms. Another
    /// instance can make such commits at any time.
    pub fn check_marks(&self, partitions: &[TopicPartition], commits: &[Option<Commit>]) -> Result<(), Error> {
        for (partition, commit) in partitions.iter().zip(commits) {
            if let Some(commit) = commit {
                self.check_mark(&partition.topic, commit)?;
            }
        }
        Ok(())
    }

    fn check_mark(&self, topic: &str, commit: &Commit) -> Result<(), Error> {
        let Some(theirs) = Notes::of(Some(commit)).mark else { return Ok(()) };
        if let Some(problem) = self.other_target(topic, &theirs).filter(|problem| problem.finding.is_error()) {
            return Err(Error::Positions(vec![problem]));
        }
        let ours = &self.connected.job.fingerprint;
        if theirs.chain != *ours && self.cache().other_chains.insert(theirs.chain.clone()) {
            tracing::warn!(
                topic,
                code = "other-transforms",
                "an earlier run or another instance of {} has read {topic} with other transforms (fingerprint {}; \
                 this instance has {ours}), so the target may hold records of both kinds. `reschema status` shows \
                 which fingerprints are in use",
                self.name,
                theirs.chain
            );
        }
        Ok(())
    }

    /// The position at which a worker starts a newly assigned partition, with this job's mark. `chosen` is the offset
    /// that `start.from` gives, if it applies.
    pub fn starting_position(
        &self,
        partition: &TopicPartition,
        commit: Option<&Commit>,
        chosen: Option<i64>,
        range: OffsetRange,
    ) -> Result<Commit, Error> {
        let mut notes = Notes::of(commit);
        let mark = self.mark(&partition.topic);
        let offset = match commit {
            Some(commit) => {
                self.check_mark(&partition.topic, commit)?;
                commit.offset
            }
            // The offset is set explicitly, as `auto.offset.reset` would also hide records that retention has deleted.
            None => *notes.start.insert(chosen.unwrap_or(range.start)),
        };
        notes.has_copied &= notes.mark.as_ref().is_some_and(|earlier| earlier.has_target_of(&mark));
        notes.mark = Some(mark);
        notes.positions_topic =
            if self.connected.keeps_positions_in_target() { Some(self.connected.job.positions_topic()?) } else { None };
        Ok(notes.commit_at(offset))
    }

    /// A live member of the group that is not reschema. Only the client id can tell, so the check is left out for a job
    /// that sets its own `client.id`. It is not needed if the commits have a job's mark.
    fn other_application(&self, commits: &[Option<Commit>]) -> Option<GroupMember> {
        let has_mark = commits.iter().any(|commit| Notes::of(commit.as_ref()).mark.is_some());
        if has_mark || self.connected.job.source.get("client.id").is_some() {
            return None;
        }
        // This asks every broker, and one that is unavailable must not keep the job from starting.
        let members = self.connected.clusters.source.members().inspect_err(|error| tracing::debug!("{error}")).ok()?;
        members.into_iter().find(|member| member.client_id != DEFAULT_CLIENT_ID)
    }

    /// Warns that commits without a mark are taken over, as the copies in the target may be another job's. The warning
    /// lists the offsets, so that an application's group can be put back.
    fn warn_of_unmarked(&self, topics: &BTreeMap<&str, TopicCommits<'_>>) {
        let describe = |(topic, commits): (&&str, &TopicCommits<'_>)| {
            let offsets =
                commits.iter().map(|(partition, commit)| format!("{}={}", partition.partition, commit.offset));
            format!("{topic} {}", offsets.collect::<Vec<_>>().join(","))
        };
        if !topics.is_empty() {
            tracing::warn!(
                code = "unmarked-positions",
                "the consumer group {} has committed offsets that do not say which job made them, like those of an \
                 earlier version of reschema. This job treats them as its own. If they belong to another application, \
                 choose another `name`. The offsets are, as partition=offset: {}",
                self.name,
                topics.iter().map(describe).collect::<Vec<_>>().join("; ")
            );
        }
    }

    /// For each existing target of these topics, the sum of its partitions' end offsets.
    fn offsets_in_targets<'t>(&self, topics: impl Iterator<Item = &'t str>) -> Result<BTreeMap<String, i64>, Error> {
        let cluster = &self.connected.clusters.target;
        let mut held = BTreeMap::new();
        let names: BTreeSet<_> = topics.flat_map(|topic| self.mark(topic).topics).collect();
        if !names.is_empty() {
            let partitions = partitions_of(&cluster.find_topics(&names)?);
            for (partition, end) in partitions.iter().zip(cluster.high_watermarks(&partitions)?) {
                *held.entry(partition.topic.to_string()).or_default() += end;
            }
        }
        Ok(held)
    }

    fn other_target(&self, topic: &str, theirs: &JobMark) -> Option<Problem> {
        let ours = self.mark(topic);
        if ours.has_target_of(theirs) {
            return None;
        }
        let describe = |mark: &JobMark| match mark.targets().join(" and ") {
            names if ours.cluster == theirs.cluster => names,
            names => format!("{names} in cluster {}", mark.cluster),
        };
        let earlier = describe(theirs);
        let now = describe(&ours);
        let message = format!(
            "the job {} has been copying this topic to {earlier}, so the new target {now} would lack the records \
             copied so far",
            self.name
        );
        let remedy =
            "choose another `name`, or stop the job and start it again from the beginning with `reschema reset`";
        Some(self.problem(topic, OTHER_TARGET, message, remedy))
    }

    fn lost_target(&self, topic: &str, commits: &TopicCommits<'_>, held: &BTreeMap<String, i64>) -> Option<Problem> {
        let mut has_moved = false;
        let mut has_copied = false;
        for (_, commit) in commits {
            let notes = Notes::of(Some(commit));
            has_moved |= commit.offset > notes.start.unwrap_or(0);
            has_copied |= notes.has_copied;
        }
        let targets = self.mark(topic).topics;
        let what = match targets.iter().find(|target| !held.contains_key(*target)) {
            Some(absent) if has_moved => format!("{absent} was deleted"),
            None if has_copied && targets.iter().all(|target| held[target] == 0) => {
                format!("{} was deleted and created again", targets.first()?)
            }
            _ => return None,
        };
        let message = format!("the target {what}, so it lacks the records that the job {} has copied", self.name);
        let remedy = "to copy such a topic again from its beginning, run `reschema reset`, and name it in --topics";
        Some(self.problem(topic, TARGET_LOST, message, remedy))
    }

    fn foreign(&self, topic: &str, why: &str) -> Problem {
        let message = format!(
            "the consumer group {} has committed offsets that do not seem to be this job's, as {why}",
            self.name
        );
        let remedy = format!(
            "if the group belongs to another application, choose another `name`, and set start.from=group:{} to begin \
             at its offsets. If it belongs to this job, start again with `reschema reset`, and pass --set \
             findings.allow={FOREIGN_POSITIONS} to that one command",
            self.name
        );
        self.problem(topic, FOREIGN_POSITIONS, message, &remedy)
    }

    fn problem(&self, topic: &str, code: &'static str, message: String, remedy: &str) -> Problem {
        Problem::new(topic, None, self.connected.job.options.refusal(code, message, remedy))
    }

    fn cache(&self) -> MutexGuard<'_, ClaimCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
