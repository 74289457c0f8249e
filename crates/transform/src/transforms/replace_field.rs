//! `ReplaceField`: drops and renames fields. All its options use the old names.

use super::field_path::FieldPath;
use super::field_walk::rewrite_along;
use super::{Built, Transform};
use crate::Part;
use crate::config::path::Segment;
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::draft::editor::Nulls;
use crate::draft::{Draft, Stop};

struct ReplaceField {
    part: Part,
    alias: String,
    paths: Vec<FieldPath>,
    /// One of each for each path.
    rules: Vec<Rule>,
    config_items: Vec<ConfigItem>,
    keeps_alias: bool,
    nulls: Nulls,
}

#[derive(PartialEq)]
enum Rule {
    Exclude,
    Include,
    Rename(String),
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let (mut paths, mut rules) = (Vec::new(), Vec::new());
    options.text("field.syntax.version");
    for option in ["exclude", "blacklist", "include", "whitelist"] {
        for name in options.list(option) {
            let (path, excludes) = (field(name, option, options)?, matches!(option, "exclude" | "blacklist"));
            paths.push(if excludes { path.redacting() } else { path });
            rules.push(if excludes { Rule::Exclude } else { Rule::Include });
        }
    }
    for item in options.list("renames") {
        let (old, new) = rename(&item, options)?;
        paths.push(old);
        rules.push(Rule::Rename(new));
    }
    let (config_items, keeps_alias) =
        (paths.iter().map(FieldPath::config_item).collect(), options.flag("renames.alias")?);
    Ok(Box::new(ReplaceField {
        part,
        alias: options.alias().to_owned(),
        paths,
        rules,
        config_items,
        keeps_alias,
        nulls: super::nulls(options)?,
    }))
}

/// Confluent's, in which dots always reach nested fields.
pub(super) fn build_nested(part: Part, options: &mut Options) -> Built {
    options.or_default("field.syntax.version", "V2");
    build(part, options)
}

/// An item cannot be dropped or renamed, so `[]` at the end of a path is a part of the last name.
fn field(text: String, option: &str, options: &mut Options) -> Result<FieldPath, ConfigError> {
    let mut wanted = FieldPath::with_items(text, option, options)?;
    let segments = &mut wanted.path.0;
    let last = segments.iter().rposition(|segment| *segment != Segment::Items);
    let Some(last) = last else { return Err(options.error(option, format!("`{}` names no field", wanted.text))) };
    let name = format!("{}{}", segments[last].name().unwrap_or_default(), "[]".repeat(segments.len() - last - 1));
    segments.splice(last.., [Segment::Field(name)]);
    Ok(wanted)
}

/// A nested field's new name may be given alone, or with the same path before it.
fn rename(item: &str, options: &mut Options) -> Result<(FieldPath, String), ConfigError> {
    let sides = item
        .split_once(':')
        .map(|(old, new)| [old.trim(), new.trim()])
        .filter(|it| it.iter().all(|it| !it.is_empty() && !it.contains(':')));
    let [old, new] =
        sides.ok_or_else(|| options.error("renames", format!("`{item}` is not old:new")))?.map(str::to_owned);
    let (old, mut new) = (field(old, "renames", options)?, field(new, "renames", options)?.path.0);
    match new.pop() {
        Some(Segment::Field(name)) if new.is_empty() || new == old.path.0[..old.path.0.len() - 1] => Ok((old, name)),
        _ => Err(options
            .error("renames", format!("`{item}` would move the field to another record; give only its new name"))),
    }
}

impl Transform for ReplaceField {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        self.rules.iter().all(|it| matches!(it, Rule::Rename(_)))
    }

    fn enters_items(&self) -> bool {
        FieldPath::any_has_items(&self.paths)
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let keeps_the_rest = !self.rules.contains(&Rule::Include);
        rewrite_along(&mut editor, &self.alias, &self.paths, self.nulls, &mut |editor, position, mut output| {
            let mut is_kept = keeps_the_rest || position.overlapped_by().any(|path| self.rules[path] == Rule::Include);
            for path in position.named_by() {
                let rule = &self.rules[path];
                editor.usage.note_match(&self.config_items[path]);
                is_kept &= *rule != Rule::Exclude;
                if let Rule::Rename(new) = rule {
                    let old = std::mem::replace(&mut output.field.name, new.clone());
                    output.field.aliases.retain(|it| it != new && *it != old);
                    output.field.aliases.extend(self.keeps_alias.then_some(old));
                }
            }
            Ok(is_kept.then_some(output))
        })
    }
}
