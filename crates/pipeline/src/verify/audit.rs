//! Checks what `run` makes of a record against what consumers read.
//!
//! The chain is a function of a record's bytes and schemas, so its result is right if it was given the right schemas
//! and the copy is read with the schemas that it made. Both are checked here by asking the registries as consumers
//! do. Whether `run` thought a part framed, which schema it took an id for and which id it gave the copy are
//! decisions under test, and none is taken on trust.

use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use reschema_transform::{Format, Header, Part};
use reschema_wire::internal::{MAX_UNKNOWN_IDS, Registrar};
use reschema_wire::{Encoding, Frame, Output, SchemaId};

use super::agreement::{Sides, check_json, compare_datums, compare_sources, unreadable};
use super::report::Fault;
use crate::connect::ConnectedJob;
use crate::deserializer::{Body, Deserializer, Side, WriterSchema};
use crate::job::VERIFY_DECODING_KEYS;
use crate::process::SourceRecord;
use crate::{Error, Job};

pub(super) struct Audit<'a> {
    job: &'a Job,
    /// It is asked what the job has decided, and for nothing else.
    registrar: &'a Registrar,
    source: Deserializer<'a>,
    target: Deserializer<'a>,
    /// The source topic at hand, and those that have had their turn.
    topic: Topic,
    other_topics: HashMap<Arc<str>, Topic>,
}

/// What is kept for a source topic.
#[derive(Default)]
struct Topic {
    name: Arc<str>,
    parts: [PartState; 2],
    /// The schema that a consumer of the target gets, or why that is the wrong one.
    verdicts: HashMap<Route, Result<Rc<WriterSchema>, String>>,
}

#[derive(Default)]
struct PartState {
    /// Whether the job takes the framing off. Otherwise it copies the bytes, or reads them as JSON.
    is_unwrapped: Option<bool>,
    readings: HashMap<SchemaId, Reading>,
    unknown_ids: usize,
}

/// What an id of the source stands for.
#[derive(Clone)]
enum Reading {
    /// A consumer gets this schema.
    Schema(Rc<WriterSchema>),
    Unknown,
    /// The job reads it with another schema than a consumer does.
    Disputed(String),
}

/// All that decides which schema a part of a copy should have, and the id that it has.
#[derive(PartialEq, Eq, Hash)]
struct Route {
    source_ids: [Option<SchemaId>; 2],
    route_id: u64,
    part: Part,
    id: SchemaId,
}

/// A key or value of the source that names a schema which the source registry has.
struct Framed<'r> {
    frame: Frame<'r>,
    schema: Rc<WriterSchema>,
    is_unwrapped: bool,
}

impl<'a> Audit<'a> {
    /// `None` for a job without registries, where there is nothing to read with.
    pub fn new(connected: &'a ConnectedJob<'a>) -> Option<Self> {
        let (job, [source, target]) = (connected.job, connected.job.registries().ok()?);
        Some(Self {
            job,
            registrar: &connected.registrar,
            source: Deserializer::new(source, &job.options, Side::Source),
            target: Deserializer::new(target, &job.options, Side::Target),
            topic: Topic::default(),
            other_topics: HashMap::default(),
        })
    }

    /// What is wrong with `copy` as the result of `record`. Without a copy, the job has filtered the record or has
    /// passed over it.
    pub fn check(&mut self, record: &SourceRecord<'_>, copy: Option<&Output<'_>>) -> Result<Option<Fault>, Error> {
        let (name, record) = (&record.partition.topic, record.for_chain());
        if self.topic.name != *name {
            let next =
                self.other_topics.remove(name).unwrap_or_else(|| Topic { name: name.clone(), ..Topic::default() });
            let last = std::mem::replace(&mut self.topic, next);
            self.other_topics.insert(last.name.clone(), last);
        }
        let mut framed = [None, None];
        for part in Part::BOTH {
            let Some(Ok(frame)) = record.part(part).map(|it| Frame::read(part, it, record.headers())) else { continue };
            let is_unwrapped = self.is_unwrapped(part)?;
            match self.read(part, frame.id, is_unwrapped)? {
                Reading::Schema(schema) => framed[part] = Some(Framed { frame, schema, is_unwrapped }),
                Reading::Unknown => {}
                Reading::Disputed(why) => return Ok(Some(Fault::in_field(part, why))),
            }
        }
        let Some(copy) = copy else { return Ok(None) };
        for part in Part::BOTH.into_iter().filter(|part| self.job.verifies_decoding[*part]) {
            if !copy.is_registered(part) {
                return Ok(Some(Fault::unregistered(part)));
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
                return Ok(Some(Fault::in_field(part, problem)));
            }
        }
        Ok(None)
    }

    /// Reads one part of the copy as a consumer of the target does. There is no `origin` if it was made of JSON.
    fn check_copy(
        &mut self,
        part: Part,
        origin: Option<&Framed<'_>>,
        framed: &[Option<Framed<'_>>; 2],
        copy: &Output<'_>,
        source_headers: &[Header<'_>],
    ) -> Result<Result<(), String>, Error> {
        let rewritten = copy.outcome().schema(part);
        // Where the chain has not made the datum, it must be the source's own.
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
        let source_ids = framed.each_ref().map(|it| it.as_ref().map(|it| it.frame.id));
        let verdict =
            match self.topic.verdicts.entry(Route { source_ids, route_id: copy.route_id(), part, id: frame.id }) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let found = self.target.schema(copy.topic(), part, frame.id)?;
                    let sides = Sides { job: self.job, source: &self.source, target: &self.target };
                    place.insert(sides.compare_schemas(origin.map(|it| &*it.schema), rewritten, frame.id, found))
                }
            };
        Ok(verdict.as_ref().map_err(String::clone).and_then(|schema| compare_datums(schema, &frame, original)))
    }

    fn is_unwrapped(&mut self, part: Part) -> Result<bool, Error> {
        let state = &mut self.topic.parts[part].is_unwrapped;
        match state {
            Some(known) => Ok(*known),
            None => Ok(*state.insert(self.registrar.encoding(&self.topic.name, part)? == Encoding::Avro)),
        }
    }

    /// Whatever the job takes a part for, it is framed if a consumer of the source finds a schema for it.
    fn read(&mut self, part: Part, id: SchemaId, is_unwrapped: bool) -> Result<Reading, Error> {
        let (topic, state) = (&*self.topic.name, &mut self.topic.parts[part]);
        if let Some(known) = state.readings.get(&id) {
            return Ok(known.clone());
        }
        let may_be_framed = !matches!(id, SchemaId::Id(..=0)) && state.unknown_ids < MAX_UNKNOWN_IDS;
        if !self.job.verifies_decoding[part] || !(is_unwrapped || may_be_framed) {
            return Ok(Reading::Unknown);
        }
        let found = self.source.schema(topic, part, id)?;
        state.unknown_ids += usize::from(found.is_none());
        if state.unknown_ids == MAX_UNKNOWN_IDS && !is_unwrapped {
            tracing::warn!(
                topic,
                "{part}s of {topic} have begun like {MAX_UNKNOWN_IDS} schema ids that the source registry lacks, so they \
                 are taken for binary data and no longer looked up. To confirm that, set {}=false",
                VERIFY_DECODING_KEYS[part]
            );
        }
        let mut dispute = None;
        if is_unwrapped {
            let used = self.registrar.source_schema(topic, part, id)?;
            dispute = compare_sources(id, found.as_ref().map(|it| &it.stored), used.as_deref()).err();
        }
        let reading = dispute.map_or(found.map_or(Reading::Unknown, Reading::Schema), Reading::Disputed);
        state.readings.insert(id, reading.clone());
        Ok(reading)
    }
}

impl Framed<'_> {
    /// With its id in a header, JSON can be rewritten by a job that does not know of the schema.
    fn is_json_beside_its_id(&self) -> bool {
        !self.is_unwrapped && self.frame.in_header && matches!(self.schema.body, Body::Opaque)
    }

    fn with_remedy(&self, problem: String, part: Part) -> String {
        if self.is_unwrapped {
            return problem;
        }
        format!(
            "{problem}. The job copies it as bytes, with the source's id. Set {part}.format=avro and copy the topic \
             again, or if it only looks framed, set {}=false",
            VERIFY_DECODING_KEYS[part]
        )
    }
}
