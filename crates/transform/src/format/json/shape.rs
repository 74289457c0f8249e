//! From the shape of a document to a schema and layout that transforms can work on.

use reschema_schema_model::graph::{Attributes, Body, Definition, Field, Graph, Kind, Primitive, Type};
use reschema_schema_model::limits::Limits;
use reschema_schema_model::{Name, Schema};

use super::JsonKind;
use super::scan::{BOOLEAN, NULL, NUMBER, STRING, WHOLE};
use crate::format::layout::{Children, ItemSlots, Layout, Scope, Slot, SlotInfo};
use crate::format::marks::Mark;

/// `shape` must be what the scanner made. The error is the rest of a sentence about the key or value.
pub(crate) fn layout(shape: &[u8], limits: &Limits) -> Result<Layout, String> {
    let graph = Graph { root: Primitive::Null.into(), definitions: Vec::new() };
    let mut parser = ShapeParser {
        rest: shape,
        graph,
        infos: Vec::new(),
        scope: Scope::ROOT,
        next_mark: 0,
        limits,
        path_length: 0,
        path_bytes: 0,
    };
    parser.graph.root = parser.value()?;
    Ok(Layout::json_shape(Schema::from_graph(parser.graph), parser.infos))
}

struct ShapeParser<'a> {
    rest: &'a [u8],
    graph: Graph,
    infos: Vec<SlotInfo>,
    scope: Scope,
    next_mark: Mark,
    limits: &'a Limits,
    /// The length of the path to the current object.
    path_length: usize,
    /// The total length of all paths so far.
    path_bytes: usize,
}

impl ShapeParser<'_> {
    fn value(&mut self) -> Result<Type, String> {
        let index = self.infos.len();
        if index > self.limits.json_keys.value {
            return Err(format!("has more keys than {}", self.limits.json_keys));
        }
        let [start, end] = self.two_marks();
        self.infos.push(SlotInfo::new(Primitive::Null.into(), self.scope, start, end));
        let ty = match self.rest.split_off_first().copied() {
            Some(b'{') => self.object(index)?,
            Some(b'[') => self.array(index)?,
            Some(NUMBER) => JsonKind::Real.ty(),
            Some(WHOLE) => JsonKind::Whole.ty(),
            Some(STRING) => JsonKind::Text.ty(),
            Some(BOOLEAN) => JsonKind::Boolean.ty(),
            Some(NULL) => JsonKind::Null.ty(),
            _ => JsonKind::Array.ty(),
        };
        self.infos[index].ty = ty.clone();
        Ok(ty)
    }

    fn object(&mut self, index: usize) -> Result<Type, String> {
        let mut fields = Vec::new();
        let mut slots = Vec::new();
        while self.rest.first() == Some(&b'"') {
            let key = self.key()?;
            slots.push(self.next_slot());
            let outer_length = self.path_length;
            self.path_length += key.len() + 1;
            self.path_bytes += self.path_length;
            if self.path_bytes > self.limits.path_bytes.value {
                return Err(format!(
                    "has keys whose dotted paths together have more bytes than {}",
                    self.limits.path_bytes
                ));
            }
            fields.push(Field::new(key, self.value()?));
            self.path_length = outer_length;
        }
        self.rest.split_off_first();
        self.infos[index].children = Children::Fields(slots);
        let body = Body::Record { fields: fields.into(), is_error: false };
        let object =
            Definition { name: Name::new("object", ""), aliases: Vec::new(), attributes: Attributes::default(), body };
        Ok(Kind::Named(self.graph.define(object)).into())
    }

    /// An item is a union of the shapes that the items have.
    fn array(&mut self, index: usize) -> Result<Type, String> {
        const TAKEN: Mark = 0;
        const START: Mark = 1;
        let [first, count] = self.two_marks();
        let outer_scope = self.scope;
        let outer_mark = self.next_mark;
        let item = self.next_slot();
        let item_index = self.infos.len();
        self.scope = Layout::scope_at(item_index);
        self.infos.push(SlotInfo::new(Primitive::Null.into(), self.scope, START, START + 1));
        let mut branches = Vec::new();
        let mut slots = Vec::new();
        while self.rest.first() != Some(&b']') {
            self.next_mark = START;
            slots.push(self.next_slot());
            branches.push(self.value()?);
        }
        self.rest.split_off_first();
        self.scope = outer_scope;
        self.next_mark = outer_mark;
        let item_type = Type::from(Kind::Union(branches.into()));
        self.infos[item_index].ty = item_type.clone();
        self.infos[item_index].children = Children::Branches { taken: TAKEN, payload: START, slots };
        self.infos[index].items = Some(ItemSlots { first, count, key: None, item });
        Ok(Kind::Array(item_type.into()).into())
    }

    fn next_slot(&self) -> Slot {
        Layout::slot_at(self.infos.len())
    }

    fn two_marks(&mut self) -> [Mark; 2] {
        self.next_mark += 2;
        [self.next_mark - 2, self.next_mark - 1]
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
