//! What the transforms that change named fields in place have in common.

use super::field_path::FieldPath;
use super::field_walk::{FieldVisitor, rewrite_along};
use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::config::usage::ConfigItem;
use crate::draft::editor::{Editor, Nulls};
use crate::draft::{Draft, Stop};

/// A transform that changes the fields which its options name, at any depth of the key or value.
pub(super) trait FieldTransform: Send + Sync + Sized + 'static {
    fn rewrite(&self, fields: &NamedFields, editor: &mut Editor<'_>) -> Result<(), Stop>;

    /// See [`Transform::is_lossless`].
    fn is_lossless(&self) -> bool {
        false
    }

    /// Makes the [`Transform`] that runs this on the fields at `paths`. It reads `replace.null.with.default`.
    fn on_fields(
        self,
        part: Part,
        paths: Vec<FieldPath>,
        config_items: Vec<ConfigItem>,
        options: &mut Options,
    ) -> Built {
        let alias = options.alias().to_owned();
        let fields = NamedFields { part, alias, paths, config_items, nulls: super::nulls(options)? };
        Ok(Box::new(OnFields { fields, transform: self }))
    }
}

/// The fields that the options of a [`FieldTransform`] name.
pub(super) struct NamedFields {
    pub part: Part,
    pub alias: String,
    pub paths: Vec<FieldPath>,
    /// The item for each path, at the same index. Paths at the end have none if they are not expected to match.
    pub config_items: Vec<ConfigItem>,
    nulls: Nulls,
}

impl NamedFields {
    /// See [`rewrite_along`].
    pub fn visit(&self, editor: &mut Editor<'_>, visit: &mut FieldVisitor<'_>) -> Result<(), Stop> {
        rewrite_along(editor, &self.alias, &self.paths, self.nulls, visit)
    }
}

struct OnFields<T> {
    fields: NamedFields,
    transform: T,
}

impl<T: FieldTransform> Transform for OnFields<T> {
    fn reads(&self) -> Option<Part> {
        Some(self.fields.part)
    }

    fn is_lossless(&self) -> bool {
        self.transform.is_lossless()
    }

    fn enters_items(&self) -> bool {
        self.fields.paths.iter().any(|wanted| wanted.path.has_items())
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.fields.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.fields.part) else { return Ok(()) };
        self.transform.rewrite(&self.fields, &mut editor)
    }
}
