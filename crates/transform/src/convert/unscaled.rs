//! Between the digits of a long decimal and its two's complement. JDBC connectors give every unbounded number a scale
//! of 127, so such decimals are common, and a crate for big numbers would allocate for each.

use std::io::Write;

/// With more bytes, computing the digits takes too long.
pub(super) const MAX_BYTES: usize = 4096;
/// A number with this many digits always fits in [`MAX_BYTES`].
pub(super) const MAX_DIGITS: i64 = (MAX_BYTES * 12 / 5) as i64;

/// Digits are worked on nine at a time.
const GROUP: u64 = 1_000_000_000;

/// Appends the sign and the digits of a big-endian number of at most [`MAX_BYTES`].
pub(super) fn write_digits(bytes: &[u8], out: &mut Vec<u8>) {
    let is_negative = bytes.first().is_some_and(|byte| *byte >= 0x80);
    let flip = if is_negative { 0xff } else { 0 };
    // The lowest group first.
    let mut groups = [0_u32; MAX_BYTES * 3 / 10];
    let mut length = 1;
    let mut multiply_and_add = |factor: u64, mut carry: u64| {
        for group in &mut groups[..length] {
            let value = u64::from(*group) * factor + carry;
            *group = (value % GROUP) as u32;
            carry = value / GROUP;
        }
        if carry > 0 {
            groups[length] = carry as u32;
            length += 1;
        }
    };
    for chunk in bytes.chunks(3) {
        multiply_and_add(
            1 << (8 * chunk.len()),
            chunk.iter().fold(0, |value, byte| value << 8 | u64::from(byte ^ flip)),
        );
    }
    multiply_and_add(1, is_negative.into());
    // Writing to a vector cannot fail.
    write!(out, "{}{}", if is_negative { "-" } else { "" }, groups[length - 1]).unwrap_or_default();
    for group in groups[..length - 1].iter().rev() {
        write!(out, "{group:09}").unwrap_or_default();
    }
}

/// Fills the empty `out` with the fewest bytes that hold a number, the highest first.
pub(super) fn from_digits(is_negative: bool, digits: impl Iterator<Item = u8>, out: &mut Vec<u8>) {
    for digit in digits {
        let mut carry = u16::from(digit - b'0');
        for byte in out.iter_mut() {
            let [high, low] = (u16::from(*byte) * 10 + carry).to_be_bytes();
            *byte = low;
            carry = high.into();
        }
        if carry > 0 {
            out.push(carry as u8);
        }
    }
    out.push(0);
    if is_negative {
        let mut carry = true;
        for byte in out.iter_mut() {
            (*byte, carry) = (!*byte).overflowing_add(carry.into());
        }
    }
    while matches!(out[..], [.., 0..=0x7f, 0] | [.., 0x80..=0xff, 0xff]) {
        out.pop();
    }
    out.reverse();
}

#[cfg(test)]
mod tests {
    use num_bigint::BigInt;

    use super::*;

    #[test]
    fn both_ways_agree_with_a_crate_for_big_numbers() {
        let mut rng = reschema_testkit::Generator::new(1).rng;
        let mut cases = vec![vec![0], vec![0xff; 20], [vec![0x80], vec![0; MAX_BYTES - 1]].concat(), vec![0, 0x80]];
        cases.extend((1..200).map(|length| (0..length).map(|_| rng.u8(..)).collect()));
        for bytes in cases {
            let number = BigInt::from_signed_bytes_be(&bytes);
            let mut text = Vec::new();
            let mut back = Vec::new();
            write_digits(&bytes, &mut text);
            assert_eq!(text, number.to_string().as_bytes());
            from_digits(text[0] == b'-', text.iter().copied().filter(u8::is_ascii_digit), &mut back);
            assert_eq!(back, number.to_signed_bytes_be());
        }
    }
}
