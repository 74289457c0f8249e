//! Which file's definition is meant by a name.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use reschema_schema_model::Name;
use reschema_schema_model::graph::{Graph, TypeId};

use super::roles::{id_of, top_level_types};
use super::{File, FileId, Origin, Tree};

/// Two files define one name differently, and nothing says which is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Guess {
    pub name: Name,
    pub taken: PathBuf,
    pub other: PathBuf,
}

impl std::fmt::Display for Guess {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, taken, other } = self;
        write!(
            out,
            "{} and {} define `{name}` differently, and the first was taken. Keep one definition, or name the right \
             file with --ref",
            taken.display(),
            other.display()
        )
    }
}

#[derive(Clone, Copy)]
struct Candidate<'t> {
    rank: Rank,
    path: &'t Path,
    origin: Origin,
}

/// The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    layer: usize,
    /// A type's own file counts before a copy of it inside another type.
    is_nested: bool,
}

impl Rank {
    fn new(file: &File, is_nested: bool) -> Self {
        Self { layer: file.layer.unwrap_or(usize::MAX), is_nested }
    }
}

pub(super) struct Finder<'t> {
    tree: &'t Tree,
    /// Sorted by rank, and then by path.
    candidates: HashMap<&'t Name, Vec<Candidate<'t>>>,
    /// What each file imports, directly or not.
    imported: HashMap<FileId, HashSet<FileId>>,
    /// What a name means in a folder and below it.
    chosen: HashMap<(Name, &'t Path), Origin>,
    guesses: Vec<Guess>,
}

impl<'t> Finder<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        let mut candidates = HashMap::<_, Vec<_>>::new();
        for (index, file) in tree.files.iter().enumerate() {
            let Ok(fragment) = &file.content else { continue };
            let top_level: HashSet<_> = top_level_types(fragment).iter().filter_map(|top| id_of(&top.ty)).collect();
            for id in (0..fragment.graph.definitions.len()).map(TypeId) {
                if !fragment.undefined.contains_key(&id) {
                    candidates.entry(&fragment.graph[id].name).or_default().push(Candidate {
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

    pub fn into_guesses(mut self) -> Vec<Guess> {
        self.guesses.sort();
        self.guesses.dedup();
        self.guesses
    }

    /// Java falls back on a type without a namespace.
    pub fn find(&mut self, user: FileId, name: &Name) -> Option<Origin> {
        self.find_exactly(user, name).or_else(|| self.find_exactly(user, &Name::new(name.simple(), "")))
    }

    /// Notes a guess unless the two are alike.
    pub fn prefer(&mut self, taken: Origin, other: Origin) {
        self.guesses.extend(self.tree.difference(taken, other));
    }

    fn find_exactly(&mut self, user: FileId, name: &Name) -> Option<Origin> {
        let (tree, all) = (self.tree, &self.candidates.get(name)?[..]);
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

/// `candidates` are sorted by path.
fn below<'c, 't>(candidates: &'c [Candidate<'t>], folder: &Path) -> &'c [Candidate<'t>] {
    let from_there = &candidates[candidates.partition_point(|candidate| candidate.path < folder)..];
    &from_there[..from_there.partition_point(|candidate| candidate.path.starts_with(folder))]
}

fn of_file<'t>(all: &[Candidate<'t>], tree: &Tree, file: FileId) -> Option<Candidate<'t>> {
    let file = &tree.files[file.0];
    [false, true].into_iter().find_map(|is_nested| {
        let key = (Rank::new(file, is_nested), file.absolute.as_path());
        all.binary_search_by_key(&key, |candidate| (candidate.rank, candidate.path)).ok().map(|index| all[index])
    })
}

/// Takes the first of several that are equally good.
fn choose(tree: &Tree, candidates: &[Candidate<'_>], guesses: &mut Vec<Guess>) -> Option<Origin> {
    let (first, others) = candidates.split_first()?;
    guesses.extend(others.iter().find_map(|other| tree.difference(first.origin, other.origin)));
    Some(first.origin)
}

impl Tree {
    /// The graph of a file that could be read.
    pub(super) fn graph(&self, file: FileId) -> Option<&Graph> {
        self.files[file.0].content.as_ref().ok().map(|fragment| &fragment.graph)
    }

    /// `None` if both define the type alike.
    pub(super) fn difference(&self, taken: Origin, other: Origin) -> Option<Guess> {
        let graph = self.graph(taken.file)?;
        if graph.same_definition(taken.id, self.graph(other.file)?, other.id) {
            return None;
        }
        let [taken_path, other] = [taken, other].map(|origin| self.path(origin.file).to_owned());
        Some(Guess { name: graph[taken.id].name.clone(), taken: taken_path, other })
    }

    pub(super) fn imports_of(&self, file: FileId) -> HashSet<FileId> {
        let (mut found, mut pending) = (HashSet::new(), vec![file]);
        while let Some(file) = pending.pop() {
            let imports = self.files[file.0].imports.iter().filter_map(|(_, imported)| *imported);
            pending.extend(imports.filter(|imported| found.insert(*imported)));
        }
        found
    }
}
