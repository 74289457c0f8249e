//! Who has committed a position: the job's target, and a fingerprint of its chain.

use std::collections::BTreeSet;

use reschema_transform::{Input, Part};
use serde::{Deserialize, Serialize};

use crate::connect::ConnectedJob;

/// Longer lists of targets would not fit into a commit, and are left out.
const MAX_TARGETS_BYTES: usize = 300;

/// What a job does with one source topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Mark {
    /// The id of the target cluster.
    pub cluster: String,
    /// The job's `target.topic`.
    to: String,
    /// The targets, after the chain's routers. It is empty where records name them.
    pub topics: BTreeSet<String>,
    pub chain: String,
}

impl Mark {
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

    /// `orders` and `${topic}` may be one target, so the names count where both marks have them.
    pub fn has_target_of(&self, other: &Self) -> bool {
        let has_names = !self.topics.is_empty() && !other.topics.is_empty();
        self.cluster == other.cluster && if has_names { self.topics == other.topics } else { self.to == other.to }
    }

    /// The targets' names, or else the pattern of them.
    pub fn targets(&self) -> Vec<String> {
        if self.topics.is_empty() { vec![self.to.clone()] } else { self.topics.iter().cloned().collect() }
    }

    #[cfg(test)]
    pub fn largest() -> Self {
        let topics = BTreeSet::from(["t".repeat(MAX_TARGETS_BYTES)]);
        Self { cluster: "c".repeat(64), to: "t".repeat(252), topics, chain: "f".repeat(12) }
    }
}
