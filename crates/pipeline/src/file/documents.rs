//! Splits a stream into JSON documents, and puts each on one line. The compiled plan checks whether they are valid, so
//! a JSON parser here would read every document twice.

use std::io::BufRead;

use reschema_schema_model::limits::Limit;

use super::read_error;
use crate::Error;

pub(super) struct Documents<R> {
    input: R,
    max_bytes: Limit,
    line: u64,
    /// Whether the last byte was a carriage return, so that CR LF counts as one line end.
    after_return: bool,
    document: Vec<u8>,
}

/// Where in a document the next byte is.
#[derive(Default)]
struct LexerState {
    depth: usize,
    in_string: bool,
    escaped: bool,
    after_space: bool,
}

impl<R: BufRead> Documents<R> {
    pub fn new(input: R, max_bytes: Limit) -> Self {
        Self { input, max_bytes, line: 1, after_return: false, document: Vec::new() }
    }

    /// Returns the line that the next document starts on, and the document without the white space between its tokens.
    /// A document ends at the first line break outside all brackets.
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>, Error> {
        self.document.clear();
        let mut state = LexerState::default();
        let mut first_line = self.line;
        let mut is_complete = false;
        while !is_complete {
            let chunk = self.input.fill_buf().map_err(read_error)?;
            is_complete = chunk.is_empty();
            let mut used = 0;
            while let Some(byte) = chunk.get(used) {
                used += 1;
                state.take(*byte, &mut self.document);
                let after_return = std::mem::replace(&mut self.after_return, *byte == b'\r');
                if *byte == b'\r' || *byte == b'\n' && !after_return {
                    self.line += 1;
                    if self.document.is_empty() {
                        first_line = self.line;
                    } else if state.depth == 0 || state.in_string {
                        is_complete = true;
                        break;
                    }
                }
                // Most bytes are plain text in strings, which changes no state.
                if state.in_string && !state.escaped {
                    let rest = &chunk[used..];
                    let plain = rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | b'\r' | b'\n')).count();
                    self.document.extend_from_slice(&rest[..plain]);
                    used += plain;
                }
            }
            self.input.consume(used);
            if self.document.len() > self.max_bytes.value {
                let reason = format!(
                    "the JSON document that starts here is larger than {}. Check that its brackets are closed, or \
                     raise that limit",
                    self.max_bytes
                );
                return Err(Error::BadFile { place: format!("line {first_line}"), reason });
            }
        }
        Ok((!self.document.is_empty()).then_some((first_line, &self.document)))
    }
}

impl LexerState {
    #[inline(always)]
    fn take(&mut self, byte: u8, document: &mut Vec<u8>) {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
        } else if matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
            self.after_space = true;
            return;
        } else {
            // `[1 2]` must stay invalid, and not become `[12]`.
            let is_word = |byte: &u8| !b"{}[]:,\"".contains(byte);
            if std::mem::take(&mut self.after_space) && is_word(&byte) && document.last().is_some_and(is_word) {
                document.push(b' ');
            }
            match byte {
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        document.push(byte);
    }
}
