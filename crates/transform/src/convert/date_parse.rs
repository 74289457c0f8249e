//! Parsing by a `SimpleDateFormat` pattern, written by hand for the same reasons as [printing](super::date_format). As
//! in Java, text after the pattern's end is ignored. Unlike in Java, 30 February is an error, and more than three `S`
//! are a fraction of a second.

use std::ops::RangeInclusive;

use super::MILLI;
use super::calendar::{Date, MILLIS_A_DAY};
use super::date_format::{DateFormat, MONTHS, Piece, WEEKDAYS};
use super::time::SinceEpoch;

impl DateFormat {
    /// Refuses the letters that cannot be parsed. Java resolves them by rules that depend on which other fields the
    /// pattern has, and those rules are not implemented.
    pub fn check_parsable(&self) -> Result<(), String> {
        let has = |letters: &str| {
            self.pieces.iter().find(|piece| matches!(piece, Piece::Field(letter, _) if letters.contains(*letter)))
        };
        let weekday_without_day = if has("d").is_none() { has("E") } else { None };
        let am_pm_with_24_hours = if has("Hk").is_some() { has("a") } else { None };
        match has("GYwWDFu").or(weekday_without_day).or(am_pm_with_24_hours) {
            Some(Piece::Field(letter, _)) => Err(format!(
                "`{letter}` can be printed, but not parsed in the pattern `{}`; give the date with y, M and d, and \
                 the hour with H, or with h and a",
                self.pattern
            )),
            _ => Ok(()),
        }
    }

    /// `None` if the text does not fit the pattern, or is not a valid date.
    pub(super) fn parse(&self, mut text: &str) -> Option<SinceEpoch> {
        let mut date = Date { year: 1970, month: 1, day: 1 };
        let mut has_short_year = false;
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
            // If another number follows with no separator, this one has exactly as many digits as it has letters.
            let abuts = self.pieces.get(index + 1).is_some_and(is_number);
            let before = rest.len();
            *rest = rest.trim_start_matches([' ', '\t']);
            let width = if abuts { count.checked_sub(before - rest.len())? } else { usize::MAX };
            let length = rest.len();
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
                'S' => {
                    nanos = MILLI * number(rest, width, 0..=999)?;
                    if length - rest.len() > 3 {
                        return None;
                    }
                }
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
        let since_epoch = match nanos % MILLI {
            0 => SinceEpoch { count: millis, unit: MILLI },
            rest => SinceEpoch { count: millis * i128::from(MILLI) + i128::from(rest), unit: 1 },
        };
        (date.year > 0 && Date::java(date.days()) == date).then_some(since_epoch)
    }
}

fn is_number(piece: &Piece) -> bool {
    match *piece {
        Piece::Field('M' | 'L', count) => count < 3,
        Piece::Field(letter, _) => "ydHkKhmsS".contains(letter),
        Piece::Literal(_) => false,
    }
}

fn number(rest: &mut &str, width: usize, range: RangeInclusive<i64>) -> Option<i64> {
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take(width).take_while(u8::is_ascii_digit).count());
    digits.parse().ok().filter(|value| range.contains(value))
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
    let (index, form) = forms
        .into_iter()
        .find(|(_, form)| rest.get(..form.len()).is_some_and(|start| start.eq_ignore_ascii_case(form)))?;
    *rest = &rest[form.len()..];
    Some(index)
}

/// Reads a zone, as minutes ahead of UTC. `iso` is the number of `X`s in the pattern, if that is the letter. The only
/// zone names that are known are UTC and GMT.
fn zone(rest: &mut &str, iso: Option<usize>) -> Option<i64> {
    let names = if iso.is_some() { &["Z"][..] } else { &["UTC", "GMT"] };
    let name = names.iter().copied().find(|name| rest.starts_with(name));
    *rest = &rest[name.map_or(0, str::len)..];
    let sign = match (name, rest.bytes().next()) {
        (None | Some("GMT"), Some(b'+')) => 1,
        (None | Some("GMT"), Some(b'-')) => -1,
        _ => return name.map(|_| 0),
    };
    *rest = &rest[1..];
    let two_digits = |rest: &mut &str, most| {
        let length = rest.len();
        let value = number(rest, 2, 0..=most)?;
        (length - rest.len() == 2).then_some(value)
    };
    let hours = if name.is_some() { number(rest, 2, 0..=23)? } else { two_digits(rest, 23)? };
    if iso == Some(3) || name.is_some() {
        *rest = rest.strip_prefix(':')?;
    }
    Some(sign * (60 * hours + if iso == Some(1) { 0 } else { two_digits(rest, 59)? }))
}
