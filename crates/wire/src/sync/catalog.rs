//! A registry's schemas, parsed, with their references resolved.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reschema_transform::Part;

use super::parser::Parser;
use crate::lock::lock;
use crate::registry::{Found, HeldVersion};
use crate::stored::{Identity, Stored};
use crate::{LocalSchema, Registry, RegistryError, SchemaId, SchemaText, Version};

const MAX_CACHED: usize = 10_000;
/// How long an id that the registry lacks is not asked for again.
const UNKNOWN_MEMORY: Duration = Duration::from_secs(30);
/// How many of a subject's unlikely ids are waited for in vain within that time. Bytes that only look framed name
/// countless ids, and a wait for each would stall their topic.
const MAX_VAIN_WAITS: usize = 5;

/// One version in the history of a subject.
#[derive(Clone)]
pub struct HistoryEntry {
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
    pub entries: Vec<HistoryEntry>,
    /// The numbers of soft-deleted versions that the registry lists and does not give out.
    pub withheld: Vec<i32>,
}

/// An id means something only together with the subject that it is asked for under.
#[derive(Clone, PartialEq, Eq, Hash)]
struct IdQuery {
    id: SchemaId,
    subject: String,
}

#[derive(Default)]
struct Cache {
    known: HashMap<IdQuery, Arc<Stored>>,
    /// With the time of the last call for it.
    unknown: HashMap<IdQuery, Instant>,
    /// By subject, when each recent wait for an id ended in vain.
    vain_waits: HashMap<String, Vec<Instant>>,
    /// By subject, the highest id that the registry has had.
    newest: HashMap<String, SchemaId>,
    associations: HashMap<(String, Part), Option<String>>,
    /// What the registry has stored for each schema that it did not keep as it was sent.
    spellings: HashMap<Sent, Identity>,
}

/// A schema as it was sent to a subject.
#[derive(PartialEq, Eq, Hash)]
struct Sent {
    subject: String,
    identity: Identity,
}

/// Reads schemas from one registry. It caches what an id stands for, and never a failed call.
pub struct Catalog {
    pub(crate) registry: Registry,
    cache: Mutex<Cache>,
    /// What stands in for ids that the registry has lost.
    pub(crate) local: Vec<LocalSchema>,
}

impl Catalog {
    /// An empty cache.
    pub fn new(registry: Registry) -> Self {
        Self { registry, cache: Mutex::default(), local: Vec::new() }
    }

    /// The schema that this id stands for under `subject`, as the registry knows it now. An empty subject asks
    /// for the client's own context.
    pub(crate) fn schema(&self, id: SchemaId, subject: &str) -> Result<Option<Arc<Stored>>, RegistryError> {
        let query = IdQuery { id, subject: subject.to_owned() };
        if let Some(known) = lock(&self.cache).known.get(&query) {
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
        self.remember(query, &stored);
        Ok(Some(stored))
    }

    /// Like [`schema`](Self::schema), for an id that a record names. A replica may not have heard of it yet, so it
    /// is waited for. If it does not come, that is remembered for a while.
    pub(crate) fn await_schema(&self, id: SchemaId, subject: &str) -> Result<Option<Arc<Stored>>, RegistryError> {
        let query = IdQuery { id, subject: subject.to_owned() };
        let may_wait = {
            let mut cache = lock(&self.cache);
            let waits = cache.vain_waits.entry(subject.to_owned()).or_default();
            waits.retain(|ended| ended.elapsed() < UNKNOWN_MEMORY);
            let has_waits_left = waits.len() < MAX_VAIN_WAITS;
            // A replica that lags lacks the newest ids. Those are always waited for.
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
                cache.vain_waits.entry(subject.to_owned()).or_default().push(Instant::now());
            }
        }
        Ok(found)
    }

    /// A subject's versions as they are now. None is taken from an earlier call: a subject can be hard-deleted and
    /// filled again, and its list of numbers then looks the same.
    pub fn history(&self, subject: &str) -> Result<History, RegistryError> {
        let held = self.registry.read_subject(subject)?;
        let mut history = History { entries: Vec::new(), withheld: held.withheld };
        let mut parser = Parser::new(&self.registry);
        parser.prefetch(held.versions.iter().flat_map(|held| &held.version.schema.references))?;
        for HeldVersion { version, is_deleted } in held.versions {
            let holder = Some(version.subject.clone());
            let stored = Arc::new(Stored { subject: holder, ..parser.parse(version.schema.clone())? });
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
    pub fn read(&self, text: SchemaText) -> Result<Stored, RegistryError> {
        Parser::new(&self.registry).parse(text)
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

    /// Notes what the subject has made of a schema. A registry that normalizes would otherwise have to be asked about
    /// every version again, whenever a new one comes.
    pub(crate) fn note_spelling(&self, subject: &str, sent: Identity, stored: Identity) {
        if sent == stored {
            return;
        }
        let spellings = &mut lock(&self.cache).spellings;
        if spellings.len() >= MAX_CACHED {
            spellings.clear();
        }
        spellings.insert(Sent { subject: subject.to_owned(), identity: sent }, stored);
    }

    /// What the subject has once made of this schema. That does not say whether it still has it.
    pub(crate) fn spelling(&self, subject: &str, sent: &Identity) -> Option<Identity> {
        lock(&self.cache).spellings.get(&Sent { subject: subject.to_owned(), identity: sent.clone() }).cloned()
    }

    fn remember(&self, query: IdQuery, stored: &Arc<Stored>) {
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
