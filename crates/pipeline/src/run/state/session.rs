//! One session: what it knows, and which part of it each event goes to.

use std::time::Duration;

use reschema_kafka::{self as kafka, Commit, ErrorKind, OffsetRange, TopicPartition};

use super::ledger::Ledger;
use super::{Command, Context, Event, POSITIONS_DELIVERY, Report, Wait};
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
    /// Since when the producer has been full and has acknowledged nothing.
    full_since: Option<Duration>,
}

/// A rebalance that is waiting for this member's answer.
pub(super) enum Rebalance {
    Assigning { partitions: Vec<TopicPartition>, since: Duration, retry_at: Duration },
    Revoking(Vec<TopicPartition>),
}

/// Why a session ends.
pub(super) enum Ending {
    /// All that it has done is committed.
    Left,
    /// What is not committed will be done again.
    Abandoned,
    /// Likewise, after a fault.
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

    pub fn handle(&mut self, event: Event, context: &mut Context<'_>) -> Result<(), Ending> {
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
                ids.iter().for_each(|id| self.ledger.acknowledge(*id));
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
            Event::OffsetRanges(ranges) => self.name_gap(ranges, context),
            Event::Positions(positions) => self.pass_markers(positions),
            Event::FoundEmpty(partitions) => self.pass_empty_ends(&partitions, context.now),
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

    /// Takes no more records, and ends once all is committed.
    pub fn leave(&mut self, now: Duration) {
        if self.leaving_since.is_none() {
            self.leaving_since = Some(now);
            self.next_commit = now;
        }
    }

    pub fn end(mut self, context: &mut Context<'_>) {
        if !context.config.is_transactional {
            self.report_tallies(context);
        }
        let partitions: Vec<_> = self.ledger.partitions.keys().cloned().collect();
        self.give_up(&partitions, context);
    }

    /// The next owner finds out for itself whether a partition is refused. A run that is ending keeps what it knows.
    pub fn give_up(&mut self, partitions: &[TopicPartition], context: &mut Context<'_>) {
        for partition in partitions {
            let was_refused = self.ledger.remove(partition).is_some_and(|position| position.is_refused);
            if was_refused && context.config.ends.is_none() && !*context.is_stopping {
                context.report(Report::RefusalEnded(partition.clone()));
            }
        }
    }

    /// For partitions whose positions no longer mean anything, and so must not be committed. The next session, if the
    /// job may skip gaps, starts them from their commits.
    pub fn abandon_partitions(
        &mut self,
        partitions: &[TopicPartition],
        what: String,
        context: &mut Context<'_>,
    ) -> Result<(), Ending> {
        let Some(first) = partitions.first() else { return Ok(()) };
        context.meet_gap(Gap { topic: first.topic.to_string(), what });
        if context.config.is_transactional {
            return Err(Ending::Abandoned);
        }
        self.give_up(partitions, context);
        self.leave(context.now);
        Ok(())
    }

    pub fn report_tallies(&mut self, context: &mut Context<'_>) {
        for (topic, tally) in self.ledger.take_tallies() {
            context.report(Report::Counted(topic.to_string(), tally));
        }
    }

    fn on_tick(&mut self, is_producer_full: bool, context: &mut Context<'_>) -> Result<(), Ending> {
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

    fn on_consumer_failed(&mut self, error: kafka::Error, context: &mut Context<'_>) {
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

    /// If the gap may be skipped, the next session finds it again and starts after it.
    fn name_gap(&self, ranges: Vec<(TopicPartition, OffsetRange)>, context: &mut Context<'_>) {
        let gap = ranges
            .into_iter()
            .find_map(|(partition, range)| find_gap(&partition, self.ledger.partitions.get(&partition)?.next, range));
        match gap {
            Some(_) if context.config.skips_gaps => {}
            Some(gap) => context.meet_gap(gap),
            None => {
                let reason = "an offset is out of range, as when a log is truncated";
                context.fail(context.config.source.error("go on reading", reason));
            }
        }
    }
}
