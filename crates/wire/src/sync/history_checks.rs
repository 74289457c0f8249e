//! Finds the problems that show only when the versions of a subject are compared with each other.

use std::collections::{HashMap, HashSet};

use reschema_schema_model::Schema;
use reschema_transform::internal::Redaction;
use reschema_transform::{Finding, Part};

use crate::overrides::MASK_MISSES_FIELD;
use crate::sync::rewritten::RewrittenSchema;
use crate::sync::scope::ScopedProblem;
use crate::{RewriterOptions, SubjectStrategy};

pub(super) fn check(schemas: &[RewrittenSchema], options: &RewriterOptions) -> Vec<ScopedProblem> {
    let mut problems = missed_fields(schemas, options);
    problems.extend(changing_key_schema(schemas));
    problems
}

/// Warns if the schema of a key that is made from the value changes between versions. Such a key gets a new schema id,
/// and so new bytes.
fn changing_key_schema(schemas: &[RewrittenSchema]) -> Option<ScopedProblem> {
    let is_made = |rewritten: &&RewrittenSchema| {
        rewritten.part == Part::Key && rewritten.outcome.origin(Part::Key) == Some(Part::Value)
    };
    let keys: Vec<_> = schemas.iter().filter(is_made).collect();
    let pair = keys.windows(2).find(|pair| pair[0].subject == pair[1].subject && pair[0].text != pair[1].text)?;
    let message = "the key's schema changes with this version, so equal keys get different bytes and may go to \
                   different partitions";
    let remedy = "build the key from fields whose types do not change, or do not rely on equal keys sharing a \
                  partition";
    Some(pair[1].problem(Finding::warning("key-schema-varies", message, remedy)))
}

/// Reports fields that are masked or excluded in some versions, and that other versions lack. Those versions may have
/// the field under another name.
fn missed_fields(schemas: &[RewrittenSchema], options: &RewriterOptions) -> Vec<ScopedProblem> {
    let mut known_names = HashMap::<_, HashSet<&String>>::new();
    for rewritten in schemas {
        for redaction in redactions(rewritten) {
            for field in redaction.fields.iter().filter(|field| !field.names.is_empty()) {
                known_names
                    .entry((&rewritten.source_subject, &field.option, &field.path))
                    .or_default()
                    .extend(&field.names);
            }
        }
    }
    let mut problems = Vec::new();
    for rewritten in schemas {
        for redaction in redactions(rewritten) {
            for field in redaction.fields.iter().filter(|field| field.names.is_empty()) {
                let option = &field.option;
                let path = &field.path;
                let names = known_names.get(&(&rewritten.source_subject, option, path));
                let other_name = names.into_iter().flatten().filter(|name| redaction.has(field.depth, name)).min();
                let finding = match other_name {
                    Some(name) => options.refusal(
                        MASK_MISSES_FIELD,
                        format!(
                            "{option} names `{path}`, but an alias shows that this version calls the field `{name}`"
                        ),
                        &format!("add `{name}` to {option}"),
                    ),
                    None if names.is_some() || has_moved_subject(rewritten, options) => Finding::warning(
                        "field-not-in-version",
                        format!(
                            "{option} names `{path}`, which this version lacks although another version may have it"
                        ),
                        format!(
                            "if this version has the field under another name, add that name to {option}; otherwise \
                             nothing needs to be done"
                        ),
                    ),
                    None => continue,
                };
                problems.push(rewritten.problem(finding));
            }
        }
    }
    problems
}

/// Where subjects are named after records, the earlier versions of a renamed record are in another subject.
fn has_moved_subject(rewritten: &RewrittenSchema, options: &RewriterOptions) -> bool {
    let graph = rewritten.source.parsed.as_ref().map(Schema::graph);
    options.strategies[rewritten.part] != SubjectStrategy::TopicName
        && graph.is_ok_and(|graph| graph.definition(&graph.root).is_some_and(|record| !record.aliases.is_empty()))
}

fn redactions(rewritten: &RewrittenSchema) -> &[Redaction] {
    rewritten.outcome.changes(rewritten.part).map_or(&[], |changes| &changes.redactions)
}
