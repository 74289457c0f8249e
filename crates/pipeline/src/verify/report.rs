//! What `verify` finds.

use std::collections::BTreeSet;

use reschema_kafka::TopicPartition;
use reschema_transform::Part;

/// Of each topic.
const DIFFERENCES_KEPT: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub matched: u64,
    pub missing: u64,
    /// Altered, out of order, or not meant to be there.
    pub different: u64,
    pub repeated: u64,
    pub filtered: u64,
    /// Bad, and found in the dead-letter topic.
    pub dead_lettered: u64,
    /// Bad, and passed over with no dead-letter topic to keep it.
    pub skipped: u64,
    /// Taken from one side by retention or compaction.
    pub expired: u64,
    /// In the target, and not written by this job.
    pub foreign: u64,
    /// Offsets of the source past the job's commits. They are not compared.
    pub pending: u64,
    /// Offsets of the source before the place at which the job began. They are not compared.
    pub before_start: u64,
}

pub struct Difference {
    /// In the source.
    pub partition: i32,
    pub offset: i64,
    /// Such as `value.after.email` or `timestamp`; `None` if it is about the whole record.
    pub field: Option<String>,
    pub message: String,
    /// A copy that is known to differ, until both records have been read again to say how.
    pub(super) unexplained: Option<Location>,
}

#[derive(Default)]
pub struct TopicReport {
    pub topic: String,
    pub targets: BTreeSet<String>,
    /// Whether only the last value of each key was compared, and the counts are of keys.
    pub is_compacted: bool,
    pub counts: Counts,
    /// The first few.
    pub differences: Vec<Difference>,
    /// Set if the topic has records, and the job has not begun with it or cannot go on.
    pub not_copied: Option<String>,
}

/// What is wrong with a record.
#[derive(Clone)]
pub(super) struct Fault {
    pub field: Option<String>,
    pub message: String,
}

/// Where a record of a target lies.
#[derive(Clone)]
pub(super) struct Location {
    pub partition: TopicPartition,
    pub offset: i64,
}

impl Fault {
    /// One that is about the whole record.
    pub fn new(message: impl Into<String>) -> Self {
        Self { field: None, message: message.into() }
    }

    pub fn unregistered(part: Part) -> Self {
        Self::in_field(part, "the target registry lacks the schema that it should have")
    }

    pub fn in_field(field: impl ToString, message: impl Into<String>) -> Self {
        Self { field: Some(field.to_string()), message: message.into() }
    }
}

impl TopicReport {
    /// `count` records from this offset on have no copy.
    pub(super) fn missing(&mut self, partition: i32, offset: i64, count: u64, message: String) {
        self.counts.missing += count;
        self.note(Difference { partition, offset, field: None, message, unexplained: None });
    }

    pub(super) fn different(&mut self, partition: i32, offset: i64, Fault { field, message }: Fault) {
        self.counts.different += 1;
        self.note(Difference { partition, offset, field, message, unexplained: None });
    }

    /// The copy at `copy` does not have the content that it should.
    pub(super) fn altered(&mut self, partition: i32, offset: i64, copy: Location) {
        self.counts.different += 1;
        let message = "its copy differs".to_owned();
        self.note(Difference { partition, offset, field: None, message, unexplained: Some(copy) });
    }

    /// Keeps the first by partition and offset, as partitions are read in no fixed order.
    fn note(&mut self, new: Difference) {
        let index = self.differences.partition_point(|old| (old.partition, old.offset) <= (new.partition, new.offset));
        self.differences.insert(index, new);
        self.differences.truncate(DIFFERENCES_KEPT);
    }
}
