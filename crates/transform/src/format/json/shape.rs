//! From the shape of a document to a schema and layout that transforms can work on.

use reschema_schema_model::graph::{Attributes, Body, Definition, Field, Graph, Kind, Primitive, Type};
use reschema_schema_model::{Name, Schema};

use super::scan::{BOOLEAN, NULL, NUMBER, STRING};
use crate::format::layout::{Children, Layout, Mark, SlotInfo};

/// `shape` must be what the scanner made. The error says what is wrong with a key.
pub(crate) fn layout(shape: &[u8]) -> Result<Layout, String> {
    let graph = Graph { root: Primitive::Null.into(), definitions: Vec::new() };
    let mut reader = Reader { rest: shape, graph, infos: Vec::new() };
    reader.graph.root = reader.value()?;
    Ok(Layout::with_slots(Schema::from_graph(reader.graph), reader.infos))
}

struct Reader<'a> {
    rest: &'a [u8],
    graph: Graph,
    infos: Vec<SlotInfo>,
}

impl Reader<'_> {
    fn value(&mut self) -> Result<Type, String> {
        let index = self.infos.len();
        let start = 2 * index as Mark;
        self.infos.push(SlotInfo { ty: Primitive::Null.into(), start, end: start + 1, children: Children::Closed });
        let ty: Type = match self.rest.split_off_first().copied() {
            Some(b'{') => return self.object(index),
            Some(NUMBER) => Primitive::Double.into(),
            Some(STRING) => Primitive::String.into(),
            Some(BOOLEAN) => Primitive::Boolean.into(),
            Some(NULL) => Primitive::Null.into(),
            _ => Kind::Array(Type::from(Primitive::Null).into()).into(),
        };
        self.infos[index].ty = ty.clone();
        Ok(ty)
    }

    fn object(&mut self, index: usize) -> Result<Type, String> {
        let (mut fields, mut slots) = (Vec::new(), Vec::new());
        while self.rest.first() == Some(&b'"') {
            let key = self.key()?;
            slots.push(Layout::slot_at(self.infos.len()));
            fields.push(Field::new(key, self.value()?));
        }
        self.rest.split_off_first();
        let body = Body::Record { fields: fields.into(), is_error: false };
        let object =
            Definition { name: Name::new("object", ""), aliases: Vec::new(), attributes: Attributes::default(), body };
        let info = &mut self.infos[index];
        info.ty = Kind::Named(self.graph.define(object)).into();
        info.children = Children::Fields(slots);
        Ok(info.ty.clone())
    }

    fn key(&mut self) -> Result<String, String> {
        let mut end = 1;
        while self.rest[end] != b'"' {
            end += if self.rest[end] == b'\\' { 2 } else { 1 };
        }
        let (quoted, rest) = self.rest.split_at(end + 1);
        self.rest = rest;
        serde_json::from_slice(quoted)
            .map_err(|_| format!("has a key that is not Unicode: {}", String::from_utf8_lossy(quoted)))
    }
}
