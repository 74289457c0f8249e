//! From Connect's schema to Avro's, and to the reader of its payloads.

use reschema_schema_model::graph::{Attributes, Body, Definition, Field, Graph, Json, Kind, Primitive, Type};
use reschema_schema_model::limits::Limits;
use reschema_schema_model::{Name, Schema};

use super::{DECIMAL, INTERNAL_TYPE, KEYS, LOGICAL_TYPES, MAP_ENTRY, UNNAMED, defaults};
use crate::convert::{CastTo, DecimalType, Meaning, ample_precision};
use crate::converter::payload::{PayloadForm, PayloadReader, StructReader};

pub(in crate::converter) struct ParsedSchema {
    pub schema: Schema,
    pub is_optional: bool,
    /// Reads payloads that are not null.
    pub payload: PayloadReader,
}

/// One schema inside the whole.
struct NestedSchema {
    /// The type, without the null branch that an optional schema gets.
    ty: Type,
    is_optional: bool,
    /// The default, in Avro's form.
    default: Option<Json>,
    reader: PayloadReader,
}

/// The depth of `json` must have been checked. The error says what is wrong with it.
pub(in crate::converter) fn parse(json: &Json, limits: &Limits) -> Result<ParsedSchema, String> {
    let graph = Graph { root: Primitive::Null.into(), definitions: Vec::new() };
    let mut parser = Parser { graph, unnamed: 0, limits, path_length: 0, path_bytes: 0 };
    let root = parser.node(json)?;
    parser.graph.root = root.ty;
    Ok(ParsedSchema { schema: Schema::from_graph(parser.graph), is_optional: root.is_optional, payload: root.reader })
}

struct Parser<'a> {
    graph: Graph,
    unnamed: usize,
    limits: &'a Limits,
    /// The length of the path to the current struct.
    path_length: usize,
    /// The total length of all paths so far.
    path_bytes: usize,
}

impl Parser<'_> {
    fn node(&mut self, json: &Json) -> Result<NestedSchema, String> {
        let mut attributes = attributes(json)?;
        let (mut ty, form) = match json.get("type").and_then(Json::as_str).ok_or("a schema has no `type`")? {
            "struct" => self.record(json)?,
            "array" => {
                let (item, reader) = self.inner(json, "items")?.into_field("");
                (Kind::Array(item.ty.into()).into(), PayloadForm::Array(reader.into()))
            }
            "map" => self.map(json, &mut attributes)?,
            name => single(name, &mut attributes)?,
        };
        let reader = PayloadReader { form, null: None, default: None };
        let mut node = NestedSchema {
            ty: ty.clone(),
            is_optional: json.get("optional") == Some(&Json::Boolean(true)),
            default: None,
            reader,
        };
        if let Some(default) = json.get("default").filter(|default| **default != Json::Null) {
            let text = default.to_string();
            let wrong = |_| "a default does not fit its type".to_owned();
            node.reader.read(text.as_bytes(), &mut Vec::new(), self.limits).map_err(wrong)?;
            node.reader.default = Some(text);
            let typed = Type { attributes: attributes.clone(), ..ty.clone() };
            node.default = defaults::to_avro(&self.graph, &typed, default);
            if let Some(default) = &node.default {
                attributes.set("connect.default", default.clone());
            }
        }
        match ty.kind {
            Kind::Named(id) => self.graph[id].attributes = attributes,
            _ => ty.attributes = ty.attributes.members().iter().chain(attributes.members()).cloned().collect(),
        }
        Ok(NestedSchema { ty, ..node })
    }

    fn inner(&mut self, json: &Json, member: &str) -> Result<NestedSchema, String> {
        self.node(json.get(member).ok_or_else(|| format!("an array or a map has no `{member}`"))?)
    }

    fn record(&mut self, json: &Json) -> Result<(Type, PayloadForm), String> {
        let Some(Json::Array(listed)) = json.get("fields") else { return Err("a struct has no `fields`".into()) };
        let name = self.name(json.get("name").and_then(Json::as_str));
        let mut fields = Vec::new();
        let mut members = StructReader::default();
        for schema in listed {
            let name = schema.get("field").and_then(Json::as_str).ok_or("a field has no name in `field`")?;
            let outer_length = self.path_length;
            self.path_length += name.len() + 1;
            self.path_bytes += self.path_length;
            if self.path_bytes > self.limits.path_bytes.value {
                return Err(format!("the paths of its fields have more bytes than {}", self.limits.path_bytes));
            }
            let (field, reader) = self.node(schema).map_err(|why| format!("in `{name:.100}`, {why}"))?.into_field(name);
            self.path_length = outer_length;
            if !members.add(name, reader) {
                return Err(format!("two fields are named `{name}`"));
            }
            fields.push(field);
        }
        Ok((self.define(name, fields, Attributes::default()), PayloadForm::Struct(members)))
    }

    fn map(&mut self, json: &Json, attributes: &mut Attributes) -> Result<(Type, PayloadForm), String> {
        let keys = self.inner(json, "keys")?;
        let (value, value_reader) = self.inner(json, "values")?.into_field("value");
        if keys.ty.kind == Kind::Primitive(Primitive::String) {
            let has_plain_keys = !keys.is_optional && keys.ty == Primitive::String.into();
            if !has_plain_keys && let Some(schema) = json.get("keys") {
                attributes.set(KEYS, schema.clone());
            }
            return Ok((Kind::Map(value.ty.into()).into(), PayloadForm::Object(value_reader.into())));
        }
        let (key, key_reader) = keys.into_field("key");
        let mark = [(INTERNAL_TYPE.to_owned(), Json::String(MAP_ENTRY.to_owned()))];
        let name = self.name(None);
        let entry = self.define(name, vec![key, value], mark.into_iter().collect());
        Ok((Kind::Array(entry.into()).into(), PayloadForm::MapAsPairs(Box::new([key_reader, value_reader]))))
    }

    fn name(&mut self, given: Option<&str>) -> Name {
        if let Some(name) = given {
            return Name::new(name, "");
        }
        self.unnamed += 1;
        if self.unnamed == 1 { Name::new(UNNAMED, "") } else { Name::new(&format!("{UNNAMED}{}", self.unnamed), "") }
    }

    fn define(&mut self, name: Name, fields: Vec<Field>, attributes: Attributes) -> Type {
        let body = Body::Record { fields: fields.into(), is_error: false };
        Kind::Named(self.graph.define(Definition { name, aliases: Vec::new(), attributes, body })).into()
    }
}

impl NestedSchema {
    /// The default's branch comes first in a union.
    fn into_field(mut self, name: &str) -> (Field, PayloadReader) {
        let mut field = Field { default: self.default, ..Field::new(name.to_owned(), self.ty.clone()) };
        if self.is_optional {
            let null = Type::from(Primitive::Null);
            let branches = if field.default.is_some() { [self.ty, null] } else { [null, self.ty] };
            self.reader.null = Some(if field.default.is_some() { 2 } else { 0 });
            field.ty = Kind::Union(branches.into()).into();
            field.default.get_or_insert(Json::Null);
        }
        (field, self.reader)
    }
}

/// The `connect.*` attributes for a schema's doc, version, parameters and name. As in Connect, a member of the wrong
/// JSON type is ignored.
fn attributes(json: &Json) -> Result<Attributes, String> {
    let mut attributes = Attributes::default();
    for key in ["doc", "version", "parameters", "name"] {
        match (key, json.get(key)) {
            ("parameters", Some(Json::Object(members)))
                if members.iter().any(|(_, value)| value.as_str().is_none()) =>
            {
                return Err("a parameter is not text".into());
            }
            ("parameters", Some(Json::Object(members))) if members.is_empty() => {}
            ("doc" | "name", Some(value @ Json::String(_)))
            | ("version", Some(value @ Json::Number(_)))
            | ("parameters", Some(value @ Json::Object(_))) => attributes.set(&format!("connect.{key}"), value.clone()),
            _ => {}
        }
    }
    Ok(attributes)
}

/// Parses the name of a primitive type. It adds Avro's logical type to `attributes`, if there is one.
fn single(name: &str, attributes: &mut Attributes) -> Result<(Type, PayloadForm), String> {
    let (ty, mut meaning): (Type, _) = match name {
        "boolean" => (Primitive::Boolean.into(), Meaning::Boolean),
        "int8" => (CastTo::Whole(8).ty(), Meaning::Whole(8)),
        "int16" => (CastTo::Whole(16).ty(), Meaning::Whole(16)),
        "int32" => (Primitive::Int.into(), Meaning::Whole(32)),
        "int64" => (Primitive::Long.into(), Meaning::Whole(64)),
        "float" => (Primitive::Float.into(), Meaning::Float),
        "double" => (Primitive::Double.into(), Meaning::Double),
        "string" => (Primitive::String.into(), Meaning::Text),
        "bytes" => (Primitive::Bytes.into(), Meaning::Bytes(None)),
        other => return Err(format!("there is no type `{other}`")),
    };
    let connect_name = attributes.text("connect.name").unwrap_or_default();
    let Some((_, logical)) = LOGICAL_TYPES.iter().find(|(known, _)| *known == connect_name) else {
        return Ok((ty, PayloadForm::Single(meaning)));
    };
    if connect_name == DECIMAL && name == "bytes" {
        let parameter = |key| attributes.get("connect.parameters")?.get(key)?.as_str()?.parse::<i32>().ok();
        let scale =
            i64::from(parameter("scale").ok_or("a decimal's parameter `scale` is missing or not a whole number")?);
        let precision = parameter("connect.decimal.precision").map_or(ample_precision(scale), i64::from);
        attributes.set("scale", Json::Number(scale.to_string()));
        attributes.set("precision", Json::Number(precision.to_string()));
        meaning = Meaning::Decimal(DecimalType { scale, precision: None, size: None });
    } else if (Type { attributes: attributes.clone(), ..ty.clone() }).temporal().is_none() {
        return Err(format!("a {connect_name} cannot be of type {name}"));
    }
    attributes.set("logicalType", Json::String((*logical).to_owned()));
    Ok((ty, PayloadForm::Single(meaning)))
}
