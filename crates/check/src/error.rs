//! Why a check could not be made. What it finds in schemas is in its report, and is no error.

use std::path::PathBuf;

use reschema_transform::ConfigError;
use reschema_wire::RegistryError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    File(#[from] reschema_files::Error),
    #[error("{}, line {line}: {source}", file.display())]
    Waiver { file: PathBuf, line: usize, source: WaiverError },
    #[error("a registry's URL must be the only value of --against")]
    RegistryAmongFiles,
    #[error("name the new schemas before --against; only a registry can be audited without them")]
    NoNewSchemas,
    #[error("there is no .avsc, .avdl or .avpr file to check in the folder or below it")]
    EmptyFolder,
    #[error("--subject needs a single file")]
    SubjectOfSeveralFiles,
    #[error("{} is named like none of the new schemas, so it is not clear whose earlier version it is", .0.display())]
    UnmatchedBaseline(PathBuf),
    #[error("{} has no main schema for --subject to name; map its types to subjects with --subjects", .0.display())]
    NoMainSchema(PathBuf),
    #[error("{}, line {line}: {why}", file.display())]
    SubjectsFile { file: PathBuf, line: usize, why: String },
    #[error(
        "no schema has the subject {0}, so it is not clear which one is to read the topic. Name a single file, map a \
         record to that subject with --subjects, or pass --subject-strategy record-name"
    )]
    NoReader(String),
    #[error("{0}")]
    Unpublishable(String),
}

/// What is wrong with a line of a waivers file.
#[derive(Debug, thiserror::Error)]
pub enum WaiverError {
    #[error("write RULE SUBJECT PATH. `*` is any subject or path, `.` is the root, and `#` starts a comment")]
    Syntax,
    #[error("there is no rule `{rule}`{}", closest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default())]
    UnknownRule { rule: String, closest: Option<&'static str> },
}
