//! Parses a registry's schemas, and fetches what they refer to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::scope::SubjectVersion;
use crate::references::parse_with_references;
use crate::registry::LONG_HISTORY;
use crate::stored::{ImportedText, StoredSchema};
use crate::{Reference, Registry, RegistryError, SchemaText};

/// Parses schemas, and fetches each referenced version only once. Use it for one history and then drop it, as a version
/// may be replaced later.
pub(super) struct StoredSchemaParser<'a> {
    registry: &'a Registry,
    /// The versions fetched so far; `None` for one that the registry lacks.
    fetched: HashMap<SubjectVersion, Option<SchemaText>>,
}

impl<'a> StoredSchemaParser<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        Self { registry, fetched: HashMap::new() }
    }

    /// Reads in bulk each subject of which many versions are referenced.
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

    pub fn parse(&mut self, text: SchemaText) -> Result<StoredSchema, RegistryError> {
        let limits = self.registry.limits();
        let parsed = parse_with_references(&text, limits, |reference| self.fetch(reference))?;
        Ok(StoredSchema { parsed, imports: self.imports(&text)?, text, subject: None })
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

    fn imports(&mut self, schema: &SchemaText) -> Result<Vec<ImportedText>, RegistryError> {
        let mut pending = if schema.is_avro() { Vec::new() } else { schema.references.clone() };
        let mut seen = HashSet::new();
        let mut imports = BTreeSet::new();
        while let Some(reference) = pending.pop() {
            if seen.insert(reference.clone()) {
                let found = self.fetch(&reference)?;
                pending.extend(found.iter().flat_map(|schema| schema.references.clone()));
                imports.insert(ImportedText { name: reference.name, text: found.map(|schema| schema.text) });
            }
        }
        Ok(imports.into_iter().collect())
    }
}
