//! A producer's requests: InitProducerId once, and then Produce.

use std::collections::BTreeMap;
use std::time::{Instant, UNIX_EPOCH};

use bytes::Bytes;
use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest, ProduceResponse};

use super::queues::{BatchPayload, OutgoingBatch, ProducerId, Queues};
use crate::batch::{BatchWriter, Sequence};
use crate::native::NativeOptions;
use crate::native::cluster::{ClusterContext, ClusterState, Workload};
use crate::native::leaders::{BrokerId, Leaders};
use crate::native::net::{Connection, ConnectionError, topic_name};
use crate::output::TOO_LARGE_REMEDY;
use crate::{Compression, Error, ErrorKind, TopicPartition};

/// Wait for all in-sync replicas, as `acks=all` does.
const ACKS: i16 = -1;

impl Workload for Queues {
    const ACTION: &str = "write";
    const ACL_OPERATION: &str = "Write";

    fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.waiting_partitions()
    }

    fn due_at(&self, broker: BrokerId, leaders: &Leaders, options: &NativeOptions) -> Option<Instant> {
        self.next_request_at(broker, leaders, &options.produce)
    }

    fn exchange(
        context: &ClusterContext<Self>,
        broker: BrokerId,
        connection: &mut Connection,
    ) -> Result<(), ConnectionError> {
        let producer = context.lock().workload.producer;
        match producer {
            Some(producer) => produce(context, broker, producer, connection),
            None => ask_for_producer_id(context, broker, connection),
        }
    }
}

/// Requests a producer id. Several brokers' threads may do so at once, and the first id to arrive is used.
fn ask_for_producer_id(
    context: &ClusterContext<Queues>,
    broker: BrokerId,
    connection: &mut Connection,
) -> Result<(), ConnectionError> {
    let version = connection.version::<InitProducerIdRequest>()?;
    let request = InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
    let reply = connection.call(&request, version)?;

    let mut state = context.lock();
    let Some(error) = reply.error_code.err() else {
        state.workload.producer.get_or_insert(ProducerId { id: reply.producer_id.0, epoch: reply.producer_epoch });
        return Ok(());
    };
    let Some(partition) = state.workload.partitions().min().cloned() else { return Ok(()) };
    match failure(context, &partition, error, None) {
        Some(failure) => context.fail(&mut state, failure),
        None => {
            state.leaders.mark_broker_stale(broker);
            context.retry(&mut state, &partition, error);
        }
    }
    Ok(())
}

fn produce(
    context: &ClusterContext<Queues>,
    broker: BrokerId,
    producer: ProducerId,
    connection: &mut Connection,
) -> Result<(), ConnectionError> {
    let version = connection.version::<ProduceRequest>()?;
    let options = &context.options.produce;
    let mut batches = {
        let ClusterState { workload, leaders, .. } = &mut *context.lock();
        workload.take(broker, leaders, options)
    };
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    let mut writer = BatchWriter::default();
    for batch in &mut batches {
        let records = encode(batch, producer, options.compression, &mut writer)?;
        let data = PartitionProduceData::default().with_index(batch.partition.partition).with_records(Some(records));
        topics.entry(batch.partition.topic.clone()).or_default().push(data);
    }
    drop(writer);
    // After a failure or a stop, a successor may already be writing these records.
    if batches.is_empty() || context.lock().is_stopped() {
        return Ok(());
    }

    let topics = topics
        .into_iter()
        .map(|(topic, data)| TopicProduceData::default().with_name(topic_name(&topic)).with_partition_data(data));
    let request = ProduceRequest::default()
        .with_acks(ACKS)
        .with_timeout_ms(options.request_timeout_ms)
        .with_topic_data(topics.collect());
    match connection.call_with_wait(&request, version, request.timeout_ms) {
        Ok(reply) => apply_reply(context, batches, &reply),
        Err(error) => {
            // The batches may or may not have been written, so they are sent again.
            let mut state = context.lock();
            for batch in batches {
                state.workload.retry(batch);
            }
            context.wake_brokers.notify_all();
            Err(error)
        }
    }
}

/// Returns the batch in Kafka's encoding. It is encoded only once, however often it is sent.
fn encode(
    batch: &mut OutgoingBatch,
    producer: ProducerId,
    compression: Compression,
    writer: &mut BatchWriter,
) -> Result<Bytes, ConnectionError> {
    let chunks = match &mut batch.payload {
        BatchPayload::Encoded(bytes) => return Ok(bytes.clone()),
        BatchPayload::Chunks(chunks) => std::mem::take(chunks),
    };
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    writer.reserve(chunks.iter().map(|chunk| chunk.records.max_encoded_bytes()).sum());
    for chunk in chunks {
        for entry in &chunk.records.entries {
            writer.push(entry.timestamp.unwrap_or(now), &chunk.records.bytes[entry.body.clone()]);
        }
    }
    let sequence = Sequence { producer_id: producer.id, producer_epoch: producer.epoch, number: batch.sequence };
    let bytes =
        writer.finish(compression, sequence).map_err(|error| ConnectionError::Unsupported(error.to_string()))?;
    batch.payload = BatchPayload::Encoded(bytes.clone());
    Ok(bytes)
}

/// Acknowledges, retries or fails each batch, according to the reply.
fn apply_reply(
    context: &ClusterContext<Queues>,
    batches: Vec<OutgoingBatch>,
    reply: &ProduceResponse,
) -> Result<(), ConnectionError> {
    let mut responses = HashMap::default();
    for topic in &reply.responses {
        responses
            .extend(topic.partition_responses.iter().map(|response| ((topic.name.as_str(), response.index), response)));
    }
    let mut state = context.lock();
    for batch in batches {
        let partition = batch.partition.clone();
        let response = responses.get(&(&*partition.topic, partition.partition)).copied();
        let response = response.ok_or_else(|| ConnectionError::Damaged(format!("it leaves out {partition}")))?;
        match response.error_code.err() {
            None | Some(ResponseError::DuplicateSequenceNumber) => state.workload.acknowledge(batch),
            Some(error) => match failure(context, &partition, error, Some(response)) {
                Some(failure) => context.fail(&mut state, failure),
                None => {
                    state.workload.retry(batch);
                    context.retry(&mut state, &partition, error);
                }
            },
        }
    }
    context.wake_owner.notify_all();
    // A partition's next batch may be for a new leader.
    context.wake_brokers.notify_all();
    Ok(())
}

/// The error that stops the producer, or `None` if the same batch should be sent again.
fn failure(
    context: &ClusterContext<Queues>,
    partition: &TopicPartition,
    error: ResponseError,
    response: Option<&PartitionProduceResponse>,
) -> Option<Error> {
    use ResponseError::*;
    let kind = match error {
        // A user who may write to no topic is refused a producer id, with the error about the cluster.
        TopicAuthorizationFailed | ClusterAuthorizationFailed => return Some(context.denied(&partition.topic)),
        MessageTooLarge
        | RecordListTooLarge
        | InvalidRecord
        | CorruptMessage
        | InvalidTimestamp
        | InvalidTopicException
        | PolicyViolation
        | UnsupportedCompressionType
        | UnsupportedForMessageFormat => ErrorKind::Permanent,
        error if error.is_retriable() => return None,
        // A new producer, which starts from the last commit, can recover from the rest, such as a sequence number that
        // is out of order.
        _ => ErrorKind::Transient,
    };
    let mut reason = format!("topic {partition}: the broker returned the error {error}");
    if let Some(response) = response {
        let of_record = response.record_errors.iter().find_map(|record| record.batch_index_error_message.as_ref());
        if let Some(detail) = of_record.or(response.error_message.as_ref()) {
            reason += &format!(" ({})", detail.trim_end_matches('.'));
        }
    }
    if error == MessageTooLarge {
        reason += TOO_LARGE_REMEDY;
    }
    Some(context.settings.error(Queues::ACTION, reason).with_kind(kind))
}
