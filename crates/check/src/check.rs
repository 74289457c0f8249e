//! From schema files and a baseline to a report.

use std::collections::HashSet;
use std::path::PathBuf;

use reschema_schema_model::Level;
use reschema_schema_model::limits::Limits;
use reschema_transform::Chain;
use reschema_wire::{Registry, RewriterOptions};

use crate::baseline::{self, Baseline};
use crate::candidates::Candidates;
use crate::error::Error;
use crate::report::{FileCounts, Notice, Report, Status, SubjectReport};
use crate::subjects::Subjects;
use crate::topic::TopicReport;
use crate::waivers::Waivers;

/// What to check, and against what.
pub struct Check<'a> {
    /// Schema files, or folders of them. Without any, the histories in the baseline's registry are audited.
    pub new: &'a [PathBuf],
    pub baseline: Baseline,
    /// Files or folders with types that the schemas refer to.
    pub references: &'a [PathBuf],
    /// Whether shared types from files outside `new` are checked too. `registry push` needs that, as it registers them.
    pub includes_referred_types: bool,
    /// Whether every schema is to stand alone in the registry, so that shared types need no subjects.
    pub inlines: bool,
    pub subjects: Subjects,
    /// Takes the place of the registry's compatibility level.
    pub level: Option<Level>,
    /// Whether to check that readers get the right values, as well as that the registry accepts the schema.
    pub checks_readers: bool,
    pub waivers: Waivers,
    /// The transforms that are applied to each new schema before it is checked.
    pub chain: &'a Chain,
    /// Names the subject that a rewritten schema is registered under.
    pub naming: &'a RewriterOptions,
    pub limits: &'a Limits,
    /// Called for each subject.
    pub progress: &'a (dyn Fn() + Sync),
}

/// New schemas that have been compared with their baseline.
pub struct Compared<'a> {
    pub(crate) check: &'a Check<'a>,
    pub(crate) candidates: Candidates,
    /// One for each candidate.
    pub(crate) subjects: Vec<SubjectReport>,
    pub(crate) topic: Option<TopicReport>,
}

impl Check<'_> {
    pub fn run(&self) -> Result<Report, Error> {
        match &self.baseline {
            Baseline::Registry(registry) if self.new.is_empty() => self.audit(registry),
            _ => Ok(self.compare_files()?.into_report()),
        }
    }

    /// The first half of [`run`](Self::run), for a caller that goes on to read a topic or to register the schemas.
    pub fn compare_files(&self) -> Result<Compared<'_>, Error> {
        if self.new.is_empty() {
            return Err(Error::NoNewSchemas);
        }
        let mut candidates = self.candidates()?;
        let histories = match &self.baseline {
            Baseline::Registry(registry) => {
                let subjects: Vec<_> = candidates.all.iter().map(|candidate| candidate.subject.as_str()).collect();
                baseline::registered(registry, &subjects, self.progress)?
            }
            Baseline::Stored(generations) => {
                let histories = self.stored_histories(generations, &mut candidates)?;
                candidates.tell_namesakes_apart(self.is_one_folder());
                histories
            }
        };
        let mut subjects = Vec::new();
        for (candidate, history) in candidates.all.iter().zip(histories) {
            // A registry's subjects have been counted as they were read.
            if matches!(self.baseline, Baseline::Stored(_)) {
                (self.progress)();
            }
            subjects.push(self.judge(candidate, &history));
        }
        Ok(Compared { check: self, candidates, subjects, topic: None })
    }

    pub(crate) fn is_one_folder(&self) -> bool {
        matches!(self.new, [only] if only.is_dir())
    }

    fn audit(&self, registry: &Registry) -> Result<Report, Error> {
        let subjects = match &self.subjects.single {
            Some(subject) => vec![subject.clone()],
            None => all_subjects(registry)?,
        };
        let subjects: Vec<_> = subjects.iter().map(String::as_str).collect();
        let mut reports = Vec::new();
        for (subject, history) in subjects.iter().zip(baseline::registered(registry, &subjects, self.progress)?) {
            if history.is_not_avro {
                tracing::info!("{subject} is not Avro, and is skipped");
            } else {
                reports.push(self.audit_history(subject, &history));
            }
        }
        Ok(self.finish(reports, Vec::new()))
    }

    fn finish(&self, mut subjects: Vec<SubjectReport>, mut notices: Vec<Notice>) -> Report {
        let unused = self.waivers.apply(&mut subjects, &mut notices);
        notices.extend(unused);
        if subjects.iter().all(|subject| subject.status == Status::New) {
            let hint = if self.new.is_empty() {
                "Check the registry's URL, and --subject if it is given"
            } else {
                "A file's subject is its name without the extension; set another with --subject or --subjects"
            };
            let message = format!("nothing was compared, as no earlier version was found. {hint}");
            notices.push(Notice::new(NOTHING_COMPARED, message));
        }
        Report { subjects, notices, checks_readers: self.checks_readers, files: None, topic: None }
    }
}

/// The warning that every subject is new.
pub const NOTHING_COMPARED: &str = "nothing-compared";

impl Compared<'_> {
    pub fn into_report(self) -> Report {
        let Self { check, candidates: Candidates { files, mut passed_over, notices, .. }, subjects, topic } = self;
        let compared = subjects.iter().filter(|subject| !matches!(subject.status, Status::New | Status::Unreadable));
        let compared: HashSet<_> = compared.filter_map(|subject| subject.file.as_ref()).collect();
        let compared = files.iter().filter(|file| compared.contains(&file.path)).count();
        passed_over.sort_by_key(|passed| passed.reason);
        let files = Some(FileCounts { read: files.len(), compared, passed_over });
        Report { files, topic, ..check.finish(subjects, notices) }
    }
}

fn all_subjects(registry: &Registry) -> Result<Vec<String>, Error> {
    let listed = registry.list_subjects(false)?;
    if let Some(finding) = listed.cut_warning() {
        tracing::warn!("{finding}");
    }
    let others = listed.elsewhere.len();
    if others > 0 {
        let noun = if others == 1 { "subject" } else { "subjects" };
        tracing::warn!(
            "the audit leaves out {others} {noun} in other contexts; to audit a context, end the URL with \
             /contexts/NAME"
        );
    }
    Ok(listed.own)
}
