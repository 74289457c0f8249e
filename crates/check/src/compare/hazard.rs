//! A *hazard* is a way in which a reader fails or gets a wrong value. Its *probe* is a value that shows it.

use std::collections::HashSet;

use reschema_schema_model::graph::{Body, Graph, Json, Primitive, Type, TypeId};

use crate::rules::Rule;

pub(super) struct Hazard {
    pub rule: &'static Rule,
    pub message: String,
    pub remedy: String,
    /// `None` if no record can show the hazard.
    pub probe: Option<Probe>,
    pub affects: Affects,
}

/// The values that meet a hazard.
pub(super) enum Affects {
    /// No value: the hazard is about names or defaults, or is only a guess.
    Nothing,
    All,
    /// The symbols of the writer's enum that are marked `true`.
    Symbols(Vec<bool>),
    /// Values whose bytes mean something else to the reader. Zero is the same in every scale and unit.
    Reinterpreted {
        spares_zero: bool,
    },
    /// Decimals of more digits than this.
    LongerThan(usize),
    /// Values that this type of the reader cannot hold.
    LostIn(Primitive),
    /// Every value but this one, which the reader gets whatever was written.
    OtherThan(Json),
}

/// All hazards of one writer and one reader, and where in a datum they lie.
pub(super) struct Hazards {
    pub found: Vec<LocatedHazard>,
    /// The first node is the root.
    pub nodes: Vec<HazardNode>,
}

/// A type of the writer, as one type of the reader reads it.
pub(super) struct HazardNode {
    /// Indexes of [`Hazards::found`].
    pub hazards: Vec<usize>,
    /// The node of each branch, field or item. It is `None` for one that the decoder skips.
    pub children: Vec<Option<usize>>,
}

pub(super) struct LocatedHazard {
    pub hazard: Hazard,
    /// The path through the writer's types to the value that shows the hazard.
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
    /// The encoded value that shows the hazard. `None` if any value does.
    pub written: Option<Vec<u8>>,
    pub read: ReadResult,
}

pub(super) enum ReadResult {
    Fails(String),
    /// The reader gets the same bytes, and takes them for this type.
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
