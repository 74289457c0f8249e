//! The numbers of Avro IDL, which are spelled as in Java.

use reschema_schema_model::graph::Json;

/// Returns `None` if the text is not a number. JSON has no NaN or infinity, so those become strings, as in Java.
pub(super) fn number(text: &str) -> Option<Json> {
    if let Some(whole) = integer(text) {
        return Some(Json::Number(whole.to_string()));
    }
    let real = real(text)?;
    Some(match real {
        _ if real.is_nan() => Json::String("NaN".into()),
        f64::INFINITY => Json::String("Infinity".into()),
        f64::NEG_INFINITY => Json::String("-Infinity".into()),
        _ => Json::Number(format!("{real:?}")),
    })
}

/// Parses a decimal integer, a hexadecimal one after `0x`, or an octal one after `0`.
pub(super) fn integer(text: &str) -> Option<i64> {
    let text = text.strip_suffix(['l', 'L']).unwrap_or(text);
    let (sign, digits) = text.strip_prefix('-').map_or(("+", text), |digits| ("-", digits));
    let (radix, digits) = match without_hex_prefix(digits) {
        Some(digits) => (16, digits),
        None if digits.starts_with('0') => (8, digits),
        None => (10, digits),
    };
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}

fn real(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let digits = unsigned.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(unsigned);
    // A whole number that `integer` has refused is too large, and must not be rounded.
    let is_whole = unsigned.bytes().all(|byte| byte.is_ascii_digit());
    let magnitude = match (unsigned, without_hex_prefix(digits)) {
        ("NaN", _) => f64::NAN,
        ("Infinity", _) => f64::INFINITY,
        (_, Some(hex)) => hex_real(hex)?,
        _ if is_whole || !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') => return None,
        _ => digits.parse().ok()?,
    };
    Some(sign * magnitude)
}

/// Parses a hexadecimal float such as `1.8p3`, which is 1.5 times 2 to the power of 3. `str::parse` cannot read it.
fn hex_real(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let significand = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    Some(significand as f64 / 16_f64.powf(fraction.len() as f64) * f64::from(exponent.parse::<i32>().ok()?).exp2())
}

fn without_hex_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}
