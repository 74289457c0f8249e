//! Imports schemas in IMPORT mode, where each keeps the id and the version number that it has in the source.
//!
//! Confluent silently overwrites an existing version, and other registries ignore a posted id. So every id and version
//! number is checked first, and every write is read back.

use std::collections::{BTreeSet, HashMap};

use reschema_transform::Finding;

use super::compare::may_stand_for;
use super::compatibility::stale_latest;
use super::{Action, Ids, PlannedVersion, SubjectPlan, TargetRegistry, WriteError, WrittenVersion};
use crate::overrides::{ALLOW_KEY, IMPORT_DIFFERS, NO_IMPORT_MODE, TARGET_MODE};
use crate::protobuf::IndexMap;
use crate::registry::split_context;
use crate::stored::StoredSchema;
use crate::sync::catalog::HistoryEntry;
use crate::sync::rewritten::RewrittenSchema;
use crate::{Registry, RegistryError, SchemaId};

/// The first of the spare version numbers, which the source's history will never reach.
const BEYOND_ANY_HISTORY: i32 = 1_000_000;
const IMPORT: &str = "IMPORT";

/// Holds a subject in IMPORT mode, and restores its previous mode however the import ends.
pub(crate) struct ImportMode<'a> {
    registry: Registry,
    pub subject: &'a str,
    /// `None` if the mode was not switched, or has already been restored.
    previous: Option<PreviousMode>,
}

/// The mode that a subject had before it was switched to IMPORT.
struct PreviousMode {
    /// `None` if the subject had no mode of its own.
    own: Option<String>,
}

impl ImportMode<'_> {
    pub fn end(&mut self) -> Result<(), RegistryError> {
        let Some(PreviousMode { own: mode }) = self.previous.take() else { return Ok(()) };
        let Self { registry, subject, .. } = &*self;
        registry.set_mode(subject, mode.as_deref()).inspect_err(|_| tracing::error!("{}", left_in_import(subject)))?;
        // A replica that still showed IMPORT would make the next import of this subject skip the switch.
        registry.eventually(|| Ok((registry.own_mode(subject)? == mode).then_some(()))).map(drop)
    }
}

impl Drop for ImportMode<'_> {
    fn drop(&mut self) {
        self.end().ok();
    }
}

impl<'a> TargetRegistry<'a> {
    /// Refuses a target that would not keep an id. Writes nothing.
    pub fn require_import(&self) -> Result<(), RegistryError> {
        if self.catalog.registry.dialect()?.can_import() || self.options.allows(NO_IMPORT_MODE) {
            return Ok(());
        }
        Err(RegistryError::Settings(format!(
            "{}. If this registry does have such a mode, set {ALLOW_KEY}={NO_IMPORT_MODE}",
            self.lacks_import()
        )))
    }

    /// Plans the import of a subject, and finds the ids and version numbers that clash with the target's. Writes
    /// nothing.
    pub(super) fn assess_import(
        &self,
        subject: &str,
        schemas: Vec<RewrittenSchema>,
    ) -> Result<SubjectPlan, RegistryError> {
        let (mut plan, history) = self.read_subject(subject, &schemas)?;
        let was_interrupted = self.catalog.registry.own_mode(&plan.settings.subject)?.as_deref() == Some(IMPORT);
        let mut taken: BTreeSet<_> = schemas.iter().filter_map(RewrittenSchema::number).collect();
        let last_of_source = taken.last().copied().unwrap_or(0);
        taken.extend(history.iter().map(|entry| entry.version.number));
        let mut earlier = HashMap::new();
        for rewritten in schemas {
            let mut planned = PlannedVersion::new(rewritten, Action::Register);
            let id = planned.rewritten.source_id;
            let number = planned.rewritten.number();
            // A schema that is not a version of the source subject is imported under an unused number, and
            // soft-deleted.
            let ends_deleted = planned.rewritten.is_deleted || number.is_none();
            planned.number = match number {
                Some(number @ 1..) => number,
                _ => match history.iter().find(|entry| Some(entry.version.id) == id) {
                    Some(imported) => imported.version.number,
                    None => take_spare_number(&mut taken, last_of_source),
                },
            };
            let first = *earlier.entry((id, planned.number)).or_insert(plan.versions.len());
            if first < plan.versions.len() {
                planned.action = Action::Repeat(first);
            } else {
                planned.action = if ends_deleted { Action::RegisterDeleted } else { Action::Register };
                let occupant = history.iter().find(|entry| entry.version.number == planned.number);
                // The process may have been killed between importing a deleted version and deleting it.
                let is_half_done = occupant.is_some_and(|entry| was_interrupted && ends_deleted && !entry.is_deleted);
                if !is_half_done && let Some(occupant) = occupant {
                    planned.action = Action::Exists(Ids::of(&occupant.version));
                }
                for finding in self.clashes(&plan, &planned, occupant)? {
                    if finding.is_error() {
                        planned.action = Action::Refuse;
                    }
                    plan.problems.push(planned.rewritten.problem(finding));
                }
                self.check_encryption(&mut plan, &mut planned);
            }
            plan.versions.push(planned);
        }
        plan.note_undeleted_versions();
        if let Some(PlannedVersion { rewritten, number, .. }) =
            plan.versions.iter().rfind(|planned| planned.rewritten.is_latest)
            && let Some(latest) = history.iter().rfind(|entry| !entry.is_deleted && entry.version.number > *number)
        {
            plan.problems
                .push(rewritten.problem(stale_latest(subject, &format!("its version {}", latest.version.number))));
        }
        if was_interrupted && let Some(planned) = plan.versions.first() {
            plan.problems.push(planned.rewritten.problem(left_in_import(subject)));
        }
        Ok(plan)
    }

    fn clashes(
        &self,
        plan: &SubjectPlan,
        planned: &PlannedVersion,
        occupant: Option<&HistoryEntry>,
    ) -> Result<Vec<Finding>, RegistryError> {
        let PlannedVersion { rewritten, number, .. } = planned;
        let subject = &plan.settings.subject;
        let clash = |why: String| Ok(vec![RewrittenSchema::clash(&why)]);
        let Some(id) = rewritten.source_id else {
            return clash(
                "records name the schema by its GUID, and it is not a version of the topic's subject, so it has no id \
                 to preserve"
                    .into(),
            );
        };
        let holder = match occupant.filter(|entry| entry.version.id == id) {
            Some(entry) => Some(entry.stored.clone()),
            None => self.catalog.schema(SchemaId::Id(id), split_context(subject).0)?,
        };
        if holder.as_ref().is_some_and(|holder| !may_stand_for(holder, rewritten)) {
            return clash(format!("id {id} stands for another schema in the target"));
        }
        match occupant {
            Some(entry) if entry.version.id != id => {
                return clash(format!(
                    "version {number} of {subject} is taken by id {} in the target",
                    entry.version.id
                ));
            }
            Some(entry) if entry.is_deleted && !rewritten.is_deleted && rewritten.version.is_some() => {
                return clash(format!("version {number} of {subject} is soft-deleted in the target"));
            }
            _ => {}
        }
        let mut findings = Vec::new();
        if let Some(holder) = holder.filter(|holder| holder.identity() != rewritten.identity()) {
            findings.extend(self.differences_of_import(subject, id, rewritten, &holder)?);
        }
        if planned.action.is_written() {
            findings.extend(self.foreign_reference(rewritten)?.map(|why| RewrittenSchema::clash(&why)));
            if let Some(mode) =
                self.catalog.registry.effective_mode(subject)?.filter(|mode| mode.starts_with("READONLY"))
            {
                let message = format!("{subject} is in {mode} mode in the target");
                findings.push(self.options.refusal(TARGET_MODE, message, "put the target in READWRITE mode"));
            }
        }
        Ok(findings)
    }

    /// Reports how the schema that the target already has under this id differs. A schema that decodes alike may still
    /// be a different one, unless the registry has only normalized it.
    fn differences_of_import(
        &self,
        subject: &str,
        id: i32,
        rewritten: &RewrittenSchema,
        holder: &StoredSchema,
    ) -> Result<Vec<Finding>, RegistryError> {
        let is_respelled = self.catalog.spelling(subject, &rewritten.identity()) == Some(holder.identity())
            || self
                .search(holder.subject.as_deref().unwrap_or(subject), rewritten, true)?
                .is_some_and(|found| found.id == id);
        if is_respelled {
            self.catalog.note_spelling(subject, rewritten.identity(), holder.identity());
            return Ok(self.differences(subject, rewritten, holder));
        }
        let message = format!(
            "id {id} stands for a schema in the target that has the same fields as the source's, but differs in other \
             ways"
        );
        let remedy = "compare the two schemas, and import into an empty context with target.schema.registry.context";
        let mut findings = vec![self.options.refusal(IMPORT_DIFFERS, message, remedy)];
        findings.extend(self.differences(subject, rewritten, holder).into_iter().filter(Finding::is_error));
        Ok(findings)
    }

    /// Puts one subject in IMPORT mode. It never switches a context or the whole registry, which hold other people's
    /// subjects.
    pub fn begin_import(&self, plan: &'a SubjectPlan) -> Result<ImportMode<'a>, RegistryError> {
        let registry = &self.catalog.registry;
        let subject = plan.settings.subject.as_str();
        let mut importing = ImportMode { registry: registry.uninterruptible(), subject, previous: None };
        let is_importing = || Ok(registry.effective_mode(subject)?.filter(|mode| mode == IMPORT));
        if is_importing()?.is_none() {
            // The previous mode is noted before the switch, as a call that times out may still take effect. If the
            // subject is in IMPORT mode by now, another instance has switched it, and that is not the mode to restore.
            importing.previous = Some(PreviousMode { own: registry.own_mode(subject)?.filter(|mode| mode != IMPORT) });
            let switched = registry.set_mode(subject, Some(IMPORT));
            if switched.as_ref().is_err_and(RegistryError::is_rejection) {
                importing.previous = None;
            }
            switched?;
            if registry.eventually(is_importing)?.is_none() {
                return Err(registry.lagging(&format!("the IMPORT mode that {subject} has just been given")));
            }
        }
        self.configuring(&plan.settings, || Ok(importing))
    }

    pub fn import(&self, importing: &ImportMode<'_>, planned: &PlannedVersion) -> Result<WrittenVersion, WriteError> {
        let registry = &self.catalog.registry;
        let subject = importing.subject;
        let rewritten = &planned.rewritten;
        let id = rewritten.source_id.unwrap_or_default();
        let number = planned.number;
        if registry.version(subject, number)?.is_some_and(|version| version.id != id) {
            return Err(WriteError::Refused(RewrittenSchema::clash(&format!(
                "version {number} of {subject} has just been taken by another schema in the target"
            ))));
        }
        // If the id already exists, a registry refuses any other text for it, even one that only differs in formatting.
        let known = registry.find_schema(SchemaId::Id(id), split_context(subject).0)?;
        let text = known.map_or_else(|| rewritten.text.clone(), |found| found.schema);
        if registry.import(subject, &text, id, number)? != id {
            return Err(WriteError::Registry(RegistryError::Settings(self.lacks_import())));
        }
        // A deleted version must not stay live because of an interrupt.
        let registry = if planned.action == Action::RegisterDeleted { &registry.uninterruptible() } else { registry };
        let Some(version) = registry.eventually(|| registry.version(subject, number))? else {
            return Err(registry.lagging(&format!("version {number} of {subject}, which it has just accepted")).into());
        };
        if planned.action == Action::RegisterDeleted {
            registry.soft_delete(subject, number)?;
        }
        let mut written = self.read_back(subject, id, rewritten)?;
        if let Some(sent) = rewritten.text.messages()
            && let Some(kept) = version.schema.messages()
            && IndexMap::new(&sent, &kept).is_some()
        {
            let message = format!(
                "{subject} has the Protobuf messages in another order than the source, and records name their message \
                 by its position"
            );
            let remedy = "copy the records with `run`, which adjusts those positions; a byte-for-byte copy would be \
                          misread";
            written.findings.push(Finding::warning("message-order-changes", message, remedy));
        }
        Ok(written)
    }

    fn lacks_import(&self) -> String {
        let url = self.catalog.registry.url();
        format!(
            "the schema registry at {url} has no IMPORT mode that keeps a posted id; Apicurio and Karapace have none. \
             Leave out --preserve-ids and preserve.ids"
        )
    }

    /// Says which referenced version of another context the target lacks, if any. This migration does not import other
    /// contexts, so their subjects must be there already.
    fn foreign_reference(&self, rewritten: &RewrittenSchema) -> Result<Option<String>, RegistryError> {
        for reference in
            rewritten.text.references.iter().filter(|reference| !split_context(&reference.subject).0.is_empty())
        {
            if self.catalog.registry.version(&reference.subject, reference.version)?.is_none() {
                return Ok(Some(format!(
                    "this version refers to version {} of {}, whose context must be migrated first",
                    reference.version, reference.subject
                )));
            }
        }
        Ok(None)
    }
}

/// Picks a version number that is not in `taken`, and adds it. It prefers a gap in the source's history.
fn take_spare_number(taken: &mut BTreeSet<i32>, last_of_source: i32) -> i32 {
    let mut spare = (1..last_of_source).chain(BEYOND_ANY_HISTORY..i32::MAX);
    let number = spare.find(|number| !taken.contains(number)).unwrap_or(i32::MAX);
    taken.insert(number);
    number
}

fn left_in_import(subject: &str) -> Finding {
    let message = format!(
        "{subject} is in IMPORT mode, perhaps because an import was killed, and accepts no ordinary registrations in \
         that mode"
    );
    Finding::warning(
        "left-in-import",
        message,
        format!("when the import is complete, send DELETE /mode/{subject} to the target registry"),
    )
}
