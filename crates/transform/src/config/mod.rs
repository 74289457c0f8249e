//! Reads the keys `transforms.*` and `predicates.*`.

pub(crate) mod comparison;
pub(crate) mod json_path;
pub(crate) mod matcher;
mod options;
pub(crate) mod path;
pub(crate) mod pattern;
pub(crate) mod usage;

pub(crate) use options::{FamilyOption, Options};

/// A key of the configuration is missing, unknown or has a wrong value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{key}: {message}")]
pub struct ConfigError {
    key: String,
    message: String,
}

impl ConfigError {
    #[doc(hidden)]
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into() }
    }

    /// The key at fault.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What is wrong with it.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// Returns "; did you mean …?" to append to a message, or an empty string if no known word is close.
pub(crate) fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(typed, known).map_or(String::new(), |word| format!("; did you mean `{word}`?"))
}

/// The known word of which `typed` is most likely a misspelling.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let max_edits = if typed.len() < 6 { 1 } else { 2 };
    known
        .into_iter()
        .filter(|word| word.len().abs_diff(typed.len()) <= max_edits)
        .map(|word| (strsim::osa_distance(&typed, &word.to_lowercase()), word))
        .filter(|(distance, _)| *distance <= max_edits)
        .min()
        .map(|(_, word)| word)
}

/// The items of a comma-separated list.
pub fn split_list(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

/// Parses `true` or `false`, in any letter case.
pub fn parse_boolean(text: &str) -> Result<bool, String> {
    text.to_ascii_lowercase().parse().map_err(|_| format!("`{text}` is neither true nor false"))
}
