//! The one thread that registers schemas and creates topics. It meets the workers' needs, and between them looks for
//! topics that have come, grown or gone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use reschema_kafka::TopicPartition;
use reschema_transform::Finding;
use reschema_transform::internal::FindingKind;
use reschema_wire::Problem;

use super::monitor::Trouble;
use super::shared::{Cause, Shared};
use super::state::REFUSAL_PAUSE;
use super::tally::Tally;
use crate::prepare::{Need, Preflight, Prepared, Preparer, Refusal, TargetTopic};
use crate::{Error, Gap};

const REFRESH_INTERVAL: Duration = Duration::from_secs(5);
const IDLE_WAIT: Duration = Duration::from_millis(20);

pub(super) struct Request {
    pub need: Need,
    pub partition: TopicPartition,
    pub reply_to: Sender<Reply>,
}

pub(super) struct Reply {
    pub partition: TopicPartition,
    pub result: Result<Prepared, Failure>,
}

#[derive(Clone)]
pub(super) enum Failure {
    Refused(Refusal),
    Unavailable(Trouble, String),
}

pub(super) struct PreparerThread<'a> {
    preparer: Preparer<'a>,
    shared: &'a Shared<'a>,
    until_end: bool,
    /// The job's topics as they were last listed, with their numbers of partitions.
    sources: BTreeMap<String, i32>,
    /// The sources that are not read because they were refused, each with the time to try it again.
    retries: BTreeMap<String, Instant>,
    /// The targets that have been deleted, each with its sources.
    deleted_targets: BTreeMap<String, BTreeSet<String>>,
    absent_sources: Absences,
    absent_targets: Absences,
    absent_own_topics: Absences,
}

/// A broker that has just started may list too little, so a topic counts as deleted when it is absent twice running.
#[derive(Default)]
struct Absences(BTreeSet<String>);

impl Absences {
    fn deleted<'t>(&mut self, expected: impl Iterator<Item = &'t str>, listed: &BTreeMap<String, i32>) -> Vec<String> {
        let absent = expected.filter(|topic| !listed.contains_key(*topic)).map(str::to_owned).collect();
        let earlier = std::mem::replace(&mut self.0, absent);
        earlier.intersection(&self.0).cloned().collect()
    }
}

impl<'a> PreparerThread<'a> {
    pub fn new(
        preparer: Preparer<'a>,
        shared: &'a Shared<'a>,
        sources: BTreeMap<String, i32>,
        until_end: bool,
    ) -> Self {
        Self {
            preparer,
            shared,
            until_end,
            sources,
            retries: BTreeMap::new(),
            deleted_targets: BTreeMap::new(),
            absent_sources: Absences::default(),
            absent_targets: Absences::default(),
            absent_own_topics: Absences::default(),
        }
    }

    /// Makes the topics ready that have no error, lets the workers read them, and pauses the others.
    pub fn admit(&mut self, mut preflight: Preflight) -> Result<Vec<String>, Error> {
        self.preparer.make_ready(&mut preflight)?;
        let mut admitted = Vec::new();
        for topic in preflight.survey.topics {
            self.shared.count(&topic.topic, Tally::default());
            if topic.is_refused() {
                let errors = topic.problems.into_iter().filter(|problem| problem.finding.is_error()).collect();
                self.shared.pause(&topic.topic, Cause::Preparer, errors);
                self.retries.insert(topic.topic, Instant::now() + REFUSAL_PAUSE);
            } else {
                self.shared.resume(&topic.topic, Cause::Preparer);
                self.retries.remove(&topic.topic);
                admitted.push(topic.topic);
            }
        }
        for target in self.preparer.targets.all() {
            target.sources.iter().for_each(|source| self.note_route(source, &target.topic));
        }
        let counted = admitted.iter().filter_map(|topic| Some((topic.clone(), *self.sources.get(topic)?)));
        self.shared.change_topology(|topology| topology.subscription.extend(counted));
        Ok(admitted)
    }

    /// Runs until the job stops.
    pub fn serve(&mut self, requests: &Receiver<Request>) {
        let mut queue = VecDeque::new();
        let mut next_refresh = Instant::now() + REFRESH_INTERVAL;
        while !self.shared.is_stopping() {
            if let Some(request) = queue.pop_front().or_else(|| requests.recv_timeout(IDLE_WAIT).ok()) {
                let result = self.meet(&request.need);
                // A failure is not remembered, so all who have asked for the same meanwhile share this one.
                queue.extend(requests.try_iter());
                let (same, others) = queue.into_iter().partition(|other: &Request| other.need == request.need);
                queue = others;
                for Request { partition, reply_to, .. } in
                    VecDeque::from([request]).into_iter().chain::<VecDeque<_>>(same)
                {
                    // A worker that has ended needs no answer.
                    reply_to.send(Reply { partition, result: result.clone() }).ok();
                }
            }
            if Instant::now() >= next_refresh {
                if let Err(error) = self.refresh() {
                    self.warn("look for new topics", error);
                }
                next_refresh = Instant::now() + REFRESH_INTERVAL;
            }
            if self.preparer.targets.take_growth() {
                self.shared.change_topology(|topology| topology.target_changes += 1);
            }
        }
    }

    fn warn(&self, action: &str, error: Error) {
        if let Some((trouble, why)) = self.outlast(error) {
            self.shared.monitor.note(trouble);
            tracing::warn!("could not {action}: {why}");
        }
    }

    fn meet(&mut self, need: &Need) -> Result<Prepared, Failure> {
        if let Need::Target { source, target, .. } = need
            && self.deleted_targets.contains_key(target)
        {
            return Err(Failure::Refused(target_deleted(source, target)));
        }
        let error = match self.preparer.prepare(need) {
            Ok(Ok(prepared)) => {
                if let Prepared::Target { source, target } = &prepared {
                    self.note_route(source, target);
                }
                return Ok(prepared);
            }
            Ok(Err(problems)) if problems.iter().any(|problem| problem.finding.is(FindingKind::Loop)) => {
                Error::Loop(problems)
            }
            Ok(Err(problems)) => return Err(Failure::Refused(problems)),
            Err(error) => error,
        };
        let (trouble, why) = self.outlast(error).unwrap_or((Trouble::Kafka, "the job is stopping".to_owned()));
        Err(Failure::Unavailable(trouble, why))
    }

    /// Returns the outage if the job can wait for its end, and otherwise stops the job. A service waits for a login to
    /// be mended, but a run that is meant to end must end.
    fn outlast(&self, error: Error) -> Option<(Trouble, String)> {
        match &error {
            _ if self.shared.is_stopping() => None,
            Error::Registry(cause) if cause.is_transient() || !self.until_end => {
                Some((Trouble::Registry, error.to_string()))
            }
            Error::Kafka(cause) if !cause.is_permanent() || !self.until_end => {
                Some((Trouble::Kafka, error.to_string()))
            }
            _ => {
                self.shared.fail(error);
                None
            }
        }
    }

    fn note_route(&self, source: &str, target: &TargetTopic) {
        self.shared.note_route(source, &target.name);
        self.shared.limit_batches(target.max_batch_bytes);
    }

    fn refresh(&mut self) -> Result<(), Error> {
        let connected = self.preparer.connected;
        let sources = connected.topics()?;
        let targets = connected.clusters.target.topics()?;
        self.drop_deleted_sources(&sources)?;
        self.pause_for_deleted_targets(&targets);
        self.check_own_topics(&targets)?;
        self.preparer.targets.follow_growth(&targets);
        for (source, partitions) in sources {
            if self.sources.get(&source).is_some_and(|earlier| *earlier < partitions)
                && let Err(error) = self.grow_targets(&source, partitions)
            {
                // It is tried again next time, and holds up no other topic.
                self.warn("add partitions to a target", error);
                continue;
            }
            if self.sources.insert(source.clone(), partitions).is_some_and(|earlier| earlier < partitions) {
                self.shared.change_topology(|topology| {
                    topology.subscription.entry(source).and_modify(|count| *count = partitions);
                });
            }
        }
        if self.until_end { Ok(()) } else { self.admit_waiting_sources() }
    }

    fn drop_deleted_sources(&mut self, listed: &BTreeMap<String, i32>) -> Result<(), Error> {
        for topic in self.absent_sources.deleted(self.sources.keys().map(String::as_str), listed) {
            if self.shared.subscription().contains_key(&topic) {
                let gap = Gap { topic: topic.clone(), what: "it was deleted while the job was reading it".into() };
                if !self.preparer.connected.job.errors.skips_gaps {
                    return Err(Error::Gap(gap));
                }
                self.shared.skip_gap(&gap);
            }
            self.shared.forget(&topic);
            self.preparer.targets.remove_source(&topic);
            self.sources.remove(&topic);
            self.retries.remove(&topic);
        }
        Ok(())
    }

    /// The job does not create such a target again, as that would hide the loss of its records.
    fn pause_for_deleted_targets(&mut self, listed: &BTreeMap<String, i32>) {
        self.deleted_targets.retain(|name, _| {
            if listed.contains_key(name) {
                tracing::warn!(
                    "{name} exists again, without what was copied before it was deleted; `verify` shows that"
                );
            }
            !listed.contains_key(name)
        });
        let expected = self.preparer.targets.all().map(|target| &*target.topic.name);
        for name in self.absent_targets.deleted(expected, listed) {
            let sources = self.preparer.targets.remove(&name).map(|target| target.sources).unwrap_or_default();
            self.shared.change_topology(|topology| {
                topology.subscription.retain(|source, _| !sources.contains(source));
                topology.target_changes += 1;
                topology.target_deletions += 1;
            });
            for source in &sources {
                self.shared.pause(source, Cause::Preparer, target_deleted(source, &name));
            }
            self.deleted_targets.insert(name, sources);
        }
    }

    /// Every topic may need the dead-letter topic and the positions topic, so the whole job stops without them.
    /// Otherwise their records would wait for ever.
    fn check_own_topics(&mut self, listed: &BTreeMap<String, i32>) -> Result<(), Error> {
        let connected = self.preparer.connected;
        let job = connected.job;
        let positions = connected.keeps_positions_in_target().then(|| job.positions_topic()).transpose()?;
        let expected = job.errors.dead_letters.iter().map(|letters| letters.topic.as_str()).chain(positions.as_deref());
        if let Some(name) = self.absent_own_topics.deleted(expected, listed).first() {
            let action = if Some(name) == positions.as_ref() { "write positions" } else { "write dead letters" };
            let reason = format!("{name} was deleted. Start the job again, which creates it anew");
            self.shared.fail(job.target.error(action, reason).into());
            self.shared.change_topology(|topology| topology.target_deletions += 1);
        }
        Ok(())
    }

    /// Under `partitioning=key` no record would ever ask for the new partitions.
    fn grow_targets(&mut self, source: &str, partitions: i32) -> Result<(), Error> {
        let targets: Vec<_> = self.preparer.targets.of_source(source).map(|target| target.topic.clone()).collect();
        for target in targets.iter().filter(|target| target.partitions < partitions) {
            let need =
                Need::Target { source: source.into(), target: target.name.to_string(), min_partitions: partitions };
            match self.preparer.prepare(&need)? {
                Ok(_) => {
                    tracing::info!(
                        topic = source,
                        "the target {} now has {partitions} partitions, as its source {source} has",
                        target.name
                    )
                }
                Err(problems) => problems.iter().for_each(|problem| tracing::warn!(topic = source, "{problem}")),
            }
        }
        Ok(())
    }

    /// Those that are new, and those that were refused a while ago.
    fn admit_waiting_sources(&mut self) -> Result<(), Error> {
        let subscription = self.shared.subscription();
        let is_waiting = |topic: &&String| {
            !subscription.contains_key(*topic)
                && !self.absent_sources.0.contains(*topic)
                && self.retries.get(*topic).is_none_or(|time| *time <= Instant::now())
                && !self.deleted_targets.values().any(|sources| sources.contains(*topic))
        };
        let waiting: Vec<_> = self.sources.keys().filter(is_waiting).cloned().collect();
        if !waiting.is_empty() {
            for topic in self.admit(self.preparer.preflight(&waiting, &|| {})?)? {
                tracing::info!(topic, "now reading {topic}");
            }
        }
        Ok(())
    }
}

fn target_deleted(source: &str, target: &str) -> Refusal {
    let message = format!("the target {target} was deleted while the job was writing to it");
    let remedy = "create it again to go on from the job's commits, or stop the job and copy everything anew after `reschema reset`";
    vec![Problem::new(source, None, Finding::error("target-deleted", message, remedy))]
}
