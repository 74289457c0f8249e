//! Records as they are written.

use std::collections::VecDeque;
use std::ops::Range;

use rdkafka::message::OwnedHeaders;

use crate::batch::{MAX_PREFIX_BYTES, RecordBody, varint_size, write_body};
use crate::record::{HeaderStorage, append_headers, borrow_header};
use crate::{Header, Headers, OwnedRecord, Record, TopicPartition};

/// The most bytes that a record's length, attributes, timestamp, offset and counts can take.
const RECORD_OVERHEAD: usize = 36;
/// A new batch reserves no more than this, because one large record says little about the size of the next.
const MAX_RESERVED_BYTES: usize = 256 << 10;

pub(crate) const TOO_LARGE_REMEDY: &str =
    ". Raise the topic's max.message.bytes, or compress harder with target.compression.type=zstd";

/// Records for one partition, in order.
pub struct OutputBatch {
    pub(crate) partition: TopicPartition,
    /// The records' bodies, end to end, encoded as a broker takes them.
    pub(crate) bytes: Vec<u8>,
    pub(crate) entries: VecDeque<OutputEntry>,
}

/// One record of an [`OutputBatch`]. `body` is its range in the batch's bytes.
pub(crate) struct OutputEntry {
    pub body: Range<usize>,
    pub timestamp: Option<i64>,
    /// Headers that librdkafka has read stay in librdkafka's own type, because only that keeps their names byte for
    /// byte. The body then has no headers.
    pub librdkafka_headers: Option<OwnedHeaders>,
}

pub struct OutputRecord<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// `None` means the time of sending, and -1 means no timestamp. librdkafka also treats 0 as the time of sending.
    pub timestamp: Option<i64>,
    /// Headers to copy from a record that was read. They come before any added headers.
    pub copied_headers: Headers<'a>,
}

impl OutputBatch {
    pub fn new(partition: TopicPartition) -> Self {
        Self { partition, bytes: Vec::new(), entries: VecDeque::new() }
    }

    /// An empty batch with room for `records` records of about `record_bytes` each.
    pub fn with_capacity(partition: TopicPartition, records: usize, record_bytes: usize) -> Self {
        let bytes = Vec::with_capacity(records.saturating_mul(record_bytes).min(MAX_RESERVED_BYTES));
        Self { partition, bytes, entries: VecDeque::with_capacity(records) }
    }

    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    #[inline]
    pub fn push<'h>(&mut self, record: &OutputRecord<'h>, added_headers: impl IntoIterator<Item = Header<'h>>) {
        let start = self.bytes.len();
        let bytes = &mut self.bytes;
        let body = RecordBody { key: record.key, value: record.value, ..RecordBody::default() };
        let mut librdkafka_headers = None;
        match record.copied_headers.0 {
            HeaderStorage::Encoded(headers) => write_body(&RecordBody { headers, ..body }, added_headers, bytes),
            HeaderStorage::Owned(headers) => {
                write_body(&body, headers.iter().map(borrow_header).chain(added_headers), bytes);
            }
            HeaderStorage::Librdkafka(headers) => {
                write_body(&body, [], bytes);
                librdkafka_headers = append_headers(Some(headers.detach()), added_headers);
            }
        }
        self.entries.push_back(OutputEntry {
            body: start..bytes.len(),
            timestamp: record.timestamp,
            librdkafka_headers,
        });
    }

    /// The records, numbered from 0.
    pub fn to_records(&self) -> Vec<OwnedRecord> {
        let mut records = Vec::new();
        for (offset, entry) in (0..).zip(&self.entries) {
            let RecordBody { key, value, headers } = entry.body(&self.bytes);
            let headers = match &entry.librdkafka_headers {
                Some(stored) => Headers::of_message(stored.as_borrowed()),
                None => Headers::of_encoded(headers),
            };
            let record = Record { offset, timestamp: entry.timestamp, has_log_append_time: false, key, value, headers };
            records.push(OwnedRecord::of(&record));
        }
        records
    }

    /// The most bytes that the records can take in a Kafka batch, before compression.
    pub(crate) fn max_encoded_bytes(&self) -> usize {
        self.bytes.len() + self.entries.len() * MAX_PREFIX_BYTES
    }

    /// Splits the batch into non-empty batches within both limits. A record over `max_bytes` gets a batch of its own.
    pub(crate) fn split(self, max_bytes: usize, max_records: usize) -> Vec<Self> {
        if (1..=max_records).contains(&self.entries.len()) && self.max_encoded_bytes() <= max_bytes {
            return vec![self];
        }
        let mut batches: Vec<Self> = Vec::new();
        for entry in self.entries {
            let body = &self.bytes[entry.body];
            let has_room = |batch: &mut Self| {
                batch.entries.len() < max_records
                    && batch.max_encoded_bytes() + MAX_PREFIX_BYTES + body.len() <= max_bytes
            };
            let mut batch = batches.pop_if(has_room).unwrap_or_else(|| Self::new(self.partition.clone()));
            batch.entries.push_back(OutputEntry { body: batch.bytes.len()..batch.bytes.len() + body.len(), ..entry });
            batch.bytes.extend_from_slice(body);
            batches.push(batch);
        }
        batches
    }
}

impl OutputEntry {
    /// Reads the record's body out of `bytes`, which must be those of its batch.
    pub fn body<'a>(&self, bytes: &'a [u8]) -> RecordBody<'a> {
        // This cannot fail, because `push` wrote the body.
        RecordBody::read(&bytes[self.body.clone()]).unwrap_or_default()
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
    let with_length = |length: usize| varint_size(length as i64) + length;
    with_length(name.len()) + with_length(value.map_or(0, <[u8]>::len))
}
