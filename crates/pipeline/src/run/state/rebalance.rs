//! Taking partitions, and giving them up.

use std::time::Duration;

use reschema_kafka::{self as kafka, ErrorKind, TopicPartition};

use super::ledger::PartitionPosition;
use super::session::{Ending, Rebalance, Session};
use super::{AssignedPartition, Command, EventContext, WorkerReport};
use crate::positions::find_gap;
use crate::run::monitor::FailureKind;

/// How long a member tries to learn where its new partitions start. The group's next rebalance waits for it meanwhile.
/// It is longer than a transaction, as an open one hides the commits.
const LOOKUP_LIMIT: Duration = Duration::from_secs(25);
/// The first try is short, so that a stop need not wait long for it. Later ones allow for a slow cluster.
const FIRST_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
const LOOKUP_PAUSE: Duration = Duration::from_millis(250);

impl Session {
    pub fn on_assigned(&mut self, partitions: Vec<TopicPartition>, context: &EventContext<'_>) {
        self.rebalance = Some(Rebalance::Assigning { partitions, since: context.now, retry_at: context.now });
    }

    /// Takes the next step of an assignment that has not been answered yet. Returns whether there was a step to take.
    pub fn follow_assignment(&mut self, context: &mut EventContext<'_>) -> bool {
        let Some(Rebalance::Assigning { partitions, since, retry_at }) = &self.rebalance else { return false };
        if self.leaving_since.is_some() {
            // The protocol needs an answer even from a member that is about to leave.
            context.send(Command::Assign(Vec::new()));
            self.rebalance = None;
        } else if context.now >= *retry_at {
            let timeout = FIRST_LOOKUP_TIMEOUT + (context.now - *since) / 2;
            context.send(Command::LookUp { partitions: partitions.clone(), timeout });
        } else {
            return false;
        }
        true
    }

    pub fn on_looked_up(
        &mut self,
        result: Result<Vec<AssignedPartition>, kafka::Error>,
        context: &mut EventContext<'_>,
    ) {
        let Some(Rebalance::Assigning { since, retry_at, .. }) = &mut self.rebalance else { return };
        match result {
            Ok(found) => self.start_reading(found, context),
            Err(error) if error.is_permanent() => context.fail(error),
            Err(error) if context.now > *since + LOOKUP_LIMIT => {
                context.report(WorkerReport::Setback(
                    FailureKind::Kafka,
                    format!("rejoining the consumer group with new connections: {error}"),
                ));
                self.leave(context.now);
            }
            Err(error) => {
                *retry_at = context.now + LOOKUP_PAUSE;
                context.report(WorkerReport::Outage(FailureKind::Kafka, format!("will try again: {error}")));
            }
        }
    }

    fn start_reading(&mut self, found: Vec<AssignedPartition>, context: &mut EventContext<'_>) {
        let mut starts = Vec::new();
        for AssignedPartition { partition, commit, range, start } in found {
            let mut start = match start {
                Ok(start) => start,
                Err(error) => {
                    context.fail(error);
                    continue;
                }
            };
            if let Some(gap) = find_gap(&partition, start.offset, range) {
                context.on_gap(gap);
                if !context.config.skips_gaps {
                    continue;
                }
                start.offset = range.start;
            }
            let end = context.config.ends.as_ref().map_or(i64::MAX, |ends| ends.get(&partition).copied().unwrap_or(0));
            self.ledger.partitions.insert(partition.clone(), PartitionPosition::new(&start, end, commit.as_ref()));
            starts.push((partition, start.offset));
        }
        self.rebalance = None;
        self.last_batch = context.now;
        context.send(Command::Assign(starts));
    }

    /// Commits at once. The partitions are given up when that commit is over.
    pub fn on_revoked(&mut self, partitions: Vec<TopicPartition>, context: &EventContext<'_>) {
        self.rebalance = Some(Rebalance::Revoking(partitions));
        self.next_commit = context.now;
    }

    /// Gives the partitions up without a commit. They may already have a new owner, whose commits must not be
    /// overwritten.
    pub fn on_lost(&mut self, partitions: Vec<TopicPartition>, context: &mut EventContext<'_>) -> Result<(), Ending> {
        let reason =
            "this worker was silent for too long, so the consumer group has given its partitions to other members";
        let error = context.config.source.error("commit offsets", reason).with_kind(ErrorKind::Rebalance);
        self.rebalance = Some(Rebalance::Revoking(partitions));
        self.after_failed_commit(error, context)
    }

    pub fn is_revoking(&self) -> bool {
        matches!(self.rebalance, Some(Rebalance::Revoking(_)))
    }

    pub fn finish_revoking(&mut self, context: &mut EventContext<'_>) {
        if let Some(Rebalance::Revoking(partitions)) =
            self.rebalance.take_if(|rebalance| matches!(rebalance, Rebalance::Revoking(_)))
        {
            self.give_up(&partitions, context);
            context.send(Command::Unassign(partitions));
        }
    }
}
