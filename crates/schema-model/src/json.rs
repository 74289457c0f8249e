//! JSON as it was written: members keep their order and numbers their spelling.
//!
//! `jsonc_parser` reads it, but has no printer for values. `serde_json::Value` would merge repeated members and
//! respell numbers such as `1.50`, and a registry would then see a different schema.

use std::fmt::{self, Write};
use std::sync::Arc;

use jsonc_parser::{ParseOptions, ast};

pub(crate) const JSON_WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Json {
    Null,
    Boolean(bool),
    Number(String),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    /// `None` unless `text` is one JSON value.
    pub fn parse(text: &str) -> Option<Self> {
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &JSON_WITH_COMMENTS);
        parsed.ok()?.value.as_ref().map(Self::from_ast)
    }

    pub(crate) fn from_ast(value: &ast::Value<'_>) -> Self {
        match value {
            ast::Value::NullKeyword(_) => Self::Null,
            ast::Value::BooleanLit(boolean) => Self::Boolean(boolean.value),
            ast::Value::NumberLit(number) => Self::Number(number.value.to_owned()),
            ast::Value::StringLit(string) => Self::String(string.value.to_string()),
            ast::Value::Array(array) => Self::Array(array.elements.iter().map(Self::from_ast).collect()),
            ast::Value::Object(object) => Self::Object(object.properties.iter().map(member).collect()),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Number(text) => text.parse().ok(),
            _ => None,
        }
    }

    /// Returns a member of an object. If the key is repeated, the last one wins, as in Java.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Object(members) => find(members, key),
            _ => None,
        }
    }

    /// `indent` is the current depth, or `None` for one line.
    fn write(&self, out: &mut impl Write, indent: Option<usize>) -> fmt::Result {
        let nested = |item: &Self| matches!(item, Self::Array(_) | Self::Object(_));
        match self {
            Self::Null => out.write_str("null"),
            Self::Boolean(value) => write!(out, "{value}"),
            Self::Number(text) => out.write_str(text),
            Self::String(text) => write_json_string(out, text),
            Self::Array(items) => {
                let indent = if indent.is_some() && items.iter().any(nested) { indent } else { None };
                write_items(out, ['[', ']'], items.iter().map(|item| (None, item)), indent)
            }
            Self::Object(members) => {
                let items = members.iter().map(|(key, value)| (Some(key.as_str()), value));
                write_items(out, ['{', '}'], items, if members.is_empty() { None } else { indent })
            }
        }
    }
}

/// `{}` prints one line, `{:#}` indents.
impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = out.alternate().then_some(0);
        self.write(out, indent)
    }
}

fn write_items<'a>(
    out: &mut impl Write,
    [open, close]: [char; 2],
    items: impl Iterator<Item = (Option<&'a str>, &'a Json)>,
    indent: Option<usize>,
) -> fmt::Result {
    let inner = indent.map(|depth| depth + 2);
    out.write_char(open)?;
    for (index, (key, item)) in items.enumerate() {
        if index > 0 {
            out.write_char(',')?;
        }
        if let Some(depth) = inner {
            write!(out, "\n{:depth$}", "")?;
        }
        if let Some(key) = key {
            write_json_string(out, key)?;
            out.write_str(if inner.is_some() { ": " } else { ":" })?;
        }
        item.write(out, inner)?;
    }
    if let Some(depth) = indent {
        write!(out, "\n{:depth$}", "")?;
    }
    out.write_char(close)
}

fn write_json_string(out: &mut impl Write, text: &str) -> fmt::Result {
    out.write_char('"')?;
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
        out.write_str(&rest[..at])?;
        match rest.as_bytes()[at] {
            b'"' => out.write_str("\\\""),
            b'\\' => out.write_str("\\\\"),
            b'\n' => out.write_str("\\n"),
            b'\r' => out.write_str("\\r"),
            b'\t' => out.write_str("\\t"),
            control => write!(out, "\\u{control:04X}"),
        }?;
        rest = &rest[at + 1..];
    }
    out.write_str(rest)?;
    out.write_char('"')
}

pub(crate) fn member(property: &ast::ObjectProp<'_>) -> (String, Json) {
    (property.name.as_str().to_owned(), Json::from_ast(&property.value))
}

fn find<'a>(members: &'a [(String, Json)], key: &str) -> Option<&'a Json> {
    members.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value)
}

/// The members of a type or field that do not shape its encoding. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes(Option<Arc<[(String, Json)]>>);

impl Attributes {
    pub fn members(&self) -> &[(String, Json)] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        find(self.members(), key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// Replaces the attribute where it stands, or appends it.
    pub fn set(&mut self, key: &str, value: Json) {
        let mut members = self.members().to_vec();
        match members.iter_mut().rev().find(|(name, _)| name == key) {
            Some((_, old)) => *old = value,
            None => members.push((key.to_owned(), value)),
        }
        *self = members.into_iter().collect();
    }

    pub fn remove(&mut self, key: &str) {
        if self.get(key).is_some() {
            *self = self.members().iter().filter(|(name, _)| name != key).cloned().collect();
        }
    }
}

impl FromIterator<(String, Json)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (String, Json)>>(members: I) -> Self {
        let members: Vec<_> = members.into_iter().collect();
        Self((!members.is_empty()).then(|| members.into()))
    }
}
