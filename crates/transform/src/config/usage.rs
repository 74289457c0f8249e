//! Which pieces of the configuration have matched something, so that one that has not can be pointed out.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Finding;

/// A step, or a name or pattern in its options, that is meant to match something. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ConfigItem {
    key: Arc<str>,
    /// What to say after the key if it matches nothing.
    complaint: Arc<str>,
    /// Whether it names a field to mask, so that data would leak if it matched nothing.
    is_mask: bool,
}

/// What planning has matched of a chain's configuration. A caller that makes several plans merges theirs.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    matched: HashSet<ConfigItem>,
    missed_in_schema: HashSet<ConfigItem>,
}

impl ConfigItem {
    pub fn new(key: String, complaint: impl Into<Arc<str>>) -> Self {
        Self { key: key.into(), complaint: complaint.into(), is_mask: false }
    }

    pub fn for_mask(self) -> Self {
        Self { is_mask: true, ..self }
    }

    pub fn is_mask(&self) -> bool {
        self.is_mask
    }
}

impl Usage {
    /// Adds what other planning has matched.
    pub fn merge(&mut self, other: &Self) {
        self.matched.extend(other.matched.iter().cloned());
        self.missed_in_schema.extend(other.missed_in_schema.iter().cloned());
    }

    pub(crate) fn note_match(&mut self, item: &ConfigItem) {
        self.matched.insert(item.clone());
    }

    /// A document that lacks a field proves nothing; a schema does.
    pub(crate) fn note_miss_in_schema(&mut self, item: &ConfigItem) {
        self.missed_in_schema.insert(item.clone());
    }

    /// The finding for a mask that some schema has lacked and none has had.
    pub(crate) fn leak(&self, item: &ConfigItem) -> Option<Finding> {
        if item.is_mask && self.missed_in_schema.contains(item) { self.unmatched(item) } else { None }
    }

    /// The finding for an item that has matched nothing.
    pub(crate) fn unmatched(&self, item: &ConfigItem) -> Option<Finding> {
        if self.matched.contains(item) {
            return None;
        }
        let message = format!("{} {}", item.key, item.complaint);
        let remedy = format!("correct or remove {}", item.key);
        Some(if item.is_mask {
            Finding::error("mask-matches-nothing", message, remedy)
        } else {
            Finding::warning("matches-nothing", message, remedy)
        })
    }
}
