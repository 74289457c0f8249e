//! What a draft does to the headers, and the text that it makes for them and for topics.

use super::expr::Expr;
use crate::{Format, Part};

/// Text or null. Whatever the input's format, it is written as Avro's `["null", "string"]`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Text {
    /// The part of the input that the slots of `expr` lie in, if it has any.
    pub origin: Part,
    pub expr: Expr,
}

#[derive(Default)]
pub(crate) struct Headers {
    /// Whether the input is known to have no headers.
    pub are_absent: bool,
    pub dropped: Vec<String>,
    pub added: Vec<(String, Text)>,
}

impl Headers {
    pub fn drop(&mut self, name: &str) {
        self.added.retain(|(added, _)| added != name);
        self.dropped.push(name.to_owned());
    }

    /// Whether the output so far has a header of this name. `None` if that depends on the record.
    pub fn has(&self, name: &str) -> Option<bool> {
        let is_added = self.added.iter().any(|(added, _)| added == name);
        (is_added || self.are_absent || self.dropped.iter().any(|dropped| dropped == name)).then_some(is_added)
    }

    /// The value of the last header of this name, which the record must have.
    pub fn last(&self, name: &str) -> Text {
        match self.added.iter().rfind(|(added, _)| added == name) {
            Some((_, text)) => text.clone(),
            None => Text { origin: Part::Value, expr: Expr::Header(name.into()) },
        }
    }
}

impl Text {
    pub fn constant(text: &str) -> Self {
        Self { origin: Part::Value, expr: Expr::text(Format::Avro, text) }
    }
}
