//! Checks that a datum is well formed, and notes where its slots lie.

use std::collections::HashMap;
use std::ops::Range;

use reschema_schema_model::graph::{Body, Graph, Kind, Primitive, Type, TypeId};
use reschema_schema_model::limits::{Limit, Limits};

use super::leaf::{Leaf, NOTHING, read_index};
use super::shortcut::Shortcut;
use super::varint::read_long;
use crate::format::layout::{CallSite, Children, ItemSlots, Layout, Scope, Slot};
use crate::format::marks::{END, ItemFrames, Mark, Marks, SPARE, START};
use crate::format::shown_path;

/// [`Scanner::describe`] completes these two reasons with their limits.
const TOO_DEEP: &str = "values nest deeper than ";
const TOO_MANY: &str = "the items and recursive records that the transforms look into need more memory than ";
/// An item that is encoded in zero bytes still costs a frame, so the input's length does not bound such items. They are
/// refused once the frames take this many bytes.
const MAX_BYTES_FOR_EMPTY_ITEMS: usize = 8 << 20;
/// A record's shortcut is copied for each field that holds the record. Past this many hops in all, no more are copied.
const MAX_HOPS: usize = 100_000;

/// How to get past one value.
#[derive(Clone)]
enum Skip {
    Leaf(Leaf),
    /// `[null, T]` or `[T, null]`, the most common type of all. The byte is the encoded index of the null branch.
    Optional(u8, Leaf),
    Union(Box<[Skip]>),
    Array(Box<Skip>),
    Map(Box<Skip>),
    /// An index into [`Scanner::records`].
    Record(usize),
    /// A union whose branch and payload are marked.
    Opened {
        taken: Mark,
        payload: Mark,
        branches: Box<[Skip]>,
    },
    Items(Box<ItemsSkip>),
    Call(Box<CallSkip>),
}

/// An array or a map whose items each get a frame.
#[derive(Clone)]
struct ItemsSkip {
    first: Mark,
    count: Mark,
    frame_size: usize,
    /// For a map, the marks around the key.
    key: Option<[Mark; 2]>,
    item: Skip,
}

/// A record that gets a frame, as the parameter of functions.
#[derive(Clone)]
struct CallSkip {
    frame: Mark,
    frame_size: usize,
    /// An index into [`Scanner::records`].
    parameter: usize,
    /// How to mark its slots in the caller's frame, if it has some there too.
    in_place: Option<Skip>,
}

#[derive(Default)]
struct RecordSkip {
    fields: Vec<FieldSkip>,
    /// The runs cover all fields, in order.
    runs: Vec<FieldRun>,
}

struct FieldSkip {
    name: String,
    skip: Skip,
    end: Mark,
}

/// Neighbouring fields that all have a shortcut, or all have none.
struct FieldRun {
    fields: Range<usize>,
    shortcut: Option<Shortcut>,
}

pub(crate) struct Scanner {
    root: Skip,
    records: Vec<RecordSkip>,
    frame_size: usize,
    max_depth: Limit,
    max_item_bytes: Limit,
}

/// Where and why a datum is not what its schema says.
pub(crate) struct Malformed {
    reason: &'static str,
    at: usize,
    /// The names of the fields around the error, innermost first.
    path: Vec<String>,
}

type ScanResult = Result<usize, Box<Malformed>>;

impl Scanner {
    pub fn new(layout: &Layout, limits: &Limits) -> Self {
        let mut builder = Builder {
            layout,
            graph: layout.graph(),
            records: Vec::new(),
            known: HashMap::new(),
            parameters: HashMap::new(),
            hop_count: 0,
        };
        Self {
            root: builder.slot(Slot::ROOT),
            records: builder.records,
            frame_size: layout.frame_size(Scope::ROOT),
            max_depth: limits.datum_depth,
            max_item_bytes: limits.item_bytes,
        }
    }

    /// Scans the datum at the start of `input`, and returns its length.
    #[inline(always)]
    pub fn scan(&self, input: &[u8], marks: &mut Marks) -> ScanResult {
        marks.begin(self.frame_size);
        let end = self.value(&self.root, input, 0, marks, self.max_depth.value)?;
        marks.set(END, end);
        Ok(end)
    }

    /// Why the scan failed, as the rest of a sentence about the key or value.
    pub fn describe(&self, malformed: &Malformed) -> String {
        let path = &malformed.path;
        let field = if path.is_empty() { String::new() } else { format!(", in `{}`", shown_path(path)) };
        let limit = match malformed.reason {
            TOO_DEEP => self.max_depth.to_string(),
            TOO_MANY => self.max_item_bytes.to_string(),
            _ => String::new(),
        };
        let Malformed { at, reason, .. } = malformed;
        format!("does not fit its schema: at byte {at} of the Avro data{field}, {reason}{limit}")
    }

    #[inline]
    fn record(
        &self,
        record: &RecordSkip,
        input: &[u8],
        mut at: usize,
        marks: &mut Marks,
        depth_left: usize,
    ) -> ScanResult {
        for run in &record.runs {
            let shortcut = run.shortcut.as_ref().filter(|shortcut| shortcut.depth <= depth_left);
            if let Some(end) = shortcut.and_then(|shortcut| shortcut.skip(input, at, marks.current_frame())) {
                at = end;
                continue;
            }
            for field in &record.fields[run.fields.clone()] {
                at =
                    self.value(&field.skip, input, at, marks, depth_left).map_err(|error| error.inside(&field.name))?;
                marks.set(field.end, at);
            }
        }
        Ok(at)
    }

    /// Skips one value. Records and opened unions are picked out by plain tests, which saves an indirect jump.
    #[inline(always)]
    fn value<'s>(
        &'s self,
        mut skip: &'s Skip,
        input: &[u8],
        mut at: usize,
        marks: &mut Marks,
        depth_left: usize,
    ) -> ScanResult {
        let depth_left = depth_left.checked_sub(1).ok_or_else(|| malformed(TOO_DEEP, at))?;
        if let Skip::Opened { taken, payload, branches } = skip {
            let index;
            (index, at) = branch(branches.len(), input, at)?;
            marks.set(*taken, index);
            marks.set(*payload, at);
            skip = &branches[index];
        }
        match skip {
            Skip::Record(index) => self.record(&self.records[*index], input, at, marks, depth_left),
            Skip::Leaf(NOTHING) => Ok(at),
            _ => self.other(skip, input, at, marks, depth_left),
        }
    }

    #[inline(never)]
    fn other(&self, skip: &Skip, input: &[u8], at: usize, marks: &mut Marks, depth_left: usize) -> ScanResult {
        let leaf = |leaf: Leaf, at| leaf.skip(input, at).ok_or_else(|| malformed(leaf.why_malformed(), at));
        match skip {
            Skip::Leaf(kind) => leaf(*kind, at),
            Skip::Optional(null, kind) => match branch(2, input, at)? {
                (index, at) if index == usize::from(null / 2) => Ok(at),
                (_, at) => leaf(*kind, at),
            },
            Skip::Union(branches) => {
                let (index, at) = branch(branches.len(), input, at)?;
                self.value(&branches[index], input, at, marks, depth_left)
            }
            Skip::Opened { .. } | Skip::Record(_) => self.value(skip, input, at, marks, depth_left),
            // An item of any other type takes a byte at least, so the input bounds the loop.
            Skip::Array(item) if matches!(**item, Skip::Leaf(NOTHING)) => blocks(input, at, |_, at| Ok(at)),
            Skip::Array(item) => blocks(input, at, |count, at| {
                (0..count).try_fold(at, |at, _| self.value(item, input, at, marks, depth_left))
            }),
            Skip::Map(item) => blocks(input, at, |count, at| {
                (0..count).try_fold(at, |at, _| self.value(item, input, leaf(Leaf::Bytes, at)?, marks, depth_left))
            }),
            Skip::Items(each) => self.each(each, input, at, marks, depth_left),
            Skip::Call(called) => self.called(called, input, at, marks, depth_left),
        }
    }

    #[inline(never)]
    fn each(&self, each: &ItemsSkip, input: &[u8], at: usize, marks: &mut Marks, depth_left: usize) -> ScanResult {
        let mut frames = ItemFrames::default();
        let end = blocks(input, at, |count, mut at| {
            for _ in 0..count {
                let start = at;
                let frame =
                    marks.add_frame(each.frame_size, &self.max_item_bytes).map_err(|_| malformed(TOO_MANY, at))?;
                marks.link(&mut frames, frame);
                let outer = marks.enter(frame);
                if let Some([key_start, key_end]) = each.key {
                    at = Leaf::Bytes.skip(input, at).ok_or_else(|| malformed(Leaf::Bytes.why_malformed(), at))?;
                    marks.set(key_start, start);
                    marks.set(key_end, at);
                }
                marks.set(START, at);
                at = self.value(&each.item, input, at, marks, depth_left)?;
                marks.set(END, at);
                marks.enter(outer);
                if at == start && marks.bytes() > MAX_BYTES_FOR_EMPTY_ITEMS {
                    return Err(malformed("an array claims more zero-byte items than the transforms can process", at));
                }
            }
            Ok(at)
        })?;
        marks.set(each.first, frames.first);
        marks.set(each.count, frames.count);
        Ok(end)
    }

    #[inline(never)]
    fn called(&self, called: &CallSkip, input: &[u8], at: usize, marks: &mut Marks, depth_left: usize) -> ScanResult {
        let frame = marks.add_frame(called.frame_size, &self.max_item_bytes).map_err(|_| malformed(TOO_MANY, at))?;
        marks.set(called.frame, frame);
        let outer = marks.enter(frame);
        marks.set(START, at);
        let end = self.record(&self.records[called.parameter], input, at, marks, depth_left)?;
        marks.set(END, end);
        marks.enter(outer);
        match &called.in_place {
            Some(skip) => self.value(skip, input, at, marks, depth_left + 1),
            None => Ok(end),
        }
    }
}

#[inline]
fn branch(count: usize, input: &[u8], at: usize) -> Result<(usize, usize), Box<Malformed>> {
    read_index(count, input, at).ok_or_else(|| malformed("a union index is missing or names no branch", at))
}

/// Walks the blocks of an array or a map. `items` is given a count and a position, and skips that many items.
fn blocks(input: &[u8], mut at: usize, mut items: impl FnMut(u64, usize) -> ScanResult) -> ScanResult {
    let long = |at| read_long(input, at).ok_or_else(|| malformed("an item count is cut short", at));
    loop {
        at = match long(at)? {
            (0, end) => return Ok(end),
            (count @ 1.., start) => items(count.unsigned_abs(), start)?,
            (negated, size_at) => {
                let (size, start) = long(size_at)?;
                let end = items(negated.unsigned_abs(), start)?;
                if usize::try_from(size) != Ok(end - start) {
                    return Err(malformed("a block of an array or a map is not of the size that it states", size_at));
                }
                end
            }
        };
    }
}

#[cold]
fn malformed(reason: &'static str, at: usize) -> Box<Malformed> {
    Box::new(Malformed { reason, at, path: Vec::new() })
}

impl Malformed {
    #[cold]
    fn inside(mut self: Box<Self>, field: &str) -> Box<Self> {
        self.path.push(field.to_owned());
        self
    }
}

struct Builder<'a> {
    layout: &'a Layout,
    graph: &'a Graph,
    records: Vec<RecordSkip>,
    known: HashMap<TypeId, Skip>,
    /// Where each parameter is in `records`.
    parameters: HashMap<Slot, usize>,
    hop_count: usize,
}

impl Builder<'_> {
    fn slot(&mut self, slot: Slot) -> Skip {
        let info = &self.layout[slot];
        let Some(CallSite { frame, parameter }) = info.call else { return self.in_place(slot) };
        Skip::Call(Box::new(CallSkip {
            frame,
            frame_size: self.layout.frame_size(self.layout[parameter].scope),
            parameter: self.parameter(parameter),
            in_place: info.is_open().then(|| self.in_place(slot)),
        }))
    }

    fn in_place(&mut self, slot: Slot) -> Skip {
        let layout = self.layout;
        let info = &layout[slot];
        match (&info.children, info.items) {
            (Children::Fields(_), _) => {
                let fields = self.fields(slot);
                self.records.push(fields);
                Skip::Record(self.records.len() - 1)
            }
            (Children::Branches { taken, payload, slots }, _) => Skip::Opened {
                taken: *taken,
                payload: *payload,
                branches: slots.iter().map(|branch| self.slot(*branch)).collect(),
            },
            (_, Some(ItemSlots { first, count, key, item })) => Skip::Items(Box::new(ItemsSkip {
                first,
                count,
                frame_size: layout.frame_size(layout[item].scope),
                key: key.map(|key| [layout[key].start, layout[key].end]),
                item: self.slot(item),
            })),
            _ => self.ty(&info.ty),
        }
    }

    fn parameter(&mut self, slot: Slot) -> usize {
        if let Some(index) = self.parameters.get(&slot) {
            return *index;
        }
        let index = self.records.len();
        self.records.push(RecordSkip::default());
        self.parameters.insert(slot, index);
        self.records[index] = self.fields(slot);
        index
    }

    /// How to skip the fields of the record in `slot`, whether the slot has been opened or not.
    fn fields(&mut self, slot: Slot) -> RecordSkip {
        let layout = self.layout;
        let Some((id, fields)) = self.graph.record(&layout[slot].ty) else { return RecordSkip::default() };
        let skips = match &layout[slot].children {
            Children::Fields(slots) => slots.iter().map(|field| (self.slot(*field), layout[*field].end)).collect(),
            _ => fields.iter().map(|field| (self.ty(&field.ty), SPARE)).collect(),
        };
        self.new_record(id, skips)
    }

    fn ty(&mut self, ty: &Type) -> Skip {
        match &ty.kind {
            Kind::Primitive(primitive) => Skip::Leaf(match primitive {
                Primitive::Null => NOTHING,
                Primitive::Boolean => Leaf::Boolean,
                Primitive::Int => Leaf::Int,
                Primitive::Long => Leaf::Long,
                Primitive::Float => Leaf::Fixed(4),
                Primitive::Double => Leaf::Fixed(8),
                Primitive::Bytes | Primitive::String => Leaf::Bytes,
            }),
            Kind::Array(item) => Skip::Array(self.ty(item).into()),
            Kind::Map(item) => Skip::Map(self.ty(item).into()),
            Kind::Union(branches) => {
                let branches: Box<[_]> = branches.iter().map(|branch| self.ty(branch)).collect();
                match *branches {
                    [Skip::Leaf(NOTHING), Skip::Leaf(leaf)] => Skip::Optional(0, leaf),
                    [Skip::Leaf(leaf), Skip::Leaf(NOTHING)] => Skip::Optional(2, leaf),
                    _ => Skip::Union(branches),
                }
            }
            Kind::Named(id) => match &self.graph[*id].body {
                Body::Enum { symbols } => Skip::Leaf(Leaf::Enum(symbols.len())),
                Body::Fixed { size } => Skip::Leaf(Leaf::Fixed(*size)),
                Body::Record { .. } => self.known.get(id).cloned().unwrap_or_else(|| self.record(*id)),
            },
        }
    }

    fn record(&mut self, id: TypeId) -> Skip {
        let index = self.records.len();
        self.records.push(RecordSkip::default());
        self.known.insert(id, Skip::Record(index));
        let skips: Vec<_> = self.graph.fields(id).iter().map(|field| (self.ty(&field.ty), SPARE)).collect();
        // A record that is encoded in zero bytes is never walked. If it were reused at many levels, the walk would take
        // exponential time without consuming any input.
        if skips.iter().all(|(skip, _)| matches!(skip, Skip::Leaf(NOTHING))) {
            self.known.insert(id, Skip::Leaf(NOTHING));
        }
        self.records[index] = self.new_record(id, skips);
        self.known[&id].clone()
    }

    /// `skips` says for each field how to skip it, and which mark takes its end.
    fn new_record(&mut self, id: TypeId, skips: Vec<(Skip, Mark)>) -> RecordSkip {
        let mut record = RecordSkip::default();
        for (index, (field, (skip, end))) in self.graph.fields(id).iter().zip(skips).enumerate() {
            let shortcut = self.shortcut(&skip, end);
            self.hop_count += shortcut.as_ref().map_or(0, Shortcut::hop_count);
            match (record.runs.last_mut(), shortcut) {
                (Some(FieldRun { fields, shortcut: Some(earlier) }), Some(shortcut)) => {
                    earlier.append(shortcut);
                    fields.end += 1;
                }
                (Some(FieldRun { fields, shortcut: None }), None) => fields.end += 1,
                (_, shortcut) => record.runs.push(FieldRun { fields: index..index + 1, shortcut }),
            }
            record.fields.push(FieldSkip { name: field.name.clone(), skip, end });
        }
        record
    }

    fn shortcut(&self, skip: &Skip, end: Mark) -> Option<Shortcut> {
        let or_null = |branches: &[Skip], opened| match branches {
            [Skip::Leaf(NOTHING), other] => self.shortcut(other, end)?.or_null(0, opened, end),
            [other, Skip::Leaf(NOTHING)] => self.shortcut(other, end)?.or_null(1, opened, end),
            _ => None,
        };
        match skip {
            Skip::Leaf(leaf) => Some(Shortcut::of_leaf(*leaf, end)),
            Skip::Optional(null, leaf) => Shortcut::of_leaf(*leaf, end).or_null(null / 2, None, end),
            Skip::Union(branches) => or_null(branches, None),
            Skip::Opened { taken, payload, branches } => or_null(branches, Some([*taken, *payload])),
            // A record that contains itself has no runs yet.
            Skip::Record(index) => match &self.records[*index].runs[..] {
                [FieldRun { shortcut: Some(all_fields), .. }] if self.hop_count < MAX_HOPS => all_fields.nested(end),
                _ => None,
            },
            _ => None,
        }
    }
}
