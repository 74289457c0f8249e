//! Why a job ended early.

use std::collections::BTreeMap;
use std::path::PathBuf;

use reschema_transform::{ConfigError, Finding};
use reschema_wire::{Problem, RegistryError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Kafka(#[from] reschema_kafka::Error),
    #[error("{}", lines(.0))]
    Loop(Vec<Problem>),
    /// The job must not go on from the positions that have its name.
    #[error("{}", once_for_each_code(.0))]
    Positions(Vec<Problem>),
    #[error("the job {name} {why}")]
    Running { name: String, why: String },
    #[error("could not {action}: {source}")]
    Io { action: &'static str, source: std::io::Error },
    #[error("{}", lines(.0))]
    Schema(Vec<Finding>),
    #[error(
        "topic {topic}, partition {partition}, offset {offset}: {reason}. Nothing from this record on was committed. \
         {remedy}. To see the record, run: {command}"
    )]
    BadRecord { topic: String, partition: i32, offset: i64, reason: String, remedy: String, command: String },
    #[error("{place}: {reason}")]
    BadFile { place: String, reason: String },
    #[error(transparent)]
    File(#[from] reschema_files::Error),
    /// A folder of `registry pull` cannot be read or written.
    #[error("{}: {reason}", path.display())]
    Folder { path: PathBuf, reason: String },
    #[error("{0}. To go on without those records, set input.gaps=skip")]
    Gap(Gap),
    #[error("group {group} {why}. Nothing was committed")]
    CutOver { group: String, why: String },
}

/// Records of a source that the job can no longer read.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("topic {topic}: {what}")]
pub struct Gap {
    pub topic: String,
    pub what: String,
}

impl Error {
    /// Whether the command ran and found fault with schemas or data, as against being unable to work.
    pub fn is_about_data(&self) -> bool {
        matches!(
            self,
            Self::Schema(_) | Self::BadRecord { .. } | Self::BadFile { .. } | Self::Gap(_) | Self::CutOver { .. }
        )
    }
}

fn lines(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

/// 500 topics with one cause need one message.
fn once_for_each_code(problems: &[Problem]) -> String {
    let mut by_code = BTreeMap::<_, Vec<_>>::new();
    problems.iter().for_each(|problem| by_code.entry(problem.finding.code()).or_default().push(problem));
    let line = |same: &Vec<&Problem>| match same.len() {
        1 => same[0].to_string(),
        count => format!("{}. This holds for {count} of the job's topics", same[0]),
    };
    by_code.values().map(line).collect::<Vec<_>>().join("\n")
}
