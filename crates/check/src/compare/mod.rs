//! Two verdicts on a new schema: whether a registry will accept it, and whether readers will get the
//! values that were written. No I/O.

mod datum;
mod example;
mod hazard;
mod renames;
mod values;
mod walk;

use std::collections::{HashMap, HashSet};

use reschema_schema_model::graph::Resolver;
use reschema_schema_model::{Direction, Level, Schema};

pub(crate) use self::datum::{DatumReader, Harm, HarmKind};
pub use self::example::Example;
use self::hazard::{LocatedHazard, ReadResult};
use crate::rules::{self, Impact, Rule};

/// An earlier version, with the name that reports give it.
#[derive(Clone)]
pub struct EarlierVersion {
    pub label: String,
    pub schema: Schema,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: &'static Rule,
    /// The versions that it conflicts with, newest first.
    pub against: Vec<String>,
    pub direction: Option<Direction>,
    /// The field's path, with dots. It is empty for the root.
    pub path: String,
    /// The line in the new schema's text.
    pub line: u32,
    pub message: String,
    pub remedy: String,
    /// A record that shows the violation between the new schema and the first version of `against`.
    pub example: Option<Example>,
}

impl Violation {
    /// A fault of the schema itself.
    pub(crate) fn new(rule: &'static Rule, message: &str, remedy: &str) -> Self {
        let message = message.to_owned();
        let remedy = remedy.to_owned();
        Self {
            rule,
            against: Vec::new(),
            direction: None,
            path: String::new(),
            line: 1,
            message,
            remedy,
            example: None,
        }
    }

    pub(crate) fn at(self, path: &str, new: &Schema) -> Self {
        Self { path: path.to_owned(), line: new.graph().line_of(path).unwrap_or(1), ..self }
    }
}

/// What makes a registry refuse the schema whatever its history.
pub(crate) fn flaws(new: &Schema) -> Vec<Violation> {
    let flaws = new.flaws().into_iter().filter(|flaw| flaw.is_refused_by_registry());
    let remedy = "correct the schema; the transforms SanitizeNames and RepairSchema fix names and defaults";
    flaws.map(|flaw| Violation::new(rules::INVALID_SCHEMA, flaw.message(), remedy).at(flaw.path(), new)).collect()
}

/// The registry's reasons to refuse `new` after `history`, which is oldest first.
pub(crate) fn refusals(new: &Schema, history: &[EarlierVersion], level: Level) -> Vec<Violation> {
    compare(new, history, level, level, false)
}

/// The registry's reasons to refuse `new` after `history`, and everything that makes readers fail or misread. The
/// level NONE does not help readers, so at that level the new schema must still read the latest version.
pub fn violations(new: &Schema, history: &[EarlierVersion], level: Level) -> Vec<Violation> {
    compare(new, history, level, if level == Level::None { Level::Backward } else { level }, true)
}

/// Where the decoder fails or misreads between `new` and any of `history`, in the directions of `level`.
pub(crate) fn reader_errors(new: &Schema, history: &[EarlierVersion], level: Level) -> Vec<Violation> {
    let reach = match level {
        Level::Forward | Level::ForwardTransitive => Level::ForwardTransitive,
        Level::Full | Level::FullTransitive => Level::FullTransitive,
        _ => Level::BackwardTransitive,
    };
    let mut errors = compare(new, history, Level::None, reach, true);
    errors.retain(|violation| violation.rule.impact == Impact::Error);
    errors
}

/// The levels that each version of a history meets, strictest first.
pub(crate) fn levels_met(history: &[EarlierVersion]) -> Vec<Level> {
    use Level::*;
    let mut known = HashMap::new();
    let mut reads = |pair: (usize, usize)| {
        *known
            .entry(pair)
            .or_insert_with(|| history[pair.0].schema.incompatibilities(&history[pair.1].schema).is_empty())
    };
    let mut is_met = |level: &Level| {
        (0..history.len())
            .all(|new| level.comparisons(new).all(|(old, direction)| reads(direction.reader_and_writer(new, old))))
    };
    [FullTransitive, Full, BackwardTransitive, ForwardTransitive, Backward, Forward, None]
        .into_iter()
        .filter(&mut is_met)
        .collect()
}

/// `level` is the registry's. `reach` decides which versions are compared, and in which directions.
fn compare(
    new: &Schema,
    history: &[EarlierVersion],
    level: Level,
    reach: Level,
    checks_readers: bool,
) -> Vec<Violation> {
    let mut all = Vec::<Violation>::new();
    let mut places = HashMap::new();
    let mut backward = HashSet::new();
    for (index, direction) in reach.comparisons(history.len()) {
        for violation in pair(new, &history[index], direction, level != Level::None, checks_readers) {
            // A change that misleads in both directions is one finding.
            let change = (index, violation.rule.name, violation.path.clone());
            if direction == Direction::Backward {
                backward.insert(change);
            } else if violation.rule.impact != Impact::Refusal && backward.contains(&change) {
                continue;
            }
            let key = (
                violation.rule.name,
                violation.path.clone(),
                violation.message.clone(),
                direction == Direction::Backward,
            );
            let place = *places.entry(key).or_insert(all.len());
            match all.get_mut(place) {
                Some(known) if known.against.last() == violation.against.last() => {}
                Some(known) => known.against.extend(violation.against),
                None => all.push(violation),
            }
        }
    }
    all
}

fn pair(
    new: &Schema,
    old: &EarlierVersion,
    direction: Direction,
    is_checked: bool,
    checks_readers: bool,
) -> Vec<Violation> {
    let (reader, writer) = direction.reader_and_writer(new, &old.schema);
    let refusals = if is_checked { reader.incompatibilities(writer) } else { Vec::new() };
    if refusals.is_empty() && !checks_readers {
        return Vec::new();
    }
    let resolver = Resolver::new(writer.graph(), reader.graph());
    let mut hazards = walk::find(&resolver, direction).found;
    hazards.retain(|located| located.hazard.rule != rules::RECORDS_MISREAD);
    let violation = |rule, message: &str, remedy: &str, path: &str, hazard: Option<&LocatedHazard>| Violation {
        against: vec![old.label.clone()],
        direction: Some(direction),
        example: hazard.and_then(|located| example::build(&resolver, located)),
        ..Violation::new(rule, message, remedy).at(path, new)
    };
    let is_failure = |located: &&LocatedHazard| {
        located.hazard.rule.impact == Impact::Error
            && located.hazard.probe.as_ref().is_some_and(|probe| matches!(probe.read, ReadResult::Fails(_)))
    };
    let mut failures = HashMap::<_, Vec<_>>::new();
    for located in hazards.iter().filter(is_failure) {
        failures.entry(located.reader_path.as_str()).or_default().push(located);
    }

    let mut found = Vec::new();
    for refusal in &refusals {
        let (rule, [when_reading, when_read]) = rules::of_refusal(refusal.kind());
        let here = failures.get(refusal.path()).map_or(&[][..], Vec::as_slice);
        let shown = here.iter().find(|located| located.hazard.message == refusal.message()).or(here.first()).copied();
        found.push(violation(
            rule,
            refusal.message(),
            if direction == Direction::Backward { when_reading } else { when_read },
            refusal.path(),
            shown,
        ));
    }
    if !checks_readers {
        return found;
    }
    // At a path that the registry refuses, a failing decoder or a changed name would only repeat that finding.
    let refused: HashSet<_> = refusals.iter().map(|refusal| refusal.path()).collect();
    let is_unreported = |located: &&LocatedHazard| {
        !refused.contains(located.reader_path.as_str())
            || !is_failure(located) && located.hazard.rule != rules::FULL_NAME_CHANGED
    };
    for located @ LocatedHazard { hazard, reader_path, writer_path, .. } in hazards.iter().filter(is_unreported) {
        found.push(violation(
            hazard.rule,
            &hazard.message,
            &hazard.remedy,
            if direction == Direction::Backward { reader_path } else { writer_path },
            Some(located),
        ));
    }
    found
}
