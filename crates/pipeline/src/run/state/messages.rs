//! What goes into the state machine, and what comes out.

use std::collections::BTreeMap;
use std::time::Duration;

use reschema_kafka::{self as kafka, Commit, DeliveryId, OffsetRange, TopicPartition};

use crate::positions::Notes;
use crate::prepare::TopicRefusal;
use crate::run::monitor::FailureKind;
use crate::run::tally::Tally;
use crate::{Error, Gap};

/// The id under which positions are sent to the positions topic. No delivery of records has it.
pub(in crate::run) const POSITIONS_DELIVERY: DeliveryId = DeliveryId(u64::MAX);

pub(in crate::run) enum Event {
    /// The worker has carried out every command, and is about to wait.
    Tick {
        is_producer_full: bool,
    },

    // From the rest of the job.
    Stop,
    /// The topics to read from now on, with their numbers of partitions.
    Subscription(BTreeMap<String, i32>),
    /// A new target accepts only smaller batches than the producer makes.
    ProducerOutdated,
    /// A target has been deleted, so the records that the producer holds for it will never be acknowledged.
    TargetDeleted,
    /// The preparer has answered the request that this partition was waiting for.
    Prepared(TopicPartition, Result<(), Halt>),

    // From the clients.
    Assigned(Vec<TopicPartition>),
    Revoked(Vec<TopicPartition>),
    Lost(Vec<TopicPartition>),
    /// The partition's log has been truncated or recreated while it was read.
    Gap {
        partition: TopicPartition,
        what: String,
    },
    Processed(Box<Processed>),
    Acknowledged(Vec<DeliveryId>),
    ConsumerFailed(kafka::Error),
    ProducerFailed(kafka::Error),

    // Answers to commands.
    Connected(Result<(), kafka::Error>),
    LookedUp(Result<Vec<AssignedPartition>, kafka::Error>),
    OffsetRanges(Vec<(TopicPartition, OffsetRange)>),
    Positions(Vec<(TopicPartition, i64)>),
    /// These partitions have no record before their ends.
    FoundEmpty(Vec<TopicPartition>),
    ResumeFailed(TopicPartition),
    /// The partitions whose commits have vanished.
    CommitsChecked(Result<Vec<TopicPartition>, kafka::Error>),
    Committed(Result<Vec<(TopicPartition, Commit)>, kafka::Error>),
}

pub(in crate::run) enum Command {
    /// Make a producer and a consumer. Answer with [`Event::Connected`].
    Connect,
    /// Drop both clients, which leaves the group.
    Disconnect {
        aborts_transaction: bool,
    },
    Subscribe(BTreeMap<String, i32>),
    /// Answer with [`Event::LookedUp`].
    LookUp {
        partitions: Vec<TopicPartition>,
        timeout: Duration,
    },
    Assign(Vec<(TopicPartition, i64)>),
    Unassign(Vec<TopicPartition>),
    Pause(TopicPartition),
    Resume(TopicPartition, i64),
    /// Answer with [`Event::OffsetRanges`].
    ReadOffsetRanges(Vec<TopicPartition>),
    /// Answer with [`Event::Positions`].
    ReadPositions,
    /// Answer with [`Event::FoundEmpty`].
    FindEmpty(Vec<(TopicPartition, OffsetRange)>),
    /// Answer with [`Event::CommitsChecked`].
    CheckCommits(Vec<TopicPartition>),
    /// Answer with [`Event::Committed`].
    Commit(Vec<(TopicPartition, Commit)>),
    /// Send these positions to the positions topic, as [`POSITIONS_DELIVERY`].
    WritePositions(Vec<(TopicPartition, Commit)>),
    /// Answer with [`Event::Committed`].
    CommitTransaction(Vec<(TopicPartition, Commit)>),
    Report(WorkerReport),
}

/// What a worker tells the rest of the job.
pub(in crate::run) enum WorkerReport {
    /// These records of a topic are done.
    Counted(String, Tally),
    Committed(Vec<(TopicPartition, Commit)>),
    Refused(TopicPartition, TopicRefusal),
    /// The partition is no longer a reason to show its topic as paused.
    RefusalEnded(TopicPartition),
    /// A server is unavailable. This repeats for every partition and every try, so its logging is limited.
    Outage(FailureKind, String),
    /// Something has failed, and work will be repeated. This is always logged.
    Setback(FailureKind, String),
    GapSkipped(Gap),
    /// The job must stop.
    Failed(Error),
}

/// What the worker has done with a batch.
pub(in crate::run) struct Processed {
    pub partition: TopicPartition,
    /// The offsets that were handled: from the batch's first record up to the first one that was not, or past its last.
    pub offsets: OffsetRange,
    pub tally: Tally,
    pub notes: Notes,
    /// Set if anything was sent.
    pub delivery: Option<DeliveryId>,
    /// Set if the batch was not handled to its end.
    pub halt: Option<Halt>,
}

/// Why a worker stops reading a partition.
pub(in crate::run) enum Halt {
    /// It has reached the end that `until_end` set.
    End,
    /// It waits for the preparer. An [`Event::Prepared`] will follow.
    Preparing,
    /// A server is unavailable, or is not keeping up.
    Unavailable(FailureKind, String),
    Refused(TopicRefusal),
    Fatal(Error),
}

/// What Kafka has stored about a newly assigned partition.
pub(in crate::run) struct AssignedPartition {
    pub partition: TopicPartition,
    pub commit: Option<Commit>,
    pub range: OffsetRange,
    /// The offset to start at, with its notes. It is an error if the commit is not this job's.
    pub start: Result<Commit, Error>,
}

/// What the worker waits for when it has no command.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::run) enum Wait {
    Records,
    /// The worker waits for the producer, and must not poll the consumer.
    Acknowledgements,
    /// The worker has no clients, and waits until it may connect.
    Time,
}

impl Processed {
    /// The state of a batch that starts at `offset`, before any of its records is handled.
    pub fn empty(partition: &TopicPartition, offset: i64) -> Self {
        Self {
            partition: partition.clone(),
            offsets: OffsetRange { start: offset, end: offset },
            tally: Tally::default(),
            notes: Notes::default(),
            delivery: None,
            halt: None,
        }
    }
}
