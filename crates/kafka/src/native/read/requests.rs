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

use super::cursors::{Content, Cursors, Question};
use crate::batch::{AbortedTransaction, BatchError, FetchedBatches};
use crate::interfaces::TAKEN_BY_RETENTION;
use crate::native::Options;
use crate::native::cluster::{Shared, State, Traffic};
use crate::native::leaders::{BrokerId, Leaders};
use crate::native::net::{Connection, ConnectionError, topic_name};
use crate::{Error, ErrorKind, TopicPartition};

/// From this version on, a fetch names its topics by id, so that it cannot read a recreated one by mistake.
const FIRST_VERSION_WITH_IDS: i16 = 13;
const CONSUMER_REPLICA_ID: i32 = -1;

impl Traffic for Cursors {
    const ACTION: &str = "read";
    const RIGHT: &str = "Read";

    fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.unfetched_partitions()
    }

    fn due_at(&self, broker: BrokerId, leaders: &Leaders, options: &Options) -> Option<Instant> {
        let is_due = self.has_room(options) && self.partitions().any(|partition| leaders.is_led_by(partition, broker));
        is_due.then(Instant::now)
    }

    fn exchange(shared: &Shared<Self>, broker: BrokerId, connection: &mut Connection) -> Result<(), ConnectionError> {
        let mut state = shared.lock();
        let mut questions = state.traffic.questions(broker, &state.leaders);
        for recreated in questions.extract_if(.., |question| question.is_topic_recreated()) {
            let what = format!("it was recreated while partition {} was being read", recreated.partition.partition);
            state.traffic.end_with(&recreated, Content::Gap(what));
        }
        drop(state);

        let unchecked: Vec<_> = questions.extract_if(.., |question| question.has_new_leader()).collect();
        if !unchecked.is_empty() {
            check_positions(shared, &unchecked, connection)?;
        } else if !questions.is_empty() {
            fetch(shared, &questions, connection)?;
        }
        shared.news.notify_all();
        Ok(())
    }
}

/// The questions in runs of one topic.
fn by_topic(questions: &[Question]) -> impl Iterator<Item = &[Question]> {
    questions.chunk_by(|first, second| first.partition.topic == second.partition.topic)
}

/// A leader that was not in sync when it was elected may lack records that have been read, and have others in their place.
fn check_positions(
    shared: &Shared<Cursors>,
    questions: &[Question],
    connection: &mut Connection,
) -> Result<(), ConnectionError> {
    let version = connection.version::<OffsetForLeaderEpochRequest>()?;
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for question in questions {
        let partition = OffsetForLeaderPartition::default()
            .with_partition(question.partition.partition)
            .with_current_leader_epoch(question.leader.epoch)
            .with_leader_epoch(question.last_epoch());
        topics.entry(&question.partition.topic).or_default().push(partition);
    }
    let topics = topics.into_iter().map(|(topic, partitions)| {
        OffsetForLeaderTopic::default().with_topic(topic_name(topic)).with_partitions(partitions)
    });
    let request = OffsetForLeaderEpochRequest::default()
        .with_replica_id(CONSUMER_REPLICA_ID.into())
        .with_topics(topics.collect());
    let reply = connection.call(&request, version, 0)?;
    connection.throttle(reply.throttle_time_ms);

    let mut answers = HashMap::default();
    for topic in &reply.topics {
        answers.extend(topic.partitions.iter().map(|answer| ((topic.topic.as_str(), answer.partition), answer)));
    }
    let mut state = shared.lock();
    for question in questions {
        let TopicPartition { topic, partition } = &question.partition;
        let answer = answers.get(&(&**topic, *partition));
        let answer = answer.ok_or_else(|| ConnectionError::Damaged(format!("it leaves out {}", question.partition)))?;
        if let Some(error) = answer.error_code.err() {
            meet_error(shared, &mut state, question, error);
        } else if (0..question.offset).contains(&answer.end_offset) {
            let what = format!(
                "partition {partition} was read up to offset {}, and its new leader has truncated it to offset {}, \
                 as after an unclean election",
                question.offset, answer.end_offset
            );
            state.traffic.end_with(question, Content::Gap(what));
        } else {
            state.traffic.confirm(question);
        }
    }
    Ok(())
}

fn fetch(shared: &Shared<Cursors>, questions: &[Question], connection: &mut Connection) -> Result<(), ConnectionError> {
    let has_ids = questions.iter().all(|question| !question.leader.topic_id.is_nil());
    let version = connection.version::<FetchRequest>()?;
    let version = if has_ids { version } else { version.min(FIRST_VERSION_WITH_IDS - 1) };
    let request = fetch_request(questions, &shared.options);
    let reply = connection.call(&request, version, request.max_wait_ms)?;
    connection.throttle(reply.throttle_time_ms);

    let answers = read_reply(&reply, questions, &shared.options);
    // A broker begins with the batch that holds the offset, and sends the first whole, whatever the limits.
    let is_stuck = |answer: &Answer<'_>| matches!(&answer.outcome, Outcome::Batches(read) if read.offsets.is_empty());
    let mut with_bytes = answers.iter().filter(|answer| answer.bytes > 0);
    if let Some(Answer { question, .. }) = with_bytes.clone().next()
        && with_bytes.all(is_stuck)
    {
        let why = format!("the batch of {} at offset {} is cut short or missing", question.partition, question.offset);
        return Err(ConnectionError::Damaged(why));
    }
    let mut state = shared.lock();
    for Answer { question, outcome, bytes } in answers {
        match outcome {
            Outcome::Batches(batches) => state.traffic.accept(question, batches, bytes),
            Outcome::Refused(error) => meet_error(shared, &mut state, question, error),
            Outcome::Unreadable(error) => {
                state.traffic.end_with(question, Content::Failed(unreadable(shared, &question.partition, &error)));
            }
        }
    }
    Ok(())
}

fn fetch_request(questions: &[Question], options: &Options) -> FetchRequest {
    let options = &options.fetch;
    let partition = |question: &Question| {
        FetchPartition::default()
            .with_partition(question.partition.partition)
            .with_current_leader_epoch(question.leader.epoch)
            .with_fetch_offset(question.offset)
            .with_partition_max_bytes(options.partition_max_bytes)
    };
    let topic = |run: &[Question]| {
        FetchTopic::default()
            .with_topic(topic_name(&run[0].partition.topic))
            .with_topic_id(run[0].leader.topic_id)
            .with_partitions(run.iter().map(partition).collect())
    };
    // It opens no fetch session, which pays only with thousands of idle partitions.
    FetchRequest::default()
        .with_max_wait_ms(options.max_wait_ms)
        .with_min_bytes(options.min_bytes)
        .with_max_bytes(options.max_bytes)
        .with_isolation_level(options.is_read_committed.into())
        .with_topics(by_topic(questions).map(topic).collect())
}

/// What a reply has for one partition.
struct Answer<'q> {
    question: &'q Question,
    outcome: Outcome,
    bytes: usize,
}

enum Outcome {
    Batches(FetchedBatches),
    Refused(ResponseError),
    Unreadable(BatchError),
}

/// Partitions with nothing new are left out. This checks the CRCs, so it is done without the lock.
fn read_reply<'q>(reply: &FetchResponse, questions: &'q [Question], options: &Options) -> Vec<Answer<'q>> {
    if let Some(error) = reply.error_code.err() {
        return questions
            .iter()
            .map(|question| Answer { question, outcome: Outcome::Refused(error), bytes: 0 })
            .collect();
    }
    // A reply has either the name or the id.
    let mut partitions = HashMap::default();
    for topic in &reply.responses {
        for data in &topic.partitions {
            partitions.insert((topic.topic.as_str(), topic.topic_id, data.partition_index), data);
        }
    }
    let mut answers = Vec::new();
    for question in questions {
        let TopicPartition { topic, partition } = &question.partition;
        let by_id = partitions.get(&("", question.leader.topic_id, *partition));
        if let Some(data) = by_id.or_else(|| partitions.get(&(&**topic, Uuid::nil(), *partition)))
            && (data.error_code.is_err() || size(data) > 0 || question.is_unanchored())
        {
            answers.push(Answer { question, outcome: outcome(data, question.offset, options), bytes: size(data) });
        }
    }
    answers
}

fn outcome(data: &PartitionData, offset: i64, options: &Options) -> Outcome {
    if let Some(error) = data.error_code.err() {
        return Outcome::Refused(error);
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
        .map_or_else(Outcome::Unreadable, Outcome::Batches)
}

fn size(data: &PartitionData) -> usize {
    data.records.as_ref().map_or(0, |records| records.len())
}

fn meet_error(shared: &Shared<Cursors>, state: &mut State<Cursors>, question: &Question, error: ResponseError) {
    let partition = &question.partition;
    let failure = |reason: &str, kind| shared.settings.error(format!("read {partition}"), reason).with_kind(kind);
    let failure = match error {
        ResponseError::OffsetOutOfRange => failure(TAKEN_BY_RETENTION, ErrorKind::OffsetOutOfRange),
        ResponseError::TopicAuthorizationFailed => shared.denied(&partition.topic),
        error if error.is_retriable() && error != ResponseError::CorruptMessage => {
            return shared.retry(state, partition, error);
        }
        error => failure(&format!("the broker answers {error} at offset {}", question.offset), ErrorKind::Permanent),
    };
    state.traffic.end_with(question, Content::Failed(failure));
}

pub(super) fn unreadable(shared: &Shared<Cursors>, partition: &TopicPartition, error: &BatchError) -> Error {
    shared.settings.error(format!("read {partition}"), error).with_kind(ErrorKind::Permanent)
}
