//! Confluent's framing: a schema's id or GUID, before the datum or in a header.

use std::fmt;

use reschema_transform::internal::write_long;
use reschema_transform::{Header, Part, Record};
use uuid::Uuid;

/// How a record names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum SchemaId {
    /// Magic byte 0.
    Id(i32),
    /// Magic byte 1.
    Guid([u8; 16]),
}

/// The ids by which a record can name a registered schema.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ids {
    /// The numeric id.
    pub id: i32,
    /// The GUID, if the registry has GUIDs.
    pub guid: Option<[u8; 16]>,
}

/// A key or value, taken apart.
///
/// ```
/// use reschema_transform::Part;
/// use reschema_wire::{Frame, SchemaId};
///
/// let frame = Frame::read(Part::Value, &[0, 0, 0, 0, 7, 0x54], &[])?;
/// assert_eq!((frame.id, frame.body), (SchemaId::Id(7), &[0x54][..]));
/// # Ok::<(), reschema_wire::FrameError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// The writer's schema.
    pub id: SchemaId,
    /// Whether the id came from a header.
    pub in_header: bool,
    /// The datum. Under a schema of plain `bytes` it has no length.
    pub body: &'a [u8],
    /// The bytes that follow the id in a header. Protobuf keeps its message indexes there.
    #[doc(hidden)]
    pub tail: &'a [u8],
}

/// The bytes are not in Confluent's framing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// There are no bytes, not even a magic byte.
    #[error("it is empty")]
    Empty,
    /// The first byte is neither 0 nor 1.
    #[error("it starts with the byte {0:#04x}, not 0x00 or 0x01")]
    UnknownMagic(u8),
    /// The bytes end inside the schema id.
    #[error("it ends inside the schema id")]
    Truncated,
    /// The header of this name holds no id.
    #[error("the header {0} holds no schema id")]
    Header(&'static str),
}

impl<'a> Frame<'a> {
    /// Splits a key or value into its schema id and its body. The id is taken from the last id header, or from the
    /// start of `payload` if that header is missing or null. A malformed id header is an error.
    #[inline]
    pub fn read(part: Part, payload: &'a [u8], headers: &[Header<'a>]) -> Result<Self, FrameError> {
        match id_header(part, headers) {
            None => SchemaId::read(payload).map(|(id, body)| Self { id, in_header: false, body, tail: &[] }),
            Some(header) => match SchemaId::read(header) {
                Ok((id, tail)) => Ok(Self { id, in_header: true, body: payload, tail }),
                Err(_) => Err(FrameError::Header(header_name(part))),
            },
        }
    }
}

impl SchemaId {
    /// The numeric id; `None` for a GUID.
    pub(crate) fn number(self) -> Option<i32> {
        match self {
            Self::Id(id) => Some(id),
            Self::Guid(_) => None,
        }
    }

    /// Appends the magic byte and the id: a prefix, or the value of a header.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Id(id) => {
                out.push(0);
                out.extend_from_slice(&id.to_be_bytes());
            }
            Self::Guid(guid) => {
                out.push(1);
                out.extend_from_slice(guid);
            }
        }
    }

    /// Whether this is likely to be a real id. Registries count ids up from 1 or from 100,001, and random bytes seldom
    /// give a number that small.
    pub(crate) fn is_plausible(self) -> bool {
        matches!(self, Self::Id(1..0x100_0000))
    }

    #[inline]
    fn read(bytes: &[u8]) -> Result<(Self, &[u8]), FrameError> {
        match bytes.split_first().ok_or(FrameError::Empty)? {
            (0, rest) => rest.split_first_chunk().map(|(id, rest)| (Self::Id(i32::from_be_bytes(*id)), rest)),
            (1, rest) => rest.split_first_chunk().map(|(guid, rest)| (Self::Guid(*guid), rest)),
            (magic, _) => return Err(FrameError::UnknownMagic(*magic)),
        }
        .ok_or(FrameError::Truncated)
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(out),
            Self::Guid(guid) => Uuid::from_bytes(*guid).fmt(out),
        }
    }
}

/// The name of another vendor's wire format that a key or value seems to be in, to explain why it cannot be read.
pub fn foreign_framing(part: Part, record: &Record<'_>) -> Option<&'static str> {
    let names =
        [["apicurio.key.globalId", "apicurio.key.contentId"], ["apicurio.value.globalId", "apicurio.value.contentId"]]
            [part];
    if id_header(part, record.headers()).is_some() {
        return None;
    }
    if record.headers().iter().any(|(name, _)| names.contains(name)) {
        return Some("Apicurio's wire format, with the id in a header");
    }
    match record.part(part)? {
        [0, 0, 0, 0, 0, _, _, _, _, ..] => Some("Apicurio's wire format, with an id of 8 bytes"),
        [3, 0 | 5, rest @ ..] if rest.len() >= 16 => Some("AWS Glue's wire format"),
        [0xc3, 1, rest @ ..] if rest.len() >= 8 => Some("Avro's single-object encoding"),
        _ => None,
    }
}

pub(crate) fn header_name(part: Part) -> &'static str {
    ["__key_schema_id", "__value_schema_id"][part]
}

#[inline]
pub(crate) fn id_header<'a>(part: Part, headers: &[Header<'a>]) -> Option<&'a [u8]> {
    headers.iter().rev().find(|(name, _)| *name == header_name(part))?.1
}

/// Appends the Avro datum that a body of plain `bytes` stands for.
pub(crate) fn write_with_length(body: &[u8], out: &mut Vec<u8>) {
    write_long(body.len() as i64, out);
    out.extend_from_slice(body);
}
