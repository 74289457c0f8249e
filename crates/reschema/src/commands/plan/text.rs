//! The plan for people. Without `--detail` its length does not grow with the number of topics.

use std::cmp::Reverse;

use console::style;
use reschema_pipeline::plan::{JobPlan, Scan, TopicPlan, Version};
use reschema_schema_model::graph::Json;
use reschema_transform::Part;
use reschema_transform::internal::{Change, Changes, ValueChange};
use reschema_wire::Reference;

use super::summary::summary;
use super::{action, findings, mapping, proxy};
use crate::findings::more;
use crate::terminal::{printable, table};

pub(super) const TOPICS_SHOWN: usize = 10;
pub(super) const FINDINGS_SHOWN: usize = 3;
const REASONS_SHOWN: usize = 10;
/// How many topics have their `Conform` mappings shown.
const MAPPED_TOPICS_SHOWN: usize = 3;
/// How many mappings are shown for each of those topics.
const MAPPINGS_SHOWN: usize = 10;
/// Stands in place of the target of a topic that `run` would not copy.
const REFUSED: &str = "(refused)";

pub(super) fn report(plan: &JobPlan, detail: bool) -> String {
    let limit = |usual| if detail { usize::MAX } else { usual };
    let mut sections = vec![heading(plan), overview(plan, limit(TOPICS_SHOWN))];
    if detail {
        sections.extend(plan.topics.iter().map(versions));
    }
    let mappings = plan.topics.iter().filter_map(|topic| mapping::text(topic, limit(MAPPINGS_SHOWN)));
    sections.extend(mappings.take(limit(MAPPED_TOPICS_SHOWN)));
    sections.extend(plan.topics.iter().filter(|topic| !topic.samples.is_empty()).map(samples));
    sections.extend(scans(plan, limit(TOPICS_SHOWN)));
    sections.extend(reasons(plan, limit(REASONS_SHOWN)));
    let findings = findings(plan);
    sections.extend(findings.sections(limit(FINDINGS_SHOWN)));
    sections.extend(plan.proxy.as_ref().map(|advice| proxy::advice_text(advice, limit(FINDINGS_SHOWN))));
    let hint = if detail { "" } else { " --detail shows every version, type and field." };
    sections.push(format!("{}. Nothing was written to Kafka or the registry.{hint}", findings.summary()));
    sections.join("\n\n")
}

/// The summary, and below it the choices that were made for the user.
fn heading(plan: &JobPlan) -> String {
    let mut lines = vec![style(summary(plan)).bold().to_string()];
    lines.extend(plan.assumptions.iter().map(|assumption| format!("{}.", printable(assumption))));
    lines.join("\n")
}

fn overview(plan: &JobPlan, limit: usize) -> String {
    let row = |topic: &TopicPlan| {
        let values: Vec<_> = topic.versions.iter().filter(|version| version.rewritten.part == Part::Value).collect();
        let changes = values.last().and_then(|version| version.rewritten.outcome.changes(Part::Value));
        let name = changes.and_then(|changes| changes.types.first()?.to.clone());
        let fields = changes.map(field_counts);
        let target = if topic.is_paused { REFUSED.to_owned() } else { targets(topic) };
        [topic.name.clone(), target, values.len().to_string(), name.unwrap_or_default(), fields.unwrap_or_default()]
    };
    let heading = ["topic", "target", "versions", "new record name", "fields"];
    table("  ", heading, plan.topics.iter().take(limit).map(row)) + &more(plan.topics.len(), limit)
}

/// Such as "2 added, 1 masked".
fn field_counts(changes: &Changes) -> String {
    let moved = || changes.fields.iter().filter(|field| field.from != field.to);
    let unmasked = || changes.values.iter().filter(|value| !value.is_masked);
    let counts = [
        ("added", moved().filter(|field| field.from.is_none()).count()),
        ("removed", moved().filter(|field| field.to.is_none()).count()),
        ("renamed", moved().filter(|field| field.from.is_some() && field.to.is_some()).count()),
        ("converted", unmasked().count()),
        ("masked", changes.values.len() - unmasked().count()),
    ];
    let listed: Vec<_> =
        counts.iter().filter(|(_, count)| *count > 0).map(|(verb, count)| format!("{count} {verb}")).collect();
    if listed.is_empty() { "unchanged".into() } else { listed.join(", ") }
}

fn targets(topic: &TopicPlan) -> String {
    let names: Vec<_> = topic
        .targets
        .iter()
        .map(|target| format!("{}{}", target.name, if target.is_new { " (new)" } else { "" }))
        .collect();
    if !names.is_empty() {
        names.join(", ")
    } else if topic.is_paused {
        REFUSED.to_owned()
    } else if topic.problems.iter().any(|problem| problem.finding.code() == "routed-by-data") {
        "(depends on each record)".to_owned()
    } else {
        "(all records dropped)".to_owned()
    }
}

fn versions(topic: &TopicPlan) -> String {
    let mut lines = vec![style(format!("{} -> {}", topic.name, targets(topic))).bold().to_string()];
    for version @ Version { rewritten, level, .. } in &topic.versions {
        let source = rewritten
            .version
            .as_ref()
            .map_or("JSON".to_owned(), |source| format!("{} v{}", source.subject, source.number))
            + if rewritten.is_deleted { " (deleted)" } else { "" };
        lines.push(printable(&format!("  {source} -> {} ({level}): {}", rewritten.subject, action(topic, version))));
        if let Some(changes) = rewritten.outcome.changes(rewritten.part) {
            lines.extend(changes.types.iter().map(|change| printable(&format!("    type   {}", describe(change)))));
            lines.extend(
                changes
                    .fields
                    .iter()
                    .filter(|change| change.from != change.to)
                    .map(|change| printable(&format!("    field  {}", describe(change)))),
            );
            lines
                .extend(changes.values.iter().map(|value| printable(&format!("    value  {}", describe_value(value)))));
        }
        for Reference { name, subject, version, .. } in rewritten.inlined_references() {
            lines.push(printable(&format!("    ref    {name} (inlined from {subject} v{version})")));
        }
    }
    lines.join("\n")
}

fn describe(change: &Change) -> String {
    match (&change.from, &change.to) {
        (Some(from), Some(to)) if from == to => to.clone(),
        (Some(from), Some(to)) => format!("{from} -> {to}"),
        (None, to) => format!("{} (added)", to.as_deref().unwrap_or_default()),
        (Some(from), None) => format!("{from} (removed)"),
    }
}

fn describe_value(ValueChange { field, types, is_masked }: &ValueChange) -> String {
    let field = if field.is_empty() { "(the root)" } else { field };
    match (types, is_masked) {
        (Some([old, new]), true) => format!("{field}: {old} -> {new} (masked)"),
        (Some([old, new]), false) => format!("{field}: {old} -> {new}"),
        (None, true) => format!("{field} (masked)"),
        (None, false) => format!("{field} (converted)"),
    }
}

fn samples(topic: &TopicPlan) -> String {
    let record = |[key, value]: &[Json; 2]| {
        if *key == Json::Null { value.to_string() } else { format!("key {key}, value {value}") }
    };
    let mut lines = Vec::new();
    for sample in &topic.samples {
        let after = match &sample.after {
            Ok(after) => after.as_ref().map_or("(dropped)".to_owned(), record),
            Err(reason) => format!("({reason})"),
        };
        lines.push(
            style(format!("{}, partition {}, offset {}", topic.name, sample.partition, sample.offset))
                .bold()
                .to_string(),
        );
        lines.extend(
            [format!("  before  {}", record(&sample.before)), format!("  after   {after}")]
                .map(|line| printable(&line)),
        );
    }
    lines.join("\n")
}

/// Why records are bad, the commonest reason first. A topic with only one reason is left out, as its finding gives it.
fn reasons(plan: &JobPlan, limit: usize) -> Option<String> {
    let mut counts = Vec::new();
    for topic in &plan.topics {
        let Some(scan) = topic.scan.as_ref().filter(|scan| scan.reasons.len() > 1) else { continue };
        counts.extend(scan.reasons.iter().map(|(reason, records)| (&topic.name, *records, reason.as_str())));
        let others = scan.bad - scan.reasons.values().sum::<u64>();
        if others > 0 {
            counts.push((&topic.name, others, "(other reasons)"));
        }
    }
    if counts.is_empty() {
        return None;
    }
    counts.sort_by_key(|(_, records, _)| Reverse(*records));
    let shown = counts.iter().take(limit);
    let rows = shown.map(|(topic, records, reason)| [topic.to_string(), records.to_string(), reason.to_string()]);
    Some(table("  ", ["topic", "bad records", "reason"], rows) + &more(counts.len(), limit))
}

/// Topics with bad records come first, so that they are not cut off.
fn scans(plan: &JobPlan, limit: usize) -> Option<String> {
    let mut scans: Vec<_> =
        plan.topics.iter().map(|topic| Some((&topic.name, topic.scan.as_ref()?))).collect::<Option<_>>()?;
    scans.sort_by_key(|(_, scan)| scan.bad == 0);
    let row = |(topic, scan): &(&String, &Scan)| {
        let ids = scan.ids.iter().map(|((part, id), records)| {
            format!(
                "{}{id}: {records}{}",
                if *part == Part::Key { "key " } else { "" },
                if scan.missing.contains(id) { " (missing)" } else { "" }
            )
        });
        let [records, tombstones, unframed, bad] =
            [scan.records, scan.tombstones, scan.unframed, scan.bad].map(|count| count.to_string());
        [
            (*topic).clone(),
            records,
            tombstones,
            unframed,
            bad,
            ids.take(limit).collect::<Vec<_>>().join(", ") + if scan.ids.len() > limit { ", …" } else { "" },
        ]
    };
    let heading = ["topic", "records", "tombstones", "no schema id", "bad records", "records by schema id"];
    Some(table("  ", heading, scans.iter().take(limit).map(row)) + &more(scans.len(), limit))
}

#[cfg(test)]
mod tests {
    use reschema_transform::Finding;
    use reschema_wire::Problem;

    use super::*;

    #[test]
    fn a_topic_without_targets_says_why_it_has_none() {
        let shown = |finding: Option<Finding>| {
            targets(&TopicPlan {
                name: "orders".to_owned(),
                is_paused: finding.as_ref().is_some_and(Finding::is_error),
                targets: Vec::new(),
                versions: Vec::new(),
                problems: Vec::from_iter(finding.map(|finding| Problem::new("orders", None, finding))),
                scan: None,
                samples: Vec::new(),
            })
        };
        assert_eq!(shown(None), "(all records dropped)");
        assert_eq!(shown(Some(Finding::error("recursive-type", "m", "r"))), "(refused)");
        assert_eq!(shown(Some(Finding::warning("routed-by-data", "m", "r"))), "(depends on each record)");
    }
}
