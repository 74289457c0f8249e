//! Reads a *generation*: the earlier schema files that one value of `--against` names.
//!
//! Its schemas are linked with the types of the same generation wherever it has them. With today's types, a change to
//! a shared type would go unnoticed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use reschema_files::Revision;
use reschema_files::paths::{absolute, folder_of};
use reschema_files::storage::{ListedFile, Storage};
use reschema_files::tree::{FileId, FileSchema, Linked, Source, Tree, TreeFile};

use crate::candidates::Candidates;
use crate::check::Check;
use crate::error::Error;
use crate::subjects::SubjectMap;

pub(super) struct Generation {
    pub tree: Rc<Tree>,
    /// The files under the paths that were given. `schemas` may also come from files that have moved since.
    pub files: Vec<TreeFile>,
    pub schemas: Vec<FileSchema>,
    /// How reports name each file.
    pub labels: HashMap<FileId, String>,
    /// The `--subjects` file as it was in this generation. Only git can tell.
    pub map: Option<SubjectMap>,
}

impl Check<'_> {
    pub(super) fn read_revision(&self, name: &str) -> Result<Generation, Error> {
        let revision = Revision::open(name, self.new)?;
        for path in self.new.iter().chain(self.references) {
            revision.require(path)?;
        }
        let storage = Storage::Git(&revision);
        let mut tree = Tree::new(self.references, self.limits);
        tree.add_references(storage, self.references)?;
        // A file that is gone from anywhere in the repository may have been moved here.
        let vanished: Vec<_> = revision.schema_files().filter(|file| !file.exists()).map(PathBuf::as_path).collect();
        let mut listed = storage.list(self.new, &self.baseline.paths())?.files;
        let mut paths_today = HashMap::new();
        for folder in self.new.iter().filter(|path| path.is_dir() && !storage.is_folder(path)) {
            for file in files_before_renaming(folder, &vanished) {
                paths_today.insert(file.path.clone(), folder.join(&file.relative));
                listed.push(file);
            }
        }
        let mut files = TreeFile::list(tree.add_layer(storage, listed.iter().map(|file| &*file.path))?, listed);
        let mut labels: HashMap<_, _> =
            files.iter().map(|file| (file.id, format!("{name}:{}", file.relative.display()))).collect();
        let mut ids: Vec<_> = files.iter().map(|file| file.id).collect();
        let mut linked = tree.link(&ids);

        if linked.lacks_types() || !vanished.is_empty() {
            let paths: Vec<_> = files.iter().map(|file| &*file.path).collect();
            tree.add_siblings(storage, &paths, &[])?;
            for (file, id) in vanished.iter().zip(tree.add_layer(storage, vanished.iter().copied())?) {
                if let Some(id) = id.filter(|id| !labels.contains_key(id)) {
                    labels.insert(id, format!("{name}:{}", revision.path_in_repository(file).display()));
                    ids.push(id);
                }
            }
            tree.add_siblings(storage, &vanished, &[])?;
            linked = tree.link(&ids);
        }
        if linked.lacks_types() {
            // A definition from the revision wins over today's, unless today's lies outside the repository.
            let (inside, outside): (Vec<_>, Vec<_>) =
                self.references.iter().cloned().partition(|reference| revision.covers(reference));
            tree.add_references(Storage::Disk, &outside)?;
            tree.add_layer(storage, revision.schema_files().map(PathBuf::as_path))?;
            tree.add_references(Storage::Disk, &inside)?;
            linked = tree.link(&ids);
            warn_of_todays_types(&format!("git:{name}"), &tree, &linked, |file| tree.source(file) == Source::Disk);
        }
        for file in &mut files {
            file.path = paths_today.remove(&file.path).unwrap_or(file.path.clone());
        }
        let map = self.subjects.map.as_ref().map(|map| map.in_revision(&revision, self.limits)).transpose()?.flatten();
        Ok(Generation { map, ..self.generation(tree, files, linked, labels) })
    }

    pub(super) fn read_old_folder(&self, folder: &Path, new: &Candidates) -> Result<Generation, Error> {
        let mut tree = Tree::new(self.references, self.limits);
        let listed = Storage::Disk.list(&[folder.to_owned()], self.new)?.files;
        let files = TreeFile::list(tree.add_layer(Storage::Disk, listed.iter().map(|file| &*file.path))?, listed);
        self.link_old_files(tree, files, &[folder], new)
    }

    /// Files that were given one by one are read together, as they may use each other's types. Each file
    /// is a generation of its own.
    pub(super) fn read_old_files(&self, new: &Candidates) -> Result<HashMap<PathBuf, Generation>, Error> {
        let mut paths = self.baseline.paths();
        paths.retain(|path| !path.is_dir());
        let mut tree = Tree::new(self.references, self.limits);
        let listed = Storage::Disk.list(&paths, &[])?.files;
        let files = TreeFile::list(tree.add_files(Storage::Disk, listed.iter().map(|file| &*file.path))?, listed);
        let paths: Vec<_> = paths.iter().map(PathBuf::as_path).collect();
        if files.iter().any(|file| tree.needs_other_files(file.id)) {
            // A folder without new files is an older checkout, and so has the types of that time.
            let new_folders: HashSet<_> = new.files.iter().map(|file| absolute(&folder_of(&file.path))).collect();
            let mut apart = paths.clone();
            apart.retain(|path| !new_folders.contains(&absolute(&folder_of(path))));
            tree.add_siblings(Storage::Disk, &apart, &[])?;
        }
        let Generation { tree, files, schemas, mut labels, .. } = self.link_old_files(tree, files, &paths, new)?;
        let mut schemas_of = HashMap::<_, Vec<_>>::new();
        for schema in schemas {
            schemas_of.entry(schema.file).or_default().push(schema);
        }
        let mut generations = HashMap::new();
        for file in files {
            let path = absolute(&file.path);
            let schemas = schemas_of.remove(&file.id).unwrap_or_default();
            let labels = labels.remove_entry(&file.id).into_iter().collect();
            generations.insert(path, Generation { tree: tree.clone(), files: vec![file], schemas, labels, map: None });
        }
        Ok(generations)
    }

    /// `given` are the paths of `--against` that `files` come from.
    fn link_old_files(
        &self,
        mut tree: Tree,
        files: Vec<TreeFile>,
        given: &[&Path],
        new: &Candidates,
    ) -> Result<Generation, Error> {
        let labels: HashMap<_, _> = files.iter().map(|file| (file.id, file.path.display().to_string())).collect();
        let ids: Vec<_> = files.iter().map(|file| file.id).collect();
        let mut todays = HashSet::new();
        if ids.iter().any(|id| tree.needs_other_files(*id)) {
            let old_references: BTreeSet<_> = given.iter().flat_map(|path| self.old_references(path)).collect();
            let old_references = Storage::Disk.list(&Vec::from_iter(old_references), &[])?.files;
            tree.add_layer(Storage::Disk, old_references.iter().map(|file| &*file.path))?;
            todays.extend(tree.add_references(Storage::Disk, self.references)?);
            let single_files: Vec<_> = given.iter().copied().filter(|path| !path.is_dir()).collect();
            let new_files: Vec<_> = new.files.iter().map(|file| file.path.clone()).collect();
            tree.add_siblings(Storage::Disk, &single_files, &new_files)?;
        }
        let linked = tree.link(&ids);
        let is_todays =
            |file| (todays.contains(&file) || new.tree.has_read(tree.path(file))) && !labels.contains_key(&file);
        warn_of_todays_types("--against", &tree, &linked, is_todays);
        Ok(self.generation(tree, files, linked, labels))
    }

    /// The earlier versions of the `--ref` paths, if `old` is in an older checkout. Each has the same path relative to
    /// `old` as the `--ref` has relative to the new schemas.
    fn old_references(&self, old: &Path) -> Vec<PathBuf> {
        let folder = |path: &Path| absolute(&if path.is_dir() { path.to_owned() } else { folder_of(path) });
        let new = folder(&self.new[0]);
        let old = folder(old);
        let counterpart = |reference: &PathBuf| {
            let reference = absolute(reference);
            let mut above = new.ancestors().zip(old.ancestors());
            let path = above.find_map(|(new, old)| Some(old.join(reference.strip_prefix(new).ok()?)))?;
            (path != reference && path.exists()).then_some(path)
        };
        self.references.iter().filter_map(counterpart).collect()
    }

    fn generation(
        &self,
        tree: Tree,
        files: Vec<TreeFile>,
        linked: Linked,
        labels: HashMap<FileId, String>,
    ) -> Generation {
        for guess in &linked.guesses {
            tracing::warn!("among the earlier versions, {guess}");
        }
        Generation { schemas: self.subjects.select(&tree, linked.schemas), tree: tree.into(), files, labels, map: None }
    }
}

/// The files of the folder that `folder` was renamed from, which is taken to be the one that had most of its files.
fn files_before_renaming(folder: &Path, vanished: &[&Path]) -> Vec<ListedFile> {
    let mut counts = BTreeMap::<_, usize>::new();
    for file in vanished {
        for above in file.ancestors().skip(1) {
            if file.strip_prefix(above).is_ok_and(|relative| folder.join(relative).exists()) {
                *counts.entry(above).or_default() += 1;
            }
        }
    }
    let Some((former, _)) = counts.into_iter().max_by_key(|(_, count)| *count) else { return Vec::new() };
    let inside =
        |file: &&Path| Some(ListedFile { path: file.into(), relative: file.strip_prefix(former).ok()?.into() });
    vanished.iter().filter_map(inside).collect()
}

fn warn_of_todays_types(generation: &str, tree: &Tree, linked: &Linked, is_todays: impl Fn(FileId) -> bool) {
    let used: BTreeSet<_> =
        linked.schemas.iter().flat_map(|schema| &schema.origins).map(|origin| origin.file).collect();
    let mut todays = used.into_iter().filter(|file| is_todays(*file));
    if let Some(first) = todays.next() {
        let others = match todays.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        tracing::warn!(
            "{generation} has no earlier version of {}{others}. The earlier schemas are read with the current \
             definitions, so a change to those types cannot be seen",
            tree.path(first).display()
        );
    }
}
