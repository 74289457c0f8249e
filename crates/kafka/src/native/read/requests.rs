//! A reader's requests: Fetch, and OffsetForLeaderEpoch to check a position with a new leader.

use std::collections::BTreeMap;
use std::time::Instant;

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse, OffsetForLeaderEpochRequest};
use uuid::Uuid;

use super::cursors::{FetchCursors, FetchResult, PartitionRequest};
use crate::batch::{AbortedTransaction, BatchError, FetchedBatches};
use crate::interfaces::DELETED_BY_RETENTION;
use crate::native::NativeOptions;
use crate::native::cluster::{ClusterContext, ClusterState, Workload};
use crate::native::leaders::{BrokerId, Leaders};
use crate::native::net::{Connection, ConnectionError, topic_name};
use crate::{Error, ErrorKind, TopicPartition};

/// From this version on, a fetch names its topics by id, so that it cannot read a recreated one by mistake.
const FIRST_VERSION_WITH_IDS: i16 = 13;
const CONSUMER_REPLICA_ID: i32 = -1;

impl Workload for FetchCursors {
    const ACTION: &str = "read";
    const ACL_OPERATION: &str = "Read";

    fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.unfetched_partitions()
    }

    fn due_at(&self, broker: BrokerId, leaders: &Leaders, options: &NativeOptions) -> Option<Instant> {
        let is_due = self.has_room(options) && self.partitions().any(|partition| leaders.is_led_by(partition, broker));
        is_due.then(Instant::now)
    }

    fn exchange(
        context: &ClusterContext<Self>,
        broker: BrokerId,
        connection: &mut Connection,
    ) -> Result<(), ConnectionError> {
        let mut state = context.lock();
        let mut requests = state.workload.requests_for(broker, &state.leaders);
        for recreated in requests.extract_if(.., |request| request.is_topic_recreated()) {
            let number = recreated.partition.partition;
            let what = format!("the topic was recreated while partition {number} was being read");
            state.workload.end_with(&recreated, FetchResult::Gap(what));
        }
        drop(state);

        let unchecked: Vec<_> = requests.extract_if(.., |request| request.has_new_leader()).collect();
        if !unchecked.is_empty() {
            check_positions(context, &unchecked, connection)?;
        } else if !requests.is_empty() {
            fetch(context, &requests, connection)?;
        }
        context.wake_owner.notify_all();
        Ok(())
    }
}

/// Groups consecutive requests that are for the same topic.
fn by_topic(requests: &[PartitionRequest]) -> impl Iterator<Item = &[PartitionRequest]> {
    requests.chunk_by(|first, second| first.partition.topic == second.partition.topic)
}

/// Checks that each new leader has the records that were already fetched. A leader that was not in sync when it was
/// elected may lack them, and have other records at their offsets.
fn check_positions(
    context: &ClusterContext<FetchCursors>,
    requests: &[PartitionRequest],
    connection: &mut Connection,
) -> Result<(), ConnectionError> {
    let version = connection.version::<OffsetForLeaderEpochRequest>()?;
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for request in requests {
        let partition = OffsetForLeaderPartition::default()
            .with_partition(request.partition.partition)
            .with_current_leader_epoch(request.leader.epoch)
            .with_leader_epoch(request.last_epoch());
        topics.entry(&request.partition.topic).or_default().push(partition);
    }
    let topics = topics.into_iter().map(|(topic, partitions)| {
        OffsetForLeaderTopic::default().with_topic(topic_name(topic)).with_partitions(partitions)
    });
    let message = OffsetForLeaderEpochRequest::default()
        .with_replica_id(CONSUMER_REPLICA_ID.into())
        .with_topics(topics.collect());
    let reply = connection.call(&message, version)?;

    let mut responses = HashMap::default();
    for topic in &reply.topics {
        responses
            .extend(topic.partitions.iter().map(|response| ((topic.topic.as_str(), response.partition), response)));
    }
    let mut state = context.lock();
    for request in requests {
        let TopicPartition { topic, partition } = &request.partition;
        let response = responses.get(&(&**topic, *partition));
        let response =
            response.ok_or_else(|| ConnectionError::Damaged(format!("it leaves out {}", request.partition)))?;
        if let Some(error) = response.error_code.err() {
            handle_error(context, &mut state, request, error);
        } else if (0..request.offset).contains(&response.end_offset) {
            let what = format!(
                "partition {partition} was read up to offset {}, and its new leader has truncated it to offset {}, \
                 which can happen after an unclean leader election",
                request.offset, response.end_offset
            );
            state.workload.end_with(request, FetchResult::Gap(what));
        } else {
            state.workload.confirm(request);
        }
    }
    Ok(())
}

fn fetch(
    context: &ClusterContext<FetchCursors>,
    requests: &[PartitionRequest],
    connection: &mut Connection,
) -> Result<(), ConnectionError> {
    let has_ids = requests.iter().all(|request| !request.leader.topic_id.is_nil());
    let version = connection.version::<FetchRequest>()?;
    let version = if has_ids { version } else { version.min(FIRST_VERSION_WITH_IDS - 1) };
    let message = fetch_request(requests, &context.options);
    let reply = connection.call_with_wait(&message, version, message.max_wait_ms)?;

    let responses = read_reply(&reply, requests, &context.options);
    // A broker begins with the batch that holds the offset, and sends its first batch whole, whatever the limits. So a
    // reply that has bytes but advances no partition is damaged.
    let is_stuck = |response: &PartitionResponse<'_>| match &response.outcome {
        FetchOutcome::Batches(batches) => batches.offsets.is_empty(),
        _ => false,
    };
    let mut with_bytes = responses.iter().filter(|response| response.bytes > 0);
    if let Some(PartitionResponse { request, .. }) = with_bytes.clone().next()
        && with_bytes.all(is_stuck)
    {
        let why = format!("the batch of {} at offset {} is cut short or missing", request.partition, request.offset);
        return Err(ConnectionError::Damaged(why));
    }
    let mut state = context.lock();
    for PartitionResponse { request, outcome, bytes } in responses {
        match outcome {
            FetchOutcome::Batches(batches) => state.workload.accept(request, batches, bytes),
            FetchOutcome::Refused(error) => handle_error(context, &mut state, request, error),
            FetchOutcome::Unreadable(error) => {
                state.workload.end_with(request, FetchResult::Failed(unreadable(context, &request.partition, &error)));
            }
        }
    }
    Ok(())
}

fn fetch_request(requests: &[PartitionRequest], options: &NativeOptions) -> FetchRequest {
    let options = &options.fetch;
    let partition = |request: &PartitionRequest| {
        FetchPartition::default()
            .with_partition(request.partition.partition)
            .with_current_leader_epoch(request.leader.epoch)
            .with_fetch_offset(request.offset)
            .with_partition_max_bytes(options.partition_max_bytes)
    };
    let topic = |run: &[PartitionRequest]| {
        FetchTopic::default()
            .with_topic(topic_name(&run[0].partition.topic))
            .with_topic_id(run[0].leader.topic_id)
            .with_partitions(run.iter().map(partition).collect())
    };
    // The request opens no fetch session, which would only help with thousands of idle partitions.
    FetchRequest::default()
        .with_max_wait_ms(options.max_wait_ms)
        .with_min_bytes(options.min_bytes)
        .with_max_bytes(options.max_bytes)
        .with_isolation_level(options.is_read_committed.into())
        .with_topics(by_topic(requests).map(topic).collect())
}

/// What a reply has for one partition.
struct PartitionResponse<'r> {
    request: &'r PartitionRequest,
    outcome: FetchOutcome,
    bytes: usize,
}

enum FetchOutcome {
    Batches(FetchedBatches),
    Refused(ResponseError),
    Unreadable(BatchError),
}

/// Matches the reply to the requests, and leaves out partitions with nothing new. This checks the CRCs, so it is called
/// without the lock.
fn read_reply<'r>(
    reply: &FetchResponse,
    requests: &'r [PartitionRequest],
    options: &NativeOptions,
) -> Vec<PartitionResponse<'r>> {
    if let Some(error) = reply.error_code.err() {
        return requests
            .iter()
            .map(|request| PartitionResponse { request, outcome: FetchOutcome::Refused(error), bytes: 0 })
            .collect();
    }
    // A reply identifies a topic either by name or by id, depending on its version.
    let mut partitions = HashMap::default();
    for topic in &reply.responses {
        for data in &topic.partitions {
            partitions.insert((topic.topic.as_str(), topic.topic_id, data.partition_index), data);
        }
    }
    let mut responses = Vec::new();
    for request in requests {
        let TopicPartition { topic, partition } = &request.partition;
        let by_id = partitions.get(&("", request.leader.topic_id, *partition));
        if let Some(data) = by_id.or_else(|| partitions.get(&(&**topic, Uuid::nil(), *partition)))
            && (data.error_code.is_err() || records_size(data) > 0 || request.needs_initial_epoch())
        {
            responses.push(PartitionResponse {
                request,
                outcome: outcome(data, request.offset, options),
                bytes: records_size(data),
            });
        }
    }
    responses
}

fn outcome(data: &PartitionData, offset: i64, options: &NativeOptions) -> FetchOutcome {
    if let Some(error) = data.error_code.err() {
        return FetchOutcome::Refused(error);
    }
    let mut aborted = Vec::new();
    if options.fetch.is_read_committed {
        for transaction in data.aborted_transactions.iter().flatten() {
            aborted.push(AbortedTransaction {
                producer_id: transaction.producer_id.0,
                first_offset: transaction.first_offset,
            });
        }
    }
    FetchedBatches::read(data.records.clone().unwrap_or_default(), offset, data.high_watermark, aborted)
        .map_or_else(FetchOutcome::Unreadable, FetchOutcome::Batches)
}

fn records_size(data: &PartitionData) -> usize {
    data.records.as_ref().map_or(0, |records| records.len())
}

/// Retries the partition if the error is retriable, and otherwise ends it with a failure.
fn handle_error(
    context: &ClusterContext<FetchCursors>,
    state: &mut ClusterState<FetchCursors>,
    request: &PartitionRequest,
    error: ResponseError,
) {
    let partition = &request.partition;
    let failure = |reason: &str, kind| context.settings.error(format!("read {partition}"), reason).with_kind(kind);
    let failure = match error {
        ResponseError::OffsetOutOfRange => failure(DELETED_BY_RETENTION, ErrorKind::OffsetOutOfRange),
        ResponseError::TopicAuthorizationFailed => context.denied(&partition.topic),
        error if error.is_retriable() && error != ResponseError::CorruptMessage => {
            return context.retry(state, partition, error);
        }
        error => {
            let reason = format!("the broker returned the error {error} at offset {}", request.offset);
            failure(&reason, ErrorKind::Permanent)
        }
    };
    state.workload.end_with(request, FetchResult::Failed(failure));
}

pub(super) fn unreadable(
    context: &ClusterContext<FetchCursors>,
    partition: &TopicPartition,
    error: &BatchError,
) -> Error {
    context.settings.error(format!("read {partition}"), error).with_kind(ErrorKind::Permanent)
}
