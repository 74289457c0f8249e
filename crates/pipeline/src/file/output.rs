//! The two forms of an output file: an Avro container, or one JSON document on each line.

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Kind, Primitive, Type};
use reschema_transform::internal::write_long;
use reschema_transform::{Part, Rewritten};

use super::container::ContainerHeader;
use crate::Error;

/// The size at which a block is ended, as in Java's writer.
const BLOCK_BYTES: usize = 64_000;

pub(super) enum OutputForm {
    Lines,
    Container(ContainerOutput),
}

pub(super) struct ContainerOutput {
    header: ContainerHeader,
    /// `None` if the output keeps the input's schema.
    schema: Option<Schema>,
    /// The union index that stands for a null record, if the schema has one.
    null_index: Option<usize>,
    /// Whether records that are not null need a union index before them, because the schema has been made a union.
    needs_index: bool,
}

/// Gathers records, and hands them on in whole blocks or lines.
pub(super) struct RecordWriter<'a> {
    form: &'a OutputForm,
    part: Part,
    pending: Vec<u8>,
    pending_records: u64,
}

impl OutputForm {
    /// A file has no tombstones. So if the transforms can make null records (`makes_nulls`), the schema gains a last
    /// branch for them.
    pub fn container(header: ContainerHeader, schema: Option<&Schema>, makes_nulls: bool) -> Self {
        let branches = schema.map_or(&[][..], |schema| schema.graph().root.branches());
        let null_index = branches.iter().position(Type::is_null);
        if !makes_nulls || null_index.is_some() {
            return Self::Container(ContainerOutput {
                header,
                schema: schema.cloned(),
                null_index,
                needs_index: false,
            });
        }
        let root = Kind::Union(branches.iter().cloned().chain([Primitive::Null.into()]).collect()).into();
        let definitions = schema.map_or(Vec::new(), |schema| schema.graph().definitions.clone());
        Self::Container(ContainerOutput {
            header,
            schema: Some(Schema::from_graph(Graph { root, definitions })),
            null_index: Some(branches.len()),
            needs_index: schema.is_some_and(|schema| !schema.graph().root.is_union()),
        })
    }

    /// Returns the bytes that come before the first record.
    pub fn start(&self) -> Vec<u8> {
        match self {
            Self::Lines => Vec::new(),
            Self::Container(container) => container.header.encode(container.schema.as_ref()),
        }
    }

    pub fn writer(&self, part: Part) -> RecordWriter<'_> {
        RecordWriter { form: self, part, pending: Vec::new(), pending_records: 0 }
    }
}

impl RecordWriter<'_> {
    /// Adds a record. An error says what is wrong with it.
    #[inline]
    pub fn write(&mut self, rewritten: &Rewritten<'_>) -> Result<(), String> {
        let is_null = rewritten.outcome().origin(self.part).is_none();
        match self.form {
            OutputForm::Lines if is_null => self.pending.extend_from_slice(b"null"),
            OutputForm::Lines => {}
            OutputForm::Container(container) if is_null => {
                let why = "the record is null, which the schema does not allow, and a file has no tombstones. Drop \
                           such records with a Filter transform whose predicate is RecordIsTombstone";
                write_long(container.null_index.ok_or(why)? as i64, &mut self.pending);
            }
            OutputForm::Container(container) if container.needs_index => self.pending.push(0),
            OutputForm::Container(_) => {}
        }
        rewritten.write(self.part, &mut self.pending).map_err(|error| error.to_string())?;
        if matches!(self.form, OutputForm::Lines) {
            self.pending.push(b'\n');
        }
        self.pending_records += 1;
        Ok(())
    }

    /// Whether it is time to flush: after each line, or when a block is full.
    #[inline]
    pub fn is_full(&self) -> bool {
        matches!(self.form, OutputForm::Lines) || self.pending.len() >= BLOCK_BYTES
    }

    /// Appends what it has gathered to `out`.
    pub fn flush(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        match (self.form, std::mem::take(&mut self.pending_records)) {
            (_, 0) => {}
            (OutputForm::Lines, _) => out.append(&mut self.pending),
            (OutputForm::Container(container), records) => {
                container.header.write_block(records, &mut self.pending, out)?
            }
        }
        Ok(())
    }
}
