//! Kafka Connect's converters. Transforms work on just two things: Avro datums, and schemaless JSON. A
//! [`ConverterReader`] decodes a key or value to one of the two, and a [`ConverterWriter`] encodes the result of the
//! transforms as a key or value.

mod connect_schema;
mod envelope;
mod payload;
mod single_value;
mod spelling;
mod text_writer;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Json};
use reschema_schema_model::limits::Limits;

pub(crate) use self::connect_schema::{UNNAMED, lost_logical_types};
use self::envelope::{EnvelopeReader, EnvelopeWriter};
use self::single_value::{SchemalessText, SingleReader, SingleWriter};
use self::spelling::Spelling;
use self::text_writer::TextWriter;
use crate::Format;
use crate::convert::readable;

/// One of Kafka Connect's converters, other than Avro's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Converter {
    /// Text in UTF-8. Any other value is written as Java prints it.
    String,
    /// Bytes.
    ByteArray,
    /// Two bytes, the highest first.
    Short,
    /// Four bytes, the highest first.
    Integer,
    /// Eight bytes, the highest first.
    Long,
    /// Four bytes of IEEE 754.
    Float,
    /// Eight bytes of IEEE 754.
    Double,
    /// One byte, 0 or 1.
    Boolean,
    /// `JsonConverter`, with its `schemas.enable` and its `decimal.format`.
    Json(Envelope, DecimalFormat),
}

/// Whether JSON comes as `{"schema": …, "payload": …}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Envelope {
    /// `schemas.enable=true`.
    Always,
    /// `schemas.enable=false`.
    Never,
    /// Detects the envelope: a document that has only `schema` and `payload` is one, and any other is plain JSON. What
    /// was read as plain JSON is written as plain JSON, and everything else gets an envelope.
    AsRead,
}

/// How a decimal is written in JSON. Both forms are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DecimalFormat {
    /// Its unscaled value, as bytes in Base64.
    Base64,
    /// A number.
    Numeric,
}

pub(crate) trait ConverterReader: Send + Sync {
    /// Decodes a key or value. If it has a schema, its Avro encoding is appended to `datum`. The error is the rest of a
    /// sentence about the key or value.
    fn read(&mut self, bytes: &[u8], datum: &mut Vec<u8>) -> Result<Decoded, String>;
}

pub(crate) trait ConverterWriter: Send + Sync {
    /// `datum` must be what a program wrote, which bounds its depth. The error is the rest of a sentence about the
    /// key or value.
    fn write(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<(), String>;
}

/// What a converter has found in a key or value.
#[derive(Clone)]
pub(crate) enum Decoded {
    /// An Avro datum of this type.
    Typed(Arc<DecodedType>),
    /// Schemaless JSON, at this place in the bytes.
    Json { place: Range<usize>, format: Format },
    /// An envelope whose payload is null. Connect writes it as an envelope again if it has a schema, and otherwise as
    /// null.
    Null { has_schema: bool },
}

pub(crate) struct DecodedType {
    /// Unique among the types that one reader has returned.
    pub id: u64,
    pub schema: Schema,
    /// Whether Connect's schema is optional. The Avro schema never says so, as a null key or value has no schema.
    pub is_optional: bool,
    pub format: Format,
    /// The length of its schema's text.
    pub size: usize,
}

/// What a writer is given: Avro datums of one schema, or schemaless JSON.
pub(crate) enum WriterInput<'a> {
    Typed { graph: &'a Graph, is_optional: bool },
    Schemaless,
}

impl Converter {
    pub(crate) fn reader(self, limits: &Limits) -> Box<dyn ConverterReader> {
        match self {
            Self::Json(envelope, decimals) => Box::new(EnvelopeReader::new(envelope, decimals, limits)),
            _ => Box::new(SingleReader::new(self)),
        }
    }

    /// The type of everything that the converter reads, if that is known without a record.
    pub(crate) fn decoded_type(self) -> Option<DecodedType> {
        self.is_single_value().then(|| single_value::decoded_type(self))
    }

    /// Whether it reads a key or value as one value, which has no fields.
    pub fn is_single_value(self) -> bool {
        !matches!(self, Self::Json(..))
    }
}

/// The writer for a format. `None` if the program's output is in `format` already. The error says what the format
/// cannot represent.
pub(crate) fn writer(
    format: Format,
    input: &WriterInput<'_>,
    limits: &Limits,
) -> Result<Option<Box<dyn ConverterWriter>>, String> {
    let text = |graph, spelling| TextWriter::new(graph, spelling, limits.json_bytes);
    Ok(Some(match (format, input) {
        (Format::Avro, WriterInput::Schemaless) => return Err("it is JSON, and no transform gives it a schema".into()),
        (Format::Avro | Format::Bytes, _) => return Ok(None),
        (Format::Json | Format::Converter(Converter::Json(Envelope::Never, _)), WriterInput::Schemaless) => {
            return Ok(None);
        }
        (Format::Json, WriterInput::Typed { graph, .. }) => Box::new(text(graph, Spelling::PlainJson)?),
        (Format::Converter(Converter::Json(..)), WriterInput::Schemaless) => Box::new(EnvelopeWriter::schemaless()),
        (Format::Converter(Converter::Json(envelope, decimals)), WriterInput::Typed { graph, is_optional }) => {
            let payload = text(graph, Spelling::ConnectJson(decimals))?;
            if envelope == Envelope::Never {
                return Ok(Some(Box::new(payload)));
            }
            let schema = connect_schema::print(graph, *is_optional, decimals, limits)?;
            Box::new(EnvelopeWriter::new(&schema, payload))
        }
        (Format::Converter(Converter::String), WriterInput::Typed { graph, .. }) => {
            Box::new(text(graph, Spelling::Java)?)
        }
        (Format::Converter(Converter::String), WriterInput::Schemaless) => Box::new(SchemalessText),
        (Format::Converter(converter), _) => Box::new(SingleWriter::new(converter, input)?),
    }))
}

/// A key or value that is not Avro, as JSON for people.
pub fn unframed(format: Format, bytes: &[u8]) -> Json {
    let shown = match format {
        Format::Json | Format::Converter(Converter::Json(..)) => str::from_utf8(bytes).ok().and_then(Json::parse),
        Format::Avro | Format::Bytes | Format::Converter(Converter::String | Converter::ByteArray) => None,
        Format::Converter(converter) => {
            let mut datum = Vec::new();
            let is_read = SingleReader::new(converter).read(bytes, &mut datum).is_ok();
            is_read.then(|| readable::avro(&single_value::decoded_type(converter).schema, &datum))
        }
    };
    shown.unwrap_or_else(|| readable::opaque(bytes))
}

/// The name of its class in Connect.
impl fmt::Display for Converter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Json(..) => out.write_str("JsonConverter"),
            single => write!(out, "{single:?}Converter"),
        }
    }
}
