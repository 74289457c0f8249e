//! The JSON tokenizer that all readers of records in this crate share.
//!
//! It is written by hand because the readers need byte positions, in order to copy values exactly as they are written,
//! and must not allocate for each record. `serde_json` tells a visitor no positions, and decodes strings and numbers
//! that would only be copied or skipped.

use reschema_schema_model::limits::Limits;

use super::JsonKind;

/// Why a document is refused.
#[derive(Clone, Copy)]
pub(crate) enum JsonError {
    Invalid(&'static str),
    TooDeep,
    TooManyShapes,
    TooManyItems,
    /// An object has the same key twice. This is where the second one starts and ends.
    RepeatedKey([usize; 2]),
}

pub(crate) type ScanResult<T = ()> = Result<T, JsonError>;

pub(crate) struct Tokens<'a> {
    pub input: &'a [u8],
    pub at: usize,
}

/// Goes through the items of an array, or the members of an object.
pub(crate) struct JsonSequence {
    close: u8,
    is_at_start: bool,
}

impl<'a> Tokens<'a> {
    /// Calls `scan` to read the document's one value, and checks that nothing follows it. The error is the rest of a
    /// sentence about the key or value.
    pub fn document(
        input: &'a [u8],
        limits: &Limits,
        scan: impl FnOnce(&mut Self) -> ScanResult,
    ) -> Result<(), String> {
        let invalid = |at, reason| format!("is not valid JSON: at byte {at}, {reason}");
        str::from_utf8(input).map_err(|error| invalid(error.valid_up_to(), "the text is not UTF-8"))?;
        let mut tokens = Self { input, at: 0 };
        let scanned = scan(&mut tokens).and_then(|()| match tokens.peek() {
            None => Ok(()),
            Some(_) => Err(JsonError::Invalid("more text follows the end of the document")),
        });
        scanned.map_err(|error| match error {
            JsonError::Invalid(reason) => invalid(tokens.at, reason),
            JsonError::TooDeep => format!("nests deeper than {}", limits.json_depth),
            JsonError::TooManyShapes => {
                format!("has an array whose items have more shapes than {}", limits.json_shapes)
            }
            JsonError::TooManyItems => {
                format!("has so many items that looking into them needs more memory than {}", limits.item_bytes)
            }
            JsonError::RepeatedKey([start, end]) => {
                format!("has the key {} twice in one object", String::from_utf8_lossy(&input[start..end]))
            }
        })
    }

    /// The first byte of the next value.
    #[inline]
    pub fn start_of_value(&mut self) -> ScanResult<u8> {
        self.peek().ok_or(JsonError::Invalid("the document ends too soon"))
    }

    /// Skips a value of any kind. `depth_left` is how deep it may nest.
    pub fn skip_value(&mut self, depth_left: usize) -> ScanResult {
        let depth_left = depth_left.checked_sub(1).ok_or(JsonError::TooDeep)?;
        let first = self.start_of_value()?;
        if !matches!(first, b'{' | b'[') {
            return self.scalar(first).map(drop);
        }
        let mut sequence = self.open();
        while self.has_next(&mut sequence)? {
            if first == b'{' {
                self.key()?;
            }
            self.skip_value(depth_left)?;
        }
        Ok(())
    }

    /// Skips a value that is neither an array nor an object, and whose first byte is `first`.
    #[inline(always)]
    pub fn scalar(&mut self, first: u8) -> ScanResult<JsonKind> {
        match first {
            b'"' => self.string().map(|()| JsonKind::Text),
            b't' => self.word(b"true").map(|()| JsonKind::Boolean),
            b'f' => self.word(b"false").map(|()| JsonKind::Boolean),
            b'n' => self.word(b"null").map(|()| JsonKind::Null),
            _ => self.number(),
        }
    }

    /// Takes the opening bracket, which must be the next byte.
    #[inline]
    pub fn open(&mut self) -> JsonSequence {
        let close = if self.input[self.at] == b'{' { b'}' } else { b']' };
        self.at += 1;
        JsonSequence { close, is_at_start: true }
    }

    /// Takes the comma before the next item and returns true, or takes the closing bracket and returns false.
    #[inline]
    pub fn has_next(&mut self, sequence: &mut JsonSequence) -> ScanResult<bool> {
        let next = self.peek();
        if next == Some(sequence.close) {
            self.at += 1;
            return Ok(false);
        }
        if std::mem::take(&mut sequence.is_at_start) || self.take(b",") {
            return Ok(true);
        }
        Err(JsonError::Invalid("`,` or a closing bracket is expected"))
    }

    /// Takes a member's key and its colon. Returns where the key starts and ends, with its quotes.
    #[inline(always)]
    pub fn key(&mut self) -> ScanResult<[usize; 2]> {
        if self.peek() != Some(b'"') {
            return Err(JsonError::Invalid("a key in double quotes is expected"));
        }
        let start = self.at;
        self.string()?;
        let end = self.at;
        self.peek();
        if self.take(b":") { Ok([start, end]) } else { Err(JsonError::Invalid("`:` is expected")) }
    }

    /// Like [`Self::key`], but only if the next bytes are exactly `quoted` and a colon. Such a key needs no checking.
    #[inline]
    pub fn known_key(&mut self, quoted: &[u8]) -> Option<[usize; 2]> {
        self.peek();
        let start = self.at;
        let end = self.at + quoted.len();
        if self.input.get(end) != Some(&b':') || self.input[start..end] != *quoted {
            return None;
        }
        self.at = end + 1;
        Some([start, end])
    }

    #[inline(always)]
    fn string(&mut self) -> ScanResult {
        self.at += 1;
        loop {
            self.at += plain_length(&self.input[self.at..]);
            self.at += match &self.input[self.at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => 6,
                [b'\\', ..] => return Err(JsonError::Invalid("a string has an invalid escape")),
                _ => return Err(JsonError::Invalid("a string is not closed, or holds a control character")),
            };
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> ScanResult<JsonKind> {
        let digits = |this: &mut Self| this.skip_while(|byte| byte.is_ascii_digit()) > 0;
        self.take(b"-");
        let mut valid = self.take(b"0") || digits(self);
        let end_of_whole = self.at;
        if valid && self.take(b".") {
            valid = digits(self);
        }
        if valid && self.take(b"eE") {
            self.take(b"+-");
            valid = digits(self);
        }
        if !valid {
            return Err(JsonError::Invalid("a value is expected"));
        }
        Ok(if self.at == end_of_whole { JsonKind::Whole } else { JsonKind::Real })
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> ScanResult {
        if !self.input[self.at..].starts_with(word) {
            return Err(JsonError::Invalid("a value is expected"));
        }
        self.at += word.len();
        Ok(())
    }

    /// Takes the next byte if it is one of `any`.
    #[inline]
    fn take(&mut self, any: &[u8]) -> bool {
        let found = self.input.get(self.at).is_some_and(|byte| any.iter().any(|wanted| wanted == byte));
        self.at += usize::from(found);
        found
    }

    /// Skips white space, and returns the next byte without taking it.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.input.get(self.at) {
            self.at += 1;
        }
        self.input.get(self.at).copied()
    }

    #[inline]
    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) -> usize {
        let count = self.input[self.at..].iter().take_while(|byte| wanted(**byte)).count();
        self.at += count;
        count
    }
}

/// How many bytes come before the first quote, backslash or control character. It tests eight at a time.
#[inline]
fn plain_length(text: &[u8]) -> usize {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // Sets the top bit of the first byte that is below `bound`, and of none before it.
    let below = |word: u64, bound: u8| word.wrapping_sub(each(bound)) & !word & each(0x80);
    let (words, rest) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) | below(word, 0x20);
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_told_apart_at_every_place_of_a_string() {
        for (byte, place) in (0..=u8::MAX).flat_map(|byte| (0..19).map(move |place| (byte, place))) {
            for filler in [b' ', b'#', b']', 0xff] {
                let mut text = [filler; 19];
                text[place] = byte;
                let is_special = byte == b'"' || byte == b'\\' || byte < 0x20;
                assert_eq!(plain_length(&text), if is_special { place } else { text.len() }, "{text:?}");
            }
        }
    }
}
