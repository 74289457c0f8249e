//! `ReplaceField`: drops and renames fields. All its options use the old names.

use super::field_path::{FieldPath, rewrite_along};
use super::{Built, Transform};
use crate::Part;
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
            let (path, excludes) = (FieldPath::new(name, option, options)?, matches!(option, "exclude" | "blacklist"));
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

/// A nested field's new name may be given alone, or with the same path before it.
fn rename(item: &str, options: &mut Options) -> Result<(FieldPath, String), ConfigError> {
    let sides = item
        .split_once(':')
        .map(|(old, new)| [old.trim(), new.trim()])
        .filter(|it| it.iter().all(|it| !it.is_empty() && !it.contains(':')));
    let [old, new] =
        sides.ok_or_else(|| options.error("renames", format!("`{item}` is not old:new")))?.map(str::to_owned);
    let (old, mut new) = (FieldPath::new(old, "renames", options)?, FieldPath::new(new, "renames", options)?.segments);
    match new.pop() {
        Some(name) if new.is_empty() || new == old.segments[..old.segments.len() - 1] => Ok((old, name)),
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

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let rules = || self.paths.iter().zip(&self.rules);
        let included = || rules().filter(|(_, rule)| **rule == Rule::Include).map(|(wanted, _)| wanted);
        rewrite_along(&mut editor, &self.alias, &self.paths, self.nulls, &mut |editor, path, mut output| {
            let mut is_kept = included().next().is_none() || included().any(|it| it.overlaps(path));
            for ((_, rule), item) in rules().zip(&self.config_items).filter(|((wanted, _), _)| wanted.is_at(path)) {
                editor.usage.note_match(item);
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
