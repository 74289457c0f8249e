//! Schemaless JSON, which is read in one of two ways.
//!
//! A document's *shape* is its keys and the kinds of its values. It stands in for the schema, so that the same
//! transforms apply, and values are copied as they are written. The chain runs once for each shape.
//!
//! Where only `Conform` reads the document, the given schema says what to look for. A [`directed`] scanner then finds
//! that in documents of any shape, and the chain runs once for all of them.

pub(crate) mod directed;
pub(crate) mod scan;
pub(crate) mod shape;
pub(crate) mod text;
pub(crate) mod tokens;

use reschema_schema_model::graph::{Kind, Primitive, Type};

/// What a JSON value may be. These are the branches of [`any`](Self::any), in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum JsonKind {
    /// The object has no such key. This must be the first variant, as a new frame is filled with zeros.
    Absent,
    Null,
    Boolean,
    /// A number with neither a point nor an exponent.
    Whole,
    Real,
    Text,
    Array,
    Object,
}

impl JsonKind {
    pub const ALL: [Self; 8] =
        [Self::Absent, Self::Null, Self::Boolean, Self::Whole, Self::Real, Self::Text, Self::Array, Self::Object];

    pub fn any() -> Type {
        Kind::Union(Self::ALL.map(Self::ty).into()).into()
    }

    /// The Avro type that stands for this kind. It says nothing of what lies inside an array or an object.
    pub fn ty(self) -> Type {
        match self {
            Self::Absent | Self::Null => Primitive::Null.into(),
            Self::Boolean => Primitive::Boolean.into(),
            Self::Whole => Primitive::Long.into(),
            Self::Real => Primitive::Double.into(),
            Self::Text => Primitive::String.into(),
            Self::Array => Kind::Array(Self::Null.ty().into()).into(),
            Self::Object => Kind::Map(Self::Null.ty().into()).into(),
        }
    }
}
