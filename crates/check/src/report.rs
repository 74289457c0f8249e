//! What a check has found.

use std::path::PathBuf;

use reschema_schema_model::Level;

use crate::compare::Violation;
use crate::rules::Impact;

pub struct Report {
    pub subjects: Vec<SubjectReport>,
    /// Warnings about the check as a whole.
    pub notices: Vec<Notice>,
    /// Whether it says what readers get, beside what the registry accepts.
    pub checks_readers: bool,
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
    pub findings: Vec<ReportedViolation>,
}

/// Who chose a subject's compatibility level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LevelSource {
    /// The caller.
    Flag,
    /// The subject's own configuration in the registry.
    Subject,
    /// The registry's global configuration.
    Registry,
    /// Nobody.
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
    /// It could not be parsed, or the chain failed on it.
    Unreadable,
    /// There is no new schema, and the history itself was checked.
    Audited,
}

pub struct ReportedViolation {
    pub violation: Violation,
    /// The file that its line is in, or in an audit the version.
    pub location: String,
    pub is_waived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

pub struct Notice {
    pub rule: &'static str,
    /// A file, and a line in it.
    pub file: Option<(PathBuf, usize)>,
    pub message: String,
}

/// What is waived counts as neither an error nor a warning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub errors: usize,
    pub warnings: usize,
    pub waived: usize,
}

impl Report {
    pub fn totals(&self) -> Totals {
        let mut totals = Totals { warnings: self.notices.len(), ..Totals::default() };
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

impl ReportedViolation {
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
