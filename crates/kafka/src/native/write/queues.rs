//! The records that wait to be written or acknowledged. There is no I/O here.
//!
//! Each partition has one batch in flight at most. With more, a broker that has no state for the producer could take
//! the second after the first had failed. A batch that must be sent again keeps its bytes and its sequence number, by
//! which the broker recognises a repeat.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use foldhash::HashMap;

use crate::native::leaders::{BrokerId, Leaders};
use crate::native::options::ProduceOptions;
use crate::output::Entry;
use crate::{DeliveryId, OutputBatch, TopicPartition};

pub(super) struct Queues {
    /// The most that a batch's records take before compression.
    batch_bytes: usize,
    pub producer: Option<ProducerId>,
    /// Only those of partitions that have records which are not acknowledged.
    queues: HashMap<TopicPartition, Queue>,
    next_sequences: HashMap<TopicPartition, i32>,
    /// How many parts of each delivery are not acknowledged.
    deliveries: HashMap<DeliveryId, usize>,
    pub acknowledged: Vec<DeliveryId>,
    /// Of all that is not acknowledged.
    load: Load,
}

#[derive(Clone, Copy)]
pub(super) struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

#[derive(Default)]
struct Queue {
    parts: VecDeque<Part>,
    /// The most that the parts take in a batch.
    bytes: usize,
    flight: Flight,
}

#[derive(Default)]
enum Flight {
    #[default]
    None,
    /// A broker's thread has the batch.
    Sent,
    /// The batch waits to be sent again.
    Failed(Outgoing),
}

/// Records of one delivery that fit one batch.
pub(super) struct Part {
    pub records: OutputBatch,
    delivery: DeliveryId,
    queued_at: Instant,
}

/// A batch that has its sequence number.
pub(super) struct Outgoing {
    pub partition: TopicPartition,
    pub sequence: i32,
    pub content: Content,
    deliveries: Vec<DeliveryId>,
    load: Load,
    queued_at: Instant,
}

pub(super) enum Content {
    Parts(Vec<Part>),
    Encoded(Bytes),
}

#[derive(Clone, Copy, Default)]
struct Load {
    records: usize,
    memory: usize,
}

impl Queues {
    pub fn new(batch_bytes: usize) -> Self {
        Self {
            batch_bytes,
            producer: None,
            queues: HashMap::default(),
            next_sequences: HashMap::default(),
            deliveries: HashMap::default(),
            acknowledged: Vec::new(),
            load: Load::default(),
        }
    }

    /// Each of the `parts` fits one batch. Returns whether a request may now be due earlier than it was.
    pub fn push(&mut self, delivery: DeliveryId, parts: Vec<OutputBatch>, options: &ProduceOptions) -> bool {
        if parts.is_empty() {
            self.acknowledged.push(delivery);
            return false;
        }
        *self.deliveries.entry(delivery).or_default() += parts.len();
        let (queued_at, mut is_news) = (Instant::now(), false);
        for records in parts {
            self.load.add(Load::of(&records));
            let queue = self.queues.entry(records.partition.clone()).or_default();
            queue.bytes += records.max_encoded_bytes();
            is_news |=
                matches!(queue.flight, Flight::None) && (queue.parts.is_empty() || queue.bytes >= self.batch_bytes);
            queue.parts.push_back(Part { records, delivery, queued_at });
        }
        is_news || self.is_full(options)
    }

    pub fn is_full(&self, options: &ProduceOptions) -> bool {
        self.load.memory >= options.queue_bytes || self.load.records >= options.queue_records
    }

    pub fn waiting_partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.queues.keys()
    }

    /// When the next request to this broker is due. Records linger for others, unless no more would fit.
    pub fn next_request_at(&self, broker: BrokerId, leaders: &Leaders, options: &ProduceOptions) -> Option<Instant> {
        let is_full = self.is_full(options);
        let due_at = |ready: Ready<'_>| {
            let is_urgent = is_full || self.queues[ready.partition].bytes >= self.batch_bytes;
            if is_urgent { ready.since } else { ready.since + options.linger }
        };
        self.ready(broker, leaders).map(due_at).min()
    }

    /// The batches of one request: one for each partition, from the one that has waited longest.
    pub fn take(&mut self, broker: BrokerId, leaders: &Leaders, options: &ProduceOptions) -> Vec<Outgoing> {
        let mut ready: Vec<_> =
            self.ready(broker, leaders).map(|ready| (ready.since, ready.partition.clone())).collect();
        ready.sort_unstable_by_key(|(since, _)| *since);
        let (mut batches, mut bytes) = (Vec::new(), 0);
        for (_, partition) in ready {
            let Some(queue) = self.queues.get_mut(&partition) else { continue };
            bytes += queue.next_batch_bytes(self.batch_bytes);
            if bytes > options.request_bytes && !batches.is_empty() {
                break;
            }
            batches.push(match std::mem::replace(&mut queue.flight, Flight::Sent) {
                Flight::Failed(batch) => batch,
                _ => {
                    let parts = queue.take_parts(self.batch_bytes, options.batch_records);
                    let next_sequence = self.next_sequences.entry(partition.clone()).or_default();
                    Outgoing::new(partition, parts, next_sequence)
                }
            });
        }
        batches
    }

    pub fn acknowledge(&mut self, batch: Outgoing) {
        self.load.records -= batch.load.records;
        self.load.memory -= batch.load.memory;
        for delivery in batch.deliveries {
            match self.deliveries.remove(&delivery) {
                Some(parts @ 2..) => drop(self.deliveries.insert(delivery, parts - 1)),
                _ => self.acknowledged.push(delivery),
            }
        }
        if let Some(queue) = self.queues.remove(&batch.partition).filter(|queue| !queue.parts.is_empty()) {
            self.queues.insert(batch.partition, Queue { flight: Flight::None, ..queue });
        }
    }

    pub fn retry(&mut self, batch: Outgoing) {
        if let Some(queue) = self.queues.get_mut(&batch.partition) {
            queue.flight = Flight::Failed(batch);
        }
    }

    fn ready<'a>(&'a self, broker: BrokerId, leaders: &'a Leaders) -> impl Iterator<Item = Ready<'a>> {
        self.queues.iter().filter_map(move |(partition, queue)| {
            let since = match &queue.flight {
                Flight::None => queue.parts.front()?.queued_at,
                Flight::Sent => return None,
                Flight::Failed(batch) => batch.queued_at,
            };
            leaders.is_led_by(partition, broker).then_some(Ready { partition, since })
        })
    }
}

/// A partition that has a batch to send.
struct Ready<'a> {
    partition: &'a TopicPartition,
    since: Instant,
}

impl Queue {
    /// It may be more than the batch will take.
    fn next_batch_bytes(&self, batch_bytes: usize) -> usize {
        match &self.flight {
            Flight::Failed(Outgoing { content: Content::Encoded(bytes), .. }) => bytes.len(),
            _ => self.bytes.min(batch_bytes).max(self.parts.front().map_or(0, |part| part.records.max_encoded_bytes())),
        }
    }

    /// It takes the first part whatever its size.
    fn take_parts(&mut self, max_bytes: usize, max_records: usize) -> Vec<Part> {
        let (mut count, mut bytes, mut records) = (0, 0, 0);
        for part in &self.parts {
            records += part.records.entries.len();
            let part_bytes = part.records.max_encoded_bytes();
            if count > 0 && (bytes + part_bytes > max_bytes || records > max_records) {
                break;
            }
            count += 1;
            bytes += part_bytes;
        }
        self.bytes -= bytes;
        self.parts.drain(..count).collect()
    }
}

impl Outgoing {
    fn new(partition: TopicPartition, parts: Vec<Part>, next_sequence: &mut i32) -> Self {
        let mut load = Load::default();
        parts.iter().for_each(|part| load.add(Load::of(&part.records)));
        let sequence = *next_sequence;
        *next_sequence = sequence_after(sequence, load.records);
        Self {
            partition,
            sequence,
            deliveries: parts.iter().map(|part| part.delivery).collect(),
            load,
            queued_at: parts.first().map_or_else(Instant::now, |part| part.queued_at),
            content: Content::Parts(parts),
        }
    }
}

impl Load {
    fn of(batch: &OutputBatch) -> Self {
        let memory = size_of::<Part>() + batch.bytes.capacity() + batch.entries.capacity() * size_of::<Entry>();
        Self { records: batch.entries.len(), memory }
    }

    fn add(&mut self, other: Self) {
        self.records += other.records;
        self.memory += other.memory;
    }
}

/// Sequence numbers count records, and go on at 0 after the largest.
fn sequence_after(sequence: i32, records: usize) -> i32 {
    sequence.wrapping_add(records as i32) & i32::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequence_numbers_go_on_at_zero() {
        assert_eq!([1, 2, 3].map(|records| sequence_after(i32::MAX - 1, records)), [i32::MAX, 0, 1]);
    }
}
