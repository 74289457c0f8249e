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
    /// How their subjects are named, in both registries.
    pub strategies: [SubjectStrategy; 2],
    /// The level of a new subject, in place of its source's.
    pub new_subject_level: Option<Level>,
    /// Schemas that the source registry has lost and that records still use.
    pub local_schemas: Vec<LocalSchema>,
    /// Whether a subject that a registry associates with a topic comes before the strategy, as under Confluent's
    /// `AssociatedNameStrategy`.
    pub follows_associations: [bool; 2],
    /// Whether each schema keeps its id and its version number, through the target's IMPORT mode.
    pub preserves_ids: bool,
    /// The codes of refusals that are to be warnings. A refusal's remedy says whether it can be.
    pub allowed: Vec<String>,
    /// Whether a subject's level may be lifted for a break that the source's history has.
    #[doc(hidden)]
    pub copies_breaks: bool,
}

/// An Avro schema that was hard-deleted. It is taken as the oldest version of its subject, and as deleted.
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
                "`{}` looks cut short; in a shell, put ${{topic}} in single quotes",
                self.target_topic
            ));
        }
        self.target_of("topic").map(drop).map_err(|_| why())
    }

    /// Whether the part is read as Avro, at least in topics that have a subject for it.
    #[doc(hidden)]
    pub fn may_be_avro(&self, part: Part) -> bool {
        matches!(self.encodings[part], Encoding::Avro | Encoding::Auto)
    }

    /// The topic and part that a subject stands for, as far as its name tells.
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

    #[doc(hidden)]
    pub fn target_of(&self, routed: &str) -> Result<String, Finding> {
        let topic = self.target_topic.replace("${topic}", routed);

        if is_topic_name(&topic) {
            return Ok(topic);
        }
        let remedy = "change target.topic or the router: a name has up to 249 letters, digits, `.`, `_` and `-`";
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
    /// Anything else. It is copied.
    Bytes,
    /// Avro if the source registry has the topic's subject when the first record is seen, else
    /// [`AssumedBytes`](Self::AssumedBytes).
    Auto,
    /// Bytes that are taken to name no schema. If they name one that the target registry does not have under the
    /// same id, the topic is refused.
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

    /// Whether steps can look into a key or value, although it has no schema in a registry.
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
    /// `None` if the strategy needs a record and the schema is not one.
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

pub(crate) fn topic_subject(topic: &str, part: Part) -> String {
    format!("{topic}-{part}")
}

/// Whether Kafka takes this for the name of a topic.
pub fn is_topic_name(name: &str) -> bool {
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    name.chars().all(legal) && name.len() <= 249 && !matches!(name, "" | "." | "..")
}
