//! Records as they are written.

use std::collections::VecDeque;
use std::ops::Range;

use rdkafka::message::OwnedHeaders;

use crate::batch::{Body, MAX_PREFIX_BYTES, varint_size, write_body};
use crate::record::{HeaderStorage, append, borrow_header};
use crate::{Header, Headers, OwnedRecord, Record, TopicPartition};

/// The most that a record's length, attributes, timestamp, offset and counts take.
const RECORD_OVERHEAD: usize = 36;
/// One large record says little about the size of the next.
const MAX_RESERVED_BYTES: usize = 256 << 10;

pub(crate) const TOO_LARGE_REMEDY: &str =
    ". Raise the topic's max.message.bytes, or compress harder with target.compression.type=zstd";

/// Records for one partition, in order.
pub struct OutputBatch {
    pub(crate) partition: TopicPartition,
    /// The records' bodies, end to end, encoded as a broker takes them.
    pub(crate) bytes: Vec<u8>,
    pub(crate) entries: VecDeque<Entry>,
}

pub(crate) struct Entry {
    pub body: Range<usize>,
    pub timestamp: Option<i64>,
    /// Headers that librdkafka has read stay in its form, which alone keeps their names byte for byte. The body then
    /// has none.
    pub librdkafka_headers: Option<OwnedHeaders>,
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

    #[inline]
    pub fn push<'h>(&mut self, record: &OutputRecord<'h>, added_headers: impl IntoIterator<Item = Header<'h>>) {
        let (start, bytes) = (self.bytes.len(), &mut self.bytes);
        let body = Body { key: record.key, value: record.value, ..Body::default() };
        let mut librdkafka_headers = None;
        match record.copied_headers.0 {
            HeaderStorage::Encoded(headers) => write_body(&Body { headers, ..body }, added_headers, bytes),
            HeaderStorage::Owned(headers) => {
                write_body(&body, headers.iter().map(borrow_header).chain(added_headers), bytes);
            }
            HeaderStorage::Librdkafka(headers) => {
                write_body(&body, [], bytes);
                librdkafka_headers = append(Some(headers.detach()), added_headers);
            }
        }
        self.entries.push_back(Entry { body: start..bytes.len(), timestamp: record.timestamp, librdkafka_headers });
    }

    /// The records, numbered from 0.
    pub fn to_records(&self) -> Vec<OwnedRecord> {
        let mut records = Vec::new();
        for (offset, entry) in (0..).zip(&self.entries) {
            let Body { key, value, headers } = entry.body(&self.bytes);
            let headers = match &entry.librdkafka_headers {
                Some(stored) => Headers::of_message(stored.as_borrowed()),
                None => Headers::of_encoded(headers),
            };
            let record = Record { offset, timestamp: entry.timestamp, has_log_append_time: false, key, value, headers };
            records.push(OwnedRecord::of(&record));
        }
        records
    }

    /// The most that the records take in a batch, before compression.
    pub(crate) fn max_encoded_bytes(&self) -> usize {
        self.bytes.len() + self.entries.len() * MAX_PREFIX_BYTES
    }

    /// Parts that keep both limits, except that a record is never divided. None is empty.
    pub(crate) fn split(self, max_bytes: usize, max_records: usize) -> Vec<Self> {
        if (1..=max_records).contains(&self.entries.len()) && self.max_encoded_bytes() <= max_bytes {
            return vec![self];
        }
        let mut parts: Vec<Self> = Vec::new();
        for entry in self.entries {
            let body = &self.bytes[entry.body];
            let has_room = |part: &mut Self| {
                part.entries.len() < max_records
                    && part.max_encoded_bytes() + MAX_PREFIX_BYTES + body.len() <= max_bytes
            };
            let mut part = parts.pop_if(has_room).unwrap_or_else(|| Self::new(self.partition.clone()));
            part.entries.push_back(Entry { body: part.bytes.len()..part.bytes.len() + body.len(), ..entry });
            part.bytes.extend_from_slice(body);
            parts.push(part);
        }
        parts
    }
}

impl Entry {
    /// `bytes` are those of its batch.
    pub fn body<'a>(&self, bytes: &'a [u8]) -> Body<'a> {
        // It is whole, as `push` wrote it.
        Body::read(&bytes[self.body.clone()]).unwrap_or_default()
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
