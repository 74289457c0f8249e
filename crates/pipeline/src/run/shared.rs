//! What the threads of a run share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use reschema_kafka::{DEFAULT_MAX_BATCH_BYTES, TopicPartition};
use reschema_wire::Problem;

use super::monitor::{FailureKind, Monitor};
use super::pause_log;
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

pub(super) struct SharedRun<'a> {
    pub monitor: &'a Monitor,
    /// Set when the user asks the job to stop.
    interrupt: &'a AtomicBool,
    /// Set when the run stops itself.
    is_stopping: AtomicBool,
    records_read: AtomicU64,
    /// The topology's version, kept here so that workers can check it without the lock.
    version: AtomicU64,
    progress: Mutex<RunProgress>,
}

/// What the preparer tells the workers of topics.
#[derive(Clone)]
pub(super) struct Topology {
    pub version: u64,
    /// The source topics to read, with their numbers of partitions.
    pub subscription: BTreeMap<String, i32>,
    /// The smallest limit on a batch among the targets so far.
    pub max_batch_bytes: i64,
    /// How many times a target has gained partitions or been deleted.
    pub target_changes: u64,
    pub target_deletions: u64,
}

/// Who has paused a topic. It is shown as paused until all of them have resumed it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PausedBy {
    /// The preparer has left the whole topic out of the subscription.
    Preparer,
    /// The worker that reads this partition cannot get past a record.
    Partition(i32),
}

/// Where a partition ends under `until_end`.
pub(super) struct EndOffset {
    pub offset: i64,
    /// The commit when the run started. After a gap it may lie past the end, so it does not show that the end was
    /// reached.
    pub first_commit: Option<i64>,
}

#[derive(Default)]
struct RunProgress {
    summary: Summary,
    topology: Topology,
    /// For each paused topic, who has paused it and why.
    pauses: BTreeMap<String, BTreeMap<PausedBy, Vec<Problem>>>,
    /// Under `until_end`, the ends that the group has not committed yet.
    ends_ahead: Option<BTreeMap<TopicPartition, EndOffset>>,
    backlog: Option<u64>,
}

impl RunProgress {
    fn is_paused_for(&self, topic: &str, problems: &[Problem]) -> bool {
        self.pauses.get(topic).is_some_and(|pauses| pauses.values().any(|known| known == problems))
    }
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

impl<'a> SharedRun<'a> {
    pub fn new(monitor: &'a Monitor, interrupt: &'a AtomicBool) -> Self {
        Self {
            monitor,
            interrupt,
            is_stopping: false.into(),
            records_read: 0.into(),
            version: 0.into(),
            progress: Mutex::default(),
        }
    }

    pub fn change_topology(&self, change: impl FnOnce(&mut Topology)) {
        let topology = &mut self.progress().topology;
        change(topology);
        topology.version += 1;
        self.version.store(topology.version, Relaxed);
    }

    /// Makes the producers keep their batches within this limit too.
    pub fn limit_batches(&self, max_batch_bytes: i64) {
        if max_batch_bytes < self.progress().topology.max_batch_bytes {
            self.change_topology(|topology| topology.max_batch_bytes = max_batch_bytes);
        }
    }

    /// The topology, if it has changed since `version`.
    pub fn topology_after(&self, version: u64) -> Option<Topology> {
        (self.version.load(Relaxed) != version).then(|| self.progress().topology.clone())
    }

    pub fn subscription(&self) -> BTreeMap<String, i32> {
        self.progress().topology.subscription.clone()
    }

    pub fn note_route(&self, source: &str, target: &str) {
        self.progress().summary.targets.entry(source.to_owned()).or_default().insert(target.to_owned());
    }

    pub fn pause(&self, topic: &str, paused_by: PausedBy, problems: Vec<Problem>) {
        self.pause_all(paused_by, vec![(topic.to_owned(), problems)]);
    }

    /// Pauses these topics, each for its problems. A problem that several of them share is logged once.
    pub fn pause_all(&self, paused_by: PausedBy, topics: Vec<(String, Vec<Problem>)>) {
        let mut progress = self.progress();
        // A paused topic is retried again and again, and its problems are logged only when they change.
        pause_log::log(topics.iter().filter(|(topic, problems)| !progress.is_paused_for(topic, problems)));
        for (topic, problems) in topics {
            self.monitor.note(FailureKind::Schema);
            self.monitor.set_paused(&topic, problems.first().map(Problem::to_string));
            progress.pauses.entry(topic.clone()).or_default().insert(paused_by, problems.clone());
            progress.summary.refused.insert(topic, problems);
            self.stop_at_end(&mut progress);
        }
    }

    pub fn resume(&self, topic: &str, paused_by: PausedBy) {
        let mut progress = self.progress();
        let pauses = progress.pauses.entry(topic.to_owned()).or_default();
        pauses.remove(&paused_by);
        if let Some(problems) = pauses.values().next().cloned() {
            // The topic is still paused, and the reason that is shown may be the one that has just ended.
            self.monitor.set_paused(topic, problems.first().map(Problem::to_string));
            progress.summary.refused.insert(topic.to_owned(), problems);
        } else {
            progress.pauses.remove(topic);
            progress.summary.refused.remove(topic);
            self.monitor.set_paused(topic, None);
        }
    }

    /// Forgets a source topic that has been deleted. Only its line in the summary stays.
    pub fn forget(&self, topic: &str) {
        self.change_topology(|topology| topology.subscription.retain(|other, _| other != topic));
        let mut progress = self.progress();
        progress.pauses.remove(topic);
        progress.summary.refused.remove(topic);
        self.monitor.forget(topic);
        if let Some(ends) = &mut progress.ends_ahead {
            ends.retain(|partition, _| *partition.topic != *topic);
        }
        self.stop_at_end(&mut progress);
    }

    pub fn count(&self, topic: &str, tally: Tally) {
        self.monitor.count(topic, &tally);
        *self.progress().summary.tallies.entry(topic.to_owned()).or_default() += tally;
    }

    pub fn add_records_read(&self, count: u64) {
        self.records_read.fetch_add(count, Relaxed);
    }

    pub fn records_read(&self) -> u64 {
        self.records_read.load(Relaxed)
    }

    /// Under `until_end`, about how many records there are to read.
    pub fn backlog(&self) -> Option<u64> {
        self.progress().backlog
    }

    /// Makes the run stop when the group has committed these ends.
    pub fn await_ends(&self, ends: BTreeMap<TopicPartition, EndOffset>, backlog: u64) {
        let mut progress = self.progress();
        progress.ends_ahead = Some(ends);
        progress.backlog = Some(backlog);
        self.stop_at_end(&mut progress);
    }

    pub fn partitions_short_of_end(&self) -> Vec<TopicPartition> {
        self.progress().ends_ahead.iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Notes commits of this instance or of another, and stops the run once they have reached all ends.
    pub fn note_commits<'p>(&self, commits: impl Iterator<Item = (&'p TopicPartition, i64)>) {
        let mut progress = self.progress();
        let Some(ends) = &mut progress.ends_ahead else { return };
        for (partition, offset) in commits {
            if ends.get(partition).is_some_and(|end| offset >= end.offset && Some(offset) != end.first_commit) {
                ends.remove(partition);
            }
        }
        self.stop_at_end(&mut progress);
    }

    pub fn skip_gap(&self, gap: &Gap) {
        self.monitor.note(FailureKind::Gap);
        tracing::warn!(topic = gap.topic, "{gap}. The job continues, because input.gaps=skip is set");
    }

    /// Stops the run. Only the first failure is kept, as later ones are usually its consequences.
    pub fn fail(&self, error: Error) {
        if matches!(error, Error::Gap(_)) {
            self.monitor.note(FailureKind::Gap);
        }
        self.progress().summary.failure.get_or_insert(error);
        self.stop();
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed) || self.interrupt.load(Relaxed)
    }

    pub fn into_summary(self) -> Summary {
        self.progress.into_inner().unwrap_or_else(PoisonError::into_inner).summary
    }

    fn stop_at_end(&self, progress: &mut RunProgress) {
        let is_paused = |partition: &TopicPartition| progress.pauses.contains_key(&*partition.topic);
        if progress.ends_ahead.as_ref().is_some_and(|ends| ends.keys().all(is_paused)) {
            progress.summary.reached_end = true;
            self.stop();
        }
    }

    fn progress(&self) -> MutexGuard<'_, RunProgress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use reschema_transform::Finding;

    use super::*;

    #[test]
    fn a_commit_from_before_a_gap_does_not_count_as_the_end() {
        let monitor = Monitor::default();
        let stop = AtomicBool::new(false);
        let shared = SharedRun::new(&monitor, &stop);
        let partition = TopicPartition::new("recreated", 0);
        shared
            .await_ends(BTreeMap::from([(partition.clone(), EndOffset { offset: 10, first_commit: Some(1000) })]), 10);
        shared.note_commits([(&partition, 1000), (&partition, 0)].into_iter());
        assert!(!shared.is_stopping());
        shared.note_commits([(&partition, 10)].into_iter());
        assert!(shared.is_stopping() && shared.into_summary().reached_end);
    }

    #[test]
    fn the_problems_of_each_paused_partition_are_remembered_until_it_resumes() {
        let monitor = Monitor::default();
        let stop = AtomicBool::new(false);
        let shared = SharedRun::new(&monitor, &stop);
        let problems = |message| vec![Problem::new("t", None, Finding::error("bad-record", message, "fix it"))];
        shared.pause("t", PausedBy::Partition(0), problems("first"));
        shared.pause("t", PausedBy::Partition(1), problems("second"));
        assert!(shared.progress().is_paused_for("t", &problems("first")));
        shared.resume("t", PausedBy::Partition(0));
        assert!(!shared.progress().is_paused_for("t", &problems("first")));
        assert!(shared.progress().is_paused_for("t", &problems("second")));

        // The summary shows the reason that still holds, and not the one that came last.
        shared.pause("t", PausedBy::Partition(0), problems("first"));
        shared.pause("t", PausedBy::Partition(1), problems("second"));
        shared.resume("t", PausedBy::Partition(1));
        assert_eq!(shared.into_summary().refused["t"], problems("first"));
    }
}
