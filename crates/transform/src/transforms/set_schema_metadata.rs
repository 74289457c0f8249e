//! `SetSchemaMetadata`: the root's namespace, name and version.

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Definition, Graph, Json, Kind, TypeId, is_portable_name};

use super::naming::{Mode, rename};
use super::{Built, FormatMismatch, Transform};
use crate::config::Options;
use crate::draft::editor::Nulls;
use crate::draft::{Draft, Stop};
use crate::{Finding, Format, Part};

const TOPIC: &str = "${topic}";

struct SetSchemaMetadata {
    part: Part,
    alias: String,
    namespace: Option<String>,
    name: Option<String>,
    version: Option<i32>,
    keeps_alias: bool,
    nulls: Nulls,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let (namespace, name) = (options.text("schema.namespace"), options.text("schema.name"));
    for (option, text) in
        [("schema.namespace", namespace.as_ref().filter(|it| !it.is_empty())), ("schema.name", name.as_ref())]
    {
        if let Some(text) = text.filter(|it| !it.replace(TOPIC, "topic").split('.').all(is_portable_name)) {
            let rule = "between dots go letters, digits, `_` and ${topic}, and no digit comes first";
            return Err(options.error(option, format!("`{text}` is not a legal Avro name: {rule}")));
        }
    }
    let version = options.text("schema.version").map(|text| {
        text.parse().map_err(|_| options.error("schema.version", format!("`{text}` is not a whole number of 32 bits")))
    });
    let (version, keeps_alias, nulls) = (version.transpose()?, options.flag("schema.alias")?, super::nulls(options)?);
    if namespace.is_none() && name.is_none() && version.is_none() {
        options.finish()?;
        return Err(
            options.error("schema.namespace", "set at least one of schema.namespace, schema.name and schema.version")
        );
    }
    Ok(Box::new(SetSchemaMetadata {
        part,
        alias: options.alias().to_owned(),
        namespace,
        name,
        version,
        keeps_alias,
        nulls,
    }))
}

impl Transform for SetSchemaMetadata {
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
        let [namespace, name] = [&self.namespace, &self.name].map(|it| it.as_ref().map(|it| fill(it, &draft.topic)));
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        if self.nulls == Nulls::Replace {
            editor.rewrite_root(&mut |editor, id, record| Ok(editor.output_fields(id, record, self.nulls)))?;
        }
        let is_avro = editor.is_avro();
        let graph = &mut editor.datum.graph;
        let named = |kind: &Kind| if let Kind::Named(id) = kind { Some(*id) } else { None };
        let roots: Vec<_> = graph.root.branches().iter().filter_map(|it| named(&it.kind)).collect();
        if self.name.is_some() && roots.len() != 1 {
            let message = format!("schema.name needs one named type at the root, but there are {}", roots.len());
            let remedy =
                format!("remove transforms.{}.schema.name, or keep this topic out with a predicate", self.alias);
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
                    "keep this topic out with a predicate",
                ));
            }
            if let Some(version) = self.version.filter(|_| !graph.root.is_union()) {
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

/// In the topic's name, whatever a simple name forbids becomes `_`, dots too.
fn fill(template: &str, topic: &str) -> String {
    let parts = template.split('.').filter(|it| !it.is_empty());
    parts.map(|it| Mode::Underscore.legal(&it.replace(TOPIC, topic))).collect::<Vec<_>>().join(".")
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
        // In Avro it goes by name: a root that an earlier step changed must still clash with its original.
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
            for definition in graph.definitions.iter_mut().filter(|it| it.name.namespace().is_empty()) {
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
