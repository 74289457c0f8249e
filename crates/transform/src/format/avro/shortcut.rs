//! The fast path for skipping fields of the usual types: one loop, which makes no call for a nested record or a union
//! with null.
//!
//! It never reports an error. Where it gives up, the scanner goes through the same fields one by one, and either
//! accepts them or says what is wrong.

use std::num::NonZeroU8;

use super::leaf::{Leaf, NOTHING};
use super::varint::skip_long;
use crate::format::marks::{Mark, SPARE};

/// Gets past neighbouring fields, and sets the same marks as the scanner would.
#[derive(Clone, Default)]
pub(super) struct Shortcut {
    hops: Vec<Hop>,
    /// How deep records nest in the fields.
    pub depth: usize,
}

/// Gets past one leaf, or into an optional record.
#[derive(Clone, Copy)]
struct Hop {
    optional: Option<Optional>,
    leaf: Leaf,
    /// The usual leaves are recognised by plain tests of this field and the next. A `match` on all leaves compiles to
    /// an indirect jump, which under a hypervisor can cost more than skipping the field.
    has_length: bool,
    /// For an int or a long, the longest encoding that cannot be out of range.
    safe_number_bytes: Option<NonZeroU8>,
    end: Mark,
}

/// A union of null and one other type.
#[derive(Clone, Copy)]
struct Optional {
    /// The byte that selects null.
    null: u8,
    /// How many later hops belong to the other type.
    inner_hops: u8,
    /// The marks of the branch and of its payload, if the union is opened.
    opened: Option<[Mark; 2]>,
}

impl Shortcut {
    /// A larger record gains little by being copied into the one around it.
    const MAX_NESTED_HOPS: usize = 32;

    pub fn of_leaf(leaf: Leaf, end: Mark) -> Self {
        Self { hops: vec![Hop::new(leaf, end)], depth: 0 }
    }

    /// The shortcut for a field that holds a record, where `self` skips all fields of that record.
    pub fn nested(&self, end: Mark) -> Option<Self> {
        if self.hops.len() > Self::MAX_NESTED_HOPS {
            return None;
        }
        // Each field without a mark of its own sets the record's end mark. The last field leaves the right value there.
        let hops = self.hops.iter().map(|hop| if hop.end == SPARE { Hop { end, ..*hop } } else { *hop });
        Some(Self { hops: hops.collect(), depth: self.depth + 1 })
    }

    /// The shortcut for a union of null and the type that `self` skips.
    pub fn or_null(mut self, null_index: u8, opened: Option<[Mark; 2]>, end: Mark) -> Option<Self> {
        // The union's index shares the hop of a single value, unless that has an index of its own.
        if !matches!(self.hops[..], [Hop { optional: None, .. }]) {
            self.hops.insert(0, Hop::new(NOTHING, end));
        }
        let inner_hops = u8::try_from(self.hops.len() - 1).ok()?;
        self.hops[0].optional = Some(Optional { null: null_index * 2, inner_hops, opened });
        Some(self)
    }

    pub fn hop_count(&self) -> usize {
        self.hops.len()
    }

    pub fn append(&mut self, next: Self) {
        self.hops.extend(next.hops);
        self.depth = self.depth.max(next.depth);
    }

    /// The position after the fields. `None` if the data is malformed, or if a union's index takes more than one byte.
    #[inline(never)]
    pub fn skip(&self, input: &[u8], mut at: usize, marks: &mut [usize]) -> Option<usize> {
        let mut hops = self.hops.as_slice();
        while let Some(hop) = hops.split_off_first() {
            if let Some(optional) = &hop.optional {
                let index_byte = *input.get(at)?;
                at += 1;
                if let Some([taken, payload]) = optional.opened {
                    *marks.get_mut(taken as usize)? = usize::from(index_byte / 2);
                    *marks.get_mut(payload as usize)? = at;
                }
                if index_byte == optional.null {
                    *marks.get_mut(hop.end as usize)? = at;
                    hops = hops.get(optional.inner_hops.into()..)?;
                    continue;
                }
                if index_byte ^ optional.null != 2 {
                    return None;
                }
            }
            at = hop.skip_leaf(input, at)?;
            *marks.get_mut(hop.end as usize)? = at;
        }
        Some(at)
    }
}

impl Hop {
    fn new(leaf: Leaf, end: Mark) -> Self {
        let safe_number_bytes = match leaf {
            Leaf::Int => NonZeroU8::new(4),
            Leaf::Long => NonZeroU8::new(9),
            _ => None,
        };
        Self { optional: None, leaf, has_length: leaf == Leaf::Bytes, safe_number_bytes, end }
    }

    #[inline(always)]
    fn skip_leaf(&self, input: &[u8], at: usize) -> Option<usize> {
        if self.has_length {
            let length = *input.get(at)?;
            if length & 0x81 == 0 {
                let end = at + 1 + usize::from(length / 2);
                return (end <= input.len()).then_some(end);
            }
        } else if let Some(most) = self.safe_number_bytes {
            let end = skip_long(input, at)?;
            if end - at <= most.get().into() {
                return Some(end);
            }
        } else if let Leaf::Fixed(size) = self.leaf {
            return (size <= input.len() - at).then_some(at + size);
        }
        self.leaf.skip(input, at)
    }
}
