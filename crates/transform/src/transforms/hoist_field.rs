//! `HoistField`: the key or value becomes the one field of a new record. A tombstone stays a tombstone.

use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::draft::editor::{Editor, nullable};
use crate::draft::{Draft, Stop};

struct HoistField {
    part: Part,
    name: String,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    Ok(Box::new(HoistField { part, name: options.required("field")? }))
}

impl Transform for HoistField {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn wraps(&self) -> bool {
        true
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let mut inner = editor.root();
        inner.field.name.clone_from(&self.name);
        if editor.datum.is_optional && !editor.is_avro() {
            inner.field.ty = nullable(&inner.field.ty);
        }
        let outer = Editor::unnamed_record(editor.datum, vec![inner]);
        editor.set_root(outer);
        Ok(())
    }
}
