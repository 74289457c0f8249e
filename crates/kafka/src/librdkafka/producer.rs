//! Hands batches to librdkafka, in a way that leaves no gap.
//!
//! Every record holds a share of its delivery's *receipt* until the broker has answered. The delivery is acknowledged
//! when the last share is dropped and nothing has failed. That costs one reference count for each record.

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
use crate::record::append;
use crate::{ClientSettings, Commit, DeliveryId, Error, OutputBatch, Produce, TopicPartition};

/// The producer is full when so many records, or so many bytes, wait outside librdkafka's own queue.
const MAX_WAITING_RECORDS: usize = 2000;
const MAX_WAITING_BYTES: usize = 1 << 20;
/// librdkafka does not say when its queue has room again.
const QUEUE_RETRY: Duration = Duration::from_micros(500);
const METADATA_TIMEOUT: Duration = Duration::from_secs(1);

const ILLEGAL_HEADER_NAME: &str = "a dead letter has a header whose name is not UTF-8. To copy such records under \
                                   delivery=exactly-once, set kafka.client=librdkafka";

pub struct Producer {
    client: ThreadedProducer<Reports>,
    transactions: Option<Transactions<Reports>>,
    /// In the order in which they were sent.
    waiting: VecDeque<Waiting>,
    is_queue_full: bool,
    /// Each partition that the client has heard of.
    topics: HashMap<Arc<str>, Vec<FirstRecord>>,
    /// After a failed request for metadata, none is made before this.
    metadata_retry: Instant,
    receipt_sender: Sender<DeliveryId>,
    receipts: Receiver<DeliveryId>,
}

/// What is left of a batch that librdkafka has not taken whole.
struct Waiting {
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

enum Receipt {
    Delivery { id: DeliveryId, sender: Sender<DeliveryId> },
    FirstRecord { is_reported: Arc<AtomicBool>, _delivery: Arc<Receipt> },
}

struct Reports {
    settings: ClientSettings,
    first_error: OnceLock<Error>,
    /// Purged records may be reported before the failure that caused the purge.
    permanent_error: OnceLock<Error>,
    log: ErrorLog,
}

impl Producer {
    /// With a transactional id, it settles what an earlier producer of that id left open, and begins a transaction.
    pub fn new(settings: &ClientSettings, max_batch_bytes: i64, transactional_id: Option<&str>) -> Result<Self, Error> {
        let reports = Reports {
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

    /// Hands over what can go now. No batch overtakes an earlier one of its partition.
    fn flush(&mut self) {
        self.is_queue_full = false;
        let (mut blocked, mut held_back) = (HashSet::default(), Vec::new());
        while !self.is_queue_full
            && let Some(mut next) = self.waiting.pop_front()
        {
            if !blocked.contains(&next.batch.partition) && self.knows(&next.batch.partition) {
                self.hand_over(&mut next);
            }
            if !next.batch.entries.is_empty() {
                blocked.insert(next.batch.partition.clone());
                held_back.push(next);
            }
        }
        held_back.into_iter().rev().for_each(|waiting| self.waiting.push_front(waiting));
    }

    /// The client refuses a partition that it has not heard of.
    fn knows(&mut self, partition: &TopicPartition) -> bool {
        let is_known = |partitions: &Vec<FirstRecord>| (partition.partition as usize) < partitions.len();
        if self.topics.get(&partition.topic).is_some_and(is_known) {
            return true;
        }
        if Instant::now() < self.metadata_retry {
            return false;
        }
        let metadata = self.client.client().fetch_metadata(Some(&partition.topic), METADATA_TIMEOUT).ok();
        let count = metadata.and_then(|metadata| Some(metadata.topics().first()?.partitions().len())).unwrap_or(0);
        // A transaction leaves no gap by itself.
        let first = if self.transactions.is_some() { FirstRecord::Reported } else { FirstRecord::Unsent };
        let partitions = self.topics.entry(partition.topic.clone()).or_default();
        partitions.resize(count.max(partitions.len()), first);
        if !is_known(partitions) {
            self.metadata_retry = Instant::now() + METADATA_TIMEOUT / 10;
        }
        is_known(partitions)
    }

    fn hand_over(&mut self, Waiting { batch, receipt }: &mut Waiting) {
        let (topic, partition) = (&batch.partition.topic, batch.partition.partition);
        let Some(partitions) = self.topics.get_mut(topic) else { return };
        let (first, reports) = (&mut partitions[partition as usize], self.client.context());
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
                entry.librdkafka_headers.take().map_or_else(|| convert(body.headers), |own| Ok(Some(own)))
            else {
                return reports.note(topic, partition, Some(Code::InvalidRecord), ILLEGAL_HEADER_NAME);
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
                    (_, Some((code, cause))) => reports.note(topic, partition, Some(code), &cause),
                    (code, None) => reports.note(topic, partition, code, &error.to_string()),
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
            reports.note(topic, 0, Some(code), &cause);
        }
        Err(reports.permanent_error.get().unwrap_or(first_error).clone())
    }
}

impl Produce for Producer {
    type Group = GroupConsumer;

    fn send(&mut self, id: DeliveryId, batches: Vec<OutputBatch>) {
        let receipt = Arc::new(Receipt::Delivery { id, sender: self.receipt_sender.clone() });
        self.waiting.extend(batches.into_iter().map(|batch| Waiting { batch, receipt: receipt.clone() }));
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
        // A failure is noted before its record's share is dropped, so none of these can be a failed delivery.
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

/// The client takes only names that are UTF-8.
fn convert(headers: EncodedHeaders<'_>) -> Result<Option<OwnedHeaders>, Utf8Error> {
    let mut converted = None;
    for (name, value) in headers {
        converted = append(converted, [(str::from_utf8(name)?, value)]);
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

impl Reports {
    fn note(&self, topic: &str, partition: i32, code: Option<Code>, cause: &str) {
        let error = match code {
            // A login that may write nowhere is not even given a producer id.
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

impl ClientContext for Reports {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        msk_token(config)
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // In a transaction, the records are only reported as purged, and this line alone names the topic and the cause.
        if let Some(rest) = message.strip_suffix("Topic authorization failed").filter(|_| facility == "ADDPARTS")
            && let Some(topic) = rest.split('"').nth(1)
        {
            self.note(topic, 0, Some(Code::TopicAuthorizationFailed), message);
        }
        self.log.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.log.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Arc<Receipt>;

    fn delivery(&self, result: &DeliveryResult<'_>, _share: Arc<Receipt>) {
        if let Err((error, record)) = result {
            self.note(record.topic(), record.partition(), error.rdkafka_error_code(), &error.to_string());
        }
    }
}
