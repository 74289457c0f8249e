//! Warnings that come from looking at several versions or topics together.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use reschema_schema_model::Schema;
use reschema_transform::{Finding, Format, Part};
use reschema_wire::internal::{Action, TopicSurvey, is_record_name, unless_forbidden};
use reschema_wire::{Encoding, SubjectStrategy};

use super::{TopicPlan, Version};
use crate::placement::Partitioning;
use crate::{Error, Job};

/// Warns where an output field is filled from another source field than in an earlier version. Also reports the
/// transforms' own notes on each latest version.
pub(super) fn warn_of_field_changes(topic: &mut TopicPlan) {
    let mut found = Vec::new();
    let mut sources = HashMap::new();
    for Version { rewritten, .. } in topic.versions.iter().filter(|version| !version.rewritten.is_deleted) {
        let Some(changes) = rewritten.outcome.changes(rewritten.part) else { continue };
        // Only `Conform` has a mapping, and it is meant to bring fields of different names together.
        if changes.mapping.is_empty() {
            for (from, to) in changes.fields.iter().filter_map(|field| field.from.as_ref().zip(field.to.as_ref())) {
                if let Some((earlier, earlier_version)) =
                    sources.insert((&rewritten.subject, to), (from, &rewritten.version))
                    && earlier != from
                    && *earlier_version != rewritten.version
                {
                    let message = format!("`{to}` holds `{from}` from this version on, and held `{earlier}` before");
                    let remedy =
                        "if these two fields mean different things, flatten with delimiter=__ to keep them apart";
                    found.push((rewritten.version.clone(), Finding::warning("source-path-changed", message, remedy)));
                }
            }
        }
        if rewritten.is_latest {
            found.extend(changes.notes.iter().map(|note| (rewritten.version.clone(), note.clone())));
        }
    }
    for (version, finding) in found {
        topic.report(version, finding);
    }
}

pub(super) fn warn_of_changed_key_bytes(job: &Job, topic: &mut TopicPlan) {
    let read_as = job.options.encodings[Part::Key].format();
    let asked = job.chain.asked_format(Part::Key);
    let is_reformatted = asked.is_some_and(|format| format != read_as && format != Format::Avro);
    if job.partitioning().is_ok_and(|partitioning| partitioning == Partitioning::Source)
        && (is_reformatted || topic.versions.iter().any(|version| changes_key(job, version)))
    {
        let message = "the key's bytes change, so a producer that writes straight to the target may send a key to a \
                       different partition than the job does";
        let remedy = "set partitioning=key, which places records as such a producer would, or keep the schema ids \
                      with `migrate --preserve-ids`";
        topic.report(None, Finding::warning("key-bytes-change", message, remedy));
    }
}

/// Whether keys of this version get other bytes. A new schema id is enough, as a key begins with its id unless that is
/// in a header.
fn changes_key(job: &Job, Version { rewritten, action, .. }: &Version) -> bool {
    let keeps_id = match action {
        Action::Exists(ids) => Some(ids.id) == rewritten.source_id,
        _ => job.has_one_registry() || job.preserves_ids(),
    };
    rewritten.part == Part::Key && (rewritten.is_changed() || !keeps_id)
}

/// Lists the source's subjects in every context, for the remedy of `no-subject`. The registry is asked only if some
/// topic has no subject with the expected name.
pub(super) fn subjects_for_hints(job: &Job, topics: &[TopicSurvey]) -> Result<Vec<String>, Error> {
    if job.options.encodings[Part::Value] != Encoding::Avro || topics.iter().all(|topic| !topic.subjects.is_empty()) {
        return Ok(Vec::new());
    }
    let [source, _] = job.registries()?;
    Ok(unless_forbidden(source.list_subjects(false))?.map_or(Vec::new(), |list| [list.own, list.elsewhere].concat()))
}

pub(super) fn warn_of_missing_subject(job: &Job, topic: &mut TopicPlan, subjects: &[String]) {
    if job.options.encodings[Part::Value] != Encoding::Avro {
        return;
    }
    let otherwise = match job.options.strategies[Part::Value] {
        SubjectStrategy::TopicName if subjects.iter().any(|subject| is_record_name(subject)) => {
            "if the topic's subjects are named after records, as some in the registry are, set \
             value.subject.name.strategy=RecordNameStrategy; --scan shows what the topic holds"
        }
        SubjectStrategy::TopicName => {
            "if the topic's values are Avro, check the source registry's URL. Otherwise give the topic a job of its own \
             that sets value.format; --scan shows what the topic holds"
        }
        _ => {
            "pass --scan or --sample to try the transforms on the topic's records, as under this subject name strategy \
             only the records show which subjects a topic uses"
        }
    };
    let remedy = job.options.overlooked_subject(&topic.name, Part::Value, subjects).unwrap_or(otherwise.to_owned());
    topic.report(
        None,
        Finding::warning(
            "no-subject",
            "no subject was found for this topic's values, so its schemas were not checked",
            remedy,
        ),
    );
}

pub(super) fn warn_of_shared_names(topics: &mut [TopicPlan]) {
    let mut schemas = Vec::new();
    for (index, topic) in topics.iter().enumerate() {
        for Version { rewritten, .. } in topic.versions.iter().filter(|version| version.rewritten.is_latest) {
            if let Some(schema) = &rewritten.schema {
                schemas.push(LatestSchema { index, part: rewritten.part, schema });
            }
        }
    }
    for (index, finding) in shared_names(schemas.into_iter()) {
        topics[index].report(None, finding);
    }
}

/// A latest schema, and the index of the topic or subject that has it.
pub(super) struct LatestSchema<'a> {
    pub index: usize,
    pub part: Part,
    pub schema: &'a Schema,
}

/// One definition of a full name.
struct NameUse {
    index: usize,
    part: Part,
    shape: String,
    is_root: bool,
}

/// Warns where one full name stands for different types, which breaks generated code and the strategies that name
/// subjects after records. Each warning comes with the `index` of the schema that it is about.
pub(super) fn shared_names<'a>(schemas: impl Iterator<Item = LatestSchema<'a>>) -> Vec<(usize, Finding)> {
    let mut uses_by_name = BTreeMap::<_, Vec<_>>::new();
    for LatestSchema { index, part, schema } in schemas {
        let graph = schema.graph();
        for (id, path) in graph.reachable() {
            let name_use = NameUse { index, part, shape: graph.outline(id), is_root: path.is_empty() };
            uses_by_name.entry(&graph[id].name).or_default().push(name_use);
        }
    }
    let mut warnings = Vec::new();
    for (name, mut uses) in uses_by_name {
        let shapes = uses.iter().map(|name_use| &name_use.shape).collect::<BTreeSet<_>>().len();
        uses.dedup_by_key(|name_use| (name_use.index, name_use.part));
        if shapes == 1 || uses.len() == 1 {
            continue;
        }
        for NameUse { index, is_root, .. } in uses {
            let remedy = if is_root {
                "nothing needs to be done unless you generate code from these schemas; if you do, name each record after \
                 its topic, with the option schema.name=${topic} of SetSchemaMetadata"
            } else {
                "give each topic's types a namespace of their own, with RenameTypes or with ${topic} in \
                 schema.namespace"
            };
            let message = format!("the name `{name}` is used for {shapes} different types");
            warnings.push((index, Finding::warning("name-with-several-shapes", message, remedy)));
        }
    }
    warnings
}

pub(super) fn unmasked_dead_letters(job: &Job) -> Option<Finding> {
    let topic = &job.errors.dead_letters.as_ref()?.topic;
    if !job.chain.masks() {
        return None;
    }
    let message = format!(
        "a dead letter is the original record, so {topic} will hold the real values of the fields that the transforms \
         mask"
    );
    Some(Finding::warning(
        "dead-letters-unmasked",
        message,
        "restrict access to the dead-letter topic as tightly as access to the source topics",
    ))
}
