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

/// The topic calls of Kafka's admin API. An `Err` means that the whole call failed; the result for each topic is in its
/// [`TopicOutcome`].
pub(crate) trait TopicAdmin: Send + Sync {
    /// Returns each topic's configuration, which is empty if the topic cannot be described.
    fn describe(&self, names: &[String]) -> Result<Vec<(String, TopicConfig)>, String>;

    fn create(&self, topics: &[NewTopic]) -> Result<Vec<TopicOutcome>, String>;

    /// `wanted` has each topic's new number of partitions.
    fn grow(&self, wanted: &BTreeMap<String, i32>) -> Result<Vec<TopicOutcome>, String>;
}

pub(crate) struct TopicOutcome {
    pub topic: String,
    /// Kafka's error code, which is 0 for success.
    pub code: i32,
}
