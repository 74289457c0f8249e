//! Debezium's transforms. They work on its change events, and let all other records pass.

pub(super) mod event_router;
pub(super) mod extract_new_record_state;
pub(super) mod logical_table_router;
pub(super) mod timezone_converter;

use crate::Format;
use crate::draft::Stop;
use crate::draft::editor::{Editor, OutputField};
use crate::draft::headers::Text;

/// The fields and headers that a transform adds to its output.
#[derive(Default)]
struct Extras {
    fields: Vec<OutputField>,
    headers: Vec<(String, Text)>,
}

/// Debezium's envelope, which is any record with these four fields.
struct ChangeEvent {
    envelope: OutputField,
    before: OutputField,
    after: OutputField,
    op: OutputField,
    source: OutputField,
}

impl ChangeEvent {
    fn of(editor: &mut Editor<'_>, alias: &str) -> Result<Option<Self>, Stop> {
        let envelope = editor.root();
        // A value that is read as one string or as bytes is refused. It most likely holds a change event, and every
        // record would otherwise pass unchanged.
        let is_single_value =
            matches!(editor.datum.read_as, Format::Converter(converter) if converter.is_single_value());
        if is_single_value && editor.record(&envelope.field.ty).is_none() {
            return Err(editor.not_a_record(alias, &envelope.field.ty));
        }
        Ok(match ["before", "after", "op", "source"].map(|name| editor.child(&envelope, name)) {
            [Some(before), Some(after), Some(op), Some(source)] => Some(Self { envelope, before, after, op, source }),
            _ => None,
        })
    }
}
