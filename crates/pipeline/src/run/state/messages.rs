//! What goes into the state machine, and what comes out.

use std::collections::BTreeMap;
use std::time::Duration;

use reschema_kafka::{self as kafka, Commit, DeliveryId, OffsetRange, TopicPartition};

use crate::positions::Notes;
use crate::prepare::Refusal;
use crate::run::monitor::Trouble;
use crate::run::tally::Tally;
use crate::{Error, Gap};

/// No delivery of records has this id.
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
    /// A target has come that takes smaller batches than the producer makes.
    ProducerOutdated,
    /// What the producer holds for a deleted target will never be acknowledged.
    TargetDeleted,
    /// What the partition was waiting for is ready, or will not be.
    Prepared(TopicPartition, Result<(), Halt>),

    // From the clients.
    Assigned(Vec<TopicPartition>),
    Revoked(Vec<TopicPartition>),
    Lost(Vec<TopicPartition>),
    /// The partition is no longer the log that was being read.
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
    LookedUp(Result<Vec<Stored>, kafka::Error>),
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
    /// Send them to the positions topic, as [`POSITIONS_DELIVERY`].
    WritePositions(Vec<(TopicPartition, Commit)>),
    /// Answer with [`Event::Committed`].
    CommitTransaction(Vec<(TopicPartition, Commit)>),
    Report(Report),
}

/// What the rest of the job must hear of.
pub(in crate::run) enum Report {
    /// These records of a topic are done.
    Counted(String, Tally),
    Committed(Vec<(TopicPartition, Commit)>),
    Refused(TopicPartition, Refusal),
    /// The partition is no longer a reason to show its topic as paused.
    RefusalEnded(TopicPartition),
    /// A server is away. This repeats for every partition and every try.
    Outage(Trouble, String),
    /// Work will be done again.
    Setback(Trouble, String),
    GapSkipped(Gap),
    /// The job must stop.
    Failed(Error),
}

/// What the worker has done with a batch.
pub(in crate::run) struct Processed {
    pub partition: TopicPartition,
    /// From the batch's first record to the one that was not handled, or else to just after its last.
    pub offsets: OffsetRange,
    pub tally: Tally,
    pub notes: Notes,
    /// Set if anything was sent.
    pub delivery: Option<DeliveryId>,
    /// Set if the batch was not handled to its end.
    pub halt: Option<Halt>,
}

/// Why a partition does not go on.
pub(in crate::run) enum Halt {
    /// It has reached the end that `until_end` set.
    End,
    /// An [`Event::Prepared`] will follow.
    Preparing,
    /// A server is away or behind.
    Unavailable(Trouble, String),
    Refused(Refusal),
    Fatal(Error),
}

/// What Kafka holds of a partition that has been assigned.
pub(in crate::run) struct Stored {
    pub partition: TopicPartition,
    pub commit: Option<Commit>,
    pub range: OffsetRange,
    /// Where it is to begin, and with which notes. It is an error if the commit is not this job's.
    pub start: Result<Commit, Error>,
}

/// What the worker waits for when it has no command.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::run) enum Wait {
    Records,
    /// It must not poll the consumer.
    Acknowledgements,
    /// It has no clients.
    Time,
}

impl Processed {
    /// Nothing of a batch that starts at `offset` has been handled yet.
    pub fn none(partition: &TopicPartition, offset: i64) -> Self {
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
