//! Findings as `plan` and `migrate` report them.

use std::collections::{BTreeMap, BTreeSet};

use console::style;
use reschema_transform::Finding;
use reschema_wire::Problem;
use reschema_wire::internal::Action;
use serde_json::{Value, json};

use crate::terminal::{count, plain};

/// Every finding of a report, with its place unless it is about the whole job.
pub struct Findings<'a>(Vec<(&'a Finding, Option<&'a Problem>)>);

impl<'a> Findings<'a> {
    pub fn new(general: &'a [Finding], problems: impl Iterator<Item = &'a Problem>) -> Self {
        Self(general.iter().map(|it| (it, None)).chain(problems.map(|it| (&it.finding, Some(it)))).collect())
    }

    /// Errors and warnings.
    pub fn totals(&self) -> (usize, usize) {
        let errors = self.0.iter().filter(|(it, _)| it.is_error()).count();
        (errors, self.0.len() - errors)
    }

    /// One section for each code, errors first. `unit` is what the problems' `topic` names.
    pub fn sections(&self, unit: &str, limit: usize) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (finding, problem) in &self.0 {
            groups.entry((!finding.is_error(), finding.code())).or_default().push((*finding, *problem));
        }
        groups.values().map(|it| group(it, unit, limit)).collect()
    }

    /// Without `has_topics`, the problems' `topic` is a subject.
    pub fn json(&self, has_topics: bool) -> Value {
        let entry = |(finding, problem): &(&Finding, Option<&Problem>)| {
            let (topic, version) = (problem.map(|it| &it.topic), problem.and_then(|it| it.version.as_ref()));
            json!({
                "code": finding.code(),
                "severity": if finding.is_error() { "error" } else { "warning" },
                "topic": topic.filter(|_| has_topics),
                "subject": version.map(|it| &it.0).or(topic.filter(|_| !has_topics)),
                "version": version.map(|it| it.1),
                "message": finding.message(),
                "remedy": finding.remedy(),
            })
        };
        self.0.iter().map(entry).collect()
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
fn group(findings: &[(&Finding, Option<&Problem>)], unit: &str, limit: usize) -> String {
    let mut entries = BTreeMap::<_, Vec<&Problem>>::new();
    for (finding, problem) in findings {
        entries.entry((finding.remedy(), finding.message())).or_default().extend(*problem);
    }
    let topics: BTreeSet<_> = entries.values().flatten().map(|it| &it.topic).collect();
    let first = findings[0].0;
    let label = if first.is_error() { style("error").red() } else { style("warning").yellow() };
    let extent = if topics.is_empty() { String::new() } else { format!(", in {}", count(topics.len(), unit)) };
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
    lines.join("\n")
}

/// "a-value v1,v2, b-value v1 and 3 more: "
fn places(problems: &[&Problem], limit: usize) -> String {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for problem in problems {
        let name = problem.version.as_ref().map_or(&problem.topic, |it| &it.0);
        versions.entry(name).or_default().extend(problem.version.as_ref().map(|it| format!("v{}", it.1)));
    }
    let place =
        |(name, versions): (&&String, &Vec<String>)| format!("{name} {}", versions.join(",")).trim_end().to_owned();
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
