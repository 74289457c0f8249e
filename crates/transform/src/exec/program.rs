//! The operations that write an output, and the loop that runs them.

use std::sync::Arc;

use crate::convert::{Conversion, Encoder};
use crate::draft::expr::Expr;
use crate::format::layout::{Layout, Mark};
use crate::record::Meta;
use crate::{Error, Format, Part, Record};

/// Every instruction has the same three parts, any of which may be empty, so that running one takes no indirect jump.
#[derive(Debug, Default)]
struct Instruction {
    /// Most often a union's index, or a run of nulls.
    literal: Vec<u8>,
    /// The input between two marks.
    copy: Option<(Mark, Mark)>,
    then: Option<Op>,
}

#[derive(Debug)]
enum Op {
    /// The arm that the mark's content selects.
    Switch(Mark, Vec<Program>),
    Meta(Meta, Format),
    /// Converts what the inner program writes.
    Convert(Arc<Conversion>, Program),
}

/// Instructions that merge with their neighbours as they are appended.
#[derive(Debug, Default)]
pub(crate) struct Program(Vec<Instruction>);

impl Program {
    pub fn literal(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.last_if(|it| it.copy.is_none()).literal.extend_from_slice(bytes);
        }
    }

    pub fn copy(&mut self, from: Mark, to: Mark) {
        let copy = &mut self.last_if(|it| it.copy.is_none_or(|(_, end)| end == from)).copy;
        *copy = Some((copy.map_or(from, |(start, _)| start), to));
    }

    fn then(&mut self, op: Op) {
        self.last_if(|_| true).then = Some(op);
    }

    /// The last instruction if it has room, else a new one.
    fn last_if(&mut self, has_room: impl Fn(&Instruction) -> bool) -> &mut Instruction {
        if !self.0.last().is_some_and(|it| it.then.is_none() && has_room(it)) {
            self.0.push(Instruction::default());
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
    }

    /// One case as it is, without a union's index. A record here is one that a conversion reads.
    pub fn case(&mut self, expr: &Expr, layout: &Layout) {
        match expr {
            Expr::Null | Expr::Switch(..) => {}
            Expr::Slot(slot) => self.copy(layout[*slot].start, layout[*slot].end),
            Expr::Constant(_, bytes) => self.literal(bytes),
            Expr::Meta(meta, format) => self.then(Op::Meta(*meta, *format)),
            Expr::Record(_, fields) => fields.iter().for_each(|it| self.case(it, layout)),
            Expr::Convert(conversion, inner) => {
                let mut source = Self::default();
                source.case(inner, layout);
                self.then(Op::Convert(conversion.clone(), source));
            }
        }
    }

    /// The arms of a switch on `mark`, to append to. All leaves under one optional record so share
    /// one switch, and their nulls become one literal.
    pub fn switch(&mut self, mark: Mark, count: usize) -> &mut [Self] {
        if !matches!(self.0.last().and_then(|it| it.then.as_ref()), Some(Op::Switch(last, _)) if *last == mark) {
            self.then(Op::Switch(mark, std::iter::repeat_with(Self::default).take(count).collect()));
        }
        match self.0.last_mut().and_then(|it| it.then.as_mut()) {
            Some(Op::Switch(_, arms)) => arms,
            _ => &mut [],
        }
    }

    pub fn run(&self, scanned: &ScannedPart<'_>, out: &mut Vec<u8>) -> Result<(), Box<Error>> {
        for instruction in &self.0 {
            match instruction.literal[..] {
                [] => {}
                [byte] => out.push(byte),
                _ => out.extend_from_slice(&instruction.literal),
            }
            if let Some((from, to)) = instruction.copy {
                scanned.copy(from, to, out);
            }
            let Some(op) = &instruction.then else { continue };
            match op {
                Op::Switch(mark, arms) => arms[scanned.marks[*mark as usize]].run(scanned, out)?,
                Op::Meta(meta, format) => {
                    Encoder::new(*format, out).whole(scanned.record.meta(*meta).unwrap_or_default()).unwrap_or_default()
                }
                Op::Convert(conversion, source) => source.convert(conversion, scanned, out)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn convert(&self, conversion: &Conversion, scanned: &ScannedPart<'_>, out: &mut Vec<u8>) -> Result<(), Box<Error>> {
        let converted = match self.0[..] {
            [Instruction { ref literal, copy: Some((from, to)), then: None }] if literal.is_empty() => {
                conversion.run(scanned.between(from, to), out)
            }
            _ => {
                let mut made = Vec::new();
                self.run(scanned, &mut made)?;
                conversion.run(&made, out)
            }
        };
        converted.map_err(|why| {
            let what = if conversion.field.is_empty() { "it".to_owned() } else { format!("`{}`", conversion.field) };
            Box::new(Error::Record { part: scanned.part, reason: format!("cannot be converted: {what} {why}") })
        })
    }
}

/// One part of a record, with the marks of its successful scan.
pub(crate) struct ScannedPart<'a> {
    record: &'a Record<'a>,
    part: Part,
    input: &'a [u8],
    marks: &'a [usize],
}

impl<'a> ScannedPart<'a> {
    pub fn new(record: &'a Record<'a>, part: Part, marks: &'a [Vec<usize>; 2]) -> Self {
        Self { record, part, input: record.part(part).unwrap_or_default(), marks: &marks[part] }
    }

    /// Most values are short. To copy a fixed number of bytes and cut off the surplus is two instructions, where a
    /// copy of just so many is a call.
    #[inline(always)]
    fn copy(&self, from: Mark, to: Mark, out: &mut Vec<u8>) {
        let (start, end) = (self.marks[from as usize], self.marks[to as usize]);
        match self.input[start..].first_chunk::<32>() {
            Some(chunk) if end - start <= chunk.len() => {
                let length = out.len() + (end - start);
                out.extend_from_slice(chunk);
                out.truncate(length);
            }
            _ => out.extend_from_slice(&self.input[start..end]),
        }
    }

    fn between(&self, from: Mark, to: Mark) -> &'a [u8] {
        &self.input[self.marks[from as usize]..self.marks[to as usize]]
    }
}
