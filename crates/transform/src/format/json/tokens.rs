//! JSON's grammar, which every reader of JSON goes by.

use reschema_schema_model::limits::Limits;

use super::JsonKind;

/// Why a document is refused.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Invalid(&'static str),
    TooDeep,
    TooManyShapes,
    TooManyItems,
    /// The key that starts and ends here is in its object twice.
    RepeatedKey([usize; 2]),
}

pub(crate) type ScanResult<T = ()> = Result<T, Fault>;

pub(crate) struct Tokens<'a> {
    pub input: &'a [u8],
    pub at: usize,
}

/// Goes through the items of an array, or the members of an object.
pub(crate) struct Sequence {
    close: u8,
    is_at_start: bool,
}

impl<'a> Tokens<'a> {
    /// Has `scan` read the one value of `input`. The error is the rest of a sentence about the key or value.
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
            Some(_) => Err(Fault::Invalid("more follows the end of the document")),
        });
        scanned.map_err(|fault| match fault {
            Fault::Invalid(reason) => invalid(tokens.at, reason),
            Fault::TooDeep => format!("nests deeper than {}", limits.json_depth),
            Fault::TooManyShapes => format!("has an array whose items have more shapes than {}", limits.json_shapes),
            Fault::TooManyItems => {
                format!("has so many items for the steps to go through that they take more than {}", limits.item_bytes)
            }
            Fault::RepeatedKey([start, end]) => {
                format!("has the key {} twice in one object", String::from_utf8_lossy(&input[start..end]))
            }
        })
    }

    /// The first byte of the next value.
    #[inline]
    pub fn start_of_value(&mut self) -> ScanResult<u8> {
        self.peek().ok_or(Fault::Invalid("the document ends too soon"))
    }

    /// Gets past a value of any kind. `room` is how deep it may nest.
    pub fn skip_value(&mut self, room: usize) -> ScanResult {
        let room = room.checked_sub(1).ok_or(Fault::TooDeep)?;
        let first = self.start_of_value()?;
        if !matches!(first, b'{' | b'[') {
            return self.scalar(first).map(drop);
        }
        let mut sequence = self.open();
        while self.has_next(&mut sequence)? {
            if first == b'{' {
                self.key()?;
            }
            self.skip_value(room)?;
        }
        Ok(())
    }

    /// Gets past a value that is no array and no object, and whose first byte is `first`.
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

    /// Takes the opening bracket that is at hand.
    #[inline]
    pub fn open(&mut self) -> Sequence {
        let close = if self.input[self.at] == b'{' { b'}' } else { b']' };
        self.at += 1;
        Sequence { close, is_at_start: true }
    }

    /// Takes the comma before an item, or else the closing bracket.
    #[inline]
    pub fn has_next(&mut self, sequence: &mut Sequence) -> ScanResult<bool> {
        let next = self.peek();
        if next == Some(sequence.close) {
            self.at += 1;
            return Ok(false);
        }
        if std::mem::take(&mut sequence.is_at_start) || self.take(b",") {
            return Ok(true);
        }
        Err(Fault::Invalid("`,` or a closing bracket is expected"))
    }

    /// Takes a member's key and its colon. Returns where the key starts and ends, with its quotes.
    #[inline(always)]
    pub fn key(&mut self) -> ScanResult<[usize; 2]> {
        if self.peek() != Some(b'"') {
            return Err(Fault::Invalid("a key in double quotes is expected"));
        }
        let start = self.at;
        self.string()?;
        let end = self.at;
        self.peek();
        if self.take(b":") { Ok([start, end]) } else { Err(Fault::Invalid("`:` is expected")) }
    }

    /// As [`Self::key`], but only if the key is spelled just as `quoted`, which need not be checked then.
    #[inline]
    pub fn known_key(&mut self, quoted: &[u8]) -> Option<[usize; 2]> {
        self.peek();
        let (start, end) = (self.at, self.at + quoted.len());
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
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|it| it.is_ascii_hexdigit()) => 6,
                [b'\\', ..] => return Err(Fault::Invalid("a string has an invalid escape")),
                _ => return Err(Fault::Invalid("a string is not closed, or holds a control character")),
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
            return Err(Fault::Invalid("a value is expected"));
        }
        Ok(if self.at == end_of_whole { JsonKind::Whole } else { JsonKind::Real })
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> ScanResult {
        if !self.input[self.at..].starts_with(word) {
            return Err(Fault::Invalid("a value is expected"));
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

    /// The next byte that is no white space.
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
