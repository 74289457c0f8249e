//! Reads type expressions, such as `array<string>` or `int?`, and the fields that are declared with them.

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Json, Primitive, RESERVED_ON_TYPES};

use super::cursor::{Annotations, Result, TokenCursor};
use super::lexer::TokenKind;

pub(super) type JsonMembers = Vec<(String, Json)>;

/// IDL's keywords for logical types. Each row has the keyword, the primitive type and the `logicalType`.
const LOGICAL_TYPES: [(&str, &str, &str); 5] = [
    ("date", "int", "date"),
    ("time_ms", "int", "time-millis"),
    ("timestamp_ms", "long", "timestamp-millis"),
    ("local_timestamp_ms", "long", "local-timestamp-millis"),
    ("uuid", "string", "uuid"),
];

pub(super) struct TypeUse {
    json: Json,
    /// Whether a `?` follows it.
    is_optional: bool,
}

impl TypeUse {
    /// A union's default belongs to its first branch, so the default decides where `null` goes.
    pub fn json(&self, default: Option<&Json>) -> Json {
        match (self.is_optional, default) {
            (false, _) => self.json.clone(),
            (true, None | Some(Json::Null)) => Json::Array(vec![text("null"), self.json.clone()]),
            (true, Some(_)) => Json::Array(vec![self.json.clone(), text("null")]),
        }
    }
}

pub(super) fn type_use(cursor: &mut TokenCursor<'_>, namespace: &str) -> Result<TypeUse> {
    let annotations = cursor.annotations()?;
    let TokenKind::Word(word) = cursor.next.kind else { return Err(cursor.unexpected("a type")) };
    let name = cursor.name()?;
    let inner = |cursor: &mut TokenCursor<'_>| Ok(type_use(cursor, namespace)?.json(None));
    let mut may_be_optional = true;
    let members = match (word, LOGICAL_TYPES.iter().find(|(keyword, ..)| *keyword == word)) {
        ("array" | "map", _) if cursor.skip('<')? => {
            let [item] = <[_; 1]>::try_from(cursor.list('>', inner)?)
                .map_err(|_| annotations.error(&format!("`{word}` takes one type, as in {word}<string>")))?;
            may_be_optional = false;
            vec![member("type", text(word)), member(if word == "map" { "values" } else { "items" }, item)]
        }
        ("union", _) if cursor.skip('{')? => {
            let branches = cursor.list('}', inner)?;
            if branches.is_empty() || branches.iter().any(|branch| matches!(branch, Json::Array(_))) {
                return Err(
                    annotations.error("a union needs at least one branch, and no branch may be a union or have a `?`")
                );
            }
            refuse_annotations(&annotations, "a union")?;
            return Ok(TypeUse { json: Json::Array(branches), is_optional: false });
        }
        ("decimal", _) if cursor.skip('(')? => decimal(cursor)?,
        (_, Some((_, primitive, logical))) => {
            vec![member("type", text(primitive)), member("logicalType", text(logical))]
        }
        _ if Primitive::named(word).is_some() => vec![member("type", text(word))],
        _ => {
            refuse_annotations(&annotations, "the name of a type")?;
            return Ok(TypeUse { json: text(Name::new(&name, namespace).as_str()), is_optional: cursor.skip('?')? });
        }
    };
    let json = Json::Object(annotate(members, annotations, &RESERVED_ON_TYPES)?);
    Ok(TypeUse { json, is_optional: may_be_optional && cursor.skip('?')? })
}

/// Reads what follows a field's type. `doc` is the comment before that type.
pub(super) fn field(cursor: &mut TokenCursor<'_>, ty: &TypeUse, doc: Option<&String>) -> Result<Json> {
    let doc = cursor.next.doc.clone().or(doc.cloned());
    let mut annotations = cursor.annotations()?;
    let name = cursor.name()?;
    let default = if cursor.skip('=')? { Some(cursor.value()?) } else { None };
    let mut members = vec![member("name", Json::String(name)), member("type", ty.json(default.as_ref()))];
    members.extend(doc.map(|doc| member("doc", Json::String(doc))));
    members.extend(default.map(|default| member("default", default)));
    if let Some(order) = annotations.take("order") {
        match order.as_str().unwrap_or_default().to_ascii_lowercase().as_str() {
            "ascending" => {}
            order @ ("descending" | "ignore") => members.push(member("order", text(order))),
            _ => return Err(annotations.error(r#"@order takes "ascending", "descending" or "ignore""#)),
        }
    }
    members.extend(annotations.take("aliases").map(|aliases| member("aliases", aliases)));
    annotate(members, annotations, &["default", "doc", "name", "type"]).map(Json::Object)
}

/// Adds each annotation as an attribute. An annotation must not be reserved, or contradict one of `members`.
pub(super) fn annotate(mut members: JsonMembers, annotations: Annotations, reserved: &[&str]) -> Result<JsonMembers> {
    for (key, value) in &annotations.members {
        if reserved.contains(&key.as_str()) || members.iter().any(|(own, old)| own == key && old != value) {
            return Err(annotations.error(&format!("@{key} is not allowed here; remove it")));
        }
    }
    let mut added = annotations.members;
    added.retain(|annotation| !members.contains(annotation));
    members.append(&mut added);
    Ok(members)
}

/// Whether the word cannot be the name of a type.
pub(super) fn is_built_in(word: &str) -> bool {
    Primitive::named(word).is_some() || LOGICAL_TYPES.iter().any(|(keyword, ..)| *keyword == word)
}

fn decimal(cursor: &mut TokenCursor<'_>) -> Result<JsonMembers> {
    let precision = cursor.count()?;
    let scale = if cursor.skip(',')? { cursor.count()? } else { 0 };
    if precision == 0 || scale > precision {
        return Err(cursor.error("a decimal's precision must be at least 1, and at least its scale"));
    }
    cursor.expect(')')?;
    Ok(vec![
        member("type", text("bytes")),
        member("logicalType", text("decimal")),
        member("precision", Json::Number(precision.to_string())),
        member("scale", Json::Number(scale.to_string())),
    ])
}

fn refuse_annotations(annotations: &Annotations, what: &str) -> Result<()> {
    let Some((key, _)) = annotations.members.first() else { return Ok(()) };
    Err(annotations.error(&format!("{what} takes no annotation; put @{key} before the field's name")))
}

pub(super) fn member(key: &str, value: Json) -> (String, Json) {
    (key.to_owned(), value)
}

pub(super) fn text(text: &str) -> Json {
    Json::String(text.to_owned())
}
