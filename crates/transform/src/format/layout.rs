//! The places in an input datum that a plan refers to.
//!
//! A *slot* is a value in the input: the root, a field of a slot, or a branch of a slot. A *mark* is
//! a cell of the table that the scanner fills for each record, most often with a position. A slot
//! runs from one mark to another. Neighbours share marks, which is how their copies merge.
//! Slots are opened on demand, so a type that is reused many times costs only what is looked into.

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Type};

pub(crate) type Mark = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(usize);

impl Slot {
    pub const ROOT: Self = Self(0);
}

pub(crate) struct SlotInfo {
    pub ty: Type,
    pub start: Mark,
    pub end: Mark,
    pub children: Children,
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
}

pub(crate) struct Layout {
    pub schema: Schema,
    infos: Vec<SlotInfo>,
    marks: Mark,
}

impl Layout {
    pub fn new(schema: Schema) -> Self {
        let root = SlotInfo { ty: schema.graph().root.clone(), start: 0, end: 1, children: Children::Closed };
        Self { schema, infos: vec![root], marks: 2 }
    }

    /// For JSON, where the scanner marks every value and the shape says where.
    pub fn with_slots(schema: Schema, infos: Vec<SlotInfo>) -> Self {
        Self { schema, infos, marks: 0 }
    }

    pub fn slot_at(index: usize) -> Slot {
        Slot(index)
    }

    pub fn graph(&self) -> &Graph {
        self.schema.graph()
    }

    pub fn mark_count(&self) -> usize {
        self.marks as usize
    }

    /// The fields of a slot that holds a record.
    pub fn fields(&mut self, slot: Slot) -> &[Slot] {
        if matches!(self[slot].children, Children::Closed) {
            let fields = self.graph().record(&self[slot].ty).map(|(_, fields)| fields.clone()).unwrap_or_default();
            let mut start = self[slot].start;
            let mut slots = Vec::new();
            for (index, field) in fields.iter().enumerate() {
                let end = if index + 1 == fields.len() { self[slot].end } else { self.mark() };
                slots.push(self.add(&field.ty, start, end));
                start = end;
            }
            self.infos[slot.0].children = Children::Fields(slots);
        }
        self[slot].children.slots()
    }

    /// The branches of a slot that holds a union.
    pub fn branches(&mut self, slot: Slot) -> &[Slot] {
        if matches!(self[slot].children, Children::Closed) {
            let (taken, payload, end) = (self.mark(), self.mark(), self[slot].end);
            let slots = self[slot].ty.clone().branches().iter().map(|ty| self.add(ty, payload, end)).collect();
            self.infos[slot.0].children = Children::Branches { taken, payload, slots };
        }
        self[slot].children.slots()
    }

    /// The mark that holds the branch taken by an opened union.
    pub fn taken(&self, slot: Slot) -> Mark {
        match self[slot].children {
            Children::Branches { taken, .. } => taken,
            _ => unreachable!("only `Expr::open` makes a switch, and it opens the union first"),
        }
    }

    fn mark(&mut self) -> Mark {
        self.marks += 1;
        self.marks - 1
    }

    fn add(&mut self, ty: &Type, start: Mark, end: Mark) -> Slot {
        self.infos.push(SlotInfo { ty: ty.clone(), start, end, children: Children::Closed });
        Slot(self.infos.len() - 1)
    }
}

impl Children {
    pub fn slots(&self) -> &[Slot] {
        match self {
            Self::Closed => &[],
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
