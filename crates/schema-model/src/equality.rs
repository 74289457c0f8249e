//! Whether two graphs are the same schema. Type ids and unreachable definitions are ignored. As in a schema's text,
//! a named type is defined at its first use.

use std::collections::HashSet;

use crate::json::{Attributes, Json};
use crate::logical::MEANINGFUL;
use crate::name::Name;
use crate::types::{Body, Definition, Field, Graph, Kind, Type};

/// What has to agree.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EqualityScope {
    /// All that is printed.
    Everything,
    /// What decides how bytes are decoded and understood.
    Decoding,
}

pub(crate) fn are_equal(left: &Graph, right: &Graph, scope: EqualityScope) -> bool {
    GraphComparison { left, right, scope, defined: HashSet::new() }.types(&left.root, &right.root)
}

struct GraphComparison<'a> {
    left: &'a Graph,
    right: &'a Graph,
    scope: EqualityScope,
    defined: HashSet<&'a Name>,
}

impl<'a> GraphComparison<'a> {
    fn types(&mut self, left: &Type, right: &Type) -> bool {
        let is_same_kind = match (&left.kind, &right.kind) {
            (Kind::Union(left), Kind::Union(right)) => {
                return left.len() == right.len()
                    && left.iter().zip(right.iter()).all(|(left, right)| self.types(left, right));
            }
            (Kind::Named(left_id), Kind::Named(right_id)) => {
                let definition = &self.left[*left_id];
                let other = &self.right[*right_id];
                if definition.name != other.name {
                    return false;
                }
                if self.defined.insert(&definition.name) {
                    return self.definitions(definition, other);
                }
                // Readers ignore the attributes of a mere reference.
                return self.scope == EqualityScope::Decoding || left.attributes == right.attributes;
            }
            (Kind::Primitive(left), Kind::Primitive(right)) => left == right,
            (Kind::Array(left), Kind::Array(right)) | (Kind::Map(left), Kind::Map(right)) => self.types(left, right),
            _ => false,
        };
        is_same_kind
            && match self.scope {
                EqualityScope::Everything => left.attributes == right.attributes,
                EqualityScope::Decoding => mean_the_same(&left.attributes, &right.attributes),
            }
    }

    fn definitions(&mut self, left: &'a Definition, right: &'a Definition) -> bool {
        let is_same_body = match (&left.body, &right.body) {
            (Body::Record { fields, is_error }, Body::Record { fields: others, is_error: is_other_error }) => {
                is_error == is_other_error
                    && fields.len() == others.len()
                    && fields.iter().zip(others.iter()).all(|(left, right)| self.fields(left, right))
            }
            (Body::Enum { symbols: left }, Body::Enum { symbols: right }) => left == right,
            (Body::Fixed { size: left }, Body::Fixed { size: right }) => left == right,
            _ => false,
        };
        is_same_body
            && match self.scope {
                EqualityScope::Everything => {
                    left.aliases == right.aliases && print_alike(&left.attributes, &right.attributes)
                }
                EqualityScope::Decoding => mean_the_same(&left.attributes, &right.attributes),
            }
    }

    fn fields(&mut self, left: &Field, right: &Field) -> bool {
        if left.name != right.name || !self.types(&left.ty, &right.ty) {
            return false;
        }
        self.scope == EqualityScope::Decoding
            || left.default == right.default
                && left.aliases == right.aliases
                && print_alike(&left.attributes, &right.attributes)
    }
}

fn mean_the_same(left: &Attributes, right: &Attributes) -> bool {
    MEANINGFUL.iter().all(|key| left.get(key) == right.get(key))
}

/// The doc of a field or a definition is printed first, wherever it stood.
fn print_alike(left: &Attributes, right: &Attributes) -> bool {
    fn doc_first(attributes: &Attributes) -> impl Iterator<Item = &(String, Json)> {
        let members = attributes.members().iter();
        members.clone().filter(|(key, _)| key == "doc").chain(members.filter(|(key, _)| key != "doc"))
    }
    doc_first(left).eq(doc_first(right))
}
