//! Checks keys and values that are copied as bytes for something that looks like a schema id. Such an id is the source
//! registry's, and may stand for any schema in the target registry.

use foldhash::HashSet;
use reschema_transform::{Part, Record};

use super::answers::AnswerCache;
use super::error::CodecError;
use super::need::CopiedId;
use crate::{Frame, SchemaId};

/// Checks the copied keys, or the copied values, of one topic.
#[derive(Default)]
pub(super) struct IdGuard {
    /// The ids that may be copied.
    harmless: HashSet<SchemaId>,
    /// Whether the registrar has said that no further id needs to be checked.
    is_off: bool,
}

impl IdGuard {
    /// Checks a key or value that goes to the topic `routed` without getting a new id.
    #[inline]
    pub fn check(
        &mut self,
        answers: &AnswerCache,
        topic: &str,
        routed: &str,
        part: Part,
        record: &Record<'_>,
    ) -> Result<(), CodecError> {
        if self.is_off {
            return Ok(());
        }
        let Some(payload) = record.part(part) else { return Ok(()) };
        let Ok(Frame { id, .. }) = Frame::read(part, payload, record.headers()) else { return Ok(()) };
        if matches!(id, SchemaId::Id(..=0)) || self.harmless.contains(&id) {
            return Ok(());
        }
        match answers.copied_id(topic, routed, part, id)? {
            CopiedId::Harmless => {
                self.harmless.insert(id);
            }
            CopiedId::StopAsking => self.is_off = true,
        }
        Ok(())
    }
}
