//! Logs transient errors, such as those of a broker that restarts. The client retries after them.

use std::time::{Duration, Instant};

/// An outage gets no warning until it has lasted this long. A change of leader or a reconnection takes less.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// Errors that are further apart than this belong to separate outages.
const OUTAGE_GAP: Duration = Duration::from_secs(45);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct OutageLog {
    /// Whether a lasting outage is logged as a warning. Otherwise all errors are logged at the debug level.
    pub warns: bool,
    outage: Option<Outage>,
    warned_at: Option<Instant>,
}

struct Outage {
    began: Instant,
    last_error: Instant,
    reason: String,
}

impl OutageLog {
    pub fn note(&mut self, reason: String) {
        let now = Instant::now();
        let ongoing = self.outage.take().filter(|outage| now - outage.last_error < OUTAGE_GAP);
        let began = ongoing.map_or(now, |outage| outage.began);
        if self.warns && now - began > QUIET_TIME && self.warned_at.is_none_or(|time| now - time > WARNING_INTERVAL) {
            self.warned_at = Some(now);
            tracing::warn!("Kafka: {reason}");
        } else {
            tracing::debug!("Kafka: {reason}");
        }
        self.outage = Some(Outage { began, last_error: now, reason });
    }

    pub fn last_reason(&self) -> Option<&str> {
        self.outage.as_ref().map(|outage| outage.reason.as_str())
    }
}
