//! Java's casts between numbers, booleans and text.

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use reschema_schema_model::graph::{Json, Primitive, Type};

use super::number::{JavaFloat, parse_real};
use super::time::CastTime;
use super::{ConversionError, Decoder, Encoder, NOT_A_NUMBER, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CastTo {
    /// An integer with this number of bits.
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
        match (self, value) {
            (Self::Text, Scalar::Boolean(flag)) => encoder.text(flag),
            (Self::Text, Scalar::Whole(number)) => encoder.text(number),
            (Self::Text, Scalar::Float(number)) => encoder.text(JavaFloat(number)),
            (Self::Text, Scalar::Double(number)) => encoder.text(JavaFloat(number)),
            (Self::Text, Scalar::Text(text)) => encoder.text(text),
            (Self::Text, Scalar::Bytes(bytes)) => encoder.text(Base64Display::new(bytes, &STANDARD)),
            (Self::Text, Scalar::Decimal(decimal)) => encoder.text(decimal),
            (Self::Text, Scalar::Time(count, kind, unit)) => encoder.text(CastTime { count, kind, unit }),
            (Self::Text, Scalar::Uuid(uuid)) => encoder.text(uuid),
            (_, Scalar::Bytes(_) | Scalar::Uuid(_)) => Err(NOT_A_NUMBER),

            (Self::Boolean, Scalar::Text(text)) => encoder.boolean(text.eq_ignore_ascii_case("true")),
            (Self::Whole(bits), Scalar::Text(text)) => {
                let number = text.parse().ok().filter(|number| narrowed(*number, bits) == *number);
                encoder.whole(number.ok_or("is not a whole number that fits its new type")?)
            }
            (Self::Float, Scalar::Text(text)) => encoder.float(parse_real(&text).ok_or(NOT_A_NUMBER)?),
            (Self::Double, Scalar::Text(text)) => encoder.double(parse_real(&text).ok_or(NOT_A_NUMBER)?),

            (Self::Float, Scalar::Decimal(decimal)) => encoder.float(decimal.real()),
            (Self::Double, Scalar::Decimal(decimal)) => encoder.double(decimal.real()),
            (_, Scalar::Decimal(decimal)) => self.write(Scalar::Whole(decimal.whole()), encoder),
            (_, Scalar::Boolean(flag)) => self.write(Scalar::Whole(flag.into()), encoder),
            (_, Scalar::Time(count, ..)) => self.write(Scalar::Whole(count), encoder),
            (_, Scalar::Float(number)) => self.write(Scalar::Double(number.into()), encoder),

            (Self::Whole(bits), Scalar::Whole(number)) => encoder.whole(narrowed(number, bits)),
            (Self::Float, Scalar::Whole(number)) => encoder.float(number as f32),
            (Self::Double, Scalar::Whole(number)) => encoder.double(number as f64),
            (Self::Boolean, Scalar::Whole(number)) => encoder.boolean(number != 0),
            (Self::Whole(64), Scalar::Double(number)) => encoder.whole(number as i64),
            // Java saturates at 32 bits first, and only then wraps.
            (Self::Whole(bits), Scalar::Double(number)) => encoder.whole(narrowed((number as i32).into(), bits)),
            (Self::Float, Scalar::Double(number)) => encoder.float(number as f32),
            (Self::Double, Scalar::Double(number)) => encoder.double(number),
            (Self::Boolean, Scalar::Double(number)) => encoder.boolean(number as i64 != 0),
        }
    }
}

/// The low `bits` of `value` as a signed number, which is what a narrowing cast gives in Java.
#[inline]
pub(super) fn narrowed(value: i64, bits: u32) -> i64 {
    value << (64 - bits) >> (64 - bits)
}
