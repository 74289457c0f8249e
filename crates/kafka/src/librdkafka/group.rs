//! A member of a consumer group.
//!
//! librdkafka announces a rebalance through a callback inside a poll, and waits until the assignment is changed. The
//! callback only queues the event, so that the caller can answer it later, outside the poll.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{ErrorLog, call_on_thread, create_consumer, msk_token};
use super::consumer::{
    self, commit_list, committed_partitions, is_rebalance, is_transient, partition_list, partition_of,
};
use super::fetcher::read_denied;
use crate::{
    ClientSettings, Commit, Error, ErrorKind, Group, GroupEvent, OffsetRange, PollLimit, RecordBatch, TopicPartition,
};

const SEEK_TIMEOUT: Duration = Duration::from_secs(1);
/// While a member waits to join its group, the coordinator answers none of its other requests. That lasts a whole
/// session timeout if another member has died. When a request has taken this long, the consumer checks whether a
/// rebalance is holding it up.
const COORDINATOR_PATIENCE: Duration = Duration::from_millis(500);

pub struct GroupConsumer {
    consumer: Arc<BaseConsumer<GroupContext>>,
    settings: ClientSettings,
    group: String,
    pub poll_limit: PollLimit,
    /// An error that came after the records of the last poll.
    delayed_error: RefCell<Option<KafkaError>>,
    /// The rebalance that the caller has been told of and has not answered.
    unanswered: RefCell<Option<RebalanceEvent>>,
}

struct GroupContext {
    log: ErrorLog,
    rebalances: Mutex<VecDeque<RebalanceEvent>>,
    /// A consumer that is closing answers rebalances itself.
    is_closing: AtomicBool,
}

#[derive(Clone)]
enum RebalanceEvent {
    Assigned(Vec<TopicPartition>),
    Revoked(Vec<TopicPartition>),
    Lost(Vec<TopicPartition>),
}

impl GroupConsumer {
    /// The consumer joins the group when it subscribes. `member` is its index among the consumers of this process.
    pub fn new(settings: &ClientSettings, group: &str, member: usize) -> Result<Self, Error> {
        let context =
            GroupContext { log: ErrorLog::with_warnings(), rebalances: Mutex::default(), is_closing: false.into() };
        Ok(Self {
            consumer: Arc::new(create_consumer(settings, settings.consumer(group, member), context)?),
            settings: settings.clone(),
            group: group.to_owned(),
            poll_limit: PollLimit::DEFAULT,
            delayed_error: RefCell::default(),
            unanswered: RefCell::default(),
        })
    }

    /// The group metadata with which a transaction proves that this member still owns its partitions.
    pub(super) fn metadata(&self) -> Result<ConsumerGroupMetadata, Error> {
        // Take the metadata first, and check the assignment afterwards: an evicted member's metadata is blank, and
        // brokers accept blank metadata without a check.
        match self.consumer.group_metadata() {
            Some(metadata) if !self.consumer.assignment_lost() => Ok(metadata),
            _ => {
                let reason = "this worker was silent for too long, so the consumer group has given its partitions to other members";
                Err(self.settings.error("commit offsets", reason).with_kind(ErrorKind::Rebalance))
            }
        }
    }

    /// Converts an error from a poll, a commit or a transaction. `partitions` are those that the error may be about.
    pub(super) fn failure(&self, action: &str, error: &KafkaError, partitions: &[TopicPartition]) -> Error {
        let failure = self.settings.error(action, error);
        match error.rdkafka_error_code() {
            Some(Code::GroupAuthorizationFailed) => {
                self.settings.denied(action, "Read", &format!("group {}", self.group))
            }
            Some(Code::TopicAuthorizationFailed) => read_denied(&self.settings, action, partitions),
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => failure.with_kind(ErrorKind::OffsetOutOfRange),
            Some(code) if is_rebalance(code) => failure.with_kind(ErrorKind::Rebalance),
            _ => failure,
        }
    }

    /// Sends a request to the coordinator, and gives up if a rebalance is holding the request up.
    fn ask_coordinator<T: Send + 'static>(
        &self,
        action: &str,
        partitions: &[TopicPartition],
        call: impl FnOnce(&BaseConsumer<GroupContext>) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T, Error> {
        // librdkafka does not rejoin the group before the last rebalance has been answered.
        let may_be_joining = self.unanswered.borrow().is_none();
        let mut next_check = Instant::now() + COORDINATOR_PATIENCE;
        let is_held_up = || {
            if !may_be_joining || Instant::now() < next_check {
                return false;
            }
            let state = consumer::group_state(&self.consumer, &self.group, COORDINATOR_PATIENCE);
            next_check = Instant::now() + COORDINATOR_PATIENCE;
            state.is_some_and(|state| state.ends_with("Rebalance"))
        };
        let consumer = self.consumer.clone();
        match call_on_thread(move || call(&consumer), is_held_up) {
            Some(result) => result.map_err(|error| self.failure(action, &error, partitions)),
            None => Err(self.settings.error(action, "the group is rebalancing").with_kind(ErrorKind::Rebalance)),
        }
    }

    fn next_rebalance(&self) -> Option<GroupEvent<'_>> {
        let mut unanswered = self.unanswered.borrow_mut();
        if unanswered.is_some() {
            return None;
        }
        *unanswered = self.consumer.context().rebalances().pop_front();
        Some(match unanswered.clone()? {
            RebalanceEvent::Assigned(partitions) => GroupEvent::Assigned(partitions),
            RebalanceEvent::Revoked(partitions) => GroupEvent::Revoked(partitions),
            RebalanceEvent::Lost(partitions) => GroupEvent::Lost(partitions),
        })
    }

    fn raise_delayed_error(&self) -> Result<(), Error> {
        let Some(error) = self.delayed_error.take() else { return Ok(()) };
        // Beside a native reader the assignment is empty, so the subscription names the topics.
        let assigned = self.consumer.assignment().ok().filter(|assigned| assigned.count() > 0);
        let listed = assigned.or_else(|| self.consumer.subscription().ok()).unwrap_or_default();
        let failure = self.failure("read", &error, &Vec::from_iter(listed.elements().iter().map(partition_of)));
        Err(if failure.kind == ErrorKind::Transient { failure.with_kind(ErrorKind::Permanent) } else { failure })
    }
}

impl Group for GroupConsumer {
    fn subscribe(&self, topics: &BTreeMap<String, i32>) -> Result<(), Error> {
        if topics.is_empty() {
            self.consumer.unsubscribe();
            return Ok(());
        }
        let topics: Vec<_> = topics.keys().map(String::as_str).collect();
        self.consumer.subscribe(&topics).map_err(|error| self.settings.error("subscribe to the topics", error))
    }

    fn poll(&self, timeout: Duration) -> Result<Option<GroupEvent<'_>>, Error> {
        self.raise_delayed_error()?;
        if let Some(event) = self.next_rebalance() {
            return Ok(Some(event));
        }
        let polled = consumer::poll(&self.consumer, timeout, self.poll_limit);
        self.delayed_error.replace(polled.error.filter(|error| !is_transient(error)));
        if polled.batches.is_empty() {
            self.raise_delayed_error()?;
            return Ok(self.next_rebalance());
        }
        let batches = polled.batches.into_iter().map(|batch| RecordBatch::of_messages(batch.partition, batch.messages));
        Ok(Some(GroupEvent::Fetched(batches.collect())))
    }

    fn assign(&self, starts: &[(TopicPartition, i64)]) -> Result<(), Error> {
        self.unanswered.take();
        let assigned = consumer::assign(&self.consumer, starts.iter().map(|(partition, offset)| (partition, *offset)));
        assigned.map_err(|error| self.settings.error("complete a rebalance", error))
    }

    fn unassign(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        self.unanswered.take();
        let unassigned = self.consumer.incremental_unassign(&partition_list(partitions));
        unassigned.map_err(|error| self.settings.error("complete a rebalance", error))
    }

    fn pause(&self, partition: &TopicPartition) -> Result<(), Error> {
        let paused = self.consumer.pause(&partition_list([partition]));
        paused.map_err(|error| self.settings.error(format!("pause {partition}"), error))
    }

    fn resume(&self, partition: &TopicPartition, offset: i64) -> Result<(), Error> {
        let resumed = self.consumer.resume(&partition_list([partition])).and_then(|()| {
            self.consumer.seek(&partition.topic, partition.partition, Offset::Offset(offset), SEEK_TIMEOUT)
        });
        resumed.map_err(|error| self.settings.error(format!("resume {partition}"), error))
    }

    fn positions(&self) -> Vec<(TopicPartition, i64)> {
        // librdkafka may already have skipped the batch that the error is about.
        if self.delayed_error.borrow().is_some() { Vec::new() } else { consumer::positions(&self.consumer) }
    }

    fn committed(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<Option<Commit>>, Error> {
        let asked = partitions.to_vec();
        self.ask_coordinator("read the group's offsets", partitions, move |client| {
            consumer::committed(client, &asked, timeout)
        })
    }

    fn offset_ranges(&self, partitions: &[TopicPartition], timeout: Duration) -> Result<Vec<OffsetRange>, Error> {
        let ranges = consumer::offset_ranges(&self.consumer, partitions, timeout);
        ranges.map_err(|error| self.settings.error("read the topics' offsets", error))
    }

    fn commit(&self, commits: &[(TopicPartition, Commit)]) -> Result<(), Error> {
        let list = commit_list(commits);
        self.ask_coordinator("commit offsets", &committed_partitions(commits), move |client| {
            client.commit(&list?, CommitMode::Sync)
        })
    }
}

impl Drop for GroupConsumer {
    fn drop(&mut self) {
        let context = self.consumer.context();
        context.is_closing.store(true, Relaxed);
        let queued = std::mem::take(&mut *context.rebalances());
        for rebalance in self.unanswered.take().into_iter().chain(queued) {
            rebalance.decline(&self.consumer);
        }
        // A member without partitions does not leave its group when it closes, and the others would wait for its
        // session to time out. A static member is meant to keep its place.
        if self.settings.get("group.instance.id").is_none() {
            self.consumer.unsubscribe();
        }
        let consumer = self.consumer.clone();
        let deadline = Instant::now() + COORDINATOR_PATIENCE;
        call_on_thread(move || consumer::close(&consumer), || Instant::now() > deadline);
    }
}

impl RebalanceEvent {
    /// Answers the rebalance without taking any partition.
    fn decline(&self, consumer: &BaseConsumer<GroupContext>) {
        let answered = match self {
            Self::Assigned(_) => consumer.incremental_assign(&TopicPartitionList::new()),
            Self::Revoked(partitions) | Self::Lost(partitions) => {
                consumer.incremental_unassign(&partition_list(partitions))
            }
        };
        if let Err(error) = answered {
            tracing::debug!("could not complete a rebalance while closing: {error}");
        }
    }
}

impl GroupContext {
    fn rebalances(&self) -> MutexGuard<'_, VecDeque<RebalanceEvent>> {
        self.rebalances.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for GroupContext {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        msk_token(config)
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.log.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.log.error(error, reason);
    }
}

impl ConsumerContext for GroupContext {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = list.elements().iter().map(partition_of).collect();
        let rebalance = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            RebalanceEvent::Assigned(partitions)
        } else if consumer.assignment_lost() {
            RebalanceEvent::Lost(partitions)
        } else {
            RebalanceEvent::Revoked(partitions)
        };
        if self.is_closing.load(Relaxed) { rebalance.decline(consumer) } else { self.rebalances().push_back(rebalance) }
    }
}
