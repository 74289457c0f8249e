//! A producer whose batches land after a random delay, and whose acknowledgements come after another delay, or never.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use reschema_kafka::{Commit, DeliveryId, Error, ErrorKind, OutputBatch, OwnedRecord, Produce, TopicPartition};

use super::log::{LogEntry, TransactionId};
use super::{MemoryCluster, MemoryConsumer, MemoryKafka, error};

/// The producer is full when this many deliveries are not acknowledged.
const CAPACITY: usize = 12;

pub struct MemoryProducer {
    kafka: MemoryKafka,
    index: usize,
}

pub(super) struct ProducerState {
    host: usize,
    transactional_id: Option<usize>,
    transaction: Option<TransactionId>,
    /// The batches that have not landed, in order for each partition.
    queues: BTreeMap<TopicPartition, VecDeque<QueuedBatch>>,
    deliveries: BTreeMap<DeliveryId, PendingDelivery>,
    failure: Option<&'static str>,
    is_dropped: bool,
}

struct QueuedBatch {
    delivery: DeliveryId,
    records: Vec<OwnedRecord>,
    lands_at: Duration,
}

struct PendingDelivery {
    batches_left: usize,
    acknowledged_at: Duration,
}

impl MemoryProducer {
    pub(super) fn new(kafka: MemoryKafka, host: usize, transactional_id: Option<usize>) -> Result<Self, Error> {
        let index = kafka.0.borrow_mut().add_producer(host, transactional_id)?;
        Ok(Self { kafka, index })
    }
}

impl MemoryCluster {
    fn add_producer(&mut self, host: usize, transactional_id: Option<usize>) -> Result<usize, Error> {
        if transactional_id.is_some() {
            if self.fault("transaction coordinator unavailable") {
                return Err(error(ErrorKind::Transient, "the request timed out"));
            }
            for earlier in self.producers.iter_mut().filter(|earlier| earlier.transactional_id == transactional_id) {
                earlier.failure = Some("fenced");
                if let Some(id) = earlier.transaction.take() {
                    self.transactions.abort(id);
                }
            }
        }
        self.producers.push(ProducerState {
            host,
            transactional_id,
            transaction: None,
            queues: BTreeMap::new(),
            deliveries: BTreeMap::new(),
            failure: None,
            is_dropped: false,
        });
        Ok(self.producers.len() - 1)
    }

    /// Lands the batches that are due. A frozen host's batches wait until it thaws, but those of a dropped producer
    /// were already on the wire, and may land at any time.
    pub(super) fn move_batches(&mut self) {
        for index in 0..self.producers.len() {
            let producer = &self.producers[index];
            if !producer.queues.is_empty() && (producer.is_dropped || !self.frozen_hosts.contains(&producer.host)) {
                self.land(index, self.now);
            }
        }
    }

    /// Lands the batches that are due by `time`.
    fn land(&mut self, index: usize, time: Duration) {
        let mut queues = std::mem::take(&mut self.producers[index].queues);
        for (partition, queue) in &mut queues {
            while queue.front().is_some_and(|batch| batch.lands_at <= time)
                && let Some(batch) = queue.pop_front()
            {
                if let Err(failure) = self.write(index, partition, batch) {
                    // No record is written after one that failed.
                    self.producers[index].failure.get_or_insert(failure);
                    queue.clear();
                }
            }
        }
        queues.retain(|_, queue| !queue.is_empty());
        self.producers[index].queues = queues;
    }

    fn write(&mut self, index: usize, partition: &TopicPartition, batch: QueuedBatch) -> Result<(), &'static str> {
        let transaction = self.producers[index].transaction;
        if self.producers[index].transactional_id.is_some()
            && !transaction.is_some_and(|id| self.transactions.is_open(id))
        {
            return Err("the transaction has ended");
        }
        if self.rng.bool() && self.fault("batch lost") {
            return Err("the batch was refused");
        }
        for record in batch.records {
            self.log(partition).append(LogEntry::Record { record, transaction });
        }
        if self.rng.bool() && self.fault("acknowledgement lost") {
            return Err("the batch may or may not have been written");
        }
        let delay = if self.fault("late acknowledgement") { 20_000 } else { 60 };
        let time = self.later(delay);
        if let Some(delivery) = self.producers[index].deliveries.get_mut(&batch.delivery) {
            delivery.batches_left -= 1;
            delivery.acknowledged_at = delivery.acknowledged_at.max(time);
        }
        Ok(())
    }

    /// The producer's open transaction, if it is transactional. A transaction begins with its first record or offset.
    fn transaction_of(&mut self, index: usize) -> Option<TransactionId> {
        let producer = &mut self.producers[index];
        producer.transactional_id?;
        Some(*producer.transaction.get_or_insert_with(|| self.transactions.begin(self.now)))
    }

    fn check(&self, index: usize) -> Result<(), Error> {
        self.producers[index].failure.map_or(Ok(()), |failure| Err(error(ErrorKind::Transient, failure)))
    }

    fn commit_transaction(
        &mut self,
        index: usize,
        commits: &[(TopicPartition, Commit)],
        member: &MemoryConsumer,
    ) -> Result<(), Error> {
        self.land(index, Duration::MAX);
        self.check(index)?;
        let id = self.transaction_of(index).filter(|id| self.transactions.is_open(*id));
        let id = id.ok_or_else(|| error(ErrorKind::Transient, "the transaction has expired"))?;
        member.check_membership(self)?;
        self.transactions.add_offsets(id, commits.to_vec());
        if self.fault("transaction not committed") {
            return Err(error(ErrorKind::Transient, "the request timed out"));
        }
        let is_late = self.fault("transaction committed late");
        let time = if is_late { self.later(3000) } else { self.now };
        self.transactions.commit_at(id, time);
        self.end_transactions();
        self.producers[index].transaction = None;
        if is_late { Err(error(ErrorKind::Transient, "no answer came")) } else { Ok(()) }
    }
}

impl Produce for MemoryProducer {
    type Group = MemoryConsumer;

    fn send(&mut self, id: DeliveryId, batches: Vec<OutputBatch>) {
        let cluster = &mut *self.kafka.0.borrow_mut();
        cluster.transaction_of(self.index);
        let delivery = PendingDelivery { batches_left: batches.len(), acknowledged_at: Duration::ZERO };
        cluster.producers[self.index].deliveries.insert(id, delivery);
        if cluster.producers[self.index].failure.is_some() {
            return;
        }
        for batch in batches {
            let delay = if cluster.fault("slow batch") { 5000 } else { 100 };
            let queued = QueuedBatch { delivery: id, records: batch.to_records(), lands_at: cluster.later(delay) };
            cluster.producers[self.index].queues.entry(batch.partition().clone()).or_default().push_back(queued);
        }
    }

    fn is_full(&self) -> bool {
        self.kafka.0.borrow().producers[self.index].deliveries.len() >= CAPACITY
    }

    fn poll(&mut self, _: Duration) -> Result<Vec<DeliveryId>, Error> {
        let cluster = &mut *self.kafka.0.borrow_mut();
        cluster.check(self.index)?;
        let mut acknowledged = Vec::new();
        let deliveries = &mut cluster.producers[self.index].deliveries;
        for (id, delivery) in deliveries.iter() {
            if delivery.batches_left == 0 && delivery.acknowledged_at <= cluster.now {
                acknowledged.push(*id);
            }
        }
        deliveries.retain(|id, _| !acknowledged.contains(id));
        cluster.rng.shuffle(&mut acknowledged);
        Ok(acknowledged)
    }

    fn commit_transaction(
        &mut self,
        commits: &[(TopicPartition, Commit)],
        member: &MemoryConsumer,
    ) -> Result<(), Error> {
        self.kafka.0.borrow_mut().commit_transaction(self.index, commits, member)
    }

    fn abort_transaction(&mut self) {
        let cluster = &mut *self.kafka.0.borrow_mut();
        if let Some(id) = cluster.producers[self.index].transaction
            && !cluster.fault("abort lost")
        {
            cluster.count("aborted transaction");
            cluster.transactions.abort(id);
        }
    }
}

impl Drop for MemoryProducer {
    fn drop(&mut self) {
        let cluster = &mut *self.kafka.0.borrow_mut();
        let producer = &mut cluster.producers[self.index];
        producer.is_dropped = true;
        for queue in producer.queues.values_mut() {
            queue.truncate(cluster.rng.usize(..=queue.len()));
        }
    }
}
