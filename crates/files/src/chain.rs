//! A chain for data that comes from a file: one part of the records of one topic, with no headers.

use reschema_schema_model::Schema;
use reschema_transform::internal::{Exploration, Usage};
use reschema_transform::{Chain, ConfigError, Finding, Format, Input, Outcome, Part, Plan};

/// The steps of a chain that bear on the keys, or on the values, of one topic.
pub struct FileChain<'a> {
    chain: Chain,
    topic: &'a str,
    part: Part,
}

/// What a schema becomes.
pub struct RewrittenSchema {
    /// `None` if no datum passes the chain.
    pub outcome: Option<Outcome>,
    /// Whether some datums become null.
    pub makes_nulls: bool,
    pub usage: Usage,
}

/// Why a chain cannot be applied.
#[derive(Debug)]
pub enum ChainError {
    /// It could not work on any schema.
    Config(ConfigError),
    /// It cannot work on this schema.
    Schema(Vec<Finding>),
}

impl From<ConfigError> for ChainError {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl<'a> FileChain<'a> {
    pub fn new(chain: &Chain, topic: &'a str, part: Part) -> Result<Self, ConfigError> {
        if part == Part::Key && chain.replaces_key() {
            let why = "the chain builds the key from the value, so --key has nothing to work on";
            return Err(ConfigError::new("transforms", why));
        }
        Ok(Self { chain: chain.for_part(part), topic, part })
    }

    pub fn part(&self) -> Part {
        self.part
    }

    /// Whether the job asks for JSON, whatever the input is.
    pub fn writes_json(&self) -> bool {
        self.chain.output_format(self.part).is_some_and(|format| format != Format::Avro)
    }

    pub fn writes_avro(&self) -> bool {
        self.chain.output_format(self.part) == Some(Format::Avro)
    }

    /// Whether JSON may leave the chain as Avro.
    pub fn may_conform(&self) -> bool {
        self.chain.conforms(self.part)
    }

    /// The one schema that the chain makes of `schema`, before any is written as JSON. Its warnings are logged.
    pub fn rewrite_schema(&self, schema: &Schema) -> Result<RewrittenSchema, ChainError> {
        let chain = Self { chain: self.chain.without_output_formats(), ..*self };
        chain.check_format(Format::Avro)?;
        chain.rewrite(Input::Avro(schema.clone()))
    }

    /// The same for any input, and for the format that is written. There is no outcome if that is JSON.
    pub fn rewrite(&self, input: Input) -> Result<RewrittenSchema, ChainError> {
        let Exploration { outcomes, usage } = self.plan(input).explore(&Part::BOTH, None);
        let outcomes = outcomes.map_err(ChainError::Schema)?;
        let (mut present, null): (Vec<_>, Vec<_>) =
            outcomes.into_iter().partition(|outcome| outcome.origin(self.part).is_some());
        present.dedup_by_key(|outcome| outcome.schema(self.part).cloned());
        if present.len() > 1 {
            let message = "the chain gives several schemas, depending on the data, and a file has room for one";
            let remedy = "remove the predicate that tells them apart";
            return Err(ChainError::Schema(vec![Finding::error("several-schemas", message, remedy)]));
        }
        for warning in present.iter().flat_map(Outcome::warnings) {
            tracing::warn!("{warning}");
        }
        Ok(RewrittenSchema {
            outcome: present.pop().filter(|outcome| outcome.schema(self.part).is_some()),
            makes_nulls: !null.is_empty(),
            usage,
        })
    }

    /// Logs the options that have matched nothing. For a mask that is an error.
    pub fn check_unmatched(&self, usage: &Usage) -> Result<(), ChainError> {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            self.chain.unmatched(usage, &[self.part]).into_iter().partition(Finding::is_error);
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        if errors.is_empty() { Ok(()) } else { Err(ChainError::Schema(errors)) }
    }

    /// Refuses a chain that cannot work on data of this format.
    pub fn check_format(&self, format: Format) -> Result<(), ConfigError> {
        if let Some(Format::Converter(converter)) = self.chain.output_format(self.part)
            && converter.is_single_value()
        {
            let why = "a file holds Avro or JSON; choose avro, json or json-envelope";
            return Err(ConfigError::new(format!("target.{}.format", self.part), why));
        }
        let [key, value] = Part::BOTH.map(|part| (part == self.part).then_some(format));
        self.chain.check_formats(key, value)
    }

    /// A plan for records whose other part is opaque.
    pub fn plan(&self, input: Input) -> Plan {
        let [key, value] = Part::BOTH.map(|part| if part == self.part { input.clone() } else { Input::Bytes });
        self.chain.plan(self.topic, key, value)
    }
}
