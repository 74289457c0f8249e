//! Parsing by a `SimpleDateFormat` pattern. As in Java, text after the pattern's end is passed over. Unlike in
//! Java, 30 February is no date, and more than three `S` are a fraction of a second.

use std::ops::RangeInclusive;

use super::MILLI;
use super::calendar::{Date, MILLIS_A_DAY};
use super::date_format::{DateFormat, MONTHS, Piece, WEEKDAYS};

impl DateFormat {
    /// Java resolves these by rules that depend on which other fields there are.
    pub fn check_parsable(&self) -> Result<(), String> {
        let has = |letters: &str| {
            self.pieces.iter().find(|it| matches!(it, Piece::Field(letter, _) if letters.contains(*letter)))
        };
        match has("GYwWDFu").or(has("E").filter(|_| has("d").is_none())).or(has("a").filter(|_| has("Hk").is_some())) {
            Some(Piece::Field(letter, _)) => Err(format!(
                "`{letter}` can be printed, but not parsed in this pattern; use y, M, d, and H or h with a"
            )),
            _ => Ok(()),
        }
    }

    /// The time since 1970, and the nanoseconds in its unit.
    pub(super) fn parse(&self, mut text: &str) -> Option<(i128, i64)> {
        let (mut date, mut has_short_year) = (Date { year: 1970, month: 1, day: 1 }, false);
        let [mut hour, mut half_day, mut minute, mut second, mut nanos, mut offset] = [0; 6];
        let rest = &mut text;
        for (index, piece) in self.pieces.iter().enumerate() {
            let (letter, count) = match *piece {
                Piece::Field(letter, count) => (letter, count),
                Piece::Literal(c) => {
                    *rest = rest.strip_prefix(c)?;
                    continue;
                }
            };
            // A number that abuts the next one has just the width of its letters.
            let abuts = matches!(self.pieces.get(index + 1), Some(Piece::Field(next, n)) if "ydHkKhmsS".contains(*next) || "ML".contains(*next) && *n < 3);
            let before = rest.len();
            *rest = rest.trim_start_matches([' ', '\t']);
            let (width, length) =
                (if abuts { count.checked_sub(before - rest.len())? } else { usize::MAX }, rest.len());
            match letter {
                'y' => {
                    date.year = number(rest, width, 0..=200_000_000)?;
                    has_short_year = count <= 2 && length - rest.len() == 2;
                }
                'M' | 'L' if count >= 3 => date.month = word(rest, &MONTHS)? + 1,
                'M' | 'L' => date.month = number(rest, width, 1..=12)?,
                'd' => date.day = number(rest, width, 1..=31)?,
                'E' => word(rest, &WEEKDAYS).map(|_| ())?,
                'a' => half_day = word(rest, &["AM", "PM"])?,
                'H' => hour = number(rest, width, 0..=23)?,
                'k' => hour = number(rest, width, 1..=24)? % 24,
                'K' => hour = number(rest, width, 0..=11)?,
                'h' => hour = number(rest, width, 1..=12)? % 12,
                'm' => minute = number(rest, width, 0..=59)?,
                's' => second = number(rest, width, 0..=59)?,
                'S' if count > 3 => nanos = fraction(rest, width)?,
                'S' => nanos = MILLI * number(rest, width, 0..=999).filter(|_| length - rest.len() <= 3)?,
                'X' | 'Z' | 'z' => offset = zone(rest, (letter == 'X').then_some(count))?,
                _ => return None,
            }
        }
        let time = (((hour + 12 * half_day) * 60 + minute - offset) * 60 + second) * 1000 + nanos / MILLI;
        if has_short_year {
            date.year += Date::java(self.century_start.div_euclid(MILLIS_A_DAY)).year / 100 * 100;
            date.year += if date.days() * MILLIS_A_DAY + time < self.century_start { 100 } else { 0 };
        }
        let millis = i128::from(date.days() * MILLIS_A_DAY + time);
        let count = match nanos % MILLI {
            0 => (millis, MILLI),
            rest => (millis * i128::from(MILLI) + i128::from(rest), 1),
        };
        (date.year > 0 && Date::java(date.days()) == date).then_some(count)
    }
}

fn number(rest: &mut &str, width: usize, range: RangeInclusive<i64>) -> Option<i64> {
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take(width).take_while(u8::is_ascii_digit).count());
    digits.parse().ok().filter(|it| range.contains(it))
}

/// The digits after a second's point, as nanoseconds.
fn fraction(rest: &mut &str, width: usize) -> Option<i64> {
    let length = rest.len();
    let digits = number(rest, width, 0..=999_999_999)?;
    Some(digits * 10_i64.pow(9_usize.checked_sub(length - rest.len())? as u32))
}

/// The index of the word that comes next, whole or in three letters, in any letter case.
fn word(rest: &mut &str, words: &[&str]) -> Option<i64> {
    let forms = (0..).zip(words).flat_map(|(index, word)| [(index, *word), (index, &word[..word.len().min(3)])]);
    let (index, form) =
        forms.into_iter().find(|(_, form)| rest.get(..form.len()).is_some_and(|it| it.eq_ignore_ascii_case(form)))?;
    *rest = &rest[form.len()..];
    Some(index)
}

/// Minutes ahead of UTC. `iso` is the number of `X`s. Of the names of zones, only UTC and GMT are known.
fn zone(rest: &mut &str, iso: Option<usize>) -> Option<i64> {
    let names = if iso.is_some() { &["Z"][..] } else { &["UTC", "GMT"] };
    let name = names.iter().copied().find(|it| rest.starts_with(it));
    *rest = &rest[name.map_or(0, str::len)..];
    let sign = match (name, rest.bytes().next()) {
        (None | Some("GMT"), Some(b'+')) => 1,
        (None | Some("GMT"), Some(b'-')) => -1,
        _ => return name.map(|_| 0),
    };
    *rest = &rest[1..];
    let two_digits = |rest: &mut &str, most| {
        Some(rest.len()).zip(number(rest, 2, 0..=most)).filter(|it| it.0 - rest.len() == 2).map(|it| it.1)
    };
    let hours = if name.is_some() { number(rest, 2, 0..=23)? } else { two_digits(rest, 23)? };
    if iso == Some(3) || name.is_some() {
        *rest = rest.strip_prefix(':')?;
    }
    Some(sign * (60 * hours + if iso == Some(1) { 0 } else { two_digits(rest, 59)? }))
}
