//! Conversions of single values. A value is read from the input's bytes and written straight to the output. The
//! conversions of Connect's transforms work as in Java, and may round. Those of `Conform` are [exact](exact).

mod calendar;
mod cast;
mod date_format;
mod date_parse;
mod decimal;
mod digits;
pub(crate) mod exact;
mod iso;
mod meaning;
mod number;
pub(crate) mod readable;
mod scalar;
mod symbols;
mod time;
mod unscaled;
mod zone;

pub(crate) use cast::CastTo;
pub(crate) use date_format::DateFormat;
pub(crate) use decimal::{ample_precision, encode_decimal};
pub(crate) use digits::Digits;
pub(crate) use iso::IsoTime;
pub(crate) use meaning::{DecimalType, Fit, Meaning, TimeType, describe, describe_branch};
pub(crate) use number::JavaFloat;
pub(crate) use scalar::{Decoder, Encoder, Scalar};
pub(crate) use symbols::{Otherwise, Symbols};
pub(crate) use time::{MICRO, MILLI, TimeChange, TimeTarget, TimeText};
pub(crate) use zone::{ZoneChange, ZonedText, parse_offset};

use reschema_schema_model::graph::{Json, Kind};

use crate::Format;
use crate::format::avro::defaults::read_single;

/// Why a value cannot be converted, as the rest of a sentence about it. It never holds the value, which may be private.
/// It is a static string so that results stay small; [`Conversion::explain`] adds details after a failure.
pub(crate) type ConversionError = &'static str;

/// For bytes that a scanner has accepted, or a program has written, and that still cannot be decoded.
pub(crate) const DAMAGED: ConversionError = "is damaged";
const NOT_A_NUMBER: ConversionError = "is not a number";
const OUTSIDE_THE_DAY: ConversionError = "lies outside the day, which Avro's types for a time of day cannot hold; \
                                          list the field in the transform's option `exclude`";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Conversion {
    /// What errors call the value.
    pub subject: String,
    pub decoder: Decoder,
    pub action: ConversionAction,
    pub result: Kind,
    /// The formats of the input and of the output. Headers and topics are made as Avro strings.
    pub formats: [Format; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ConversionAction {
    Cast(CastTo),
    Time(TimeChange),
    /// Replaces a JSON number by the first if it is whole, and by the second if it is not. In JSON only the value tells
    /// which it is.
    ReplaceNumber(Option<i64>, f64),
    /// Writes these bytes without reading the value.
    Mask(Vec<u8>),
    /// The bytes are the same in the new type.
    Keep,
    /// Writes the value as this Avro type. It is an error if the type cannot hold the value exactly.
    Exact(Meaning),
    Symbols(Symbols),
    Zone(ZoneChange),
    ZonedText(ZonedText),
    /// Keeps a time of day, but fails if it lies outside the 24 hours that Avro's types allow.
    WithinDay,
}

impl Conversion {
    /// The subject for the field at this path.
    pub fn subject(path: &str) -> String {
        if path.is_empty() { "it".to_owned() } else { format!("`{path}`") }
    }

    /// The sentence that says why [`run`](Self::run) has failed.
    pub fn explain(&self, why: ConversionError) -> String {
        match &self.action {
            ConversionAction::Time(TimeChange { reads: TimeText::Format(format), .. })
                if why == time::NOT_IN_FORMAT =>
            {
                format!("{} does not fit the format `{}`, or is not a valid date", self.subject, format.pattern)
            }
            _ => format!("{} {why}", self.subject),
        }
    }

    /// Converts a field's default. `datum` is the default in Avro's binary encoding.
    pub fn default(&self, datum: &[u8]) -> Option<Json> {
        let mut out = Vec::new();
        let as_avro = Self { formats: [Format::Avro; 2], ..self.clone() };
        if let ConversionAction::Cast(_) = self.action {
            Self { formats: [Format::Avro, Format::Json], ..as_avro }.run(datum, &mut out).ok()?;
            return Json::parse(str::from_utf8(&out).ok()?);
        }
        as_avro.run(datum, &mut out).ok()?;
        read_single(&self.result, &out)
    }

    pub fn run(&self, input: &[u8], out: &mut Vec<u8>) -> Result<(), ConversionError> {
        let [from, to] = self.formats;
        let read = || self.decoder.read(from, input);
        match &self.action {
            ConversionAction::Cast(target) => target.write(read()?, Encoder::new(to, out)),
            ConversionAction::Time(change) => change.write(read()?, Encoder::new(to, out)),
            ConversionAction::ReplaceNumber(whole, real) => match read()? {
                Scalar::Double(_) => Encoder::new(to, out).double(*real),
                _ => Encoder::new(to, out).whole(whole.ok_or("is a whole number, but its replacement is not")?),
            },
            ConversionAction::Keep => {
                out.extend_from_slice(input);
                Ok(())
            }
            ConversionAction::Mask(bytes) => {
                out.extend_from_slice(bytes);
                Ok(())
            }
            ConversionAction::Exact(target) if from == Format::Json => exact::from_json(input, target, out),
            ConversionAction::Exact(target) => exact::from_avro(read()?, target, out),
            ConversionAction::Zone(change) => change.write(read()?, Encoder::new(to, out)),
            ConversionAction::ZonedText(change) => change.write(read()?, out),
            ConversionAction::WithinDay => match read()? {
                Scalar::Time(count, _, unit) if (0..zone::DAY).contains(&(i128::from(count) * i128::from(unit))) => {
                    Encoder::new(to, out).whole(count)
                }
                _ => Err(OUTSIDE_THE_DAY),
            },
            ConversionAction::Symbols(symbols) if from == Format::Json => symbols.write_json(input, out),
            ConversionAction::Symbols(symbols) => symbols.write_avro(read()?, out),
        }
    }
}
