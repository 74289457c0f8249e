//! Times in ISO 8601, in the Gregorian calendar.

use std::fmt::{self, Display};

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;
use reschema_schema_model::graph::Temporal;

use super::ConversionError;
use super::calendar::Date;
use super::time::SECOND;

const DAY: i64 = 86_400 * SECOND;
/// The first days of the years 0 and 10000.
const FOUR_DIGIT_YEARS: std::ops::Range<i64> = -719_528..2_932_897;

/// A time that prints in ISO 8601, with as many digits after the second as its unit has.
pub(crate) struct IsoTime {
    kind: Temporal,
    days: i64,
    nanos: i64,
    unit: i64,
}

impl IsoTime {
    /// `unit` is in nanoseconds. `None` for a duration, a year outside 0 to 9999, and a time of day outside the day.
    pub fn new(count: i64, kind: Temporal, unit: i64) -> Option<Self> {
        let days = count.div_euclid(DAY / unit);
        let nanos = count.rem_euclid(DAY / unit) * unit;
        let is_in_range = match kind {
            Temporal::Duration => false,
            Temporal::TimeOfDay => days == 0,
            _ => FOUR_DIGIT_YEARS.contains(&days),
        };
        is_in_range.then_some(Self { kind, days, nanos, unit })
    }
}

impl Display for IsoTime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind != Temporal::TimeOfDay {
            let Date { year, month, day } = Date::gregorian(self.days);
            write!(out, "{year:04}-{month:02}-{day:02}")?;
            if self.kind == Temporal::Date {
                return Ok(());
            }
            out.write_str("T")?;
        }
        let seconds = self.nanos / SECOND;
        let fraction = self.nanos % SECOND / self.unit;
        let digits = (SECOND / self.unit).max(10).ilog10() as usize;
        let zone = if self.kind == Temporal::Instant { "Z" } else { "" };
        write!(out, "{:02}:{:02}:{:02}.{fraction:0digits$}{zone}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    }
}

/// The nanoseconds since 1970, or since midnight for a time of day.
pub(super) fn parse(text: &str, kind: Temporal) -> Result<i128, ConversionError> {
    const NO_TIME: ConversionError = "is not a time in ISO 8601";
    if kind == Temporal::TimeOfDay {
        // `jiff` would accept and ignore a date or an offset.
        if !text.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b':' | b'.')) || !text.contains(':') {
            return Err("is not a time of day in ISO 8601");
        }
        let time: civil::Time = text.parse().map_err(|_| NO_TIME)?;
        refuse_leap_second(time, text)?;
        return Ok(time.duration_since(civil::Time::midnight()).as_nanos());
    }
    let pieces = Pieces::parse(text).map_err(|_| NO_TIME)?;
    let time = pieces.time().unwrap_or_default();
    refuse_leap_second(time, text)?;
    let local = pieces.date().to_datetime(time).duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
    match (kind, pieces.to_numeric_offset()) {
        (Temporal::Instant, Some(offset)) => Ok(local.as_nanos() - i128::from(offset.seconds()) * i128::from(SECOND)),
        (Temporal::Instant, None) => Err("has no `Z` and no offset, so it names no instant"),
        (_, None) if pieces.time_zone_annotation().is_none() => Ok(local.as_nanos()),
        _ => Err("has an offset or a zone, which its new type cannot hold"),
    }
}

/// `jiff` reads the second 60 as 59, which would silently change the time.
fn refuse_leap_second(time: civil::Time, text: &str) -> Result<(), ConversionError> {
    let clock = || text.split(['T', 't', ' ']).nth(1).unwrap_or(text).split(|c: char| !c.is_ascii_digit() && c != ':');
    if time.second() == 59 && clock().next().is_some_and(|clock| clock.ends_with("60")) {
        return Err("is a leap second, which its new type cannot hold");
    }
    Ok(())
}
