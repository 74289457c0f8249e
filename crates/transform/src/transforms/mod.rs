//! The transforms. Each is one file or folder that edits the draft and never sees a byte.

mod cast;
pub(crate) mod catalog;
pub(crate) mod classes;
mod confluent;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
pub(crate) mod conform;
mod debezium;
mod drop_headers;
mod extract_field;
mod field_path;
mod field_transform;
mod field_walk;
mod filter;
mod flatten;
mod header_from;
mod hoist_field;
mod insert_field;
mod insert_header;
mod mask_field;
mod naming;
mod regex_router;
mod rename_types;
mod repair_schema;
mod replace_field;
mod sanitize_names;
mod schema_transform;
mod set_schema_metadata;
mod timestamp_converter;
mod timestamp_router;
mod to_logical_types;
mod value_to_key;

use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::draft::editor::Nulls;
use crate::draft::{Draft, Stop};
use crate::{Format, Part};

pub(crate) trait Transform: Send + Sync {
    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop>;

    /// Whether the transform reads the key, the value or neither. [`apply`](Self::apply) is not called when the one
    /// that it reads is null.
    fn reads(&self) -> Option<Part>;

    /// Returns false if the transform leaves the records of this topic alone, so that they need not be readable.
    fn applies_to(&self, _topic: &str) -> bool {
        true
    }

    /// Runs in place of `apply` when the key or value that the transform reads is null.
    fn apply_to_null(&self, _draft: &mut Draft<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// Runs in place of `apply` when the type of that key or value is not known until a record comes.
    fn apply_to_unknown(&self, _draft: &mut Draft<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// Whether it names the topic after something in the record.
    fn routes_by_data(&self) -> bool {
        false
    }

    /// Returns an error if the transform cannot work on data of this format.
    fn check(&self, _format: Format) -> Result<(), FormatMismatch> {
        Ok(())
    }

    /// Whether it makes a new key from the value.
    fn replaces_key(&self) -> bool {
        false
    }

    /// Whether it replaces this key or value with something else: one of its own fields, or a key made from the value.
    fn makes(&self, part: Part) -> bool {
        part == Part::Key && self.replaces_key()
    }

    /// Whether it wraps the key or value in a record.
    fn wraps(&self) -> bool {
        false
    }

    /// Whether it only filters or routes the record, and leaves the key or value that it reads unchanged.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Whether it may look into arrays. If so, the shape of a JSON document must describe the arrays' items too.
    fn enters_items(&self) -> bool {
        false
    }

    fn as_conform(&self) -> Option<&conform::Conform> {
        None
    }

    /// Whether different values stay different, as they do when only names and nesting change.
    fn is_lossless(&self) -> bool {
        self.is_read_only()
    }

    /// A default that it chose for the user, which `plan` should point out.
    fn assumption(&self) -> Option<String> {
        None
    }

    /// The names and patterns in its options that need not match every schema, but are reported if they match none.
    fn config_items(&self) -> &[ConfigItem] {
        &[]
    }
}

/// Why a transform cannot work on data of some format.
pub(crate) struct FormatMismatch {
    /// The option to change.
    pub option: &'static str,
    pub reason: String,
}

/// What a transform's `build` function returns.
type Built = Result<Box<dyn Transform>, ConfigError>;

fn nulls(options: &mut Options) -> Result<Nulls, ConfigError> {
    Ok(if options.flag("replace.null.with.default")? { Nulls::Replace } else { Nulls::Keep })
}

/// The [`Transform::check`] of transforms that work on a schema's names and attributes.
fn needs_schema(format: Format) -> Result<(), FormatMismatch> {
    match format {
        Format::Json => Err(FormatMismatch {
            option: "type",
            reason: "this transform needs a schema, and schemaless data has none unless an earlier Conform transform \
                     gives it one"
                .to_owned(),
        }),
        _ => Ok(()),
    }
}
