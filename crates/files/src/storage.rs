//! Where schema files are read: on the disk, or in a git revision.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use reschema_schema_model::limits::Limits;
use walkdir::WalkDir;

use crate::error::Error;
use crate::format::Format;
use crate::git::Revision;
use crate::paths::{absolute, folder_of};
use crate::text_file;

/// The file that marks a folder as written by `registry pull`.
pub const PULLED_FOLDER_MARK: &str = "reschema-registry.json";

#[derive(Clone, Copy)]
pub enum Storage<'a> {
    Disk,
    Git(&'a Revision),
}

/// The schema files that were found under some paths, and what was skipped there.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<ListedFile>,
    pub passed_over: Vec<SkippedPath>,
}

#[derive(Clone)]
pub struct ListedFile {
    pub path: PathBuf,
    /// Its path below the folder that was listed. For a file that was given itself, its name.
    pub relative: PathBuf,
}

#[derive(Clone, Debug)]
pub struct SkippedPath {
    pub path: PathBuf,
    pub reason: SkipReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    HiddenFolder,
    PulledFolder,
    /// A symbolic link that leads nowhere, or back to one of its own parent folders.
    BrokenLink,
    /// An IDL or protocol file that declares no type.
    NoTypes,
    OtherFormat,
}

impl Storage<'_> {
    /// Lists each file in `paths`, whatever its extension, and the schema files in and below each folder in `paths`.
    /// Anything under `excluded` is left out, unless `paths` names it directly.
    pub fn list(self, paths: &[PathBuf], excluded: &[PathBuf]) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let excluded = excluded.iter().map(|path| absolute(path)).collect();
        for path in paths {
            if self.is_folder(path) {
                FolderLister { root: path, excluded: &excluded, listing: &mut listing }.run(self)?;
            } else {
                let relative = path.file_name().unwrap_or_default().into();
                listing.files.push(ListedFile { path: path.clone(), relative });
            }
        }
        let mut seen = HashSet::new();
        listing.files.retain(|file| seen.insert(absolute(&file.path)));
        listing.passed_over.retain(|skipped| seen.insert(absolute(&skipped.path)));
        Ok(listing)
    }

    /// The schema files in the folders of `files`, and not below them.
    pub fn beside<'p>(self, files: impl IntoIterator<Item = &'p Path>) -> Vec<PathBuf> {
        let folders: BTreeSet<_> = files.into_iter().map(folder_of).collect();
        let is_schema = |file: &PathBuf| Format::of(file).is_some();
        let mut beside = Vec::new();
        for folder in folders {
            match self {
                Self::Disk => {
                    let is_readable = |path: &PathBuf| path.is_file() && std::fs::File::open(path).is_ok();
                    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
                    beside.extend(entries.map(|entry| entry.path()).filter(is_schema).filter(is_readable));
                }
                Self::Git(revision) => {
                    let direct = revision.files_below(&folder).filter(|relative| relative.components().count() == 1);
                    beside.extend(direct.map(|name| folder.join(name)).filter(is_schema));
                }
            }
        }
        beside.sort();
        beside
    }

    pub(crate) fn has_file(self, path: &Path) -> bool {
        match self {
            Self::Disk => path.is_file(),
            Self::Git(revision) => revision.has_file(path),
        }
    }

    /// Returns `None` for a file that a git revision lacks. A file that is missing on the disk is an error.
    pub(crate) fn read(self, path: &Path, limits: &Limits) -> Result<Option<Vec<u8>>, Error> {
        match self {
            Self::Disk => text_file::read_bytes(path, limits).map(Some),
            Self::Git(revision) => revision.read(path, limits),
        }
    }

    pub fn is_folder(self, path: &Path) -> bool {
        match self {
            Self::Disk => path.is_dir(),
            Self::Git(revision) => !revision.has_file(path) && revision.files_below(path).next().is_some(),
        }
    }
}

/// Adds the contents of one folder to a listing.
struct FolderLister<'a> {
    root: &'a Path,
    excluded: &'a HashSet<PathBuf>,
    listing: &'a mut Listing,
}

impl FolderLister<'_> {
    fn run(&mut self, storage: Storage<'_>) -> Result<(), Error> {
        let Storage::Git(revision) = storage else { return self.on_disk() };
        for relative in revision.files_below(self.root) {
            let mut folders = relative.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
            let path = self.root.join(relative);
            let is_read = |folder: &Path| reason_to_skip(storage, folder).is_none() && !self.is_excluded(folder);
            if folders.all(|folder| is_read(&self.root.join(folder))) && !self.is_excluded(&path) {
                self.add_file(path);
            }
        }
        Ok(())
    }

    fn on_disk(&mut self) -> Result<(), Error> {
        let mut entries = WalkDir::new(self.root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    self.add_error(error)?;
                    continue;
                }
            };
            let is_excluded = self.is_excluded(entry.path());
            if !entry.file_type().is_dir() {
                if !entry.file_type().is_file() {
                    // Reading a pipe would wait for ever.
                    let reason = SkipReason::OtherFormat;
                    self.listing.passed_over.push(SkippedPath { path: entry.into_path(), reason });
                } else if !is_excluded {
                    self.add_file(entry.into_path());
                }
            } else if is_excluded || entry.file_name() == ".git" {
                entries.skip_current_dir();
            } else if let Some(reason) = reason_to_skip(Storage::Disk, entry.path()) {
                entries.skip_current_dir();
                self.listing.passed_over.push(SkippedPath { path: entry.into_path(), reason });
            }
        }
        Ok(())
    }

    fn is_excluded(&self, path: &Path) -> bool {
        self.excluded.contains(&absolute(path))
    }

    fn add_file(&mut self, path: PathBuf) {
        if Format::of(&path).is_none() {
            return self.listing.passed_over.push(SkippedPath { path, reason: SkipReason::OtherFormat });
        }
        let relative = path.strip_prefix(self.root).unwrap_or(&path).to_owned();
        self.listing.files.push(ListedFile { path, relative });
    }

    /// Skips a broken link, unless it has a schema's extension: that is an error, as a schema would go unchecked.
    /// A hidden link is skipped even then, because editors use such links as locks.
    fn add_error(&mut self, error: walkdir::Error) -> Result<(), Error> {
        let path = error.path().unwrap_or(self.root).to_owned();
        match error.into_io_error() {
            Some(error) if error.kind() != ErrorKind::NotFound || Format::of(&path).is_some() && !is_hidden(&path) => {
                Err(Error::io("read", &path, error))
            }
            _ => {
                self.listing.passed_over.push(SkippedPath { path, reason: SkipReason::BrokenLink });
                Ok(())
            }
        }
    }
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn reason_to_skip(storage: Storage<'_>, folder: &Path) -> Option<SkipReason> {
    if is_hidden(folder) {
        return Some(SkipReason::HiddenFolder);
    }
    storage.has_file(&folder.join(PULLED_FOLDER_MARK)).then_some(SkipReason::PulledFolder)
}
