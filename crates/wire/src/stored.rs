//! A schema of a registry, and when two are the same.

use reschema_schema_model::Schema;
use reschema_transform::{Finding, Input};
use serde_json::Value;

use crate::SchemaText;
use crate::protobuf::Messages;
use crate::registry::is_alike;

/// A schema of a registry, and what came of parsing it.
#[derive(Debug)]
pub struct Stored {
    /// As the registry gave it.
    pub text: SchemaText,
    /// The Avro schema, or why there is none.
    pub parsed: Result<Schema, Finding>,
    /// The subject that the registry found it under, if it said.
    pub(crate) subject: Option<String>,
}

/// Equal for schemas that a registry takes for one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub schema: String,
    metadata: Option<String>,
    rules: Vec<Value>,
}

impl Identity {
    /// Avro has its references inlined. Of other types only the text is known.
    pub fn new(schema: Option<&Schema>, text: &SchemaText) -> Self {
        let spelled = || format!("{}{}{:?}", text.schema_type, text.text, text.references);
        let schema = schema.map_or_else(spelled, Schema::to_string);
        Self { schema, metadata: text.clone().unnumbered().metadata, rules: text.rules() }
    }
}

impl Stored {
    /// What a plan reads. The body of Protobuf or JSON Schema is only copied, and so is an encrypted one.
    pub fn input(&self) -> Result<Input, Finding> {
        if self.text.is_avro() && !self.text.is_payload_encrypted() {
            self.parsed.clone().map(Input::Avro)
        } else {
            Ok(Input::Bytes)
        }
    }

    /// The messages of a Protobuf schema.
    pub fn messages(&self) -> Option<Messages> {
        self.text.is_protobuf().then(|| Messages::parse(&self.text.text))?
    }

    /// Whether a reader gets the same values with this schema as with `text`, which is `schema` if it is Avro.
    pub fn decodes_like(&self, schema: Option<&Schema>, text: &SchemaText) -> bool {
        if self.text.schema_type != text.schema_type {
            return false;
        }
        if text.is_avro() {
            return self.parsed.as_ref().is_ok_and(|mine| schema.is_some_and(|theirs| mine.decodes_like(theirs)));
        }
        if self.text.text == text.text {
            return true;
        }
        if text.is_protobuf() {
            return self.messages().zip(Messages::parse(&text.text)).is_some_and(|(a, b)| a.decodes_like(&b));
        }
        let [mine, theirs] = [&self.text, text].map(|it| serde_json::from_str(&it.text).ok());
        mine.zip(theirs).is_some_and(|(a, b)| is_alike(&a, &b))
    }

    /// Puts the true cause in place of a step's complaint that it cannot look inside.
    pub(crate) fn explain(&self, finding: Finding) -> Finding {
        match &self.parsed {
            _ if finding.code() != "wrong-format" => finding,
            Err(cause) => cause.clone(),
            Ok(_) if self.text.is_payload_encrypted() => Finding::error(
                "wrong-format",
                "an ENCRYPT_PAYLOAD rule encrypts its records, so no step can look inside them",
                "keep the topic out of the step with a TopicNameMatches predicate",
            ),
            Ok(_) => finding,
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity::new(self.parsed.as_ref().ok(), &self.text)
    }
}
