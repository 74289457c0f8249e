//! The description of one output key or value.

use reschema_schema_model::graph::{Graph, TypeId};

use super::expr::Expr;
use super::redaction::Redaction;
use crate::{Finding, Format, Part};

/// An output key or value: its type, and where its content comes from.
#[derive(Clone)]
pub(crate) struct Datum {
    pub format: Format,
    /// The input that the slots of `expr` lie in.
    pub origin: Part,
    /// Starts as a copy of the input's graph and is only added to, so ids mean the same in both.
    pub graph: Graph,
    pub expr: Expr,
    /// Records that were given other fields: the copy, and what it is a copy of.
    pub copies: Vec<(TypeId, TypeId)>,
    /// See [`Changes::notes`](crate::draft::changes::Changes::notes).
    pub notes: Vec<Finding>,
    pub redactions: Vec<Redaction>,
}

impl Datum {
    /// The type that `id` began as.
    pub fn original(&self, id: TypeId) -> TypeId {
        self.copies.iter().rev().fold(id, |id, (copy, original)| if id == *copy { *original } else { id })
    }
}
