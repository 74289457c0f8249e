//! The kinds of schema file.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// `.avsc`
    Schema,
    /// `.avdl`
    Idl,
    /// `.avpr`
    Protocol,
}

impl Format {
    /// `None` unless the file has a schema's extension.
    pub fn of(file: &Path) -> Option<Self> {
        match file.extension()?.to_ascii_lowercase().to_str()? {
            "avsc" => Some(Self::Schema),
            "avdl" => Some(Self::Idl),
            "avpr" => Some(Self::Protocol),
            _ => None,
        }
    }
}
