//! Enforces `max.records.per.second` and `max.bytes.per.second`, for all workers of one instance together.
//!
//! The size of a poll is known only afterwards, so no tokens can be taken in advance. Instead each poll is paid for
//! with the time that its records would take at the limit, and nothing more is read until that time has passed.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reschema_kafka::PollLimit;

/// One round of polls, one by each worker, reads a second's allowance divided by this.
const POLLS_PER_SECOND: u64 = 20;
/// Up to this much idle time is credited, which makes up for threads that wake late.
const CREDIT: Duration = Duration::from_millis(50);

/// The limits for each second. `None` means no limit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rates {
    pub records: Option<u64>,
    /// Counts the uncompressed keys and values of the source.
    pub bytes: Option<u64>,
}

pub(crate) struct RateLimiter {
    rates: Rates,
    paid_until: Mutex<Instant>,
}

impl Rates {
    pub fn poll_limit(self, workers: usize) -> PollLimit {
        let share = |rate: Option<u64>, most: usize| {
            rate.map_or(most, |rate| (rate / POLLS_PER_SECOND / workers as u64).clamp(1, most as u64) as usize)
        };
        let PollLimit { records, bytes } = PollLimit::DEFAULT;
        PollLimit { records: share(self.records, records), bytes: share(self.bytes, bytes) }
    }

    /// The time that these records take under the stricter limit.
    fn cost(self, records: u64, bytes: u64) -> Duration {
        let seconds = |amount: u64, rate: Option<u64>| rate.map_or(0.0, |rate| amount as f64 / rate as f64);
        Duration::from_secs_f64(seconds(records, self.records).max(seconds(bytes, self.bytes)))
    }

    fn is_unlimited(self) -> bool {
        self.records.is_none() && self.bytes.is_none()
    }
}

impl RateLimiter {
    pub fn new(rates: Rates) -> Self {
        Self { rates, paid_until: Mutex::new(Instant::now()) }
    }

    pub fn pay(&self, records: u64, bytes: u64) {
        if !self.rates.is_unlimited() {
            self.pay_at(Instant::now(), records, bytes);
        }
    }

    /// How long it is until more may be read.
    pub fn wait(&self) -> Duration {
        if self.rates.is_unlimited() { Duration::ZERO } else { self.wait_at(Instant::now()) }
    }

    fn pay_at(&self, now: Instant, records: u64, bytes: u64) {
        let mut paid_until = self.paid_until();
        *paid_until = paid_until.max(now.checked_sub(CREDIT).unwrap_or(now)) + self.rates.cost(records, bytes);
    }

    fn wait_at(&self, now: Instant) -> Duration {
        self.paid_until().saturating_duration_since(now)
    }

    fn paid_until(&self) -> MutexGuard<'_, Instant> {
        self.paid_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stricter_limit_counts_and_idle_time_is_not_saved_up() {
        let throttle = RateLimiter::new(Rates { records: Some(100), bytes: Some(1000) });
        let later = Instant::now() + Duration::from_secs(60);
        throttle.pay_at(later, 200, 500);
        assert_eq!(throttle.wait_at(later), Duration::from_secs(2) - CREDIT);
        throttle.pay_at(later, 1, 3000);
        assert_eq!(throttle.wait_at(later), Duration::from_secs(5) - CREDIT);
    }

    #[test]
    fn a_poll_takes_a_small_share_and_at_least_one_record() {
        let limit = |records, bytes| Rates { records, bytes }.poll_limit(2);
        assert_eq!(limit(None, Some(u64::MAX)), PollLimit::DEFAULT);
        assert_eq!(limit(Some(1), Some(4000)), PollLimit { records: 1, bytes: 100 });
    }
}
