//! Times with an offset from UTC, which Debezium writes as text, and the move of a time into another zone.

use std::fmt::{self, Display};

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use reschema_schema_model::graph::Temporal;

use super::{ConversionError, Encoder, MICRO, Scalar, TimeType, exact, iso};

const SECOND: i128 = 1_000_000_000;
pub(super) const DAY: i128 = 86_400 * SECOND;
const FAR: ConversionError = "lies outside the years -9999 to 9999";

/// What Debezium's `TimezoneConverter` does to one value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ZoneChange {
    /// Takes a count without a zone as the zone's local time, and writes the count of that instant in UTC.
    FromLocal { zone: TimeZone, unit: i64 },
    /// The count of an instant becomes that of its local time.
    ToLocal { zone: TimeZone, unit: i64 },
    /// Text keeps its instant, and gets the zone's offset.
    Timestamp(TimeZone),
    /// A time of day has no date to choose an offset by, so it gets this one.
    TimeOfDay(Offset),
}

impl ZoneChange {
    pub(super) fn write(&self, value: Scalar<'_>, encoder: Encoder<'_>) -> Result<(), ConversionError> {
        let shifted = |count: i64, unit: i64, offset: i128| {
            i64::try_from(i128::from(count) + offset / i128::from(unit)).map_err(|_| FAR)
        };
        match (self, value) {
            (Self::FromLocal { zone, unit }, Scalar::Whole(count) | Scalar::Time(count, ..)) => {
                let offset = offset_of_local(zone, i128::from(count) * i128::from(*unit))?;
                encoder.whole(shifted(count, *unit, -nanos(offset))?)
            }
            (Self::ToLocal { zone, unit }, Scalar::Whole(count)) => {
                let instant = Timestamp::from_nanosecond(i128::from(count) * i128::from(*unit)).map_err(|_| FAR)?;
                encoder.whole(shifted(count, *unit, nanos(zone.to_offset(instant)))?)
            }
            (Self::Timestamp(zone), Scalar::Text(text)) => {
                let OffsetTime { local, offset: old } = parse(&text, Temporal::LocalTimestamp)?;
                // As in Debezium, the offset is the one that the zone has at the time as it is written.
                let new = offset_of_local(zone, local)?;
                encoder.text(format_args!("{}{}", date_time(local - old + nanos(new))?, JavaOffset(new)))
            }
            (Self::TimeOfDay(new), Scalar::Text(text)) => {
                let OffsetTime { local, offset: old } = parse(&text, Temporal::TimeOfDay)?;
                let time = date_time((local - old + nanos(*new)).rem_euclid(DAY))?.time();
                encoder.text(format_args!("{time}{}", JavaOffset(*new)))
            }
            _ => Err("is not of the type that its schema names"),
        }
    }
}

/// Writes text that has an offset as a count in UTC.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ZonedText {
    pub target: TimeType,
    /// Whether an offset other than zero is accepted, although it is then lost.
    pub drops_offsets: bool,
}

impl ZonedText {
    pub(super) fn write(&self, value: Scalar<'_>, out: &mut Vec<u8>) -> Result<(), ConversionError> {
        let Scalar::Text(text) = value else { return Err("is not text") };
        let is_time_of_day = self.target.kind == Temporal::TimeOfDay;
        let OffsetTime { local, offset } =
            parse(&text, if is_time_of_day { Temporal::TimeOfDay } else { Temporal::LocalTimestamp })?;
        if offset != 0 && !self.drops_offsets {
            return Err("has an offset from UTC, which its new type cannot hold; to keep only the instant, set the \
                        transform's option drop.offsets=true");
        }
        if local % i128::from(MICRO) != 0 && !is_time_of_day && self.target.unit == MICRO {
            return Err("has nanoseconds, which its new type cannot hold; set the transform's option \
                        text.precision=nanoseconds");
        }
        exact::time(if is_time_of_day { (local - offset).rem_euclid(DAY) } else { local - offset }, self.target, out)
    }
}

/// Parses an offset such as `Z`, `+05:30` or `-00:25:21`. It accepts only these forms, and only up to Java's limit of
/// 18 hours, whereas `jiff` is more lenient.
pub(crate) fn parse_offset(text: &str) -> Option<Offset> {
    let (sign, digits) = match text.split_at_checked(1)? {
        ("Z", "") => return Some(Offset::UTC),
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let mut seconds = 0;
    let mut count = 0;
    for (part, unit) in digits.split(':').zip([3600, 60, 1, 0]) {
        let is_two_digits = part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_digit());
        seconds += unit * part.parse::<i32>().ok().filter(|number| is_two_digits && *number < 60)?;
        count += 1;
    }
    if !(2..=3).contains(&count) || seconds > 18 * 3600 {
        return None;
    }
    Offset::from_seconds(sign * seconds).ok()
}

struct OffsetTime {
    /// The time as it is written, in nanoseconds since 1970 or since midnight.
    local: i128,
    /// The offset from UTC, in nanoseconds.
    offset: i128,
}

fn parse(text: &str, kind: Temporal) -> Result<OffsetTime, ConversionError> {
    let split = text.rfind(['Z', '+', '-']).and_then(|at| Some((&text[..at], parse_offset(&text[at..])?)));
    let (local, offset) = split.ok_or("is not a time in ISO 8601 with an offset")?;
    Ok(OffsetTime { local: iso::parse(local, kind)?, offset: nanos(offset) })
}

/// Where the clocks change, Java takes the offset from before the change.
fn offset_of_local(zone: &TimeZone, local: i128) -> Result<Offset, ConversionError> {
    if let Ok(fixed) = zone.to_fixed_offset() {
        return Ok(fixed);
    }
    Ok(match zone.to_ambiguous_timestamp(date_time(local)?).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    })
}

fn date_time(nanos: i128) -> Result<DateTime, ConversionError> {
    let seconds = i64::try_from(nanos.div_euclid(SECOND)).map_err(|_| FAR)?;
    let since = SignedDuration::new(seconds, nanos.rem_euclid(SECOND) as i32);
    DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since).map_err(|_| FAR)
}

fn nanos(offset: Offset) -> i128 {
    i128::from(offset.seconds()) * SECOND
}

/// Prints as Java's `ZoneOffset` does: `Z` for UTC, and always with minutes. `jiff` prints `+00` and `+05`.
struct JavaOffset(Offset);

impl Display for JavaOffset {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0.is_negative() { '-' } else { '+' };
        let seconds = self.0.seconds().abs();
        if seconds == 0 {
            return out.write_str("Z");
        }
        write!(out, "{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60)?;
        if seconds % 60 == 0 { Ok(()) } else { write!(out, ":{:02}", seconds % 60) }
    }
}
