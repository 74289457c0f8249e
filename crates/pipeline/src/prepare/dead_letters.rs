//! The dead-letter topic.

use std::collections::BTreeMap;

use reschema_kafka::{ErrorKind, NewTopic, TopicConfig};
use reschema_transform::ConfigError;
use reschema_wire::internal::Access;

use super::create::create_topics;
use super::{Preparer, TargetTopic};
use crate::Error;
use crate::job::{DEAD_LETTER_KEY, DeadLetters};

/// A new topic gets the first `max.message.bytes` that its cluster allows: the producer's default limit, a cap that
/// hosted clusters have, or the cluster's own default.
const SIZE_LIMITS: [Option<&str>; 3] = [Some("33554432"), Some("8388608"), None];

impl Preparer<'_> {
    /// The job's dead-letter topic, if it has one. A new one has one partition, and keeps every record.
    pub fn dead_letter_topic(&self) -> Result<Option<TargetTopic>, Error> {
        let Some(letters) = &self.connected.job.errors.dead_letters else { return Ok(None) };
        let (cluster, name) = (&self.connected.clusters.target, &letters.topic);
        let Some(partitions) = cluster.find_topics([name])?.remove(name) else {
            return self.create_dead_letter_topic(letters).map(Some);
        };
        let topic = TargetTopic::new(name, partitions, &cluster.topic_configs([name])?[name]);
        if topic.is_compacted {
            let why = "names a compacted topic, which would lose dead letters";
            return Err(ConfigError::new(DEAD_LETTER_KEY, why).into());
        }
        Ok(Some(topic))
    }

    fn create_dead_letter_topic(&self, letters: &DeadLetters) -> Result<TargetTopic, Error> {
        let (cluster, name) = (&self.connected.clusters.target, &letters.topic);
        if self.connected.access != Access::Write {
            return Ok(TargetTopic::new(name, 1, &config(SIZE_LIMITS[0])));
        }
        let replication_factor = letters.replication_factor.or(self.connected.job.target_rules.replication_factor);
        for size_limit in SIZE_LIMITS {
            let topic = NewTopic { name: name.clone(), partitions: 1, replication_factor, config: config(size_limit) };
            match create_topics(cluster, &[topic]) {
                Err(error) if error.kind == ErrorKind::Permanent && size_limit.is_some() => {}
                other => {
                    other?;
                    break;
                }
            }
        }
        let partitions = cluster.await_topics(&BTreeMap::from([(name.clone(), 1)]))?[name];
        Ok(TargetTopic::new(name, partitions, &cluster.topic_configs([name])?[name]))
    }
}

fn config(size_limit: Option<&str>) -> TopicConfig {
    let mut settings = vec![
        ("cleanup.policy", "delete"),
        ("retention.ms", "-1"),
        ("retention.bytes", "-1"),
        ("message.timestamp.type", "CreateTime"),
    ];
    settings.extend(size_limit.map(|bytes| ("max.message.bytes", bytes)));
    settings.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
