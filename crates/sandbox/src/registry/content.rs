//! A schema as it is posted and as it is kept, and when two are the same.

use md5::{Digest, Md5};
use reschema_schema_model::graph::Body;
use reschema_schema_model::{FlawKind, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Refusal, Result};

/// The property in which Confluent notes a version's number, if the client posted one.
pub(super) const NUMBERED: &str = "confluent:version";

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Posted {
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
pub(super) struct Content {
    pub posted: Posted,
    /// `None` for Protobuf and JSON Schema, which are kept as text and never checked.
    pub avro: Option<Schema>,
}

impl Content {
    pub fn new(posted: Posted, references: &[Schema]) -> Result<Self> {
        let avro = match posted.schema_type.as_deref() {
            None | Some("AVRO") => Some(Schema::parse_with(&posted.schema, references).map_err(invalid)?),
            Some("PROTOBUF" | "JSON") => None,
            Some(other) => return Err(invalid(format!("the type {other} is unknown"))),
        };
        Ok(Self { posted, avro })
    }

    /// Equal for contents that share an id.
    pub fn guid(&self) -> Uuid {
        let Posted { references, metadata, rule_set, .. } = &self.posted;
        let mut attached = json!([metadata, rule_set]);
        attached.sort_all_objects();
        let is_bare = references.is_empty() && metadata.is_none() && rule_set.is_none();
        let rest = (!is_bare).then(|| format!("{references:?}{attached}"));
        Uuid::from_bytes(Md5::digest(self.spelling() + &rest.unwrap_or_default()).into())
    }

    /// Whether a subject takes this for a version that it has: order and inlining do not count there.
    pub fn is_equivalent(&self, held: &Self) -> bool {
        let (mine, theirs) = (&self.posted, &held.posted);
        let unordered =
            |it: &Self| serde_json::from_str(&it.spelling()).map(sort_aliases).unwrap_or_else(|_| json!(it.spelling()));
        (mine.references.is_empty() || mine.references == theirs.references)
            && (mine.metadata == theirs.metadata || mine.metadata == held.unnumbered_metadata())
            && mine.rule_set == theirs.rule_set
            && unordered(self) == unordered(held)
    }

    /// Without `strictly`, as in IMPORT, namespaces, defaults and letters outside ASCII are not looked at.
    pub fn validate(&self, strictly: bool) -> Result<()> {
        let Some(schema) = &self.avro else { return Ok(()) };
        let graph = schema.graph();
        let is_name =
            |it: &str| it.starts_with(|c: char| !c.is_numeric()) && it.chars().all(|c| c.is_alphanumeric() || c == '_');
        let has_legal_members = graph.reachable().into_iter().all(|(id, _)| {
            let symbols = if let Body::Enum { symbols } = &graph[id].body { &symbols[..] } else { &[] };
            is_name(graph[id].name.simple())
                && graph.fields(id).iter().map(|it| &it.name).chain(symbols).all(|it| is_name(it))
        });
        let counts =
            |kind| strictly || kind == FlawKind::Malformed || kind == FlawKind::IllegalName && !has_legal_members;
        schema
            .flaws()
            .iter()
            .find(|it| it.is_refused_by_registry() && counts(it.kind()))
            .map_or(Ok(()), |it| Err(invalid(it)))
    }

    pub fn property(&self, name: &str) -> Option<&Value> {
        self.posted.metadata.as_ref()?["properties"].get(name)
    }

    pub fn reply(&self) -> Value {
        let Posted { schema, schema_type, references, metadata, rule_set, .. } = &self.posted;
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
            properties.remove(NUMBERED);
        }
        Some(metadata).filter(|it| *it != json!({ "properties": {} }))
    }

    fn spelling(&self) -> String {
        self.avro.as_ref().map_or_else(|| self.posted.schema.clone(), Schema::to_string)
    }
}

fn sort_aliases(mut schema: Value) -> Value {
    if let Some(Value::Array(aliases)) = schema.get_mut("aliases") {
        aliases.sort_by_key(Value::to_string);
    }
    schema
}

pub(super) fn invalid(why: impl ToString) -> Refusal {
    Refusal::new(42201, format!("Invalid schema: {}", why.to_string()))
}
