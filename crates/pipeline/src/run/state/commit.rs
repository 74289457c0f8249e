//! Committing: at intervals, before partitions are given up, and before the session ends.
//!
//! A commit has three steps. Where it must cover all that was sent, it waits for the acknowledgements. Then it checks
//! that the earlier commits still stand: recreating a topic erases them, and a consumer that is under way would skip
//! the new records. Then it commits. Where the target keeps the positions, the transaction first writes them, and
//! waits for that acknowledgement too.

use std::time::Duration;

use reschema_kafka::{self as kafka, Commit, ErrorKind, TopicPartition};

use super::session::{Ending, Session};
use super::{Command, EventContext, WorkerReport};
use crate::run::monitor::FailureKind;

/// How long a stop, a rebalance or a transaction waits for records in flight, and a stop for its commit.
const DRAIN_LIMIT: Duration = Duration::from_secs(15);
/// How long a stop waits for a rebalance to end. One that waits for a dead member takes a whole session timeout.
const REBALANCE_LIMIT: Duration = Duration::from_millis(1500);
/// A group that is rebalancing accepts no commit, so a member that is leaving polls for this long and tries again.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

impl Session {
    pub fn commit_if_due(&mut self, context: &mut EventContext<'_>) -> Result<(), Ending> {
        if context.now < self.next_commit {
            return Ok(());
        }
        let is_last = self.leaving_since.is_some() || self.is_revoking();
        if (is_last || context.config.is_transactional) && self.ledger.has_deliveries_in_flight() {
            let deadline = self.drain_by.unwrap_or(self.leaving_since.unwrap_or(context.now) + DRAIN_LIMIT);
            if context.now < deadline {
                self.drain_by = Some(deadline);
                return Ok(());
            }
            if context.config.is_transactional {
                return Err(Ending::Failed(unacknowledged(context)));
            }
        }
        self.drain_by = None;
        if is_last && self.ledger.uncommitted().is_empty() {
            return self.after_commit(context);
        }
        // A member that is leaving ignores batches, so its consumer's position may be past records that it never handled.
        if self.leaving_since.is_none() {
            context.send(Command::ReadPositions);
        }
        let committed = self.ledger.partitions.iter().filter(|(_, position)| position.committed.is_some());
        context.send(Command::CheckCommits(committed.map(|(partition, _)| partition.clone()).collect()));
        Ok(())
    }

    pub fn on_commits_checked(
        &mut self,
        result: Result<Vec<TopicPartition>, kafka::Error>,
        context: &mut EventContext<'_>,
    ) -> Result<(), Ending> {
        let vanished = match result {
            Ok(vanished) => vanished,
            Err(error) => return self.after_failed_commit(error, context),
        };
        if let Some(TopicPartition { partition, .. }) = vanished.first() {
            let what = format!(
                "the committed offset of partition {partition} has vanished; the topic may have been recreated"
            );
            self.abandon_partitions(&vanished, what, context)?;
        }
        let commits = self.ledger.uncommitted();
        if commits.is_empty() {
            return self.after_commit(context);
        }
        if context.config.writes_positions {
            self.written_positions = Some(commits.clone());
            self.drain_by = Some(context.now + DRAIN_LIMIT);
            context.send(Command::WritePositions(commits));
        } else if context.config.is_transactional {
            context.send(Command::CommitTransaction(commits));
        } else {
            context.send(Command::Commit(commits));
        }
        Ok(())
    }

    pub fn await_positions(&self, context: &EventContext<'_>) -> Result<(), Ending> {
        let is_late = self.drain_by.is_some_and(|deadline| context.now >= deadline);
        if is_late { Err(Ending::Failed(unacknowledged(context))) } else { Ok(()) }
    }

    pub fn on_positions_written(&mut self, context: &mut EventContext<'_>) {
        if let Some(commits) = self.written_positions.take() {
            self.drain_by = None;
            context.send(Command::CommitTransaction(commits));
        }
    }

    pub fn on_committed(
        &mut self,
        result: Result<Vec<(TopicPartition, Commit)>, kafka::Error>,
        context: &mut EventContext<'_>,
    ) -> Result<(), Ending> {
        let commits = match result {
            Ok(commits) => commits,
            Err(error) if context.config.is_transactional => return Err(Ending::Failed(error)),
            Err(error) => return self.after_failed_commit(error, context),
        };
        for (partition, commit) in &commits {
            if let Some(position) = self.ledger.partitions.get_mut(partition) {
                self.has_committed_records |= position.note_commit(commit);
            }
        }
        self.report_tallies(context);
        context.report(WorkerReport::Committed(commits));
        self.after_commit(context)
    }

    fn after_commit(&mut self, context: &mut EventContext<'_>) -> Result<(), Ending> {
        self.next_commit = context.now + context.config.commit_interval;
        let is_complete = !self.ledger.has_deliveries_in_flight();
        if self.leaving_since.is_some() {
            return Err(if is_complete { Ending::Left } else { Ending::Failed(unacknowledged(context)) });
        }
        if self.is_revoking() && !is_complete {
            context.report(WorkerReport::Setback(
                FailureKind::Kafka,
                format!("some records will be written twice: {}", unacknowledged(context)),
            ));
        }
        self.finish_revoking(context);
        Ok(())
    }

    /// Handles a commit that has failed. Its offsets stay in the ledger and go with the next commit, except those of
    /// partitions that must be given up.
    pub fn after_failed_commit(&mut self, error: kafka::Error, context: &mut EventContext<'_>) -> Result<(), Ending> {
        // The transaction holds records of the revoked partitions, and can no longer commit their offsets.
        let spoils_transaction = context.config.is_transactional && self.is_revoking();
        let limit = if error.kind == ErrorKind::Rebalance { REBALANCE_LIMIT } else { DRAIN_LIMIT };
        let is_too_late = self.leaving_since.is_some_and(|since| context.now > since + limit);
        if spoils_transaction || error.is_permanent() || is_too_late {
            return Err(Ending::Failed(error));
        }
        if self.is_revoking() {
            context.report(WorkerReport::Setback(
                FailureKind::Delivery,
                format!("some records will be written twice: {error}"),
            ));
            self.finish_revoking(context);
        } else if self.leaving_since.is_none() && error.kind != ErrorKind::Rebalance {
            context.report(WorkerReport::Outage(FailureKind::Kafka, error.to_string()));
        }
        self.next_commit =
            context.now + if self.leaving_since.is_some() { RETRY_PAUSE } else { context.config.commit_interval };
        Ok(())
    }
}

fn unacknowledged(context: &EventContext<'_>) -> kafka::Error {
    let reason = "the brokers did not acknowledge them in time, so they will be written again";
    context.config.target.error("commit the last records", reason)
}
