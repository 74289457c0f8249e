//! Moving through a partition: batches, pauses, and offsets that hold no record.

use std::time::Duration;

use reschema_kafka::{OffsetRange, TopicPartition};

use super::ledger::{Flow, PartitionPosition};
use super::session::{Ending, Session};
use super::{Command, EventContext, Halt, Processed, REFUSAL_PAUSE, WorkerReport};
use crate::Error;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How often every partition is looked at.
const REVIEW_INTERVAL: Duration = Duration::from_millis(50);
/// After this long without a batch, the worker checks whether any record is left before a partition's end.
const STALL: Duration = Duration::from_secs(2);

impl Session {
    pub fn on_processed(&mut self, processed: Processed, context: &mut EventContext<'_>) -> Result<(), Ending> {
        let Processed { partition, offsets, tally, notes, delivery, halt } = processed;
        let Some(position) = self.ledger.partitions.get_mut(&partition) else { return Ok(()) };
        // librdkafka pauses for a rebalance on its own thread, and may then resume at a record that was already
        // handled. Skipping that record would rely on `next` being right, whereas starting again from the commit can
        // lose nothing.
        if offsets.start < position.next && context.config.is_transactional {
            let reason = format!("offset {} was read twice", offsets.start);
            return Err(Ending::Failed(context.config.source.error(format!("read {partition}"), reason)));
        }
        self.last_batch = context.now;
        position.move_to(offsets.end);
        position.notes.merge(notes);
        position.flow = Flow::Reading;
        if tally.read() > 0 && std::mem::take(&mut position.is_refused) {
            context.report(WorkerReport::RefusalEnded(partition.clone()));
        }
        if let Some(halt) = halt {
            context.send(Command::Pause(partition.clone()));
            pause(&partition, position, halt, context);
        }
        if tally.read() > 0 {
            self.ledger.add(&partition, offsets.start, tally, delivery);
        }
        Ok(())
    }

    pub fn on_prepared(
        &mut self,
        partition: &TopicPartition,
        result: Result<(), Halt>,
        context: &mut EventContext<'_>,
    ) {
        let Some(position) = self.ledger.partitions.get_mut(partition) else { return };
        match result {
            _ if position.flow != Flow::PausedUntilPrepared => {}
            Ok(()) => resume(partition, position, context),
            Err(halt) => pause(partition, position, halt, context),
        }
    }

    pub fn retry_resume(&mut self, partition: &TopicPartition, now: Duration) {
        if let Some(position) = self.ledger.partitions.get_mut(partition) {
            position.flow = Flow::PausedUntil(now);
        }
    }

    /// Resumes the partitions whose pause is over, and under `until_end` looks whether they have reached their ends.
    pub fn review_partitions(&mut self, context: &mut EventContext<'_>) {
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

    fn approach_ends(&mut self, context: &mut EventContext<'_>) {
        let is_behind =
            |position: &PartitionPosition| position.next < position.end && position.flow != Flow::PausedPermanently;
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

    /// Moves past transaction markers and aborted records, whose offsets appear in no batch. The consumer's position
    /// passes them, and every record before that position has been handled.
    pub fn skip_markers(&mut self, positions: Vec<(TopicPartition, i64)>) {
        for (partition, offset) in positions {
            if let Some(position) = self.ledger.partitions.get_mut(&partition)
                && position.flow == Flow::Reading
                && offset > position.next
            {
                position.move_to(offset);
            }
        }
    }

    /// Moves partitions that have no record left to their ends. Compaction can leave empty offsets before an end, and
    /// the consumer's position does not pass those.
    pub fn skip_empty_ends(&mut self, partitions: &[TopicPartition], now: Duration) {
        self.last_batch = now;
        for partition in partitions {
            if let Some(position) = self.ledger.partitions.get_mut(partition) {
                position.move_to(position.end);
            }
        }
    }
}

/// Reports why a partition has halted, and decides how long it stays paused.
fn pause(partition: &TopicPartition, position: &mut PartitionPosition, halt: Halt, context: &mut EventContext<'_>) {
    position.flow = match halt {
        Halt::End => Flow::PausedPermanently,
        Halt::Preparing => Flow::PausedUntilPrepared,
        Halt::Unavailable(kind, why) => {
            context.report(WorkerReport::Outage(kind, format!("topic {} is waiting: {why}", partition.topic)));
            Flow::PausedUntil(context.now + RETRY_PAUSE)
        }
        Halt::Refused(problems) => {
            position.is_refused = true;
            position.note_pause(problems.first().map_or("", |problem| problem.finding.message()));
            context.report(WorkerReport::Refused(partition.clone(), problems));
            if context.config.ends.is_some() {
                Flow::PausedPermanently
            } else {
                Flow::PausedUntil(context.now + REFUSAL_PAUSE)
            }
        }
        Halt::Fatal(error) => {
            if let Error::BadRecord { reason, .. } = &error {
                position.note_pause(&format!("the job stopped at a bad record: {reason}"));
            }
            context.fail(error);
            Flow::PausedPermanently
        }
    };
}

fn resume(partition: &TopicPartition, position: &mut PartitionPosition, context: &mut EventContext<'_>) {
    position.flow = Flow::Starting;
    context.send(Command::Resume(partition.clone(), position.next));
}
