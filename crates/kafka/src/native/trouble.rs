//! Faults that pass by themselves, such as a broker that restarts. They are only logged.

use std::time::{Duration, Instant};

/// A new leader or a new connection takes less, and is no news.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// Faults that are further apart do not belong to one outage.
const OUTAGE_GAP: Duration = Duration::from_secs(45);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct TroubleLog {
    pub warns: bool,
    outage: Option<Outage>,
    warned_at: Option<Instant>,
}

struct Outage {
    began: Instant,
    last_fault: Instant,
    reason: String,
}

impl TroubleLog {
    pub fn note(&mut self, reason: String) {
        let now = Instant::now();
        let ongoing = self.outage.take().filter(|outage| now - outage.last_fault < OUTAGE_GAP);
        let began = ongoing.map_or(now, |outage| outage.began);
        if self.warns && now - began > QUIET_TIME && self.warned_at.is_none_or(|at| now - at > WARNING_INTERVAL) {
            self.warned_at = Some(now);
            tracing::warn!("Kafka: {reason}");
        } else {
            tracing::debug!("Kafka: {reason}");
        }
        self.outage = Some(Outage { began, last_fault: now, reason });
    }

    pub fn last_reason(&self) -> Option<&str> {
        self.outage.as_ref().map(|outage| outage.reason.as_str())
    }
}
