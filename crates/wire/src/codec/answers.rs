//! What a codec has learnt. It is consulted only for the first record of each kind, and is kept apart from the plans,
//! so that forgetting those raises no need.

use std::sync::Arc;

use foldhash::HashMap;
use reschema_transform::{Chain, Part, Record};

use super::error::CodecError;
use super::need::{Answer, CopiedId, Need, Question, Resolution, RouteQuestion, TargetSchema, WriterSchema};
use crate::{Encoding, Frame, SchemaId};

/// At this many answers all are forgotten, and those still in use are asked for again.
const MAX_ANSWERS: usize = 20_000;

/// Each getter fails with the need for an answer that is not there.
#[derive(Default)]
pub(super) struct Answers {
    lasting: HashMap<Need, Answer>,
    unknown_ids: HashMap<Need, Answer>,
}

impl Answers {
    pub fn learn(&mut self, Resolution { need, answer }: Resolution) {
        self.unknown_ids.remove(&need);
        let answers = if matches!(answer, Answer::UnknownId(_)) { &mut self.unknown_ids } else { &mut self.lasting };
        // Room is made first, so that the record which is waiting finds its answer.
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(need, answer);
    }

    #[inline]
    pub fn forget_unknown_ids(&mut self) {
        if !self.unknown_ids.is_empty() {
            self.unknown_ids.clear();
        }
    }

    pub fn unknown_id(&self, topic: &str, part: Part, record: &Record<'_>) -> Option<SchemaId> {
        if self.unknown_ids.is_empty() {
            return None;
        }
        let id = Frame::read(part, record.part(part)?, record.headers()).ok()?.id;
        self.unknown_ids.contains_key(&Need::new(topic, Question::Schema { part, id })).then_some(id)
    }

    pub fn chain(&self, topic: &str) -> Result<&Chain, CodecError> {
        let need = Need::new(topic, Question::Chain);
        match self.lasting.get(&need) {
            Some(Answer::Chain(bound)) => Ok(&bound.chain),
            _ => Err(CodecError::Needs(need)),
        }
    }

    /// Forgets the topic's chain if a schema was missing for it. Returns whether it did.
    pub fn forget_incomplete_chain(&mut self, topic: &str) -> bool {
        let need = Need::new(topic, Question::Chain);
        let is_incomplete = matches!(self.lasting.get(&need), Some(Answer::Chain(bound)) if !bound.is_complete);
        is_incomplete && self.lasting.remove(&need).is_some()
    }

    pub fn encoding(&self, topic: &str, part: Part) -> Result<Encoding, CodecError> {
        let need = Need::new(topic, Question::Encoding(part));
        match self.lasting.get(&need) {
            Some(Answer::Encoding(encoding)) => Ok(*encoding),
            _ => Err(CodecError::Needs(need)),
        }
    }

    pub fn schema(&self, topic: &str, part: Part, id: SchemaId) -> Result<&WriterSchema, CodecError> {
        let need = Need::new(topic, Question::Schema { part, id });
        match self.lasting.get(&need).or_else(|| self.unknown_ids.get(&need)) {
            Some(Answer::Schema(writer)) => Ok(writer),
            Some(Answer::UnknownId(reason)) => Err(CodecError::bad_record(part, reason)),
            _ => Err(CodecError::Needs(need)),
        }
    }

    pub fn copied_id(&self, topic: &str, routed: &str, part: Part, id: SchemaId) -> Result<CopiedId, CodecError> {
        let need = Need::new(topic, Question::CopiedId { part, id, routed: routed.into() });
        match self.lasting.get(&need) {
            Some(Answer::CopiedId(verdict)) => Ok(*verdict),
            _ => Err(CodecError::Needs(need)),
        }
    }

    pub fn route(&self, topic: &str, question: &Arc<RouteQuestion>) -> Result<&[Option<TargetSchema>; 2], CodecError> {
        let need = Need::new(topic, Question::Route(question.clone()));
        match self.lasting.get(&need) {
            Some(Answer::Route(schemas)) => Ok(schemas),
            _ => Err(CodecError::Needs(need)),
        }
    }
}
