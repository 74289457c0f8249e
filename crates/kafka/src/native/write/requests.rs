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

use super::queues::{Content, Outgoing, ProducerId, Queues};
use crate::batch::{BatchWriter, Sequence};
use crate::native::Options;
use crate::native::cluster::{Shared, State, Traffic};
use crate::native::leaders::{BrokerId, Leaders};
use crate::native::net::{Connection, ConnectionError, topic_name};
use crate::output::TOO_LARGE_REMEDY;
use crate::{Compression, Error, ErrorKind, TopicPartition};

/// All replicas that are in sync.
const ACKS: i16 = -1;

impl Traffic for Queues {
    const ACTION: &str = "write";
    const RIGHT: &str = "Write";

    fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.waiting_partitions()
    }

    fn due_at(&self, broker: BrokerId, leaders: &Leaders, options: &Options) -> Option<Instant> {
        self.next_request_at(broker, leaders, &options.produce)
    }

    fn exchange(shared: &Shared<Self>, broker: BrokerId, connection: &mut Connection) -> Result<(), ConnectionError> {
        let producer = shared.lock().traffic.producer;
        match producer {
            Some(producer) => produce(shared, broker, producer, connection),
            None => ask_for_producer_id(shared, broker, connection),
        }
    }
}

/// Several threads may ask at once, and the first answer counts.
fn ask_for_producer_id(
    shared: &Shared<Queues>,
    broker: BrokerId,
    connection: &mut Connection,
) -> Result<(), ConnectionError> {
    let version = connection.version::<InitProducerIdRequest>()?;
    let request = InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
    let reply = connection.call(&request, version, 0)?;
    connection.throttle(reply.throttle_time_ms);

    let mut state = shared.lock();
    let Some(error) = reply.error_code.err() else {
        state.traffic.producer.get_or_insert(ProducerId { id: reply.producer_id.0, epoch: reply.producer_epoch });
        return Ok(());
    };
    let Some(partition) = state.traffic.partitions().min().cloned() else { return Ok(()) };
    match failure(shared, &partition, error, None) {
        Some(failure) => shared.fail(&mut state, failure),
        None => {
            state.leaders.doubt_broker(broker);
            shared.retry(&mut state, &partition, error);
        }
    }
    Ok(())
}

fn produce(
    shared: &Shared<Queues>,
    broker: BrokerId,
    producer: ProducerId,
    connection: &mut Connection,
) -> Result<(), ConnectionError> {
    let (version, options) = (connection.version::<ProduceRequest>()?, &shared.options.produce);
    let mut batches = {
        let State { traffic, leaders, .. } = &mut *shared.lock();
        traffic.take(broker, leaders, options)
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
    if batches.is_empty() || shared.lock().is_over() {
        return Ok(());
    }

    let topics = topics
        .into_iter()
        .map(|(topic, data)| TopicProduceData::default().with_name(topic_name(&topic)).with_partition_data(data));
    let request = ProduceRequest::default()
        .with_acks(ACKS)
        .with_timeout_ms(options.request_timeout_ms)
        .with_topic_data(topics.collect());
    match connection.call(&request, version, request.timeout_ms) {
        Ok(reply) => {
            connection.throttle(reply.throttle_time_ms);
            settle(shared, batches, &reply)
        }
        Err(error) => {
            // They may or may not have been written.
            let mut state = shared.lock();
            batches.into_iter().for_each(|batch| state.traffic.retry(batch));
            shared.work.notify_all();
            Err(error)
        }
    }
}

/// A batch is encoded once, however often it is sent.
fn encode(
    batch: &mut Outgoing,
    producer: ProducerId,
    compression: Compression,
    writer: &mut BatchWriter,
) -> Result<Bytes, ConnectionError> {
    let parts = match &mut batch.content {
        Content::Encoded(bytes) => return Ok(bytes.clone()),
        Content::Parts(parts) => std::mem::take(parts),
    };
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    writer.reserve(parts.iter().map(|part| part.records.max_encoded_bytes()).sum());
    for part in parts {
        for entry in &part.records.entries {
            writer.push(entry.timestamp.unwrap_or(now), &part.records.bytes[entry.body.clone()]);
        }
    }
    let sequence = Sequence { producer_id: producer.id, producer_epoch: producer.epoch, number: batch.sequence };
    let bytes =
        writer.finish(compression, sequence).map_err(|error| ConnectionError::Unsupported(error.to_string()))?;
    batch.content = Content::Encoded(bytes.clone());
    Ok(bytes)
}

fn settle(shared: &Shared<Queues>, batches: Vec<Outgoing>, reply: &ProduceResponse) -> Result<(), ConnectionError> {
    let mut answers = HashMap::default();
    for topic in &reply.responses {
        answers.extend(topic.partition_responses.iter().map(|answer| ((topic.name.as_str(), answer.index), answer)));
    }
    let mut state = shared.lock();
    for batch in batches {
        let partition = batch.partition.clone();
        let answer = answers.get(&(&*partition.topic, partition.partition)).copied();
        let answer = answer.ok_or_else(|| ConnectionError::Damaged(format!("it leaves out {partition}")))?;
        match answer.error_code.err() {
            None | Some(ResponseError::DuplicateSequenceNumber) => state.traffic.acknowledge(batch),
            Some(error) => match failure(shared, &partition, error, Some(answer)) {
                Some(failure) => shared.fail(&mut state, failure),
                None => {
                    state.traffic.retry(batch);
                    shared.retry(&mut state, &partition, error);
                }
            },
        }
    }
    shared.news.notify_all();
    // A partition's next batch may be for a new leader.
    shared.work.notify_all();
    Ok(())
}

/// `None` if the same batch should be sent again.
fn failure(
    shared: &Shared<Queues>,
    partition: &TopicPartition,
    error: ResponseError,
    answer: Option<&PartitionProduceResponse>,
) -> Option<Error> {
    use ResponseError::*;
    let kind = match error {
        // A login that may write nowhere is not even given a producer id.
        TopicAuthorizationFailed | ClusterAuthorizationFailed => return Some(shared.denied(&partition.topic)),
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
        // Such as a sequence number that is out of order. A new producer starts from the last commit.
        _ => ErrorKind::Transient,
    };
    let mut reason = format!("topic {partition}: the broker answers {error}");
    if let Some(answer) = answer {
        let of_record = answer.record_errors.iter().find_map(|record| record.batch_index_error_message.as_ref());
        if let Some(detail) = of_record.or(answer.error_message.as_ref()) {
            reason += &format!(" ({})", detail.trim_end_matches('.'));
        }
    }
    if error == MessageTooLarge {
        reason += TOO_LARGE_REMEDY;
    }
    Some(shared.settings.error(Queues::ACTION, reason).with_kind(kind))
}
