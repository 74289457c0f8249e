//! What the threads of a run share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use reschema_kafka::{DEFAULT_MAX_BATCH_BYTES, TopicPartition};
use reschema_wire::Problem;

use super::monitor::{Monitor, Trouble};
use super::tally::Tally;
use crate::{Error, Gap};

/// How a run went.
#[derive(Debug, Default)]
pub struct Summary {
    pub tallies: BTreeMap<String, Tally>,
    pub targets: BTreeMap<String, BTreeSet<String>>,
    /// The topics that are paused, and why.
    pub refused: BTreeMap<String, Vec<Problem>>,
    /// Whether every topic that is not paused was read to the end that `until_end` set.
    pub reached_end: bool,
    /// What stopped the run.
    pub failure: Option<Error>,
}

pub(super) struct Shared<'a> {
    pub monitor: &'a Monitor,
    /// The user's wish to stop, and the run's own.
    interrupt: &'a AtomicBool,
    is_stopping: AtomicBool,
    records_read: AtomicU64,
    /// That of the topology, to be read without the lock.
    version: AtomicU64,
    state: Mutex<State>,
}

/// What the preparer tells the workers of topics.
#[derive(Clone)]
pub(super) struct Topology {
    pub version: u64,
    /// With the numbers of partitions.
    pub subscription: BTreeMap<String, i32>,
    /// The smallest limit on a batch among the targets so far.
    pub max_batch_bytes: i64,
    /// How often a target has grown or gone.
    pub target_changes: u64,
    pub target_deletions: u64,
}

/// Who has paused a topic. It is shown as paused until all of them have resumed it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// The topic is not in the subscription.
    Preparer,
    Partition(i32),
}

/// Where a partition ends under `until_end`.
pub(super) struct End {
    pub offset: i64,
    /// The commit at the start. After a gap it may lie past the end, and proves nothing.
    pub first_commit: Option<i64>,
}

#[derive(Default)]
struct State {
    summary: Summary,
    topology: Topology,
    pauses: BTreeMap<String, BTreeSet<Cause>>,
    /// Under `until_end`, the ends that the group has not committed yet.
    ends_ahead: Option<BTreeMap<TopicPartition, End>>,
    backlog: Option<u64>,
}

impl Default for Topology {
    fn default() -> Self {
        Self {
            version: 0,
            subscription: BTreeMap::new(),
            max_batch_bytes: DEFAULT_MAX_BATCH_BYTES,
            target_changes: 0,
            target_deletions: 0,
        }
    }
}

impl<'a> Shared<'a> {
    pub fn new(monitor: &'a Monitor, interrupt: &'a AtomicBool) -> Self {
        Self {
            monitor,
            interrupt,
            is_stopping: false.into(),
            records_read: 0.into(),
            version: 0.into(),
            state: Mutex::default(),
        }
    }

    pub fn change_topology(&self, change: impl FnOnce(&mut Topology)) {
        let topology = &mut self.state().topology;
        change(topology);
        topology.version += 1;
        self.version.store(topology.version, Relaxed);
    }

    /// Makes the producers keep their batches within this limit too.
    pub fn limit_batches(&self, max_batch_bytes: i64) {
        if max_batch_bytes < self.state().topology.max_batch_bytes {
            self.change_topology(|topology| topology.max_batch_bytes = max_batch_bytes);
        }
    }

    /// The topology, if it has changed since `version`.
    pub fn topology_after(&self, version: u64) -> Option<Topology> {
        (self.version.load(Relaxed) != version).then(|| self.state().topology.clone())
    }

    pub fn subscription(&self) -> BTreeMap<String, i32> {
        self.state().topology.subscription.clone()
    }

    pub fn note_route(&self, source: &str, target: &str) {
        self.state().summary.targets.entry(source.to_owned()).or_default().insert(target.to_owned());
    }

    pub fn pause(&self, topic: &str, cause: Cause, problems: Vec<Problem>) {
        self.monitor.note(Trouble::Schema);
        let mut state = self.state();
        self.monitor.set_paused(topic, problems.first().map(Problem::to_string));
        if state.summary.refused.get(topic) != Some(&problems) {
            for problem in &problems {
                tracing::error!(topic, code = problem.finding.code(), "{topic} is paused: {problem}");
            }
        }
        state.pauses.entry(topic.to_owned()).or_default().insert(cause);
        state.summary.refused.insert(topic.to_owned(), problems);
        self.stop_at_end(&mut state);
    }

    pub fn resume(&self, topic: &str, cause: Cause) {
        let mut state = self.state();
        let causes = state.pauses.entry(topic.to_owned()).or_default();
        causes.remove(&cause);
        if causes.is_empty() {
            state.pauses.remove(topic);
            state.summary.refused.remove(topic);
            self.monitor.set_paused(topic, None);
        }
    }

    /// A source that has been deleted keeps only its line in the summary.
    pub fn forget(&self, topic: &str) {
        self.change_topology(|topology| topology.subscription.retain(|other, _| other != topic));
        let mut state = self.state();
        state.pauses.remove(topic);
        state.summary.refused.remove(topic);
        self.monitor.forget(topic);
        if let Some(ends) = &mut state.ends_ahead {
            ends.retain(|partition, _| *partition.topic != *topic);
        }
        self.stop_at_end(&mut state);
    }

    pub fn count(&self, topic: &str, tally: Tally) {
        self.monitor.count(topic, &tally);
        *self.state().summary.tallies.entry(topic.to_owned()).or_default() += tally;
    }

    pub fn add_records_read(&self, count: u64) {
        self.records_read.fetch_add(count, Relaxed);
    }

    pub fn records_read(&self) -> u64 {
        self.records_read.load(Relaxed)
    }

    /// Under `until_end`, about how many records there are to read.
    pub fn backlog(&self) -> Option<u64> {
        self.state().backlog
    }

    /// Makes the run stop when the group has committed these ends.
    pub fn await_ends(&self, ends: BTreeMap<TopicPartition, End>, backlog: u64) {
        let mut state = self.state();
        state.ends_ahead = Some(ends);
        state.backlog = Some(backlog);
        self.stop_at_end(&mut state);
    }

    pub fn partitions_short_of_end(&self) -> Vec<TopicPartition> {
        self.state().ends_ahead.iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Takes in commits of this instance or of another.
    pub fn note_commits<'p>(&self, commits: impl Iterator<Item = (&'p TopicPartition, i64)>) {
        let mut state = self.state();
        let Some(ends) = &mut state.ends_ahead else { return };
        for (partition, offset) in commits {
            if ends.get(partition).is_some_and(|end| offset >= end.offset && Some(offset) != end.first_commit) {
                ends.remove(partition);
            }
        }
        self.stop_at_end(&mut state);
    }

    pub fn skip_gap(&self, gap: &Gap) {
        self.monitor.note(Trouble::Gap);
        tracing::warn!(topic = gap.topic, "{gap}. Going on, as input.gaps=skip");
    }

    /// The first failure is the cause; those after it are its echoes.
    pub fn fail(&self, error: Error) {
        if matches!(error, Error::Gap(_)) {
            self.monitor.note(Trouble::Gap);
        }
        self.state().summary.failure.get_or_insert(error);
        self.stop();
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed) || self.interrupt.load(Relaxed)
    }

    pub fn into_summary(self) -> Summary {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner).summary
    }

    fn stop_at_end(&self, state: &mut State) {
        let is_paused = |partition: &TopicPartition| state.pauses.contains_key(&*partition.topic);
        if state.ends_ahead.as_ref().is_some_and(|ends| ends.keys().all(is_paused)) {
            state.summary.reached_end = true;
            self.stop();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_from_before_a_gap_does_not_count_as_the_end() {
        let (monitor, stop) = (Monitor::default(), AtomicBool::new(false));
        let (shared, partition) = (Shared::new(&monitor, &stop), TopicPartition::new("recreated", 0));
        shared.await_ends(BTreeMap::from([(partition.clone(), End { offset: 10, first_commit: Some(1000) })]), 10);
        shared.note_commits([(&partition, 1000), (&partition, 0)].into_iter());
        assert!(!shared.is_stopping());
        shared.note_commits([(&partition, 10)].into_iter());
        assert!(shared.is_stopping() && shared.into_summary().reached_end);
    }
}
