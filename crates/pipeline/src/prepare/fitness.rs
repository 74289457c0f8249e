//! Checks that a target topic would keep everything that its source keeps.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Admin, ErrorKind, Fetch, Next, OffsetRange, TopicConfig, TopicPartition, partitions_of};
use reschema_transform::Finding;

use super::topic_config::{is_compacted, retention, sets_timestamps};
use crate::Error;
use crate::job::TargetRules;
use crate::placement::Provenance;

/// This many offsets at each end of a partition are read to learn who writes to it.
const SAMPLE: i64 = 100;

/// For each sampled topic, the source partitions that its records were copied from.
pub(super) type Origins = BTreeMap<String, BTreeSet<TopicPartition>>;

/// The partition count and settings of a source or a target topic.
pub(super) struct TopicSettings<'a> {
    pub name: &'a str,
    pub partitions: i32,
    /// Empty if the settings could not be read.
    pub config: &'a TopicConfig,
}

/// A source topic and one of its targets.
pub(super) struct TopicRoute<'a> {
    pub source: TopicSettings<'a>,
    pub target: TopicSettings<'a>,
    pub is_target_new: bool,
    pub keeps_partitions: bool,
    /// Whether records that had different keys or came from different topics can end up with the same key.
    pub merges_keys: bool,
    /// A topic that another job copies into the target.
    pub other_source: Option<&'a str>,
}

impl TopicRoute<'_> {
    pub fn findings(&self, rules: &TargetRules) -> Vec<Finding> {
        let Self { source, target, .. } = self;
        let mut findings = Vec::new();
        let mut refuse = |why: String, fix: &str, key: &str| {
            let message = format!("the target {} {why}", target.name);
            findings.push(Finding::error("unfit-target", message, format!("{fix}, or set {key}=true")));
        };
        if self.keeps_partitions && target.partitions < source.partitions {
            let why = format!(
                "has fewer partitions ({}) than its source {} ({}), so records cannot keep their partition numbers",
                target.partitions, source.name, source.partitions
            );
            refuse(why, "add partitions to the target", TargetRules::ADD_PARTITIONS);
        }
        if !rules.allow_shorter_retention {
            for key in self.settings_that_keep_less() {
                let value = target.config.get(key).map_or("", String::as_str);
                let why =
                    format!("has {key}={value}, so it could delete records that its source {} would keep", source.name);
                refuse(why, &format!("change {key} of the target"), TargetRules::ALLOW_SHORTER_RETENTION);
            }
            if let Some(other) = self.other_source {
                let why = format!(
                    "is compacted and holds records copied from {other}; records of {} with the same keys would \
                     overwrite them",
                    source.name
                );
                refuse(why, "write to another topic", TargetRules::ALLOW_SHORTER_RETENTION);
            }
        }
        if !rules.allow_log_append_time && sets_timestamps(target.config) {
            let why = "uses LogAppendTime, which overwrites timestamps".to_owned();
            refuse(why, "set message.timestamp.type=CreateTime on the target", TargetRules::ALLOW_LOG_APPEND_TIME);
        }
        if self.is_target_new && is_compacted(source.config) && !is_compacted(target.config) {
            let message = format!(
                "{} is compacted, but its new target {} will keep every record: unrelated records may have the same \
                 key there, and compaction would keep only one of them",
                source.name, target.name
            );
            let remedy = format!(
                "if records with the same key should replace each other in the target, set {}=true before the target \
                 is created",
                TargetRules::ALLOW_SHORTER_RETENTION
            );
            findings.push(Finding::warning("compaction-off", message, remedy));
        }
        findings
    }

    fn settings_that_keep_less(&self) -> Vec<&'static str> {
        let source = self.source.config;
        let target = self.target.config;
        if source.is_empty() || target.is_empty() {
            return Vec::new();
        }
        let mut keys = vec!["retention.ms", "retention.bytes"];
        keys.retain(|key| retention(target, key) < retention(source, key));
        if is_compacted(target) && (!is_compacted(source) || self.merges_keys) {
            keys.push("cleanup.policy");
        }
        keys
    }
}

/// For each of `topics`, the partitions that its first and last records were copied from. If the login may not read
/// them, a warning says that `question` could not be checked.
pub(super) fn sampled_sources(
    cluster: &Admin,
    topics: &BTreeMap<String, i32>,
    question: &str,
) -> Result<Origins, Error> {
    let mut sources = Origins::new();
    let partitions = partitions_of(topics);
    if partitions.is_empty() {
        return Ok(sources);
    }
    let mut heads = Vec::new();
    let mut tails = Vec::new();
    for (partition, OffsetRange { start, end }) in cluster.ranges_to_fetch(&partitions)? {
        let head_end = end.min(start + SAMPLE);
        heads.push((partition.clone(), OffsetRange { start, end: head_end }));
        tails.push((partition, OffsetRange { start: head_end.max(end - SAMPLE), end }));
    }
    let mut fetcher = cluster.fetcher()?;
    for ranges in [heads, tails] {
        let read = fetcher.fetch(&ranges, |batch| {
            let found = sources.entry(batch.partition().topic.to_string()).or_default();
            let copies = batch.records().filter_map(|record| Provenance::of_copy(&record));
            found.extend(copies.map(|from| TopicPartition::new(from.topic, from.partition)));
            Ok::<_, reschema_kafka::Error>(Next::Continue)
        });
        match read {
            Err(error) if error.kind == ErrorKind::Denied => {
                tracing::warn!("could not check whether {question}: {error}");
                break;
            }
            other => other?,
        }
    }
    Ok(sources)
}
