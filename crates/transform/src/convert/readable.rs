//! An Avro datum as JSON for people: unions unwrapped, logical types applied. It walks our own model, as
//! the schemas most in need of a look are those that other decoders refuse.

use jiff::Timestamp;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Body, Graph, Json, Kind, Primitive, Temporal, Type};

use crate::Format;
use crate::convert::{Decoder, Scalar};
use crate::format::avro::varint::read_long;

/// The input does not bound the number of values that are encoded in zero bytes, and nobody reads more than this.
const MAX_VALUES: u32 = 100_000;

/// Shows an Avro datum as JSON. A plan must have accepted the datum, as nothing else bounds its depth.
pub fn avro(schema: &Schema, datum: &[u8]) -> Json {
    value(schema.graph(), &schema.graph().root, datum)
}

/// Like [`avro`], for the bytes of one type inside a schema.
pub fn value(graph: &Graph, ty: &Type, datum: &[u8]) -> Json {
    Cursor { graph, rest: datum, values: 0 }.value(ty).unwrap_or_else(|| Json::String("(too large to show)".into()))
}

/// Shows bytes as text if they are UTF-8 without a NUL, and otherwise in hex.
pub fn opaque(bytes: &[u8]) -> Json {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .map_or_else(|| hex(bytes), |text| Json::String(text.to_owned()))
}

struct Cursor<'a> {
    graph: &'a Graph,
    rest: &'a [u8],
    values: u32,
}

impl<'a> Cursor<'a> {
    fn value(&mut self, ty: &Type) -> Option<Json> {
        self.values += 1;
        if self.values >= MAX_VALUES {
            return None;
        }
        let graph = self.graph;
        Some(match &ty.kind {
            Kind::Primitive(Primitive::Null) => Json::Null,
            Kind::Primitive(Primitive::Boolean) => Json::Boolean(self.take(1)? == [1]),
            Kind::Primitive(Primitive::Int | Primitive::Long) => whole_number(self.long()?, ty),
            Kind::Primitive(Primitive::Float) => real(f32::from_le_bytes(self.take(4)?.try_into().ok()?)),
            Kind::Primitive(Primitive::Double) => real(f64::from_le_bytes(self.take(8)?.try_into().ok()?)),
            Kind::Primitive(Primitive::Bytes) => binary(self.sized_with_length()?, graph, ty),
            Kind::Primitive(Primitive::String) => Json::String(self.text()?),
            Kind::Union(branches) => return self.index(branches).and_then(|branch| self.value(branch)),
            Kind::Array(item) => Json::Array(self.blocks(|this| this.value(item))?),
            Kind::Map(item) => Json::Object(self.blocks(|this| Some((this.text()?, this.value(item)?)))?),
            Kind::Named(id) => match &graph[*id].body {
                Body::Enum { symbols } => Json::String(self.index(symbols)?.clone()),
                Body::Fixed { size } => binary(self.take(*size)?, graph, ty),
                Body::Record { fields, .. } => Json::Object(
                    fields
                        .iter()
                        .map(|field| Some((field.name.clone(), self.value(&field.ty)?)))
                        .collect::<Option<_>>()?,
                ),
            },
        })
    }

    fn blocks<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = self.long()?;
            if count == 0 {
                return Some(items);
            } else if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                items.push(item(self)?);
            }
        }
    }

    fn index<'t, T>(&mut self, choices: &'t [T]) -> Option<&'t T> {
        choices.get(usize::try_from(self.long()?).ok()?)
    }

    fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.sized()?).into_owned())
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.long()?.try_into().ok()?;
        self.take(length)
    }

    fn sized_with_length(&mut self) -> Option<&'a [u8]> {
        let all = self.rest;
        self.sized()?;
        Some(&all[..all.len() - self.rest.len()])
    }

    fn long(&mut self) -> Option<i64> {
        let (value, length) = read_long(self.rest, 0)?;
        self.take(length).map(|_| value)
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }
}

fn whole_number(value: i64, ty: &Type) -> Json {
    let shown = ty.temporal().and_then(|(meaning, nanoseconds)| {
        let instant = Timestamp::from_nanosecond(i128::from(value) * i128::from(nanoseconds)).ok()?.to_string();
        let (date, time) = instant.trim_end_matches('Z').split_once('T')?;
        match meaning {
            Temporal::Date => Some(date.to_owned()),
            Temporal::TimeOfDay => (date == "1970-01-01").then(|| time.to_owned()),
            Temporal::LocalTimestamp => Some(format!("{date}T{time}")),
            Temporal::Instant => Some(instant),
            Temporal::Duration => None,
        }
    });
    shown.map_or_else(|| Json::Number(value.to_string()), Json::String)
}

fn real<T: Into<f64> + Copy + std::fmt::Debug>(value: T) -> Json {
    let text = format!("{value:?}");
    if value.into().is_finite() { Json::Number(text) } else { Json::String(text) }
}

fn binary(encoded: &[u8], graph: &Graph, ty: &Type) -> Json {
    let decoder = Decoder::of(graph, ty);
    match decoder.as_ref().map(|decoder| decoder.read(Format::Avro, encoded)) {
        Some(Ok(Scalar::Decimal(decimal))) => Json::String(format!("{decimal:#}")),
        Some(Ok(Scalar::Uuid(uuid))) => Json::String(uuid.to_string()),
        Some(Ok(Scalar::Bytes(bytes))) => hex(bytes),
        _ => hex(encoded),
    }
}

fn hex(bytes: &[u8]) -> Json {
    Json::String(format!("0x{}", hex::encode(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logical_types_are_applied() {
        for (ty, datum, expected) in [
            (r#""bytes","logicalType":"decimal","precision":9,"scale":2"#, &[4, 0x30, 0x39][..], "123.45"),
            (r#""bytes","logicalType":"decimal","precision":0,"scale":3"#, &[2, 0xfb], "-0.005"),
            (r#""int","logicalType":"date""#, &[1], "1969-12-31"),
            (r#""int","logicalType":"time-millis""#, &[0xd2, 0x0f], "00:00:01.001"),
            (r#""long","logicalType":"timestamp-micros""#, &[2], "1970-01-01T00:00:00.000001Z"),
            (r#""long","connect.name":"io.debezium.time.Timestamp""#, &[2], "1970-01-01T00:00:00.001"),
            (r#""bytes""#, &[2, 7], "0x07"),
        ] {
            assert_eq!(avro(&Schema::parse(&format!(r#"{{"type":{ty}}}"#)).unwrap(), datum).as_str(), Some(expected));
        }
    }
}
