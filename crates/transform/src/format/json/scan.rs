//! Checks that a document is JSON, and notes its shape and where its values lie.
//!
//! The shape is the document without its content: `{"a":1,"b":{"c":[2]}}` gives `{"a"0"b"{"c"[}}`.
//! Each value outside an array gets two marks, in the order in which the values begin.

use reschema_schema_model::limits::Limit;

const TOO_DEEP: &str = "too deep";

pub(super) const NUMBER: u8 = b'0';
pub(super) const STRING: u8 = b's';
pub(super) const BOOLEAN: u8 = b'b';
pub(super) const NULL: u8 = b'n';

type ScanResult = Result<(), &'static str>;

/// Appends the shape of `input` to `shape`, and fills `marks`.
pub(crate) fn scan(input: &[u8], max_depth: &Limit, shape: &mut Vec<u8>, marks: &mut Vec<usize>) -> Result<(), String> {
    marks.clear();
    let fault = |at, reason| format!("is not valid JSON: at byte {at}, {reason}");
    str::from_utf8(input).map_err(|error| fault(error.valid_up_to(), "the text is not UTF-8"))?;
    let mut scanner = Scanner { input, at: 0, shape, marks };
    let scanned = scanner.value(max_depth.value).and_then(|()| match scanner.next_token() {
        None => Ok(()),
        Some(_) => Err("more follows the end of the document"),
    });
    scanned.map_err(|reason| {
        if reason == TOO_DEEP { format!("nests deeper than {max_depth}") } else { fault(scanner.at, reason) }
    })
}

struct Scanner<'a> {
    input: &'a [u8],
    at: usize,
    shape: &'a mut Vec<u8>,
    marks: &'a mut Vec<usize>,
}

impl Scanner<'_> {
    fn value(&mut self, room: usize) -> ScanResult {
        let room = room.checked_sub(1).ok_or(TOO_DEEP)?;
        let first = self.next_token().ok_or("the document ends too soon")?;
        let mark = self.marks.len();
        self.marks.extend([self.at, 0]);
        let kind = match first {
            b'{' => self.object(room).map(|()| b'}'),
            b'[' => self.array(room).map(|()| b'['),
            b'"' => self.string().map(|()| STRING),
            b't' => self.word(b"true").map(|()| BOOLEAN),
            b'f' => self.word(b"false").map(|()| BOOLEAN),
            b'n' => self.word(b"null").map(|()| NULL),
            _ => self.number().map(|()| NUMBER),
        }?;
        self.shape.push(kind);
        self.marks[mark + 1] = self.at;
        Ok(())
    }

    fn object(&mut self, room: usize) -> ScanResult {
        self.shape.push(b'{');
        self.items(b'}', |this| {
            if this.next_token() != Some(b'"') {
                return Err("a key in double quotes is expected");
            }
            let start = this.at;
            this.string()?;
            this.shape.extend_from_slice(&this.input[start..this.at]);
            this.next_token();
            if this.take(b":") { this.value(room) } else { Err("`:` is expected") }
        })
    }

    /// An array is a leaf, so what lies inside leaves no trace.
    fn array(&mut self, room: usize) -> ScanResult {
        let (shape, marks) = (self.shape.len(), self.marks.len());
        self.items(b']', |this| {
            this.value(room)?;
            this.shape.truncate(shape);
            this.marks.truncate(marks);
            Ok(())
        })
    }

    fn items(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> ScanResult) -> ScanResult {
        self.at += 1;
        if self.next_token() != Some(close) {
            item(self)?;
            while self.next_token() == Some(b',') {
                self.at += 1;
                item(self)?;
            }
        }
        if self.take(&[close]) { Ok(()) } else { Err("`,` or a closing bracket is expected") }
    }

    fn string(&mut self) -> ScanResult {
        self.at += 1;
        loop {
            self.skip_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20));
            self.at += match &self.input[self.at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|it| it.is_ascii_hexdigit()) => 6,
                [b'\\', ..] => return Err("a string has an invalid escape"),
                _ => return Err("a string is not closed, or holds a control character"),
            };
        }
        self.at += 1;
        Ok(())
    }

    fn number(&mut self) -> ScanResult {
        let digits = |this: &mut Self| this.skip_while(|byte| byte.is_ascii_digit()) > 0;
        self.take(b"-");
        let mut valid = self.take(b"0") || digits(self);
        if valid && self.take(b".") {
            valid = digits(self);
        }
        if valid && self.take(b"eE") {
            self.take(b"+-");
            valid = digits(self);
        }
        if valid { Ok(()) } else { Err("a value is expected") }
    }

    fn word(&mut self, word: &[u8]) -> ScanResult {
        if !self.input[self.at..].starts_with(word) {
            return Err("a value is expected");
        }
        self.at += word.len();
        Ok(())
    }

    /// Takes the next byte if it is one of `any`.
    fn take(&mut self, any: &[u8]) -> bool {
        let found = self.input.get(self.at).is_some_and(|byte| any.contains(byte));
        self.at += usize::from(found);
        found
    }

    fn next_token(&mut self) -> Option<u8> {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.input.get(self.at).copied()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) -> usize {
        let count = self.input[self.at..].iter().take_while(|byte| wanted(**byte)).count();
        self.at += count;
        count
    }
}
