//! What the consumers share: polling in batches, asking for offsets, and closing.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::failover::retry_during_failover;
use crate::panics::catch_panic;
use crate::{Commit, OffsetRange, PollLimit, TopicPartition};

/// Messages of one partition, with rising offsets.
pub(super) struct PartitionMessages<'a> {
    pub partition: TopicPartition,
    pub messages: Vec<BorrowedMessage<'a>>,
}

/// The result of one poll. If there is an error, it occurred after the messages.
#[derive(Default)]
pub(super) struct PolledMessages<'a> {
    pub batches: Vec<PartitionMessages<'a>>,
    pub error: Option<KafkaError>,
}

/// Waits up to `timeout` for the first message, and takes those that are ready with it.
pub(super) fn poll<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    mut timeout: Duration,
    limit: PollLimit,
) -> PolledMessages<'_> {
    let mut polled = PolledMessages::default();
    let mut bytes = 0;
    for _ in 0..limit.records {
        let message = match consumer.poll(timeout) {
            Some(Ok(message)) => message,
            Some(Err(error)) => return PolledMessages { error: Some(error), ..polled },
            None => break,
        };
        bytes += message.key_len() + message.payload_len();
        match polled.batches.last_mut() {
            Some(batch) if batch.messages.last().is_some_and(|last| follows(&message, last)) => {
                batch.messages.push(message);
            }
            _ => {
                let partition = TopicPartition::new(message.topic(), message.partition());
                polled.batches.push(PartitionMessages { partition, messages: vec![message] });
            }
        }
        if bytes > limit.bytes {
            break;
        }
        timeout = Duration::ZERO;
    }
    polled
}

/// Whether `message` continues the batch that ends with `last`. Topics are compared by their handles, because `rdkafka`
/// measures and validates a topic's name on every access.
fn follows(message: &BorrowedMessage<'_>, last: &BorrowedMessage<'_>) -> bool {
    message.topic_ptr() == last.topic_ptr()
        && message.partition() == last.partition()
        && message.offset() > last.offset()
}

/// Whether an error from a poll goes away by itself and loses no record. After other errors, such as a bad checksum,
/// librdkafka skips to the next batch.
pub(super) fn is_transient(error: &KafkaError) -> bool {
    use Code::*;
    matches!(
        error,
        KafkaError::MessageConsumption(
            BrokerTransportFailure
                | AllBrokersDown
                | Resolve
                | SSL
                | Authentication
                | OperationTimedOut
                | RequestTimedOut
                | PollExceeded
                | NotCoordinator
                | CoordinatorNotAvailable
                | CoordinatorLoadInProgress
                | UnknownTopicOrPartition
                | UnknownPartition
                | UnknownMemberId
                | IllegalGeneration
                | RebalanceInProgress
                | NetworkException
                | LeaderNotAvailable
                | NotLeaderForPartition
                | TimedOutQueue
                | WaitingForCoordinator
        )
    )
}

/// Whether a commit was refused because the group is rebalancing, or has evicted the member.
pub(super) fn is_rebalance(code: Code) -> bool {
    use Code::*;
    matches!(code, UnknownMemberId | IllegalGeneration | RebalanceInProgress | StaleMemberEpoch | AssignmentLost)
}

pub(super) fn offset_ranges<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &[TopicPartition],
    timeout: Duration,
) -> KafkaResult<Vec<OffsetRange>> {
    let starts = list_offsets(consumer, partitions, Offset::Beginning, timeout)?;
    let ends = list_offsets(consumer, partitions, Offset::End, timeout)?;
    Ok(starts.into_iter().zip(ends).map(|(start, end)| OffsetRange { start, end }).collect())
}

pub(super) fn list_offsets<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &[TopicPartition],
    edge: Offset,
    timeout: Duration,
) -> KafkaResult<Vec<i64>> {
    let found = query_offsets(partitions, edge, |list| consumer.offsets_for_times(list, timeout))?;
    let offsets = found.into_iter().map(|found| found.map(|commit| commit.offset));
    offsets.collect::<Option<_>>().ok_or(KafkaError::OffsetFetch(Code::OffsetNotAvailable))
}

/// For each partition, the first offset with this timestamp or a later one.
pub(super) fn offsets_at<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &[TopicPartition],
    timestamp: i64,
    timeout: Duration,
) -> KafkaResult<Vec<Option<i64>>> {
    let found = query_offsets(partitions, Offset::Offset(timestamp), |list| consumer.offsets_for_times(list, timeout))?;
    Ok(found.into_iter().map(|found| found.map(|commit| commit.offset)).collect())
}

pub(super) fn committed<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &[TopicPartition],
    timeout: Duration,
) -> KafkaResult<Vec<Option<Commit>>> {
    // This also helps on a new cluster, which names a coordinator before the coordinator is ready.
    retry_during_failover(consumer, timeout, || {
        query_offsets(partitions, Offset::Invalid, |list| consumer.committed_offsets(list, timeout))
    })
}

/// Makes `call` with a list that has `offset` for each partition. The results are in the order of `partitions`,
/// whatever order librdkafka returns them in.
fn query_offsets(
    partitions: &[TopicPartition],
    offset: Offset,
    call: impl FnOnce(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
) -> KafkaResult<Vec<Option<Commit>>> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    for partition in partitions {
        list.add_partition(&partition.topic, partition.partition).set_offset(offset)?;
    }
    let mut answers = foldhash::HashMap::default();
    for element in call(list)?.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            let metadata = catch_panic(|| element.metadata().to_owned()).unwrap_or_default();
            answers.insert(partition_of(&element), Commit { offset, metadata });
        }
    }
    Ok(partitions.iter().map(|partition| answers.get(partition).cloned()).collect())
}

/// The group's state, such as `Stable` or `PreparingRebalance`. A group that uses the new consumer protocol is listed
/// as `Dead`.
pub(super) fn group_state<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    group: &str,
    timeout: Duration,
) -> Option<String> {
    let list = consumer.fetch_group_list(Some(group), timeout).ok()?;
    list.groups().iter().find(|listed| listed.name() == group).map(|listed| listed.state().to_owned())
}

pub(super) fn positions<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Vec<(TopicPartition, i64)> {
    let mut positions = Vec::new();
    for element in consumer.position().unwrap_or_default().elements() {
        if let Offset::Offset(offset) = element.offset() {
            positions.push((partition_of(&element), offset));
        }
    }
    positions
}

pub(super) fn partition_of(element: &TopicPartitionListElem<'_>) -> TopicPartition {
    TopicPartition::new(element.topic(), element.partition())
}

pub(super) fn partition_list<'p>(partitions: impl IntoIterator<Item = &'p TopicPartition>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        list.add_partition(&partition.topic, partition.partition);
    }
    list
}

/// Adds these partitions to the consumer's assignment, each starting at its offset.
pub(super) fn assign<'p, C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    starts: impl IntoIterator<Item = (&'p TopicPartition, i64)>,
) -> KafkaResult<()> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in starts {
        list.add_partition(&partition.topic, partition.partition).set_offset(Offset::Offset(offset))?;
    }
    consumer.incremental_assign(&list)?;
    // A partition that was paused under an earlier assignment would stay paused.
    consumer.resume(&list)
}

pub(super) fn committed_partitions(commits: &[(TopicPartition, Commit)]) -> Vec<TopicPartition> {
    commits.iter().map(|(partition, _)| partition.clone()).collect()
}

pub(super) fn commit_list(commits: &[(TopicPartition, Commit)]) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, commit) in commits {
        let mut element = list.add_partition(&partition.topic, partition.partition);
        element.set_offset(Offset::Offset(commit.offset))?;
        if !commit.metadata.is_empty() {
            element.set_metadata(&commit.metadata);
        }
    }
    Ok(list)
}

/// Closes a consumer quickly. Dropping it would close it too, but waits in steps of 100 ms.
pub(super) fn close<C: ConsumerContext>(consumer: &BaseConsumer<C>) {
    if consumer.close_queue().is_ok() {
        while !consumer.closed() {
            consumer.poll(Duration::from_millis(2));
        }
    }
}
