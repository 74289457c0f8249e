//! Acts on the decisions about a batch's records. It gathers the records to write, and asks the preparer for schemas
//! and targets that are not ready.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Once};
use std::time::Duration;

use foldhash::HashMap;
use reschema_kafka::{HeaderReader, OutputBatch, OutputRecord, Record, RecordBatch, TopicPartition};
use reschema_transform::Finding;
use reschema_transform::internal::readable;
use reschema_wire::Problem;

use super::monitor::FailureKind;
use super::preparer::{PrepareFailure, PrepareReply, PrepareRequest};
use super::shared::SharedRun;
use super::state::{Event, Halt, Processed};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::placement::{self, Partitioning};
use crate::positions::RecordChecksum;
use crate::prepare::{Prepared, Prerequisite, TargetTopic};
use crate::process::{BadRecord, Decider, Decision, Handling, SourceRecord};

/// How long a worker waits for the preparer before it pauses the partition. Most requests are answered from memory, and
/// a short wait is cheaper than a pause, after which the batch must be fetched again.
const PREPARER_PATIENCE: Duration = Duration::from_millis(50);

pub(super) struct Processor<'a> {
    connected: &'a ConnectedJob<'a>,
    shared: &'a SharedRun<'a>,
    dead_letter_topic: Option<&'a TargetTopic>,
    pub decider: Decider<'a>,
    /// The largest batch that the worker's producer makes.
    pub max_batch_bytes: i64,
    /// Whether each commit needs the checksum of the last record that was read.
    notes_last_record: bool,
    requests: Sender<PrepareRequest>,
    reply_sender: Sender<PrepareReply>,
    replies: Receiver<PrepareReply>,
    unanswered: usize,
}

/// The batches that one source batch becomes.
#[derive(Default)]
struct OutputBatches {
    /// How many records the source batch has.
    source_records: usize,
    batches: Vec<OutputBatch>,
    indexes: HashMap<TopicPartition, usize>,
}

impl<'a> Processor<'a> {
    pub fn new(
        connected: &'a ConnectedJob<'a>,
        shared: &'a SharedRun<'a>,
        dead_letter_topic: Option<&'a TargetTopic>,
        requests: Sender<PrepareRequest>,
        task: usize,
    ) -> Self {
        let (reply_sender, replies) = mpsc::channel();
        Self {
            connected,
            shared,
            dead_letter_topic,
            decider: Decider::new(connected, task),
            max_batch_bytes: 0,
            notes_last_record: connected.keeps_positions_in_target(),
            requests,
            reply_sender,
            replies,
            unanswered: 0,
        }
    }

    pub fn process(&mut self, batch: &RecordBatch<'_>, end: i64, processed: &mut Processed) -> Vec<OutputBatch> {
        let mut output = OutputBatches { source_records: batch.records().len(), ..OutputBatches::default() };
        let mut headers = HeaderReader::default();
        let mut last_handled = None;
        for record in batch.records() {
            processed.offsets.end = record.offset;
            if record.offset >= end {
                processed.halt = Some(Halt::End);
                break;
            }
            let source = SourceRecord::read(batch.partition(), record, &mut headers);
            if let Err(halt) = self.process_record(&source, &mut output, processed) {
                processed.halt = Some(halt);
                break;
            }
            processed.tally.bytes_read += size(record.key, record.value);
            processed.offsets.end += 1;
            last_handled = Some(record);
        }
        if self.notes_last_record {
            processed.notes.last_record = last_handled.as_ref().map(RecordChecksum::of);
        }
        self.shared.add_records_read(processed.tally.read());
        output.batches
    }

    /// The preparer's answer for a paused partition, if one has come.
    pub fn next_event(&mut self) -> Option<Event> {
        let reply = self.replies.try_recv().ok()?;
        Some(Event::Prepared(reply.partition, self.learn(reply.result)))
    }

    fn process_record(
        &mut self,
        record: &SourceRecord<'_>,
        output: &mut OutputBatches,
        processed: &mut Processed,
    ) -> Result<(), Halt> {
        loop {
            match self.decider.decide(record) {
                Decision::Write(write) => {
                    output
                        .batch_for(&write.target.name, write.partition, write.size)
                        .push(&write.record(), write.added_headers());
                    processed.tally.written += 1;
                    processed.tally.bytes_written += size(write.output.key(), write.output.value());
                    if self.connected.partitioning == Partitioning::Key {
                        processed.notes.note_partitions(write.target.partitions);
                    }
                    warn_of_zero_timestamp(record);
                }
                Decision::Filter => processed.tally.filtered += 1,
                Decision::Bad(bad) => self.handle_bad_record(record, bad, output, processed)?,
                Decision::Refuse(problems) => return Err(Halt::Refused(problems)),
                Decision::Prepare(prerequisite) => {
                    self.request(record.partition, prerequisite)?;
                    continue;
                }
            }
            return Ok(());
        }
    }

    fn handle_bad_record(
        &self,
        record: &SourceRecord<'_>,
        BadRecord { reason, handling }: BadRecord,
        output: &mut OutputBatches,
        processed: &mut Processed,
    ) -> Result<(), Halt> {
        let TopicPartition { topic, partition } = record.partition;
        let Record { offset, key, value, .. } = record.raw;
        match (handling, self.dead_letter_topic) {
            (Handling::Stop { remedy }, _) => return Err(self.halt_at(record, reason, remedy)),
            (Handling::DeadLetter(letter), Some(target)) => {
                // With its original timestamp, an old record could already be past the topic's retention when it
                // arrives.
                let timestamp = (target.retention_ms == i64::MAX).then(|| placement::timestamp(record.raw.timestamp));
                let original = OutputRecord { key, value, timestamp, copied_headers: record.raw.headers };
                output
                    .batch_for(&target.name, partition % target.partitions, 0)
                    .push(&original, letter.added_headers());
                processed.tally.dead_lettered += 1;
            }
            _ => processed.tally.skipped += 1,
        }
        if let Some(id) = self.decider.unknown_id(record) {
            processed.notes.note_skipped(id, offset);
        }

        self.shared.monitor.note(FailureKind::Record);
        let errors = &self.connected.job.errors;
        if errors.logs_records {
            let mut message =
                format!("skipped the bad record at topic {}, offset {offset}: {reason}", record.partition);
            for (part, bytes) in [("key", key), ("value", value)] {
                if errors.logs_contents
                    && let Some(bytes) = bytes
                {
                    message += &format!("; {part} {}", readable::opaque(bytes));
                }
            }
            tracing::warn!(topic = &**topic, partition, offset, "{message}");
        }
        Ok(())
    }

    fn halt_at(&self, record: &SourceRecord<'_>, reason: String, remedy: String) -> Halt {
        let job = self.connected.job;
        let offset = record.raw.offset;
        let TopicPartition { topic, partition } = record.partition;
        let command = job.cat_command(record.partition, offset);
        if !job.errors.pauses_topic {
            let topic = topic.to_string();
            let partition = *partition;
            return Halt::Fatal(Error::BadRecord { topic, partition, offset, reason, remedy, command });
        }
        let message = format!("partition {partition}, offset {offset}: {reason}");
        let finding = Finding::error(
            "bad-record",
            message,
            format!("fix the cause. {remedy}. To see the record, run: {command}"),
        );
        Halt::Refused(vec![Problem::new(topic, None, finding)])
    }

    fn request(&mut self, partition: &TopicPartition, prerequisite: Prerequisite) -> Result<(), Halt> {
        // The preparer is gone only when the job is stopping.
        self.requests
            .send(PrepareRequest { prerequisite, partition: partition.clone(), reply_to: self.reply_sender.clone() })
            .ok();
        self.unanswered += 1;
        // This request is queued behind an earlier one, so its answer will not come soon.
        if self.unanswered > 1 {
            return Err(Halt::Preparing);
        }
        let reply = self.replies.recv_timeout(PREPARER_PATIENCE).map_err(|_| Halt::Preparing)?;
        self.learn(reply.result)
    }

    fn learn(&mut self, result: Result<Prepared, PrepareFailure>) -> Result<(), Halt> {
        self.unanswered -= 1;
        match result {
            // The producer's batches are too large for this target. The next session has a producer that fits.
            Ok(Prepared::Target { target, .. }) if target.max_batch_bytes < self.max_batch_bytes => {
                Err(Halt::Preparing)
            }
            Ok(prepared) => {
                self.decider.learn(prepared);
                Ok(())
            }
            Err(PrepareFailure::Refused(problems)) => Err(Halt::Refused(problems)),
            Err(PrepareFailure::Unavailable(kind, why)) => Err(Halt::Unavailable(kind, why)),
        }
    }
}

impl OutputBatches {
    #[inline]
    fn batch_for(&mut self, topic: &Arc<str>, partition: i32, record_bytes: usize) -> &mut OutputBatch {
        let is_last = |last: &TopicPartition| last.partition == partition && Arc::ptr_eq(&last.topic, topic);
        let mut index = self.batches.len().wrapping_sub(1);
        if !self.batches.last().is_some_and(|last| is_last(last.partition())) {
            // Once the records go to two partitions, each of the others may go to a different one.
            if self.batches.len() == 1 {
                self.batches.reserve(self.source_records);
                self.indexes.reserve(self.source_records);
            }
            index = *self.indexes.entry(TopicPartition { topic: topic.clone(), partition }).or_insert_with_key(|key| {
                // Most often all records go to one partition.
                let records = if self.batches.is_empty() { self.source_records } else { 1 };
                self.batches.push(OutputBatch::with_capacity(key.clone(), records, record_bytes));
                self.batches.len() - 1
            });
        }
        &mut self.batches[index]
    }
}

fn size(key: Option<&[u8]>, value: Option<&[u8]>) -> u64 {
    (key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len)) as u64
}

fn warn_of_zero_timestamp(record: &SourceRecord<'_>) {
    static WARNED: Once = Once::new();
    if record.raw.timestamp == Some(0) {
        let topic = &*record.partition.topic;
        WARNED.call_once(|| {
            tracing::warn!(
                topic,
                "a record of {topic} has a timestamp of 0, which librdkafka cannot write; such records are written \
                 with a timestamp of 1"
            )
        });
    }
}
