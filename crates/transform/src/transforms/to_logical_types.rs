//! `ToLogicalTypes`: Debezium's and Connect's types for times and decimals become Avro's logical types, at every
//! depth. A value that would lose anything is a bad record.

use std::collections::HashSet;

use reschema_schema_model::graph::{Attributes, Graph, Json, Primitive, Temporal, Type, TypeId};
use reschema_schema_model::limits::Limit;

use super::{Built, FormatMismatch, Transform};
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::convert::{Action, Decoder, MICRO, Meaning, TimeTarget, ZonedText, ample_precision};
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::{Draft, Stop};
use crate::{Finding, Format, Part};

/// Debezium's times that no logical type holds whole.
const WITHOUT_EQUAL: [&str; 4] = ["NanoTime", "MicroDuration", "NanoDuration", "Interval"];

struct ToLogicalTypes {
    part: Part,
    alias: String,
    excluded: Vec<String>,
    /// One for each of `excluded`.
    config_items: Vec<ConfigItem>,
    /// What the logical types of timestamps without a zone begin with.
    local_prefix: &'static str,
    /// The nanoseconds in the unit of timestamps that were text.
    text_unit: i64,
    drops_offsets: bool,
    /// For decimals whose scale varies. Without one they become `big-decimal`.
    decimal: Option<Decimal>,
    max_fields: Limit,
}

#[derive(Clone, Copy)]
struct Decimal {
    precision: i64,
    scale: i64,
}

/// What one type becomes.
struct Change {
    ty: Type,
    action: Action,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let excluded = options.list("exclude");
    let item =
        |name| ConfigItem::new(options.key("exclude"), format!("names `{name}`, which is no field with such a type"));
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

fn decimal(options: &mut Options) -> Result<Option<Decimal>, ConfigError> {
    let mut number = |option| {
        let Some(text) = options.text(option) else { return Ok(None) };
        let parsed = text.parse::<i64>().ok().filter(|number| (0..=1000).contains(number));
        parsed.map(Some).ok_or_else(|| options.error(option, format!("`{text}` is no whole number from 0 to 1000")))
    };
    match (number("decimal.precision")?, number("decimal.scale")?) {
        (None, None) => Ok(None),
        (Some(precision), Some(scale)) if precision >= scale.max(1) => Ok(Some(Decimal { precision, scale })),
        _ => {
            Err(options.error("decimal.precision", "goes together with decimal.scale, and must be at least that and 1"))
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
        let mut walk = Walk { step: self, holders: holders(&editor.datum.graph), open: Vec::new(), fields: 0 };
        let root = editor.root();
        walk.visit(&mut editor, root, "").map(|root| editor.set_root(root))
    }
}

/// Whether the type is one of those that the step changes, or warns of.
fn is_foreign(graph: &Graph, ty: &Type) -> bool {
    let attributes = graph.attributes(ty);
    let name = attributes.logical_connect_name().filter(|_| attributes.get("logicalType").is_none());
    name.is_some_and(|name| !name.starts_with("io.debezium.data.") && name != "io.debezium.time.Year")
        || Decoder::of(graph, ty) == Some(Decoder::VariableDecimal)
}

/// Whether there is such a type in `ty`, given the records that hold one.
fn holds_foreign(graph: &Graph, ty: &Type, holders: &HashSet<TypeId>) -> bool {
    is_foreign(graph, ty)
        || graph.record(ty).is_some_and(|(id, _)| holders.contains(&id))
        || ty.children().iter().any(|child| holds_foreign(graph, child, holders))
}

fn holders(graph: &Graph) -> HashSet<TypeId> {
    let mut holders = HashSet::new();
    let records = graph.reachable();
    loop {
        let known = holders.len();
        for (id, _) in records.iter().rev() {
            if graph.fields(*id).iter().any(|field| holds_foreign(graph, &field.ty, &holders)) {
                holders.insert(*id);
            }
        }
        if holders.len() == known {
            return holders;
        }
    }
}

struct Walk<'a> {
    step: &'a ToLogicalTypes,
    holders: HashSet<TypeId>,
    /// The records being walked, outermost first.
    open: Vec<TypeId>,
    fields: usize,
}

impl Walk<'_> {
    fn visit(&mut self, editor: &mut Editor<'_>, output: OutputField, path: &str) -> Result<OutputField, Stop> {
        let (step, graph) = (self.step, &editor.datum.graph);
        if !holds_foreign(graph, &output.field.ty, &self.holders) {
            return Ok(output);
        }
        if let Some(at) = step.excluded.iter().position(|name| *name == output.field.name) {
            editor.usage.note_match(&step.config_items[at]);
            return Ok(output);
        }
        let ty = output.field.ty.optional().unwrap_or(&output.field.ty);
        if let Some(Change { ty, action }) = step.change(graph, ty) {
            return editor.convert(output, path, &ty, &|_, _| Ok(action.clone()));
        }
        if let Some(kept) = output.field.ty.branches().iter().find(|branch| is_foreign(graph, branch)) {
            let name = graph.attributes(kept).text("connect.name").unwrap_or(graph.label(kept));
            let is_without_equal = WITHOUT_EQUAL.contains(&name.rsplit('.').next().unwrap_or(name));
            let why = if is_without_equal {
                "Avro has no logical type that holds it whole"
            } else {
                "it is not a field's only type"
            };
            let message = format!("`{path}` stays a {name}, as {why}");
            let remedy = format!("convert it with another step, or list it in transforms.{}.exclude", step.alias);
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
        let remedy = format!("list the field in transforms.{}.exclude", self.step.alias);
        if self.open.contains(&id) {
            let message =
                format!("`{path}` cannot be converted, because `{}` contains itself", editor.datum.graph[id].name);
            return Err(Finding::error("recursive-type", message, remedy));
        }
        self.fields += fields;
        if self.fields > self.step.max_fields.value {
            return Err(Finding::error(
                "limit-exceeded",
                format!("the step goes through more fields than {}", self.step.max_fields),
                remedy,
            ));
        }
        self.open.push(id);
        Ok(())
    }
}

impl ToLogicalTypes {
    fn change(&self, graph: &Graph, old: &Type) -> Option<Change> {
        if !is_foreign(graph, old) {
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
                let stated = attributes.get("connect.parameters").and_then(|it| it.get("connect.decimal.precision"));
                let precision = stated.and_then(|text| text.as_str()?.parse().ok());
                let precision = precision.unwrap_or(ample_precision(decimal.scale));
                return Some(Change {
                    ty: Decimal { precision, scale: decimal.scale }.on(old.clone()),
                    action: Action::Keep,
                });
            }
            (Meaning::VariableDecimal, _) => match self.decimal {
                Some(decimal) => decimal.on(Primitive::Bytes.into()),
                None => logical(Primitive::Bytes, "big-decimal"),
            },
            _ => return None,
        };
        let action = match (Meaning::of(graph, old)?, Meaning::of(graph, &ty)?) {
            (Meaning::Text, Meaning::Time(target)) => {
                Action::ZonedText(ZonedText { target, drops_offsets: self.drops_offsets })
            }
            (Meaning::Time(time), _) if time.kind == Temporal::TimeOfDay => Action::WithinDay,
            (Meaning::Time(_), _) => Action::Keep,
            (_, target) => Action::Exact(target),
        };
        ty.attributes = with_others(&ty.attributes, attributes);
        Some(Change { ty, action })
    }
}

impl Decimal {
    fn on(self, mut ty: Type) -> Type {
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
fn with_others(new: &Attributes, old: &Attributes) -> Attributes {
    let describes_type =
        |key: &str| matches!(key, "connect.name" | "connect.version" | "connect.default" | "connect.doc" | "doc");
    let others = old.members().iter().filter(|(key, _)| !describes_type(key));
    new.members().iter().chain(others).cloned().collect()
}
