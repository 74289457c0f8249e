//! Partitions, and the transactions that their records belong to.

use std::collections::BTreeMap;
use std::time::Duration;

use reschema_kafka::{Commit, OwnedRecord, TopicPartition};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) type TransactionId = usize;
pub(super) type Commits = Vec<(TopicPartition, Commit)>;

#[derive(Default)]
pub(super) struct Log(Vec<LogEntry>);

/// What an offset holds.
pub(super) enum LogEntry {
    Record {
        record: OwnedRecord,
        transaction: Option<TransactionId>,
    },
    /// The marker that ends a transaction. A consumer's position advances past it.
    Marker,
    /// Compaction has removed the record. A consumer's position advances past it only with a later offset.
    Hole,
}

#[derive(Default)]
pub(super) struct Transactions {
    open: BTreeMap<TransactionId, OpenTransaction>,
    /// Whether each transaction has been committed, indexed by its id.
    is_committed: Vec<bool>,
}

struct OpenTransaction {
    ends_at: Duration,
    /// Whether the transaction is committed at `ends_at`. Otherwise it expires then.
    commits_then: bool,
    offsets: Commits,
}

impl Log {
    pub fn append(&mut self, mut entry: LogEntry) -> i64 {
        let offset = self.end();
        if let LogEntry::Record { record, .. } = &mut entry {
            record.offset = offset;
        }
        self.0.push(entry);
        offset
    }

    pub fn end(&self) -> i64 {
        self.0.len() as i64
    }

    pub fn last_stable_offset(&self, transactions: &Transactions) -> i64 {
        let is_open = |entry: &LogEntry| match entry {
            LogEntry::Record { transaction: Some(id), .. } => transactions.is_open(*id),
            _ => false,
        };
        self.0.iter().position(is_open).map_or(self.end(), |index| index as i64)
    }

    pub fn is_hole(&self, offset: i64) -> bool {
        matches!(self.0[offset as usize], LogEntry::Hole)
    }

    /// The record at this offset, unless its transaction is open or aborted.
    pub fn visible(&self, offset: i64, transactions: &Transactions) -> Option<OwnedRecord> {
        match &self.0[offset as usize] {
            LogEntry::Record { record, transaction } if transaction.is_none_or(|id| transactions.is_committed[id]) => {
                Some(record.clone())
            }
            _ => None,
        }
    }
}

impl Transactions {
    pub fn begin(&mut self, now: Duration) -> TransactionId {
        let id = self.is_committed.len();
        self.is_committed.push(false);
        self.open.insert(
            id,
            OpenTransaction { ends_at: now + TRANSACTION_TIMEOUT, commits_then: false, offsets: Vec::new() },
        );
        id
    }

    pub fn is_open(&self, id: TransactionId) -> bool {
        self.open.contains_key(&id)
    }

    /// Adds offsets to a transaction. Until it ends, the group's committed offsets for these partitions cannot be read.
    pub fn add_offsets(&mut self, id: TransactionId, offsets: Commits) {
        if let Some(transaction) = self.open.get_mut(&id) {
            transaction.offsets = offsets;
        }
    }

    pub fn holds_offset_of(&self, partition: &TopicPartition) -> bool {
        self.open.values().flat_map(|transaction| &transaction.offsets).any(|(held, _)| held == partition)
    }

    pub fn commit_at(&mut self, id: TransactionId, time: Duration) {
        if let Some(transaction) = self.open.get_mut(&id) {
            transaction.ends_at = time;
            transaction.commits_then = true;
        }
    }

    /// Aborts a transaction, unless the coordinator has already accepted its commit.
    pub fn abort(&mut self, id: TransactionId) {
        if self.open.get(&id).is_some_and(|transaction| !transaction.commits_then) {
            self.open.remove(&id);
        }
    }

    /// Ends the transactions that are due, and returns the offsets of those that are committed.
    pub fn end_due(&mut self, now: Duration) -> Vec<Commits> {
        let mut committed = Vec::new();
        for (id, transaction) in &mut self.open {
            if transaction.ends_at <= now && transaction.commits_then {
                self.is_committed[*id] = true;
                committed.push(std::mem::take(&mut transaction.offsets));
            }
        }
        self.open.retain(|_, transaction| transaction.ends_at > now);
        committed
    }
}
