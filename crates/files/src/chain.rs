//! Applies a job's transforms to data from a file. The file stands for either the keys or the values of one topic,
//! and its records have no headers.

use reschema_schema_model::Schema;
use reschema_transform::internal::{Exploration, Usage};
use reschema_transform::{Chain, ConfigError, Finding, Format, Input, Outcome, Part, Plan};

/// Those of a job's transforms that apply to the keys, or to the values, of one topic.
pub struct FileChain<'a> {
    chain: Chain,
    topic: &'a str,
    part: Part,
}

/// What a schema becomes.
pub struct RewrittenSchema {
    /// `None` if the transforms drop every record or make it null, or if the output has no Avro schema.
    pub outcome: Option<Outcome>,
    /// Whether some keys or values become null.
    pub makes_nulls: bool,
    /// Which options of the transforms have matched something, for [`FileChain::check_unmatched`].
    pub usage: Usage,
}

/// Why a chain cannot be applied.
#[derive(Debug)]
pub enum ChainError {
    /// The configuration is wrong, whatever the schema is.
    Config(ConfigError),
    /// The transforms cannot rewrite this schema.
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
            let why = "a transform builds the key from the value, but a key's schema or file comes without a value; \
                       remove that transform, or leave out the keys (--key, or the file of a `-key` subject)";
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

    /// Whether the job has a `Conform` transform, which can turn JSON into Avro.
    pub fn may_conform(&self) -> bool {
        self.chain.conforms(self.part)
    }

    /// Rewrites an Avro schema and logs the warnings. The job's output format is ignored, so the result is an Avro
    /// schema even if the job writes JSON.
    pub fn rewrite_schema(&self, schema: &Schema) -> Result<RewrittenSchema, ChainError> {
        let chain = Self { chain: self.chain.without_output_formats(), ..*self };
        chain.check_format(Format::Avro)?;
        chain.rewrite(Input::Avro(schema.clone()))
    }

    /// Like [`rewrite_schema`](Self::rewrite_schema), but for any input and with the job's output format. There is no
    /// outcome if that format is JSON.
    pub fn rewrite(&self, input: Input) -> Result<RewrittenSchema, ChainError> {
        let Exploration { outcomes, usage } = self.plan(input).explore(&Part::BOTH, None);
        let outcomes = outcomes.map_err(ChainError::Schema)?;
        let (mut present, null): (Vec<_>, Vec<_>) =
            outcomes.into_iter().partition(|outcome| outcome.origin(self.part).is_some());
        present.dedup_by_key(|outcome| outcome.schema(self.part).cloned());
        if present.len() > 1 {
            let message = "the transforms give different records different schemas, but a file can have only one";
            let remedy = "remove the predicate that makes a transform apply to only some of the records";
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

    /// Logs the options that have matched nothing. A mask that matches nothing is an error, as it would hide no data.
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
            let why = "a file can be written only as Avro or JSON; choose avro, json or json-envelope";
            return Err(ConfigError::new(format!("target.{}.format", self.part), why));
        }
        let [key, value] = Part::BOTH.map(|part| (part == self.part).then_some(format));
        self.chain.check_formats(key, value)
    }

    /// Plans the rewrite of `input`. The half of the record that the file does not hold counts as plain bytes.
    pub fn plan(&self, input: Input) -> Plan {
        let [key, value] = Part::BOTH.map(|part| if part == self.part { input.clone() } else { Input::Bytes });
        self.chain.plan(self.topic, key, value)
    }
}
