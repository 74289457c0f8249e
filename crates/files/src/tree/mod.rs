//! A *tree* is a set of schema files that may use each other's types.
//!
//! Files are added in *layers*. A type that a file uses and does not define is sought in what the file imports, and
//! then in one layer after the other. Within a layer, a definition at the top of a file counts before one inside
//! another type, and then the nearest folder counts.

mod find;
mod link;
mod roles;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use reschema_schema_model::graph::{Fragment, Kind, TypeId};
use reschema_schema_model::limits::Limits;
use reschema_schema_model::{Name, Schema};

use self::find::Finder;
pub use self::find::Guess;
pub use self::roles::Role;
use crate::error::{Error, SchemaError};
use crate::format::Format;
use crate::idl::{self, Import};
use crate::paths::{absolute, folder_of, without_dots};
use crate::storage::{ListedFile, Storage};
use crate::text_file;

pub struct Tree {
    limits: Limits,
    /// Where an import is sought last, as Java seeks it on the class path.
    import_folders: Vec<PathBuf>,
    files: Vec<File>,
    ids: HashMap<FileKey, FileId>,
    layers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(usize);

/// A listed file that has been read.
pub struct TreeFile {
    pub id: FileId,
    pub path: PathBuf,
    /// As in [`ListedFile`].
    pub relative: PathBuf,
}

impl TreeFile {
    /// Leaves out the files that have no id, as a revision lacks them.
    pub fn list(ids: impl IntoIterator<Item = Option<FileId>>, files: Vec<ListedFile>) -> Vec<Self> {
        let with_id = |(id, ListedFile { path, relative }): (Option<FileId>, _)| Some(Self { id: id?, path, relative });
        ids.into_iter().zip(files).filter_map(with_id).collect()
    }
}

/// Where a named type is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub file: FileId,
    id: TypeId,
}

/// One schema of a file. An `.avsc` file has one, and IDL has one for each type that it declares.
#[derive(Clone)]
pub struct FileSchema {
    pub file: FileId,
    pub role: Role,
    /// It is known even if a type that the schema uses is missing.
    pub name: Option<Name>,
    /// Where its declaration begins.
    pub line: u32,
    pub parsed: Result<Schema, SchemaError>,
    /// One for each definition of the schema's graph. That of a named schema comes first.
    pub origins: Vec<Origin>,
}

/// The schemas of some files.
#[derive(Default)]
pub struct Linked {
    pub schemas: Vec<FileSchema>,
    pub guesses: Vec<Guess>,
}

#[derive(PartialEq, Eq, Hash)]
struct FileKey {
    is_on_disk: bool,
    absolute: PathBuf,
    format: Format,
}

struct File {
    /// As the user would write it.
    path: PathBuf,
    absolute: PathBuf,
    source: Source,
    /// `None` if it is only imported, or comes from a registry.
    layer: Option<usize>,
    content: Result<Fragment, SchemaError>,
    /// Each with its file, if that was found.
    imports: Vec<(Import, Option<FileId>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Disk,
    Git,
    Registry,
}

impl Tree {
    pub fn new(import_folders: &[PathBuf], limits: &Limits) -> Self {
        let import_folders = import_folders.to_vec();
        Self { limits: *limits, import_folders, files: Vec::new(), ids: HashMap::new(), layers: 0 }
    }

    /// Reads files as the next layer, with all that they import. A file that a revision lacks gets no id.
    pub fn add_layer<'p>(
        &mut self,
        storage: Storage<'_>,
        paths: impl IntoIterator<Item = &'p Path>,
    ) -> Result<Vec<Option<FileId>>, Error> {
        let ids = self.add_files(storage, paths)?;
        for id in ids.iter().flatten() {
            self.files[id.0].layer.get_or_insert(self.layers);
        }
        self.layers += 1;
        Ok(ids)
    }

    /// Like [`add_layer`](Self::add_layer), but their types count last, unless a later layer has the same files.
    pub fn add_files<'p>(
        &mut self,
        storage: Storage<'_>,
        paths: impl IntoIterator<Item = &'p Path>,
    ) -> Result<Vec<Option<FileId>>, Error> {
        let mut unresolved = self.files.len();
        let mut ids = Vec::new();
        for path in paths {
            ids.push(self.read(storage, path, Format::of(path).unwrap_or(Format::Schema))?);
        }
        while unresolved < self.files.len() {
            self.read_imports(storage, FileId(unresolved))?;
            unresolved += 1;
        }
        Ok(ids)
    }

    /// Adds, behind all layers, a schema of a registry that defines the type `name`.
    pub fn add_registered(&mut self, schema: &Schema, name: &Name) {
        let mut graph = schema.graph().clone();
        if let Some(index) = graph.definitions.iter().position(|definition| definition.name == *name) {
            graph.root = Kind::Named(TypeId(index)).into();
        }
        self.files.push(File {
            path: format!("the registry's {name}").into(),
            absolute: PathBuf::new(),
            source: Source::Registry,
            layer: None,
            content: Ok(Fragment { graph, undefined: HashMap::new(), declared: Vec::new(), has_root: true }),
            imports: Vec::new(),
        });
    }

    /// The schemas of `files` in their order, each with the types that it uses from the layers so far.
    pub fn link(&self, files: &[FileId]) -> Linked {
        let mut finder = Finder::new(self);
        let schemas = files.iter().flat_map(|file| link::schemas_of(self, *file, &mut finder)).collect();
        Linked { schemas, guesses: finder.into_guesses() }
    }

    pub fn path(&self, file: FileId) -> &Path {
        &self.files[file.0].path
    }

    pub fn source(&self, file: FileId) -> Source {
        self.files[file.0].source
    }

    /// Whether it has this file of the disk.
    pub fn has_read(&self, path: &Path) -> bool {
        let format = Format::of(path).unwrap_or(Format::Schema);
        self.ids.contains_key(&FileKey { is_on_disk: true, absolute: absolute(path), format })
    }

    /// Whether the file uses a type that it does not define.
    pub fn needs_other_files(&self, file: FileId) -> bool {
        self.files[file.0].content.as_ref().is_ok_and(|fragment| !fragment.undefined.is_empty())
    }

    /// Why the file is no schema, whatever the other files hold.
    pub fn syntax_error(&self, file: FileId) -> Option<&SchemaError> {
        self.files[file.0].content.as_ref().err()
    }

    fn read(&mut self, storage: Storage<'_>, path: &Path, format: Format) -> Result<Option<FileId>, Error> {
        let source = if matches!(storage, Storage::Disk) { Source::Disk } else { Source::Git };
        let key = FileKey { is_on_disk: source == Source::Disk, absolute: absolute(path), format };
        if let Some(id) = self.ids.get(&key) {
            return Ok(Some(*id));
        }
        let Some(bytes) = storage.read(path, &self.limits)? else { return Ok(None) };
        let (content, imports) = match parse(&bytes, format, &self.limits) {
            Ok((fragment, imports)) => (Ok(fragment), imports.into_iter().map(|import| (import, None)).collect()),
            Err(error) => (Err(error), Vec::new()),
        };
        let id = FileId(self.files.len());
        let absolute = key.absolute.clone();
        self.files.push(File { path: path.to_owned(), absolute, source, layer: None, content, imports });
        self.ids.insert(key, id);
        Ok(Some(id))
    }

    /// An import is relative to its file. Maven also finds one that is relative to the top of the tree, which is one
    /// of the folders above the file.
    fn read_imports(&mut self, storage: Storage<'_>, file: FileId) -> Result<(), Error> {
        let mut imports = std::mem::take(&mut self.files[file.0].imports);
        for (import, found) in &mut imports {
            let File { path, absolute, .. } = &self.files[file.0];
            let own_folder = folder_of(path);
            let folders = [&*own_folder].into_iter().chain(absolute.ancestors().skip(2));
            let folders = folders.chain(self.import_folders.iter().map(PathBuf::as_path));
            let path = folders.map(|folder| without_dots(&folder.join(&import.path))).find(|it| storage.has_file(it));
            if let Some(path) = path {
                *found = self.read(storage, &path, import.format)?;
            }
        }
        self.files[file.0].imports = imports;
        Ok(())
    }
}

impl Linked {
    /// Whether a schema uses a type that no layer defines.
    pub fn lacks_types(&self) -> bool {
        self.schemas.iter().any(|schema| schema.missing_type().is_some())
    }
}

impl FileSchema {
    pub fn missing_type(&self) -> Option<&Name> {
        self.parsed.as_ref().err()?.undefined.as_ref()
    }

    /// Whether not even the names of the file's types are known.
    pub fn is_whole_file_unreadable(&self) -> bool {
        self.name.is_none() && self.parsed.is_err()
    }

    /// `None` unless it is a named type, and could be read.
    pub fn origin(&self) -> Option<Origin> {
        self.name.as_ref().and(self.origins.first().copied())
    }
}

fn parse(bytes: &[u8], format: Format, limits: &Limits) -> Result<(Fragment, Vec<Import>), SchemaError> {
    let text = text_file::decode(bytes, limits).map_err(|why| SchemaError::new(&format!("the file {why}")))?;
    let fragment = match format {
        Format::Idl => return idl::parse(&text, limits),
        Format::Protocol => Fragment::of_protocol(&text, limits)?,
        Format::Schema => Fragment::of_schema(&unwrap_reply(text), limits)?,
    };
    Ok((fragment, Vec::new()))
}

/// The schema inside a registry's reply. Any other text is returned as it is.
pub fn unwrap_reply(text: String) -> String {
    if text.contains("\"schema\"")
        && let Ok(reply) = serde_json::from_str::<serde_json::Value>(&text)
        && reply.get("type").is_none()
        && let Some(schema) = reply["schema"].as_str()
    {
        return schema.to_owned();
    }
    text
}
