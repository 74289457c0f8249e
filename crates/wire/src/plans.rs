//! Takes a record's framing off, and finds or makes the plan for its schemas.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use reschema_transform::internal::write_long;
use reschema_transform::{Input, Part, Plan, Record};

use crate::formats::IdGuard;
use crate::naming::{Lag, WriterSchema};
use crate::registrar::Registrar;
use crate::rewriter::{Route, is_plain_bytes, refusal};
use crate::{Encoding, Error, Frame, SchemaId};

/// At this many plans all are forgotten, and those still in use are made again.
const MAX_PLANS: usize = 10_000;

#[derive(Default)]
pub(crate) struct Plans {
    /// Two topics can share an id and still need different names and subjects.
    topics: HashMap<String, Topic>,
    count: usize,
    /// For datums of plain `bytes`, which travel without their length.
    with_length: [Vec<u8>; 2],
}

struct Topic {
    encodings: [Encoding; 2],
    guards: [IdGuard; 2],
    plans: HashMap<[Option<SchemaId>; 2], Compiled>,
}

pub(crate) struct Compiled {
    pub plan: Plan,
    pub schemas: [Option<WriterSchema>; 2],
    is_plain_bytes: [bool; 2],
    /// By the index of the outcome.
    pub routes: Vec<Option<Route>>,
}

pub(crate) struct Prepared<'a> {
    pub frames: [Option<Frame<'a>>; 2],
    pub compiled: &'a mut Compiled,
    pub datums: Record<'a>,
    pub guards: &'a mut [IdGuard; 2],
}

impl Plans {
    pub fn prepare<'a>(
        &'a mut self,
        registrar: &Registrar,
        topic: &str,
        record: Record<'a>,
    ) -> Result<Prepared<'a>, Error> {
        if self.count >= MAX_PLANS {
            self.topics.values_mut().for_each(|it| it.plans.clear());
            self.count = 0;
        }
        if !self.topics.contains_key(topic) {
            let encodings = registrar.options.encodings;
            self.topics
                .insert(topic.to_owned(), Topic { encodings, guards: Default::default(), plans: HashMap::default() });
        }
        let Some(state) = self.topics.get_mut(topic) else { unreachable!("inserted above") };
        let frames =
            [state.frame(registrar, topic, Part::Key, &record)?, state.frame(registrar, topic, Part::Value, &record)?];
        let compiled = match state.plans.entry(frames.map(|frame| frame.map(|it| it.id))) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let compiled = Compiled::new(registrar, topic, state.encodings, *place.key())?;
                self.count += 1;
                place.insert(compiled)
            }
        };

        let is_protobuf = |part: Part| compiled.schemas[part].as_ref().is_some_and(|it| it.stored.text.is_protobuf());
        if let Some(part) = Part::BOTH
            .into_iter()
            .find(|part| frames[*part].is_some_and(|it| !it.tail.is_empty()) && !is_protobuf(*part))
        {
            return Err(Error::Record { part, reason: "has an id header with bytes after the id".to_owned() });
        }
        let [key_scratch, value_scratch] = &mut self.with_length;
        let [key, value] =
            [(Part::Key, key_scratch), (Part::Value, value_scratch)].map(|(part, scratch)| match frames[part] {
                Some(frame) if compiled.is_plain_bytes[part] => Some(with_length(frame.body, scratch)),
                Some(frame) => Some(frame.body),
                None => record.part(part),
            });
        let datums = record.with_parts(key, value);
        Ok(Prepared { frames, compiled, datums, guards: &mut state.guards })
    }
}

impl Topic {
    /// `None` unless the part is there and is Avro.
    fn frame<'a>(
        &mut self,
        registrar: &Registrar,
        topic: &str,
        part: Part,
        record: &Record<'a>,
    ) -> Result<Option<Frame<'a>>, Error> {
        let Some(payload) = record.part(part) else { return Ok(None) };
        if self.encodings[part] == Encoding::Auto {
            self.encodings[part] = registrar.encoding(topic, part)?;
        }
        let frame = (self.encodings[part] == Encoding::Avro).then(|| Frame::read(part, payload, record.headers()));
        frame.transpose().map_err(|error| Error::Record {
            part,
            reason: format!(
                "is not Confluent-framed Avro: {error}. If the topic holds something else, set {part}.format"
            ),
        })
    }
}

impl Compiled {
    fn new(
        registrar: &Registrar,
        topic: &str,
        encodings: [Encoding; 2],
        ids: [Option<SchemaId>; 2],
    ) -> Result<Self, Error> {
        let mut schemas = [None, None];
        let mut inputs = encodings.map(|it| if it == Encoding::Json { Input::Json } else { Input::Bytes });
        for (part, id) in Part::BOTH.into_iter().filter_map(|part| Some((part, ids[part]?))) {
            let missing = || Error::Record {
                part,
                reason: format!(
                    "names schema {id}, which {} lacks. If you have it in a file, set missing.schemas.<subject>.{id}=<file>",
                    registrar.source.registry.url()
                ),
            };
            let writer = registrar.writer_schema(topic, part, id, Lag::Await)?.ok_or_else(missing)?;
            inputs[part] = writer.stored.input().map_err(|finding| refusal(topic, vec![finding]))?;
            schemas[part] = Some(writer);
        }
        let is_plain_bytes =
            inputs.each_ref().map(|input| matches!(input, Input::Avro(schema) if is_plain_bytes(schema)));
        let [key, value] = inputs;
        Ok(Self { plan: registrar.chain.plan(topic, key, value), schemas, is_plain_bytes, routes: Vec::new() })
    }
}

fn with_length<'a>(bytes: &[u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    scratch.clear();
    write_long(bytes.len() as i64, scratch);
    scratch.extend_from_slice(bytes);
    scratch
}
