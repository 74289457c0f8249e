//! What does not fit between the input and the given schema. All of it is reported at once, with lines of
//! configuration that would fix it.

use std::collections::HashSet;
use std::fmt::Display;

use reschema_schema_model::graph::{Graph, Type};

use super::guesses::{SourceGuess, guess_sources};
use super::input::InputValue;
use super::mapper::OutputValue;
use super::rules::MappingRules;
use super::unique_by;
use crate::config::path::{Path, Segment};
use crate::convert::{Meaning, describe};
use crate::draft::Stop;
use crate::{Finding, Part};

#[derive(Default)]
pub(super) struct Mismatches {
    unfilled: Vec<Unfilled>,
    errors: Vec<Finding>,
    /// A record of the input that has two fields of one name.
    repeated: Option<Path>,
}

/// An output field that the input has nothing for.
struct Unfilled {
    path: Path,
    has_default: bool,
    /// The names of its fields, if it is a record.
    fields: Vec<String>,
}

impl Mismatches {
    pub fn unfilled(&mut self, graph: &Graph, target: OutputValue<'_, '_>, has_default: bool) {
        let record = graph.record(target.ty.optional().unwrap_or(target.ty));
        let fields = record.into_iter().flat_map(|(_, fields)| fields.iter().map(|field| field.name.clone()));
        self.unfilled.push(Unfilled { path: target.path.clone(), has_default, fields: fields.collect() });
    }

    pub fn repeat_field(&mut self, record: Path) {
        self.repeated = Some(record);
    }

    pub fn wrong_type(&mut self, graph: &Graph, rules: &MappingRules, input: &InputValue, target: OutputValue<'_, '_>) {
        let [old, new] = [&input.ty, target.ty].map(|ty| describe(graph, ty));
        let message = format!("{} is {old}, which cannot become {new} for {}", name(&input.path), name(target.path));
        let is_single = |ty: &Type| Meaning::of(graph, ty.optional().unwrap_or(ty)).is_some();
        let cast =
            if is_single(&input.ty) && is_single(target.ty) { "convert it first with a Cast transform, " } else { "" };
        let from = rules.key(&format!("from.{}", target.path));
        let remedy = missing_alias(graph, input.ty.branches(), target)
            .unwrap_or_else(|| format!("{cast}change the type in the given schema, or name another field in {from}"));
        self.errors.push(Finding::error("wrong-type", message, remedy));
    }

    pub fn wrong_branches(
        graph: &Graph,
        input: &InputValue,
        branches: &[Type],
        target: OutputValue<'_, '_>,
    ) -> Finding {
        let types: Vec<_> = branches.iter().map(|ty| graph.label(ty)).collect();
        let message = format!(
            "{} may be {}, which cannot become {} for {}, so records with such a value are bad records",
            name(&input.path),
            types.join(" or "),
            describe(graph, target.ty),
            name(target.path)
        );
        let remedy = missing_alias(graph, branches, target).unwrap_or_else(|| {
            "nothing needs to be done if no record has such a value, which `plan --scan` shows; otherwise add the type \
             to the field in the given schema"
                .to_owned()
        });
        Finding::warning("branch-does-not-fit", message, remedy)
    }

    pub fn many_for_one(&mut self, rules: &MappingRules, output: &Path, source: &Path) {
        let message = format!(
            "{} names `{source}`, which has many values for each `{output}`",
            rules.key(&format!("from.{output}"))
        );
        self.errors.push(Finding::error("wrong-type", message, "give both paths a `[]` for the same array or map"));
    }

    pub fn outside_recursion(&mut self, rules: &MappingRules, output: &Path, source: &Path) {
        let message = format!(
            "{} names `{source}`, which lies outside a recursive record, so it cannot be reached at every depth",
            rules.key(&format!("from.{output}"))
        );
        let remedy = "name a field of the recursive record, or give the inner records `from` options of their own";
        self.errors.push(Finding::error("recursive-type", message, remedy));
    }

    /// Reports all mismatches. `left_over` are the input fields that are neither used nor dropped. If the input is
    /// JSON, `json` says whether it is the key or the value, and such a field makes only that record bad.
    pub fn report(mut self, rules: &MappingRules, left_over: &[Path], json: Option<Part>) -> Result<(), Stop> {
        match (json, &self.repeated, left_over.first()) {
            (Some(part), Some(object), _) => {
                return Err(Stop::Reject(part, format!("has the same JSON key twice in {}", name(object))));
            }
            (Some(part), _, Some(Path(segments))) if self.errors.is_empty() => {
                let (key, object) = segments.split_last().unwrap_or((&Segment::Items, &[]));
                let reason = unused_key(rules, &Path(object.to_vec()));
                return Err(Stop::Reject(part, format!("{reason}: {:?}", key.name().unwrap_or("[]"))));
            }
            (None, Some(record), _) => {
                let message = format!("{} has two fields with the same name", name(record));
                let remedy = "change the producer so that each field has a name of its own";
                self.errors.push(Finding::error("ambiguous-field", message, remedy));
            }
            _ => {}
        }
        let mut findings = Vec::from_iter(self.unmapped(rules, left_over));
        findings.extend(unique_by(self.errors, Finding::clone));
        if findings.is_empty() { Ok(()) } else { Err(Stop::Refuse(findings)) }
    }

    fn unmapped(&self, rules: &MappingRules, left_over: &[Path]) -> Option<Finding> {
        let without_default = self.unfilled.iter().filter(|unfilled| !unfilled.has_default);
        let missing = unique_by(without_default, |unfilled| &unfilled.path);
        let mut problems = Vec::new();
        if !missing.is_empty() {
            let paths: Vec<_> = missing.iter().map(|unfilled| &unfilled.path).collect();
            problems.push(format!("has no source and no default for {} of the given schema", list(&paths)));
        }
        if !left_over.is_empty() {
            problems.push(format!("has no place for {} of the input", list(left_over)));
        }
        if problems.is_empty() {
            return None;
        }
        let guesses = guess_sources(&self.unfilled_paths(), left_over);
        let mut lines = Vec::new();
        for SourceGuess { output, input } in &guesses {
            let known = rules.at(output).into_iter().flat_map(|rule| &rule.from).map(|source| &source.path);
            let sources: Vec<_> = known.chain([*input]).map(Path::to_string).collect();
            lines.push(format!("{}={}", rules.key(&format!("from.{output}")), sources.join(",")));
        }
        for Unfilled { path, .. } in missing {
            if !guesses.iter().any(|guess| guess.output.after(path).is_some()) {
                let [from, value] = ["from", "value"].map(|option| rules.key(&format!("{option}.{path}")));
                lines.push(format!("# {from}=<input field>, or {value}=<constant>"));
            }
        }
        let guessed: HashSet<_> = guesses.iter().map(|guess| guess.input).collect();
        let dropped: Vec<_> = left_over.iter().filter(|path| !guessed.contains(path)).map(Path::to_string).collect();
        if !dropped.is_empty() {
            lines.push(format!("{}={}", rules.key("drop"), [&rules.drop_list[..], &dropped].concat().join(",")));
        }
        let message = format!("`{}` {}", rules.alias, problems.join(", and "));
        let remedy =
            "add these lines to the job, but check them first: `from` is guessed by name, and `drop` loses data";
        Some(Finding::error("unmapped-field", message, remedy).with_lines(lines))
    }

    /// The paths that an input field could be meant for. A record can be filled as a whole or field by field.
    fn unfilled_paths(&self) -> Vec<Path> {
        let mut paths = Vec::new();
        for Unfilled { path, fields, .. } in &self.unfilled {
            paths.push(path.clone());
            paths.extend(fields.iter().map(|field| path.field(field)));
        }
        paths
    }
}

/// The remedy for an input record that does not fit because none of the output's records has its name.
fn missing_alias(graph: &Graph, misfits: &[Type], target: OutputValue<'_, '_>) -> Option<String> {
    let (misfit, _) = misfits.iter().find_map(|ty| graph.record(ty))?;
    target.ty.branches().iter().find_map(|ty| graph.record(ty))?;
    let alias = graph[misfit].name.simple();
    Some(format!("a union's records are paired by name: add the alias `{alias}` to the record that it should become"))
}

/// The reason why a JSON record with an unused key is bad. The name of the key is appended to it.
pub(super) fn unused_key(rules: &MappingRules, object: &Path) -> String {
    let place = if object.0.is_empty() { String::new() } else { format!(" in `{object}`") };
    format!("has a JSON key{place} that fills no field of the given schema and is not listed in {}", rules.key("drop"))
}

pub(super) fn not_an_object(path: &Path) -> String {
    format!("has no object in {}, where a `from` option looks for a JSON key", name(path))
}

/// Names a path in a message.
pub(super) fn name(path: &Path) -> String {
    if path.0.is_empty() { "the root".to_owned() } else { format!("`{path}`") }
}

pub(super) fn list(names: &[impl Display]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
