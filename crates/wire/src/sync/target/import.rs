//! IMPORT mode: each image keeps the id and the version number of its source.
//!
//! Confluent overwrites an occupied version without a word, and other registries ignore a posted id. So
//! every place is looked at first, and every write is read back.

use std::collections::{BTreeSet, HashMap};

use reschema_transform::Finding;

use super::compare::may_stand_for;
use super::compatibility::stale_latest;
use super::{Failure, Ids, Standing, Step, SubjectPlan, Target, Written};
use crate::overrides::{ALLOW_KEY, IMPORT_DIFFERS, NO_IMPORT_MODE, TARGET_MODE};
use crate::protobuf::{IndexMap, Messages};
use crate::registry::split_context;
use crate::stored::Stored;
use crate::sync::catalog::Entry;
use crate::sync::image::Image;
use crate::{Registry, RegistryError, SchemaId};

/// Where version numbers begin that the source will never use.
const BEYOND_ANY_HISTORY: i32 = 1_000_000;
const IMPORT: &str = "IMPORT";

/// Holds a subject in IMPORT mode, and puts back the mode that it had however the import ends.
pub(crate) struct Importing<'a> {
    registry: Registry,
    pub subject: &'a str,
    /// The subject's own mode before, which may be none; `None` if nothing was switched.
    earlier: Option<Option<String>>,
}

impl Importing<'_> {
    pub fn end(&mut self) -> Result<(), RegistryError> {
        let (Some(mode), Self { registry, subject, .. }) = (self.earlier.take(), &*self) else { return Ok(()) };
        registry.set_mode(subject, mode.as_deref()).inspect_err(|_| tracing::error!("{}", left_in_import(subject)))?;
        // A replica that still showed IMPORT would make the next import of this subject skip the switch.
        registry.eventually(|| Ok((registry.own_mode(subject)? == mode).then_some(()))).map(drop)
    }
}

impl Drop for Importing<'_> {
    fn drop(&mut self) {
        self.end().ok();
    }
}

impl<'a> Target<'a> {
    /// Refuses a target that would not keep an id. Writes nothing.
    pub fn require_import(&self) -> Result<(), RegistryError> {
        if self.target.registry.dialect()?.can_import() || self.options.allows(NO_IMPORT_MODE) {
            return Ok(());
        }
        Err(RegistryError::Settings(format!(
            "{}. If this registry has one, set {ALLOW_KEY}={NO_IMPORT_MODE}",
            self.lacks_import()
        )))
    }

    /// Finds what clashes with the target. Writes nothing.
    pub(super) fn assess_import(&self, subject: &str, images: Vec<Image>) -> Result<SubjectPlan, RegistryError> {
        let (mut plan, history) = self.look_at(subject, &images)?;
        let was_interrupted = self.target.registry.own_mode(&plan.settings.subject)?.as_deref() == Some(IMPORT);
        let mut taken: BTreeSet<_> = images.iter().filter_map(Image::number).collect();
        let last_of_source = taken.last().copied().unwrap_or(0);
        taken.extend(history.iter().map(|entry| entry.version.number));
        let mut earlier = HashMap::new();
        for image in images {
            let mut step = Step::new(image, Standing::New);
            let (id, number) = (step.image.source_id, step.image.number());
            // A schema that is no version of the source subject is soft-deleted, under a number that is not in use.
            let is_retired = step.image.is_deleted || number.is_none();
            step.number = number.filter(|number| *number > 0).unwrap_or_else(|| {
                let imported = history.iter().find(|entry| Some(entry.version.id) == id).map(|it| it.version.number);
                let mut spare = (1..last_of_source).chain(BEYOND_ANY_HISTORY..i32::MAX);
                imported.or_else(|| spare.find(|number| taken.insert(*number))).unwrap_or(i32::MAX)
            });
            let first = *earlier.entry((id, step.number)).or_insert(plan.steps.len());
            if first < plan.steps.len() {
                step.standing = Standing::Repeat(first);
            } else {
                step.standing = if is_retired { Standing::Retired } else { Standing::New };
                let occupant = history.iter().find(|entry| entry.version.number == step.number);
                // A kill can come between the import of a deleted version and its deletion.
                let is_half_done = occupant.is_some_and(|it| was_interrupted && is_retired && !it.is_deleted);
                if let Some(occupant) = occupant.filter(|_| !is_half_done) {
                    step.standing = Standing::Registered(Ids::of(&occupant.version));
                }
                for finding in self.clashes(&plan, &step, occupant)? {
                    step.standing = if finding.is_error() { Standing::Refused } else { step.standing };
                    plan.problems.push(step.image.problem(finding));
                }
                self.check_encryption(&mut plan, &mut step);
            }
            plan.steps.push(step);
        }
        plan.note_undeleted_versions();
        if let Some(Step { image, number, .. }) = plan.steps.iter().rfind(|step| step.image.is_latest)
            && let Some(latest) = history.iter().rfind(|entry| !entry.is_deleted && entry.version.number > *number)
        {
            plan.problems.push(image.problem(stale_latest(subject, &format!("its version {}", latest.version.number))));
        }
        if let Some(step) = plan.steps.first().filter(|_| was_interrupted) {
            plan.problems.push(step.image.problem(left_in_import(subject)));
        }
        Ok(plan)
    }

    fn clashes(
        &self,
        plan: &SubjectPlan,
        step: &Step,
        occupant: Option<&Entry>,
    ) -> Result<Vec<Finding>, RegistryError> {
        let (Step { image, number, .. }, subject) = (step, &plan.settings.subject);
        let clash = |why: String| Ok(vec![Image::clash(&why)]);
        let Some(id) = image.source_id else {
            return clash("records name the schema by its GUID, and it is no version of the topic's subject".into());
        };
        let holder = match occupant.filter(|entry| entry.version.id == id) {
            Some(entry) => Some(entry.stored.clone()),
            None => self.target.schema(SchemaId::Id(id), split_context(subject).0)?,
        };
        if holder.as_ref().is_some_and(|it| !may_stand_for(it, image)) {
            return clash(format!("id {id} stands for another schema in the target"));
        }
        match occupant {
            Some(it) if it.version.id != id => {
                return clash(format!("version {number} of {subject} is taken by id {}", it.version.id));
            }
            Some(it) if it.is_deleted && !image.is_deleted && image.version.is_some() => {
                return clash(format!("version {number} of {subject} is soft-deleted in the target"));
            }
            _ => {}
        }
        let mut findings = Vec::new();
        if let Some(holder) = holder.filter(|it| it.identity() != image.identity()) {
            findings.extend(self.differences_of_import(subject, id, image, &holder)?);
        }
        if step.standing.is_written() {
            findings.extend(self.foreign_reference(image)?.map(|why| Image::clash(&why)));
            if let Some(mode) = self.target.registry.effective_mode(subject)?.filter(|it| it.starts_with("READONLY")) {
                let message = format!("{subject} is {mode} in the target");
                findings.push(self.options.refusal(TARGET_MODE, message, "put the target in READWRITE mode"));
            }
        }
        Ok(findings)
    }

    /// An id that decodes alike may still be another schema, unless the registry has only spelled this one anew.
    fn differences_of_import(
        &self,
        subject: &str,
        id: i32,
        image: &Image,
        holder: &Stored,
    ) -> Result<Vec<Finding>, RegistryError> {
        let is_respelled = self.target.spelling(subject, &image.identity()) == Some(holder.identity())
            || self
                .search(holder.subject.as_deref().unwrap_or(subject), image, true)?
                .is_some_and(|found| found.id == id);
        if is_respelled {
            self.target.note_spelling(subject, image.identity(), holder.identity());
            return Ok(self.differences(subject, image, holder));
        }
        let message =
            format!("id {id} stands for a schema in the target that has the same fields, and differs otherwise");
        let remedy = "compare the two, and import into an empty context with target.schema.registry.context";
        let mut findings = vec![self.options.refusal(IMPORT_DIFFERS, message, remedy)];
        findings.extend(self.differences(subject, image, holder).into_iter().filter(Finding::is_error));
        Ok(findings)
    }

    /// Switches the one subject, and so never a scope that holds other people's.
    pub fn begin_import(&self, plan: &'a SubjectPlan) -> Result<Importing<'a>, RegistryError> {
        let (registry, subject) = (&self.target.registry, plan.settings.subject.as_str());
        let mut importing = Importing { registry: registry.uninterruptible(), subject, earlier: None };
        let is_importing = || Ok(registry.effective_mode(subject)?.filter(|mode| mode == IMPORT));
        if is_importing()?.is_none() {
            // Noted first, as a call that timed out may still have had its effect. If the subject is in IMPORT
            // by now, another instance has switched it, and that is not the mode to go back to.
            importing.earlier = Some(registry.own_mode(subject)?.filter(|mode| mode != IMPORT));
            let switched = registry.set_mode(subject, Some(IMPORT));
            if switched.as_ref().is_err_and(RegistryError::is_verdict) {
                importing.earlier = None;
            }
            switched?;
            if registry.eventually(is_importing)?.is_none() {
                return Err(registry.lagging(&format!("the IMPORT mode that {subject} has just been given")));
            }
        }
        self.configuring(&plan.settings, || Ok(importing))
    }

    pub fn import(&self, importing: &Importing<'_>, step: &Step) -> Result<Written, Failure> {
        let (registry, subject) = (&self.target.registry, importing.subject);
        let (image, id, number) = (&step.image, step.image.source_id.unwrap_or_default(), step.number);
        if registry.version(subject, number)?.is_some_and(|it| it.id != id) {
            return Err(Failure::Refused(Image::clash(&format!("version {number} of {subject} has just been taken"))));
        }
        // A registry refuses another spelling of what an id already stands for.
        let known = registry.find_schema(SchemaId::Id(id), split_context(subject).0)?;
        let text = known.map_or_else(|| image.text.clone(), |found| found.schema);
        if registry.import(subject, &text, id, number)? != id {
            return Err(Failure::Registry(RegistryError::Settings(self.lacks_import())));
        }
        // A deleted version must not stay live because of an interrupt.
        let registry = if step.standing == Standing::Retired { &registry.uninterruptible() } else { registry };
        let Some(version) = registry.eventually(|| registry.version(subject, number))? else {
            return Err(registry.lagging(&format!("version {number} of {subject}, which it has just taken")).into());
        };
        if step.standing == Standing::Retired {
            registry.soft_delete(subject, number)?;
        }
        let mut written = self.read_back(subject, id, image)?;
        let orders = [&image.text, &version.schema].map(|it| Messages::parse(&it.text).filter(|_| it.is_protobuf()));
        if let [Some(sent), Some(kept)] = orders
            && IndexMap::new(&sent, &kept).is_some()
        {
            let message =
                format!("{subject} has the Protobuf messages in another order, and records name them by their place");
            let remedy = "copy the records with `run`, which adjusts them; a copy of their bytes would be misread";
            written.findings.push(Finding::warning("message-order-changes", message, remedy));
        }
        Ok(written)
    }

    fn lacks_import(&self) -> String {
        let url = self.target.registry.url();
        format!(
            "the schema registry at {url} has no IMPORT mode that keeps a posted id; Apicurio and Karapace have none. \
             Leave out --preserve-ids and preserve.ids"
        )
    }

    /// Another context's ids are not this migration's to keep, so its subjects must be there already.
    fn foreign_reference(&self, image: &Image) -> Result<Option<String>, RegistryError> {
        for it in image.text.references.iter().filter(|it| !split_context(&it.subject).0.is_empty()) {
            if self.target.registry.version(&it.subject, it.version)?.is_none() {
                return Ok(Some(format!(
                    "it refers to version {} of {}, whose context must be migrated first",
                    it.version, it.subject
                )));
            }
        }
        Ok(None)
    }
}

fn left_in_import(subject: &str) -> Finding {
    let message =
        format!("{subject} is in IMPORT mode, as after an import that was killed, and takes no new schema while it is");
    Finding::warning(
        "left-in-import",
        message,
        format!("when the import is whole, send the target DELETE /mode/{subject}"),
    )
}
