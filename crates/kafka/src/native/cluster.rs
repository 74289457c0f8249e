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

use super::Options;
use super::leaders::{BrokerId, Leaders};
use super::net::{Address, Connection, ConnectionError, Dialer, Link, topic_name};
use super::trouble::TroubleLog;
use crate::{ClientSettings, Error, ErrorKind, TopicPartition};

/// A thread that has nothing to do looks again after so long, even if nobody has woken it.
const IDLE_WAIT: Duration = Duration::from_secs(1);
/// Brokers take turns at giving metadata, as one that is cut off from the others goes on naming the old leaders.
const QUESTIONS_FOR_EACH_BROKER: usize = 10;
/// Earlier versions of Metadata have no leader epochs, or wrong ones during a reassignment.
const FIRST_VERSION_WITH_EPOCHS: i16 = 9;

/// What a client sends and receives.
pub(super) trait Traffic: Send + Sized + 'static {
    /// For errors: what the client does, and the right that it needs for that.
    const ACTION: &str;
    const RIGHT: &str;

    /// The partitions whose leaders it needs now.
    fn partitions(&self) -> impl Iterator<Item = &TopicPartition>;

    /// When it has a request for this broker, as far as is known.
    fn due_at(&self, broker: BrokerId, leaders: &Leaders, options: &Options) -> Option<Instant>;

    /// Makes one request, and takes in its reply.
    fn exchange(shared: &Shared<Self>, broker: BrokerId, connection: &mut Connection) -> Result<(), ConnectionError>;
}

pub(super) struct Cluster<T>(Arc<Shared<T>>);

pub(super) struct Shared<T> {
    pub settings: ClientSettings,
    pub options: Options,
    dialer: Dialer,
    state: Mutex<State<T>>,
    /// The owner waits on this, the brokers' threads on `work`, and the thread that finds leaders on `doubts`.
    pub news: Condvar,
    pub work: Condvar,
    pub doubts: Condvar,
}

pub(super) struct State<T> {
    pub traffic: T,
    pub leaders: Leaders,
    pub trouble: TroubleLog,
    /// Nothing is sent after this.
    pub failure: Option<Error>,
    /// The end of the longest wait that a broker's quota has asked for.
    pub throttled_until: Instant,
    is_closed: bool,
}

pub(super) type Guard<'a, T> = MutexGuard<'a, State<T>>;

impl<T: Traffic> Cluster<T> {
    pub fn start(settings: &ClientSettings, options: Options, traffic: T) -> Result<Self, Error> {
        let state = State {
            traffic,
            leaders: Leaders::default(),
            trouble: TroubleLog::default(),
            failure: None,
            throttled_until: Instant::now(),
            is_closed: false,
        };
        let shared = Arc::new(Shared {
            settings: settings.clone(),
            dialer: Dialer::new(settings, &options)?,
            options,
            state: Mutex::new(state),
            news: Condvar::new(),
            work: Condvar::new(),
            doubts: Condvar::new(),
        });
        shared.spawn("kafka-metadata", Shared::find_leaders)?;
        Ok(Self(shared))
    }
}

impl<T> Deref for Cluster<T> {
    type Target = Shared<T>;

    fn deref(&self) -> &Shared<T> {
        &self.0
    }
}

impl<T> Drop for Cluster<T> {
    fn drop(&mut self) {
        self.lock().is_closed = true;
        self.wake_all();
    }
}

impl<T> State<T> {
    pub fn is_over(&self) -> bool {
        self.is_closed || self.failure.is_some()
    }
}

impl<T> Shared<T> {
    pub fn lock(&self) -> Guard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first failure is the cause.
    pub fn fail(&self, state: &mut State<T>, error: Error) {
        state.failure.get_or_insert(error);
        self.wake_all();
    }

    /// For an error that the next leader, or the next try, may not give.
    pub fn retry(&self, state: &mut State<T>, partition: &TopicPartition, error: ResponseError) {
        state.leaders.doubt(partition);
        state.trouble.note(format!("topic {partition}: the broker answers {error}; trying again"));
        self.doubts.notify_one();
    }

    fn wake_all(&self) {
        for condition in [&self.news, &self.work, &self.doubts] {
            condition.notify_all();
        }
    }
}

impl<T: Traffic> Shared<T> {
    pub fn denied(&self, topic: &str) -> Error {
        self.settings.denied(T::ACTION, T::RIGHT, &format!("topic {topic}"))
    }

    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> Result<(), Error> {
        let watch = FailOnPanic(self.clone());
        let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(move || work(&watch.0));
        spawned.map(drop).map_err(|error| self.settings.error("start a thread", error))
    }

    /// A broker's thread.
    fn serve(&self, broker: BrokerId) {
        let mut link = Link::new(&self.dialer);
        loop {
            let due_at = |state: &State<T>| state.traffic.due_at(broker, &state.leaders, &self.options);
            let Some(state) = self.await_turn(&self.work, link.ready_at(), due_at) else { return };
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
                    state.leaders.doubt_broker(broker);
                    self.note_lost_connection(&mut state, &address, &error);
                    self.doubts.notify_one();
                }
            }
        }
    }

    /// The thread that asks for metadata. It also starts the brokers' threads.
    fn find_leaders(self: &Arc<Self>) {
        let (mut link, started) = (Link::new(&self.dialer), Instant::now());
        let mut served = BTreeSet::new();
        // A server that is away must not hold up every new client.
        let mut turn = fastrand::usize(..self.options.bootstrap.len().max(1));
        let mut questions = 0;
        let refresh_at = |state: &State<T>, partition: &TopicPartition| {
            state.leaders.refresh_at(partition, &self.options).unwrap_or(started)
        };
        loop {
            let due_at = |state: &State<T>| state.traffic.partitions().map(|each| refresh_at(state, each)).min();
            let Some(state) = self.await_turn(&self.doubts, link.ready_at(), due_at) else { return };
            let now = Instant::now();
            let due = state.traffic.partitions().filter(|partition| refresh_at(&state, partition) <= now);
            let topics: BTreeSet<_> = due.map(|partition| partition.topic.clone()).collect();
            let candidates: Vec<_> = self.options.bootstrap.iter().chain(&state.leaders.live_brokers).collect();
            let Some(address) = candidates.get(turn % candidates.len().max(1)).copied().cloned() else { return };
            drop(state);

            let result = link.exchange(&address, |connection| self.refresh(&topics, connection));
            let mut state = self.lock();
            if let Err(error) = &result {
                self.note_lost_connection(&mut state, &address, error);
            }
            questions += 1;
            if result.is_err() || questions == QUESTIONS_FOR_EACH_BROKER {
                (turn, questions) = (turn + 1, 0);
            }
            self.start_threads(&mut state, &mut served);
            self.work.notify_all();
        }
    }

    /// A thread connects only when it has a request.
    fn start_threads(self: &Arc<Self>, state: &mut State<T>, served: &mut BTreeSet<BrokerId>) {
        for broker in Vec::from_iter(state.leaders.brokers.keys().copied()) {
            if served.insert(broker)
                && let Err(error) = self.spawn("kafka-broker", move |shared| shared.serve(broker))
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
        let reply = connection.call(&request, version, 0)?;
        connection.throttle(reply.throttle_time_ms);

        let answers: HashMap<_, _> =
            reply.topics.iter().filter_map(|answer| Some((answer.name.as_ref()?.as_str(), answer))).collect();
        let mut state = self.lock();
        state.leaders.set_brokers(&reply.brokers);
        for topic in topics {
            let answer = answers.get(&**topic).copied();
            state.leaders.update(topic, answer, version >= FIRST_VERSION_WITH_EPOCHS);
            match answer.and_then(|answer| answer.error_code.err()) {
                Some(ResponseError::TopicAuthorizationFailed) => self.fail(&mut state, self.denied(topic)),
                Some(error) => state.trouble.note(format!("topic {topic}: the broker answers {error}; trying again")),
                None => {}
            }
        }
        let is_leaderless = |partition: &&TopicPartition| {
            answers.get(&*partition.topic).is_some_and(|answer| answer.error_code.is_ok())
                && state.leaders.get(partition).is_none()
        };
        let leaderless = state.traffic.partitions().find(is_leaderless).cloned();
        if let Some(partition) = leaderless {
            state.trouble.note(format!("topic {partition} has no leader; trying again"));
        }
        Ok(())
    }

    /// Waits until a request is due, and `ready_at` has passed. `None` if no more are to be sent.
    fn await_turn(
        &self,
        condition: &Condvar,
        ready_at: Instant,
        due_at: impl Fn(&State<T>) -> Option<Instant>,
    ) -> Option<Guard<'_, T>> {
        let mut state = self.lock();
        while !state.is_over() {
            let due_at = due_at(&state).map(|due_at| due_at.max(ready_at));
            let wait = due_at.map_or(IDLE_WAIT, |due_at| due_at.saturating_duration_since(Instant::now()));
            if wait.is_zero() {
                return Some(state);
            }
            state = wait_on(condition, state, wait);
        }
        None
    }

    fn note_lost_connection(&self, state: &mut State<T>, address: &Address, error: &ConnectionError) {
        let reason = format!("{address}: {error}");
        if error.is_permanent() {
            self.fail(state, self.settings.error(T::ACTION, reason).with_kind(ErrorKind::Permanent));
        } else {
            state.trouble.note(reason);
        }
    }
}

pub(super) fn wait_on<'a, T>(condition: &Condvar, state: Guard<'a, T>, timeout: Duration) -> Guard<'a, T> {
    condition.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0
}

/// Without this, the owner would wait for ever for a thread that has died.
struct FailOnPanic<T: Traffic>(Arc<Shared<T>>);

impl<T: Traffic> Drop for FailOnPanic<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let error = self.0.settings.error(T::ACTION, "a thread of the native client has panicked");
            self.0.fail(&mut self.0.lock(), error.with_kind(ErrorKind::Permanent));
        }
    }
}
