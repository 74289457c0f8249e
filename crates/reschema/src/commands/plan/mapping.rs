//! Where `Conform` takes each field from, for each version of a topic.

use console::style;
use reschema_pipeline::plan::{TopicPlan, Version};
use reschema_transform::internal::{FieldSource, ValueSource};
use serde_json::{Value, json};

use crate::terminal::{printable, table};

/// One table for each distinct mapping among the topic's versions, up to the newest `limit`. `None` without `Conform`.
pub(super) fn text(topic: &TopicPlan, limit: usize) -> Option<String> {
    let mut groups = Vec::<Vec<&Version>>::new();
    for version in topic.versions.iter().filter(|version| !mapping_of(version).is_empty()) {
        let is_alike = |other: &Version| {
            other.rewritten.subject == version.rewritten.subject && mapping_of(other) == mapping_of(version)
        };
        match groups.iter_mut().find(|group| is_alike(group[0])) {
            Some(group) => group.push(version),
            None => groups.push(vec![version]),
        }
    }
    let left_out = groups.len().saturating_sub(limit);
    let mut tables: Vec<_> = groups[left_out..].iter().map(|group| group_text(topic, group)).collect();
    if left_out > 0 {
        tables.push(format!("  … and {left_out} more for older versions"));
    }
    (!tables.is_empty()).then(|| tables.join("\n\n"))
}

pub(super) fn json(version: &Version) -> Value {
    let source = |source: &ValueSource| match source {
        ValueSource::Field(path) => json!({ "kind": "field", "text": path }),
        ValueSource::Constant(text) => json!({ "kind": "constant", "text": text }),
        ValueSource::Default(text) => json!({ "kind": "default", "text": text }),
    };
    let field = |FieldSource { field, sources, conversion }: &FieldSource| {
        let conversion = conversion.as_ref().map(|[from, to]| json!({ "from": from, "to": to }));
        json!({ "field": field, "sources": sources.iter().map(source).collect::<Value>(), "conversion": conversion })
    };
    mapping_of(version).iter().map(field).collect()
}

fn mapping_of(version: &Version) -> &[FieldSource] {
    version.rewritten.outcome.changes(version.rewritten.part).map_or(&[], |changes| &changes.mapping)
}

fn group_text(topic: &TopicPlan, versions: &[&Version]) -> String {
    let rewritten = &versions[0].rewritten;
    let numbers = versions.iter().filter_map(|version| version.rewritten.version.as_ref());
    let numbers: Vec<_> = numbers.map(|version| format!("v{}", version.number)).collect();
    let source = match &rewritten.version {
        Some(version) => format!("{} {}", version.subject, numbers.join(",")),
        None => format!("the JSON of {}", topic.name),
    };
    let mut lines = vec![style(printable(&format!("{source} -> {}", rewritten.subject))).bold().to_string()];
    let is_copied = |output: &&FieldSource| {
        output.conversion.is_none() && output.sources == [ValueSource::Field(output.field.clone())]
    };
    let (copied, others): (Vec<_>, Vec<_>) = mapping_of(versions[0]).iter().partition(is_copied);
    if !others.is_empty() {
        lines.push(table("  ", ["field", "comes from", "conversion"], others.into_iter().map(row)));
    }
    let copied: Vec<_> = copied.iter().map(|output| output.field.as_str()).collect();
    let changes = rewritten.outcome.changes(rewritten.part).into_iter().flat_map(|changes| &changes.fields);
    let dropped = changes.filter(|change| change.to.is_none()).filter_map(|change| change.from.as_deref()).collect();
    for (label, names) in [("from the field of the same name", copied), ("dropped", dropped)] {
        if !names.is_empty() {
            lines.push(printable(&format!("  {label}: {}", names.join(", "))));
        }
    }
    lines.join("\n")
}

fn row(FieldSource { field, sources, conversion }: &FieldSource) -> [String; 3] {
    let describe = |source: &ValueSource| match source {
        ValueSource::Field(path) if path.is_empty() => "the whole input".to_owned(),
        ValueSource::Field(path) => path.clone(),
        ValueSource::Constant(text) => format!("the constant {text}"),
        ValueSource::Default(text) => format!("the default {text}"),
    };
    [
        if field.is_empty() { "(the root)".to_owned() } else { field.clone() },
        sources.iter().map(describe).collect::<Vec<_>>().join(", otherwise "),
        conversion.as_ref().map_or(String::new(), |[from, to]| format!("{from} -> {to}")),
    ]
}
