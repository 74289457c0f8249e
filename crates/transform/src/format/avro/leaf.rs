//! The types that hold no other value.

use super::varint::{read_long, skip_long};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leaf {
    Boolean,
    Int,
    Long,
    Bytes,
    Fixed(usize),
    Enum(usize),
}

/// Null, or any other type of no width.
pub(super) const NOTHING: Leaf = Leaf::Fixed(0);

impl Leaf {
    /// The position after the value at `at`; `None` if it is malformed.
    #[inline(never)]
    pub fn skip(self, input: &[u8], at: usize) -> Option<usize> {
        let within = |end: usize| (end <= input.len()).then_some(end);
        match self {
            Self::Long => skip_long(input, at),
            Self::Bytes => {
                read_long(input, at).and_then(|(length, at)| within(at.checked_add(length.try_into().ok()?)?))
            }
            Self::Int => read_long(input, at)
                .filter(|(value, end)| i32::try_from(*value).is_ok() && end - at <= 5)
                .map(|(_, end)| end),
            Self::Boolean => (*input.get(at)? <= 1).then_some(at + 1),
            Self::Fixed(size) => within(at + size),
            Self::Enum(symbols) => read_index(symbols, input, at).map(|(_, end)| end),
        }
    }

    /// What is wrong where [`skip`](Self::skip) fails.
    pub fn why_malformed(self) -> &'static str {
        match self {
            Self::Boolean => "a boolean is missing, or neither 0 nor 1",
            Self::Int => "an int is cut short or over 32 bits",
            Self::Long => "a long is cut short or over 64 bits",
            Self::Bytes => "a length is negative or runs past the end",
            Self::Fixed(_) => "the data ends too soon",
            Self::Enum(_) => "an enum index is missing or names no symbol",
        }
    }
}

/// An index below `count`, and the position after it.
#[inline(always)]
pub(super) fn read_index(count: usize, input: &[u8], at: usize) -> Option<(usize, usize)> {
    let (index, end) = read_long(input, at)?;
    usize::try_from(index).ok().filter(|index| *index < count).map(|index| (index, end))
}
