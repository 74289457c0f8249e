//! The operations that write an output, and the loop that runs them.

use std::sync::Arc;

use crate::convert::{Conversion, ConversionError, Encoder};
use crate::format::avro::varint::{write_bytes, write_long};
use crate::format::layout::Scope;
use crate::format::marks::{Mark, Marks};
use crate::format::scratch::with_scratch;
use crate::format::shown_key;
use crate::record::Meta;
use crate::{Error, Format, Part, Record};

/// The error is boxed, so that the result of every instruction fits in a register.
type RunResult = Result<(), Box<Error>>;

/// A program, and the functions that it calls.
#[derive(Debug, Default)]
pub(crate) struct Compiled {
    pub main: Program,
    pub functions: Vec<Program>,
}

/// Every instruction has the same three parts, any of which may be empty, so that running one takes no indirect jump.
#[derive(Debug, Default)]
pub(super) struct Instruction {
    /// Most often a union's index, or a run of nulls.
    pub literal: Vec<u8>,
    /// The input between two marks.
    pub copy: Option<(Mark, Mark)>,
    pub then: Option<Op>,
}

#[derive(Debug)]
pub(super) enum Op {
    /// Runs the arm whose index the mark holds.
    Switch(Mark, Vec<Program>),
    Meta(Meta, Format),
    Header(Arc<str>),
    /// Converts the input between two marks.
    ConvertInput(Arc<Conversion>, Mark, Mark),
    /// Converts what the inner program writes.
    Convert(Arc<Conversion>, Program),
    Loop(Box<ItemLoop>),
    /// Runs a function in the frame whose place the mark holds.
    Call {
        frame: Mark,
        scope: Scope,
        function: usize,
    },
    /// Runs the program in the frame of an enclosing scope.
    InScope(Scope, Program),
    /// Runs the first arm if the test writes anything, and otherwise the second.
    IfAny(Program, Box<[Program; 2]>),
    /// Rejects the record for this reason. The marks, if any, lie around a JSON key to print after it.
    Fail(Arc<str>, Option<[Mark; 2]>),
}

/// Writes an array or a map, by running the body in the frame of each item.
#[derive(Debug)]
pub(super) struct ItemLoop {
    pub first: Mark,
    pub count: Mark,
    pub scope: Scope,
    pub format: Format,
    pub body: Program,
}

/// Instructions that merge with their neighbours as they are appended.
#[derive(Debug, Default)]
pub(crate) struct Program(Vec<Instruction>);

impl Program {
    pub(super) fn instructions(&self) -> &[Instruction] {
        &self.0
    }

    pub fn literal(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.last_if(|last| last.copy.is_none()).literal.extend_from_slice(bytes);
        }
    }

    pub fn copy(&mut self, from: Mark, to: Mark) {
        let copy = &mut self.last_if(|last| last.copy.is_none_or(|(_, end)| end == from)).copy;
        *copy = Some((copy.map_or(from, |(start, _)| start), to));
    }

    pub(super) fn then(&mut self, op: Op) {
        self.last_if(|_| true).then = Some(op);
    }

    /// Appends the conversion of what `source` writes.
    pub fn convert(&mut self, conversion: Arc<Conversion>, source: Self) {
        self.then(match source.0[..] {
            [Instruction { ref literal, copy: Some((from, to)), then: None }] if literal.is_empty() => {
                Op::ConvertInput(conversion, from, to)
            }
            _ => Op::Convert(conversion, source),
        });
    }

    /// The last instruction if more can be merged into it, and otherwise a new one.
    fn last_if(&mut self, has_room: impl Fn(&Instruction) -> bool) -> &mut Instruction {
        if !self.0.last().is_some_and(|last| last.then.is_none() && has_room(last)) {
            self.0.push(Instruction::default());
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
    }

    /// The arms of a switch on `mark`, to append to. If the program already ends with such a switch, that one is
    /// reused. All leaves under one optional record therefore share one switch, and their nulls become one literal.
    pub fn switch(&mut self, mark: Mark, count: usize) -> &mut [Self] {
        if !matches!(self.0.last().and_then(|last| last.then.as_ref()), Some(Op::Switch(on, _)) if *on == mark) {
            self.then(Op::Switch(mark, std::iter::repeat_with(Self::default).take(count).collect()));
        }
        match self.0.last_mut().and_then(|last| last.then.as_mut()) {
            Some(Op::Switch(_, arms)) => arms,
            _ => &mut [],
        }
    }

    fn run(&self, frame: &ActiveFrame<'_>, out: &mut Vec<u8>) -> RunResult {
        for instruction in &self.0 {
            instruction.write(frame, out);
            match &instruction.then {
                None => {}
                Some(Op::Switch(mark, arms)) => {
                    let arm = &arms[frame.marks[*mark as usize]];
                    match &arm.0[..] {
                        // Most arms are so short that a call would cost more than they do.
                        [only @ Instruction { then: None, .. }] => only.write(frame, out),
                        _ => arm.run(frame, out)?,
                    }
                }
                Some(Op::ConvertInput(conversion, from, to)) => {
                    frame.convert(conversion, frame.between(*from, *to), out)?
                }
                Some(other) => other.run(frame, out)?,
            }
        }
        Ok(())
    }
}

impl Instruction {
    /// Writes the literal and the copy, but does not run `then`.
    #[inline(always)]
    fn write(&self, frame: &ActiveFrame<'_>, out: &mut Vec<u8>) {
        match self.literal[..] {
            [] => {}
            [byte] => out.push(byte),
            _ => out.extend_from_slice(&self.literal),
        }
        if let Some((from, to)) = self.copy {
            frame.copy(from, to, out);
        }
    }
}

impl Compiled {
    /// Runs the program on one part of a record. `marks` must come from a scan of that record.
    #[inline]
    pub fn run(&self, record: &Record<'_>, part: Part, marks: &[Marks; 2], out: &mut Vec<u8>) -> Result<(), Error> {
        let run = RunContext { record, part, marks: &marks[part], functions: &self.functions };
        let input = record.part(part).unwrap_or_default();
        let frame = ActiveFrame { run: &run, input, marks: marks[part].root(), scope: Scope::ROOT, outer: None };
        self.main.run(&frame, out).map_err(|error| *error)
    }
}

impl Op {
    #[inline(never)]
    fn run(&self, frame: &ActiveFrame<'_>, out: &mut Vec<u8>) -> RunResult {
        match self {
            Self::Switch(mark, arms) => arms[frame.marks[*mark as usize]].run(frame, out),
            Self::Meta(meta, format) => {
                Encoder::new(*format, out).whole(frame.run.record.meta(*meta).unwrap_or_default()).unwrap_or_default();
                Ok(())
            }
            Self::Header(name) => {
                let header = frame.run.record.headers().iter().rfind(|(known, _)| *known == &**name);
                write_bytes(header.and_then(|(_, value)| *value).unwrap_or_default(), out);
                Ok(())
            }
            Self::ConvertInput(conversion, from, to) => frame.convert(conversion, frame.between(*from, *to), out),
            Self::Convert(conversion, source) => with_scratch(|made| {
                source.run(frame, made)?;
                frame.convert(conversion, made, out)
            }),
            Self::Loop(item_loop) => item_loop.run(frame, out),
            Self::Call { frame: place, scope, function } => {
                let marks = frame.run.marks.frame(frame.marks[*place as usize]);
                frame.run.functions[*function].run(&frame.enter(*scope, marks), out)
            }
            Self::InScope(scope, program) => program.run(&frame.enter(*scope, frame.marks_of(*scope)), out),
            Self::IfAny(test, arms) => {
                let length = out.len();
                test.run(frame, out)?;
                let arm = if out.len() > length { &arms[0] } else { &arms[1] };
                out.truncate(length);
                arm.run(frame, out)
            }
            Self::Fail(reason, key) => Err(frame.failure(reason, *key)),
        }
    }
}

impl ItemLoop {
    fn run(&self, frame: &ActiveFrame<'_>, out: &mut Vec<u8>) -> RunResult {
        let is_json = self.format == Format::Json;
        let mut place = frame.marks[self.first as usize];
        let count = frame.marks[self.count as usize];
        if is_json {
            out.push(b'[');
        } else if count > 0 {
            write_long(count as i64, out);
        }
        for index in 0..count {
            if is_json && index > 0 {
                out.push(b',');
            }
            self.body.run(&frame.enter(self.scope, frame.run.marks.frame(place)), out)?;
            place = frame.run.marks.next(place);
        }
        out.push(if is_json { b']' } else { 0 });
        Ok(())
    }
}

/// What all frames of one run share.
struct RunContext<'a> {
    record: &'a Record<'a>,
    part: Part,
    marks: &'a Marks,
    functions: &'a [Program],
}

/// The marks of the scope that a program is running in, linked to the frames of the enclosing scopes.
struct ActiveFrame<'a> {
    run: &'a RunContext<'a>,
    input: &'a [u8],
    marks: &'a [usize],
    scope: Scope,
    outer: Option<&'a ActiveFrame<'a>>,
}

impl<'a> ActiveFrame<'a> {
    fn enter(&'a self, scope: Scope, marks: &'a [usize]) -> Self {
        Self { run: self.run, input: self.input, marks, scope, outer: Some(self) }
    }

    fn marks_of(&self, scope: Scope) -> &'a [usize] {
        match self.outer {
            Some(outer) if self.scope != scope => outer.marks_of(scope),
            _ => self.marks,
        }
    }

    #[inline(always)]
    fn convert(&self, conversion: &Conversion, value: &[u8], out: &mut Vec<u8>) -> RunResult {
        conversion.run(value, out).map_err(|why| self.not_converted(conversion, why))
    }

    #[cold]
    fn not_converted(&self, conversion: &Conversion, why: ConversionError) -> Box<Error> {
        self.bad_record(format!("cannot be converted: {}", conversion.explain(why)))
    }

    #[cold]
    fn failure(&self, reason: &str, key: Option<[Mark; 2]>) -> Box<Error> {
        let Some([from, to]) = key else { return self.bad_record(reason.to_owned()) };
        self.bad_record(format!("{reason}: {}", shown_key(self.between(from, to))))
    }

    #[cold]
    fn bad_record(&self, reason: String) -> Box<Error> {
        Box::new(Error::Record { part: self.run.part, reason })
    }

    /// Most values are short. Copying a fixed number of bytes and cutting off the surplus takes two instructions,
    /// whereas a copy of variable length is a call to `memcpy`.
    #[inline(always)]
    fn copy(&self, from: Mark, to: Mark, out: &mut Vec<u8>) {
        let start = self.marks[from as usize];
        let end = self.marks[to as usize];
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
