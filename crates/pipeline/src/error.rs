//! Why a job ended early.

use std::collections::{BTreeMap, BTreeSet};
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
    /// The job would read its own output.
    #[error("{}", once_for_each_code(.0))]
    Loop(Vec<Problem>),
    /// The positions stored under the job's name are not safe to continue from.
    #[error("{}", once_for_each_code(.0))]
    Positions(Vec<Problem>),
    /// The job has live instances, which rules out what was asked for.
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
    #[error("{0}. To continue without the missing records, set input.gaps=skip")]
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
    /// Whether the command ran and found a problem in schemas or data. Other errors mean that it could not do its work.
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

/// Shows one problem of each code, with a count, as 500 topics with one cause need only one message.
fn once_for_each_code(problems: &[Problem]) -> String {
    let mut by_code = BTreeMap::<_, Vec<_>>::new();
    for problem in problems {
        by_code.entry(problem.finding.code()).or_default().push(problem);
    }
    let mut lines = Vec::new();
    for same in by_code.values() {
        let example = same[0];
        let topics: BTreeSet<_> = same.iter().map(|problem| &problem.topic).collect();
        lines.push(match topics.len() {
            1 => example.to_string(),
            count => format!("{example}. In all, {count} of the job's topics have this problem"),
        });
    }
    lines.join("\n")
}
