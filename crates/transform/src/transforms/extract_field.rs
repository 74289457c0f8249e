//! `ExtractField`: one field becomes the whole key or value. Where it is null, so is the part.

use super::field_path::FieldPath;
use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::draft::editor::{Nulls, without_null};
use crate::draft::expr::Expr;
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

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let output = self.path.find(&mut editor, self.nulls)?;
        match editor.resolve_branch(&output.expr)? {
            Expr::Null => draft.data[self.part] = Data::Null,
            present => {
                editor.datum.expr = present;
                editor.datum.graph.root = without_null(&output.field.ty);
            }
        }
        Ok(())
    }
}
