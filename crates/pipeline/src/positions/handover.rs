//! Before a run, moves the positions to where the job's `delivery` keeps them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use reschema_kafka::{Commit, ErrorKind, NewTopic, TopicConfig, TopicPartition};
use reschema_transform::ConfigError;

use super::{Notes, POSITIONS_TOPIC_KEY, Positions, stale_copies};
use crate::Error;
use crate::prepare::keeps_last_values;

/// A new positions topic has one slot for each source partition, within these bounds. Workers beyond the number of
/// slots stay idle.
const SLOTS: std::ops::RangeInclusive<usize> = 8..=32;
/// Small segments keep the topic short: compaction never touches the newest segment, and a worker reads a whole slot
/// when it is assigned one.
const SMALL_SEGMENTS: [(&str, &str); 2] = [("segment.bytes", "1048576"), ("min.cleanable.dirty.ratio", "0.1")];
/// An instance that was killed stays in its group until its session has timed out.
const DEAD_MEMBER_PATIENCE: Duration = Duration::from_secs(15);

impl Positions<'_> {
    fn check_deliveries(&self) -> Result<(), Error> {
        let (others, delivery) = match &self.store {
            _ if self.connected.keeps_positions_in_target() => {
                (self.connected.clusters.source.members()?, "another delivery setting")
            }
            Some(store) => (store.target.members()?, "exactly-once delivery"),
            None => return Ok(()),
        };
        let Some(other) = others.first() else { return Ok(()) };
        let why = format!(
            "has a live member on {} with {delivery}. Stop all instances before you change `delivery`. If that member \
             belongs to another application, choose another `name`",
            other.host
        );
        Err(Error::Running { name: self.connected.job.name()?.to_owned(), why })
    }

    /// Refuses to run beside instances that keep their positions elsewhere, as both kinds would copy every record.
    /// First waits long enough for instances that have just died to leave the group.
    pub fn await_other_deliveries(&self) -> Result<(), Error> {
        let started = Instant::now();
        let mut has_logged = false;
        loop {
            match self.check_deliveries() {
                Err(Error::Running { .. }) if started.elapsed() < DEAD_MEMBER_PATIENCE => {}
                other => return other,
            }
            if !has_logged {
                has_logged = true;
                tracing::info!("waiting for the instances with another `delivery` to leave the consumer group");
            }
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    /// Refuses a positions topic that could lose a position.
    pub fn check_topic(&self) -> Result<(), Error> {
        if self.store.is_none() || !self.connected.keeps_positions_in_target() {
            return Ok(());
        }
        let name = self.connected.job.positions_topic()?;
        let config = &self.connected.clusters.target.topic_configs([&name])?[&name];
        if config.is_empty() || keeps_last_values(config) {
            return Ok(());
        }
        let why = format!(
            "{name} could lose positions, as its cleanup.policy deletes old records. Give it cleanup.policy=compact, \
             or name another topic"
        );
        Err(ConfigError::new(POSITIONS_TOPIC_KEY, why).into())
    }

    /// Moves, refreshes or creates what the job's `delivery` needs. `positions` is what [`read`](Self::read) returned
    /// for the job's partitions.
    pub fn hand_over(&mut self, partitions: &[TopicPartition], positions: &[Option<Commit>]) -> Result<(), Error> {
        self.warn_of_missing_topic(positions);
        if !self.connected.keeps_positions_in_target() {
            return self.move_to_group(partitions);
        }
        if self.store.is_some() {
            return self.refresh_copies(partitions, positions);
        }
        self.create_topic(partitions.len().clamp(*SLOTS.start(), *SLOTS.end()) as i32)
    }

    fn warn_of_missing_topic(&self, positions: &[Option<Commit>]) {
        let mut named = positions.iter().filter_map(|position| Notes::of(position.as_ref()).positions_topic);
        let in_use = self.store.as_ref().map(|store| &*store.topic.name);
        if let Some(missing) = named.find(|name| Some(name.as_str()) != in_use) {
            tracing::warn!(
                "the positions topic {missing} is gone, or {POSITIONS_TOPIC_KEY} no longer names it, so the job \
                 continues from its consumer group's committed offsets on the source. If the job was not stopped \
                 cleanly, its last records will be written again"
            );
        }
    }

    /// Commits the stored positions to the group on the source, and deletes them from the topic. Otherwise they would
    /// take effect again if the job went back to exactly-once.
    fn move_to_group(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        let Some(store) = &self.store else { return Ok(()) };
        let stored = store.read(&store.topic.slots())?;
        let moving: Vec<_> = partitions.iter().filter(|partition| stored.contains_key(*partition)).cloned().collect();
        if moving.is_empty() {
            return Ok(());
        }
        let positions = store.resolve(&moving, self.connected.clusters.source.committed(&moving)?, stored)?;
        let mut commits = Vec::new();
        for (partition, position) in moving.iter().zip(positions) {
            let Some(position) = position else { continue };
            let mut notes = Notes::of(Some(&position));
            notes.positions_topic = None;
            notes.last_record = None;
            commits.push((partition.clone(), notes.commit_at(position.offset)));
        }
        self.commit_on_source(&commits)?;
        self.write_to_topic(store.topic.batches(moving.iter().map(|partition| (partition, None))))
    }

    /// Updates the copies of the positions on the source. A crash can come between a transaction and its copy, and no
    /// worker would repair that in a run that has nothing to read.
    fn refresh_copies(&self, partitions: &[TopicPartition], positions: &[Option<Commit>]) -> Result<(), Error> {
        let copies = self.connected.clusters.source.committed(partitions)?;
        self.commit_on_source(&stale_copies(partitions, positions, &copies))
    }

    fn create_topic(&mut self, slots: i32) -> Result<(), Error> {
        let job = self.connected.job;
        let cluster = &self.connected.clusters.target;
        let name = job.positions_topic()?;
        let create = |settings: &[(&str, &str)]| {
            let mut config = TopicConfig::from([("cleanup.policy".to_owned(), "compact".to_owned())]);
            config.extend(settings.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())));
            let replication_factor = job.target_rules.replication_factor;
            cluster.create_topics(&[NewTopic { name: name.clone(), partitions: slots, replication_factor, config }])
        };
        match create(&SMALL_SEGMENTS) {
            // Hosted clusters refuse small segments.
            Err(error) if error.kind == ErrorKind::Permanent => create(&[])?,
            other => other?,
        }
        // Another instance may have created the topic first, with another number of slots.
        let listed = cluster.await_topics(&BTreeMap::from([(name.clone(), 1)]))?;
        self.connect_store(listed[&name])
    }
}
