//! Topics and their configuration.

use std::collections::BTreeMap;

/// Kafka's default for a topic's `max.message.bytes`, which limits a batch after compression.
pub const DEFAULT_MAX_BATCH_BYTES: i64 = 1_048_588;

/// A topic's settings, such as `cleanup.policy`.
pub type TopicConfig = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    pub partitions: i32,
    /// `None` for the cluster's default.
    pub replication_factor: Option<i32>,
    pub config: TopicConfig,
}
