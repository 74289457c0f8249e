//! The outbox `EventRouter`: an insert into an outbox table becomes the event that its row describes, with the
//! row's topic, key, payload and time.

use std::sync::Arc;

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Field, Kind, Primitive};

use super::{ChangeEvent, Extras};
use crate::config::matcher::Matcher;
use crate::config::pattern::{Pattern, Replacement};
use crate::config::{ConfigError, Options};
use crate::convert::{ConversionAction, Decoder, MILLI, TimeChange, TimeTarget, TimeText};
use crate::draft::editor::{Editor, OutputField, distinct};
use crate::draft::expr::Expr;
use crate::draft::headers::Text;
use crate::draft::{Data, Draft, Stop};
use crate::transforms::naming::rename;
use crate::transforms::{Built, Transform};
use crate::{Finding, Part};

struct EventRouter {
    alias: String,
    id: OutboxColumn,
    key: OutboxColumn,
    payload: OutboxColumn,
    timestamp: Option<OutboxColumn>,
    route_by: OutboxColumn,
    pattern: Pattern,
    replacement: Replacement,
    additions: Vec<AdditionalColumn>,
    skips_missing_additions: bool,
    is_update_fatal: bool,
    is_delete: Arc<Matcher>,
    is_update: Arc<Matcher>,
    /// The test for a blank payload. It is set only if a null or blank payload is to become a tombstone.
    is_blank: Option<Arc<Matcher>>,
}

/// A column of the outbox table, and the job key that names it.
struct OutboxColumn {
    name: String,
    key: String,
}

/// A column that is written as a header, or as a field beside the payload.
struct AdditionalColumn {
    column: OutboxColumn,
    name: String,
    is_header: bool,
}

pub(in crate::transforms) fn build(options: &mut Options) -> Built {
    let as_text = "reschema does not infer a schema from JSON text. To write the payload's JSON as it is, set \
                   value.converter to StringConverter, or set target.value.format=string";
    options.refuse("table.expand.json.payload", "false", as_text)?;
    options.refuse("table.field.event.schema.version", "", "SetSchemaMetadata can set one version for all records")?;
    options.ignore(&[
        "table.field.event.type",
        "table.json.payload.null.behavior",
        "table.json.payload.empty.array.behavior",
    ]);
    options.ignore(&["tracing.span.context.field", "tracing.operation.name", "tracing.with.context.field.only"]);
    options.or_default("route.topic.regex", "(?<routedByValue>.*)");
    options.or_default("route.topic.replacement", "outbox.event.${routedByValue}");

    let pattern = options.pattern("route.topic.regex")?;
    let additions = options.list("table.fields.additional.placement");
    let mut is_blank = None;
    if options.flag("route.tombstone.on.empty.payload")? {
        let key = options.key("route.tombstone.on.empty.payload");
        let blank = Pattern::new(r"[\x00-\x20]*", &options.limits).map_err(|why| ConfigError::new(&key, why))?;
        is_blank = Some(Arc::new(Matcher::pattern(key, blank)));
    }
    let on_update = [("warn", false), ("error", false), ("fatal", true)];
    Ok(Box::new(EventRouter {
        alias: options.alias().to_owned(),
        id: OutboxColumn::new(options, "table.field.event.id", "id"),
        key: OutboxColumn::new(options, "table.field.event.key", "aggregateid"),
        payload: OutboxColumn::new(options, "table.field.event.payload", "payload"),
        timestamp: Some(OutboxColumn::new(options, "table.field.event.timestamp", ""))
            .filter(|column| !column.name.is_empty()),
        route_by: OutboxColumn::new(options, "route.by.field", "aggregatetype"),
        replacement: options.replacement("route.topic.replacement", &pattern)?,
        pattern,
        additions: additions.iter().map(|item| AdditionalColumn::new(item, options)).collect::<Result<_, _>>()?,
        skips_missing_additions: options
            .choice("table.field.additional.missing", &[("error", false), ("ignore", true)])?,
        is_update_fatal: options.choice("table.op.invalid.behavior", &on_update)?,
        is_delete: Arc::new(Matcher::equal_to("d")),
        is_update: Arc::new(Matcher::equal_to("u")),
        is_blank,
    }))
}

impl OutboxColumn {
    fn new(options: &mut Options, option: &'static str, default: &str) -> Self {
        Self { name: options.text(option).unwrap_or(default.to_owned()), key: options.key(option) }
    }

    fn of(&self, editor: &mut Editor<'_>, row: &OutputField) -> Result<OutputField, Stop> {
        editor.child(row, &self.name).ok_or_else(|| {
            let message = format!("the row has no column `{}`", self.name);
            let remedy = format!("correct {}, or skip the topics of other tables with a predicate", self.key);
            Finding::error("unknown-field", message, remedy).into()
        })
    }
}

impl AdditionalColumn {
    /// Parses `column:placement` or `column:placement:name`.
    fn new(item: &str, options: &Options) -> Result<Self, ConfigError> {
        const OPTION: &str = "table.fields.additional.placement";
        let parts: Vec<_> = item.split(':').map(str::trim).collect();
        let (&[column @ name, placement] | &[column, placement, name]) = parts.as_slice() else {
            let why = format!("`{item}` is not of the form column:placement or column:placement:name");
            return Err(options.error(OPTION, why));
        };
        let is_header = match placement.to_ascii_lowercase().as_str() {
            "header" => true,
            "envelope" => false,
            "partition" => {
                let why = "the placement `partition` is not supported; the job's key `partitioning` chooses partitions";
                return Err(options.error(OPTION, why));
            }
            _ => {
                let why = format!("the placement `{placement}` is neither header nor envelope");
                return Err(options.error(OPTION, why));
            }
        };
        let column = OutboxColumn { name: column.to_owned(), key: options.key(OPTION) };
        Ok(Self { column, name: name.to_owned(), is_header })
    }
}

impl Transform for EventRouter {
    fn reads(&self) -> Option<Part> {
        Some(Part::Value)
    }

    fn routes_by_data(&self) -> bool {
        true
    }

    fn replaces_key(&self) -> bool {
        true
    }

    fn makes(&self, _: Part) -> bool {
        true
    }

    fn apply_to_null(&self, _: &mut Draft<'_>) -> Result<(), Stop> {
        Err(Stop::Drop)
    }

    fn apply_to_unknown(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        draft.route_to_example()
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(Part::Value) else { return Ok(()) };
        let Some(event) = ChangeEvent::of(&mut editor, &self.alias)? else { return Ok(()) };
        let row = self.inserted_row(&mut editor, &event)?;
        let Extras { fields, headers } = self.extras(&mut editor, &row)?;
        let timestamp = self.timestamp(&mut editor, &event, &row)?;
        let route_by = self.route_by.of(&mut editor, &row)?;
        let route_by = editor.text(&route_by, &self.route_by.name)?;
        let key = self.key.of(&mut editor, &row)?;
        let payload = self.payload.of(&mut editor, &row)?;
        let mut key_datum = editor.datum.for_key();

        let Some(routed) = draft.route(route_by)? else {
            return Err(self.reject(&format!("has no `{}` to name its topic after", self.route_by.name)));
        };
        let has_key = draft.edit_apart(&mut key_datum).map_or(Ok(false), |mut editor| editor.extract(&key))?;
        let Some(mut editor) = draft.edit(Part::Value) else { return Ok(()) };
        if !self.set_value(&mut editor, &row, payload, fields, &routed)? {
            draft.remove(Part::Value);
        }
        draft.remove(Part::Key);
        if has_key {
            draft.data[Part::Key] = Data::Structured(key_datum.into());
        }
        if let Some(timestamp) = timestamp {
            draft.set_timestamp(timestamp)?;
        }
        draft.headers.added.extend(headers);
        draft.topic = self.pattern.route(&routed, &self.replacement)?.unwrap_or(routed);
        Ok(())
    }
}

impl EventRouter {
    fn reject(&self, why: &str) -> Stop {
        Stop::Reject(Part::Value, format!("cannot be routed by `{}`: it {why}", self.alias))
    }

    /// An outbox table has only inserts, and the deletes that clean up after them.
    fn inserted_row(&self, editor: &mut Editor<'_>, event: &ChangeEvent) -> Result<OutputField, Stop> {
        if editor.matches(&event.op, "op", &self.is_delete)? {
            return Err(Stop::Drop);
        }
        if editor.matches(&event.op, "op", &self.is_update)? {
            return Err(if self.is_update_fatal {
                self.reject("is an update of the outbox table")
            } else {
                Stop::Drop
            });
        }
        match editor.resolve_branch(&event.after.expr)? {
            Expr::Null => Err(self.reject("has no row in `after`")),
            expr => Ok(OutputField { expr, ..event.after.clone() }),
        }
    }

    /// The header `id`, and the additional columns.
    fn extras(&self, editor: &mut Editor<'_>, row: &OutputField) -> Result<Extras, Stop> {
        let id = self.id.of(editor, row)?;
        let mut extras = Extras::default();
        extras.headers.push(("id".to_owned(), editor.text(&id, &self.id.name)?));
        for AdditionalColumn { column, name, is_header } in &self.additions {
            let mut output = match column.of(editor, row) {
                Err(_) if self.skips_missing_additions => continue,
                found => found?,
            };
            if *is_header {
                extras.headers.push((name.clone(), editor.text(&output, &column.name)?));
            } else {
                output.field = Field { name: name.clone(), aliases: Vec::new(), ..output.field };
                extras.fields.push(output);
            }
        }
        Ok(extras)
    }

    /// The event's time in milliseconds. It comes from the timestamp column if that has a value, and otherwise from the
    /// change event's `ts_ms`.
    fn timestamp(&self, editor: &mut Editor<'_>, event: &ChangeEvent, row: &OutputField) -> Result<Option<Text>, Stop> {
        if let Some(column) = &self.timestamp {
            let output = column.of(editor, row)?;
            let change = TimeChange {
                target: TimeTarget::Unix,
                unix_unit: MILLI,
                precision: MILLI,
                reads: TimeText::Iso,
                prints: None,
            };
            let millis = editor.convert(output, &column.name, &Primitive::Long.into(), &|attributes, decoder| {
                let is_zoned = attributes.logical_name() == Some("io.debezium.time.ZonedTimestamp");
                match decoder {
                    Decoder::Time(..) => Ok(ConversionAction::Time(change.clone())),
                    Decoder::Text if is_zoned => Ok(ConversionAction::Time(change.clone())),
                    _ => Err("is not a timestamp type, so its unit is not known".into()),
                }
            })?;
            if editor.resolve_branch(&millis.expr)? != Expr::Null {
                return editor.text(&millis, &column.name).map(Some);
            }
        }
        editor.child(&event.envelope, "ts_ms").map(|millis| editor.text(&millis, "ts_ms")).transpose()
    }

    /// Makes the payload the value, with `fields` beside it if there are any. Returns false for a tombstone.
    fn set_value(
        &self,
        editor: &mut Editor<'_>,
        row: &OutputField,
        mut payload: OutputField,
        fields: Vec<OutputField>,
        routed: &str,
    ) -> Result<bool, Stop> {
        if let Some(is_blank) = &self.is_blank {
            let case = editor.resolve_branch(&payload.expr)?;
            let is_text = case.kind(editor.layout) == Kind::Primitive(Primitive::String);
            if case == Expr::Null || is_text && editor.matches(&payload, &self.payload.name, is_blank)? {
                return Ok(false);
            }
        }
        if self.additions.iter().all(|addition| addition.is_header) {
            return editor.extract(&payload);
        }
        payload.field = Field { name: "payload".into(), aliases: Vec::new(), ..payload.field };
        let value = Editor::unnamed_record(editor.datum, distinct([vec![payload], fields].concat(), &self.alias)?);
        if let (Some((row, _)), Some((id, _))) = (editor.record(&row.field.ty), editor.record(&value.field.ty)) {
            let graph = &mut editor.datum.graph;
            let old = graph[row].name.clone();
            let namespace = format!("{}.{routed}", old.namespace());
            rename(&mut graph[id], Name::new(old.simple(), namespace.trim_start_matches('.')));
        }
        editor.set_root(value);
        Ok(true)
    }
}
