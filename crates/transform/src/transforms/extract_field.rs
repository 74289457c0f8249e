//! `ExtractField`: one field becomes the whole key or value. If the field is null, so is the key or value.

use super::field_path::FieldPath;
use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::draft::editor::Nulls;
use crate::draft::{Data, Draft, Stop};

struct ExtractField {
    part: Part,
    path: FieldPath,
    nulls: Nulls,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let path = FieldPath::new(options.required("field")?, "field", options)?;
    Ok(Box::new(ExtractField { part, path, nulls: super::nulls(options)? }))
}

impl Transform for ExtractField {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn makes(&self, part: Part) -> bool {
        part == self.part
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let output = self.path.find(&mut editor, self.nulls)?;
        if !editor.extract(&output)? {
            draft.data[self.part] = Data::Null;
        }
        Ok(())
    }
}
