//! Kafka's interfaces in memory, with a clock that the caller advances and random faults that a seed determines.
//!
//! Clients belong to numbered *hosts*. A frozen host sends no heartbeats, and its producers send no batches. A batch
//! *lands* when it is appended to its partition. Nothing here reads the real clock or iterates over a hash map, so a
//! seed replays exactly.

mod consumer;
mod group;
mod log;
mod producer;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use reschema_kafka::{ClientSettings, Commit, Error, ErrorKind, OffsetRange, OwnedRecord, TopicPartition};

pub use self::consumer::MemoryConsumer;
use self::group::Coordinator;
use self::log::{Log, LogEntry, Transactions};
pub use self::producer::MemoryProducer;
use self::producer::ProducerState;

/// One cluster with one consumer group. Clones share it.
#[derive(Clone)]
pub struct MemoryKafka(Rc<RefCell<MemoryCluster>>);

struct MemoryCluster {
    now: Duration,
    rng: Rng,
    /// How likely it is that a call or a batch meets a fault.
    fault_rate: f64,
    /// How often each kind of fault has happened.
    faults: BTreeMap<&'static str, u64>,
    frozen_hosts: BTreeSet<usize>,
    logs: BTreeMap<TopicPartition, Log>,
    transactions: Transactions,
    group: Coordinator,
    producers: Vec<ProducerState>,
}

impl MemoryKafka {
    pub fn new(seed: u64) -> Self {
        Self(Rc::new(RefCell::new(MemoryCluster {
            now: Duration::ZERO,
            rng: Rng::with_seed(seed),
            fault_rate: 0.0,
            faults: BTreeMap::new(),
            frozen_hosts: BTreeSet::new(),
            logs: BTreeMap::new(),
            transactions: Transactions::default(),
            group: Coordinator::default(),
            producers: Vec::new(),
        })))
    }

    pub fn now(&self) -> Duration {
        self.0.borrow().now
    }

    /// Moves the clock. Batches land, transactions expire, and the group rebalances.
    pub fn advance(&self, time: Duration) {
        let cluster = &mut *self.0.borrow_mut();
        cluster.now += time;
        cluster.move_batches();
        cluster.end_transactions();
        cluster.coordinate();
    }

    pub fn set_fault_rate(&self, rate: f64) {
        self.0.borrow_mut().fault_rate = rate;
    }

    pub fn faults(&self) -> BTreeMap<&'static str, u64> {
        self.0.borrow().faults.clone()
    }

    pub fn set_frozen(&self, host: usize, is_frozen: bool) {
        let frozen = &mut self.0.borrow_mut().frozen_hosts;
        if is_frozen {
            frozen.insert(host)
        } else {
            frozen.remove(&host)
        };
    }

    /// Simulates a crash. Call this before the host's clients are dropped: its consumers then do not leave the group,
    /// and some batches that its producers have sent may still land.
    pub fn crash(&self, host: usize) {
        self.set_frozen(host, true);
    }

    pub fn create_partition(&self, partition: TopicPartition) {
        self.0.borrow_mut().logs.insert(partition, Log::default());
    }

    /// Appends a record outside any transaction, and returns its offset.
    pub fn append(&self, partition: &TopicPartition, record: OwnedRecord) -> i64 {
        self.0.borrow_mut().log(partition).append(LogEntry::Record { record, transaction: None })
    }

    /// Appends a record of a transaction that is then aborted, and its marker.
    pub fn append_aborted(&self, partition: &TopicPartition, record: OwnedRecord) {
        let cluster = &mut *self.0.borrow_mut();
        let transaction = cluster.transactions.begin(cluster.now);
        cluster.log(partition).append(LogEntry::Record { record, transaction: Some(transaction) });
        cluster.log(partition).append(LogEntry::Marker);
        cluster.transactions.abort(transaction);
    }

    /// Appends an offset whose record compaction has removed.
    pub fn append_hole(&self, partition: &TopicPartition) {
        self.0.borrow_mut().log(partition).append(LogEntry::Hole);
    }

    /// The offsets that a `read_committed` consumer can read.
    pub fn offset_range(&self, partition: &TopicPartition) -> OffsetRange {
        let cluster = self.0.borrow();
        OffsetRange { start: 0, end: cluster.logs[partition].last_stable_offset(&cluster.transactions) }
    }

    /// The end offset, including the records of open transactions.
    pub fn high_watermark(&self, partition: &TopicPartition) -> i64 {
        self.0.borrow().logs[partition].end()
    }

    /// The records in `range` that are outside a transaction or in a committed one.
    pub fn records(&self, partition: &TopicPartition, range: OffsetRange) -> Vec<OwnedRecord> {
        let cluster = self.0.borrow();
        let offsets = range.start..range.end.min(cluster.logs[partition].end());
        offsets.filter_map(|offset| cluster.logs[partition].visible(offset, &cluster.transactions)).collect()
    }

    /// The group's committed offsets.
    pub fn commits(&self) -> BTreeMap<TopicPartition, Commit> {
        self.0.borrow().group.commits.clone()
    }

    /// Deletes the group's committed offsets, as when they expire or somebody deletes the group.
    pub fn delete_commits(&self) {
        self.0.borrow_mut().group.commits.clear();
    }

    /// How many commits the group has accepted.
    pub fn commit_count(&self) -> u64 {
        self.0.borrow().group.commit_count
    }

    pub fn consumer(&self, host: usize) -> MemoryConsumer {
        MemoryConsumer::new(self.clone(), host)
    }

    /// Creates a producer. With a transactional id, it fences the earlier producers with that id.
    pub fn producer(&self, host: usize, transactional_id: Option<usize>) -> Result<MemoryProducer, Error> {
        MemoryProducer::new(self.clone(), host, transactional_id)
    }
}

impl MemoryCluster {
    fn log(&mut self, partition: &TopicPartition) -> &mut Log {
        self.logs.entry(partition.clone()).or_default()
    }

    /// Decides at random whether this fault happens now, and counts it if so.
    fn fault(&mut self, name: &'static str) -> bool {
        let happens = self.rng.f64() < self.fault_rate;
        if happens {
            self.count(name);
        }
        happens
    }

    fn count(&mut self, fault: &'static str) {
        *self.faults.entry(fault).or_default() += 1;
    }

    /// The time after a random delay of up to `max_ms`.
    fn later(&mut self, max_ms: u64) -> Duration {
        self.now + Duration::from_millis(self.rng.u64(..=max_ms))
    }

    /// Ends the transactions whose time has come. Their offsets are committed with their records, or not at all.
    fn end_transactions(&mut self) {
        for commits in self.transactions.end_due(self.now) {
            self.group.commit(&commits);
        }
    }
}

fn error(kind: ErrorKind, reason: &str) -> Error {
    ClientSettings::for_servers("memory").error("make a call", reason).with_kind(kind)
}
