//! Checks what `run` makes of a record against what consumers read.
//!
//! The transforms depend only on a record's bytes and schemas. So their result is right if they were given the right
//! schemas, and if the copy is read with the schemas that they made. Both are checked here by asking the registries as
//! consumers do. None of `run`'s decisions is taken on trust: whether a key or value begins with a schema id, which
//! schema an id stands for, and which id the copy gets.

use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use reschema_transform::{Format, Header, Part};
use reschema_wire::internal::{MAX_UNKNOWN_IDS, Registrar};
use reschema_wire::{Encoding, Frame, Output, SchemaId};

use super::agreement::{SchemaComparer, check_json, compare_payloads, compare_sources, unreadable};
use super::report::Mismatch;
use crate::connect::ConnectedJob;
use crate::deserializer::{BodyFormat, Deserializer, WriterSchema};
use crate::job::VERIFY_DECODING_KEYS;
use crate::process::SourceRecord;
use crate::{Error, Job, Side};

pub(super) struct Audit<'a> {
    job: &'a Job,
    /// Used only to learn what the job has decided, which is then checked.
    registrar: &'a Registrar,
    source: Deserializer<'a>,
    target: Deserializer<'a>,
    /// The topic of the last record. It is kept apart from the others, so that most records need no lookup by name.
    topic: TopicAudit,
    other_topics: HashMap<Arc<str>, TopicAudit>,
}

/// What has been looked up for one source topic.
#[derive(Default)]
struct TopicAudit {
    name: Arc<str>,
    parts: [PartAudit; 2],
    /// The schema that a consumer of the target gets, or why that is the wrong one.
    target_schemas: HashMap<CopySchemaKey, Result<Rc<WriterSchema>, String>>,
}

#[derive(Default)]
struct PartAudit {
    /// Whether the job reads the schema id and decodes with that schema. Otherwise it copies the bytes, or reads them
    /// as JSON. `None` until the registrar has been asked.
    is_unwrapped: Option<bool>,
    source_schemas: HashMap<SchemaId, SourceSchema>,
    unknown_ids: usize,
}

/// What an id of the source stands for.
#[derive(Clone)]
enum SourceSchema {
    /// A consumer gets this schema.
    Schema(Rc<WriterSchema>),
    Unknown,
    /// The job reads the id with another schema than a consumer does. The text says which.
    Disputed(String),
}

/// Everything that decides which schema a copy's key or value should have, together with the id that it does have.
#[derive(PartialEq, Eq, Hash)]
struct CopySchemaKey {
    source_ids: [Option<SchemaId>; 2],
    route_id: u64,
    part: Part,
    id: SchemaId,
}

/// A key or value of the source that names a schema which the source registry has.
struct FramedPart<'r> {
    frame: Frame<'r>,
    schema: Rc<WriterSchema>,
    is_unwrapped: bool,
}

impl<'a> Audit<'a> {
    /// Returns `None` for a job without registries, as there are no schemas to read with.
    pub fn new(connected: &'a ConnectedJob<'a>) -> Option<Self> {
        let job = connected.job;
        let [source, target] = job.registries().ok()?;
        Some(Self {
            job,
            registrar: &connected.registrar,
            source: Deserializer::new(source, &job.options, Side::Source),
            target: Deserializer::new(target, &job.options, Side::Target),
            topic: TopicAudit::default(),
            other_topics: HashMap::default(),
        })
    }

    /// Says what is wrong with `copy` as the result of `record`. `copy` is `None` if the job filters or skips the
    /// record.
    pub fn check(&mut self, record: &SourceRecord<'_>, copy: Option<&Output<'_>>) -> Result<Option<Mismatch>, Error> {
        let name = &record.partition.topic;
        let record = record.for_chain();
        if self.topic.name != *name {
            let next = self
                .other_topics
                .remove(name)
                .unwrap_or_else(|| TopicAudit { name: name.clone(), ..TopicAudit::default() });
            let last = std::mem::replace(&mut self.topic, next);
            self.other_topics.insert(last.name.clone(), last);
        }
        let mut framed = [None, None];
        for part in Part::BOTH {
            let Some(Ok(frame)) = record.part(part).map(|bytes| Frame::read(part, bytes, record.headers())) else {
                continue;
            };
            let is_unwrapped = self.is_unwrapped(part)?;
            match self.read(part, frame.id, is_unwrapped)? {
                SourceSchema::Schema(schema) => framed[part] = Some(FramedPart { frame, schema, is_unwrapped }),
                SourceSchema::Unknown => {}
                SourceSchema::Disputed(why) => return Ok(Some(Mismatch::in_field(part, why))),
            }
        }
        let Some(copy) = copy else { return Ok(None) };
        for part in Part::BOTH.into_iter().filter(|part| self.job.verifies_decoding[*part]) {
            if !copy.is_registered(part) {
                return Ok(Some(Mismatch::unregistered(part)));
            }
            let outcome = copy.outcome();
            let origin = outcome.origin(part).and_then(|origin| framed[origin].as_ref());
            let checked = match origin {
                Some(origin) if origin.is_unwrapped && outcome.is_unframed(part) => match outcome.format(part) {
                    Some(Format::Converter(converter)) if converter.is_single_value() => Ok(()),
                    _ => check_json([copy.key(), copy.value()][part].unwrap_or_default()),
                },
                Some(origin) if origin.is_unwrapped || outcome.schema(part).is_none() => self
                    .check_copy(part, Some(origin), &framed, copy, record.headers())?
                    .map_err(|problem| origin.with_remedy(problem, part)),
                _ if outcome.schema(part).is_some() => self.check_copy(part, None, &framed, copy, record.headers())?,
                _ => Ok(()),
            };
            if let Err(problem) = checked {
                return Ok(Some(Mismatch::in_field(part, problem)));
            }
        }
        Ok(None)
    }

    /// Reads the copy's key or value as a consumer of the target does. `origin` is `None` if it was made from JSON.
    fn check_copy(
        &mut self,
        part: Part,
        origin: Option<&FramedPart<'_>>,
        framed: &[Option<FramedPart<'_>>; 2],
        copy: &Output<'_>,
        source_headers: &[Header<'_>],
    ) -> Result<Result<(), String>, Error> {
        let rewritten = copy.outcome().schema(part);
        // If the transforms did not rewrite the data, it must equal the source's.
        let mut original = None;
        if let Some(origin) = origin.filter(|origin| rewritten.is_none() && !origin.is_json_beside_its_id()) {
            let Ok(datum) = origin.schema.decode(&origin.frame) else { return Ok(Ok(())) };
            original = Some(datum);
        }

        let changed_headers: Option<Vec<_>> = (!copy.keeps_headers()).then(|| copy.headers().collect());
        let payload = [copy.key(), copy.value()][part].unwrap_or_default();
        let frame = match Frame::read(part, payload, changed_headers.as_deref().unwrap_or(source_headers)) {
            Ok(frame) => frame,
            Err(error) => return Ok(Err(unreadable(error))),
        };
        let source_ids = framed.each_ref().map(|framed| framed.as_ref().map(|framed| framed.frame.id));
        let target_schema = match self.topic.target_schemas.entry(CopySchemaKey {
            source_ids,
            route_id: copy.route_id(),
            part,
            id: frame.id,
        }) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let found = self.target.schema(copy.topic(), part, frame.id)?;
                let comparer = SchemaComparer { job: self.job, source: &self.source, target: &self.target };
                place.insert(comparer.compare_schemas(origin.map(|origin| &*origin.schema), rewritten, frame.id, found))
            }
        };
        Ok(target_schema.as_ref().map_err(String::clone).and_then(|schema| compare_payloads(schema, &frame, original)))
    }

    fn is_unwrapped(&mut self, part: Part) -> Result<bool, Error> {
        let state = &mut self.topic.parts[part].is_unwrapped;
        match state {
            Some(known) => Ok(*known),
            None => Ok(*state.insert(self.registrar.encoding(&self.topic.name, part)? == Encoding::Avro)),
        }
    }

    /// Looks up a schema id of the source. A key or value counts as having a schema if a consumer of the source finds
    /// one for it, whatever the job takes it for.
    fn read(&mut self, part: Part, id: SchemaId, is_unwrapped: bool) -> Result<SourceSchema, Error> {
        let topic = &*self.topic.name;
        let state = &mut self.topic.parts[part];
        if let Some(known) = state.source_schemas.get(&id) {
            return Ok(known.clone());
        }
        let may_be_framed = !matches!(id, SchemaId::Id(..=0)) && state.unknown_ids < MAX_UNKNOWN_IDS;
        if !self.job.verifies_decoding[part] || !(is_unwrapped || may_be_framed) {
            return Ok(SourceSchema::Unknown);
        }
        let found = self.source.schema(topic, part, id)?;
        state.unknown_ids += usize::from(found.is_none());
        if state.unknown_ids == MAX_UNKNOWN_IDS && !is_unwrapped {
            tracing::warn!(
                topic,
                "the {part}s of {topic} seem to begin with schema ids, but the source registry lacks \
                 {MAX_UNKNOWN_IDS} of those ids, so the {part}s are treated as binary data and no more ids are looked \
                 up. If that is right, set {}=false",
                VERIFY_DECODING_KEYS[part]
            );
        }
        let mut dispute = None;
        if is_unwrapped {
            let used = self.registrar.source_schema(topic, part, id)?;
            dispute = compare_sources(id, found.as_ref().map(|writer| &writer.stored), used.as_deref()).err();
        }
        let reading = dispute.map_or(found.map_or(SourceSchema::Unknown, SourceSchema::Schema), SourceSchema::Disputed);
        state.source_schemas.insert(id, reading.clone());
        Ok(reading)
    }
}

impl FramedPart<'_> {
    /// Whether this is JSON whose schema id is in a header. A job can rewrite that as plain JSON, without knowing of
    /// the schema.
    fn is_json_beside_its_id(&self) -> bool {
        !self.is_unwrapped && self.frame.in_header && matches!(self.schema.body, BodyFormat::Opaque)
    }

    fn with_remedy(&self, problem: String, part: Part) -> String {
        if self.is_unwrapped {
            return problem;
        }
        format!(
            "{problem}. The job copies the {part} as bytes, so it keeps the source's schema id. Set \
             {part}.format=avro and copy the topic again; or, if the {part} is binary data that only seems to begin \
             with a schema id, set {}=false",
            VERIFY_DECODING_KEYS[part]
        )
    }
}
