//! A worker's I/O. It carries out the state machine's commands, and turns what happens into events.

use std::time::Duration;

use reschema_kafka::{
    self as kafka, Commit, DeliveryId, ErrorKind, Group, GroupEvent, OffsetRange, OutputBatch, Produce, RecordBatch,
    TopicPartition,
};

use super::monitor::FailureKind;
use super::state::{
    AssignedPartition, Command, Event, Halt, POSITIONS_DELIVERY, Processed, StateMachine, Wait, WorkerConfig,
    WorkerReport,
};
use super::target_group::TargetGroup;
use crate::Error;
use crate::positions::LogReader;

/// The longest that one step waits for records.
const POLL_TIMEOUT: Duration = Duration::from_millis(20);
/// The longest that one step waits for an acknowledgement, or for time to pass.
const SHORT_WAIT: Duration = Duration::from_millis(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// Everything outside a worker. In a run that is Kafka and the job's other threads, and the simulation has stand-ins
/// for both.
pub(super) trait Environment {
    type Consumer: Group;
    type Producer: Produce<Group = Self::Consumer>;
    type LogReader: LogReader;

    fn connect(&mut self) -> Result<Clients<Self>, kafka::Error>;

    /// The time since any fixed moment.
    fn now(&self) -> Duration;

    fn sleep(&self, time: Duration);

    /// The next event from the job's other threads, if there is one. It does not wait.
    fn next_event(&mut self) -> Option<Event>;

    /// The position at which a newly assigned partition begins, with the notes that its commits are to have.
    fn starting_position(
        &self,
        partition: &TopicPartition,
        commit: Option<&Commit>,
        range: OffsetRange,
    ) -> Result<Commit, Error>;

    /// Whether the job's limits on its rate forbid reading just now.
    fn is_throttled(&mut self) -> bool;

    /// Decides the batch's records before `end`, until one halts the partition. Returns the batches to send for them.
    fn process(&mut self, batch: &RecordBatch<'_>, end: i64, processed: &mut Processed) -> Vec<OutputBatch>;

    /// The partitions whose ranges are certain to hold no record.
    fn find_empty(&mut self, ranges: &[(TopicPartition, OffsetRange)]) -> Vec<TopicPartition>;

    fn report(&mut self, report: WorkerReport);
}

pub(super) struct Clients<E: Environment + ?Sized> {
    pub consumer: Consumer<E>,
    pub producer: E::Producer,
}

/// The worker's consumer, by the cluster that its group is in.
pub(super) enum Consumer<E: Environment + ?Sized> {
    Source(E::Consumer),
    Target(Box<TargetGroup<E::Consumer, E::LogReader>>),
}

pub(super) struct Worker<E: Environment> {
    state: StateMachine,
    environment: E,
    clients: Option<Clients<E>>,
    last_delivery: DeliveryId,
}

impl<E: Environment> Worker<E> {
    pub fn new(config: WorkerConfig, environment: E) -> Self {
        Self { state: StateMachine::new(config), environment, clients: None, last_delivery: DeliveryId::default() }
    }

    pub fn is_finished(&self) -> bool {
        self.state.is_finished()
    }

    /// Carries out one command, or waits a moment for something to happen.
    pub fn step(&mut self) {
        if let Some(command) = self.state.next_command() {
            if let Some(answer) = self.execute(command) {
                self.handle(answer);
            }
            return;
        }
        while let Some(event) = self.environment.next_event() {
            self.handle(event);
        }
        self.poll_producer(Duration::ZERO);
        if !self.state.has_commands() {
            let is_producer_full = self.clients.as_ref().is_some_and(|clients| clients.producer.is_full());
            self.handle(Event::Tick { is_producer_full });
        }
        if !self.state.has_commands() {
            match self.state.waits_for(self.environment.now()) {
                Wait::Records if self.environment.is_throttled() => self.environment.sleep(SHORT_WAIT),
                Wait::Records => self.poll_consumer(),
                Wait::Acknowledgements => self.poll_producer(SHORT_WAIT),
                Wait::Time => self.environment.sleep(SHORT_WAIT),
            }
        }
    }

    fn handle(&mut self, event: Event) {
        self.state.handle(event, self.environment.now());
    }

    fn poll_producer(&mut self, timeout: Duration) {
        match self.clients.as_mut().map(|clients| clients.producer.poll(timeout)) {
            Some(Ok(ids)) if !ids.is_empty() => self.handle(Event::Acknowledged(ids)),
            Some(Err(error)) => self.handle(Event::ProducerFailed(error)),
            _ => {}
        }
    }

    fn poll_consumer(&mut self) {
        let Self { state, environment, clients: Some(Clients { consumer, producer }), last_delivery } = self else {
            return;
        };
        let is_full = producer.is_full();
        let timeout = if state.has_deliveries_in_flight() { SHORT_WAIT } else { POLL_TIMEOUT };
        let event = match consumer.group().poll(timeout) {
            Ok(None) => return,
            Ok(Some(GroupEvent::Assigned(partitions))) => Event::Assigned(partitions),
            Ok(Some(GroupEvent::Revoked(partitions))) => Event::Revoked(partitions),
            Ok(Some(GroupEvent::Lost(partitions))) => Event::Lost(partitions),
            Ok(Some(GroupEvent::Gap { partition, what })) => Event::Gap { partition, what },
            Err(error) => Event::ConsumerFailed(error),
            Ok(Some(GroupEvent::Fetched(batches))) => {
                for batch in batches {
                    let (Some(end), Some(first)) = (state.readable_end(batch.partition()), batch.records().next())
                    else {
                        continue;
                    };
                    let mut processed = Processed::empty(batch.partition(), first.offset);
                    if is_full {
                        let why = "the target cluster is not acknowledging records".to_owned();
                        processed.halt = Some(Halt::Unavailable(FailureKind::Kafka, why));
                    } else if let output = environment.process(&batch, end, &mut processed)
                        && !output.is_empty()
                    {
                        last_delivery.0 += 1;
                        processed.delivery = Some(*last_delivery);
                        producer.send(*last_delivery, output);
                    }
                    state.handle(Event::Processed(processed.into()), environment.now());
                }
                return;
            }
        };
        state.handle(event, environment.now());
    }

    /// Returns the answer, if the command has one.
    fn execute(&mut self, command: Command) -> Option<Event> {
        match command {
            Command::Connect => {
                let connected = match self.environment.connect() {
                    Ok(clients) => {
                        self.clients = Some(clients);
                        Ok(())
                    }
                    Err(error) => Err(error),
                };
                Some(Event::Connected(connected))
            }
            Command::Disconnect { aborts_transaction } => {
                let mut clients = self.clients.take()?;
                if aborts_transaction {
                    clients.producer.abort_transaction();
                }
                None
            }
            Command::FindEmpty(ranges) => Some(Event::FoundEmpty(self.environment.find_empty(&ranges))),
            Command::Report(report) => {
                self.environment.report(report);
                None
            }
            command => self.clients.as_mut()?.execute(command, &self.environment),
        }
    }
}

impl<E: Environment> Clients<E> {
    fn execute(&mut self, command: Command, environment: &E) -> Option<Event> {
        let consumer = self.consumer.group();
        let producer = &mut self.producer;
        let failure = |result: Result<(), kafka::Error>| {
            result.err().map(|error| Event::ConsumerFailed(error.with_kind(ErrorKind::Permanent)))
        };
        match command {
            Command::Subscribe(topics) => failure(consumer.subscribe(&topics)),
            Command::Assign(starts) => failure(consumer.assign(&starts)),
            Command::Unassign(partitions) => failure(consumer.unassign(&partitions)),
            Command::Pause(partition) => failure(consumer.pause(&partition)),
            Command::Resume(partition, offset) => {
                consumer.resume(&partition, offset).is_err().then_some(Event::ResumeFailed(partition))
            }
            Command::LookUp { partitions, timeout } => {
                Some(Event::LookedUp(look_up(consumer, environment, partitions, timeout)))
            }
            Command::ReadOffsetRanges(partitions) => {
                let ranges = consumer.offset_ranges(&partitions, REQUEST_TIMEOUT).unwrap_or_default();
                Some(Event::OffsetRanges(partitions.into_iter().zip(ranges).collect()))
            }
            Command::ReadPositions => Some(Event::Positions(consumer.positions())),
            Command::CheckCommits(partitions) => {
                let vanished = consumer.committed(&partitions, REQUEST_TIMEOUT).map(|commits| {
                    let pairs = partitions.into_iter().zip(commits);
                    pairs.filter(|(_, commit)| commit.is_none()).map(|(partition, _)| partition).collect()
                });
                Some(Event::CommitsChecked(vanished))
            }
            Command::Commit(commits) => Some(Event::Committed(consumer.commit(&commits).map(|()| commits))),
            Command::WritePositions(commits) => {
                if let Consumer::Target(group) = &self.consumer {
                    producer.send(POSITIONS_DELIVERY, group.position_batches(&commits));
                }
                None
            }
            Command::CommitTransaction(commits) => {
                let committed = match &self.consumer {
                    Consumer::Source(member) => producer.commit_transaction(&commits, member),
                    Consumer::Target(group) => group.commit_transaction(producer, &commits),
                };
                Some(Event::Committed(committed.map(|()| commits)))
            }
            Command::Connect | Command::Disconnect { .. } | Command::FindEmpty(_) | Command::Report(_) => None,
        }
    }
}

impl<E: Environment> Consumer<E> {
    fn group(&self) -> &dyn Group {
        match self {
            Self::Source(member) => member,
            Self::Target(group) => &**group,
        }
    }
}

fn look_up(
    consumer: &dyn Group,
    environment: &impl Environment,
    partitions: Vec<TopicPartition>,
    timeout: Duration,
) -> Result<Vec<AssignedPartition>, kafka::Error> {
    let commits = consumer.committed(&partitions, timeout)?;
    let ranges = consumer.offset_ranges(&partitions, timeout)?;
    let mut found = Vec::new();
    for ((partition, commit), range) in partitions.into_iter().zip(commits).zip(ranges) {
        let start = environment.starting_position(&partition, commit.as_ref(), range);
        found.push(AssignedPartition { partition, commit, range, start });
    }
    Ok(found)
}
