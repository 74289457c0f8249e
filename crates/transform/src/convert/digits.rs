//! A number as its decimal digits, so that it can be converted to any numeric type without being rounded on the way. It
//! borrows the text, where a crate for big decimals would allocate for each value.

use std::cmp::Ordering;
use std::fmt::LowerExp;
use std::io::Write;
use std::str::FromStr;

use super::decimal::MAX_SCALE;
use super::meaning::DecimalType;
use super::unscaled::{self, MAX_DIGITS};
use super::{ConversionError, NOT_A_NUMBER};
use crate::format::avro::varint::{write_bytes, write_long};
use crate::format::scratch::with_scratch;

/// A number with this many digits always fits in 128 bits.
const MAX_SMALL_DIGITS: i64 = 38;
/// No double has more digits than this.
const MAX_REAL_DIGITS: usize = 767;

pub(super) const TOO_LARGE: ConversionError = "is too large for its new type";
pub(super) const HAS_FRACTION: ConversionError = "has a fraction, but its new type holds only whole numbers";
pub(super) const WOULD_ROUND: ConversionError = "has more digits than its new type holds, and would be rounded";

pub(crate) struct Digits<'a> {
    text: &'a str,
    is_negative: bool,
    /// The digits before and after the point, without the zeros at either end of the two.
    parts: [&'a str; 2],
    /// The number is `parts`, read as one whole number, times ten to this power.
    exponent: i64,
    /// The decimal places that it is written with, zeros included.
    places: i64,
}

impl<'a> Digits<'a> {
    /// Parses text such as `-12.50` or `1e+3`.
    pub fn parse(text: &'a str) -> Result<Self, ConversionError> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.bytes().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&unsigned[..at], unsigned[at + 1..].parse::<i32>().map_err(|_| NOT_A_NUMBER)?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
        {
            return Err(NOT_A_NUMBER);
        }
        let places = (fraction.len() as i64 - i64::from(exponent)).max(0);
        let whole = whole.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        let mut exponent = i64::from(exponent) - fraction.len() as i64;
        let mut parts = [whole, fraction];
        if whole.is_empty() {
            parts[1] = fraction.trim_start_matches('0');
        } else if fraction.is_empty() {
            parts[0] = whole.trim_end_matches('0');
            exponent += (whole.len() - parts[0].len()) as i64;
        }
        let is_zero = parts == ["", ""];
        Ok(Self {
            text,
            is_negative: text.starts_with('-'),
            parts,
            exponent: if is_zero { 0 } else { exponent },
            places,
        })
    }

    pub fn whole(&self) -> Result<i64, ConversionError> {
        if self.exponent < 0 {
            return Err(HAS_FRACTION);
        }
        self.small(self.exponent).and_then(|value| i64::try_from(value).ok()).ok_or(TOO_LARGE)
    }

    /// The number as a float or a double, if it fits. Hardly any decimal fraction is exactly a binary one, so a number
    /// fits if it can be printed again with the same digits. A whole number without an exponent must be held exactly,
    /// as it may be an id or an amount. `safe_digits` is how many digits the type keeps of every number in its normal
    /// range.
    pub fn real<T: FromStr + LowerExp + Copy + Into<f64>>(&self, safe_digits: usize) -> Result<T, ConversionError> {
        let value: T = self.text.parse().map_err(|_| TOO_LARGE)?;
        if !value.into().is_finite() {
            return Err(TOO_LARGE);
        }
        let whole_digits = self.count() as i64 + self.exponent;
        if self.exponent >= 0 && whole_digits > safe_digits as i64 && !self.text.contains(['e', 'E']) {
            return if self.is_printed_as(format_args!("{:.0}", value.into())) { Ok(value) } else { Err(WOULD_ROUND) };
        }
        if self.count() <= safe_digits && self.exponent > -30 || self.is_printed_as(format_args!("{value:e}")) {
            return Ok(value);
        }
        let places = self.count().clamp(1, MAX_REAL_DIGITS) - 1;
        if self.is_printed_as(format_args!("{value:.places$e}")) { Ok(value) } else { Err(WOULD_ROUND) }
    }

    /// Writes it as an Avro decimal.
    pub fn write_decimal(&self, ty: &DecimalType, out: &mut Vec<u8>) -> Result<(), ConversionError> {
        let zeros = if self.count() == 0 { 0 } else { self.exponent.saturating_add(ty.scale) };
        if zeros < 0 {
            return Err("has more decimal places than the scale of its new type, and would be rounded");
        }
        if zeros.saturating_add(self.count() as i64) > ty.precision.unwrap_or(MAX_DIGITS).min(MAX_DIGITS) {
            return Err("has more digits than the precision of its new type");
        }
        if let Some(small) = self.small(zeros) {
            let bits = 129 - (small ^ (small >> 127)).leading_zeros() as usize;
            return write_unscaled(&small.to_be_bytes()[16 - bits.div_ceil(8)..], ty.size, out);
        }
        with_scratch(|bytes| {
            let digits = self.digits().chain(std::iter::repeat_n(b'0', zeros as usize));
            unscaled::from_digits(self.is_negative, digits, bytes);
            write_unscaled(bytes, ty.size, out)
        })
    }

    /// Writes it as Avro's `big-decimal`, with the scale that it is spelled with.
    pub fn write_big_decimal(&self, out: &mut Vec<u8>) -> Result<(), ConversionError> {
        if self.places as u64 > MAX_SCALE {
            return Err(TOO_LARGE);
        }
        with_scratch(|content| {
            self.write_decimal(&DecimalType { scale: self.places, precision: None, size: None }, content)?;
            write_long(self.places, content);
            write_bytes(content, out);
            Ok(())
        })
    }

    /// Compares the two as numbers, exactly.
    pub fn compare(&self, other: &Digits<'_>) -> Ordering {
        let magnitude = |number: &Digits<'_>| number.count() as i64 + number.exponent;
        let by_size = magnitude(self).cmp(&magnitude(other)).then_with(|| self.digits().cmp(other.digits()));
        self.sign().cmp(&other.sign()).then(if self.sign() < 0 { by_size.reverse() } else { by_size })
    }

    fn sign(&self) -> i8 {
        match (self.count(), self.is_negative) {
            (0, _) => 0,
            (_, true) => -1,
            (_, false) => 1,
        }
    }

    fn count(&self) -> usize {
        self.parts[0].len() + self.parts[1].len()
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.parts[0].bytes().chain(self.parts[1].bytes())
    }

    /// The digits followed by this many zeros, if that fits in 128 bits.
    fn small(&self, zeros: i64) -> Option<i128> {
        if self.count() as i64 + zeros > MAX_SMALL_DIGITS {
            return None;
        }
        let magnitude = self.digits().fold(0, |value, digit| 10 * value + i128::from(digit - b'0'));
        Some(if self.is_negative { -magnitude } else { magnitude } * 10_i128.pow(zeros as u32))
    }

    fn is_printed_as(&self, printed: std::fmt::Arguments<'_>) -> bool {
        with_scratch(|text| {
            text.write_fmt(printed).unwrap_or_default();
            let other = str::from_utf8(text).ok().and_then(|text| Digits::parse(text).ok());
            other.is_some_and(|other| other.exponent == self.exponent && other.digits().eq(self.digits()))
        })
    }
}

/// Writes a decimal's unscaled value: as `bytes`, or sign-extended to `size` for a `fixed`.
pub(super) fn write_unscaled(unscaled: &[u8], size: Option<usize>, out: &mut Vec<u8>) -> Result<(), ConversionError> {
    let Some(size) = size else {
        write_bytes(unscaled, out);
        return Ok(());
    };
    let padding = size.checked_sub(unscaled.len()).filter(|padding| *padding <= 1 << 20).ok_or(TOO_LARGE)?;
    out.resize(out.len() + padding, (unscaled[0] as i8 >> 7) as u8);
    out.extend_from_slice(unscaled);
    Ok(())
}
