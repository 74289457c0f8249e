//! The arguments that several commands share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use reschema_files::schema_files::split_type_name;
use reschema_transform::Part;

/// Where a job's keys come from. Later sources win: files in order, then flags, then `--set`.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Job")]
pub struct KeyArgs {
    /// Read the job's keys from this properties, JSON or YAML file. May be repeated; later files win
    #[arg(short, long, value_name = "JOB")]
    pub config: Vec<PathBuf>,
    /// Set one key of the job, overriding job files. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

/// A job's keys, and the flags that append a transform to the job's own.
#[derive(Args, Default)]
#[command(next_help_heading = "Job")]
pub struct JobArgs {
    #[command(flatten)]
    pub keys: KeyArgs,
    /// Flatten nested records in values. Appends the transform Flatten$Value
    #[arg(long)]
    pub flatten: bool,
    /// Convert values to the schema in FILE, or with `latest` to the latest version of each topic's own subject.
    /// Appends the transform Conform$Value
    #[arg(long, value_name = "FILE")]
    pub conform: Option<String>,
    /// Give the schemas of values this namespace. Appends the transform SetSchemaMetadata$Value
    #[arg(long, value_name = "NS")]
    pub namespace: Option<String>,
}

/// Shorthand for the keys of a job over Kafka.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Job")]
pub struct KafkaArgs {
    /// The Kafka cluster to read from. Sets source.bootstrap.servers
    #[arg(long, value_name = "HOST:PORT")]
    pub bootstrap_server: Option<String>,
    /// The schema registry to read from. Sets source.schema.registry.url
    #[arg(long, value_name = "URL")]
    pub registry: Option<String>,
    /// The job's name, which is also its consumer group. Sets name
    #[arg(long)]
    pub name: Option<String>,
    /// The topics to read, separated by commas. Sets topics
    #[arg(long, value_name = "LIST", conflicts_with = "topics_regex")]
    pub topics: Option<String>,
    /// Read every topic whose whole name matches. Sets topics.regex
    #[arg(long, value_name = "REGEX")]
    pub topics_regex: Option<String>,
    /// The topic to write to, where ${topic} stands for the source topic's name. Sets target.topic
    #[arg(long, value_name = "TOPIC")]
    pub to: Option<String>,
}

/// The flag that makes a job describe a proxy, and not a copy.
#[derive(Args, Default)]
pub struct ProxyArgs {
    /// Whether the proxy rewrites the schemas that producers send, or those that consumers fetch. Sets proxy.for
    #[arg(long = "for", value_name = "WHOM", value_parser = ["producers", "consumers"])]
    audience: Option<String>,
}

impl ProxyArgs {
    pub fn key(&self) -> (&'static str, Option<&str>) {
        ("proxy.for", self.audience.as_deref())
    }
}

/// A file has no topic, and is neither keys nor values, but transforms ask for both.
#[derive(Args)]
pub struct TopicArgs {
    /// The topic name that predicates and ${topic} see [default: the file's name without its extension]
    #[arg(long)]
    topic: Option<String>,
    /// Treat the input as keys, not values
    #[arg(long)]
    key: bool,
}

impl TopicArgs {
    pub fn topic(&self, file: &std::path::Path) -> String {
        self.topic
            .clone()
            .unwrap_or_else(|| split_type_name(file).0.file_stem().unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn is_named_after_file(&self) -> bool {
        self.topic.is_none()
    }

    pub fn part(&self) -> Part {
        if self.key { Part::Key } else { Part::Value }
    }
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
}
