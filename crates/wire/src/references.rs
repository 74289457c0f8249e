//! Parses an Avro schema together with those that it refers to, wherever they are fetched from.

use std::collections::HashMap;

use reschema_schema_model::Schema;
use reschema_schema_model::limits::Limits;
use reschema_transform::Finding;

use crate::{Reference, SchemaText};

pub(crate) const MAX_REFERENCE_DEPTH: usize = 64;

/// Parses `text` with the schemas that it refers to. `fetch` returns `None` for a version that the registry lacks. The
/// outer error is one that `fetch` returned, and the inner one says why the schema cannot be read.
pub fn parse_with_references<E>(
    text: &SchemaText,
    limits: &Limits,
    mut fetch: impl FnMut(&Reference) -> Result<Option<SchemaText>, E>,
) -> Result<Result<Schema, Finding>, E> {
    ReferenceResolver { limits, fetch: &mut fetch, resolved: HashMap::new() }.parse(text, MAX_REFERENCE_DEPTH)
}

struct ReferenceResolver<'a, E> {
    limits: &'a Limits,
    fetch: &'a mut dyn FnMut(&Reference) -> Result<Option<SchemaText>, E>,
    /// The references met so far, so that a shared one is parsed once.
    resolved: HashMap<Reference, Result<Schema, Finding>>,
}

impl<E> ReferenceResolver<'_, E> {
    fn parse(&mut self, text: &SchemaText, depth_left: usize) -> Result<Result<Schema, Finding>, E> {
        if !text.is_avro() {
            let message = format!("the schema is of type {}, and only Avro can be rewritten", text.schema_type);
            let remedy = "exclude the topic from the transform with a TopicNameMatches predicate, so that its records \
                          are copied unchanged";
            return Ok(Err(Finding::error("not-avro", message, remedy)));
        }
        let mut references = Vec::new();
        for reference in &text.references {
            match self.resolve(reference, depth_left)? {
                Ok(schema) => references.push(schema),
                failure => return Ok(failure),
            }
        }
        Ok(Schema::parse_limited(&text.text, &references, self.limits)
            .map_err(|error| unreadable(format!("the schema cannot be read: {error}"))))
    }

    fn resolve(&mut self, reference: &Reference, depth_left: usize) -> Result<Result<Schema, Finding>, E> {
        if let Some(known) = self.resolved.get(reference) {
            return Ok(known.clone());
        }
        let Reference { subject, version, .. } = reference;
        let schema = match (depth_left.checked_sub(1), (self.fetch)(reference)?) {
            (Some(depth_left), Some(found)) => self.parse(&found, depth_left)?,
            (None, _) => Err(unreadable(format!("references nest deeper than the limit of {MAX_REFERENCE_DEPTH}"))),
            (_, None) => Err(unreadable(format!(
                "the schema refers to version {version} of {subject}, which the registry lacks"
            ))),
        };
        self.resolved.insert(reference.clone(), schema.clone());
        Ok(schema)
    }
}

fn unreadable(message: String) -> Finding {
    Finding::error("unreadable-schema", message, "correct or delete that version, or leave the topic out of the job")
}
