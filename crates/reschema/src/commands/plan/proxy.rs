//! The plan of a proxy, and the advice on a proxy in the plan of a copy. `docs/plan.md` describes the JSON.

use console::style;
use reschema_pipeline::plan::{ProxiedSubject, ProxyAdvice, ProxyPlan};
use reschema_schema_model::Schema;
use serde_json::{Value, json};

use super::text::{FINDINGS_SHOWN, TOPICS_SHOWN};
use crate::findings::{FindingCounts, Findings, more};
use crate::terminal::{count, table};

pub(super) fn findings(plan: &ProxyPlan) -> Findings<'_> {
    Findings::of_subjects(&plan.findings, &plan.problems)
}

pub(super) fn text(plan: &ProxyPlan, detail: bool) -> String {
    let limit = |usual| if detail { usize::MAX } else { usual };
    let changed: Vec<_> = plan.subjects.iter().filter(|subject| subject.is_changed()).collect();
    let findings = findings(plan);
    let summary = format!(
        "A proxy for {} would rewrite {} of the job's {}{}.",
        plan.audience,
        changed.len(),
        count(plan.subjects.len(), "subject"),
        if findings.counts().errors > 0 { ", but the errors below must be fixed first" } else { "" }
    );
    let mut sections = vec![style(summary).bold().to_string()];
    if !changed.is_empty() {
        let rows = changed.iter().take(limit(TOPICS_SHOWN)).map(|subject| row(subject));
        let shown = table("  ", ["subject", "versions", "record name", "new record name"], rows);
        sections.push(shown + &more(changed.len(), limit(TOPICS_SHOWN)));
    }
    sections.extend(findings.sections(limit(FINDINGS_SHOWN)));
    sections.push(format!("{}. Nothing was written to the registry.", findings.summary()));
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
    let FindingCounts { errors, warnings } = findings.counts();
    let mut subjects = Vec::new();
    for ProxiedSubject { subject, versions, .. } in &plan.subjects {
        let versions = versions.iter().map(|version| {
            let schema = version.result().to_string();
            json!({ "version": version.number, "changed": version.rewritten.is_some(), "schema": schema })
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

/// The advice's warnings are about a proxy and not about the copy, so the plan's totals leave them out.
pub(super) fn advice_text(advice: &ProxyAdvice, limit: usize) -> String {
    let mut text = "The job changes only schemas, so `reschema proxy` could do it without a copy. \
                    To plan that, add --for producers or --for consumers."
        .to_owned();
    if !advice.warnings.is_empty() {
        text.push_str("\nA proxy for producers would have these warnings:");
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

#[cfg(test)]
mod tests {
    use reschema_proxy::Audience;
    use reschema_transform::Finding;

    use super::*;

    #[test]
    fn the_first_line_mentions_errors() {
        let first_line = |finding| {
            let findings = vec![finding];
            let plan = ProxyPlan { audience: Audience::Consumers, subjects: vec![], problems: vec![], findings };
            text(&plan, false).lines().next().unwrap().to_owned()
        };
        assert!(first_line(Finding::error("changes-records", "m", "r")).contains("errors below must be fixed"));
        assert!(!first_line(Finding::warning("matches-nothing", "m", "r")).contains("errors"));
    }
}
