//! A *hazard* is a way in which a reader fails or gets a wrong value. Its *probe* is a value that shows it.

use std::collections::HashSet;

use reschema_schema_model::graph::{Body, Graph, Json, Type, TypeId};

use crate::rules::Rule;

pub(super) struct Hazard {
    pub rule: &'static Rule,
    pub message: String,
    pub remedy: String,
    /// How to show it, if a record can.
    pub probe: Option<Probe>,
}

pub(super) struct LocatedHazard {
    pub hazard: Hazard,
    /// The way through the writer's types to the value that shows it.
    pub route: Vec<PathStep>,
    pub reader_path: String,
    pub writer_path: String,
}

#[derive(Clone, Copy)]
pub(super) enum PathStep {
    Field(usize),
    Branch(usize),
    Item,
}

pub(super) struct Probe {
    /// The encoded value, if only this one will do.
    pub written: Option<Vec<u8>>,
    pub read: ReadResult,
}

pub(super) enum ReadResult {
    Fails(String),
    /// The same bytes, as this type of the reader.
    As(Type),
    Value(Json),
}

/// Tells which symbols the reader's enum reads: its own, or all if it has a default.
pub(super) fn symbol_reader(reader: &Graph, id: TypeId) -> impl Fn(&str) -> bool {
    let known: HashSet<_> = if let Body::Enum { symbols } = &reader[id].body {
        symbols.iter().map(String::as_str).collect()
    } else {
        HashSet::new()
    };
    let has_default = reader[id].attributes.text("default").is_some_and(|default| known.contains(default));
    move |symbol| has_default || known.contains(symbol)
}
