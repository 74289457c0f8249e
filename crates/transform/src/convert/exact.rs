//! Writes a value as another Avro type, or says what would be lost. [`Meaning::fit`] decides which pairs come here.

use std::fmt::{Display, LowerExp};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::cast::narrowed;
use super::digits::{Digits, HAS_FRACTION, TOO_LARGE, WOULD_ROUND};
use super::meaning::TimeType;
use super::number::with_text;
use super::{ConversionError, Encoder, IsoTime, Meaning, Scalar, iso};
use crate::Format;
use crate::format::avro::varint::{write_bytes, write_long};
use crate::format::json::text::unquote;
use crate::format::scratch::with_scratch;

const WRONG_TYPE: ConversionError = "is a kind of value that its new type cannot hold";
pub(super) const NOT_UNICODE: ConversionError = "is not Unicode";

type ExactResult = Result<(), ConversionError>;

pub(crate) fn from_avro(value: Scalar<'_>, target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    match (value, target) {
        (Scalar::Whole(value), _) => whole(value, target, out),
        (Scalar::Float(value), Meaning::Decimal(_) | Meaning::BigDecimal) => real_as_decimal(value, target, out),
        (Scalar::Double(value), Meaning::Decimal(_) | Meaning::BigDecimal) => real_as_decimal(value, target, out),
        (Scalar::Float(value), _) => real(value.into(), target, out),
        (Scalar::Double(value), _) => real(value, target, out),
        (Scalar::Decimal(value), Meaning::Text) => print(format_args!("{value:#}"), out),
        (Scalar::Decimal(value), Meaning::BigDecimal) => {
            value.write_big_decimal(out);
            Ok(())
        }
        (Scalar::Decimal(value), _) => via_digits(format_args!("{value:#}"), target, out),
        (Scalar::Text(value), _) => text(&value, target, out),
        (Scalar::Uuid(value), Meaning::Bytes(_)) => bytes(value.as_bytes(), target, out),
        (Scalar::Uuid(value), _) => print(value, out),
        (Scalar::Bytes(value), _) => bytes(value, target, out),
        (Scalar::Time(count, _, unit), Meaning::Time(ty)) => time(i128::from(count) * i128::from(unit), *ty, out),
        (Scalar::Time(count, kind, unit), _) => {
            print(IsoTime::new(count, kind, unit).ok_or("lies outside what ISO 8601 can write")?, out)
        }
        (Scalar::Boolean(_), _) => Err(WRONG_TYPE),
    }
}

/// `token` is one JSON value that has been scanned, and is neither an array nor an object.
#[inline]
pub(crate) fn from_json(token: &[u8], target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    match token.first() {
        Some(b'"') => unquote(token, |text| json_text(text, target, out)).ok_or(NOT_UNICODE)?,
        Some(first @ (b't' | b'f')) => {
            out.push(u8::from(*first == b't'));
            Ok(())
        }
        _ => match (target, plain_whole(token)) {
            (Meaning::Whole(_) | Meaning::Time(_), Some(value)) => whole(value, target, out),
            _ => number(str::from_utf8(token).map_err(|_| NOT_UNICODE)?, target, out),
        },
    }
}

/// A fast path for the commonest numbers, which consist only of digits. Nineteen digits cannot overflow a `u64`.
#[inline]
fn plain_whole(token: &[u8]) -> Option<i64> {
    if token.len() > 19 {
        return None;
    }
    let add_digit = |value: u64, byte: &u8| byte.is_ascii_digit().then(|| 10 * value + u64::from(byte - b'0'));
    token.iter().try_fold(0, add_digit)?.try_into().ok()
}

/// Converts a JSON string. JSON also uses strings for bytes, and for numbers that are not finite.
#[inline]
fn json_text(value: &[u8], target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    match (target, value) {
        (Meaning::Text, _) => {
            write_bytes(value, out);
            Ok(())
        }
        (Meaning::Bytes(_), _) => with_scratch(|decoded| {
            STANDARD.decode_vec(value, decoded).map_err(|_| "is not Base64")?;
            bytes(decoded, target, out)
        }),
        (Meaning::Float | Meaning::Double, b"NaN") => real(f64::NAN, target, out),
        (Meaning::Float | Meaning::Double, b"Infinity") => real(f64::INFINITY, target, out),
        (Meaning::Float | Meaning::Double, b"-Infinity") => real(f64::NEG_INFINITY, target, out),
        (Meaning::Float | Meaning::Double, _) => Err("is text, but its new type holds numbers"),
        _ => text(str::from_utf8(value).map_err(|_| NOT_UNICODE)?, target, out),
    }
}

fn text(value: &str, target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    match target {
        Meaning::Uuid | Meaning::FixedUuid if !is_uuid(value) => Err("is not a UUID"),
        Meaning::FixedUuid => {
            out.extend(Uuid::try_parse(value).unwrap_or_default().as_bytes());
            Ok(())
        }
        Meaning::Text | Meaning::Uuid => {
            write_bytes(value.as_bytes(), out);
            Ok(())
        }
        Meaning::Time(ty) => time(iso::parse(value, ty.kind)?, *ty, out),
        _ => number(value, target, out),
    }
}

fn bytes(value: &[u8], target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    match target {
        Meaning::Bytes(Some(size)) if *size == value.len() => out.extend_from_slice(value),
        Meaning::Bytes(Some(_)) => return Err("does not have the fixed size of its new type"),
        Meaning::Text if str::from_utf8(value).is_err() => return Err("is not UTF-8"),
        _ => write_bytes(value, out),
    }
    Ok(())
}

fn number(text: &str, target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    match target {
        Meaning::Float => out.extend(Digits::parse(text)?.real::<f32>(f32::DIGITS as usize)?.to_le_bytes()),
        Meaning::Double => out.extend(Digits::parse(text)?.real::<f64>(f64::DIGITS as usize)?.to_le_bytes()),
        Meaning::Decimal(ty) => Digits::parse(text)?.write_decimal(ty, out)?,
        Meaning::BigDecimal => Digits::parse(text)?.write_big_decimal(out)?,
        _ => whole(text.parse().or_else(|_| Digits::parse(text)?.whole())?, target, out)?,
    }
    Ok(())
}

#[inline]
fn whole(value: i64, target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    match target {
        Meaning::Whole(bits) | Meaning::Time(TimeType { bits, .. }) => {
            if narrowed(value, *bits) != value {
                return Err(TOO_LARGE);
            }
            write_long(value, out);
            Ok(())
        }
        Meaning::Decimal(_) | Meaning::BigDecimal => via_digits(value, target, out),
        _ if value as f64 as i128 != i128::from(value) => Err(WOULD_ROUND),
        _ => real(value as f64, target, out),
    }
}

fn real(value: f64, target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    match target {
        Meaning::Double => out.extend(value.to_le_bytes()),
        Meaning::Float if f64::from(value as f32) == value || value.is_nan() => {
            out.extend((value as f32).to_le_bytes())
        }
        Meaning::Float => return Err(WOULD_ROUND),
        _ if !value.is_finite() => return Err("is not a finite number"),
        _ if value.fract() != 0.0 => return Err(HAS_FRACTION),
        _ => whole(i64::try_from(value as i128).map_err(|_| TOO_LARGE)?, target, out)?,
    }
    Ok(())
}

/// A whole number is converted exactly. For a fraction, the shortest digits that give the same float are taken, as
/// those are most likely what its writer meant.
fn real_as_decimal(value: impl LowerExp + Copy + Into<f64>, target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    let exact: f64 = value.into();
    if exact.fract() == 0.0 {
        via_digits(format_args!("{exact:.0}"), target, out)
    } else {
        via_digits(format_args!("{value:e}"), target, out)
    }
}

pub(super) fn time(nanos: i128, ty: TimeType, out: &mut Vec<u8>) -> ExactResult {
    let count = nanos / i128::from(ty.unit);
    if count * i128::from(ty.unit) != nanos {
        return Err("is finer than the unit of its new type, and would be cut off");
    }
    whole(count.try_into().map_err(|_| TOO_LARGE)?, &Meaning::Time(ty), out)
}

/// Converts a number by printing it and reading its digits.
fn via_digits(value: impl Display, target: &Meaning, out: &mut Vec<u8>) -> ExactResult {
    with_text(format_args!("{value}"), |text| number(text, target, out))
}

fn print(value: impl Display, out: &mut Vec<u8>) -> ExactResult {
    Encoder::new(Format::Avro, out).text(value)
}

/// Only the form with hyphens counts, although the crate `uuid` also parses others.
fn is_uuid(text: &str) -> bool {
    text.len() == Hyphenated::LENGTH && Uuid::try_parse(text).is_ok()
}
