//! Zigzag varints, and the bytes that follow one as their length. A read gives `None` if its input is damaged.

/// The most that a 64-bit number takes.
pub(super) const MAX_BYTES: usize = 10;

#[inline]
pub(super) fn read(input: &mut &[u8]) -> Option<i64> {
    let first = *input.split_off_first()?;
    let mut bits = u64::from(first & 0x7f);
    let (mut last, mut shift) = (first, 7);
    while last >= 0x80 {
        last = *input.split_off_first()?;
        bits |= u64::from(last & 0x7f).checked_shl(shift)?;
        shift += 7;
    }
    Some((bits >> 1) as i64 ^ -((bits & 1) as i64))
}

/// The length -1 stands for null.
#[inline]
pub(super) fn read_bytes<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match read(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

#[inline]
pub(super) fn write(value: i64, out: &mut Vec<u8>) {
    let mut bits = zigzag(value);
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

#[inline]
pub(super) fn write_bytes(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    write(bytes.map_or(-1, |bytes| bytes.len() as i64), out);
    out.extend_from_slice(bytes.unwrap_or_default());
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
