//! Writes an Avro datum as text, in one of the [spellings](Spelling). Unions have no wrappers.

use std::collections::HashMap;

use reschema_schema_model::graph::{Graph, Kind, Type, TypeId};
use reschema_schema_model::limits::Limit;

use super::ConverterWriter;
use super::connect_schema::map_entry;
use super::spelling::Spelling;
use crate::Format;
use crate::convert::{Conversion, ConversionError, DAMAGED, Decoder, Meaning};
use crate::format::avro::varint::read_long;
use crate::format::shown_path;

/// Never shown: `write` replaces it by a message that names the limit.
const TOO_LONG: ConversionError = "too long";

pub(super) struct TextWriter {
    spelling: Spelling,
    root: WriteNode,
    records: Vec<Vec<FieldWriter>>,
    /// The input does not bound the output, as any number of values can be encoded in zero bytes.
    max_bytes: Limit,
}

enum WriteNode {
    Null,
    Value(Width, Decoder),
    Union(Vec<WriteNode>),
    Array(Box<WriteNode>),
    Map(Box<WriteNode>),
    /// An entry of a map whose keys are not text.
    Pair(Box<[WriteNode; 2]>),
    /// An index into [`TextWriter::records`].
    Record(usize),
}

/// How to find the end of a single value in Avro.
enum Width {
    Fixed(usize),
    Number,
    Sized,
    NumberThenSized,
}

struct FieldWriter {
    name: String,
    /// The key, with the punctuation around it.
    prefix: Vec<u8>,
    value: WriteNode,
}

struct TextWriteError {
    reason: ConversionError,
    /// The names of the fields around the error, innermost first.
    path: Vec<String>,
}

struct Cursor<'a> {
    rest: &'a [u8],
    out: &'a mut Vec<u8>,
    max_length: usize,
}

type TextWriteResult = Result<(), Box<TextWriteError>>;

impl ConverterWriter for TextWriter {
    fn write(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let mut cursor = Cursor { rest: datum, max_length: out.len().saturating_add(self.max_bytes.value), out };
        self.value(&self.root, &mut cursor).map_err(|error| {
            if error.reason == TOO_LONG {
                return format!("would have more bytes as text than {}", self.max_bytes);
            }
            let subject = Conversion::subject(&shown_path(&error.path));
            let form = if self.spelling == Spelling::Java { "text" } else { "JSON" };
            format!("cannot be written as {form}: {subject} {}", error.reason)
        })
    }
}

impl TextWriter {
    /// The error says what the spelling cannot represent.
    pub fn new(graph: &Graph, spelling: Spelling, max_bytes: Limit) -> Result<Self, String> {
        let mut builder = Builder { graph, spelling, records: Vec::new(), indexes: HashMap::new() };
        Ok(Self { spelling, root: builder.node(&graph.root)?, records: builder.records, max_bytes })
    }

    fn value(&self, node: &WriteNode, cursor: &mut Cursor<'_>) -> TextWriteResult {
        if cursor.out.len() > cursor.max_length {
            return Err(TOO_LONG.into());
        }
        match node {
            WriteNode::Null => cursor.out.extend_from_slice(b"null"),
            WriteNode::Value(width, decoder) => self.single(decoder, width, cursor)?,
            WriteNode::Union(branches) => self.value(branches.get(cursor.long()? as usize).ok_or(DAMAGED)?, cursor)?,
            WriteNode::Array(item) => self.items(item, *b"[]", cursor)?,
            WriteNode::Map(item) => self.items(item, *b"{}", cursor)?,
            WriteNode::Pair(pair) => {
                cursor.out.push(b'[');
                self.value(&pair[0], cursor)?;
                cursor.out.push(b',');
                self.value(&pair[1], cursor)?;
                cursor.out.push(b']');
            }
            WriteNode::Record(index) if self.spelling == Spelling::Java => {
                self.java_struct(&self.records[*index], cursor)?
            }
            WriteNode::Record(index) => {
                cursor.out.push(b'{');
                for member in &self.records[*index] {
                    self.member(member, cursor)?;
                }
                cursor.out.push(b'}');
            }
        }
        Ok(())
    }

    #[inline]
    fn single(&self, decoder: &Decoder, width: &Width, cursor: &mut Cursor<'_>) -> Result<(), ConversionError> {
        self.spelling.write(decoder.read(Format::Avro, cursor.take(width)?)?, cursor.out).map_err(|_| DAMAGED)
    }

    #[inline]
    fn member(&self, member: &FieldWriter, cursor: &mut Cursor<'_>) -> TextWriteResult {
        cursor.out.extend_from_slice(&member.prefix);
        self.value(&member.value, cursor).map_err(|mut error| {
            error.path.push(member.name.clone());
            error
        })
    }

    /// Connect's `Struct` leaves out its nulls.
    fn java_struct(&self, members: &[FieldWriter], cursor: &mut Cursor<'_>) -> TextWriteResult {
        cursor.out.extend_from_slice(b"Struct{");
        let start = cursor.out.len();
        for member in members {
            let node = match &member.value {
                WriteNode::Union(branches) => {
                    read_long(cursor.rest, 0).and_then(|(index, _)| branches.get(index as usize))
                }
                node => Some(node),
            };
            let before = cursor.out.len();
            if before > start {
                cursor.out.push(b',');
            }
            self.member(member, cursor)?;
            if matches!(node, Some(WriteNode::Null)) {
                cursor.out.truncate(before);
            }
        }
        cursor.out.push(b'}');
        Ok(())
    }

    fn items(&self, item: &WriteNode, [open, close]: [u8; 2], cursor: &mut Cursor<'_>) -> TextWriteResult {
        cursor.out.push(open);
        let separator: &[u8] = if self.spelling == Spelling::Java { b", " } else { b"," };
        let mut is_first = true;
        loop {
            let count = cursor.long()?;
            if count == 0 {
                cursor.out.push(close);
                return Ok(());
            } else if count < 0 {
                cursor.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                if !std::mem::take(&mut is_first) {
                    cursor.out.extend_from_slice(separator);
                }
                if open == b'{' {
                    self.single(&Decoder::Text, &Width::Sized, cursor)?;
                    cursor.out.push(b':');
                }
                self.value(item, cursor)?;
            }
        }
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

impl From<ConversionError> for Box<TextWriteError> {
    #[cold]
    fn from(reason: ConversionError) -> Self {
        Self::new(TextWriteError { reason, path: Vec::new() })
    }
}

struct Builder<'a> {
    graph: &'a Graph,
    spelling: Spelling,
    records: Vec<Vec<FieldWriter>>,
    indexes: HashMap<TypeId, usize>,
}

impl Builder<'_> {
    fn node(&mut self, ty: &Type) -> Result<WriteNode, String> {
        if let Some(meaning) = self.spelling.meaning(self.graph, ty)? {
            return Ok(WriteNode::Value(width(&meaning), meaning.decoder()));
        }
        let entry = if self.spelling == Spelling::PlainJson { None } else { map_entry(self.graph, ty) };
        if self.spelling == Spelling::Java && (entry.is_some() || matches!(ty.kind, Kind::Map(_))) {
            return Err("it holds a map, which Connect prints in an order that depends on Java's hashing".into());
        }
        Ok(match (&ty.kind, entry) {
            (_, Some([key, value])) => {
                WriteNode::Array(WriteNode::Pair([self.node(&key.ty)?, self.node(&value.ty)?].into()).into())
            }
            (Kind::Union(branches), _) => {
                WriteNode::Union(branches.iter().map(|branch| self.node(branch)).collect::<Result<_, _>>()?)
            }
            (Kind::Array(item), _) => WriteNode::Array(self.node(item)?.into()),
            (Kind::Map(item), _) => WriteNode::Map(self.node(item)?.into()),
            (Kind::Named(id), _) => WriteNode::Record(self.record(*id)?),
            (Kind::Primitive(_), _) => WriteNode::Null,
        })
    }

    fn record(&mut self, id: TypeId) -> Result<usize, String> {
        if let Some(index) = self.indexes.get(&id) {
            return Ok(*index);
        }
        let index = self.records.len();
        self.records.push(Vec::new());
        self.indexes.insert(id, index);
        let is_json = self.spelling != Spelling::Java;
        for field in self.graph.fields(id) {
            let mut prefix = if is_json && !self.records[index].is_empty() { vec![b','] } else { Vec::new() };
            self.spelling.text(&field.name, &mut prefix);
            prefix.push(if is_json { b':' } else { b'=' });
            let value = self.node(&field.ty)?;
            self.records[index].push(FieldWriter { name: field.name.clone(), prefix, value });
        }
        Ok(index)
    }
}

fn width(meaning: &Meaning) -> Width {
    match meaning {
        Meaning::Boolean => Width::Fixed(1),
        Meaning::Float => Width::Fixed(4),
        Meaning::Double => Width::Fixed(8),
        Meaning::Whole(_) | Meaning::Time(_) | Meaning::Enum(_) => Width::Number,
        Meaning::Text | Meaning::Uuid | Meaning::BigDecimal => Width::Sized,
        Meaning::FixedUuid => Width::Fixed(16),
        Meaning::Bytes(size) => size.map_or(Width::Sized, Width::Fixed),
        Meaning::Decimal(decimal) => decimal.size.map_or(Width::Sized, Width::Fixed),
        Meaning::VariableDecimal => Width::NumberThenSized,
    }
}
