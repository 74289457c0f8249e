//! A worker's environment in the simulation. A record's value says what is to become of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use reschema_kafka::{
    self as kafka, Commit, Headers, OffsetRange, OutputBatch, OutputRecord, RecordBatch, TopicPartition,
};
use reschema_sandbox::memory::{MemoryConsumer, MemoryProducer};

use super::clusters::{MemoryClusters, MemoryLogReader};
use crate::Error;
use crate::placement::Provenance;
use crate::positions::Notes;
use crate::run::monitor::FailureKind;
use crate::run::state::{Event, Halt, Processed, WorkerReport};
use crate::run::target_group::TargetGroup;
use crate::run::worker::{Clients, Consumer, Environment};

pub(super) const TARGET: &str = "out";
pub(super) const TARGET_PARTITIONS: i32 = 3;

/// The value of a source record.
#[derive(Clone, Copy)]
pub(super) struct RecordScript {
    /// Stands for a schema, which each instance must prepare once.
    pub schema: u8,
    /// `None` for a record that is filtered.
    pub target_partition: Option<u8>,
}

/// What the world tells an instance, and what it hears from it.
#[derive(Default)]
pub(super) struct Mailbox {
    pub events: VecDeque<Event>,
    pub is_registry_faulty: bool,
    pub slow_answers: u64,
    /// Whether the last step ended in a wait.
    pub is_waiting: bool,
    pub failure: Option<String>,
    /// The partitions that the instance shows as refused.
    pub refused: BTreeSet<TopicPartition>,
}

pub(super) struct Instance {
    clusters: MemoryClusters,
    host: usize,
    is_transactional: bool,
    mailbox: Rc<RefCell<Mailbox>>,
    rng: Rng,
    prepared: BTreeSet<u8>,
    /// The open requests to the preparer, which answers them in order.
    requests: VecDeque<SchemaRequest>,
}

struct SchemaRequest {
    schema: u8,
    partition: TopicPartition,
    answered_at: Duration,
}

impl RecordScript {
    pub fn to_bytes(self) -> Vec<u8> {
        [self.schema].into_iter().chain(self.target_partition).collect()
    }

    pub fn of(value: Option<&[u8]>) -> Self {
        let value = value.unwrap();
        Self { schema: value[0], target_partition: value.get(1).copied() }
    }
}

impl Instance {
    pub fn new(
        clusters: &MemoryClusters,
        host: usize,
        is_transactional: bool,
        mailbox: &Rc<RefCell<Mailbox>>,
        rng: Rng,
    ) -> Self {
        let clusters = clusters.clone();
        let mailbox = mailbox.clone();
        Self { clusters, host, is_transactional, mailbox, rng, prepared: BTreeSet::new(), requests: VecDeque::new() }
    }

    fn request(&mut self, schema: u8, partition: &TopicPartition) {
        let mailbox = &mut *self.mailbox.borrow_mut();
        let is_slow = mailbox.is_registry_faulty && self.rng.u8(..4) == 0;
        mailbox.slow_answers += u64::from(is_slow);
        let delay = Duration::from_millis(self.rng.u64(..if is_slow { 6000 } else { 100 }));
        self.requests.push_back(SchemaRequest {
            schema,
            partition: partition.clone(),
            answered_at: self.clusters.now() + delay,
        });
    }
}

impl Environment for Instance {
    type Consumer = MemoryConsumer;
    type Producer = MemoryProducer;
    type LogReader = MemoryLogReader;

    fn connect(&mut self) -> Result<Clients<Self>, kafka::Error> {
        let MemoryClusters { source, target, store } = &self.clusters;
        let producer = target.producer(self.host, self.is_transactional.then_some(self.host))?;
        let reader = source.consumer(self.host);
        let consumer = match store.clone() {
            Some(store) => Consumer::Target(TargetGroup::new(target.consumer(self.host), reader, store).into()),
            None => Consumer::Source(reader),
        };
        Ok(Clients { consumer, producer })
    }

    fn now(&self) -> Duration {
        self.clusters.now()
    }

    fn sleep(&self, _: Duration) {}

    fn next_event(&mut self) -> Option<Event> {
        let mailbox = &mut *self.mailbox.borrow_mut();
        mailbox.is_waiting = true;
        if self.requests.front().is_none_or(|request| request.answered_at > self.clusters.now()) {
            return mailbox.events.pop_front();
        }
        let SchemaRequest { schema, partition, .. } = self.requests.pop_front()?;
        let result = match self.rng.u8(..16) {
            0..3 if mailbox.is_registry_faulty => {
                Err(Halt::Unavailable(FailureKind::Registry, "it is unavailable".to_owned()))
            }
            3 if mailbox.is_registry_faulty => Err(Halt::Refused(Vec::new())),
            _ => {
                self.prepared.insert(schema);
                Ok(())
            }
        };
        Some(Event::Prepared(partition, result))
    }

    fn starting_position(
        &self,
        _: &TopicPartition,
        commit: Option<&Commit>,
        range: OffsetRange,
    ) -> Result<Commit, Error> {
        Ok(commit.cloned().unwrap_or_else(|| Notes::default().commit_at(range.start)))
    }

    fn is_throttled(&mut self) -> bool {
        self.rng.u8(..20) == 0
    }

    fn process(&mut self, batch: &RecordBatch<'_>, end: i64, processed: &mut Processed) -> Vec<OutputBatch> {
        let source = batch.partition();
        let mut output = BTreeMap::new();
        for record in batch.records() {
            processed.offsets.end = record.offset;
            let content = RecordScript::of(record.value);
            if record.offset >= end {
                processed.halt = Some(Halt::End);
                break;
            } else if !self.prepared.contains(&content.schema) {
                self.request(content.schema, source);
                processed.halt = Some(Halt::Preparing);
                break;
            }
            processed.offsets.end += 1;
            let Some(partition) = content.target_partition else {
                processed.tally.filtered += 1;
                continue;
            };
            let mut value = Vec::new();
            Provenance { topic: &source.topic, partition: source.partition, offset: record.offset }.write(&mut value);
            let copy = OutputRecord { key: None, value: Some(&value), timestamp: None, copied_headers: Headers::NONE };
            let new_batch = || OutputBatch::new(TopicPartition::new(TARGET, partition.into()));
            output.entry(partition).or_insert_with(new_batch).push(&copy, []);
            processed.tally.written += 1;
        }
        output.into_values().collect()
    }

    fn find_empty(&mut self, ranges: &[(TopicPartition, OffsetRange)]) -> Vec<TopicPartition> {
        let empty =
            ranges.iter().filter(|(partition, range)| self.clusters.source.records(partition, *range).is_empty());
        empty.map(|(partition, _)| partition.clone()).collect()
    }

    fn report(&mut self, report: WorkerReport) {
        let mailbox = &mut *self.mailbox.borrow_mut();
        match report {
            WorkerReport::Failed(error) => mailbox.failure = Some(error.to_string()),
            WorkerReport::Refused(partition, _) => mailbox.refused.extend([partition]),
            WorkerReport::RefusalEnded(partition) => mailbox.refused.retain(|refused| *refused != partition),
            _ => {}
        }
    }
}
