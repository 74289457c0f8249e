//! Taking partitions, and giving them up.

use std::time::Duration;

use reschema_kafka::{self as kafka, ErrorKind, TopicPartition};

use super::ledger::Position;
use super::session::{Ending, Rebalance, Session};
use super::{Command, Context, Report, Stored};
use crate::positions::find_gap;
use crate::run::monitor::Trouble;

/// How long a member tries to learn where its new partitions start. The group's next rebalance waits for it meanwhile.
/// It is longer than a transaction, as an open one hides the commits.
const LOOKUP_LIMIT: Duration = Duration::from_secs(25);
/// The first try is short, so that a stop need not wait long for it. Later ones allow for a slow cluster.
const FIRST_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
const LOOKUP_PAUSE: Duration = Duration::from_millis(250);

impl Session {
    pub fn on_assigned(&mut self, partitions: Vec<TopicPartition>, context: &Context<'_>) {
        self.rebalance = Some(Rebalance::Assigning { partitions, since: context.now, retry_at: context.now });
    }

    /// Takes the next step with an assignment that is not answered yet. Returns whether there was one to take.
    pub fn follow_assignment(&mut self, context: &mut Context<'_>) -> bool {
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

    pub fn on_looked_up(&mut self, result: Result<Vec<Stored>, kafka::Error>, context: &mut Context<'_>) {
        let Some(Rebalance::Assigning { since, retry_at, .. }) = &mut self.rebalance else { return };
        match result {
            Ok(found) => self.take(found, context),
            Err(error) if error.is_permanent() => context.fail(error),
            Err(error) if context.now > *since + LOOKUP_LIMIT => {
                context.report(Report::Setback(
                    Trouble::Kafka,
                    format!("joining the group again with new connections: {error}"),
                ));
                self.leave(context.now);
            }
            Err(error) => {
                *retry_at = context.now + LOOKUP_PAUSE;
                context.report(Report::Outage(Trouble::Kafka, format!("will try again: {error}")));
            }
        }
    }

    fn take(&mut self, found: Vec<Stored>, context: &mut Context<'_>) {
        let mut starts = Vec::new();
        for Stored { partition, commit, range, start } in found {
            let mut start = match start {
                Ok(start) => start,
                Err(error) => {
                    context.fail(error);
                    continue;
                }
            };
            if let Some(gap) = find_gap(&partition, start.offset, range) {
                context.meet_gap(gap);
                if !context.config.skips_gaps {
                    continue;
                }
                start.offset = range.start;
            }
            let end = context.config.ends.as_ref().map_or(i64::MAX, |ends| ends.get(&partition).copied().unwrap_or(0));
            self.ledger.partitions.insert(partition.clone(), Position::new(&start, end, commit.as_ref()));
            starts.push((partition, start.offset));
        }
        self.rebalance = None;
        self.last_batch = context.now;
        context.send(Command::Assign(starts));
    }

    /// The partitions are given up when the commit that this brings forward is over.
    pub fn on_revoked(&mut self, partitions: Vec<TopicPartition>, context: &Context<'_>) {
        self.rebalance = Some(Rebalance::Revoking(partitions));
        self.next_commit = context.now;
    }

    /// They may have a new owner already, whose commits must stand.
    pub fn on_lost(&mut self, partitions: Vec<TopicPartition>, context: &mut Context<'_>) -> Result<(), Ending> {
        let reason = "the group has given this worker's partitions to others, as it was silent for too long";
        let error = context.config.source.error("commit offsets", reason).with_kind(ErrorKind::Rebalance);
        self.rebalance = Some(Rebalance::Revoking(partitions));
        self.after_failed_commit(error, context)
    }

    pub fn is_revoking(&self) -> bool {
        matches!(self.rebalance, Some(Rebalance::Revoking(_)))
    }

    pub fn finish_revoking(&mut self, context: &mut Context<'_>) {
        if let Some(Rebalance::Revoking(partitions)) =
            self.rebalance.take_if(|rebalance| matches!(rebalance, Rebalance::Revoking(_)))
        {
            self.give_up(&partitions, context);
            context.send(Command::Unassign(partitions));
        }
    }
}
