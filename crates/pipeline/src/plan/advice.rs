//! Warnings that take a view across versions or topics.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use reschema_schema_model::Schema;
use reschema_transform::{Finding, Format, Part};
use reschema_wire::internal::{Action, TopicSurvey, is_record_name, unless_forbidden};
use reschema_wire::{Encoding, SubjectStrategy};

use super::{TopicPlan, Version};
use crate::placement::Partitioning;
use crate::{Error, Job};

pub(super) fn on_flat_names(topic: &mut TopicPlan) {
    let mut found = Vec::new();
    let mut paths = HashMap::new();
    for Version { rewritten, .. } in topic.versions.iter().filter(|it| !it.rewritten.is_deleted) {
        let Some(changes) = rewritten.outcome.changes(rewritten.part) else { continue };
        // `Conform` is meant to bring fields of different names together.
        let fields = changes.fields.iter().filter(|_| changes.mapping.is_empty());
        for (from, to) in fields.filter_map(|it| it.from.as_ref().zip(it.to.as_ref())) {
            if let Some((earlier, _)) = paths
                .insert((&rewritten.subject, to), (from, &rewritten.version))
                .filter(|it| it.0 != from && *it.1 != rewritten.version)
            {
                let message = format!("`{to}` holds `{from}` from this version on, and held `{earlier}` before");
                found.push((
                    rewritten.version.clone(),
                    Finding::warning(
                        "source-path-changed",
                        message,
                        "if they are different things, flatten with delimiter=__",
                    ),
                ));
            }
        }
        found.extend(
            changes.notes.iter().filter(|_| rewritten.is_latest).map(|note| (rewritten.version.clone(), note.clone())),
        );
    }
    for (version, finding) in found {
        topic.report(version.map(|version| (version.subject, version.number)), finding);
    }
}

pub(super) fn on_key_bytes(job: &Job, topic: &mut TopicPlan) {
    let (read_as, asked) = (job.options.encodings[Part::Key].format(), job.chain.asked_format(Part::Key));
    let is_reformatted = asked.is_some_and(|format| format != read_as && format != Format::Avro);
    if job.partitioning().is_ok_and(|it| it == Partitioning::Source)
        && (is_reformatted || topic.versions.iter().any(|it| changes_key(job, it)))
    {
        let message = "the key's bytes change, so a producer that writes straight to the target will hash a key to another partition";
        let remedy = "set partitioning=key, which places records as such a producer would, or keep the ids with `migrate --preserve-ids`";
        topic.report(None, Finding::warning("key-bytes-change", message, remedy));
    }
}

/// A key's bytes begin with its schema's id, unless that is in a header.
fn changes_key(job: &Job, Version { rewritten, action, .. }: &Version) -> bool {
    let keeps_id = match action {
        Action::Exists(ids) => Some(ids.id) == rewritten.source_id,
        _ => job.has_one_registry() || job.preserves_ids(),
    };
    rewritten.part == Part::Key && (rewritten.is_changed() || !keeps_id)
}

/// The source's subjects, in every context, if some topic has none that is named as expected.
pub(super) fn subjects_for_hints(job: &Job, topics: &[TopicSurvey]) -> Result<Vec<String>, Error> {
    if job.options.encodings[Part::Value] != Encoding::Avro || topics.iter().all(|it| !it.subjects.is_empty()) {
        return Ok(Vec::new());
    }
    let [source, _] = job.registries()?;
    Ok(unless_forbidden(source.list_subjects(false))?.map_or(Vec::new(), |list| [list.own, list.elsewhere].concat()))
}

pub(super) fn on_missing_subject(job: &Job, topic: &mut TopicPlan, subjects: &[String]) {
    if job.options.encodings[Part::Value] != Encoding::Avro {
        return;
    }
    let otherwise = match job.options.strategies[Part::Value] {
        SubjectStrategy::TopicName if subjects.iter().any(|subject| is_record_name(subject)) => {
            "if its subjects are named after records, as some in the registry are, set \
             value.subject.name.strategy=RecordNameStrategy; --scan shows what it holds"
        }
        SubjectStrategy::TopicName => {
            "if its values are not Avro, leave it out or set value.format; --scan shows what it holds"
        }
        _ => "under this strategy only records tell a topic's subjects; --scan and --sample try the chain on them",
    };
    let remedy = job.options.overlooked_subject(&topic.name, Part::Value, subjects).unwrap_or(otherwise.to_owned());
    topic.report(
        None,
        Finding::warning("no-subject", "no subject is known for it, so its schemas were not checked", remedy),
    );
}

pub(super) fn on_shared_names(topics: &mut [TopicPlan]) {
    let mut users = Vec::new();
    for (index, topic) in topics.iter().enumerate() {
        for Version { rewritten, .. } in topic.versions.iter().filter(|version| version.rewritten.is_latest) {
            users.extend(rewritten.schema.as_ref().map(|schema| NameUser { index, part: rewritten.part, schema }));
        }
    }
    for (index, finding) in shared_names(users.into_iter()) {
        topics[index].report(None, finding);
    }
}

/// A latest schema, and the index of the topic or subject that has it.
pub(super) struct NameUser<'a> {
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

/// One full name with different shapes breaks generated code and record-name strategies. Each warning comes with
/// the index of its user.
pub(super) fn shared_names<'a>(users: impl Iterator<Item = NameUser<'a>>) -> Vec<(usize, Finding)> {
    let mut uses_by_name = BTreeMap::<_, Vec<_>>::new();
    for NameUser { index, part, schema } in users {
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
                "name each record after its topic: give SetSchemaMetadata the option schema.name=${topic}"
            } else {
                "give each topic's types a namespace of their own, with RenameTypes or with ${topic} in schema.namespace"
            };
            let message = format!("`{name}` stands for {shapes} different types");
            warnings.push((index, Finding::warning("name-with-several-shapes", message, remedy)));
        }
    }
    warnings
}

pub(super) fn on_dead_letters(job: &Job) -> Option<Finding> {
    let topic = &job.errors.dead_letters.as_ref().filter(|_| job.chain.masks())?.topic;
    let message = format!("a dead letter is the original record, so {topic} will hold the fields that the chain masks");
    Some(Finding::warning("dead-letters-unmasked", message, "guard that topic as the source is guarded"))
}
