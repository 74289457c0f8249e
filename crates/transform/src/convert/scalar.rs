//! Decodes and encodes single values, in Avro or in JSON.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;

use reschema_schema_model::graph::{Body, Graph, Json, Kind, Primitive, Temporal, Type};
use uuid::Uuid;

use super::decimal::Decimal;
use super::number::JavaFloat;
use super::{ConversionError, DAMAGED};
use crate::Format;
use crate::format::avro::varint::{read_long, write_long};

/// How the bytes of a type become a value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Decoder {
    Boolean,
    Whole,
    Float,
    /// In JSON, any number.
    Double,
    Text,
    Enum(Vec<String>),
    /// If `is_fixed` is set, the bytes have no length before them.
    Bytes {
        is_fixed: bool,
    },
    Decimal {
        is_fixed: bool,
        scale: i64,
    },
    /// Debezium's record of a scale and an unscaled value.
    VariableDecimal,
    /// Avro's `big-decimal`: bytes that hold an unscaled value and then a scale.
    BigDecimal,
    /// A UUID in a fixed of 16 bytes.
    FixedUuid,
    /// A count of some unit of time, with the length of that unit in nanoseconds.
    Time(Temporal, i64),
}

pub(crate) enum Scalar<'a> {
    Boolean(bool),
    Whole(i64),
    Float(f32),
    Double(f64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    Decimal(Decimal<'a>),
    Uuid(Uuid),
    Time(i64, Temporal, i64),
}

impl Decoder {
    /// `None` for a type that holds no single value.
    pub fn of(graph: &Graph, ty: &Type) -> Option<Self> {
        let attributes = graph.attributes(ty);
        let logical_type = attributes.text("logicalType");
        let binary = |is_fixed| {
            attributes.decimal_scale().map_or(Self::Bytes { is_fixed }, |scale| Self::Decimal { is_fixed, scale })
        };
        Some(match &ty.kind {
            Kind::Primitive(Primitive::Boolean) => Self::Boolean,
            Kind::Primitive(Primitive::Int | Primitive::Long) => ty
                .temporal()
                .filter(|(kind, _)| *kind != Temporal::Duration)
                .map_or(Self::Whole, |(kind, unit)| Self::Time(kind, unit)),
            Kind::Primitive(Primitive::Float) => Self::Float,
            Kind::Primitive(Primitive::Double) => Self::Double,
            Kind::Primitive(Primitive::String) => Self::Text,
            Kind::Primitive(Primitive::Bytes) if logical_type == Some("big-decimal") => Self::BigDecimal,
            Kind::Primitive(Primitive::Bytes) => binary(false),
            Kind::Named(id) => match &graph[*id].body {
                Body::Enum { symbols } => Self::Enum(symbols.clone()),
                Body::Fixed { size: 16 } if logical_type == Some("uuid") => Self::FixedUuid,
                Body::Fixed { .. } => binary(true),
                Body::Record { fields, .. } => {
                    let name = attributes.text("connect.name").unwrap_or(graph[*id].name.as_str());
                    let has_shape = fields
                        .iter()
                        .map(|field| &field.ty.kind)
                        .eq(&[Primitive::Int, Primitive::Bytes].map(Kind::Primitive));
                    (name == "io.debezium.data.VariableScaleDecimal" && has_shape).then_some(Self::VariableDecimal)?
                }
            },
            _ => return None,
        })
    }

    pub fn is_number(&self) -> bool {
        matches!(
            self,
            Self::Whole | Self::Float | Self::Double | Self::Decimal { .. } | Self::VariableDecimal | Self::BigDecimal
        )
    }

    /// `bytes` must be one whole value that has been scanned.
    pub fn read<'a>(&'a self, format: Format, bytes: &'a [u8]) -> Result<Scalar<'a>, ConversionError> {
        if format == Format::Json {
            return self.read_json(str::from_utf8(bytes).map_err(|_| DAMAGED)?);
        }
        let long = |at| read_long(bytes, at).ok_or(DAMAGED);
        let content = |is_fixed: bool| if is_fixed { Ok(bytes) } else { long(0).map(|(_, start)| &bytes[start..]) };
        Ok(match self {
            Self::Boolean => Scalar::Boolean(bytes == [1]),
            Self::Whole => Scalar::Whole(long(0)?.0),
            Self::Float => Scalar::Float(f32::from_le_bytes(bytes.try_into().map_err(|_| DAMAGED)?)),
            Self::Double => Scalar::Double(f64::from_le_bytes(bytes.try_into().map_err(|_| DAMAGED)?)),
            Self::Text => Scalar::Text(str::from_utf8(content(false)?).map_err(|_| "is not UTF-8")?.into()),
            Self::Enum(symbols) => Scalar::Text(symbols.get(long(0)?.0 as usize).ok_or(DAMAGED)?.into()),
            Self::Bytes { is_fixed } => Scalar::Bytes(content(*is_fixed)?),
            Self::Decimal { is_fixed, scale } => Scalar::Decimal(Decimal::new(content(*is_fixed)?, *scale)?),
            Self::VariableDecimal => {
                let (scale, at) = long(0)?;
                Scalar::Decimal(Decimal::new(&bytes[long(at)?.1..], scale)?)
            }
            Self::BigDecimal => Scalar::Decimal(Decimal::from_big_decimal(content(false)?)?),
            Self::FixedUuid => Scalar::Uuid(Uuid::from_slice(bytes).map_err(|_| DAMAGED)?),
            Self::Time(kind, unit) => Scalar::Time(long(0)?.0, *kind, *unit),
        })
    }

    fn read_json<'a>(&self, text: &'a str) -> Result<Scalar<'a>, ConversionError> {
        let whole = || text.parse().map_err(|_| "is a whole number of over 64 bits");
        Ok(match self {
            Self::Boolean => Scalar::Boolean(text == "true"),
            Self::Text if text.contains('\\') => {
                Scalar::Text(serde_json::from_str::<String>(text).map_err(|_| "is not Unicode")?.into())
            }
            Self::Text => Scalar::Text(text.get(1..text.len() - 1).ok_or(DAMAGED)?.into()),
            Self::Time(kind, unit) => Scalar::Time(whole()?, *kind, *unit),
            Self::Float => Scalar::Float(text.parse().map_err(|_| DAMAGED)?),
            _ if text.contains(['.', 'e', 'E']) => Scalar::Double(text.parse().map_err(|_| DAMAGED)?),
            _ => Scalar::Whole(whole()?),
        })
    }
}

/// Writes one value.
pub(crate) struct Encoder<'a> {
    is_json: bool,
    out: &'a mut Vec<u8>,
}

impl<'a> Encoder<'a> {
    pub fn new(format: Format, out: &'a mut Vec<u8>) -> Self {
        Self { is_json: format == Format::Json, out }
    }

    pub fn boolean(self, value: bool) -> Result<(), ConversionError> {
        if self.is_json { self.token(value) } else { self.raw(&[value.into()]) }
    }

    pub fn whole(self, value: i64) -> Result<(), ConversionError> {
        if self.is_json {
            return self.token(value);
        }
        write_long(value, self.out);
        Ok(())
    }

    pub fn float(self, value: f32) -> Result<(), ConversionError> {
        if self.is_json { self.real(value.is_finite(), JavaFloat(value)) } else { self.raw(&value.to_le_bytes()) }
    }

    pub fn double(self, value: f64) -> Result<(), ConversionError> {
        if self.is_json { self.real(value.is_finite(), JavaFloat(value)) } else { self.raw(&value.to_le_bytes()) }
    }

    /// Prints the text straight into the output, after one reserved byte. Usually that byte is all the prefix that is
    /// needed: JSON's opening quote, or the Avro length of a text under 64 bytes.
    pub fn text(self, text: impl Display) -> Result<(), ConversionError> {
        let start = self.out.len();
        let out = self.out;
        write!(out, "\"{text}").map_err(|_| DAMAGED)?;
        let length = out.len() - start - 1;
        if self.is_json && out[start + 1..].iter().any(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
            out.truncate(start);
            return write!(out, "{}", Json::String(text.to_string())).map_err(|_| DAMAGED);
        } else if self.is_json {
            out.push(b'"');
        } else if length < 64 {
            out[start] = 2 * length as u8;
        } else {
            out.remove(start);
            write_long(length as i64, out);
            let prefix = out.len() - start - length;
            out[start..].rotate_right(prefix);
        }
        Ok(())
    }

    fn real(self, is_finite: bool, value: impl Display) -> Result<(), ConversionError> {
        if is_finite { self.token(value) } else { Err("is NaN or infinite, which a JSON number cannot hold") }
    }

    fn token(self, value: impl Display) -> Result<(), ConversionError> {
        write!(self.out, "{value}").map_err(|_| DAMAGED)
    }

    fn raw(self, bytes: &[u8]) -> Result<(), ConversionError> {
        self.out.extend_from_slice(bytes);
        Ok(())
    }
}
