//! `SetSchemaMetadata`: sets the namespace, name and version of the schema's root type.

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Definition, Graph, Json, Kind, TypeId, is_portable_name};

use super::Built;
use super::naming::{NameAdjustment, rename};
use super::schema_transform::SchemaTransform;
use crate::config::Options;
use crate::draft::Stop;
use crate::draft::editor::{Editor, Nulls};
use crate::{Finding, Part};

const TOPIC: &str = "${topic}";

struct SetSchemaMetadata {
    alias: String,
    namespace: Option<String>,
    name: Option<String>,
    version: Option<i32>,
    keeps_alias: bool,
    nulls: Nulls,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let namespace = options.text("schema.namespace");
    let name = options.text("schema.name");
    for (option, text) in
        [("schema.namespace", namespace.as_ref().filter(|text| !text.is_empty())), ("schema.name", name.as_ref())]
    {
        if let Some(text) = text.filter(|text| !text.replace(TOPIC, "topic").split('.').all(is_portable_name)) {
            let rule = "each name between dots may hold only letters, digits, `_` and ${topic}, and may \
                        not start with a digit";
            return Err(options.error(option, format!("`{text}` is not a legal Avro name: {rule}")));
        }
    }
    let version = options.text("schema.version").map(|text| {
        text.parse().map_err(|_| options.error("schema.version", format!("`{text}` is not a 32-bit integer")))
    });
    let version = version.transpose()?;
    let keeps_alias = options.flag("schema.alias")?;
    let nulls = super::nulls(options)?;
    if namespace.is_none() && name.is_none() && version.is_none() {
        options.finish()?;
        return Err(
            options.error("schema.namespace", "set at least one of schema.namespace, schema.name and schema.version")
        );
    }
    let alias = options.alias().to_owned();
    SetSchemaMetadata { alias, namespace, name, version, keeps_alias, nulls }.on_schema(part)
}

impl SchemaTransform for SetSchemaMetadata {
    fn rewrite(&self, editor: &mut Editor<'_>, topic: &str) -> Result<(), Stop> {
        let namespace = self.namespace.as_ref().map(|template| fill(template, topic));
        let name = self.name.as_ref().map(|template| fill(template, topic));
        if self.nulls == Nulls::Replace {
            editor.rewrite_root(&mut |editor, id, record| Ok(editor.output_fields(id, record, self.nulls)))?;
        }
        let is_avro = editor.is_avro();
        let graph = &mut editor.datum.graph;
        let named = |kind: &Kind| if let Kind::Named(id) = kind { Some(*id) } else { None };
        let roots: Vec<_> = graph.root.branches().iter().filter_map(|branch| named(&branch.kind)).collect();
        if self.name.is_some() && roots.len() != 1 {
            let message = format!("schema.name needs one named type at the root, but there are {}", roots.len());
            let remedy = format!("remove transforms.{}.schema.name, or skip this topic with a predicate", self.alias);
            return Err(Finding::error("no-single-name", message, remedy).into());
        }
        if roots.is_empty() {
            if self.namespace.is_some() || graph.root.is_union() {
                let message = format!(
                    "the root is of type {}, which has no name for `{}` to change",
                    graph.label(&graph.root),
                    self.alias
                );
                editor.warnings.push(Finding::warning(
                    "no-single-name",
                    message,
                    format!("skip this topic with transforms.{}.predicate", self.alias),
                ));
            }
            if let Some(version) = self.version
                && !graph.root.is_union()
            {
                graph.root.attributes.set("connect.version", Json::Number(version.to_string()));
            }
        }
        let names: Vec<_> =
            roots.iter().map(|id| (*id, new_name(&graph[*id].name, namespace.as_deref(), name.as_deref()))).collect();
        for (id, name) in names {
            self.set(graph, id, name, is_avro);
        }
        Ok(())
    }
}

/// Replaces `${topic}` in a name. Each character of the topic that a simple name forbids, including a dot, becomes `_`.
fn fill(template: &str, topic: &str) -> String {
    let segments = template.split('.').filter(|segment| !segment.is_empty());
    segments
        .map(|segment| NameAdjustment::Underscore.legal(&segment.replace(TOPIC, topic)))
        .collect::<Vec<_>>()
        .join(".")
}

fn new_name(old: &Name, namespace: Option<&str>, name: Option<&str>) -> Name {
    match (namespace, name) {
        (None, None) => old.clone(),
        (Some(namespace), None) => Name::new(old.simple(), namespace),
        (None | Some(""), Some(name)) => Name::new(name, ""),
        (Some(namespace), Some(name)) => Name::new(&format!("{namespace}.{name}"), ""),
    }
}

impl SetSchemaMetadata {
    fn set(&self, graph: &mut Graph, root: TypeId, name: Name, is_avro: bool) {
        let gained = (name.namespace() != graph[root].name.namespace()).then(|| name.namespace().to_owned());
        let old = graph[root].name.clone();
        // In Avro, every definition with the root's name is renamed. If an earlier transform changed the root's fields
        // and the original is still in use, the two must keep one name, so that their conflict is reported.
        for (index, definition) in graph.definitions.iter_mut().enumerate() {
            if index != root.0 && !(is_avro && definition.name == old) {
                continue;
            }
            self.rename(definition, name.clone());
            if let Some(version) = self.version {
                definition.attributes.set("connect.version", Json::Number(version.to_string()));
            }
        }
        // In Avro, a type without a namespace cannot be named from inside one.
        if let Some(namespace) = gained
            && is_avro
        {
            for definition in graph.definitions.iter_mut().filter(|other| other.name.namespace().is_empty()) {
                self.rename(definition, Name::new(definition.name.simple(), &namespace));
            }
        }
    }

    fn rename(&self, definition: &mut Definition, name: Name) {
        let old = definition.name.clone();
        rename(definition, name);
        if self.keeps_alias && old != definition.name && !definition.aliases.contains(&old) {
            definition.aliases.push(old);
        }
    }
}
