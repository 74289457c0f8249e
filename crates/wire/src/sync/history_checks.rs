//! What shows only when the versions of a subject are laid side by side.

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
    problems.extend(moving_keys(schemas));
    problems
}

/// A key that is made from the value takes a new id, and so new bytes, whenever its schema changes.
fn moving_keys(schemas: &[RewrittenSchema]) -> Option<ScopedProblem> {
    let is_made = |rewritten: &&RewrittenSchema| {
        rewritten.part == Part::Key && rewritten.outcome.origin(Part::Key) == Some(Part::Value)
    };
    let keys: Vec<_> = schemas.iter().filter(is_made).collect();
    let pair = keys.windows(2).find(|pair| pair[0].subject == pair[1].subject && pair[0].text != pair[1].text)?;
    let message = "the key's schema changes with this version, so equal keys get other bytes and may part ways";
    let remedy = "make the key of fields whose types do not change, or do not rely on its partition";
    Some(pair[1].problem(Finding::warning("key-schema-varies", message, remedy)))
}

/// A field that is masked or excluded in some versions, and that others lack. They may have it by another name.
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
                let (option, path) = (&field.option, &field.path);
                let names = known_names.get(&(&rewritten.source_subject, option, path));
                let other_name = names.into_iter().flatten().filter(|name| redaction.has(field.depth, name)).min();
                let finding = match other_name {
                    Some(name) => options.refusal(
                        MASK_MISSES_FIELD,
                        format!("{option} names `{path}`, and an alias shows that this version calls it `{name}`"),
                        &format!("add `{name}` to {option}"),
                    ),
                    None if names.is_some() || has_moved_subject(rewritten, options) => Finding::warning(
                        "field-not-in-version",
                        format!("{option} names `{path}`, which this version lacks although another may have it"),
                        format!("if this version has it under another name, add that name to {option}; else none"),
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
