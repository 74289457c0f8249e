//! Whether a consumer of the target gets what it should, and if not, what it gets instead.

use std::rc::Rc;

use reschema_schema_model::Schema;
use reschema_wire::internal::{ALLOW_KEY, ENCRYPTION_BREAKS, ENCRYPTION_DIFFERS};
use reschema_wire::{Frame, SchemaId};

use super::deserializer::{Datum, Deserializer, WriterSchema};
use crate::Job;

pub(super) struct Sides<'a> {
    pub job: &'a Job,
    pub source: &'a Deserializer<'a>,
    pub target: &'a Deserializer<'a>,
}

impl Sides<'_> {
    /// Gives back what a consumer of the target has `found` for `id`, if that is the right schema for a datum that
    /// was written with `original`. `rewritten` is what the chain makes of that schema, if it looks inside.
    pub fn compare_schemas(
        &self,
        original: &WriterSchema,
        rewritten: Option<&Schema>,
        id: SchemaId,
        found: Option<Rc<WriterSchema>>,
    ) -> Result<Rc<WriterSchema>, String> {
        let found = found.ok_or_else(|| unreadable(format!("there is no schema {id}")))?;
        let (old, new) = (&original.stored, &found.stored);
        let expected = rewritten.or(old.parsed.as_ref().ok());
        if !new.decodes_like(old, rewritten) {
            let name =
                |schema: Option<&Schema>| schema.and_then(Schema::name).map_or(String::new(), |it| format!(" ({it})"));
            return Err(format!(
                "a consumer of the target reads it with schema {id}{}, which is not the expected one{}",
                name(new.parsed.as_ref().ok()),
                name(expected)
            ));
        }
        let allows = |code| self.job.options.allows(code);
        let refuse = |code: &str, why: &str| Err(format!("{why}. If that is meant, set {ALLOW_KEY}={code}"));
        if !new.text.encrypts_like(&old.text) && !allows(ENCRYPTION_DIFFERS) {
            return refuse(
                ENCRYPTION_DIFFERS,
                "its schema has other rules of encryption in the target than in the source",
            );
        }
        let keeps_data_keys =
            self.source.registry.is_same_subject(&original.subject, &self.target.registry, &found.subject);
        if old.text.is_encrypted() && !keeps_data_keys && !allows(ENCRYPTION_BREAKS) {
            return refuse(ENCRYPTION_BREAKS, "it is encrypted with data keys that belong to the source's subject");
        }
        Ok(found)
    }
}

pub(super) fn compare_datums(schema: &WriterSchema, frame: &Frame<'_>, expected: &Datum<'_>) -> Result<(), String> {
    let found = schema.decode(frame).map_err(unreadable)?;
    match (found.message, expected.message) {
        _ if found == *expected => Ok(()),
        (Some(new), Some(old)) if new != old => {
            Err(format!("a consumer of the target reads it as the message {new}, and one of the source as {old}"))
        }
        _ => Err("a consumer of the target does not get the value that the chain makes of the source's".into()),
    }
}

pub(super) fn unreadable(why: impl std::fmt::Display) -> String {
    format!("it cannot be read with the target registry: {why}")
}
