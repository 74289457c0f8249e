//! The programs that write a header's value, or the text that a topic is named after.

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Primitive};

use super::compile_avro::compile;
use super::program::{Program, ScannedPart};
use crate::draft::editor::nullable;
use crate::draft::headers::Text;
use crate::format::avro::varint::read_long;
use crate::format::layout::Layout;
use crate::{Error, Part, Record};

pub(crate) struct TextProgram {
    origin: Part,
    program: Program,
}

impl TextProgram {
    /// `layout` is that of the text's origin, if that is structured.
    pub fn new(text: &Text, layout: Option<&mut Layout>) -> Self {
        let graph = Graph { root: nullable(&Primitive::String.into()), definitions: Vec::new() };
        let mut empty = Layout::new(Schema::from_graph(graph.clone()));
        let mut program = Program::default();
        // Every case is null or a string, so none lacks its branch.
        compile(&graph, &graph.root, &text.expr, layout.unwrap_or(&mut empty), &mut program).ok();
        Self { origin: text.origin, program }
    }

    /// Appends the bare text. Returns false, and appends nothing, if it is null.
    pub fn run(&self, record: &Record<'_>, marks: &[Vec<usize>; 2], out: &mut Vec<u8>) -> Result<bool, Error> {
        let start = out.len();
        self.program.run(&ScannedPart::new(record, self.origin, marks), out).map_err(|it| *it)?;
        let text_start = read_long(out, start + 1).map(|(_, end)| end);
        out.drain(start..text_start.unwrap_or(out.len()));
        Ok(text_start.is_some())
    }
}
