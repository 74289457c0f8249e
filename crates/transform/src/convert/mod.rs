//! Conversions of single values. One is read from the input's bytes and written straight to the output. Those of
//! Connect's transforms work as in Java, and may round. Those of `Conform` are [exact](exact).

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

/// Why a value cannot be converted. It never holds the value, which may be private.
pub(crate) type ConversionError = &'static str;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Conversion {
    /// What errors call the value.
    pub subject: String,
    pub decoder: Decoder,
    pub action: Action,
    pub result: Kind,
    /// Of the input and of the output. Headers and topics are made as Avro strings.
    pub formats: [Format; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Cast(CastTo),
    Time(TimeChange),
    /// For JSON, where only the value tells a whole number from a real one.
    ReplaceNumber(Option<i64>, f64),
    /// These bytes, whatever the value is. It is not even read.
    Mask(Vec<u8>),
    /// The bytes are the same in the new type.
    Keep,
    /// To Avro. A value that the type cannot hold as it is, is an error.
    Exact(Meaning),
    Symbols(Symbols),
    Zone(ZoneChange),
    ZonedText(ZonedText),
    /// Keeps a time of day that lies within the day, as Avro's types need it.
    WithinDay,
}

impl Conversion {
    /// The subject for the field at this path.
    pub fn subject(path: &str) -> String {
        if path.is_empty() { "it".to_owned() } else { format!("`{path}`") }
    }

    /// What a default becomes, given its Avro.
    pub fn default(&self, datum: &[u8]) -> Option<Json> {
        let (mut out, as_avro) = (Vec::new(), Self { formats: [Format::Avro; 2], ..self.clone() });
        if let Action::Cast(_) = self.action {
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
            Action::Cast(target) => target.write(read()?, Encoder::new(to, out)),
            Action::Time(change) => change.write(read()?, Encoder::new(to, out)),
            Action::ReplaceNumber(whole, real) => match read()? {
                Scalar::Double(_) => Encoder::new(to, out).double(*real),
                _ => Encoder::new(to, out).whole(whole.ok_or("is a whole number, and its replacement is not")?),
            },
            Action::Keep => {
                out.extend_from_slice(input);
                Ok(())
            }
            Action::Mask(bytes) => {
                out.extend_from_slice(bytes);
                Ok(())
            }
            Action::Exact(target) if from == Format::Json => exact::from_json(input, target, out),
            Action::Exact(target) => exact::from_avro(read()?, target, out),
            Action::Zone(change) => change.write(read()?, Encoder::new(to, out)),
            Action::ZonedText(change) => change.write(read()?, out),
            Action::WithinDay => match read()? {
                Scalar::Time(count, _, unit) if (0..zone::DAY).contains(&(i128::from(count) * i128::from(unit))) => {
                    Encoder::new(to, out).whole(count)
                }
                _ => Err(
                    "lies outside the day, which Avro's types for a time of day cannot hold. List it in the step's option `exclude`",
                ),
            },
            Action::Symbols(symbols) if from == Format::Json => symbols.write_json(input, out),
            Action::Symbols(symbols) => symbols.write_avro(read()?, out),
        }
    }
}
