//! `Flatten`: the leaves of nested records become fields of the root.

use std::collections::{HashMap, HashSet};

use reschema_schema_model::graph::{Field, Graph, Json, Kind, Type, TypeId, is_portable_name};
use reschema_schema_model::limits::Limit;

use super::{Built, FormatMismatch, Transform};
use crate::config::Options;
use crate::config::usage::ConfigItem;
use crate::draft::editor::{Editor, Nulls, OutputField, nullable};
use crate::draft::expr::Expr;
use crate::draft::{Draft, Stop};
use crate::format::avro::defaults::value_of;
use crate::{Finding, Format, Part};

struct Flatten {
    part: Part,
    alias: String,
    delimiter: Option<String>,
    keep_nested: Vec<String>,
    /// The item for each of `keep_nested`, at the same index.
    config_items: Vec<ConfigItem>,
    nulls: Nulls,
    max_fields: Limit,
    max_bytes: Limit,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    let delimiter = options.text("delimiter");
    let keep_nested = options.list("keep.nested");
    let item = |name| {
        ConfigItem::new(
            options.key("keep.nested"),
            format!("lists `{name}`, but no nested record has that path or type name"),
        )
    };
    let config_items = keep_nested.iter().map(item).collect();
    Ok(Box::new(Flatten {
        config_items,
        part,
        alias: options.alias().to_owned(),
        delimiter,
        keep_nested,
        nulls: super::nulls(options)?,
        max_fields: options.limits.flat_fields,
        max_bytes: options.limits.path_bytes,
    }))
}

impl Transform for Flatten {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn check(&self, format: Format) -> Result<(), FormatMismatch> {
        match &self.delimiter {
            Some(delimiter) if format == Format::Avro && !is_portable_name(&format!("_{delimiter}")) => {
                let reason = format!("Avro forbids `{delimiter}` in a field name; use `_`");
                Err(FormatMismatch { option: "delimiter", reason })
            }
            _ => Ok(()),
        }
    }

    fn assumption(&self) -> Option<String> {
        let text = || format!("transforms.{}.delimiter is not set, so it is `_` for Avro and `.` for JSON", self.alias);
        self.delimiter.is_none().then(text)
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        editor.root_record(&self.alias)?;
        let delimiter = self.delimiter.as_deref().unwrap_or(if editor.is_avro() { "_" } else { "." });
        editor.rewrite_root(&mut |editor, id, record| {
            let mut flattener = Flattener {
                transform: self,
                delimiter,
                leaves: Vec::new(),
                open: vec![id],
                name_count: 0,
                name_bytes: 0,
                required_leaves: 0,
                errors: Vec::new(),
            };
            flattener.record(editor, id, record, &Inherited::default())?;
            flattener.finish(editor)
        })
    }
}

/// What a field inherits from the records around it.
#[derive(Default)]
struct Inherited {
    path: Vec<String>,
    /// The flat name, then its aliases; empty at the root.
    names: Vec<String>,
    /// Whether a record around the field may be null.
    optional: bool,
    /// The value that the outermost enclosing default gives this field.
    default: Option<Json>,
}

struct FlatField {
    path: Vec<String>,
    output: OutputField,
}

struct Flattener<'a> {
    transform: &'a Flatten,
    delimiter: &'a str,
    leaves: Vec<FlatField>,
    /// The records being walked, outermost first.
    open: Vec<TypeId>,
    /// How many flat names and aliases have been made, and their total length. Both have a limit.
    name_count: usize,
    name_bytes: usize,
    /// How many leaves cannot be null. If an optional record has none, its absence does not show once it is flat.
    required_leaves: usize,
    errors: Vec<Finding>,
}

impl Flattener<'_> {
    fn record(&mut self, editor: &mut Editor<'_>, id: TypeId, record: &Expr, around: &Inherited) -> Result<(), Stop> {
        let fields = editor.datum.graph.fields(id).to_vec();
        for index in 0..fields.len() {
            let output = editor.output_field(record, &fields, index, self.transform.nulls);
            let mut here = self.inherit(around, &output.field)?;
            match editor.record(&output.field.ty).filter(|(id, _)| !self.is_kept(editor, *id, &here)) {
                None => {
                    editor.datum.notes.extend(still_nested(&output.field.ty, &here));
                    self.leaf(&mut editor.datum.graph, output, here);
                }
                Some((inner, _)) if self.open.contains(&inner) => self.cycle(&editor.datum.graph, inner, &here),
                Some((inner, _)) => {
                    // Inside an optional record, a default would be filled in where that record was absent.
                    if !around.optional {
                        here.default = here.default.or(output.field.default);
                    }
                    here.optional |= output.field.ty.is_union();
                    self.open.push(inner);
                    let earlier = self.required_leaves;
                    self.record(editor, inner, &output.expr, &here)?;
                    if output.field.ty.is_union() {
                        if self.required_leaves == earlier {
                            editor.datum.notes.push(self.absence_is_lost(&here));
                        }
                        // To the records around it, these leaves may all be null.
                        self.required_leaves = earlier;
                    }
                    self.open.pop();
                }
            }
        }
        Ok(())
    }

    fn inherit(&mut self, around: &Inherited, field: &Field) -> Result<Inherited, Finding> {
        let own = || std::iter::once(&field.name).chain(&field.aliases);
        self.name_count += around.names.len().max(1) * own().count();
        if self.name_count > self.transform.max_fields.value {
            let message = format!("flattening makes more fields and aliases than {}", self.transform.max_fields);
            return Err(Finding::error("limit-exceeded", message, self.limit_remedy()));
        }
        let outer_bytes: usize = around.names.iter().map(|outer| outer.len() + self.delimiter.len()).sum();
        self.name_bytes += own().map(|name| outer_bytes + around.names.len() * name.len()).sum::<usize>();
        if self.name_bytes > self.transform.max_bytes.value {
            let message = format!("the flat names together have more bytes than {}", self.transform.max_bytes);
            return Err(Finding::error("limit-exceeded", message, self.limit_remedy()));
        }
        let names = match around.names.as_slice() {
            [] => own().cloned().collect(),
            outer => outer
                .iter()
                .flat_map(|outer| own().map(move |name| (outer, name)))
                .map(|(outer, name)| format!("{outer}{}{name}", self.delimiter))
                .collect(),
        };
        let default = match &around.default {
            Some(record @ Json::Object(_)) => value_of(field, record).cloned(),
            Some(Json::Null) if around.optional => Some(Json::Null),
            _ => None,
        };
        Ok(Inherited {
            path: [&around.path[..], std::slice::from_ref(&field.name)].concat(),
            names,
            optional: around.optional,
            default,
        })
    }

    /// Whether `keep.nested` lists this record, by its type or its path.
    fn is_kept(&self, editor: &mut Editor<'_>, id: TypeId, here: &Inherited) -> bool {
        let mut is_kept = false;
        for (name, item) in self.transform.keep_nested.iter().zip(&self.transform.config_items) {
            if name == editor.datum.graph[id].name.as_str() || *name == here.path.join(".") {
                editor.usage.note_match(item);
                is_kept = true;
            }
        }
        is_kept
    }

    fn leaf(&mut self, graph: &mut Graph, OutputField { mut field, expr }: OutputField, mut here: Inherited) {
        self.required_leaves += usize::from(!field.ty.is_nullable());
        if here.optional {
            // A reader would fill the leaf with its own default where the parent was null.
            field.ty = nullable(&without_connect_default(graph, &field.ty));
            field.attributes.remove("connect.default");
            field.default = here.default.or(Some(Json::Null));
        } else {
            field.default = field.default.or(here.default);
        }
        if let Some(branch @ 1..) = field.default.as_ref().and_then(|default| graph.default_branch(&field.ty, default))
        {
            let mut branches = field.ty.branches().to_vec();
            branches[..=branch].rotate_right(1);
            field.ty.kind = Kind::Union(branches.into());
        }
        field.name = here.names.remove(0);
        field.aliases = here.names;
        self.leaves.push(FlatField { path: here.path, output: OutputField { field, expr } });
    }

    fn absence_is_lost(&self, here: &Inherited) -> Finding {
        let path = here.path.join(".");
        let message = format!(
            "every field inside `{path}` may be null, so after flattening a null `{path}` looks the same as one whose \
             fields are all null"
        );
        Finding::warning("absence-lost", message, self.set("keep.nested", &path))
    }

    fn cycle(&mut self, graph: &Graph, again: TypeId, here: &Inherited) {
        let cycle = self.open.iter().skip_while(|id| **id != again).chain([&again]);
        let cycle: Vec<_> = cycle.map(|id| graph[*id].name.as_str()).collect();
        let path = here.path.join(".");
        let message = format!("`{path}` cannot be flattened, because its type contains itself: {}", cycle.join(" -> "));
        self.errors.push(Finding::error("recursive-type", message, self.set("keep.nested", &path)));
    }

    fn finish(mut self, editor: &mut Editor<'_>) -> Result<Vec<OutputField>, Stop> {
        self.report_collisions();
        if !self.errors.is_empty() {
            return Err(Stop::Refuse(self.errors));
        }
        let mut users = HashMap::<String, HashSet<usize>>::new();
        for (index, FlatField { output, .. }) in self.leaves.iter().enumerate() {
            for name in std::iter::once(&output.field.name).chain(&output.field.aliases) {
                users.entry(name.clone()).or_default().insert(index);
            }
        }
        for FlatField { output: OutputField { field, .. }, .. } in &mut self.leaves {
            for alias in field.aliases.extract_if(.., |alias| users[alias].len() > 1) {
                let message = format!(
                    "`{}` loses its alias `{alias}`, because another field has that name or alias too",
                    field.name
                );
                editor.warnings.push(Finding::warning(
                    "alias-dropped",
                    message,
                    format!("set transforms.{}.delimiter=__", self.transform.alias),
                ));
            }
        }
        Ok(self.leaves.into_iter().map(|leaf| leaf.output).collect())
    }

    fn report_collisions(&mut self) {
        let mut owners = HashMap::new();
        let mut remedy = None;
        for leaf in &self.leaves {
            let name = &leaf.output.field.name;
            if let Some(first) = owners.insert(name, &leaf.path) {
                let message = format!("`{}` and `{}` both flatten to `{name}`", first.join("."), leaf.path.join("."));
                let remedy = remedy.get_or_insert_with(|| self.collision_remedy()).clone();
                self.errors.push(Finding::error("flat-name-collision", message, remedy));
            }
        }
    }

    fn collision_remedy(&self) -> String {
        let works = |delimiter: &&str| {
            let names: HashSet<_> = self.leaves.iter().map(|leaf| leaf.path.join(delimiter)).collect();
            names.len() == self.leaves.len()
        };
        match ["__", "___", "_0_", "_x_"].into_iter().find(works) {
            Some(delimiter) => self.set("delimiter", delimiter),
            None => "rename one of the fields in the producer, as changing the delimiter does not help".to_owned(),
        }
    }

    fn limit_remedy(&self) -> String {
        format!("list the largest nested types in transforms.{}.keep.nested, or raise the limit", self.transform.alias)
    }

    /// The remedy of setting one of this transform's options.
    fn set(&self, option: &str, value: &str) -> String {
        format!("set transforms.{}.{option}={value}", self.transform.alias)
    }
}

fn still_nested(ty: &Type, here: &Inherited) -> Option<Finding> {
    let inner = ty.optional().unwrap_or(ty);
    let what = match inner.kind {
        Kind::Array(_) => "an array",
        Kind::Map(_) => "a map",
        Kind::Union(_) => "a union",
        _ => return None,
    };
    let remedy = "nothing needs to be done unless the sink takes only flat rows, as JDBC sinks do; in that case, leave \
                  the column out at its source";
    Some(Finding::warning("not-flat", format!("`{}` is still {what} after flattening", here.names[0]), remedy))
}

fn without_connect_default(graph: &mut Graph, ty: &Type) -> Type {
    let mut ty = ty.clone();
    ty.attributes.remove("connect.default");
    match &mut ty.kind {
        Kind::Union(branches) => {
            *branches = branches.iter().map(|branch| without_connect_default(graph, branch)).collect()
        }
        Kind::Named(id) => graph[*id].attributes.remove("connect.default"),
        _ => {}
    }
    ty
}
