//! The interfaces through which records move.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Commit, Error, OffsetRange, OutputBatch, RecordBatch, TopicPartition};

/// By default, a [`Fetch`] fails when no record has arrived for this long.
pub(crate) const FETCH_PATIENCE: Duration = Duration::from_secs(60);
/// Why a [`Fetch`] fails when an offset is out of range.
pub(crate) const DELETED_BY_RETENTION: &str =
    "retention deleted records while they were being read; run the command again";

/// Why a [`Fetch`] fails when it has waited for `patience`, and no broker has reported an error.
pub(crate) fn no_record_within(patience: Duration) -> String {
    format!("no record arrived within {patience:?}")
}

/// Reads ranges of offsets without joining a consumer group, and commits nothing.
pub trait Fetch {
    /// Visits the records in `ranges`, which names each partition at most once. Partitions take turns, and the
    /// batches of each come in order.
    fn fetch<E: From<Error>>(
        &mut self,
        ranges: &[(TopicPartition, OffsetRange)],
        visit: impl FnMut(&RecordBatch<'_>) -> Result<Next, E>,
    ) -> Result<(), E>;
}

/// How a [`Fetch`] continues after a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Continue,
    /// Skip the rest of the batch's partition.
    SkipPartition,
    /// Skip the rest of the batch's topic.
    SkipTopic,
}

/// A member of a consumer group. It leaves the group when it is dropped.
///
/// A rebalance waits for this member until it has answered the event with [`assign`](Self::assign) or
/// [`unassign`](Self::unassign). A consumer that never subscribes stays outside the group: it reads the partitions that
/// it assigns to itself, and can commit while the group is empty.
pub trait Group {
    /// Replaces the subscription. Each topic comes with its number of partitions.
    fn subscribe(&self, topics: &BTreeMap<String, i32>) -> Result<(), Error>;

    /// Waits up to `timeout` for an event. Transient errors are only logged.
    fn poll(&self, timeout: Duration) -> Result<Option<GroupEvent<'_>>, Error>;

    /// Answers [`GroupEvent::Assigned`] with the offset at which each partition starts.
    fn assign(&self, starts: &[(TopicPartition, i64)]) -> Result<(), Error>;

    /// Answers [`GroupEvent::Revoked`] and [`GroupEvent::Lost`].
    fn unassign(&self, partitions: &[TopicPartition]) -> Result<(), Error>;

    fn pause(&self, partition: &TopicPartition) -> Result<(), Error>;

    /// Continues at `offset`, regardless of what was polled before.
    fn resume(&self, partition: &TopicPartition, offset: i64) -> Result<(), Error>;

    /// The offsets that polling has reached. They advance past transaction markers and aborted records, which appear in
    /// no batch. After `assign` or `resume`, a partition's position may be stale until its next batch.
    fn positions(&self) -> Vec<(TopicPartition, i64)>;

    /// The group's committed offsets. This waits for any open transaction that is about to commit one of them.
    fn committed(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<Option<Commit>>, Error>;

    /// The offsets that can be read. Under `read_committed`, a range ends at the first open transaction.
    fn offset_ranges(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<OffsetRange>, Error>;

    fn commit(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error>;
}

/// The most that one poll returns. The first record is returned whatever its size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PollLimit {
    pub records: usize,
    /// The total size of the keys and values.
    pub bytes: usize,
}

impl PollLimit {
    /// Small enough that the records are still in the CPU cache when they are used.
    pub const DEFAULT: Self = Self { records: 128, bytes: 256 << 10 };
}

pub enum GroupEvent<'a> {
    Fetched(Vec<RecordBatch<'a>>),
    Assigned(Vec<TopicPartition>),
    /// The member may still commit for these partitions before it gives them up.
    Revoked(Vec<TopicPartition>),
    /// These partitions may have a new owner already.
    Lost(Vec<TopicPartition>),
    /// The partition was recreated or truncated, so its position is meaningless. No more of its records are returned.
    /// `what` describes the event for the user.
    Gap {
        partition: TopicPartition,
        what: String,
    },
}

/// Identifies a *delivery*: batches that are sent together, such as all output for one range of source offsets. The
/// caller chooses the number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeliveryId(pub u64);

/// Writes each partition's batches in the order given. No record is written after one that failed.
///
/// After an error the producer is of no further use, and any record that was not acknowledged may or may not have
/// been written. A transactional producer is always inside a transaction.
pub trait Produce {
    /// The consumer whose offsets a transaction commits.
    type Group: Group;

    /// Accepts the batches even when the producer [is full](Self::is_full).
    fn send(&mut self, id: DeliveryId, batches: Vec<OutputBatch>);

    /// Whether the caller should wait before it sends more.
    fn is_full(&self) -> bool;

    /// The deliveries that all in-sync replicas have acknowledged since the last call, in any order. It waits up to
    /// `timeout` for one.
    fn poll(&mut self, timeout: Duration) -> Result<Vec<DeliveryId>, Error>;

    /// Atomically commits the offsets and everything that was sent, and begins the next transaction. It fails if the
    /// group has evicted `member`.
    fn commit_transaction(&mut self, commits: &[(TopicPartition, Commit)], member: &Self::Group) -> Result<(), Error>;

    /// Aborts the open transaction. Otherwise, readers of the target would wait until the transaction expires.
    fn abort_transaction(&mut self);
}
