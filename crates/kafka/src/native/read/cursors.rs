//! How far each partition has been fetched, and what waits to be read. There is no I/O here.

use std::collections::{BTreeMap, VecDeque};

use uuid::Uuid;

use crate::batch::FetchedBatches;
use crate::native::NativeOptions;
use crate::native::leaders::{BrokerId, Leader, Leaders, NO_EPOCH};
use crate::{Error, OffsetRange, TopicPartition};

#[derive(Default)]
pub(super) struct FetchCursors {
    cursors: BTreeMap<TopicPartition, FetchCursor>,
    /// The results that the owner has not read yet, in the order of their arrival.
    queue: VecDeque<QueuedResult>,
    queued_bytes: usize,
    /// A logical clock, which advances with every seek and every response.
    clock: u64,
}

/// How far a partition has been fetched.
struct FetchCursor {
    unfetched: OffsetRange,
    is_active: bool,
    /// The clock at the last seek. A response to a request from before that seek is dropped.
    sought_at: u64,
    /// The clock when the partition last received records.
    served_at: u64,
    /// This is `None` until a batch has arrived, or a leader has answered a fetch at an offset above 0.
    last_batch: Option<LastBatch>,
}

/// What is known about the batch just before a cursor. It is used to detect a truncated or recreated partition.
#[derive(Clone, Copy)]
struct LastBatch {
    /// The epoch of the leader that wrote the batch. If the batch itself was not fetched, it is the epoch of the first
    /// leader that answered.
    epoch: i32,
    /// The last leader whose log is known to hold the batch.
    seen_at: Leader,
}

pub(super) struct QueuedResult {
    pub partition: TopicPartition,
    pub result: FetchResult,
    bytes: usize,
}

pub(super) enum FetchResult {
    Batches(FetchedBatches),
    /// The partition was recreated or truncated. The text describes that for the user.
    Gap(String),
    Failed(Error),
}

/// One partition of a request.
pub(super) struct PartitionRequest {
    pub partition: TopicPartition,
    pub leader: Leader,
    pub offset: i64,
    sought_at: u64,
    last_batch: Option<LastBatch>,
}

impl FetchCursors {
    /// Starts to fetch this range, and drops the partition's records that are waiting to be read.
    pub fn seek(&mut self, partition: &TopicPartition, unfetched: OffsetRange) {
        // Keep this across the seek, to detect that the partition was recreated or truncated while it was paused.
        let last_batch = self.cursors.get(partition).and_then(|cursor| cursor.last_batch);
        self.remove(partition);
        self.clock += 1;
        let cursor = FetchCursor { unfetched, is_active: true, sought_at: self.clock, served_at: 0, last_batch };
        self.cursors.insert(partition.clone(), cursor);
    }

    pub fn pause(&mut self, partition: &TopicPartition) {
        let Some(cursor) = self.cursors.get_mut(partition) else { return };
        cursor.is_active = false;
        self.queue.retain(|queued| queued.partition != *partition);
        self.queued_bytes = self.queue.iter().map(|queued| queued.bytes).sum();
    }

    pub fn remove(&mut self, partition: &TopicPartition) {
        self.pause(partition);
        self.cursors.remove(partition);
    }

    pub fn pop(&mut self) -> Option<QueuedResult> {
        let queued = self.queue.pop_front()?;
        self.queued_bytes -= queued.bytes;
        Some(queued)
    }

    pub fn has_room(&self, options: &NativeOptions) -> bool {
        self.queued_bytes < options.fetch.queue_bytes
    }

    pub fn unfetched_partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.active().map(|(partition, _)| partition)
    }

    fn active(&self) -> impl Iterator<Item = (&TopicPartition, &FetchCursor)> {
        self.cursors.iter().filter(|(_, cursor)| cursor.is_active && !cursor.unfetched.is_empty())
    }

    /// The partitions to request from this broker. A broker serves partitions in order until the response is full, so
    /// those that have waited longest come first.
    pub fn requests_for(&self, broker: BrokerId, leaders: &Leaders) -> Vec<PartitionRequest> {
        let mut cursors: Vec<_> = self.active().collect();
        cursors.sort_by_key(|(_, cursor)| cursor.served_at);
        let mut requests = Vec::new();
        for (partition, FetchCursor { unfetched, sought_at, last_batch, .. }) in cursors {
            if let Some(leader) = leaders.get(partition).filter(|leader| leader.broker == broker) {
                requests.push(PartitionRequest {
                    partition: partition.clone(),
                    leader,
                    offset: unfetched.start,
                    sought_at: *sought_at,
                    last_batch: *last_batch,
                });
            }
        }
        requests
    }

    /// The cursor that a response is for, or `None` if the response is outdated. For example, the old leader's response
    /// may arrive after the new leader's.
    fn cursor_for(&mut self, request: &PartitionRequest) -> Option<&mut FetchCursor> {
        let cursor = self.cursors.get_mut(&request.partition)?;
        let is_current = cursor.sought_at == request.sought_at && cursor.unfetched.start == request.offset;
        (cursor.is_active && is_current).then_some(cursor)
    }

    /// Queues fetched batches, and moves the cursor past them.
    pub fn accept(&mut self, request: &PartitionRequest, mut batches: FetchedBatches, bytes: usize) {
        self.clock += 1;
        let now = self.clock;
        let Some(cursor) = self.cursor_for(request) else { return };
        let epoch = match batches.last_epoch {
            Some(epoch) if !batches.offsets.is_empty() => epoch,
            _ => {
                if request.needs_initial_epoch() {
                    cursor.last_batch = Some(LastBatch { epoch: request.leader.epoch, seen_at: request.leader });
                }
                return;
            }
        };
        batches.offsets.end = batches.offsets.end.min(cursor.unfetched.end);
        cursor.unfetched.start = batches.offsets.end;
        cursor.served_at = now;
        cursor.last_batch = Some(LastBatch { epoch, seen_at: request.leader });
        self.queued_bytes += bytes;
        self.queue.push_back(QueuedResult {
            partition: request.partition.clone(),
            result: FetchResult::Batches(batches),
            bytes,
        });
    }

    /// Records that the request's leader has every record that has been fetched so far.
    pub fn confirm(&mut self, request: &PartitionRequest) {
        if let Some(FetchCursor { last_batch: Some(last), .. }) = self.cursor_for(request) {
            last.seen_at = request.leader;
        }
    }

    /// Queues a gap or a failure, and stops fetching the partition.
    pub fn end_with(&mut self, request: &PartitionRequest, result: FetchResult) {
        let Some(cursor) = self.cursor_for(request) else { return };
        cursor.is_active = false;
        self.queue.push_back(QueuedResult { partition: request.partition.clone(), result, bytes: 0 });
    }
}

impl PartitionRequest {
    pub fn last_epoch(&self) -> i32 {
        self.last_batch.map_or(NO_EPOCH, |last| last.epoch)
    }

    /// Whether there are records before the position, and nothing is known yet of the log that holds them.
    pub fn needs_initial_epoch(&self) -> bool {
        self.offset > 0 && self.last_batch.is_none()
    }

    pub fn is_topic_recreated(&self) -> bool {
        let now = self.leader.topic_id;
        let before = self.last_batch.map_or(Uuid::nil(), |last| last.seen_at.topic_id);
        !now.is_nil() && !before.is_nil() && now != before
    }

    pub fn has_new_leader(&self) -> bool {
        self.last_batch.is_some_and(|last| last.epoch != NO_EPOCH && self.leader.epoch > last.seen_at.epoch)
    }
}
