//! Reads the small parts of the grammar: symbols, names, JSON values and annotations.

use reschema_schema_model::graph::Json;

use super::lexer::{Lexer, Token, TokenKind};
use super::literal;
use crate::SchemaError;

/// How deeply types or values may nest. The JSON that they are translated to may nest twice as deep.
const MAX_DEPTH: u32 = 200;

pub(super) type Result<T> = std::result::Result<T, SchemaError>;

/// The `@name(value)` before a declaration or a type.
pub(super) struct Annotations {
    pub members: Vec<(String, Json)>,
    pub line: u32,
}

impl Annotations {
    /// Removes the annotation and returns its value. If it is repeated, the last one wins.
    pub fn take(&mut self, name: &str) -> Option<Json> {
        self.members.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value)
    }

    pub fn error(&self, message: &str) -> SchemaError {
        SchemaError::at(self.line, message)
    }
}

pub(super) struct TokenCursor<'a> {
    lexer: Lexer<'a>,
    /// The token that is to be read next.
    pub next: Token<'a>,
    depth: u32,
}

impl<'a> TokenCursor<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let mut lexer = Lexer::new(text);
        Ok(Self { next: lexer.next()?, lexer, depth: 0 })
    }

    pub fn advance(&mut self) -> Result<()> {
        self.next = self.lexer.next()?;
        Ok(())
    }

    pub fn skip(&mut self, symbol: char) -> Result<bool> {
        self.skip_token(&TokenKind::Symbol(symbol))
    }

    pub fn skip_keyword(&mut self, keyword: &'static str) -> Result<bool> {
        self.skip_token(&TokenKind::Word(keyword))
    }

    pub fn expect(&mut self, symbol: char) -> Result<()> {
        if self.skip(symbol)? { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    /// Reads a name and removes its backticks. A keyword is accepted as a name too.
    pub fn name(&mut self) -> Result<String> {
        let TokenKind::Word(word) = self.next.kind else { return Err(self.unexpected("a name")) };
        self.advance()?;
        Ok(word.replace('`', ""))
    }

    pub fn string(&mut self) -> Result<String> {
        let TokenKind::Text(text) = self.next.kind.clone() else { return Err(self.unexpected("a string in quotes")) };
        self.advance()?;
        Ok(text)
    }

    /// Reads a size, a precision or a scale.
    pub fn count(&mut self) -> Result<u32> {
        let number = if let TokenKind::Number(text) = self.next.kind { literal::integer(text) } else { None };
        let count = number.and_then(|number| number.try_into().ok());
        let count = count.ok_or_else(|| self.unexpected("a whole number that is not negative"))?;
        self.advance()?;
        Ok(count)
    }

    pub fn annotations(&mut self) -> Result<Annotations> {
        let mut annotations = Annotations { members: Vec::new(), line: self.next.line };
        while self.skip('@')? {
            let name = self.name()?;
            self.expect('(')?;
            annotations.members.push((name, self.value()?));
            self.expect(')')?;
        }
        Ok(annotations)
    }

    pub fn value(&mut self) -> Result<Json> {
        if self.skip('[')? {
            return self.list(']', Self::value).map(Json::Array);
        }
        if self.skip('{')? {
            return self.list('}', Self::member).map(Json::Object);
        }
        let value = match &self.next.kind {
            TokenKind::Text(text) => Some(Json::String(text.clone())),
            TokenKind::Word("null") => Some(Json::Null),
            TokenKind::Word("true") => Some(Json::Boolean(true)),
            TokenKind::Word("false") => Some(Json::Boolean(false)),
            TokenKind::Number(text) | TokenKind::Word(text) => literal::number(text),
            _ => None,
        };
        let value = value.ok_or_else(|| self.unexpected("a JSON value, such as a string in quotes,"))?;
        self.advance()?;
        Ok(value)
    }

    /// Reads items with commas between them, up to and including `close`.
    pub fn list<T>(&mut self, close: char, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.depth == MAX_DEPTH {
            return Err(self.error(&format!("types or values nest deeper than the limit of {MAX_DEPTH}")));
        }
        self.depth += 1;
        let mut items = Vec::new();
        while !self.skip(close)? {
            if !items.is_empty() && !self.skip(',')? {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        self.depth -= 1;
        Ok(items)
    }

    pub fn unexpected(&self, expected: &str) -> SchemaError {
        let found = match &self.next.kind {
            TokenKind::Word(text) | TokenKind::Number(text) => {
                format!("`{}`", text.chars().take(60).collect::<String>())
            }
            TokenKind::Text(_) => "a string".to_owned(),
            TokenKind::Symbol(symbol) => format!("`{symbol}`"),
            TokenKind::End => "the end of the file".to_owned(),
        };
        self.error(&format!("not valid Avro IDL: {expected} was expected, and {found} was found"))
    }

    pub fn error(&self, message: &str) -> SchemaError {
        SchemaError::at(self.next.line, message)
    }

    fn member(&mut self) -> Result<(String, Json)> {
        let key = self.string()?;
        self.expect(':')?;
        Ok((key, self.value()?))
    }

    fn skip_token(&mut self, kind: &TokenKind<'_>) -> Result<bool> {
        let is_there = self.next.kind == *kind;
        if is_there {
            self.advance()?;
        }
        Ok(is_there)
    }
}
