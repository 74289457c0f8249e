//! Puts records together as one batch.

use std::io;

use bytes::Bytes;

use super::header::{BatchHeader, HEADER_BYTES};
use super::varint;
use crate::Compression;

/// The most bytes that a record's length, attributes, timestamp and offset can take.
pub(crate) const MAX_PREFIX_BYTES: usize = 21;

/// The fields by which a broker recognises a batch that is sent again.
#[derive(Clone, Copy)]
pub(crate) struct Sequence {
    pub producer_id: i64,
    pub producer_epoch: i16,
    /// The sequence number of the batch's first record.
    pub number: i32,
}

/// Builds record batches, one after another, and reuses its buffer.
#[derive(Default)]
pub(crate) struct BatchWriter {
    records: Vec<u8>,
    count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchWriter {
    pub fn reserve(&mut self, bytes: usize) {
        self.records.reserve(bytes);
    }

    #[inline]
    pub fn push(&mut self, timestamp: i64, body: &[u8]) {
        if self.count == 0 {
            self.base_timestamp = timestamp;
            self.max_timestamp = timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(timestamp);
        let timestamp_delta = timestamp.wrapping_sub(self.base_timestamp);
        let offset_delta = self.count.into();
        let attributes = [0];
        let length = attributes.len() + varint::size(timestamp_delta) + varint::size(offset_delta) + body.len();
        varint::write(length as i64, &mut self.records);
        self.records.extend(attributes);
        varint::write(timestamp_delta, &mut self.records);
        varint::write(offset_delta, &mut self.records);
        self.records.extend_from_slice(body);
        self.count += 1;
    }

    /// Returns a batch of the records that were pushed, and empties the writer. At least one record must have been
    /// pushed.
    pub fn finish(&mut self, mut compression: Compression, sequence: Sequence) -> io::Result<Bytes> {
        let mut batch = vec![0; HEADER_BYTES];
        compression.compress(&self.records, &mut batch)?;
        // Send the records uncompressed if that is smaller. A batch's size can then be limited before it is compressed.
        if batch.len() > HEADER_BYTES + self.records.len() {
            compression = Compression::None;
            batch.truncate(HEADER_BYTES);
            batch.extend_from_slice(&self.records);
        }
        let header = BatchHeader {
            base_offset: 0,
            leader_epoch: -1,
            attributes: compression.id(),
            last_offset_delta: self.count - 1,
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
            producer_id: sequence.producer_id,
            producer_epoch: sequence.producer_epoch,
            base_sequence: sequence.number,
            record_count: self.count,
        };
        header.write(&mut batch);
        self.records.clear();
        self.count = 0;
        Ok(batch.into())
    }
}
