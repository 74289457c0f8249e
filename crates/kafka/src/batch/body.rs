//! A record's key, value and headers, as a batch holds them.

use super::varint;
use crate::Header;

#[derive(Default)]
pub(crate) struct RecordBody<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: EncodedHeaders<'a>,
}

/// A record's headers in Kafka's encoding. Iterating gives each name and value, and ends early if the bytes are
/// damaged.
#[derive(Clone, Copy, Default)]
pub(crate) struct EncodedHeaders<'a> {
    count: usize,
    bytes: &'a [u8],
}

impl<'a> RecordBody<'a> {
    /// Splits a body into key, value and headers, without parsing the headers.
    #[inline(always)]
    pub fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let key = varint::read_bytes(&mut bytes)?;
        let value = varint::read_bytes(&mut bytes)?;
        let count = varint::read(&mut bytes)?.try_into().ok()?;
        Some(Self { key, value, headers: EncodedHeaders { count, bytes } })
    }
}

impl EncodedHeaders<'_> {
    /// Whether the bytes hold just as many headers as they claim.
    #[inline]
    pub(super) fn are_whole(mut self) -> bool {
        while self.next().is_some() {}
        self.count == 0 && self.bytes.is_empty()
    }
}

impl PartialEq for EncodedHeaders<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // Empty slices are not compared: on a pointer to no memory, AVX-512's `memcmp` takes 70 ns.
        self.count == other.count && (self.count == 0 || self.bytes == other.bytes)
    }
}

impl<'a> Iterator for EncodedHeaders<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let left = self.count.checked_sub(1)?;
        let name = varint::read_bytes(&mut self.bytes)??;
        let value = varint::read_bytes(&mut self.bytes)?;
        self.count = left;
        Some((name, value))
    }
}

/// Appends the body to `out`, with the `added` headers after its own.
#[inline]
pub(crate) fn write_body<'h>(body: &RecordBody<'_>, added: impl IntoIterator<Item = Header<'h>>, out: &mut Vec<u8>) {
    varint::write_bytes(body.key, out);
    varint::write_bytes(body.value, out);
    // The header count comes before the headers, but is known only after them. It nearly always fits one byte.
    let count_at = out.len();
    out.push(0);
    if body.headers.count > 0 {
        out.extend_from_slice(body.headers.bytes);
    }
    let mut count = body.headers.count;
    for (name, value) in added {
        varint::write_bytes(Some(name.as_bytes()), out);
        varint::write_bytes(value, out);
        count += 1;
    }
    if count < 64 {
        out[count_at] = count as u8 * 2;
    } else {
        let mut encoded = Vec::new();
        varint::write(count as i64, &mut encoded);
        out.splice(count_at..=count_at, encoded);
    }
}
