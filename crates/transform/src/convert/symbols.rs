//! Writes a name as an enum's symbol, or as another name.

use foldhash::HashMap;

use super::exact::NOT_UNICODE;
use super::number::with_text;
use super::{ConversionError, Scalar};
use crate::format::avro::varint::write_bytes;
use crate::format::json::text::unquote;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Symbols {
    /// The Avro encoding that is written for each name.
    pub encodings: HashMap<Vec<u8>, Vec<u8>>,
    pub otherwise: Otherwise,
}

/// What becomes of a name that is not listed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Otherwise {
    Fail,
    KeepText,
    Write(Vec<u8>),
}

impl Symbols {
    /// A number or a boolean is looked up by its text.
    pub(super) fn write_avro(&self, value: Scalar<'_>, out: &mut Vec<u8>) -> Result<(), ConversionError> {
        match value {
            Scalar::Text(name) => self.write(name.as_bytes(), out),
            Scalar::Whole(value) => with_text(format_args!("{value}"), |name| self.write(name.as_bytes(), out)),
            Scalar::Boolean(value) => self.write(if value { b"true" } else { b"false" }, out),
            _ => Err("is not text, a whole number or a boolean, so it cannot be mapped to a symbol"),
        }
    }

    pub(super) fn write_json(&self, token: &[u8], out: &mut Vec<u8>) -> Result<(), ConversionError> {
        if token.starts_with(b"\"") {
            unquote(token, |name| self.write(name, out)).ok_or(NOT_UNICODE)?
        } else {
            self.write(token, out)
        }
    }

    fn write(&self, name: &[u8], out: &mut Vec<u8>) -> Result<(), ConversionError> {
        match (self.encodings.get(name), &self.otherwise) {
            (Some(encoding), _) | (None, Otherwise::Write(encoding)) => out.extend_from_slice(encoding),
            (None, Otherwise::KeepText) => write_bytes(name, out),
            (None, Otherwise::Fail) => {
                return Err(
                    "is not a symbol of its new type; map it to one with Conform's option symbols.<path>=OLD:NEW",
                );
            }
        }
        Ok(())
    }
}
