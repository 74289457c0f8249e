//! Whether Confluent's registry treats two schemas as equal. It compares what Java's parser has made of them, so the
//! order of attributes does not count, and neither do the attributes that this parser drops.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::Schema;
use crate::json::{Attributes, Json};
use crate::name::Name;
use crate::types::{Body, Definition, Field, Graph, Kind, Primitive, Type};

/// The keys that Java keeps on a type only where they are part of its syntax.
pub const RESERVED_ON_TYPES: [&str; 10] =
    ["doc", "fields", "items", "name", "namespace", "size", "symbols", "values", "type", "aliases"];

impl Schema {
    /// Whether a registry that holds one of the two schemas would treat the other as the same version.
    #[doc(hidden)]
    pub fn equals_in_java(&self, other: &Self) -> bool {
        let left = self.graph();
        let right = other.graph();
        JavaComparison { left, right, compared: HashSet::new() }.types(&left.root, &right.root)
    }
}

struct JavaComparison<'a> {
    left: &'a Graph,
    right: &'a Graph,
    compared: HashSet<&'a Name>,
}

impl<'a> JavaComparison<'a> {
    fn types(&mut self, left: &Type, right: &Type) -> bool {
        if let (Kind::Named(left), Kind::Named(right)) = (&left.kind, &right.kind) {
            let left = &self.left[*left];
            let right = &self.right[*right];
            return left.name == right.name && (!self.compared.insert(&left.name) || self.definitions(left, right));
        }
        let left_children = left.children();
        let right_children = right.children();
        std::mem::discriminant(&left.kind) == std::mem::discriminant(&right.kind)
            && self.left.label(left) == self.right.label(right)
            && have_same_properties(&left.attributes, &right.attributes, &RESERVED_ON_TYPES)
            && left_children.len() == right_children.len()
            && left_children.iter().zip(right_children).all(|(left, right)| self.types(left, right))
    }

    fn definitions(&mut self, left: &'a Definition, right: &'a Definition) -> bool {
        let is_same_body = match (&left.body, &right.body) {
            (Body::Record { fields: left, .. }, Body::Record { fields: right, .. }) => {
                left.len() == right.len() && left.iter().zip(right.iter()).all(|(left, right)| self.fields(left, right))
            }
            (Body::Enum { symbols: left }, Body::Enum { symbols: right }) => left == right,
            (Body::Fixed { size: left }, Body::Fixed { size: right }) => left == right,
            _ => false,
        };
        is_same_body
            && BTreeSet::from_iter(&left.aliases) == BTreeSet::from_iter(&right.aliases)
            && left.attributes.text("doc") == right.attributes.text("doc")
            && have_same_properties(&left.attributes, &right.attributes, &RESERVED_ON_TYPES)
    }

    fn fields(&mut self, left: &Field, right: &Field) -> bool {
        let order = |field: &Field| field.attributes.text("order").unwrap_or("ascending").to_ascii_lowercase();
        left.name == right.name
            && order(left) == order(right)
            && have_same_default(left, right)
            && BTreeSet::from_iter(&left.aliases) == BTreeSet::from_iter(&right.aliases)
            && left.attributes.text("doc") == right.attributes.text("doc")
            && have_same_properties(&left.attributes, &right.attributes, &["doc", "order"])
            && self.types(&left.ty, &right.ty)
    }
}

fn have_same_default(left: &Field, right: &Field) -> bool {
    let (Some(left_default), Some(right_default)) = (&left.default, &right.default) else {
        return left.default.is_none() && right.default.is_none();
    };
    // Java reads a quoted default of a float or a double as a number.
    let is_real = matches!(left.ty.kind, Kind::Primitive(Primitive::Float | Primitive::Double));
    let as_real = |default: &Json| match default {
        Json::String(text) if is_real => text.parse().ok(),
        other => fraction(other),
    };
    is_same_value(left_default, right_default)
        || as_real(left_default).is_some_and(|left| Some(left) == as_real(right_default))
}

fn have_same_properties(left: &Attributes, right: &Attributes, dropped: &[&str]) -> bool {
    left == right || have_same_members(left.members(), right.members(), dropped)
}

fn have_same_members(left: &[(String, Json)], right: &[(String, Json)], dropped: &[&str]) -> bool {
    let [left, right] = [left, right].map(|members| {
        let kept = members.iter().filter(|(key, _)| !dropped.contains(&key.as_str()));
        kept.map(|(key, value)| (key, value)).collect::<BTreeMap<_, _>>()
    });
    left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(left, right)| is_same_value(left, right))
}

/// Compares JSON values as Java does: the order of members is ignored, and integers are compared digit by digit.
pub fn is_same_value(left: &Json, right: &Json) -> bool {
    match (left, right) {
        (Json::Object(left), Json::Object(right)) => have_same_members(left, right, &[]),
        (Json::Array(left), Json::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| is_same_value(left, right))
        }
        _ => left == right || fraction(left).is_some_and(|left| Some(left) == fraction(right)),
    }
}

/// Parses a number that is written as a float. For Java, `1.0` equals `1e0`, but neither equals the integer `1`.
fn fraction(json: &Json) -> Option<f64> {
    match json {
        Json::Number(text) if text.contains(['.', 'e', 'E']) => text.parse().ok(),
        _ => None,
    }
}
