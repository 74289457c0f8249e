//! A registry's schemas, parsed, with their references resolved.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reschema_schema_model::Schema;
use reschema_transform::{Finding, Part};

use crate::lock::lock;
use crate::registry::{Found, Listed, VersionList};
use crate::stored::{Import, Stored};
use crate::{LocalSchema, Reference, Registry, RegistryError, SchemaId, SchemaText, Version};

const MAX_CACHED: usize = 10_000;
pub(crate) const MAX_REFERENCE_DEPTH: usize = 64;
/// How long an id that the registry lacks is not asked for again.
const UNKNOWN_MEMORY: Duration = Duration::from_secs(30);
/// How many of a subject's unlikely ids are waited for in vain within that time. Bytes that only look framed name
/// countless ids, and a wait for each would stall their topic.
const MAX_VAIN_WAITS: usize = 5;

/// One version in the history of a subject.
#[derive(Clone)]
pub struct Entry {
    /// Its number and id.
    pub version: Version,
    /// Whether it is soft-deleted, or is gone and stands in a local file.
    pub is_deleted: bool,
    /// Its schema.
    pub stored: Arc<Stored>,
}

/// A subject's versions as they are now.
#[derive(Default)]
pub struct History {
    /// Oldest first. Local files come before all, as version 0.
    pub entries: Vec<Entry>,
    /// The numbers of soft-deleted versions that the registry lists and does not give out. Apicurio 3 does that
    /// when all versions of a subject are deleted.
    pub withheld: Vec<i32>,
}

/// An id means something only together with the subject that it is asked for under.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Question {
    id: SchemaId,
    subject: String,
}

#[derive(Default)]
struct Cache {
    known: HashMap<Question, Arc<Stored>>,
    /// With the time of the last call for it.
    unknown: HashMap<Question, Instant>,
    /// By subject, when each recent wait for an id ended in vain.
    vain_waits: HashMap<String, Vec<Instant>>,
    /// By subject, the highest id that the registry has had.
    newest: HashMap<String, SchemaId>,
    associations: HashMap<(String, Part), Option<String>>,
}

/// Reads schemas from one registry. It caches what an id stands for, and never a failed call.
pub struct Catalog {
    pub(crate) registry: Registry,
    cache: Mutex<Cache>,
    /// What stands in for ids that the registry has lost.
    pub(crate) local: Vec<LocalSchema>,
}

/// The references met while one schema is parsed, so that a shared one is fetched once.
type Resolved = HashMap<(String, i32), Result<Schema, Finding>>;

impl Catalog {
    /// An empty cache.
    pub fn new(registry: Registry) -> Self {
        Self { registry, cache: Mutex::default(), local: Vec::new() }
    }

    /// The schema that this id stands for under `subject`, as the registry knows it now. An empty subject asks
    /// for the client's own context.
    pub(crate) fn schema(&self, id: SchemaId, subject: &str) -> Result<Option<Arc<Stored>>, RegistryError> {
        let question = Question { id, subject: subject.to_owned() };
        if let Some(known) = lock(&self.cache).known.get(&question) {
            return Ok(Some(known.clone()));
        }
        let files = || self.local.iter().filter(|file| SchemaId::Id(file.id) == id);
        let from_file = |file: &LocalSchema| Found { schema: SchemaText::new(&file.text), guid: None, subject: None };
        // The file for this very subject comes first: a rebuilt registry may have given its id to another schema.
        let mut found = files().find(|file| file.subject == subject).map(from_file);
        if found.is_none() {
            found = self.registry.find_schema(id, subject)?;
        }
        // In a named context the registry looks no further than the subject.
        if found.is_none() && !subject.is_empty() && !self.registry.context().is_empty() {
            found = self.registry.find_schema(id, "")?;
        }
        let Some(found) = found.or_else(|| files().next().map(from_file)) else { return Ok(None) };
        let stored = Arc::new(Stored { subject: found.subject, ..self.read(found.schema)? });
        self.remember(question, &stored);
        Ok(Some(stored))
    }

    /// Like [`schema`](Self::schema), for an id that a record names. A replica may not have heard of it yet, so it
    /// is waited for. If it does not come, that is remembered for a while.
    pub(crate) fn await_schema(&self, id: SchemaId, subject: &str) -> Result<Option<Arc<Stored>>, RegistryError> {
        let question = Question { id, subject: subject.to_owned() };
        let may_wait = {
            let mut cache = lock(&self.cache);
            let waits = cache.vain_waits.entry(subject.to_owned()).or_default();
            waits.retain(|ended| ended.elapsed() < UNKNOWN_MEMORY);
            let has_waits_left = waits.len() < MAX_VAIN_WAITS;
            // A replica that lags lacks the newest ids. Those are always waited for.
            let is_likely = id.is_plausible() && Some(&id) > cache.newest.get(subject);
            match cache.unknown.get(&question) {
                Some(asked) if asked.elapsed() < UNKNOWN_MEMORY => return Ok(None),
                Some(_) => false,
                None => is_likely || has_waits_left && !matches!(id, SchemaId::Id(..=0)),
            }
        };
        let ask = || self.schema(id, subject);
        let found = if may_wait { self.registry.eventually(ask)? } else { ask()? };
        if found.is_none() {
            let mut cache = lock(&self.cache);
            if cache.unknown.len() >= MAX_CACHED {
                cache.unknown.clear();
            }
            // Several workers may have waited for the same id.
            if cache.unknown.insert(question, Instant::now()).is_none() && may_wait {
                cache.vain_waits.entry(subject.to_owned()).or_default().push(Instant::now());
            }
        }
        Ok(found)
    }

    /// A subject's versions as they are now.
    pub fn history(&self, subject: &str) -> Result<History, RegistryError> {
        let mut history = History::default();
        let VersionList { versions, mut latest } = self.registry.all_versions(subject)?;
        for Listed { number, is_deleted } in versions {
            // The list says that the subject has it. If the answer is from another context, the subject is an alias.
            let ask = || self.registry.version_in_any_context(subject, number);
            let found = match latest.take_if(|it| it.number == number) {
                Some(latest) => Some(latest),
                None if is_deleted => ask()?,
                None => self.registry.eventually(ask)?,
            };
            let Some(version) = found else {
                if !is_deleted {
                    return Err(self.registry.lagging(&format!("version {number} of {subject}, which it lists")));
                }
                history.withheld.push(number);
                continue;
            };
            let holder = Some(version.subject.clone());
            let stored = Arc::new(Stored { subject: holder, ..self.read(version.schema.clone())? });
            if self.local.iter().all(|file| file.id != version.id) {
                self.remember(Question { id: SchemaId::Id(version.id), subject: subject.to_owned() }, &stored);
            }
            history.entries.push(Entry { version, is_deleted, stored });
        }
        for file in self.local.iter().rev().filter(|it| it.subject == subject) {
            if history.entries.iter().all(|entry| entry.version.id != file.id) {
                let stored = Arc::new(self.read(SchemaText::new(&file.text))?);
                let schema = stored.text.clone();
                let version = Version { number: 0, id: file.id, guid: None, schema, subject: subject.to_owned() };
                history.entries.insert(0, Entry { version, is_deleted: true, stored });
            }
        }
        Ok(history)
    }

    /// Parses a schema whose references lie in this registry.
    pub fn read(&self, text: SchemaText) -> Result<Stored, RegistryError> {
        let parsed = self.parse_within(&text, &mut Resolved::new(), MAX_REFERENCE_DEPTH)?;
        Ok(Stored { parsed, imports: self.imports(&text)?, text, subject: None })
    }

    /// The subject that the registry associates with a topic's keys or values. It asks once.
    pub(crate) fn associated_subject(&self, topic: &str, part: Part) -> Result<Option<String>, RegistryError> {
        let key = (topic.to_owned(), part);
        if let Some(known) = lock(&self.cache).associations.get(&key) {
            return Ok(known.clone());
        }
        let subject = self.registry.associated_subject(topic, part)?;
        Ok(lock(&self.cache).associations.entry(key).or_insert(subject).clone())
    }

    fn imports(&self, schema: &SchemaText) -> Result<Vec<Import>, RegistryError> {
        let mut pending = if schema.is_avro() { Vec::new() } else { schema.references.clone() };
        let (mut seen, mut imports) = (HashSet::new(), BTreeSet::new());
        while let Some(reference) = pending.pop() {
            if seen.insert(reference.clone()) {
                let found =
                    self.registry.version_in_any_context(&reference.subject, reference.version)?.map(|it| it.schema);
                pending.extend(found.iter().flat_map(|it| it.references.clone()));
                imports.insert(Import { name: reference.name, text: found.map(|it| it.text) });
            }
        }
        Ok(imports.into_iter().collect())
    }

    fn remember(&self, question: Question, stored: &Arc<Stored>) {
        let mut cache = lock(&self.cache);
        if cache.known.len() >= MAX_CACHED {
            cache.known.clear();
        }
        cache.unknown.remove(&question);
        if question.id.is_plausible() {
            let newest = cache.newest.entry(question.subject.clone()).or_insert(question.id);
            *newest = question.id.max(*newest);
        }
        if stored.input().is_ok() {
            cache.known.insert(question, stored.clone());
        }
    }

    fn parse_within(
        &self,
        text: &SchemaText,
        resolved: &mut Resolved,
        room: usize,
    ) -> Result<Result<Schema, Finding>, RegistryError> {
        if !text.is_avro() {
            let message = format!("the schema is of type {}, and only Avro can be rewritten", text.schema_type);
            return Ok(Err(Finding::error(
                "not-avro",
                message,
                "keep the topic out of the step with a TopicNameMatches predicate; it is then copied",
            )));
        }
        let mut references = Vec::new();
        for reference in &text.references {
            match self.resolve(reference, resolved, room)? {
                Ok(schema) => references.push(schema),
                failure => return Ok(failure),
            }
        }
        Ok(Schema::parse_limited(&text.text, &references, self.registry.limits())
            .map_err(|error| unreadable(format!("the schema cannot be read: {error}"))))
    }

    fn resolve(
        &self,
        reference: &Reference,
        resolved: &mut Resolved,
        room: usize,
    ) -> Result<Result<Schema, Finding>, RegistryError> {
        let Reference { subject, version, .. } = reference;
        let key = (subject.clone(), *version);
        if let Some(known) = resolved.get(&key) {
            return Ok(known.clone());
        }
        let schema = match (room.checked_sub(1), self.registry.version_in_any_context(subject, *version)?) {
            (Some(room), Some(found)) => self.parse_within(&found.schema, resolved, room)?,
            (None, _) => Err(unreadable(format!("references nest deeper than the limit of {MAX_REFERENCE_DEPTH}"))),
            (_, None) => Err(unreadable(format!(
                "the schema refers to version {version} of {subject}, which the registry lacks"
            ))),
        };
        resolved.insert(key, schema.clone());
        Ok(schema)
    }
}

fn unreadable(message: String) -> Finding {
    Finding::error("unreadable-schema", message, "correct or delete that version, or leave the topic out of the job")
}
