//! Registers the schemas of a subject, and reads each back.

use std::collections::HashSet;

use super::compatibility::unforeseen_break;
use super::post::PostedVersion;
use super::references::ReferenceCopier;
use super::{Action, PlannedVersion, SubjectPlan, TargetRegistry, WriteError, WrittenVersion};
use crate::RegistryError;

/// Writes the subjects of one survey, one after the other.
pub(crate) struct VersionWriter<'a> {
    target: &'a TargetRegistry<'a>,
    references: ReferenceCopier<'a>,
    /// The subject that is being written.
    subject: String,
    /// The ids that are live in that subject, including those just written.
    live_ids: HashSet<i32>,
}

impl<'a> VersionWriter<'a> {
    pub fn new(target: &'a TargetRegistry<'a>) -> Self {
        Self { target, references: ReferenceCopier::new(target), subject: String::new(), live_ids: HashSet::new() }
    }

    pub fn register(&mut self, plan: &SubjectPlan, planned: &PlannedVersion) -> Result<WrittenVersion, WriteError> {
        let target = self.target;
        let rewritten = &planned.rewritten;
        let settings = &plan.settings;
        if self.subject != plan.subject {
            self.subject.clone_from(&plan.subject);
            self.live_ids.clone_from(&plan.live_ids);
        }
        // A deleted version is registered with its references inlined: they may be deleted too, and a registry refuses
        // a new reference to a deleted version.
        let must_inline = rewritten.is_deleted && !rewritten.text.references.is_empty();
        let inlined = if must_inline { rewritten.inlined() } else { None };
        let text = match inlined {
            Some(text) => text.unnumbered(),
            None if rewritten.has_target_references => rewritten.text.clone(),
            None => self.references.copy_for(&rewritten.text)?,
        };
        let post = || target.post(settings, &text, planned.may_break, planned.is_rollback);
        // Some registries forget a subject's level when its last live version is deleted.
        let PostedVersion { id, was_unchecked } =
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
