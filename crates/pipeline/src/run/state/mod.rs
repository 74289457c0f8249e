//! What a worker does, as a state machine: events go in, and commands come out. It does no I/O and reads no clock.
//!
//! A worker lives in *sessions*. Each has its own producer and its own place in the group, and starts from the
//! group's commits. A failed delivery or transaction ends the session, so there is one way to recover, whatever the
//! fault.
//!
//! The worker carries out all commands in order, and answers each, before it polls a client again.

mod commit;
mod flow;
mod ledger;
mod messages;
mod rebalance;
mod session;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use reschema_kafka::{self as kafka, ErrorKind, TopicPartition};

pub(super) use self::messages::{
    AssignedPartition, Command, Event, Halt, POSITIONS_DELIVERY, Processed, Wait, WorkerReport,
};
use self::session::{Ending, Session};
use super::monitor::FailureKind;

/// How long a topic whose schema or target was refused waits before it is tried again.
pub(super) const REFUSAL_PAUSE: Duration = Duration::from_secs(15);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// After this many failed sessions in a row with no record committed, the fault is treated as permanent.
const MAX_FAILED_SESSIONS: u32 = 20;

#[derive(Clone)]
pub(super) struct WorkerConfig {
    pub is_transactional: bool,
    /// Whether a transaction writes its positions to the target's positions topic.
    pub writes_positions: bool,
    pub commit_interval: Duration,
    pub skips_gaps: bool,
    /// Under `until_end`, where each partition ends.
    pub ends: Option<Arc<BTreeMap<TopicPartition, i64>>>,
    /// The settings of both clusters, which errors take the servers' addresses from.
    pub source: kafka::ClientSettings,
    pub target: kafka::ClientSettings,
}

pub(super) struct StateMachine {
    config: WorkerConfig,
    topics: BTreeMap<String, i32>,
    session: Option<Session>,
    /// When the next session may begin.
    reconnect_at: Duration,
    failed_sessions: u32,
    is_stopping: bool,
    commands: VecDeque<Command>,
}

/// What a session works with while it handles one event.
struct EventContext<'a> {
    config: &'a WorkerConfig,
    now: Duration,
    commands: &'a mut VecDeque<Command>,
    is_stopping: &'a mut bool,
}

impl StateMachine {
    pub fn new(config: WorkerConfig) -> Self {
        Self {
            config,
            topics: BTreeMap::new(),
            session: None,
            reconnect_at: Duration::ZERO,
            failed_sessions: 0,
            is_stopping: false,
            commands: VecDeque::new(),
        }
    }

    /// `now` is the time since any fixed moment.
    pub fn handle(&mut self, event: Event, now: Duration) {
        match event {
            Event::Stop => self.is_stopping = true,
            Event::Subscription(topics) => {
                self.topics = topics;
                if self.session.is_some() {
                    self.commands.push_back(Command::Subscribe(self.topics.clone()));
                }
            }
            Event::Connected(result) => self.on_connected(result, now),
            Event::Tick { .. } if self.session.is_none() => {
                if !self.is_stopping && now >= self.reconnect_at {
                    self.commands.push_back(Command::Connect);
                }
            }
            event => {
                let Self { config, session: Some(session), commands, is_stopping, .. } = self else { return };
                if let Err(ending) = session.handle(event, &mut EventContext { config, now, commands, is_stopping }) {
                    self.end_session(ending, now);
                }
            }
        }
    }

    pub fn next_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    pub fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        self.is_stopping && self.session.is_none() && self.commands.is_empty()
    }

    pub fn waits_for(&self, now: Duration) -> Wait {
        self.session.as_ref().map_or(Wait::Time, |session| session.waits_for(now))
    }

    pub fn has_deliveries_in_flight(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.ledger.has_deliveries_in_flight())
    }

    /// The offset before which records of this partition are to be processed. `None` means that the batch must be
    /// ignored, which loses nothing, as it will be fetched again.
    pub fn readable_end(&self, partition: &TopicPartition) -> Option<i64> {
        if self.is_stopping { None } else { self.session.as_ref()?.readable_end(partition) }
    }

    fn on_connected(&mut self, result: Result<(), kafka::Error>, now: Duration) {
        match result {
            Ok(()) => {
                self.session = Some(Session::new(now));
                if !self.topics.is_empty() {
                    self.commands.push_back(Command::Subscribe(self.topics.clone()));
                }
            }
            Err(error) if error.is_permanent() => self.context(now).fail(error),
            Err(error) => {
                self.reconnect_at = now + RECONNECT_PAUSE;
                self.context(now).report(WorkerReport::Outage(FailureKind::Kafka, format!("will try again: {error}")));
            }
        }
    }

    fn end_session(&mut self, ending: Ending, now: Duration) {
        let Some(session) = self.session.take() else { return };
        self.failed_sessions = match ending {
            Ending::Failed(_) if !session.has_committed_records => self.failed_sessions + 1,
            _ => 0,
        };
        let is_hopeless = self.failed_sessions > MAX_FAILED_SESSIONS;
        self.reconnect_at = if matches!(ending, Ending::Failed(_)) { now + RECONNECT_PAUSE } else { now };

        let context = &mut self.context(now);
        let aborts_transaction = context.config.is_transactional && !matches!(ending, Ending::Left);
        match ending {
            // A stop that meets a rebalance is not a failure: the group continues from the last commit, as it would
            // anyway.
            Ending::Failed(mut error)
                if error.is_permanent()
                    || is_hopeless
                    || *context.is_stopping && error.kind != ErrorKind::Rebalance =>
            {
                error.reason += ". Nothing after the last acknowledged batch was committed";
                context.fail(error);
            }
            Ending::Failed(error) => context.report(WorkerReport::Setback(
                FailureKind::Delivery,
                format!("going back to the last committed offsets: {error}"),
            )),
            Ending::Left | Ending::Abandoned => {}
        }
        session.end(context);
        context.send(Command::Disconnect { aborts_transaction });
    }

    fn context(&mut self, now: Duration) -> EventContext<'_> {
        EventContext { config: &self.config, now, commands: &mut self.commands, is_stopping: &mut self.is_stopping }
    }
}

impl EventContext<'_> {
    fn send(&mut self, command: Command) {
        self.commands.push_back(command);
    }

    fn report(&mut self, report: WorkerReport) {
        self.send(Command::Report(report));
    }

    /// Stops the job. The records processed before the failure are still committed.
    fn fail(&mut self, error: impl Into<crate::Error>) {
        *self.is_stopping = true;
        self.report(WorkerReport::Failed(error.into()));
    }

    /// Stops the job, unless it may skip gaps.
    fn on_gap(&mut self, gap: crate::Gap) {
        if self.config.skips_gaps {
            self.report(WorkerReport::GapSkipped(gap))
        } else {
            self.fail(crate::Error::Gap(gap))
        }
    }
}
