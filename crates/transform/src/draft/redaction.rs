//! The fields that a step masks or excludes, kept so that a rename in another version of the schema can be noticed.

use std::collections::HashSet;

/// What a step that masks or excludes fields has found in one schema.
#[derive(Clone, Debug, Default)]
pub struct Redaction {
    pub fields: Vec<RedactedField>,
    /// The names and aliases of the fields that the step has visited, indexed by their depth.
    pub(crate) passed: Vec<HashSet<String>>,
}

#[derive(Clone, Debug)]
pub struct RedactedField {
    /// The configuration key that names the field, and how it names it.
    pub option: String,
    pub path: String,
    /// How many records lie between the root and the field.
    pub depth: usize,
    /// Its name and aliases in this schema. There are none if the schema lacks it.
    pub names: Vec<String>,
}

impl Redaction {
    /// Whether some field at this depth has this name or alias.
    pub fn has(&self, depth: usize, name: &str) -> bool {
        self.passed.get(depth).is_some_and(|names| names.contains(name))
    }
}
