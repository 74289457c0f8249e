//! Confluent's transforms. Their source is not public, so these follow Confluent's documentation.

pub(super) mod drop;
pub(super) mod extract_topic;
pub(super) mod filter;
pub(super) mod message_timestamp_router;
pub(super) mod tombstone_handler;

use crate::config::usage::ConfigItem;
use crate::draft::Stop;
use crate::draft::editor::{Editor, OutputField};
use crate::draft::expr::Expr;

/// Finds the field at `path` in the current record, or returns `None` if it is null or missing. `item` is the option
/// that names the field.
fn look_up(editor: &mut Editor<'_>, path: &[String], item: &ConfigItem) -> Result<Option<OutputField>, Stop> {
    let mut found = editor.root();
    for name in path {
        let Some(child) = editor.child(&found, name) else {
            if editor.is_avro() {
                editor.usage.note_miss_in_schema(item);
            }
            return Ok(None);
        };
        found = child;
    }
    editor.usage.note_match(item);
    Ok(match editor.resolve_branch(&found.expr)? {
        Expr::Null => None,
        expr => Some(OutputField { expr, ..found }),
    })
}
