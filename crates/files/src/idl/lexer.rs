//! Splits Avro IDL into tokens.

use super::doc::doc_text;
use crate::SchemaError;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum TokenKind<'a> {
    /// A keyword or a name, with any backticks.
    Word(&'a str),
    /// A string literal, without its escapes.
    Text(String),
    /// A literal that begins with a digit, a sign or a point.
    Number(&'a str),
    Symbol(char),
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: TokenKind<'a>,
    pub line: u32,
    /// The last doc comment before it.
    pub doc: Option<String>,
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    line: u32,
}

impl<'a> Lexer<'a> {
    /// Every line of `text` must end in a line feed alone.
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    pub fn next(&mut self) -> Result<Token<'a>, SchemaError> {
        let doc = self.skip_comments()?;
        let line = self.line;
        let kind = match self.rest.chars().next() {
            // Old editors end a file with the character SUB.
            None | Some('\u{1a}') => TokenKind::End,
            Some('"') => TokenKind::Text(self.string()?),
            Some('0'..='9' | '-' | '+' | '.') => TokenKind::Number(self.number()),
            Some(first) if first == '`' || is_name_start(first) => TokenKind::Word(self.word()?),
            Some(symbol) if "(){}[]:;,@=?<>".contains(symbol) => {
                self.take(1);
                TokenKind::Symbol(symbol)
            }
            Some(other) => return Err(self.error(&format!("{other:?} is allowed only in a string or a comment"))),
        };
        Ok(Token { kind, line, doc })
    }

    /// Skips white space and comments, and returns the last doc comment among them.
    fn skip_comments(&mut self) -> Result<Option<String>, SchemaError> {
        let mut doc = None;
        loop {
            self.take_while(|c| matches!(c, ' ' | '\t' | '\n' | '\u{c}'));
            if self.rest.starts_with("//") {
                self.take_while(|c| c != '\n');
            } else if let Some(inside) = self.rest.strip_prefix("/*") {
                let length = inside.find("*/").ok_or_else(|| self.error("this comment never ends; add `*/`"))?;
                if let Some(text) = inside[..length].strip_prefix('*') {
                    doc = Some(doc_text(text));
                }
                self.take(length + 4);
            } else {
                return Ok(doc);
            }
        }
    }

    /// Reads a keyword or a name. A name has segments with dots or dashes between them, and each may be in backticks.
    fn word(&mut self) -> Result<&'a str, SchemaError> {
        let start = self.rest;
        loop {
            let is_quoted = self.skip("`");
            let has_name = self.take_while(|c| c.is_alphanumeric() || c == '_').starts_with(is_name_start);
            if is_quoted && !(has_name && self.skip("`")) {
                return Err(self.error("backticks must enclose one name, without dots or spaces"));
            }
            match self.rest.strip_prefix(['.', '-']) {
                Some(next) if next.starts_with(|c| c == '`' || is_name_start(c)) => self.take(1),
                _ => return Ok(&start[..start.len() - self.rest.len()]),
            };
        }
    }

    fn number(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '+'))
    }

    /// Reads a string literal. It has Java's escapes, which include octal ones that no JSON parser reads. Two `\uXXXX`
    /// escapes may form one character, so the text is collected as UTF-16.
    fn string(&mut self) -> Result<String, SchemaError> {
        self.take(1);
        let mut units = Vec::new();
        loop {
            units.extend(self.take_while(|c| !matches!(c, '"' | '\\' | '\n')).encode_utf16());
            if self.skip("\"") {
                return Ok(String::from_utf16_lossy(&units));
            }
            if !self.skip("\\") {
                return Err(self.error("this string does not end on its line; add `\"`"));
            }
            let unit = self.escape();
            units.push(
                unit.ok_or_else(|| self.error("this string has an unknown escape; for a backslash itself, write two"))?,
            );
        }
    }

    fn escape(&mut self) -> Option<u16> {
        let digits = |radix, most| self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let character = match self.rest.chars().next()? {
            'u' => {
                let hex = self.rest.get(1..5).filter(|hex| hex.chars().all(|c| c.is_ascii_hexdigit()))?;
                self.take(5);
                return u16::from_str_radix(hex, 16).ok();
            }
            first @ '0'..='7' => {
                let length = digits(8, if first <= '3' { 3 } else { 2 });
                return u16::from_str_radix(self.take(length), 8).ok();
            }
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'b' => '\u{8}',
            'f' => '\u{c}',
            itself @ ('\\' | '\'' | '"') => itself,
            _ => return None,
        };
        self.take(1);
        Some(character as u16)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let is_there = self.rest.starts_with(prefix);
        if is_there {
            self.take(prefix.len());
        }
        is_there
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !is_wanted(c)).unwrap_or(self.rest.len()))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count() as u32;
        self.rest = rest;
        taken
    }

    fn error(&self, message: &str) -> SchemaError {
        SchemaError::at(self.line, message)
    }
}

fn is_name_start(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}
