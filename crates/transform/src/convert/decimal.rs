//! Decimals, as Java's `BigDecimal` prints and narrows them. This is written by hand because the text must be the same
//! as Connect's, down to when it has an exponent, and because a crate for big decimals would allocate for each value.

use std::fmt::{self, Display};
use std::str::FromStr;

use num_bigint::BigInt;

use super::ConversionError;
use super::digits::write_unscaled;
use super::number::with_text;
use super::unscaled::{MAX_BYTES, write_digits};
use crate::format::avro::varint::{read_long, write_bytes, write_long};
use crate::format::scratch::with_scratch;

/// With a larger scale, computing the digits takes too long.
pub(super) const MAX_SCALE: u64 = 20_000;

pub(crate) struct Decimal<'a> {
    /// Big-endian two's complement.
    unscaled: &'a [u8],
    scale: i64,
}

impl<'a> Decimal<'a> {
    pub(super) fn new(unscaled: &'a [u8], scale: i64) -> Result<Self, ConversionError> {
        match unscaled.len() {
            0 => Err("is a decimal with no bytes"),
            1..=MAX_BYTES if scale.unsigned_abs() <= MAX_SCALE => Ok(Self { unscaled, scale }),
            _ => Err("is a decimal over the limit of 4096 bytes, or with a scale beyond 20000"),
        }
    }

    /// Reads the bytes of Avro's `big-decimal`, without their length.
    pub(super) fn from_big_decimal(content: &'a [u8]) -> Result<Self, ConversionError> {
        let parts = || {
            let (length, start) = read_long(content, 0)?;
            let (unscaled, rest) = content[start..].split_at_checked(length.try_into().ok()?)?;
            let (scale, end) = read_long(rest, 0)?;
            (end == rest.len()).then_some((unscaled, scale))
        };
        let (unscaled, scale) =
            parts().ok_or("is not a valid big-decimal, which holds an unscaled value and a scale")?;
        Self::new(unscaled, scale)
    }

    pub(super) fn write_big_decimal(&self, out: &mut Vec<u8>) {
        with_scratch(|content| {
            write_bytes(self.unscaled, content);
            write_long(self.scale, content);
            write_bytes(content, out);
        });
    }

    /// The low 64 bits of its whole part.
    pub(super) fn whole(&self) -> i64 {
        if let (Some(small), scale @ 0..=38) = (self.small(), self.scale) {
            return (small / 10_i128.pow(scale as u32)) as i64;
        }
        let unscaled = BigInt::from_signed_bytes_be(self.unscaled);
        let power = BigInt::from(10).pow(self.scale.unsigned_abs() as u32);
        let whole = if self.scale < 0 { unscaled * power } else { unscaled / power };
        let low = whole.iter_u64_digits().next().unwrap_or(0) as i64;
        if whole < BigInt::ZERO { low.wrapping_neg() } else { low }
    }

    pub(super) fn real<T: FromStr + Default>(&self) -> T {
        with_text(format_args!("{self}"), |text| text.parse().unwrap_or_default())
    }

    /// The unscaled value, if it fits in 128 bits.
    fn small(&self) -> Option<i128> {
        let sign = i128::from(self.unscaled[0] as i8 >> 7);
        (self.unscaled.len() <= 16)
            .then(|| self.unscaled.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte)))
    }

    fn place_point(&self, unscaled: &str, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, digits) = unscaled.split_at(unscaled.starts_with('-').into());
        match digits.len() as i64 - self.scale {
            _ if self.scale == 0 => out.write_str(unscaled),
            _ if out.alternate() && self.scale < 0 && digits == "0" => out.write_str(digits),
            _ if out.alternate() && self.scale < 0 => write!(out, "{unscaled}{:0>1$}", "", -self.scale as usize),
            point if !out.alternate() && (self.scale < 0 || point < -5) => {
                write!(
                    out,
                    "{sign}{}{}{}E{:+}",
                    &digits[..1],
                    if digits.len() > 1 { "." } else { "" },
                    &digits[1..],
                    point - 1
                )
            }
            point @ 1.. => write!(out, "{sign}{}.{}", &digits[..point as usize], &digits[point as usize..]),
            _ => write!(out, "{sign}0.{digits:0>0$}", self.scale as usize),
        }
    }
}

/// `{:#}` never has an exponent.
impl Display for Decimal<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.small() {
            Some(small) => with_text(format_args!("{small}"), |digits| self.place_point(digits, out)),
            None => with_scratch(|digits| {
                write_digits(self.unscaled, digits);
                self.place_point(str::from_utf8(digits).unwrap_or_default(), out)
            }),
        }
    }
}

/// A precision for a decimal that states none. Some readers round to it, so it must be ample.
pub(crate) fn ample_precision(scale: i64) -> i64 {
    /// The most that PostgreSQL declares.
    const PRECISION: i64 = 1000;
    /// Digits before the point that are left however large the scale. Oracle's numbers have up to 126.
    const WHOLE_DIGITS: i64 = 255;
    PRECISION.max(scale.saturating_add(WHOLE_DIGITS))
}

/// Encodes `text`, or zero if there is none, as an Avro decimal. `size` is the size of the type if it is a `fixed`.
pub(crate) fn encode_decimal(text: Option<&str>, scale: i64, size: Option<usize>) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    write_unscaled(&text.map_or(Some(vec![0]), |text| unscaled_bytes(text, scale))?, size, &mut out).ok()?;
    Some(out)
}

/// The bytes of `text` at this scale, if it is a number that needs no rounding.
fn unscaled_bytes(text: &str, scale: i64) -> Option<Vec<u8>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    let scale = usize::try_from(scale).ok().filter(|scale| *scale as u64 <= MAX_SCALE)?;
    let digits = (fraction.len() <= scale && !text.is_empty()).then(|| format!("{whole}{fraction:0<scale$}"))?;
    Some(digits.parse::<BigInt>().ok()?.to_signed_bytes_be())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_spelled_and_narrowed_as_in_java() {
        let cases = [
            (12345, 2, "123.45", 123),
            (-5, 3, "-0.005", 0),
            (1, 6, "0.000001", 0),
            (12, 8, "1.2E-7", 0),
            (0, 2, "0.00", 0),
            (-12, -2, "-1.2E+3", -1200),
        ];
        for (unscaled, scale, text, whole) in cases {
            let short = BigInt::from(unscaled).to_signed_bytes_be();
            let long = [vec![if unscaled < 0 { 0xff } else { 0 }; 20], short.clone()].concat();
            for decimal in [&short, &long].map(|bytes| Decimal::new(bytes, scale).unwrap()) {
                assert_eq!((decimal.to_string().as_str(), decimal.whole()), (text, whole));
            }
        }
        assert_eq!(["-1.5", "1.505", "x"].map(|text| unscaled_bytes(text, 2)), [Some(vec![0xff, 0x6a]), None, None]);
    }
}
