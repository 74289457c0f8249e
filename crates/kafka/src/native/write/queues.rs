//! The records that wait to be written or acknowledged. There is no I/O here.
//!
//! Each partition has at most one batch in flight. With more, a broker that has no state for the producer could accept
//! the second batch after the first had failed. A batch that must be sent again keeps its bytes and its sequence
//! number, by which the broker recognises a duplicate.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use foldhash::HashMap;

use crate::native::leaders::{BrokerId, Leaders};
use crate::native::options::ProduceOptions;
use crate::output::OutputEntry;
use crate::{DeliveryId, OutputBatch, TopicPartition};

#[derive(Default)]
pub(super) struct Queues {
    pub producer: Option<ProducerId>,
    /// A partition has a queue only while it has unacknowledged records.
    queues: HashMap<TopicPartition, PartitionQueue>,
    next_sequences: HashMap<TopicPartition, i32>,
    /// The number of unacknowledged chunks of each delivery.
    deliveries: HashMap<DeliveryId, usize>,
    pub acknowledged: Vec<DeliveryId>,
    /// The total of all unacknowledged records.
    usage: QueueUsage,
}

#[derive(Clone, Copy)]
pub(super) struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

#[derive(Default)]
struct PartitionQueue {
    chunks: VecDeque<Chunk>,
    /// The most bytes that the chunks can take in a batch.
    bytes: usize,
    in_flight: InFlightBatch,
}

/// The state of a partition's batch in flight.
#[derive(Default)]
enum InFlightBatch {
    #[default]
    None,
    /// A broker's thread has the batch.
    Sent,
    /// The batch waits to be sent again.
    Failed(OutgoingBatch),
}

/// Records of one delivery and one partition that fit one batch. A batch may join several chunks.
pub(super) struct Chunk {
    pub records: OutputBatch,
    delivery: DeliveryId,
    queued_at: Instant,
}

/// A batch that has its sequence number.
pub(super) struct OutgoingBatch {
    pub partition: TopicPartition,
    pub sequence: i32,
    pub payload: BatchPayload,
    deliveries: Vec<DeliveryId>,
    usage: QueueUsage,
    queued_at: Instant,
}

/// A batch's records. They are encoded when the batch is first sent.
pub(super) enum BatchPayload {
    Chunks(Vec<Chunk>),
    Encoded(Bytes),
}

#[derive(Clone, Copy, Default)]
struct QueueUsage {
    records: usize,
    memory: usize,
}

impl Queues {
    /// Queues a delivery. Each of the `chunks` must fit one batch. Returns whether a request may now be due earlier
    /// than it was.
    pub fn push(&mut self, delivery: DeliveryId, chunks: Vec<OutputBatch>, options: &ProduceOptions) -> bool {
        if chunks.is_empty() {
            self.acknowledged.push(delivery);
            return false;
        }
        *self.deliveries.entry(delivery).or_default() += chunks.len();
        let queued_at = Instant::now();
        let mut is_due_earlier = false;
        for records in chunks {
            self.usage.add(QueueUsage::of(&records));
            let queue = self.queues.entry(records.partition.clone()).or_default();
            queue.bytes += records.max_encoded_bytes();
            is_due_earlier |= matches!(queue.in_flight, InFlightBatch::None)
                && (queue.chunks.is_empty() || queue.bytes >= options.batch_bytes());
            queue.chunks.push_back(Chunk { records, delivery, queued_at });
        }
        is_due_earlier || self.is_full(options)
    }

    pub fn is_full(&self, options: &ProduceOptions) -> bool {
        self.usage.memory >= options.queue_bytes || self.usage.records >= options.queue_records
    }

    pub fn waiting_partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.queues.keys()
    }

    /// When the next request to this broker is due. Records wait for `linger.ms`, unless their batch or the producer is
    /// full.
    pub fn next_request_at(&self, broker: BrokerId, leaders: &Leaders, options: &ProduceOptions) -> Option<Instant> {
        let is_full = self.is_full(options);
        let due_at = |ready: ReadyPartition<'_>| {
            let is_urgent = is_full || self.queues[ready.partition].bytes >= options.batch_bytes();
            if is_urgent { ready.since } else { ready.since + options.linger }
        };
        self.ready(broker, leaders).map(due_at).min()
    }

    /// Takes the batches for one request: one for each partition, starting with the partition that has waited longest.
    pub fn take(&mut self, broker: BrokerId, leaders: &Leaders, options: &ProduceOptions) -> Vec<OutgoingBatch> {
        let mut ready: Vec<_> =
            self.ready(broker, leaders).map(|ready| (ready.since, ready.partition.clone())).collect();
        ready.sort_unstable_by_key(|(since, _)| *since);
        let mut batches = Vec::new();
        let mut bytes = 0;
        for (_, partition) in ready {
            let Some(queue) = self.queues.get_mut(&partition) else { continue };
            bytes += queue.next_batch_bytes(options.batch_bytes());
            if bytes > options.request_bytes && !batches.is_empty() {
                break;
            }
            batches.push(match std::mem::replace(&mut queue.in_flight, InFlightBatch::Sent) {
                InFlightBatch::Failed(batch) => batch,
                _ => {
                    let chunks = queue.take_chunks(options.batch_bytes(), options.batch_records);
                    let next_sequence = self.next_sequences.entry(partition.clone()).or_default();
                    OutgoingBatch::new(partition, chunks, next_sequence)
                }
            });
        }
        batches
    }

    pub fn acknowledge(&mut self, batch: OutgoingBatch) {
        self.usage.records -= batch.usage.records;
        self.usage.memory -= batch.usage.memory;
        for delivery in batch.deliveries {
            match self.deliveries.remove(&delivery) {
                Some(chunks @ 2..) => drop(self.deliveries.insert(delivery, chunks - 1)),
                _ => self.acknowledged.push(delivery),
            }
        }
        if let Some(queue) = self.queues.remove(&batch.partition).filter(|queue| !queue.chunks.is_empty()) {
            self.queues.insert(batch.partition, PartitionQueue { in_flight: InFlightBatch::None, ..queue });
        }
    }

    pub fn retry(&mut self, batch: OutgoingBatch) {
        if let Some(queue) = self.queues.get_mut(&batch.partition) {
            queue.in_flight = InFlightBatch::Failed(batch);
        }
    }

    fn ready<'a>(&'a self, broker: BrokerId, leaders: &'a Leaders) -> impl Iterator<Item = ReadyPartition<'a>> {
        self.queues.iter().filter_map(move |(partition, queue)| {
            let since = match &queue.in_flight {
                InFlightBatch::None => queue.chunks.front()?.queued_at,
                InFlightBatch::Sent => return None,
                InFlightBatch::Failed(batch) => batch.queued_at,
            };
            leaders.is_led_by(partition, broker).then_some(ReadyPartition { partition, since })
        })
    }
}

/// A partition that has a batch to send.
struct ReadyPartition<'a> {
    partition: &'a TopicPartition,
    since: Instant,
}

impl PartitionQueue {
    /// An upper bound on the size of the next batch.
    fn next_batch_bytes(&self, batch_bytes: usize) -> usize {
        match &self.in_flight {
            InFlightBatch::Failed(OutgoingBatch { payload: BatchPayload::Encoded(bytes), .. }) => bytes.len(),
            _ => self
                .bytes
                .min(batch_bytes)
                .max(self.chunks.front().map_or(0, |chunk| chunk.records.max_encoded_bytes())),
        }
    }

    /// Takes chunks for one batch, up to the limits. The first chunk is taken whatever its size.
    fn take_chunks(&mut self, max_bytes: usize, max_records: usize) -> Vec<Chunk> {
        let mut count = 0;
        let mut bytes = 0;
        let mut records = 0;
        for chunk in &self.chunks {
            records += chunk.records.entries.len();
            let chunk_bytes = chunk.records.max_encoded_bytes();
            if count > 0 && (bytes + chunk_bytes > max_bytes || records > max_records) {
                break;
            }
            count += 1;
            bytes += chunk_bytes;
        }
        self.bytes -= bytes;
        self.chunks.drain(..count).collect()
    }
}

impl OutgoingBatch {
    fn new(partition: TopicPartition, chunks: Vec<Chunk>, next_sequence: &mut i32) -> Self {
        let mut usage = QueueUsage::default();
        for chunk in &chunks {
            usage.add(QueueUsage::of(&chunk.records));
        }
        let sequence = *next_sequence;
        *next_sequence = sequence_after(sequence, usage.records);
        Self {
            partition,
            sequence,
            deliveries: chunks.iter().map(|chunk| chunk.delivery).collect(),
            usage,
            queued_at: chunks.first().map_or_else(Instant::now, |chunk| chunk.queued_at),
            payload: BatchPayload::Chunks(chunks),
        }
    }
}

impl QueueUsage {
    fn of(batch: &OutputBatch) -> Self {
        let memory = size_of::<Chunk>() + batch.bytes.capacity() + batch.entries.capacity() * size_of::<OutputEntry>();
        Self { records: batch.entries.len(), memory }
    }

    fn add(&mut self, other: Self) {
        self.records += other.records;
        self.memory += other.memory;
    }
}

/// Sequence numbers count records, and wrap to 0 after `i32::MAX`.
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
