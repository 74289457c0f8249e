//! One comparison of a field with a constant or a pattern, by the rules of Jayway's JsonPath.

use std::cmp::Ordering;

use super::pattern::Pattern;
use crate::Finding;
use crate::convert::Digits;

#[derive(Debug)]
pub(crate) struct Comparison {
    pub path: Vec<String>,
    pub operator: Operator,
}

/// An operator with its right-hand side.
#[derive(Debug)]
pub(crate) enum Operator {
    /// `in`, or `==` with its one constant.
    In(Vec<Constant>),
    /// `nin`, or `!=` with its one constant.
    NotIn(Vec<Constant>),
    /// `<`, `<=`, `>` or `>=`, as the orderings of the field against the constant for which it holds.
    Ordered(Constant, &'static [Ordering]),
    Pattern(Box<Pattern>),
}

#[derive(Debug)]
pub(crate) struct Constant {
    pub kind: ValueKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ValueKind {
    Number,
    Text,
    Boolean,
}

impl Comparison {
    /// `text` is the field's value, as `Cast` would convert it to a string.
    pub fn holds(&self, kind: ValueKind, text: &str) -> Result<bool, Finding> {
        Ok(match &self.operator {
            Operator::In(constants) => constants.iter().any(|constant| constant.equals(kind, text)),
            Operator::NotIn(constants) => !constants.iter().any(|constant| constant.equals(kind, text)),
            Operator::Ordered(constant, wanted) => {
                constant.order(kind, text).is_some_and(|order| wanted.contains(&order))
            }
            Operator::Pattern(pattern) => pattern.matches(text)?,
        })
    }
}

impl Constant {
    /// The field's kind decides how the two are compared: a field 42 equals the constant `'42.0'`, and a field `'42'`
    /// equals the constant 42 but not 42.0.
    fn equals(&self, kind: ValueKind, text: &str) -> bool {
        match (kind, self.kind) {
            (ValueKind::Number, ValueKind::Number | ValueKind::Text) => {
                as_numbers(text, &self.text) == Some(Ordering::Equal)
            }
            (ValueKind::Text, ValueKind::Number | ValueKind::Text) | (ValueKind::Boolean, ValueKind::Boolean) => {
                text == self.text
            }
            _ => false,
        }
    }

    fn order(&self, kind: ValueKind, text: &str) -> Option<Ordering> {
        match (kind, self.kind) {
            (ValueKind::Number, ValueKind::Number) => as_numbers(text, &self.text),
            (ValueKind::Text, ValueKind::Text) => Some(text.encode_utf16().cmp(self.text.encode_utf16())),
            _ => None,
        }
    }
}

fn as_numbers(left: &str, right: &str) -> Option<Ordering> {
    Some(Digits::parse(left).ok()?.compare(&Digits::parse(right).ok()?))
}
