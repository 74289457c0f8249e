//! Renaming a type, and making a name legal in Avro.

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Definition, Json};

/// Renames a type, along with its aliases and its `connect.name`. References to it are by id, so they need no change.
pub(super) fn rename(definition: &mut Definition, name: Name) {
    if name == definition.name {
        return;
    }
    let old = std::mem::replace(&mut definition.name, name);
    let new = &definition.name;
    for alias in definition.aliases.clone().iter().filter(|alias| alias.namespace() == old.namespace()) {
        let copy = Name::new(alias.simple(), new.namespace());
        if !definition.aliases.contains(&copy) {
            definition.aliases.push(copy);
        }
    }
    // Every Connect sink prefers `connect.name` to the Avro name, so that must change too.
    let attributes = &mut definition.attributes;
    let mirrors = |name: &str| name == old.as_str() || attributes.get("logicalType").is_none();
    if attributes.text("connect.name").is_some_and(mirrors) && attributes.logical_connect_name().is_none() {
        attributes.set("connect.name", Json::String(new.to_string()));
    }
}

/// How to replace a character that Avro forbids in a name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameAdjustment {
    Underscore,
    /// Debezium's escapes, such as `_u002d`.
    Unicode,
}

impl NameAdjustment {
    /// `text` as a legal simple name.
    pub fn legal(self, text: &str) -> String {
        let mut legal = String::new();
        for (at, c) in text.char_indices() {
            let is_leading_digit = at == 0 && c.is_ascii_digit();
            match self {
                _ if !is_leading_digit && (c.is_ascii_alphanumeric() || c == '_') => legal.push(c),
                Self::Underscore if is_leading_digit => legal.extend(['_', c]),
                Self::Underscore => legal.push('_'),
                Self::Unicode => legal.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("_u{unit:04x}"))),
            }
        }
        if legal.is_empty() { "_".to_owned() } else { legal }
    }
}
