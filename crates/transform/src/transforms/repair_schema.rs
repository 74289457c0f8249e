//! `RepairSchema`: mends or drops defaults of the wrong type, and gives impossible decimals a precision.

use reschema_schema_model::graph::{Attributes, Body, Field, Graph, Json, Kind, Primitive, Type};

use super::{Built, FormatMismatch, Transform};
use crate::config::Options;
use crate::convert::ample_precision;
use crate::draft::{Draft, Stop};
use crate::{Format, Part};

struct RepairSchema {
    part: Part,
}

pub(super) fn build(part: Part, _: &mut Options) -> Built {
    Ok(Box::new(RepairSchema { part }))
}

impl Transform for RepairSchema {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn check(&self, format: Format) -> Result<(), FormatMismatch> {
        super::needs_schema(format)
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(editor) = draft.edit(self.part) else { return Ok(()) };
        let graph = &mut editor.datum.graph;
        graph.root = repaired(&graph.root);
        let types = graph.reachable();
        // A record's default may lean on a field's default that has just been dropped, so this goes
        // on until nothing more is.
        let count = |graph: &Graph| {
            types.iter().flat_map(|(id, _)| graph.fields(*id)).filter(|it| it.default.is_some()).count()
        };
        loop {
            let before = count(graph);
            for (id, _) in &types {
                let new_fields = graph.fields(*id).iter().map(|it| repaired_field(graph, it)).collect();
                let definition = &mut graph[*id];
                match &mut definition.body {
                    Body::Record { fields, .. } => *fields = new_fields,
                    Body::Fixed { size } => repair_decimal(&mut definition.attributes, Some(*size)),
                    Body::Enum { symbols }
                        if symbols.iter().any(|it| definition.attributes.text("default") == Some(it)) => {}
                    Body::Enum { .. } => definition.attributes.remove("default"),
                }
            }
            if count(graph) == before {
                return Ok(());
            }
        }
    }
}

fn repaired_field(graph: &Graph, field: &Field) -> Field {
    let fits = |value: &Json| graph.default_branch(&field.ty, value).is_some();
    let default = match &field.default {
        Some(default) if !fits(default) => respelled(default).filter(fits),
        as_it_is => as_it_is.clone(),
    };
    Field { ty: repaired(&field.ty), default, ..field.clone() }
}

/// The value without its quotes, or with quotes if it has none: that is the usual slip.
fn respelled(default: &Json) -> Option<Json> {
    match default {
        Json::String(text) if matches!(text.trim().to_ascii_lowercase().as_str(), "null" | "true" | "false") => {
            Json::parse(&text.to_ascii_lowercase())
        }
        Json::String(text) => Json::parse(text).filter(|value| !matches!(value, Json::String(_))),
        Json::Number(_) | Json::Boolean(_) => Some(Json::String(default.to_string())),
        _ => None,
    }
}

fn repaired(ty: &Type) -> Type {
    let mut ty = ty.clone();
    match &mut ty.kind {
        Kind::Primitive(Primitive::Bytes) => repair_decimal(&mut ty.attributes, None),
        Kind::Array(item) | Kind::Map(item) => *item = repaired(item).into(),
        Kind::Union(branches) => *branches = branches.iter().map(repaired).collect(),
        Kind::Primitive(_) | Kind::Named(_) => {}
    }
    ty
}

/// The scale says what the bytes mean, so it is never touched: a decimal that no precision can save stays
/// as it is, and is still warned of.
fn repair_decimal(attributes: &mut Attributes, fixed_size: Option<usize>) {
    if !attributes.is_invalid_decimal(fixed_size) {
        return;
    }
    let scale = attributes.get("scale").and_then(Json::as_i64).unwrap_or(0);
    let precision = fixed_size.map_or(ample_precision(scale), Attributes::decimal_digits).to_string();
    let mut mended = attributes.clone();
    mended.set("precision", Json::Number(precision.clone()));
    if let Some(Json::Object(mut parameters)) = mended.get("connect.parameters").cloned() {
        parameters
            .iter_mut()
            .filter(|(key, _)| key == "connect.decimal.precision")
            .for_each(|(_, it)| *it = Json::String(precision.clone()));
        mended.set("connect.parameters", Json::Object(parameters));
    }
    if !mended.is_invalid_decimal(fixed_size) {
        *attributes = mended;
    }
}
