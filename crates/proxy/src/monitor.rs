//! What the proxy shows of itself while it runs: metrics and health.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

/// The registry counts as unavailable for this long after the last failure.
const OUTAGE_MEMORY: Duration = Duration::from_secs(8);
/// The server's loop gives a heartbeat several times a second, so it is stuck if it has given none for this long.
const STUCK_AFTER: Duration = Duration::from_secs(60);

const CALL_SECONDS: [f64; 9] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0];

/// How a call has ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallOutcome {
    /// The caller has the registry's own answer, whatever its status.
    Passed,
    Rewritten,
    /// The proxy would not rewrite the schema.
    Refused,
    /// The request was malformed, or past a limit.
    Rejected,
    /// The registry gave no usable answer.
    Unavailable,
}

impl CallOutcome {
    const ALL: [Self; 5] = [Self::Passed, Self::Rewritten, Self::Refused, Self::Rejected, Self::Unavailable];

    pub fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Rewritten => "rewritten",
            Self::Refused => "refused",
            Self::Rejected => "rejected",
            Self::Unavailable => "unavailable",
        }
    }
}

pub struct Monitor {
    registry: Registry,
    calls: IntCounterVec,
    errors: IntCounterVec,
    durations: Histogram,
    pub(crate) connections: IntGauge,
    health: Mutex<ProxyHealth>,
}

#[derive(Default)]
struct ProxyHealth {
    is_serving: bool,
    last_heartbeat: Option<Instant>,
    last_outage: Option<Instant>,
}

impl Default for Monitor {
    fn default() -> Self {
        fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<T>) -> T {
            let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
            registered.expect("the names are legal and distinct")
        }
        let registry = Registry::new();
        let counter = |name, help, label, values: &[&str]| {
            let counter = add(&registry, IntCounterVec::new(Opts::new(name, help), &[label]));
            // This makes each series appear with the value 0 before its first event.
            for value in values {
                counter.with_label_values(&[value]).reset();
            }
            counter
        };
        let outcomes = CallOutcome::ALL.map(CallOutcome::label);
        let durations = HistogramOpts::new("reschema_proxy_call_seconds", "The time that calls take.");
        Self {
            calls: counter("reschema_proxy_calls_total", "Calls, by how they ended.", "outcome", &outcomes),
            errors: counter("reschema_errors_total", "Failures, by kind.", "kind", &["registry", "schema"]),
            durations: add(&registry, Histogram::with_opts(durations.buckets(CALL_SECONDS.into()))),
            connections: add(&registry, IntGauge::new("reschema_proxy_connections", "Callers' open connections.")),
            registry,
            health: Mutex::default(),
        }
    }
}

impl Monitor {
    /// Returns the metrics in Prometheus's text format.
    pub fn metrics(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    /// Whether the server's loop still runs. An outage of the registry does not count, as a restart would not help.
    pub fn is_alive(&self) -> bool {
        self.health().last_heartbeat.is_none_or(|heartbeat| heartbeat.elapsed() < STUCK_AFTER)
    }

    /// Whether the proxy has started, is not stopping, and reaches the registry.
    pub fn is_ready(&self) -> bool {
        let health = self.health();
        health.is_serving && !health.has_outage()
    }

    pub(crate) fn count(&self, outcome: CallOutcome, duration: Duration) {
        self.calls.with_label_values(&[outcome.label()]).inc();
        self.durations.observe(duration.as_secs_f64());
        if outcome == CallOutcome::Refused {
            self.errors.with_label_values(&["schema"]).inc();
        }
    }

    /// Logs only the first failure of an outage, as every caller would add another.
    pub(crate) fn note_outage(&self, url: &str, reason: &str) {
        self.errors.with_label_values(&["registry"]).inc();
        let mut health = self.health();
        if !health.has_outage() {
            tracing::warn!("the schema registry at {url} is unavailable: {reason}");
        }
        health.last_outage = Some(Instant::now());
    }

    pub(crate) fn set_serving(&self, is_serving: bool) {
        self.health().is_serving = is_serving;
    }

    pub(crate) fn note_heartbeat(&self) {
        self.health().last_heartbeat = Some(Instant::now());
    }

    fn health(&self) -> MutexGuard<'_, ProxyHealth> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProxyHealth {
    fn has_outage(&self) -> bool {
        self.last_outage.is_some_and(|outage| outage.elapsed() < OUTAGE_MEMORY)
    }
}
