//! The public face of a schema graph.

use std::fmt;
use std::sync::Arc;

use crate::equality::{EqualityScope, are_equal};
use crate::limits::Limits;
use crate::types::Graph;
use crate::{Flaw, Name, ParseError, flaw, parse, print};

/// An Avro schema with its references resolved. Cheap to clone.
///
/// `{}` prints it as one line of self-contained JSON, and `{:#}` indents it. Two schemas are equal if they
/// print alike.
#[derive(Clone, Debug)]
pub struct Schema(Arc<Graph>);

impl Schema {
    /// Parses a schema that stands alone. Comments are allowed, as in Java.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        Self::parse_with(text, &[])
    }

    /// Parses a schema that may use the named types of `references`.
    ///
    /// ```
    /// # use reschema_schema_model::Schema;
    /// let id = Schema::parse(r#"{"type":"fixed","name":"a.Id","size":4}"#)?;
    /// let ids = Schema::parse_with(r#"{"type":"array","items":"a.Id"}"#, &[id])?;
    /// assert!(ids.to_string().contains(r#""size":4"#));
    /// # Ok::<(), reschema_schema_model::ParseError>(())
    /// ```
    pub fn parse_with(text: &str, references: &[Self]) -> Result<Self, ParseError> {
        Self::parse_limited(text, references, &Limits::default())
    }

    /// Like [`parse_with`](Self::parse_with), under other limits than the defaults.
    #[doc(hidden)]
    pub fn parse_limited(text: &str, references: &[Self], limits: &Limits) -> Result<Self, ParseError> {
        parse::parse(text, references.iter().map(Self::graph), limits).map(Self::from_graph)
    }

    /// The full name, if the schema is a record, an enum or a fixed.
    pub fn name(&self) -> Option<&Name> {
        self.0.definition(&self.0.root).map(|definition| &definition.name)
    }

    /// Everything that is wrong with the schema, in the order written.
    pub fn flaws(&self) -> Vec<Flaw> {
        flaw::find(&self.0)
    }

    /// Whether both give the same names, values and logical types for the same bytes. Docs,
    /// defaults, aliases and other attributes may differ.
    pub fn decodes_like(&self, other: &Self) -> bool {
        are_equal(&self.0, &other.0, EqualityScope::Decoding)
    }

    #[doc(hidden)]
    pub fn from_graph(graph: Graph) -> Self {
        Self(Arc::new(graph))
    }

    #[doc(hidden)]
    pub fn graph(&self) -> &Graph {
        &self.0
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || are_equal(&self.0, &other.0, EqualityScope::Everything)
    }
}

impl Eq for Schema {}

impl fmt::Display for Schema {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::whole(&self.0).fmt(out)
    }
}
