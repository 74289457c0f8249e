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

    /// The part that it looks into. When that is null, the step is skipped.
    fn reads(&self) -> Option<Part>;

    /// False if it leaves the records of this topic alone, so that it need not be able to read them.
    fn applies_to(&self, _topic: &str) -> bool {
        true
    }

    /// What it does instead when that part is null.
    fn apply_to_null(&self, _draft: &mut Draft<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// What it does instead when only a record can tell what that part holds.
    fn apply_to_unknown(&self, _draft: &mut Draft<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// Whether it names the topic after something in the record.
    fn routes_by_data(&self) -> bool {
        false
    }

    /// Refuses data of this format.
    fn check(&self, _format: Format) -> Result<(), FormatMismatch> {
        Ok(())
    }

    fn replaces_key(&self) -> bool {
        false
    }

    /// Whether the part leaves it as another thing than it came: a field of it, or one made of the value.
    fn makes(&self, part: Part) -> bool {
        part == Part::Key && self.replaces_key()
    }

    /// Whether it makes a record of a single value.
    fn wraps(&self) -> bool {
        false
    }

    /// Whether it only decides what becomes of the record, and leaves the part that it reads as it is.
    fn only_looks(&self) -> bool {
        false
    }

    /// Whether it may look into arrays, so that the shape of a JSON document must tell what they hold.
    fn enters_items(&self) -> bool {
        false
    }

    fn as_conform(&self) -> Option<&conform::Conform> {
        None
    }

    /// Whether different values stay different, as they do when only names and nesting change.
    fn is_lossless(&self) -> bool {
        self.only_looks()
    }

    /// A choice that it made for the user, which a plan should state.
    fn assumption(&self) -> Option<String> {
        None
    }

    /// The names and patterns in its options that may match nothing without that being an error.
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

type Built = Result<Box<dyn Transform>, ConfigError>;

fn nulls(options: &mut Options) -> Result<Nulls, ConfigError> {
    Ok(if options.flag("replace.null.with.default")? { Nulls::Replace } else { Nulls::Keep })
}

/// The [`Transform::check`] of those that work on a schema's names and attributes.
fn needs_schema(format: Format) -> Result<(), FormatMismatch> {
    match format {
        Format::Json => Err(FormatMismatch {
            option: "type",
            reason: "it works on a schema, and schemaless data has none unless a Conform step gives it one".to_owned(),
        }),
        _ => Ok(()),
    }
}
