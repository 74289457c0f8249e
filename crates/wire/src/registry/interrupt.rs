//! Ends a client's calls and waits from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::error::RegistryError;

/// How often a wait checks whether it has been interrupted.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A flag that all its clones share. Once raised, it stays raised.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Fails if the flag has been raised.
    pub fn check(&self, url: &str) -> Result<(), RegistryError> {
        if self.is_raised() { Err(interrupted(url)) } else { Ok(()) }
    }

    /// Sleeps for `duration`, or until the flag is raised.
    pub(super) fn sleep(&self, duration: Duration) {
        let start = Instant::now();
        while !self.is_raised()
            && let Some(left) = duration.checked_sub(start.elapsed())
        {
            std::thread::sleep(left.min(POLL_INTERVAL));
        }
    }
}

/// The error is transient, so that no caller blames a record or a schema for it.
pub(super) fn interrupted(url: &str) -> RegistryError {
    let reason = "the call was interrupted, as the job is stopping".to_owned();
    RegistryError::Unavailable { url: url.to_owned(), status: None, reason }
}
