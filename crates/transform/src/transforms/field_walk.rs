//! Goes to the fields that a step's paths name, and rebuilds the records, arrays and maps on the way.
//!
//! A record type has one definition, so it cannot change at some depths and not at others. A path that comes back to
//! its record through `[]`, as `children[].name` does in a tree, therefore goes on at every depth.

use std::collections::{BTreeSet, HashMap, HashSet};

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Field, Graph, Kind, Type, TypeId};

use super::field_path::FieldPath;
use crate::Finding;
use crate::config::path::Segment;
use crate::draft::Stop;
use crate::draft::editor::{Editor, Nulls, OutputField, distinct};
use crate::draft::expr::{Expr, FunctionId};
use crate::draft::loops::Argument;
use crate::draft::redaction::{RedactedField, Redaction};

/// Says what becomes of a field or an item: itself, something else, or nothing. An item must stay.
type Visit<'a> = dyn FnMut(&mut Editor<'_>, &Position<'_>, OutputField) -> Result<Option<OutputField>, Stop> + 'a;

/// How a field or an item stands to each path, which is given by its index.
pub(super) struct Position<'a> {
    paths: &'a [FieldPath],
    cursors: &'a BTreeSet<Cursor>,
}

impl Position<'_> {
    /// The paths that name it, in order.
    pub fn named_by(&self) -> impl Iterator<Item = usize> {
        let ends_here =
            |cursor: &&Cursor| cursor.counts(self.paths) && cursor.matched == self.paths[cursor.path].path.0.len();
        self.cursors.iter().filter(ends_here).map(|cursor| cursor.path)
    }

    /// The paths that name it, something inside it or something around it.
    pub fn overlapped_by(&self) -> impl Iterator<Item = usize> {
        self.cursors.iter().filter(|cursor| cursor.counts(self.paths)).map(|cursor| cursor.path)
    }
}

/// Visits the root's fields, and all that lies on the way to one of `paths`, the inner things first.
pub(super) fn rewrite_along(
    editor: &mut Editor<'_>,
    alias: &str,
    paths: &[FieldPath],
    nulls: Nulls,
    visit: &mut Visit<'_>,
) -> Result<(), Stop> {
    let starts_with_items = paths.iter().any(|wanted| wanted.path.0.first() == Some(&Segment::Items));
    let root = if starts_with_items { editor.root() } else { editor.root_record(alias)? };
    let mut walk = FieldWalk {
        alias,
        paths,
        nulls,
        visit,
        found: vec![None; paths.len()],
        passed: Vec::new(),
        types: HashMap::new(),
        functions: HashMap::new(),
    };
    let cursors = (0..paths.len()).map(|path| Cursor { path, matched: 0, is_by_alias: false }).collect();
    let root = walk.descend(editor, root, &Progress { cursors, repeating: BTreeSet::new() }, 0)?;
    editor.set_root(root);
    if !editor.is_json() {
        walk.report(editor);
    }
    Ok(())
}

/// How far one path has been followed.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Cursor {
    path: usize,
    /// The number of segments. Inside what the path names, it is one more than the path has.
    matched: usize,
    is_by_alias: bool,
}

/// The paths that lead to a place.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Progress {
    cursors: BTreeSet<Cursor>,
    /// The cursors that start again whenever a record of that name is entered.
    repeating: BTreeSet<(Name, Cursor)>,
}

/// A record type that the walk has come back to.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Repeat {
    old: TypeId,
    progress: Progress,
}

struct FieldWalk<'a, 'v> {
    alias: &'a str,
    paths: &'a [FieldPath],
    nulls: Nulls,
    visit: &'a mut Visit<'v>,
    /// One for each of `paths`.
    found: Vec<Option<Match>>,
    /// See [`Redaction::passed`].
    passed: Vec<HashSet<String>>,
    types: HashMap<Repeat, TypeId>,
    /// By the function of an earlier step that they go on from.
    functions: HashMap<(Repeat, Option<FunctionId>), FunctionId>,
}

/// The last field on a path.
#[derive(Clone)]
struct Match {
    /// Its name, and then its aliases.
    names: Vec<String>,
    is_by_alias: bool,
}

impl Cursor {
    /// Only a step that hides a field follows its aliases. For the others they are noted, to warn of them.
    fn counts(self, paths: &[FieldPath]) -> bool {
        !self.is_by_alias || paths[self.path].redacts
    }

    fn rest(self, paths: &[FieldPath]) -> &[Segment] {
        paths[self.path].path.0.get(self.matched..).unwrap_or_default()
    }

    fn forward(self, segments: usize, paths: &[FieldPath]) -> Self {
        Self { matched: (self.matched + segments).min(paths[self.path].path.0.len() + 1), ..self }
    }
}

impl FieldWalk<'_, '_> {
    fn descend(
        &mut self,
        editor: &mut Editor<'_>,
        output: OutputField,
        progress: &Progress,
        depth: usize,
    ) -> Result<OutputField, Stop> {
        let paths = self.paths;
        let mut output = editor.rewrite_branches(output, &mut |editor, branch, case| {
            let Some((old, _)) = editor.datum.graph.record(branch) else { return Ok(None) };
            self.record(editor, old, case, progress, depth).map(Some)
        })?;
        let enters_items = |cursor: &Cursor| cursor.rest(paths).first() == Some(&Segment::Items);
        if progress.cursors.iter().any(|cursor| enters_items(cursor) && cursor.counts(paths)) {
            let going_on =
                progress.cursors.iter().filter(|cursor| enters_items(cursor) || cursor.rest(paths).is_empty());
            let inner = progress.with(going_on.map(|cursor| cursor.forward(1, paths)).collect());
            output = editor.rewrite_items(output, &mut |editor, item| {
                Ok(self.enter(editor, item.clone(), &inner, depth)?.unwrap_or(item))
            })?;
        }
        Ok(output)
    }

    /// `progress` includes the field or item itself.
    fn enter(
        &mut self,
        editor: &mut Editor<'_>,
        mut output: OutputField,
        progress: &Progress,
        depth: usize,
    ) -> Result<Option<OutputField>, Stop> {
        if progress.cursors.iter().any(|cursor| cursor.counts(self.paths) && !cursor.rest(self.paths).is_empty()) {
            output = self.descend(editor, output, progress, depth + 1)?;
        }
        (self.visit)(editor, &Position { paths: self.paths, cursors: &progress.cursors }, output)
    }

    fn record(
        &mut self,
        editor: &mut Editor<'_>,
        old: TypeId,
        case: &Expr,
        progress: &Progress,
        depth: usize,
    ) -> Result<(Kind, Expr), Stop> {
        let (graph, mut progress) = (&editor.datum.graph, progress.clone());
        let name = &graph[old].name;
        let again: Vec<_> = progress.repeating.iter().filter(|(other, _)| other == name).map(|it| it.1).collect();
        progress.cursors.extend(&again);
        if !editor.is_json() {
            let returning = progress.cursors.iter().filter(|cursor| comes_back(graph, old, cursor.rest(self.paths)));
            progress.repeating.extend(returning.map(|cursor| (name.clone(), *cursor)));
        }
        if again.is_empty() {
            let outputs = self.fields(editor, old, case, &progress, depth)?;
            return Ok(editor.record_like(old, outputs));
        }
        self.repeated_record(editor, Repeat { old, progress }, case, depth)
    }

    /// The new type and the function are named before they are made, so that the walk ends when it meets them again.
    fn repeated_record(
        &mut self,
        editor: &mut Editor<'_>,
        repeat: Repeat,
        case: &Expr,
        depth: usize,
    ) -> Result<(Kind, Expr), Stop> {
        let is_new = !self.types.contains_key(&repeat);
        let id = *self.types.entry(repeat.clone()).or_insert_with(|| editor.copy_record(repeat.old));
        let expr = match Argument::of(case) {
            Some(argument) => {
                let key = (repeat, argument.earlier);
                if !self.functions.contains_key(&key) {
                    let function = editor.datum.declare_function();
                    self.functions.insert(key.clone(), function);
                    let parameter = editor.parameter(argument);
                    editor.datum.functions[function.0] = self.fill(editor, &key.0, id, &parameter, depth)?;
                }
                Expr::Call(id, self.functions[&key], argument.slot)
            }
            None if *case == Expr::Null && !is_new => Expr::Null,
            None => self.fill(editor, &repeat, id, case, depth)?,
        };
        Ok((Kind::Named(id), expr))
    }

    /// Gives the copy `id` its fields, and returns `record` as one of that type.
    fn fill(
        &mut self,
        editor: &mut Editor<'_>,
        repeat: &Repeat,
        id: TypeId,
        record: &Expr,
        depth: usize,
    ) -> Result<Expr, Stop> {
        let mut replacements = Vec::new();
        for case in record.cases(editor.layout) {
            let outputs = self.fields(editor, repeat.old, &case, &repeat.progress, depth)?;
            let (fields, values) = outputs.into_iter().map(|output| (output.field, output.expr)).unzip();
            editor.set_fields(id, fields);
            replacements.push((case, Expr::Record(id, values)));
        }
        Ok(record.replace_cases(editor.layout, &replacements))
    }

    fn fields(
        &mut self,
        editor: &mut Editor<'_>,
        id: TypeId,
        record: &Expr,
        progress: &Progress,
        depth: usize,
    ) -> Result<Vec<OutputField>, Stop> {
        let outputs = editor.output_fields(id, record, self.nulls);
        let siblings: HashSet<_> = outputs.iter().map(|it| it.field.name.clone()).collect();
        let waiting = Waiting::new(&progress.cursors, self.paths);
        let mut kept = Vec::new();
        for output in outputs {
            // The name of a field beside it wins over an alias.
            let aliases = output.field.aliases.iter().filter(|alias| !siblings.contains(*alias));
            let names: Vec<_> = [&output.field.name].into_iter().chain(aliases).cloned().collect();
            let cursors = waiting.for_field(&names).filter_map(|cursor| self.pass(cursor, &names, editor.is_json()));
            let inner = progress.with(cursors.collect());
            if self.passed.len() <= depth {
                self.passed.resize(depth + 1, HashSet::new());
            }
            self.passed[depth].extend(names);
            kept.extend(self.enter(editor, output, &inner, depth)?);
        }
        distinct(kept, self.alias)
    }

    /// The cursor after a field that has this name and these aliases, if its path goes there.
    fn pass(&mut self, cursor: Cursor, names: &[String], is_json: bool) -> Option<Cursor> {
        let paths = self.paths;
        let (wanted, after) = match cursor.rest(paths) {
            [] => return Some(cursor.forward(1, paths)),
            // A JSON object may be a map.
            [Segment::Items, ..] => return is_json.then(|| cursor.forward(1, paths)),
            [Segment::Field(wanted), after @ ..] => (wanted, after),
        };
        let items = after.iter().take_while(|segment| **segment == Segment::Items).count();
        // Forms and query strings give keys such as `tags[]`.
        if items > 0 && names[0].strip_prefix(wanted.as_str()) == Some(&"[]".repeat(items)) {
            return Some(cursor.forward(1 + items, paths));
        }
        let is_by_alias = names.iter().position(|name| name == wanted)? > 0 || cursor.is_by_alias;
        if items == after.len() {
            self.found[cursor.path] = Some(Match { names: names.to_vec(), is_by_alias });
        }
        Some(Cursor { is_by_alias, ..cursor.forward(1, paths) })
    }

    fn report(self, editor: &mut Editor<'_>) {
        let mut redaction = Redaction { fields: Vec::new(), passed: self.passed };
        for (FieldPath { text, path, key, redacts, .. }, found) in self.paths.iter().zip(self.found) {
            let is_named_too = |name: &str| {
                self.paths.iter().any(|it| it.key == *key && it.text != *text && it.path.last_name() == Some(name))
            };
            if *redacts {
                redaction.fields.push(RedactedField {
                    option: key.clone(),
                    path: text.clone(),
                    depth: path.0.iter().rposition(|segment| *segment != Segment::Items).unwrap_or(0),
                    names: found.map(|it| it.names).unwrap_or_default(),
                });
            } else if let Some(Match { names, is_by_alias: true }) = found
                && !is_named_too(&names[0])
            {
                let message = format!(
                    "{key} names `{text}`, which is only an alias here, so it does not apply to `{}`",
                    names[0]
                );
                editor.warnings.push(Finding::warning(
                    "renamed-field",
                    message,
                    format!("name that field in {key} too"),
                ));
            }
        }
        if !redaction.fields.is_empty() {
            editor.datum.redactions.push(redaction);
        }
    }
}

/// The cursors in a record, by the name that each wants next, so that a field is not tried against every path.
#[derive(Default)]
struct Waiting<'a> {
    by_name: HashMap<&'a str, Vec<Cursor>>,
    for_any_name: Vec<Cursor>,
}

impl<'a> Waiting<'a> {
    fn new(cursors: &BTreeSet<Cursor>, paths: &'a [FieldPath]) -> Self {
        let mut waiting = Self::default();
        for cursor in cursors {
            match cursor.rest(paths).first().and_then(Segment::name) {
                Some(name) => waiting.by_name.entry(Self::key(name)).or_default().push(*cursor),
                None => waiting.for_any_name.push(*cursor),
            }
        }
        waiting
    }

    fn for_field(&self, names: &[String]) -> impl Iterator<Item = Cursor> {
        let named = names.iter().filter_map(|name| self.by_name.get(Self::key(name))).flatten();
        named.chain(&self.for_any_name).copied()
    }

    /// The path `tags[]` may mean a key of that very name.
    fn key(name: &str) -> &str {
        name.trim_end_matches("[]")
    }
}

impl Progress {
    fn with(&self, cursors: BTreeSet<Cursor>) -> Self {
        Self { cursors, repeating: self.repeating.clone() }
    }
}

/// Whether these segments, followed from a record, pass through `[]` to a field of that same record.
fn comes_back(graph: &Graph, record: TypeId, segments: &[Segment]) -> bool {
    let root = Type::from(Kind::Named(record));
    let (mut types, mut has_items) = (vec![&root], false);
    for (index, segment) in segments.iter().enumerate() {
        let branches = types.iter().flat_map(|ty| ty.branches());
        types = match segment {
            Segment::Items => branches.flat_map(Type::children).collect(),
            Segment::Field(name) => {
                let records = branches.filter_map(|branch| graph.record(branch));
                if has_items && records.clone().any(|(id, _)| graph[id].name == graph[record].name) {
                    return true;
                }
                if index + 1 == segments.len() {
                    break;
                }
                let is_named = |field: &&Field| field.name == *name || field.aliases.contains(name);
                records.filter_map(|(_, fields)| Some(&fields.iter().find(is_named)?.ty)).collect()
            }
        };
        has_items |= *segment == Segment::Items;
    }
    false
}
