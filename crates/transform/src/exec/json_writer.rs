//! Writes an Avro datum as plain JSON: unions have no wrappers, and logical types are applied.

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::Write;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use reschema_schema_model::graph::{Graph, Kind, Type, TypeId};
use reschema_schema_model::limits::Limit;

use crate::Format;
use crate::convert::{Conversion, ConversionError, Decoder, IsoTime, Meaning, Scalar};
use crate::format::avro::varint::read_long;
use crate::format::json::text::quote;

const DAMAGED: ConversionError = "is damaged";
const TOO_LONG: ConversionError = "too long";

pub(crate) struct JsonWriter {
    root: Node,
    records: Vec<Vec<Member>>,
    /// Values of no width can be countless, so the input does not bound the output.
    max_bytes: Limit,
}

enum Node {
    Null,
    Value(Width, Decoder),
    Union(Vec<Node>),
    Array(Box<Node>),
    Map(Box<Node>),
    /// An index into [`JsonWriter::records`].
    Record(usize),
}

/// How far a single value reaches.
enum Width {
    Fixed(usize),
    Number,
    Sized,
    NumberThenSized,
}

struct Member {
    name: String,
    /// The key, with the punctuation around it.
    prefix: Vec<u8>,
    value: Node,
}

struct Fault {
    reason: ConversionError,
    /// Innermost first.
    path: Vec<String>,
}

struct Cursor<'a> {
    rest: &'a [u8],
    out: &'a mut Vec<u8>,
    max_length: usize,
}

type Written = Result<(), Box<Fault>>;

impl JsonWriter {
    pub fn new(graph: &Graph, max_bytes: Limit) -> Self {
        let mut builder = Builder { graph, records: Vec::new(), indexes: HashMap::new() };
        Self { root: builder.node(&graph.root), records: builder.records, max_bytes }
    }

    /// `datum` must be what a program wrote, which bounds its depth. The error is the rest of a sentence about it.
    pub fn write(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let mut cursor = Cursor { rest: datum, max_length: out.len().saturating_add(self.max_bytes.value), out };
        self.value(&self.root, &mut cursor).map_err(|fault| {
            if fault.reason == TOO_LONG {
                return format!("would have more bytes in JSON than {}", self.max_bytes);
            }
            let path: Vec<_> = fault.path.iter().rev().take(20).map(String::as_str).collect();
            let subject = Conversion::subject(&path.join("."));
            format!("cannot be written as JSON: {subject} {}", fault.reason)
        })
    }

    fn value(&self, node: &Node, cursor: &mut Cursor<'_>) -> Written {
        if cursor.out.len() > cursor.max_length {
            return Err(TOO_LONG.into());
        }
        match node {
            Node::Null => cursor.out.extend_from_slice(b"null"),
            Node::Value(width, decoder) => scalar(decoder.read(Format::Avro, cursor.take(width)?)?, cursor.out)?,
            Node::Union(branches) => self.value(branches.get(cursor.long()? as usize).ok_or(DAMAGED)?, cursor)?,
            Node::Array(item) => self.items(item, *b"[]", cursor)?,
            Node::Map(item) => self.items(item, *b"{}", cursor)?,
            Node::Record(index) => {
                cursor.out.push(b'{');
                for member in &self.records[*index] {
                    cursor.out.extend_from_slice(&member.prefix);
                    self.value(&member.value, cursor).map_err(|mut fault| {
                        fault.path.push(member.name.clone());
                        fault
                    })?;
                }
                cursor.out.push(b'}');
            }
        }
        Ok(())
    }

    fn items(&self, item: &Node, [open, close]: [u8; 2], cursor: &mut Cursor<'_>) -> Written {
        cursor.out.push(open);
        let start = cursor.out.len();
        loop {
            let count = cursor.long()?;
            if count == 0 {
                cursor.out.push(close);
                return Ok(());
            } else if count < 0 {
                cursor.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                if cursor.out.len() > start {
                    cursor.out.push(b',');
                }
                if open == b'{' {
                    scalar(Decoder::Text.read(Format::Avro, cursor.take(&Width::Sized)?)?, cursor.out)?;
                    cursor.out.push(b':');
                }
                self.value(item, cursor)?;
            }
        }
    }
}

fn scalar(value: Scalar<'_>, out: &mut Vec<u8>) -> Result<(), ConversionError> {
    let written = match value {
        Scalar::Boolean(value) => write!(out, "{value}"),
        Scalar::Whole(value) => out.write_all(itoa::Buffer::new().format(value).as_bytes()),
        Scalar::Float(value) => real(value, out),
        Scalar::Double(value) => real(value, out),
        Scalar::Text(text) => {
            quote(&text, out);
            Ok(())
        }
        Scalar::Bytes(bytes) => write!(out, "\"{}\"", Base64Display::new(bytes, &STANDARD)),
        Scalar::Decimal(decimal) => write!(out, "{decimal:#}"),
        Scalar::Time(count, kind, unit) => match IsoTime::new(count, kind, unit) {
            Some(time) => write!(out, "\"{time}\""),
            None => write!(out, "{count}"),
        },
    };
    written.map_err(|_| DAMAGED)
}

/// With the shortest digits that give the number back.
fn real<T: Copy + Debug + Into<f64>>(value: T, out: &mut Vec<u8>) -> std::io::Result<()> {
    match value.into() {
        f64::INFINITY => out.write_all(b"\"Infinity\""),
        f64::NEG_INFINITY => out.write_all(b"\"-Infinity\""),
        wide if wide.is_nan() => out.write_all(b"\"NaN\""),
        _ => write!(out, "{value:?}"),
    }
}

impl<'a> Cursor<'a> {
    fn long(&mut self) -> Result<i64, ConversionError> {
        let (value, end) = read_long(self.rest, 0).ok_or(DAMAGED)?;
        self.rest = &self.rest[end..];
        Ok(value)
    }

    fn take(&mut self, width: &Width) -> Result<&'a [u8], ConversionError> {
        let all = self.rest;
        let content = match width {
            Width::Fixed(size) => *size,
            Width::Number => self.long().map(|_| 0)?,
            Width::Sized => self.long()? as usize,
            Width::NumberThenSized => self.long().and_then(|_| self.long())? as usize,
        };
        self.rest = self.rest.get(content..).ok_or(DAMAGED)?;
        Ok(&all[..all.len() - self.rest.len()])
    }
}

impl From<ConversionError> for Box<Fault> {
    #[cold]
    fn from(reason: ConversionError) -> Self {
        Self::new(Fault { reason, path: Vec::new() })
    }
}

struct Builder<'a> {
    graph: &'a Graph,
    records: Vec<Vec<Member>>,
    indexes: HashMap<TypeId, usize>,
}

impl Builder<'_> {
    fn node(&mut self, ty: &Type) -> Node {
        if let Some(meaning) = Meaning::of(self.graph, ty) {
            return Node::Value(width(&meaning), meaning.decoder());
        }
        match &ty.kind {
            Kind::Union(branches) => Node::Union(branches.iter().map(|branch| self.node(branch)).collect()),
            Kind::Array(item) => Node::Array(self.node(item).into()),
            Kind::Map(item) => Node::Map(self.node(item).into()),
            Kind::Named(id) => Node::Record(self.record(*id)),
            Kind::Primitive(_) => Node::Null,
        }
    }

    fn record(&mut self, id: TypeId) -> usize {
        if let Some(index) = self.indexes.get(&id) {
            return *index;
        }
        let index = self.records.len();
        self.records.push(Vec::new());
        self.indexes.insert(id, index);
        for field in self.graph.fields(id) {
            let mut prefix = if self.records[index].is_empty() { Vec::new() } else { vec![b','] };
            quote(&field.name, &mut prefix);
            prefix.push(b':');
            let value = self.node(&field.ty);
            self.records[index].push(Member { name: field.name.clone(), prefix, value });
        }
        index
    }
}

fn width(meaning: &Meaning) -> Width {
    match meaning {
        Meaning::Boolean => Width::Fixed(1),
        Meaning::Float => Width::Fixed(4),
        Meaning::Double => Width::Fixed(8),
        Meaning::Whole(_) | Meaning::Time(_) | Meaning::Enum(_) => Width::Number,
        Meaning::Text | Meaning::Uuid => Width::Sized,
        Meaning::Bytes(size) => size.map_or(Width::Sized, Width::Fixed),
        Meaning::Decimal(decimal) => decimal.size.map_or(Width::Sized, Width::Fixed),
        Meaning::VariableDecimal => Width::NumberThenSized,
    }
}
