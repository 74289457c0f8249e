//! Why a job ended early.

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
    #[error("could not {action}: {source}")]
    Io { action: &'static str, source: std::io::Error },
    #[error("{}", lines(.0))]
    Schema(Vec<Finding>),
    #[error(
        "topic {topic}, partition {partition}, offset {offset}: {reason}. Nothing from this record on was committed. \
         {remedy}"
    )]
    BadRecord { topic: String, partition: i32, offset: i64, reason: String, remedy: String },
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
