//! The files of a git revision, under the paths that they would have on the disk.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use reschema_schema_model::limits::Limits;

use crate::error::Error;
use crate::format::Format;
use crate::paths::{absolute, folder_of, without_dots};
use crate::storage::PULLED_FOLDER_MARK;

const LINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";
/// How many links in a row are followed.
const MAX_LINKS: usize = 3;
const MAX_LINK_BYTES: usize = 4096;

/// The files of one revision. They are read with the `git` program, so that the user's configuration, work trees and
/// partial clones behave as they do in git itself.
pub struct Revision {
    name: String,
    repositories: Vec<Repository>,
    /// Every file of the revision, by its absolute path.
    files: BTreeMap<PathBuf, Blob>,
    /// The submodules that are not checked out, or whose clone lacks the commit that the revision names.
    missing_submodules: Vec<PathBuf>,
}

#[derive(Clone)]
struct Blob {
    /// An index into [`Revision::repositories`].
    repository: usize,
    object: String,
}

/// A repository or submodule, with a running `git cat-file` that serves all reads from it.
struct Repository {
    top: PathBuf,
    process: Child,
    pipes: RefCell<(ChildStdin, BufReader<ChildStdout>)>,
}

impl Revision {
    /// Lists the revision in the repositories that hold `paths`, with the commits that their submodules had then.
    pub fn open(name: &str, paths: &[PathBuf]) -> Result<Self, Error> {
        let mut revision = Self {
            name: name.to_owned(),
            repositories: Vec::new(),
            files: BTreeMap::new(),
            missing_submodules: Vec::new(),
        };
        let mut links = Vec::new();
        for path in paths {
            let folder = if path.is_dir() { path.clone() } else { folder_of(path) };
            if !revision.covers(&folder) {
                let listed = run_git(&folder, &["rev-parse", "--show-toplevel"])
                    .and_then(|top| revision.add(top.trim_end_matches('\n').as_ref(), name, &mut links));
                listed.map_err(|error| revision.error(&folder, &error))?;
            }
        }
        for _ in 0..MAX_LINKS {
            revision.follow(&links);
        }
        Ok(revision)
    }

    /// Fails if a submodule that holds `path`, or that lies in it, could not be read.
    pub fn require(&self, path: &Path) -> Result<(), Error> {
        let path = self.locate(path);
        let is_concerned = |submodule: &&PathBuf| submodule.starts_with(&path) || path.starts_with(submodule);
        let Some(submodule) = self.missing_submodules.iter().find(is_concerned) else { return Ok(()) };
        Err(Error::Submodule { revision: self.name.clone(), folder: submodule.clone() })
    }

    /// Whether the path lies in one of the repositories that were listed.
    pub fn covers(&self, path: &Path) -> bool {
        self.holds(&self.locate(path))
    }

    /// Every schema file of the revision, by its absolute path.
    pub fn schema_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().filter(|file| Format::of(file).is_some())
    }

    /// How reports name a file that was not listed under one of the given folders.
    pub fn path_in_repository<'p>(&self, file: &'p Path) -> &'p Path {
        self.repositories.iter().find_map(|repository| file.strip_prefix(&repository.top).ok()).unwrap_or(file)
    }

    pub(crate) fn has_file(&self, path: &Path) -> bool {
        self.files.contains_key(&self.locate(path))
    }

    /// Lists the files in `folder` and below it, with paths that are relative to `folder`.
    pub(crate) fn files_below(&self, folder: &Path) -> impl Iterator<Item = &Path> {
        let folder = self.locate(folder);
        let from_there = self.files.range((Bound::Excluded(folder.clone()), Bound::Unbounded));
        from_there.map_while(move |(file, _)| file.strip_prefix(&folder).ok())
    }

    /// Returns `None` if the revision lacks the file. A file that is too long is cut off one byte past the limit.
    pub fn read(&self, path: &Path, limits: &Limits) -> Result<Option<Vec<u8>>, Error> {
        let Some(Blob { repository, object }) = self.files.get(&self.locate(path)) else { return Ok(None) };
        let bytes = self.repositories[*repository].read(object, limits.schema_bytes.value + 1);
        bytes.map(Some).map_err(|error| self.error(path, &error))
    }

    fn add(&mut self, top: &Path, commit: &str, links: &mut Vec<SymbolicLink>) -> io::Result<()> {
        let listing = run_git(top, &["ls-tree", "-r", "-z", "--full-tree", "--end-of-options", commit])?;
        let repository = self.repositories.len();
        self.repositories.push(Repository::start(top)?);
        for (about, name) in listing.split('\0').filter_map(|entry| entry.split_once('\t')) {
            let [mode, _, object] = about.split(' ').collect::<Vec<_>>()[..] else { continue };
            let path = top.join(name);
            if mode == LINK_MODE {
                let target = self.repositories[repository].read(object, MAX_LINK_BYTES)?;
                let target = without_dots(&folder_of(&path).join(&*String::from_utf8_lossy(&target)));
                links.push(SymbolicLink { path, target });
            } else if mode != SUBMODULE_MODE {
                self.files.insert(path, Blob { repository, object: object.to_owned() });
            } else if !path.join(".git").exists() || self.add(&path, object, links).is_err() {
                self.missing_submodules.push(path);
            }
        }
        Ok(())
    }

    /// Adds the files at each symbolic link's target under the link's own path. A link to one of its own parent
    /// folders is skipped, as it is on the disk.
    fn follow(&mut self, links: &[SymbolicLink]) {
        let mut found = Vec::new();
        for SymbolicLink { path, target } in links.iter().filter(|link| !link.path.starts_with(&link.target)) {
            if let Some(blob) = self.files.get(target) {
                found.push((path.clone(), blob.clone()));
            }
            for (file, blob) in self.files.range((Bound::Excluded(target.clone()), Bound::Unbounded)) {
                let Ok(relative) = file.strip_prefix(target) else { break };
                if Format::of(file).is_some() || file.ends_with(PULLED_FOLDER_MARK) {
                    found.push((path.join(relative), blob.clone()));
                }
            }
        }
        self.files.extend(found);
    }

    /// Returns the key of `path` in [`Self::files`]. Only symbolic links that lead into a repository are resolved on
    /// the disk. Those inside it count as they were in the revision.
    fn locate(&self, path: &Path) -> PathBuf {
        let path = absolute(path);
        if self.holds(&path) {
            return path;
        }
        let resolve = |above: &Path| {
            let real = above.canonicalize().ok().filter(|real| self.holds(real))?;
            Some(real.join(path.strip_prefix(above).ok()?))
        };
        Vec::from_iter(path.ancestors()).into_iter().rev().find_map(resolve).unwrap_or(path.clone())
    }

    fn holds(&self, path: &Path) -> bool {
        self.repositories.iter().any(|repository| path.starts_with(&repository.top))
    }

    fn error(&self, path: &Path, error: &io::Error) -> Error {
        let reason = error.to_string().trim().trim_end_matches('.').to_owned();
        Error::Git { revision: self.name.clone(), path: path.to_owned(), reason }
    }
}

struct SymbolicLink {
    path: PathBuf,
    target: PathBuf,
}

impl Repository {
    fn start(top: &Path) -> io::Result<Self> {
        let mut command = git(top, &["cat-file", "--batch=%(objectsize)"]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, replies) = process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { top: top.to_owned(), process, pipes: RefCell::new((requests, BufReader::new(replies))) })
    }

    fn read(&self, object: &str, max_bytes: usize) -> io::Result<Vec<u8>> {
        let (requests, replies) = &mut *self.pipes.borrow_mut();
        requests.write_all(format!("{object}\n").as_bytes())?;
        let mut header = String::new();
        replies.read_line(&mut header)?;
        let size: u64 =
            header.trim().parse().map_err(|_| io::Error::other("the repository lacks the file's content"))?;
        let mut bytes = Vec::new();
        replies.take(size.min(max_bytes as u64)).read_to_end(&mut bytes)?;
        // A line break follows each object.
        let rest = size + 1 - bytes.len() as u64;
        if io::copy(&mut replies.take(rest), &mut io::sink())? < rest {
            return Err(io::Error::other("git exited before it had sent the whole file"));
        }
        Ok(bytes)
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

fn run_git(folder: &Path, arguments: &[&str]) -> io::Result<String> {
    let output = git(folder, arguments).output();
    let output = output.map_err(|error| io::Error::other(format!("git could not be run: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn git(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    // Git sets these variables when it runs a hook. They would make it treat `folder` as the top of the repository.
    if absolute(folder).ancestors().any(|above| above.join(".git").exists()) {
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    }
    command.args(arguments).current_dir(folder);
    command
}
