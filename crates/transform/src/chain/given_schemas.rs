//! The schemas that `Conform` steps name. This crate reads no file and calls no registry, so its caller fetches them.

use std::sync::Arc;

use reschema_schema_model::Schema;

use super::Chain;
use crate::config::ConfigError;
use crate::transforms::conform::{Conform, SchemaSource};
use crate::{Finding, Format, Part};

#[doc(hidden)]
impl Chain {
    /// The schemas that the chain has not been given yet.
    pub fn schema_sources(&self) -> Vec<SchemaSource> {
        self.conform_steps().filter_map(Conform::source).collect()
    }

    /// The alias of a `Conform` step, if there is one.
    pub fn first_conform(&self) -> Option<&str> {
        self.conform_steps().next().map(Conform::alias)
    }

    /// Whether a `Conform` step may give its schema to a key or value that is made from this part of the input.
    pub fn conforms(&self, origin: Part) -> bool {
        let reads_origin = |part| part == origin || part == Part::Key && self.replaces_key();
        self.conform_steps().any(|conform| reads_origin(conform.part))
    }

    /// Whether a key or value that is made from this part of the input may be written as Avro, although the part is not
    /// read as Avro.
    pub fn may_make_avro(&self, origin: Part) -> bool {
        let is_asked = |part| self.asked_format(part) == Some(Format::Avro);
        let is_conformed =
            self.conforms(origin) && self.output_format(origin).is_none_or(|format| format == Format::Avro);
        let has_conformed_key = origin == Part::Value
            && self.replaces_key()
            && self.conforms(origin)
            && self.asked_format(Part::Key).is_none();
        is_conformed
            || has_conformed_key
            || is_asked(origin)
            || origin == Part::Value && self.replaces_key() && is_asked(Part::Key)
    }

    /// The same chain, with the schema of one step. It fails if the step's options do not fit that schema.
    pub fn with_schema(&self, alias: &str, schema: &Schema) -> Result<Self, ConfigError> {
        self.replace_conform(alias, |conform| conform.with_schema(schema))
    }

    /// The same chain, in which one step refuses every record that it applies to, because its schema cannot be loaded.
    pub fn without_schema(&self, alias: &str, why: &Finding) -> Self {
        self.replace_conform(alias, |conform| Ok(conform.without_schema(why))).unwrap_or_else(|_| self.clone())
    }

    fn conform_steps(&self) -> impl Iterator<Item = &Conform> {
        self.steps.iter().filter_map(|step| step.transform.as_conform())
    }

    fn replace_conform(
        &self,
        alias: &str,
        change: impl Fn(&Conform) -> Result<Conform, ConfigError>,
    ) -> Result<Self, ConfigError> {
        let mut steps = self.steps.to_vec();
        for step in steps.iter_mut().filter(|step| step.alias == alias) {
            if let Some(conform) = step.transform.as_conform() {
                step.transform = Arc::new(change(conform)?);
            }
        }
        Ok(Self { steps: steps.into(), ..self.clone() })
    }
}
