//! The registrar checks before it writes: it surveys topics, checks each of their subjects as a whole, and only then
//! registers schemas. `plan` stops after the checks; `run` goes on to register.

mod assess;
mod migration;
mod order;
mod register;
mod resolve;
mod topics;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use reschema_transform::internal::Usage;
use reschema_transform::{Chain, Finding, Part};

pub use self::migration::{MigratedVersion, SubjectProblem, SubjectSurvey, not_copied, uncopied_settings};
use self::register::WriteLog;
pub use self::topics::{Survey, SurveyedVersion, TopicSurvey};
use super::catalog::Catalog;
use super::copied_ids::CopiedIds;
use super::given::{GivenSchemas, TopicChain};
use super::naming::{Catalogs, Destination, Lag, fixed_subject};
use super::rewritten::RewrittenSchema;
use super::warnings::Warnings;
use crate::codec::{Codec, RegistryAnswer, RegistryNeed};
use crate::frame::Ids;
use crate::lock::lock;
use crate::options::{TopicPart, topic_subject};
use crate::registry::Interrupt;
use crate::stored::StoredSchema;
use crate::{Encoding, Error, Registry, RegistryError, RewriterOptions, SchemaId};

/// What a registrar does about a schema that the target lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It registers the schema.
    Write,
    /// It writes nothing, and refuses what `Write` would refuse.
    DryRun,
    /// It writes nothing, and does not check whether it could. Ids that the target has are used even if their topic is
    /// refused now.
    Lookup,
}

/// The registries of a job. They may be the same.
#[derive(Clone, Debug)]
pub struct Registries {
    /// Where the ids of input records are looked up.
    pub source: Registry,
    /// Where rewritten schemas are registered.
    pub target: Registry,
}

/// Does the I/O for all the codecs of a job.
pub struct Registrar {
    chain: Chain,
    options: RewriterOptions,
    /// The two registries; `None` for a job without Avro.
    catalogs: Option<Catalogs>,
    access: Access,
    interrupt: Interrupt,
    /// What [`Encoding::Auto`] has turned out to be, by topic.
    encodings: Mutex<HashMap<TopicPart, Encoding>>,
    copied_ids: CopiedIds,
    /// The subjects that the job reads, by their names on the server.
    source_subjects: Mutex<HashSet<String>>,
    registered: Mutex<HashMap<Registration, Presence>>,
    resolved: Mutex<HashMap<RegistryNeed, Result<RegistryAnswer, Error>>>,
    /// This lock is held for all writes, and while a topic's new versions are surveyed and registered, so that two
    /// threads do not interleave the versions of one subject.
    writing: Mutex<WriteLog>,
    /// What the chain has matched in every survey and route so far. A mask need only match in one of them.
    usage: Mutex<Usage>,
    /// How many rounds of writes have ended. A survey reads this without waiting for a round that is under way.
    rounds: AtomicU64,
    warnings: Warnings,
    registrations: AtomicU64,
}

#[derive(PartialEq, Eq, Hash)]
struct Registration {
    destination: Destination,
    /// Where ids are preserved, equal schemas with different ids stay apart.
    source_id: Option<i32>,
}

/// How the target holds a schema that records may use.
#[derive(Clone, Copy)]
enum Presence {
    Registered(Ids),
    /// A real run would have registered it.
    Planned,
}

impl Presence {
    fn ids(self) -> Option<Ids> {
        match self {
            Self::Registered(ids) => Some(ids),
            Self::Planned => None,
        }
    }
}

impl Registrar {
    /// Creates a registrar without calling a registry. `registries` is `None` for a job without Avro, whose surveys
    /// only find the target topics.
    pub fn new(chain: Chain, registries: Option<Registries>, mut options: RewriterOptions, access: Access) -> Self {
        let interrupt = Interrupt::default();
        if registries.is_none() {
            for encoding in &mut options.encodings {
                if matches!(encoding, Encoding::Auto | Encoding::AssumedBytes) {
                    *encoding = Encoding::Bytes;
                }
            }
        }
        let catalogs = registries.map(|Registries { source, target }| {
            let mut source = Catalog::new(source.interrupted_by(&interrupt));
            source.local.clone_from(&options.local_schemas);
            let target = Catalog::new(target.interrupted_by(&interrupt));
            Catalogs { source, target, options: options.clone(), given: GivenSchemas::default() }
        });
        Self {
            chain,
            options,
            catalogs,
            access,
            interrupt,
            encodings: Mutex::default(),
            copied_ids: CopiedIds::default(),
            source_subjects: Mutex::default(),
            registered: Mutex::default(),
            resolved: Mutex::default(),
            writing: Mutex::default(),
            usage: Mutex::default(),
            rounds: AtomicU64::new(0),
            warnings: Warnings::new(access == Access::Write),
            registrations: AtomicU64::new(0),
        }
    }

    /// A codec that has learnt nothing yet.
    pub fn codec(&self) -> Codec {
        Codec::new(self.chain.clone(), self.options.clone())
    }

    /// Makes every call that is under way, and every later one, end soon with a transient error. An HTTP request that
    /// has been sent is still waited for. So are the calls that complete a write: restoring a mode or a compatibility
    /// level, or deleting a version that must not stay live.
    pub fn interrupt(&self) {
        self.interrupt.raise();
    }

    /// How a topic's keys or values are read. It is never [`Encoding::Auto`], which is settled on the first call
    /// and then stays, for all the codecs of a job.
    pub fn encoding(&self, topic: &str, part: Part) -> Result<Encoding, RegistryError> {
        if self.options.encodings[part] != Encoding::Auto {
            return Ok(self.options.encodings[part]);
        }
        let key = TopicPart::new(topic, part);
        if let Some(settled) = lock(&self.encodings).get(&key) {
            return Ok(*settled);
        }
        let source = &self.catalogs()?.source;
        let subject = fixed_subject(source, &self.options, topic, part)?.unwrap_or(topic_subject(topic, part));
        let has_subject = !source.registry.versions(&subject)?.is_empty();
        let encoding = if has_subject { Encoding::Avro } else { Encoding::AssumedBytes };
        Ok(*lock(&self.encodings).entry(key).or_insert(encoding))
    }

    /// The chain, with the schemas that its `Conform` transforms name by subject for this topic.
    pub fn chain_for(&self, topic: &str) -> Result<Chain, RegistryError> {
        Ok(self.topic_chain(topic)?.chain)
    }

    fn topic_chain(&self, topic: &str) -> Result<TopicChain, RegistryError> {
        match &self.catalogs {
            Some(catalogs) => catalogs.chain_for(&self.chain, topic),
            None => Ok(TopicChain { chain: self.chain.clone(), is_complete: true }),
        }
    }

    /// The schema that the job reads a record with, if the source has one for its id.
    pub fn source_schema(
        &self,
        topic: &str,
        part: Part,
        id: SchemaId,
    ) -> Result<Option<Arc<StoredSchema>>, RegistryError> {
        Ok(self.catalogs()?.writer_schema(topic, part, id, Lag::Await)?.map(|writer| writer.stored))
    }

    /// The warning about records whose schema is not a version of their topic's subject. It names the likely cause.
    pub fn unlisted(&self, topic: &str, part: Part, id: SchemaId) -> Result<Finding, RegistryError> {
        self.catalogs()?.unlisted(topic, part, id)
    }

    /// How many schemas it has registered.
    pub fn registrations(&self) -> u64 {
        self.registrations.load(Relaxed)
    }

    /// The warnings that a topic's records have given so far.
    pub fn warnings(&self, topic: &str) -> Vec<Finding> {
        self.warnings.of_topic(topic)
    }

    fn catalogs(&self) -> Result<&Catalogs, RegistryError> {
        let missing = || RegistryError::Settings("Avro needs a schema registry; set source.schema.registry.url".into());
        self.catalogs.as_ref().ok_or_else(missing)
    }

    fn check_interrupt(&self) -> Result<(), RegistryError> {
        self.interrupt.check(self.catalogs.as_ref().map_or("no URL", |catalogs| catalogs.source.registry.url()))
    }

    fn presence(&self, rewritten: &RewrittenSchema) -> Option<Presence> {
        lock(&self.registered).get(&self.registration(rewritten.destination(), rewritten.source_id)).copied()
    }

    fn registration(&self, destination: Destination, source_id: Option<i32>) -> Registration {
        Registration { destination, source_id: if self.options.preserves_ids { source_id } else { None } }
    }
}
