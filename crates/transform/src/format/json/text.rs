//! JSON's strings, read and written without allocating.

use crate::format::scratch::with_scratch;

/// Calls `take` with the unescaped UTF-8 of a string that has been scanned. `None` if an escape is half of a surrogate
/// pair. `serde_json` would allocate for each string that has an escape.
#[inline]
pub(crate) fn unquote<R>(quoted: &[u8], take: impl FnOnce(&[u8]) -> R) -> Option<R> {
    let content = quoted.get(1..quoted.len().checked_sub(1)?)?;
    if !content.contains(&b'\\') {
        return Some(take(content));
    }
    with_scratch(|text| unescape(content, text).map(|()| take(text)))
}

fn unescape(mut rest: &[u8], out: &mut Vec<u8>) -> Option<()> {
    while let Some(at) = rest.iter().position(|byte| *byte == b'\\') {
        out.extend_from_slice(rest.split_off(..at)?);
        if rest.starts_with(b"\\u") {
            for unit in char::decode_utf16(std::iter::from_fn(|| code_unit(&mut rest))) {
                out.extend_from_slice(unit.ok()?.encode_utf8(&mut [0; 4]).as_bytes());
            }
            continue;
        }
        out.push(match rest.split_off(..2)?[1] {
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            itself => itself,
        });
    }
    out.extend_from_slice(rest);
    Some(())
}

fn code_unit(rest: &mut &[u8]) -> Option<u16> {
    *rest = rest.strip_prefix(b"\\u")?;
    u16::from_str_radix(str::from_utf8(rest.split_off(..4)?).ok()?, 16).ok()
}

pub(crate) fn quote(text: &str, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    serde_json::to_writer(out, text).unwrap_or_default();
}
