//! From a graph to JSON. A type is defined at its first use and referred to afterwards.

use std::collections::HashSet;

use crate::Name;
use crate::json::{Attributes, Json};
use crate::logical::MEANINGFUL;
use crate::types::{Body, Definition, Field, Graph, Kind, Type, TypeId};

pub(crate) fn whole(graph: &Graph) -> Json {
    Printer { graph, defined: HashSet::new(), whole: true }.ty(&graph.root, "")
}

impl Graph {
    /// The schema's text for a registry that has the types in `referred` under other subjects.
    pub fn print_referring_to<'a>(&'a self, referred: HashSet<&'a Name>) -> String {
        Printer { graph: self, defined: referred, whole: true }.ty(&self.root, "").to_string()
    }

    /// Prints one definition without docs, defaults and aliases, and refers to other named types by name. Two types
    /// with one name must have the same outline for one generated class to serve both.
    pub fn outline(&self, id: TypeId) -> String {
        let mut inner: Vec<_> = self.fields(id).iter().map(|field| &field.ty).collect();
        let mut defined = HashSet::from([&self[id].name]);
        while let Some(ty) = inner.pop() {
            inner.extend(ty.children());
            defined.extend(self.definition(ty).map(|definition| &definition.name));
        }
        Printer { graph: self, defined, whole: false }.definition(&self[id], "").to_string()
    }
}

struct Printer<'a> {
    graph: &'a Graph,
    defined: HashSet<&'a Name>,
    /// Whether everything is printed. Otherwise the result is an [outline](Graph::outline).
    whole: bool,
}

type JsonMembers = Vec<(String, Json)>;

impl<'a> Printer<'a> {
    fn ty(&mut self, ty: &'a Type, namespace: &str) -> Json {
        let (name, inner) = match &ty.kind {
            Kind::Union(branches) => {
                return Json::Array(branches.iter().map(|branch| self.ty(branch, namespace)).collect());
            }
            Kind::Named(id) => {
                let definition = &self.graph[*id];
                if self.defined.insert(&definition.name) {
                    return self.definition(definition, namespace);
                }
                if !self.whole {
                    return text(definition.name.as_str());
                }
                (reference(&definition.name, namespace), None)
            }
            Kind::Primitive(primitive) => (text(primitive.name()), None),
            Kind::Array(item) => (text("array"), Some(member("items", self.ty(item, namespace)))),
            Kind::Map(item) => (text("map"), Some(member("values", self.ty(item, namespace)))),
        };
        let rest: JsonMembers = inner.into_iter().chain(self.attributes(&ty.attributes)).collect();
        if rest.is_empty() { name } else { Json::Object([member("type", name)].into_iter().chain(rest).collect()) }
    }

    fn definition(&mut self, definition: &'a Definition, enclosing: &str) -> Json {
        let namespace = definition.name.namespace();
        let (keyword, body) = match &definition.body {
            Body::Record { fields, is_error } => {
                let fields = fields.iter().map(|field| self.field(field, namespace)).collect();
                (if *is_error { "error" } else { "record" }, member("fields", Json::Array(fields)))
            }
            Body::Enum { symbols } => ("enum", member("symbols", texts(symbols))),
            Body::Fixed { size } => ("fixed", member("size", Json::Number(size.to_string()))),
        };
        let mut members = vec![member("type", text(keyword)), member("name", text(definition.name.simple()))];
        if namespace != enclosing {
            members.push(member("namespace", text(namespace)));
        }
        let (doc, rest) = split_doc(self.attributes(&definition.attributes));
        members.extend(doc.into_iter().chain([body]).chain(rest));
        if self.whole && !definition.aliases.is_empty() {
            let aliases = definition.aliases.iter().map(|alias| reference(alias, namespace));
            members.push(member("aliases", Json::Array(aliases.collect())));
        }
        Json::Object(members)
    }

    fn field(&mut self, field: &'a Field, namespace: &str) -> Json {
        let mut members = vec![member("name", text(&field.name)), member("type", self.ty(&field.ty, namespace))];
        if self.whole {
            let (doc, rest) = split_doc(self.attributes(&field.attributes));
            members.extend(doc);
            members.extend(field.default.clone().map(|default| member("default", default)));
            if !field.aliases.is_empty() {
                members.push(member("aliases", texts(&field.aliases)));
            }
            members.extend(rest);
        }
        Json::Object(members)
    }

    fn attributes(&self, attributes: &Attributes) -> JsonMembers {
        if self.whole {
            return attributes.members().to_vec();
        }
        MEANINGFUL.iter().filter_map(|key| Some(member(key, attributes.get(key)?.clone()))).collect()
    }
}

/// A leading dot is Java's spelling of "no namespace". Other libraries lack one, which is why
/// such a reference counts as a flaw.
fn reference(name: &Name, enclosing: &str) -> Json {
    let is_keyword = matches!(name.simple(), "record" | "error" | "enum" | "fixed" | "array" | "map");
    match name.namespace() {
        namespace if namespace == enclosing && !is_keyword => text(name.simple()),
        "" if !enclosing.is_empty() => Json::String(format!(".{name}")),
        _ => text(name.as_str()),
    }
}

fn split_doc(attributes: JsonMembers) -> (JsonMembers, JsonMembers) {
    attributes.into_iter().partition(|(key, _)| key == "doc")
}

fn member(key: &str, value: Json) -> (String, Json) {
    (key.to_owned(), value)
}

fn text(text: &str) -> Json {
    Json::String(text.to_owned())
}

fn texts(items: &[String]) -> Json {
    Json::Array(items.iter().map(|item| text(item)).collect())
}
