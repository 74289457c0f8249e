//! What a run shows of itself while it runs: metrics and health.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};
use reschema_kafka::TopicPartition;

use super::tally::Tally;

/// A server counts as away for this long after the last sign of it.
const OUTAGE_MEMORY: Duration = Duration::from_secs(8);
/// A worker that has not turned its loop for this long has also lost its place in the group.
const STUCK_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trouble {
    Kafka,
    Registry,
    Schema,
    Record,
    Gap,
    Delivery,
}

impl Trouble {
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
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_running: bool,
    last_outage: Option<Instant>,
    /// By worker.
    last_turns: BTreeMap<usize, Instant>,
    paused: BTreeMap<String, String>,
    /// Those that have a lag.
    partitions: BTreeSet<TopicPartition>,
}

pub struct Health {
    /// False only if a restart would help.
    pub is_alive: bool,
    /// Whether the job has started, is not stopping, and reaches its servers.
    pub is_ready: bool,
    /// Topics, each with the first reason.
    pub paused: BTreeMap<String, String>,
}

impl Default for Monitor {
    fn default() -> Self {
        fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<T>) -> T {
            metric
                .and_then(|it| registry.register(Box::new(it.clone())).map(|()| it))
                .expect("the names are legal and distinct")
        }
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let gauge = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let errors = counter("reschema_errors_total", "Failures, by kind.", &["kind"]);
        Trouble::LABELS.iter().for_each(|kind| errors.with_label_values(&[kind]).reset());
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
                "1 while a topic is paused for its schema or its target.",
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
    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    pub fn health(&self) -> Health {
        let state = self.state();
        Health {
            is_alive: state.last_turns.values().all(|it| it.elapsed() < STUCK_AFTER),
            is_ready: state.is_running && state.last_outage.is_none_or(|it| it.elapsed() > OUTAGE_MEMORY),
            paused: state.paused.clone(),
        }
    }

    pub(super) fn count(&self, topic: &str, tally: &Tally) {
        tally
            .outcomes()
            .iter()
            .for_each(|(outcome, count)| self.records.with_label_values(&[topic, outcome]).inc_by(*count));
        self.bytes.with_label_values(&[topic, "read"]).inc_by(tally.bytes_read);
        self.bytes.with_label_values(&[topic, "written"]).inc_by(tally.bytes_written);
    }

    pub(super) fn note(&self, trouble: Trouble) {
        self.errors.with_label_values(&[Trouble::LABELS[trouble as usize]]).inc();
        if matches!(trouble, Trouble::Kafka | Trouble::Registry) {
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

    /// Removes the series of a topic that has been deleted. Removing one that was never set is no fault.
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

    pub(super) fn turn(&self, worker: usize) {
        self.state().last_turns.insert(worker, Instant::now());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
