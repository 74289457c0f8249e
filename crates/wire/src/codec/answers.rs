//! The answers that a codec has been given. They are consulted only for the first record of each kind. They are kept
//! apart from the plans, so that a plan which was evicted can be rebuilt without asking again.

use std::sync::Arc;

use foldhash::HashMap;
use reschema_transform::{Chain, Part, Record};

use super::error::CodecError;
use super::need::{
    CopiedId, RegistryAnswer, RegistryNeed, RegistryQuestion, Resolution, RouteQuestion, TargetSchema, WriterSchema,
};
use crate::{Encoding, Frame, SchemaId};

/// When the cache holds this many answers it is cleared, and those still in use are asked for again. An LRU cache would
/// cost time for every record.
const MAX_ANSWERS: usize = 20_000;

/// A cache of answers. Each getter returns [`CodecError::Needs`] if the answer is not there yet.
#[derive(Default)]
pub(super) struct AnswerCache {
    lasting: HashMap<RegistryNeed, RegistryAnswer>,
    /// The ids that the source registry lacks. They are kept apart because the caller clears them from time to time.
    unknown_ids: HashMap<RegistryNeed, RegistryAnswer>,
}

impl AnswerCache {
    pub fn learn(&mut self, Resolution { need, answer }: Resolution) {
        self.unknown_ids.remove(&need);
        let answers =
            if matches!(answer, RegistryAnswer::UnknownId(_)) { &mut self.unknown_ids } else { &mut self.lasting };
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

    /// The schema id of the record's key or value, if the source registry is known to lack it.
    pub fn unknown_id(&self, topic: &str, part: Part, record: &Record<'_>) -> Option<SchemaId> {
        if self.unknown_ids.is_empty() {
            return None;
        }
        let id = Frame::read(part, record.part(part)?, record.headers()).ok()?.id;
        self.unknown_ids.contains_key(&RegistryNeed::new(topic, RegistryQuestion::Schema { part, id })).then_some(id)
    }

    pub fn chain(&self, topic: &str) -> Result<&Chain, CodecError> {
        let need = RegistryNeed::new(topic, RegistryQuestion::Chain);
        match self.lasting.get(&need) {
            Some(RegistryAnswer::Chain(bound)) => Ok(&bound.chain),
            _ => Err(CodecError::Needs(need)),
        }
    }

    /// Forgets the topic's chain if a schema was missing for it. Returns whether it did.
    pub fn forget_incomplete_chain(&mut self, topic: &str) -> bool {
        let need = RegistryNeed::new(topic, RegistryQuestion::Chain);
        let is_incomplete = matches!(self.lasting.get(&need), Some(RegistryAnswer::Chain(bound)) if !bound.is_complete);
        is_incomplete && self.lasting.remove(&need).is_some()
    }

    pub fn encoding(&self, topic: &str, part: Part) -> Result<Encoding, CodecError> {
        let need = RegistryNeed::new(topic, RegistryQuestion::Encoding(part));
        match self.lasting.get(&need) {
            Some(RegistryAnswer::Encoding(encoding)) => Ok(*encoding),
            _ => Err(CodecError::Needs(need)),
        }
    }

    pub fn schema(&self, topic: &str, part: Part, id: SchemaId) -> Result<&WriterSchema, CodecError> {
        let need = RegistryNeed::new(topic, RegistryQuestion::Schema { part, id });
        match self.lasting.get(&need).or_else(|| self.unknown_ids.get(&need)) {
            Some(RegistryAnswer::Schema(writer)) => Ok(writer),
            Some(RegistryAnswer::UnknownId(reason)) => Err(CodecError::bad_record(part, reason)),
            _ => Err(CodecError::Needs(need)),
        }
    }

    pub fn copied_id(&self, topic: &str, routed: &str, part: Part, id: SchemaId) -> Result<CopiedId, CodecError> {
        let need = RegistryNeed::new(topic, RegistryQuestion::CopiedId { part, id, routed: routed.into() });
        match self.lasting.get(&need) {
            Some(RegistryAnswer::CopiedId(decision)) => Ok(*decision),
            _ => Err(CodecError::Needs(need)),
        }
    }

    pub fn route(&self, topic: &str, question: &Arc<RouteQuestion>) -> Result<&[Option<TargetSchema>; 2], CodecError> {
        let need = RegistryNeed::new(topic, RegistryQuestion::Route(question.clone()));
        match self.lasting.get(&need) {
            Some(RegistryAnswer::Route(schemas)) => Ok(schemas),
            _ => Err(CodecError::Needs(need)),
        }
    }
}
