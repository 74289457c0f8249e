//! Reads the records of fetched batches, a few at a time.
//!
//! A batch may decompress to a thousand times its size, so only as much is decompressed as is asked for.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::header::{BatchHeader, RawBatch};
use super::{BatchError, FetchedBatches, RecordBody, varint};
use crate::{Headers, OffsetRange, PollLimit, Record, RecordBatch, TopicPartition};

const NO_TIMESTAMP: i64 = -1;

/// Returns the records of [`FetchedBatches`], one poll's worth at a time.
pub struct RecordReader {
    batches: VecDeque<RawBatch>,
    open: Option<OpenBatch>,
    /// The offsets that are still to be read.
    unread: OffsetRange,
    max_record_bytes: usize,
    /// An error that is returned once the records before it have been returned.
    error: Option<BatchError>,
}

/// The batch that is being decompressed.
struct OpenBatch {
    header: BatchHeader,
    records: Box<dyn BufRead + Send>,
    records_left: i32,
    /// No later record may have a lower offset.
    next_offset: i64,
}

/// Decompressed and validated records, still in Kafka's encoding.
#[derive(Default)]
pub(crate) struct Records {
    bytes: Vec<u8>,
    entries: Vec<RecordEntry>,
}

/// One record of [`Records`]. `body` is its range in their bytes.
struct RecordEntry {
    offset: i64,
    timestamp: i64,
    has_log_append_time: bool,
    body: Range<usize>,
}

impl RecordReader {
    /// `max_record_bytes` limits a record that has been decompressed.
    pub fn new(fetched: FetchedBatches, max_record_bytes: usize) -> Self {
        Self { batches: fetched.batches, open: None, unread: fetched.offsets, max_record_bytes, error: None }
    }

    /// Every record before this offset has been returned. The position advances past offsets that hold no record.
    pub fn position(&self) -> i64 {
        self.unread.start
    }

    /// The next records, or `None` when all have been read.
    pub fn read(
        &mut self,
        partition: &TopicPartition,
        limit: PollLimit,
    ) -> Result<Option<RecordBatch<'static>>, BatchError> {
        let records = self.read_records(limit)?;
        Ok((records.len() > 0).then(|| RecordBatch::of_records(partition.clone(), records)))
    }

    pub fn is_finished(&self) -> bool {
        self.unread.is_empty()
    }

    pub(super) fn read_records(&mut self, limit: PollLimit) -> Result<Records, BatchError> {
        let mut records = Records::default();
        while self.error.is_none() && !self.is_finished() && !records.has_reached(limit) {
            let count = records.len();
            if let Err(error) = self.read_from_batch(&mut records, limit) {
                records.entries.truncate(count);
                self.error = Some(error);
            }
        }
        match &self.error {
            Some(error) if records.len() == 0 => Err(error.clone()),
            _ => Ok(records),
        }
    }

    /// Reads up to the limit or to the end of one batch. After an error, the position is where it was.
    fn read_from_batch(&mut self, records: &mut Records, limit: PollLimit) -> Result<(), BatchError> {
        let mut batch = match self.open.take() {
            Some(batch) => batch,
            None => match self.batches.pop_front() {
                Some(batch) => OpenBatch::new(batch)?,
                None => {
                    self.unread.start = self.unread.end;
                    return Ok(());
                }
            },
        };
        if records.bytes.capacity() == 0 {
            records.reserve(limit);
        }
        while batch.records_left > 0 && !records.has_reached(limit) {
            let start = records.bytes.len();
            let entry = batch.read_record(&mut records.bytes, self.max_record_bytes)?;
            if self.unread.contains(entry.offset) {
                records.entries.push(entry);
            } else {
                records.bytes.truncate(start);
            }
        }
        let position = if batch.records_left > 0 { batch.next_offset } else { batch.finish()? };
        self.unread.start = position.clamp(self.unread.start, self.unread.end);
        self.open = (batch.records_left > 0).then_some(batch);
        Ok(())
    }
}

impl OpenBatch {
    fn new(RawBatch { header, records }: RawBatch) -> Result<Self, BatchError> {
        let damaged = |why: &str| BatchError::damaged(header.base_offset, why);
        let compression = header.compression().ok_or_else(|| damaged("its compression codec is unknown"))?;
        let records = compression.decompress(records).map_err(|error| damaged(&error.to_string()))?;
        Ok(Self { header, records, records_left: header.record_count, next_offset: header.base_offset })
    }

    /// Appends the next record to `out`.
    #[inline]
    fn read_record(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> Result<RecordEntry, BatchError> {
        let start = out.len();
        let offset = self.header.base_offset;
        let unreadable = |error| BatchError::damaged(offset, error);
        if !self.copy_buffered_record(out, max_bytes).map_err(unreadable)? {
            let length = self.read_length().map_err(unreadable)?;
            if length > max_bytes {
                return Err(BatchError::RecordTooLarge { offset, bytes: length, limit: max_bytes });
            }
            // `out` grows only with the bytes that are really there, because the claimed length may be false.
            if self.records.by_ref().take(length as u64).read_to_end(out).map_err(unreadable)? < length {
                return Err(BatchError::damaged(offset, "it ends inside a record"));
            }
        }
        let entry =
            self.parse_record(out, start).ok_or_else(|| BatchError::damaged(offset, "a record is malformed"))?;
        self.records_left -= 1;
        self.next_offset = entry.offset + 1;
        Ok(entry)
    }

    /// The fast path: appends the next record if all of it is in the decompressor's buffer, and returns whether it was.
    #[inline]
    fn copy_buffered_record(&mut self, out: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
        let buffered = self.records.fill_buf()?;
        let mut rest = buffered;
        let Some(Some(record)) = varint::read_bytes(&mut rest) else { return Ok(false) };
        if record.len() > max_bytes {
            return Ok(false);
        }
        out.extend_from_slice(record);
        let used = buffered.len() - rest.len();
        self.records.consume(used);
        Ok(true)
    }

    fn read_length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; varint::MAX_BYTES];
        for byte in &mut bytes {
            let next = self.records.by_ref().bytes().next();
            *byte = next.unwrap_or_else(|| Err(io::Error::other("it has fewer records than it claims")))?;
            if *byte < 0x80 {
                break;
            }
        }
        let length = varint::read(&mut &bytes[..]).and_then(|length| length.try_into().ok());
        length.ok_or_else(|| io::Error::other("a record's length is out of range"))
    }

    /// Validates the record that `bytes` hold from `start` on. Returns `None` if it is malformed.
    #[inline]
    fn parse_record(&self, bytes: &[u8], start: usize) -> Option<RecordEntry> {
        let header = &self.header;
        let (_attributes, mut rest) = bytes[start..].split_first()?;
        let timestamp = header.base_timestamp.wrapping_add(varint::read(&mut rest)?);
        let offset = header.base_offset.checked_add(varint::read(&mut rest)?)?;
        if !(self.next_offset..header.end_offset()).contains(&offset) || !RecordBody::read(rest)?.headers.are_whole() {
            return None;
        }
        let has_log_append_time = header.has_log_append_time();
        Some(RecordEntry {
            offset,
            timestamp: if has_log_append_time { header.max_timestamp } else { timestamp },
            has_log_append_time,
            body: bytes.len() - rest.len()..bytes.len(),
        })
    }

    /// Checks that no bytes are left over, and returns the offset after the batch.
    fn finish(&mut self) -> Result<i64, BatchError> {
        match self.records.fill_buf() {
            Ok([]) => Ok(self.header.end_offset()),
            Ok(_) => Err(BatchError::damaged(self.header.base_offset, "it has more records than it claims")),
            Err(error) => Err(BatchError::damaged(self.header.base_offset, error)),
        }
    }
}

impl Records {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Record<'_> {
        let entry = &self.entries[index];
        // The body was checked when it was read.
        let body = RecordBody::read(&self.bytes[entry.body.clone()]).unwrap_or_default();
        Record {
            offset: entry.offset,
            timestamp: (entry.timestamp != NO_TIMESTAMP).then_some(entry.timestamp),
            has_log_append_time: entry.has_log_append_time,
            key: body.key,
            value: body.value,
            headers: Headers::of_encoded(body.headers),
        }
    }

    /// One record is taken whatever its size.
    #[inline]
    fn has_reached(&self, limit: PollLimit) -> bool {
        !self.entries.is_empty() && (self.len() >= limit.records || self.bytes.len() > limit.bytes)
    }

    fn reserve(&mut self, limit: PollLimit) {
        self.bytes.reserve(limit.bytes.min(PollLimit::DEFAULT.bytes));
        self.entries.reserve(limit.records.min(PollLimit::DEFAULT.records));
    }
}
