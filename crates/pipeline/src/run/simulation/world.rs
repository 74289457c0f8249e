//! The run of one seed: first a period of faults while records arrive, then a calm period in which the job must catch
//! up.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use reschema_kafka::{ClientSettings, OwnedRecord, TopicPartition};

use super::checker::{self, Checker};
use super::clusters::MemoryClusters;
use super::instance::{Instance, Mailbox, RecordScript, TARGET, TARGET_PARTITIONS};
use crate::run::state::{Event, WorkerConfig};
use crate::run::worker::Worker;

const FAULTY_TIME: Duration = Duration::from_secs(20);
/// Longer than all timeouts added up. A job that has not caught up by then is stuck.
const CALM_LIMIT: Duration = Duration::from_secs(200);
const TOPICS: [&str; 2] = ["a", "b"];
const MAX_INSTANCES: usize = 3;

pub(super) struct World {
    clusters: MemoryClusters,
    rng: Rng,
    config: WorkerConfig,
    sources: Vec<TopicPartition>,
    /// The second topic joins the subscription at some time, as one that matches `topics.regex` does.
    topic_count: usize,
    hosts: Vec<SimulatedHost>,
    next_host: usize,
    checker: Checker,
    faults: BTreeMap<&'static str, u64>,
}

struct SimulatedHost {
    number: usize,
    worker: Worker<Instance>,
    mailbox: Rc<RefCell<Mailbox>>,
    stalled_until: Duration,
    is_stopping: bool,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let clusters =
            if rng.u8(..3) == 0 { MemoryClusters::two(seed, rng.i32(1..=4)) } else { MemoryClusters::one(seed) };
        let mut sources = Vec::new();
        for topic in TOPICS {
            sources.extend((0..rng.i32(1..=2)).map(|partition| TopicPartition::new(topic, partition)));
        }
        for partition in &sources {
            clusters.source.create_partition(partition.clone());
        }
        for partition in 0..TARGET_PARTITIONS {
            clusters.target.create_partition(TopicPartition::new(TARGET, partition));
        }
        for kafka in clusters.each() {
            kafka.set_fault_rate([0.0, 0.01, 0.03, 0.1][rng.usize(..4)]);
        }

        let settings = ClientSettings::for_servers("memory");
        let config = WorkerConfig {
            is_transactional: clusters.store.is_some() || rng.bool(),
            writes_positions: clusters.store.is_some(),
            commit_interval: Duration::from_millis([100, 500, 2000][rng.usize(..3)]),
            skips_gaps: false,
            ends: None,
            source: settings.clone(),
            target: settings,
        };
        let checker = Checker::new(&sources);
        let mut faults = BTreeMap::new();
        if clusters.store.is_some() {
            faults.insert("two clusters", 1);
        }
        let mut world =
            Self { clusters, rng, config, sources, topic_count: 1, hosts: Vec::new(), next_host: 0, checker, faults };
        for _ in 0..world.rng.usize(..60) {
            world.produce();
        }
        if world.rng.u8(..5) == 0 {
            let ends =
                world.sources.iter().map(|source| (source.clone(), world.clusters.source.offset_range(source).end));
            world.config.ends = Some(Arc::new(ends.collect()));
        }
        world
    }

    pub fn run(&mut self) -> Result<(), String> {
        while self.clusters.now() < FAULTY_TIME {
            if self.rng.u8(..3) == 0 {
                self.produce();
            }
            self.disturb();
            self.step()?;
        }

        for kafka in self.clusters.each() {
            kafka.set_fault_rate(0.0);
        }
        self.subscribe_to_all();
        for host in &self.hosts {
            host.mailbox.borrow_mut().is_registry_faulty = false;
        }
        while !self.has_caught_up() {
            if self.clusters.now() > FAULTY_TIME + CALM_LIMIT {
                return Err(format!("the job is stuck at {:?}", self.clusters.positions()));
            }
            self.step()?;
        }

        for host in &mut self.hosts {
            host.stop();
        }
        while !self.hosts.is_empty() {
            if self.clusters.now() > FAULTY_TIME + 2 * CALM_LIMIT {
                return Err("an instance does not stop".to_owned());
            }
            self.step_hosts()?;
        }
        self.checker.check(&self.clusters, self.config.is_transactional)
    }

    pub fn faults(&self) -> BTreeMap<&'static str, u64> {
        let mut faults = self.faults.clone();
        for (fault, count) in self.clusters.each().flat_map(|kafka| kafka.faults()) {
            *faults.entry(fault).or_default() += count;
        }
        faults
    }

    pub fn targets(&self) -> Vec<Vec<OwnedRecord>> {
        checker::targets(&self.clusters.target)
    }

    /// Appends a record to a source. Under `until_end`, a record that comes after the start must not be copied.
    fn produce(&mut self) {
        let source = &self.sources[self.rng.usize(..self.sources.len())];
        let content = RecordScript {
            schema: (self.clusters.now().as_secs() / 6) as u8 + self.rng.u8(..2),
            target_partition: (self.rng.u8(..6) > 0).then(|| self.rng.u8(..TARGET_PARTITIONS as u8)),
        };
        let record = OwnedRecord { value: Some(content.to_bytes()), ..OwnedRecord::default() };
        match self.rng.u8(..10) {
            0 => self.clusters.source.append_aborted(source, record),
            1 => self.clusters.source.append_hole(source),
            _ => {
                let offset = self.clusters.source.append(source, record);
                if content.target_partition.is_some() && self.config.ends.is_none() {
                    self.checker.expected.entry(source.clone()).or_default().insert(offset);
                }
            }
        }
    }

    fn disturb(&mut self) {
        let index = self.rng.usize(..self.hosts.len().max(1));
        let has_room = self.hosts.len() < MAX_INSTANCES;
        let fault = match (self.rng.u16(..250), self.hosts.get_mut(index)) {
            (0..4, _) if has_room => return self.start_host(),
            (4..6, _) => return self.subscribe_to_all(),
            (6, Some(host)) => {
                for kafka in self.clusters.each() {
                    kafka.crash(host.number);
                }
                self.remove_host(index);
                "crash"
            }
            (7..9, Some(host)) => {
                host.stalled_until = self.clusters.now() + Duration::from_millis(self.rng.u64(..10_000));
                "stall"
            }
            (9, Some(host)) => {
                host.stop();
                "stop"
            }
            (10, Some(host)) => {
                let event = if self.rng.bool() { Event::ProducerOutdated } else { Event::TargetDeleted };
                host.mailbox.borrow_mut().events.push_back(event);
                "new session"
            }
            (11, _) if self.clusters.store.is_some() => {
                self.clusters.source.delete_commits();
                "copies of the positions deleted"
            }
            _ => return,
        };
        *self.faults.entry(fault).or_default() += 1;
    }

    fn subscribe_to_all(&mut self) {
        if std::mem::replace(&mut self.topic_count, TOPICS.len()) < TOPICS.len() {
            for host in &self.hosts {
                host.mailbox.borrow_mut().events.push_back(self.subscription());
            }
        }
    }

    fn subscription(&self) -> Event {
        let subscribed = self.sources.iter().filter(|source| TOPICS[..self.topic_count].contains(&&*source.topic));
        Event::Subscription(subscribed.map(|source| (source.topic.to_string(), source.partition + 1)).collect())
    }

    fn start_host(&mut self) {
        let mailbox = Mailbox {
            events: [self.subscription()].into(),
            is_registry_faulty: self.clusters.now() < FAULTY_TIME && self.rng.bool(),
            ..Mailbox::default()
        };
        let mailbox = Rc::new(RefCell::new(mailbox));
        let number = self.next_host;
        let instance = Instance::new(&self.clusters, number, self.config.is_transactional, &mailbox, self.rng.fork());
        let worker = Worker::new(self.config.clone(), instance);
        self.hosts.push(SimulatedHost { number, worker, mailbox, stalled_until: Duration::ZERO, is_stopping: false });
        self.next_host += 1;
    }

    fn remove_host(&mut self, index: usize) {
        let slow_answers = self.hosts.remove(index).mailbox.borrow().slow_answers;
        if slow_answers > 0 {
            *self.faults.entry("slow registry").or_default() += slow_answers;
        }
    }

    fn step(&mut self) -> Result<(), String> {
        if self.config.ends.is_some() && self.clusters.now() > FAULTY_TIME {
            // A run with `until_end` never retries a refused partition, so the user runs it again.
            for host in &mut self.hosts {
                if !host.mailbox.borrow().refused.is_empty() {
                    host.stop();
                }
            }
        }
        if self.hosts.is_empty() {
            self.start_host();
        }
        self.step_hosts()
    }

    /// A host may stall or crash between any two commands, as it does not always get through them in one turn.
    fn step_hosts(&mut self) -> Result<(), String> {
        let time = Duration::from_millis(self.rng.u64(20..180));
        for kafka in self.clusters.each() {
            kafka.advance(time);
        }
        for index in (0..self.hosts.len()).rev() {
            let host = &mut self.hosts[index];
            let is_stalled = host.stalled_until > self.clusters.now();
            for kafka in self.clusters.each() {
                kafka.set_frozen(host.number, is_stalled);
            }
            let mut waits_left = if is_stalled { 0 } else { 2 };
            while waits_left > 0 && self.rng.u8(..12) > 0 {
                host.worker.step();
                waits_left -= u8::from(std::mem::take(&mut host.mailbox.borrow_mut().is_waiting));
                self.checker.check_new_commits(&self.clusters, self.config.is_transactional)?;
            }
            // A stop may fail for a fault, and so may many sessions in a row. Nothing else ends an instance.
            let failure = host.mailbox.borrow().failure.clone();
            if let Some(failure) = failure.filter(|why| !why.contains("Nothing after the last acknowledged batch")) {
                return Err(format!("an instance failed: {failure}"));
            }
            if host.worker.is_finished() {
                self.remove_host(index);
            }
        }
        self.checker.check_new_commits(&self.clusters, self.config.is_transactional)
    }

    /// Whether the job has committed every record and shows no topic as paused. A service need not commit the offsets
    /// after the last record.
    fn has_caught_up(&self) -> bool {
        let positions = self.clusters.positions();
        let copies = self.clusters.source.commits();
        let is_through = |source: &TopicPartition| {
            let last = self.checker.expected[source].last().map_or(0, |offset| offset + 1);
            let end = self.config.ends.as_ref().map_or(last, |ends| ends[source]);
            [&positions, &copies].iter().all(|commits| commits.get(source).is_some_and(|commit| commit.offset >= end))
        };
        let shows_refusal =
            |host: &SimulatedHost| self.config.ends.is_none() && !host.mailbox.borrow().refused.is_empty();
        self.sources.iter().all(is_through) && !self.hosts.iter().any(|host| !host.is_stopping && shows_refusal(host))
    }
}

impl SimulatedHost {
    fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            self.mailbox.borrow_mut().events.push_back(Event::Stop);
        }
    }
}
