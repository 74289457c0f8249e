//! Decides which file's definition a type's name refers to.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Graph, TypeId};

use super::roles::{id_of, top_level_types};
use super::{FileId, Origin, ParsedFile, Tree};

/// Two files define one name differently, and nothing says which is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DefinitionGuess {
    pub name: Name,
    pub taken: PathBuf,
    pub other: PathBuf,
}

impl std::fmt::Display for DefinitionGuess {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, taken, other } = self;
        write!(
            out,
            "{} and {} define `{name}` differently, and the first file's definition is used. Keep one definition, or \
             name the right file with --ref",
            taken.display(),
            other.display()
        )
    }
}

/// One of the definitions that have a given name.
#[derive(Clone, Copy)]
struct RankedDefinition<'t> {
    rank: Rank,
    path: &'t Path,
    origin: Origin,
}

/// The precedence of a definition. The lowest rank wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    layer: usize,
    /// A definition at the top of a file wins over a copy that is nested in another type.
    is_nested: bool,
}

impl Rank {
    fn new(file: &ParsedFile, is_nested: bool) -> Self {
        Self { layer: file.layer.unwrap_or(usize::MAX), is_nested }
    }
}

pub(super) struct DefinitionFinder<'t> {
    tree: &'t Tree,
    /// The definitions of each name, sorted by rank and then by path.
    candidates: HashMap<&'t Name, Vec<RankedDefinition<'t>>>,
    /// What each file imports, directly or not.
    imported: HashMap<FileId, HashSet<FileId>>,
    /// The definition that has already been chosen for a name in a folder and below it.
    chosen: HashMap<(Name, &'t Path), Origin>,
    guesses: Vec<DefinitionGuess>,
}

impl<'t> DefinitionFinder<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        let mut candidates = HashMap::<_, Vec<_>>::new();
        for (index, file) in tree.files.iter().enumerate() {
            let Ok(fragment) = &file.content else { continue };
            let top_level: HashSet<_> = top_level_types(fragment).iter().filter_map(|top| id_of(&top.ty)).collect();
            for id in (0..fragment.graph.definitions.len()).map(TypeId) {
                if !fragment.undefined.contains_key(&id) {
                    candidates.entry(&fragment.graph[id].name).or_default().push(RankedDefinition {
                        rank: Rank::new(file, !top_level.contains(&id)),
                        path: &file.absolute,
                        origin: Origin { file: FileId(index), id },
                    });
                }
            }
        }
        for list in candidates.values_mut() {
            list.sort_by_key(|candidate| (candidate.rank, candidate.path));
        }
        Self { tree, candidates, imported: HashMap::new(), chosen: HashMap::new(), guesses: Vec::new() }
    }

    pub fn into_guesses(mut self) -> Vec<DefinitionGuess> {
        self.guesses.sort();
        self.guesses.dedup();
        self.guesses
    }

    /// Finds the definition that the file `user` means by `name`. Like Java, it falls back on a type without a
    /// namespace.
    pub fn find(&mut self, user: FileId, name: &Name) -> Option<Origin> {
        self.find_exactly(user, name).or_else(|| self.find_exactly(user, &Name::new(name.simple(), "")))
    }

    /// Notes that `taken` was chosen over `other`, unless the two definitions are the same.
    pub fn prefer(&mut self, taken: Origin, other: Origin) {
        self.guesses.extend(self.tree.difference(taken, other));
    }

    fn find_exactly(&mut self, user: FileId, name: &Name) -> Option<Origin> {
        let tree = self.tree;
        let all = &self.candidates.get(name)?[..];
        if let [only] = all {
            return Some(only.origin);
        }
        let imported = self.imported.entry(user).or_insert_with(|| tree.imports_of(user));
        let mut among_imports: Vec<_> = imported.iter().filter_map(|file| of_file(all, tree, *file)).collect();
        among_imports.sort_by_key(|candidate| (candidate.rank.is_nested, candidate.path));
        if let Some(first) = among_imports.first().copied() {
            among_imports.retain(|candidate| candidate.rank.is_nested == first.rank.is_nested);
            return choose(tree, &among_imports, &mut self.guesses);
        }
        let best = &all[..all.partition_point(|candidate| candidate.rank == all[0].rank)];
        let mut folders = tree.files[user.0].absolute.ancestors().skip(1).chain([Path::new("")]);
        let folder = folders.find(|folder| !below(best, folder).is_empty())?;
        if let Some(known) = self.chosen.get(&(name.clone(), folder)) {
            return Some(*known);
        }
        let inside = below(best, folder);
        let direct: Vec<_> =
            inside.iter().filter(|candidate| candidate.path.parent() == Some(folder)).copied().collect();
        let origin = choose(tree, if direct.is_empty() { inside } else { &direct }, &mut self.guesses)?;
        self.chosen.insert((name.clone(), folder), origin);
        Some(origin)
    }
}

/// Returns the candidates in `folder` and below it. `candidates` must be sorted by path.
fn below<'c, 't>(candidates: &'c [RankedDefinition<'t>], folder: &Path) -> &'c [RankedDefinition<'t>] {
    let from_there = &candidates[candidates.partition_point(|candidate| candidate.path < folder)..];
    &from_there[..from_there.partition_point(|candidate| candidate.path.starts_with(folder))]
}

fn of_file<'t>(all: &[RankedDefinition<'t>], tree: &Tree, file: FileId) -> Option<RankedDefinition<'t>> {
    let file = &tree.files[file.0];
    [false, true].into_iter().find_map(|is_nested| {
        let key = (Rank::new(file, is_nested), file.absolute.as_path());
        all.binary_search_by_key(&key, |candidate| (candidate.rank, candidate.path)).ok().map(|index| all[index])
    })
}

/// Takes the first of several equally good candidates, and notes a guess if another one differs from it.
fn choose(tree: &Tree, candidates: &[RankedDefinition<'_>], guesses: &mut Vec<DefinitionGuess>) -> Option<Origin> {
    let (first, others) = candidates.split_first()?;
    guesses.extend(others.iter().find_map(|other| tree.difference(first.origin, other.origin)));
    Some(first.origin)
}

impl Tree {
    /// Returns `None` if the file could not be parsed.
    pub(super) fn graph(&self, file: FileId) -> Option<&Graph> {
        self.files[file.0].content.as_ref().ok().map(|fragment| &fragment.graph)
    }

    /// Describes the choice of `taken` over `other`. Returns `None` if the two definitions are the same.
    pub(super) fn difference(&self, taken: Origin, other: Origin) -> Option<DefinitionGuess> {
        let graph = self.graph(taken.file)?;
        if graph.same_definition(taken.id, self.graph(other.file)?, other.id) {
            return None;
        }
        let [taken_path, other] = [taken, other].map(|origin| self.path(origin.file).to_owned());
        Some(DefinitionGuess { name: graph[taken.id].name.clone(), taken: taken_path, other })
    }

    /// Returns the files that `file` imports, directly or through other files.
    pub(super) fn imports_of(&self, file: FileId) -> HashSet<FileId> {
        let mut found = HashSet::new();
        let mut pending = vec![file];
        while let Some(file) = pending.pop() {
            for imported in self.files[file.0].imports.iter().filter_map(|import| import.file) {
                if found.insert(imported) {
                    pending.push(imported);
                }
            }
        }
        found
    }
}
