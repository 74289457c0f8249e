//! A topic's settings: what they mean to a writer, and which of them a new target takes from its sources.

use std::sync::Arc;
use std::time::SystemTime;

use reschema_kafka::{Compression, DEFAULT_MAX_BATCH_BYTES, TopicConfig};

/// What a new target takes over from its source.
const INHERITED: [&str; 6] = [
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "delete.retention.ms",
    "min.compaction.lag.ms",
    "max.message.bytes",
];

/// Replaces Redpanda's `delete.retention.ms=-1`, which keeps tombstones for ever and which Kafka refuses. It is about
/// 700 days, as `i64::MAX` would overflow when a broker adds the current time to it.
const LONG_TOMBSTONE_RETENTION: &str = "60566400000";

/// What a writer must know of a target.
#[derive(Clone, Debug)]
pub(crate) struct TargetTopic {
    pub name: Arc<str>,
    pub partitions: i32,
    pub is_compacted: bool,
    /// The topic's `max.message.bytes`, which limits a batch after compression.
    pub max_batch_bytes: i64,
    /// The topic's codec, if the broker recompresses batches with one.
    pub compression: Option<Compression>,
    pub retention_ms: i64,
    /// Whether the topic uses `LogAppendTime`.
    pub sets_timestamps: bool,
    /// How far before and after the broker's clock a timestamp may be.
    max_age_ms: i64,
    max_lead_ms: i64,
}

impl TargetTopic {
    pub(super) fn new(name: &str, partitions: i32, config: &TopicConfig) -> Self {
        Self {
            name: name.into(),
            partitions,
            is_compacted: is_compacted(config),
            max_batch_bytes: number(config, "max.message.bytes").unwrap_or(DEFAULT_MAX_BATCH_BYTES),
            compression: config.get("compression.type").and_then(|name| Compression::from_name(name)),
            retention_ms: retention(config, "retention.ms"),
            sets_timestamps: sets_timestamps(config),
            max_age_ms: timestamp_bound(config, "message.timestamp.before.max.ms"),
            max_lead_ms: timestamp_bound(config, "message.timestamp.after.max.ms"),
        }
    }

    /// Whether a broker would refuse a record with this timestamp now. -1 means that the record has no timestamp.
    pub fn refuses_timestamp(&self, timestamp: i64) -> bool {
        let is_bounded = self.max_age_ms.min(self.max_lead_ms) < i64::MAX && !self.sets_timestamps && timestamp != -1;
        is_bounded && !(-self.max_lead_ms..=self.max_age_ms).contains(&age_ms(timestamp))
    }

    /// Whether retention may have deleted a record with this timestamp by now.
    pub fn may_have_expired(&self, timestamp: i64) -> bool {
        self.retention_ms < i64::MAX && (self.sets_timestamps || age_ms(timestamp) > self.retention_ms)
    }
}

/// Settings under which a new topic keeps all that any of its sources would.
pub(super) fn inherit(sources: &[&TopicConfig], must_not_compact: bool) -> TopicConfig {
    let mut config = TopicConfig::from([("message.timestamp.type".to_owned(), "CreateTime".to_owned())]);
    let policies_agree = sources.windows(2).all(|pair| pair[0].get("cleanup.policy") == pair[1].get("cleanup.policy"));
    let keeps_all = !policies_agree || must_not_compact && sources.iter().any(|source| is_compacted(source));
    for key in INHERITED {
        let size = |source: &&&TopicConfig| number(source, key).filter(|limit| *limit >= 0).unwrap_or(i64::MAX);
        let largest = sources.iter().max_by_key(size).and_then(|source| source.get(key)).map(String::as_str);
        let value = match key {
            "cleanup.policy" if keeps_all => Some("delete"),
            "retention.ms" | "retention.bytes" if keeps_all => Some("-1"),
            "delete.retention.ms" if largest.is_some_and(|value| value.starts_with('-')) => {
                Some(LONG_TOMBSTONE_RETENTION)
            }
            _ => largest,
        };
        if let Some(value) = value {
            config.insert(key.to_owned(), value.to_owned());
        }
    }
    config
}

pub(crate) fn is_compacted(config: &TopicConfig) -> bool {
    has_policy(config, "compact")
}

/// Whether the last value of each key stays for ever.
pub(crate) fn keeps_last_values(config: &TopicConfig) -> bool {
    is_compacted(config) && !has_policy(config, "delete")
}

pub(super) fn sets_timestamps(config: &TopicConfig) -> bool {
    config.get("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime")
}

/// The value of `retention.ms` or `retention.bytes`, or `i64::MAX` if there is no limit.
pub(super) fn retention(config: &TopicConfig, key: &str) -> i64 {
    number(config, key).filter(|limit| *limit >= 0 && has_policy(config, "delete")).unwrap_or(i64::MAX)
}

/// Brokers before 3.6 have one bound for both directions.
fn timestamp_bound(config: &TopicConfig, key: &str) -> i64 {
    let bounds = [key, "message.timestamp.difference.max.ms"].into_iter().filter_map(|key| number(config, key));
    bounds.min().unwrap_or(i64::MAX).max(0)
}

fn age_ms(timestamp: i64) -> i64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64).saturating_sub(timestamp)
}

fn has_policy(config: &TopicConfig, policy: &str) -> bool {
    config.get("cleanup.policy").is_some_and(|policies| policies.contains(policy))
}

fn number(config: &TopicConfig, key: &str) -> Option<i64> {
    config.get(key)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tombstones_that_are_kept_for_ever_get_a_retention_that_kafka_takes() {
        let source = |retention: &str| TopicConfig::from([("delete.retention.ms".to_owned(), retention.to_owned())]);
        let inherited = |sources: &[&TopicConfig]| inherit(sources, false)["delete.retention.ms"].clone();
        assert_eq!(inherited(&[&source("-1"), &source("5")]), "60566400000");
        assert_eq!(inherited(&[&source("7"), &source("5")]), "7");
    }
}
