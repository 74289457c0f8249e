//! Surveys of subjects on their own, without records, for `migrate`.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use reschema_transform::Finding;
use reschema_transform::internal::Usage;

use super::assess::{DryRunWrites, RegistrationPlan};
use super::{Presence, Registrar};
use crate::lock::lock;
use crate::parallel::parallel_map;
use crate::registry::{Config, unless_forbidden};
use crate::sync::rewritten::{Purpose, RewrittenSchema};
use crate::sync::scope::{ScopedProblem, SurveyScope};
use crate::sync::survey::{Inventory, Surveyor, distribute};
use crate::sync::target::{Action, PlannedVersion, TargetRegistry};
use crate::{Registry, RegistryError};

/// What would happen to some subjects, and to those that they refer to.
pub struct SubjectSurvey {
    inventories: Vec<Inventory>,
    plan: RegistrationPlan,
    is_applied: bool,
}

/// A finding about a subject of a migration.
#[derive(Clone, Debug)]
pub struct SubjectProblem {
    /// The source subject.
    pub subject: String,
    /// The number of its version, where the finding is about one.
    pub version: Option<i32>,
    /// What is wrong, and what to do.
    pub finding: Finding,
}

/// What becomes of one version in a migration.
#[derive(Clone, Debug)]
pub struct MigratedVersion {
    /// The subject that it comes from.
    pub source_subject: String,
    /// The version after the chain.
    pub rewritten: RewrittenSchema,
    /// The action that was planned before anything was written.
    pub action: Action,
    /// The id in the target. It is `None` until the target has assigned one, unless ids are preserved.
    pub target_id: Option<i32>,
}

impl Registrar {
    /// Works out what a migration would do, and writes nothing. A subject that is named after a topic goes through the
    /// chain, and any other is copied. `progress` is called for each subject that is read.
    pub fn survey_subjects(
        &self,
        subjects: &[String],
        progress: &(dyn Fn() + Sync),
    ) -> Result<SubjectSurvey, RegistryError> {
        let catalogs = self.catalogs()?;
        let mut inventories = self.read_subjects(&Surveyor::new(&self.chain, catalogs), subjects, progress)?;
        let plan = self.assess(catalogs, &mut inventories, &DryRunWrites::default())?;

        let target = TargetRegistry::new(catalogs);
        let levels = parallel_map(&plan.subjects, |subject| target.compare_levels(subject))?;
        let source = &catalogs.source.registry;
        let settings = parallel_map(&inventories, |inventory| settings_left_behind(source, &inventory.scope))?;
        let mut problems: Vec<_> = levels.into_iter().chain(settings).flatten().collect();
        problems.extend(self.copied_unchanged(&inventories));
        distribute(problems, &mut inventories);
        Ok(SubjectSurvey { inventories, plan, is_applied: false })
    }

    /// Registers every subject that has no error, and adds what the registry refuses. An import ends early when
    /// `stop` is set, with the target's modes restored. `progress` is called for each version that is written.
    pub fn register_subjects(
        &self,
        survey: &mut SubjectSurvey,
        stop: &AtomicBool,
        progress: &dyn Fn(),
    ) -> Result<(), RegistryError> {
        let refused = survey.inventories.iter().filter(|inventory| inventory.is_refused());
        let refused = refused.map(|inventory| inventory.scope.clone()).collect();
        let problems =
            self.write(&mut lock(&self.writing), &mut survey.plan, refused, &|| stop.load(Relaxed), progress)?;
        distribute(problems, &mut survey.inventories);
        survey.is_applied = true;
        Ok(())
    }

    /// The versions of a survey with the ids that they have by now, subject by subject and oldest first.
    pub fn migrated_versions(&self, survey: &SubjectSurvey) -> Vec<MigratedVersion> {
        let mut versions = Vec::<MigratedVersion>::new();
        for subject in &survey.plan.subjects {
            let first = versions.len();
            for PlannedVersion { rewritten, action, .. } in &subject.versions {
                let target_id = match action {
                    Action::Exists(ids) => Some(ids.id),
                    Action::Repeat(index) => versions[first + index].target_id,
                    _ if action.is_written() && self.options.preserves_ids && !survey.is_applied => rewritten.source_id,
                    _ => self.presence(rewritten).and_then(Presence::ids).map(|ids| ids.id),
                };
                let source_subject = rewritten.scope.name().to_owned();
                versions.push(MigratedVersion {
                    source_subject,
                    rewritten: rewritten.clone(),
                    action: *action,
                    target_id,
                });
            }
        }
        versions
    }

    /// The warning about settings of the source's global configuration that a migration does not copy.
    pub fn global_settings_left_behind(&self) -> Result<Option<Finding>, RegistryError> {
        let global = unless_forbidden(self.catalogs()?.source.registry.default_config())?;
        Ok(global.and_then(|config| not_copied("the source's global configuration", &config.others)))
    }

    /// Reads `subjects`, and then round by round those that they refer to.
    fn read_subjects(
        &self,
        surveyor: &Surveyor<'_>,
        subjects: &[String],
        progress: &(dyn Fn() + Sync),
    ) -> Result<Vec<Inventory>, RegistryError> {
        let mut round = parallel_map(subjects, |subject| {
            progress();
            match self.options.place_of(subject) {
                Some((topic, part)) => surveyor.subject(subject, &topic, part),
                None => surveyor.copy(subject, Purpose::Records),
            }
        })?;
        let mut inventories = Vec::new();
        let mut copied = HashSet::new();
        while !round.is_empty() {
            for inventory in round.iter().filter(|inventory| is_plain_copy(inventory)) {
                copied.insert(inventory.scope.name().to_owned());
            }
            let mut referred = Vec::new();
            for subject in round.iter().flat_map(Inventory::referred_subjects) {
                if copied.insert(subject.clone()) {
                    referred.push(subject.clone());
                }
            }
            inventories.append(&mut round);
            round = parallel_map(&referred, |subject| {
                progress();
                surveyor.copy(subject, Purpose::Records)
            })?;
        }
        Ok(inventories)
    }

    /// Warns of subjects that skip the chain because they belong to no topic. A subject that others refer to is
    /// expected to skip it, and gets no warning.
    fn copied_unchanged(&self, inventories: &[Inventory]) -> Vec<ScopedProblem> {
        if self.chain.is_empty() {
            return Vec::new();
        }
        let schemas = inventories.iter().flat_map(|inventory| &inventory.schemas);
        let references = schemas.flat_map(|rewritten| &rewritten.text.references);
        let referred: HashSet<_> = references.map(|reference| reference.subject.as_str()).collect();
        let mut problems = Vec::new();
        for Inventory { scope, .. } in inventories {
            if self.options.place_of(scope.name()).is_none() && !referred.contains(scope.name()) {
                let message = "this subject is not named after a topic, so it is copied without the transforms";
                let remedy = "if subjects are named after record types, set value.subject.name.strategy";
                problems.push(scope.problem(Finding::warning("copied-unchanged", message, remedy)));
            }
        }
        problems
    }
}

impl SubjectSurvey {
    /// The source subjects that were read.
    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.inventories.iter().map(|inventory| inventory.scope.name())
    }

    /// What the chain has matched in any of them.
    pub fn usage(&self) -> Usage {
        Inventory::total_usage(&self.inventories)
    }

    /// The errors and warnings so far, subject by subject.
    pub fn problems(&self) -> Vec<SubjectProblem> {
        let problems = self.inventories.iter().flat_map(|inventory| inventory.problems.iter().cloned());
        let convert = |ScopedProblem { scope, version, finding }| SubjectProblem {
            subject: scope.name().to_owned(),
            version: version.map(|version| version.number),
            finding,
        };
        problems.map(convert).collect()
    }
}

/// Whether a subject reaches the target unchanged and under its own name, so that references to it hold there.
fn is_plain_copy(inventory: &Inventory) -> bool {
    let is_copy = |rewritten: &RewrittenSchema| !rewritten.is_changed() && rewritten.subject == inventory.scope.name();
    !inventory.schemas.is_empty() && inventory.schemas.iter().all(is_copy)
}

fn settings_left_behind(source: &Registry, subject: &SurveyScope) -> Result<Option<ScopedProblem>, RegistryError> {
    let config = unless_forbidden(source.config(subject.name()))?.flatten();
    Ok(uncopied_settings(source, subject.name(), config.as_ref())?.map(|finding| subject.problem(finding)))
}

/// The warning about settings of a subject's own configuration, and about its mode, which are not copied.
pub fn uncopied_settings(
    source: &Registry,
    subject: &str,
    own: Option<&Config>,
) -> Result<Option<Finding>, RegistryError> {
    let mut settings = own.map(|config| config.others.clone()).unwrap_or_default();
    if let Some(mode) = source.own_mode(subject)?
        && mode != "READWRITE"
    {
        settings.push(format!("the mode {mode}"));
    }
    Ok(not_copied("this subject's configuration", &settings))
}

/// The warning that `settings` are not copied, unless there are none. `whose` names the configuration that has them.
pub fn not_copied(whose: &str, settings: &[String]) -> Option<Finding> {
    if settings.is_empty() {
        return None;
    }
    let message =
        format!("only the compatibility level and group are copied from {whose}, and not {}", settings.join(", "));
    Some(Finding::warning(
        "config-not-copied",
        message,
        "apply those settings in the target registry yourself, if its clients need them",
    ))
}
