//! Why a file cannot be used.

use std::fmt;
use std::path::{Path, PathBuf};

use reschema_schema_model::limits::Limit;
use reschema_schema_model::{Name, ParseError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: std::io::Error },
    #[error("{} {source}", path.display())]
    Text { path: PathBuf, source: TextError },
    /// A file that was given with `--ref` is not a valid schema.
    #[error("{}: {source}", path.display())]
    Reference { path: PathBuf, source: SchemaError },
    #[error(
        "could not read git:{revision} in {}: {reason}. If this is a shallow clone, fetch the revision first",
        path.display()
    )]
    Git { revision: String, path: PathBuf, reason: String },
    #[error(
        "the submodule {} lacks the commit that it had in git:{revision}. Check it out with its whole history",
        folder.display()
    )]
    Submodule { revision: String, folder: PathBuf },
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path, source: std::io::Error) -> Self {
        Self::Io { action, path: path.to_owned(), source }
    }
}

/// Why a file cannot be read as text. Each message is printed after the file's name.
#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("is over {0}")]
    TooLong(Limit),
    #[error("is not text in UTF-8 or UTF-16; save it as UTF-8")]
    NotUnicode,
}

/// Why a text is not a schema.
#[derive(Clone, Debug)]
pub struct SchemaError {
    pub line: u32,
    pub message: String,
    /// The type that is missing, if that is the fault.
    pub undefined: Option<Name>,
}

impl SchemaError {
    pub fn new(message: &str) -> Self {
        Self::at(1, message)
    }

    pub fn at(line: u32, message: &str) -> Self {
        Self { line, message: message.to_owned(), undefined: None }
    }
}

impl From<ParseError> for SchemaError {
    fn from(error: ParseError) -> Self {
        Self {
            line: error.line() as u32,
            message: error.message().to_owned(),
            undefined: error.undefined_type().cloned(),
        }
    }
}

impl fmt::Display for SchemaError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hint = if self.undefined.is_some() { "; if another file defines it, pass that with --ref" } else { "" };
        write!(out, "line {}: {}{hint}", self.line, self.message)
    }
}

impl std::error::Error for SchemaError {}
