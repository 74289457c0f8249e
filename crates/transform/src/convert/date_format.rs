//! Java's `SimpleDateFormat` in UTC and US English: patterns, and printing.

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
    pub(super) pieces: Vec<Piece>,
    /// Where the hundred years begin that a year of two digits falls in: eighty years ago.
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
        let (mut pieces, mut chars, mut is_quoted) = (Vec::new(), pattern.chars().peekable(), false);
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
        if is_quoted || pieces.iter().any(|it| matches!(it, Piece::Field('X', 4..))) {
            return Err(if is_quoted { "a quote is not closed" } else { "`X` may stand three times at most" }.into());
        }
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let today = Date::java(now / MILLIS_A_DAY);
        Ok(Self { pieces, century_start: Date { year: today.year - 80, ..today }.days() * MILLIS_A_DAY })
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
                    return Err(format!("`{}` is not supported here", letter.to_string().repeat(count)));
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

    /// The nanoseconds in the finest unit that it has digits for. More than three `S` are a fraction of a second.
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
        let (days, millis) = (self.millis.div_euclid(MILLIS_A_DAY), self.millis.rem_euclid(MILLIS_A_DAY));
        let (date, hour, weekday) = (Date::java(days), millis / 3_600_000, (days + 4).rem_euclid(7));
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
                    (if letter == 'y' { of_era(date.year) } else { saturday().year })
                        % if count == 2 { 100 } else { i64::MAX }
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
