//! Parses a registry's schemas, and fetches what they refer to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use reschema_schema_model::Schema;
use reschema_transform::Finding;

use super::scope::SubjectVersion;
use crate::registry::LONG_HISTORY;
use crate::stored::{Import, Stored};
use crate::{Reference, Registry, RegistryError, SchemaText};

pub(super) const MAX_REFERENCE_DEPTH: usize = 64;

/// Fetches each referred version once. It is meant for one history, as a version may be replaced later.
pub(super) struct Parser<'a> {
    registry: &'a Registry,
    /// `None` for a version that the registry lacks.
    fetched: HashMap<SubjectVersion, Option<SchemaText>>,
}

/// The references met while one schema is parsed, so that a shared one is parsed once.
type Resolved = HashMap<SubjectVersion, Result<Schema, Finding>>;

impl<'a> Parser<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        Self { registry, fetched: HashMap::new() }
    }

    /// Reads at once each subject of which many versions are referred to.
    pub fn prefetch<'r>(&mut self, references: impl Iterator<Item = &'r Reference>) -> Result<(), RegistryError> {
        let mut wanted = BTreeMap::<&str, HashSet<i32>>::new();
        for reference in references {
            wanted.entry(&reference.subject).or_default().insert(reference.version);
        }
        for (subject, numbers) in wanted {
            if numbers.len() < LONG_HISTORY {
                continue;
            }
            let list = self.registry.all_versions(subject)?;
            for (number, version) in self.registry.read_at_once(subject, &list) {
                self.fetched.insert(SubjectVersion::new(subject, number), Some(version.schema));
            }
        }
        Ok(())
    }

    pub fn parse(&mut self, text: SchemaText) -> Result<Stored, RegistryError> {
        let parsed = self.parse_within(&text, &mut Resolved::new(), MAX_REFERENCE_DEPTH)?;
        Ok(Stored { parsed, imports: self.imports(&text)?, text, subject: None })
    }

    fn fetch(&mut self, reference: &Reference) -> Result<Option<SchemaText>, RegistryError> {
        let key = SubjectVersion::new(&reference.subject, reference.version);
        if let Some(known) = self.fetched.get(&key) {
            return Ok(known.clone());
        }
        let text = self.registry.version_in_any_context(&key.subject, key.number)?.map(|version| version.schema);
        self.fetched.insert(key, text.clone());
        Ok(text)
    }

    fn imports(&mut self, schema: &SchemaText) -> Result<Vec<Import>, RegistryError> {
        let mut pending = if schema.is_avro() { Vec::new() } else { schema.references.clone() };
        let mut seen = HashSet::new();
        let mut imports = BTreeSet::new();
        while let Some(reference) = pending.pop() {
            if seen.insert(reference.clone()) {
                let found = self.fetch(&reference)?;
                pending.extend(found.iter().flat_map(|schema| schema.references.clone()));
                imports.insert(Import { name: reference.name, text: found.map(|schema| schema.text) });
            }
        }
        Ok(imports.into_iter().collect())
    }

    fn parse_within(
        &mut self,
        text: &SchemaText,
        resolved: &mut Resolved,
        room: usize,
    ) -> Result<Result<Schema, Finding>, RegistryError> {
        if !text.is_avro() {
            let message = format!("the schema is of type {}, and only Avro can be rewritten", text.schema_type);
            let remedy = "keep the topic out of the step with a TopicNameMatches predicate; it is then copied";
            return Ok(Err(Finding::error("not-avro", message, remedy)));
        }
        let mut references = Vec::new();
        for reference in &text.references {
            match self.resolve(reference, resolved, room)? {
                Ok(schema) => references.push(schema),
                failure => return Ok(failure),
            }
        }
        Ok(Schema::parse_limited(&text.text, &references, self.registry.limits())
            .map_err(|error| unreadable(format!("the schema cannot be read: {error}"))))
    }

    fn resolve(
        &mut self,
        reference: &Reference,
        resolved: &mut Resolved,
        room: usize,
    ) -> Result<Result<Schema, Finding>, RegistryError> {
        let key = SubjectVersion::new(&reference.subject, reference.version);
        if let Some(known) = resolved.get(&key) {
            return Ok(known.clone());
        }
        let Reference { subject, version, .. } = reference;
        let schema = match (room.checked_sub(1), self.fetch(reference)?) {
            (Some(room), Some(found)) => self.parse_within(&found, resolved, room)?,
            (None, _) => Err(unreadable(format!("references nest deeper than the limit of {MAX_REFERENCE_DEPTH}"))),
            (_, None) => Err(unreadable(format!(
                "the schema refers to version {version} of {subject}, which the registry lacks"
            ))),
        };
        resolved.insert(key, schema.clone());
        Ok(schema)
    }
}

fn unreadable(message: String) -> Finding {
    Finding::error("unreadable-schema", message, "correct or delete that version, or leave the topic out of the job")
}
