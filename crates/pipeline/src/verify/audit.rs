//! Checks what `run` makes of a record against what consumers read.
//!
//! The record is read as a consumer of the source reads it, and that reading is put through the chain. The copy is
//! read as a consumer of the target reads it. The two must agree. Which schema `run` took an id for, whether it
//! thought a key framed, and which id it gave the copy play no part, so a wrong decision on any of them shows.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;
use reschema_schema_model::Schema;
use reschema_transform::internal::{read_long, write_long};
use reschema_transform::{Header, Input, Outcome, Part, Plan, Record};
use reschema_wire::internal::{MAX_UNKNOWN_IDS, Registrar, is_plain_bytes};
use reschema_wire::{Encoding, Frame, Output, SchemaId};

use super::agreement::{Sides, compare_datums, unreadable};
use super::deserializer::{Body, Datum, Deserializer, Side, WriterSchema};
use super::judge::Fault;
use crate::job::VERIFY_DECODING_KEYS;
use crate::preflight::Connected;
use crate::{Error, Job};

pub(super) struct Audit<'a> {
    job: &'a Job,
    /// Only for how the job reads each part, which decides what the chain is given.
    registrar: &'a Registrar,
    source: Deserializer<'a>,
    target: Deserializer<'a>,
    topic: Topic,
    /// The chain's input for a part of plain `bytes`, and its output for each part.
    inputs: [Vec<u8>; 2],
    outputs: [Vec<u8>; 2],
}

/// What is kept for the source topic at hand.
#[derive(Default)]
struct Topic {
    name: String,
    parts: [PartState; 2],
    plans: HashMap<[Option<SchemaId>; 2], Planned>,
}

#[derive(Default)]
struct PartState {
    encoding: Option<Encoding>,
    schemas: HashMap<SchemaId, Option<Rc<WriterSchema>>>,
    unknown_ids: usize,
}

struct Planned {
    plan: Plan,
    /// By outcome, part and the copy's id: the schema that a consumer gets, or why that is the wrong one.
    verdicts: HashMap<(usize, Part, SchemaId), Result<Rc<WriterSchema>, String>>,
}

/// A key or value of the source that names a schema which the source registry has.
struct Framed<'r> {
    frame: Frame<'r>,
    schema: Rc<WriterSchema>,
    /// Whether the job takes it for framed too. Otherwise the chain gets its bytes as they are.
    is_unwrapped: bool,
}

impl<'a> Audit<'a> {
    /// `None` for a job without registries, where there is nothing to read with.
    pub fn new(connected: &'a Connected<'a>) -> Option<Self> {
        let (job, [source, target]) = (connected.job, connected.job.registries().ok()?);
        Some(Self {
            job,
            registrar: connected.rewriter.registrar(),
            source: Deserializer::new(source, &job.options, Side::Source),
            target: Deserializer::new(target, &job.options, Side::Target),
            topic: Topic::default(),
            inputs: Default::default(),
            outputs: Default::default(),
        })
    }

    /// What is wrong with `copy` as the result of `record`. Without a copy, the job has filtered the record or has
    /// passed over it.
    pub fn check(
        &mut self,
        topic: &str,
        record: Record<'_>,
        copy: Option<&Output<'_>>,
    ) -> Result<Option<Fault>, Error> {
        if self.topic.name != topic {
            self.topic = Topic { name: topic.to_owned(), ..Topic::default() };
        }
        let framed = [self.read_source(Part::Key, &record)?, self.read_source(Part::Value, &record)?];
        let is_unreadable = Part::BOTH.into_iter().any(|part| {
            self.topic.parts[part].encoding == Some(Encoding::Avro)
                && record.part(part).is_some()
                && framed[part].is_none()
        });
        // Without a schema there is nothing to get wrong, and the comparison of the bytes is all that is needed.
        if !is_unreadable && framed.iter().all(Option::is_none) {
            return Ok(None);
        }

        let ids = framed.each_ref().map(|it| it.as_ref().map(|it| it.frame.id));
        let Planned { plan, verdicts } = self.topic.plans.entry(ids).or_insert_with(|| {
            let [key, value] = Part::BOTH.map(|part| input(&framed[part], self.job.options.encodings[part]));
            Planned { plan: self.job.chain.plan(topic, key, value), verdicts: HashMap::default() }
        });
        let [key_input, value_input] = &mut self.inputs;
        let key = chain_input(&framed[Part::Key], record.part(Part::Key), key_input);
        let value = chain_input(&framed[Part::Value], record.part(Part::Value), value_input);
        let outcome = if is_unreadable { None } else { apply(plan, record.with_parts(key, value), &mut self.outputs) };
        let whole_record = |why: &str| Ok(Some((None, why.to_owned())));
        let (outcome, copy) = match (outcome, copy) {
            (Some(outcome), Some(copy)) => (outcome, copy),
            (None, Some(_)) => {
                return whole_record("the job has copied it, but as a consumer reads it, it does not pass the chain");
            }
            (Some(outcome), None)
                if framed.iter().flatten().all(Framed::is_whole)
                    && self.job.options.target_of(outcome.topic()).is_ok() =>
            {
                return whole_record("a consumer can read it and it passes the chain, but the job has left it out");
            }
            (_, None) => return Ok(None),
        };

        let changed_headers: Option<Vec<Header<'_>>> = (!copy.keeps_headers()).then(|| copy.headers().collect());
        let headers = changed_headers.as_deref().unwrap_or(record.headers());
        for (part, payload) in Part::BOTH.into_iter().zip([copy.key(), copy.value()]) {
            let origin = outcome.origin(part).and_then(|origin| framed[origin].as_ref());
            let Some(origin) = origin.filter(|_| self.job.verifies_decoding[part]) else { continue };
            let Some(expected) = origin.expected(outcome.schema(part), &self.outputs[part]) else { continue };
            let fault = |problem: String| Ok(Some((Some(part.to_string()), origin.with_remedy(problem, part))));
            let frame = match Frame::read(part, payload.unwrap_or_default(), headers) {
                Ok(frame) => frame,
                Err(error) => return fault(unreadable(error)),
            };
            let verdict = match verdicts.entry((outcome.index(), part, frame.id)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let found = self.target.schema(copy.topic(), part, frame.id)?;
                    let sides = Sides { job: self.job, source: &self.source, target: &self.target };
                    place.insert(sides.compare_schemas(&origin.schema, outcome.schema(part), frame.id, found))
                }
            };
            if let Err(problem) =
                verdict.as_ref().map_err(String::clone).and_then(|it| compare_datums(it, &frame, &expected))
            {
                return fault(problem);
            }
        }
        Ok(None)
    }

    /// Whatever the job takes a part for, it is framed if a consumer of the source finds a schema for it.
    fn read_source<'r>(&mut self, part: Part, record: &Record<'r>) -> Result<Option<Framed<'r>>, Error> {
        let (topic, state) = (&self.topic.name, &mut self.topic.parts[part]);
        let Some(payload) = record.part(part) else { return Ok(None) };
        let encoding = match state.encoding {
            Some(known) => known,
            None => *state.encoding.insert(self.registrar.encoding(topic, part)?),
        };
        let is_unwrapped = encoding == Encoding::Avro;
        let Ok(frame) = Frame::read(part, payload, record.headers()) else { return Ok(None) };
        let is_worth_asking = self.job.verifies_decoding[part] && !matches!(frame.id, SchemaId::Id(..=0));
        let schema = match state.schemas.get(&frame.id) {
            Some(known) => known.clone(),
            None if is_unwrapped || is_worth_asking && state.unknown_ids < MAX_UNKNOWN_IDS => {
                let schema = self.source.schema(topic, part, frame.id)?;
                state.unknown_ids += usize::from(schema.is_none());
                if state.unknown_ids == MAX_UNKNOWN_IDS && !is_unwrapped {
                    tracing::warn!(
                        topic,
                        "{part}s of {topic} have begun like {MAX_UNKNOWN_IDS} schema ids that the source registry lacks, so \
                         they are taken for binary data and no longer looked up. To confirm that, set {}=false",
                        VERIFY_DECODING_KEYS[part]
                    );
                }
                state.schemas.insert(frame.id, schema.clone());
                schema
            }
            None => None,
        };
        Ok(schema.map(|schema| Framed { frame, schema, is_unwrapped }))
    }
}

impl Framed<'_> {
    /// What a consumer of the target should get, given the chain's result. `None` if a consumer of the source
    /// gets nothing either.
    fn expected<'a>(&'a self, schema: Option<&Schema>, result: &'a [u8]) -> Option<Datum<'a>> {
        let bytes = match schema {
            Some(schema) if is_plain_bytes(schema) => &result[read_long(result, 0)?.1..],
            Some(_) => result,
            // JSON with its id in a header, which the chain may have changed.
            None if self.frame.in_header && matches!(self.schema.body, Body::Opaque) => result,
            None => return self.schema.decode(&self.frame).ok(),
        };
        Some(Datum { message: None, bytes })
    }

    /// Whether its framing has nothing that makes the record bad.
    fn is_whole(&self) -> bool {
        let has_stray_bytes = !self.frame.tail.is_empty() && !self.schema.stored.text.is_protobuf();
        !self.is_unwrapped || !has_stray_bytes && self.schema.datum(&self.frame).is_ok()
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

fn input(framed: &Option<Framed<'_>>, encoding: Encoding) -> Input {
    match framed {
        Some(it) if it.is_unwrapped => it.schema.stored.input().unwrap_or(Input::Bytes),
        _ if encoding == Encoding::Json => Input::Json,
        _ => Input::Bytes,
    }
}

fn chain_input<'a>(
    framed: &'a Option<Framed<'a>>,
    payload: Option<&'a [u8]>,
    scratch: &'a mut Vec<u8>,
) -> Option<&'a [u8]> {
    let Some(Framed { frame, schema, .. }) = framed.as_ref().filter(|it| it.is_unwrapped) else { return payload };
    if !matches!(schema.body, Body::PlainBytes) {
        return Some(frame.body);
    }
    scratch.clear();
    write_long(frame.body.len() as i64, scratch);
    scratch.extend_from_slice(frame.body);
    Some(scratch)
}

/// Writes the chain's result for each part. `None` if the chain drops the record or cannot rewrite it.
fn apply<'a>(plan: &'a mut Plan, record: Record<'a>, outputs: &mut [Vec<u8>; 2]) -> Option<&'a Outcome> {
    let rewritten = plan.apply(record).ok()??;
    for index in 0..rewritten.added_headers().len() {
        rewritten.write_header(index, &mut outputs[Part::Key]).ok()?;
    }
    for (part, output) in Part::BOTH.into_iter().zip(outputs) {
        output.clear();
        rewritten.write(part, output).ok()?;
    }
    Some(rewritten.outcome())
}
