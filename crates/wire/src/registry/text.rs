//! Schemas and versions as a registry holds them, and their JSON in requests and replies.

use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::protobuf::Messages;

/// The property in which Confluent notes a version's number, if the client posted one.
const VERSION_PROPERTY: &str = "confluent:version";
const ENCRYPT_FIELDS: &str = "ENCRYPT";
const ENCRYPT_PAYLOAD: &str = "ENCRYPT_PAYLOAD";

/// A schema as a registry holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SchemaText {
    /// The schema itself.
    pub text: String,
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub schema_type: String,
    /// Where the types that it does not define come from.
    pub references: Vec<Reference>,
    /// Its tags and properties, as JSON.
    pub metadata: Option<String>,
    /// Its rules, as JSON.
    pub rule_set: Option<String>,
}

/// A named type that another subject defines.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The type's full name.
    pub name: String,
    /// The subject that defines it.
    pub subject: String,
    /// The version of that subject; -1 is the latest.
    pub version: i32,
}

/// One version of a subject.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Version {
    /// Its number in the subject.
    pub number: i32,
    /// The id of its schema.
    pub id: i32,
    /// The GUID of its schema, if the registry has them.
    pub guid: Option<[u8; 16]>,
    /// The schema.
    pub schema: SchemaText,
    /// The subject that holds the version. It differs from the subject that was asked for if that is an alias.
    pub subject: String,
}

/// A registry's answer about an id.
pub struct FoundSchema {
    /// The schema.
    pub schema: SchemaText,
    /// Its GUID, if the registry has them.
    pub guid: Option<[u8; 16]>,
    /// The subject under which the registry found the schema, if its reply names one.
    pub subject: Option<String>,
}

impl SchemaText {
    /// An Avro schema without references.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            schema_type: "AVRO".to_owned(),
            references: Vec::new(),
            metadata: None,
            rule_set: None,
        }
    }

    #[doc(hidden)]
    pub fn is_avro(&self) -> bool {
        self.schema_type == "AVRO"
    }

    pub(crate) fn is_protobuf(&self) -> bool {
        self.schema_type == "PROTOBUF"
    }

    /// The messages of a Protobuf schema; `None` for another type of schema, or for a Base64 descriptor.
    pub(crate) fn messages(&self) -> Option<Messages> {
        if self.is_protobuf() { Messages::parse(&self.text) } else { None }
    }

    /// Whether a rule encrypts fields, or the whole payload.
    #[doc(hidden)]
    pub fn is_encrypted(&self) -> bool {
        !self.encryption().is_empty()
    }

    /// Whether a rule encrypts the whole payload, so that a record's body cannot be decoded.
    pub(crate) fn is_payload_encrypted(&self) -> bool {
        self.encryption().iter().any(|rule| rule["type"] == ENCRYPT_PAYLOAD)
    }

    /// Whether both schemas have the same encryption rules, or neither has any.
    #[doc(hidden)]
    pub fn encrypts_like(&self, other: &Self) -> bool {
        is_alike(&self.encryption().into(), &other.encryption().into())
    }

    /// The rules of all kinds, normalized so that they can be compared. An empty rule set is the same as none.
    pub(crate) fn rules(&self) -> Vec<Value> {
        let rule_set = parse(&self.rule_set).unwrap_or_default();
        let lists = ["migrationRules", "domainRules", "encodingRules"].map(|kind| rule_set[kind].as_array());
        let mut rules: Vec<_> = lists.into_iter().flatten().flatten().cloned().collect();
        for rule in &mut rules {
            if let Some(members) = rule.as_object_mut() {
                members.retain(|_, value| !value.is_null() && *value != false);
            }
            rule.sort_all_objects();
        }
        rules
    }

    fn encryption(&self) -> Vec<Value> {
        let mut rules = self.rules();
        rules.retain(|rule| {
            (rule["type"] == ENCRYPT_FIELDS || rule["type"] == ENCRYPT_PAYLOAD) && rule["disabled"] != true
        });
        rules
    }

    /// Whether the client chose the version number, as it does when it rolls a subject back to an earlier schema.
    pub(crate) fn is_numbered(&self) -> bool {
        self.property(VERSION_PROPERTY).is_some()
    }

    /// A property of the metadata.
    #[doc(hidden)]
    pub fn property(&self, name: &str) -> Option<String> {
        parse(&self.metadata)?["properties"][name].as_str().map(str::to_owned)
    }

    /// Whether the registry would match this version with the same schema posted without metadata and rules. The
    /// registry compares the posted schema as it is, and then with what it inherits from `latest`.
    #[doc(hidden)]
    pub fn matches_bare_schema(&self, latest: &Self) -> bool {
        let attached = |text: &Self| (parse(&text.clone().unnumbered().metadata), text.rules());
        let own = attached(self);
        own == (None, Vec::new()) || own == attached(latest)
    }

    /// Another schema text, which has no references, with the same metadata and rules.
    pub(crate) fn with_text(&self, text: String) -> Self {
        Self { text, references: Vec::new(), ..self.clone() }
    }

    /// Removes the version number that Confluent writes into the metadata, as it would be wrong in any other subject.
    pub(crate) fn unnumbered(mut self) -> Self {
        if let Some(mut metadata) = parse(&self.metadata)
            && metadata
                .get_mut("properties")
                .and_then(Value::as_object_mut)
                .and_then(|properties| properties.shift_remove(VERSION_PROPERTY))
                .is_some()
        {
            self.metadata = (metadata != json!({ "properties": {} })).then(|| metadata.to_string());
        }
        self
    }

    /// Whether `stored` has all of this schema's metadata, apart from the version number.
    pub(crate) fn keeps_metadata_in(&self, stored: &Self) -> bool {
        let kept = parse(&stored.metadata).unwrap_or_default();
        parse(&self.clone().unnumbered().metadata).is_none_or(|sent| is_within(&sent, &kept))
    }

    pub(super) fn body(&self) -> Value {
        let mut body = json!({ "schema": self.text });
        if !self.is_avro() {
            body["schemaType"] = json!(self.schema_type);
        }
        if !self.references.is_empty() {
            body["references"] = self.references.iter().map(Reference::body).collect();
        }
        if let Some(metadata) = parse(&self.metadata) {
            body["metadata"] = metadata;
        }
        if let Some(rule_set) = parse(&self.rule_set) {
            body["ruleSet"] = rule_set;
        }
        body
    }
}

impl Reference {
    fn body(&self) -> Value {
        json!({ "name": self.name, "subject": self.subject, "version": self.version })
    }
}

fn parse(json: &Option<String>) -> Option<Value> {
    serde_json::from_str(json.as_ref()?).ok()
}

/// Whether `whole` contains everything in `part`. A registry may add to what it is given, and reformat numbers.
pub(crate) fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(members), _) => members.iter().all(|(key, member)| is_within(member, &whole[key])),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_within(a, b)),
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => part == whole,
    }
}

/// Whether two values are equal apart from the order of members and the formatting of numbers.
pub(crate) fn is_alike(a: &Value, b: &Value) -> bool {
    is_within(a, b) && is_within(b, a)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchemaReply {
    pub subject: Option<String>,
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<ReferenceReply>>,
    metadata: Option<Value>,
    rule_set: Option<Value>,
    guid: Option<String>,
}

#[derive(Deserialize)]
struct ReferenceReply {
    name: String,
    subject: String,
    version: i32,
}

#[derive(Deserialize)]
pub(super) struct VersionReply {
    pub id: i32,
    pub version: i32,
    #[serde(flatten)]
    pub schema: SchemaReply,
}

impl SchemaReply {
    pub fn guid(&self) -> Option<[u8; 16]> {
        Uuid::try_parse(self.guid.as_ref()?).ok().map(Uuid::into_bytes)
    }

    /// `respell` gives the name by which the client reaches a subject that is referred to.
    pub fn into_text(self, respell: impl Fn(&str) -> String) -> SchemaText {
        let reference =
            |ReferenceReply { name, subject, version }| Reference { name, subject: respell(&subject), version };
        let [metadata, rule_set] = [self.metadata, self.rule_set].map(|json| json.map(|json| json.to_string()));
        SchemaText {
            text: self.schema,
            schema_type: self.schema_type.unwrap_or_else(|| "AVRO".to_owned()),
            references: self.references.into_iter().flatten().map(reference).collect(),
            metadata,
            rule_set,
        }
    }
}
