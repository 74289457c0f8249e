//! Decides which input each output value comes from, and passes each branch of that input to the code for records,
//! containers or scalars.

use std::collections::HashMap;
use std::rc::Rc;

use reschema_schema_model::graph::{Graph, Json, Kind, Resolver, Type, TypeId};

use super::any_json::KeyCheck;
use super::constants::constant;
use super::field_usage::FieldUsage;
use super::input::{Binding, InputValue, LocatedValue};
use super::mismatches::{Mismatches, name};
use super::records::{FunctionKey, OpenRecord};
use super::rules::MappingRules;
use super::{Conform, unique_by};
use crate::Finding;
use crate::config::path::{Path, Segment, count_items};
use crate::convert::{Meaning, describe, describe_branch};
use crate::draft::changes::{FieldSource, ValueSource};
use crate::draft::editor::{Editor, Nulls};
use crate::draft::expr::{Expr, FunctionId};
use crate::draft::{Stop, defaults};

pub(super) struct Mapper<'a, 'e> {
    pub transform: &'a Conform,
    pub rules: &'a MappingRules,
    pub editor: &'a mut Editor<'e>,
    /// The types of the input and of the output. Its root is the output's.
    pub graph: &'a Graph,
    /// Pairs input and output types as Java's schema resolution does. The mapper follows it wherever it has an answer.
    pub resolver: Rc<Resolver<'a>>,
    pub is_any_json: bool,
    /// The values that paths can start from, the outermost first.
    pub bindings: Vec<Binding>,
    pub open_records: Vec<OpenRecord>,
    pub functions: HashMap<FunctionKey, FunctionId>,
    pub field_indexes: HashMap<TypeId, HashMap<String, usize>>,
    pub key_checks: Vec<KeyCheck>,
    pub field_usage: FieldUsage,
    pub mismatches: Mismatches,
    mapping: Vec<FieldSource>,
    values_made: usize,
}

/// A value of the output that is to be filled.
#[derive(Clone, Copy)]
pub(super) struct OutputValue<'a, 'p> {
    pub ty: &'a Type,
    pub path: &'p Path,
    pub default: Option<&'a Json>,
}

impl<'a, 'e> Mapper<'a, 'e> {
    pub fn new(transform: &'a Conform, editor: &'a mut Editor<'e>, graph: &'a Graph, is_any_json: bool) -> Self {
        Self {
            transform,
            rules: &transform.rules,
            editor,
            graph,
            resolver: Rc::new(Resolver::new(graph, graph)),
            is_any_json,
            bindings: Vec::new(),
            open_records: Vec::new(),
            functions: HashMap::new(),
            field_indexes: HashMap::new(),
            key_checks: Vec::new(),
            field_usage: FieldUsage::default(),
            mismatches: Mismatches::default(),
            mapping: Vec::new(),
            values_made: 0,
        }
    }

    pub fn run(mut self) -> Result<(Expr, Vec<FieldSource>), Stop> {
        let root = self.editor.root();
        let path = Path::default();
        let input = InputValue { ty: root.field.ty, expr: root.expr, path: path.clone(), choices: Vec::new() };
        let target = OutputValue { ty: &self.graph.root, path: &path, default: None };
        let expr = self.with_binding(input, |mapper| mapper.fill(target, &[Path::default()]));
        if self.values_made > self.transform.max_fields.value {
            let message = format!("`{}` would map more fields than {}", self.rules.alias, self.transform.max_fields);
            return Err(Finding::error("limit-exceeded", message, "raise the limit, or use a smaller schema").into());
        }
        self.finish_key_checks();
        let mut left_over = self.field_usage.left_over();
        left_over.retain(|path| !self.rules.may_drop(path));
        let part = self.editor.datum.origin;
        self.mismatches.report(self.rules, &left_over, self.editor.is_json().then_some(part))?;
        Ok((expr, unique_by(self.mapping, FieldSource::clone)))
    }

    /// Makes the expression for one output value. `namesakes` are the input paths that match it by name, best first;
    /// they are used if no rule says otherwise.
    pub fn fill(&mut self, target: OutputValue<'a, '_>, namesakes: &[Path]) -> Expr {
        // The values are counted, as a type that is reused at many levels expands to exponentially many fields.
        self.values_made += 1;
        if self.values_made > self.transform.max_fields.value {
            return Expr::Null;
        }
        let rule = self.rules.at(target.path);
        let value = rule.and_then(|rule| rule.value.as_ref()).map(|setting| setting.value.as_str());
        let mut candidates = self.named_sources(target.path);
        if value.is_none() {
            let has_from = rule.is_some_and(|rule| !rule.from.is_empty());
            // A namesake that another `from` takes is not free, so that two fields can swap their names.
            let is_free = |path: &&Path| !(self.rules.drops(path) || has_from && self.rules.is_source(path));
            let paths: Vec<_> =
                self.looped_sources(target).into_iter().chain(namesakes.iter().filter(is_free).cloned()).collect();
            candidates.extend(paths.iter().filter_map(|path| self.find(path)));
        }
        let mut candidates = unique_by(candidates, |found| found.input.path.clone());
        // A schema or a shape either has a field or lacks it. Only for any JSON is the choice left to each record.
        if !self.is_any_json {
            candidates.truncate(1);
        }
        let mut inputs = Vec::new();
        for found in candidates {
            inputs.push(self.take(found));
        }
        self.note_sources(target, &inputs, value);
        match inputs.as_slice() {
            [input] if !self.is_any_json => self.convert(input, target),
            _ => {
                let mut otherwise = self.without_input(target, value);
                if self.editor.is_json() {
                    otherwise = self.unless_inside_null(target, otherwise);
                }
                self.first_present(&inputs, target, otherwise)
            }
        }
    }

    /// The values that `from` names for this output path, leaving out those that the input lacks.
    fn named_sources(&mut self, path: &Path) -> Vec<LocatedValue> {
        let mut sources = Vec::new();
        for source in self.rules.at(path).into_iter().flat_map(|rule| &rule.from) {
            if self.binding_of(&source.path).is_none() {
                self.mismatches.outside_recursion(self.rules, path, &source.path);
            } else if self.before_items(&source.path) != source.path {
                let collection = self.before_items(&source.path);
                if self.find(&collection).is_some() && !self.is_any_json {
                    self.mismatches.many_for_one(self.rules, path, &source.path);
                }
            } else if let Some(found) = self.find(&source.path) {
                self.editor.usage.note_match(&source.item);
                sources.push(found);
            } else if !self.editor.is_json() {
                self.editor.usage.note_miss_in_schema(&source.item);
            }
        }
        sources
    }

    /// The arrays or maps that the rules for a target's items draw on. `from.lines[].n=items[].qty` says that `lines`
    /// has an item for each of `items`.
    pub fn looped_sources(&self, target: OutputValue<'_, '_>) -> Vec<Path> {
        let mut collections = Vec::new();
        for (path, rule) in self.rules.inside(target.path) {
            let Some(rest @ [Segment::Items, ..]) = path.after(target.path) else { continue };
            for source in &rule.from {
                // A source with fewer `[]` left than the output path belongs to an inner loop.
                if self.binding_of(&source.path).is_some_and(|(_, unbound)| count_items(unbound) >= count_items(rest)) {
                    collections.push(self.before_items(&source.path));
                }
            }
        }
        collections
    }

    /// Makes an output value for which the input has no field.
    fn without_input(&mut self, target: OutputValue<'a, '_>, value: Option<&str>) -> Expr {
        if let Some(expr) = value.and_then(|text| constant(self.graph, target.ty, text)) {
            return expr;
        }
        let mut fallback = self.default_of(target);
        // JSON often leaves out what is null.
        if self.editor.is_json() && target.ty.is_nullable() {
            fallback = fallback.or(Some(Expr::Null));
        }
        if let Some(record) = self.assemble(target, fallback.clone()) {
            return record;
        }
        if !self.editor.is_json() && target.ty.is_null() {
            return Expr::Null;
        }
        if !self.editor.is_json() {
            self.mismatches.unfilled(self.graph, target, fallback.is_some());
        }
        fallback.unwrap_or_else(|| fail(format!("has no field to fill {}, which has no default", name(target.path))))
    }

    /// If `from` looks for a JSON key inside a null, the key counts as null and not as missing, as a field does in
    /// Avro.
    fn unless_inside_null(&mut self, target: OutputValue<'a, '_>, mut expr: Expr) -> Expr {
        for source in self.rules.at(target.path).into_iter().flat_map(|rule| &rule.from) {
            for parent in self.parents(&source.path) {
                if parent.ty.is_null() {
                    expr = self.null(&parent, target);
                } else if self.is_any_json && parent.ty.is_union() {
                    expr = Expr::if_any(vec![self.is_null(&parent)], self.null(&parent, target), expr);
                }
            }
        }
        expr
    }

    fn default_of(&self, target: OutputValue<'_, '_>) -> Option<Expr> {
        defaults::constant(self.graph, target.ty, target.default?)
    }

    /// Converts a value whose type is known.
    pub fn convert(&mut self, input: &InputValue, target: OutputValue<'a, '_>) -> Expr {
        let has_rules = self.rules.inside(target.path).next().is_some()
            || self.rules.at(target.path).is_some_and(|rule| rule.symbols.is_some());
        if !self.editor.is_json() && !has_rules && is_copy(self.graph, &input.ty, target.ty) {
            return input.expr.clone();
        }
        let by_java = self.resolver.branches(&input.ty, target.ty);
        let mut replacements = Vec::new();
        let mut misfits = Vec::new();
        let mut has_fit = false;
        for case in input.expr.cases(self.editor.layout) {
            let branch = if case == Expr::Null { None } else { case.branch(&input.ty, self.editor.layout) };
            let Some(branch) = branch else {
                replacements.push((case, self.null(input, target)));
                continue;
            };
            let single = InputValue { ty: input.ty.branches()[branch].clone(), expr: case.clone(), ..input.clone() };
            let preferred = if self.editor.is_json() {
                None
            } else if self.graph.record(&single.ty).is_some() {
                self.paired_record(&single.ty, &input.ty, target.ty, by_java[branch])
            } else {
                by_java[branch]
            };
            let converted = self.case(&single, target, preferred);
            if converted.is_some() {
                has_fit = true;
            } else {
                misfits.push(single.ty.clone());
            }
            replacements.push((case, converted.unwrap_or_else(|| self.misfit(&single, target))));
        }
        if !self.editor.is_json() {
            let is_hopeless = !has_fit && (!misfits.is_empty() || input.ty.is_null() && !target.ty.is_nullable());
            if is_hopeless {
                self.mismatches.wrong_type(self.graph, self.rules, input, target);
            } else if !misfits.is_empty() {
                self.editor.warnings.push(Mismatches::wrong_branches(self.graph, input, &misfits, target));
            }
        }
        input.expr.replace_cases(self.editor.layout, &replacements)
    }

    /// Converts one case that is not null. `None` if the target has no branch for it.
    pub fn case(
        &mut self,
        input: &InputValue,
        target: OutputValue<'a, '_>,
        preferred: Option<&'a Type>,
    ) -> Option<Expr> {
        let is_object = self.is_any_json && matches!(input.ty.kind, Kind::Map(_));
        let expr = if is_object || self.graph.record(&input.ty).is_some() {
            self.record_case(input, target, preferred).or_else(|| self.scalar(input, target, preferred))
        } else if matches!(input.ty.kind, Kind::Array(_) | Kind::Map(_)) {
            self.collection(input, target)
        } else {
            self.scalar(input, target, preferred)
        };
        expr.or_else(|| self.wrapped(input, target))
    }

    /// Makes the output value for a null in the input.
    pub fn null(&mut self, input: &InputValue, target: OutputValue<'a, '_>) -> Expr {
        let otherwise = if target.ty.is_nullable() {
            Expr::Null
        } else if self.transform.nulls == Nulls::Replace
            && let Some(default) = self.default_of(target)
        {
            default
        } else {
            fail(format!("has a null in {}, and {} is required", name(&input.path), name(target.path)))
        };
        self.assemble_around_null(input, target, &otherwise).unwrap_or(otherwise)
    }

    /// Makes the record bad, because the input is of a type that the output cannot hold.
    pub fn misfit(&self, input: &InputValue, target: OutputValue<'_, '_>) -> Expr {
        let found = if self.editor.is_json() {
            super::any_json::describe(&input.ty).to_owned()
        } else {
            describe_branch(self.graph, &input.ty)
        };
        let wanted = describe(self.graph, target.ty);
        fail(format!("has {found} in {}, which does not fit {} of type {wanted}", name(&input.path), name(target.path)))
    }

    /// Notes where a value comes from, for the report of `plan`. A record is not listed itself if its fields are.
    fn note_sources(&mut self, target: OutputValue<'_, '_>, inputs: &[InputValue], value: Option<&str>) {
        let mut sources: Vec<_> = inputs.iter().map(|input| ValueSource::Field(input.path.to_string())).collect();
        if sources.is_empty() || self.is_any_json {
            let default = target.default.map(|default| ValueSource::Default(default.to_string()));
            sources.extend(value.map(|text| ValueSource::Constant(text.to_owned())).or(default));
        }
        let is_in_parts = |ty: &Type| Meaning::of(self.graph, ty).is_none() && self.graph.record(ty).is_some();
        let has_parts = target.ty.branches().iter().any(is_in_parts)
            && (!inputs.is_empty() || self.rules.inside(target.path).next().is_some());
        let is_same_item = target.path.0.last() == Some(&Segment::Items) && self.rules.at(target.path).is_none();
        if sources.is_empty() || has_parts || is_same_item {
            return;
        }
        let conversion = match inputs.first() {
            Some(input) if !self.editor.is_json() => {
                let [old, new] = [&input.ty, target.ty].map(|ty| describe(self.graph, ty));
                if old == new { None } else { Some([old, new]) }
            }
            _ => None,
        };
        self.mapping.push(FieldSource { field: target.path.to_string(), sources, conversion });
    }
}

pub(super) fn fail(reason: String) -> Expr {
    Expr::Fail(reason.into(), None)
}

/// Whether both types have the same values in the same bytes. Named types never do, as the output has its own.
fn is_copy(graph: &Graph, input: &Type, output: &Type) -> bool {
    match (&input.kind, &output.kind) {
        (Kind::Primitive(old), Kind::Primitive(new)) => {
            old == new && Meaning::of(graph, input) == Meaning::of(graph, output)
        }
        (Kind::Array(old), Kind::Array(new)) | (Kind::Map(old), Kind::Map(new)) => is_copy(graph, old, new),
        (Kind::Union(old), Kind::Union(new)) => {
            old.len() == new.len() && old.iter().zip(new.iter()).all(|(old, new)| is_copy(graph, old, new))
        }
        _ => false,
    }
}
