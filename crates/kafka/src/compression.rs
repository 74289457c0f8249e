//! How large a batch is on its way to the broker.

/// librdkafka compresses LZ4 in independent blocks of this size.
const LZ4_BLOCK: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Compression {
    /// The header of a record batch, which is never compressed.
    pub const BATCH_OVERHEAD: usize = 61;

    /// Takes the names that producers and topics use. A topic's `producer` names none.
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

    /// About how large these bytes become. Another encoder of the same format may differ by some percent.
    pub fn compressed_size(self, records: &[u8]) -> usize {
        let compressed = match self {
            Self::None => None,
            Self::Gzip => Some(miniz_oxide::deflate::compress_to_vec(records, 6).len()),
            Self::Snappy => snap::raw::Encoder::new().compress_vec(records).ok().map(|bytes| bytes.len()),
            Self::Lz4 => Some(records.chunks(LZ4_BLOCK).map(|block| lz4_flex::block::compress(block).len()).sum()),
            Self::Zstd => zstd::bulk::compress(records, 3).ok().map(|bytes| bytes.len()),
        };
        // The producer sends a batch as it is where compression would make it larger.
        compressed.map_or(records.len(), |size| size.min(records.len()))
    }
}
