//! The report for people: the findings, and then the verdicts.

use console::{StyledObject, style, truncate_str};
use reschema_check::{
    Example, FileCounts, LevelSource, Notice, RecordCounts, Report, ReportedViolation, Severity, Status, SubjectReport,
    TopicReport, Totals, Violation, WriterReport,
};
use reschema_files::storage::PassedOver;
use reschema_schema_model::Direction;
use reschema_wire::SchemaId;

use super::{label, pass_reason, severity_name, status_name};
use crate::findings::LINES_SHOWN;
use crate::terminal::{count, or_dash, plain, table};

/// With more subjects than this, those without findings are only counted.
const SUBJECTS_SHOWN: usize = 20;
const VERSIONS_SHOWN: usize = 3;

pub fn report(report: &Report) -> String {
    let findings =
        report.subjects.iter().flat_map(|subject| subject.findings.iter().map(move |found| finding(subject, found)));
    let mut sections: Vec<_> = findings.chain(report.open_notices().map(notice)).collect();
    let is_shown = |subject: &&SubjectReport| {
        report.subjects.len() <= SUBJECTS_SHOWN
            || subject.file.is_none()
            || !subject.findings.is_empty()
            || !subject.unsafe_for.is_empty()
    };
    let rows: Vec<_> =
        report.subjects.iter().filter(is_shown).map(|subject| verdicts(subject, report.checks_readers)).collect();
    let is_audit = report.subjects.iter().any(|subject| subject.file.is_none());
    if !rows.is_empty() {
        let heading =
            ["subject", if is_audit { "strictest level met" } else { "status" }, "level", "registry", "readers"];
        sections.push(table("", heading, rows));
    }
    sections.extend(report.topic.as_ref().map(topic));
    sections.extend(report.files.as_ref().map(|files| files_summary(files).join("\n")));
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

pub(super) fn files_summary(FileCounts { read, compared, passed_over }: &FileCounts) -> Vec<String> {
    let mut lines = vec![format!("Compared {compared} of {}.", count(*read, "schema file"))];
    if compared < read {
        lines[0] += " The others have nothing to be compared with, or could not be read.";
    }
    if !passed_over.is_empty() {
        lines.push("Passed over:".to_owned());
    }
    for PassedOver { path, reason } in passed_over.iter().take(LINES_SHOWN) {
        lines.push(plain(&format!("  {}: {}", path.display(), pass_reason(*reason).1)));
    }
    if passed_over.len() > LINES_SHOWN {
        lines.push(format!("  … and {} more, which --format json lists", passed_over.len() - LINES_SHOWN));
    }
    lines
}

fn topic(TopicReport { topic, part, counts, nulls, held_back, writers }: &TopicReport) -> String {
    let RecordCounts { records, unreadable, misread, unchecked } = counts;
    let mut summary = plain(&format!(
        "Read {} of topic {topic}: {unreadable} cannot be read, {misread} would be misread, {unchecked} could not be \
         checked, and {nulls} had a null {part}.",
        count(*records, "record")
    ));
    if *held_back > 0 {
        summary +=
            &format!(" An open transaction holds back {}, which no reader sees yet.", count(*held_back, "more offset"));
    }
    if writers.is_empty() {
        return summary;
    }
    let row = |(id, WriterReport { subject, counts }): (&SchemaId, &WriterReport)| {
        let [records, unreadable, misread, unchecked] =
            [counts.records, counts.unreadable, counts.misread, counts.unchecked].map(|count| count.to_string());
        [id.to_string(), or_dash(subject.as_ref()), records, unreadable, misread, unchecked]
    };
    let heading = ["schema id", "read as", "records", "unreadable", "misread", "not checked"];
    format!("{}\n\n{summary}", table("", heading, writers.iter().map(row)))
}

/// "version 1, version 2 and 3 more"
fn versions(labels: &[String]) -> String {
    match labels.split_at_checked(VERSIONS_SHOWN) {
        Some((shown, others @ [_, ..])) => format!("{} and {} more", shown.join(", "), others.len()),
        _ => labels.join(", "),
    }
}

fn verdicts(subject: &SubjectReport, checks_readers: bool) -> [String; 5] {
    let source = match subject.level_source {
        LevelSource::Flag => "--level",
        LevelSource::Subject => "the subject's",
        LevelSource::Registry => "the registry's default",
        LevelSource::Default => "the default",
    };
    let readers = match (checks_readers, subject.is_safe(), subject.findings.is_empty()) {
        (false, ..) => "not checked".to_owned(),
        (_, false, _) => "at risk".to_owned(),
        _ if !subject.unsafe_for.is_empty() => {
            format!("safe for {}; at risk with {}", versions(&subject.safe_for), versions(&subject.unsafe_for))
        }
        (_, _, false) => "see warnings".to_owned(),
        _ => "safe".to_owned(),
    };
    if subject.status == Status::Scanned {
        return [
            subject.subject.clone(),
            status_name(subject.status).into(),
            "-".into(),
            "not checked".into(),
            readers,
        ];
    }
    [
        subject.subject.clone(),
        subject.levels_met.first().map_or(status_name(subject.status).to_owned(), ToString::to_string),
        format!("{} ({source})", subject.level),
        if subject.is_accepted() { "accepts" } else { "refuses" }.to_owned(),
        readers,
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

fn notice(Notice { rule, file, message, .. }: &Notice) -> String {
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
