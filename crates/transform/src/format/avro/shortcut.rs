//! The quick way past fields of the usual types: one loop, which makes no call for a nested record or a union with null.
//!
//! It only ever accepts. Where it gives up, the scanner goes through the same fields again, and says what is wrong.

use std::num::NonZeroU8;

use super::leaf::{Leaf, NOTHING};
use super::varint::skip_long;
use crate::format::marks::{Mark, SPARE};

/// Gets past neighbouring fields, and sets the same marks as the scanner would.
#[derive(Clone, Default)]
pub(super) struct Shortcut {
    steps: Vec<Step>,
    /// How many levels of the limit on depth the fields can take.
    pub depth: usize,
}

#[derive(Clone, Copy)]
struct Step {
    optional: Option<Optional>,
    leaf: Leaf,
    /// The usual leaves are told by these plain tests. A `match` on all leaves compiles to an indirect jump, which
    /// under a hypervisor can cost more than the field.
    is_sized: bool,
    /// For an int or a long, the most bytes at which it cannot be out of range.
    safe_number_bytes: Option<NonZeroU8>,
    end: Mark,
}

/// A union of null and one other type.
#[derive(Clone, Copy)]
struct Optional {
    /// The byte that selects null.
    null: u8,
    /// How many later steps belong to the other type.
    inner_steps: u8,
    /// The marks of the branch and of its payload, if the union is opened.
    opened: Option<[Mark; 2]>,
}

impl Shortcut {
    /// A larger record gains little by being copied into the one around it, and a schema may use it many times.
    const MAX_NESTED_STEPS: usize = 32;

    pub fn of_leaf(leaf: Leaf, end: Mark) -> Self {
        Self { steps: vec![Step::new(leaf, end)], depth: 0 }
    }

    /// For a field that holds a record, if `self` is for all of that record's fields.
    pub fn nested(&self, end: Mark) -> Option<Self> {
        if self.steps.len() > Self::MAX_NESTED_STEPS {
            return None;
        }
        // Where the fields have no marks, each sets that of the record's end, and the last one counts.
        let steps = self.steps.iter().map(|step| if step.end == SPARE { Step { end, ..*step } } else { *step });
        Some(Self { steps: steps.collect(), depth: self.depth + 1 })
    }

    /// For a union of null and the type that `self` is for.
    pub fn or_null(mut self, null_index: u8, opened: Option<[Mark; 2]>, end: Mark) -> Option<Self> {
        // The union's index shares the step of a single value, unless that has an index of its own.
        if !matches!(self.steps[..], [Step { optional: None, .. }]) {
            self.steps.insert(0, Step::new(NOTHING, end));
        }
        let inner_steps = u8::try_from(self.steps.len() - 1).ok()?;
        self.steps[0].optional = Some(Optional { null: null_index * 2, inner_steps, opened });
        Some(self)
    }

    pub fn append(&mut self, next: Self) {
        self.steps.extend(next.steps);
        self.depth = self.depth.max(next.depth);
    }

    /// The position after the fields. `None` for a fault, and for a union's index that is longer than it need be.
    #[inline(never)]
    pub fn skip(&self, input: &[u8], mut at: usize, marks: &mut [usize]) -> Option<usize> {
        let mut steps = self.steps.as_slice();
        while let Some(step) = steps.split_off_first() {
            if let Some(optional) = &step.optional {
                let index_byte = *input.get(at)?;
                at += 1;
                if let Some([taken, payload]) = optional.opened {
                    *marks.get_mut(taken as usize)? = usize::from(index_byte / 2);
                    *marks.get_mut(payload as usize)? = at;
                }
                if index_byte == optional.null {
                    *marks.get_mut(step.end as usize)? = at;
                    steps = steps.get(optional.inner_steps.into()..)?;
                    continue;
                }
                if index_byte ^ optional.null != 2 {
                    return None;
                }
            }
            at = step.skip_leaf(input, at)?;
            *marks.get_mut(step.end as usize)? = at;
        }
        Some(at)
    }
}

impl Step {
    fn new(leaf: Leaf, end: Mark) -> Self {
        let safe_number_bytes = match leaf {
            Leaf::Int => NonZeroU8::new(4),
            Leaf::Long => NonZeroU8::new(9),
            _ => None,
        };
        Self { optional: None, leaf, is_sized: leaf == Leaf::Bytes, safe_number_bytes, end }
    }

    #[inline(always)]
    fn skip_leaf(&self, input: &[u8], at: usize) -> Option<usize> {
        if self.is_sized {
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
