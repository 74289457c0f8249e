//! The *mark* that a job leaves in each commit to identify itself: its target, and a fingerprint of its transforms.

use std::collections::BTreeSet;

use reschema_transform::{Input, Part};
use serde::{Deserialize, Serialize};

use crate::connect::ConnectedJob;

/// Longer lists of targets would not fit into a commit, and are left out.
const MAX_TARGETS_BYTES: usize = 300;

/// What a job does with one source topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JobMark {
    /// The id of the target cluster.
    pub cluster: String,
    /// The job's `target.topic`.
    to: String,
    /// The target topics, after any routing transforms. Empty if they depend on the records, or are too long to store.
    pub topics: BTreeSet<String>,
    /// The fingerprint of the job's transforms.
    pub chain: String,
}

impl JobMark {
    pub fn new(connected: &ConnectedJob<'_>, source: &str) -> Self {
        let job = connected.job;
        let outcomes = job.chain.plan(source, Input::Unknown, Input::Unknown).outcomes(&Part::BOTH).unwrap_or_default();
        let mut topics: BTreeSet<_> =
            outcomes.iter().filter_map(|outcome| job.options.target_of(outcome.topic()).ok()).collect();
        let bytes: usize = topics.iter().map(|topic| topic.len() + r#""","#.len()).sum();
        if bytes > MAX_TARGETS_BYTES || outcomes.iter().any(|outcome| outcome.is_routed_by_data()) {
            topics.clear();
        }
        Self {
            cluster: connected.clusters.target.cluster_id().to_owned(),
            to: job.options.target_topic.clone(),
            topics,
            chain: job.fingerprint.clone(),
        }
    }

    /// Whether both marks have the same target. Different patterns such as `orders` and `${topic}` can name the same
    /// topic, so the resolved names are compared if both marks have them.
    pub fn has_target_of(&self, other: &Self) -> bool {
        let has_names = !self.topics.is_empty() && !other.topics.is_empty();
        self.cluster == other.cluster && if has_names { self.topics == other.topics } else { self.to == other.to }
    }

    /// The names of the targets, or the `target.topic` pattern if the names are not known.
    pub fn targets(&self) -> Vec<String> {
        if self.topics.is_empty() { vec![self.to.clone()] } else { self.topics.iter().cloned().collect() }
    }

    #[cfg(test)]
    pub fn largest() -> Self {
        let topics = BTreeSet::from(["t".repeat(MAX_TARGETS_BYTES)]);
        Self { cluster: "c".repeat(64), to: "t".repeat(252), topics, chain: "f".repeat(12) }
    }
}
