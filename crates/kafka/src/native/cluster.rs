//! The threads that talk to a cluster, for a reader and a producer alike.
//!
//! All state is behind one lock, which is never held during I/O. The threads end soon after their [`Cluster`] is
//! dropped, and nobody waits for them.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;

use super::NativeOptions;
use super::leaders::{BrokerId, Leaders};
use super::net::{BrokerAddress, Connection, ConnectionError, Dialer, ReconnectingConnection, topic_name};
use super::outage::OutageLog;
use crate::{ClientSettings, Error, ErrorKind, TopicPartition};

/// An idle thread checks for work after this long, even if nothing has woken it.
const IDLE_WAIT: Duration = Duration::from_secs(1);
/// After this many metadata requests, the next broker is asked. A broker that is cut off from the others would go on
/// naming the old leaders.
const METADATA_REQUESTS_PER_BROKER: usize = 10;
/// Earlier versions of Metadata have no leader epochs, or wrong ones during a reassignment.
const FIRST_VERSION_WITH_EPOCHS: i16 = 9;

/// The part of a client that differs between a reader and a producer: its state, and the requests that it makes.
pub(super) trait Workload: Send + Sized + 'static {
    /// The verb for error messages: `read` or `write`.
    const ACTION: &str;
    /// The ACL operation that the client needs on its topics.
    const ACL_OPERATION: &str;

    /// The partitions whose leaders the client needs now.
    fn partitions(&self) -> impl Iterator<Item = &TopicPartition>;

    /// When the next request to this broker is due, or `None` if there is nothing to send.
    fn due_at(&self, broker: BrokerId, leaders: &Leaders, options: &NativeOptions) -> Option<Instant>;

    /// Sends one request to the broker, and applies the response.
    fn exchange(
        context: &ClusterContext<Self>,
        broker: BrokerId,
        connection: &mut Connection,
    ) -> Result<(), ConnectionError>;
}

/// The owner's handle to the threads. Dropping it stops them.
pub(super) struct Cluster<T>(Arc<ClusterContext<T>>);

/// What the owner and the threads share.
pub(super) struct ClusterContext<T> {
    pub settings: ClientSettings,
    pub options: NativeOptions,
    dialer: Dialer,
    state: Mutex<ClusterState<T>>,
    /// Wakes the owner when there are records, acknowledgements or a failure.
    pub wake_owner: Condvar,
    /// Wakes the brokers' threads when a request may be due.
    pub wake_brokers: Condvar,
    /// Wakes the metadata thread when a leader is unknown or stale.
    pub wake_metadata: Condvar,
}

pub(super) struct ClusterState<T> {
    pub workload: T,
    pub leaders: Leaders,
    pub outages: OutageLog,
    /// The error that has stopped the client. Nothing is sent once it is set.
    pub failure: Option<Error>,
    /// The end of the longest wait that a broker's quota has asked for.
    pub throttled_until: Instant,
    is_closed: bool,
}

pub(super) type StateGuard<'a, T> = MutexGuard<'a, ClusterState<T>>;

impl<T: Workload> Cluster<T> {
    pub fn start(settings: &ClientSettings, options: NativeOptions, workload: T) -> Result<Self, Error> {
        let state = ClusterState {
            workload,
            leaders: Leaders::default(),
            outages: OutageLog::default(),
            failure: None,
            throttled_until: Instant::now(),
            is_closed: false,
        };
        let context = Arc::new(ClusterContext {
            settings: settings.clone(),
            dialer: Dialer::new(settings, &options)?,
            options,
            state: Mutex::new(state),
            wake_owner: Condvar::new(),
            wake_brokers: Condvar::new(),
            wake_metadata: Condvar::new(),
        });
        context.spawn("kafka-metadata", ClusterContext::find_leaders)?;
        Ok(Self(context))
    }
}

impl<T> Deref for Cluster<T> {
    type Target = ClusterContext<T>;

    fn deref(&self) -> &ClusterContext<T> {
        &self.0
    }
}

impl<T> Drop for Cluster<T> {
    fn drop(&mut self) {
        self.lock().is_closed = true;
        self.wake_all();
    }
}

impl<T> ClusterState<T> {
    pub fn is_stopped(&self) -> bool {
        self.is_closed || self.failure.is_some()
    }
}

impl<T> ClusterContext<T> {
    pub fn lock(&self) -> StateGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops the client. Only the first error is kept, because later errors follow from it.
    pub fn fail(&self, state: &mut ClusterState<T>, error: Error) {
        state.failure.get_or_insert(error);
        self.wake_all();
    }

    /// Handles a retriable error: logs it, and has the partition's leader looked up again before the next try.
    pub fn retry(&self, state: &mut ClusterState<T>, partition: &TopicPartition, error: ResponseError) {
        state.leaders.mark_stale(partition);
        state.outages.note(format!("topic {partition}: the broker returned the error {error}; trying again"));
        self.wake_metadata.notify_one();
    }

    fn wake_all(&self) {
        for condition in [&self.wake_owner, &self.wake_brokers, &self.wake_metadata] {
            condition.notify_all();
        }
    }
}

impl<T: Workload> ClusterContext<T> {
    pub fn denied(&self, topic: &str) -> Error {
        self.settings.denied(T::ACTION, T::ACL_OPERATION, &format!("topic {topic}"))
    }

    fn spawn(self: &Arc<Self>, name: &str, run: impl FnOnce(&Arc<Self>) + Send + 'static) -> Result<(), Error> {
        let guard = FailOnPanic(self.clone());
        let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(move || run(&guard.0));
        spawned.map(drop).map_err(|error| self.settings.error("start a thread", error))
    }

    /// The main loop of a broker's thread.
    fn serve(&self, broker: BrokerId) {
        let mut link = ReconnectingConnection::new(&self.dialer);
        loop {
            let due_at = |state: &ClusterState<T>| state.workload.due_at(broker, &state.leaders, &self.options);
            let Some(state) = self.wait_until_due(&self.wake_brokers, link.ready_at(), due_at) else { return };
            let Some(address) = state.leaders.brokers.get(&broker).cloned() else { return };
            drop(state);

            let result = link.exchange(&address, |connection| T::exchange(self, broker, connection));
            let mut state = self.lock();
            match result {
                Ok(()) if link.ready_at() > Instant::now() => {
                    state.throttled_until = state.throttled_until.max(link.ready_at());
                }
                Ok(()) => {}
                Err(error) => {
                    state.leaders.mark_broker_stale(broker);
                    self.note_lost_connection(&mut state, &address, &error);
                    self.wake_metadata.notify_one();
                }
            }
        }
    }

    /// The main loop of the metadata thread, which also starts the brokers' threads.
    fn find_leaders(self: &Arc<Self>) {
        let mut link = ReconnectingConnection::new(&self.dialer);
        let started = Instant::now();
        let mut served = BTreeSet::new();
        // Start at a random server, so that one unavailable server does not delay every new client.
        let mut server_index = fastrand::usize(..self.options.bootstrap.len().max(1));
        let mut requests_sent = 0;
        let refresh_at = |state: &ClusterState<T>, partition: &TopicPartition| {
            state.leaders.refresh_at(partition, &self.options).unwrap_or(started)
        };
        loop {
            let due_at = |state: &ClusterState<T>| {
                state.workload.partitions().map(|partition| refresh_at(state, partition)).min()
            };
            let Some(state) = self.wait_until_due(&self.wake_metadata, link.ready_at(), due_at) else { return };
            let now = Instant::now();
            let due = state.workload.partitions().filter(|partition| refresh_at(&state, partition) <= now);
            let topics: BTreeSet<_> = due.map(|partition| partition.topic.clone()).collect();
            let candidates: Vec<_> = self.options.bootstrap.iter().chain(&state.leaders.live_brokers).collect();
            let Some(address) = candidates.get(server_index % candidates.len().max(1)).copied().cloned() else {
                return;
            };
            drop(state);

            let result = link.exchange(&address, |connection| self.refresh(&topics, connection));
            let mut state = self.lock();
            if let Err(error) = &result {
                self.note_lost_connection(&mut state, &address, error);
            }
            requests_sent += 1;
            if result.is_err() || requests_sent == METADATA_REQUESTS_PER_BROKER {
                server_index += 1;
                requests_sent = 0;
            }
            self.start_threads(&mut state, &mut served);
            self.wake_brokers.notify_all();
        }
    }

    /// Starts a thread for each broker that has none. A thread connects only when it has a request to send.
    fn start_threads(self: &Arc<Self>, state: &mut ClusterState<T>, served: &mut BTreeSet<BrokerId>) {
        for broker in Vec::from_iter(state.leaders.brokers.keys().copied()) {
            if served.insert(broker)
                && let Err(error) = self.spawn("kafka-broker", move |context| context.serve(broker))
            {
                self.fail(state, error);
            }
        }
    }

    fn refresh(&self, topics: &BTreeSet<Arc<str>>, connection: &mut Connection) -> Result<(), ConnectionError> {
        let version = connection.version::<MetadataRequest>()?;
        let asked = topics.iter().map(|topic| MetadataRequestTopic::default().with_name(Some(topic_name(topic))));
        let request =
            MetadataRequest::default().with_topics(Some(asked.collect())).with_allow_auto_topic_creation(false);
        let reply = connection.call(&request, version)?;

        let answers: HashMap<_, _> =
            reply.topics.iter().filter_map(|answer| Some((answer.name.as_ref()?.as_str(), answer))).collect();
        let mut state = self.lock();
        state.leaders.set_brokers(&reply.brokers);
        for topic in topics {
            let answer = answers.get(&**topic).copied();
            state.leaders.update(topic, answer, version >= FIRST_VERSION_WITH_EPOCHS);
            match answer.and_then(|answer| answer.error_code.err()) {
                Some(ResponseError::TopicAuthorizationFailed) => self.fail(&mut state, self.denied(topic)),
                Some(error) => {
                    state.outages.note(format!("topic {topic}: the broker returned the error {error}; trying again"))
                }
                None => {}
            }
        }
        let is_leaderless = |partition: &&TopicPartition| {
            answers.get(&*partition.topic).is_some_and(|answer| answer.error_code.is_ok())
                && state.leaders.get(partition).is_none()
        };
        let leaderless = state.workload.partitions().find(is_leaderless).cloned();
        if let Some(partition) = leaderless {
            state.outages.note(format!("topic {partition} has no leader; trying again"));
        }
        Ok(())
    }

    /// Waits until a request is due and `ready_at` has passed. Returns `None` if the client has been closed or has
    /// failed.
    fn wait_until_due(
        &self,
        condition: &Condvar,
        ready_at: Instant,
        due_at: impl Fn(&ClusterState<T>) -> Option<Instant>,
    ) -> Option<StateGuard<'_, T>> {
        let mut state = self.lock();
        while !state.is_stopped() {
            let due_at = due_at(&state).map(|due_at| due_at.max(ready_at));
            let wait = due_at.map_or(IDLE_WAIT, |due_at| due_at.saturating_duration_since(Instant::now()));
            if wait.is_zero() {
                return Some(state);
            }
            state = wait_on(condition, state, wait);
        }
        None
    }

    fn note_lost_connection(&self, state: &mut ClusterState<T>, address: &BrokerAddress, error: &ConnectionError) {
        let reason = format!("{address}: {error}");
        if error.is_permanent() {
            self.fail(state, self.settings.error(T::ACTION, reason).with_kind(ErrorKind::Permanent));
        } else {
            state.outages.note(reason);
        }
    }
}

pub(super) fn wait_on<'a, T>(condition: &Condvar, state: StateGuard<'a, T>, timeout: Duration) -> StateGuard<'a, T> {
    condition.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0
}

/// Fails the client if its thread panics. Otherwise the owner would wait for that thread for ever.
struct FailOnPanic<T: Workload>(Arc<ClusterContext<T>>);

impl<T: Workload> Drop for FailOnPanic<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let error = self.0.settings.error(T::ACTION, "a thread of the native client has panicked");
            self.0.fail(&mut self.0.lock(), error.with_kind(ErrorKind::Permanent));
        }
    }
}
