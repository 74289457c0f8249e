//! Findings as `plan`, `migrate` and `registry` report them.
//!
//! JSON has an entry for every topic or version that a finding applies to. Text has one section for each code, and its
//! totals count those sections, so that one mistake in a job of 60 topics is one error.

use std::collections::{BTreeMap, BTreeSet};

use console::style;
use reschema_transform::Finding;
use reschema_wire::Problem;
use reschema_wire::internal::{Action, SubjectProblem};
use serde_json::{Value, json};

use crate::error::CommandError;
use crate::repeats::{fold_repeats, list, without_name};
use crate::terminal::{count, printable};

/// How many items of a long list a text report shows.
pub const LINES_SHOWN: usize = 20;

/// Every finding of a report.
pub struct Findings<'a> {
    entries: Vec<LocatedFinding<'a>>,
    /// What the report lists problems under: "topic" or "subject".
    unit: &'static str,
}

/// How many entries a JSON report has.
pub struct FindingCounts {
    pub errors: usize,
    pub warnings: usize,
}

/// The findings that have the same message and remedy.
struct SameText<'e, 'a> {
    message: &'a str,
    remedy: &'a str,
    entries: Vec<&'e LocatedFinding<'a>>,
}

/// A finding and where it applies. A finding about the whole job has no topic and no subject.
struct LocatedFinding<'a> {
    finding: &'a Finding,
    topic: Option<&'a str>,
    subject: Option<&'a str>,
    version: Option<i32>,
}

impl<'a> LocatedFinding<'a> {
    fn general(finding: &'a Finding) -> Self {
        Self { finding, topic: None, subject: None, version: None }
    }

    /// The topic or subject that the report lists the finding under.
    fn unit_name(&self) -> Option<&'a str> {
        self.topic.or(self.subject)
    }
}

impl<'a> Findings<'a> {
    pub fn of_topics(general: &'a [Finding], problems: impl Iterator<Item = &'a Problem>) -> Self {
        let placed = problems.map(|problem| LocatedFinding {
            finding: &problem.finding,
            topic: Some(&problem.topic),
            subject: problem.version.as_ref().map(|(subject, _)| subject.as_str()),
            version: problem.version.as_ref().map(|(_, number)| *number),
        });
        Self { entries: general.iter().map(LocatedFinding::general).chain(placed).collect(), unit: "topic" }
    }

    pub fn of_subjects(general: &'a [Finding], problems: &'a [SubjectProblem]) -> Self {
        let placed = problems.iter().map(|problem| LocatedFinding {
            finding: &problem.finding,
            topic: None,
            subject: Some(&problem.subject),
            version: problem.version,
        });
        Self { entries: general.iter().map(LocatedFinding::general).chain(placed).collect(), unit: "subject" }
    }

    pub fn counts(&self) -> FindingCounts {
        let errors = self.with_severity(true).count();
        FindingCounts { errors, warnings: self.entries.len() - errors }
    }

    /// The totals of a text report, such as "1 error in 60 topics, 0 warnings".
    pub fn summary(&self) -> String {
        let total = |is_error, noun| count(self.codes(is_error).len(), noun) + &self.extent(is_error);
        format!("{}, {}", total(true, "error"), total(false, "warning"))
    }

    /// Fails if there is an error, or a warning under `--strict`. `work` names the report, such as "plan".
    ///
    /// The message gives codes and no total, as it follows both text and JSON reports, which count differently.
    pub fn outcome(&self, work: &str, is_strict: bool) -> Result<(), CommandError> {
        let FindingCounts { errors, warnings } = self.counts();
        let codes = |is_error| Vec::from_iter(self.codes(is_error)).join(", ");
        if errors > 0 {
            return Err(CommandError::FoundProblem(format!(
                "the {work} has errors{}: {}",
                self.extent(true),
                codes(true)
            )));
        }
        if warnings > 0 && is_strict {
            return Err(CommandError::FoundProblem(format!(
                "the {work} has warnings, and --strict is set: {}",
                codes(false)
            )));
        }
        Ok(())
    }

    fn with_severity(&self, is_error: bool) -> impl Iterator<Item = &LocatedFinding<'a>> {
        self.entries.iter().filter(move |entry| entry.finding.is_error() == is_error)
    }

    fn codes(&self, is_error: bool) -> BTreeSet<&'static str> {
        self.with_severity(is_error).map(|entry| entry.finding.code()).collect()
    }

    /// Such as " in 60 topics". It is empty if any of the findings is about the whole job.
    fn extent(&self, is_error: bool) -> String {
        match self.with_severity(is_error).map(LocatedFinding::unit_name).collect::<Option<BTreeSet<_>>>() {
            Some(names) if !names.is_empty() => format!(" in {}", count(names.len(), self.unit)),
            _ => String::new(),
        }
    }

    /// One section for each code, errors first. Each shows at most `limit` messages.
    pub fn sections(&self, limit: usize) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for entry in &self.entries {
            groups.entry((!entry.finding.is_error(), entry.finding.code())).or_default().push(entry);
        }
        groups.values().map(|entries| section(entries, self.unit, limit)).collect()
    }

    pub fn json(&self) -> Value {
        let to_json = |LocatedFinding { finding, topic, subject, version }: &LocatedFinding<'_>| {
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

/// The word for what is done with a version. `is_blocked` means that an error elsewhere keeps it from being registered.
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

/// The section for the findings of one code. A message is shown once, with all the places that it applies to.
fn section(findings: &[&LocatedFinding<'_>], unit: &str, limit: usize) -> String {
    let mut by_text = BTreeMap::<_, Vec<_>>::new();
    for entry in findings {
        by_text.entry((entry.finding.remedy(), entry.finding.message())).or_default().push(*entry);
    }
    let texts = by_text.into_iter().map(|((remedy, message), entries)| SameText { message, remedy, entries });
    let messages = fold_repeats(texts, |text| (text.remedy, without_name(text.message, text.entries[0].unit_name())));
    let units: BTreeSet<_> = findings.iter().filter_map(|entry| entry.unit_name()).collect();
    let first = findings[0].finding;
    let label = if first.is_error() { style("error").red() } else { style("warning").yellow() };
    let extent = if units.is_empty() { String::new() } else { format!(", in {}", count(units.len(), unit)) };
    let mut lines = vec![format!("{} {}{extent}", label.bold(), style(first.code()).bold())];
    let mut shown = messages.iter().take(limit).peekable();
    while let Some(repeated) = shown.next() {
        let SameText { message, remedy, entries } = &repeated.first;
        let location = match places(entries, limit) {
            places if places.is_empty() => places,
            places => places + ": ",
        };
        lines.push(printable(&format!("  {location}{message}")));
        if let Some(others) = repeated.others_line(unit, limit, |text| places(&text.entries, limit)) {
            lines.push(printable(&format!("  {others}")));
        }
        if shown.peek().is_none() && messages.len() > limit {
            lines.push(more(messages.len(), limit).replace('\n', ""));
        }
        if shown.peek().is_none_or(|next| next.first.remedy != *remedy) {
            lines.push(format!("  {} {}", style("remedy:").green(), printable(remedy)));
        }
    }
    lines.extend(lines_to_paste(findings).iter().map(|line| printable(&format!("    {line}"))));
    lines.join("\n")
}

/// The lines of configuration that fix the findings. Where several set the same key, their lists are merged, as a job
/// can set a key only once.
fn lines_to_paste(findings: &[&LocatedFinding<'_>]) -> Vec<String> {
    let mut lists = BTreeMap::<&str, Vec<&str>>::new();
    let mut comments = BTreeSet::new();
    for line in findings.iter().flat_map(|entry| entry.finding.lines()) {
        match line.split_once('=') {
            Some((key, list)) if !line.starts_with('#') => lists.entry(key).or_default().extend(list.split(',')),
            _ => {
                comments.insert(line.clone());
            }
        }
    }
    let merged = lists.into_iter().map(|(key, mut items)| {
        let mut seen = BTreeSet::new();
        items.retain(|item| seen.insert(*item));
        format!("{key}={}", items.join(","))
    });
    merged.chain(comments).collect()
}

/// Where the findings apply, such as "a-value v1,v2, b-value v1 and 3 more".
fn places(entries: &[&LocatedFinding<'_>], limit: usize) -> String {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        if let Some(name) = entry.subject.or(entry.topic) {
            versions.entry(name).or_default().extend(entry.version.map(|number| format!("v{number}")));
        }
    }
    let place =
        |(name, versions): (&&str, &Vec<String>)| format!("{name} {}", versions.join(",")).trim_end().to_owned();
    list(&versions.iter().map(place).collect::<Vec<_>>(), limit)
}

/// The line that stands for what a list leaves out.
pub fn more(all: usize, limit: usize) -> String {
    if all > limit { format!("\n  … and {} more", all - limit) } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_mistake_in_many_topics_is_one_error_in_text_and_keeps_its_entries_in_json() {
        let mut problems = Vec::new();
        for topic in (10..70).map(|number| format!("shop-{number}")) {
            for message in [format!("the job would write to {topic}"), format!("{topic}-value would be registered")] {
                problems.push(Problem::new(&topic, None, Finding::error("loop", message, "pass --to")));
            }
        }
        let findings = Findings::of_topics(&[], problems.iter());
        assert_eq!(findings.summary(), "1 error in 60 topics, 0 warnings");
        let Err(CommandError::FoundProblem(message)) = findings.outcome("plan", false) else { panic!("it must fail") };
        assert_eq!(message, "the plan has errors in 60 topics: loop");

        let text = findings.sections(3).concat();
        assert_eq!(text.matches("would write to").count(), 1, "{text}");
        assert!(text.contains("the same for 59 more topics: shop-11, shop-12, shop-13 and 56 more"), "{text}");
        assert!(findings.sections(usize::MAX).concat().contains("shop-69"));
        assert_eq!((findings.counts().errors, findings.json().as_array().unwrap().len()), (120, 120));
    }
}
