//! Reads `target.topic.*`: which existing target topics a job accepts, and how it creates new ones.

use reschema_transform::{Chain, ConfigError};

use super::keys::JobKeys;

pub(crate) struct TargetRules {
    pub replication_factor: Option<i32>,
    pub add_partitions: bool,
    pub allow_shorter_retention: bool,
    pub allow_log_append_time: bool,
    /// Whether the transforms can turn two different keys into the same key, which compaction would then merge.
    pub merges_keys: bool,
}

impl TargetRules {
    pub const ADD_PARTITIONS: &str = "target.topic.add.partitions";
    pub const ALLOW_SHORTER_RETENTION: &str = "target.topic.allow.shorter.retention";
    pub const ALLOW_LOG_APPEND_TIME: &str = "target.topic.allow.log.append.time";

    pub(super) fn read(keys: &mut JobKeys<'_>, chain: &Chain) -> Result<Self, ConfigError> {
        Ok(Self {
            replication_factor: keys.number("target.topic.replication.factor", 1..=32_767)?,
            add_partitions: keys.flag(Self::ADD_PARTITIONS)?.unwrap_or(false),
            allow_shorter_retention: keys.flag(Self::ALLOW_SHORTER_RETENTION)?.unwrap_or(false),
            allow_log_append_time: keys.flag(Self::ALLOW_LOG_APPEND_TIME)?.unwrap_or(false),
            merges_keys: chain.may_merge_keys(),
        })
    }
}
