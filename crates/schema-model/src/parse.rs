//! From JSON text to a graph. Only what leaves the encoding unknown is refused here; every other
//! fault is kept, for [`crate::flaw`] to report and a transform to repair.

use std::collections::HashMap;
use std::sync::Arc;

use jsonc_parser::ast::{Object, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, parse_to_ast};

use crate::fragment::{Declared, Fragment};
use crate::json::{Attributes, JSON_WITH_COMMENTS, Json, member};
use crate::limits::Limits;
use crate::name::Name;
use crate::types::{Body, Definition, Field, Graph, Kind, Primitive, Type, TypeId};

/// The text is not a schema.
#[derive(Clone, Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    line: usize,
    message: String,
    undefined: Option<Name>,
}

impl ParseError {
    /// The line of the fault, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// What is wrong, without the line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The type that is used but not defined, if that is the fault. A reference may supply it.
    pub fn undefined_type(&self) -> Option<&Name> {
        self.undefined.as_ref()
    }

    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), undefined: None }
    }
}

type Result<T> = std::result::Result<T, ParseError>;

pub(crate) fn parse<'a>(text: &str, references: impl Iterator<Item = &'a Graph>, limits: &Limits) -> Result<Graph> {
    let json = parse_json(text, limits)?;
    let mut parser = SchemaParser::new(text);
    for reference in references {
        parser.import(reference);
    }
    let root = parser.ty(&json, "")?;
    let Fragment { graph, undefined, .. } = parser.finish(Some(root), Vec::new())?;
    if let Some((id, line)) = undefined.iter().min_by_key(|(id, _)| id.0) {
        let name = graph[*id].name.clone();
        let error = ParseError::new(*line as usize, format!("the type `{name}` is used but not defined"));
        return Err(ParseError { undefined: Some(name), ..error });
    }
    check_depth(&graph, limits)?;
    Ok(graph)
}

pub(crate) fn schema_fragment(text: &str, limits: &Limits) -> Result<Fragment> {
    let json = parse_json(text, limits)?;
    let mut parser = SchemaParser::new(text);
    let root = parser.ty(&json, "")?;
    parser.finish(Some(root), Vec::new())
}

pub(crate) fn protocol_fragment(text: &str, limits: &Limits) -> Result<Fragment> {
    let json = parse_json(text, limits)?;
    let mut parser = SchemaParser::new(text);
    let Value::Object(protocol) = &json else { return Err(ParseError::new(1, "a protocol must be a JSON object")) };
    let name = parser.string(parser.required(protocol, "protocol")?, "protocol")?;
    let name = Name::new(name, parser.namespace(protocol, "")?);
    let root = last(protocol, "schema").map(|root| parser.ty(root, name.namespace())).transpose()?;
    let types = last(protocol, "types").map_or(Ok(&[][..]), |types| parser.list(types, "types"))?;
    let mut declared = Vec::new();
    for json in types {
        declared.push(Declared { ty: parser.ty(json, name.namespace())?, line: parser.line(json.start()) as u32 });
    }
    parser.finish(root, declared)
}

pub(crate) fn check_depth(graph: &Graph, limits: &Limits) -> Result<()> {
    let mut heights = vec![None; graph.definitions.len()];
    match height(graph, &graph.root, limits.schema_depth.value, &mut heights) {
        Some(_) => Ok(()),
        None => Err(ParseError::new(1, format!("types nest deeper than {}", limits.schema_depth))),
    }
}

fn parse_json<'t>(text: &'t str, limits: &Limits) -> Result<Value<'t>> {
    if text.len() > limits.schema_bytes.value {
        return Err(ParseError::new(1, format!("the schema is over {}", limits.schema_bytes)));
    }
    let parsed = parse_to_ast(text, &CollectOptions::default(), &JSON_WITH_COMMENTS).map_err(invalid_json)?;
    parsed.value.ok_or_else(|| ParseError::new(1, "the schema is empty"))
}

fn invalid_json(error: jsonc_parser::errors::ParseError) -> ParseError {
    let message = match error.kind() {
        ParseErrorKind::NestingDepthExceeded => "the schema's JSON nests deeper than the limit of 512 levels; \
             define the inner types separately, and refer to them by name"
            .to_owned(),
        kind => format!("not valid JSON: {kind}"),
    };
    ParseError::new(error.line_display(), message)
}

enum NamedType {
    Defined(Definition),
    /// The type has been used at this byte offset in the text, and its definition may still follow.
    Awaited(Name, usize),
}

struct SchemaParser {
    /// Where the lines of the text end.
    breaks: Vec<usize>,
    entries: Vec<NamedType>,
    ids: HashMap<Name, TypeId>,
    repeats: Vec<RepeatedDefinition>,
}

/// A second definition of a name, which must equal the first.
struct RepeatedDefinition {
    first: TypeId,
    definition: Definition,
    /// Its byte offset in the text.
    at: usize,
}

impl SchemaParser {
    fn new(text: &str) -> Self {
        let breaks = text.match_indices('\n').map(|(at, _)| at).collect();
        Self { breaks, entries: Vec::new(), ids: HashMap::new(), repeats: Vec::new() }
    }

    fn ty(&mut self, json: &Value<'_>, namespace: &str) -> Result<Type> {
        match json {
            Value::StringLit(name) => Ok(self.by_name(&name.value, namespace, json.start()).into()),
            Value::Array(branches) => {
                let branches = branches.elements.iter().map(|branch| self.ty(branch, namespace));
                Ok(Kind::Union(branches.collect::<Result<_>>()?).into())
            }
            Value::Object(object) => self.object(object, namespace),
            _ => Err(self.error(json.start(), "a type must be a name, an object, or a list of a union's branches")),
        }
    }

    fn object(&mut self, object: &Object<'_>, namespace: &str) -> Result<Type> {
        let keyword = match self.required(object, "type")? {
            Value::StringLit(keyword) => &*keyword.value,
            inner if object.properties.len() == 1 => return self.ty(inner, namespace),
            inner => {
                return Err(
                    self.error(inner.start(), "\"type\" must be a name here; move the inner type out of this object")
                );
            }
        };
        let mut inner = |key| self.ty(self.required(object, key)?, namespace).map(Arc::new);
        let (kind, key) = match keyword {
            "record" | "error" | "enum" | "fixed" => return self.definition(object, keyword, namespace),
            "array" => (Kind::Array(inner("items")?), "items"),
            "map" => (Kind::Map(inner("values")?), "values"),
            name => (self.by_name(name, namespace, object.start()), "type"),
        };
        Ok(Type { kind, attributes: other_attributes(object, &["type", key]) })
    }

    fn by_name(&mut self, name: &str, namespace: &str, at: usize) -> Kind {
        if let Some(primitive) = Primitive::named(name) {
            return Kind::Primitive(primitive);
        }
        let qualified = Name::new(name, namespace);
        // Java falls back on a type without a namespace.
        let known = self.ids.get(&qualified).or_else(|| self.ids.get(&Name::new(name, ""))).copied();
        Kind::Named(known.unwrap_or_else(|| self.id(&qualified, at)))
    }

    fn definition(&mut self, object: &Object<'_>, keyword: &str, enclosing: &str) -> Result<Type> {
        let namespace = self.namespace(object, enclosing)?;
        let name = Name::new(self.string(self.required(object, "name")?, "name")?, namespace);
        let id = self.id(&name, object.start());
        let (key, body) = match keyword {
            "enum" => ("symbols", Body::Enum { symbols: self.strings(self.required(object, "symbols")?, "symbols")? }),
            "fixed" => ("size", Body::Fixed { size: self.size(self.required(object, "size")?)? }),
            _ => {
                let fields = self.list(self.required(object, "fields")?, "fields")?;
                let fields = fields.iter().map(|field| self.field(field, name.namespace())).collect::<Result<_>>()?;
                ("fields", Body::Record { fields, is_error: keyword == "error" })
            }
        };
        let aliases = self.aliases(object)?.iter().map(|alias| Name::new(alias, name.namespace())).collect();
        let attributes = other_attributes(object, &["type", "name", "namespace", "aliases", key]);
        self.define(id, Definition { name, aliases, attributes, body }, object.start());
        Ok(Kind::Named(id).into())
    }

    fn field(&mut self, json: &Value<'_>, namespace: &str) -> Result<Field> {
        let Value::Object(object) = json else {
            return Err(self.error(json.start(), "a field must be an object with a name and a type"));
        };
        Ok(Field {
            name: self.string(self.required(object, "name")?, "name")?.to_owned(),
            ty: self.ty(self.required(object, "type")?, namespace)?,
            default: last(object, "default").map(Json::from_ast),
            aliases: self.aliases(object)?,
            attributes: other_attributes(object, &["name", "type", "default", "aliases"]),
            line: Some(self.line(object.start()) as u32),
        })
    }

    fn import(&mut self, graph: &Graph) {
        for (id, _) in graph.reachable() {
            let mut definition = graph[id].clone();
            if let Body::Record { fields, .. } = &mut definition.body {
                *fields = fields
                    .iter()
                    .map(|field| Field { ty: self.relink(graph, &field.ty), line: None, ..field.clone() })
                    .collect();
            }
            let id = self.id(&definition.name, 0);
            // Where references bring two versions of one type, the first counts, as in Confluent's registry.
            if let awaited @ NamedType::Awaited(..) = &mut self.entries[id.0] {
                *awaited = NamedType::Defined(definition);
            }
        }
    }

    fn relink(&mut self, graph: &Graph, ty: &Type) -> Type {
        let kind = match &ty.kind {
            Kind::Primitive(_) => ty.kind.clone(),
            Kind::Array(item) => Kind::Array(self.relink(graph, item).into()),
            Kind::Map(item) => Kind::Map(self.relink(graph, item).into()),
            Kind::Union(branches) => Kind::Union(branches.iter().map(|branch| self.relink(graph, branch)).collect()),
            Kind::Named(id) => Kind::Named(self.id(&graph[*id].name, 0)),
        };
        Type { kind, attributes: ty.attributes.clone() }
    }

    fn id(&mut self, name: &Name, at: usize) -> TypeId {
        *self.ids.entry(name.clone()).or_insert_with(|| {
            self.entries.push(NamedType::Awaited(name.clone(), at));
            TypeId(self.entries.len() - 1)
        })
    }

    fn define(&mut self, id: TypeId, definition: Definition, at: usize) {
        match &mut self.entries[id.0] {
            NamedType::Defined(_) => self.repeats.push(RepeatedDefinition { first: id, definition, at }),
            awaited => *awaited = NamedType::Defined(definition),
        }
    }

    fn finish(mut self, root: Option<Type>, declared: Vec<Declared>) -> Result<Fragment> {
        let has_root = root.is_some();
        let mut graph = Graph { root: root.unwrap_or(Primitive::Null.into()), definitions: Vec::new() };
        let mut undefined = HashMap::new();
        for entry in std::mem::take(&mut self.entries) {
            match entry {
                NamedType::Defined(definition) => graph.definitions.push(definition),
                NamedType::Awaited(name, at) => {
                    let body = Body::Record { fields: [].into(), is_error: false };
                    let id =
                        graph.define(Definition { name, aliases: vec![], attributes: Attributes::default(), body });
                    undefined.insert(id, self.line(at) as u32);
                }
            }
        }
        for RepeatedDefinition { first, definition, at } in std::mem::take(&mut self.repeats) {
            let second = graph.define(definition);
            if !graph.same_definition(first, &graph, second) {
                return Err(self.error(at, format!("the type `{}` has two different definitions", graph[first].name)));
            }
            graph.definitions.pop();
        }
        Ok(Fragment { graph, undefined, declared, has_root })
    }

    fn namespace<'j>(&self, object: &'j Object<'_>, enclosing: &'j str) -> Result<&'j str> {
        match last(object, "namespace") {
            None | Some(Value::NullKeyword(_)) => Ok(enclosing),
            Some(namespace) => self.string(namespace, "namespace"),
        }
    }

    fn required<'j, 't>(&self, object: &'j Object<'t>, key: &str) -> Result<&'j Value<'t>> {
        last(object, key).ok_or_else(|| self.error(object.start(), format!("\"{key}\" is missing")))
    }

    fn string<'j>(&self, json: &'j Value<'_>, key: &str) -> Result<&'j str> {
        let text = json.as_string_lit().map(|literal| &*literal.value);
        text.ok_or_else(|| self.error(json.start(), format!("\"{key}\" needs a string here")))
    }

    fn list<'j, 't>(&self, json: &'j Value<'t>, key: &str) -> Result<&'j [Value<'t>]> {
        let items = json.as_array().map(|array| array.elements.as_slice());
        items.ok_or_else(|| self.error(json.start(), format!("\"{key}\" must be a list")))
    }

    fn strings(&self, json: &Value<'_>, key: &str) -> Result<Vec<String>> {
        self.list(json, key)?.iter().map(|item| self.string(item, key).map(str::to_owned)).collect()
    }

    fn aliases(&self, object: &Object<'_>) -> Result<Vec<String>> {
        last(object, "aliases").map_or(Ok(Vec::new()), |aliases| self.strings(aliases, "aliases"))
    }

    fn size(&self, json: &Value<'_>) -> Result<usize> {
        let size = json.as_number_lit().and_then(|literal| literal.value.parse::<i32>().ok()?.try_into().ok());
        size.ok_or_else(|| self.error(json.start(), "\"size\" must be a whole number from 0 to 2147483647"))
    }

    fn error(&self, at: usize, message: impl Into<String>) -> ParseError {
        ParseError::new(self.line(at), message)
    }

    fn line(&self, at: usize) -> usize {
        1 + self.breaks.partition_point(|line_end| *line_end < at)
    }
}

/// How deep types nest from `ty` down, or `None` if that is more than `room`.
fn height(graph: &Graph, ty: &Type, room: usize, known: &mut [Option<usize>]) -> Option<usize> {
    let room = room.checked_sub(1)?;
    let Kind::Named(id) = ty.kind else {
        return ty.children().iter().try_fold(1, |most, child| Some(most.max(1 + height(graph, child, room, known)?)));
    };
    if known[id.0].is_none() {
        // A reference back to a type that is being measured adds nothing.
        known[id.0] = Some(0);
        let mut fields = graph.fields(id).iter();
        known[id.0] = Some(fields.try_fold(0, |most, field| Some(most.max(height(graph, &field.ty, room, known)?)))?);
    }
    known[id.0].filter(|below| *below <= room).map(|below| below + 1)
}

/// Returns a member of an object. If the key is repeated, the last one wins, as in Java.
fn last<'j, 't>(object: &'j Object<'t>, key: &str) -> Option<&'j Value<'t>> {
    object.properties.iter().rev().find(|property| property.name.as_str() == key).map(|property| &property.value)
}

fn other_attributes(object: &Object<'_>, taken: &[&str]) -> Attributes {
    object.properties.iter().filter(|property| !taken.contains(&property.name.as_str())).map(member).collect()
}
