//! Findings as `plan` and `migrate` report them.

use std::collections::{BTreeMap, BTreeSet};

use console::style;
use reschema_transform::Finding;
use reschema_wire::Problem;
use reschema_wire::internal::{Action, SubjectProblem};
use serde_json::{Value, json};

use crate::terminal::{count, plain};

/// Where a long list ends in a report for people.
pub const LINES_SHOWN: usize = 20;

/// Every finding of a report.
pub struct Findings<'a> {
    entries: Vec<Entry<'a>>,
    /// What the report lists problems under: "topic" or "subject".
    unit: &'static str,
}

/// A finding and its place. One about the whole job has none.
struct Entry<'a> {
    finding: &'a Finding,
    topic: Option<&'a str>,
    subject: Option<&'a str>,
    version: Option<i32>,
}

impl<'a> Entry<'a> {
    fn general(finding: &'a Finding) -> Self {
        Self { finding, topic: None, subject: None, version: None }
    }
}

impl<'a> Findings<'a> {
    pub fn of_topics(general: &'a [Finding], problems: impl Iterator<Item = &'a Problem>) -> Self {
        let placed = problems.map(|problem| Entry {
            finding: &problem.finding,
            topic: Some(&problem.topic),
            subject: problem.version.as_ref().map(|(subject, _)| subject.as_str()),
            version: problem.version.as_ref().map(|(_, number)| *number),
        });
        Self { entries: general.iter().map(Entry::general).chain(placed).collect(), unit: "topic" }
    }

    pub fn of_subjects(general: &'a [Finding], problems: &'a [SubjectProblem]) -> Self {
        let placed = problems.iter().map(|problem| Entry {
            finding: &problem.finding,
            topic: None,
            subject: Some(&problem.subject),
            version: problem.version,
        });
        Self { entries: general.iter().map(Entry::general).chain(placed).collect(), unit: "subject" }
    }

    /// Errors and warnings.
    pub fn totals(&self) -> (usize, usize) {
        let errors = self.entries.iter().filter(|entry| entry.finding.is_error()).count();
        (errors, self.entries.len() - errors)
    }

    /// One section for each code, errors first.
    pub fn sections(&self, limit: usize) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for entry in &self.entries {
            groups.entry((!entry.finding.is_error(), entry.finding.code())).or_default().push(entry);
        }
        groups.values().map(|entries| group(entries, self.unit, limit)).collect()
    }

    pub fn json(&self) -> Value {
        let to_json = |Entry { finding, topic, subject, version }: &Entry<'_>| {
            json!({
                "code": finding.code(),
                "severity": if finding.is_error() { "error" } else { "warning" },
                "topic": topic,
                "subject": subject,
                "version": version,
                "message": finding.message(),
                "remedy": finding.remedy(),
                "lines": finding.lines(),
            })
        };
        self.entries.iter().map(to_json).collect()
    }
}

/// What is done with a version. Nothing is registered of one that `is_blocked` by another's fault.
pub fn describe_action(action: Action, is_blocked: bool) -> &'static str {
    match action {
        Action::Exists(_) => "exists",
        Action::Refuse => "refused",
        Action::Skip => "skip",
        _ if is_blocked => "blocked",
        Action::Register | Action::RegisterDeleted => "register",
        Action::Repeat(_) => "repeat",
    }
}

/// Findings of one code. Those that say the same are one entry, whatever their places.
fn group(findings: &[&Entry<'_>], unit: &str, limit: usize) -> String {
    let mut entries = BTreeMap::<_, Vec<&Entry<'_>>>::new();
    for entry in findings {
        entries.entry((entry.finding.remedy(), entry.finding.message())).or_default().push(entry);
    }
    let units: BTreeSet<_> = findings.iter().filter_map(|entry| entry.topic.or(entry.subject)).collect();
    let first = findings[0].finding;
    let label = if first.is_error() { style("error").red() } else { style("warning").yellow() };
    let extent = if units.is_empty() { String::new() } else { format!(", in {}", count(units.len(), unit)) };
    let mut lines = vec![format!("{} {}{extent}", label.bold(), style(first.code()).bold())];
    let mut shown = entries.iter().take(limit).peekable();
    while let Some(((remedy, message), problems)) = shown.next() {
        lines.push(plain(&format!("  {}{message}", places(problems, limit))));
        if shown.peek().is_none() && entries.len() > limit {
            lines.push(more(entries.len(), limit).replace('\n', ""));
        }
        if shown.peek().is_none_or(|((next, _), _)| next != remedy) {
            lines.push(format!("  {} {}", style("remedy:").green(), plain(remedy)));
        }
    }
    lines.extend(lines_to_paste(findings).iter().map(|line| plain(&format!("    {line}"))));
    lines.join("\n")
}

/// The lines of all the findings. Where several set one key, its lists are merged, as a key can stand only once.
fn lines_to_paste(findings: &[&Entry<'_>]) -> Vec<String> {
    let mut lists = BTreeMap::<&str, Vec<&str>>::new();
    let mut comments = BTreeSet::new();
    for line in findings.iter().flat_map(|entry| entry.finding.lines()) {
        match line.split_once('=').filter(|_| !line.starts_with('#')) {
            Some((key, list)) => lists.entry(key).or_default().extend(list.split(',')),
            None => drop(comments.insert(line.clone())),
        }
    }
    let merged = lists.into_iter().map(|(key, mut items)| {
        let mut seen = BTreeSet::new();
        items.retain(|item| seen.insert(*item));
        format!("{key}={}", items.join(","))
    });
    merged.chain(comments).collect()
}

/// "a-value v1,v2, b-value v1 and 3 more: "
fn places(entries: &[&Entry<'_>], limit: usize) -> String {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        if let Some(name) = entry.subject.or(entry.topic) {
            versions.entry(name).or_default().extend(entry.version.map(|number| format!("v{number}")));
        }
    }
    let place =
        |(name, versions): (&&str, &Vec<String>)| format!("{name} {}", versions.join(",")).trim_end().to_owned();
    let listed = versions.iter().take(limit).map(place).collect::<Vec<_>>().join(", ");
    match versions.len() {
        0 => String::new(),
        all if all > limit => format!("{listed} and {} more: ", all - limit),
        _ => format!("{listed}: "),
    }
}

/// The line that stands for what a list leaves out.
pub fn more(all: usize, limit: usize) -> String {
    if all > limit { format!("\n  … and {} more", all - limit) } else { String::new() }
}
