//! A *fragment* is the content of one file of a tree. It may use named types that it does not define, so it becomes
//! a schema only when it is linked with the fragments that do.

use std::collections::HashMap;

use crate::limits::Limits;
use crate::types::{Graph, Type, TypeId};
use crate::{ParseError, Schema, parse};

pub struct Fragment {
    /// A type that is not defined in this file appears as an empty record with that name.
    pub graph: Graph,
    /// The types that are used and not defined, each with the line of its first use.
    pub undefined: HashMap<TypeId, u32>,
    /// The `types` of a protocol.
    pub declared: Vec<Declared>,
    /// Whether the graph's root is the file's schema. A protocol has none.
    pub has_root: bool,
}

pub struct Declared {
    pub ty: Type,
    pub line: u32,
}

impl Fragment {
    /// Parses the text of an `.avsc` file.
    pub fn of_schema(text: &str, limits: &Limits) -> Result<Self, ParseError> {
        parse::schema_fragment(text, limits)
    }

    /// Parses the text of an `.avpr` file, without its messages. Avro IDL is translated to this form too, with its
    /// main schema as the member `schema`.
    pub fn of_protocol(text: &str, limits: &Limits) -> Result<Self, ParseError> {
        parse::protocol_fragment(text, limits)
    }
}

impl Schema {
    /// Makes a schema of a graph that was put together from fragments, and checks its depth.
    #[doc(hidden)]
    pub fn from_linked(graph: Graph, limits: &Limits) -> Result<Self, ParseError> {
        parse::check_depth(&graph, limits).map(|()| Self::from_graph(graph))
    }
}
