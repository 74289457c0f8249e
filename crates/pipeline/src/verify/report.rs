//! What `verify` finds.

use std::collections::BTreeSet;

use reschema_kafka::TopicPartition;
use reschema_transform::Part;

/// The most differences that are kept for each topic.
const DIFFERENCES_KEPT: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub matched: u64,
    pub missing: u64,
    /// Copies that are altered, are out of order, or should not be there.
    pub different: u64,
    pub repeated: u64,
    pub filtered: u64,
    /// Bad records that are in the dead-letter topic.
    pub dead_lettered: u64,
    /// Bad records that were skipped, with no dead-letter topic to keep them.
    pub skipped: u64,
    /// Records that retention or compaction has removed from one side.
    pub expired: u64,
    /// Records in the target that this job did not write.
    pub foreign: u64,
    /// Offsets of the source past the job's commits. They are not compared.
    pub pending: u64,
    /// Offsets of the source before the place at which the job began. They are not compared.
    pub before_start: u64,
}

pub struct Difference {
    /// The partition and the offset are those of the source record.
    pub partition: i32,
    pub offset: i64,
    /// The field that differs, such as `value.after.email` or `timestamp`. `None` if the difference is about the whole
    /// record.
    pub field: Option<String>,
    pub message: String,
    /// The location of a copy whose digest differs. It is set until both records have been read again to say how they
    /// differ.
    pub(super) unexplained: Option<CopyLocation>,
}

#[derive(Default)]
pub struct TopicVerification {
    pub topic: String,
    pub targets: BTreeSet<String>,
    /// Whether only the last value of each key was compared, and the counts are of keys.
    pub is_compacted: bool,
    pub counts: Counts,
    /// The first few differences, by partition and offset.
    pub differences: Vec<Difference>,
    /// Why the topic is not copied, if it has records and the job has not begun with it or cannot go on.
    pub not_copied: Option<String>,
}

/// What is wrong with a record's copy, without the record's position.
#[derive(Clone)]
pub(super) struct Mismatch {
    pub field: Option<String>,
    pub message: String,
}

/// Where a record of a target lies.
#[derive(Clone)]
pub(super) struct CopyLocation {
    pub partition: TopicPartition,
    pub offset: i64,
}

impl Mismatch {
    /// A mismatch in the record as a whole, not in one field.
    pub fn new(message: impl Into<String>) -> Self {
        Self { field: None, message: message.into() }
    }

    pub fn unregistered(part: Part) -> Self {
        Self::in_field(part, "the target registry lacks the schema that the copy should have")
    }

    pub fn in_field(field: impl ToString, message: impl Into<String>) -> Self {
        Self { field: Some(field.to_string()), message: message.into() }
    }
}

impl TopicVerification {
    /// Notes that `count` records from this offset on have no copy.
    pub(super) fn missing(&mut self, partition: i32, offset: i64, count: u64, message: String) {
        self.counts.missing += count;
        self.note(Difference { partition, offset, field: None, message, unexplained: None });
    }

    pub(super) fn different(&mut self, partition: i32, offset: i64, Mismatch { field, message }: Mismatch) {
        self.counts.different += 1;
        self.note(Difference { partition, offset, field, message, unexplained: None });
    }

    /// Notes that the record at `copy` does not have the content that it should.
    pub(super) fn altered(&mut self, partition: i32, offset: i64, copy: CopyLocation) {
        self.counts.different += 1;
        let message = "the record's copy differs from what the job should have written".to_owned();
        self.note(Difference { partition, offset, field: None, message, unexplained: Some(copy) });
    }

    /// Keeps the differences with the lowest partitions and offsets, as partitions are read in no fixed order.
    fn note(&mut self, new: Difference) {
        let index = self.differences.partition_point(|old| (old.partition, old.offset) <= (new.partition, new.offset));
        self.differences.insert(index, new);
        self.differences.truncate(DIFFERENCES_KEPT);
    }
}
