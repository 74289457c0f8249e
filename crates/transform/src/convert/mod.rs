//! Conversions of single values, as Java makes them. One is read from the input's bytes and written straight
//! to the output.

mod calendar;
mod cast;
mod date_format;
mod date_parse;
mod decimal;
mod number;
mod scalar;
mod time;

pub(crate) use cast::CastTo;
pub(crate) use date_format::DateFormat;
pub(crate) use decimal::unscaled_bytes;
pub(crate) use scalar::{Decoder, Encoder, Scalar};
pub(crate) use time::{MILLI, TimeChange, TimeTarget};

use reschema_schema_model::graph::Kind;

use crate::Format;

/// Why a value cannot be converted. It never holds the value, which may be private.
pub(crate) type ConversionError = &'static str;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Conversion {
    /// The path of the field, for errors.
    pub field: String,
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
}

impl Conversion {
    pub fn run(&self, input: &[u8], out: &mut Vec<u8>) -> Result<(), ConversionError> {
        let (value, encoder) = (self.decoder.read(self.formats[0], input)?, Encoder::new(self.formats[1], out));
        match (&self.action, value) {
            (Action::Cast(target), value) => target.write(value, encoder),
            (Action::Time(change), value) => change.write(value, encoder),
            (Action::ReplaceNumber(_, real), Scalar::Double(_)) => encoder.double(*real),
            (Action::ReplaceNumber(whole, _), _) => {
                encoder.whole(whole.ok_or("is a whole number, and its replacement is not")?)
            }
        }
    }
}
