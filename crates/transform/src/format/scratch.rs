//! Buffers for values on their way from one form to another. They are reused, so that no record allocates.

use std::cell::RefCell;

/// A larger buffer is freed, so that one huge record does not hold its memory for good.
const MAX_KEPT_BYTES: usize = 1 << 20;

thread_local! {
    static FREE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Lends an empty buffer to `work`, which may borrow more.
pub(crate) fn with_scratch<R>(work: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    let mut buffer = FREE.with_borrow_mut(Vec::pop).unwrap_or_default();
    buffer.clear();
    let result = work(&mut buffer);
    if buffer.capacity() <= MAX_KEPT_BYTES {
        FREE.with_borrow_mut(|free| free.push(buffer));
    }
    result
}
