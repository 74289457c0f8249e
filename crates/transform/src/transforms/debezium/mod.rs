//! Debezium's transforms. They work on its change events, and let all other records pass.

pub(super) mod event_router;
pub(super) mod extract_new_record_state;
pub(super) mod logical_table_router;
pub(super) mod timezone_converter;

use crate::Format;
use crate::draft::Stop;
use crate::draft::editor::{Editor, OutputField};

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
        // Every record would pass untouched, although the text or the bytes most likely hold change events.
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
