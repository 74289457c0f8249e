//! Avro's variable-length zig-zag integers.

/// The long at `at` and the position after it; `None` if it is cut short or over 64 bits.
#[inline(always)]
pub fn read_long(input: &[u8], at: usize) -> Option<(i64, usize)> {
    let first = *input.get(at)?;
    let (zigzag, end) = if first < 0x80 { (first.into(), at + 1) } else { read_multibyte(input, at)? };
    Some(((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64), end))
}

fn read_multibyte(input: &[u8], at: usize) -> Option<(u64, usize)> {
    let mut zigzag = 0;
    for (index, byte) in input.get(at..)?.iter().take(10).enumerate() {
        zigzag |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return (index < 9 || *byte <= 1).then_some((zigzag, at + index + 1));
        }
    }
    None
}

/// The position after the long at `at`. It finds the last byte a word at a time.
#[inline(always)]
pub(crate) fn skip_long(input: &[u8], at: usize) -> Option<usize> {
    if let Some(word) = input.get(at..)?.first_chunk() {
        let last_bytes = !u64::from_le_bytes(*word) & 0x8080_8080_8080_8080;
        if last_bytes != 0 {
            return Some(at + 1 + last_bytes.trailing_zeros() as usize / 8);
        }
        if *input.get(at + 8)? < 0x80 {
            return Some(at + 9);
        }
    }
    read_long(input, at).map(|(_, end)| end)
}

/// Appends a long.
#[inline]
pub fn write_long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

/// Appends bytes or a string, with the length before them.
#[inline]
pub(crate) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}
