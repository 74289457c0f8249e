//! The JSON object in which a schema travels, in a request or in a reply. Members that the proxy does not know stay.

use hyper::StatusCode;
use reschema_wire::internal::referred_subject;
use reschema_wire::{Reference, SchemaText};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::http::{CallError, RegistryReply};

/// The members that together are a schema.
const SCHEMA_MEMBERS: [&str; 2] = ["schema", "references"];

#[derive(Clone)]
pub(super) struct SchemaMessage(Map<String, Value>);

#[derive(Deserialize)]
struct ListedReference {
    name: String,
    subject: String,
    version: i32,
}

impl SchemaMessage {
    /// Rejects a body that cannot be parsed. A more lenient registry might accept it, and store the old schema.
    pub fn of_request(body: &[u8]) -> Result<Self, CallError> {
        let message = |error| format!("the request's body is not a JSON object: {error}");
        serde_json::from_slice(body)
            .map(Self)
            .map_err(|error| CallError::rejected(StatusCode::BAD_REQUEST, message(error)))
    }

    pub fn of_reply(reply: &RegistryReply) -> Result<Self, CallError> {
        parse_reply(reply).map(Self)
    }

    pub fn text(&self, member: &str) -> Option<&str> {
        self.0.get(member)?.as_str()
    }

    /// Whether the member is present, and is not null, false, an empty list or an empty string.
    pub fn has(&self, member: &str) -> bool {
        match self.0.get(member) {
            None | Some(Value::Null | Value::Bool(false)) => false,
            Some(Value::Array(items)) => !items.is_empty(),
            Some(Value::String(text)) => !text.is_empty(),
            Some(_) => true,
        }
    }

    /// Returns the message's schema, or `None` if there is none or it is not Avro. The subjects of its references are
    /// resolved in the context of `subject`.
    pub fn avro(&self, subject: &str) -> Result<Option<SchemaText>, String> {
        let is_avro = self.text("schemaType").is_none_or(|kind| kind.is_empty() || kind.eq_ignore_ascii_case("AVRO"));
        if !is_avro || !self.has("schema") {
            return Ok(None);
        }
        let mut text = SchemaText::new(self.text("schema").ok_or("`schema` must be a string that holds the schema")?);
        let listed = Option::<Vec<ListedReference>>::deserialize(self.0.get("references").unwrap_or(&Value::Null));
        let listed = listed.map_err(|error| format!("`references` cannot be read: {error}"))?;
        for ListedReference { name, subject: referred, version } in listed.into_iter().flatten() {
            text.references.push(Reference { name, subject: referred_subject(subject, &referred), version });
        }
        text.metadata = self.0.get("metadata").map(Value::to_string);
        text.rule_set = self.0.get("ruleSet").map(Value::to_string);
        Ok(Some(text))
    }

    /// Puts in a schema that has its references inlined.
    pub fn set_schema(&mut self, text: &str) {
        self.0.insert("schema".into(), text.into());
        self.0.shift_remove("references");
    }

    /// Puts in the schema of another message, with its references.
    pub fn take_schema_of(&mut self, other: &Self) {
        for member in SCHEMA_MEMBERS {
            match other.0.get(member) {
                Some(value) => self.0.insert(member.into(), value.clone()),
                None => self.0.shift_remove(member),
            };
        }
    }

    /// Returns a copy that has only the schema and its references.
    pub fn schema_alone(&self) -> Self {
        let mut alone = Self(Map::new());
        alone.take_schema_of(self);
        alone
    }

    /// Replaces the subject, if the message has one.
    pub fn rename_subject(&mut self, subject: &str) {
        if let Some(named) = self.0.get_mut("subject") {
            *named = subject.into();
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.0).unwrap_or_default()
    }
}

pub(super) fn parse_reply<T: DeserializeOwned>(reply: &RegistryReply) -> Result<T, CallError> {
    serde_json::from_slice(&reply.body).map_err(|_| not_a_registry())
}

pub(super) fn not_a_registry() -> CallError {
    CallError::bad_gateway(
        "the reply does not look like a schema registry's; check the registry URL that the proxy was given",
    )
}
