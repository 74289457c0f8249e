//! The report for people: the findings, and then the verdicts.

use console::{StyledObject, style, truncate_str};
use reschema_check::{
    Example, LevelSource, Notice, Report, ReportedViolation, Severity, SubjectReport, Totals, Violation,
};
use reschema_schema_model::Direction;

use super::{label, severity_name, status_name};
use crate::terminal::{count, plain, table};

/// With more subjects than this, those without findings are only counted.
const SUBJECTS_SHOWN: usize = 20;

pub(super) fn report(report: &Report) -> String {
    let findings =
        report.subjects.iter().flat_map(|subject| subject.findings.iter().map(move |found| finding(subject, found)));
    let mut sections: Vec<_> = findings.chain(report.notices.iter().map(notice)).collect();
    let is_shown = |subject: &&SubjectReport| {
        report.subjects.len() <= SUBJECTS_SHOWN || subject.file.is_none() || !subject.findings.is_empty()
    };
    let rows: Vec<_> =
        report.subjects.iter().filter(is_shown).map(|subject| verdicts(subject, report.checks_readers)).collect();
    let is_audit = report.subjects.iter().any(|subject| subject.file.is_none());
    if !rows.is_empty() {
        let heading =
            ["subject", if is_audit { "strictest level met" } else { "status" }, "level", "registry", "readers"];
        sections.push(table("", heading, rows));
    }
    let Totals { errors, warnings, waived } = report.totals();
    let waived = if waived > 0 { format!(", {waived} waived") } else { String::new() };
    sections.push(format!(
        "{}: {}, {}{waived}.",
        count(report.subjects.len(), "subject"),
        count(errors, "error"),
        count(warnings, "warning")
    ));
    sections.join("\n\n")
}

fn verdicts(subject: &SubjectReport, checks_readers: bool) -> [String; 5] {
    let source = match subject.level_source {
        LevelSource::Flag => "--level",
        LevelSource::Subject => "the subject's",
        LevelSource::Registry => "the registry's default",
        LevelSource::Default => "the default",
    };
    let readers = match (checks_readers, subject.is_safe(), subject.findings.is_empty()) {
        (false, ..) => "not checked",
        (_, false, _) => "at risk",
        (_, _, false) => "see warnings",
        _ => "safe",
    };
    [
        subject.subject.clone(),
        subject.levels_met.first().map_or(status_name(subject.status).to_owned(), ToString::to_string),
        format!("{} ({source})", subject.level),
        if subject.is_accepted() { "accepts" } else { "refuses" }.to_owned(),
        readers.to_owned(),
    ]
}

fn finding(subject: &SubjectReport, found: &ReportedViolation) -> String {
    let ReportedViolation { violation, location, .. } = found;
    let location = if subject.file.is_some() {
        format!("{location}:{}", violation.line)
    } else {
        format!("{}, {location}", subject.subject)
    };
    let label = match found.severity() {
        _ if found.is_waived => style(label(found)).dim(),
        Severity::Error => style(label(found)).red(),
        Severity::Warning => style(label(found)).yellow(),
    };
    let lines = explanation(violation).into_iter().take(if found.is_waived { 1 } else { usize::MAX });
    lines.fold(heading(&location, label, violation.rule.name), |text, line| format!("{text}\n  {}", plain(&line)))
}

fn notice(Notice { rule, file, message }: &Notice) -> String {
    let location = file.as_ref().map_or("check".to_owned(), |(file, line)| format!("{}:{line}", file.display()));
    format!("{}\n  {}", heading(&location, style(severity_name(Severity::Warning)).yellow(), rule), plain(message))
}

fn heading(location: &str, label: StyledObject<&str>, rule: &str) -> String {
    format!("{}: {} {}", plain(location), label.bold(), style(rule).bold())
}

/// What is wrong, who reads whom, an example and the remedy, as far as there are any.
pub(super) fn explanation(
    Violation { against, direction, path, message, remedy, example, .. }: &Violation,
) -> Vec<String> {
    let mut lines = vec![if path.is_empty() { message.clone() } else { format!("at `{path}`, {message}") }];
    lines.extend(direction.map(|direction| match direction {
        Direction::Backward => format!("when:    this schema reads {}", against.join(", ")),
        Direction::Forward => format!("when:    this schema is read by {}", against.join(", ")),
    }));
    let short = |value: &dyn ToString| truncate_str(&value.to_string(), 100, "…").into_owned();
    lines.extend(example.as_ref().map(|Example { written, read, .. }| match read {
        Ok(read) => format!("example: {} is read as {}", short(written), short(read)),
        Err(why) => format!("example: reading {} fails: {why}", short(written)),
    }));
    lines.push(format!("remedy:  {remedy}"));
    lines
}
