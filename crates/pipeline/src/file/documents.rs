//! Cuts a stream into JSON documents, each on one line. Whether they are valid is for the plan to say.

use std::io::BufRead;

use reschema_schema_model::limits::Limit;

use super::read_error;
use crate::Error;

pub(super) struct Documents<R> {
    input: R,
    max_bytes: Limit,
    line: u64,
    after_return: bool,
    document: Vec<u8>,
}

#[derive(Default)]
struct State {
    depth: usize,
    in_string: bool,
    escaped: bool,
    after_space: bool,
}

impl<R: BufRead> Documents<R> {
    pub fn new(input: R, max_bytes: Limit) -> Self {
        Self { input, max_bytes, line: 1, after_return: false, document: Vec::new() }
    }

    /// The next document without the space between its tokens, and the line that it starts on. It ends
    /// at the first line break outside all brackets.
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>, Error> {
        self.document.clear();
        let (mut state, mut first_line, mut is_complete) = (State::default(), self.line, false);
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
            let bad =
                |reason: &str| Err(Error::BadFile { place: format!("line {first_line}"), reason: reason.to_owned() });
            if self.document.len() > self.max_bytes.value {
                return bad(&format!(
                    "the document that starts here is over {}, or a bracket is not closed",
                    self.max_bytes
                ));
            }
        }
        Ok((!self.document.is_empty()).then_some((first_line, &self.document)))
    }
}

impl State {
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
