//! The one thread that registers schemas and creates topics. It answers the workers' requests, and between them looks
//! for topics that have been created, grown or deleted.

mod refresh;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use reschema_kafka::TopicPartition;
use reschema_transform::Finding;
use reschema_transform::internal::FindingKind;
use reschema_wire::Problem;

use self::refresh::Absences;
use super::monitor::FailureKind;
use super::shared::{PausedBy, SharedRun};
use super::state::REFUSAL_PAUSE;
use super::tally::Tally;
use crate::Error;
use crate::prepare::{Preflight, Prepared, Preparer, Prerequisite, TargetTopic, TopicRefusal};

const REFRESH_INTERVAL: Duration = Duration::from_secs(5);
const IDLE_WAIT: Duration = Duration::from_millis(20);

/// A worker asks for something that one of its partitions is waiting for.
pub(super) struct PrepareRequest {
    pub prerequisite: Prerequisite,
    pub partition: TopicPartition,
    pub reply_to: Sender<PrepareReply>,
}

pub(super) struct PrepareReply {
    pub partition: TopicPartition,
    pub result: Result<Prepared, PrepareFailure>,
}

#[derive(Clone)]
pub(super) enum PrepareFailure {
    /// A schema or a target has a problem, which pauses the topic.
    Refused(TopicRefusal),
    /// A server has failed for this reason, and the worker should ask again.
    Unavailable(FailureKind, String),
}

pub(super) struct PreparerThread<'a> {
    preparer: Preparer<'a>,
    shared: &'a SharedRun<'a>,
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

impl<'a> PreparerThread<'a> {
    pub fn new(
        preparer: Preparer<'a>,
        shared: &'a SharedRun<'a>,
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

    /// Makes the topics without errors ready and lets the workers read them. Pauses the others, and returns the ready
    /// ones.
    pub fn admit(&mut self, mut preflight: Preflight) -> Result<Vec<String>, Error> {
        self.preparer.make_ready(&mut preflight)?;
        let mut admitted = Vec::new();
        let mut refused = Vec::new();
        for topic in preflight.survey.topics {
            self.shared.count(&topic.topic, Tally::default());
            if topic.is_refused() {
                let errors = topic.problems.into_iter().filter(|problem| problem.finding.is_error()).collect();
                refused.push((topic.topic.clone(), errors));
                self.retries.insert(topic.topic, Instant::now() + REFUSAL_PAUSE);
            } else {
                self.shared.resume(&topic.topic, PausedBy::Preparer);
                self.retries.remove(&topic.topic);
                admitted.push(topic.topic);
            }
        }
        self.shared.pause_all(PausedBy::Preparer, refused);
        for target in self.preparer.targets.all() {
            for source in &target.sources {
                self.note_route(source, &target.topic);
            }
        }
        let counted = admitted.iter().filter_map(|topic| Some((topic.clone(), *self.sources.get(topic)?)));
        self.shared.change_topology(|topology| topology.subscription.extend(counted));
        Ok(admitted)
    }

    /// Runs until the job stops.
    pub fn serve(&mut self, requests: &Receiver<PrepareRequest>) {
        let mut queue = VecDeque::new();
        let mut next_refresh = Instant::now() + REFRESH_INTERVAL;
        while !self.shared.is_stopping() {
            if let Some(request) = queue.pop_front().or_else(|| requests.recv_timeout(IDLE_WAIT).ok()) {
                let result = self.answer(&request.prerequisite);
                // A failure is not cached, so the requests for the same thing that have come meanwhile share this
                // result.
                queue.extend(requests.try_iter());
                let (mut same, others): (VecDeque<_>, _) =
                    queue.into_iter().partition(|other: &PrepareRequest| other.prerequisite == request.prerequisite);
                queue = others;
                same.push_front(request);
                for PrepareRequest { partition, reply_to, .. } in same {
                    // A worker that has ended needs no answer.
                    reply_to.send(PrepareReply { partition, result: result.clone() }).ok();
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
        if let Some((kind, why)) = self.outage_or_fail(error) {
            self.shared.monitor.note(kind);
            tracing::warn!("could not {action}: {why}");
        }
    }

    fn answer(&mut self, prerequisite: &Prerequisite) -> Result<Prepared, PrepareFailure> {
        if let Prerequisite::Target { source, target, .. } = prerequisite
            && self.deleted_targets.contains_key(target)
        {
            return Err(PrepareFailure::Refused(target_deleted(source, target)));
        }
        let error = match self.preparer.prepare(prerequisite) {
            Ok(Ok(prepared)) => {
                if let Prepared::Target { source, target } = &prepared {
                    self.note_route(source, target);
                }
                return Ok(prepared);
            }
            Ok(Err(problems)) if problems.iter().any(|problem| problem.finding.is(FindingKind::Loop)) => {
                Error::Loop(problems)
            }
            Ok(Err(problems)) => return Err(PrepareFailure::Refused(problems)),
            Err(error) => error,
        };
        let (kind, why) = self.outage_or_fail(error).unwrap_or((FailureKind::Kafka, "the job is stopping".to_owned()));
        Err(PrepareFailure::Unavailable(kind, why))
    }

    /// Returns the outage if the job can wait for it to end, and otherwise stops the job. A service also waits for
    /// permanent errors, such as a refused login, to be fixed. A run with `until_end` must end, so it does not.
    fn outage_or_fail(&self, error: Error) -> Option<(FailureKind, String)> {
        match &error {
            _ if self.shared.is_stopping() => None,
            Error::Registry(cause) if cause.is_transient() || !self.until_end => {
                Some((FailureKind::Registry, error.to_string()))
            }
            Error::Kafka(cause) if !cause.is_permanent() || !self.until_end => {
                Some((FailureKind::Kafka, error.to_string()))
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
}

fn target_deleted(source: &str, target: &str) -> TopicRefusal {
    let message = format!("the target {target} was deleted while the job was writing to it");
    let remedy = "create the target again, and the job will continue from its committed offsets. To copy everything \
                  again instead, stop the job and run `reschema reset`";
    vec![Problem::new(source, None, Finding::error("target-deleted", message, remedy))]
}
