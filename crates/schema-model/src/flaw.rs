//! What is wrong with a schema that could still be parsed.

use std::collections::{HashMap, HashSet};
use std::fmt;

use crate::json::{Attributes, Json};
use crate::name::is_java_name;
use crate::types::{Body, Definition, Field, Graph, Kind, Primitive, Type};

/// One fault in a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    kind: FlawKind,
    path: String,
    message: String,
}

/// The kinds of [`Flaw`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlawKind {
    /// A name, namespace or symbol that Java's parser refuses.
    IllegalName,
    /// A name that Java's parser takes, but Confluent's registry and other libraries refuse.
    NonAsciiName,
    /// A default that is not of its type.
    InvalidDefault,
    /// A decimal whose precision or scale is impossible.
    InvalidDecimal,
    /// A repeated field, symbol or union branch, a union in a union, or an unknown sort order.
    Malformed,
    /// Two different types with one full name.
    ConflictingDefinitions,
    /// A reference from inside a namespace to a type without one.
    UnportableReference,
}

impl Flaw {
    /// What is wrong.
    pub fn kind(&self) -> FlawKind {
        self.kind
    }

    /// The dotted path of fields that leads to the flaw; empty at the root.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What is wrong, without the path.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether a parser would refuse the printed schema.
    pub fn is_fatal(&self) -> bool {
        !matches!(self.kind, FlawKind::NonAsciiName | FlawKind::InvalidDecimal)
    }

    /// Whether Confluent's registry would refuse a new schema with this flaw.
    pub fn is_refused_by_registry(&self) -> bool {
        !matches!(self.kind, FlawKind::UnportableReference | FlawKind::InvalidDecimal)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => out.write_str(&self.message),
            path => write!(out, "at `{path}`, {}", self.message),
        }
    }
}

pub(crate) fn find(graph: &Graph) -> Vec<Flaw> {
    let mut finder = FlawFinder { graph, flaws: Vec::new(), used: HashSet::new() };
    finder.ty(&graph.root, "", "");
    let mut first_with_name = HashMap::new();
    for (id, path) in graph.reachable() {
        let name = &graph[id].name;
        let first = *first_with_name.entry(name).or_insert(id);
        if first != id && !graph.same_definition(first, graph, id) {
            let message = format!("two different types would have the name `{name}`");
            finder.report(FlawKind::ConflictingDefinitions, &path, message);
        }
    }
    finder.flaws
}

struct FlawFinder<'a> {
    graph: &'a Graph,
    flaws: Vec<Flaw>,
    used: HashSet<&'a str>,
}

impl<'a> FlawFinder<'a> {
    fn ty(&mut self, ty: &'a Type, path: &str, namespace: &str) {
        match &ty.kind {
            Kind::Primitive(Primitive::Bytes) => self.decimal(&ty.attributes, None, path),
            Kind::Union(branches) => {
                self.distinct(branches.iter().map(|branch| self.graph.label(branch)), "union branch", path);
                if branches.iter().any(Type::is_union) {
                    self.report(FlawKind::Malformed, path, "a union directly contains another union".into());
                }
            }
            Kind::Named(id) => {
                let definition = &self.graph[*id];
                let name = &definition.name;
                if self.used.insert(name.as_str()) {
                    self.definition(definition, path);
                } else if name.namespace().is_empty() && !namespace.is_empty() {
                    let message = format!(
                        "`{name}` has no namespace, so it cannot be referred to portably from inside `{namespace}`"
                    );
                    self.report(FlawKind::UnportableReference, path, message);
                }
            }
            _ => {}
        }
        for child in ty.children() {
            self.ty(child, path, namespace);
        }
    }

    fn definition(&mut self, definition: &'a Definition, path: &str) {
        let name = &definition.name;
        self.name(name.as_str(), name.as_str().split('.'), "type name", path);
        if Primitive::named(name.simple()).is_some() {
            self.report(FlawKind::IllegalName, path, format!("the type `{name}` is named after a primitive type"));
        }
        match &definition.body {
            Body::Record { fields, .. } => {
                self.distinct(fields.iter().map(|field| field.name.as_str()), "field", path);
                for field in fields.iter() {
                    self.field(field, &Graph::path(path, &field.name), name.namespace());
                }
            }
            Body::Enum { symbols } => {
                self.distinct(symbols.iter().map(String::as_str), "symbol", path);
                for symbol in symbols {
                    self.name(symbol, [symbol.as_str()], "symbol", path);
                }
                if let Some(default) = definition.attributes.text("default")
                    && !symbols.iter().any(|symbol| symbol == default)
                {
                    self.report(
                        FlawKind::InvalidDefault,
                        path,
                        format!("the default `{default}` is not a symbol of `{name}`"),
                    );
                }
            }
            Body::Fixed { size } => self.decimal(&definition.attributes, Some(*size), path),
        }
    }

    fn field(&mut self, field: &'a Field, path: &str, namespace: &str) {
        self.name(&field.name, [field.name.as_str()], "field name", path);
        if let Some(default) = &field.default
            && self.graph.default_branch(&field.ty, default).is_none()
        {
            let types: Vec<_> = field.ty.branches().iter().map(|branch| self.graph.label(branch)).collect();
            self.report(
                FlawKind::InvalidDefault,
                path,
                format!("the default {default} is not of type {}", types.join(" or ")),
            );
        }
        if let Some(order) = field.attributes.get("order") {
            let is = |known: &&str| order.as_str().is_some_and(|order| order.eq_ignore_ascii_case(known));
            if !["ascending", "descending", "ignore"].iter().any(is) {
                self.report(
                    FlawKind::Malformed,
                    path,
                    format!("the order {order} is not ascending, descending or ignore"),
                );
            }
        }
        self.ty(&field.ty, path, namespace);
    }

    fn name<'n>(&mut self, whole: &str, parts: impl IntoIterator<Item = &'n str>, what: &str, path: &str) {
        if !parts.into_iter().all(is_java_name) {
            self.report(FlawKind::IllegalName, path, format!("`{whole}` is not a legal {what}"));
        } else if !whole.is_ascii() {
            self.report(
                FlawKind::NonAsciiName,
                path,
                format!("the {what} `{whole}` is not ASCII, so many readers and registries refuse it"),
            );
        }
    }

    fn distinct<'n>(&mut self, names: impl Iterator<Item = &'n str>, what: &str, path: &str) {
        let mut seen = HashSet::new();
        for name in names {
            if !seen.insert(name) {
                self.report(FlawKind::Malformed, path, format!("the {what} `{name}` appears twice"));
            }
        }
    }

    fn decimal(&mut self, attributes: &Attributes, fixed_size: Option<usize>, path: &str) {
        if attributes.is_invalid_decimal(fixed_size) {
            let shown = |key| attributes.get(key).map_or("unset".into(), Json::to_string);
            let message = format!(
                "a decimal of precision {} and scale {} is invalid, and some readers fail on it",
                shown("precision"),
                shown("scale")
            );
            self.report(FlawKind::InvalidDecimal, path, message);
        }
    }

    fn report(&mut self, kind: FlawKind, path: &str, message: String) {
        self.flaws.push(Flaw { kind, path: path.to_owned(), message });
    }
}
