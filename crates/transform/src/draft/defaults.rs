//! From a default, which is JSON, to the value that it stands for.

use reschema_schema_model::graph::{Body, Field, Graph, Json, Kind, Primitive, Type};

use super::expr::{Expr, Item};
use crate::Format;
use crate::format::avro::varint::{write_bytes, write_long};

/// A default that leaves out fields takes theirs, which can go on without end or multiply.
const MAX_VALUES: u32 = 10_000;
const MAX_DEPTH: u32 = 256;

/// `None` if `json` is no value of `ty`.
pub(crate) fn constant(graph: &Graph, ty: &Type, json: &Json) -> Option<Expr> {
    DefaultEncoder { graph, values: 0 }.expr(ty, json, 0)
}

struct DefaultEncoder<'a> {
    graph: &'a Graph,
    values: u32,
}

impl DefaultEncoder<'_> {
    /// Records, arrays and maps stay open, so that later steps can take them apart.
    fn expr(&mut self, ty: &Type, json: &Json, depth: u32) -> Option<Expr> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return None;
        }
        let ty = &ty.branches()[self.graph.default_branch(ty, json)?];
        let mut bytes = Vec::new();
        match (&ty.kind, json) {
            (Kind::Primitive(Primitive::Null), _) => return Some(Expr::Null),
            (Kind::Primitive(primitive), _) => write_primitive(*primitive, json, &mut bytes)?,
            (Kind::Array(item), Json::Array(items)) => {
                let items = items.iter().map(|json| self.item(None, item, json, depth));
                return Some(Expr::Collection(ty.kind.clone(), items.collect::<Option<_>>()?));
            }
            (Kind::Map(item), Json::Object(members)) => {
                let items = members.iter().map(|(key, json)| self.item(Some(key), item, json, depth));
                return Some(Expr::Collection(ty.kind.clone(), items.collect::<Option<_>>()?));
            }
            (Kind::Named(id), _) => match &self.graph[*id].body {
                Body::Record { fields, .. } => {
                    let values = fields.iter().map(|it| self.expr(&it.ty, value_of(it, json)?, depth + 1));
                    return Some(Expr::Record(*id, values.collect::<Option<_>>()?));
                }
                Body::Enum { symbols } => {
                    write_long(symbols.iter().position(|it| Some(&**it) == json.as_str())? as i64, &mut bytes)
                }
                Body::Fixed { size } => bytes = latin1(json).filter(|bytes| bytes.len() == *size)?,
            },
            _ => return None,
        }
        Some(Expr::Constant(ty.kind.clone(), bytes))
    }

    fn item(&mut self, key: Option<&str>, ty: &Type, json: &Json, depth: u32) -> Option<Item> {
        Some(Item { key: key.map(|key| Expr::text(Format::Avro, key)), value: self.expr(ty, json, depth + 1)? })
    }
}

/// What a record's default holds for one of its fields.
pub(crate) fn value_of<'a>(field: &'a Field, record: &'a Json) -> Option<&'a Json> {
    record.get(&field.name).or(field.default.as_ref())
}

fn write_primitive(primitive: Primitive, json: &Json, out: &mut Vec<u8>) -> Option<()> {
    match (primitive, json) {
        (Primitive::Boolean, Json::Boolean(value)) => out.push((*value).into()),
        (Primitive::Int | Primitive::Long, _) => write_long(json.as_i64()?, out),
        (Primitive::Float, Json::Number(text) | Json::String(text)) => {
            out.extend(text.parse::<f32>().ok()?.to_le_bytes())
        }
        (Primitive::Double, Json::Number(text) | Json::String(text)) => {
            out.extend(text.parse::<f64>().ok()?.to_le_bytes())
        }
        (Primitive::Bytes, _) => write_bytes(&latin1(json)?, out),
        (Primitive::String, Json::String(text)) => write_bytes(text.as_bytes(), out),
        _ => return None,
    }
    Some(())
}

fn latin1(json: &Json) -> Option<Vec<u8>> {
    json.as_str()?.chars().map(|c| u8::try_from(c).ok()).collect()
}
