//! The compression codecs of record batches.

use std::io::{self, BufRead, BufReader, Read, Write};

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use crate::batch::HEADER_BYTES;

/// Java frames Snappy data in its own way, which the `snap` crate does not read: this magic, two version numbers, and
/// then blocks that each begin with their length.
const JAVA_SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
const JAVA_SNAPPY_HEADER_BYTES: usize = 16;
/// Three bytes of Snappy decompress to at most 64.
const MAX_SNAPPY_RATIO: usize = 22;
const BUFFER_BYTES: usize = 32 << 10;

/// A compression codec. Its discriminant is the number that stands for it in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    /// The size of a record batch's header, which is never compressed.
    pub const BATCH_OVERHEAD: usize = HEADER_BYTES;
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// Parses the `compression.type` of a producer or a topic. The topic setting `producer` names no codec, and gives
    /// `None`.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "none" | "uncompressed" => Some(Self::None),
            "gzip" => Some(Self::Gzip),
            "snappy" => Some(Self::Snappy),
            "lz4" => Some(Self::Lz4),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Estimates the compressed size of `records`. Another encoder of the same format may differ by a few percent.
    pub fn compressed_size(self, records: &[u8]) -> usize {
        let mut compressed = Vec::new();
        // The producer sends a batch as it is where compression would make it larger.
        self.compress(records, &mut compressed).map_or(records.len(), |()| compressed.len().min(records.len()))
    }

    pub(crate) fn id(self) -> i16 {
        self as i16
    }

    pub(crate) fn from_id(id: i16) -> Option<Self> {
        Self::ALL.into_iter().find(|compression| compression.id() == id)
    }

    /// Appends the compressed `records` to `out`.
    pub(crate) fn compress(self, records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.extend_from_slice(records),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Self::Snappy => out.extend(snap::raw::Encoder::new().compress_vec(records)?),
            Self::Lz4 => {
                // Java refuses blocks that depend on one another. Independent blocks share no history, so larger blocks
                // are faster and compress better, but a reader allocates memory for a whole block.
                let block_size = if records.len() > 64 << 10 { BlockSize::Max256KB } else { BlockSize::Max64KB };
                let frame = FrameInfo::new().block_size(block_size).block_mode(BlockMode::Independent);
                let mut encoder = FrameEncoder::with_frame_info(frame, out);
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Self::Zstd => out.extend(zstd::bulk::compress(records, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        }
        Ok(())
    }

    /// Returns a reader that decompresses only as much as is read from it.
    pub(crate) fn decompress(self, records: Bytes) -> io::Result<Box<dyn BufRead + Send>> {
        Ok(match self {
            Self::None => Box::new(records.reader()),
            // Compaction can leave a batch that names a codec and holds nothing.
            _ if records.is_empty() => Box::new(io::empty()),
            Self::Gzip => buffered(flate2::bufread::MultiGzDecoder::new(records.reader())),
            Self::Snappy if records.starts_with(JAVA_SNAPPY_MAGIC) => {
                let blocks = records.slice(JAVA_SNAPPY_HEADER_BYTES.min(records.len())..);
                buffered(JavaSnappy { blocks, decompressed: Bytes::new() })
            }
            Self::Snappy => Box::new(snappy_block(&records)?.reader()),
            Self::Lz4 => Box::new(Lz4Frame { decoder: FrameDecoder::new(records.reader()), has_ended: false }),
            Self::Zstd => buffered(zstd::Decoder::with_buffer(records.reader())?),
        })
    }
}

fn buffered(decoder: impl Read + Send + 'static) -> Box<dyn BufRead + Send> {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, decoder))
}

/// Reads only the first LZ4 frame, as Java does. The decoder would continue with a second frame, and can panic if that
/// frame has other settings.
struct Lz4Frame {
    decoder: FrameDecoder<Reader<Bytes>>,
    has_ended: bool,
}

impl BufRead for Lz4Frame {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.has_ended {
            return Ok(&[]);
        }
        let decompressed = self.decoder.fill_buf()?;
        self.has_ended = decompressed.is_empty();
        Ok(decompressed)
    }

    fn consume(&mut self, count: usize) {
        self.decoder.consume(count);
    }
}

impl Read for Lz4Frame {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

/// Reads Snappy in Java's framing, one block at a time.
struct JavaSnappy {
    blocks: Bytes,
    /// The unread rest of the block that was decompressed last.
    decompressed: Bytes,
}

impl Read for JavaSnappy {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.decompressed.is_empty() && !self.blocks.is_empty() {
            let length = self.blocks.try_get_u32()? as usize;
            self.decompressed = snappy_block(self.blocks.get(..length).ok_or(io::ErrorKind::UnexpectedEof)?)?;
            self.blocks.advance(length);
        }
        (&mut self.decompressed).reader().read(out)
    }
}

fn snappy_block(block: &[u8]) -> io::Result<Bytes> {
    if snap::raw::decompress_len(block)? > block.len().saturating_mul(MAX_SNAPPY_RATIO) {
        return Err(io::Error::other("a Snappy block claims more bytes than it can hold"));
    }
    Ok(snap::raw::Decoder::new().decompress_vec(block)?.into())
}
