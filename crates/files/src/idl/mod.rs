//! Avro IDL, in the protocol syntax and the schema syntax.
//!
//! A file is translated to the JSON of a protocol, in which each type and each field stands on the line that it has
//! in the IDL. One parser of schemas then serves both, and its errors and findings have the right lines.
//!
//! The crate `avdl` is not used, because it cannot read imports from a git revision and keeps no line numbers.

mod cursor;
mod doc;
mod lexer;
mod literal;
mod types;

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Fragment, Json, RESERVED_ON_TYPES};
use reschema_schema_model::limits::{Limit, Limits};

use self::cursor::{Annotations, Result, TokenCursor};
use self::lexer::TokenKind;
use self::types::{annotate, field, is_built_in, member, text, type_use};
use crate::SchemaError;
use crate::format::Format;

/// A short field is about this many times as long in JSON as it is in IDL.
const GROWTH: usize = 8;

/// An `import` statement.
#[derive(Clone)]
pub struct Import {
    pub format: Format,
    pub path: String,
    pub line: u32,
}

/// Returns the file's types, and the files that it imports.
pub fn parse(source: &str, limits: &Limits) -> Result<(Fragment, Vec<Import>)> {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let json_bytes = Limit { value: limits.schema_bytes.value.saturating_mul(GROWTH), ..limits.schema_bytes };
    let mut translator = Translator {
        cursor: TokenCursor::new(&source)?,
        namespace: String::new(),
        imports: Vec::new(),
        json: String::new(),
        json_line: 1,
        json_bytes,
    };
    translator.file()?;
    let fragment = Fragment::of_protocol(&translator.json, &Limits { schema_bytes: json_bytes, ..*limits })?;
    Ok((fragment, translator.imports))
}

struct Translator<'a> {
    cursor: TokenCursor<'a>,
    /// The default namespace, from the protocol's name or from the `namespace` statement.
    namespace: String,
    imports: Vec<Import>,
    json: String,
    json_line: u32,
    /// One long type may be declared for countless fields, so the JSON needs a limit of its own.
    json_bytes: Limit,
}

impl Translator<'_> {
    fn file(&mut self) -> Result<()> {
        self.json.push_str(r#"{"protocol":"IDL","#);
        if self.cursor.skip_keyword("namespace")? {
            self.namespace = self.cursor.name()?;
            self.cursor.expect(';')?;
        }
        let line = self.cursor.next.line;
        if self.cursor.skip_keyword("schema")? {
            let main = type_use(&mut self.cursor, &self.namespace)?.json(None);
            self.cursor.expect(';')?;
            self.write(line, &format!(r#""schema":{main},"#))?;
        }
        self.json.push_str(r#""types":["#);
        while self.cursor.next.kind != TokenKind::End {
            self.statement(false)?;
        }
        self.json.push_str("]}");
        Ok(())
    }

    fn statement(&mut self, is_in_protocol: bool) -> Result<()> {
        let doc = self.cursor.next.doc.clone();
        let annotations = self.cursor.annotations()?;
        match self.cursor.next.kind {
            TokenKind::Word("import") if annotations.members.is_empty() => self.import(),
            TokenKind::Word(keyword @ ("record" | "error" | "enum" | "fixed")) => {
                self.named_type(keyword, annotations, doc)
            }
            TokenKind::Word("protocol") if !is_in_protocol => self.protocol(annotations),
            TokenKind::Word(_) if is_in_protocol => self.message(),
            _ if is_in_protocol => Err(self.cursor.unexpected("a type, a message, an import or `}`")),
            _ => Err(self.cursor.unexpected("`protocol`, `record`, `enum`, `fixed`, `error` or `import`")),
        }
    }

    fn protocol(&mut self, mut annotations: Annotations) -> Result<()> {
        self.cursor.advance()?;
        self.namespace = self.full_name(&mut annotations)?.namespace().to_owned();
        self.cursor.expect('{')?;
        while !self.cursor.skip('}')? {
            self.statement(true)?;
        }
        if self.cursor.next.kind == TokenKind::End {
            Ok(())
        } else {
            Err(self.cursor.unexpected("the end of the file"))
        }
    }

    fn import(&mut self) -> Result<()> {
        let line = self.cursor.next.line;
        self.cursor.advance()?;
        let format = match self.cursor.next.kind {
            TokenKind::Word("idl") => Format::Idl,
            TokenKind::Word("protocol") => Format::Protocol,
            TokenKind::Word("schema") => Format::Schema,
            _ => return Err(self.cursor.unexpected("`idl`, `protocol` or `schema`")),
        };
        self.cursor.advance()?;
        self.imports.push(Import { format, path: self.cursor.string()?, line });
        self.cursor.expect(';')
    }

    fn named_type(&mut self, keyword: &str, mut annotations: Annotations, doc: Option<String>) -> Result<()> {
        let line = self.cursor.next.line;
        self.cursor.advance()?;
        let name = self.full_name(&mut annotations)?;
        if is_built_in(name.simple()) {
            return Err(SchemaError::at(line, &format!("`{}` is a built-in type; choose another name", name.simple())));
        }
        let mut members = vec![member("type", text(keyword)), member("name", text(name.as_str()))];
        members.extend(doc.map(|doc| member("doc", Json::String(doc))));
        members.extend(annotations.take("aliases").map(|aliases| member("aliases", aliases)));
        if keyword == "fixed" {
            self.cursor.expect('(')?;
            members.push(member("size", Json::Number(self.cursor.count()?.to_string())));
            self.cursor.expect(')')?;
            self.cursor.expect(';')?;
        } else if keyword == "enum" {
            self.cursor.expect('{')?;
            // Avro has no place for a symbol's annotations.
            let symbol =
                |cursor: &mut TokenCursor<'_>| cursor.annotations().and_then(|_| cursor.name()).map(Json::String);
            members.push(member("symbols", Json::Array(self.cursor.list('}', symbol)?)));
            if self.cursor.skip('=')? {
                members.push(member("default", Json::String(self.cursor.name()?)));
                self.cursor.expect(';')?;
            }
        }
        let definition = Json::Object(annotate(members, annotations, &RESERVED_ON_TYPES)?).to_string();
        if matches!(keyword, "fixed" | "enum") {
            return self.write_item(line, &definition);
        }
        let unclosed = &definition[..definition.len() - 1];
        self.write_item(line, &format!(r#"{unclosed},"fields":["#))?;
        self.fields(name.namespace())?;
        self.json.push_str("]}");
        Ok(())
    }

    fn fields(&mut self, namespace: &str) -> Result<()> {
        self.cursor.expect('{')?;
        while !self.cursor.skip('}')? {
            let doc = self.cursor.next.doc.clone();
            let ty = type_use(&mut self.cursor, namespace)?;
            loop {
                let line = self.cursor.next.line;
                let field = field(&mut self.cursor, &ty, doc.as_ref())?;
                self.write_item(line, &field.to_string())?;
                if !self.cursor.skip(',')? {
                    break;
                }
            }
            self.cursor.expect(';')?;
        }
        Ok(())
    }

    /// Checks only the syntax of a protocol's RPC message, as messages have no effect on records.
    fn message(&mut self) -> Result<()> {
        type_use(&mut self.cursor, "")?;
        self.cursor.name()?;
        self.cursor.expect('(')?;
        self.cursor.list(')', |cursor| type_use(cursor, "").and_then(|ty| field(cursor, &ty, None)))?;
        if self.cursor.skip_keyword("throws")? {
            return self.cursor.list(';', TokenCursor::name).map(drop);
        }
        self.cursor.skip_keyword("oneway")?;
        self.cursor.expect(';')
    }

    fn full_name(&mut self, annotations: &mut Annotations) -> Result<Name> {
        let name = self.cursor.name()?;
        match annotations.take("namespace") {
            Some(Json::String(namespace)) => Ok(Name::new(&name, &namespace)),
            Some(_) => Err(annotations.error("@namespace takes a string")),
            None => Ok(Name::new(&name, &self.namespace)),
        }
    }

    /// Adds an item to the JSON list that is open.
    fn write_item(&mut self, line: u32, json: &str) -> Result<()> {
        if !self.json.ends_with('[') {
            self.json.push(',');
        }
        self.write(line, json)
    }

    fn write(&mut self, line: u32, json: &str) -> Result<()> {
        self.json.extend((self.json_line..line).map(|_| '\n'));
        self.json_line = line;
        self.json.push_str(json);
        if self.json.len() > self.json_bytes.value {
            let message = format!(
                "translated to JSON, the file is over {GROWTH} times {}; split it, or raise that limit",
                self.json_bytes.key
            );
            return Err(SchemaError::at(line, &message));
        }
        Ok(())
    }
}
