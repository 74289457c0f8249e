//! Reads and writes Avro container files, a block at a time.
//!
//! The reader and the writer of `apache-avro` are not used. Its reader gives out only decoded values, one after
//! another, whereas the compiled plans work on a block's raw bytes, on several threads. Both also pass the schema
//! through that crate's own model, which drops some attributes and refuses some schemas that Java accepts. Only its
//! codecs are used, to compress.

use std::io::{BufRead, Read};
use std::str::FromStr;

use apache_avro::Codec;
use reschema_schema_model::Schema;
use reschema_schema_model::limits::{Limit, Limits};
use reschema_transform::internal::{read_long, write_long};

use super::decompress::{DecompressError, decompress};
use super::{DAMAGED, OVER_LIMIT, read_error, write_error};
use crate::Error;

pub(super) const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA: &[u8] = b"avro.schema";
const SYNC_BYTES: u64 = 16;

#[derive(Clone)]
pub(super) struct ContainerHeader {
    metadata: Vec<(Vec<u8>, Vec<u8>)>,
    codec: Codec,
    sync: Vec<u8>,
}

pub(super) struct ContainerReader<R> {
    source: ContainerInput<R>,
    header: ContainerHeader,
}

/// A block as it is stored in the file. Its bytes stay compressed until [`ContainerHeader::decompress`] is called.
pub(super) struct Block {
    /// Blocks are numbered from 1.
    number: u64,
    pub records: u64,
    pub bytes: Vec<u8>,
}

/// Reads Avro's numbers and byte strings from a file, and says in errors which block they are in.
struct ContainerInput<R> {
    input: R,
    /// The limit on the size of the header, and of each block.
    max_bytes: Limit,
    /// The number of the block being read, or 0 while the header is read.
    block: u64,
}

impl<R: BufRead> ContainerReader<R> {
    /// Reads the header. The magic bytes must have been read from `input` already.
    pub fn new(input: R, max_bytes: Limit) -> Result<Self, Error> {
        let mut source = ContainerInput { input, max_bytes, block: 0 };
        let mut metadata = Vec::new();
        let mut size = 0;
        loop {
            let count = source.long()?;
            if count == 0 {
                break;
            } else if count < 0 {
                // A negative count is followed by a size in bytes, which is not needed here.
                source.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                let entry = (source.sized()?, source.sized()?);
                size += size_of_val(&entry) + entry.0.len() + entry.1.len();
                if size > max_bytes.value {
                    return Err(source.bad(format!("the file's metadata is larger than {max_bytes}. {OVER_LIMIT}")));
                }
                metadata.push(entry);
            }
        }
        let name = String::from_utf8_lossy(find(&metadata, b"avro.codec").unwrap_or(b"null"));
        let unknown = |_| {
            source.bad(format!(
                "the codec `{name}` is not supported; write the file with null, deflate, snappy, zstandard, bzip2 or \
                 xz"
            ))
        };
        let codec = Codec::from_str(&name).map_err(unknown)?;
        let header = ContainerHeader { codec, sync: source.bytes(SYNC_BYTES)?, metadata };
        Ok(Self { source, header })
    }

    pub fn header(&self) -> &ContainerHeader {
        &self.header
    }

    pub fn schema(&self, limits: &Limits) -> Result<Schema, Error> {
        let text = find(&self.header.metadata, SCHEMA).and_then(|bytes| str::from_utf8(bytes).ok());
        let text = text.ok_or_else(|| self.source.damaged("the schema is missing, or is not valid UTF-8"))?;
        Schema::parse_limited(text, &[], limits)
            .map_err(|error| self.source.bad(format!("the file's schema cannot be read: {error}")))
    }

    pub fn next_block(&mut self) -> Result<Option<Block>, Error> {
        let source = &mut self.source;
        if source.input.fill_buf().map_err(read_error)?.is_empty() {
            return Ok(None);
        }
        source.block += 1;
        let records =
            u64::try_from(source.long()?).map_err(|_| source.damaged("the block's count of records is negative"))?;
        let bytes = source.sized()?;
        if source.bytes(SYNC_BYTES)? != self.header.sync {
            return Err(source.damaged("the block does not end in the file's sync marker"));
        }
        Ok(Some(Block { number: source.block, records, bytes }))
    }
}

impl Block {
    pub fn bad(&self, reason: String) -> Error {
        Error::BadFile { place: format!("block {}", self.number), reason }
    }
}

impl<R: BufRead> ContainerInput<R> {
    fn long(&mut self) -> Result<i64, Error> {
        let mut bytes = self.bytes(1)?;
        while bytes.len() < 10 && bytes.last().is_some_and(|byte| *byte >= 0x80) {
            bytes.extend(self.bytes(1)?);
        }
        read_long(&bytes, 0)
            .map(|(value, _)| value)
            .ok_or_else(|| self.damaged("a count or a length has more than 64 bits"))
    }

    fn sized(&mut self) -> Result<Vec<u8>, Error> {
        let claimed = self.long()?;
        let size =
            u64::try_from(claimed).map_err(|_| self.damaged(&format!("a length of {claimed} bytes is negative")))?;
        if size > self.max_bytes.value as u64 {
            return Err(self.bad(format!("a length of {size} bytes is over {}. {OVER_LIMIT}", self.max_bytes)));
        }
        self.bytes(size)
    }

    /// Reads exactly `count` bytes. The buffer grows only as bytes arrive, so that a false length cannot exhaust the
    /// memory.
    fn bytes(&mut self, count: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(count.min(128 << 10) as usize);
        self.input.by_ref().take(count).read_to_end(&mut bytes).map_err(read_error)?;
        if bytes.len() as u64 == count {
            Ok(bytes)
        } else {
            Err(self.bad("the file ends too soon. Check that it was written and copied in full"))
        }
    }

    fn damaged(&self, reason: &str) -> Error {
        self.bad(format!("{reason}. {DAMAGED}"))
    }

    fn bad(&self, reason: impl Into<String>) -> Error {
        let place = if self.block == 0 { "header".to_owned() } else { format!("block {}", self.block) };
        Error::BadFile { place, reason: reason.into() }
    }
}

impl ContainerHeader {
    /// A header for a container that is made from JSON. The file is not compressed, and gets its schema when the header
    /// is [encoded](Self::encode).
    pub fn new() -> Self {
        let metadata =
            [(SCHEMA, &b""[..]), (b"avro.codec", b"null")].map(|(key, value)| (key.to_vec(), value.to_vec()));
        Self { metadata: metadata.into(), codec: Codec::Null, sync: fastrand::u128(..).to_le_bytes().into() }
    }

    /// Encodes the header with its codec and metadata. `schema` replaces the header's own schema, if it is given.
    pub fn encode(&self, schema: Option<&Schema>) -> Vec<u8> {
        let text = schema.map(|schema| schema.to_string().into_bytes());
        let mut out = MAGIC.to_vec();
        write_long(self.metadata.len() as i64, &mut out);
        for (key, value) in &self.metadata {
            let value = match &text {
                Some(text) if key == SCHEMA => text,
                _ => value,
            };
            for bytes in [key, value] {
                write_long(bytes.len() as i64, &mut out);
                out.extend_from_slice(bytes);
            }
        }
        [&out[..], &[0], &self.sync].concat()
    }

    pub fn decompress(&self, block: &mut Block, max_bytes: Limit) -> Result<(), Error> {
        decompress(self.codec, &mut block.bytes, max_bytes.value).map_err(|error| match error {
            DecompressError::TooLarge => {
                block.bad(format!("the block decompresses to more than {max_bytes}. {OVER_LIMIT}"))
            }
            DecompressError::Damaged(why) => block.bad(format!("the block cannot be decompressed: {why}. {DAMAGED}")),
        })
    }

    /// Compresses `datums`, which holds `records` records, and appends it to `out` as one block. `datums` is left
    /// empty.
    pub fn write_block(&self, records: u64, datums: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<(), Error> {
        self.codec.compress(datums).map_err(|error| write_error(std::io::Error::other(error)))?;
        write_long(records as i64, out);
        write_long(datums.len() as i64, out);
        out.append(datums);
        out.extend_from_slice(&self.sync);
        Ok(())
    }
}

fn find<'a>(metadata: &'a [(Vec<u8>, Vec<u8>)], key: &[u8]) -> Option<&'a [u8]> {
    metadata.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value.as_slice())
}
