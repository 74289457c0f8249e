//! The questions that a codec has for the registries, and their answers.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use reschema_schema_model::Schema;
use reschema_transform::{Finding, Format, Input, Outcome, Part};

use crate::frame::Ids;
use crate::protobuf::IndexMap;
use crate::stored::StoredSchema;
use crate::sync::TopicChain;
use crate::{Encoding, SchemaId};

/// Something that a codec must learn before it can rewrite a record. Two codecs that lack the same answer raise equal
/// needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RegistryNeed {
    topic: Arc<str>,
    pub(crate) question: RegistryQuestion,
}

/// A need with its answer. Any codec of the registrar that resolved the need can learn the answer.
#[derive(Clone)]
pub struct Resolution {
    pub(crate) need: RegistryNeed,
    pub(crate) answer: RegistryAnswer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RegistryQuestion {
    /// Which schemas the chain's `Conform` transforms use for the topic.
    Chain,
    /// What [`Encoding::Auto`] stands for.
    Encoding(Part),
    /// Which schema an id of the source stands for.
    Schema { part: Part, id: SchemaId },
    /// Whether bytes that seem to begin with this id may be copied unchanged to the topic `routed`.
    CopiedId { part: Part, id: SchemaId, routed: Arc<str> },
    /// Which ids the target has for the schemas of an outcome.
    Route(Arc<RouteQuestion>),
}

#[derive(Clone)]
pub(crate) enum RegistryAnswer {
    Chain(TopicChain),
    Encoding(Encoding),
    Schema(WriterSchema),
    /// The source registry lacks the id. Holds the reason to report for each record that uses the id.
    UnknownId(String),
    CopiedId(CopiedId),
    /// The target's schemas for the key and the value; `None` for one that is written without a schema id.
    Route([Option<TargetSchema>; 2]),
}

/// Why bytes that seem to begin with a schema id may be copied.
#[derive(Clone, Copy)]
pub(crate) enum CopiedId {
    /// This id stands for nothing, or for the same schema on both sides.
    Harmless,
    /// The topic's keys or values are binary data, so no further id in them needs to be looked up.
    StopAsking,
}

/// The schema that a key or value was written with.
#[derive(Clone)]
pub(crate) struct WriterSchema {
    pub id: SchemaId,
    pub stored: Arc<StoredSchema>,
    /// The source subjects that it should be a version of. A Protobuf file has one for each message in use.
    pub subjects: Vec<String>,
}

/// How the target registry holds the schema of a rewritten key or value.
#[derive(Clone)]
pub(crate) struct TargetSchema {
    /// `None` if the target lacks the schema, and the registrar may not write.
    pub ids: Option<Ids>,
    /// The new message indexes, if the target has the messages of a Protobuf schema in another order.
    pub indexes: Option<Arc<IndexMap>>,
}

/// A record's schemas, and what the chain made of them.
pub(crate) struct RouteQuestion {
    pub schemas: [Option<WriterSchema>; 2],
    pub outcome: Arc<Outcome>,
    pub target_topic: String,
    key: RouteKey,
}

/// Identifies an outcome by its content. Its index would not do, as each plan numbers outcomes in the order in which it
/// meets them.
#[derive(PartialEq, Eq, Hash)]
struct RouteKey {
    routed: String,
    is_routed_by_data: bool,
    parts: [PartKey; 2],
    warnings: Vec<Finding>,
}

#[derive(PartialEq, Eq, Hash)]
struct PartKey {
    input: Option<SchemaId>,
    origin: Option<Part>,
    is_changed: bool,
    format: Option<Format>,
    conformed_by: Option<String>,
    output: Option<String>,
}

impl RegistryNeed {
    pub(super) fn new(topic: &str, question: RegistryQuestion) -> Self {
        Self { topic: topic.into(), question }
    }

    /// The source topic of the record that raised this need.
    pub fn topic(&self) -> &str {
        &self.topic
    }
}

impl WriterSchema {
    /// The schema of the record's body, if that is an Avro datum.
    pub fn avro_schema(&self) -> Option<Schema> {
        if let Ok(Input::Avro(schema)) = self.stored.input() { Some(schema) } else { None }
    }
}

impl RouteQuestion {
    pub(super) fn new(schemas: &[Option<WriterSchema>; 2], outcome: &Outcome, target_topic: String) -> Self {
        let parts = Part::BOTH.map(|part| PartKey {
            input: schemas[part].as_ref().map(|writer| writer.id),
            origin: outcome.origin(part),
            is_changed: outcome.schema_changed(part),
            format: outcome.format(part),
            conformed_by: outcome.conformed_by(part).map(str::to_owned),
            output: outcome.schema(part).map(Schema::to_string),
        });
        let key = RouteKey {
            routed: outcome.topic().to_owned(),
            is_routed_by_data: outcome.is_routed_by_data(),
            parts,
            warnings: outcome.warnings().to_vec(),
        };
        Self { schemas: schemas.clone(), outcome: Arc::new(outcome.clone()), target_topic, key }
    }
}

impl PartialEq for RouteQuestion {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for RouteQuestion {}

impl Hash for RouteQuestion {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl fmt::Debug for RouteQuestion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids = self.key.parts.each_ref().map(|part| part.input);
        out.debug_struct("RouteQuestion").field("ids", &ids).field("target_topic", &self.target_topic).finish()
    }
}

impl fmt::Debug for Resolution {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Resolution").field("need", &self.need).finish_non_exhaustive()
    }
}
