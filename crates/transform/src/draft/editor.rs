//! The operations with which transforms edit a key or value. More of them are in `conversions.rs` and `loops.rs`.

use std::sync::Arc;

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Attributes, Body, Definition, Field, Json, Kind, Primitive, Type, TypeId};

use super::datum::{Datum, RecordCopy};
use super::defaults;
use super::expr::Expr;
use super::question::{KnownAnswers, Question, Stop};
use crate::config::usage::Usage;
use crate::converter::UNNAMED;
use crate::format::layout::Layout;
use crate::{Finding, Format};

/// A field of the output and its content.
#[derive(Clone)]
pub(crate) struct OutputField {
    pub field: Field,
    pub expr: Expr,
}

impl OutputField {
    /// The field as a new, optional one whose default is null, so that records without it can still be read.
    pub fn optional(self) -> Self {
        let mut branches: Vec<_> =
            self.field.ty.branches().iter().filter(|branch| !branch.is_null()).cloned().collect();
        for branch in &mut branches {
            branch.attributes.remove("connect.default");
        }
        let ty =
            if branches.is_empty() { Primitive::Null.into() } else { nullable(&Kind::Union(branches.into()).into()) };
        Self { field: Field { default: Some(Json::Null), ..Field::new(self.field.name, ty) }, ..self }
    }
}

pub(crate) struct Editor<'a> {
    pub datum: &'a mut Datum,
    pub layout: &'a mut Layout,
    pub warnings: &'a mut Vec<Finding>,
    pub usage: &'a mut Usage,
    pub answers: KnownAnswers<'a>,
}

impl Editor<'_> {
    /// Whether the data has no schema.
    pub fn is_json(&self) -> bool {
        self.datum.format == Format::Json
    }

    /// Whether the data was read as Avro, so that Avro's rules for names apply and the schema's versions are known.
    /// Neither holds for a schema that comes from a converter.
    pub fn is_avro(&self) -> bool {
        self.datum.read_as == Format::Avro
    }

    pub fn root(&self) -> OutputField {
        OutputField { field: Field::new(String::new(), self.datum.graph.root.clone()), expr: self.datum.expr.clone() }
    }

    /// The record that `ty` holds, if it is a record or an optional one.
    pub fn record(&self, ty: &Type) -> Option<(TypeId, Arc<[Field]>)> {
        self.datum.graph.record(ty.optional().unwrap_or(ty)).map(|(id, fields)| (id, fields.clone()))
    }

    /// The field at `index` of the record that `parent` holds.
    pub fn output_field(&mut self, parent: &Expr, fields: &[Field], index: usize, nulls: Nulls) -> OutputField {
        let field = fields[index].clone();
        let default = match &field.default {
            Some(json) if nulls == Nulls::Replace && field.ty.is_nullable() => {
                defaults::constant(&self.datum.graph, &field.ty, json)
            }
            _ => None,
        };
        let functions = &self.datum.functions;
        // Only an explicit null is replaced: where the parent is null, so is the field.
        let expr =
            parent.map_cases(self.layout, &mut |case, layout| match (case.field(index, functions, layout), &default) {
                (value, Some(default)) if *case != Expr::Null && *default != Expr::Null => {
                    value.map_cases(layout, &mut |inner, _| {
                        if *inner == Expr::Null { default.clone() } else { inner.clone() }
                    })
                }
                (value, _) => value,
            });
        OutputField { field, expr }
    }

    pub fn set_root(&mut self, OutputField { field, expr }: OutputField) {
        self.datum.graph.root = field.ty;
        self.datum.expr = expr;
    }

    /// All fields of a record.
    pub fn output_fields(&mut self, id: TypeId, record: &Expr, nulls: Nulls) -> Vec<OutputField> {
        let fields = self.datum.graph.fields(id).to_vec();
        (0..fields.len()).map(|index| self.output_field(record, &fields, index, nulls)).collect()
    }

    /// The root, which must be a record unless it is null.
    pub fn root_record(&self, alias: &str) -> Result<OutputField, Stop> {
        let root = self.root();
        let has_record = root.field.ty.branches().iter().any(|branch| self.datum.graph.record(branch).is_some());
        if has_record || root.field.ty.is_null() { Ok(root) } else { Err(self.not_a_record(alias, &root.field.ty)) }
    }

    /// Gives each record at the root the fields that `change` returns. Other branches stay.
    pub fn rewrite_root(&mut self, change: &mut RecordRewrite<'_>) -> Result<(), Stop> {
        let root = self.rewrite_records(self.root(), change)?;
        self.set_root(root);
        Ok(())
    }

    /// Like [`rewrite_root`](Self::rewrite_root), for the records that a field holds.
    pub fn rewrite_records(
        &mut self,
        output: OutputField,
        change: &mut RecordRewrite<'_>,
    ) -> Result<OutputField, Stop> {
        self.rewrite_branches(output, &mut |editor, branch, case| {
            let Some((old, _)) = editor.datum.graph.record(branch) else { return Ok(None) };
            let outputs = change(editor, old, case)?;
            Ok(Some(editor.record_like(old, outputs)))
        })
    }

    /// Calls `change` for each [case](super::expr) of each branch of a field, primitives excepted. `change` returns the
    /// branch's new kind and the new case, or `None` to leave the branch as it is.
    pub fn rewrite_branches(
        &mut self,
        OutputField { mut field, expr }: OutputField,
        change: &mut BranchRewrite<'_>,
    ) -> Result<OutputField, Stop> {
        let is_container = |branch: &Type| !matches!(branch.kind, Kind::Primitive(_));
        if !field.ty.branches().iter().any(is_container) {
            return Ok(OutputField { field, expr });
        }
        let mut branches = field.ty.branches().to_vec();
        let mut cases = vec![Vec::new(); branches.len()];
        for case in expr.cases(self.layout) {
            if let Some(index) = case.branch(&field.ty, self.layout) {
                cases[index].push(case);
            }
        }
        let mut replacements = Vec::new();
        for (branch, cases) in branches.iter_mut().zip(cases).filter(|(branch, _)| is_container(branch)) {
            let old = branch.clone();
            // A branch has no case if an earlier step has chosen another branch. Its type must still change.
            if cases.is_empty()
                && let Some((kind, _)) = change(self, &old, &Expr::Null)?
            {
                branch.kind = kind;
            }
            for case in cases {
                let Some((kind, new)) = change(self, &old, &case)? else { break };
                branch.kind = kind;
                replacements.push((case, new));
            }
            field.default.take_if(|default| branch.kind != old.kind && spells_out(default, &old));
        }
        field.ty = if field.ty.is_union() { Kind::Union(branches.into()).into() } else { branches.remove(0) };
        let expr = if replacements.is_empty() { expr } else { expr.replace_cases(self.layout, &replacements) };
        Ok(OutputField { field, expr })
    }

    /// The kind and the content of a record that has the name of `old` and these fields.
    pub fn record_like(&mut self, old: TypeId, outputs: Vec<OutputField>) -> (Kind, Expr) {
        let (fields, values) = outputs.into_iter().map(|output| (output.field, output.expr)).unzip();
        let id = self.redefine(old, fields);
        (Kind::Named(id), Expr::Record(id, values))
    }

    /// A new record, as Connect makes one without a name.
    pub fn unnamed_record(datum: &mut Datum, outputs: Vec<OutputField>) -> OutputField {
        datum.is_optional = false;
        let (fields, values): (Vec<_>, Vec<_>) = outputs.into_iter().map(|output| (output.field, output.expr)).unzip();
        let body = Body::Record { fields: fields.into(), is_error: false };
        let graph = &mut datum.graph;
        let id = graph.define(Definition {
            name: Name::new("unnamed", ""),
            aliases: Vec::new(),
            attributes: Attributes::default(),
            body,
        });
        let root = std::mem::replace(&mut graph.root, Kind::Named(id).into());
        let taken: Vec<_> = graph.reachable().into_iter().map(|(id, _)| graph[id].name.to_string()).collect();
        let numbered = (2..).map(|number| format!("{UNNAMED}{number}"));
        let free_name = [UNNAMED.to_owned()].into_iter().chain(numbered).find(|name| !taken.contains(name));
        graph[id].name = Name::new(&free_name.unwrap_or_default(), "");
        graph.root = root;
        OutputField { field: Field::new(String::new(), Kind::Named(id).into()), expr: Expr::Record(id, values) }
    }

    /// The field of this name in the record that `parent` holds.
    pub fn child(&mut self, parent: &OutputField, name: &str) -> Option<OutputField> {
        let (_, fields) = self.record(&parent.field.ty)?;
        Some(self.output_field(&parent.expr, &fields, fields.iter().position(|field| field.name == name)?, Nulls::Keep))
    }

    /// Makes a field the whole key or value. Returns false, and changes nothing, if it is null in the current record.
    pub fn extract(&mut self, output: &OutputField) -> Result<bool, Stop> {
        let present = self.resolve_branch(&output.expr)?;
        if present == Expr::Null {
            return Ok(false);
        }
        self.datum.expr = present;
        self.datum.graph.root = without_null(&output.field.ty);
        self.datum.is_optional = output.field.ty.is_nullable();
        Ok(true)
    }

    pub fn wrong_type(&self, path: &str, ty: &Type, why: &str) -> Finding {
        let what = if path.is_empty() { "the whole key or value".to_owned() } else { format!("`{path}`") };
        let remedy = "name another field, or use a predicate to skip the transform for such topics";
        Finding::error("wrong-type", format!("{what} is of type {}, which {why}", self.datum.graph.label(ty)), remedy)
    }

    /// The id of the record `id` with other fields. Equal records share an id, as all cases of a field must be of one
    /// type.
    fn redefine(&mut self, id: TypeId, fields: Vec<Field>) -> TypeId {
        let graph = &self.datum.graph;
        let same = |(a, b): (&Field, &Field)| {
            (&a.name, &a.ty, &a.default, &a.aliases) == (&b.name, &b.ty, &b.default, &b.aliases)
        };
        let has_fields = |known: &TypeId| {
            graph[*known].name == graph[id].name
                && graph.fields(*known).len() == fields.len()
                && graph.fields(*known).iter().zip(&fields).all(same)
        };
        let copies = self.datum.copies.iter().filter(|record| record.original == id).map(|record| record.copy);
        if let Some(known) = std::iter::once(id).chain(copies).find(has_fields) {
            return known;
        }
        let copy = self.copy_record(id);
        self.set_fields(copy, fields);
        copy
    }

    /// Copies a record's definition, so that the copy can be given other fields. The original stays for other types
    /// that refer to it. If any still does at the end of the chain, the two definitions are reported as a conflict.
    pub fn copy_record(&mut self, id: TypeId) -> TypeId {
        let definition = self.datum.graph[id].clone();
        let copy = self.datum.graph.define(definition);
        self.datum.copies.push(RecordCopy { copy, original: id });
        copy
    }

    pub fn set_fields(&mut self, copy: TypeId, new: Vec<Field>) {
        let definition = &mut self.datum.graph[copy];
        definition.attributes.remove("connect.default");
        if let Body::Record { fields, .. } = &mut definition.body {
            *fields = new.into();
        }
    }

    /// The case that `expr` takes in the current record. It asks a question for each union on the way.
    pub fn resolve_branch(&mut self, expr: &Expr) -> Result<Expr, Stop> {
        match expr.open(self.layout).as_ref().unwrap_or(expr) {
            Expr::Switch(slot, arms) => {
                self.resolve_branch(&arms[self.answers.index(Question::Branch(self.datum.origin, *slot))?])
            }
            Expr::IfAny(tests, arms) => {
                for test in tests {
                    if self.resolve_branch(test)? != Expr::Null {
                        return self.resolve_branch(&arms[0]);
                    }
                }
                self.resolve_branch(&arms[1])
            }
            Expr::Fail(reason, _) => Err(Stop::Reject(self.datum.origin, reason.to_string())),
            case => Ok(case.clone()),
        }
    }

    /// Refuses a step that needs fields where there are none.
    pub fn not_a_record(&self, alias: &str, ty: &Type) -> Stop {
        let found: Vec<_> = ty.branches().iter().map(|branch| self.datum.graph.label(branch)).collect();
        let needed = if self.is_json() { "an object" } else { "a record" };
        let message = format!("`{alias}` needs {needed}, but finds {}", found.join(" or "));
        let part = self.datum.origin;
        let remedy = match self.datum.read_as {
            Format::Converter(converter) if converter.is_single_value() => {
                format!(
                    "{converter} reads the {part} as one value; if the topic holds records, set {part}.format to avro \
                     or json"
                )
            }
            _ => format!("set transforms.{alias}.predicate to skip the transform for such records"),
        };
        Finding::error("not-a-record", message, remedy).into()
    }
}

/// Makes the fields of a record from its type and its content.
pub(crate) type RecordRewrite<'a> = dyn FnMut(&mut Editor<'_>, TypeId, &Expr) -> Result<Vec<OutputField>, Stop> + 'a;
pub(crate) type BranchRewrite<'a> = dyn FnMut(&mut Editor<'_>, &Type, &Expr) -> Result<Option<(Kind, Expr)>, Stop> + 'a;

/// Whether a default holds fields or items of `branch`, and so would be stale if those changed.
fn spells_out(default: &Json, branch: &Type) -> bool {
    match (default, &branch.kind) {
        (Json::Array(items), Kind::Array(_)) => !items.is_empty(),
        (Json::Object(members), Kind::Map(_)) => !members.is_empty(),
        (Json::Object(_), Kind::Named(_)) => true,
        _ => false,
    }
}

/// Refuses two fields with the same name. In JSON, Connect would silently overwrite one of them.
pub(crate) fn distinct(outputs: Vec<OutputField>, alias: &str) -> Result<Vec<OutputField>, Stop> {
    let mut seen = std::collections::HashSet::new();
    for OutputField { field, .. } in &outputs {
        if !seen.insert(&field.name) {
            let message = format!("`{alias}` would leave two fields named `{}`", field.name);
            let remedy = "choose another name, or drop the old field first with ReplaceField";
            return Err(Finding::error("duplicate-field", message, remedy).into());
        }
    }
    Ok(outputs)
}

/// What becomes of an explicit null in a field that has a default.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nulls {
    Keep,
    Replace,
}

/// `ty` with a null branch, which goes first if it is new.
pub(crate) fn nullable(ty: &Type) -> Type {
    if ty.is_nullable() {
        return ty.clone();
    }
    let null = Type::from(Primitive::Null);
    Kind::Union([null].into_iter().chain(ty.branches().iter().cloned()).collect()).into()
}

pub(crate) fn without_null(ty: &Type) -> Type {
    let mut rest: Vec<_> = ty.branches().iter().filter(|branch| !branch.is_null()).cloned().collect();
    if rest.len() == 1 { rest.remove(0) } else { Kind::Union(rest.into()).into() }
}
