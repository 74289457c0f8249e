//! The report for people: the findings, and then the verdicts.

use console::{StyledObject, style, truncate_str};
use reschema_check::{
    Example, FileCounts, LevelSource, Notice, RecordCounts, Report, ReportedViolation, Severity, Status, SubjectReport,
    TopicReport, Totals, Violation, WriterReport,
};
use reschema_files::storage::{SkipReason, SkippedPath};
use reschema_schema_model::Direction;
use reschema_wire::SchemaId;

use super::{label, severity_name, status_name};
use crate::findings::LINES_SHOWN;
use crate::repeats::{Repeated, fold_repeats, list, without_name};
use crate::terminal::{count, or_dash, printable, table};

/// With more subjects than this, those without findings are only counted.
const SUBJECTS_SHOWN: usize = 20;
const VERSIONS_SHOWN: usize = 3;

#[derive(Clone, Copy)]
struct SubjectFinding<'a> {
    subject: &'a SubjectReport,
    found: &'a ReportedViolation,
}

pub fn report(report: &Report) -> String {
    let mut sections: Vec<_> = folded_findings(report).iter().map(finding).collect();
    sections.extend(folded_notices(report).iter().map(notice));
    let is_shown = |subject: &&SubjectReport| {
        report.subjects.len() <= SUBJECTS_SHOWN
            || subject.file.is_none()
            || !subject.findings.is_empty()
            || !subject.unsafe_for.is_empty()
    };
    let rows: Vec<_> = report.subjects.iter().filter(is_shown).map(|subject| verdicts(subject, report)).collect();
    let is_audit = report.subjects.iter().any(|subject| subject.file.is_none());
    if !rows.is_empty() {
        let heading =
            ["subject", if is_audit { "strictest level met" } else { "status" }, "level", "registry", "readers"];
        sections.push(table("", heading, rows));
    }
    sections.extend(report.topic.as_ref().map(topic));
    sections.extend(report.files.as_ref().map(|files| files_summary(files).join("\n")));
    let Totals { waived, .. } = report.totals();
    let waived = if waived > 0 { format!(", {waived} waived") } else { String::new() };
    sections.push(format!(
        "{}: {}, {}{waived}.",
        count(report.subjects.len(), "subject"),
        total(report, Severity::Error),
        total(report, Severity::Warning)
    ));
    sections.join("\n\n")
}

/// Such as "2 errors", or "1 error in 120 places" if the report shows a repeated finding once.
pub(super) fn total(report: &Report, severity: Severity) -> String {
    let counts = |found: &ReportedViolation| !found.is_waived && found.severity() == severity;
    let mut shown = folded_findings(report).iter().filter(|repeated| counts(repeated.first.found)).count();
    let places = match severity {
        Severity::Error => report.totals().errors,
        Severity::Warning => {
            shown += folded_notices(report).len();
            report.totals().warnings
        }
    };
    let total = count(shown, severity_name(severity));
    if shown == places { total } else { format!("{total} in {places} places") }
}

/// A change to a shared type gives the same finding in every schema that uses the type.
fn folded_findings(report: &Report) -> Vec<Repeated<SubjectFinding<'_>>> {
    let findings = report
        .subjects
        .iter()
        .flat_map(|subject| subject.findings.iter().map(move |found| SubjectFinding { subject, found }));
    fold_repeats(findings, |&SubjectFinding { found, .. }| {
        let Violation { rule, direction, path, message, remedy, .. } = &found.violation;
        // Each schema reaches the shared type by a path of its own, but the field in that type is the same.
        let field = path.rsplit('.').next();
        (rule.name, *direction == Some(Direction::Forward), field, message, remedy, found.is_waived)
    })
}

fn folded_notices(report: &Report) -> Vec<Repeated<&Notice>> {
    fold_repeats(report.open_notices(), |notice| {
        (notice.rule, without_name(&notice.message, notice.subject.as_deref()))
    })
}

pub(super) fn files_summary(FileCounts { read, compared, passed_over }: &FileCounts) -> Vec<String> {
    let mut lines = vec![format!("Compared {compared} of {}.", count(*read, "schema file"))];
    if compared < read {
        lines[0] += " The others have no earlier version to compare with, or could not be read.";
    }
    if !passed_over.is_empty() {
        lines.push("Skipped:".to_owned());
    }
    for SkippedPath { path, reason } in passed_over.iter().take(LINES_SHOWN) {
        lines.push(printable(&format!("  {}: {}", path.display(), skip_reason(*reason))));
    }
    if passed_over.len() > LINES_SHOWN {
        lines.push(format!("  … and {} more, which --format json lists", passed_over.len() - LINES_SHOWN));
    }
    lines
}

fn skip_reason(reason: SkipReason) -> &'static str {
    match reason {
        SkipReason::HiddenFolder => "a hidden folder",
        SkipReason::PulledFolder => "a folder that `registry pull` wrote",
        SkipReason::BrokenLink => "a symbolic link that is broken or circular",
        SkipReason::NoTypes => "it declares no type",
        SkipReason::OtherFormat => "not .avsc, .avdl or .avpr",
    }
}

fn topic(TopicReport { topic, part, counts, nulls, held_back, writers }: &TopicReport) -> String {
    let RecordCounts { records, unreadable, misread, unchecked } = counts;
    let mut summary = printable(&format!(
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

/// The subject's row in the table of verdicts.
fn verdicts(subject: &SubjectReport, report: &Report) -> [String; 5] {
    let source = match subject.level_source {
        LevelSource::Flag => "--level",
        LevelSource::Subject => "the subject's",
        LevelSource::Registry => "the registry's default",
        LevelSource::Default => "the default",
    };
    let name = subject.subject.clone();
    let status = status_name(subject.status).to_owned();
    let level = format!("{} ({source})", subject.level);
    let not_checked = || "not checked".to_owned();
    match subject.status {
        Status::Scanned => [name, status, "-".into(), not_checked(), readers_verdict(subject, report)],
        // An audit of a subject that does not exist has checked nothing, so it must not say "safe".
        Status::New if subject.file.is_none() => [name, "(no versions)".into(), level, not_checked(), not_checked()],
        _ => [
            name,
            subject.levels_met.first().map_or(status, ToString::to_string),
            level,
            if subject.is_accepted() { "accepts" } else { "refuses" }.to_owned(),
            readers_verdict(subject, report),
        ],
    }
}

fn readers_verdict(subject: &SubjectReport, report: &Report) -> String {
    if !report.checks_readers {
        return "not checked".to_owned();
    }
    if !subject.is_safe() {
        return "at risk".to_owned();
    }
    if !subject.unsafe_for.is_empty() {
        let [safe, at_risk] = [&subject.safe_for, &subject.unsafe_for].map(|labels| list(labels, VERSIONS_SHOWN));
        return format!("safe for {safe}; at risk with {at_risk}");
    }
    if !subject.findings.is_empty() {
        return "see warnings".to_owned();
    }
    let verdict = match &report.topic {
        Some(TopicReport { counts, nulls, .. }) if subject.status == Status::Scanned => match counts.unchecked {
            unchecked if unchecked + nulls == counts.records => "not checked",
            0 => "safe",
            _ => "safe for the records that could be checked",
        },
        _ if subject.status == Status::New => "nothing to compare",
        _ => "safe",
    };
    verdict.to_owned()
}

impl SubjectFinding<'_> {
    fn location(&self) -> String {
        let ReportedViolation { violation, location, .. } = self.found;
        if self.subject.file.is_some() {
            format!("{location}:{}", violation.line)
        } else {
            format!("{}, {location}", self.subject.subject)
        }
    }
}

fn finding(repeated: &Repeated<SubjectFinding<'_>>) -> String {
    let found = repeated.first.found;
    let label = match found.severity() {
        _ if found.is_waived => style(label(found)).dim(),
        Severity::Error => style(label(found)).red(),
        Severity::Warning => style(label(found)).yellow(),
    };
    let mut lines = explanation(&found.violation);
    if found.is_waived {
        lines.truncate(1);
    }
    let place = |other: &SubjectFinding<'_>| match &other.found.violation.path {
        path if *path == found.violation.path => other.location(),
        path => format!("{} at `{path}`", other.location()),
    };
    lines.extend(repeated.others_line("place", LINES_SHOWN, place));
    section(heading(&repeated.first.location(), label, found.violation.rule.name), &lines)
}

fn notice(repeated: &Repeated<&Notice>) -> String {
    let Notice { rule, file, message, .. } = repeated.first;
    let location = file.as_ref().map_or("check".to_owned(), |(file, line)| format!("{}:{line}", file.display()));
    let mut lines = vec![message.clone()];
    lines.extend(repeated.others_line("subject", LINES_SHOWN, |notice| or_dash(notice.subject.as_ref())));
    section(heading(&location, style(severity_name(Severity::Warning)).yellow(), rule), &lines)
}

fn section(heading: String, lines: &[String]) -> String {
    lines.iter().fold(heading, |text, line| format!("{text}\n  {}", printable(line)))
}

fn heading(location: &str, label: StyledObject<&str>, rule: &str) -> String {
    format!("{}: {} {}", printable(location), label.bold(), style(rule).bold())
}

/// The lines of a finding: what is wrong, which schema reads which, an example if there is one, and the remedy.
pub(super) fn explanation(
    Violation { against, direction, path, message, remedy, example, .. }: &Violation,
) -> Vec<String> {
    let mut lines = vec![if path.is_empty() { message.clone() } else { format!("at `{path}`, {message}") }];
    lines.extend(direction.map(|direction| match direction {
        Direction::Backward => format!("when:    this schema reads data written with {}", against.join(", ")),
        Direction::Forward => format!("when:    data written with this schema is read with {}", against.join(", ")),
    }));
    let short = |value: &dyn ToString| truncate_str(&value.to_string(), 100, "…").into_owned();
    lines.extend(example.as_ref().map(|Example { written, read, .. }| match read {
        Ok(read) => format!("example: the value {} is read as {}", short(written), short(read)),
        Err(why) => format!("example: a record that holds the value {} cannot be read: {why}", short(written)),
    }));
    lines.push(format!("remedy:  {remedy}"));
    lines
}

#[cfg(test)]
mod tests {
    use reschema_check::rules::TYPE_MISMATCH;
    use reschema_schema_model::Level;
    use reschema_transform::Part;

    use super::*;

    fn subject(name: &str, status: Status) -> SubjectReport {
        SubjectReport {
            subject: name.to_owned(),
            file: Some(format!("{name}.avsc").into()),
            level: Level::Backward,
            level_source: LevelSource::Default,
            status,
            levels_met: Vec::new(),
            safe_for: Vec::new(),
            unsafe_for: Vec::new(),
            findings: Vec::new(),
        }
    }

    fn report_of(subjects: Vec<SubjectReport>) -> Report {
        Report { subjects, notices: Vec::new(), checks_readers: true, files: None, topic: None }
    }

    #[test]
    fn a_finding_that_many_subjects_share_is_shown_and_counted_once() {
        let broken = |name: &str| {
            let violation = Violation {
                rule: TYPE_MISMATCH,
                against: vec!["version 1".into()],
                direction: Some(Direction::Backward),
                path: "price.cents".into(),
                line: 3,
                message: "long cannot be read as int".into(),
                remedy: "undo it".into(),
                example: None,
            };
            let finding = ReportedViolation { violation, location: format!("{name}.avsc"), is_waived: false };
            SubjectReport { findings: vec![finding], ..subject(name, Status::Changed) }
        };
        let text = report(&report_of(["a", "b", "c", "d"].map(broken).into()));
        assert_eq!(text.matches("long cannot be read as int").count(), 1, "{text}");
        assert!(text.contains("the same for 3 more places: b.avsc:3, c.avsc:3, d.avsc:3"), "{text}");
        assert!(text.ends_with("4 subjects: 1 error in 4 places, 0 warnings."), "{text}");
    }

    #[test]
    fn what_was_not_checked_is_not_called_safe() {
        let missing = SubjectReport { file: None, levels_met: vec![Level::Full], ..subject("typo", Status::New) };
        let text = report(&report_of(vec![missing]));
        assert!(text.contains("(no versions)") && !text.contains("safe") && !text.contains("FULL"), "{text}");

        let verdict = |unchecked| {
            let topic = TopicReport {
                topic: "orders".into(),
                part: Part::Value,
                counts: RecordCounts { records: 4, unchecked, ..RecordCounts::default() },
                nulls: 0,
                held_back: 0,
                writers: Default::default(),
            };
            readers_verdict(&subject("orders", Status::Scanned), &Report { topic: Some(topic), ..report_of(vec![]) })
        };
        assert_eq!([0, 1, 4].map(verdict), ["safe", "safe for the records that could be checked", "not checked"]);
    }
}
