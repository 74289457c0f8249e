//! Visits the fields that a transform's paths name, and rebuilds the records, arrays and maps on the way to them.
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

/// Returns the field or item to write, or `None` to drop a field. An item cannot be dropped.
pub(super) type FieldVisitor<'a> =
    dyn FnMut(&mut Editor<'_>, &PathMatches<'_>, OutputField) -> Result<Option<OutputField>, Stop> + 'a;

/// Which paths match the field or item that is being visited. Each path is given by its index.
pub(super) struct PathMatches<'a> {
    paths: &'a [FieldPath],
    cursors: &'a BTreeSet<PathCursor>,
}

impl PathMatches<'_> {
    /// The paths that end exactly at this field or item, in order.
    pub fn named_by(&self) -> impl Iterator<Item = usize> {
        let ends_here =
            |cursor: &&PathCursor| cursor.applies(self.paths) && cursor.matched == self.paths[cursor.path].path.0.len();
        self.cursors.iter().filter(ends_here).map(|cursor| cursor.path)
    }

    /// The paths that end at this field or item, at something inside it, or at something that contains it.
    pub fn overlapped_by(&self) -> impl Iterator<Item = usize> {
        self.cursors.iter().filter(|cursor| cursor.applies(self.paths)).map(|cursor| cursor.path)
    }
}

/// Visits the root's fields, and all that lies on the way to one of `paths`, the inner things first.
pub(super) fn rewrite_along(
    editor: &mut Editor<'_>,
    alias: &str,
    paths: &[FieldPath],
    nulls: Nulls,
    visit: &mut FieldVisitor<'_>,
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
    let cursors = (0..paths.len()).map(|path| PathCursor { path, matched: 0, is_by_alias: false }).collect();
    let root = walk.descend(editor, root, &WalkProgress { cursors, repeating: BTreeSet::new() }, 0)?;
    editor.set_root(root);
    if !editor.is_json() {
        walk.report(editor);
    }
    Ok(())
}

/// How far one path has been followed.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct PathCursor {
    path: usize,
    /// How many segments have matched. Inside the field that the path names, this is the path's length plus one.
    matched: usize,
    /// Whether a segment has matched a field's alias, and not its name.
    is_by_alias: bool,
}

/// The cursors of the paths that lead to the walk's current place.
#[derive(Clone, PartialEq, Eq, Hash)]
struct WalkProgress {
    cursors: BTreeSet<PathCursor>,
    /// The cursors that start again whenever a record of that name is entered.
    repeating: BTreeSet<(Name, PathCursor)>,
}

/// A record type that the walk has reached again inside itself.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Recursion {
    old: TypeId,
    progress: WalkProgress,
}

struct FieldWalk<'a, 'v> {
    alias: &'a str,
    paths: &'a [FieldPath],
    nulls: Nulls,
    visit: &'a mut FieldVisitor<'v>,
    /// For each of `paths`, the field that it ends at, once the walk has found that.
    found: Vec<Option<MatchedField>>,
    /// See [`Redaction::passed`].
    passed: Vec<HashSet<String>>,
    /// The rewritten copy of each recursive type.
    types: HashMap<Recursion, TypeId>,
    /// The function that rewrites each recursive type. The key includes the function of an earlier transform, if its
    /// result is this function's input.
    functions: HashMap<(Recursion, Option<FunctionId>), FunctionId>,
}

/// The last field on a path.
#[derive(Clone)]
struct MatchedField {
    /// The field's name, and then its aliases.
    names: Vec<String>,
    is_by_alias: bool,
}

impl PathCursor {
    /// Whether the match takes effect. A match by alias does so only for a masked or excluded field; for other fields
    /// it is followed only to warn of it.
    fn applies(self, paths: &[FieldPath]) -> bool {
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
        progress: &WalkProgress,
        depth: usize,
    ) -> Result<OutputField, Stop> {
        let paths = self.paths;
        let mut output = editor.rewrite_branches(output, &mut |editor, branch, case| {
            let Some((old, _)) = editor.datum.graph.record(branch) else { return Ok(None) };
            self.record(editor, old, case, progress, depth).map(Some)
        })?;
        let enters_items = |cursor: &PathCursor| cursor.rest(paths).first() == Some(&Segment::Items);
        if progress.cursors.iter().any(|cursor| enters_items(cursor) && cursor.applies(paths)) {
            let going_on =
                progress.cursors.iter().filter(|cursor| enters_items(cursor) || cursor.rest(paths).is_empty());
            let inner = progress.with(going_on.map(|cursor| cursor.forward(1, paths)).collect());
            output = editor.rewrite_items(output, &mut |editor, item| {
                Ok(self.enter(editor, item.clone(), &inner, depth)?.unwrap_or(item))
            })?;
        }
        Ok(output)
    }

    /// Visits a field or an item, after anything inside it. The cursors in `progress` have already passed its name.
    fn enter(
        &mut self,
        editor: &mut Editor<'_>,
        mut output: OutputField,
        progress: &WalkProgress,
        depth: usize,
    ) -> Result<Option<OutputField>, Stop> {
        if progress.cursors.iter().any(|cursor| cursor.applies(self.paths) && !cursor.rest(self.paths).is_empty()) {
            output = self.descend(editor, output, progress, depth + 1)?;
        }
        (self.visit)(editor, &PathMatches { paths: self.paths, cursors: &progress.cursors }, output)
    }

    fn record(
        &mut self,
        editor: &mut Editor<'_>,
        old: TypeId,
        case: &Expr,
        progress: &WalkProgress,
        depth: usize,
    ) -> Result<(Kind, Expr), Stop> {
        let graph = &editor.datum.graph;
        let mut progress = progress.clone();
        let name = &graph[old].name;
        let again: Vec<_> =
            progress.repeating.iter().filter(|(other, _)| other == name).map(|(_, cursor)| *cursor).collect();
        progress.cursors.extend(&again);
        if !editor.is_json() {
            let returning = progress.cursors.iter().filter(|cursor| comes_back(graph, old, cursor.rest(self.paths)));
            progress.repeating.extend(returning.map(|cursor| (name.clone(), *cursor)));
        }
        if again.is_empty() {
            let outputs = self.fields(editor, old, case, &progress, depth)?;
            return Ok(editor.record_like(old, outputs));
        }
        self.recursive_record(editor, Recursion { old, progress }, case, depth)
    }

    /// Rewrites a record inside itself. The new type and its function are declared before they are filled in, so that
    /// the walk ends when it reaches them again.
    fn recursive_record(
        &mut self,
        editor: &mut Editor<'_>,
        recursion: Recursion,
        case: &Expr,
        depth: usize,
    ) -> Result<(Kind, Expr), Stop> {
        let is_new = !self.types.contains_key(&recursion);
        let id = *self.types.entry(recursion.clone()).or_insert_with(|| editor.copy_record(recursion.old));
        let expr = match Argument::of(case) {
            Some(argument) => {
                let key = (recursion, argument.earlier);
                if !self.functions.contains_key(&key) {
                    let function = editor.datum.declare_function();
                    self.functions.insert(key.clone(), function);
                    let parameter = editor.parameter(argument);
                    editor.datum.functions[function.0] = self.fill(editor, &key.0, id, &parameter, depth)?;
                }
                Expr::Call(id, self.functions[&key], argument.slot)
            }
            None if *case == Expr::Null && !is_new => Expr::Null,
            None => self.fill(editor, &recursion, id, case, depth)?,
        };
        Ok((Kind::Named(id), expr))
    }

    /// Sets the fields of the copied type `id`, and returns `record` rewritten as a value of that type.
    fn fill(
        &mut self,
        editor: &mut Editor<'_>,
        recursion: &Recursion,
        id: TypeId,
        record: &Expr,
        depth: usize,
    ) -> Result<Expr, Stop> {
        let mut replacements = Vec::new();
        for case in record.cases(editor.layout) {
            let outputs = self.fields(editor, recursion.old, &case, &recursion.progress, depth)?;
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
        progress: &WalkProgress,
        depth: usize,
    ) -> Result<Vec<OutputField>, Stop> {
        let outputs = editor.output_fields(id, record, self.nulls);
        let siblings: HashSet<_> = outputs.iter().map(|output| output.field.name.clone()).collect();
        let by_name = CursorsByName::new(&progress.cursors, self.paths);
        let mut kept = Vec::new();
        for output in outputs {
            // An alias is ignored if another field of the record has it as its name.
            let aliases = output.field.aliases.iter().filter(|alias| !siblings.contains(*alias));
            let names: Vec<_> = [&output.field.name].into_iter().chain(aliases).cloned().collect();
            let mut cursors = BTreeSet::new();
            for cursor in by_name.for_field(&names) {
                cursors.extend(self.advance(cursor, &names, editor.is_json()));
            }
            let inner = progress.with(cursors);
            if self.passed.len() <= depth {
                self.passed.resize(depth + 1, HashSet::new());
            }
            self.passed[depth].extend(names);
            kept.extend(self.enter(editor, output, &inner, depth)?);
        }
        distinct(kept, self.alias)
    }

    /// Moves the cursor past a field, or returns `None` if its path leads elsewhere. `names` are the field's name and
    /// aliases.
    fn advance(&mut self, cursor: PathCursor, names: &[String], is_json: bool) -> Option<PathCursor> {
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
            self.found[cursor.path] = Some(MatchedField { names: names.to_vec(), is_by_alias });
        }
        Some(PathCursor { is_by_alias, ..cursor.forward(1, paths) })
    }

    /// Records the masked and excluded fields, and warns of other paths that match a field only by its alias.
    fn report(self, editor: &mut Editor<'_>) {
        let mut redaction = Redaction { fields: Vec::new(), passed: self.passed };
        for (FieldPath { text, path, key, redacts, .. }, found) in self.paths.iter().zip(self.found) {
            let is_named_too = |name: &str| {
                self.paths
                    .iter()
                    .any(|other| other.key == *key && other.text != *text && other.path.last_name() == Some(name))
            };
            if *redacts {
                redaction.fields.push(RedactedField {
                    option: key.clone(),
                    path: text.clone(),
                    depth: path.0.iter().rposition(|segment| *segment != Segment::Items).unwrap_or(0),
                    names: found.map(|field| field.names).unwrap_or_default(),
                });
            } else if let Some(MatchedField { names, is_by_alias: true }) = found
                && !is_named_too(&names[0])
            {
                let message = format!(
                    "{key} names `{text}`, which reaches the field `{}` only through an alias, so that field is not matched",
                    names[0]
                );
                editor.warnings.push(Finding::warning(
                    "renamed-field",
                    message,
                    format!("add the path that the field has in this schema to {key}"),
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
struct CursorsByName<'a> {
    by_name: HashMap<&'a str, Vec<PathCursor>>,
    for_any_name: Vec<PathCursor>,
}

impl<'a> CursorsByName<'a> {
    fn new(cursors: &BTreeSet<PathCursor>, paths: &'a [FieldPath]) -> Self {
        let mut index = Self::default();
        for cursor in cursors {
            match cursor.rest(paths).first().and_then(Segment::name) {
                Some(name) => index.by_name.entry(Self::key(name)).or_default().push(*cursor),
                None => index.for_any_name.push(*cursor),
            }
        }
        index
    }

    fn for_field(&self, names: &[String]) -> impl Iterator<Item = PathCursor> {
        let named = names.iter().filter_map(|name| self.by_name.get(Self::key(name))).flatten();
        named.chain(&self.for_any_name).copied()
    }

    /// Names are indexed without a final `[]`, as the path `tags[]` may also mean a JSON key that is spelt `tags[]`.
    fn key(name: &str) -> &str {
        name.trim_end_matches("[]")
    }
}

impl WalkProgress {
    fn with(&self, cursors: BTreeSet<PathCursor>) -> Self {
        Self { cursors, repeating: self.repeating.clone() }
    }
}

/// Whether these segments, followed from a record, pass through `[]` to a field of that same record.
fn comes_back(graph: &Graph, record: TypeId, segments: &[Segment]) -> bool {
    let root = Type::from(Kind::Named(record));
    let mut types = vec![&root];
    let mut has_items = false;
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
