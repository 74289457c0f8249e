//! `ReplaceField`: drops and renames fields. All its options use the old names.

use super::Built;
use super::field_path::FieldPath;
use super::field_transform::{FieldTransform, NamedFields};
use crate::Part;
use crate::config::path::Segment;
use crate::config::{ConfigError, Options};
use crate::draft::Stop;
use crate::draft::editor::Editor;

struct ReplaceField {
    /// The rule for each path, at the same index.
    rules: Vec<FieldRule>,
    /// Whether a renamed field keeps its old name as an alias.
    keeps_alias: bool,
}

#[derive(PartialEq)]
enum FieldRule {
    Exclude,
    Include,
    Rename(String),
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let mut paths = Vec::new();
    let mut rules = Vec::new();
    options.text("field.syntax.version");
    for option in ["exclude", "blacklist", "include", "whitelist"] {
        for name in options.list(option) {
            let path = field(name, option, options)?;
            let excludes = matches!(option, "exclude" | "blacklist");
            paths.push(if excludes { path.redacting() } else { path });
            rules.push(if excludes { FieldRule::Exclude } else { FieldRule::Include });
        }
    }
    for item in options.list("renames") {
        let (old, new) = rename(&item, options)?;
        paths.push(old);
        rules.push(FieldRule::Rename(new));
    }
    let config_items = paths.iter().map(FieldPath::config_item).collect();
    ReplaceField { rules, keeps_alias: options.flag("renames.alias")? }.on_fields(part, paths, config_items, options)
}

/// Builds Confluent's `ReplaceField`, in which dots reach nested fields by default.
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

/// Parses `old:new`. A nested field's new name may be given alone, or with the same path before it.
fn rename(item: &str, options: &mut Options) -> Result<(FieldPath, String), ConfigError> {
    let sides: Vec<_> = item.split(':').map(str::trim).collect();
    let (old, new) = match sides[..] {
        [old, new] if !old.is_empty() && !new.is_empty() => (old, new),
        _ => return Err(options.error("renames", format!("`{item}` is not of the form old:new"))),
    };
    let old = field(old.to_owned(), "renames", options)?;
    let mut new = field(new.to_owned(), "renames", options)?.path.0;
    match new.pop() {
        Some(Segment::Field(name)) if new.is_empty() || new == old.path.0[..old.path.0.len() - 1] => Ok((old, name)),
        _ => Err(options
            .error("renames", format!("`{item}` would move the field to another record; give only its new name"))),
    }
}

impl FieldTransform for ReplaceField {
    fn is_lossless(&self) -> bool {
        self.rules.iter().all(|rule| matches!(rule, FieldRule::Rename(_)))
    }

    fn rewrite(&self, fields: &NamedFields, editor: &mut Editor<'_>) -> Result<(), Stop> {
        let keeps_the_rest = !self.rules.contains(&FieldRule::Include);
        fields.visit(editor, &mut |editor, matches, mut output| {
            let mut is_kept =
                keeps_the_rest || matches.overlapped_by().any(|path| self.rules[path] == FieldRule::Include);
            for path in matches.named_by() {
                let rule = &self.rules[path];
                editor.usage.note_match(&fields.config_items[path]);
                is_kept &= *rule != FieldRule::Exclude;
                if let FieldRule::Rename(new) = rule {
                    let old = std::mem::replace(&mut output.field.name, new.clone());
                    output.field.aliases.retain(|alias| alias != new && *alias != old);
                    if self.keeps_alias {
                        output.field.aliases.push(old);
                    }
                }
            }
            Ok(is_kept.then_some(output))
        })
    }
}
