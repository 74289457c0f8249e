//! Whether a piece of the configuration has ever matched, so that `plan` can point out one that has not.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::Finding;

/// It is touched only while a plan is built, never for each record.
pub(crate) struct Usage {
    key: String,
    complaint: String,
    is_used: AtomicBool,
    /// Whether data would leak if it matched nothing.
    is_vital: bool,
    is_missed_in_schema: AtomicBool,
}

impl Usage {
    pub fn new(key: String, complaint: impl Into<String>) -> Self {
        Self {
            key,
            complaint: complaint.into(),
            is_used: false.into(),
            is_vital: false,
            is_missed_in_schema: false.into(),
        }
    }

    pub fn vital(self) -> Self {
        Self { is_vital: true, ..self }
    }

    pub fn note(&self) {
        self.is_used.store(true, Relaxed);
    }

    /// A document that lacks a field proves nothing; a schema does.
    pub fn note_miss_in_schema(&self) {
        self.is_missed_in_schema.store(true, Relaxed);
    }

    pub fn is_vital(&self) -> bool {
        self.is_vital
    }

    pub fn leak(&self) -> Option<Finding> {
        self.finding().filter(|_| self.is_vital && self.is_missed_in_schema.load(Relaxed))
    }

    pub fn finding(&self) -> Option<Finding> {
        let (message, remedy) = (format!("{} {}", self.key, self.complaint), format!("correct or remove {}", self.key));
        let finding = if self.is_vital {
            Finding::error("mask-matches-nothing", message, remedy)
        } else {
            Finding::warning("matches-nothing", message, remedy)
        };
        (!self.is_used.load(Relaxed)).then_some(finding)
    }
}
