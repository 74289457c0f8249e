//! A target subject's compatibility level and group. A new subject takes those of its source, and an existing subject
//! keeps its own.

use std::collections::HashSet;
use std::sync::OnceLock;

use reschema_schema_model::Level;
use reschema_transform::Finding;

use super::{SubjectPlan, TargetRegistry};
use crate::registry::{Config, Dialect, unless_forbidden};
use crate::sync::catalog::{Catalog, HistoryEntry};
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::ScopedProblem;
use crate::{Registry, RegistryError, SchemaText};

/// The settings of a target subject, or those that it will have once it is created.
#[derive(Clone, Debug)]
pub(crate) struct SubjectSettings {
    /// The subject that the versions go to. It is not the one that was asked for if that is an alias.
    pub subject: String,
    /// The level that its schemas are checked at.
    pub level: Level,
    pub(super) group: Option<String>,
    /// Whether the registry checks the names and defaults of new schemas.
    pub(super) validates: bool,
    /// Whether it has no live version and no configuration, so that this job decides its level.
    pub(super) is_new: bool,
    /// Whether it is to be given a level of its own.
    sets_level: bool,
    /// Whether it is to be given a group of its own.
    sets_group: bool,
    /// The level that it should have, and that the registry cannot give it.
    unsettable: Option<Level>,
}

/// The settings that a new subject takes from its source.
struct WantedSettings {
    level: Level,
    /// Whether the level was chosen for this subject, and does not just follow the global one.
    is_explicit: bool,
    group: Option<String>,
}

impl SubjectSettings {
    pub(super) fn level_difference(&self, wanted: Option<Level>) -> Option<Finding> {
        let wanted = wanted.filter(|wanted| *wanted != self.level && !self.is_new)?;
        let message = format!(
            "{} has the compatibility level {} in the target, whereas a new subject would get {wanted}",
            self.subject, self.level
        );
        let remedy = format!(
            "nothing needs to be done if that is intended; otherwise set the level to {wanted} in the target \
             registry, as reschema keeps the level of an existing subject"
        );
        Some(Finding::warning("level-differs", message, remedy))
    }
}

impl TargetRegistry<'_> {
    /// Warns if a subject that exists is not at its source's level.
    pub fn compare_levels(&self, plan: &SubjectPlan) -> Result<Option<ScopedProblem>, RegistryError> {
        if plan.settings.is_new {
            return Ok(None);
        }
        let Some(planned) = plan.versions.first() else { return Ok(None) };
        let wanted = self.wanted_level(Some(&planned.rewritten.source_subject))?;
        Ok(plan.settings.level_difference(wanted).map(|finding| planned.rewritten.problem(finding)))
    }

    /// A plan with no versions yet, and the versions that the subject has.
    pub(super) fn read_subject(
        &self,
        subject: &str,
        schemas: &[RewrittenSchema],
    ) -> Result<(SubjectPlan, Vec<HistoryEntry>), RegistryError> {
        let (real, own) = self.catalog.registry.follow_alias(subject)?;
        let history = self.catalog.history(&real)?.entries;
        let live = history.iter().filter(|entry| !entry.is_deleted);
        let live_ids: HashSet<_> = live.map(|entry| entry.version.id).collect();
        let settings = self.settings(real, own, live_ids.is_empty(), source_of(schemas))?;

        let mut findings = Vec::new();
        if settings.subject != subject {
            let message = format!("{subject} is an alias in the target, so its versions go to {}", settings.subject);
            findings.push(Finding::warning(
                "target-alias",
                message,
                "nothing needs to be done if that is intended; otherwise write to another topic with --to",
            ));
        }
        if let Some(wanted) = settings.unsettable {
            let message = format!(
                "{subject} will have the target's global compatibility level {}, as Apicurio 2 cannot give a single \
                 subject the level {wanted}",
                settings.level
            );
            findings.push(Finding::warning(
                "level-differs",
                message,
                "change the target registry's global compatibility level, if the subject needs a different level",
            ));
        }
        let problems = schemas
            .first()
            .map_or(Vec::new(), |rewritten| findings.into_iter().map(|finding| rewritten.problem(finding)).collect());
        Ok((SubjectPlan { subject: subject.to_owned(), settings, versions: Vec::new(), problems, live_ids }, history))
    }

    pub(super) fn settings(
        &self,
        subject: String,
        own: Option<Config>,
        is_empty: bool,
        source: Option<&str>,
    ) -> Result<SubjectSettings, RegistryError> {
        let global = self.defaults(&self.target_defaults, self.catalog, own.is_none())?;
        let mut settings = SubjectSettings {
            subject,
            level: self.options.new_subject_level.unwrap_or_default(),
            group: None,
            validates: true,
            is_new: is_empty && own.is_none(),
            sets_level: false,
            sets_group: false,
            unsettable: None,
        };
        let current = match (own, &global) {
            (Some(own), Some(global)) => Some(own.inheriting(global)),
            (own, _) => own.or(global.clone()),
        };
        if let Some(Config { level, group, validates, .. }) = current {
            settings.level = level;
            settings.group = group;
            settings.validates = validates != Some(false);
        }
        if !settings.is_new {
            return Ok(settings);
        }
        let wanted = self.wanted(source)?;
        if wanted.level == Level::None && settings.level != Level::None && !self.can_set_none()? {
            settings.unsettable = Some(wanted.level);
            return Ok(settings);
        }
        settings.sets_group = wanted.group.is_some() && wanted.group != settings.group;
        settings.sets_level = wanted.is_explicit || wanted.level != settings.level || settings.sets_group;
        settings.level = wanted.level;
        settings.group = wanted.group.or(settings.group);
        Ok(settings)
    }

    /// The level that the subject would get if it were new.
    pub(super) fn wanted_level(&self, source: Option<&str>) -> Result<Option<Level>, RegistryError> {
        match self.wanted(source) {
            Err(RegistryError::Settings(_) | RegistryError::Refused { status: 403, .. }) => Ok(None),
            other => Ok(Some(other?.level)),
        }
    }

    pub(super) fn may_lift_level(&self) -> Result<bool, RegistryError> {
        Ok(self.options.copies_breaks && self.can_set_none()?)
    }

    /// Whether a subject can be given the level NONE.
    fn can_set_none(&self) -> Result<bool, RegistryError> {
        if self.catalog.registry.dialect()? != Dialect::Apicurio2 {
            return Ok(true);
        }
        Ok(self.defaults(&self.target_defaults, self.catalog, false)?.is_none_or(|config| config.level == Level::None))
    }

    fn wanted(&self, source: Option<&str>) -> Result<WantedSettings, RegistryError> {
        let chosen = self.options.new_subject_level;
        let own = match (source, chosen) {
            (None, _) => None,
            (Some(source), None) => self.source.registry.config(source)?,
            (Some(source), Some(_)) => unless_forbidden(self.source.registry.config(source))?.flatten(),
        };
        let global = self.defaults(&self.source_defaults, self.source, own.is_none())?;
        let explicit = chosen.or(own.as_ref().map(|config| config.level));
        Ok(WantedSettings {
            level: explicit.or(global.as_ref().map(|config| config.level)).unwrap_or_default(),
            is_explicit: explicit.is_some(),
            group: own.and_then(|config| config.group).or(global.and_then(|config| config.group)),
        })
    }

    /// A registry's global configuration. Credentials that are limited to some subjects may not be allowed to read it.
    /// That is an error only if the configuration `decides_level` and the job names no level.
    fn defaults(
        &self,
        cell: &OnceLock<Result<Option<Config>, RegistryError>>,
        catalog: &Catalog,
        decides_level: bool,
    ) -> Result<Option<Config>, RegistryError> {
        let config = cell.get_or_init(|| unless_forbidden(catalog.registry.default_config())).clone()?;
        if config.is_none() && decides_level && self.options.new_subject_level.is_none() {
            return Err(RegistryError::Settings(format!(
                "the schema registry at {} answered 403 when asked for its global compatibility level. Grant the \
                 right to read it, or name the level of the target's subjects with target.compatibility",
                catalog.registry.url()
            )));
        }
        Ok(config)
    }

    /// Runs a new subject's first write, and gives the subject its level and group. They are set before the write, so
    /// that no crash leaves the subject without them. Registries that know no subject before its first version get them
    /// afterwards.
    pub(super) fn configuring<T>(
        &self,
        settings: &SubjectSettings,
        write: impl FnOnce() -> Result<T, RegistryError>,
    ) -> Result<T, RegistryError> {
        if !settings.sets_level {
            return write();
        }
        let is_postponed = match configure(&self.catalog.registry, settings) {
            Err(RegistryError::Refused { status: 404, .. }) => true,
            other => other.map(|()| false)?,
        };
        let written = write()?;
        let registry = self.catalog.registry.uninterruptible();
        // Apicurio 2 refuses to remove a level that is not there, and that is what NONE means to it.
        if is_postponed && !(settings.level == Level::None && registry.dialect()? == Dialect::Apicurio2) {
            configure(&registry, settings)?;
        }
        Ok(written)
    }

    /// Registers one version under the level NONE, and puts the subject's level back.
    pub(super) fn register_unchecked(
        &self,
        settings: &SubjectSettings,
        text: &SchemaText,
        register: impl Fn(&str, &SchemaText) -> Result<i32, RegistryError>,
    ) -> Result<i32, RegistryError> {
        let registry = &self.catalog.registry;
        let SubjectSettings { subject, level, .. } = settings;
        let id = registry.set_level(subject, Level::None).and_then(|()| register(subject, text));
        // Apicurio does not remove a level of NONE, so the subject cannot go back to following the global one.
        let restored = registry.uninterruptible().set_level(subject, *level);
        if restored.is_err() {
            tracing::error!(
                "{subject} may be left at the compatibility level NONE in the target; set it to {level} again"
            );
        }
        id.and_then(|id| restored.map(|()| id))
    }
}

/// The source subject whose settings a new target subject takes.
pub(super) fn source_of(schemas: &[RewrittenSchema]) -> Option<&str> {
    schemas.iter().find(|rewritten| rewritten.version.is_some()).map(|rewritten| rewritten.source_subject.as_str())
}

fn configure(registry: &Registry, settings: &SubjectSettings) -> Result<(), RegistryError> {
    let SubjectSettings { subject, level, group, sets_group, .. } = settings;
    // A subject that has a level is never configured again, so its group must be set even after an interrupt.
    registry.set_level(subject, *level)?;
    if *sets_group
        && let Some(group) = group
        && !registry.uninterruptible().set_group(subject, *level, group)?
    {
        tracing::warn!(
            "the target did not keep compatibilityGroup={group} for {subject}, and will compare all its versions"
        );
    }
    Ok(())
}
