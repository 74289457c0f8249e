//! Pairs each schema of an earlier generation with the new schema that succeeds it.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use reschema_files::Format;
use reschema_files::paths::{absolute, subject_name};
use reschema_files::tree::{FileId, FileSchema, Role, Tree, TreeFile};
use reschema_schema_model::Name;

use super::generation::Generation;
use crate::candidates::Candidates;

/// Which part of their paths an old file and a new file must share to count as the same file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchor {
    /// The whole path. This is for git, where both files are in the same repository.
    Path,
    /// The path below the old folder and below the new folder.
    Relative,
    /// The longest ending that the paths have in common. This is for files whose root folder is not known.
    Ending,
}

/// Pairs of an old item and a new one, by their indexes.
#[derive(Default)]
pub(super) struct Matches {
    pub old_of_new: HashMap<usize, usize>,
    /// The old items that have been paired.
    pub taken: HashSet<usize>,
}

/// An index of the new files and schemas, by every key that an old one may have. All generations share it.
pub(super) struct BaselineMatcher<'a> {
    new: &'a Candidates,
    files: HashMap<BaselineKey, Vec<usize>>,
    schemas: HashMap<SchemaKey, Vec<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
enum BaselineKey {
    Path(PathBuf),
    Relative(PathBuf),
    Ending(PathBuf),
}

/// What identifies a schema. A `FileId` in a key is always that of a new file.
#[derive(PartialEq, Eq, Hash)]
enum SchemaKey {
    NameInFile(Name, FileId),
    MainOf(FileId),
    NameAndFileName(Name, String),
    Name(Name),
    Alias(Name),
}

impl<'a> BaselineMatcher<'a> {
    pub fn new(new: &'a Candidates) -> Self {
        let mut files = HashMap::<_, Vec<_>>::new();
        let mut schemas = HashMap::<_, Vec<_>>::new();
        for (index, file) in new.files.iter().enumerate() {
            for anchor in [Anchor::Path, Anchor::Relative, Anchor::Ending] {
                for key in file_keys(file, anchor) {
                    files.entry(key).or_default().push(index);
                }
            }
        }
        for (index, schema) in new.schemas.iter().enumerate() {
            let mut keys = Vec::from_iter(main_of(schema, Some(schema.file)));
            keys.extend(schema.name.clone().map(|name| SchemaKey::NameInFile(name, schema.file)));
            keys.extend(name_and_file_name(&new.tree, schema));
            keys.extend(schema.name.clone().map(SchemaKey::Name));
            if let Some(definition) =
                schema.parsed.iter().find_map(|parsed| parsed.graph().definition(&parsed.graph().root))
            {
                keys.extend(definition.aliases.iter().cloned().map(SchemaKey::Alias));
            }
            for key in keys {
                schemas.entry(key).or_default().push(index);
            }
        }
        Self { new, files, schemas }
    }

    /// Maps each old file to the new file that has the same path, as `anchor` compares paths.
    pub fn match_files(&self, old: &Generation, anchor: Anchor) -> HashMap<FileId, FileId> {
        let mut by_rank = Vec::<Vec<_>>::new();
        for (index, file) in old.files.iter().enumerate() {
            for (rank, key) in file_keys(file, anchor).into_iter().enumerate() {
                by_rank.resize_with(by_rank.len().max(rank + 1), Vec::new);
                by_rank[rank].push((index, key));
            }
        }
        let mut pairs = Matches::default();
        for keys in by_rank.into_iter().rev() {
            pairs.add(keys.into_iter(), &self.files);
        }
        pairs.old_of_new.into_iter().map(|(new, index)| (old.files[index].id, self.new.files[new].id)).collect()
    }

    /// `files` maps each old file to its new file. If `follows_files`, the main schemas of two such files are paired
    /// whatever their names are. Otherwise they are paired only if no new schema has the old schema's name.
    pub fn match_schemas(&self, old: &Generation, files: &HashMap<FileId, FileId>, follows_files: bool) -> Matches {
        let mut pairs = Matches::default();
        let mut pair_by = |key: &dyn Fn(&FileSchema) -> Option<SchemaKey>| {
            let keys = old.schemas.iter().enumerate().filter_map(|(index, schema)| Some((index, key(schema)?)));
            pairs.add(keys, &self.schemas);
        };
        let main_of_same_file = |schema: &FileSchema| main_of(schema, files.get(&schema.file).copied());
        pair_by(&|schema| Some(SchemaKey::NameInFile(schema.name.clone()?, *files.get(&schema.file)?)));
        if follows_files {
            pair_by(&main_of_same_file);
        }
        pair_by(&|schema| name_and_file_name(&old.tree, schema));
        pair_by(&|schema| schema.name.clone().map(SchemaKey::Name));
        pair_by(&|schema| schema.name.clone().map(SchemaKey::Alias));
        pair_by(&main_of_same_file);
        pairs
    }
}

impl Matches {
    /// Pairs an unpaired old item with an unpaired new item if they alone have some key. An ambiguous key pairs none.
    fn add<K: Eq + Hash>(&mut self, old_keys: impl Iterator<Item = (usize, K)>, new: &HashMap<K, Vec<usize>>) {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for (old, key) in old_keys.filter(|(old, _)| !self.taken.contains(old)) {
            by_key.entry(key).or_default().push(old);
        }
        // A new type may have several aliases, so the order decides, and must be the same in every run.
        let mut unique: Vec<_> = by_key.into_iter().filter(|(_, olds)| olds.len() == 1).collect();
        unique.sort_by_key(|(_, olds)| olds[0]);
        for (key, olds) in unique {
            let mut free = new.get(&key).into_iter().flatten().filter(|new| !self.old_of_new.contains_key(new));
            if let (Some(only), None) = (free.next(), free.next()) {
                self.old_of_new.insert(*only, olds[0]);
                self.taken.insert(olds[0]);
            }
        }
    }
}

fn main_of(schema: &FileSchema, file: Option<FileId>) -> Option<SchemaKey> {
    if schema.role == Role::Main { file.map(SchemaKey::MainOf) } else { None }
}

fn name_and_file_name(tree: &Tree, schema: &FileSchema) -> Option<SchemaKey> {
    Some(SchemaKey::NameAndFileName(schema.name.clone()?, subject_name(tree.path(schema.file))))
}

/// The file's keys, the least specific first. A file may have changed its format, so at most the last key includes it.
fn file_keys(file: &TreeFile, anchor: Anchor) -> Vec<BaselineKey> {
    let bare = |path: &Path| path.parent().unwrap_or(path).join(subject_name(path).replace('/', "%2F"));
    let whole = |path: &Path| bare(path).join(format!("{:?}", Format::of(path)));
    let path = absolute(&file.path);
    match anchor {
        Anchor::Path => vec![BaselineKey::Path(bare(&path)), BaselineKey::Path(whole(&path))],
        Anchor::Relative => {
            vec![BaselineKey::Relative(bare(&file.relative)), BaselineKey::Relative(whole(&file.relative))]
        }
        Anchor::Ending => {
            let bare = bare(&path);
            let components: Vec<_> = bare.components().collect();
            (0..components.len()).rev().map(|start| BaselineKey::Ending(components[start..].iter().collect())).collect()
        }
    }
}
