//! A schema id that is copied as part of some bytes is the source's id, and may stand for any schema in the target.
//! So bytes that leave without a new id are watched.

use foldhash::HashSet;
use reschema_transform::{Part, Record};

use super::answers::Answers;
use super::error::CodecError;
use super::need::CopiedId;
use crate::{Frame, SchemaId};

/// Watches one part of one topic for schema ids in bytes that are copied.
#[derive(Default)]
pub(super) struct IdGuard {
    /// The ids that may be copied.
    harmless: HashSet<SchemaId>,
    /// Whether there is nothing more to look for.
    is_off: bool,
}

impl IdGuard {
    /// Looks at a part that goes to the topic `routed` without a new id.
    #[inline]
    pub fn check(
        &mut self,
        answers: &Answers,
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
