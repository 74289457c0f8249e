//! Shows that a program writes just what it reads, for every Avro datum. It follows the program with a cursor in the
//! input: each copy must begin where the last one ended, and nothing may be added but the union index that was read.
//!
//! A loop writes an array as one block, however many the input has. That counts as the same, as it decodes the same.

use std::collections::{HashMap, HashSet};

use super::program::{Compiled, ItemLoop, Op, Program};
use crate::format::avro::varint::write_long;
use crate::format::layout::{Children, Layout, Scope, Slot};
use crate::format::marks::{END, Mark, START};

/// Whether the program only copies its input. It is also false where that cannot be shown, as for a conversion that
/// happens to change nothing.
pub(super) fn is_identity(program: &Compiled, layout: &Layout) -> bool {
    let mut check =
        IdentityCheck { layout, functions: &program.functions, owners: owners(layout), called: HashSet::new() };
    check.copies_frame(&program.main, Scope::ROOT)
}

struct IdentityCheck<'a> {
    layout: &'a Layout,
    functions: &'a [Program],
    /// The slot that each switch, loop and call works on, keyed by the mark that it reads.
    owners: HashMap<(Scope, Mark), Slot>,
    /// The functions that have been shown to copy. A function that is still being checked is assumed to copy, which
    /// ends the recursion.
    called: HashSet<usize>,
}

/// A position in the input, and the bytes before it that the program must still write.
struct CopyCursor {
    mark: Mark,
    /// The index of the union branch that begins here.
    index: Vec<u8>,
    /// The end of a map's key, which has marks of its own. The item begins there.
    key_end: Option<Mark>,
}

impl CopyCursor {
    fn at(mark: Mark) -> Self {
        Self { mark, index: Vec::new(), key_end: None }
    }
}

impl IdentityCheck<'_> {
    fn copies_frame(&mut self, program: &Program, scope: Scope) -> bool {
        self.follow(program, scope, CopyCursor::at(START)) == Some(END)
    }

    /// The mark up to which the program has copied the input; `None` if it does anything else.
    fn follow(&mut self, program: &Program, scope: Scope, mut cursor: CopyCursor) -> Option<Mark> {
        for instruction in program.instructions() {
            if instruction.literal != std::mem::take(&mut cursor.index) {
                return None;
            }
            if let Some((from, to)) = instruction.copy {
                if from != cursor.mark {
                    return None;
                }
                cursor.mark = if Some(to) == cursor.key_end { START } else { to };
            }
            if let Some(op) = &instruction.then {
                let slot = &self.layout[self.copied_by(op, scope)?];
                if slot.start != cursor.mark {
                    return None;
                }
                cursor.mark = slot.end;
            }
        }
        cursor.index.is_empty().then_some(cursor.mark)
    }

    /// The slot that the operation copies, if that is what it does.
    fn copied_by(&mut self, op: &Op, scope: Scope) -> Option<Slot> {
        match op {
            Op::Switch(taken, arms) => self.owner(scope, *taken).filter(|union| self.copies_branches(*union, arms)),
            Op::Loop(each) => self.owner(scope, each.first).filter(|collection| self.copies_items(*collection, each)),
            Op::Call { frame, scope: inner, function } => {
                let is_new = self.called.insert(*function);
                if is_new && !self.copies_frame(&self.functions[*function], *inner) {
                    return None;
                }
                self.owner(scope, *frame)
            }
            _ => None,
        }
    }

    fn owner(&self, scope: Scope, mark: Mark) -> Option<Slot> {
        self.owners.get(&(scope, mark)).copied()
    }

    fn copies_branches(&mut self, union: Slot, arms: &[Program]) -> bool {
        let layout = self.layout;
        layout[union].children.slots().iter().zip(arms).zip(0..).all(|((branch, arm), index)| {
            let branch = &layout[*branch];
            let mut cursor = CopyCursor::at(branch.start);
            write_long(index, &mut cursor.index);
            match self.follow(arm, branch.scope, cursor) {
                Some(reached) => reached == branch.end || reached == branch.start && branch.ty.is_null(),
                None => false,
            }
        })
    }

    fn copies_items(&mut self, collection: Slot, each: &ItemLoop) -> bool {
        let Some(items) = self.layout[collection].items else { return false };
        let cursor = match items.key.map(|key| &self.layout[key]) {
            Some(key) => CopyCursor { key_end: Some(key.end), ..CopyCursor::at(key.start) },
            None => CopyCursor::at(START),
        };
        self.follow(&each.body, each.scope, cursor) == Some(END)
    }
}

fn owners(layout: &Layout) -> HashMap<(Scope, Mark), Slot> {
    let mut owners = HashMap::new();
    for slot in layout.slots() {
        let info = &layout[slot];
        let taken = if let Children::Branches { taken, .. } = info.children { Some(taken) } else { None };
        let marks = [taken, info.items.map(|items| items.first), info.call.map(|call| call.frame)];
        owners.extend(marks.into_iter().flatten().map(|mark| ((info.scope, mark), slot)));
    }
    owners
}
