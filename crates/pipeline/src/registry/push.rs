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

/// The codes of the warnings that a migration gives when the target differs from the source. They do not apply to a
/// tree, which has no history, ids, levels or rules, and whose schemas are meant to inherit those of their subjects.
const ABOUT_THE_SOURCE: [&str; 5] =
    ["latest-replaced", "level-differs", "ids-not-preserved", "target-added-rules", ENCRYPTION_DIFFERS];

const STALE_LATEST: &str = "stale-latest";

pub struct PushedFolder {
    pub migration: Migration,
    /// The target's new default compatibility, if the push changes it.
    pub default: Option<Compatibility>,
}

/// Registers a pulled folder. The target takes the folder's default compatibility level only if it is empty, as only
/// then does that affect nobody else.
pub fn push_folder(
    job: &Job,
    folder: Snapshot,
    target: &Registry,
    options: &MigrateOptions<'_>,
) -> Result<PushedFolder, Error> {
    let wanted = folder.default.clone();
    let present = Compatibility::from(&target.default_config()?);
    let registries = Registries { source: folder.into(), target: target.clone() };
    let push = |apply| migrate_between(job, &registries, &MigrateOptions { apply, ..*options });
    if wanted == present {
        return Ok(PushedFolder { migration: push(options.apply)?, default: None });
    }

    let listed = target.list_subjects(true)?;
    let mut why_not = "it already has subjects".to_owned();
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
    let message =
        format!("the folder's default compatibility level is {wanted}, but the target keeps {present}, as {why_not}");
    let remedy = "nothing needs to be done for the pushed subjects, as each new one is given its own level; if \
                  subjects that are added later need this default, set it on the target";
    migration.findings.push(Finding::warning("level-differs", message, remedy));
    Ok(PushedFolder { migration, default: None })
}

/// Registers the schemas of a tree. The check that gave the `publications` has already applied the job's transforms.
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
        // With the target's own default here, a new subject gets no level of its own.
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
            let message = "an earlier version of the subject already has this schema, so nothing is registered and \
                           the subject's latest version remains a different schema";
            problem.finding = Finding::warning(STALE_LATEST, message, problem.finding.remedy());
        }
    }
    Ok(migration)
}

/// Finds subjects with different schemas that are aliases of one subject. Each would be checked without the other's
/// schema.
fn alias_clashes(publications: &[Publication], target: &Registry) -> Result<Vec<Finding>, RegistryError> {
    let real_subjects =
        parallel_map(publications, |publication| target.follow_alias(&publication.subject).map(|(real, _)| real))?;
    let mut owners = HashMap::new();
    let mut clashes = Vec::new();
    for (publication, real) in publications.iter().zip(&real_subjects) {
        let first = *owners.entry(real).or_insert(publication);
        if first.text != publication.text {
            let message = format!(
                "{} and {} have different schemas, but through an alias both are the subject {real}",
                first.subject, publication.subject
            );
            clashes.push(Finding::error(SUBJECT_CLASH.name, message, "keep one of them, or remove the alias"));
        }
    }
    Ok(clashes)
}
