//! Hands batches to librdkafka in such a way that no record is written after one that failed.
//!
//! Every record holds a reference to its delivery's *receipt* until the broker has answered. The delivery is
//! acknowledged when the last reference is dropped and nothing has failed. That costs one reference count for each
//! record.

use std::collections::VecDeque;
use std::str::Utf8Error;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};

use super::GroupConsumer;
use super::client::{ErrorLog, create, kind_of, msk_token};
use super::transaction::Transactions;
use crate::batch::EncodedHeaders;
use crate::output::TOO_LARGE_REMEDY;
use crate::record::append_headers;
use crate::{ClientSettings, Commit, DeliveryId, Error, OutputBatch, Produce, TopicPartition};

/// The producer is full when more than this many records, or bytes, wait outside librdkafka's own queue.
const MAX_WAITING_RECORDS: usize = 2000;
const MAX_WAITING_BYTES: usize = 1 << 20;
/// How often a full queue is tried again, because librdkafka does not say when it has room.
const QUEUE_RETRY: Duration = Duration::from_micros(500);
const METADATA_TIMEOUT: Duration = Duration::from_secs(1);

const ILLEGAL_HEADER_NAME: &str = "a dead letter has a header whose name is not UTF-8. To copy such records under \
                                   delivery=exactly-once, set kafka.client=librdkafka";

pub struct Producer {
    client: ThreadedProducer<DeliveryReports>,
    transactions: Option<Transactions<DeliveryReports>>,
    /// The batches that librdkafka has not taken yet, in the order in which they were sent.
    waiting: VecDeque<PendingBatch>,
    is_queue_full: bool,
    /// For each topic, the state of the first record of every partition that librdkafka knows.
    topics: HashMap<Arc<str>, Vec<FirstRecord>>,
    /// After a failed request for metadata, the next request waits until this time.
    metadata_retry: Instant,
    receipt_sender: Sender<DeliveryId>,
    receipts: Receiver<DeliveryId>,
}

/// The records of a batch that librdkafka has not taken yet.
struct PendingBatch {
    batch: OutputBatch,
    receipt: Arc<Receipt>,
}

/// librdkafka's guarantee against gaps does not cover its first batch for a partition. So a partition's second record
/// waits for the report on its first.
#[derive(Clone)]
enum FirstRecord {
    Unsent,
    Sent { is_reported: Arc<AtomicBool> },
    Reported,
}

/// Signals, when it is dropped, that the broker has answered for a whole delivery or for a partition's first record.
enum Receipt {
    Delivery { id: DeliveryId, sender: Sender<DeliveryId> },
    FirstRecord { is_reported: Arc<AtomicBool>, _delivery: Arc<Receipt> },
}

/// Receives librdkafka's delivery reports, and keeps the first failure.
struct DeliveryReports {
    settings: ClientSettings,
    first_error: OnceLock<Error>,
    /// This takes precedence, because purged records may be reported before the failure that caused the purge.
    permanent_error: OnceLock<Error>,
    log: ErrorLog,
}

impl Producer {
    /// With a transactional id, this completes or aborts whatever an earlier producer with that id left open, and
    /// begins a transaction.
    pub fn new(settings: &ClientSettings, max_batch_bytes: i64, transactional_id: Option<&str>) -> Result<Self, Error> {
        let reports = DeliveryReports {
            settings: settings.clone(),
            first_error: OnceLock::new(),
            permanent_error: OnceLock::new(),
            log: ErrorLog::with_warnings(),
        };
        let client = create(settings, settings.producer(max_batch_bytes, transactional_id), reports)?;
        let transactions = transactional_id.map(|id| Transactions::begin(&client, settings, id)).transpose()?;
        let (receipt_sender, receipts) = mpsc::channel();
        Ok(Self {
            client,
            transactions,
            waiting: VecDeque::new(),
            is_queue_full: false,
            topics: HashMap::default(),
            metadata_retry: Instant::now(),
            receipt_sender,
            receipts,
        })
    }

    /// Hands librdkafka every record that it can take now. No batch overtakes an earlier one of its partition.
    fn flush(&mut self) {
        self.is_queue_full = false;
        let mut blocked = HashSet::default();
        let mut held_back = Vec::new();
        while !self.is_queue_full
            && let Some(mut next) = self.waiting.pop_front()
        {
            if !blocked.contains(&next.batch.partition) && self.ensure_known(&next.batch.partition) {
                self.hand_over(&mut next);
            }
            if !next.batch.entries.is_empty() {
                blocked.insert(next.batch.partition.clone());
                held_back.push(next);
            }
        }
        for pending in held_back.into_iter().rev() {
            self.waiting.push_front(pending);
        }
    }

    /// Whether librdkafka knows the partition, after fetching metadata if necessary. It refuses records for a partition
    /// that it does not know.
    fn ensure_known(&mut self, partition: &TopicPartition) -> bool {
        let is_known = |partitions: &Vec<FirstRecord>| (partition.partition as usize) < partitions.len();
        if self.topics.get(&partition.topic).is_some_and(is_known) {
            return true;
        }
        if Instant::now() < self.metadata_retry {
            return false;
        }
        let metadata = self.client.client().fetch_metadata(Some(&partition.topic), METADATA_TIMEOUT).ok();
        let count = metadata.and_then(|metadata| Some(metadata.topics().first()?.partitions().len())).unwrap_or(0);
        // A transaction is atomic, so it cannot leave a gap.
        let first = if self.transactions.is_some() { FirstRecord::Reported } else { FirstRecord::Unsent };
        let partitions = self.topics.entry(partition.topic.clone()).or_default();
        partitions.resize(count.max(partitions.len()), first);
        if !is_known(partitions) {
            self.metadata_retry = Instant::now() + METADATA_TIMEOUT / 10;
        }
        is_known(partitions)
    }

    fn hand_over(&mut self, PendingBatch { batch, receipt }: &mut PendingBatch) {
        let topic = &batch.partition.topic;
        let partition = batch.partition.partition;
        let Some(partitions) = self.topics.get_mut(topic) else { return };
        let first = &mut partitions[partition as usize];
        let reports = self.client.context();
        while let Some(entry) = batch.entries.front_mut() {
            if !first.lets_records_pass() || reports.first_error.get().is_some() {
                return;
            }
            let is_reported = matches!(first, FirstRecord::Unsent).then(Arc::<AtomicBool>::default);
            let delivery_opaque = match is_reported.clone() {
                Some(is_reported) => Arc::new(Receipt::FirstRecord { is_reported, _delivery: receipt.clone() }),
                None => receipt.clone(),
            };
            let body = entry.body(&batch.bytes);
            let Ok(headers) =
                entry.librdkafka_headers.take().map_or_else(|| convert_headers(body.headers), |own| Ok(Some(own)))
            else {
                return reports.record_failure(topic, partition, Some(Code::InvalidRecord), ILLEGAL_HEADER_NAME);
            };
            let record = BaseRecord {
                topic,
                partition: Some(partition),
                key: body.key,
                payload: body.value,
                timestamp: entry.timestamp,
                headers,
                delivery_opaque,
            };
            if let Err((error, returned)) = self.client.send(record) {
                entry.librdkafka_headers = returned.headers;
                match (error.rdkafka_error_code(), self.client.client().fatal_error()) {
                    (Some(Code::QueueFull), _) => self.is_queue_full = true,
                    (_, Some((code, cause))) => reports.record_failure(topic, partition, Some(code), &cause),
                    (code, None) => reports.record_failure(topic, partition, code, &error.to_string()),
                }
                return;
            }
            batch.entries.pop_front();
            if let Some(is_reported) = is_reported {
                *first = FirstRecord::Sent { is_reported };
            }
        }
    }

    fn check(&self) -> Result<(), Error> {
        let reports = self.client.context();
        let Some(first_error) = reports.first_error.get() else { return Ok(()) };
        // Records that were queued before the producer id was refused are only reported as purged.
        if let Some((code @ Code::ClusterAuthorizationFailed, cause)) = self.client.client().fatal_error()
            && let Some(topic) = self.topics.keys().next()
        {
            reports.record_failure(topic, 0, Some(code), &cause);
        }
        Err(reports.permanent_error.get().unwrap_or(first_error).clone())
    }
}

impl Produce for Producer {
    type Group = GroupConsumer;

    fn send(&mut self, id: DeliveryId, batches: Vec<OutputBatch>) {
        let receipt = Arc::new(Receipt::Delivery { id, sender: self.receipt_sender.clone() });
        self.waiting.extend(batches.into_iter().map(|batch| PendingBatch { batch, receipt: receipt.clone() }));
        self.flush();
    }

    fn is_full(&self) -> bool {
        let batches = || self.waiting.iter().map(|waiting| &waiting.batch);
        self.is_queue_full
            || batches().map(|batch| batch.entries.len()).sum::<usize>() > MAX_WAITING_RECORDS
            || batches().map(|batch| batch.bytes.len()).sum::<usize>() > MAX_WAITING_BYTES
    }

    fn poll(&mut self, timeout: Duration) -> Result<Vec<DeliveryId>, Error> {
        let mut acknowledged = Vec::new();
        if !timeout.is_zero() {
            let timeout = if self.waiting.is_empty() { timeout } else { timeout.min(QUEUE_RETRY) };
            acknowledged.extend(self.receipts.recv_timeout(timeout));
        }
        acknowledged.extend(self.receipts.try_iter());
        self.flush();
        // A failure is recorded before its record drops the receipt, so none of these deliveries can have failed.
        self.check().map(|()| acknowledged)
    }

    fn commit_transaction(
        &mut self,
        commits: &[(TopicPartition, Commit)],
        member: &GroupConsumer,
    ) -> Result<(), Error> {
        self.check()?;
        self.transactions.as_ref().map_or(Ok(()), |transactions| transactions.commit(commits, member))
    }

    fn abort_transaction(&mut self) {
        if let Some(transactions) = &self.transactions {
            transactions.abort();
        }
    }
}

/// Converts headers to librdkafka's type. The `rdkafka` crate accepts only names that are UTF-8.
fn convert_headers(headers: EncodedHeaders<'_>) -> Result<Option<OwnedHeaders>, Utf8Error> {
    let mut converted = None;
    for (name, value) in headers {
        converted = append_headers(converted, [(str::from_utf8(name)?, value)]);
    }
    Ok(converted)
}

impl FirstRecord {
    fn lets_records_pass(&mut self) -> bool {
        if let Self::Sent { is_reported } = self {
            if !is_reported.load(Acquire) {
                return false;
            }
            *self = Self::Reported;
        }
        true
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        match self {
            // Nobody listens once the producer is dropped.
            Self::Delivery { id, sender } => drop(sender.send(*id)),
            Self::FirstRecord { is_reported, .. } => is_reported.store(true, Release),
        }
    }
}

impl DeliveryReports {
    fn record_failure(&self, topic: &str, partition: i32, code: Option<Code>, cause: &str) {
        let error = match code {
            // A user who may write to no topic is refused a producer id, with the error about the cluster.
            Some(Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed) => {
                self.settings.denied("write", "Write", &format!("topic {topic}"))
            }
            _ => {
                let mut reason = format!("topic {topic}, partition {partition}: {cause}");
                if code == Some(Code::MessageSizeTooLarge) {
                    reason += TOO_LARGE_REMEDY;
                }
                self.settings.error("write", reason).with_kind(kind_of(code))
            }
        };
        if error.is_permanent() {
            self.permanent_error.get_or_init(|| error.clone());
        }
        self.first_error.get_or_init(|| error);
    }
}

impl ClientContext for DeliveryReports {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        msk_token(config)
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // In a transaction, the records are only reported as purged, and this line alone names the topic and the cause.
        if facility == "ADDPARTS"
            && let Some(rest) = message.strip_suffix("Topic authorization failed")
            && let Some(topic) = rest.split('"').nth(1)
        {
            self.record_failure(topic, 0, Some(Code::TopicAuthorizationFailed), message);
        }
        self.log.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.log.error(error, reason);
    }
}

impl ProducerContext for DeliveryReports {
    type DeliveryOpaque = Arc<Receipt>;

    fn delivery(&self, result: &DeliveryResult<'_>, _receipt: Arc<Receipt>) {
        if let Err((error, record)) = result {
            self.record_failure(record.topic(), record.partition(), error.rdkafka_error_code(), &error.to_string());
        }
    }
}
