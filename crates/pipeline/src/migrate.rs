//! Copies subjects between registries, through the chain. It needs no broker.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use reschema_transform::{ConfigError, Finding, Part};
use reschema_wire::internal::{
    Action, Alias, Assignment, PlannedVersion, RewrittenSchema, SubjectList, TopicSurvey, parallel_map, split_context,
    unless_forbidden,
};
use reschema_wire::{Problem, Registry};

use crate::job::{Access, Selection};
use crate::{Error, Job};

pub struct MigrateOptions<'a> {
    pub apply: bool,
    /// Set it to end an import early, with the target's modes restored.
    pub stop: &'a AtomicBool,
    /// Called for each subject that is read.
    pub progress: &'a (dyn Fn() + Sync),
}

pub struct Migration {
    /// Subject by subject, oldest first.
    pub versions: Vec<Version>,
    /// The `topic` of each is a source subject.
    pub problems: Vec<Problem>,
    /// What is about the migration as a whole.
    pub findings: Vec<Finding>,
    /// Whether writing began. It does not if any subject has an error.
    pub is_applied: bool,
    pub was_stopped: bool,
}

pub struct Version {
    pub rewritten: RewrittenSchema,
    /// As it was before anything was written.
    pub action: Action,
    /// `None` until the target has given one.
    pub target_id: Option<i32>,
}

pub fn migrate(job: &Job, options: &MigrateOptions<'_>) -> Result<Migration, Error> {
    let [source, _] = job.registries()?;
    let registrar = job.registrar(Access::Write)?;
    let listed = source.list_subjects(true)?;
    let mut survey = registrar.survey_subjects(select(job, &listed.own)?, options.progress)?;
    let read: Vec<_> = survey.topics.iter().map(|it| it.topic.clone()).collect();
    survey.attach(parallel_map(&read, |it| settings_left_behind(&source, it))?.into_iter().flatten().collect());

    survey.attach(copied_unchanged(job, &survey.topics));

    let mut findings = job.chain.leaks(&survey.usage());
    let is_applied = options.apply && findings.is_empty() && !survey.topics.iter().any(|it| it.is_refused());
    findings.extend(left_behind(job, &source, &listed, &read)?);
    if is_applied {
        registrar.register_until(&mut survey, options.stop)?;
    }

    let mut versions = Vec::new();
    for plan in survey.subjects {
        let first = versions.len();
        for PlannedVersion { rewritten, action, .. } in plan.versions {
            let target_id = match action {
                Action::Exists(ids) => Some(ids.id),
                Action::Repeat(index) => versions.get(first + index).and_then(|it: &Version| it.target_id),
                Action::Register | Action::RegisterDeleted if job.preserves_ids() && !is_applied => rewritten.source_id,
                _ => registrar.known(&rewritten).map(|it| it.id),
            };
            versions.push(Version { rewritten, action, target_id });
        }
    }
    let problems = survey.topics.into_iter().flat_map(|it| it.problems).collect();
    let is_undone =
        |it: &Version| matches!(it.action, Action::Register | Action::RegisterDeleted) && it.target_id.is_none();
    let was_stopped = is_applied && options.stop.load(Relaxed) && versions.iter().any(is_undone);
    Ok(Migration { versions, problems, findings, is_applied, was_stopped })
}

/// Those that match `subjects.regex`, else those of the job's topics, else all.
fn is_selected(job: &Job, subject: &str) -> Result<bool, ConfigError> {
    match (&job.subjects, &job.selection, job.options.place_of(subject)) {
        (Some(pattern), ..) => {
            pattern.matches(subject).map_err(|it| ConfigError::new("subjects.regex", it.to_string()))
        }
        (None, Some(selection), Some((topic, _))) => selection.includes(&topic),
        (None, selection, _) => Ok(selection.is_none()),
    }
}

fn select(job: &Job, subjects: &[String]) -> Result<Vec<Assignment>, ConfigError> {
    let mut selected = Vec::new();
    for subject in subjects {
        if is_selected(job, subject)? {
            selected.push((subject.clone(), job.options.place_of(subject)));
        }
    }
    match (&job.subjects, &job.selection) {
        _ if !selected.is_empty() => Ok(selected),
        (Some(_), _) => Err(ConfigError::new("subjects.regex", "matches no subject's whole name")),
        (None, Some(_)) => Err(ConfigError::new(
            "topics",
            "no subject is named after the job's topics; choose subjects with subjects.regex",
        )),
        (None, None) => {
            Err(ConfigError::new("source.schema.registry.url", "the registry has no subject in this context"))
        }
    }
}

/// What the source has, beside the settings of single subjects, that the migration does not copy.
fn left_behind(job: &Job, source: &Registry, listed: &SubjectList, read: &[String]) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::from_iter(listed.cut_warning());
    let is_everything = job.selection.is_none() && job.subjects.is_none();
    let mut elsewhere = 0;
    for subject in &listed.elsewhere {
        elsewhere += usize::from(is_selected(job, split_context(subject).1)?);
    }
    if elsewhere > 0 {
        let message = format!("{elsewhere} of the source's subjects are in other contexts, and are left out");
        findings.push(Finding::warning(
            "other-contexts",
            message,
            "migrate each context with source.schema.registry.context",
        ));
    }
    let read: HashSet<_> = read.iter().collect();
    for Alias { name, subject } in source.aliases()? {
        if read.contains(&subject) || is_selected(job, &name)? {
            let message = format!("{name} is an alias of {subject} in the source, and aliases are not copied");
            findings.push(Finding::warning(
                "alias-not-copied",
                message,
                "set the alias in the target, if its clients need it",
            ));
        }
    }
    if let Some(Selection::List(topics)) = &job.selection
        && job.subjects.is_none()
    {
        let named: HashSet<_> = read.iter().filter_map(|it| Some(job.options.place_of(it)?.0)).collect();
        for topic in topics.iter().filter(|topic| !named.contains(*topic)) {
            let message = format!("no subject is named after the topic {topic}, so nothing is copied for it");
            let remedy = job.options.overlooked_subject(topic, Part::Value, &listed.own);
            let remedy =
                remedy.unwrap_or("none, if it is not framed; else choose its subjects with subjects.regex".into());
            findings.push(Finding::warning("no-subject", message, remedy));
        }
    }
    if is_everything && let Some(global) = unless_forbidden(source.default_config())? {
        findings.extend(not_copied("the source's global configuration", &global.others));
    }
    Ok(findings)
}

/// The chain runs only on subjects that belong to a topic. It is right to pass over one that others refer to.
fn copied_unchanged(job: &Job, surveys: &[TopicSurvey]) -> Vec<Problem> {
    let schemas = surveys.iter().flat_map(|survey| &survey.schemas);
    let referred: HashSet<_> = schemas.flat_map(|rewritten| &rewritten.text.references).map(|it| &it.subject).collect();
    let is_passed_over = |subject: &&String| job.options.place_of(subject).is_none() && !referred.contains(subject);
    let subjects =
        surveys.iter().map(|survey| &survey.topic).filter(|subject| !job.chain.is_empty() && is_passed_over(subject));
    let message = "it is not named after a topic, so it is copied without the transforms";
    let remedy = "if subjects are named after records, set value.subject.name.strategy";
    subjects.map(|subject| Problem::new(subject, None, Finding::warning("copied-unchanged", message, remedy))).collect()
}

fn settings_left_behind(source: &Registry, subject: &str) -> Result<Option<Problem>, Error> {
    let mut settings = unless_forbidden(source.config(subject))?.flatten().map(|it| it.others).unwrap_or_default();
    settings
        .extend(source.own_mode(subject)?.filter(|mode| mode != "READWRITE").map(|mode| format!("the mode {mode}")));
    Ok(not_copied("its configuration", &settings).map(|finding| Problem::new(subject, None, finding)))
}

fn not_copied(whose: &str, settings: &[String]) -> Option<Finding> {
    let message = format!("of {whose} only the level and the group are copied, and not {}", settings.join(", "));
    let remedy = "set those in the target, if its clients need them";
    (!settings.is_empty()).then(|| Finding::warning("config-not-copied", message, remedy))
}
