//! Partitions, and the transactions that their records belong to.

use std::collections::BTreeMap;
use std::time::Duration;

use reschema_kafka::{Commit, OwnedRecord, TopicPartition};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) type TransactionId = usize;
pub(super) type Commits = Vec<(TopicPartition, Commit)>;

#[derive(Default)]
pub(super) struct Log(Vec<Slot>);

/// What an offset holds.
pub(super) enum Slot {
    Record {
        record: OwnedRecord,
        transaction: Option<TransactionId>,
    },
    /// The end of a transaction. A consumer's position passes it.
    Marker,
    /// Compaction has taken its record. A consumer's position does not pass it.
    Hole,
}

#[derive(Default)]
pub(super) struct Transactions {
    open: BTreeMap<TransactionId, OpenTransaction>,
    /// By id.
    is_committed: Vec<bool>,
}

struct OpenTransaction {
    ends_at: Duration,
    /// Whether it is then committed. Otherwise it expires.
    commits_then: bool,
    offsets: Commits,
}

impl Log {
    pub fn append(&mut self, mut slot: Slot) -> i64 {
        let offset = self.end();
        if let Slot::Record { record, .. } = &mut slot {
            record.offset = offset;
        }
        self.0.push(slot);
        offset
    }

    pub fn end(&self) -> i64 {
        self.0.len() as i64
    }

    pub fn last_stable_offset(&self, transactions: &Transactions) -> i64 {
        let is_open =
            |slot: &Slot| matches!(slot, Slot::Record { transaction: Some(id), .. } if transactions.is_open(*id));
        self.0.iter().position(is_open).map_or(self.end(), |index| index as i64)
    }

    pub fn is_hole(&self, offset: i64) -> bool {
        matches!(self.0[offset as usize], Slot::Hole)
    }

    /// The record at this offset, unless its transaction is open or aborted.
    pub fn visible(&self, offset: i64, transactions: &Transactions) -> Option<OwnedRecord> {
        match &self.0[offset as usize] {
            Slot::Record { record, transaction } if transaction.is_none_or(|id| transactions.is_committed[id]) => {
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

    /// Until the transaction ends, the group's commits for these partitions cannot be read.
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

    /// A commit that the coordinator has accepted can no longer be aborted.
    pub fn abort(&mut self, id: TransactionId) {
        if self.open.get(&id).is_some_and(|transaction| !transaction.commits_then) {
            self.open.remove(&id);
        }
    }

    /// Returns the offsets of those that are committed.
    pub fn end_due(&mut self, now: Duration) -> Vec<Commits> {
        let mut committed = Vec::new();
        self.open.retain(|id, transaction| {
            if transaction.ends_at <= now && transaction.commits_then {
                self.is_committed[*id] = true;
                committed.push(std::mem::take(&mut transaction.offsets));
            }
            transaction.ends_at > now
        });
        committed
    }
}
