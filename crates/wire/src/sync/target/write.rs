//! Registers the schemas of a subject, and reads each back.

use std::collections::HashSet;

use super::compatibility::unforeseen_break;
use super::post::Posted;
use super::references::References;
use super::{Action, PlannedVersion, SubjectPlan, TargetRegistry, WriteError, Written};
use crate::RegistryError;

/// Writes the subjects of one survey, one after the other.
pub(crate) struct VersionWriter<'a> {
    target: &'a TargetRegistry<'a>,
    references: References<'a>,
    /// The subject at hand, and the ids that this has made live in it.
    subject: String,
    live_ids: HashSet<i32>,
}

impl<'a> VersionWriter<'a> {
    pub fn new(target: &'a TargetRegistry<'a>) -> Self {
        Self { target, references: References::new(target), subject: String::new(), live_ids: HashSet::new() }
    }

    pub fn register(&mut self, plan: &SubjectPlan, planned: &PlannedVersion) -> Result<Written, WriteError> {
        let (target, PlannedVersion { rewritten, .. }, settings) = (self.target, planned, &plan.settings);
        if self.subject != plan.subject {
            (self.subject, self.live_ids) = (plan.subject.clone(), plan.live_ids.clone());
        }
        // What a deleted version refers to may be deleted too, and a new reference to that is refused.
        let inlined = rewritten.inlined().filter(|_| rewritten.is_deleted && !rewritten.text.references.is_empty());
        let text = match inlined {
            Some(text) => text.unnumbered(),
            None if rewritten.has_target_references => rewritten.text.clone(),
            None => self.references.copy_for(&rewritten.text)?,
        };
        let post = || target.post(settings, &text, planned.may_break, planned.is_rollback);
        // Some registries forget a subject's level when its last live version is deleted.
        let Posted { id, was_unchecked } =
            if self.live_ids.is_empty() { target.configuring(settings, post) } else { post() }?;
        let written = target.read_back(&settings.subject, id, rewritten);
        if matches!(written, Err(WriteError::Refused(_))) {
            return written;
        }
        // A deleted version must not stay live because reading it back was interrupted.
        if planned.action != Action::RegisterDeleted {
            self.live_ids.insert(id);
        } else if !self.live_ids.contains(&id) {
            // A registry that normalizes may have answered with a live version, which must stay.
            target.soft_delete(&settings.subject, id)?;
        }
        let mut written = written?;
        if was_unchecked && !planned.is_known_break && planned.action != Action::RegisterDeleted {
            written.findings.push(unforeseen_break(settings));
        }
        Ok(written)
    }

    /// Deletes again what was registered only so that a deleted version could refer to it.
    pub fn finish(self) -> Result<(), RegistryError> {
        self.references.delete_temporary()
    }
}
