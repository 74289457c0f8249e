//! Debezium's `ExtractNewRecordState`: the row, out of its envelope. Other records pass.

use reschema_schema_model::graph::{Field, Primitive};

use super::ChangeEvent;
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::draft::editor::{Editor, Nulls, OutputField, distinct, without_null};
use crate::draft::expr::Expr;
use crate::draft::headers::Text;
use crate::draft::{Data, Draft, Question, Stop};
use crate::transforms::{Built, Transform, nulls};
use crate::{Finding, Part};

struct ExtractNewRecordState {
    alias: String,
    deletes: Deletes,
    keeps_tombstones: bool,
    /// The fields to add, and then the headers.
    additions: Vec<Addition>,
    config_items: Vec<ConfigItem>,
    route_by: Option<String>,
    nulls: Nulls,
}

#[derive(Clone, Copy, PartialEq)]
enum Deletes {
    Drop,
    Tombstone,
    Rewrite,
}

/// A part of the envelope that goes along with the row.
struct Addition {
    is_header: bool,
    parent: Option<String>,
    field: String,
    name: String,
}

pub(in crate::transforms) fn build(options: &mut Options) -> Built {
    let (deletes, keeps_tombstones) = mode(options)?;
    build_with(options, deletes, keeps_tombstones, None)
}

/// `UnwrapFromEnvelope`, its name before Debezium 0.10. That dropped deletes unless it was told otherwise.
pub(in crate::transforms) fn build_old(options: &mut Options) -> Built {
    let (mut deletes, keeps_tombstones) = old_mode(options)?;
    if options.text("drop.deletes").is_some() {
        deletes = if options.flag("drop.deletes")? { Deletes::Drop } else { Deletes::Tombstone };
    }
    let header = options.flag("operation.header")?.then(|| Addition::new("op:__debezium-operation", "", true));
    build_with(options, deletes, keeps_tombstones, header)
}

fn build_with(options: &mut Options, deletes: Deletes, keeps_tombstones: bool, header: Option<Addition>) -> Built {
    let (mut additions, mut config_items) = (Vec::new(), Vec::new());
    for (option, prefix, is_header) in
        [("add.fields", "add.fields.prefix", false), ("add.headers", "add.headers.prefix", true)]
    {
        let prefix = options.text(prefix).unwrap_or("__".into());
        for item in options.list(option) {
            additions.push(Addition::new(&item, &prefix, is_header));
            config_items.push(ConfigItem::new(options.key(option), format!("names `{item}`, which no envelope has")));
        }
    }
    if let Some(header) = header {
        additions.push(header);
        config_items.push(ConfigItem::new(options.key("operation.header"), "is set, and no record is an envelope"));
    }
    let (route_by, nulls) = (options.text("route.by.field").filter(|it| !it.is_empty()), nulls(options)?);
    Ok(Box::new(ExtractNewRecordState {
        alias: options.alias().to_owned(),
        deletes,
        keeps_tombstones,
        additions,
        config_items,
        route_by,
        nulls,
    }))
}

/// Configurations from before Debezium 2.5 have two options in place of the one.
fn mode(options: &mut Options) -> Result<(Deletes, bool), ConfigError> {
    use Deletes::{Drop, Rewrite, Tombstone};
    const MODE: &str = "delete.tombstone.handling.mode";
    let modes = [
        ("tombstone", (Tombstone, false)),
        ("drop", (Drop, false)),
        ("rewrite", (Rewrite, false)),
        ("rewrite-with-tombstone", (Rewrite, true)),
        ("delete-to-tombstone", (Tombstone, false)),
    ];
    let [new, old_deletes, old_tombstones] =
        [MODE, "delete.handling.mode", "drop.tombstones"].map(|it| options.text(it).is_some());
    if new || !old_deletes && !old_tombstones {
        return options.choice(MODE, &modes);
    }
    old_mode(options)
}

fn old_mode(options: &mut Options) -> Result<(Deletes, bool), ConfigError> {
    use Deletes::{Drop, Rewrite, Tombstone};
    let deletes =
        options.choice("delete.handling.mode", &[("drop", Drop), ("rewrite", Rewrite), ("none", Tombstone)])?;
    Ok((deletes, options.choice("drop.tombstones", &[("true", false), ("false", true)])?))
}

impl Addition {
    /// From `field`, `parent.field`, or either with `:name`.
    fn new(item: &str, prefix: &str, is_header: bool) -> Self {
        let (path, name) =
            item.split_once(':').map_or((item, item.replace('.', "_")), |(path, name)| (path, name.to_owned()));
        let (parent, field) = match path.split_once('.') {
            Some((parent, field)) => (Some(parent), field),
            None if matches!(path, "op" | "ts_ms" | "ts_us" | "ts_ns") => (None, path),
            None if matches!(path, "id" | "total_order" | "data_collection_order") => (Some("transaction"), path),
            None => (Some("source"), path),
        };
        Self { is_header, parent: parent.map(str::to_owned), field: field.to_owned(), name: format!("{prefix}{name}") }
    }

    /// What its parent lacks is sought in the envelope itself, where an earlier step may have put it.
    fn find(&self, editor: &mut Editor<'_>, envelope: &OutputField) -> Option<OutputField> {
        let parent = self.parent.as_ref().and_then(|it| editor.child(envelope, it));
        match parent {
            Some(parent) if parent.field.ty.is_null() => Some(parent),
            parent => {
                parent.and_then(|it| editor.child(&it, &self.field)).or_else(|| editor.child(envelope, &self.field))
            }
        }
    }
}

impl Transform for ExtractNewRecordState {
    fn reads(&self) -> Option<Part> {
        Some(Part::Value)
    }

    fn routes_by_data(&self) -> bool {
        self.route_by.is_some()
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply_to_null(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let operations = self.additions.iter().filter(|it| it.is_header && it.field == "op");
        draft.headers.added.extend(operations.map(|it| (it.name.clone(), Text::constant("d"))));
        if self.keeps_tombstones { Ok(()) } else { Err(Stop::Drop) }
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(Part::Value) else { return Ok(()) };
        let Some(ChangeEvent { envelope, before, after, .. }) = ChangeEvent::of(&mut editor, &self.alias)? else {
            return Ok(());
        };
        let (mut row, is_deleted) = match editor.resolve_branch(&after.expr)? {
            Expr::Null => (OutputField { expr: editor.resolve_branch(&before.expr)?, ..before }, true),
            expr => (OutputField { expr, ..after }, false),
        };
        // An event with neither row is a truncation.
        if row.expr == Expr::Null || is_deleted && self.deletes == Deletes::Drop {
            return Err(Stop::Drop);
        }
        row.field.ty = without_null(&row.field.ty);
        let topic = self.route(&mut editor, &row)?;
        let (fields, headers) = self.additions(&mut editor, &envelope, is_deleted)?;
        editor.set_root(row);
        editor.root_record(&self.alias)?;
        editor.rewrite_root(&mut |editor, id, row| {
            distinct([editor.output_fields(id, row, self.nulls), fields.clone()].concat(), &self.alias)
        })?;
        if is_deleted && self.deletes == Deletes::Tombstone {
            draft.data[Part::Value] = Data::Null;
        }
        draft.headers.added.extend(headers);
        draft.topic = topic.unwrap_or(std::mem::take(&mut draft.topic));
        Ok(())
    }
}

type Added = (Vec<OutputField>, Vec<(String, Text)>);

impl ExtractNewRecordState {
    fn additions(&self, editor: &mut Editor<'_>, envelope: &OutputField, is_deleted: bool) -> Result<Added, Stop> {
        let (mut fields, mut headers) = (Vec::new(), Vec::new());
        if self.deletes == Deletes::Rewrite {
            let expr = Expr::text(editor.datum.format, &is_deleted.to_string());
            fields
                .push(OutputField { field: Field::new("__deleted".into(), Primitive::String.into()), expr }.optional());
        }
        for (addition, item) in self.additions.iter().zip(&self.config_items) {
            let Some(mut output) = addition.find(editor, envelope) else { continue };
            editor.usage.note_match(item);
            output.field.name.clone_from(&addition.name);
            if addition.is_header {
                headers.push((addition.name.clone(), editor.text(&output, &addition.field)?))
            } else {
                fields.push(output.optional())
            }
        }
        Ok((fields, headers))
    }

    /// A null or blank value leaves the topic as it is.
    fn route(&self, editor: &mut Editor<'_>, row: &OutputField) -> Result<Option<String>, Stop> {
        let Some(name) = &self.route_by else { return Ok(None) };
        let missing = || {
            Finding::error(
                "unknown-field",
                format!("the row has no field `{name}`"),
                format!("correct transforms.{}.route.by.field", self.alias),
            )
        };
        let output = editor.child(row, name).ok_or_else(missing)?;
        let text = editor.text(&output, name)?;
        editor.answers.text(Question::Route(text, "example".into()))
    }
}
