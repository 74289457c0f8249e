//! What does not fit between the input and the given schema. All of it is reported at once, with lines of
//! configuration that would mend it.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use reschema_schema_model::graph::{Graph, Type};

use super::input::Input;
use super::mapper::Target;
use super::rules::Rules;
use crate::config::path::{Path, Segment, count_items};
use crate::convert::Meaning;
use crate::convert::describe;
use crate::draft::Stop;
use crate::{Finding, Part};

/// Beyond so many pairs of names, only equal ones are looked for.
const MAX_COMPARISONS: usize = 1_000_000;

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
    /// Its fields, if it is a record.
    fields: Vec<String>,
}

/// An input field that is probably meant for an output field.
struct Guess<'a> {
    output: Path,
    input: &'a Path,
}

impl Mismatches {
    pub fn unfilled(&mut self, graph: &Graph, target: Target<'_, '_>, has_default: bool) {
        let record = graph.record(target.ty.optional().unwrap_or(target.ty));
        let fields = record.into_iter().flat_map(|(_, fields)| fields.iter().map(|field| field.name.clone()));
        self.unfilled.push(Unfilled { path: target.path.clone(), has_default, fields: fields.collect() });
    }

    pub fn repeat_field(&mut self, record: Path) {
        self.repeated = Some(record);
    }

    pub fn wrong_type(&mut self, graph: &Graph, rules: &Rules, input: &Input, target: Target<'_, '_>) {
        let [old, new] = [&input.ty, target.ty].map(|ty| describe(graph, ty));
        let message = format!("{} is {old}, which cannot become {new} for {}", name(&input.path), name(target.path));
        let is_single = |ty: &Type| Meaning::of(graph, ty.optional().unwrap_or(ty)).is_some();
        let cast =
            if is_single(&input.ty) && is_single(target.ty) { "convert it first with a Cast step, " } else { "" };
        let from = rules.key(&format!("from.{}", target.path));
        let remedy = missing_alias(graph, input.ty.branches(), target)
            .unwrap_or_else(|| format!("{cast}change the type in the given schema, or name another field in {from}"));
        self.errors.push(Finding::error("wrong-type", message, remedy));
    }

    pub fn wrong_branches(graph: &Graph, input: &Input, branches: &[Type], target: Target<'_, '_>) -> Finding {
        let types: Vec<_> = branches.iter().map(|ty| graph.label(ty)).collect();
        let message = format!(
            "{} may be {}, which cannot become {} for {}, so such records are bad",
            name(&input.path),
            types.join(" or "),
            describe(graph, target.ty),
            name(target.path)
        );
        let remedy = missing_alias(graph, branches, target)
            .unwrap_or_else(|| "none, if no record has that; `plan --scan` counts them".to_owned());
        Finding::warning("branch-does-not-fit", message, remedy)
    }

    pub fn many_for_one(&mut self, rules: &Rules, output: &Path, source: &Path) {
        let message = format!(
            "{} names `{source}`, which has many values for each `{output}`",
            rules.key(&format!("from.{output}"))
        );
        self.errors.push(Finding::error("wrong-type", message, "give both paths a `[]` for the same array or map"));
    }

    pub fn outside_recursion(&mut self, rules: &Rules, output: &Path, source: &Path) {
        let message = format!(
            "{} names `{source}`, which lies outside a record that contains itself, and cannot be reached at every depth",
            rules.key(&format!("from.{output}"))
        );
        let remedy = "name a field of that record, or give the inner records rules of their own";
        self.errors.push(Finding::error("recursive-type", message, remedy));
    }

    /// `left_over` are the input fields that go nowhere. In the JSON of the part `json`, they are the record's fault.
    pub fn report(mut self, rules: &Rules, left_over: &[Path], json: Option<Part>) -> Result<(), Stop> {
        match (json, &self.repeated, left_over.first()) {
            (Some(part), Some(object), _) => {
                return Err(Stop::Reject(part, format!("has a key twice in {}", name(object))));
            }
            (Some(part), _, Some(Path(segments))) if self.errors.is_empty() => {
                let (key, object) = segments.split_last().unwrap_or((&Segment::Items, &[]));
                let reason = stray_key(rules, &Path(object.to_vec()));
                return Err(Stop::Reject(part, format!("{reason}: {:?}", key.name().unwrap_or("[]"))));
            }
            (None, Some(record), _) => {
                let message = format!("{} has two fields of one name", name(record));
                self.errors.push(Finding::error("ambiguous-field", message, "correct the producer"));
            }
            _ => {}
        }
        let mut findings = Vec::from_iter(self.unmapped(rules, left_over));
        let mut seen = HashSet::new();
        findings.extend(self.errors.into_iter().filter(|finding| seen.insert(finding.clone())));
        if findings.is_empty() { Ok(()) } else { Err(Stop::Refuse(findings)) }
    }

    fn unmapped(&self, rules: &Rules, left_over: &[Path]) -> Option<Finding> {
        let mut seen = HashSet::new();
        let missing: Vec<_> = self.unfilled.iter().filter(|it| !it.has_default && seen.insert(&it.path)).collect();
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
        let guesses = self.guesses(left_over);
        let mut lines = Vec::new();
        for Guess { output, input } in &guesses {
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

    /// Pairs the most similar names first. A record is filled as a whole or field by field.
    fn guesses<'a>(&self, left_over: &'a [Path]) -> Vec<Guess<'a>> {
        let mut outputs = Vec::new();
        for Unfilled { path, fields, .. } in &self.unfilled {
            outputs.push(path.clone());
            outputs.extend(fields.iter().map(|field| path.field(field)));
        }
        let inputs: Vec<_> = left_over.iter().map(Spelling::of).collect();
        let by_whole: HashMap<_, _> = inputs.iter().enumerate().map(|(at, input)| (&input.whole, at)).collect();
        let mut pairs = Vec::new();
        for (output, spelling) in outputs.iter().map(Spelling::of).enumerate() {
            if outputs.len() * inputs.len() > MAX_COMPARISONS {
                pairs.extend(by_whole.get(&spelling.whole).map(|input| (0, output, *input)));
            } else {
                let distances = inputs.iter().map(|input| spelling.distance(input)).enumerate();
                pairs.extend(distances.filter_map(|(input, distance)| Some((distance?, output, input))));
            }
        }
        pairs.sort_unstable();
        let mut chosen = Vec::<(usize, usize)>::new();
        for (_, output, input) in pairs {
            let overlaps = |other: &Path| other.after(&outputs[output]).is_some() || outputs[output].is_inside(other);
            if !chosen.iter().any(|(other, used)| *used == input || overlaps(&outputs[*other])) {
                chosen.push((output, input));
            }
        }
        chosen.sort_unstable();
        chosen
            .into_iter()
            .map(|(output, input)| Guess { output: outputs[output].clone(), input: &left_over[input] })
            .collect()
    }
}

/// A path without its letter case and its punctuation.
struct Spelling {
    whole: String,
    last: String,
    loops: usize,
}

impl Spelling {
    fn of(path: &Path) -> Self {
        let plain = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        let loops = count_items(&path.0);
        Self { whole: plain(&path.to_string()), last: plain(path.last_name().unwrap_or_default()), loops }
    }

    /// `None` if the two are not alike.
    fn distance(&self, other: &Self) -> Option<u32> {
        let [short, long] =
            if self.last.len() < other.last.len() { [&self.last, &other.last] } else { [&other.last, &self.last] };
        if self.loops != other.loops || short.len() < 2 {
            return None;
        }
        let mut letters = long.chars();
        let is_abbreviation = short.len() > 2
            && long.chars().next() == short.chars().next()
            && short.chars().all(|c| letters.any(|it| it == c));
        let likenesses = [
            self.whole == other.whole,
            short == long,
            long.ends_with(short.as_str()) || long.starts_with(short.as_str()),
            short.len() > 4 && strsim::osa_distance(short, long) == 1,
            is_abbreviation,
        ];
        likenesses.iter().position(|is_like| *is_like).map(|rank| rank as u32)
    }
}

/// The remedy where a record does not fit although the target has records, as none of those has its name.
fn missing_alias(graph: &Graph, misfits: &[Type], target: Target<'_, '_>) -> Option<String> {
    let (misfit, _) = misfits.iter().find_map(|ty| graph.record(ty))?;
    target.ty.branches().iter().find_map(|ty| graph.record(ty))?;
    let alias = graph[misfit].name.simple();
    Some(format!("a union's records are paired by name: add the alias `{alias}` to the record that it should become"))
}

/// The reason that a JSON record is bad, up to the key.
pub(super) fn stray_key(rules: &Rules, object: &Path) -> String {
    let place = if object.0.is_empty() { String::new() } else { format!(" in `{object}`") };
    format!("has a key{place} that goes nowhere, and that {} does not list", rules.key("drop"))
}

pub(super) fn no_object(path: &Path) -> String {
    format!("has no object in {}, where `from` looks for a key", name(path))
}

pub(super) fn name(path: &Path) -> String {
    if path.0.is_empty() { "the root".to_owned() } else { format!("`{path}`") }
}

pub(super) fn list(names: &[impl Display]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
