//! Writes a registry's subjects to a folder, a few at a time, so that memory does not grow with the registry.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use reschema_files::storage::Storage;
use reschema_schema_model::limits::Limits;
use reschema_transform::Finding;
use reschema_wire::Registry;
use reschema_wire::internal::{
    Compatibility, HeldVersion, SavedSubject, SavedVersion, SubjectProblem, not_copied, parallel_map, uncopied_settings,
};

use super::Progress;
use super::folder::{self, SUBJECTS, folder_error, io_error, is_pulled_folder};
use super::folder_names::folder_name;
use crate::migrate::{aliases_left_behind, other_contexts, select};
use crate::{Error, Job};

/// The folder that a pull writes to until it is complete.
const STAGE: &str = ".pulling";

#[derive(Default)]
pub struct Pulled {
    pub subjects: BTreeSet<String>,
    pub versions: usize,
    /// The subjects that the folder had, and has no longer.
    pub removed: Vec<String>,
    pub findings: Vec<Finding>,
    pub problems: Vec<SubjectProblem>,
}

/// What is kept in memory of a subject that has been written.
struct SubjectSummary {
    versions: usize,
    /// The subjects that its versions refer to.
    referred: BTreeSet<String>,
    problems: Vec<SubjectProblem>,
}

/// Writes the registry's subjects to `folder`, which changes only once everything has been read.
pub fn pull(job: &Job, registry: &Registry, folder: &Path, progress: Progress<'_>) -> Result<Pulled, Error> {
    let earlier = earlier_subjects(folder, job.limits())?;
    let listed = registry.list_subjects(true)?;
    let selected = select(job, &listed.own)?;
    let default = registry.default_config()?;

    let stage = folder.join(STAGE);
    fs::remove_dir_all(&stage).ok();
    fs::create_dir_all(stage.join(SUBJECTS)).map_err(|error| io_error("create", &stage, &error))?;
    let pulled =
        write_subjects(registry, selected, &stage.join(SUBJECTS), job.limits(), progress).and_then(|mut pulled| {
            let names = pulled.subjects.iter().map(String::as_str).collect();
            pulled.findings.extend(aliases_left_behind(job, registry, &names)?);
            folder::write_registry_file(folder, registry.context(), &Compatibility::from(&default))?;
            replace(&folder.join(SUBJECTS), &stage)?;
            Ok(pulled)
        });
    fs::remove_dir_all(&stage).ok();

    let mut pulled = pulled?;
    pulled.removed = earlier.difference(&pulled.subjects).cloned().collect();
    pulled.findings.extend(listed.cut_warning());
    pulled.findings.extend(other_contexts(job, registry, &listed.elsewhere)?);
    pulled.findings.extend(not_copied("the registry's global configuration", &default.others));
    Ok(pulled)
}

/// Returns the subjects that the folder holds from an earlier pull. A folder with other schema files is refused, as
/// `push` takes a folder either for a pulled one or for a tree, and never for both.
fn earlier_subjects(folder: &Path, limits: &Limits) -> Result<BTreeSet<String>, Error> {
    if is_pulled_folder(folder) {
        return folder::subjects_to_replace(folder, limits);
    }
    if !folder.exists() || folder.is_dir() && !folder.join(SUBJECTS).exists() && !has_schema_files(folder)? {
        return Ok(BTreeSet::new());
    }
    Err(folder_error(folder, "this path holds files that `registry pull` did not write; choose a new folder".into()))
}

fn has_schema_files(folder: &Path) -> Result<bool, Error> {
    Ok(!Storage::Disk.list(&[folder.to_owned()], &[])?.files.is_empty())
}

/// Writes `selected`, and then round by round the subjects that they refer to, in whichever context.
fn write_subjects(
    registry: &Registry,
    selected: Vec<String>,
    into: &Path,
    limits: &Limits,
    progress: Progress<'_>,
) -> Result<Pulled, Error> {
    let mut pulled = Pulled::default();
    let done = AtomicUsize::new(0);
    let mut seen = BTreeSet::from_iter(selected.clone());
    let mut round = selected;
    while !round.is_empty() {
        let written = parallel_map(&round, |subject| {
            progress(done.fetch_add(1, Relaxed), seen.len());
            write_subject(registry, subject, into, limits)
        })?;
        let mut next = Vec::new();
        for (subject, SubjectSummary { versions, referred, problems }) in round.into_iter().zip(written) {
            for other in referred {
                if seen.insert(other.clone()) {
                    next.push(other);
                }
            }
            pulled.problems.extend(problems);
            pulled.versions += versions;
            if versions > 0 {
                pulled.subjects.insert(subject);
            }
        }
        round = next;
    }
    Ok(pulled)
}

fn write_subject(registry: &Registry, subject: &str, into: &Path, limits: &Limits) -> Result<SubjectSummary, Error> {
    let held = registry.read_subject(subject)?;
    let config = registry.config(subject)?;
    let problem = |version, finding| SubjectProblem { subject: subject.to_owned(), version, finding };
    let mut written = SubjectSummary { versions: held.versions.len(), referred: BTreeSet::new(), problems: Vec::new() };
    for number in &held.withheld {
        let message = "the registry lists this deleted version but does not give it out, so it is not in the folder";
        let remedy = "nothing needs to be done if no record still uses this version; otherwise get its schema from \
                      another source, such as the producer's code";
        let finding = Finding::warning("deleted-version-skipped", message, remedy);
        written.problems.push(problem(Some(*number), finding));
    }
    if let Some(finding) = uncopied_settings(registry, subject, config.as_ref())? {
        written.problems.push(problem(None, finding));
    }

    let mut saved = SavedSubject { compatibility: config.as_ref().map(Compatibility::from), ..SavedSubject::default() };
    for HeldVersion { version, is_deleted } in held.versions {
        written.referred.extend(version.schema.references.iter().map(|reference| reference.subject.clone()));
        saved.versions.insert(version.number, SavedVersion { id: version.id, is_deleted, text: version.schema });
    }
    if !saved.versions.is_empty() {
        folder::write_subject(&into.join(folder_name(subject)), subject, &saved, limits)?;
    }
    Ok(written)
}

/// Replaces the `subjects` folder with the staged one, and puts the old one back if that fails.
fn replace(subjects: &Path, stage: &Path) -> Result<(), Error> {
    let new = stage.join(SUBJECTS);
    let old = stage.join("replaced");
    if subjects.exists() {
        fs::rename(subjects, &old).map_err(|error| io_error("replace", subjects, &error))?;
    }
    fs::rename(new, subjects).map_err(|error| {
        fs::rename(old, subjects).ok();
        io_error("replace", subjects, &error)
    })
}
