//! Whether a topic's keys and values are framed. Every command asks here.
//!
//! A schema id that is copied as part of some bytes is the source's id, and may stand for any schema in the
//! target. So bytes that were only assumed to be unframed are watched.

use foldhash::HashSet;
use reschema_transform::{Finding, Part, Record};

use crate::catalog::lock;
use crate::naming::{Lag, fixed_subject};
use crate::options::topic_subject;
use crate::registrar::Registrar;
use crate::rewriter::refusal;
use crate::{Encoding, Error, Frame, Problem, RegistryError, SchemaId};

/// Binary keys begin with a magic byte by chance, and each then names another id. After so many ids that the
/// registry lacks, a topic's keys or values are known to be of that kind, and the registry is left in peace.
pub const MAX_UNKNOWN_IDS: usize = 100;

/// Watches one part of one topic for schema ids in bytes that are copied.
#[derive(Default)]
pub(crate) struct IdGuard {
    /// The ids that may be copied: they stand for nothing, or for the same on both sides.
    harmless: HashSet<SchemaId>,
    unknown: usize,
    has_warned: bool,
    /// Whether there is nothing more to look for.
    is_retired: bool,
}

impl Registrar {
    /// How a topic's keys or values are read. It is never [`Encoding::Auto`], which is settled on the first call
    /// and then stays, for all the rewriters of a job.
    pub fn encoding(&self, topic: &str, part: Part) -> Result<Encoding, RegistryError> {
        if self.options.encodings[part] != Encoding::Auto {
            return Ok(self.options.encodings[part]);
        }
        let key = (topic.to_owned(), part);
        if let Some(settled) = lock(&self.encodings).get(&key) {
            return Ok(*settled);
        }
        let subject = fixed_subject(&self.source, &self.options, topic, part)?.unwrap_or(topic_subject(topic, part));
        let has_subject = !self.source.registry.versions(&subject)?.is_empty();
        let encoding = if has_subject { Encoding::Avro } else { Encoding::AssumedBytes };
        Ok(*lock(&self.encodings).entry(key).or_insert(encoding))
    }
}

impl IdGuard {
    /// Looks at a part that goes to the topic `routed` without a new id.
    #[inline]
    pub fn check(
        &mut self,
        registrar: &Registrar,
        topic: &str,
        routed: &str,
        part: Part,
        record: &Record<'_>,
    ) -> Result<(), Error> {
        let Some(payload) = record.part(part).filter(|_| !self.is_retired) else { return Ok(()) };
        match Frame::read(part, payload, record.headers()) {
            Ok(Frame { id, .. }) if !matches!(id, SchemaId::Id(..=0)) && !self.harmless.contains(&id) => {
                self.examine(registrar, topic, routed, part, id)
            }
            _ => Ok(()),
        }
    }

    fn examine(
        &mut self,
        registrar: &Registrar,
        topic: &str,
        routed: &str,
        part: Part,
        id: SchemaId,
    ) -> Result<(), Error> {
        if registrar.encoding(topic, part)? != Encoding::AssumedBytes {
            self.is_retired = true;
            if !registrar.target().is_one_registry() {
                let message =
                    format!("some {part}s look as if they name a schema, and are copied with the source's id");
                let remedy = format!("none, if they are not framed; otherwise set {part}.format=avro");
                registrar.warn(&Problem::new(topic, None, Finding::warning("id-copied", message, remedy)));
            }
            return Ok(());
        }
        // A producer may just have registered its first schema. Once there is an unknown id, more will follow.
        let may_be_new = self.unknown == 0 && id.is_plausible();
        let Some(writer) =
            registrar.writer_schema(topic, part, id, if may_be_new { Lag::Await } else { Lag::Ignore })?
        else {
            self.note_unknown(registrar, topic, part, id);
            return Ok(());
        };
        // A target without a legal name is refused elsewhere.
        let target_topic = registrar.options.target_of(routed).unwrap_or_default();
        let subject = fixed_subject(&registrar.target, &registrar.options, &target_topic, part)?;
        let there = registrar.target.schema(id, &subject.unwrap_or_default())?;
        let source = &writer.stored;
        if there.is_some_and(|it| it.identity() == source.identity()) && !source.text.is_encrypted() {
            self.harmless.insert(id);
            return Ok(());
        }
        let message = format!(
            "{part}s are copied as bytes, but one names schema {id} of the source registry, \
             and a reader of the target would not get that schema for it"
        );
        let remedy =
            format!("set {part}.format=avro if they are framed, or {part}.format=bytes to copy them as they are");
        Err(refusal(topic, vec![Finding::error("looks-framed", message, remedy)]))
    }

    fn note_unknown(&mut self, registrar: &Registrar, topic: &str, part: Part, id: SchemaId) {
        self.harmless.insert(id);
        self.unknown += 1;
        if id.is_plausible() && !self.has_warned && !registrar.target().is_one_registry() {
            self.has_warned = true;
            let message =
                format!("a {part} begins like schema id {id}, which the source registry lacks, and is copied as it is");
            let remedy = format!(
                "if the {part}s are framed, set {part}.format=avro and missing.schemas.<subject>.{id}, as the id may stand \
                 for any schema in the target; otherwise set {part}.format=bytes"
            );
            registrar.warn(&Problem::new(topic, None, Finding::warning("id-copied", message, remedy)));
        }
        if self.unknown == MAX_UNKNOWN_IDS {
            self.is_retired = true;
            let message = format!(
                "{part}s have begun like {MAX_UNKNOWN_IDS} schema ids that the source registry lacks, \
                 so they are taken for binary data and no longer looked up"
            );
            let remedy = format!("set {part}.format=bytes to confirm that");
            registrar.warn(&Problem::new(topic, None, Finding::warning("id-copied", message, remedy)));
        }
    }
}
