//! Copies and renumbers a schema's references. A reference names a version by its number, which differs between
//! registries.

use std::collections::{HashMap, HashSet};

use reschema_transform::Finding;

use super::compatibility::unforeseen_break;
use super::{Ids, TargetRegistry, WriteError};
use crate::references::MAX_REFERENCE_DEPTH;
use crate::registry::ListedVersion;
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::SubjectVersion;
use crate::{Reference, RegistryError, SchemaId, SchemaText, Version};

/// Copies referenced versions to the target, each once.
pub(super) struct ReferenceCopier<'a> {
    target: &'a TargetRegistry<'a>,
    /// The target's number for each source subject and version.
    copied: HashMap<SubjectVersion, i32>,
    /// Versions that are deleted in the source, and live in the target until all that refer to them are written.
    temporary: Vec<Version>,
}

impl<'a> ReferenceCopier<'a> {
    pub fn new(target: &'a TargetRegistry<'a>) -> Self {
        Self { target, copied: HashMap::new(), temporary: Vec::new() }
    }

    /// Copies what `text` refers to, dependencies first, and points it at the copies.
    pub fn copy_for(&mut self, text: &SchemaText) -> Result<SchemaText, WriteError> {
        self.copy_within(text, MAX_REFERENCE_DEPTH)
    }

    pub fn delete_temporary(self) -> Result<(), RegistryError> {
        let registry = self.target.catalog.registry.uninterruptible();
        for Version { subject, number, id, .. } in self.temporary.iter().rev() {
            let mut why_not = "the target registry cannot soft-delete it".to_owned();
            if registry.dialect()?.can_soft_delete(registry.versions(subject)?.len() > 1) {
                match self.target.soft_delete(subject, *id) {
                    Ok(()) => continue,
                    Err(error) if error.is_rejection() => why_not = error.to_string(),
                    Err(error) => return Err(error),
                }
            }
            tracing::warn!(
                "version {number} of {subject} is deleted in the source, and stays live in the target: {why_not}"
            );
        }
        Ok(())
    }

    fn copy_within(&mut self, text: &SchemaText, depth_left: usize) -> Result<SchemaText, WriteError> {
        let mut text = text.clone().unnumbered();
        if !self.target.is_one_registry() {
            for reference in &mut text.references {
                reference.version =
                    self.copy(reference, depth_left.checked_sub(1).ok_or_else(|| uncopied_reference(reference))?)?;
            }
        }
        Ok(text)
    }

    /// Copies a referenced version, and returns its number in the target. Earlier versions are copied first, so that
    /// the subject's history stays in order.
    fn copy(&mut self, reference: &Reference, depth_left: usize) -> Result<i32, WriteError> {
        let subject = &reference.subject;
        let source = &self.target.source.registry;
        let read =
            |number| source.version_in_any_context(subject, number)?.ok_or_else(|| uncopied_reference(reference));
        let key = |number| SubjectVersion::new(subject, number);
        let wanted = if reference.version == -1 { read(-1)?.number } else { reference.version };
        if let Some(copy) = self.copied.get(&key(wanted)) {
            return Ok(*copy);
        }
        for ListedVersion { number, is_deleted } in source.all_versions(subject)?.versions {
            if (number == wanted || number < wanted && !is_deleted) && !self.copied.contains_key(&key(number)) {
                let version = read(number)?;
                let text = self.copy_within(&version.schema, depth_left)?;
                let copy = self.register(subject, &version, &text, is_deleted)?;
                self.copied.insert(key(number), copy.number);
            }
        }
        self.copied.get(&key(wanted)).copied().ok_or_else(|| uncopied_reference(reference))
    }

    /// Finds a live version that equals the original, although the registry's lookup does not match it. It may differ
    /// in white space, or have its own references inlined.
    fn find_respelled(&self, subject: &str, original: &Version) -> Result<Option<Version>, RegistryError> {
        let identity = self.target.source.read(original.schema.clone())?.identity();
        let mut entries = self.target.catalog.history(subject)?.entries.into_iter();
        Ok(entries.rfind(|entry| !entry.is_deleted && entry.stored.identity() == identity).map(|entry| entry.version))
    }

    fn register(
        &mut self,
        subject: &str,
        original: &Version,
        text: &SchemaText,
        is_deleted: bool,
    ) -> Result<Version, WriteError> {
        let target = self.target;
        let registry = &target.catalog.registry;
        let (real, own) = registry.follow_alias(subject)?;
        if let Some(copy) = registry.lookup(&real, text)? {
            return Ok(copy);
        }
        let live = registry.versions(&real)?;
        if !live.is_empty()
            && let Some(copy) = self.find_respelled(&real, original)?
        {
            return Ok(copy);
        }
        let source_subject = original.subject.as_str();
        let settings = target.settings(real, own, live.is_empty(), Some(source_subject))?;
        // As for any subject, a break is copied only among the source's own versions.
        let ours: HashSet<_> =
            self.copied.iter().filter(|(original, _)| original.subject == subject).map(|(_, copy)| copy).collect();
        let is_ours = live.iter().all(|number| ours.contains(number));
        let may_break = (is_deleted || is_ours)
            && target.wanted_level(Some(source_subject))? == Some(settings.level)
            && target.may_lift_level()?;
        if target.configuring(&settings, || target.post(&settings, text, may_break, false))?.was_unchecked
            && !is_deleted
        {
            tracing::warn!("{}", unforeseen_break(&settings));
        }
        // A version that is live only temporarily must be found even after an interrupt, so that it can be deleted
        // again.
        let registry = if is_deleted { &registry.uninterruptible() } else { registry };
        let copy = registry.eventually(|| registry.lookup(&settings.subject, text))?;
        let copy = copy.ok_or_else(|| registry.lagging(&format!("the version that it has just added to {subject}")))?;
        if is_deleted {
            self.temporary.push(copy.clone());
        } else if !is_ours {
            tracing::warn!(
                "a schema refers to {subject}, so version {} was added to that subject in the target, where it \
                 replaces another version as the latest",
                copy.number
            );
        }
        Ok(copy)
    }
}

impl TargetRegistry<'_> {
    /// The source's own ids, for a schema that cannot be registered in the same registry again. It refers to a
    /// deleted version, which is the source's and must stay deleted. Avro is inlined instead.
    pub(super) fn ids_to_keep(&self, rewritten: &RewrittenSchema) -> Result<Option<Ids>, RegistryError> {
        let registry = &self.source.registry;
        if !self.is_one_registry() || rewritten.schema.is_some() {
            return Ok(None);
        }
        let Some(id) = rewritten.source_id else { return Ok(None) };
        for Reference { subject, version, .. } in &rewritten.text.references {
            if !registry.versions(subject)?.contains(version) {
                let found = registry.find_schema(SchemaId::Id(id), &rewritten.source_subject)?;
                return Ok(found.map(|found| Ids { id, guid: found.guid }));
            }
        }
        Ok(None)
    }

    /// The schema's text with the target's numbers in its references, if the target has them all. It writes nothing.
    pub(super) fn as_in_target(&self, rewritten: &RewrittenSchema) -> Result<Option<SchemaText>, RegistryError> {
        if rewritten.has_target_references {
            return Ok(Some(rewritten.text.clone()));
        }
        self.renumber(&rewritten.text, &mut HashMap::new(), MAX_REFERENCE_DEPTH)
    }

    fn renumber(
        &self,
        text: &SchemaText,
        known: &mut HashMap<Reference, i32>,
        depth_left: usize,
    ) -> Result<Option<SchemaText>, RegistryError> {
        let mut text = text.clone().unnumbered();
        if self.is_one_registry() {
            return Ok(Some(text));
        }
        for reference in &mut text.references {
            if !known.contains_key(reference) {
                let Some(number) = self.number_in_target(reference, known, depth_left)? else { return Ok(None) };
                known.insert(reference.clone(), number);
            }
            reference.version = known[reference];
        }
        Ok(Some(text))
    }

    fn number_in_target(
        &self,
        reference: &Reference,
        known: &mut HashMap<Reference, i32>,
        depth_left: usize,
    ) -> Result<Option<i32>, RegistryError> {
        let referred = self.source.registry.version_in_any_context(&reference.subject, reference.version)?;
        let Some(referred) = referred else { return Ok(None) };
        let Some(depth_left) = depth_left.checked_sub(1) else { return Ok(None) };
        let Some(text) = self.renumber(&referred.schema, known, depth_left)? else { return Ok(None) };
        match self.catalog.registry.search(&reference.subject, &text, true) {
            Err(RegistryError::Refused { status: 422, .. }) => Ok(None),
            found => Ok(found?.map(|copy| copy.number)),
        }
    }
}

fn uncopied_reference(Reference { subject, version, .. }: &Reference) -> WriteError {
    let message = format!("version {version} of {subject}, which the schema refers to, could not be copied");
    WriteError::Refused(Finding::error("registry-refused", message, "register that subject in the target first"))
}
