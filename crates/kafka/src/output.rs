//! Records as they are written.

use std::collections::VecDeque;
use std::ops::Range;

use rdkafka::message::OwnedHeaders;

use crate::record::append;
use crate::{Header, Headers, OwnedRecord, TopicPartition};

/// The most that a record's length, attributes, timestamp, offset and counts take.
const RECORD_OVERHEAD: usize = 36;
/// One large record says little about the size of the next.
const MAX_RESERVED_BYTES: usize = 256 << 10;

/// Records for one partition, in order.
pub struct OutputBatch {
    pub(crate) partition: TopicPartition,
    /// All keys and values, end to end.
    pub(crate) bytes: Vec<u8>,
    pub(crate) entries: VecDeque<Entry>,
}

pub(crate) struct Entry {
    pub key: Option<Range<usize>>,
    pub value: Option<Range<usize>>,
    pub timestamp: Option<i64>,
    pub headers: Option<OwnedHeaders>,
}

pub struct OutputRecord<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// `None` for the time of sending, and -1 for no timestamp. librdkafka takes 0 for the time of sending too.
    pub timestamp: Option<i64>,
    /// The headers of a record that was read. They come first.
    pub copied_headers: Headers<'a>,
}

impl OutputBatch {
    pub fn new(partition: TopicPartition) -> Self {
        Self { partition, bytes: Vec::new(), entries: VecDeque::new() }
    }

    /// With room for so many records of about this size.
    pub fn with_capacity(partition: TopicPartition, records: usize, record_bytes: usize) -> Self {
        let bytes = Vec::with_capacity(records.saturating_mul(record_bytes).min(MAX_RESERVED_BYTES));
        Self { partition, bytes, entries: VecDeque::with_capacity(records) }
    }

    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    pub fn push<'h>(&mut self, record: &OutputRecord<'_>, added_headers: impl IntoIterator<Item = Header<'h>>) {
        let key = record.key.map(|key| self.store(key));
        let value = record.value.map(|value| self.store(value));
        let headers = append(record.copied_headers.copy(), added_headers);
        self.entries.push_back(Entry { key, value, timestamp: record.timestamp, headers });
    }

    /// The records, numbered from 0.
    pub fn to_records(&self) -> Vec<OwnedRecord> {
        let mut records = Vec::new();
        for (offset, entry) in (0..).zip(&self.entries) {
            let mut headers = Vec::new();
            if let Some(stored) = &entry.headers {
                Headers::of_message(stored.as_borrowed()).read_into(&mut headers).ok();
            }
            records.push(OwnedRecord {
                offset,
                timestamp: entry.timestamp,
                key: entry.key.clone().map(|range| self.bytes[range].to_vec()),
                value: entry.value.clone().map(|range| self.bytes[range].to_vec()),
                headers: headers.iter().map(|(name, value)| ((*name).to_owned(), value.map(Vec::from))).collect(),
            });
        }
        records
    }

    fn store(&mut self, part: &[u8]) -> Range<usize> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(part);
        start..self.bytes.len()
    }
}

/// The size of a record without its headers, as the producer counts it against its limit.
#[inline]
pub fn record_size(key: Option<&[u8]>, value: Option<&[u8]>) -> usize {
    RECORD_OVERHEAD + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len)
}

/// What a header adds to [`record_size`].
#[inline]
pub fn header_size((name, value): Header<'_>) -> usize {
    with_length(name.len()) + with_length(value.map_or(0, <[u8]>::len))
}

/// A length is written as a zigzag varint.
fn with_length(length: usize) -> usize {
    length + (2 * length + 1).ilog2() as usize / 7 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_takes_one_byte_for_each_seven_bits_of_its_double() {
        assert_eq!([0, 63, 64, 8191, 8192].map(|length| with_length(length) - length), [1, 1, 2, 2, 3]);
    }
}
