//! Recognises a posted schema as one that the proxy has shown. The texts can differ, because clients parse a schema and
//! print it again, and Java then leaves out the attributes that it has no place for.

use reschema_schema_model::Schema;
use serde_json::{Map, Value};

use crate::cache::Digest;

/// Java keeps each of these only on the kind of type that it belongs to.
const RESERVED: [&str; 9] = ["aliases", "doc", "fields", "items", "name", "namespace", "size", "symbols", "values"];

/// Returns a digest that is the same for a schema and for what a client prints of it.
pub(super) fn identity(schema: &Schema) -> Digest {
    let text = schema.to_string();
    // A schema that nests too deeply for `serde_json` is recognised only if the client has changed nothing in it.
    let Ok(mut json) = text.parse::<Value>() else { return Digest::of(text) };
    simplify_type(&mut json);
    json.sort_all_objects();
    Digest::of(json.to_string())
}

fn simplify_type(ty: &mut Value) {
    if let Value::Array(branches) = ty {
        return branches.iter_mut().for_each(simplify_type);
    }
    let Value::Object(members) = ty else { return };
    let kind = members.get("type").cloned().unwrap_or_default();
    let own: &[&str] = match kind.as_str().unwrap_or_default() {
        "record" | "error" => &["aliases", "doc", "name", "namespace", "fields"],
        "enum" => &["aliases", "doc", "name", "namespace", "symbols"],
        "fixed" => &["aliases", "doc", "name", "namespace", "size"],
        "array" => &["items"],
        "map" => &["values"],
        _ => &[],
    };
    members.retain(|key, _| own.contains(&key.as_str()) || !RESERVED.contains(&key.as_str()));
    simplify_doc_and_aliases(members);
    for (key, member) in members.iter_mut() {
        match (key.as_str(), member) {
            ("items" | "values", inner) => simplify_type(inner),
            ("fields", Value::Array(fields)) => fields.iter_mut().for_each(simplify_field),
            _ => {}
        }
    }
    if members.len() == 1 {
        *ty = kind;
    }
}

fn simplify_field(field: &mut Value) {
    let Value::Object(members) = field else { return };
    match members.get("order").and_then(Value::as_str).map(str::to_lowercase) {
        Some(order) if order != "ascending" => members.insert("order".into(), order.into()),
        _ => members.remove("order"),
    };
    simplify_doc_and_aliases(members);
    if let Some(ty) = members.get_mut("type") {
        simplify_type(ty);
    }
}

fn simplify_doc_and_aliases(members: &mut Map<String, Value>) {
    if members.get("doc").is_some_and(|doc| doc.as_str().is_none_or(str::is_empty)) {
        members.remove("doc");
    }
    let Some(Value::Array(listed)) = members.remove("aliases") else { return };
    // Java prints an alias without a namespace as if it had its type's.
    let mut aliases: Vec<_> =
        listed.iter().filter_map(Value::as_str).map(|alias| alias.trim_start_matches('.')).collect();
    aliases.sort_unstable();
    aliases.dedup();
    if !aliases.is_empty() {
        members.insert("aliases".into(), aliases.into());
    }
}
