//! Makes calls to a registry in parallel, with a bound on their number. The threads wait for I/O, so there are more of
//! them than cores, and a pool for computation such as rayon's would not fit.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

const CONCURRENCY: usize = 32;

/// Applies `work` to each item, and returns the results in the order of the items. After the first error no new item is
/// started.
pub fn parallel_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let next = AtomicUsize::new(0);
    let failed = AtomicBool::new(false);
    let drain = || {
        let mut results = Vec::new();
        loop {
            let at = next.fetch_add(1, Relaxed);
            if at >= items.len() || failed.load(Relaxed) {
                return results;
            }
            let result = work(&items[at]);
            if result.is_err() {
                failed.store(true, Relaxed);
            }
            results.push((at, result));
        }
    };
    let mut results = thread::scope(|scope| {
        let helpers: Vec<_> = (1..items.len().min(CONCURRENCY)).map(|_| scope.spawn(drain)).collect();
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
