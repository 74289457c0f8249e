//! `ToLogicalTypes`: Debezium's and Connect's types for times and decimals become Avro's logical types, at every
//! depth. A value that would lose anything is a bad record.

use std::collections::HashSet;

use reschema_schema_model::graph::{Attributes, Graph, Json, Primitive, Temporal, Type, TypeId};
use reschema_schema_model::limits::Limit;

use super::{Built, FormatMismatch, Transform};
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::convert::{ConversionAction, Decoder, MICRO, Meaning, TimeTarget, ZonedText, ample_precision};
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::{Draft, Stop};
use crate::{Finding, Format, Part};

/// Debezium's time types that no logical type of Avro can hold without loss.
const WITHOUT_LOGICAL_TYPE: [&str; 4] = ["NanoTime", "MicroDuration", "NanoDuration", "Interval"];

struct ToLogicalTypes {
    part: Part,
    alias: String,
    excluded: Vec<String>,
    /// The item for each of `excluded`, at the same index.
    config_items: Vec<ConfigItem>,
    /// The prefix of the logical type for timestamps without a zone: `local-`, or nothing if they are taken as UTC.
    local_prefix: &'static str,
    /// The unit that timestamps in text are converted to, in nanoseconds.
    text_unit: i64,
    drops_offsets: bool,
    /// The precision and scale for decimals whose scale varies. If there is none, they become `big-decimal`.
    decimal: Option<DecimalSize>,
    max_fields: Limit,
}

#[derive(Clone, Copy)]
struct DecimalSize {
    precision: i64,
    scale: i64,
}

/// The type that replaces another, and how its values are converted.
struct TypeChange {
    ty: Type,
    action: ConversionAction,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let excluded = options.list("exclude");
    let item = |name| {
        let complaint = format!("names `{name}`, but no field of that name has a type to convert");
        ConfigItem::new(options.key("exclude"), complaint)
    };
    Ok(Box::new(ToLogicalTypes {
        part,
        alias: options.alias().to_owned(),
        config_items: excluded.iter().map(item).collect(),
        excluded,
        local_prefix: options.choice("timestamps", &[("local", "local-"), ("utc", "")])?,
        text_unit: options.choice("text.precision", &[("microseconds", MICRO), ("nanoseconds", 1)])?,
        drops_offsets: options.flag("drop.offsets")?,
        decimal: decimal(options)?,
        max_fields: options.limits.flat_fields,
    }))
}

fn decimal(options: &mut Options) -> Result<Option<DecimalSize>, ConfigError> {
    let mut number = |option| {
        let Some(text) = options.text(option) else { return Ok(None) };
        let parsed = text.parse::<i64>().ok().filter(|number| (0..=1000).contains(number));
        parsed.map(Some).ok_or_else(|| options.error(option, format!("`{text}` is not an integer from 0 to 1000")))
    };
    match (number("decimal.precision")?, number("decimal.scale")?) {
        (None, None) => Ok(None),
        (Some(precision), Some(scale)) if precision >= scale.max(1) => Ok(Some(DecimalSize { precision, scale })),
        _ => {
            let message = "set decimal.precision and decimal.scale together; the precision must be at least 1, and no \
                           less than the scale";
            Err(options.error("decimal.precision", message))
        }
    }
}

impl Transform for ToLogicalTypes {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        !self.drops_offsets && self.decimal.is_none()
    }

    fn check(&self, format: Format) -> Result<(), FormatMismatch> {
        super::needs_schema(format)
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let mut walk = TypeWalk { transform: self, holders: holders(&editor.datum.graph), open: Vec::new(), fields: 0 };
        let root = editor.root();
        walk.visit(&mut editor, root, "").map(|root| editor.set_root(root))
    }
}

/// Whether this is one of Connect's or Debezium's own types, which the transform converts or warns of.
fn is_connect_type(graph: &Graph, ty: &Type) -> bool {
    let attributes = graph.attributes(ty);
    let is_covered = |name: &str| !name.starts_with("io.debezium.data.") && name != "io.debezium.time.Year";
    attributes.get("logicalType").is_none() && attributes.logical_connect_name().is_some_and(is_covered)
        || Decoder::of(graph, ty) == Some(Decoder::VariableDecimal)
}

/// Whether `ty` is or contains a type of Connect or Debezium. `holders` are the records that are known to contain one.
fn holds_connect_type(graph: &Graph, ty: &Type, holders: &HashSet<TypeId>) -> bool {
    is_connect_type(graph, ty)
        || graph.record(ty).is_some_and(|(id, _)| holders.contains(&id))
        || ty.children().iter().any(|child| holds_connect_type(graph, child, holders))
}

/// The records that contain a type of Connect or Debezium, at any depth.
fn holders(graph: &Graph) -> HashSet<TypeId> {
    let mut holders = HashSet::new();
    let records = graph.reachable();
    loop {
        let known = holders.len();
        for (id, _) in records.iter().rev() {
            if graph.fields(*id).iter().any(|field| holds_connect_type(graph, &field.ty, &holders)) {
                holders.insert(*id);
            }
        }
        if holders.len() == known {
            return holders;
        }
    }
}

struct TypeWalk<'a> {
    transform: &'a ToLogicalTypes,
    holders: HashSet<TypeId>,
    /// The records being walked, outermost first.
    open: Vec<TypeId>,
    fields: usize,
}

impl TypeWalk<'_> {
    fn visit(&mut self, editor: &mut Editor<'_>, output: OutputField, path: &str) -> Result<OutputField, Stop> {
        let transform = self.transform;
        let graph = &editor.datum.graph;
        if !holds_connect_type(graph, &output.field.ty, &self.holders) {
            return Ok(output);
        }
        if let Some(at) = transform.excluded.iter().position(|name| *name == output.field.name) {
            editor.usage.note_match(&transform.config_items[at]);
            return Ok(output);
        }
        let ty = output.field.ty.optional().unwrap_or(&output.field.ty);
        if let Some(TypeChange { ty, action }) = transform.change(graph, ty) {
            return editor.convert(output, path, &ty, &|_, _| Ok(action.clone()));
        }
        if let Some(kept) = output.field.ty.branches().iter().find(|branch| is_connect_type(graph, branch)) {
            let name = graph.attributes(kept).text("connect.name").unwrap_or(graph.label(kept));
            let has_no_logical_type = WITHOUT_LOGICAL_TYPE.contains(&name.rsplit('.').next().unwrap_or(name));
            let why = if has_no_logical_type {
                "no logical type of Avro can hold it without loss"
            } else if ty.is_union() {
                "it is in a union with other types"
            } else {
                "this transform has no conversion for it"
            };
            let message = format!("`{path}` stays a {name}, as {why}");
            let remedy =
                format!("convert it with another transform, or list it in transforms.{}.exclude", transform.alias);
            editor.warnings.push(Finding::warning("no-logical-type", message, remedy));
            return Ok(output);
        }
        let output = editor.rewrite_records(output, &mut |editor, id, record| {
            let outputs = editor.output_fields(id, record, Nulls::Keep);
            self.enter(editor, id, outputs.len(), path)?;
            let visit = |output: OutputField| {
                let path = Graph::path(path, &output.field.name);
                self.visit(editor, output, &path)
            };
            let outputs = outputs.into_iter().map(visit).collect();
            self.open.pop();
            outputs
        })?;
        editor.rewrite_items(output, &mut |editor, item| self.visit(editor, item, &format!("{path}[]")))
    }

    fn enter(&mut self, editor: &Editor<'_>, id: TypeId, fields: usize, path: &str) -> Result<(), Finding> {
        let remedy = format!("list the field in transforms.{}.exclude", self.transform.alias);
        if self.open.contains(&id) {
            let message =
                format!("`{path}` cannot be converted, because `{}` contains itself", editor.datum.graph[id].name);
            return Err(Finding::error("recursive-type", message, remedy));
        }
        self.fields += fields;
        if self.fields > self.transform.max_fields.value {
            return Err(Finding::error(
                "limit-exceeded",
                format!("`{}` would visit more fields than {}", self.transform.alias, self.transform.max_fields),
                remedy,
            ));
        }
        self.open.push(id);
        Ok(())
    }
}

impl ToLogicalTypes {
    fn change(&self, graph: &Graph, old: &Type) -> Option<TypeChange> {
        if !is_connect_type(graph, old) {
            return None;
        }
        let attributes = graph.attributes(old);
        let name = attributes.text("connect.name").unwrap_or_default();
        let local = |unit: &str| logical(Primitive::Long, &format!("{}timestamp-{unit}", self.local_prefix));
        let text_unit = if self.text_unit == MICRO { "micros" } else { "nanos" };
        let mut ty = match (Meaning::of(graph, old)?, name.rsplit('.').next()?) {
            (Meaning::Time(_), "Date") | (Meaning::Text, "IsoDate") => TimeTarget::Date.ty(),
            (Meaning::Time(_), "Time") => TimeTarget::Time.ty(),
            (Meaning::Time(_), "MicroTime") | (Meaning::Text, "ZonedTime" | "IsoTime") => {
                logical(Primitive::Long, "time-micros")
            }
            (Meaning::Time(time), "Timestamp") if time.kind == Temporal::Instant || self.local_prefix.is_empty() => {
                TimeTarget::Timestamp.ty()
            }
            (Meaning::Time(_), "Timestamp") => local("millis"),
            (Meaning::Time(_), "MicroTimestamp") => local("micros"),
            (Meaning::Time(_), "NanoTimestamp") => local("nanos"),
            (Meaning::Text, "IsoTimestamp") => local(text_unit),
            (Meaning::Text, "ZonedTimestamp") => logical(Primitive::Long, &format!("timestamp-{text_unit}")),
            (Meaning::Decimal(decimal), _) if decimal.size.is_none() => {
                let stated = attributes
                    .get("connect.parameters")
                    .and_then(|parameters| parameters.get("connect.decimal.precision"));
                let precision = stated.and_then(|text| text.as_str()?.parse().ok());
                let precision = precision.unwrap_or(ample_precision(decimal.scale));
                return Some(TypeChange {
                    ty: DecimalSize { precision, scale: decimal.scale }.annotate(old.clone()),
                    action: ConversionAction::Keep,
                });
            }
            (Meaning::VariableDecimal, _) => match self.decimal {
                Some(decimal) => decimal.annotate(Primitive::Bytes.into()),
                None => logical(Primitive::Bytes, "big-decimal"),
            },
            _ => return None,
        };
        let action = match (Meaning::of(graph, old)?, Meaning::of(graph, &ty)?) {
            (Meaning::Text, Meaning::Time(target)) => {
                ConversionAction::ZonedText(ZonedText { target, drops_offsets: self.drops_offsets })
            }
            (Meaning::Time(time), _) if time.kind == Temporal::TimeOfDay => ConversionAction::WithinDay,
            (Meaning::Time(_), _) => ConversionAction::Keep,
            (_, target) => ConversionAction::Exact(target),
        };
        ty.attributes = merge_attributes(&ty.attributes, attributes);
        Some(TypeChange { ty, action })
    }
}

impl DecimalSize {
    /// Marks `ty` as a decimal of this precision and scale.
    fn annotate(self, mut ty: Type) -> Type {
        ty.attributes.set("logicalType", Json::String("decimal".into()));
        ty.attributes.set("precision", Json::Number(self.precision.to_string()));
        ty.attributes.set("scale", Json::Number(self.scale.to_string()));
        ty
    }
}

fn logical(base: Primitive, name: &str) -> Type {
    let mut ty = Type::from(base);
    ty.attributes.set("logicalType", Json::String(name.to_owned()));
    ty
}

/// The new attributes, and those of the old that do not describe the old type, such as the column's parameters.
fn merge_attributes(new: &Attributes, old: &Attributes) -> Attributes {
    let describes_type =
        |key: &str| matches!(key, "connect.name" | "connect.version" | "connect.default" | "connect.doc" | "doc");
    let others = old.members().iter().filter(|(key, _)| !describes_type(key));
    new.members().iter().chain(others).cloned().collect()
}
