//! Which schema of an earlier generation is which new one.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use reschema_files::Format;
use reschema_files::paths::{absolute, subject_name};
use reschema_files::tree::{FileId, FileSchema, Role, TreeFile};
use reschema_schema_model::Name;

use super::generation::Generation;
use crate::candidates::Candidates;

/// What tells that an old file and a new one are the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchor {
    /// Their paths, in git.
    Path,
    /// Their paths below the two folders.
    Relative,
    /// The end of their paths, as much of it as they have in common. Where the paths begin is not known.
    Ending,
}

pub(super) struct Matches {
    /// By the index of a new schema, that of its earlier version.
    pub old_of_new: HashMap<usize, usize>,
    /// The new file of each old one.
    pub files: HashMap<FileId, FileId>,
    taken: HashSet<usize>,
}

/// The new side by every key that an old schema may have. It is made once for all generations.
pub(super) struct Matcher<'a> {
    new: &'a Candidates,
    files: HashMap<FileKey, Vec<usize>>,
    in_files: HashMap<FileId, Vec<usize>>,
    by_name: HashMap<&'a Name, Vec<usize>>,
    by_file_and_name: HashMap<(FileId, &'a Name), usize>,
    by_alias: HashMap<&'a Name, Vec<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
enum FileKey {
    Path(PathBuf),
    Relative(PathBuf),
    Ending(PathBuf),
}

impl<'a> Matcher<'a> {
    pub fn new(new: &'a Candidates) -> Self {
        let mut matcher = Self {
            new,
            files: HashMap::new(),
            in_files: HashMap::new(),
            by_name: HashMap::new(),
            by_file_and_name: HashMap::new(),
            by_alias: HashMap::new(),
        };
        for (index, file) in new.files.iter().enumerate() {
            for key in [Anchor::Path, Anchor::Relative, Anchor::Ending].into_iter().flat_map(|it| keys(file, it)) {
                matcher.files.entry(key).or_default().push(index);
            }
        }
        for (index, schema) in new.schemas.iter().enumerate() {
            matcher.in_files.entry(schema.file).or_default().push(index);
            if let Some(name) = &schema.name {
                matcher.by_name.entry(name).or_default().push(index);
                matcher.by_file_and_name.insert((schema.file, name), index);
            }
            let definition = schema.parsed.iter().filter_map(|it| it.graph().definition(&it.graph().root));
            for alias in definition.flat_map(|definition| &definition.aliases) {
                matcher.by_alias.entry(alias).or_default().push(index);
            }
        }
        matcher
    }

    /// `files` has the new file of each old one. If `follows_files`, their main schemas are matched whatever their
    /// names are. Otherwise that is done only if the old one's name is found nowhere.
    pub fn match_schemas(&self, old: &Generation, files: HashMap<FileId, FileId>, follows_files: bool) -> Matches {
        let mut matches = Matches { old_of_new: HashMap::new(), files: files.clone(), taken: HashSet::new() };
        let named = |schema: &FileSchema| self.by_name.get(schema.name.as_ref()?);
        let by_file = |schema: &FileSchema| {
            let in_file = self.in_file(*files.get(&schema.file).filter(|_| schema.role == Role::Main)?).iter().copied();
            Some(in_file.filter(|index| self.new.schemas[*index].role == Role::Main).collect())
        };
        matches.pass(old, |schema| {
            Some(vec![*self.by_file_and_name.get(&(*files.get(&schema.file)?, schema.name.as_ref()?))?])
        });
        if follows_files {
            matches.pass(old, by_file);
        }
        matches.pass(old, |schema| {
            let stem = old.tree.path(schema.file).file_stem();
            let has_same_stem = |index: &usize| self.new.tree.path(self.new.schemas[*index].file).file_stem() == stem;
            Some(named(schema)?.iter().copied().filter(has_same_stem).collect())
        });
        matches.pass(old, |schema| named(schema).cloned());
        matches.pass(old, |schema| self.by_alias.get(schema.name.as_ref()?).cloned());
        matches.pass(old, by_file);
        matches
    }

    fn in_file(&self, file: FileId) -> &[usize] {
        self.in_files.get(&file).map_or(&[], Vec::as_slice)
    }

    /// The new file of each old one that has the same path.
    pub fn match_files(&self, old: &Generation, anchor: Anchor) -> HashMap<FileId, FileId> {
        let mut by_length = Vec::<Vec<_>>::new();
        for (index, file) in old.files.iter().enumerate() {
            for (length, key) in keys(file, anchor).into_iter().enumerate() {
                by_length.resize_with(by_length.len().max(length + 1), Vec::new);
                by_length[length].push((index, key));
            }
        }
        let (mut old_of_new, mut taken) = (HashMap::new(), HashSet::new());
        for keys in by_length.iter().rev() {
            let choices = keys.iter().filter_map(|(index, key)| Some((*index, self.files.get(key)?.clone())));
            pair_off(choices, &mut old_of_new, &mut taken);
        }
        old_of_new.into_iter().map(|(new, index)| (old.files[index].id, self.new.files[new].id)).collect()
    }
}

impl Matches {
    pub fn is_taken(&self, old: usize) -> bool {
        self.taken.contains(&old)
    }

    /// `choices` gives the new schemas that an old one may be.
    fn pass(&mut self, old: &Generation, choices: impl Fn(&FileSchema) -> Option<Vec<usize>>) {
        let open = old.schemas.iter().enumerate().filter(|(index, _)| !self.is_taken(*index));
        let choices: Vec<_> = open.filter_map(|(index, schema)| Some((index, choices(schema)?))).collect();
        pair_off(choices.into_iter(), &mut self.old_of_new, &mut self.taken);
    }
}

/// Pairs each old item with its one free choice, unless another old item has the same. Nothing is guessed.
fn pair_off(
    choices: impl Iterator<Item = (usize, Vec<usize>)>,
    old_of_new: &mut HashMap<usize, usize>,
    taken: &mut HashSet<usize>,
) {
    let mut suitors = HashMap::<_, Vec<_>>::new();
    for (old, mut free) in choices.filter(|(old, _)| !taken.contains(old)) {
        free.retain(|new| !old_of_new.contains_key(new));
        if let [only] = free[..] {
            suitors.entry(only).or_default().push(old);
        }
    }
    for (new, olds) in suitors {
        if let [only] = olds[..] {
            old_of_new.insert(new, only);
            taken.insert(only);
        }
    }
}

/// From the least telling to the most. A file may have changed its format, so only the last has the extension.
fn keys(file: &TreeFile, anchor: Anchor) -> Vec<FileKey> {
    let bare = |path: &Path| path.parent().unwrap_or(path).join(subject_name(path).replace('/', "%2F"));
    let whole = |path: &Path| bare(path).join(format!("{:?}", Format::of(path)));
    let path = absolute(&file.path);
    match anchor {
        Anchor::Path => vec![FileKey::Path(bare(&path)), FileKey::Path(whole(&path))],
        Anchor::Relative => vec![FileKey::Relative(bare(&file.relative)), FileKey::Relative(whole(&file.relative))],
        Anchor::Ending => {
            let bare = bare(&path);
            let components: Vec<_> = bare.components().collect();
            (0..components.len()).rev().map(|start| FileKey::Ending(components[start..].iter().collect())).collect()
        }
    }
}
