//! A schema as a registry stores it, and the ways to compare two of them.

use std::collections::BTreeSet;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Json, is_same_value};
use reschema_transform::internal::FindingKind;
use reschema_transform::{Finding, Input};
use serde_json::Value;

use crate::SchemaText;
use crate::protobuf::{Messages, all_tokens};
use crate::registry::is_alike;

/// A schema as a registry stores it, with the result of parsing it.
#[derive(Debug)]
pub struct StoredSchema {
    /// The schema as the registry returned it.
    pub text: SchemaText,
    /// The Avro schema, or why there is none.
    pub parsed: Result<Schema, Finding>,
    /// The texts that a Protobuf or JSON Schema refers to, sorted.
    pub imports: Vec<ImportedText>,
    /// The subject under which the registry found the schema, if its reply named one.
    pub(crate) subject: Option<String>,
}

/// A Protobuf or JSON Schema text that another refers to, directly or not. Avro has its references inlined.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImportedText {
    /// The name that it is referred to by.
    pub name: String,
    /// The text, or `None` if the registry lacks it.
    pub text: Option<String>,
}

/// A key that is equal for the same schema, in whichever registry. It leaves out the version numbers in references, as
/// those differ between registries.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SchemaIdentity {
    pub schema: String,
    imports: Vec<ImportedText>,
    metadata: Option<String>,
    rules: Vec<Value>,
}

/// What two versions can differ in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aspect {
    /// The schema, or one that it refers to.
    Schema,
    /// Its tags and properties.
    Metadata,
    /// Its rules.
    Rules,
    /// The subjects that it takes types from. The types themselves are the same.
    References,
}

impl SchemaIdentity {
    /// `schema` is the result of parsing `text`, if that is Avro.
    pub fn new(schema: Option<&Schema>, text: &SchemaText, imports: &[ImportedText]) -> Self {
        Self {
            schema: schema.map_or_else(|| format!("{}{}", text.schema_type, text.text), Schema::to_string),
            imports: imports.to_vec(),
            metadata: text.clone().unnumbered().metadata,
            rules: text.rules(),
        }
    }
}

impl StoredSchema {
    /// An Avro schema that is in no registry.
    pub(crate) fn of_schema(schema: &Schema) -> Self {
        Self {
            text: SchemaText::new(schema.to_string()),
            parsed: Ok(schema.clone()),
            imports: Vec::new(),
            subject: None,
        }
    }

    /// How a plan reads records with this schema. Protobuf, JSON Schema and encrypted payloads are only copied.
    pub fn input(&self) -> Result<Input, Finding> {
        if self.text.is_avro() && !self.text.is_payload_encrypted() {
            self.parsed.clone().map(Input::Avro)
        } else {
            Ok(Input::Bytes)
        }
    }

    /// The messages of a Protobuf schema.
    pub fn messages(&self) -> Option<Messages> {
        self.text.messages()
    }

    /// Whether a consumer decodes the same values with this schema as with `original`. If the chain has changed
    /// `original`, this schema is compared with `rewritten` instead.
    pub fn decodes_like(&self, original: &Self, rewritten: Option<&Schema>) -> bool {
        if self.text.schema_type != original.text.schema_type {
            return false;
        }
        if self.text.is_avro() {
            let theirs = rewritten.or(original.parsed.as_ref().ok());
            return self.parsed.as_ref().is_ok_and(|mine| theirs.is_some_and(|theirs| mine.decodes_like(theirs)));
        }
        // A registry may leave out references to schemas that it has built in, such as Protobuf's well-known types.
        let agrees = |theirs: &ImportedText| {
            let namesakes = self.imports.iter().filter(|mine| mine.name == theirs.name);
            let mut pairs = namesakes.filter_map(|mine| mine.text.as_ref().zip(theirs.text.as_ref())).peekable();
            pairs.peek().is_none() || pairs.any(|(mine, theirs)| self.is_text_alike(mine, theirs))
        };
        self.is_text_alike(&self.text.text, &original.text.text) && original.imports.iter().all(agrees)
    }

    /// The first aspect in which the two schemas differ. A registry may reformat a schema, and that is no difference.
    pub fn difference(&self, other: &Self) -> Option<Aspect> {
        let is_same_import = |(mine, theirs): (&ImportedText, &ImportedText)| {
            mine.name == theirs.name
                && mine.text.as_ref().zip(theirs.text.as_ref()).map_or(mine == theirs, |(a, b)| self.is_same_text(a, b))
        };
        let is_same_schema = match (&self.parsed, &other.parsed) {
            (Ok(mine), Ok(theirs)) => mine.equals_in_java(theirs),
            (Err(_), Err(_)) => {
                self.text.schema_type == other.text.schema_type
                    && self.is_same_text(&self.text.text, &other.text.text)
                    && self.imports.len() == other.imports.len()
                    && self.imports.iter().zip(&other.imports).all(is_same_import)
            }
            _ => false,
        };
        let referred = |stored: &Self| -> BTreeSet<_> {
            stored.text.references.iter().map(|reference| (reference.name.clone(), reference.subject.clone())).collect()
        };
        if !is_same_schema {
            Some(Aspect::Schema)
        } else if !self.text.keeps_metadata_in(&other.text) || !other.text.keeps_metadata_in(&self.text) {
            Some(Aspect::Metadata)
        } else if !is_alike(&self.text.rules().into(), &other.text.rules().into()) {
            Some(Aspect::Rules)
        } else {
            (referred(self) != referred(other)).then_some(Aspect::References)
        }
    }

    /// Whether two texts are equal apart from white space and comments.
    fn is_same_text(&self, a: &str, b: &str) -> bool {
        if self.text.is_protobuf() {
            return all_tokens(a) == all_tokens(b);
        }
        a == b || Json::parse(a).zip(Json::parse(b)).is_some_and(|(a, b)| is_same_value(&a, &b))
    }

    /// Whether two Protobuf or JSON Schema texts, of this schema's type, decode records alike.
    fn is_text_alike(&self, a: &str, b: &str) -> bool {
        if a == b {
            return true;
        }
        if self.text.is_protobuf() {
            return Messages::parse(a).zip(Messages::parse(b)).is_some_and(|(a, b)| a.decodes_like(&b));
        }
        serde_json::from_str(a).ok().zip(serde_json::from_str(b).ok()).is_some_and(|(a, b)| is_alike(&a, &b))
    }

    /// Replaces a transform's complaint that it cannot read the records with the underlying cause, if this schema is
    /// that cause.
    pub(crate) fn explain(&self, finding: Finding) -> Finding {
        match &self.parsed {
            _ if !finding.is(FindingKind::WrongFormat) => finding,
            Err(cause) => cause.clone(),
            Ok(_) if self.text.is_payload_encrypted() => Finding::of_kind(
                FindingKind::WrongFormat,
                "an ENCRYPT_PAYLOAD rule encrypts the records, so no transform can read their fields",
                "exclude the topic from the transform with a TopicNameMatches predicate",
            ),
            Ok(_) => finding,
        }
    }

    pub(crate) fn identity(&self) -> SchemaIdentity {
        SchemaIdentity::new(self.parsed.as_ref().ok(), &self.text, &self.imports)
    }
}
