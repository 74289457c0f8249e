//! Moving through a partition: batches, pauses, and offsets that hold no record.

use std::time::Duration;

use reschema_kafka::{OffsetRange, TopicPartition};

use super::ledger::{Flow, Position};
use super::session::{Ending, Session};
use super::{Command, Context, Halt, Processed, REFUSAL_PAUSE, Report};
use crate::Error;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How often every partition is looked at.
const REVIEW_INTERVAL: Duration = Duration::from_millis(50);
/// After so long without a batch, a partition that is short of its end is looked into.
const STALL: Duration = Duration::from_secs(2);

impl Session {
    pub fn on_processed(&mut self, processed: Processed, context: &mut Context<'_>) -> Result<(), Ending> {
        let Processed { partition, offsets, tally, notes, delivery, halt } = processed;
        let Some(position) = self.ledger.partitions.get_mut(&partition) else { return Ok(()) };
        // librdkafka pauses for a rebalance on its own thread, and may then resume at a record that was in hand.
        // Passing the record over would trust `next` with it; starting again from the commit can lose nothing.
        if offsets.start < position.next && context.config.is_transactional {
            let reason = format!("offset {} was read twice", offsets.start);
            return Err(Ending::Failed(context.config.source.error(format!("read {partition}"), reason)));
        }
        self.last_batch = context.now;
        position.move_to(offsets.end);
        position.notes.merge(notes);
        position.flow = Flow::Reading;
        if tally.read() > 0 && std::mem::take(&mut position.is_refused) {
            context.report(Report::RefusalEnded(partition.clone()));
        }
        if let Some(halt) = halt {
            context.send(Command::Pause(partition.clone()));
            hold(&partition, position, halt, context);
        }
        if tally.read() > 0 {
            self.ledger.add(&partition, offsets.start, tally, delivery);
        }
        Ok(())
    }

    pub fn on_prepared(&mut self, partition: &TopicPartition, result: Result<(), Halt>, context: &mut Context<'_>) {
        let Some(position) = self.ledger.partitions.get_mut(partition) else { return };
        match result {
            _ if position.flow != Flow::PausedUntilPrepared => {}
            Ok(()) => resume(partition, position, context),
            Err(halt) => hold(partition, position, halt, context),
        }
    }

    pub fn retry_resume(&mut self, partition: &TopicPartition, now: Duration) {
        if let Some(position) = self.ledger.partitions.get_mut(partition) {
            position.flow = Flow::PausedUntil(now);
        }
    }

    /// Resumes the partitions whose pause is over, and under `until_end` looks whether they have reached their ends.
    pub fn review_partitions(&mut self, context: &mut Context<'_>) {
        if context.now < self.next_review || self.leaving_since.is_some() {
            return;
        }
        self.next_review = context.now + REVIEW_INTERVAL;
        for (partition, position) in &mut self.ledger.partitions {
            if matches!(position.flow, Flow::PausedUntil(until) if until <= context.now) {
                resume(partition, position, context);
            }
        }
        if !context.config.is_transactional {
            self.report_tallies(context);
        }
        if context.config.ends.is_some() {
            self.approach_ends(context);
        }
    }

    fn approach_ends(&mut self, context: &mut Context<'_>) {
        let is_behind = |position: &Position| position.next < position.end && position.flow != Flow::PausedForGood;
        if !self.ledger.partitions.values().any(is_behind) {
            if !self.ledger.has_deliveries_in_flight() && !self.ledger.uncommitted().is_empty() {
                self.next_commit = context.now;
            }
        } else if context.now > self.last_batch + STALL {
            let mut ranges = Vec::new();
            for (partition, position) in &self.ledger.partitions {
                if is_behind(position) && !position.is_paused() {
                    ranges.push((partition.clone(), OffsetRange { start: position.next, end: position.end }));
                }
            }
            context.send(Command::FindEmpty(ranges));
        } else if context.now >= self.last_batch + REVIEW_INTERVAL {
            // With many topics this is too slow to do while records flow.
            context.send(Command::ReadPositions);
        }
    }

    /// Transaction markers and aborted records take offsets that no batch shows. The consumer's position passes them,
    /// and every record before it has been handled.
    pub fn pass_markers(&mut self, positions: Vec<(TopicPartition, i64)>) {
        for (partition, offset) in positions {
            if let Some(position) = self.ledger.partitions.get_mut(&partition)
                && position.flow == Flow::Reading
                && offset > position.next
            {
                position.move_to(offset);
            }
        }
    }

    /// Compaction can leave offsets without records before an end, and the consumer's position does not pass those.
    pub fn pass_empty_ends(&mut self, partitions: &[TopicPartition], now: Duration) {
        self.last_batch = now;
        for partition in partitions {
            if let Some(position) = self.ledger.partitions.get_mut(partition) {
                position.move_to(position.end);
            }
        }
    }
}

/// Decides how long a paused partition stays so.
fn hold(partition: &TopicPartition, position: &mut Position, halt: Halt, context: &mut Context<'_>) {
    position.flow = match halt {
        Halt::End => Flow::PausedForGood,
        Halt::Preparing => Flow::PausedUntilPrepared,
        Halt::Unavailable(trouble, why) => {
            context.report(Report::Outage(trouble, format!("{} waits: {why}", partition.topic)));
            Flow::PausedUntil(context.now + RETRY_PAUSE)
        }
        Halt::Refused(problems) => {
            position.is_refused = true;
            position.note_pause(problems.first().map_or("", |problem| problem.finding.message()));
            context.report(Report::Refused(partition.clone(), problems));
            if context.config.ends.is_some() {
                Flow::PausedForGood
            } else {
                Flow::PausedUntil(context.now + REFUSAL_PAUSE)
            }
        }
        Halt::Fatal(error) => {
            if let Error::BadRecord { reason, .. } = &error {
                position.note_pause(&format!("the job stopped at a bad record: {reason}"));
            }
            context.fail(error);
            Flow::PausedForGood
        }
    };
}

fn resume(partition: &TopicPartition, position: &mut Position, context: &mut Context<'_>) {
    position.flow = Flow::Starting;
    context.send(Command::Resume(partition.clone(), position.next));
}
