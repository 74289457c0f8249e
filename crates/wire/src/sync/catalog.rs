//! A registry's schemas, parsed, with their references resolved.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reschema_transform::Part;

use super::parser::StoredSchemaParser;
use crate::lock::lock;
use crate::options::TopicPart;
use crate::registry::{FoundSchema, HeldVersion};
use crate::stored::{SchemaIdentity, StoredSchema};
use crate::{LocalSchema, Registry, RegistryError, SchemaId, SchemaText, Version};

/// A cache that has this many entries is cleared. That is rare, so an LRU cache would not repay its cost on each lookup.
const MAX_CACHED: usize = 10_000;
/// For how long an id that the registry lacks is not asked for again.
const UNKNOWN_MEMORY: Duration = Duration::from_secs(30);
/// How often within `UNKNOWN_MEMORY` a subject may wait for an unlikely id that never appears. Bytes that only happen
/// to begin with a magic byte name countless ids, and a wait for each would stall their topic.
const MAX_FAILED_WAITS: usize = 5;

/// One version in the history of a subject.
#[derive(Clone)]
pub struct HistoryEntry {
    /// Its number and id.
    pub version: Version,
    /// Whether it is soft-deleted, or was hard-deleted and is supplied by a local file.
    pub is_deleted: bool,
    /// Its schema.
    pub stored: Arc<StoredSchema>,
}

/// A subject's versions as they are now.
#[derive(Default)]
pub struct ParsedHistory {
    /// The versions, oldest first. Local files come first, as version 0.
    pub entries: Vec<HistoryEntry>,
    /// The numbers of soft-deleted versions that the registry lists but does not return.
    pub withheld: Vec<i32>,
}

/// A schema id with the subject that it is asked for under, which selects the context in which the id is valid.
#[derive(Clone, PartialEq, Eq, Hash)]
struct IdQuery {
    id: SchemaId,
    subject: String,
}

#[derive(Default)]
struct CatalogCache {
    known: HashMap<IdQuery, Arc<StoredSchema>>,
    /// The ids that the registry lacks, each with the time at which it was last asked for.
    unknown: HashMap<IdQuery, Instant>,
    /// For each subject, the times at which recent waits for an id ended without it.
    failed_waits: HashMap<String, Vec<Instant>>,
    /// For each subject, the highest id that the registry has returned.
    newest: HashMap<String, SchemaId>,
    associations: HashMap<TopicPart, Option<String>>,
    /// What the registry stored for each schema that it normalized, or otherwise did not keep as it was sent.
    spellings: HashMap<SentSchema, SchemaIdentity>,
}

/// A schema as it was sent to a subject.
#[derive(PartialEq, Eq, Hash)]
struct SentSchema {
    subject: String,
    identity: SchemaIdentity,
}

/// Reads schemas from one registry. It caches the schema of each id, and never caches a failed call.
pub struct Catalog {
    pub(crate) registry: Registry,
    cache: Mutex<CatalogCache>,
    /// The local files that supply schemas which the registry has lost.
    pub(crate) local: Vec<LocalSchema>,
}

impl Catalog {
    /// Creates a catalog with an empty cache.
    pub fn new(registry: Registry) -> Self {
        Self { registry, cache: Mutex::default(), local: Vec::new() }
    }

    /// The schema that this id stands for under `subject`, as the registry knows it now. An empty subject asks
    /// for the client's own context.
    pub(crate) fn schema(&self, id: SchemaId, subject: &str) -> Result<Option<Arc<StoredSchema>>, RegistryError> {
        let query = IdQuery { id, subject: subject.to_owned() };
        if let Some(known) = lock(&self.cache).known.get(&query) {
            return Ok(Some(known.clone()));
        }
        let files = || self.local.iter().filter(|file| SchemaId::Id(file.id) == id);
        let from_file =
            |file: &LocalSchema| FoundSchema { schema: SchemaText::new(&file.text), guid: None, subject: None };
        // A file for this very subject takes precedence, as a rebuilt registry may have given its id to another schema.
        let mut found = files().find(|file| file.subject == subject).map(from_file);
        if found.is_none() {
            found = self.registry.find_schema(id, subject)?;
        }
        // In a named context the registry looks no further than the subject.
        if found.is_none() && !subject.is_empty() && !self.registry.context().is_empty() {
            found = self.registry.find_schema(id, "")?;
        }
        let Some(found) = found.or_else(|| files().next().map(from_file)) else { return Ok(None) };
        let stored = Arc::new(StoredSchema { subject: found.subject, ..self.read(found.schema)? });
        self.remember(query, &stored);
        Ok(Some(stored))
    }

    /// Like [`schema`](Self::schema), for an id that a record names. A replica may not have the id yet, so this waits
    /// for it. An id that does not appear is remembered as unknown for a while.
    pub(crate) fn await_schema(&self, id: SchemaId, subject: &str) -> Result<Option<Arc<StoredSchema>>, RegistryError> {
        let query = IdQuery { id, subject: subject.to_owned() };
        let may_wait = {
            let mut cache = lock(&self.cache);
            let waits = cache.failed_waits.entry(subject.to_owned()).or_default();
            waits.retain(|ended| ended.elapsed() < UNKNOWN_MEMORY);
            let has_waits_left = waits.len() < MAX_FAILED_WAITS;
            // A lagging replica lacks the newest ids, so an id above all known ones is always waited for.
            let is_likely = id.is_plausible() && Some(&id) > cache.newest.get(subject);
            match cache.unknown.get(&query) {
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
            if cache.unknown.insert(query, Instant::now()).is_none() && may_wait {
                cache.failed_waits.entry(subject.to_owned()).or_default().push(Instant::now());
            }
        }
        Ok(found)
    }

    /// Reads a subject's versions as they are now. Nothing is reused from an earlier call: a subject can be
    /// hard-deleted and filled again, and its list of version numbers then looks the same.
    pub fn history(&self, subject: &str) -> Result<ParsedHistory, RegistryError> {
        let held = self.registry.read_subject(subject)?;
        let mut history = ParsedHistory { entries: Vec::new(), withheld: held.withheld };
        let mut parser = StoredSchemaParser::new(&self.registry);
        parser.prefetch(held.versions.iter().flat_map(|held| &held.version.schema.references))?;
        for HeldVersion { version, is_deleted } in held.versions {
            let holder = Some(version.subject.clone());
            let stored = Arc::new(StoredSchema { subject: holder, ..parser.parse(version.schema.clone())? });
            if self.local.iter().all(|file| file.id != version.id) {
                self.remember(IdQuery { id: SchemaId::Id(version.id), subject: subject.to_owned() }, &stored);
            }
            history.entries.push(HistoryEntry { version, is_deleted, stored });
        }
        for file in self.local.iter().rev().filter(|file| file.subject == subject) {
            if history.entries.iter().all(|entry| entry.version.id != file.id) {
                let stored = Arc::new(self.read(SchemaText::new(&file.text))?);
                let schema = stored.text.clone();
                let version = Version { number: 0, id: file.id, guid: None, schema, subject: subject.to_owned() };
                history.entries.insert(0, HistoryEntry { version, is_deleted: true, stored });
            }
        }
        Ok(history)
    }

    /// Parses a schema whose references lie in this registry.
    pub fn read(&self, text: SchemaText) -> Result<StoredSchema, RegistryError> {
        StoredSchemaParser::new(&self.registry).parse(text)
    }

    /// The subject that the registry associates with a topic's keys or values. The answer is cached.
    pub(crate) fn associated_subject(&self, topic: &str, part: Part) -> Result<Option<String>, RegistryError> {
        let key = TopicPart::new(topic, part);
        if let Some(known) = lock(&self.cache).associations.get(&key) {
            return Ok(known.clone());
        }
        let subject = self.registry.associated_subject(topic, part)?;
        Ok(lock(&self.cache).associations.entry(key).or_insert(subject).clone())
    }

    /// Remembers the form in which a subject stored a schema. A registry that normalizes schemas would otherwise have
    /// to be asked about every version again whenever a new one is added.
    pub(crate) fn note_spelling(&self, subject: &str, sent: SchemaIdentity, stored: SchemaIdentity) {
        if sent == stored {
            return;
        }
        let spellings = &mut lock(&self.cache).spellings;
        if spellings.len() >= MAX_CACHED {
            spellings.clear();
        }
        spellings.insert(SentSchema { subject: subject.to_owned(), identity: sent }, stored);
    }

    /// The form in which the subject once stored this schema. The subject may no longer have it.
    pub(crate) fn spelling(&self, subject: &str, sent: &SchemaIdentity) -> Option<SchemaIdentity> {
        lock(&self.cache).spellings.get(&SentSchema { subject: subject.to_owned(), identity: sent.clone() }).cloned()
    }

    fn remember(&self, query: IdQuery, stored: &Arc<StoredSchema>) {
        let mut cache = lock(&self.cache);
        if cache.known.len() >= MAX_CACHED {
            cache.known.clear();
        }
        cache.unknown.remove(&query);
        if query.id.is_plausible() {
            let newest = cache.newest.entry(query.subject.clone()).or_insert(query.id);
            *newest = query.id.max(*newest);
        }
        if stored.input().is_ok() {
            cache.known.insert(query, stored.clone());
        }
    }
}
