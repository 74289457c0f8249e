//! Reads the small parts of the grammar: symbols, names, JSON values and annotations.

use reschema_schema_model::graph::Json;

use super::lexer::{Kind, Lexer, Token};
use super::literal;
use crate::SchemaError;

/// Types inside types, and values inside values. The JSON that is made of them may nest twice as deep.
const MAX_DEPTH: u32 = 200;

pub(super) type Result<T> = std::result::Result<T, SchemaError>;

/// The `@name(value)` before a declaration or a type.
pub(super) struct Annotations {
    pub members: Vec<(String, Json)>,
    pub line: u32,
}

impl Annotations {
    /// Of a repeated annotation the last counts.
    pub fn take(&mut self, name: &str) -> Option<Json> {
        self.members.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value)
    }

    pub fn error(&self, message: &str) -> SchemaError {
        SchemaError::at(self.line, message)
    }
}

pub(super) struct Cursor<'a> {
    lexer: Lexer<'a>,
    /// The token that is to be read next.
    pub next: Token<'a>,
    depth: u32,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let mut lexer = Lexer::new(text);
        Ok(Self { next: lexer.next()?, lexer, depth: 0 })
    }

    pub fn advance(&mut self) -> Result<()> {
        self.next = self.lexer.next()?;
        Ok(())
    }

    pub fn skip(&mut self, symbol: char) -> Result<bool> {
        self.skip_token(&Kind::Symbol(symbol))
    }

    pub fn skip_keyword(&mut self, keyword: &'static str) -> Result<bool> {
        self.skip_token(&Kind::Word(keyword))
    }

    pub fn expect(&mut self, symbol: char) -> Result<()> {
        if self.skip(symbol)? { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    /// A keyword is a name too.
    pub fn name(&mut self) -> Result<String> {
        let Kind::Word(word) = self.next.kind else { return Err(self.unexpected("a name")) };
        self.advance()?;
        Ok(word.replace('`', ""))
    }

    pub fn string(&mut self) -> Result<String> {
        let Kind::Text(text) = self.next.kind.clone() else { return Err(self.unexpected("a string in quotes")) };
        self.advance()?;
        Ok(text)
    }

    /// A size, a precision or a scale.
    pub fn count(&mut self) -> Result<u32> {
        let number = if let Kind::Number(text) = self.next.kind { literal::integer(text) } else { None };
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
            Kind::Text(text) => Some(Json::String(text.clone())),
            Kind::Word("null") => Some(Json::Null),
            Kind::Word("true") => Some(Json::Boolean(true)),
            Kind::Word("false") => Some(Json::Boolean(false)),
            Kind::Number(text) | Kind::Word(text) => literal::number(text),
            _ => None,
        };
        let value = value.ok_or_else(|| self.unexpected("a JSON value, such as a string in quotes,"))?;
        self.advance()?;
        Ok(value)
    }

    /// Items with commas between them, up to and including `close`.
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
            Kind::Word(text) | Kind::Number(text) => format!("`{}`", text.chars().take(60).collect::<String>()),
            Kind::Text(_) => "a string".to_owned(),
            Kind::Symbol(symbol) => format!("`{symbol}`"),
            Kind::End => "the end of the file".to_owned(),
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

    fn skip_token(&mut self, kind: &Kind<'_>) -> Result<bool> {
        let is_there = self.next.kind == *kind;
        if is_there {
            self.advance()?;
        }
        Ok(is_there)
    }
}
