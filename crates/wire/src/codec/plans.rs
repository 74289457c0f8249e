//! Takes a record's framing off, and finds or makes the plan for its schemas.

use foldhash::HashMap;
use reschema_transform::internal::is_plain_bytes;
use reschema_transform::{Chain, Input, Part, Plan, Record};

use super::answers::AnswerCache;
use super::error::CodecError;
use super::guard::IdGuard;
use super::need::WriterSchema;
use super::route::OutputRoutes;
use crate::frame::write_with_length;
use crate::{Encoding, Frame, SchemaId};

/// When the cache holds this many plans it is cleared, and those still in use are built again.
const MAX_PLANS: usize = 10_000;

pub(super) struct PlanCache {
    chain: Chain,
    encodings: [Encoding; 2],
    /// Plans are kept by topic, as two topics can share a schema id and still need different names and subjects.
    topics: Vec<TopicPlans>,
    topic_indexes: HashMap<String, usize>,
    /// The index of the previous record's topic. Most records have that topic too, which saves a hash lookup.
    last_topic: usize,
    /// The number of plans of all topics.
    count: usize,
    /// Scratch space for a key and a value of plain `bytes`, which are sent without their length and need it put back.
    with_length: [Vec<u8>; 2],
}

/// The schema ids of a key and a value.
type SchemaIds = [Option<SchemaId>; 2];

struct TopicPlans {
    name: String,
    encodings: [Encoding; 2],
    guards: [IdGuard; 2],
    plans: Vec<CachedPlan>,
    plan_indexes: HashMap<SchemaIds, usize>,
    last_plan: usize,
}

/// The plan for one topic and one pair of schemas.
pub(super) struct CachedPlan {
    pub plan: Plan,
    pub schemas: [Option<WriterSchema>; 2],
    pub routes: OutputRoutes,
    ids: SchemaIds,
    chain: Chain,
    inputs: [Input; 2],
    is_plain_bytes: [bool; 2],
}

/// A record that is ready for its plan.
pub(super) struct PreparedRecord<'a> {
    pub frames: [Option<Frame<'a>>; 2],
    pub cached: &'a mut CachedPlan,
    pub datums: Record<'a>,
    pub guards: &'a mut [IdGuard; 2],
}

impl PlanCache {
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
        answers: &AnswerCache,
        topic: &str,
        record: Record<'a>,
    ) -> Result<PreparedRecord<'a>, CodecError> {
        if self.count >= MAX_PLANS {
            for topic_plans in &mut self.topics {
                topic_plans.forget_plans();
            }
            self.count = 0;
        }
        let index = self.topic_index(topic);
        let topic_plans = &mut self.topics[index];
        let frames = [
            topic_plans.frame(answers, topic, Part::Key, &record)?,
            topic_plans.frame(answers, topic, Part::Value, &record)?,
        ];
        let ids = [frames[0].as_ref().map(|frame| frame.id), frames[1].as_ref().map(|frame| frame.id)];
        if !topic_plans.select_plan(&ids) {
            topic_plans.add_plan(CachedPlan::new(&self.chain, answers, topic, topic_plans.encodings, ids)?);
            self.count += 1;
        }
        let cached = &mut topic_plans.plans[topic_plans.last_plan];
        if cached.routes.has_too_many_illegal_names() {
            cached.start_over(topic);
        }

        for part in Part::BOTH {
            if frames[part].is_some_and(|frame| !frame.tail.is_empty()) && !cached.is_protobuf(part) {
                return Err(CodecError::bad_record(part, "has a schema id header with extra bytes after the id"));
            }
        }
        let datum = |part: Part, scratch: &'a mut Vec<u8>| match frames[part] {
            Some(frame) if cached.is_plain_bytes[part] => {
                scratch.clear();
                write_with_length(frame.body, scratch);
                Some(&scratch[..])
            }
            Some(frame) => Some(frame.body),
            None => record.part(part),
        };
        let [key_scratch, value_scratch] = &mut self.with_length;
        let datums = record.with_parts(datum(Part::Key, key_scratch), datum(Part::Value, value_scratch));
        Ok(PreparedRecord { frames, cached, datums, guards: &mut topic_plans.guards })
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
        self.topics.push(TopicPlans {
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

impl TopicPlans {
    /// Points `last_plan` at the plan for these schemas. Returns false if there is no such plan.
    #[inline]
    fn select_plan(&mut self, ids: &SchemaIds) -> bool {
        if self.plans.get(self.last_plan).is_some_and(|last| last.ids == *ids) {
            return true;
        }
        let Some(index) = self.plan_indexes.get(ids) else { return false };
        self.last_plan = *index;
        true
    }

    fn add_plan(&mut self, cached: CachedPlan) {
        self.last_plan = self.plans.len();
        self.plan_indexes.insert(cached.ids, self.last_plan);
        self.plans.push(cached);
    }

    fn forget_plans(&mut self) {
        self.plans.clear();
        self.plan_indexes.clear();
    }

    /// Splits a key or value into its schema id and its body. Returns `None` if it is null or is not read as Avro.
    #[inline(always)]
    fn frame<'a>(
        &mut self,
        answers: &AnswerCache,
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
            let reason = format!(
                "is not Avro in the Confluent wire format: {error}. If the topic holds another format, set \
                 {part}.format, which applies to all topics of a job"
            );
            CodecError::bad_record(part, reason)
        })
    }
}

impl CachedPlan {
    #[cold]
    fn new(
        chain: &Chain,
        answers: &AnswerCache,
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

    /// Drops the outcomes that the plan has collected, and their routes.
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
