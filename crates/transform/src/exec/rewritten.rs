//! A record that passed the chain.

use super::outcome::{Writer, Writers};
use crate::format::marks::Marks;
use crate::format::scratch::with_scratch;
use crate::{Error, Outcome, Part, Record};

/// A record that passed the chain, ready to be written.
pub struct Rewritten<'a> {
    pub(crate) outcome: &'a Outcome,
    pub(crate) writers: &'a Writers,
    pub(crate) record: Record<'a>,
    pub(crate) marks: &'a [Marks; 2],
}

impl<'a> Rewritten<'a> {
    /// The record's topic and schemas.
    pub fn outcome(&self) -> &'a Outcome {
        self.outcome
    }

    /// Appends the key or value to `out`. Returns false, and appends nothing, if it is null. It fails if a
    /// value cannot be converted, and `out` then holds a fragment.
    pub fn write(&self, part: Part, out: &mut Vec<u8>) -> Result<bool, Error> {
        match &self.writers.parts[part] {
            Writer::Null => return Ok(false),
            Writer::Copy(origin) => out.extend_from_slice(self.record.part(*origin).unwrap_or_default()),
            Writer::Program(origin, program) => program.run(&self.record, *origin, self.marks, out)?,
            Writer::AsJson(origin, program, json) => with_scratch(|datum| {
                program.run(&self.record, *origin, self.marks, datum)?;
                json.write(datum, out).map_err(|reason| Error::Record { part, reason })
            })?,
        }
        Ok(true)
    }

    /// The names of the input's headers that the chain removes.
    pub fn dropped_headers(&self) -> &'a [String] {
        &self.writers.dropped_headers
    }

    /// The names of the headers that follow those that are kept.
    pub fn added_headers(&self) -> &'a [String] {
        &self.writers.added_headers
    }

    /// Like [`write`](Self::write), for the value of the added header at `index`.
    pub fn write_header(&self, index: usize, out: &mut Vec<u8>) -> Result<bool, Error> {
        self.writers.header_values.get(index).map_or(Ok(false), |it| it.run(&self.record, self.marks, out))
    }
}
