//! Avro container files, a block at a time. The header is handled here because `apache-avro` would pass
//! the schema through its own model, which drops attributes.

use std::io::{BufRead, Read};
use std::str::FromStr;

use apache_avro::Codec;
use reschema_schema_model::Schema;
use reschema_schema_model::limits::{Limit, Limits};
use reschema_transform::internal::{read_long, write_long};

use super::decompress::{DecompressError, decompress};
use super::{read_error, write_error};
use crate::Error;

pub(super) const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA: &[u8] = b"avro.schema";

#[derive(Clone)]
pub(super) struct Header {
    metadata: Vec<(Vec<u8>, Vec<u8>)>,
    codec: Codec,
    sync: Vec<u8>,
}

pub(super) struct Reader<R> {
    source: Source<R>,
    header: Header,
}

/// A block as it lies in the file.
pub(super) struct Block {
    /// From 1.
    number: u64,
    pub records: u64,
    pub bytes: Vec<u8>,
}

struct Source<R> {
    input: R,
    /// For the header, and for each block.
    max_bytes: Limit,
    /// The block being read, from 1; 0 in the header.
    block: u64,
}

impl<R: BufRead> Reader<R> {
    /// `input` stands after the magic bytes.
    pub fn new(input: R, max_bytes: Limit) -> Result<Self, Error> {
        let mut source = Source { input, max_bytes, block: 0 };
        let (mut metadata, mut size) = (Vec::new(), 0);
        loop {
            let count = source.long()?;
            if count == 0 {
                break;
            } else if count < 0 {
                source.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                let entry = (source.sized()?, source.sized()?);
                size += size_of_val(&entry) + entry.0.len() + entry.1.len();
                if size > max_bytes.value {
                    return Err(source.bad(format!("it is over {max_bytes}")));
                }
                metadata.push(entry);
            }
        }
        let name = String::from_utf8_lossy(find(&metadata, b"avro.codec").unwrap_or(b"null"));
        let unknown =
            |_| source.bad(format!("the codec `{name}` is not one of null, deflate, snappy, zstandard, bzip2 and xz"));
        let codec = Codec::from_str(&name).map_err(unknown)?;
        let header = Header { codec, sync: source.bytes(16)?, metadata };
        Ok(Self { source, header })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn schema(&self, limits: &Limits) -> Result<Schema, Error> {
        let text = find(&self.header.metadata, SCHEMA).and_then(|it| str::from_utf8(it).ok());
        let text = text.ok_or_else(|| self.source.bad("it holds no schema in UTF-8"))?;
        Schema::parse_limited(text, &[], limits)
            .map_err(|error| self.source.bad(format!("its schema cannot be read: {error}")))
    }

    pub fn next_block(&mut self) -> Result<Option<Block>, Error> {
        let source = &mut self.source;
        if source.input.fill_buf().map_err(read_error)?.is_empty() {
            return Ok(None);
        }
        source.block += 1;
        let records = u64::try_from(source.long()?).map_err(|_| source.bad("its count of records is negative"))?;
        let bytes = source.sized()?;
        if source.bytes(16)? != self.header.sync {
            return Err(source.bad("it does not end in the file's sync marker, so the file is damaged"));
        }
        Ok(Some(Block { number: source.block, records, bytes }))
    }
}

impl Block {
    pub fn bad(&self, reason: String) -> Error {
        Error::BadFile { place: format!("block {}", self.number), reason }
    }
}

impl<R: BufRead> Source<R> {
    fn long(&mut self) -> Result<i64, Error> {
        let mut bytes = self.bytes(1)?;
        while bytes.len() < 10 && bytes.last().is_some_and(|byte| *byte >= 0x80) {
            bytes.extend(self.bytes(1)?);
        }
        read_long(&bytes, 0).map(|(value, _)| value).ok_or_else(|| self.bad("a number is over 64 bits"))
    }

    fn sized(&mut self) -> Result<Vec<u8>, Error> {
        let claimed = self.long()?;
        let size = u64::try_from(claimed).ok().filter(|size| *size <= self.max_bytes.value as u64);
        self.bytes(size.ok_or_else(|| {
            self.bad(format!("it claims {claimed} bytes, which is negative or over {}", self.max_bytes))
        })?)
    }

    /// The buffer grows with what really comes, not with what is claimed.
    fn bytes(&mut self, count: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(count.min(128 << 10) as usize);
        self.input.by_ref().take(count).read_to_end(&mut bytes).map_err(read_error)?;
        if bytes.len() as u64 == count { Ok(bytes) } else { Err(self.bad("the file ends too soon")) }
    }

    fn bad(&self, reason: impl Into<String>) -> Error {
        let place = if self.block == 0 { "header".to_owned() } else { format!("block {}", self.block) };
        Error::BadFile { place, reason: reason.into() }
    }
}

impl Header {
    /// For a file that is made of JSON. It is not compressed, and gets its schema when it is [encoded](Self::encode).
    pub fn new() -> Self {
        let metadata =
            [(SCHEMA, &b""[..]), (b"avro.codec", b"null")].map(|(key, value)| (key.to_vec(), value.to_vec()));
        Self { metadata: metadata.into(), codec: Codec::Null, sync: fastrand::u128(..).to_le_bytes().into() }
    }

    /// The start of a file with the same codec and metadata, and the same schema unless there is a new one.
    pub fn encode(&self, schema: Option<&Schema>) -> Vec<u8> {
        let text = schema.map(|it| it.to_string().into_bytes());
        let mut out = MAGIC.to_vec();
        write_long(self.metadata.len() as i64, &mut out);
        for (key, value) in &self.metadata {
            for bytes in [key, text.as_ref().filter(|_| key == SCHEMA).unwrap_or(value)] {
                write_long(bytes.len() as i64, &mut out);
                out.extend_from_slice(bytes);
            }
        }
        [&out[..], &[0], &self.sync].concat()
    }

    pub fn decompress(&self, block: &mut Block, max_bytes: Limit) -> Result<(), Error> {
        decompress(self.codec, &mut block.bytes, max_bytes.value).map_err(|error| match error {
            DecompressError::TooLarge => block.bad(format!("it decompresses to more than {max_bytes}")),
            DecompressError::Damaged(why) => block.bad(format!("it cannot be decompressed: {why}")),
        })
    }

    /// Appends a block of so many records to `out`, and empties `datums`.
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
