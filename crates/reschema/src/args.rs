//! The arguments that several commands share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use reschema_files::schema_files::split_type_name;
use reschema_transform::Part;

/// Where a job's keys come from. Later sources win: files in order, then flags, then `--set`.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Job")]
pub struct KeyArgs {
    /// A job file: properties, JSON or YAML. May be repeated
    #[arg(short, long, value_name = "JOB")]
    pub config: Vec<PathBuf>,
    /// Set one key of the job. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

/// A job's keys, and the flags that add steps to its chain.
#[derive(Args, Default)]
#[command(next_help_heading = "Job")]
pub struct JobArgs {
    #[command(flatten)]
    pub keys: KeyArgs,
    /// Append a Flatten$Value step
    #[arg(long)]
    pub flatten: bool,
    /// Append a Conform$Value step, for the schema in FILE. `latest` is the latest of each topic's own subject
    #[arg(long, value_name = "FILE")]
    pub conform: Option<String>,
    /// Append a step that gives values this namespace
    #[arg(long, value_name = "NS")]
    pub namespace: Option<String>,
}

/// Shorthand for the keys of a job over Kafka.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Job")]
pub struct KafkaArgs {
    /// Sets source.bootstrap.servers
    #[arg(long, value_name = "HOST:PORT")]
    pub bootstrap_server: Option<String>,
    /// Sets source.schema.registry.url
    #[arg(long, value_name = "URL")]
    pub registry: Option<String>,
    /// Sets name, which is also the consumer group
    #[arg(long)]
    pub name: Option<String>,
    /// Sets topics, a list with commas
    #[arg(long, value_name = "LIST", conflicts_with = "topics_regex")]
    pub topics: Option<String>,
    /// Sets topics.regex, which must match whole names
    #[arg(long, value_name = "REGEX")]
    pub topics_regex: Option<String>,
    /// Sets target.topic, in which ${topic} stands for the source's name
    #[arg(long, value_name = "TOPIC")]
    pub to: Option<String>,
}

/// Makes a job a proxy's.
#[derive(Args, Default)]
pub struct ProxyArgs {
    /// Make the job a proxy that rewrites what producers send, or what consumers fetch. Sets proxy.for
    #[arg(long = "for", value_name = "WHOM", value_parser = ["producers", "consumers"])]
    audience: Option<String>,
}

impl ProxyArgs {
    pub fn key(&self) -> (&'static str, Option<&str>) {
        ("proxy.for", self.audience.as_deref())
    }
}

/// What a file would be in Kafka.
#[derive(Args)]
pub struct TopicArgs {
    /// The topic that predicates and ${topic} see [default: the file's name without its extension]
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
