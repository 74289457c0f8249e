//! Makes a value from the text of a `value` option. It is read as a JSON document would be, so nothing of it is lost.

use reschema_schema_model::graph::{Field, Graph, Json, Kind, Type};

use super::scalars::{BranchChoice, choose};
use crate::Format;
use crate::convert::{Conversion, Fit, Meaning};
use crate::draft::defaults;
use crate::draft::expr::{Expr, Item};

/// Reads `text` as JSON if it is valid JSON that fits the type, and otherwise as a string.
pub(super) fn constant(graph: &Graph, ty: &Type, text: &str) -> Option<Expr> {
    // The schema parser would take the rest of `1//2` for a comment.
    let json = serde_json::from_str::<serde_json::Value>(text).ok().and_then(|_| Json::parse(text));
    json.and_then(|json| value(graph, ty, &json)).or_else(|| value(graph, ty, &Json::String(text.to_owned())))
}

fn value(graph: &Graph, ty: &Type, json: &Json) -> Option<Expr> {
    let meaning = match json {
        Json::Null => return ty.is_nullable().then_some(Expr::Null),
        Json::Array(items) => return array(graph, ty, items),
        Json::Object(members) => return object(graph, ty, members),
        Json::Boolean(_) => Meaning::Boolean,
        Json::Number(_) if json.as_i64().is_some() => Meaning::Whole(64),
        Json::Number(_) => Meaning::Double,
        Json::String(_) => Meaning::Text,
    };
    let BranchChoice { branch, fit: Fit { decoder, action, .. } } =
        choose(graph, &meaning, Format::Json, ty, None, None)?;
    let result = branch.kind.clone();
    let formats = [Format::Json, Format::Avro];
    let conversion = Conversion { subject: String::new(), decoder, action, result, formats };
    let mut bytes = Vec::new();
    conversion.run(json.to_string().as_bytes(), &mut bytes).ok()?;
    Some(Expr::Constant(branch.kind.clone(), bytes))
}

fn array(graph: &Graph, ty: &Type, items: &[Json]) -> Option<Expr> {
    let array = ty.branches().iter().find(|branch| matches!(branch.kind, Kind::Array(_)))?;
    let items = items.iter().map(|json| Some(Item { key: None, value: value(graph, &array.children()[0], json)? }));
    Some(Expr::Collection(array.kind.clone(), items.collect::<Option<_>>()?))
}

/// Converts an object to the smallest record that has a field for each key, or otherwise to a map.
fn object(graph: &Graph, ty: &Type, members: &[(String, Json)]) -> Option<Expr> {
    let member = |field: &Field| members.iter().find(|(key, _)| *key == field.name).map(|(_, json)| json);
    let covers = |fields: &[Field]| fields.iter().filter_map(member).count() == members.len();
    let records = ty.branches().iter().filter_map(|branch| graph.record(branch)).filter(|(_, fields)| covers(fields));
    let Some((id, fields)) = records.min_by_key(|(_, fields)| fields.len()) else { return map(graph, ty, members) };
    let field_value = |field: &Field| match (member(field), &field.default) {
        (Some(json), _) => value(graph, &field.ty, json),
        (None, Some(default)) => defaults::constant(graph, &field.ty, default),
        (None, None) => value(graph, &field.ty, &Json::Null),
    };
    Some(Expr::Record(id, fields.iter().map(field_value).collect::<Option<_>>()?))
}

fn map(graph: &Graph, ty: &Type, members: &[(String, Json)]) -> Option<Expr> {
    let map = ty.branches().iter().find(|branch| matches!(branch.kind, Kind::Map(_)))?;
    let items = members.iter().map(|(key, json)| {
        Some(Item { key: Some(Expr::text(Format::Avro, key)), value: value(graph, &map.children()[0], json)? })
    });
    Some(Expr::Collection(map.kind.clone(), items.collect::<Option<_>>()?))
}
