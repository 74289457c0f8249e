//! Java's `SimpleDateFormat` in UTC and US English: patterns, and printing.
//!
//! It is written by hand because Connect's configurations hold Java's patterns, and the text must be the same as
//! Connect's. They cannot be translated to the `strftime` patterns of `jiff`: those have no American week-based year
//! and no week of the month, and `jiff` lacks Java's [calendar](super::calendar).

use std::fmt::{self, Display};

use super::MILLI;
use super::calendar::{Date, MILLIS_A_DAY};

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DateFormat {
    /// The pattern as it was configured, for error messages.
    pub(super) pattern: Box<str>,
    pub(super) pieces: Vec<Piece>,
    /// The start of the hundred years that a two-digit year falls in, in milliseconds since 1970. For
    /// `SimpleDateFormat` that is eighty years ago.
    pub(super) century_start: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Piece {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

impl DateFormat {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut chars = pattern.chars().peekable();
        let mut is_quoted = false;
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&c).is_none() => is_quoted = !is_quoted,
                _ if is_quoted || !c.is_ascii_alphabetic() => pieces.push(Piece::Literal(c)),
                _ if !"GyYMLwWDdFEuaHkKhmsSzZX".contains(c) => {
                    return Err(format!("`{c}` is not a letter of Java's date patterns; put text in single quotes"));
                }
                _ => pieces.push(Piece::Field(c, 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count().min(999))),
            }
        }
        if is_quoted {
            return Err(format!("a single quote in `{pattern}` is not closed"));
        }
        if pieces.iter().any(|piece| matches!(piece, Piece::Field('X', 4..))) {
            return Err(format!("`X` may be repeated at most three times, but `{pattern}` has more"));
        }
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let today = Date::java(now / MILLIS_A_DAY);
        let century_start = Date { year: today.year - 80, ..today }.days() * MILLIS_A_DAY;
        Ok(Self { pattern: pattern.into(), pieces, century_start })
    }

    /// A pattern of Java's `DateTimeFormatter`, as far as it means the same in `SimpleDateFormat`.
    pub fn of_java_time(pattern: &str) -> Result<Self, String> {
        let mut unquoted = pattern.split('\'').step_by(2);
        if unquoted.any(|text| text.contains(['[', ']'])) {
            return Err("optional sections in brackets are not supported".into());
        }
        let mut format = Self::new(pattern)?;
        for piece in &mut format.pieces {
            match *piece {
                Piece::Field('u', count) => *piece = Piece::Field('y', count),
                Piece::Field(letter @ 'F', count)
                | Piece::Field(letter @ 'S', count @ ..3)
                | Piece::Field(letter @ 'Z', count @ 4..)
                | Piece::Field(letter @ ('M' | 'L' | 'E'), count @ 5..) => {
                    let letters = letter.to_string().repeat(count);
                    return Err(format!("`{letters}` is not supported in this transform's date patterns"));
                }
                _ => {}
            }
        }
        // A year of two digits lies in 2000 to 2099.
        format.century_start = Date { year: 2000, month: 1, day: 1 }.days() * MILLIS_A_DAY;
        Ok(format)
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn at(&self, millis: i64) -> impl Display {
        DateTime { format: self, millis, nanos: 0 }
    }

    /// `nanos` are those after the millisecond.
    pub(super) fn at_nanos(&self, millis: i64, nanos: i64) -> impl Display {
        DateTime { format: self, millis, nanos }
    }

    /// The finest unit that the pattern has digits for, in nanoseconds. More than three `S` are a fraction of a second.
    pub fn unit(&self) -> i64 {
        let places = |piece: &Piece| if let Piece::Field('S', count) = *piece { count } else { 0 };
        10_i64.pow(9 - self.pieces.iter().map(places).max().unwrap_or(0).clamp(3, 9) as u32)
    }
}

struct DateTime<'a> {
    format: &'a DateFormat,
    millis: i64,
    nanos: i64,
}

impl Display for DateTime<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.millis.div_euclid(MILLIS_A_DAY);
        let millis = self.millis.rem_euclid(MILLIS_A_DAY);
        let date = Date::java(days);
        let hour = millis / 3_600_000;
        let weekday = (days + 4).rem_euclid(7);
        // An American week ends on Saturday, and belongs to that day's year.
        let saturday = || Date::java(days + 6 - weekday);
        let of_era = |year: i64| if year > 0 { year } else { 1 - year };
        self.format.pieces.iter().try_for_each(|piece| {
            let (letter, count) = match *piece {
                Piece::Literal(c) => return write!(out, "{c}"),
                Piece::Field(letter, count) => (letter, count),
            };
            let word = |word: &'static str| if count < 4 { &word[..3] } else { word };
            let number = match letter {
                'G' => return out.write_str(if date.year > 0 { "AD" } else { "BC" }),
                'M' | 'L' if count >= 3 => return out.write_str(word(MONTHS[date.month as usize - 1])),
                'E' => return out.write_str(word(WEEKDAYS[weekday as usize])),
                'a' => return out.write_str(if hour < 12 { "AM" } else { "PM" }),
                'z' => return out.write_str(if count < 4 { "UTC" } else { "Coordinated Universal Time" }),
                'Z' => return out.write_str("+0000"),
                'X' => return out.write_str("Z"),
                'S' if count > 3 => {
                    let places = count.min(9);
                    let fraction = (millis % 1000 * MILLI + self.nanos) / 10_i64.pow(9 - places as u32);
                    return write!(out, "{fraction:0places$}{:0<1$}", "", count - places);
                }
                'y' | 'Y' => {
                    let year = if letter == 'y' { of_era(date.year) } else { saturday().year };
                    if count == 2 { year % 100 } else { year }
                }
                'M' | 'L' => date.month,
                'w' => (saturday().day_of_year() - 1) / 7 + 1,
                'W' => (date.day + 5 - weekday) / 7 + 1,
                'D' => date.day_of_year(),
                'd' => date.day,
                'F' => (date.day - 1) / 7 + 1,
                'u' => (weekday + 6) % 7 + 1,
                'H' => hour,
                'k' => (hour + 23) % 24 + 1,
                'K' => hour % 12,
                'h' => (hour + 11) % 12 + 1,
                'm' => millis / 60_000 % 60,
                's' => millis / 1000 % 60,
                _ => millis % 1000,
            };
            write!(out, "{number:0count$}")
        })
    }
}
