//! Adds one version to a subject, or soft-deletes it again.

use super::{SubjectSettings, TargetRegistry};
use crate::{RegistryError, SchemaText};

pub(super) struct PostedVersion {
    pub id: i32,
    /// Whether the subject had to be set to the level NONE for it.
    pub was_unchecked: bool,
}

impl TargetRegistry<'_> {
    pub(super) fn post(
        &self,
        settings: &SubjectSettings,
        text: &SchemaText,
        may_break: bool,
        is_rollback: bool,
    ) -> Result<PostedVersion, RegistryError> {
        let registry = &self.catalog.registry;
        let register = |subject: &str, text: &SchemaText| {
            if is_rollback { registry.register_as_latest(subject, text) } else { registry.register(subject, text) }
        };
        match register(&settings.subject, text) {
            Err(RegistryError::Refused { status: 409, .. }) if may_break => {
                Ok(PostedVersion { id: self.register_unchecked(settings, text, register)?, was_unchecked: true })
            }
            other => Ok(PostedVersion { id: other?, was_unchecked: false }),
        }
    }

    /// Soft-deletes the version that was just registered under this id. Another instance may have added later ones.
    pub(super) fn soft_delete(&self, subject: &str, id: i32) -> Result<(), RegistryError> {
        let registry = self.catalog.registry.uninterruptible();
        let find = || {
            for number in registry.versions(subject)?.into_iter().rev() {
                if registry.version(subject, number)?.is_some_and(|version| version.id == id) {
                    return Ok(Some(number));
                }
            }
            Ok(None)
        };
        // If the version never appears, another instance has deleted it.
        let Some(number) = registry.eventually(find)? else { return Ok(()) };
        registry.soft_delete(subject, number)?;
        // A replica that still showed the version would answer the next registration with its id, and register nothing.
        let is_gone = || Ok((!registry.versions(subject)?.contains(&number)).then_some(()));
        registry
            .eventually(is_gone)?
            .ok_or_else(|| registry.lagging(&format!("that version {number} of {subject} is deleted")))
    }
}
