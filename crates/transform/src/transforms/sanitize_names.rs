//! `SanitizeNames`: makes type names, field names and symbols legal. Legal ones stay as they are.

use std::collections::HashMap;

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Attributes, Body, Field, Graph, Json, Kind, Primitive, Type, TypeId};

use super::Built;
use super::naming::{NameAdjustment, rename};
use super::schema_transform::SchemaTransform;
use crate::config::Options;
use crate::draft::Stop;
use crate::draft::editor::Editor;
use crate::{Finding, Part};

struct SanitizeNames {
    mode: NameAdjustment,
    mode_key: String,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let mode =
        options.choice("mode", &[("avro", NameAdjustment::Underscore), ("avro_unicode", NameAdjustment::Unicode)])?;
    SanitizeNames { mode, mode_key: options.key("mode") }.on_schema(part)
}

impl SchemaTransform for SanitizeNames {
    fn rewrite(&self, editor: &mut Editor<'_>, _topic: &str) -> Result<(), Stop> {
        let graph = &mut editor.datum.graph;
        // Defaults contain field names and symbols, so they must be read with the old schema.
        let old = graph.clone();
        let types = old.reachable();
        let mut errors = self.collisions(
            "the types",
            types.iter().map(|(id, _)| (old[*id].name.as_str(), self.type_name(&old[*id].name).to_string())),
        );
        for (id, _) in types {
            let definition = &mut graph[id];
            let describe = |what: &str| format!("in `{}`, the {what}", old[id].name);
            match &mut definition.body {
                Body::Record { fields, .. } => {
                    *fields = fields.iter().map(|field| self.field(&old, field)).collect();
                    errors.extend(self.collisions(
                        &describe("fields"),
                        old.fields(id).iter().map(|field| (&*field.name, self.mode.legal(&field.name))),
                    ));
                }
                Body::Enum { symbols } => {
                    errors.extend(self.collisions(
                        &describe("symbols"),
                        symbols.iter().map(|symbol| (&**symbol, self.mode.legal(symbol))),
                    ));
                    for symbol in symbols.iter_mut() {
                        *symbol = self.mode.legal(symbol);
                    }
                }
                Body::Fixed { .. } => {}
            }
            self.own_defaults(&old, id, &mut definition.attributes);
            rename(definition, self.type_name(&old[id].name));
        }
        if errors.is_empty() { Ok(()) } else { Err(Stop::Refuse(errors)) }
    }
}

impl SanitizeNames {
    fn type_name(&self, name: &Name) -> Name {
        let mut legal = name.as_str().split('.').map(|segment| self.mode.legal(segment)).collect::<Vec<_>>().join(".");
        // A named type may not have the name of a primitive type.
        if Primitive::named(name.simple()).is_some() {
            legal.push('_');
        }
        Name::new(&legal, "")
    }

    fn field(&self, graph: &Graph, field: &Field) -> Field {
        let default = field.default.as_ref().map(|default| self.value(graph, &field.ty, default));
        Field { name: self.mode.legal(&field.name), default, ..field.clone() }
    }

    fn own_defaults(&self, graph: &Graph, id: TypeId, attributes: &mut Attributes) {
        for key in ["default", "connect.default"] {
            if let Some(value) = attributes.get(key).map(|default| self.value(graph, &Kind::Named(id).into(), default))
            {
                attributes.set(key, value);
            }
        }
    }

    /// A value of `ty`, with the names in it changed as the schema's are.
    fn value(&self, graph: &Graph, ty: &Type, value: &Json) -> Json {
        let Some(ty) = graph.default_branch(ty, value).map(|index| &ty.branches()[index]) else { return value.clone() };
        match (&ty.kind, value) {
            (Kind::Array(item), Json::Array(items)) => {
                Json::Array(items.iter().map(|json| self.value(graph, item, json)).collect())
            }
            (Kind::Map(item), Json::Object(members)) => {
                Json::Object(members.iter().map(|(key, json)| (key.clone(), self.value(graph, item, json))).collect())
            }
            (Kind::Named(id), Json::String(symbol)) if matches!(graph[*id].body, Body::Enum { .. }) => {
                Json::String(self.mode.legal(symbol))
            }
            (Kind::Named(id), Json::Object(members)) => {
                let renamed =
                    |(key, json): &(String, Json)| match graph.fields(*id).iter().find(|field| field.name == *key) {
                        Some(field) => (self.mode.legal(key), self.value(graph, &field.ty, json)),
                        None => (key.clone(), json.clone()),
                    };
                Json::Object(members.iter().map(renamed).collect())
            }
            _ => value.clone(),
        }
    }

    fn collisions<'a>(&self, what: &str, renames: impl Iterator<Item = (&'a str, String)>) -> Vec<Finding> {
        let remedy = format!(
            "set {}={}",
            self.mode_key,
            if self.mode == NameAdjustment::Underscore { "avro_unicode" } else { "avro" }
        );
        let mut owners = HashMap::new();
        let mut findings = Vec::new();
        for (old, new) in renames {
            if let Some(first) = owners.insert(new.clone(), old)
                && first != old
            {
                let message = format!("{what} `{first}` and `{old}` both become `{new}`");
                findings.push(Finding::error("sanitized-name-collision", message, &remedy));
            }
        }
        findings
    }
}
