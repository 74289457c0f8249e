//! `Cast`: gives fields, or the whole key or value, another type.

use super::field_path::FieldPath;
use super::field_walk::rewrite_along;
use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::config::usage::ConfigItem;
use crate::convert::{Action, CastTo};
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::{Draft, Stop};

struct Cast {
    part: Part,
    alias: String,
    /// Empty if the whole is cast.
    paths: Vec<FieldPath>,
    targets: Vec<CastTo>,
    config_items: Vec<ConfigItem>,
    nulls: Nulls,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let (spec, mut paths, mut targets) = (options.required_list("spec")?, Vec::new(), Vec::new());
    options.text("field.syntax.version");
    for item in &spec {
        let (field, name) =
            item.rsplit_once(':').map_or((None, item.as_str()), |(field, name)| (Some(field.trim()), name.trim()));
        let target = CastTo::NAMES
            .iter()
            .find(|it| it.0.eq_ignore_ascii_case(name))
            .filter(|_| field.is_some() || spec.len() == 1);
        let form = || {
            format!(
                "`{item}` is not field:type, or one type alone; the types are {}",
                CastTo::NAMES.map(|it| it.0).join(", ")
            )
        };
        targets.push(target.ok_or_else(|| options.error("spec", form()))?.1);
        paths.extend(field.map(|it| FieldPath::with_items(it.to_owned(), "spec", options)).transpose()?);
    }
    let config_items = paths.iter().map(FieldPath::config_item).collect();
    Ok(Box::new(Cast {
        part,
        alias: options.alias().to_owned(),
        paths,
        targets,
        config_items,
        nulls: super::nulls(options)?,
    }))
}

impl Transform for Cast {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn enters_items(&self) -> bool {
        FieldPath::any_has_items(&self.paths)
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        if self.paths.is_empty() {
            let root = editor.root();
            return cast(&mut editor, root, "", self.targets[0]).map(|it| editor.set_root(it));
        }
        rewrite_along(&mut editor, &self.alias, &self.paths, self.nulls, &mut |editor, position, output| {
            position.named_by().for_each(|path| editor.usage.note_match(&self.config_items[path]));
            let Some(at) = position.named_by().last() else { return Ok(Some(output)) };
            cast(editor, output, &self.paths[at].text, self.targets[at]).map(Some)
        })
    }
}

fn cast(editor: &mut Editor<'_>, output: OutputField, path: &str, target: CastTo) -> Result<OutputField, Stop> {
    editor.convert(output, path, &target.ty(), &|_, decoder| {
        if target.takes(decoder) { Ok(Action::Cast(target)) } else { Err("can be cast to a string only".into()) }
    })
}
