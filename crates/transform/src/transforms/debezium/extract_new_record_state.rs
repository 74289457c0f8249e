//! Debezium's `ExtractNewRecordState`: replaces a change event with the row in it. Other records pass unchanged.

use reschema_schema_model::graph::{Field, Primitive};

use super::{ChangeEvent, Extras};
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
    mode: DeleteMode,
    /// The fields to add, and then the headers.
    additions: Vec<EnvelopeField>,
    config_items: Vec<ConfigItem>,
    route_by: Option<String>,
    nulls: Nulls,
}

/// What happens to a delete event, and to the tombstone that follows it.
#[derive(Clone, Copy)]
struct DeleteMode {
    deletes: Deletes,
    keeps_tombstones: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Deletes {
    Drop,
    Tombstone,
    /// The old row is written, and every row gains the field `__deleted`.
    Rewrite,
}

/// A field of the envelope that is added to the row, or written as a header.
struct EnvelopeField {
    is_header: bool,
    parent: Option<String>,
    field: String,
    name: String,
}

pub(in crate::transforms) fn build(options: &mut Options) -> Built {
    let mode = mode(options)?;
    build_with(options, mode, None)
}

/// Builds `UnwrapFromEnvelope`, the transform's name before Debezium 0.10, which drops deletes by default.
pub(in crate::transforms) fn build_old(options: &mut Options) -> Built {
    let mut mode = old_mode(options)?;
    if options.text("drop.deletes").is_some() {
        mode.deletes = if options.flag("drop.deletes")? { Deletes::Drop } else { Deletes::Tombstone };
    }
    let header = options.flag("operation.header")?.then(|| EnvelopeField::new("op:__debezium-operation", "", true));
    build_with(options, mode, header)
}

fn build_with(options: &mut Options, mode: DeleteMode, header: Option<EnvelopeField>) -> Built {
    let mut additions = Vec::new();
    let mut config_items = Vec::new();
    for (option, prefix, is_header) in
        [("add.fields", "add.fields.prefix", false), ("add.headers", "add.headers.prefix", true)]
    {
        let prefix = options.text(prefix).unwrap_or("__".into());
        for item in options.list(option) {
            additions.push(EnvelopeField::new(&item, &prefix, is_header));
            config_items
                .push(ConfigItem::new(options.key(option), format!("names `{item}`, which no change event has")));
        }
    }
    if let Some(header) = header {
        additions.push(header);
        config_items.push(ConfigItem::new(options.key("operation.header"), "is set, but no record is a change event"));
    }
    let route_by = options.text("route.by.field").filter(|name| !name.is_empty());
    let nulls = nulls(options)?;
    Ok(Box::new(ExtractNewRecordState {
        alias: options.alias().to_owned(),
        mode,
        additions,
        config_items,
        route_by,
        nulls,
    }))
}

/// Reads `delete.tombstone.handling.mode`, or the two options that it replaced in Debezium 2.5.
fn mode(options: &mut Options) -> Result<DeleteMode, ConfigError> {
    use Deletes::{Drop, Rewrite, Tombstone};
    const MODE: &str = "delete.tombstone.handling.mode";
    let modes = [
        ("tombstone", DeleteMode { deletes: Tombstone, keeps_tombstones: false }),
        ("drop", DeleteMode { deletes: Drop, keeps_tombstones: false }),
        ("rewrite", DeleteMode { deletes: Rewrite, keeps_tombstones: false }),
        ("rewrite-with-tombstone", DeleteMode { deletes: Rewrite, keeps_tombstones: true }),
        ("delete-to-tombstone", DeleteMode { deletes: Tombstone, keeps_tombstones: false }),
    ];
    let [new, old_deletes, old_tombstones] =
        [MODE, "delete.handling.mode", "drop.tombstones"].map(|option| options.text(option).is_some());
    if new || !old_deletes && !old_tombstones {
        return options.choice(MODE, &modes);
    }
    old_mode(options)
}

fn old_mode(options: &mut Options) -> Result<DeleteMode, ConfigError> {
    use Deletes::{Drop, Rewrite, Tombstone};
    let deletes =
        options.choice("delete.handling.mode", &[("drop", Drop), ("rewrite", Rewrite), ("none", Tombstone)])?;
    let keeps_tombstones = options.choice("drop.tombstones", &[("true", false), ("false", true)])?;
    Ok(DeleteMode { deletes, keeps_tombstones })
}

impl EnvelopeField {
    /// Parses `field` or `parent.field`, either of which may be followed by `:name`.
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

    /// Finds the field in its parent, or otherwise in the envelope itself, where an earlier transform may have put it.
    fn find(&self, editor: &mut Editor<'_>, envelope: &OutputField) -> Option<OutputField> {
        let parent = self.parent.as_ref().and_then(|name| editor.child(envelope, name));
        match parent {
            Some(parent) if parent.field.ty.is_null() => Some(parent),
            parent => parent
                .and_then(|parent| editor.child(&parent, &self.field))
                .or_else(|| editor.child(envelope, &self.field)),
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
        for addition in &self.additions {
            if addition.is_header && addition.field == "op" {
                draft.headers.added.push((addition.name.clone(), Text::constant("d")));
            }
        }
        if self.mode.keeps_tombstones { Ok(()) } else { Err(Stop::Drop) }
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
        if row.expr == Expr::Null || is_deleted && self.mode.deletes == Deletes::Drop {
            return Err(Stop::Drop);
        }
        row.field.ty = without_null(&row.field.ty);
        let topic = self.route(&mut editor, &row)?;
        let Extras { fields, headers } = self.extras(&mut editor, &envelope, is_deleted)?;
        editor.set_root(row);
        editor.root_record(&self.alias)?;
        editor.rewrite_root(&mut |editor, id, row| {
            distinct([editor.output_fields(id, row, self.nulls), fields.clone()].concat(), &self.alias)
        })?;
        if is_deleted && self.mode.deletes == Deletes::Tombstone {
            draft.data[Part::Value] = Data::Null;
        }
        draft.headers.added.extend(headers);
        if let Some(topic) = topic {
            draft.topic = topic;
        }
        Ok(())
    }
}

impl ExtractNewRecordState {
    fn extras(&self, editor: &mut Editor<'_>, envelope: &OutputField, is_deleted: bool) -> Result<Extras, Stop> {
        let mut extras = Extras::default();
        if self.mode.deletes == Deletes::Rewrite {
            let expr = Expr::text(editor.datum.format, &is_deleted.to_string());
            let field = Field::new("__deleted".into(), Primitive::String.into());
            extras.fields.push(OutputField { field, expr }.optional());
        }
        for (addition, item) in self.additions.iter().zip(&self.config_items) {
            let Some(mut output) = addition.find(editor, envelope) else { continue };
            editor.usage.note_match(item);
            output.field.name.clone_from(&addition.name);
            if addition.is_header {
                extras.headers.push((addition.name.clone(), editor.text(&output, &addition.field)?));
            } else {
                extras.fields.push(output.optional());
            }
        }
        Ok(extras)
    }

    /// The topic that `route.by.field` names. If that field is null or blank, the record keeps its topic.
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
