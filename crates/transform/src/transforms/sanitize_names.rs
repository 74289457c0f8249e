//! `SanitizeNames`: makes type names, field names and symbols legal. Legal ones stay as they are.

use std::collections::HashMap;

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Attributes, Body, Field, Graph, Json, Kind, Primitive, Type, TypeId};

use super::naming::{Mode, rename};
use super::{Built, FormatMismatch, Transform};
use crate::config::Options;
use crate::draft::{Draft, Stop};
use crate::{Finding, Format, Part};

struct SanitizeNames {
    part: Part,
    mode: Mode,
    mode_key: String,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let mode = options.choice("mode", &[("avro", Mode::Underscore), ("avro_unicode", Mode::Unicode)])?;
    Ok(Box::new(SanitizeNames { part, mode, mode_key: options.key("mode") }))
}

impl Transform for SanitizeNames {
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
        // Defaults spell out field names and symbols, and are read by the old ones.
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
                    *fields = fields.iter().map(|it| self.field(&old, it)).collect();
                    errors.extend(self.collisions(
                        &describe("fields"),
                        old.fields(id).iter().map(|it| (&*it.name, self.mode.legal(&it.name))),
                    ));
                }
                Body::Enum { symbols } => {
                    errors.extend(
                        self.collisions(&describe("symbols"), symbols.iter().map(|it| (&**it, self.mode.legal(it)))),
                    );
                    symbols.iter_mut().for_each(|it| *it = self.mode.legal(it));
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
        let mut legal = name.as_str().split('.').map(|it| self.mode.legal(it)).collect::<Vec<_>>().join(".");
        legal.extend(Primitive::named(name.simple()).map(|_| '_'));
        Name::new(&legal, "")
    }

    fn field(&self, graph: &Graph, field: &Field) -> Field {
        let default = field.default.as_ref().map(|it| self.value(graph, &field.ty, it));
        Field { name: self.mode.legal(&field.name), default, ..field.clone() }
    }

    fn own_defaults(&self, graph: &Graph, id: TypeId, attributes: &mut Attributes) {
        for key in ["default", "connect.default"] {
            if let Some(value) = attributes.get(key).map(|it| self.value(graph, &Kind::Named(id).into(), it)) {
                attributes.set(key, value);
            }
        }
    }

    /// A value of `ty`, with the names in it changed as the schema's are.
    fn value(&self, graph: &Graph, ty: &Type, value: &Json) -> Json {
        let Some(ty) = graph.default_branch(ty, value).map(|index| &ty.branches()[index]) else { return value.clone() };
        match (&ty.kind, value) {
            (Kind::Array(item), Json::Array(items)) => {
                Json::Array(items.iter().map(|it| self.value(graph, item, it)).collect())
            }
            (Kind::Map(item), Json::Object(outputs)) => {
                Json::Object(outputs.iter().map(|(key, it)| (key.clone(), self.value(graph, item, it))).collect())
            }
            (Kind::Named(id), Json::String(symbol)) if matches!(graph[*id].body, Body::Enum { .. }) => {
                Json::String(self.mode.legal(symbol))
            }
            (Kind::Named(id), Json::Object(outputs)) => {
                let output =
                    |(key, it): &(String, Json)| match graph.fields(*id).iter().find(|field| field.name == *key) {
                        Some(field) => (self.mode.legal(key), self.value(graph, &field.ty, it)),
                        None => (key.clone(), it.clone()),
                    };
                Json::Object(outputs.iter().map(output).collect())
            }
            _ => value.clone(),
        }
    }

    fn collisions<'a>(&self, what: &str, renames: impl Iterator<Item = (&'a str, String)>) -> Vec<Finding> {
        let remedy =
            format!("set {}={}", self.mode_key, if self.mode == Mode::Underscore { "avro_unicode" } else { "avro" });
        let mut owners = HashMap::new();
        let collision = |(old, new): (&'a str, String)| {
            let first = owners.insert(new.clone(), old).filter(|first| *first != old)?;
            Some(Finding::error(
                "sanitized-name-collision",
                format!("{what} `{first}` and `{old}` both become `{new}`"),
                &remedy,
            ))
        };
        renames.filter_map(collision).collect()
    }
}
