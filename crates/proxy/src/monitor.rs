//! What the proxy shows of itself while it runs: metrics and health.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

/// The registry counts as away for this long after the last sign of it.
const OUTAGE_MEMORY: Duration = Duration::from_secs(8);
/// The server's loop turns several times a second, so one that has not for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(60);

const CALL_SECONDS: [f64; 9] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0];

/// How a call has ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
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

impl Outcome {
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
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_serving: bool,
    last_turn: Option<Instant>,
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
            values.iter().for_each(|value| counter.with_label_values(&[value]).reset());
            counter
        };
        let outcomes = Outcome::ALL.map(Outcome::label);
        let durations = HistogramOpts::new("reschema_proxy_call_seconds", "The time that calls take.");
        Self {
            calls: counter("reschema_proxy_calls_total", "Calls, by how they ended.", "outcome", &outcomes),
            errors: counter("reschema_errors_total", "Failures, by kind.", "kind", &["registry", "schema"]),
            durations: add(&registry, Histogram::with_opts(durations.buckets(CALL_SECONDS.into()))),
            connections: add(&registry, IntGauge::new("reschema_proxy_connections", "Callers' open connections.")),
            registry,
            state: Mutex::default(),
        }
    }
}

impl Monitor {
    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    /// False only if a restart would help.
    pub fn is_alive(&self) -> bool {
        self.state().last_turn.is_none_or(|turn| turn.elapsed() < STUCK_AFTER)
    }

    /// Whether the proxy has started, is not stopping, and reaches the registry.
    pub fn is_ready(&self) -> bool {
        let state = self.state();
        state.is_serving && !state.has_outage()
    }

    pub(crate) fn count(&self, outcome: Outcome, duration: Duration) {
        self.calls.with_label_values(&[outcome.label()]).inc();
        self.durations.observe(duration.as_secs_f64());
        if outcome == Outcome::Refused {
            self.errors.with_label_values(&["schema"]).inc();
        }
    }

    /// Logs only the first failure of an outage, as every caller would add another.
    pub(crate) fn note_outage(&self, url: &str, reason: &str) {
        self.errors.with_label_values(&["registry"]).inc();
        let mut state = self.state();
        if !state.has_outage() {
            tracing::warn!("the schema registry at {url} is unavailable: {reason}");
        }
        state.last_outage = Some(Instant::now());
    }

    pub(crate) fn set_serving(&self, is_serving: bool) {
        self.state().is_serving = is_serving;
    }

    pub(crate) fn turn(&self) {
        self.state().last_turn = Some(Instant::now());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn has_outage(&self) -> bool {
        self.last_outage.is_some_and(|outage| outage.elapsed() < OUTAGE_MEMORY)
    }
}
