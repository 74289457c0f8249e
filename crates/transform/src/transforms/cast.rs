//! `Cast`: gives fields, or the whole key or value, another type.

use super::Built;
use super::field_path::FieldPath;
use super::field_transform::{FieldTransform, NamedFields};
use crate::Part;
use crate::config::Options;
use crate::convert::{CastTo, ConversionAction};
use crate::draft::Stop;
use crate::draft::editor::{Editor, OutputField};

struct Cast {
    /// The type for each path. If there are no paths, the one type is for the whole key or value.
    targets: Vec<CastTo>,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let spec = options.required_list("spec")?;
    let mut paths = Vec::new();
    let mut targets = Vec::new();
    options.text("field.syntax.version");
    for item in &spec {
        let (field, name) = match item.rsplit_once(':') {
            Some((field, name)) => (Some(field.trim()), name.trim()),
            None => (None, item.as_str()),
        };
        match CastTo::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, target)) if field.is_some() || spec.len() == 1 => targets.push(*target),
            _ => {
                let types = CastTo::NAMES.map(|(known, _)| known).join(", ");
                let message = format!(
                    "`{item}` is not valid; write a list of field:type, or a single type for the whole {part}. \
                     The types are {types}"
                );
                return Err(options.error("spec", message));
            }
        }
        if let Some(field) = field {
            paths.push(FieldPath::with_items(field.to_owned(), "spec", options)?);
        }
    }
    let config_items = paths.iter().map(FieldPath::config_item).collect();
    Cast { targets }.on_fields(part, paths, config_items, options)
}

impl FieldTransform for Cast {
    fn rewrite(&self, fields: &NamedFields, editor: &mut Editor<'_>) -> Result<(), Stop> {
        if fields.paths.is_empty() {
            let root = cast(editor, editor.root(), "", self.targets[0])?;
            editor.set_root(root);
            return Ok(());
        }
        fields.visit(editor, &mut |editor, matches, output| {
            for path in matches.named_by() {
                editor.usage.note_match(&fields.config_items[path]);
            }
            let Some(last) = matches.named_by().last() else { return Ok(Some(output)) };
            cast(editor, output, &fields.paths[last].text, self.targets[last]).map(Some)
        })
    }
}

fn cast(editor: &mut Editor<'_>, output: OutputField, path: &str, target: CastTo) -> Result<OutputField, Stop> {
    editor.convert(output, path, &target.ty(), &|_, decoder| {
        if target.takes(decoder) {
            Ok(ConversionAction::Cast(target))
        } else {
            Err("can be cast only to a string".into())
        }
    })
}
