//! Records as they are read.

use rdkafka::Message;
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Headers as _, OwnedHeaders};

use crate::TopicPartition;
use crate::batch::{EncodedHeaders, Records};
use crate::panics::catch_panic;

/// A name, and a value that may be null.
pub type Header<'a> = (&'a str, Option<&'a [u8]>);

/// At least one record of one partition, with rising offsets.
pub struct RecordBatch<'a> {
    partition: TopicPartition,
    records: RecordStorage<'a>,
}

enum RecordStorage<'a> {
    Encoded(Records),
    Librdkafka(Vec<BorrowedMessage<'a>>),
    Owned(Vec<OwnedRecord>),
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    /// Whether the broker has set the timestamp.
    pub has_log_append_time: bool,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnedRecord {
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// A record's headers, not yet read. They can be copied to another record even if they cannot be read.
#[derive(Clone, Copy)]
pub struct Headers<'a>(pub(crate) HeaderStorage<'a>);

#[derive(Clone, Copy)]
pub(crate) enum HeaderStorage<'a> {
    Encoded(EncodedHeaders<'a>),
    Librdkafka(&'a BorrowedHeaders),
    Owned(&'a [(String, Option<Vec<u8>>)]),
}

/// Reads the headers of one record after another. If consecutive records have the same headers, they are parsed only
/// once.
#[derive(Default)]
pub struct HeaderReader<'a> {
    list: Vec<Header<'a>>,
    /// The bytes from which `list` was read.
    encoded: Option<EncodedHeaders<'a>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the name of a header is not UTF-8")]
pub struct IllegalHeaderName;

impl<'a> RecordBatch<'a> {
    pub fn new(partition: TopicPartition, records: Vec<OwnedRecord>) -> Self {
        Self { partition, records: RecordStorage::Owned(records) }
    }

    pub(crate) fn of_records(partition: TopicPartition, records: Records) -> Self {
        Self { partition, records: RecordStorage::Encoded(records) }
    }

    pub(crate) fn of_messages(partition: TopicPartition, messages: Vec<BorrowedMessage<'a>>) -> Self {
        Self { partition, records: RecordStorage::Librdkafka(messages) }
    }

    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    #[inline]
    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        let count = match &self.records {
            RecordStorage::Encoded(records) => records.len(),
            RecordStorage::Librdkafka(messages) => messages.len(),
            RecordStorage::Owned(records) => records.len(),
        };
        (0..count).map(|index| match &self.records {
            RecordStorage::Encoded(records) => records.get(index),
            RecordStorage::Librdkafka(messages) => Record::of_message(&messages[index]),
            RecordStorage::Owned(records) => records[index].as_record(),
        })
    }
}

impl<'a> Record<'a> {
    #[inline]
    fn of_message(message: &'a BorrowedMessage<'_>) -> Self {
        let timestamp = message.timestamp();
        Self {
            offset: message.offset(),
            timestamp: timestamp.to_millis(),
            has_log_append_time: matches!(timestamp, rdkafka::Timestamp::LogAppendTime(_)),
            key: message.key(),
            value: message.payload(),
            headers: message.headers().map_or(Headers::NONE, Headers::of_message),
        }
    }
}

impl OwnedRecord {
    /// Copies a record. If its headers cannot be read, the copy has none.
    pub fn of(record: &Record<'_>) -> Self {
        let mut headers = Vec::new();
        record.headers.read_into(&mut headers).ok();
        Self::with_headers(record, &headers)
    }

    /// The record with these headers in place of its own.
    pub fn with_headers(record: &Record<'_>, headers: &[Header<'_>]) -> Self {
        Self {
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: headers.iter().map(|(name, value)| ((*name).to_owned(), value.map(Vec::from))).collect(),
        }
    }

    pub fn as_record(&self) -> Record<'_> {
        Record {
            offset: self.offset,
            timestamp: self.timestamp,
            has_log_append_time: false,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: Headers(HeaderStorage::Owned(&self.headers)),
        }
    }
}

impl<'a> Headers<'a> {
    pub const NONE: Self = Self(HeaderStorage::Owned(&[]));

    pub(crate) fn of_encoded(headers: EncodedHeaders<'a>) -> Self {
        Self(HeaderStorage::Encoded(headers))
    }

    pub(crate) fn of_message(headers: &'a BorrowedHeaders) -> Self {
        Self(HeaderStorage::Librdkafka(headers))
    }

    /// Replaces the content of `list` with the headers. After an error, `list` is empty. librdkafka truncates a name at
    /// a NUL byte.
    #[inline]
    pub fn read_into(self, list: &mut Vec<Header<'a>>) -> Result<(), IllegalHeaderName> {
        list.clear();
        let read = match self.0 {
            HeaderStorage::Encoded(headers) => push_encoded_headers(headers, list),
            // The `rdkafka` crate panics on a name that is not UTF-8.
            HeaderStorage::Librdkafka(headers) => {
                catch_panic(|| list.extend(headers.iter().map(|header| (header.key, header.value))))
            }
            HeaderStorage::Owned(headers) => {
                list.extend(headers.iter().map(borrow_header));
                Some(())
            }
        };
        if read.is_none() {
            list.clear();
        }
        read.ok_or(IllegalHeaderName)
    }

    /// The last header. It can be read even if the names of earlier headers are not UTF-8.
    pub fn last(self) -> Option<Header<'a>> {
        match self.0 {
            HeaderStorage::Encoded(headers) => {
                let (name, value) = headers.last()?;
                Some((str::from_utf8(name).ok()?, value))
            }
            HeaderStorage::Librdkafka(headers) => {
                let header = catch_panic(|| headers.try_get(headers.count().checked_sub(1)?))??;
                Some((header.key, header.value))
            }
            HeaderStorage::Owned(headers) => headers.last().map(borrow_header),
        }
    }
}

impl<'a> HeaderReader<'a> {
    #[inline]
    pub fn read(&mut self, headers: Headers<'a>) -> Result<&[Header<'a>], IllegalHeaderName> {
        let encoded = if let HeaderStorage::Encoded(encoded) = headers.0 { Some(encoded) } else { None };
        if encoded.is_none() || encoded != self.encoded {
            self.encoded = None;
            headers.read_into(&mut self.list)?;
            self.encoded = encoded;
        }
        Ok(&self.list)
    }
}

/// Returns `None` at the first name that is not UTF-8.
#[inline]
fn push_encoded_headers<'a>(headers: EncodedHeaders<'a>, list: &mut Vec<Header<'a>>) -> Option<()> {
    for (name, value) in headers {
        list.push((str::from_utf8(name).ok()?, value));
    }
    Some(())
}

pub(crate) fn borrow_header((name, value): &(String, Option<Vec<u8>>)) -> Header<'_> {
    (name, value.as_deref())
}

/// Appends to librdkafka's headers. `None` stands for no headers, which costs no allocation.
pub(crate) fn append_headers<'h>(
    mut headers: Option<OwnedHeaders>,
    added: impl IntoIterator<Item = Header<'h>>,
) -> Option<OwnedHeaders> {
    for (key, value) in added {
        let so_far = headers.unwrap_or_else(|| OwnedHeaders::new_with_capacity(1));
        headers = Some(so_far.insert(rdkafka::message::Header { key, value }));
    }
    headers
}
