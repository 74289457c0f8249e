//! Registers the images of a subject, and reads each back.

use std::collections::HashSet;

use super::compatibility::unforeseen_break;
use super::references::References;
use super::{Failure, Settings, Standing, Step, SubjectPlan, Target, Written};
use crate::{RegistryError, SchemaText};

/// Writes the subjects of one survey, one after the other.
pub(crate) struct Writer<'a> {
    target: &'a Target<'a>,
    references: References<'a>,
    /// The subject at hand, and the ids that this has made live in it.
    subject: String,
    live_ids: HashSet<i32>,
}

pub(super) struct Posted {
    id: i32,
    /// Whether the subject's level had to be lifted for it.
    pub was_unchecked: bool,
}

impl<'a> Writer<'a> {
    pub fn new(target: &'a Target<'a>) -> Self {
        Self { target, references: References::new(target), subject: String::new(), live_ids: HashSet::new() }
    }

    pub fn register(&mut self, plan: &SubjectPlan, step: &Step) -> Result<Written, Failure> {
        let (target, Step { image, .. }, settings) = (self.target, step, &plan.settings);
        if self.subject != plan.subject {
            (self.subject, self.live_ids) = (plan.subject.clone(), plan.live_ids.clone());
        }
        // What a deleted version refers to may be deleted too, and a new reference to that is refused.
        let inlined = image.inlined().filter(|_| image.is_deleted && !image.text.references.is_empty());
        let text = match inlined {
            Some(text) => text.unnumbered(),
            None => self.references.copy_for(&image.text)?,
        };
        let post = || target.post(settings, &text, step.may_break, step.is_rollback);
        // Some registries forget a subject's level when its last live version is deleted.
        let Posted { id, was_unchecked } =
            if self.live_ids.is_empty() { target.configuring(settings, post) } else { post() }?;
        let written = target.read_back(&settings.subject, id, image);
        if matches!(written, Err(Failure::Refused(_))) {
            return written;
        }
        // A deleted version must not stay live because reading it back was interrupted.
        if step.standing != Standing::Retired {
            self.live_ids.insert(id);
        } else if !self.live_ids.contains(&id) {
            // A registry that normalizes may have answered with a live version, which must stay.
            target.retire(&settings.subject, id)?;
        }
        let mut written = written?;
        if was_unchecked && !step.is_known_break && step.standing != Standing::Retired {
            written.findings.push(unforeseen_break(settings));
        }
        Ok(written)
    }

    /// Deletes again what was registered only so that a deleted version could refer to it.
    pub fn finish(self) -> Result<(), RegistryError> {
        self.references.retire_revived()
    }
}

impl Target<'_> {
    pub(super) fn post(
        &self,
        settings: &Settings,
        text: &SchemaText,
        may_break: bool,
        is_rollback: bool,
    ) -> Result<Posted, RegistryError> {
        let registry = &self.target.registry;
        let register = |subject: &str, text: &SchemaText| match is_rollback {
            true => registry.register_as_latest(subject, text),
            false => registry.register(subject, text),
        };
        match register(&settings.subject, text) {
            Err(RegistryError::Refused { status: 409, .. }) if may_break => {
                Ok(Posted { id: self.register_unchecked(settings, text, register)?, was_unchecked: true })
            }
            other => Ok(Posted { id: other?, was_unchecked: false }),
        }
    }

    /// Soft-deletes the version that was just registered under this id. Another instance may have added later ones.
    pub(super) fn retire(&self, subject: &str, id: i32) -> Result<(), RegistryError> {
        let registry = self.target.registry.uninterruptible();
        let find = || {
            for number in registry.versions(subject)?.into_iter().rev() {
                if registry.version(subject, number)?.is_some_and(|it| it.id == id) {
                    return Ok(Some(number));
                }
            }
            Ok(None)
        };
        // If it never shows, another instance has deleted it.
        let Some(number) = registry.eventually(find)? else { return Ok(()) };
        registry.soft_delete(subject, number)?;
        // A replica that still saw it would give its id for the next version, and register nothing.
        let is_gone = || Ok((!registry.versions(subject)?.contains(&number)).then_some(()));
        registry
            .eventually(is_gone)?
            .ok_or_else(|| registry.lagging(&format!("that version {number} of {subject} is deleted")))
    }
}
