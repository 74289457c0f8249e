//! Scanners for Avro and JSON. A scanner checks a key or value, and records where the slots of a [`layout`] lie in it.

pub(crate) mod avro;
pub(crate) mod json;
pub(crate) mod layout;
pub(crate) mod marks;
pub(crate) mod scratch;

/// The dotted path of a field, for an error message. The input decides how deep it is, so it is cut off.
pub(crate) fn shown_path(innermost_first: &[String]) -> String {
    const MAX_NAMES: usize = 20;
    innermost_first.iter().rev().take(MAX_NAMES).map(String::as_str).collect::<Vec<_>>().join(".")
}

/// A JSON key, for an error message. The input decides how long it is, so it is cut off.
pub(crate) fn shown_key(key: &[u8]) -> String {
    const MAX_CHARS: usize = 100;
    String::from_utf8_lossy(key).chars().take(MAX_CHARS).collect()
}
