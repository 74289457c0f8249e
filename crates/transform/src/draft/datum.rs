//! The description of one output key or value.

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, TypeId};

use super::changes::FieldSource;
use super::expr::{Expr, FunctionId};
use super::redaction::Redaction;
use crate::format::layout::{Layout, ScanMode, Slot};
use crate::{Finding, Format, Part};

/// An output key or value: its type, and where its content comes from.
#[derive(Clone)]
pub(crate) struct Datum {
    /// The encoding that `expr` writes, which is Avro or JSON.
    pub format: Format,
    /// The format that its origin was read in. The output has the same format unless the job names another.
    pub read_as: Format,
    /// Whether Connect's schema for it would be optional. The Avro schema never says so, as a null key or value has no
    /// schema.
    pub is_optional: bool,
    /// Whether a step has [made](crate::Chain::makes) it.
    pub is_made: bool,
    /// The input that the slots of `expr` lie in.
    pub origin: Part,
    /// Starts as a copy of the input's graph and is only added to, so ids mean the same in both.
    pub graph: Graph,
    pub expr: Expr,
    /// The bodies of the functions that expressions call. Each builds a record from the slots of its parameter.
    pub functions: Vec<Expr>,
    /// The records that steps have given other fields, oldest first.
    pub copies: Vec<RecordCopy>,
    /// See [`Changes::notes`](crate::draft::changes::Changes::notes).
    pub notes: Vec<Finding>,
    pub redactions: Vec<Redaction>,
    pub conformed: Option<Conformed>,
}

/// A record definition that was copied in order to change its fields.
#[derive(Clone, Copy)]
pub(crate) struct RecordCopy {
    pub copy: TypeId,
    pub original: TypeId,
}

/// What the last `Conform` step did.
#[derive(Clone)]
pub(crate) struct Conformed {
    pub alias: String,
    pub schema: Schema,
    pub mapping: Vec<FieldSource>,
}

impl Datum {
    /// A copy of the input.
    pub fn new(origin: Part, layout: &Layout) -> Self {
        Self {
            format: if layout.scan_mode == ScanMode::Avro { Format::Avro } else { Format::Json },
            read_as: layout.read_as,
            is_optional: layout.is_optional,
            is_made: false,
            origin,
            graph: layout.graph().clone(),
            expr: Expr::Slot(Slot::ROOT),
            functions: Vec::new(),
            copies: Vec::new(),
            notes: Vec::new(),
            redactions: Vec::new(),
            conformed: None,
        }
    }

    /// A copy from which to make a key. It leaves out the notes and the mapping, which describe the value.
    pub fn for_key(&self) -> Self {
        Self { notes: Vec::new(), conformed: None, ..self.clone() }
    }

    /// The type that `id` began as.
    pub fn original(&self, id: TypeId) -> TypeId {
        self.copies.iter().rev().fold(id, |id, record| if id == record.copy { record.original } else { id })
    }

    /// Reserves the id of a function before its body is made, so that the body can call itself.
    pub fn declare_function(&mut self) -> FunctionId {
        self.functions.push(Expr::Null);
        FunctionId(self.functions.len() - 1)
    }
}
