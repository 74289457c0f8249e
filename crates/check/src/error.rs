//! Why a check could not be made. Problems that it finds in schemas are not errors; they are in its report.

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
    #[error("--subject needs a single file; to name the subjects of several files, use --subjects")]
    SubjectOfSeveralFiles,
    #[error(
        "{} matches none of the new schemas by file name or type name, so it is not clear whose earlier version it is. \
         Check it against a single new file, or leave it out of --against",
        .0.display()
    )]
    UnmatchedBaseline(PathBuf),
    #[error("{} has no main schema for --subject to name; map its types to subjects with --subjects", .0.display())]
    NoMainSchema(PathBuf),
    #[error("{}, line {line}: {why}", file.display())]
    SubjectsFile { file: PathBuf, line: usize, why: String },
    #[error(
        "no schema has the subject {0}, so it is not clear which schema should read the topic. Name a single file, \
         map a record to that subject with --subjects, or pass --subject-strategy record-name"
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
