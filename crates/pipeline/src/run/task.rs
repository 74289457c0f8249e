//! A worker's environment in a real run: Kafka's clients, the clock, and the job's other threads.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use reschema_kafka::{
    self as kafka, Admin, Commit, Fetch, GroupConsumer, Next, OffsetRange, OutputBatch, Producer, RecordBatch,
    TopicPartition,
};

use super::processor::Processor;
use super::shared::{Cause, Shared, Topology};
use super::state::{Event, Processed, Report};
use super::target_group::TargetGroup;
use super::worker::{Clients, Consumer, Environment};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::positions::{Claim, Positions, target_group};
use crate::throttle::Throttle;

/// How often a worker shows that it is alive, and asks again for schema ids that were unknown.
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);
/// A server that is away is logged at most once in this time.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const FIND_EMPTY_PATIENCE: Duration = Duration::from_secs(3);
/// A throttled worker polls after so long all the same, as rebalances wait for it and silence would evict it.
const MAX_THROTTLE: Duration = Duration::from_secs(30);

/// What all workers of a run use, and none changes.
pub(super) struct Setup<'a> {
    pub connected: &'a ConnectedJob<'a>,
    pub positions: Positions<'a>,
    pub claim: Claim<'a>,
    /// Those of `start.from`.
    pub starts: BTreeMap<TopicPartition, i64>,
    pub throttle: Throttle,
}

pub(super) struct Task<'a> {
    setup: &'a Setup<'a>,
    shared: &'a Shared<'a>,
    processor: Processor<'a>,
    index: usize,
    group: &'a str,
    transactional_id: Option<String>,
    /// As the state machine has last been told.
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
        setup: &'a Setup<'a>,
        shared: &'a Shared<'a>,
        processor: Processor<'a>,
        index: usize,
    ) -> Result<Self, Error> {
        let job = setup.connected.job;
        let group = job.name()?;
        // No two processes may share an id, and a session's first act settles the last one's transaction.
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
            // An answer that is still waiting may be from before the change.
            self.events.extend(std::iter::from_fn(|| self.processor.next_event()));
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
    type Logs = Arc<Admin>;

    fn connect(&mut self) -> Result<Clients<Self>, kafka::Error> {
        let Setup { connected, positions, .. } = self.setup;
        let job = connected.job;
        self.processor.max_batch_bytes = self.topology.max_batch_bytes;
        let producer = Producer::new(&job.target, self.topology.max_batch_bytes, self.transactional_id.as_deref())?;
        let reader =
            GroupConsumer::new(&job.source, self.group, self.index)?.with_poll_limit(job.rates.poll_limit(job.tasks));
        let consumer = match positions.store().filter(|_| connected.keeps_positions_in_target()) {
            Some(store) => {
                let member = GroupConsumer::new(&job.target, &target_group(self.group), self.index)?;
                Consumer::Target(TargetGroup::new(member, reader, store.clone()).into())
            }
            None => Consumer::Source(reader),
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
            self.shared.monitor.turn(self.index);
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

    fn take(&self, partition: &TopicPartition, commit: Option<&Commit>, range: OffsetRange) -> Result<Commit, Error> {
        self.setup.claim.take(partition, commit, self.setup.starts.get(partition).copied(), range)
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

    fn report(&mut self, report: Report) {
        let shared = self.shared;
        match report {
            Report::Counted(topic, tally) => shared.count(&topic, tally),
            Report::Committed(commits) => {
                shared.note_commits(commits.iter().map(|(partition, commit)| (partition, commit.offset)));
            }
            Report::Refused(source, problems) => {
                shared.pause(&source.topic, Cause::Partition(source.partition), problems)
            }
            Report::RefusalEnded(source) => shared.resume(&source.topic, Cause::Partition(source.partition)),
            Report::Outage(trouble, message) => {
                shared.monitor.note(trouble);
                if self.last_outage_warning.is_none_or(|time| time.elapsed() > WARNING_INTERVAL) {
                    self.last_outage_warning = Some(Instant::now());
                    tracing::warn!("{message}");
                }
            }
            Report::Setback(trouble, message) => {
                shared.monitor.note(trouble);
                tracing::warn!("{message}");
            }
            Report::GapSkipped(gap) => shared.skip_gap(&gap),
            Report::Failed(error) => shared.fail(error),
        }
    }
}
