//! Writes an Avro datum as text, in one of the [spellings](Spelling). Unions have no wrappers.

use std::collections::HashMap;

use reschema_schema_model::graph::{Graph, Kind, Type, TypeId};
use reschema_schema_model::limits::Limit;

use super::Writer;
use super::connect_schema::map_entry;
use super::spelling::Spelling;
use crate::Format;
use crate::convert::{Conversion, ConversionError, Decoder, Meaning};
use crate::format::avro::varint::read_long;

const DAMAGED: ConversionError = "is damaged";
const TOO_LONG: ConversionError = "too long";

pub(super) struct TextWriter {
    spelling: Spelling,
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
    /// An entry of a map whose keys are not text.
    Pair(Box<[Node; 2]>),
    /// An index into [`TextWriter::records`].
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

impl Writer for TextWriter {
    fn write(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let mut cursor = Cursor { rest: datum, max_length: out.len().saturating_add(self.max_bytes.value), out };
        self.value(&self.root, &mut cursor).map_err(|fault| {
            if fault.reason == TOO_LONG {
                return format!("would have more bytes as text than {}", self.max_bytes);
            }
            let path: Vec<_> = fault.path.iter().rev().take(20).map(String::as_str).collect();
            let subject = Conversion::subject(&path.join("."));
            let form = if self.spelling == Spelling::Java { "text" } else { "JSON" };
            format!("cannot be written as {form}: {subject} {}", fault.reason)
        })
    }
}

impl TextWriter {
    /// The error says what the spelling has no form for.
    pub fn new(graph: &Graph, spelling: Spelling, max_bytes: Limit) -> Result<Self, String> {
        let mut builder = Builder { graph, spelling, records: Vec::new(), indexes: HashMap::new() };
        Ok(Self { spelling, root: builder.node(&graph.root)?, records: builder.records, max_bytes })
    }

    fn value(&self, node: &Node, cursor: &mut Cursor<'_>) -> Written {
        if cursor.out.len() > cursor.max_length {
            return Err(TOO_LONG.into());
        }
        match node {
            Node::Null => cursor.out.extend_from_slice(b"null"),
            Node::Value(width, decoder) => self.single(decoder, width, cursor)?,
            Node::Union(branches) => self.value(branches.get(cursor.long()? as usize).ok_or(DAMAGED)?, cursor)?,
            Node::Array(item) => self.items(item, *b"[]", cursor)?,
            Node::Map(item) => self.items(item, *b"{}", cursor)?,
            Node::Pair(pair) => {
                cursor.out.push(b'[');
                self.value(&pair[0], cursor)?;
                cursor.out.push(b',');
                self.value(&pair[1], cursor)?;
                cursor.out.push(b']');
            }
            Node::Record(index) if self.spelling == Spelling::Java => {
                self.java_struct(&self.records[*index], cursor)?
            }
            Node::Record(index) => {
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
    fn member(&self, member: &Member, cursor: &mut Cursor<'_>) -> Written {
        cursor.out.extend_from_slice(&member.prefix);
        self.value(&member.value, cursor).map_err(|mut fault| {
            fault.path.push(member.name.clone());
            fault
        })
    }

    /// Connect's `Struct` leaves out its nulls.
    fn java_struct(&self, members: &[Member], cursor: &mut Cursor<'_>) -> Written {
        cursor.out.extend_from_slice(b"Struct{");
        let start = cursor.out.len();
        for member in members {
            let node = match &member.value {
                Node::Union(branches) => read_long(cursor.rest, 0).and_then(|(index, _)| branches.get(index as usize)),
                node => Some(node),
            };
            let before = cursor.out.len();
            if before > start {
                cursor.out.push(b',');
            }
            self.member(member, cursor)?;
            if matches!(node, Some(Node::Null)) {
                cursor.out.truncate(before);
            }
        }
        cursor.out.push(b'}');
        Ok(())
    }

    fn items(&self, item: &Node, [open, close]: [u8; 2], cursor: &mut Cursor<'_>) -> Written {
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

impl From<ConversionError> for Box<Fault> {
    #[cold]
    fn from(reason: ConversionError) -> Self {
        Self::new(Fault { reason, path: Vec::new() })
    }
}

struct Builder<'a> {
    graph: &'a Graph,
    spelling: Spelling,
    records: Vec<Vec<Member>>,
    indexes: HashMap<TypeId, usize>,
}

impl Builder<'_> {
    fn node(&mut self, ty: &Type) -> Result<Node, String> {
        if let Some(meaning) = self.spelling.meaning(self.graph, ty)? {
            return Ok(Node::Value(width(&meaning), meaning.decoder()));
        }
        let entry = map_entry(self.graph, ty).filter(|_| self.spelling != Spelling::PlainJson);
        if self.spelling == Spelling::Java && (entry.is_some() || matches!(ty.kind, Kind::Map(_))) {
            return Err("it holds a map, whose order in Connect depends on Java's hashing".into());
        }
        Ok(match (&ty.kind, entry) {
            (_, Some([key, value])) => {
                Node::Array(Node::Pair([self.node(&key.ty)?, self.node(&value.ty)?].into()).into())
            }
            (Kind::Union(branches), _) => {
                Node::Union(branches.iter().map(|branch| self.node(branch)).collect::<Result<_, _>>()?)
            }
            (Kind::Array(item), _) => Node::Array(self.node(item)?.into()),
            (Kind::Map(item), _) => Node::Map(self.node(item)?.into()),
            (Kind::Named(id), _) => Node::Record(self.record(*id)?),
            (Kind::Primitive(_), _) => Node::Null,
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
            self.records[index].push(Member { name: field.name.clone(), prefix, value });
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
