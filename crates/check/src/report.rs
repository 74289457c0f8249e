//! What a check has found.

use std::path::{Path, PathBuf};

use reschema_files::SchemaError;
use reschema_files::storage::SkippedPath;
use reschema_schema_model::Level;

use crate::compare::Violation;
use crate::rules::{Impact, Rule, UNREADABLE_SCHEMA};
use crate::topic::TopicReport;

pub struct Report {
    pub subjects: Vec<SubjectReport>,
    /// Warnings about the check as a whole.
    pub notices: Vec<Notice>,
    /// Whether readers were checked, as well as what the registry accepts.
    pub checks_readers: bool,
    /// `None` in an audit.
    pub files: Option<FileCounts>,
    pub topic: Option<TopicReport>,
}

pub struct FileCounts {
    /// The schema files that were read.
    pub read: usize,
    /// How many of those files have a schema with an earlier version, or with records in the topic.
    pub compared: usize,
    pub passed_over: Vec<SkippedPath>,
}

pub struct SubjectReport {
    pub subject: String,
    /// `None` in an audit.
    pub file: Option<PathBuf>,
    pub level: Level,
    pub level_source: LevelSource,
    pub status: Status,
    /// In an audit, the levels that the whole history meets, strictest first.
    pub levels_met: Vec<Level>,
    /// The earlier versions with which readers get the right values, oldest first. In an audit they are compared with
    /// the latest version. It is empty unless readers are checked.
    pub safe_for: Vec<String>,
    /// The other earlier versions. It too is empty unless readers are checked.
    pub unsafe_for: Vec<String>,
    pub findings: Vec<ReportedViolation>,
}

/// Where a subject's compatibility level comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LevelSource {
    /// The caller set it, as with `--level`.
    Flag,
    /// The subject's own configuration in the registry.
    Subject,
    /// The registry's global configuration.
    Registry,
    /// Nothing sets a level, so it is BACKWARD.
    Default,
}

/// How a schema relates to its subject's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The subject has no earlier version.
    New,
    /// It is the latest version.
    Unchanged,
    Changed,
    /// It could not be parsed, or the transforms failed on it.
    Unreadable,
    /// There is no new schema, and the history itself was checked.
    Audited,
    /// It was compared with a topic's records, and with no earlier version.
    Scanned,
}

#[derive(Clone)]
pub struct ReportedViolation {
    pub violation: Violation,
    /// The file that the violation is in or, in an audit, the version.
    pub location: String,
    pub is_waived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// A warning about the check itself, and not about a change to a schema.
pub struct Notice {
    pub rule: &'static str,
    /// A file, and a line in it.
    pub file: Option<(PathBuf, usize)>,
    /// The subject that a waiver must name. `None` if the notice cannot be waived.
    pub subject: Option<String>,
    pub message: String,
    pub is_waived: bool,
}

impl Notice {
    pub(crate) fn new(rule: &'static str, message: String) -> Self {
        Self { rule, file: None, subject: None, message, is_waived: false }
    }

    /// A notice that a waiver for `subject` can accept.
    pub(crate) fn about(rule: &'static Rule, subject: &str, message: String) -> Self {
        Self { subject: Some(subject.to_owned()), ..Self::new(rule.name, message) }
    }

    pub(crate) fn at(self, file: &Path, line: usize) -> Self {
        Self { file: Some((file.to_owned(), line)), ..self }
    }
}

/// What is waived counts as neither an error nor a warning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub errors: usize,
    pub warnings: usize,
    pub waived: usize,
}

impl Report {
    /// The notices that are not waived.
    pub fn open_notices(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter().filter(|notice| !notice.is_waived)
    }

    pub fn totals(&self) -> Totals {
        let waived = self.notices.iter().filter(|notice| notice.is_waived).count();
        let mut totals = Totals { errors: 0, warnings: self.notices.len() - waived, waived };
        for finding in self.subjects.iter().flat_map(|subject| &subject.findings) {
            match finding.severity() {
                _ if finding.is_waived => totals.waived += 1,
                Severity::Error => totals.errors += 1,
                Severity::Warning => totals.warnings += 1,
            }
        }
        totals
    }
}

/// A waiver changes the totals, and never a verdict.
impl SubjectReport {
    /// Whether the registry accepts the schema.
    pub fn is_accepted(&self) -> bool {
        self.findings.iter().all(|finding| finding.violation.rule.impact != Impact::Refusal)
    }

    /// Whether the registry accepts it, and readers get the values that were written.
    pub fn is_safe(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity() == Severity::Warning)
    }
}

pub(crate) fn located(violations: impl IntoIterator<Item = Violation>, location: &str) -> Vec<ReportedViolation> {
    violations.into_iter().map(|violation| ReportedViolation::new(violation, location)).collect()
}

impl ReportedViolation {
    pub(crate) fn unreadable(location: &str, error: &SchemaError) -> Self {
        let remedy = if error.undefined.is_some() {
            "fix any error in the file that defines the type, or pass that file with --ref, or define the type"
        } else {
            "correct the schema"
        };
        Self::new(Violation { line: error.line, ..Violation::new(UNREADABLE_SCHEMA, &error.message, remedy) }, location)
    }

    pub(crate) fn unreadable_version(subject: &str, label: &str, error: &SchemaError) -> Self {
        let mut unreadable = Self::unreadable(label, error);
        if error.undefined.is_none() {
            unreadable.violation.remedy = format!(
                "nothing can be compared with this earlier version of {subject}. Correct or delete it, choose another \
                 subject, or waive this for the change that repairs it"
            );
        }
        unreadable
    }

    pub(crate) fn new(violation: Violation, location: &str) -> Self {
        Self { violation, location: location.to_owned(), is_waived: false }
    }

    pub fn severity(&self) -> Severity {
        match self.violation.rule.impact {
            Impact::Refusal | Impact::Error => Severity::Error,
            Impact::Warning => Severity::Warning,
        }
    }
}
