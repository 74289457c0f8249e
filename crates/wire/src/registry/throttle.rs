//! Slows down all calls to a registry that has answered 429. Rate limiters such as `governor` need the rate beforehand,
//! whereas this adapts the number of concurrent calls to the registry's answers.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::interrupt::{Interrupt, POLL_INTERVAL};
use crate::lock::lock;

/// After this many calls without a 429, the limit on concurrent calls rises by one.
const CALLS_PER_STEP: usize = 100;

#[derive(Default)]
pub(super) struct Throttle {
    state: Mutex<ThrottleState>,
    changed: Condvar,
}

#[derive(Default)]
struct ThrottleState {
    under_way: usize,
    /// The most calls that may be under way. There is no limit before the first 429.
    limit: Option<usize>,
    paused_until: Option<Instant>,
    calls_since_step: usize,
}

/// The right to make one call.
pub(super) struct Permit<'a>(&'a Throttle);

impl ThrottleState {
    fn pause_left(&self) -> Duration {
        self.paused_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }
}

impl Throttle {
    /// Waits until a call may be made. Returns `None` if the wait is interrupted.
    pub fn acquire(&self, interrupt: &Interrupt) -> Option<Permit<'_>> {
        let mut state = lock(&self.state);
        while !interrupt.is_raised() {
            if state.pause_left().is_zero() && state.limit.is_none_or(|limit| state.under_way < limit) {
                state.under_way += 1;
                return Some(Permit(self));
            }
            state = self.changed.wait_timeout(state, POLL_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }
}

impl Permit<'_> {
    /// Pauses all calls, and halves the number of concurrent calls that are allowed afterwards.
    pub fn slow_down(&self, pause: Duration) {
        let mut state = lock(&self.0.state);
        // The calls that were under way together get their 429 together, and count as one.
        if state.pause_left().is_zero() {
            state.limit = Some((state.under_way / 2).max(1));
        }
        state.paused_until = state.paused_until.max(Some(Instant::now() + pause));
        state.calls_since_step = 0;
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.under_way -= 1;
        state.calls_since_step += 1;
        if state.calls_since_step >= CALLS_PER_STEP {
            state.calls_since_step = 0;
            state.limit = state.limit.map(|limit| limit + 1);
        }
        self.0.changed.notify_all();
    }
}
