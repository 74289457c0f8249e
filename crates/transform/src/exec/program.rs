//! The operations that write an output, and the loop that runs them.

use std::sync::Arc;

use crate::convert::{Conversion, Encoder};
use crate::format::avro::varint::{write_bytes, write_long};
use crate::format::layout::Scope;
use crate::format::marks::{Mark, Marks};
use crate::format::scratch::with_scratch;
use crate::record::Meta;
use crate::{Error, Format, Part, Record};

/// A JSON key in an error is cut off after so many characters.
const MAX_SHOWN_KEY: usize = 100;

type Running = Result<(), Box<Error>>;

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
    /// The arm that the mark's content selects.
    Switch(Mark, Vec<Program>),
    Meta(Meta, Format),
    Header(Arc<str>),
    /// Converts the input between two marks.
    ConvertInput(Arc<Conversion>, Mark, Mark),
    /// Converts what the inner program writes.
    Convert(Arc<Conversion>, Program),
    Each(Box<Each>),
    /// Runs a function in the frame whose place the mark holds.
    Call {
        frame: Mark,
        scope: Scope,
        function: usize,
    },
    /// Runs the program in the frame of a scope that lies around the one at hand.
    InScope(Scope, Program),
    /// The first arm if the test writes anything, else the second.
    IfAny(Program, Box<[Program; 2]>),
    /// With the marks around a JSON key to name.
    Fail(Arc<str>, Option<[Mark; 2]>),
}

/// Writes an array or a map, by running the body in the frame of each item.
#[derive(Debug)]
pub(super) struct Each {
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
            self.last_if(|it| it.copy.is_none()).literal.extend_from_slice(bytes);
        }
    }

    pub fn copy(&mut self, from: Mark, to: Mark) {
        let copy = &mut self.last_if(|it| it.copy.is_none_or(|(_, end)| end == from)).copy;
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

    /// The last instruction if it has room, else a new one.
    fn last_if(&mut self, has_room: impl Fn(&Instruction) -> bool) -> &mut Instruction {
        if !self.0.last().is_some_and(|it| it.then.is_none() && has_room(it)) {
            self.0.push(Instruction::default());
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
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

    fn run(&self, frame: &Frame<'_>, out: &mut Vec<u8>) -> Running {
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
    /// The literal and the copy.
    #[inline(always)]
    fn write(&self, frame: &Frame<'_>, out: &mut Vec<u8>) {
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
    /// Writes from the input `part` of a record, which has been scanned.
    #[inline]
    pub fn run(&self, record: &Record<'_>, part: Part, marks: &[Marks; 2], out: &mut Vec<u8>) -> Result<(), Error> {
        let run = Run { record, part, marks: &marks[part], functions: &self.functions };
        let input = record.part(part).unwrap_or_default();
        let frame = Frame { run: &run, input, marks: marks[part].root(), scope: Scope::ROOT, outer: None };
        self.main.run(&frame, out).map_err(|error| *error)
    }
}

impl Op {
    #[inline(never)]
    fn run(&self, frame: &Frame<'_>, out: &mut Vec<u8>) -> Running {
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
            Self::Each(each) => each.run(frame, out),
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

impl Each {
    fn run(&self, frame: &Frame<'_>, out: &mut Vec<u8>) -> Running {
        let is_json = self.format == Format::Json;
        let (mut place, count) = (frame.marks[self.first as usize], frame.marks[self.count as usize]);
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
struct Run<'a> {
    record: &'a Record<'a>,
    part: Part,
    marks: &'a Marks,
    functions: &'a [Program],
}

/// The marks of one scope, with the frames that lie around it.
struct Frame<'a> {
    run: &'a Run<'a>,
    input: &'a [u8],
    marks: &'a [usize],
    scope: Scope,
    outer: Option<&'a Frame<'a>>,
}

impl<'a> Frame<'a> {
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
    fn convert(&self, conversion: &Conversion, value: &[u8], out: &mut Vec<u8>) -> Running {
        conversion.run(value, out).map_err(|why| self.not_converted(conversion, why))
    }

    #[cold]
    fn not_converted(&self, conversion: &Conversion, why: &str) -> Box<Error> {
        self.bad_record(format!("cannot be converted: {} {why}", conversion.subject))
    }

    #[cold]
    fn failure(&self, reason: &str, key: Option<[Mark; 2]>) -> Box<Error> {
        let Some([from, to]) = key else { return self.bad_record(reason.to_owned()) };
        let key: String = String::from_utf8_lossy(self.between(from, to)).chars().take(MAX_SHOWN_KEY).collect();
        self.bad_record(format!("{reason}: {key}"))
    }

    #[cold]
    fn bad_record(&self, reason: String) -> Box<Error> {
        Box::new(Error::Record { part: self.run.part, reason })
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
