//! Converts times between counts of some unit and text. All times are in UTC.

use std::fmt::{self, Display};

use reschema_schema_model::graph::{Json, Primitive, Temporal, Type};

use super::calendar::{Date, MILLIS_A_DAY};
use super::{ConversionError, DateFormat, Encoder, Scalar, iso};

/// Units of time, in nanoseconds.
pub(crate) const MILLI: i64 = 1_000_000;
pub(crate) const MICRO: i64 = 1000;
pub(super) const SECOND: i64 = 1000 * MILLI;

/// [`Conversion::explain`](super::Conversion::explain) recognises this error, and adds the format.
pub(super) const NOT_IN_FORMAT: ConversionError = "does not fit the format, or is not a valid date";

/// A time as a count of some unit since 1970.
pub(super) struct SinceEpoch {
    pub count: i128,
    /// The length of the unit in nanoseconds.
    pub unit: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TimeChange {
    pub target: TimeTarget,
    /// The unit of a plain number that is read or written, in nanoseconds.
    pub unix_unit: i64,
    /// The unit of a `Time` or a `Timestamp` that is written, in nanoseconds.
    pub precision: i64,
    pub reads: TimeText,
    /// The format of the output, if the target is [`TimeTarget::Text`].
    pub prints: Option<DateFormat>,
}

/// How text is read as a time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TimeText {
    /// ISO 8601 with an offset.
    Iso,
    /// ISO 8601, in UTC unless it has an offset. The time of day may be left out.
    LooseIso,
    Format(DateFormat),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TimeTarget {
    Text,
    Unix,
    Date,
    Time,
    Timestamp,
}

impl TimeTarget {
    /// The Avro type, with the attributes that Connect's `AvroConverter` writes, so that sink connectors recognise it.
    pub fn ty(self) -> Type {
        let (primitive, name, logical) = match self {
            Self::Text => return Primitive::String.into(),
            Self::Unix => return Primitive::Long.into(),
            Self::Date => (Primitive::Int, "Date", "date"),
            Self::Time => (Primitive::Int, "Time", "time-millis"),
            Self::Timestamp => (Primitive::Long, "Timestamp", "timestamp-millis"),
        };
        let mut ty = Type::from(primitive);
        ty.attributes.set("connect.version", Json::Number("1".into()));
        ty.attributes.set("connect.name", Json::String(format!("org.apache.kafka.connect.data.{name}")));
        ty.attributes.set("logicalType", Json::String(logical.into()));
        ty
    }
}

impl TimeText {
    fn parse(&self, text: &str) -> Result<SinceEpoch, ConversionError> {
        let nanos = match self {
            Self::Iso => text.parse::<jiff::Timestamp>().map_err(|_| "is not a time in ISO 8601")?.as_nanosecond(),
            Self::LooseIso => {
                iso::parse(text, Temporal::Instant).or_else(|_| iso::parse(text, Temporal::LocalTimestamp))?
            }
            Self::Format(format) => return format.parse(text).ok_or(NOT_IN_FORMAT),
        };
        Ok(SinceEpoch { count: nanos, unit: 1 })
    }
}

impl TimeChange {
    /// Prints a time, which is a count of milliseconds unless its type says otherwise.
    pub fn printing(format: DateFormat, reads: TimeText) -> Self {
        Self { target: TimeTarget::Text, unix_unit: MILLI, precision: MILLI, reads, prints: Some(format) }
    }

    /// Connect has types for milliseconds only, so finer ones have just Avro's logical type.
    pub fn ty(&self) -> Type {
        let logical = match (self.target, self.precision) {
            (TimeTarget::Time, MICRO) => "time-micros",
            (TimeTarget::Timestamp, MICRO) => "timestamp-micros",
            (TimeTarget::Timestamp, 1) => "timestamp-nanos",
            _ => return self.target.ty(),
        };
        let mut ty = Type::from(Primitive::Long);
        ty.attributes.set("logicalType", Json::String(logical.into()));
        ty
    }

    pub(super) fn write(&self, value: Scalar<'_>, encoder: Encoder<'_>) -> Result<(), ConversionError> {
        let SinceEpoch { count, unit } = match value {
            Scalar::Whole(count) => SinceEpoch { count: count.into(), unit: self.unix_unit },
            Scalar::Time(count, _, unit) => SinceEpoch { count: count.into(), unit },
            Scalar::Text(text) => self.reads.parse(&text)?,
            _ => return Err("is neither a whole number nor text"),
        };
        const FAR: ConversionError = "is too far from 1970 for its new type";
        // The division rounds toward zero, as in Java's `TimeUnit`.
        let counted_in = |target: i64| {
            i64::try_from(if target == unit { count } else { count * i128::from(unit) / i128::from(target) })
                .map_err(|_| FAR)
        };
        match self.target {
            TimeTarget::Unix => encoder.whole(counted_in(self.unix_unit)?),
            TimeTarget::Timestamp => encoder.whole(counted_in(self.precision)?),
            TimeTarget::Time => {
                encoder.whole(counted_in(self.precision)?.rem_euclid(MILLIS_A_DAY * MILLI / self.precision))
            }
            TimeTarget::Date => {
                encoder.whole(i32::try_from(counted_in(MILLI)?.div_euclid(MILLIS_A_DAY)).map_err(|_| FAR)?.into())
            }
            TimeTarget::Text => match self.prints.as_ref().ok_or("has no format to be printed in")? {
                format if format.unit() == MILLI => encoder.text(format.at(counted_in(MILLI)?)),
                format => {
                    let nanos = count * i128::from(unit);
                    let millis = i64::try_from(nanos.div_euclid(MILLI.into())).map_err(|_| FAR)?;
                    encoder.text(format.at_nanos(millis, nanos.rem_euclid(MILLI.into()) as i64))
                }
            },
        }
    }
}

/// A time as Connect's `Cast` prints it, with as many digits after the second as its unit has. It differs from
/// [`IsoTime`](super::IsoTime), as it prints any year and any time of day, and omits midnight from a timestamp in
/// milliseconds.
pub(super) struct CastTime {
    pub count: i64,
    pub kind: Temporal,
    pub unit: i64,
}

impl Display for CastTime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, kind, unit } = *self;
        let per_day = MILLIS_A_DAY * MILLI / unit;
        let (days, nanos) = if kind == Temporal::TimeOfDay {
            (0, i128::from(count) * i128::from(unit))
        } else {
            (count.div_euclid(per_day), (count.rem_euclid(per_day) * unit).into())
        };
        if kind != Temporal::TimeOfDay {
            let Date { year, month, day } = Date::gregorian(days.clamp(i64::MIN / 2, i64::MAX / 2));
            write!(out, "{}{:04}-{month:02}-{day:02}", if year < 0 { "-" } else { "" }, year.abs())?;
            if kind == Temporal::Date || (kind, unit, nanos) == (Temporal::Instant, MILLI, 0) {
                return Ok(());
            }
            out.write_str("T")?;
        }
        // MySQL's times of day can be negative, and past 24 hours.
        let sign = if nanos < 0 { "-" } else { "" };
        let seconds = nanos.abs() / i128::from(SECOND);
        let fraction = nanos.abs() % i128::from(SECOND) / i128::from(unit);
        let digits = (SECOND / unit).max(10).ilog10() as usize;
        let zone = if kind == Temporal::LocalTimestamp { "" } else { "Z" };
        write!(
            out,
            "{sign}{:02}:{:02}:{:02}.{fraction:0digits$}{zone}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        )
    }
}
