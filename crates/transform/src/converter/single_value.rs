//! The converters whose key or value is one value: text, bytes, a number or a boolean.

use std::io::Write;
use std::sync::Arc;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Primitive, Type};

use super::{Converter, ConverterReader, ConverterWriter, Decoded, DecodedType, WriterInput};
use crate::Format;
use crate::convert::{CastTo, ConversionError, DAMAGED, Decoder, JavaFloat, Meaning, Scalar, exact};
use crate::format::avro::varint::{read_long, write_bytes, write_long};
use crate::format::json::JsonKind;
use crate::format::json::text::unquote;
use crate::format::json::tokens::{JsonError, ScanResult, Tokens};
use crate::format::scratch::with_scratch;

fn meaning(converter: Converter) -> Meaning {
    match converter {
        Converter::String | Converter::Json(..) => Meaning::Text,
        Converter::ByteArray => Meaning::Bytes(None),
        Converter::Short => Meaning::Whole(16),
        Converter::Integer => Meaning::Whole(32),
        Converter::Long => Meaning::Whole(64),
        Converter::Float => Meaning::Float,
        Converter::Double => Meaning::Double,
        Converter::Boolean => Meaning::Boolean,
    }
}

pub(super) fn decoded_type(converter: Converter) -> DecodedType {
    let root: Type = match meaning(converter) {
        Meaning::Whole(bits) => CastTo::Whole(bits).ty(),
        Meaning::Float => Primitive::Float.into(),
        Meaning::Double => Primitive::Double.into(),
        Meaning::Boolean => Primitive::Boolean.into(),
        Meaning::Bytes(_) => Primitive::Bytes.into(),
        _ => Primitive::String.into(),
    };
    let schema = Schema::from_graph(Graph { root, definitions: Vec::new() });
    DecodedType { id: 0, schema, is_optional: true, format: Format::Converter(converter), size: 0 }
}

pub(super) struct SingleReader {
    converter: Converter,
    ty: Arc<DecodedType>,
}

impl SingleReader {
    pub fn new(converter: Converter) -> Self {
        Self { converter, ty: Arc::new(decoded_type(converter)) }
    }

    fn sized<const SIZE: usize>(&self, bytes: &[u8]) -> Result<[u8; SIZE], String> {
        bytes.try_into().map_err(|_| format!("has {} bytes, but {} needs exactly {SIZE}", bytes.len(), self.converter))
    }
}

impl ConverterReader for SingleReader {
    fn read(&mut self, bytes: &[u8], datum: &mut Vec<u8>) -> Result<Decoded, String> {
        match self.converter {
            Converter::Short => write_long(i16::from_be_bytes(self.sized(bytes)?).into(), datum),
            Converter::Integer => write_long(i32::from_be_bytes(self.sized(bytes)?).into(), datum),
            Converter::Long => write_long(i64::from_be_bytes(self.sized(bytes)?), datum),
            Converter::Float => datum.extend(self.sized::<4>(bytes)?.iter().rev()),
            Converter::Double => datum.extend(self.sized::<8>(bytes)?.iter().rev()),
            Converter::Boolean if matches!(bytes, [0 | 1]) => datum.extend(bytes),
            Converter::Boolean => return Err("is not the one byte, 0 or 1, that BooleanConverter reads".into()),
            Converter::ByteArray => write_bytes(bytes, datum),
            Converter::String | Converter::Json(..) => match str::from_utf8(bytes) {
                Ok(_) => write_bytes(bytes, datum),
                Err(error) => return Err(format!("is not text in UTF-8, at byte {}", error.valid_up_to())),
            },
        }
        Ok(Decoded::Typed(self.ty.clone()))
    }
}

/// Writes bytes, a boolean, or a number. A number of another type must fit exactly.
pub(super) struct SingleWriter {
    converter: Converter,
    /// `None` for schemaless JSON.
    decoder: Option<Decoder>,
}

impl SingleWriter {
    pub fn new(converter: Converter, input: &WriterInput<'_>) -> Result<Self, String> {
        let WriterInput::Typed { graph, .. } = input else { return Ok(Self { converter, decoder: None }) };
        let decoder = match (Decoder::of(graph, &graph.root), converter) {
            (Some(decoder @ Decoder::Bytes { .. }), Converter::ByteArray) => Some(decoder),
            (Some(Decoder::Boolean), Converter::Boolean) => Some(Decoder::Boolean),
            (_, Converter::ByteArray | Converter::Boolean) => None,
            (Some(Decoder::Time(..)), _) => Some(Decoder::Whole),
            (decoder, _) => decoder.filter(Decoder::is_number),
        };
        if decoder.is_none() {
            return Err(format!("it is of type {}", graph.label(&graph.root)));
        }
        Ok(Self { converter, decoder })
    }

    /// Appends the value as Avro of the converter's type.
    fn convert(&self, datum: &[u8], avro: &mut Vec<u8>) -> Result<(), ConversionError> {
        let target = meaning(self.converter);
        match (&self.decoder, self.converter, datum) {
            (Some(_), Converter::Boolean, _) => avro.extend(datum),
            (Some(decoder), ..) => exact::from_avro(decoder.read(Format::Avro, datum)?, &target, avro)?,
            (None, Converter::ByteArray, _) => return Err("is JSON, which has no bytes"),
            (None, Converter::Boolean, b"true" | b"false") => exact::from_json(datum, &target, avro)?,
            (None, Converter::Boolean, _) => return Err("is not a boolean"),
            (None, _, [b'-' | b'0'..=b'9', ..]) => exact::from_json(datum, &target, avro)?,
            (None, ..) => return Err("is not a number"),
        }
        Ok(())
    }
}

impl ConverterWriter for SingleWriter {
    fn write(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        with_scratch(|avro| {
            self.convert(datum, avro).map_err(|why| format!("cannot be written by {}: it {why}", self.converter))?;
            let (number, end) = read_long(avro, 0).unwrap_or_default();
            match meaning(self.converter) {
                Meaning::Whole(bits) => out.extend(&number.to_be_bytes()[8 - bits as usize / 8..]),
                Meaning::Bytes(_) => out.extend(&avro[end..]),
                _ => out.extend(avro.iter().rev()),
            }
            Ok(())
        })
    }
}

/// Writes schemaless JSON as Java prints the maps, lists and values that Connect makes of it.
pub(super) struct SchemalessText;

impl ConverterWriter for SchemalessText {
    fn write(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        print(&mut Tokens { input: datum, at: 0 }, out).map_err(|error| {
            let why = if let JsonError::Invalid(why) = error { why } else { DAMAGED };
            format!("cannot be written by StringConverter: it {why}")
        })
    }
}

fn print(tokens: &mut Tokens<'_>, out: &mut Vec<u8>) -> ScanResult {
    let text = |quoted: &[u8], out: &mut Vec<u8>| {
        unquote(quoted, |text| out.extend_from_slice(text)).ok_or(JsonError::Invalid("is not Unicode"))
    };
    let first = tokens.start_of_value()?;
    let start = tokens.at;
    if !matches!(first, b'{' | b'[') {
        let kind = tokens.scalar(first)?;
        let token = &tokens.input[start..tokens.at];
        match (kind, Decoder::Double.read(Format::Json, token)) {
            (JsonKind::Text, _) => text(token, out)?,
            (JsonKind::Real, Ok(Scalar::Double(real))) => write!(out, "{}", JavaFloat(real)).unwrap_or_default(),
            _ => out.extend_from_slice(token),
        }
        return Ok(());
    }
    out.push(first);
    let mut sequence = tokens.open();
    let mut is_first = true;
    while tokens.has_next(&mut sequence)? {
        if first == b'{' && !is_first {
            return Err(JsonError::Invalid(
                "has an object with several fields, which Connect prints in an order that depends on Java's hashing; \
                 take one field with ExtractField, or choose another target format",
            ));
        } else if first == b'{' {
            let [key_start, key_end] = tokens.key()?;
            text(&tokens.input[key_start..key_end], out)?;
            out.push(b'=');
        } else if !is_first {
            out.extend_from_slice(b", ");
        }
        print(tokens, out)?;
        is_first = false;
    }
    out.push(if first == b'{' { b'}' } else { b']' });
    Ok(())
}
