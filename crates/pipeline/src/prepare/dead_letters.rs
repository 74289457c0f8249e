//! Creates the job's dead-letter topic, and recognises sources that are other jobs' dead-letter topics.

use std::collections::BTreeMap;

use reschema_kafka::{ErrorKind, NewTopic, TopicConfig, TopicPartition};
use reschema_transform::ConfigError;
use reschema_wire::Problem;
use reschema_wire::internal::{Access, DEAD_LETTERS};

use super::create::create_topics;
use super::fitness::sampled_sources;
use super::targets::TargetPlan;
use super::{Preparer, TargetTopic};
use crate::Error;
use crate::connect::ConnectedJob;
use crate::job::{DEAD_LETTER_KEY, DeadLetters};

/// A new dead-letter topic gets the first `max.message.bytes` that its cluster allows: the producer's default limit, a
/// cap that hosted clusters have, or the cluster's own default.
const SIZE_LIMITS: [Option<&str>; 3] = [Some("33554432"), Some("8388608"), None];

impl Preparer<'_> {
    /// Refuses a source that seems to hold another job's dead letters, and is sent to that job's target. Its records
    /// would land in the wrong partitions, and would name the wrong source.
    ///
    /// A dead letter looks like any other copy, so there are two signs. Either the target holds copies from the topic
    /// that the dead letter came from, or the dead letter came from a partition that the target has and its own topic
    /// lacks.
    pub(super) fn find_dead_letter_sources(&self, plans: &[TargetPlan]) -> Result<Vec<Problem>, Error> {
        let ConnectedJob { job, clusters, access, .. } = self.connected;
        if *access == Access::Lookup || plans.iter().all(|plan| plan.existing.is_none()) {
            return Ok(Vec::new());
        }
        let counts = clusters.source.topics()?;
        let mut sources = BTreeMap::new();
        let mut routes = Vec::new();
        for plan in plans {
            for (source, count) in plan.sources.iter().filter_map(|source| counts.get_key_value(source)) {
                // Only suspicious sources are read, so a job whose targets match their sources starts without this
                // cost.
                let is_unfit = plan.problems.iter().any(|problem| problem.topic == *source);
                if let Some(partitions) = plan.existing.filter(|partitions| partitions > count || is_unfit) {
                    sources.insert(source.clone(), *count);
                    routes.push((source, &plan.name, partitions));
                }
            }
        }
        let question = "a source holds another job's dead letters";
        let of_sources = sampled_sources(&clusters.source, &sources, question)?;
        routes.retain(|(source, ..)| of_sources.get(*source).is_some_and(|origins| !origins.is_empty()));
        let targets = routes.iter().map(|(_, target, partitions)| ((*target).clone(), *partitions)).collect();
        let of_targets = sampled_sources(&clusters.target, &targets, question)?;

        let mut problems = Vec::new();
        for (source, target, partitions) in routes {
            let is_dead_letter = |origin: &&TopicPartition| {
                of_targets.get(target).into_iter().flatten().any(|other| other.topic == origin.topic)
                    || (counts[source]..partitions).contains(&origin.partition)
            };
            if let Some(TopicPartition { topic, .. }) = of_sources[source].iter().find(is_dead_letter) {
                let message = format!(
                    "this topic seems to hold dead letters of {topic}; copying it would put those records into the \
                     wrong partitions of {target}"
                );
                let remedy = format!("run `reschema replay` with the job that reads {topic}");
                problems.push(Problem::new(source, None, job.options.refusal(DEAD_LETTERS, message, &remedy)));
            }
        }
        Ok(problems)
    }

    /// The job's dead-letter topic, if it has one. A new one has one partition, and keeps every record.
    pub fn dead_letter_topic(&self) -> Result<Option<TargetTopic>, Error> {
        let Some(letters) = &self.connected.job.errors.dead_letters else { return Ok(None) };
        let cluster = &self.connected.clusters.target;
        let name = &letters.topic;
        let Some(partitions) = cluster.find_topics([name])?.remove(name) else {
            return self.create_dead_letter_topic(letters).map(Some);
        };
        let topic = TargetTopic::new(name, partitions, &cluster.topic_configs([name])?[name]);
        if topic.is_compacted {
            let why = format!(
                "names a compacted topic, {name}, which would lose dead letters; choose a topic with \
                 cleanup.policy=delete"
            );
            return Err(ConfigError::new(DEAD_LETTER_KEY, why).into());
        }
        Ok(Some(topic))
    }

    fn create_dead_letter_topic(&self, letters: &DeadLetters) -> Result<TargetTopic, Error> {
        let cluster = &self.connected.clusters.target;
        let name = &letters.topic;
        if self.connected.access != Access::Write {
            return Ok(TargetTopic::new(name, 1, &new_topic_config(SIZE_LIMITS[0])));
        }
        let replication_factor = letters.replication_factor.or(self.connected.job.target_rules.replication_factor);
        for size_limit in SIZE_LIMITS {
            let topic = NewTopic {
                name: name.clone(),
                partitions: 1,
                replication_factor,
                config: new_topic_config(size_limit),
            };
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

fn new_topic_config(size_limit: Option<&str>) -> TopicConfig {
    let mut settings = vec![
        ("cleanup.policy", "delete"),
        ("retention.ms", "-1"),
        ("retention.bytes", "-1"),
        ("message.timestamp.type", "CreateTime"),
    ];
    if let Some(bytes) = size_limit {
        settings.push(("max.message.bytes", bytes));
    }
    settings.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
