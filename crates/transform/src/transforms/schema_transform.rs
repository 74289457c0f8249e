//! What the transforms that change only a schema's names and attributes have in common.

use super::{Built, FormatMismatch, Transform};
use crate::config::usage::ConfigItem;
use crate::draft::editor::Editor;
use crate::draft::{Draft, Stop};
use crate::{Format, Part};

/// A transform of a schema's names and attributes. It counts as lossless, and refuses schemaless data.
pub(super) trait SchemaTransform: Send + Sync + Sized + 'static {
    /// `topic` is the record's topic, as earlier routers have left it.
    fn rewrite(&self, editor: &mut Editor<'_>, topic: &str) -> Result<(), Stop>;

    /// See [`Transform::config_items`].
    fn config_items(&self) -> &[ConfigItem] {
        &[]
    }

    /// Makes the [`Transform`] that runs this on the schema of the key or of the value.
    fn on_schema(self, part: Part) -> Built {
        Ok(Box::new(OnSchema { part, transform: self }))
    }
}

struct OnSchema<T> {
    part: Part,
    transform: T,
}

impl<T: SchemaTransform> Transform for OnSchema<T> {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn check(&self, format: Format) -> Result<(), FormatMismatch> {
        super::needs_schema(format)
    }

    fn config_items(&self) -> &[ConfigItem] {
        self.transform.config_items()
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let topic = draft.topic.clone();
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        self.transform.rewrite(&mut editor, &topic)
    }
}
