//! Records as they are read.

use rdkafka::Message;
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Headers as _, OwnedHeaders};

use crate::TopicPartition;
use crate::panics::catch_panic;

/// A name, and a value that may be null.
pub type Header<'a> = (&'a str, Option<&'a [u8]>);

/// At least one record of one partition, with rising offsets.
pub struct RecordBatch<'a> {
    partition: TopicPartition,
    records: Storage<'a>,
}

enum Storage<'a> {
    Librdkafka(Vec<BorrowedMessage<'a>>),
    Owned(Vec<OwnedRecord>),
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub offset: i64,
    /// In milliseconds.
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
pub struct Headers<'a>(HeaderStorage<'a>);

#[derive(Clone, Copy)]
enum HeaderStorage<'a> {
    Librdkafka(&'a BorrowedHeaders),
    Owned(&'a [(String, Option<Vec<u8>>)]),
}

#[derive(Debug, thiserror::Error)]
#[error("the name of a header is not UTF-8")]
pub struct IllegalHeaderName;

impl<'a> RecordBatch<'a> {
    pub fn new(partition: TopicPartition, records: Vec<OwnedRecord>) -> Self {
        Self { partition, records: Storage::Owned(records) }
    }

    pub(crate) fn of_messages(partition: TopicPartition, messages: Vec<BorrowedMessage<'a>>) -> Self {
        Self { partition, records: Storage::Librdkafka(messages) }
    }

    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        let count = match &self.records {
            Storage::Librdkafka(messages) => messages.len(),
            Storage::Owned(records) => records.len(),
        };
        (0..count).map(|index| match &self.records {
            Storage::Librdkafka(messages) => Record::of_message(&messages[index]),
            Storage::Owned(records) => records[index].as_record(),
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

    pub(crate) fn of_message(headers: &'a BorrowedHeaders) -> Self {
        Self(HeaderStorage::Librdkafka(headers))
    }

    /// Replaces the content of `list`, which is empty after an error. librdkafka cuts a name at a NUL.
    pub fn read_into(self, list: &mut Vec<Header<'a>>) -> Result<(), IllegalHeaderName> {
        list.clear();
        let read = catch_panic(|| list.extend((0..self.count()).filter_map(|index| self.get(index))));
        if read.is_none() {
            list.clear();
        }
        read.ok_or(IllegalHeaderName)
    }

    /// It can be read even if those before it cannot.
    pub fn last(self) -> Option<Header<'a>> {
        catch_panic(|| self.get(self.count().checked_sub(1)?))?
    }

    /// Keeps the names byte for byte.
    pub(crate) fn copy(self) -> Option<OwnedHeaders> {
        match self.0 {
            HeaderStorage::Librdkafka(headers) => Some(headers.detach()),
            HeaderStorage::Owned(headers) => {
                append(None, headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())))
            }
        }
    }

    fn count(self) -> usize {
        match self.0 {
            HeaderStorage::Librdkafka(headers) => headers.count(),
            HeaderStorage::Owned(headers) => headers.len(),
        }
    }

    /// The client panics on a name that is not UTF-8.
    fn get(self, index: usize) -> Option<Header<'a>> {
        match self.0 {
            HeaderStorage::Librdkafka(headers) => headers.try_get(index).map(|header| (header.key, header.value)),
            HeaderStorage::Owned(headers) => headers.get(index).map(|(name, value)| (name.as_str(), value.as_deref())),
        }
    }
}

/// `None` stands for no headers, which costs no allocation.
pub(crate) fn append<'h>(
    mut headers: Option<OwnedHeaders>,
    added: impl IntoIterator<Item = Header<'h>>,
) -> Option<OwnedHeaders> {
    for (key, value) in added {
        let so_far = headers.unwrap_or_else(|| OwnedHeaders::new_with_capacity(1));
        headers = Some(so_far.insert(rdkafka::message::Header { key, value }));
    }
    headers
}
