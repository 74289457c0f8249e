//! Which JSON values a type takes as its default.

use crate::json::Json;
use crate::types::{Body, Graph, Kind, Primitive, Type};

/// Unions of records can make the search exponential; no real default needs this many steps.
const MAX_STEPS: u32 = 1_000_000;

impl Graph {
    /// The first branch of `ty` that takes `value`, by Java's rules.
    pub fn default_branch(&self, ty: &Type, value: &Json) -> Option<usize> {
        let mut steps = MAX_STEPS;
        ty.branches().iter().position(|branch| self.takes(branch, value, &mut steps))
    }

    fn takes(&self, ty: &Type, value: &Json, steps: &mut u32) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        match (&ty.kind, value) {
            (Kind::Primitive(primitive), _) => primitive_takes(*primitive, value),
            (Kind::Union(branches), _) => branches.iter().any(|branch| self.takes(branch, value, steps)),
            (Kind::Array(item), Json::Array(items)) => items.iter().all(|value| self.takes(item, value, steps)),
            (Kind::Map(item), Json::Object(members)) => members.iter().all(|(_, value)| self.takes(item, value, steps)),
            (Kind::Named(id), _) => match (&self[*id].body, value) {
                (Body::Enum { .. } | Body::Fixed { .. }, Json::String(_)) => true,
                // A field that the value leaves out has its own default, which is checked in its turn.
                (Body::Record { fields, .. }, Json::Object(_)) => fields.iter().all(|field| {
                    value.get(&field.name).map_or(field.default.is_some(), |value| self.takes(&field.ty, value, steps))
                }),
                _ => false,
            },
            _ => false,
        }
    }
}

fn primitive_takes(primitive: Primitive, value: &Json) -> bool {
    match (primitive, value) {
        (Primitive::Null, Json::Null)
        | (Primitive::Boolean, Json::Boolean(_))
        | (Primitive::Bytes | Primitive::String, Json::String(_))
        | (Primitive::Float | Primitive::Double, Json::Number(_)) => true,
        (Primitive::Int, _) => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
        (Primitive::Long, _) => value.as_i64().is_some(),
        // JSON has no NaN or infinity, so Java reads them, and plain numbers too, from strings.
        (Primitive::Float | Primitive::Double, Json::String(text)) => {
            matches!(text.as_str(), "NaN" | "Infinity" | "-Infinity") || text.parse().is_ok_and(f64::is_finite)
        }
        _ => false,
    }
}
