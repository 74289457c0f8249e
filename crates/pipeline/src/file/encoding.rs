//! Reads text in UTF-16, as PowerShell and some editors save it.

use std::io::{self, BufRead, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Converts its input to UTF-8. The crate `encoding_rs_io` is not used because it replaces broken text, where this
/// fails.
pub(super) struct Transcoder<R> {
    input: R,
    /// `None` once the input has ended.
    decoder: Option<Decoder>,
}

impl<R> Transcoder<R> {
    pub fn new(input: R, encoding: &'static Encoding) -> Self {
        Self { input, decoder: Some(encoding.new_decoder_with_bom_removal()) }
    }
}

impl<R: BufRead> Read for Transcoder<R> {
    /// `out` must have room for one character.
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let chunk = self.input.fill_buf()?;
            let is_last = chunk.is_empty();
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(chunk, out, is_last);
            self.input.consume(read);
            if is_last {
                self.decoder = None;
            }
            match result {
                DecoderResult::Malformed(..) => {
                    return Err(io::Error::new(
                        ErrorKind::InvalidData,
                        "the file begins as UTF-16 text, but holds broken UTF-16. Save it again as UTF-8",
                    ));
                }
                _ if written > 0 => return Ok(written),
                _ => {}
            }
        }
        Ok(0)
    }
}
