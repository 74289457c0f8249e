//! A worker's environment in a real run: Kafka's clients, the clock, and the job's other threads.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use reschema_kafka::{
    self as kafka, Admin, Commit, Fetch, GroupConsumer, Next, OffsetRange, OutputBatch, Producer, RecordBatch,
    TopicPartition,
};

use super::processor::Processor;
use super::shared::{PausedBy, SharedRun, Topology};
use super::state::{Event, Processed, WorkerReport};
use super::target_group::TargetGroup;
use super::worker::{Clients, Consumer, Environment};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::positions::{Claim, Positions, target_group};
use crate::throttle::RateLimiter;

/// How often a worker shows that it is alive, and asks again for schema ids that were unknown.
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);
/// A server that is unavailable is logged at most once in this time.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const FIND_EMPTY_PATIENCE: Duration = Duration::from_secs(3);
/// A throttled worker still polls after this time, as rebalances wait for it, and the group evicts a silent member.
const MAX_THROTTLE: Duration = Duration::from_secs(30);

/// What all workers of a run use, and none changes.
pub(super) struct RunSetup<'a> {
    pub connected: &'a ConnectedJob<'a>,
    pub positions: Positions<'a>,
    pub claim: Claim<'a>,
    /// The offsets that `start.from` has chosen.
    pub starts: BTreeMap<TopicPartition, i64>,
    pub throttle: RateLimiter,
}

pub(super) struct Task<'a> {
    setup: &'a RunSetup<'a>,
    shared: &'a SharedRun<'a>,
    processor: Processor<'a>,
    index: usize,
    group: &'a str,
    transactional_id: Option<String>,
    /// The topology that the state machine was last told of.
    topology: Topology,
    has_seen_stop: bool,
    events: VecDeque<Event>,
    started: Instant,
    next_housekeeping: Duration,
    last_outage_warning: Option<Instant>,
    throttled_since: Option<Instant>,
}

impl<'a> Task<'a> {
    pub fn new(
        setup: &'a RunSetup<'a>,
        shared: &'a SharedRun<'a>,
        processor: Processor<'a>,
        index: usize,
    ) -> Result<Self, Error> {
        let job = setup.connected.job;
        let group = job.name()?;
        // No two processes may share an id. A worker keeps its id across sessions, so that each new producer first ends
        // the transaction that the previous one left open.
        let transactional_id = job.is_exactly_once.then(|| format!("{group}-{:016x}", fastrand::u64(..)));
        Ok(Self {
            setup,
            shared,
            processor,
            index,
            group,
            transactional_id,
            topology: Topology::default(),
            has_seen_stop: false,
            events: VecDeque::new(),
            started: Instant::now(),
            next_housekeeping: Duration::ZERO,
            last_outage_warning: None,
            throttled_since: None,
        })
    }

    fn follow(&mut self, topology: Topology) {
        if topology.target_changes != self.topology.target_changes {
            // An answer that is still queued may describe a target as it was before the change, so it is taken first.
            while let Some(event) = self.processor.next_event() {
                self.events.push_back(event);
            }
            self.processor.decider.forget_targets();
        }
        if topology.target_deletions != self.topology.target_deletions {
            self.events.push_back(Event::TargetDeleted);
        }
        if topology.max_batch_bytes < self.processor.max_batch_bytes {
            self.events.push_back(Event::ProducerOutdated);
        }
        if topology.subscription != self.topology.subscription {
            self.events.push_back(Event::Subscription(topology.subscription.clone()));
        }
        self.topology = topology;
    }
}

impl Environment for Task<'_> {
    type Consumer = GroupConsumer;
    type Producer = Producer;
    type LogReader = Arc<Admin>;

    fn connect(&mut self) -> Result<Clients<Self>, kafka::Error> {
        let RunSetup { connected, positions, .. } = self.setup;
        let job = connected.job;
        self.processor.max_batch_bytes = self.topology.max_batch_bytes;
        let producer = Producer::new(&job.target, self.topology.max_batch_bytes, self.transactional_id.as_deref())?;
        let reader =
            GroupConsumer::new(&job.source, self.group, self.index)?.with_poll_limit(job.rates.poll_limit(job.tasks));
        let consumer = match positions.store() {
            Some(store) if connected.keeps_positions_in_target() => {
                let member = GroupConsumer::new(&job.target, &target_group(self.group), self.index)?;
                Consumer::Target(TargetGroup::new(member, reader, store.clone()).into())
            }
            _ => Consumer::Source(reader),
        };
        Ok(Clients { consumer, producer })
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn next_event(&mut self) -> Option<Event> {
        if self.now() >= self.next_housekeeping {
            self.next_housekeeping = self.now() + HOUSEKEEPING_INTERVAL;
            self.shared.monitor.note_worker_alive(self.index);
            self.processor.decider.forget_unknown_ids();
        }
        if !self.has_seen_stop && self.shared.is_stopping() {
            self.has_seen_stop = true;
            return Some(Event::Stop);
        }
        if let Some(topology) = self.shared.topology_after(self.topology.version) {
            self.follow(topology);
        }
        self.events.pop_front().or_else(|| self.processor.next_event())
    }

    fn starting_position(
        &self,
        partition: &TopicPartition,
        commit: Option<&Commit>,
        range: OffsetRange,
    ) -> Result<Commit, Error> {
        self.setup.claim.starting_position(partition, commit, self.setup.starts.get(partition).copied(), range)
    }

    fn is_throttled(&mut self) -> bool {
        let is_throttled = !self.setup.throttle.wait().is_zero()
            && self.throttled_since.get_or_insert_with(Instant::now).elapsed() < MAX_THROTTLE;
        if !is_throttled {
            self.throttled_since = None;
        }
        is_throttled
    }

    fn process(&mut self, batch: &RecordBatch<'_>, end: i64, processed: &mut Processed) -> Vec<OutputBatch> {
        let output = self.processor.process(batch, end, processed);
        self.setup.throttle.pay(processed.tally.read(), processed.tally.bytes_read);
        output
    }

    fn find_empty(&mut self, ranges: &[(TopicPartition, OffsetRange)]) -> Vec<TopicPartition> {
        let mut empty: BTreeSet<_> = ranges.iter().map(|(partition, _)| partition.clone()).collect();
        if empty.is_empty() {
            return Vec::new();
        }
        let read = self.setup.connected.clusters.source.fetcher().and_then(|fetcher| {
            fetcher.with_patience(FIND_EMPTY_PATIENCE).fetch(ranges, |batch| {
                empty.remove(batch.partition());
                Ok(Next::SkipPartition)
            })
        });
        if read.is_ok() { empty.into_iter().collect() } else { Vec::new() }
    }

    fn report(&mut self, report: WorkerReport) {
        let shared = self.shared;
        match report {
            WorkerReport::Counted(topic, tally) => shared.count(&topic, tally),
            WorkerReport::Committed(commits) => {
                shared.note_commits(commits.iter().map(|(partition, commit)| (partition, commit.offset)));
            }
            WorkerReport::Refused(source, problems) => {
                shared.pause(&source.topic, PausedBy::Partition(source.partition), problems)
            }
            WorkerReport::RefusalEnded(source) => shared.resume(&source.topic, PausedBy::Partition(source.partition)),
            WorkerReport::Outage(kind, message) => {
                shared.monitor.note(kind);
                if self.last_outage_warning.is_none_or(|time| time.elapsed() > WARNING_INTERVAL) {
                    self.last_outage_warning = Some(Instant::now());
                    tracing::warn!("{message}");
                }
            }
            WorkerReport::Setback(kind, message) => {
                shared.monitor.note(kind);
                tracing::warn!("{message}");
            }
            WorkerReport::GapSkipped(gap) => shared.skip_gap(&gap),
            WorkerReport::Failed(error) => shared.fail(error),
        }
    }
}
