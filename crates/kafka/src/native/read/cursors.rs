//! How far each partition has been fetched, and what waits to be read. There is no I/O here.

use std::collections::{BTreeMap, VecDeque};

use uuid::Uuid;

use crate::batch::FetchedBatches;
use crate::native::Options;
use crate::native::leaders::{BrokerId, Leader, Leaders, NO_EPOCH};
use crate::{Error, OffsetRange, TopicPartition};

#[derive(Default)]
pub(super) struct Cursors {
    cursors: BTreeMap<TopicPartition, Cursor>,
    /// What has come, in order.
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    /// It counts seeks and replies, to number them.
    clock: u64,
}

/// How far a partition has been fetched.
struct Cursor {
    unfetched: OffsetRange,
    is_active: bool,
    /// A reply to a request from before the last seek is dropped.
    sought_at: u64,
    served_at: u64,
    /// `None` until a leader has answered for a position after the first.
    last_batch: Option<LastBatch>,
}

#[derive(Clone, Copy)]
struct LastBatch {
    /// That of the leader that wrote it. If the batch itself has not come, it is that of the first leader to answer.
    epoch: i32,
    /// The last leader whose log is known to hold it.
    seen_at: Leader,
}

pub(super) struct Queued {
    pub partition: TopicPartition,
    pub content: Content,
    bytes: usize,
}

pub(super) enum Content {
    Batches(FetchedBatches),
    /// The partition is no longer the log that was being read. The text says why.
    Gap(String),
    Failed(Error),
}

/// One partition of a request.
pub(super) struct Question {
    pub partition: TopicPartition,
    pub leader: Leader,
    pub offset: i64,
    sought_at: u64,
    last_batch: Option<LastBatch>,
}

impl Cursors {
    /// Fetches this range, and drops what has been fetched of the partition.
    pub fn seek(&mut self, partition: &TopicPartition, unfetched: OffsetRange) {
        // A partition that was paused must still be the same log.
        let last_batch = self.cursors.get(partition).and_then(|cursor| cursor.last_batch);
        self.remove(partition);
        self.clock += 1;
        let cursor = Cursor { unfetched, is_active: true, sought_at: self.clock, served_at: 0, last_batch };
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

    pub fn pop(&mut self) -> Option<Queued> {
        self.queue.pop_front().inspect(|queued| self.queued_bytes -= queued.bytes)
    }

    pub fn has_room(&self, options: &Options) -> bool {
        self.queued_bytes < options.fetch.queue_bytes
    }

    pub fn unfetched_partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.active().map(|(partition, _)| partition)
    }

    fn active(&self) -> impl Iterator<Item = (&TopicPartition, &Cursor)> {
        self.cursors.iter().filter(|(_, cursor)| cursor.is_active && !cursor.unfetched.is_empty())
    }

    /// A broker serves partitions in order until the reply is full, so those that have waited longest come first.
    pub fn questions(&self, broker: BrokerId, leaders: &Leaders) -> Vec<Question> {
        let mut cursors: Vec<_> = self.active().collect();
        cursors.sort_by_key(|(_, cursor)| cursor.served_at);
        let mut questions = Vec::new();
        for (partition, Cursor { unfetched, sought_at, last_batch, .. }) in cursors {
            if let Some(leader) = leaders.get(partition).filter(|leader| leader.broker == broker) {
                let (partition, offset) = (partition.clone(), unfetched.start);
                questions.push(Question { partition, leader, offset, sought_at: *sought_at, last_batch: *last_batch });
            }
        }
        questions
    }

    /// `None` if the answer is no longer wanted. The old leader's may come after the new one's.
    fn cursor_for(&mut self, question: &Question) -> Option<&mut Cursor> {
        let cursor = self.cursors.get_mut(&question.partition)?;
        let is_current = cursor.sought_at == question.sought_at && cursor.unfetched.start == question.offset;
        (cursor.is_active && is_current).then_some(cursor)
    }

    pub fn accept(&mut self, question: &Question, mut batches: FetchedBatches, bytes: usize) {
        self.clock += 1;
        let now = self.clock;
        let Some(cursor) = self.cursor_for(question) else { return };
        let Some(epoch) = batches.last_epoch.filter(|_| !batches.offsets.is_empty()) else {
            if question.is_unanchored() {
                cursor.last_batch = Some(LastBatch { epoch: question.leader.epoch, seen_at: question.leader });
            }
            return;
        };
        batches.offsets.end = batches.offsets.end.min(cursor.unfetched.end);
        cursor.unfetched.start = batches.offsets.end;
        cursor.served_at = now;
        cursor.last_batch = Some(LastBatch { epoch, seen_at: question.leader });
        self.queued_bytes += bytes;
        self.queue.push_back(Queued {
            partition: question.partition.clone(),
            content: Content::Batches(batches),
            bytes,
        });
    }

    /// The question's leader has all that has been fetched.
    pub fn confirm(&mut self, question: &Question) {
        if let Some(Cursor { last_batch: Some(last), .. }) = self.cursor_for(question) {
            last.seen_at = question.leader;
        }
    }

    /// Nothing of the partition follows this.
    pub fn end_with(&mut self, question: &Question, content: Content) {
        let Some(cursor) = self.cursor_for(question) else { return };
        cursor.is_active = false;
        self.queue.push_back(Queued { partition: question.partition.clone(), content, bytes: 0 });
    }
}

impl Question {
    pub fn last_epoch(&self) -> i32 {
        self.last_batch.map_or(NO_EPOCH, |last| last.epoch)
    }

    /// Whether there are records before the position, and nothing is known yet of the log that holds them.
    pub fn is_unanchored(&self) -> bool {
        self.offset > 0 && self.last_batch.is_none()
    }

    pub fn is_topic_recreated(&self) -> bool {
        let (now, before) = (self.leader.topic_id, self.last_batch.map_or(Uuid::nil(), |last| last.seen_at.topic_id));
        !now.is_nil() && !before.is_nil() && now != before
    }

    pub fn has_new_leader(&self) -> bool {
        self.last_batch.is_some_and(|last| last.epoch != NO_EPOCH && self.leader.epoch > last.seen_at.epoch)
    }
}
