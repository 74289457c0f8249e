//! The plan of a proxy, and what the plan of a copy says of one. `docs/plan.md` describes the JSON.

use console::style;
use reschema_pipeline::plan::{ProxiedSubject, ProxyAdvice, ProxyPlan};
use reschema_schema_model::Schema;
use serde_json::{Value, json};

use super::text::{FINDINGS_SHOWN, TOPICS_SHOWN};
use crate::findings::{Findings, more};
use crate::terminal::{count, table};

pub(super) fn findings(plan: &ProxyPlan) -> Findings<'_> {
    Findings::of_subjects(&plan.findings, &plan.problems)
}

pub(super) fn text(plan: &ProxyPlan, detail: bool) -> String {
    let limit = |usual| if detail { usize::MAX } else { usual };
    let changed: Vec<_> = plan.subjects.iter().filter(|subject| subject.is_changed()).collect();
    let summary = format!(
        "A proxy for {} would rewrite {} of the job's {}.",
        plan.audience,
        changed.len(),
        count(plan.subjects.len(), "subject")
    );
    let mut sections = vec![style(summary).bold().to_string()];
    if !changed.is_empty() {
        let rows = changed.iter().take(limit(TOPICS_SHOWN)).map(|subject| row(subject));
        let shown = table("  ", ["subject", "versions", "name", "new name"], rows);
        sections.push(shown + &more(changed.len(), limit(TOPICS_SHOWN)));
    }
    let findings = findings(plan);
    sections.extend(findings.sections(limit(FINDINGS_SHOWN)));
    let (errors, warnings) = findings.totals();
    sections.push(format!(
        "{}, {}. Nothing was written to the registry.",
        count(errors, "error"),
        count(warnings, "warning")
    ));
    sections.join("\n\n")
}

fn row(subject: &ProxiedSubject) -> [String; 4] {
    let name = |schema: &Schema| schema.name().map(ToString::to_string).unwrap_or_default();
    let latest = subject.versions.iter().rfind(|version| version.rewritten.is_some());
    let [old, new] = latest.map(|version| [name(&version.schema), name(version.result())]).unwrap_or_default();
    [subject.subject.clone(), subject.versions.len().to_string(), old, new]
}

pub(super) fn json(plan: &ProxyPlan) -> String {
    let findings = findings(plan);
    let (errors, warnings) = findings.totals();
    let mut subjects = Vec::new();
    for ProxiedSubject { subject, versions, .. } in &plan.subjects {
        let versions = versions.iter().map(|version| {
            json!({ "version": version.number, "changed": version.rewritten.is_some(), "schema": version.result().to_string() })
        });
        subjects.push(json!({ "subject": subject, "versions": versions.collect::<Vec<_>>() }));
    }
    let report = json!({
        "for": plan.audience.to_string(),
        "errors": errors,
        "warnings": warnings,
        "findings": findings.json(),
        "subjects": subjects,
    });
    format!("{report:#}")
}

/// Its warnings are not about the copy, and so do not count among the plan's.
pub(super) fn advice_text(advice: &ProxyAdvice, limit: usize) -> String {
    let mut text = "No record changes, so `reschema proxy` could do this job without a copy. \
                    To plan that, add --for producers or --for consumers."
        .to_owned();
    if !advice.warnings.is_empty() {
        text.push_str("\nA proxy for producers would meet this:");
        for section in Findings::of_subjects(&[], &advice.warnings).sections(limit) {
            text.extend(section.lines().map(|line| format!("\n  {line}")));
        }
    }
    text
}

pub(super) fn advice_json(advice: Option<&ProxyAdvice>) -> Value {
    let warnings = advice.map_or(&[][..], |advice| &advice.warnings);
    json!({ "possible": advice.is_some(), "findings": Findings::of_subjects(&[], warnings).json() })
}
