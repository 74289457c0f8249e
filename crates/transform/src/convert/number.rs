//! Floating-point numbers as Java prints and parses them.
//!
//! Rust's standard library does the arithmetic, and this module adapts the notation, as the text must be the same as
//! Connect's. Java prints `1.0E7` and `Infinity` where Rust prints `10000000.0` and `inf`, and it parses `1.5f`.

use std::fmt::{self, Debug, Display, LowerExp};
use std::io::{Cursor, Write};
use std::str::FromStr;

use crate::format::scratch::with_scratch;

/// Prints as `Double.toString` does since Java 19: the shortest digits that give the number back.
pub(crate) struct JavaFloat<T>(pub T);

impl<T: Copy + Into<f64> + Debug + LowerExp> Display for JavaFloat<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.into() {
            f64::INFINITY => out.write_str("Infinity"),
            f64::NEG_INFINITY => out.write_str("-Infinity"),
            value if value == 0.0 || value.is_nan() || (1e-3..1e7).contains(&value.abs()) => {
                write!(out, "{:?}", self.0)
            }
            // Where one digit would be enough, Java prints the two that are closest to the number, as in `4.9E-324`.
            _ if !with_text(format_args!("{:e}", self.0), |text| text.contains('.')) => {
                with_text(format_args!("{:.1e}", self.0), |text| write_with_capital_e(text, out))
            }
            _ => with_text(format_args!("{:e}", self.0), |text| write_with_capital_e(text, out)),
        }
    }
}

fn write_with_capital_e(text: &str, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
    write!(out, "{digits}E{exponent}")
}

/// Formats the text and calls `take` with it, without allocating.
pub(super) fn with_text<R>(text: fmt::Arguments<'_>, take: impl FnOnce(&str) -> R) -> R {
    let mut buffer = Cursor::new([0; 64]);
    match buffer.write_fmt(text) {
        Ok(()) => take(str::from_utf8(&buffer.get_ref()[..buffer.position() as usize]).unwrap_or_default()),
        Err(_) => with_scratch(|long| {
            long.write_fmt(text).unwrap_or_default();
            take(str::from_utf8(long).unwrap_or_default())
        }),
    }
}

/// As `Double.parseDouble`, but without its hexadecimal form.
pub(super) fn parse_real<T: FromStr>(text: &str) -> Option<T> {
    let text = text.trim_matches(|c| c <= ' ');
    if matches!(text.strip_prefix(['+', '-']).unwrap_or(text), "NaN" | "Infinity") {
        return text.parse().ok();
    }
    let digits = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    digits.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)).then(|| digits.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelled_as_in_java() {
        let spelled = [1e7, 9_999_999.0, 0.001, 9.99e-4, -0.0, 5e-324, 1.5e300, f64::NAN]
            .map(|number| JavaFloat(number).to_string());
        assert_eq!(spelled, ["1.0E7", "9999999.0", "0.001", "9.99E-4", "-0.0", "4.9E-324", "1.5E300", "NaN"]);
        assert_eq!([0.1f32, 1e-45, 0.001].map(|number| JavaFloat(number).to_string()), ["0.1", "1.4E-45", "0.001"]);
        assert_eq!(
            [" 1.5f ", "-Infinity", ".5", "inf", "1_0", ""].map(parse_real::<f64>),
            [Some(1.5), Some(f64::NEG_INFINITY), Some(0.5), None, None, None]
        );
    }
}
