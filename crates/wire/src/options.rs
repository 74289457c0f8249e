//! How a rewriter reads records and names what it writes.

use reschema_schema_model::{Level, Schema};
use reschema_transform::{Converter, Finding, Format, Input, Part};

/// Settings of a [`Rewriter`](crate::Rewriter). Arrays are indexed by [`Part`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RewriterOptions {
    /// The output topic. `${topic}` stands for the topic after the chain's routers.
    pub target_topic: String,
    /// How keys and values are encoded.
    pub encodings: [Encoding; 2],
    /// How the subjects of keys and values are named, in both registries.
    pub strategies: [SubjectStrategy; 2],
    /// The compatibility level of a new target subject. By default it takes the level of its source subject.
    pub new_subject_level: Option<Level>,
    /// Schemas that the source registry has lost and that records still use.
    pub local_schemas: Vec<LocalSchema>,
    /// Whether a subject that a registry associates with a topic takes precedence over the strategy, as under
    /// Confluent's `AssociatedNameStrategy`.
    pub follows_associations: [bool; 2],
    /// Whether each schema keeps its id and its version number, through the target's IMPORT mode.
    pub preserves_ids: bool,
    /// The codes of errors that are reported as warnings instead. An error's remedy says whether its code may be
    /// listed.
    pub allowed: Vec<String>,
    /// Whether a subject's compatibility level may be set to NONE for a moment, to copy an incompatible change that the
    /// source's history already has.
    #[doc(hidden)]
    pub copies_breaks: bool,
}

/// An Avro schema that was hard-deleted from the source registry. It is treated as the oldest version of its subject,
/// and as soft-deleted.
#[derive(Clone, Debug)]
pub struct LocalSchema {
    /// The source subject that held it.
    pub subject: String,
    /// The id by which records name it.
    pub id: i32,
    /// The schema itself.
    pub text: String,
}

impl Default for RewriterOptions {
    fn default() -> Self {
        Self {
            target_topic: "${topic}".to_owned(),
            encodings: [Encoding::Auto, Encoding::Avro],
            strategies: [SubjectStrategy::TopicName; 2],
            new_subject_level: None,
            local_schemas: Vec::new(),
            follows_associations: [false; 2],
            preserves_ids: false,
            allowed: Vec::new(),
            copies_breaks: true,
        }
    }
}

impl RewriterOptions {
    /// Refuses a [`target_topic`](Self::target_topic) that is wrong whatever the topic.
    #[doc(hidden)]
    pub fn check_target_topic(&self) -> Result<(), String> {
        let why = || {
            format!("`{}` is not a topic name: use letters, digits, `.`, `_`, `-` and ${{topic}}", self.target_topic)
        };
        // A shell turns "fixed.${topic}" into "fixed.", which would merge every topic into one.
        if self.target_topic.ends_with(['.', '-']) || self.target_topic.starts_with(['.', '-']) {
            return Err(format!(
                "`{}` looks cut short, as if a shell had expanded ${{topic}}; put the name in single quotes",
                self.target_topic
            ));
        }
        self.target_of("topic").map(drop).map_err(|_| why())
    }

    /// Whether keys or values are read as Avro, at least in topics that have a subject for them.
    #[doc(hidden)]
    pub fn may_be_avro(&self, part: Part) -> bool {
        matches!(self.encodings[part], Encoding::Avro | Encoding::Auto)
    }

    /// The topic that a subject belongs to, and whether to its keys or its values, as far as the subject's name tells.
    #[doc(hidden)]
    pub fn place_of(&self, subject: &str) -> Option<(String, Part)> {
        let by_suffix =
            Part::BOTH.into_iter().find_map(|part| Some((subject.strip_suffix(&format!("-{part}"))?, part)));
        let place = by_suffix.or_else(|| match self.strategies[Part::Value] {
            SubjectStrategy::TopicName => None,
            SubjectStrategy::RecordName => Some((subject, Part::Value)),
            SubjectStrategy::TopicRecordName => Some((subject.rsplit_once('-')?.0, Part::Value)),
        });
        // A subject such as `google/type/money.proto` belongs to no topic.
        place.filter(|(topic, _)| is_topic_name(topic)).map(|(topic, part)| (topic.to_owned(), part))
    }

    /// The target topic of records that the chain's routers send to `routed`. Fails if that is not a legal topic name.
    #[doc(hidden)]
    pub fn target_of(&self, routed: &str) -> Result<String, Finding> {
        let topic = self.target_topic.replace("${topic}", routed);

        if is_topic_name(&topic) {
            return Ok(topic);
        }
        let remedy = "change target.topic or the transform that routes the records; a topic name has at most 249 \
                      characters, which are letters, digits, `.`, `_` and `-`";
        Err(Finding::error("illegal-topic", format!("`{topic}` is not a legal topic name"), remedy))
    }
}

/// How a key or value is encoded in Kafka.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// Avro in Confluent's framing. Protobuf and JSON Schema in that framing get their new id, and are
    /// otherwise copied.
    Avro,
    /// Schemaless JSON.
    Json,
    /// Any other format. The bytes are copied.
    Bytes,
    /// Avro if the source registry has the topic's subject when the first record is seen, else
    /// [`AssumedBytes`](Self::AssumedBytes).
    Auto,
    /// Bytes that are assumed to have no schema id. If they do name a schema, and the target registry does not have it
    /// under the same id, the topic is refused.
    AssumedBytes,
    /// What one of Kafka Connect's converters has written.
    Converter(Converter),
}

impl Encoding {
    /// How a plan reads a key or value that is not framed.
    #[doc(hidden)]
    pub fn unframed_input(self) -> Input {
        match self {
            Self::Json => Input::Json,
            Self::Converter(converter) => Input::Converter(converter),
            _ => Input::Bytes,
        }
    }

    /// Whether transforms can read the fields of a key or value, although it has no schema in a registry.
    #[doc(hidden)]
    pub fn is_self_contained(self) -> bool {
        matches!(self, Self::Json | Self::Converter(_))
    }

    #[doc(hidden)]
    pub fn format(self) -> Format {
        match self {
            Self::Avro | Self::Auto => Format::Avro,
            Self::Json => Format::Json,
            Self::Bytes | Self::AssumedBytes => Format::Bytes,
            Self::Converter(converter) => Format::Converter(converter),
        }
    }
}

/// How a subject is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SubjectStrategy {
    /// `<topic>-key` and `<topic>-value`.
    TopicName,
    /// The record's full name.
    RecordName,
    /// `<topic>-<full name>`.
    TopicRecordName,
}

impl SubjectStrategy {
    /// The subject of a topic's keys or values with this schema. `None` if the strategy needs the name of an Avro
    /// record and the schema is not a record.
    pub fn subject(self, topic: &str, part: Part, schema: &Schema) -> Option<String> {
        let graph = schema.graph();
        let record = || graph.record(&graph.root).map(|(id, _)| &graph[id].name);
        match self {
            Self::TopicName => Some(topic_subject(topic, part)),
            Self::RecordName => record().map(ToString::to_string),
            Self::TopicRecordName => record().map(|name| format!("{topic}-{name}")),
        }
    }
}

/// The keys or the values of one topic.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct TopicPart {
    topic: String,
    part: Part,
}

impl TopicPart {
    pub fn new(topic: &str, part: Part) -> Self {
        Self { topic: topic.to_owned(), part }
    }
}

pub(crate) fn topic_subject(topic: &str, part: Part) -> String {
    format!("{topic}-{part}")
}

/// Whether Kafka accepts `name` as the name of a topic.
pub fn is_topic_name(name: &str) -> bool {
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    name.chars().all(legal) && name.len() <= 249 && !matches!(name, "" | "." | "..")
}
