//! Copies subjects from one registry to another, and applies the job's transforms to their schemas. It needs no broker.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use reschema_transform::{ConfigError, Finding, Part};
use reschema_wire::Registry;
pub use reschema_wire::internal::MigratedVersion as Version;
use reschema_wire::internal::{Access, Registrar, Registries, SubjectProblem, SubjectSurvey, split_context};

use crate::job::Selection;
use crate::{Error, Job};

pub struct MigrateOptions<'a> {
    pub apply: bool,
    /// When this is set, an import ends early and the target's modes are restored.
    pub stop: &'a AtomicBool,
    /// Called for each subject that is read.
    pub progress: &'a (dyn Fn() + Sync),
    /// Called for each version that is written.
    pub on_write: &'a dyn Fn(),
}

#[derive(Default)]
pub struct Migration {
    /// The versions are grouped by subject, and each subject's oldest comes first.
    pub versions: Vec<Version>,
    pub problems: Vec<SubjectProblem>,
    /// The findings about the migration as a whole.
    pub findings: Vec<Finding>,
    /// Whether writing began. Nothing is written if any subject has an error.
    pub is_applied: bool,
    pub was_stopped: bool,
}

pub fn migrate(job: &Job, options: &MigrateOptions<'_>) -> Result<Migration, Error> {
    let [source, target] = job.registries()?;
    if job.has_one_registry() {
        tracing::warn!("source and target are the same registry; to copy to another, set target.schema.registry.url");
    }
    migrate_between(job, &Registries { source, target }, options)
}

/// Like [`migrate`], but between the given registries and not the job's.
pub(crate) fn migrate_between(
    job: &Job,
    registries: &Registries,
    options: &MigrateOptions<'_>,
) -> Result<Migration, Error> {
    let source = &registries.source;
    let registrar = job.registrar_between(Some(registries.clone()), Access::Write)?;
    let listed = source.list_subjects(true)?;
    let survey = registrar.survey_subjects(&select(job, &listed.own)?, options.progress)?;

    let mut findings = job.chain.leaks(&survey.usage());
    findings.extend(listed.cut_warning());
    findings.extend(other_contexts(job, source, &listed.elsewhere)?);
    findings.extend(aliases_left_behind(job, source, &survey.subjects().collect())?);
    findings.extend(topics_without_subject(job, &listed.own, &survey));
    if !job.selects_subjects() {
        findings.extend(registrar.global_settings_left_behind()?);
    }
    Migration::carry_out(&registrar, survey, findings, options)
}

impl Migration {
    /// Writes what the survey has planned, if that is asked for and there is no error.
    pub(crate) fn carry_out(
        registrar: &Registrar,
        mut survey: SubjectSurvey,
        findings: Vec<Finding>,
        options: &MigrateOptions<'_>,
    ) -> Result<Self, Error> {
        let mut migration = Self { problems: survey.problems(), findings, ..Self::default() };
        if options.apply && !migration.has_errors() {
            registrar.register_subjects(&mut survey, options.stop, options.on_write)?;
            migration.is_applied = true;
            migration.problems = survey.problems();
        }
        migration.versions = registrar.migrated_versions(&survey);
        let is_unwritten = |version: &Version| version.action.is_written() && version.target_id.is_none();
        migration.was_stopped =
            migration.is_applied && options.stop.load(Relaxed) && migration.versions.iter().any(is_unwritten);
        Ok(migration)
    }

    pub fn has_errors(&self) -> bool {
        self.findings.iter().chain(self.problems.iter().map(|problem| &problem.finding)).any(Finding::is_error)
    }
}

/// Returns those of `subjects` that the job selects. It is an error if there are none.
pub(crate) fn select(job: &Job, subjects: &[String]) -> Result<Vec<String>, ConfigError> {
    let selection = job.subject_selection();
    let mut selected = Vec::new();
    for subject in subjects {
        if selection.includes(subject)? {
            selected.push(subject.clone());
        }
    }
    match (&job.subjects, &job.selection) {
        _ if !selected.is_empty() => Ok(selected),
        (Some(_), _) => Err(ConfigError::new(
            "subjects.regex",
            "the pattern matches no subject. It must match a subject's whole name",
        )),
        (None, Some(_)) => Err(ConfigError::new(
            "topics",
            "no subject is named after the job's topics; choose subjects with subjects.regex",
        )),
        (None, None) => {
            Err(ConfigError::new("source.schema.registry.url", "the registry has no subject in this context"))
        }
    }
}

/// Warns if the job would select some of the subjects in `elsewhere`, which are in other contexts and so are left out.
pub(crate) fn other_contexts(
    job: &Job,
    source: &Registry,
    elsewhere: &[String],
) -> Result<Option<Finding>, ConfigError> {
    // A snapshot of files has subjects of other contexts only because its schemas refer to them.
    if source.is_snapshot() {
        return Ok(None);
    }
    let selection = job.subject_selection();
    let mut count = 0;
    for subject in elsewhere {
        count += usize::from(selection.includes(split_context(subject).1)?);
    }
    if count == 0 {
        return Ok(None);
    }
    let message = format!("{count} of the source's subjects are in other contexts, and are left out");
    Ok(Some(Finding::warning(
        "other-contexts",
        message,
        "run this command once for each context, with source.schema.registry.context or a URL that ends in \
         /contexts/NAME",
    )))
}

/// Warns of each alias that the job selects, or that points to one of the subjects in `read`.
pub(crate) fn aliases_left_behind(job: &Job, source: &Registry, read: &HashSet<&str>) -> Result<Vec<Finding>, Error> {
    let selection = job.subject_selection();
    let mut findings = Vec::new();
    for alias in source.aliases()? {
        if read.contains(alias.subject.as_str()) || selection.includes(&alias.name)? {
            let message =
                format!("{} is an alias of {} in the source, and aliases are not copied", alias.name, alias.subject);
            let remedy = "set the alias in the target, if its clients need it";
            findings.push(Finding::warning("alias-not-copied", message, remedy));
        }
    }
    Ok(findings)
}

fn topics_without_subject(job: &Job, listed: &[String], survey: &SubjectSurvey) -> Vec<Finding> {
    let (Some(Selection::List(topics)), None) = (&job.selection, &job.subjects) else { return Vec::new() };
    let named: HashSet<_> = survey.subjects().filter_map(|subject| Some(job.options.place_of(subject)?.0)).collect();
    let mut findings = Vec::new();
    for topic in topics.iter().filter(|topic| !named.contains(*topic)) {
        let message = format!("no subject is named after the topic {topic}, so nothing is copied for it");
        let remedy = job.options.overlooked_subject(topic, Part::Value, listed);
        let remedy = remedy.unwrap_or_else(|| {
            "nothing needs to be done if the topic's records use no schema registry; otherwise choose its subjects \
             with subjects.regex"
                .into()
        });
        findings.push(Finding::warning("no-subject", message, remedy));
    }
    findings
}
