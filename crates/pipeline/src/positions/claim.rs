//! Whether the positions that have a job's name are this job's. To go on from others would skip records.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use reschema_kafka::{Commit, DEFAULT_CLIENT_ID, Member, OffsetRange, TopicPartition, partitions_of};
use reschema_wire::Problem;
use reschema_wire::internal::{FOREIGN_POSITIONS, OTHER_TARGET, TARGET_LOST};

use super::{Mark, Notes, evidence};
use crate::Error;
use crate::connect::ConnectedJob;

pub(crate) struct Claim<'a> {
    connected: &'a ConnectedJob<'a>,
    name: &'a str,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By source topic.
    marks: HashMap<String, Mark>,
    /// The fingerprints of the other chains that have been logged.
    other_chains: BTreeSet<String>,
}

/// The commits of one topic.
pub(super) type TopicCommits<'c> = Vec<(&'c TopicPartition, &'c Commit)>;

impl<'a> Claim<'a> {
    pub fn new(connected: &'a ConnectedJob<'a>) -> Result<Self, Error> {
        Ok(Self { connected, name: connected.job.name()?, state: Mutex::default() })
    }

    pub fn mark(&self, topic: &str) -> Mark {
        self.state().marks.entry(topic.to_owned()).or_insert_with(|| Mark::new(self.connected, topic)).clone()
    }

    /// At most one problem for each topic. It is a warning if the job allows it.
    pub fn problems(&self, partitions: &[TopicPartition], commits: &[Option<Commit>]) -> Result<Vec<Problem>, Error> {
        if let Some(Member { client_id, host, .. }) = self.other_application(commits) {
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
        let (mut problems, mut unmarked) = (Vec::new(), BTreeMap::new());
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
            problems.push(self.foreign(&topic, &format!("{target} holds no copy of the records before them")));
            unmarked.remove(&*topic);
        }
        self.warn_of_unmarked(&unmarked);
        Ok(problems)
    }

    /// For a command that is about to write: refuses the positions, or logs what is odd about them.
    pub fn check(&self, partitions: &[TopicPartition], commits: &[Option<Commit>]) -> Result<(), Error> {
        let problems = self.problems(partitions, commits)?;
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(|problem| problem.finding.is_error());
        if !errors.is_empty() {
            return Err(Error::Positions(errors));
        }
        if !warnings.is_empty() {
            Error::Positions(warnings).to_string().lines().for_each(|line| tracing::warn!("{line}"));
        }
        Ok(())
    }

    /// Refuses commits for another target, and logs those of another chain. Another instance can make them at any time.
    pub fn check_marks(&self, partitions: &[TopicPartition], commits: &[Option<Commit>]) -> Result<(), Error> {
        for (partition, commit) in partitions.iter().zip(commits) {
            commit.iter().try_for_each(|commit| self.check_mark(&partition.topic, commit))?;
        }
        Ok(())
    }

    fn check_mark(&self, topic: &str, commit: &Commit) -> Result<(), Error> {
        let Some(theirs) = Notes::of(Some(commit)).mark else { return Ok(()) };
        if let Some(problem) = self.other_target(topic, &theirs).filter(|problem| problem.finding.is_error()) {
            return Err(Error::Positions(vec![problem]));
        }
        let ours = &self.connected.job.fingerprint;
        if theirs.chain != *ours && self.state().other_chains.insert(theirs.chain.clone()) {
            tracing::warn!(
                topic,
                code = "other-transforms",
                "an earlier run or another instance of {} has copied {topic} with other transforms (fingerprint {}, and \
                 here {ours}), so the target holds records of both kinds. `reschema status` shows which are in use",
                self.name,
                theirs.chain
            );
        }
        Ok(())
    }

    /// The position at which a worker takes a partition, with this job's mark. `chosen` is that of `start.from`.
    pub fn take(
        &self,
        partition: &TopicPartition,
        commit: Option<&Commit>,
        chosen: Option<i64>,
        range: OffsetRange,
    ) -> Result<Commit, Error> {
        let (mut notes, mark) = (Notes::of(commit), self.mark(&partition.topic));
        let offset = match commit {
            Some(commit) => {
                self.check_mark(&partition.topic, commit)?;
                commit.offset
            }
            // Explicitly: a reset policy would also hide what retention took.
            None => *notes.start.insert(chosen.unwrap_or(range.start)),
        };
        notes.has_copied &= notes.mark.as_ref().is_some_and(|earlier| earlier.has_target_of(&mark));
        notes.mark = Some(mark);
        notes.positions_topic =
            if self.connected.keeps_positions_in_target() { Some(self.connected.job.positions_topic()?) } else { None };
        Ok(notes.commit_at(offset))
    }

    /// A live member of the group that is no instance of a job. Only its client id tells, so a job that sets its own
    /// cannot know, and a group with a job's mark needs no such guess.
    fn other_application(&self, commits: &[Option<Commit>]) -> Option<Member> {
        let has_mark = commits.iter().any(|commit| Notes::of(commit.as_ref()).mark.is_some());
        if has_mark || self.connected.job.source.get("client.id").is_some() {
            return None;
        }
        // This asks every broker. One that is away must not keep a job from starting.
        let members = self.connected.clusters.source.members().inspect_err(|error| tracing::debug!("{error}")).ok()?;
        members.into_iter().find(|member| member.client_id != DEFAULT_CLIENT_ID)
    }

    /// The copies in the target may be another job's. With the offsets, an application's group can be put back.
    fn warn_of_unmarked(&self, topics: &BTreeMap<&str, TopicCommits<'_>>) {
        let describe = |(topic, commits): (&&str, &TopicCommits<'_>)| {
            let offsets =
                commits.iter().map(|(partition, commit)| format!("{}={}", partition.partition, commit.offset));
            format!("{topic} {}", offsets.collect::<Vec<_>>().join(","))
        };
        if !topics.is_empty() {
            tracing::warn!(
                code = "unmarked-positions",
                "the consumer group {} has commits without a job's mark, as an earlier version of reschema made them. \
                 They are taken to be this job's. If they are an application's, choose another `name`. They are, as \
                 partition=offset: {}",
                self.name,
                topics.iter().map(describe).collect::<Vec<_>>().join("; ")
            );
        }
    }

    /// For each target of these topics that exists, how many offsets it has ever had.
    fn offsets_in_targets<'t>(&self, topics: impl Iterator<Item = &'t str>) -> Result<BTreeMap<String, i64>, Error> {
        let (cluster, mut held) = (&self.connected.clusters.target, BTreeMap::new());
        let names: BTreeSet<_> = topics.flat_map(|topic| self.mark(topic).topics).collect();
        if !names.is_empty() {
            let partitions = partitions_of(&cluster.find_topics(&names)?);
            for (partition, end) in partitions.iter().zip(cluster.high_watermarks(&partitions)?) {
                *held.entry(partition.topic.to_string()).or_default() += end;
            }
        }
        Ok(held)
    }

    fn other_target(&self, topic: &str, theirs: &Mark) -> Option<Problem> {
        let ours = self.mark(topic);
        if ours.has_target_of(theirs) {
            return None;
        }
        let describe = |mark: &Mark| match mark.targets().join(" and ") {
            names if ours.cluster == theirs.cluster => names,
            names => format!("{names} in cluster {}", mark.cluster),
        };
        let (earlier, now) = (describe(theirs), describe(&ours));
        let message =
            format!("the job {} has been copying it to {earlier}, so {now} would lack those records", self.name);
        let remedy =
            "choose another `name`, or stop the job and start it again from the beginning with `reschema reset`";
        Some(self.problem(topic, OTHER_TARGET, message, remedy))
    }

    fn lost_target(&self, topic: &str, commits: &TopicCommits<'_>, held: &BTreeMap<String, i64>) -> Option<Problem> {
        let (mut has_moved, mut has_copied) = (false, false);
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
        let message = format!("the target {what}, so it lacks what the job {} has copied", self.name);
        let remedy = "copy the topic again from its beginning with `reschema reset`, and name it there in --topics";
        Some(self.problem(topic, TARGET_LOST, message, remedy))
    }

    fn foreign(&self, topic: &str, why: &str) -> Problem {
        let message =
            format!("the consumer group {} has commits that do not seem to be this job's, as {why}", self.name);
        let remedy = format!(
            "if the group is an application's, choose another `name`, with start.from=group:{} to begin where it is. If it \
             is this job's, start again with `reschema reset`, and allow this code for that one command",
            self.name
        );
        self.problem(topic, FOREIGN_POSITIONS, message, &remedy)
    }

    fn problem(&self, topic: &str, code: &'static str, message: String, remedy: &str) -> Problem {
        Problem::new(topic, None, self.connected.job.options.refusal(code, message, remedy))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
