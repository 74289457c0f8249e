//! `ValueToKey`: some fields of the value become the key. A tombstone keeps the key that it has.

use std::collections::HashSet;

use reschema_schema_model::graph::Field;

use super::field_path::FieldPath;
use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::expr::Expr;
use crate::draft::{Data, Draft, Stop};

struct ValueToKey {
    paths: Vec<FieldPath>,
    nulls: Nulls,
}

pub(super) fn build(options: &mut Options) -> Built {
    let names = options.required_list("fields")?;
    if names.iter().collect::<HashSet<_>>().len() < names.len() {
        return Err(options.error("fields", "this option must list each field only once"));
    }
    let paths = names.into_iter().map(|name| FieldPath::new(name, "fields", options)).collect::<Result<_, _>>()?;
    Ok(Box::new(ValueToKey { paths, nulls: super::nulls(options)? }))
}

impl Transform for ValueToKey {
    fn reads(&self) -> Option<Part> {
        Some(Part::Value)
    }

    fn replaces_key(&self) -> bool {
        true
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(Part::Value) else { return Ok(()) };
        // A null under a root union, like a tombstone, has no fields to make a key of.
        let value = editor.resolve_branch(&editor.root().expr)?;
        if value == Expr::Null {
            return Ok(());
        }
        editor.datum.expr = value;
        let mut outputs = Vec::new();
        for path in &self.paths {
            let OutputField { field, expr } = path.find(&mut editor, self.nulls)?;
            // The field's doc, default and aliases are left out. A key's bytes begin with its schema id, so an edit to
            // those would change every key, and with it the partition.
            outputs.push(OutputField { field: Field::new(path.text.clone(), field.ty), expr });
        }
        let mut key = editor.datum.for_key();
        let root = Editor::unnamed_record(&mut key, outputs);
        key.graph.root = root.field.ty;
        key.expr = root.expr;
        draft.data[Part::Key] = Data::Structured(key.into());
        Ok(())
    }
}
