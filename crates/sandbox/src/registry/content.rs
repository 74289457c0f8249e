//! A schema as it is posted and as it is stored, and the rules for when two schemas count as the same.

use md5::{Digest, Md5};
use reschema_schema_model::graph::Body;
use reschema_schema_model::{FlawKind, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{ApiError, Result};

/// The property in which Confluent notes a version's number, if the client posted one.
pub(super) const VERSION_PROPERTY: &str = "confluent:version";

/// The body of a request that posts a schema.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PostedSchema {
    pub schema: String,
    pub schema_type: Option<String>,
    pub references: Vec<Reference>,
    pub metadata: Option<Value>,
    pub rule_set: Option<Value>,
    pub id: Option<i32>,
    pub version: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

#[derive(Clone)]
pub(super) struct RegisteredSchema {
    pub posted: PostedSchema,
    /// `None` for Protobuf and JSON Schema, which are kept as text and never checked.
    pub avro: Option<Schema>,
}

impl RegisteredSchema {
    pub fn new(posted: PostedSchema, references: &[Schema]) -> Result<Self> {
        let avro = match posted.schema_type.as_deref() {
            None | Some("AVRO") => Some(Schema::parse_with(&posted.schema, references).map_err(invalid)?),
            Some("PROTOBUF" | "JSON") => None,
            Some(other) => return Err(invalid(format!("the type {other} is unknown"))),
        };
        Ok(Self { posted, avro })
    }

    /// A hash of the schema with its references, metadata and rules. Schemas with the same hash share an id.
    pub fn guid(&self) -> Uuid {
        let PostedSchema { references, metadata, rule_set, .. } = &self.posted;
        let mut attached = json!([metadata, rule_set]);
        attached.sort_all_objects();
        let is_bare = references.is_empty() && metadata.is_none() && rule_set.is_none();
        let mut text = self.printed();
        if !is_bare {
            text += &format!("{references:?}{attached}");
        }
        Uuid::from_bytes(Md5::digest(text).into())
    }

    /// Whether a subject treats this schema as its existing version `held`. The order of attributes and aliases does
    /// not matter there, nor whether references are inlined.
    pub fn is_equivalent(&self, held: &Self) -> bool {
        let mine = &self.posted;
        let theirs = &held.posted;
        let unordered = |schema: &Self| {
            let text = schema.printed();
            serde_json::from_str(&text).map(sort_aliases).unwrap_or_else(|_| json!(text))
        };
        (mine.references.is_empty() || mine.references == theirs.references)
            && (mine.metadata == theirs.metadata || mine.metadata == held.unnumbered_metadata())
            && mine.rule_set == theirs.rule_set
            && unordered(self) == unordered(held)
    }

    /// Refuses an invalid schema. Without `strictly`, as in IMPORT mode, namespaces, defaults and non-ASCII letters are
    /// not checked.
    pub fn validate(&self, strictly: bool) -> Result<()> {
        let Some(schema) = &self.avro else { return Ok(()) };
        let graph = schema.graph();
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_numeric()) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        let has_legal_members = graph.reachable().into_iter().all(|(id, _)| {
            let symbols = if let Body::Enum { symbols } = &graph[id].body { &symbols[..] } else { &[] };
            is_name(graph[id].name.simple())
                && graph.fields(id).iter().map(|field| &field.name).chain(symbols).all(|name| is_name(name))
        });
        let counts =
            |kind| strictly || kind == FlawKind::Malformed || kind == FlawKind::IllegalName && !has_legal_members;
        schema
            .flaws()
            .iter()
            .find(|flaw| flaw.is_refused_by_registry() && counts(flaw.kind()))
            .map_or(Ok(()), |flaw| Err(invalid(flaw)))
    }

    pub fn property(&self, name: &str) -> Option<&Value> {
        self.posted.metadata.as_ref()?["properties"].get(name)
    }

    pub fn reply(&self) -> Value {
        let PostedSchema { schema, schema_type, references, metadata, rule_set, .. } = &self.posted;
        let schema_type = schema_type.as_deref().unwrap_or("AVRO");
        let mut reply = json!({ "guid": self.guid().to_string(), "schemaType": schema_type, "schema": schema });
        if !references.is_empty() {
            reply["references"] = json!(references);
        }
        if let Some(metadata) = metadata {
            reply["metadata"] = metadata.clone();
        }
        if let Some(rule_set) = rule_set {
            reply["ruleSet"] = rule_set.clone();
        }
        reply
    }

    fn unnumbered_metadata(&self) -> Option<Value> {
        let mut metadata = self.posted.metadata.clone()?;
        if let Some(properties) = metadata["properties"].as_object_mut() {
            properties.remove(VERSION_PROPERTY);
        }
        Some(metadata).filter(|metadata| *metadata != json!({ "properties": {} }))
    }

    /// The schema's text in a form that does not depend on how it was laid out. Other formats than Avro stay as they
    /// were posted.
    fn printed(&self) -> String {
        self.avro.as_ref().map_or_else(|| self.posted.schema.clone(), Schema::to_string)
    }
}

fn sort_aliases(mut schema: Value) -> Value {
    if let Some(Value::Array(aliases)) = schema.get_mut("aliases") {
        aliases.sort_by_key(Value::to_string);
    }
    schema
}

pub(super) fn invalid(why: impl ToString) -> ApiError {
    ApiError::new(42201, format!("Invalid schema: {}", why.to_string()))
}
