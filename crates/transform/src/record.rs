//! The input of a plan: a record, and the formats of its key and value.

use std::fmt;

use reschema_schema_model::Schema;

use crate::Converter;

/// The key or the value of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Part {
    /// The key.
    Key,
    /// The value.
    Value,
}

impl Part {
    /// Key, then value: the order of arrays that are indexed by a part.
    pub const BOTH: [Self; 2] = [Self::Key, Self::Value];

    /// The suffix of a transform's type that selects this part, as in `Flatten$Value`.
    pub(crate) fn suffix(self) -> &'static str {
        ["$Key", "$Value"][self]
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(["key", "value"][*self])
    }
}

impl<T> std::ops::Index<Part> for [T; 2] {
    type Output = T;

    fn index(&self, part: Part) -> &T {
        &self[part as usize]
    }
}

impl<T> std::ops::IndexMut<Part> for [T; 2] {
    fn index_mut(&mut self, part: Part) -> &mut T {
        &mut self[part as usize]
    }
}

/// How a key or value is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// An Avro datum.
    Avro,
    /// Schemaless JSON.
    Json,
    /// Anything else, text included. It is copied, and no transform can look inside.
    Bytes,
    /// The encoding of one of Kafka Connect's converters.
    Converter(Converter),
}

impl Format {
    /// Whether opaque bytes can be written in this format unchanged.
    pub(crate) fn takes_plain_bytes(self) -> bool {
        matches!(self, Self::Converter(Converter::String | Converter::ByteArray))
    }
}

/// A [`Format`] with what is needed to read it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// Avro datums, without framing, written with this schema.
    Avro(Schema),
    /// Schemaless JSON.
    Json,
    /// Opaque bytes.
    Bytes,
    /// What this converter has written. A key or value that no step changes keeps its bytes.
    Converter(Converter),
    /// The key or value is present, but its shape is not known yet. [`Plan::outcomes`](crate::Plan::outcomes) assumes
    /// that the transforms which read it succeed, so it can still tell the target topics and what becomes of the other
    /// part. No record can be rewritten with such a plan.
    Unknown,
}

/// A header's name and its value, which may be null.
pub type Header<'a> = (&'a str, Option<&'a [u8]>);

/// One record. A null value is a tombstone, which is not the same as an empty one.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    parts: [Option<&'a [u8]>; 2],
    headers: &'a [Header<'a>],
    /// Indexed by [`Meta`]. With `has_meta` it takes 36 bytes where `[Option<i64>; 4]` takes 64, which matters because
    /// a record is copied often.
    meta: [i64; 4],
    has_meta: [bool; 4],
}

/// A record's metadata.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Meta {
    Partition,
    Offset,
    Timestamp,
    /// The timestamp that a step has given the record.
    NewTimestamp,
}

impl<'a> Record<'a> {
    /// A record without headers.
    pub fn new(key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { parts: [key, value], headers: &[], meta: [0; 4], has_meta: [false; 4] }
    }

    /// The same record with these headers.
    pub fn with_headers(self, headers: &'a [Header<'a>]) -> Self {
        Self { headers, ..self }
    }

    /// The same record at this place in its topic, which `InsertField` can add.
    pub fn with_position(self, partition: i32, offset: i64) -> Self {
        self.with_meta(Meta::Partition, Some(partition.into())).with_meta(Meta::Offset, Some(offset))
    }

    /// The same record with this timestamp, in milliseconds since 1970.
    pub fn with_timestamp(self, timestamp: Option<i64>) -> Self {
        self.with_meta(Meta::Timestamp, timestamp)
    }

    /// The same record with another key and value.
    pub fn with_parts(self, key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { parts: [key, value], ..self }
    }

    pub(crate) fn with_meta(mut self, meta: Meta, value: Option<i64>) -> Self {
        self.meta[meta as usize] = value.unwrap_or_default();
        self.has_meta[meta as usize] = value.is_some();
        self
    }

    pub(crate) fn meta(&self, meta: Meta) -> Option<i64> {
        self.has_meta[meta as usize].then_some(self.meta[meta as usize])
    }

    /// The bytes of the key or the value.
    pub fn part(&self, part: Part) -> Option<&'a [u8]> {
        self.parts[part]
    }

    /// The headers, in order.
    pub fn headers(&self) -> &'a [Header<'a>] {
        self.headers
    }
}
