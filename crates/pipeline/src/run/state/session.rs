//! The state of one session, and the dispatch of events to its handlers.

use std::time::Duration;

use reschema_kafka::{self as kafka, Commit, ErrorKind, OffsetRange, TopicPartition};

use super::ledger::Ledger;
use super::{Command, Event, EventContext, POSITIONS_DELIVERY, Wait, WorkerReport};
use crate::Gap;
use crate::positions::find_gap;

/// How long a full producer is waited for before the consumer is polled again, so that it stays in its group.
const FULL_PRODUCER_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Session {
    pub ledger: Ledger,
    pub rebalance: Option<Rebalance>,
    /// Set once the session is to end as soon as all is committed.
    pub leaving_since: Option<Duration>,
    /// Set while a commit waits for the records in flight. It gives up on them at this time.
    pub drain_by: Option<Duration>,
    /// The positions that a transaction has written, until they are acknowledged.
    pub written_positions: Option<Vec<(TopicPartition, Commit)>>,
    pub next_commit: Duration,
    pub next_review: Duration,
    pub last_batch: Duration,
    pub has_committed_records: bool,
    /// The time since which the producer has been full without any acknowledgement.
    full_since: Option<Duration>,
}

/// A rebalance that is waiting for this member's answer.
pub(super) enum Rebalance {
    Assigning { partitions: Vec<TopicPartition>, since: Duration, retry_at: Duration },
    Revoking(Vec<TopicPartition>),
}

/// Why a session ends.
pub(super) enum Ending {
    /// The session has committed everything that it did.
    Left,
    /// The session is given up, and its uncommitted work will be repeated.
    Abandoned,
    /// A client has failed, and the uncommitted work will be repeated.
    Failed(kafka::Error),
}

impl Session {
    pub fn new(now: Duration) -> Self {
        Self {
            ledger: Ledger::default(),
            rebalance: None,
            leaving_since: None,
            drain_by: None,
            written_positions: None,
            next_commit: now,
            next_review: now,
            last_batch: now,
            has_committed_records: false,
            full_since: None,
        }
    }

    pub fn handle(&mut self, event: Event, context: &mut EventContext<'_>) -> Result<(), Ending> {
        match event {
            Event::Tick { is_producer_full } => self.on_tick(is_producer_full, context)?,
            Event::ProducerOutdated => self.leave(context.now),
            Event::TargetDeleted => return Err(Ending::Abandoned),
            Event::Prepared(partition, result) => self.on_prepared(&partition, result, context),

            Event::Assigned(partitions) => self.on_assigned(partitions, context),
            Event::Revoked(partitions) => self.on_revoked(partitions, context),
            Event::Lost(partitions) => self.on_lost(partitions, context)?,
            Event::Gap { partition, what } => self.abandon_partitions(&[partition], what, context)?,
            Event::Processed(processed) => self.on_processed(*processed, context)?,
            Event::Acknowledged(ids) => {
                self.full_since = None;
                for id in &ids {
                    self.ledger.acknowledge(*id);
                }
                // These may have been the last records of the run.
                if context.config.ends.is_some() && !self.ledger.has_deliveries_in_flight() {
                    self.next_review = context.now;
                }
                if ids.contains(&POSITIONS_DELIVERY) {
                    self.on_positions_written(context);
                }
            }
            Event::ConsumerFailed(error) => self.on_consumer_failed(error, context),
            Event::ProducerFailed(error) => return Err(Ending::Failed(error)),

            Event::LookedUp(result) => self.on_looked_up(result, context),
            Event::OffsetRanges(ranges) => self.find_out_of_range_gap(ranges, context),
            Event::Positions(positions) => self.skip_markers(positions),
            Event::FoundEmpty(partitions) => self.skip_empty_ends(&partitions, context.now),
            Event::ResumeFailed(partition) => self.retry_resume(&partition, context.now),
            Event::CommitsChecked(result) => self.on_commits_checked(result, context)?,
            Event::Committed(result) => self.on_committed(result, context)?,
            Event::Stop | Event::Subscription(_) | Event::Connected(_) => {}
        }
        Ok(())
    }

    pub fn waits_for(&self, now: Duration) -> Wait {
        let waits_for_room = self.full_since.is_some_and(|since| now < since + FULL_PRODUCER_PATIENCE);
        if self.drain_by.is_some() || waits_for_room { Wait::Acknowledgements } else { Wait::Records }
    }

    pub fn readable_end(&self, partition: &TopicPartition) -> Option<i64> {
        let position = self.ledger.partitions.get(partition)?;
        (self.leaving_since.is_none() && !position.is_paused()).then_some(position.end)
    }

    /// Stops taking records. The session ends once everything is committed.
    pub fn leave(&mut self, now: Duration) {
        if self.leaving_since.is_none() {
            self.leaving_since = Some(now);
            self.next_commit = now;
        }
    }

    pub fn end(mut self, context: &mut EventContext<'_>) {
        if !context.config.is_transactional {
            self.report_tallies(context);
        }
        let partitions: Vec<_> = self.ledger.partitions.keys().cloned().collect();
        self.give_up(&partitions, context);
    }

    /// Removes partitions from the ledger and ends their refusals, as the next owner finds those out for itself. A run
    /// that is ending keeps the refusals for its summary.
    pub fn give_up(&mut self, partitions: &[TopicPartition], context: &mut EventContext<'_>) {
        for partition in partitions {
            let was_refused = self.ledger.remove(partition).is_some_and(|position| position.is_refused);
            if was_refused && context.config.ends.is_none() && !*context.is_stopping {
                context.report(WorkerReport::RefusalEnded(partition.clone()));
            }
        }
    }

    /// Drops partitions whose positions are no longer valid, and so must not be committed. If the job may skip gaps,
    /// the next session starts them from their commits.
    pub fn abandon_partitions(
        &mut self,
        partitions: &[TopicPartition],
        what: String,
        context: &mut EventContext<'_>,
    ) -> Result<(), Ending> {
        let Some(first) = partitions.first() else { return Ok(()) };
        context.on_gap(Gap { topic: first.topic.to_string(), what });
        if context.config.is_transactional {
            return Err(Ending::Abandoned);
        }
        self.give_up(partitions, context);
        self.leave(context.now);
        Ok(())
    }

    pub fn report_tallies(&mut self, context: &mut EventContext<'_>) {
        for (topic, tally) in self.ledger.take_tallies() {
            context.report(WorkerReport::Counted(topic.to_string(), tally));
        }
    }

    fn on_tick(&mut self, is_producer_full: bool, context: &mut EventContext<'_>) -> Result<(), Ending> {
        self.full_since = if is_producer_full { self.full_since.or(Some(context.now)) } else { None };
        if *context.is_stopping {
            self.leave(context.now);
        }
        if self.written_positions.is_some() {
            return self.await_positions(context);
        }
        if self.follow_assignment(context) {
            return Ok(());
        }
        self.review_partitions(context);
        self.commit_if_due(context)
    }

    fn on_consumer_failed(&mut self, error: kafka::Error, context: &mut EventContext<'_>) {
        if self.leaving_since.is_some() {
            return;
        }
        self.leave(context.now);
        if error.kind == ErrorKind::OffsetOutOfRange {
            // The consumer's error does not name the partition.
            context.send(Command::ReadOffsetRanges(self.ledger.partitions.keys().cloned().collect()));
        } else {
            context.fail(error);
        }
    }

    /// Finds the partition whose offset was out of range. If the job may skip gaps, the next session finds the gap
    /// again and starts after it.
    fn find_out_of_range_gap(&self, ranges: Vec<(TopicPartition, OffsetRange)>, context: &mut EventContext<'_>) {
        let gap = ranges
            .into_iter()
            .find_map(|(partition, range)| find_gap(&partition, self.ledger.partitions.get(&partition)?.next, range));
        match gap {
            Some(_) if context.config.skips_gaps => {}
            Some(gap) => context.on_gap(gap),
            None => {
                let reason = "an offset is out of range; a partition's log may have been truncated";
                context.fail(context.config.source.error("continue reading", reason));
            }
        }
    }
}
