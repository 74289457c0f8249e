//! Makes output records: from a record of the input, or from fields that `from` gathers.

use std::collections::{BTreeSet, HashMap, HashSet};

use reschema_schema_model::graph::{Field, Kind, Type, TypeId};

use super::input::Input;
use super::mapper::{Mapper, Target};
use crate::config::path::{Path, Segment};
use crate::draft::expr::{Expr, FunctionId};
use crate::draft::loops::Argument;
use crate::format::layout::Reading;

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
    /// `None` in any JSON.
    input: Option<TypeId>,
    earlier: Option<FunctionId>,
    output: TypeId,
    path: Path,
}

impl<'a> Mapper<'a, '_> {
    /// Converts a JSON object, or a record into the one that it is `paired` with.
    pub fn record_case(&mut self, input: &Input, target: Target<'a, '_>, paired: Option<&Type>) -> Option<Expr> {
        if self.editor.is_json() {
            let mut records = self.records_of(target.ty);
            // JSON has no names to go by. An object is the smallest record that has a field for each of its keys.
            records.sort_by_key(|id| self.graph.fields(*id).len());
            return self.object(input, target, &records);
        }
        let (id, _) = self.graph.record(paired?)?;
        Some(self.record(id, target.path, input))
    }

    /// The branch of `output` for a record that is a branch of `input`. Where either has several records, the name
    /// is data. Java takes any record that fits, and would make a `Created` of a `Deleted`.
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

    fn object(&mut self, input: &Input, target: Target<'a, '_>, records: &[TypeId]) -> Option<Expr> {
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

    /// A record inside itself follows the rules of the one around it, unless it has some of its own.
    pub fn record(&mut self, id: TypeId, path: &Path, input: &Input) -> Expr {
        let has_rules =
            self.rules.inside(path).next().is_some() || self.rules.names_inside(&input.path).next().is_some();
        let outer = self.open_records.iter().rfind(|outer| outer.id == id).filter(|_| !has_rules);
        let Some(outer) = outer.cloned() else { return self.fields_from(id, path, input.clone()) };
        let input = Input { path: outer.input_path, choices: outer.choices, ..input.clone() };
        // At an unknown depth, nothing outside the record can be reached.
        let bindings = std::mem::take(&mut self.bindings);
        let expr = match Argument::of(&input.expr).filter(|_| self.editor.layout.reading != Reading::JsonShape) {
            Some(argument) => Expr::Call(id, self.function(id, &outer.path, input, argument), argument.slot),
            None => self.fields_from(id, &outer.path, input),
        };
        self.bindings = bindings;
        expr
    }

    fn function(&mut self, id: TypeId, path: &Path, input: Input, argument: Argument) -> FunctionId {
        let input_id = self.graph.record(&input.ty).map(|(id, _)| id);
        let key = FunctionKey { input: input_id, earlier: argument.earlier, output: id, path: path.clone() };
        if let Some(known) = self.functions.get(&key) {
            return *known;
        }
        let function = self.editor.datum.declare_function();
        self.functions.insert(key, function);
        let parameter = Input { expr: self.editor.parameter(argument), ..input };
        self.editor.datum.functions[function.0] = self.fields_from(id, path, parameter);
        function
    }

    fn fields_from(&mut self, id: TypeId, path: &Path, input: Input) -> Expr {
        let (input_path, choices) = (input.path.clone(), input.choices.clone());
        self.open_records.push(OpenRecord { id, path: path.clone(), input_path, choices });
        let expr = self.with_binding(input.clone(), |mapper| {
            mapper.open_record(&input, mapper.bindings.len() - 1);
            let namesakes = mapper.namesakes(id, &input);
            mapper.fields(id, path, namesakes)
        });
        self.open_records.pop();
        expr
    }

    /// `namesakes` has a list for each field, or none at all.
    fn fields(&mut self, id: TypeId, path: &Path, namesakes: Vec<Vec<Path>>) -> Expr {
        let mut values = Vec::new();
        for (index, field) in self.graph.fields(id).iter().enumerate() {
            let target = Target { ty: &field.ty, path: &path.field(&field.name), default: field.default.as_ref() };
            values.push(self.fill(target, namesakes.get(index).map_or(&[], Vec::as_slice)));
        }
        Expr::Record(id, values)
    }

    /// For each field of the output record, the input fields that go by its name or one of its aliases.
    fn namesakes(&self, id: TypeId, input: &Input) -> Vec<Vec<Path>> {
        let fields = self.graph.fields(id);
        let names: HashSet<_> = fields.iter().map(|field| field.name.as_str()).collect();
        // Java gives a field to the one that has its name as an alias, even if another has the name itself.
        let mut by_java = HashMap::new();
        // A newer input may have the field's name as an alias. Java would take the default, where there is one.
        let mut by_input_alias = HashMap::new();
        if let Some((input_id, input_fields)) = self.graph.record(&input.ty).filter(|_| !self.editor.is_json()) {
            for (old, new) in input_fields.iter().zip(self.resolver.fields(input_id, id).0) {
                match new {
                    Some(new) => drop(by_java.insert(old.name.as_str(), new.name.as_str())),
                    None => by_input_alias.extend(old.aliases.iter().map(|alias| (alias.as_str(), old.name.as_str()))),
                }
            }
        }
        let of_field = |field: &Field| {
            let owner = |name: &str| by_java.get(name).copied().or(names.get(name).copied());
            let own = [&field.name].into_iter().chain(&field.aliases).map(String::as_str);
            let own = own.filter(|name| owner(name).is_none_or(|owner| owner == field.name));
            let renamed = by_input_alias.get(field.name.as_str()).copied().filter(|_| field.default.is_none());
            own.chain(renamed).map(|name| input.path.field(name)).collect()
        };
        fields.iter().map(of_field).collect()
    }

    /// A record that the input lacks, made by the rules for its fields. It is `fallback` where the input has none of
    /// their sources. `None` if there are no such rules.
    pub fn assemble(&mut self, target: Target<'a, '_>, fallback: Option<Expr>) -> Option<Expr> {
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
        Some(match fallback.filter(|_| self.is_any_json && has_from) {
            Some(fallback) => Expr::if_any(sources.iter().map(|it| self.is_present(it)).collect(), record, fallback),
            None => record,
        })
    }

    /// A record that is null in the input must be there all the same where `from` brings it a value from elsewhere.
    pub fn assemble_around_null(&mut self, input: &Input, target: Target<'a, '_>, otherwise: &Expr) -> Option<Expr> {
        let id = self.record_with_rules(target)?;
        let mut sources = self.sources_inside(target.path);
        sources.retain(|source| source.path.after(&input.path).is_none());
        if sources.is_empty() {
            return None;
        }
        let record = match self.editor.record(&input.ty).filter(|_| !self.editor.is_json()) {
            Some((old, _)) => {
                let nulls = Input { ty: Kind::Named(old).into(), expr: Expr::Null, ..input.clone() };
                self.fields_from(id, target.path, nulls)
            }
            None => self.fields(id, target.path, Vec::new()),
        };
        Some(Expr::if_any(sources.into_iter().map(|source| source.expr).collect(), record, otherwise.clone()))
    }

    /// A value that is no record, for a record whose rules take it, as `from.id=.` does for a plain key.
    pub fn wrapped(&mut self, input: &Input, target: Target<'a, '_>) -> Option<Expr> {
        let id = self.record_with_rules(target)?;
        let mut sources = self.rules.inside(target.path).flat_map(|(_, rule)| &rule.from);
        if !sources.any(|source| self.before_items(&source.path) == input.path) {
            return None;
        }
        Some(self.fields(id, target.path, Vec::new()))
    }

    /// The record among a target's branches that has the first field which a rule names.
    fn record_with_rules(&self, target: Target<'_, '_>) -> Option<TypeId> {
        let (path, _) = self.rules.inside(target.path).next()?;
        let name = path.after(target.path)?.first()?.name()?;
        self.records_of(target.ty).into_iter().find(|id| self.graph.fields(*id).iter().any(|field| field.name == name))
    }

    /// The values that the rules inside a target draw on. For those in loops, it is the array or the map.
    fn sources_inside(&mut self, path: &Path) -> Vec<Input> {
        let sources = self.rules.inside(path).flat_map(|(_, rule)| &rule.from);
        let paths: BTreeSet<_> = sources.map(|source| self.before_items(&source.path)).collect();
        paths.iter().filter_map(|path| Some(self.find(path)?.input)).collect()
    }

    fn records_of(&self, ty: &Type) -> Vec<TypeId> {
        ty.branches().iter().filter_map(|branch| Some(self.graph.record(branch)?.0)).collect()
    }
}
