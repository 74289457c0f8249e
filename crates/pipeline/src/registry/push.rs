//! Registers files: a folder that `pull` wrote, or the schemas of a tree.

use std::collections::HashMap;

use reschema_check::Publication;
use reschema_check::rules::SUBJECT_CLASH;
use reschema_transform::{Chain, Finding};
use reschema_wire::internal::{
    Access, Compatibility, ENCRYPTION_DIFFERS, Registrar, Registries, SavedSubject, SavedVersion, Snapshot,
    parallel_map,
};
use reschema_wire::{Registry, RegistryError, RewriterOptions};

use crate::migrate::{MigrateOptions, Migration, migrate_between};
use crate::{Error, Job};

/// What a migration warns of when the target differs from its source. A tree has no history, ids, levels or rules, and
/// its schemas are meant to inherit those of their subjects.
const ABOUT_THE_SOURCE: [&str; 5] =
    ["latest-replaced", "level-differs", "ids-not-preserved", "target-added-rules", ENCRYPTION_DIFFERS];

const STALE_LATEST: &str = "stale-latest";

pub struct PushedFolder {
    pub migration: Migration,
    /// What the target gets as its default, if that changes.
    pub default: Option<Compatibility>,
}

/// Only an empty target takes the folder's default level, as that changes nothing for anyone else.
pub fn push_folder(
    job: &Job,
    folder: Snapshot,
    target: &Registry,
    options: &MigrateOptions<'_>,
) -> Result<PushedFolder, Error> {
    let (wanted, present) = (folder.default.clone(), Compatibility::from(&target.default_config()?));
    let registries = Registries { source: folder.into(), target: target.clone() };
    let push = |apply| migrate_between(job, &registries, &MigrateOptions { apply, ..*options });
    if wanted == present {
        return Ok(PushedFolder { migration: push(options.apply)?, default: None });
    }

    let listed = target.list_subjects(true)?;
    let mut why_not = "it has subjects already".to_owned();
    if listed.own.is_empty() && (listed.elsewhere.is_empty() || !target.context().is_empty()) {
        let dry_run = push(false)?;
        if !options.apply || dry_run.has_errors() {
            return Ok(PushedFolder { migration: dry_run, default: Some(wanted) });
        }
        match target.set_default(&wanted) {
            Ok(()) => return Ok(PushedFolder { migration: push(true)?, default: Some(wanted) }),
            Err(error @ RegistryError::Refused { .. }) => why_not = error.to_string(),
            Err(error) => return Err(error.into()),
        }
    }
    let mut migration = push(options.apply)?;
    let message = format!("the folder's default is {wanted}, and the target keeps {present}, as {why_not}");
    let remedy = "none: each new subject gets its level as its own. Set the target's default, if later ones need it";
    migration.findings.push(Finding::warning("level-differs", message, remedy));
    Ok(PushedFolder { migration, default: None })
}

/// The job's chain has been applied by the check that gave the publications.
pub fn push_tree(
    job: &Job,
    publications: Vec<Publication>,
    target: &Registry,
    options: &MigrateOptions<'_>,
) -> Result<Migration, Error> {
    let clashes = alias_clashes(&publications, target)?;
    let mut snapshot = Snapshot {
        name: "the files".to_owned(),
        context: String::new(),
        // With this a new subject gets no level of its own.
        default: Compatibility::from(&target.default_config()?),
        subjects: Default::default(),
        limits: *job.limits(),
    };
    for (id, Publication { subject, text }) in (1..).zip(publications) {
        let versions = [(1, SavedVersion { id, is_deleted: false, text })].into();
        snapshot.subjects.insert(subject, SavedSubject { compatibility: None, versions });
    }
    let subjects: Vec<_> = snapshot.subjects.keys().cloned().collect();
    let mut naming = RewriterOptions::default();
    naming.new_subject_level = job.options.new_subject_level;
    naming.copies_breaks = false;
    naming.allowed.clone_from(&job.options.allowed);
    naming.allowed.push(ENCRYPTION_DIFFERS.to_owned());
    let registries = Registries { source: snapshot.into(), target: target.clone() };
    let registrar = Registrar::new(Chain::default(), Some(registries), naming, Access::Write);

    let survey = registrar.survey_subjects(&subjects, options.progress)?;
    let mut migration = Migration::carry_out(&registrar, survey, clashes, options)?;
    migration.problems.retain(|problem| !ABOUT_THE_SOURCE.contains(&problem.finding.code()));
    for problem in &mut migration.problems {
        problem.version = None;
        if problem.finding.code() == STALE_LATEST {
            let message = "an earlier version has this schema, so nothing is registered and the latest stays another";
            problem.finding = Finding::warning(STALE_LATEST, message, problem.finding.remedy());
        }
    }
    Ok(migration)
}

/// Subjects that are aliases of one subject would each be checked without the other's schema.
fn alias_clashes(publications: &[Publication], target: &Registry) -> Result<Vec<Finding>, RegistryError> {
    let real_subjects = parallel_map(publications, |it| target.follow_alias(&it.subject).map(|(real, _)| real))?;
    let (mut owners, mut clashes) = (HashMap::new(), Vec::new());
    for (publication, real) in publications.iter().zip(&real_subjects) {
        let first = *owners.entry(real).or_insert(publication);
        if first.text != publication.text {
            let message = format!(
                "{} and {} have different schemas, and through an alias both are {real}",
                first.subject, publication.subject
            );
            clashes.push(Finding::error(SUBJECT_CLASH.name, message, "keep one of them, or remove the alias"));
        }
    }
    Ok(clashes)
}
