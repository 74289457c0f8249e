//! Checks that a document is JSON, and finds the slots of an `AnyJson` layout in it. All other values are skipped.

use foldhash::HashMap;
use reschema_schema_model::limits::Limits;

use super::JsonKind;
use super::text::{quote, unquote};
use super::tokens::{JsonError, ScanResult, Tokens};
use crate::format::layout::{Children, ItemSlots, Layout, Scope, Slot};
use crate::format::marks::{ItemFrames, Mark, Marks, SPARE};

pub(crate) struct DirectedScanner {
    root: ValueScan,
    objects: Vec<ObjectScan>,
    frame_size: usize,
    limits: Limits,
}

/// What to record about one value.
#[derive(Clone)]
struct ValueScan {
    marks: ValueMarks,
    /// An index into [`DirectedScanner::objects`].
    if_object: Option<usize>,
    if_array: Option<Box<ItemsScan>>,
}

/// The marks that take a value's start, its end and its [`JsonKind`].
#[derive(Clone, Copy)]
struct ValueMarks {
    start: Mark,
    end: Mark,
    taken: Mark,
}

/// The ways in which an object is read: by its known keys, as a map, or as a function's parameter. Usually only one
/// applies.
#[derive(Default)]
struct ObjectScan {
    members: Option<MembersScan>,
    as_map: Option<ItemsScan>,
    call: Option<CallScan>,
}

#[derive(Default)]
struct MembersScan {
    known: Vec<KnownKey>,
    indexes: HashMap<Vec<u8>, usize>,
    probes: Vec<ValueMarks>,
}

struct KnownKey {
    quoted: Vec<u8>,
    /// `None` if only a probe knows the key.
    value: Option<ValueScan>,
    /// The probes that do not expect it.
    probes: Vec<ValueMarks>,
}

#[derive(Clone)]
struct ItemsScan {
    first: Mark,
    count: Mark,
    frame_size: usize,
    key: Option<ValueMarks>,
    item: ValueScan,
}

struct CallScan {
    frame: Mark,
    frame_size: usize,
    parameter: usize,
}

impl DirectedScanner {
    pub fn new(layout: &Layout, limits: &Limits) -> Self {
        let mut builder = Builder { layout, objects: Vec::new(), indexes: HashMap::default() };
        let root = builder.value(Slot::ROOT);
        Self { root, objects: builder.objects, frame_size: layout.frame_size(Scope::ROOT), limits: *limits }
    }

    /// The error is the rest of a sentence about the key or value.
    pub fn scan(&self, input: &[u8], marks: &mut Marks) -> Result<(), String> {
        marks.begin(self.frame_size);
        Tokens::document(input, &self.limits, |tokens| {
            self.value(&self.root, tokens, marks, self.limits.json_depth.value)
        })
    }

    #[inline(always)]
    fn value(&self, value: &ValueScan, tokens: &mut Tokens<'_>, marks: &mut Marks, depth_left: usize) -> ScanResult {
        let inner_depth_left = depth_left.checked_sub(1).ok_or(JsonError::TooDeep)?;
        let first = tokens.start_of_value()?;
        let start = tokens.at;
        let kind = if first == b'{' {
            match value.if_object {
                Some(index) => self.object(&self.objects[index], tokens, marks, inner_depth_left)?,
                None => tokens.skip_value(depth_left)?,
            }
            JsonKind::Object
        } else if first == b'[' {
            match &value.if_array {
                Some(each) => self.each(each, tokens, marks, inner_depth_left)?,
                None => tokens.skip_value(depth_left)?,
            }
            JsonKind::Array
        } else {
            tokens.scalar(first)?
        };
        value.marks.note([start, tokens.at], kind as usize, marks);
        Ok(())
    }

    fn object(&self, object: &ObjectScan, tokens: &mut Tokens<'_>, marks: &mut Marks, depth_left: usize) -> ScanResult {
        let start = tokens.at;
        if let Some(members) = &object.members {
            self.members(members, tokens, marks, depth_left)?;
        }
        if let Some(each) = &object.as_map {
            tokens.at = start;
            self.each(each, tokens, marks, depth_left)?;
        }
        if let Some(called) = &object.call {
            tokens.at = start;
            let frame = self.add_frame(called.frame_size, marks)?;
            marks.set(called.frame, frame);
            let outer = marks.enter(frame);
            self.object(&self.objects[called.parameter], tokens, marks, depth_left)?;
            marks.enter(outer);
        }
        if tokens.at == start { tokens.skip_value(depth_left + 1) } else { Ok(()) }
    }

    fn members(
        &self,
        members: &MembersScan,
        tokens: &mut Tokens<'_>,
        marks: &mut Marks,
        depth_left: usize,
    ) -> ScanResult {
        let mut sequence = tokens.open();
        let mut expected = 0;
        while tokens.has_next(&mut sequence)? {
            let (key, index) = members.take_key(tokens, expected)?;
            let known = index.map(|index| &members.known[index]);
            for probe in known.map_or(&members.probes, |known| &known.probes) {
                if marks.get(probe.taken) == 0 {
                    probe.note(key, 1, marks);
                }
            }
            match known.and_then(|known| known.value.as_ref()) {
                // A repeated key is an error: parsers differ in which value they take, and either choice loses the
                // other.
                Some(value) if marks.get(value.marks.taken) != JsonKind::Absent as usize => {
                    return Err(JsonError::RepeatedKey(key));
                }
                Some(value) => self.value(value, tokens, marks, depth_left)?,
                None => tokens.skip_value(depth_left)?,
            }
            expected = index.map_or(expected, |index| index + 1);
        }
        Ok(())
    }

    fn each(&self, each: &ItemsScan, tokens: &mut Tokens<'_>, marks: &mut Marks, depth_left: usize) -> ScanResult {
        let mut frames = ItemFrames::default();
        let mut sequence = tokens.open();
        while tokens.has_next(&mut sequence)? {
            let frame = self.add_frame(each.frame_size, marks)?;
            marks.link(&mut frames, frame);
            let outer = marks.enter(frame);
            if let Some(key) = each.key {
                key.note(tokens.key()?, 0, marks);
            }
            self.value(&each.item, tokens, marks, depth_left)?;
            marks.enter(outer);
        }
        marks.set(each.first, frames.first);
        marks.set(each.count, frames.count);
        Ok(())
    }

    fn add_frame(&self, size: usize, marks: &mut Marks) -> ScanResult<usize> {
        marks.add_frame(size, &self.limits.item_bytes).map_err(|_| JsonError::TooManyItems)
    }
}

impl ValueMarks {
    #[inline]
    fn note(self, [start, end]: [usize; 2], branch: usize, marks: &mut Marks) {
        marks.set(self.start, start);
        marks.set(self.end, end);
        marks.set(self.taken, branch);
    }
}

impl MembersScan {
    /// Reads a key. Returns where it lies, and its index if it is known. Keys most often come in the order of the
    /// schema, so the `expected` key is tried first, which saves scanning and hashing it.
    #[inline]
    fn take_key(&self, tokens: &mut Tokens<'_>, expected: usize) -> ScanResult<([usize; 2], Option<usize>)> {
        if let Some(key) = self.known.get(expected).and_then(|known| tokens.known_key(&known.quoted)) {
            return Ok((key, Some(expected)));
        }
        let [start, end] = tokens.key()?;
        Ok(([start, end], unquote(&tokens.input[start..end], |key| self.indexes.get(key).copied()).flatten()))
    }
}

struct Builder<'a> {
    layout: &'a Layout,
    objects: Vec<ObjectScan>,
    /// Where each slot is in `objects`.
    indexes: HashMap<Slot, usize>,
}

impl Builder<'_> {
    fn marks_of(&self, slot: Slot) -> ValueMarks {
        let info = &self.layout[slot];
        let taken = if let Children::Branches { taken, .. } = info.children { taken } else { SPARE };
        ValueMarks { start: info.start, end: info.end, taken }
    }

    fn value(&mut self, slot: Slot) -> ValueScan {
        let branches = self.layout[slot].children.slots();
        let array = branches.get(JsonKind::Array as usize).and_then(|array| self.layout[*array].items);
        let object = branches.get(JsonKind::Object as usize);
        let object = object.filter(|object| self.layout[**object].is_open() || self.layout[**object].call.is_some());
        ValueScan {
            marks: self.marks_of(slot),
            if_object: object.map(|object| self.object(*object)),
            if_array: array.map(|items| Box::new(self.each(items))),
        }
    }

    fn object(&mut self, slot: Slot) -> usize {
        if let Some(index) = self.indexes.get(&slot) {
            return *index;
        }
        let layout = self.layout;
        let index = self.objects.len();
        self.objects.push(ObjectScan::default());
        self.indexes.insert(slot, index);
        self.objects[index] = ObjectScan {
            members: self.members(slot),
            as_map: layout[slot].items.map(|items| self.each(items)),
            call: layout[slot].call.map(|call| CallScan {
                frame: call.frame,
                frame_size: layout.frame_size(layout[call.parameter].scope),
                parameter: self.object(call.parameter),
            }),
        };
        index
    }

    fn members(&mut self, object: Slot) -> Option<MembersScan> {
        let Children::Members { members, probes } = &self.layout[object].children else { return None };
        let mut built = MembersScan::default();
        built.probes.extend(probes.iter().map(|probe| self.marks_of(probe.slot)));
        let with_slots = members.iter().map(|member| (&member.key, Some(member.slot)));
        let only_expected = probes.iter().flat_map(|probe| &probe.expected).map(|key| (key, None));
        for (key, slot) in with_slots.chain(only_expected) {
            if built.indexes.contains_key(key.as_bytes()) {
                continue;
            }
            let mut quoted = Vec::new();
            quote(key, &mut quoted);
            let not_expecting = probes.iter().filter(|probe| !probe.expected.contains(key));
            let probes = not_expecting.map(|probe| self.marks_of(probe.slot)).collect();
            built.indexes.insert(key.as_bytes().to_vec(), built.known.len());
            built.known.push(KnownKey { quoted, value: slot.map(|slot| self.value(slot)), probes });
        }
        Some(built)
    }

    fn each(&mut self, ItemSlots { first, count, key, item }: ItemSlots) -> ItemsScan {
        let frame_size = self.layout.frame_size(self.layout[item].scope);
        ItemsScan { first, count, frame_size, key: key.map(|key| self.marks_of(key)), item: self.value(item) }
    }
}
