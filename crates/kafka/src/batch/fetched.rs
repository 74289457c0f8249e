//! Which of a partition's fetched batches a consumer may see.

use std::cmp::Reverse;
use std::collections::VecDeque;

use bytes::Bytes;
use foldhash::HashSet;

use super::header::RawBatch;
use super::{BatchError, RecordReader};
use crate::{OffsetRange, PollLimit};

/// The key of a transaction marker is a version and then a type. This type means that the transaction was aborted.
const ABORT: [u8; 2] = [0, 0];
const MAX_MARKER_BYTES: usize = 1 << 10;

/// A transaction whose records the consumer must skip. Under `read_committed`, a broker still sends aborted records,
/// together with a list of their transactions.
#[derive(Clone, Copy)]
pub struct AbortedTransaction {
    pub producer_id: i64,
    pub first_offset: i64,
}

/// The batches that one fetch returned for one partition, without aborted records and transaction markers.
pub struct FetchedBatches {
    pub(super) batches: VecDeque<RawBatch>,
    /// The range from the requested offset to the offset at which the next fetch begins.
    pub offsets: OffsetRange,
    /// The epoch of the leader that wrote the last batch. `None` if no batch came whole.
    pub last_epoch: Option<i32>,
}

impl FetchedBatches {
    /// `bytes` are the answer to a fetch at `offset`. They may begin before it, and end inside a batch.
    pub fn read(
        mut bytes: Bytes,
        offset: i64,
        high_watermark: i64,
        mut aborted: Vec<AbortedTransaction>,
    ) -> Result<Self, BatchError> {
        // Not every broker sorts them.
        aborted.sort_by_key(|transaction| Reverse(transaction.first_offset));
        let mut aborting_producers = HashSet::default();
        let mut fetched =
            Self { batches: VecDeque::new(), offsets: OffsetRange { start: offset, end: offset }, last_epoch: None };
        let mut previous_end = 0;
        loop {
            let batch = match RawBatch::split_from(&mut bytes) {
                Ok(Some(batch)) => batch,
                Err(error) if fetched.offsets.is_empty() => return Err(error),
                // The next fetch begins with the batch that is cut short or damaged.
                Ok(None) | Err(_) => return Ok(fetched),
            };
            let header = batch.header;
            // The CRC does not cover the base offset.
            if header.base_offset < previous_end {
                return Err(BatchError::damaged(header.base_offset, "it overlaps the batch before it"));
            }
            // Batches may have been appended since the high watermark was read, but those would follow without a gap.
            if header.base_offset > fetched.offsets.end && (0..header.base_offset).contains(&high_watermark) {
                return Err(BatchError::damaged(fetched.offsets.end, "it claims an offset past the partition's end"));
            }
            previous_end = header.end_offset();

            while let Some(begun) = aborted.pop_if(|transaction| transaction.first_offset < header.end_offset()) {
                aborting_producers.insert(begun.producer_id);
            }
            let is_aborted = header.is_transactional() && aborting_producers.contains(&header.producer_id);
            if header.is_control() {
                if is_aborted && is_abort_marker(batch)? {
                    aborting_producers.remove(&header.producer_id);
                }
            } else if !is_aborted && header.end_offset() > offset {
                fetched.batches.push_back(batch);
            }
            fetched.offsets.end = offset.max(header.end_offset());
            fetched.last_epoch = Some(header.leader_epoch);
        }
    }
}

/// Whether a control batch aborts its transaction. It does not if compaction has left the batch empty.
fn is_abort_marker(batch: RawBatch) -> Result<bool, BatchError> {
    let offsets = OffsetRange { start: batch.header.base_offset, end: batch.header.end_offset() };
    let only = FetchedBatches { batches: [batch].into(), offsets, last_epoch: None };
    let records = RecordReader::new(only, MAX_MARKER_BYTES).read_records(PollLimit { records: 1, bytes: 0 })?;
    if records.len() == 0 {
        return Ok(false);
    }
    match records.get(0).key.and_then(|key| key.get(2..4)) {
        Some(kind) => Ok(kind == ABORT),
        None => Err(BatchError::damaged(offsets.start, "its transaction marker has no type")),
    }
}
