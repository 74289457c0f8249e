//! A record that passed the chain.

use super::outcome::Writers;
use super::output::PartWriter;
use crate::format::marks::Marks;
use crate::format::scratch::with_scratch;
use crate::record::Meta;
use crate::{Error, Outcome, Part, Record};

/// A record that passed the chain, ready to be written.
pub struct Rewritten<'a> {
    pub(crate) outcome: &'a Outcome,
    pub(crate) writers: &'a Writers,
    /// The record, with its key and value as the converters have decoded them.
    pub(crate) record: Record<'a>,
    /// The key and the value before any converter decoded them.
    pub(crate) originals: [Option<&'a [u8]>; 2],
    pub(crate) marks: &'a [Marks; 2],
}

impl<'a> Rewritten<'a> {
    /// The record's topic and schemas.
    #[inline]
    pub fn outcome(&self) -> &'a Outcome {
        self.outcome
    }

    /// Appends the key or value to `out`. Returns false, and appends nothing, if it is null. It fails if a
    /// value cannot be converted, and `out` then holds a fragment.
    #[inline(always)]
    pub fn write(&self, part: Part, out: &mut Vec<u8>) -> Result<bool, Error> {
        match &self.writers.parts[part] {
            PartWriter::Null => return Ok(false),
            PartWriter::Copy(origin) => out.extend_from_slice(self.originals[*origin].unwrap_or_default()),
            PartWriter::Program(origin, program) => program.run(&self.record, *origin, self.marks, out)?,
            PartWriter::Converted(origin, program, writer) => with_scratch(|datum| {
                program.run(&self.record, *origin, self.marks, datum)?;
                writer.write(datum, out).map_err(|reason| Error::Record { part, reason })
            })?,
        }
        Ok(true)
    }

    /// The record's timestamp after the chain, in milliseconds since 1970.
    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        self.record.meta(Meta::NewTimestamp).or(self.record.meta(Meta::Timestamp))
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
        self.writers.header_values.get(index).map_or(Ok(false), |program| program.run(&self.record, self.marks, out))
    }
}
