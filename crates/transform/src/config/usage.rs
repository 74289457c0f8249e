//! Tracks which items of the configuration have matched something, so that the others can be reported.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Finding;

/// A transform, or a name or pattern in its options, that is meant to match something. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ConfigItem {
    key: Arc<str>,
    /// The rest of the message, after the key, for when the item matches nothing.
    complaint: Arc<str>,
    importance: Importance,
}

/// What is at stake if an item matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Importance {
    /// No data is at stake, so it is only a warning if the item matches nothing.
    Optional,
    /// The item names a field to mask. If the name is misspelt, the field is written unmasked.
    Mask,
    /// The item names a field that decides which data is kept. If the name is misspelt, data is lost.
    NeededField,
}

/// The items of a chain's configuration that planning has matched. A caller that makes several plans merges their
/// usage.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    matched: HashSet<ConfigItem>,
    missed_in_schema: HashSet<ConfigItem>,
}

impl ConfigItem {
    pub fn new(key: String, complaint: impl Into<Arc<str>>) -> Self {
        Self { key: key.into(), complaint: complaint.into(), importance: Importance::Optional }
    }

    pub fn for_mask(self) -> Self {
        Self { importance: Importance::Mask, ..self }
    }

    pub fn for_needed_field(self) -> Self {
        Self { importance: Importance::NeededField, ..self }
    }

    pub fn is_mask(&self) -> bool {
        self.importance == Importance::Mask
    }
}

impl Usage {
    /// Adds the usage of another plan.
    pub fn merge(&mut self, other: &Self) {
        self.matched.extend(other.matched.iter().cloned());
        self.missed_in_schema.extend(other.missed_in_schema.iter().cloned());
    }

    pub(crate) fn note_match(&mut self, item: &ConfigItem) {
        self.matched.insert(item.clone());
    }

    /// Notes that a schema lacks the field. JSON documents do not count, as the next document may have it.
    pub(crate) fn note_miss_in_schema(&mut self, item: &ConfigItem) {
        self.missed_in_schema.insert(item.clone());
    }

    /// Returns an error if the item is a mask or a needed field, at least one schema lacks it, and no schema has it.
    pub(crate) fn leak(&self, item: &ConfigItem) -> Option<Finding> {
        if item.importance != Importance::Optional && self.missed_in_schema.contains(item) {
            self.unmatched(item)
        } else {
            None
        }
    }

    /// The finding for an item that has matched nothing.
    pub(crate) fn unmatched(&self, item: &ConfigItem) -> Option<Finding> {
        if self.matched.contains(item) {
            return None;
        }
        let message = format!("{} {}", item.key, item.complaint);
        let remedy = format!("correct or remove {}", item.key);
        Some(match item.importance {
            Importance::Mask => Finding::error("mask-matches-nothing", message, remedy),
            Importance::NeededField if self.missed_in_schema.contains(item) => {
                Finding::error("unknown-field", message, remedy)
            }
            _ => Finding::warning("matches-nothing", message, remedy),
        })
    }
}
