//! Takes a record's framing off, and finds or makes the plan for its schemas.

use foldhash::HashMap;
use reschema_transform::internal::is_plain_bytes;
use reschema_transform::{Chain, Input, Part, Plan, Record};

use super::answers::Answers;
use super::error::CodecError;
use super::guard::IdGuard;
use super::need::WriterSchema;
use super::route::OutputRoutes;
use crate::frame::write_with_length;
use crate::{Encoding, Frame, SchemaId};

/// At this many plans all are forgotten, and those still in use are made again.
const MAX_PLANS: usize = 10_000;

pub(super) struct Plans {
    chain: Chain,
    encodings: [Encoding; 2],
    /// Two topics can share an id and still need different names and subjects.
    topics: Vec<Topic>,
    topic_indexes: HashMap<String, usize>,
    /// Most records have the topic of the one before, and its schemas too, which spares the hashing.
    last_topic: usize,
    count: usize,
    /// For datums of plain `bytes`, which travel without their length.
    with_length: [Vec<u8>; 2],
}

/// Those of a key and a value.
type SchemaIds = [Option<SchemaId>; 2];

struct Topic {
    name: String,
    encodings: [Encoding; 2],
    guards: [IdGuard; 2],
    plans: Vec<Compiled>,
    plan_indexes: HashMap<SchemaIds, usize>,
    last_plan: usize,
}

/// The plan for one topic and one pair of schemas.
pub(super) struct Compiled {
    pub plan: Plan,
    pub schemas: [Option<WriterSchema>; 2],
    pub routes: OutputRoutes,
    ids: SchemaIds,
    chain: Chain,
    inputs: [Input; 2],
    is_plain_bytes: [bool; 2],
}

/// A record that is ready for its plan.
pub(super) struct Prepared<'a> {
    pub frames: [Option<Frame<'a>>; 2],
    pub compiled: &'a mut Compiled,
    pub datums: Record<'a>,
    pub guards: &'a mut [IdGuard; 2],
}

impl Plans {
    pub fn new(chain: Chain, encodings: [Encoding; 2]) -> Self {
        Self {
            chain,
            encodings,
            topics: Vec::new(),
            topic_indexes: HashMap::default(),
            last_topic: 0,
            count: 0,
            with_length: Default::default(),
        }
    }

    #[inline(always)]
    pub fn prepare<'a>(
        &'a mut self,
        answers: &Answers,
        topic: &str,
        record: Record<'a>,
    ) -> Result<Prepared<'a>, CodecError> {
        if self.count >= MAX_PLANS {
            self.topics.iter_mut().for_each(Topic::forget_plans);
            self.count = 0;
        }
        let index = self.topic_index(topic);
        let state = &mut self.topics[index];
        let frames =
            [state.frame(answers, topic, Part::Key, &record)?, state.frame(answers, topic, Part::Value, &record)?];
        let ids = [frames[0].as_ref().map(|frame| frame.id), frames[1].as_ref().map(|frame| frame.id)];
        if !state.select_plan(&ids) {
            state.add_plan(Compiled::new(&self.chain, answers, topic, state.encodings, ids)?);
            self.count += 1;
        }
        let compiled = &mut state.plans[state.last_plan];
        if compiled.routes.has_too_many_illegal_names() {
            compiled.start_over(topic);
        }

        for part in Part::BOTH {
            if frames[part].is_some_and(|frame| !frame.tail.is_empty()) && !compiled.is_protobuf(part) {
                return Err(CodecError::bad_record(part, "has an id header with bytes after the id"));
            }
        }
        let datum = |part: Part, scratch: &'a mut Vec<u8>| match frames[part] {
            Some(frame) if compiled.is_plain_bytes[part] => {
                scratch.clear();
                write_with_length(frame.body, scratch);
                Some(&scratch[..])
            }
            Some(frame) => Some(frame.body),
            None => record.part(part),
        };
        let [key_scratch, value_scratch] = &mut self.with_length;
        let datums = record.with_parts(datum(Part::Key, key_scratch), datum(Part::Value, value_scratch));
        Ok(Prepared { frames, compiled, datums, guards: &mut state.guards })
    }

    pub fn forget(&mut self, topic: &str) {
        let index = self.topic_index(topic);
        self.topics[index].forget_plans();
    }

    /// Whether the topic's keys or values are taken to be in Confluent's framing.
    pub fn is_framed(&self, topic: &str, part: Part) -> bool {
        self.topic_indexes.get(topic).is_some_and(|index| self.topics[*index].encodings[part] == Encoding::Avro)
    }

    #[inline]
    fn topic_index(&mut self, topic: &str) -> usize {
        if self.topics.get(self.last_topic).is_none_or(|last| last.name != topic) {
            self.last_topic = self.find_or_add_topic(topic);
        }
        self.last_topic
    }

    fn find_or_add_topic(&mut self, topic: &str) -> usize {
        if let Some(index) = self.topic_indexes.get(topic) {
            return *index;
        }
        let index = self.topics.len();
        self.topics.push(Topic {
            name: topic.to_owned(),
            encodings: self.encodings,
            guards: Default::default(),
            plans: Vec::new(),
            plan_indexes: HashMap::default(),
            last_plan: 0,
        });
        self.topic_indexes.insert(topic.to_owned(), index);
        index
    }
}

impl Topic {
    /// Points `last_plan` at the plan for these schemas. Returns whether there is one.
    #[inline]
    fn select_plan(&mut self, ids: &SchemaIds) -> bool {
        if self.plans.get(self.last_plan).is_some_and(|last| last.ids == *ids) {
            return true;
        }
        let Some(index) = self.plan_indexes.get(ids) else { return false };
        self.last_plan = *index;
        true
    }

    fn add_plan(&mut self, compiled: Compiled) {
        self.last_plan = self.plans.len();
        self.plan_indexes.insert(compiled.ids, self.last_plan);
        self.plans.push(compiled);
    }

    fn forget_plans(&mut self) {
        self.plans.clear();
        self.plan_indexes.clear();
    }

    /// `None` unless the part is there and is Avro.
    #[inline(always)]
    fn frame<'a>(
        &mut self,
        answers: &Answers,
        topic: &str,
        part: Part,
        record: &Record<'a>,
    ) -> Result<Option<Frame<'a>>, CodecError> {
        let Some(payload) = record.part(part) else { return Ok(None) };
        if self.encodings[part] == Encoding::Auto {
            self.encodings[part] = answers.encoding(topic, part)?;
        }
        if self.encodings[part] != Encoding::Avro {
            return Ok(None);
        }
        Frame::read(part, payload, record.headers()).map(Some).map_err(|error| {
            let reason =
                format!("is not Confluent-framed Avro: {error}. If the topic holds something else, set {part}.format");
            CodecError::bad_record(part, reason)
        })
    }
}

impl Compiled {
    #[cold]
    fn new(
        chain: &Chain,
        answers: &Answers,
        topic: &str,
        encodings: [Encoding; 2],
        ids: SchemaIds,
    ) -> Result<Self, CodecError> {
        let chain = if chain.schema_sources().is_empty() { chain } else { answers.chain(topic)? };
        let mut schemas = [None, None];
        let mut inputs = encodings.map(Encoding::unframed_input);
        for part in Part::BOTH {
            let Some(id) = ids[part] else { continue };
            let writer = answers.schema(topic, part, id)?;
            inputs[part] = writer.stored.input().map_err(|finding| CodecError::refused(topic, finding))?;
            schemas[part] = Some(writer.clone());
        }
        let is_plain_bytes =
            inputs.each_ref().map(|input| matches!(input, Input::Avro(schema) if is_plain_bytes(schema)));
        let [key, value] = inputs.clone();
        Ok(Self {
            plan: chain.plan(topic, key, value),
            schemas,
            routes: OutputRoutes::default(),
            ids,
            chain: chain.clone(),
            inputs,
            is_plain_bytes,
        })
    }

    /// Drops the outcomes that the plan has gathered, and their routes.
    #[cold]
    fn start_over(&mut self, topic: &str) {
        let [key, value] = self.inputs.clone();
        self.plan = self.chain.plan(topic, key, value);
        self.routes = OutputRoutes::default();
    }

    fn is_protobuf(&self, part: Part) -> bool {
        self.schemas[part].as_ref().is_some_and(|writer| writer.stored.text.is_protobuf())
    }
}
