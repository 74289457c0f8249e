//! Builds the report of one subject from its new schema and its history.

use std::collections::HashSet;

use reschema_schema_model::{Level, Schema};

use crate::baseline::{History, ReservedFields};
use crate::candidates::Candidate;
use crate::check::Check;
use crate::compare::{self, EarlierVersion, Violation};
use crate::report::{LevelSource, Severity, Status, SubjectReport, located};
use crate::rules::{Impact, OLDER_VERSION, RESERVED_FIELD};

impl Check<'_> {
    pub(crate) fn judge(&self, candidate: &Candidate, history: &History) -> SubjectReport {
        let mut report =
            SubjectReport { file: Some(candidate.file.clone()), ..self.report(&candidate.subject, history) };
        let schema = match &candidate.schema {
            Ok(schema) => schema,
            Err(reasons) => {
                report.findings.extend(reasons.iter().cloned());
                return SubjectReport { status: Status::Unreadable, ..report };
            }
        };
        let versions = &history.versions;
        let level = report.level;
        let is_taken_for = |index: &usize| {
            !history.with_other_metadata.contains(index) && versions[*index].schema.equals_in_java(schema)
        };
        // A registry accepts a version that it already has without checking it again.
        let (mut violations, compared) = match (0..versions.len()).rfind(is_taken_for) {
            Some(index) if index + 1 == versions.len() => {
                report.status = Status::Unchanged;
                (Vec::new(), 1)
            }
            Some(_) => (self.compare(schema, versions, Level::None), 1),
            None => {
                let mut violations = self.compare(schema, versions, level);
                violations.extend(compare::flaws(schema));
                violations.extend(reserved_fields(schema, &history.reserved));
                (violations, versions.len() - level.comparisons(versions.len()).map(|(old, _)| old).min().unwrap_or(0))
            }
        };
        let compared = if level == Level::None { 1 } else { compared };
        let older = self.note_safety(&mut report, schema, versions, compared, &violations);
        if report.status != Status::Unchanged {
            violations.extend(older_version_warnings(older, &violations));
        }
        for violation in &mut violations {
            if violation.line == 1 {
                violation.line = candidate.line;
            }
        }
        report.findings.extend(located(violations, &candidate.file.display().to_string()));
        report.findings.sort_by_key(|finding| (finding.severity() == Severity::Warning, finding.violation.line));
        report
    }

    /// Checks each version against those before it.
    pub(crate) fn audit_history(&self, subject: &str, history: &History) -> SubjectReport {
        let mut report = self.report(subject, history);
        let versions = &history.versions;
        if report.status != Status::New {
            report.status = Status::Audited;
        }
        for (index, EarlierVersion { label, schema }) in versions.iter().enumerate() {
            report.findings.extend(located(self.compare(schema, &versions[..index], report.level), label));
        }
        if let Some(latest) = versions.last() {
            self.note_safety(&mut report, &latest.schema, versions, 1, &[]);
        }
        SubjectReport { levels_met: compare::levels_met(versions), ..report }
    }

    /// The report before any comparison: the level, and the earlier versions that cannot be read.
    fn report(&self, subject: &str, history: &History) -> SubjectReport {
        let (level, level_source) = match self.level {
            Some(level) => (level, LevelSource::Flag),
            None => history.level.unwrap_or((Level::Backward, LevelSource::Default)),
        };
        let is_new = history.versions.is_empty() && history.unreadable.is_empty();
        SubjectReport {
            subject: subject.to_owned(),
            file: None,
            level,
            level_source,
            status: if is_new { Status::New } else { Status::Changed },
            levels_met: Vec::new(),
            safe_for: Vec::new(),
            unsafe_for: Vec::new(),
            findings: history.unreadable.clone(),
        }
    }

    fn compare(&self, new: &Schema, history: &[EarlierVersion], level: Level) -> Vec<Violation> {
        if self.checks_readers {
            compare::violations(new, history, level)
        } else {
            compare::refusals(new, history, level)
        }
    }

    /// Notes which versions are safe for readers. A topic may keep records of versions that the level no longer
    /// compares, so those are compared too. `violations` are the conflicts with the last `compared` versions, and the
    /// result is the conflicts with the older ones.
    fn note_safety(
        &self,
        report: &mut SubjectReport,
        schema: &Schema,
        versions: &[EarlierVersion],
        compared: usize,
        violations: &[Violation],
    ) -> Vec<Violation> {
        if !self.checks_readers {
            return Vec::new();
        }
        let older = compare::reader_errors(schema, &versions[..versions.len().saturating_sub(compared)], report.level);
        let errors = violations.iter().chain(&older).filter(|violation| violation.rule.impact != Impact::Warning);
        let at_risk: HashSet<_> = errors.flat_map(|violation| &violation.against).collect();
        (report.unsafe_for, report.safe_for) =
            versions.iter().map(|version| version.label.clone()).partition(|label| at_risk.contains(label));
        older
    }
}

/// A field that has an error already gets no warning beside it.
fn older_version_warnings(older: Vec<Violation>, found: &[Violation]) -> Vec<Violation> {
    let errors = found.iter().filter(|violation| violation.rule.impact != Impact::Warning);
    let reported: HashSet<_> = errors.map(|violation| &violation.path).collect();
    let warning = |violation: Violation| Violation {
        rule: OLDER_VERSION,
        message: format!("{}. The registry does not compare versions that are this old", violation.message),
        remedy: format!(
            "{}. Waive this if nothing uses those versions any more; --against-topic counts their records",
            violation.remedy
        ),
        ..violation
    };
    older.into_iter().filter(|violation| !reported.contains(&violation.path)).map(warning).collect()
}

fn reserved_fields(schema: &Schema, ReservedFields { names, freed }: &ReservedFields) -> Vec<Violation> {
    let graph = schema.graph();
    let fields = graph.record(&graph.root).into_iter().flat_map(|(_, fields)| fields.iter());
    let mut violations = Vec::new();
    for field in fields.filter(|field| names.contains(&field.name)) {
        let message = "the subject's metadata reserves this name with confluent:reserved, and validateFields is on";
        violations.push(Violation::new(RESERVED_FIELD, message, "choose another name").at(&field.name, schema));
    }
    for name in freed {
        let message = format!("the latest version reserves `{name}`, and the subject's overrideMetadata would free it");
        violations.push(Violation::new(RESERVED_FIELD, &message, "add it to confluent:reserved in overrideMetadata"));
    }
    violations
}
