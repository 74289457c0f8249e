//! The reports that programs read. `docs/check.md` describes them; keys may be added, and none is ever changed.

use reschema_check::{
    Example, FileCounts, LevelSource, RecordCounts, Report, ReportedViolation, Severity, Status, SubjectReport,
    TopicReport, Totals, WriterReport,
};
use reschema_files::storage::{SkipReason, SkippedPath};
use reschema_schema_model::Direction;
use reschema_wire::SchemaId;
use serde_json::{Value, json};

use super::text::{explanation, files_summary};
use super::{label, severity_name, status_name};
use crate::terminal::{as_value, printable};

pub fn json(report: &Report) -> Value {
    let Totals { errors, warnings, waived } = report.totals();
    let subject = |subject: &SubjectReport| {
        let levels_met: Vec<_> = subject.levels_met.iter().map(ToString::to_string).collect();
        json!({
            "subject": subject.subject,
            "file": subject.file.as_ref().map(|file| file.display().to_string()),
            "status": status_name(subject.status),
            "level": subject.level.to_string(),
            "level_source": level_source_name(subject.level_source),
            "levels_met": subject.file.is_none().then_some(levels_met),
            "accepted": (subject.status != Status::Scanned).then(|| subject.is_accepted()),
            "safe": report.checks_readers.then(|| subject.is_safe()),
            "safe_for": report.checks_readers.then_some(&subject.safe_for),
            "unsafe_for": report.checks_readers.then_some(&subject.unsafe_for),
            "findings": subject.findings.iter().map(finding).collect::<Vec<_>>(),
        })
    };
    let notices = report.open_notices().map(|notice| {
        let (file, line) = notice.file.as_ref().map(|(file, line)| (file.display().to_string(), line)).unzip();
        json!({
            "rule": notice.rule, "place": file, "line": line, "message": notice.message, "subject": notice.subject,
        })
    });
    let notices: Vec<_> = notices.collect();
    let subjects: Vec<_> = report.subjects.iter().map(subject).collect();
    json!({
        "errors": errors,
        "warnings": warnings,
        "waived": waived,
        "subjects": subjects,
        "notices": notices,
        "files": report.files.as_ref().map(files),
        "topic": report.topic.as_ref().map(topic),
    })
}

fn skip_reason_name(reason: SkipReason) -> &'static str {
    match reason {
        SkipReason::HiddenFolder => "hidden-folder",
        SkipReason::PulledFolder => "pulled-folder",
        SkipReason::BrokenLink => "broken-link",
        SkipReason::NoTypes => "no-types",
        SkipReason::OtherFormat => "other-format",
    }
}

fn files(FileCounts { read, compared, passed_over }: &FileCounts) -> Value {
    let skipped = |SkippedPath { path, reason }: &SkippedPath| {
        let file = path.display().to_string();
        json!({ "file": file, "reason": skip_reason_name(*reason) })
    };
    json!({ "read": read, "compared": compared, "passed_over": passed_over.iter().map(skipped).collect::<Vec<_>>() })
}

fn topic(TopicReport { topic, part, counts, nulls, held_back, writers }: &TopicReport) -> Value {
    let with_counts = |mut object: Value, RecordCounts { records, unreadable, misread, unchecked }: &RecordCounts| {
        object["records"] = json!(records);
        object["unreadable"] = json!(unreadable);
        object["misread"] = json!(misread);
        object["unchecked"] = json!(unchecked);
        object
    };
    let schema = |(id, writer): (&SchemaId, &WriterReport)| {
        let (id, guid) = if let SchemaId::Id(id) = id { (Some(id), None) } else { (None, Some(id.to_string())) };
        with_counts(json!({ "id": id, "guid": guid, "subject": writer.subject }), &writer.counts)
    };
    let schemas: Vec<_> = writers.iter().map(schema).collect();
    with_counts(
        json!({ "name": topic, "part": part.to_string(), "nulls": nulls, "held_back": held_back, "schemas": schemas }),
        counts,
    )
}

fn level_source_name(source: LevelSource) -> &'static str {
    match source {
        LevelSource::Flag => "flag",
        LevelSource::Subject => "subject",
        LevelSource::Registry => "registry",
        LevelSource::Default => "default",
    }
}

fn finding(found @ ReportedViolation { violation, location, is_waived }: &ReportedViolation) -> Value {
    let example = |Example { datum, written, read }: &Example| {
        json!({
            "datum": hex::encode(datum),
            "written": as_value(written),
            "read": read.as_ref().ok().map(as_value),
            "error": read.as_ref().err(),
        })
    };
    let direction = violation.direction.map(|direction| match direction {
        Direction::Backward => "backward",
        Direction::Forward => "forward",
    });
    json!({
        "rule": violation.rule.name,
        "severity": severity_name(found.severity()),
        "waived": is_waived,
        "place": location,
        "line": violation.line,
        "path": violation.path,
        "against": violation.against,
        "direction": direction,
        "message": violation.message,
        "remedy": violation.remedy,
        "example": violation.example.as_ref().map(example),
    })
}

/// One test case for each subject and each notice. A case fails if it would make the exit status 1.
///
/// The XML is written by hand: four elements and one escaping rule do not justify an XML library.
pub(super) fn junit(report: &Report, is_strict: bool) -> String {
    let escape = |text: &str| {
        printable(text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;")
            .replace(['\u{fffe}', '\u{ffff}'], "?")
    };
    let case = |name: &str, cause: Option<&str>, lines: Vec<String>| {
        let text = lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\n");
        let inside = match cause {
            Some(rule) => format!("<failure message=\"{rule}\">{text}</failure>"),
            None if text.is_empty() => text,
            None => format!("<system-out>{text}</system-out>"),
        };
        (
            cause.is_some(),
            format!("    <testcase classname=\"reschema.check\" name=\"{}\">{inside}</testcase>\n", escape(name)),
        )
    };
    let subjects = report.subjects.iter().map(|subject| {
        let cause = subject
            .findings
            .iter()
            .find(|finding| !finding.is_waived && (is_strict || finding.severity() == Severity::Error));
        let lines = subject.findings.iter().flat_map(|finding| {
            let heading = format!(
                "{}:{}: {} {}",
                finding.location,
                finding.violation.line,
                label(finding),
                finding.violation.rule.name
            );
            [heading].into_iter().chain(explanation(&finding.violation))
        });
        case(&subject.subject, cause.map(|finding| finding.violation.rule.name), lines.collect())
    });
    let notices = report
        .open_notices()
        .map(|notice| case(notice.rule, is_strict.then_some(notice.rule), vec![notice.message.clone()]));
    let (failed, cases): (Vec<_>, String) = subjects.chain(notices).unzip();
    let counts = format!(
        "name=\"reschema check\" tests=\"{}\" failures=\"{}\"",
        failed.len(),
        failed.iter().filter(|has_failed| **has_failed).count()
    );
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuites>\n  <testsuite {counts}>\n{cases}  </testsuite>\n</testsuites>"
    )
}

/// Workflow commands, which GitHub shows on the lines of a pull request.
pub(super) fn github(report: &Report) -> String {
    // GitHub decodes only these few escapes, so a general percent-encoder would garble other text.
    let data = |text: &str| printable(text).replace('%', "%25");
    let command = |severity: &str, title: &str, location: Option<(String, usize)>, lines: &[String]| {
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let location =
            location.map(|(file, line)| format!("file={},line={line},", property(&file))).unwrap_or_default();
        format!(
            "::{severity} {location}title={}::{}\n",
            property(title),
            lines.iter().map(|line| data(line)).collect::<Vec<_>>().join("%0A")
        )
    };
    let mut text = String::new();
    for subject in &report.subjects {
        for finding in subject.findings.iter().filter(|finding| !finding.is_waived) {
            let location = subject.file.as_ref().map(|_| (finding.location.clone(), finding.violation.line as usize));
            let version = if location.is_some() { String::new() } else { format!(", {}", finding.location) };
            text += &command(
                severity_name(finding.severity()),
                &format!("{} in {}{version}", finding.violation.rule.name, subject.subject),
                location,
                &explanation(&finding.violation),
            );
        }
    }
    for notice in report.open_notices() {
        text += &command(
            "warning",
            notice.rule,
            notice.file.as_ref().map(|(file, line)| (file.display().to_string(), *line)),
            std::slice::from_ref(&notice.message),
        );
    }
    // Each line gets a prefix, as GitHub would run a file name such as `::error` at the start of a line as a command.
    for line in report.files.iter().flat_map(files_summary) {
        text += &format!("- {}\n", line.trim_start().replace("##[", "## ["));
    }
    let Totals { errors, warnings, waived } = report.totals();
    text + &format!("subjects: {}, errors: {errors}, warnings: {warnings}, waived: {waived}", report.subjects.len())
}
