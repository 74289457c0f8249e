//! Conversions of single values. One is read from the input's bytes and written straight to the output. Those of
//! Connect's transforms work as in Java, and may round. Those of `Conform` are [exact](exact).

mod calendar;
mod cast;
mod date_format;
mod date_parse;
mod decimal;
mod digits;
mod exact;
mod iso;
mod meaning;
mod number;
mod scalar;
mod symbols;
mod time;
mod unscaled;

pub(crate) use cast::CastTo;
pub(crate) use date_format::DateFormat;
pub(crate) use decimal::encode_decimal;
pub(crate) use iso::IsoTime;
pub(crate) use meaning::{Fit, Meaning};
pub(crate) use scalar::{Decoder, Encoder, Scalar};
pub(crate) use symbols::{Otherwise, Symbols};
pub(crate) use time::{MILLI, TimeChange, TimeTarget};

use reschema_schema_model::graph::Kind;

use crate::Format;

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
    /// The bytes are the same in the new type.
    Keep,
    /// To Avro. A value that the type cannot hold as it is, is an error.
    Exact(Meaning),
    Symbols(Symbols),
}

impl Conversion {
    /// The subject for the field at this path.
    pub fn subject(path: &str) -> String {
        if path.is_empty() { "it".to_owned() } else { format!("`{path}`") }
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
            Action::Exact(target) if from == Format::Json => exact::from_json(input, target, out),
            Action::Exact(target) => exact::from_avro(read()?, target, out),
            Action::Symbols(symbols) if from == Format::Json => symbols.write_json(input, out),
            Action::Symbols(symbols) => symbols.write_avro(read()?, out),
        }
    }
}
