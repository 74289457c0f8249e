//! Java's casts between numbers, booleans and text.

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use reschema_schema_model::graph::{Json, Primitive, Type};

use super::number::{JavaFloat, parse_real};
use super::time::Iso8601;
use super::{ConversionError, Decoder, Encoder, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CastTo {
    /// With its number of bits.
    Whole(u32),
    Float,
    Double,
    Boolean,
    Text,
}

impl CastTo {
    pub const NAMES: [(&str, Self); 8] = [
        ("int8", Self::Whole(8)),
        ("int16", Self::Whole(16)),
        ("int32", Self::Whole(32)),
        ("int64", Self::Whole(64)),
        ("float32", Self::Float),
        ("float64", Self::Double),
        ("boolean", Self::Boolean),
        ("string", Self::Text),
    ];

    pub fn ty(self) -> Type {
        let mut ty = Type::from(match self {
            Self::Whole(64) => Primitive::Long,
            Self::Whole(_) => Primitive::Int,
            Self::Float => Primitive::Float,
            Self::Double => Primitive::Double,
            Self::Boolean => Primitive::Boolean,
            Self::Text => Primitive::String,
        });
        if let Self::Whole(bits @ (8 | 16)) = self {
            ty.attributes.set("connect.type", Json::String(format!("int{bits}")));
        }
        ty
    }

    pub fn takes(self, decoder: &Decoder) -> bool {
        self == Self::Text || !matches!(decoder, Decoder::Bytes { .. } | Decoder::FixedUuid)
    }

    pub fn write(self, value: Scalar<'_>, encoder: Encoder<'_>) -> Result<(), ConversionError> {
        const NO_NUMBER: ConversionError = "is not a number";
        match (self, value) {
            (Self::Text, Scalar::Boolean(it)) => encoder.text(it),
            (Self::Text, Scalar::Whole(it)) => encoder.text(it),
            (Self::Text, Scalar::Float(it)) => encoder.text(JavaFloat(it)),
            (Self::Text, Scalar::Double(it)) => encoder.text(JavaFloat(it)),
            (Self::Text, Scalar::Text(it)) => encoder.text(it),
            (Self::Text, Scalar::Bytes(it)) => encoder.text(Base64Display::new(it, &STANDARD)),
            (Self::Text, Scalar::Decimal(it)) => encoder.text(it),
            (Self::Text, Scalar::Time(count, kind, unit)) => encoder.text(Iso8601 { count, kind, unit }),
            (Self::Text, Scalar::Uuid(it)) => encoder.text(it),
            (_, Scalar::Bytes(_) | Scalar::Uuid(_)) => Err(NO_NUMBER),

            (Self::Boolean, Scalar::Text(it)) => encoder.boolean(it.eq_ignore_ascii_case("true")),
            (Self::Whole(bits), Scalar::Text(it)) => encoder.whole(
                it.parse().ok().filter(|it| narrowed(*it, bits) == *it).ok_or("is not a whole number of that size")?,
            ),
            (Self::Float, Scalar::Text(it)) => encoder.float(parse_real(&it).ok_or(NO_NUMBER)?),
            (Self::Double, Scalar::Text(it)) => encoder.double(parse_real(&it).ok_or(NO_NUMBER)?),

            (Self::Float, Scalar::Decimal(it)) => encoder.float(it.real()),
            (Self::Double, Scalar::Decimal(it)) => encoder.double(it.real()),
            (_, Scalar::Decimal(it)) => self.write(Scalar::Whole(it.whole()), encoder),
            (_, Scalar::Boolean(it)) => self.write(Scalar::Whole(it.into()), encoder),
            (_, Scalar::Time(count, ..)) => self.write(Scalar::Whole(count), encoder),
            (_, Scalar::Float(it)) => self.write(Scalar::Double(it.into()), encoder),

            (Self::Whole(bits), Scalar::Whole(it)) => encoder.whole(narrowed(it, bits)),
            (Self::Float, Scalar::Whole(it)) => encoder.float(it as f32),
            (Self::Double, Scalar::Whole(it)) => encoder.double(it as f64),
            (Self::Boolean, Scalar::Whole(it)) => encoder.boolean(it != 0),
            (Self::Whole(64), Scalar::Double(it)) => encoder.whole(it as i64),
            // Java saturates at 32 bits first, and only then wraps.
            (Self::Whole(bits), Scalar::Double(it)) => encoder.whole(narrowed((it as i32).into(), bits)),
            (Self::Float, Scalar::Double(it)) => encoder.float(it as f32),
            (Self::Double, Scalar::Double(it)) => encoder.double(it),
            (Self::Boolean, Scalar::Double(it)) => encoder.boolean(it as i64 != 0),
        }
    }
}

fn narrowed(value: i64, bits: u32) -> i64 {
    value << (64 - bits) >> (64 - bits)
}
