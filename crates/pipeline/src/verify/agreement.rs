//! Checks that consumers get the schemas and the data that they should, and says what they get instead.

use std::rc::Rc;

use reschema_schema_model::Schema;
use reschema_wire::internal::{ALLOW_KEY, ENCRYPTION_BREAKS, ENCRYPTION_DIFFERS, StoredSchema};
use reschema_wire::{Frame, SchemaId};
use serde::de::IgnoredAny;

use crate::Job;
use crate::deserializer::{Deserializer, Payload, WriterSchema};

pub(super) struct SchemaComparer<'a> {
    pub job: &'a Job,
    pub source: &'a Deserializer<'a>,
    pub target: &'a Deserializer<'a>,
}

impl SchemaComparer<'_> {
    /// Checks the schema that a consumer of the target has `found` for `id`, and returns it if it is the right one.
    ///
    /// `original` is the schema of the source's key or value, and is `None` for JSON. `rewritten` is what the
    /// transforms make of that schema, and is `None` if they leave the data alone.
    pub fn compare_schemas(
        &self,
        original: Option<&WriterSchema>,
        rewritten: Option<&Schema>,
        id: SchemaId,
        found: Option<Rc<WriterSchema>>,
    ) -> Result<Rc<WriterSchema>, String> {
        let found = found.ok_or_else(|| unreadable(format!("there is no schema with id {id}")))?;
        let new = &found.stored;
        let expected = rewritten.or(original.and_then(|original| original.stored.parsed.as_ref().ok()));
        let is_expected = match original {
            Some(original) => new.decodes_like(&original.stored, rewritten),
            None => new.parsed.as_ref().ok().zip(expected).is_some_and(|(new, expected)| new.decodes_like(expected)),
        };
        if !is_expected {
            return Err(format!(
                "a consumer of the target reads it with schema {id}{}, which is not the expected one{}",
                name(new.parsed.as_ref().ok()),
                name(expected)
            ));
        }
        let Some(original @ WriterSchema { stored: old, .. }) = original else { return Ok(found) };
        let allows = |code| self.job.options.allows(code);
        let refuse = |code: &str, why: &str| Err(format!("{why}. If that is intended, set {ALLOW_KEY}={code}"));
        if !new.text.encrypts_like(&old.text) && !allows(ENCRYPTION_DIFFERS) {
            return refuse(
                ENCRYPTION_DIFFERS,
                "its schema has different encryption rules in the target than in the source",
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

/// Checks that the job reads an id of the source with the same schema that a consumer gets for it.
pub(super) fn compare_sources(
    id: SchemaId,
    consumers: Option<&StoredSchema>,
    jobs: Option<&StoredSchema>,
) -> Result<(), String> {
    let describe = |stored: Option<&StoredSchema>| {
        stored.map_or("no schema".to_owned(), |stored| format!("a schema{}", name(stored.parsed.as_ref().ok())))
    };
    // Defaults and aliases count too, as the transforms may use them.
    let is_same = |a: &StoredSchema, b: &StoredSchema| a.parsed.as_ref().ok() == b.parsed.as_ref().ok();
    match (consumers, jobs) {
        (None, None) => Ok(()),
        (Some(a), Some(b)) if is_same(a, b) && (a.text.is_avro() || a.decodes_like(b, None)) => Ok(()),
        _ => Err(format!(
            "a consumer of the source gets {} for its id {id}, and the job has taken that id for {}",
            describe(consumers),
            describe(jobs)
        )),
    }
}

/// Decodes a copy. `original` is what the copy must equal, and is `None` if the transforms rewrote it.
pub(super) fn compare_payloads(
    schema: &WriterSchema,
    frame: &Frame<'_>,
    original: Option<Payload<'_>>,
) -> Result<(), String> {
    let found = schema.decode(frame).map_err(unreadable)?;
    let Some(original) = original.filter(|original| *original != found) else { return Ok(()) };
    match (found.message, original.message) {
        (Some(new), Some(old)) if new != old => Err(format!(
            "a consumer of the target reads it as the message {new}, but a consumer of the source reads it as {old}"
        )),
        _ => Err("a consumer of the target gets different data than a consumer of the source".into()),
    }
}

/// Checks that a copy which was written as JSON is valid.
pub(super) fn check_json(copy: &[u8]) -> Result<(), String> {
    serde_json::from_slice(copy).map(|IgnoredAny| ()).map_err(|error| format!("it is not valid JSON: {error}"))
}

fn name(schema: Option<&Schema>) -> String {
    schema.and_then(Schema::name).map_or(String::new(), |name| format!(" ({name})"))
}

pub(super) fn unreadable(why: impl std::fmt::Display) -> String {
    format!("it cannot be read with the target registry: {why}")
}
