//! Converts single values between Avro's binary encoding and the JSON in which a schema gives defaults.

use reschema_schema_model::graph::{Body, Field, Graph, Json, Kind, Primitive, Type};

use super::varint::{read_long, write_bytes, write_long};

/// What a record's default holds for one of its fields.
pub(crate) fn value_of<'a>(field: &'a Field, record: &'a Json) -> Option<&'a Json> {
    record.get(&field.name).or(field.default.as_ref())
}

/// Appends the datum of a primitive, an enum or a fixed. `None` if `json` is no value of `ty`.
pub(crate) fn write_single(graph: &Graph, ty: &Type, json: &Json, out: &mut Vec<u8>) -> Option<()> {
    match (&ty.kind, json) {
        (Kind::Primitive(Primitive::Boolean), Json::Boolean(value)) => out.push((*value).into()),
        (Kind::Primitive(Primitive::Int | Primitive::Long), _) => write_long(json.as_i64()?, out),
        (Kind::Primitive(Primitive::Float), Json::Number(text) | Json::String(text)) => {
            out.extend(text.parse::<f32>().ok()?.to_le_bytes())
        }
        (Kind::Primitive(Primitive::Double), Json::Number(text) | Json::String(text)) => {
            out.extend(text.parse::<f64>().ok()?.to_le_bytes())
        }
        (Kind::Primitive(Primitive::Bytes), _) => write_bytes(&latin1(json)?, out),
        (Kind::Primitive(Primitive::String), Json::String(text)) => write_bytes(text.as_bytes(), out),
        (Kind::Named(id), Json::String(text)) => match &graph[*id].body {
            Body::Enum { symbols } => write_long(symbols.iter().position(|symbol| symbol == text)? as i64, out),
            Body::Fixed { size } => out.extend(latin1(json).filter(|bytes| bytes.len() == *size)?),
            Body::Record { .. } => return None,
        },
        _ => return None,
    }
    Some(())
}

/// The default that stands for the datum of an int, a long, bytes or a string.
pub(crate) fn read_single(kind: &Kind, datum: &[u8]) -> Option<Json> {
    let (number, end) = read_long(datum, 0)?;
    match kind {
        Kind::Primitive(Primitive::Int | Primitive::Long) => Some(Json::Number(number.to_string())),
        Kind::Primitive(Primitive::Bytes) => Some(to_latin1(&datum[end..])),
        Kind::Primitive(Primitive::String) => Some(Json::String(str::from_utf8(&datum[end..]).ok()?.to_owned())),
        _ => None,
    }
}

pub(crate) fn to_latin1(bytes: &[u8]) -> Json {
    Json::String(bytes.iter().copied().map(char::from).collect())
}

fn latin1(json: &Json) -> Option<Vec<u8>> {
    json.as_str()?.chars().map(|c| u8::try_from(c).ok()).collect()
}
