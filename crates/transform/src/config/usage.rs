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
    need: Need,
}

/// What is at stake if an item matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Need {
    /// Nothing, so that is only a warning.
    Optional,
    /// It names a field to mask, which would leak.
    Mask,
    /// It names a field that decides which data is kept, and a slip would lose data.
    Field,
}

/// What planning has matched of a chain's configuration. A caller that makes several plans merges theirs.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    matched: HashSet<ConfigItem>,
    missed_in_schema: HashSet<ConfigItem>,
}

impl ConfigItem {
    pub fn new(key: String, complaint: impl Into<Arc<str>>) -> Self {
        Self { key: key.into(), complaint: complaint.into(), need: Need::Optional }
    }

    pub fn for_mask(self) -> Self {
        Self { need: Need::Mask, ..self }
    }

    pub fn for_needed_field(self) -> Self {
        Self { need: Need::Field, ..self }
    }

    pub fn is_mask(&self) -> bool {
        self.need == Need::Mask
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

    /// The error for a mask or a needed field that some schema has lacked and none has had.
    pub(crate) fn leak(&self, item: &ConfigItem) -> Option<Finding> {
        if item.need != Need::Optional && self.missed_in_schema.contains(item) { self.unmatched(item) } else { None }
    }

    /// The finding for an item that has matched nothing.
    pub(crate) fn unmatched(&self, item: &ConfigItem) -> Option<Finding> {
        if self.matched.contains(item) {
            return None;
        }
        let message = format!("{} {}", item.key, item.complaint);
        let remedy = format!("correct or remove {}", item.key);
        Some(match item.need {
            Need::Mask => Finding::error("mask-matches-nothing", message, remedy),
            Need::Field if self.missed_in_schema.contains(item) => Finding::error("unknown-field", message, remedy),
            _ => Finding::warning("matches-nothing", message, remedy),
        })
    }
}
