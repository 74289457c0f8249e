//! The programs that write a header's value, or the text that a topic is named after or that a predicate tests.

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Primitive};

use super::compile::compile;
use super::program::Compiled;
use crate::draft::editor::nullable;
use crate::draft::headers::Text;
use crate::format::avro::varint::read_long;
use crate::format::layout::Layout;
use crate::format::marks::Marks;
use crate::record::Meta;
use crate::{Error, Format, Part, Record};

pub(crate) struct TextProgram {
    pub origin: Part,
    program: Compiled,
}

impl TextProgram {
    /// `layout` is the layout of the text's origin, or `None` if the origin is not structured.
    pub fn new(text: &Text, layout: Option<&mut Layout>) -> Self {
        let graph = Graph { root: nullable(&Primitive::String.into()), definitions: Vec::new() };
        let mut empty = Layout::avro(Schema::from_graph(graph.clone()));
        // Every case is null or a string, so none lacks its branch.
        let program = compile(Format::Avro, &graph, &text.expr, &[], layout.unwrap_or(&mut empty)).unwrap_or_default();
        Self { origin: text.origin, program }
    }

    /// Appends the bare text. Returns false, and appends nothing, if it is null.
    pub fn run(&self, record: &Record<'_>, marks: &[Marks; 2], out: &mut Vec<u8>) -> Result<bool, Error> {
        let start = out.len();
        self.program.run(record, self.origin, marks, out)?;
        let text_start = read_long(out, start + 1).map(|(_, end)| end);
        out.drain(start..text_start.unwrap_or(out.len()));
        Ok(text_start.is_some())
    }

    /// Returns the record with its timestamp set to the number that the program writes. `text` is a scratch buffer.
    pub fn stamp<'r>(&self, record: Record<'r>, marks: &[Marks; 2], text: &mut Vec<u8>) -> Result<Record<'r>, Error> {
        text.clear();
        if !self.run(&record, marks, text)? {
            return Ok(record.with_meta(Meta::NewTimestamp, record.meta(Meta::Timestamp)));
        }
        match str::from_utf8(text).ok().and_then(|text| text.parse().ok()) {
            Some(millis @ 0..) => Ok(record.with_meta(Meta::NewTimestamp, Some(millis))),
            _ => Err(Error::Record {
                part: self.origin,
                reason: "gives the record a timestamp before 1970, which Kafka does not allow".into(),
            }),
        }
    }
}
