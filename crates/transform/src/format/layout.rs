//! The places in an input datum that a plan refers to.
//!
//! A *slot* is a value in the input: the root, or a field, a branch or an item of another slot. It runs from one
//! [mark](super::marks) to another. Neighbours share marks, which lets their copies merge. A slot is *opened*, that is,
//! given slots for the values inside it, only when a step looks into it. A type that is reused many times therefore
//! costs only as much as is looked into.
//!
//! A *scope* is a set of slots whose marks share a frame: those of the root, of an item, or of a function's parameter.

use std::collections::BTreeSet;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Kind, Primitive, Type};

use super::json::JsonKind;
use super::marks::{END, Mark, SPARE, START};
use crate::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(usize);

impl Slot {
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scope(usize);

impl Scope {
    pub const ROOT: Self = Self(0);
}

/// The kind of input that a layout describes, which decides the scanner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ScanMode {
    Avro,
    /// JSON documents of one shape, in which every value has a slot and a type from the start.
    JsonShape,
    /// Any JSON document. Each value is a union of all [kinds](JsonKind), and members are opened by their keys.
    AnyJson,
}

pub(crate) struct SlotInfo {
    pub ty: Type,
    pub scope: Scope,
    pub start: Mark,
    pub end: Mark,
    pub children: Children,
    pub items: Option<ItemSlots>,
    pub call: Option<CallSite>,
    /// The slot that it was opened from, and how.
    origin: Option<(Slot, OpenedAs)>,
}

pub(crate) enum Children {
    Closed,
    Fields(Vec<Slot>),
    /// `taken` holds the index of the branch, and `payload` the position after that index.
    Branches {
        taken: Mark,
        payload: Mark,
        slots: Vec<Slot>,
    },
    /// The keys that are looked for in an object, under [`ScanMode::AnyJson`].
    Members {
        members: Vec<MemberSlot>,
        probes: Vec<KeyProbe>,
    },
}

/// How to go through an array or a map. `key` and `item` lie in a scope of their own.
#[derive(Clone, Copy)]
pub(crate) struct ItemSlots {
    /// Holds the place of the first item's frame.
    pub first: Mark,
    pub count: Mark,
    pub key: Option<Slot>,
    pub item: Slot,
}

/// A record on which functions are called. It is also scanned as their parameter, in a frame of its own, which is how a
/// finite layout covers a recursive type.
#[derive(Clone, Copy)]
pub(crate) struct CallSite {
    /// Holds the place of the parameter's frame.
    pub frame: Mark,
    pub parameter: Slot,
}

pub(crate) struct MemberSlot {
    pub key: String,
    pub slot: Slot,
}

/// Looks for a key that an object is not expected to have. Its slot holds that key, or null.
pub(crate) struct KeyProbe {
    /// Identifies the probe when the chain runs again.
    label: String,
    pub expected: BTreeSet<String>,
    pub slot: Slot,
}

/// The contents of [`Children::Members`], borrowed for changing.
struct ObjectSlots<'a> {
    members: &'a mut Vec<MemberSlot>,
    probes: &'a mut Vec<KeyProbe>,
}

/// How a slot is reached from its parent.
#[derive(Clone)]
enum OpenedAs {
    Field(usize),
    Branch(usize),
    Member(String),
    Probe(String),
    Key,
    Item,
}

pub(crate) struct Layout {
    pub schema: Schema,
    pub scan_mode: ScanMode,
    /// What the key or value was in Kafka, before any converter made Avro or plain JSON of it.
    pub read_as: Format,
    /// Whether Connect's schema for it is optional.
    pub is_optional: bool,
    infos: Vec<SlotInfo>,
    /// The number of marks in each scope.
    frame_sizes: Vec<Mark>,
    /// One for each type that functions are called on.
    parameters: Vec<Slot>,
    revision: usize,
}

impl Layout {
    pub fn avro(schema: Schema) -> Self {
        Self::new(schema, ScanMode::Avro)
    }

    pub fn any_json() -> Self {
        Self::new(Schema::from_graph(Graph { root: JsonKind::any(), definitions: Vec::new() }), ScanMode::AnyJson)
    }

    /// The layout of JSON documents of one shape. `infos` has a slot for every value, with the root first.
    pub fn json_shape(schema: Schema, infos: Vec<SlotInfo>) -> Self {
        Self { infos, ..Self::new(schema, ScanMode::JsonShape) }
    }

    fn new(schema: Schema, scan_mode: ScanMode) -> Self {
        let root = SlotInfo::new(schema.graph().root.clone(), Scope::ROOT, START, END);
        let read_as = if scan_mode == ScanMode::Avro { Format::Avro } else { Format::Json };
        Self {
            schema,
            scan_mode,
            read_as,
            is_optional: false,
            infos: vec![root],
            frame_sizes: vec![SPARE + 1],
            parameters: Vec::new(),
            revision: 0,
        }
    }

    pub fn slot_at(index: usize) -> Slot {
        Slot(index)
    }

    pub fn scope_at(index: usize) -> Scope {
        Scope(index)
    }

    /// All slots so far.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        (0..self.infos.len()).map(Slot)
    }

    pub fn graph(&self) -> &Graph {
        self.schema.graph()
    }

    pub fn frame_size(&self, scope: Scope) -> usize {
        self.frame_sizes[scope.0] as usize
    }

    /// A counter that rises whenever the layout changes so that its scanner must be built again.
    pub fn revision(&self) -> usize {
        self.revision
    }

    /// The fields of a slot that holds a record.
    pub fn fields(&mut self, slot: Slot) -> &[Slot] {
        if matches!(self[slot].children, Children::Closed) {
            let fields = self.graph().record(&self[slot].ty).map(|(_, fields)| fields.clone()).unwrap_or_default();
            let SlotInfo { scope, mut start, .. } = self[slot];
            let mut slots = Vec::new();
            for (index, field) in fields.iter().enumerate() {
                let end = if index + 1 == fields.len() { self[slot].end } else { self.new_mark(scope) };
                slots.push(self.add(slot, OpenedAs::Field(index), SlotInfo::new(field.ty.clone(), scope, start, end)));
                start = end;
            }
            self.infos[slot.0].children = Children::Fields(slots);
        }
        self[slot].children.slots()
    }

    /// The branches of a slot that holds a union.
    pub fn branches(&mut self, slot: Slot) -> &[Slot] {
        if matches!(self[slot].children, Children::Closed) {
            let SlotInfo { scope, start, end, .. } = self[slot];
            let taken = self.new_mark(scope);
            let payload = if self.scan_mode == ScanMode::Avro { self.new_mark(scope) } else { start };
            let mut slots = Vec::new();
            for (index, ty) in self[slot].ty.clone().branches().iter().enumerate() {
                slots.push(self.add(slot, OpenedAs::Branch(index), SlotInfo::new(ty.clone(), scope, payload, end)));
            }
            self.infos[slot.0].children = Children::Branches { taken, payload, slots };
        }
        self[slot].children.slots()
    }

    /// The mark that holds the branch taken by an opened union.
    pub fn taken(&self, slot: Slot) -> Mark {
        match self[slot].children {
            Children::Branches { taken, .. } => taken,
            _ => unreachable!("a switch is made only on a union that has been opened"),
        }
    }

    /// The items of a slot that holds an array or a map.
    pub fn items(&mut self, slot: Slot) -> ItemSlots {
        if let Some(items) = self[slot].items {
            return items;
        }
        let ty = self[slot].ty.clone();
        let item_type = if self.scan_mode == ScanMode::AnyJson { JsonKind::any() } else { ty.children()[0].clone() };
        let scope = self.new_scope();
        let mut key = None;
        if matches!(ty.kind, Kind::Map(_)) {
            let info = self.with_own_marks(Primitive::String.into(), scope);
            key = Some(self.add(slot, OpenedAs::Key, info));
        }
        let item = self.add(slot, OpenedAs::Item, SlotInfo::new(item_type, scope, START, END));
        let items =
            ItemSlots { first: self.new_mark(self[slot].scope), count: self.new_mark(self[slot].scope), key, item };
        *self.infos[slot.0].items.insert(items)
    }

    /// Arranges for the record in `slot` to be scanned as a parameter. All functions on one type share that parameter.
    pub fn call(&mut self, slot: Slot) -> CallSite {
        if let Some(call) = self[slot].call {
            return call;
        }
        let ty = self[slot].ty.clone();
        let known = self.parameters.iter().copied().find(|parameter| self[*parameter].ty.kind == ty.kind);
        let parameter = known.unwrap_or_else(|| {
            let scope = self.new_scope();
            self.infos.push(SlotInfo::new(ty, scope, START, END));
            self.parameters.push(Slot(self.infos.len() - 1));
            Slot(self.infos.len() - 1)
        });
        let call = CallSite { frame: self.new_mark(self[slot].scope), parameter };
        *self.infos[slot.0].call.insert(call)
    }

    /// The value of one key in an object of [`ScanMode::AnyJson`]. It is absent wherever the object is.
    pub fn member(&mut self, object: Slot, key: &str) -> Slot {
        if let Some(member) = self.object(object).members.iter().find(|member| member.key == key) {
            return member.slot;
        }
        let info = self.with_own_marks(JsonKind::any(), self[object].scope);
        let slot = self.add(object, OpenedAs::Member(key.to_owned()), info);
        self.object(object).members.push(MemberSlot { key: key.to_owned(), slot });
        self.branches(slot);
        slot
    }

    /// The slot of a [`KeyProbe`] in an object of [`ScanMode::AnyJson`]. A new probe expects no keys until
    /// [`expect`](Self::expect) gives it some.
    pub fn probe(&mut self, object: Slot, label: &str) -> Slot {
        if let Some(probe) = self.object(object).probes.iter().find(|probe| probe.label == label) {
            return probe.slot;
        }
        let ty = Kind::Union([Primitive::Null, Primitive::String].map(Type::from).into());
        let info = self.with_own_marks(ty.into(), self[object].scope);
        let slot = self.add(object, OpenedAs::Probe(label.to_owned()), info);
        self.object(object).probes.push(KeyProbe { label: label.to_owned(), expected: BTreeSet::new(), slot });
        self.branches(slot);
        slot
    }

    pub fn expect(&mut self, probe: Slot, keys: BTreeSet<String>) {
        if let Some(expected) = self.expected(probe).filter(|expected| **expected != keys) {
            *expected = keys;
            self.revision += 1;
        }
    }

    /// `slot` lies inside a function's parameter. This returns the slot at the same path inside `argument`.
    pub fn rebase(&mut self, slot: Slot, argument: Slot) -> Slot {
        let Some((parent, opened_as)) = self[slot].origin.clone() else { return argument };
        let parent = self.rebase(parent, argument);
        match opened_as {
            OpenedAs::Field(index) => self.fields(parent)[index],
            OpenedAs::Branch(index) => self.branches(parent)[index],
            OpenedAs::Member(key) => self.member(parent, &key),
            OpenedAs::Item => self.items(parent).item,
            OpenedAs::Key => self.items(parent).key.unwrap_or(slot),
            OpenedAs::Probe(label) => {
                let probe = self.probe(parent, &label);
                let keys = self.expected(slot).cloned();
                self.expect(probe, keys.unwrap_or_default());
                probe
            }
        }
    }

    fn expected(&mut self, slot: Slot) -> Option<&mut BTreeSet<String>> {
        let (object, _) = *self[slot].origin.as_ref()?;
        self.object(object).probes.iter_mut().find(|probe| probe.slot == slot).map(|probe| &mut probe.expected)
    }

    fn object(&mut self, slot: Slot) -> ObjectSlots<'_> {
        let children = &mut self.infos[slot.0].children;
        if matches!(children, Children::Closed) {
            *children = Children::Members { members: Vec::new(), probes: Vec::new() };
        }
        match children {
            Children::Members { members, probes } => ObjectSlots { members, probes },
            _ => unreachable!("an object of any JSON has neither fields nor branches"),
        }
    }

    fn new_scope(&mut self) -> Scope {
        self.frame_sizes.push(SPARE + 1);
        Scope(self.frame_sizes.len() - 1)
    }

    fn new_mark(&mut self, scope: Scope) -> Mark {
        self.revision += 1;
        self.frame_sizes[scope.0] += 1;
        self.frame_sizes[scope.0] - 1
    }

    fn with_own_marks(&mut self, ty: Type, scope: Scope) -> SlotInfo {
        SlotInfo::new(ty, scope, self.new_mark(scope), self.new_mark(scope))
    }

    fn add(&mut self, parent: Slot, opened_as: OpenedAs, info: SlotInfo) -> Slot {
        self.revision += 1;
        self.infos.push(SlotInfo { origin: Some((parent, opened_as)), ..info });
        Slot(self.infos.len() - 1)
    }
}

impl SlotInfo {
    pub fn new(ty: Type, scope: Scope, start: Mark, end: Mark) -> Self {
        Self { ty, scope, start, end, children: Children::Closed, items: None, call: None, origin: None }
    }

    /// Whether anything inside it has a slot.
    pub fn is_open(&self) -> bool {
        !matches!(self.children, Children::Closed) || self.items.is_some()
    }
}

impl Children {
    /// The fields or the branches.
    pub fn slots(&self) -> &[Slot] {
        match self {
            Self::Closed | Self::Members { .. } => &[],
            Self::Fields(slots) | Self::Branches { slots, .. } => slots,
        }
    }
}

impl std::ops::Index<Slot> for Layout {
    type Output = SlotInfo;

    fn index(&self, slot: Slot) -> &SlotInfo {
        &self.infos[slot.0]
    }
}
