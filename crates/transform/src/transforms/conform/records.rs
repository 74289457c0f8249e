//! Makes output records: from a record of the input, or from fields that `from` gathers.

use std::collections::{BTreeSet, HashMap, HashSet};

use reschema_schema_model::graph::{Field, Kind, Type, TypeId};

use super::input::InputValue;
use super::mapper::{Mapper, OutputValue};
use crate::config::path::{Path, Segment};
use crate::draft::expr::{Expr, FunctionId};
use crate::draft::loops::Argument;
use crate::format::layout::ScanMode;

/// An output record that is being made from a record of the input.
#[derive(Clone)]
pub(super) struct OpenRecord {
    id: TypeId,
    path: Path,
    input_path: Path,
    choices: Vec<TypeId>,
}

/// All that the body of a function depends on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct FunctionKey {
    /// The input record, which is `None` for any JSON.
    input: Option<TypeId>,
    earlier: Option<FunctionId>,
    output: TypeId,
    path: Path,
}

impl<'a> Mapper<'a, '_> {
    /// Converts a JSON object, or a record into the one that it is `paired` with.
    pub fn record_case(
        &mut self,
        input: &InputValue,
        target: OutputValue<'a, '_>,
        paired: Option<&Type>,
    ) -> Option<Expr> {
        if self.editor.is_json() {
            let mut records = self.records_of(target.ty);
            // JSON has no names to go by. An object is the smallest record that has a field for each of its keys.
            records.sort_by_key(|id| self.graph.fields(*id).len());
            return self.object(input, target, &records);
        }
        let (id, _) = self.graph.record(paired?)?;
        Some(self.record(id, target.path, input))
    }

    /// The branch of `output` for a record that is a branch of `input`. If either union has several records, their
    /// names carry meaning and must match. Java takes any record that fits, and would turn a `Deleted` into a
    /// `Created`.
    pub fn paired_record(
        &self,
        record: &Type,
        input: &Type,
        output: &'a Type,
        by_java: Option<&'a Type>,
    ) -> Option<&'a Type> {
        let has_choice = self.records_of(input).len() > 1 || self.records_of(output).len() > 1;
        let name = &self.graph.definition(record)?.name;
        let names_of = |id: TypeId| self.graph[id].aliases.iter().chain([&self.graph[id].name]);
        let is_namesake = |id: TypeId| names_of(id).any(|other| other.simple() == name.simple());
        let mut branches = by_java.into_iter().chain(output.branches());
        branches.find(|branch| self.graph.record(branch).is_some_and(|(id, _)| !has_choice || is_namesake(id)))
    }

    fn object(&mut self, input: &InputValue, target: OutputValue<'a, '_>, records: &[TypeId]) -> Option<Expr> {
        let has_map = target.ty.branches().iter().any(|branch| matches!(branch.kind, Kind::Map(_)));
        if let ([only], false) = (records, has_map) {
            return Some(self.record(*only, target.path, input));
        }
        if self.is_any_json {
            return self.choose_by_keys(input, target, records);
        }
        let (_, members) = self.graph.record(&input.ty)?;
        let covers = |id: &&TypeId| {
            let keys = self.keys_for(**id, &input.path);
            members.iter().all(|member| keys.contains(&member.name))
        };
        match records.iter().find(covers) {
            Some(id) => Some(self.record(*id, target.path, input)),
            None => self.object_as_map(input, target),
        }
    }

    /// The keys that an object may have if it is to become this record.
    pub fn keys_for(&self, record: TypeId, object: &Path) -> BTreeSet<String> {
        let own = self.graph.fields(record).iter().flat_map(|field| field.aliases.iter().chain([&field.name]));
        own.map(String::as_str)
            .chain(self.rules.names_inside(object).filter_map(Segment::name))
            .map(str::to_owned)
            .collect()
    }

    /// Makes an output record. A record inside itself follows the rules of the enclosing one, unless it has its own.
    pub fn record(&mut self, id: TypeId, path: &Path, input: &InputValue) -> Expr {
        let has_rules =
            self.rules.inside(path).next().is_some() || self.rules.names_inside(&input.path).next().is_some();
        let outer = if has_rules { None } else { self.open_records.iter().rfind(|outer| outer.id == id) };
        let Some(outer) = outer.cloned() else { return self.fields_from(id, path, input.clone()) };
        let input = InputValue { path: outer.input_path, choices: outer.choices, ..input.clone() };
        // At an unknown depth, nothing outside the record can be reached.
        let bindings = std::mem::take(&mut self.bindings);
        let expr = match Argument::of(&input.expr) {
            Some(argument) if self.editor.layout.scan_mode != ScanMode::JsonShape => {
                Expr::Call(id, self.function(id, &outer.path, input, argument), argument.slot)
            }
            _ => self.fields_from(id, &outer.path, input),
        };
        self.bindings = bindings;
        expr
    }

    fn function(&mut self, id: TypeId, path: &Path, input: InputValue, argument: Argument) -> FunctionId {
        let input_id = self.graph.record(&input.ty).map(|(id, _)| id);
        let key = FunctionKey { input: input_id, earlier: argument.earlier, output: id, path: path.clone() };
        if let Some(known) = self.functions.get(&key) {
            return *known;
        }
        let function = self.editor.datum.declare_function();
        self.functions.insert(key, function);
        let parameter = InputValue { expr: self.editor.parameter(argument), ..input };
        self.editor.datum.functions[function.0] = self.fields_from(id, path, parameter);
        function
    }

    fn fields_from(&mut self, id: TypeId, path: &Path, input: InputValue) -> Expr {
        let input_path = input.path.clone();
        let choices = input.choices.clone();
        self.open_records.push(OpenRecord { id, path: path.clone(), input_path, choices });
        let expr = self.with_binding(input.clone(), |mapper| {
            mapper.open_record(&input, mapper.bindings.len() - 1);
            let namesakes = mapper.namesakes(id, &input);
            mapper.fields(id, path, namesakes)
        });
        self.open_records.pop();
        expr
    }

    /// Fills each field of a record. `namesakes` has a list for each field, or is empty if only rules can fill them.
    fn fields(&mut self, id: TypeId, path: &Path, namesakes: Vec<Vec<Path>>) -> Expr {
        let mut values = Vec::new();
        for (index, field) in self.graph.fields(id).iter().enumerate() {
            let target = OutputValue { ty: &field.ty, path: &path.field(&field.name), default: field.default.as_ref() };
            values.push(self.fill(target, namesakes.get(index).map_or(&[], Vec::as_slice)));
        }
        Expr::Record(id, values)
    }

    /// For each field of the output record, the input fields that go by its name or one of its aliases.
    fn namesakes(&self, id: TypeId, input: &InputValue) -> Vec<Vec<Path>> {
        let fields = self.graph.fields(id);
        let names: HashSet<_> = fields.iter().map(|field| field.name.as_str()).collect();
        // Java gives an input field to the output field that has its name as an alias, even if another output field has
        // that very name.
        let mut by_java = HashMap::new();
        // A newer input may have the field's name as an alias. Java would take the default, where there is one.
        let mut by_input_alias = HashMap::new();
        if !self.editor.is_json()
            && let Some((input_id, input_fields)) = self.graph.record(&input.ty)
        {
            for (old, new) in input_fields.iter().zip(self.resolver.fields(input_id, id).0) {
                match new {
                    Some(new) => {
                        by_java.insert(old.name.as_str(), new.name.as_str());
                    }
                    None => by_input_alias.extend(old.aliases.iter().map(|alias| (alias.as_str(), old.name.as_str()))),
                }
            }
        }
        let of_field = |field: &Field| {
            let owner = |name: &str| by_java.get(name).copied().or(names.get(name).copied());
            let own = [&field.name].into_iter().chain(&field.aliases).map(String::as_str);
            let own = own.filter(|name| owner(name).is_none_or(|owner| owner == field.name));
            let renamed = if field.default.is_none() { by_input_alias.get(field.name.as_str()).copied() } else { None };
            own.chain(renamed).map(|name| input.path.field(name)).collect()
        };
        fields.iter().map(of_field).collect()
    }

    /// Makes a record that the input lacks, from the rules for its fields. The result is `fallback` if the input has
    /// none of their sources, and `None` if there are no such rules.
    pub fn assemble(&mut self, target: OutputValue<'a, '_>, fallback: Option<Expr>) -> Option<Expr> {
        let id = self.record_with_rules(target)?;
        let sources = self.sources_inside(target.path);
        let has_from = self.rules.inside(target.path).any(|(_, rule)| !rule.from.is_empty());
        if has_from && sources.is_empty() && fallback.is_some() {
            return fallback;
        }
        let mut record = self.fields(id, target.path, Vec::new());
        if target.ty.is_nullable() && !sources.is_empty() {
            record = Expr::if_any(sources.iter().map(|source| source.expr.clone()).collect(), record, Expr::Null);
        }
        Some(match fallback {
            Some(fallback) if self.is_any_json && has_from => {
                Expr::if_any(sources.iter().map(|source| self.is_present(source)).collect(), record, fallback)
            }
            _ => record,
        })
    }

    /// Makes a record that is null in the input, for when `from` gives one of its fields a value from elsewhere.
    pub fn assemble_around_null(
        &mut self,
        input: &InputValue,
        target: OutputValue<'a, '_>,
        otherwise: &Expr,
    ) -> Option<Expr> {
        let id = self.record_with_rules(target)?;
        let mut sources = self.sources_inside(target.path);
        sources.retain(|source| source.path.after(&input.path).is_none());
        if sources.is_empty() {
            return None;
        }
        let record = match self.editor.record(&input.ty) {
            Some((old, _)) if !self.editor.is_json() => {
                let nulls = InputValue { ty: Kind::Named(old).into(), expr: Expr::Null, ..input.clone() };
                self.fields_from(id, target.path, nulls)
            }
            _ => self.fields(id, target.path, Vec::new()),
        };
        Some(Expr::if_any(sources.into_iter().map(|source| source.expr).collect(), record, otherwise.clone()))
    }

    /// Wraps a value that is not a record in a record whose rules take it, as `from.id=.` does for a plain key.
    pub fn wrapped(&mut self, input: &InputValue, target: OutputValue<'a, '_>) -> Option<Expr> {
        let id = self.record_with_rules(target)?;
        let mut sources = self.rules.inside(target.path).flat_map(|(_, rule)| &rule.from);
        if !sources.any(|source| self.before_items(&source.path) == input.path) {
            return None;
        }
        Some(self.fields(id, target.path, Vec::new()))
    }

    /// The record among a target's branches that has the first field which a rule names.
    fn record_with_rules(&self, target: OutputValue<'_, '_>) -> Option<TypeId> {
        let (path, _) = self.rules.inside(target.path).next()?;
        let name = path.after(target.path)?.first()?.name()?;
        self.records_of(target.ty).into_iter().find(|id| self.graph.fields(*id).iter().any(|field| field.name == name))
    }

    /// The input values that the rules inside an output path use. For a path through `[]`, that is the array or map.
    fn sources_inside(&mut self, path: &Path) -> Vec<InputValue> {
        let sources = self.rules.inside(path).flat_map(|(_, rule)| &rule.from);
        let paths: BTreeSet<_> = sources.map(|source| self.before_items(&source.path)).collect();
        paths.iter().filter_map(|path| Some(self.find(path)?.input)).collect()
    }

    fn records_of(&self, ty: &Type) -> Vec<TypeId> {
        ty.branches().iter().filter_map(|branch| Some(self.graph.record(branch)?.0)).collect()
    }
}
