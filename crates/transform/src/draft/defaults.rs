//! From a default, which is JSON, to the value that it stands for.

use reschema_schema_model::graph::{Body, Field, Graph, Json, Kind, Primitive, Type};

use super::expr::Expr;
use crate::format::avro::varint::write_long;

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
    /// Records stay open, so that later steps can take them apart.
    fn expr(&mut self, ty: &Type, json: &Json, depth: u32) -> Option<Expr> {
        self.count(depth)?;
        let ty = &ty.branches()[self.graph.default_branch(ty, json)?];
        if let Some((id, fields)) = self.graph.record(ty) {
            let values = fields.iter().map(|it| self.expr(&it.ty, value_of(it, json)?, depth + 1));
            return Some(Expr::Record(id, values.collect::<Option<_>>()?));
        }
        let mut bytes = Vec::new();
        self.write(ty, json, depth, &mut bytes)?;
        Some(if ty.is_null() { Expr::Null } else { Expr::Constant(ty.kind.clone(), bytes) })
    }

    fn write(&mut self, ty: &Type, json: &Json, depth: u32, out: &mut Vec<u8>) -> Option<()> {
        self.count(depth)?;
        let depth = depth + 1;
        match (&ty.kind, json) {
            (Kind::Primitive(primitive), _) => write_primitive(*primitive, json, out)?,
            (Kind::Union(branches), _) => {
                let index = self.graph.default_branch(ty, json)?;
                write_long(index as i64, out);
                self.write(&branches[index], json, depth, out)?;
            }
            (Kind::Array(item), Json::Array(items)) => {
                write_long(items.len() as i64, out);
                items.iter().try_for_each(|it| self.write(item, it, depth, out))?;
                out.extend((!items.is_empty()).then_some(0));
            }
            (Kind::Map(item), Json::Object(members)) => {
                write_long(members.len() as i64, out);
                for (key, value) in members {
                    write_bytes(key.as_bytes(), out);
                    self.write(item, value, depth, out)?;
                }
                out.extend((!members.is_empty()).then_some(0));
            }
            (Kind::Named(id), _) => match &self.graph[*id].body {
                Body::Record { fields, .. } => {
                    fields.iter().try_for_each(|it| self.write(&it.ty, value_of(it, json)?, depth, out))?
                }
                Body::Enum { symbols } => {
                    write_long(symbols.iter().position(|it| Some(&**it) == json.as_str())? as i64, out)
                }
                Body::Fixed { size } => out.extend(latin1(json).filter(|bytes| bytes.len() == *size)?),
            },
            _ => return None,
        }
        Some(())
    }

    fn count(&mut self, depth: u32) -> Option<()> {
        self.values += 1;
        (self.values <= MAX_VALUES && depth <= MAX_DEPTH).then_some(())
    }
}

/// What a record's default holds for one of its fields.
pub(crate) fn value_of<'a>(field: &'a Field, record: &'a Json) -> Option<&'a Json> {
    record.get(&field.name).or(field.default.as_ref())
}

fn write_primitive(primitive: Primitive, json: &Json, out: &mut Vec<u8>) -> Option<()> {
    match (primitive, json) {
        (Primitive::Null, Json::Null) => {}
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

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn latin1(json: &Json) -> Option<Vec<u8>> {
    json.as_str()?.chars().map(|c| u8::try_from(c).ok()).collect()
}
