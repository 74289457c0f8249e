//! Zigzag varints, and byte strings that begin with a varint length. A read gives `None` if its input is damaged.

/// The most bytes that a 64-bit number can take.
pub(super) const MAX_BYTES: usize = 10;

/// A key, a value or part of a header. `None` is Kafka's null.
type NullableBytes<'a> = Option<&'a [u8]>;

/// Reads one number. A record has about twenty, and nearly all take one or two bytes, so those have a fast path.
#[inline(always)]
pub(super) fn read(input: &mut &[u8]) -> Option<i64> {
    let bits;
    (bits, *input) = match **input {
        [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => read_long(input)?,
    };
    Some((bits >> 1) as i64 ^ -((bits & 1) as i64))
}

fn read_long(input: &[u8]) -> Option<(u64, &[u8])> {
    let mut bits = 0;
    for (index, byte) in input.iter().take(MAX_BYTES).enumerate() {
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Some((bits, &input[index + 1..]));
        }
    }
    None
}

/// Reads a length and that many bytes. The length -1 stands for null.
#[inline(always)]
pub(super) fn read_bytes<'a>(input: &mut &'a [u8]) -> Option<NullableBytes<'a>> {
    match read(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[inline(always)]
pub(super) fn write(value: i64, out: &mut Vec<u8>) {
    let mut bits = zigzag(value);
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

#[inline(always)]
pub(super) fn write_bytes(bytes: NullableBytes<'_>, out: &mut Vec<u8>) {
    let Some(bytes) = bytes else { return write(-1, out) };
    write(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[inline]
pub(crate) fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_takes_one_byte_for_each_seven_bits_of_its_double_and_is_read_back() {
        for (value, bytes) in [(0, 1), (-64, 1), (63, 1), (64, 2), (8191, 2), (8192, 3), (i64::MIN, 10), (i64::MAX, 10)]
        {
            let mut out = Vec::new();
            write(value, &mut out);
            assert_eq!((out.len(), size(value), read(&mut &out[..])), (bytes, bytes, Some(value)));
            assert_eq!(read(&mut &out[..bytes - 1]), None);
        }
        assert_eq!(read(&mut &[0x80; 20][..]), None);
    }
}
