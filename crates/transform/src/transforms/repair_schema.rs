//! `RepairSchema`: fixes or drops defaults of the wrong type, and gives invalid decimals a valid precision.

use reschema_schema_model::graph::{Attributes, Body, Field, Graph, Json, Kind, Primitive, Type};

use super::Built;
use super::schema_transform::SchemaTransform;
use crate::Part;
use crate::config::Options;
use crate::convert::ample_precision;
use crate::draft::Stop;
use crate::draft::editor::Editor;

struct RepairSchema;

pub(super) fn build(part: Part, _: &mut Options) -> Built {
    RepairSchema.on_schema(part)
}

impl SchemaTransform for RepairSchema {
    fn rewrite(&self, editor: &mut Editor<'_>, _topic: &str) -> Result<(), Stop> {
        let graph = &mut editor.datum.graph;
        graph.root = repaired(&graph.root);
        let types = graph.reachable();
        // A record's default may depend on a field's default that has just been dropped, so this repeats until no more
        // defaults are dropped.
        let count = |graph: &Graph| {
            types.iter().flat_map(|(id, _)| graph.fields(*id)).filter(|field| field.default.is_some()).count()
        };
        loop {
            let before = count(graph);
            for (id, _) in &types {
                let new_fields = graph.fields(*id).iter().map(|field| repaired_field(graph, field)).collect();
                let definition = &mut graph[*id];
                match &mut definition.body {
                    Body::Record { fields, .. } => *fields = new_fields,
                    Body::Fixed { size } => repair_decimal(&mut definition.attributes, Some(*size)),
                    Body::Enum { symbols }
                        if symbols.iter().any(|symbol| definition.attributes.text("default") == Some(symbol)) => {}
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

/// Removes the quotes from a default, or adds them if it has none, since that is the usual mistake.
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

/// Sets the precision of an invalid decimal. The scale says what the bytes mean, so it is never changed. A decimal that
/// no precision makes valid stays as it is, and still gets its warning.
fn repair_decimal(attributes: &mut Attributes, fixed_size: Option<usize>) {
    if !attributes.is_invalid_decimal(fixed_size) {
        return;
    }
    let scale = attributes.get("scale").and_then(Json::as_i64).unwrap_or(0);
    let precision = fixed_size.map_or(ample_precision(scale), Attributes::decimal_digits).to_string();
    let mut changed = attributes.clone();
    changed.set("precision", Json::Number(precision.clone()));
    if let Some(Json::Object(mut parameters)) = changed.get("connect.parameters").cloned() {
        for (key, value) in &mut parameters {
            if key == "connect.decimal.precision" {
                *value = Json::String(precision.clone());
            }
        }
        changed.set("connect.parameters", Json::Object(parameters));
    }
    if !changed.is_invalid_decimal(fixed_size) {
        *attributes = changed;
    }
}
