//! Text in UTF-16, as PowerShell and some editors save it.

use std::io::{self, BufRead, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Reads as UTF-8. Unlike `encoding_rs_io`, it fails on broken text and does not replace it.
pub(super) struct Transcoder<R> {
    input: R,
    /// `None` at the end.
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
            self.decoder.take_if(|_| is_last);
            match result {
                DecoderResult::Malformed(..) => {
                    return Err(io::Error::new(ErrorKind::InvalidData, "it is broken UTF-16"));
                }
                _ if written > 0 => return Ok(written),
                _ => {}
            }
        }
        Ok(0)
    }
}
