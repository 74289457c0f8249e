//! Which subjects a job rewrites, and what becomes of their schemas. The proxy and `plan` share these rules.

use reschema_schema_model::Schema;
use reschema_schema_model::limits::Limits;
use reschema_transform::{Chain, ConfigError, Finding, Part};
use reschema_wire::internal::{ENCRYPTION_BREAKS, split_context};
use reschema_wire::{RewriterOptions, SchemaText, SubjectStrategy};
use serde_json::Value;

/// Whether the job names a subject, which is given without its context.
type Selects = dyn Fn(&str) -> Result<bool, ConfigError> + Send + Sync;

pub struct Rules {
    pub chain: Chain,
    pub options: RewriterOptions,
    pub selects: Box<Selects>,
    pub limits: Limits,
}

/// A schema that the chain has changed.
pub struct ProxiedSchema {
    /// The rewritten schema, with its references inlined.
    pub schema: Schema,
    /// The subject of the rewritten schema. It changes only if subjects are named after records.
    pub subject: String,
    pub part: Part,
    pub warnings: Vec<Finding>,
}

impl Rules {
    /// Whether the chain runs on the subject's schemas, in whichever context.
    pub fn matches(&self, subject: &str) -> Result<bool, Finding> {
        Ok(self.place_of(subject)?.is_some())
    }

    /// Returns `None` if the schema stays as it is. Fails if the chain cannot run on it, or would change its records.
    pub fn rewrite(&self, subject: &str, schema: &Schema) -> Result<Option<ProxiedSchema>, Vec<Finding>> {
        let Some((topic, part)) = self.place_of(subject).map_err(|finding| vec![finding])? else { return Ok(None) };
        let outcome = self.chain.schema_only_outcome(&topic, part, schema)?;
        if !outcome.schema_changed(part) {
            return Ok(None);
        }
        let Some(new) = outcome.schema(part) else { return Ok(None) };
        let mut warnings = outcome.warnings().to_vec();
        if outcome.topic() != topic {
            let message = format!(
                "the job routes topic {topic} to {}, but a proxy changes only schemas and moves no records",
                outcome.topic()
            );
            let remedy = "nothing needs to be done if the records may stay in their topic; \
                          otherwise copy them with `reschema run`";
            warnings.push(Finding::warning("router-ignored", message, remedy));
        }
        let (context, name) = split_context(subject);
        let subject_of = |schema| self.options.strategies[part].subject(&topic, part, schema);
        let new_name = if subject_of(schema).as_deref() == Some(name) { subject_of(new) } else { None };
        let subject = format!("{context}{}", new_name.as_deref().unwrap_or(name));
        Ok(Some(ProxiedSchema { schema: new.clone(), subject, part, warnings }))
    }

    /// Warns if the subject seems to belong to one of the job's topics, under a strategy that the job does not set.
    pub fn overlooked(&self, subject: &str) -> Option<Finding> {
        let (topic, record) = split_context(subject).1.rsplit_once('-')?;
        if self.strategy() != SubjectStrategy::TopicName
            || matches!(record, "key" | "value")
            || self.matches(&format!("{topic}-value")) != Ok(true)
        {
            return None;
        }
        let message = "the subject is not rewritten, although its name looks like one of the job's topics followed by \
                       a record name";
        let remedy = "if your clients name subjects that way, set value.subject.name.strategy=TopicRecordNameStrategy";
        Some(Finding::warning("other-strategy", message, remedy))
    }

    /// Reports whether rewriting the schema would break field-level encryption. It can do so in two ways: tags in the
    /// metadata find their fields by the record's name, and the data encryption keys are stored by subject.
    pub fn check_encryption(&self, text: &SchemaText, changes_subject: bool) -> Option<Finding> {
        if !text.is_encrypted() {
            return None;
        }
        let metadata: Value = text.metadata.as_deref().and_then(|json| json.parse().ok()).unwrap_or_default();
        let has_tags = metadata["tags"].as_object().is_some_and(|tags| !tags.is_empty());
        let message = if has_tags {
            "a rule encrypts fields that the schema's metadata tags by their old paths, so consumers may be unable to \
             decrypt them"
        } else if changes_subject {
            "a rule encrypts the schema's records with keys that belong to the old subject"
        } else {
            return None;
        };
        Some(self.options.refusal(ENCRYPTION_BREAKS, message, "leave the topic out of the job"))
    }

    /// The warning about a key that a proxy for producers rewrites.
    pub fn moved_keys() -> Finding {
        let message = "the key gets a new schema id, which is part of its bytes, so it can move to another partition \
                       and no longer replaces its old records in a compacted topic";
        let remedy = "rewrite only values, or run the proxy with --for consumers";
        Finding::warning("proxy-moves-keys", message, remedy)
    }

    /// How the subjects of values are named. Those of keys are named after their topics.
    pub(crate) fn strategy(&self) -> SubjectStrategy {
        self.options.strategies[Part::Value]
    }

    /// Whether the subject has a record's name in it, by the job's strategy. A consumer puts in the name that it was
    /// shown, so the registry may have no such subject.
    pub(crate) fn is_named_after_record(&self, subject: &str) -> bool {
        self.strategy() != SubjectStrategy::TopicName && !subject.ends_with("-key") && !subject.ends_with("-value")
    }

    /// Whether `old` is a subject of the job that a new name for its record could turn into `new`.
    pub(crate) fn may_be_renamed(&self, old: &str, new: &str) -> Result<bool, Finding> {
        let topic_of = |subject| self.options.place_of(split_context(subject).1).map(|(topic, _)| topic);
        let is_same_topic = self.strategy() == SubjectStrategy::RecordName || topic_of(old) == topic_of(new);
        Ok(is_same_topic && self.is_named_after_record(old) && self.matches(old)?)
    }

    /// Returns the subject's topic and whether it is for keys or values, or `None` if the subject is outside the job.
    fn place_of(&self, subject: &str) -> Result<Option<(String, Part)>, Finding> {
        let name = split_context(subject).1;
        let Some((topic, part)) = self.options.place_of(name) else { return Ok(None) };
        let is_selected = (self.selects)(name)
            .map_err(|error| Finding::error("limit-exceeded", error.to_string(), "simplify the regular expression"))?;
        Ok((is_selected && self.options.may_be_avro(part)).then_some((topic, part)))
    }
}
