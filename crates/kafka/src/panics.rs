//! The `rdkafka` crate panics on a header name or commit metadata that is not UTF-8. Only those panics are caught.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// For a panic hook: whether the panic under way will be caught and reported as an error.
pub fn is_caught_panic() -> bool {
    IS_CATCHING.get()
}

/// Calls `read`, and returns `None` if it panics.
#[inline]
pub(crate) fn catch_panic<T>(read: impl FnOnce() -> T) -> Option<T> {
    IS_CATCHING.set(true);
    let result = catch_unwind(AssertUnwindSafe(read));
    IS_CATCHING.set(false);
    result.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_panic_inside_the_read_counts_as_caught() {
        assert_eq!(catch_panic(is_caught_panic), Some(true));
        assert_eq!(catch_panic(|| panic!("not UTF-8")), None::<()>);
        assert!(!is_caught_panic());
    }
}
