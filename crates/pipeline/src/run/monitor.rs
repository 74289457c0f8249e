//! The metrics and the health of a running job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};
use reschema_kafka::TopicPartition;

use super::tally::Tally;

/// A server counts as unavailable for this long after its last failure.
const OUTAGE_MEMORY: Duration = Duration::from_secs(8);
/// A worker counts as stuck if its loop has not run for this long. By then it has also lost its place in the group.
const STUCK_AFTER: Duration = Duration::from_secs(300);

/// The `kind` label of `reschema_errors_total`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FailureKind {
    Kafka,
    Registry,
    Schema,
    Record,
    Gap,
    Delivery,
}

impl FailureKind {
    /// In the order of the variants.
    const LABELS: [&str; 6] = ["kafka", "registry", "schema", "record", "gap", "delivery"];
}

pub struct Monitor {
    registry: Registry,
    records: IntCounterVec,
    bytes: IntCounterVec,
    errors: IntCounterVec,
    lag: IntGaugeVec,
    paused: IntGaugeVec,
    registrations: IntCounter,
    state: Mutex<HealthState>,
}

#[derive(Default)]
struct HealthState {
    is_running: bool,
    last_outage: Option<Instant>,
    /// When each worker's loop last ran.
    last_alive: BTreeMap<usize, Instant>,
    paused: BTreeMap<String, String>,
    /// The partitions that the lag metric has a series for.
    partitions: BTreeSet<TopicPartition>,
}

pub struct Health {
    /// False only if a restart would help.
    pub is_alive: bool,
    /// Whether the job has started, is not stopping, and reaches its servers.
    pub is_ready: bool,
    /// The paused topics, each with the first reason for its pause.
    pub paused: BTreeMap<String, String>,
}

impl Default for Monitor {
    fn default() -> Self {
        fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<T>) -> T {
            metric
                .and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
                .expect("the names are legal and distinct")
        }
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let gauge = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let errors = counter("reschema_errors_total", "Failures, by kind.", &["kind"]);
        for kind in FailureKind::LABELS {
            errors.with_label_values(&[kind]).reset();
        }
        Self {
            records: counter(
                "reschema_records_total",
                "Records of a source topic, by what became of them.",
                &["topic", "outcome"],
            ),
            bytes: counter("reschema_bytes_total", "Bytes of keys and values, uncompressed.", &["topic", "direction"]),
            lag: gauge(
                "reschema_lag",
                "Offsets between the group's commit and the end of a partition.",
                &["topic", "partition"],
            ),
            paused: gauge(
                "reschema_topic_paused",
                "1 while a topic is paused because of a schema, a target or a bad record.",
                &["topic"],
            ),
            registrations: add(
                &registry,
                IntCounter::new("reschema_registrations_total", "Schemas registered in the target."),
            ),
            errors,
            registry,
            state: Mutex::default(),
        }
    }
}

impl Monitor {
    /// All metrics, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    pub fn health(&self) -> Health {
        let state = self.state();
        Health {
            is_alive: state.last_alive.values().all(|time| time.elapsed() < STUCK_AFTER),
            is_ready: state.is_running && state.last_outage.is_none_or(|time| time.elapsed() > OUTAGE_MEMORY),
            paused: state.paused.clone(),
        }
    }

    pub(super) fn count(&self, topic: &str, tally: &Tally) {
        for (outcome, count) in tally.outcomes() {
            self.records.with_label_values(&[topic, outcome]).inc_by(count);
        }
        self.bytes.with_label_values(&[topic, "read"]).inc_by(tally.bytes_read);
        self.bytes.with_label_values(&[topic, "written"]).inc_by(tally.bytes_written);
    }

    pub(super) fn note(&self, kind: FailureKind) {
        self.errors.with_label_values(&[FailureKind::LABELS[kind as usize]]).inc();
        if matches!(kind, FailureKind::Kafka | FailureKind::Registry) {
            self.state().last_outage = Some(Instant::now());
        }
    }

    pub(super) fn set_paused(&self, topic: &str, reason: Option<String>) {
        self.paused.with_label_values(&[topic]).set(reason.is_some().into());
        match reason {
            Some(reason) => self.state().paused.insert(topic.to_owned(), reason),
            None => self.state().paused.remove(topic),
        };
    }

    /// Replaces all lags, so that partitions which are gone have none.
    pub(super) fn set_lags(&self, lags: Vec<(&TopicPartition, i64)>) {
        let mut state = self.state();
        let measured = lags.iter().map(|(partition, _)| (*partition).clone()).collect();
        for gone in std::mem::replace(&mut state.partitions, measured).difference(&state.partitions) {
            self.lag.remove_label_values(&[&*gone.topic, &gone.partition.to_string()]).ok();
        }
        for (TopicPartition { topic, partition }, lag) in lags {
            self.lag.with_label_values(&[&**topic, &partition.to_string()]).set(lag);
        }
    }

    /// Removes the series of a topic that has been deleted. Some may never have been set, so errors are ignored.
    pub(super) fn forget(&self, topic: &str) {
        for (outcome, _) in Tally::default().outcomes() {
            self.records.remove_label_values(&[topic, outcome]).ok();
        }
        for direction in ["read", "written"] {
            self.bytes.remove_label_values(&[topic, direction]).ok();
        }
        self.paused.remove_label_values(&[topic]).ok();
        self.state().paused.remove(topic);
    }

    pub(super) fn set_running(&self, is_running: bool) {
        self.state().is_running = is_running;
    }

    pub(super) fn set_registrations(&self, registrations: u64) {
        self.registrations.inc_by(registrations - self.registrations.get());
    }

    pub(super) fn note_worker_alive(&self, worker: usize) {
        self.state().last_alive.insert(worker, Instant::now());
    }

    fn state(&self) -> MutexGuard<'_, HealthState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
