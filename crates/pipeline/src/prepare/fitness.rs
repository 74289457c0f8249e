//! Whether a target would keep all that its source does.

use std::collections::{BTreeMap, BTreeSet};

use reschema_kafka::{Admin, ErrorKind, Fetch, Next, OffsetRange, TopicConfig, TopicPartition, partitions_of};
use reschema_transform::Finding;

use super::topic_config::{is_compacted, retention, sets_timestamps};
use crate::Error;
use crate::job::TargetRules;
use crate::placement::Provenance;

/// So many offsets at each end of a partition are read to learn who writes to it.
const SAMPLE: i64 = 100;

/// For some topics, the partitions that their records were copied from.
pub(super) type Origins = BTreeMap<String, BTreeSet<TopicPartition>>;

/// A source or a target.
pub(super) struct Topic<'a> {
    pub name: &'a str,
    pub partitions: i32,
    /// Empty if it is not known.
    pub config: &'a TopicConfig,
}

/// Records going from one topic to another.
pub(super) struct Route<'a> {
    pub source: Topic<'a>,
    pub target: Topic<'a>,
    pub is_target_new: bool,
    pub keeps_partitions: bool,
    /// Whether records that had different keys or topics can meet under one key.
    pub merges_keys: bool,
    /// A topic that another job copies into the target.
    pub other_source: Option<&'a str>,
}

impl Route<'_> {
    pub fn findings(&self, rules: &TargetRules) -> Vec<Finding> {
        let Self { source, target, .. } = self;
        let mut findings = Vec::new();
        let mut refuse = |why: String, mend: &str, key: &str| {
            let message = format!("the target {} {why}", target.name);
            findings.push(Finding::error("unfit-target", message, format!("{mend}, or set {key}=true")));
        };
        if self.keeps_partitions && target.partitions < source.partitions {
            let why =
                format!("has {} of the {} partitions that {} has", target.partitions, source.partitions, source.name);
            refuse(why, "add partitions", TargetRules::ADD_PARTITIONS);
        }
        if !rules.allow_shorter_retention {
            for key in self.settings_that_keep_less() {
                let value = target.config.get(key).map_or("", String::as_str);
                let why = format!("keeps less than {} ({key}={value}), so copied records could vanish", source.name);
                refuse(why, "change its settings", TargetRules::ALLOW_SHORTER_RETENTION);
            }
            if let Some(other) = self.other_source {
                let why = format!(
                    "is compacted and holds records copied from {other}, which records of {} with equal keys would overwrite",
                    source.name
                );
                refuse(why, "write to another topic", TargetRules::ALLOW_SHORTER_RETENTION);
            }
        }
        if !rules.allow_log_append_time && sets_timestamps(target.config) {
            let why = "uses LogAppendTime, which overwrites timestamps".to_owned();
            refuse(why, "change it to CreateTime", TargetRules::ALLOW_LOG_APPEND_TIME);
        }
        if self.is_target_new && is_compacted(source.config) && !is_compacted(target.config) {
            let message = format!(
                "{} is compacted, but {} will keep every record, as compaction there could merge different ones",
                source.name, target.name
            );
            let remedy =
                format!("if equal keys there stand for one thing, set {}=true", TargetRules::ALLOW_SHORTER_RETENTION);
            findings.push(Finding::warning("compaction-off", message, remedy));
        }
        findings
    }

    fn settings_that_keep_less(&self) -> Vec<&'static str> {
        let (source, target) = (self.source.config, self.target.config);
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

/// For each of `topics`, the partitions that its first and last records were copied from. `doubt` is what stays unknown
/// without the right to read.
pub(super) fn sampled_sources(cluster: &Admin, topics: &BTreeMap<String, i32>, doubt: &str) -> Result<Origins, Error> {
    let mut sources = Origins::new();
    let partitions = partitions_of(topics);
    if partitions.is_empty() {
        return Ok(sources);
    }
    let (mut heads, mut tails) = (Vec::new(), Vec::new());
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
                tracing::warn!("it is not known whether {doubt}: {error}");
                break;
            }
            other => other?,
        }
    }
    Ok(sources)
}
