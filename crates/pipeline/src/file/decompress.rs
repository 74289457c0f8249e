//! Decompresses a container's block, up to a limit on its size. `apache-avro` can decompress too, but its limit is set
//! once for the whole process, whereas each job has its own.

use std::io::{self, Read};

use apache_avro::Codec;
use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_with_limit};

#[derive(Debug)]
pub(super) enum DecompressError {
    TooLarge,
    Damaged(String),
}

impl From<io::Error> for DecompressError {
    fn from(error: io::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(super) fn decompress(codec: Codec, block: &mut Vec<u8>, max_bytes: usize) -> Result<(), DecompressError> {
    let input = block.as_slice();
    *block = match codec {
        Codec::Null => return Ok(()),
        Codec::Deflate(_) => decompress_to_vec_with_limit(input, max_bytes).map_err(|error| match error.status {
            TINFLStatus::HasMoreOutput => DecompressError::TooLarge,
            _ => DecompressError::Damaged(error.to_string()),
        })?,
        Codec::Snappy => snappy(input, max_bytes)?,
        Codec::Zstandard(_) => read_all(zstd::Decoder::with_buffer(input)?, max_bytes)?,
        Codec::Bzip2(_) => read_all(bzip2::bufread::BzDecoder::new(input), max_bytes)?,
        Codec::Xz(_) => read_all(liblzma::bufread::XzDecoder::new(input), max_bytes)?,
    };
    Ok(())
}

/// In Avro, Snappy's compressed bytes are followed by the CRC-32 of the original bytes.
fn snappy(input: &[u8], max_bytes: usize) -> Result<Vec<u8>, DecompressError> {
    let Some((compressed, checksum)) = input.split_last_chunk() else {
        return Err(DecompressError::Damaged("its checksum is missing".to_owned()));
    };
    if snap::raw::decompress_len(compressed).map_err(io::Error::from)? > max_bytes {
        return Err(DecompressError::TooLarge);
    }
    let output = snap::raw::Decoder::new().decompress_vec(compressed).map_err(io::Error::from)?;
    if crc32fast::hash(&output) != u32::from_be_bytes(*checksum) {
        return Err(DecompressError::Damaged("its checksum does not match".to_owned()));
    }
    Ok(output)
}

fn read_all(decoder: impl Read, max_bytes: usize) -> Result<Vec<u8>, DecompressError> {
    let mut output = Vec::new();
    decoder.take(max_bytes as u64 + 1).read_to_end(&mut output)?;
    if output.len() > max_bytes { Err(DecompressError::TooLarge) } else { Ok(output) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_codec_fills_the_limit_exactly_and_notices_a_cut() {
        let original: Vec<u8> = (0..1000_u32).map(|number| (number % 7) as u8).collect();
        for name in ["deflate", "snappy", "zstandard", "bzip2", "xz"] {
            let codec: Codec = name.parse().unwrap();
            let mut block = original.clone();
            codec.compress(&mut block).unwrap();
            assert!(matches!(decompress(codec, &mut block.clone(), 999), Err(DecompressError::TooLarge)), "{name}");
            let mut cut = block[..block.len() / 2].to_vec();
            assert!(matches!(decompress(codec, &mut cut, 1000), Err(DecompressError::Damaged(_))), "{name}");
            decompress(codec, &mut block, 1000).unwrap();
            assert_eq!(block, original, "{name}");
        }
    }

    #[test]
    fn a_snappy_block_must_match_its_checksum() {
        let mut block = b"datum".to_vec();
        Codec::Snappy.compress(&mut block).unwrap();
        *block.last_mut().unwrap() ^= 1;
        assert!(matches!(decompress(Codec::Snappy, &mut block, 1000), Err(DecompressError::Damaged(_))));
    }
}
