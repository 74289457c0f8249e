//! Which subject a topic's records belong to, and which schema a record's id stands for.

use reschema_schema_model::Schema;
use reschema_transform::{Finding, Outcome, Part};

use crate::codec::WriterSchema;
use crate::options::topic_subject;
use crate::registry::{is_namesake, split_context};
use crate::stored::StoredSchema;
use crate::sync::catalog::Catalog;
use crate::sync::given::GivenSchemas;
use crate::{RegistryError, RewriterOptions, SchemaId, SchemaText, SubjectStrategy};

/// The two registries of a job, and the options that name their subjects.
pub(crate) struct Catalogs {
    pub source: Catalog,
    pub target: Catalog,
    pub options: RewriterOptions,
    pub given: GivenSchemas,
}

/// Where a schema is registered in the target, and as what.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub subject: String,
    pub text: SchemaText,
}

/// The keys or the values of the records that go from one topic to another.
pub(crate) struct OutputPart<'a> {
    pub source_topic: &'a str,
    pub target_topic: &'a str,
    pub part: Part,
    pub outcome: &'a Outcome,
}

/// Whether to wait for an id that a lagging replica may lack.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lag {
    Await,
    Ignore,
}

/// The subject of a topic's keys or values in one registry, unless it depends on each record's schema.
pub fn fixed_subject(
    catalog: &Catalog,
    options: &RewriterOptions,
    topic: &str,
    part: Part,
) -> Result<Option<String>, RegistryError> {
    if options.follows_associations[part]
        && let Some(associated) = catalog.associated_subject(topic, part)?
    {
        return Ok(Some(associated));
    }
    Ok((options.strategies[part] == SubjectStrategy::TopicName).then(|| topic_subject(topic, part)))
}

impl Catalogs {
    pub fn is_one_registry(&self) -> bool {
        self.source.registry.is_same(&self.target.registry)
    }

    /// Finds the schema of a record's id as Java's deserializer does: under the topic's subject. If the subject depends
    /// on the schema, it asks first without a subject, and then again with the subject that the schema gives.
    pub(crate) fn writer_schema(
        &self,
        topic: &str,
        part: Part,
        id: SchemaId,
        lag: Lag,
    ) -> Result<Option<WriterSchema>, RegistryError> {
        let ask = |subject: &str| match lag {
            Lag::Await => self.source.await_schema(id, subject),
            Lag::Ignore => self.source.schema(id, subject),
        };
        let subject = match fixed_subject(&self.source, &self.options, topic, part)? {
            Some(subject) => subject,
            None => {
                let Some(stored) = ask("")? else { return Ok(None) };
                let strategy = self.options.strategies[part];
                match stored.parsed.as_ref().ok().and_then(|schema| strategy.subject(topic, part, schema)) {
                    Some(subject) => subject,
                    None => {
                        let subjects = self.subjects_by_id(topic, part, id, &stored)?;
                        return Ok(Some(WriterSchema { id, stored, subjects }));
                    }
                }
            }
        };
        Ok(ask(&subject)?.map(|stored| {
            let in_other_context = stored.subject.clone().filter(|holder| is_namesake(holder, &subject));
            WriterSchema { id, subjects: vec![in_other_context.unwrap_or(subject)], stored }
        }))
    }

    /// The subjects that hold a schema which is not an Avro record, if the topic's strategy could have named them.
    fn subjects_by_id(
        &self,
        topic: &str,
        part: Part,
        id: SchemaId,
        stored: &StoredSchema,
    ) -> Result<Vec<String>, RegistryError> {
        let mut subjects = self.subjects_of(id, "", stored)?;
        let of_topic = topic_subject(topic, part);
        subjects.retain(|subject| match self.options.strategies[part] {
            _ if *subject == of_topic => true,
            SubjectStrategy::TopicRecordName => is_topic_record_name(subject, topic),
            _ => is_record_name(subject),
        });
        subjects.sort_by_key(|subject| *subject == of_topic);
        Ok(subjects)
    }

    /// Every source subject that has this schema. `subject` selects the context.
    fn subjects_of(&self, id: SchemaId, subject: &str, stored: &StoredSchema) -> Result<Vec<String>, RegistryError> {
        let mut subjects = match id {
            SchemaId::Id(id) => self.source.registry.subjects_of(id, subject)?,
            SchemaId::Guid(_) => Vec::new(),
        };
        if subjects.is_empty() {
            subjects.extend(stored.subject.clone());
        }
        Ok(subjects)
    }

    /// The target subject and the text to register for an output key or value. A changed schema has its references
    /// inlined. An unchanged schema keeps its text, and so does one that `Conform` was given. `source` is `None` for
    /// JSON.
    pub(crate) fn destination(
        &self,
        output: &OutputPart<'_>,
        source: Option<&StoredSchema>,
        source_subject: Option<&str>,
    ) -> Result<Result<Destination, Finding>, RegistryError> {
        let OutputPart { source_topic, target_topic, part, outcome } = *output;
        let is_changed = outcome.schema_changed(part);
        let schema = outcome.schema(part).or(source.and_then(|source| source.parsed.as_ref().ok()));
        let by_name = || self.options.strategies[part].subject(target_topic, part, schema?);
        // The strategy can name only an Avro record. Any other schema keeps the subject that it has.
        let as_in_source = || {
            if is_changed {
                return None;
            }
            let subject = source_subject?;
            Some(strip_topic(subject, source_topic).map_or(subject.to_owned(), |rest| format!("{target_topic}-{rest}")))
        };
        let fixed = fixed_subject(&self.target, &self.options, target_topic, part)?;
        let Some(subject) = fixed.or_else(by_name).or_else(as_in_source) else {
            return Ok(Err(Finding::error(
                "not-a-record",
                format!(
                    "the {part} is not an Avro record, so the subject name strategy has no record name to name a \
                     subject after"
                ),
                format!("set {part}.subject.name.strategy=TopicNameStrategy"),
            )));
        };
        let printed = || SchemaText::new(schema.map(Schema::to_string).unwrap_or_default());
        let text = match (outcome.conformed_by(part), source) {
            (Some(alias), _) => self.given(alias, source_topic).map_or_else(printed, |given| given.text.clone()),
            (None, Some(source)) if !is_changed => source.text.clone(),
            (None, Some(source)) if outcome.origin(part) == Some(part) => source.text.with_text(printed().text),
            _ => printed(),
        };
        Ok(Ok(Destination { subject, text }))
    }

    /// The warning about records whose schema is not a version of their topic's subject. It names the likely cause.
    pub fn unlisted(&self, topic: &str, part: Part, id: SchemaId) -> Result<Finding, RegistryError> {
        let mut holders = Vec::new();
        if let Some(writer) = self.writer_schema(topic, part, id, Lag::Ignore)? {
            holders = self.subjects_of(id, &topic_subject(topic, part), &writer.stored)?;
        }
        let mut remedy = self.options.overlooked_subject(topic, part, &holders);
        if remedy.is_none()
            && self.options.strategies[part] == SubjectStrategy::TopicName
            && let Some(subject) = holders.iter().find(|subject| is_record_name(subject))
        {
            remedy = Some(format!(
                "the schema is a version of {subject}, so set {part}.subject.name.strategy=RecordNameStrategy"
            ));
        }
        let otherwise = "nothing needs to be done if the schema may become the latest version of the target subject; \
                         `run` registers it after the subject's own versions";
        let remedy = remedy.unwrap_or_else(|| otherwise.to_owned());
        let message = format!("{part}s use schema {id}, which is not a version of the topic's subject");
        Ok(Finding::warning("unlisted-schema", message, remedy))
    }
}

impl RewriterOptions {
    /// A remedy that says what to set, if one of `subjects` looks like the topic's own under another strategy or in
    /// another context.
    #[doc(hidden)]
    pub fn overlooked_subject(&self, topic: &str, part: Part, subjects: &[String]) -> Option<String> {
        if self.strategies[part] != SubjectStrategy::TopicName {
            return None;
        }
        let expected = topic_subject(topic, part);
        if let Some(subject) = subjects.iter().find(|subject| is_namesake(subject, &expected)) {
            let context = split_context(subject).0.trim_matches(':');
            return Some(format!("the registry has {subject}, so set source.schema.registry.context={context}"));
        }
        let subject = subjects.iter().find(|subject| is_topic_record_name(subject, topic))?;
        Some(format!("the registry has {subject}, so set {part}.subject.name.strategy=TopicRecordNameStrategy"))
    }
}

/// Whether `RecordNameStrategy` could have named this subject.
pub fn is_record_name(subject: &str) -> bool {
    !subject.contains('-')
}

/// Whether `TopicRecordNameStrategy` could have named this subject, for this topic.
pub(crate) fn is_topic_record_name(subject: &str, topic: &str) -> bool {
    strip_topic(subject, topic).is_some_and(|name| is_record_name(name) && !matches!(name, "key" | "value"))
}

/// What follows `<topic>-` in a subject.
fn strip_topic<'a>(subject: &'a str, topic: &str) -> Option<&'a str> {
    subject.strip_prefix(topic)?.strip_prefix('-')
}
