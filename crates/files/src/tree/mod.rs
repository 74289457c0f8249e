//! A *tree* is a set of schema files that may use each other's types.
//!
//! Files are added in *layers*. A type that a file uses and does not define is looked up in the file's imports, and
//! then in one layer after the other. Within a layer, a definition at the top of a file wins over one that is nested
//! in another type. If several remain, the one in the nearest folder wins.

mod find;
mod link;
mod roles;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use reschema_schema_model::graph::{Fragment, Kind, TypeId};
use reschema_schema_model::limits::Limits;
use reschema_schema_model::{Name, Schema};

use self::find::DefinitionFinder;
pub use self::find::DefinitionGuess;
pub use self::roles::Role;
use crate::error::{Error, SchemaError};
use crate::format::Format;
use crate::idl::{self, Import};
use crate::paths::{absolute, folder_of, without_dots};
use crate::storage::{ListedFile, Storage};
use crate::text_file;

pub struct Tree {
    limits: Limits,
    /// The folders in which an import is looked up last. They play the role of Java's class path.
    import_folders: Vec<PathBuf>,
    files: Vec<ParsedFile>,
    ids: HashMap<FileKey, FileId>,
    layers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(usize);

/// A listed file that has been read.
pub struct TreeFile {
    pub id: FileId,
    pub path: PathBuf,
    /// The same as [`ListedFile::relative`].
    pub relative: PathBuf,
}

impl TreeFile {
    /// Pairs each listed file with its id. A file without an id is missing from a git revision, and is left out.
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
    /// The schema's full name, which is known even if a type that the schema uses is missing.
    pub name: Option<Name>,
    /// The line on which its declaration begins.
    pub line: u32,
    pub parsed: Result<Schema, SchemaError>,
    /// Where each definition of the schema's graph comes from. If the schema is a named type, it comes first.
    pub origins: Vec<Origin>,
}

/// The schemas that [`Tree::link`] has built, and the guesses that it had to make.
#[derive(Default)]
pub struct Linked {
    pub schemas: Vec<FileSchema>,
    pub guesses: Vec<DefinitionGuess>,
}

#[derive(PartialEq, Eq, Hash)]
struct FileKey {
    is_on_disk: bool,
    absolute: PathBuf,
    format: Format,
}

struct ParsedFile {
    /// The path as the user would write it, for messages.
    path: PathBuf,
    absolute: PathBuf,
    source: Source,
    /// `None` if the file is only imported, or comes from a registry.
    layer: Option<usize>,
    content: Result<Fragment, SchemaError>,
    imports: Vec<ResolvedImport>,
}

struct ResolvedImport {
    import: Import,
    /// `None` if the imported file was not found.
    file: Option<FileId>,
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

    /// Like [`add_layer`](Self::add_layer), but these files rank last, unless a later layer adds them again.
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

    /// Adds a schema from a registry that defines the type `name`. It ranks after all layers.
    pub fn add_registered(&mut self, schema: &Schema, name: &Name) {
        let mut graph = schema.graph().clone();
        if let Some(index) = graph.definitions.iter().position(|definition| definition.name == *name) {
            graph.root = Kind::Named(TypeId(index)).into();
        }
        self.files.push(ParsedFile {
            path: format!("the registry's {name}").into(),
            absolute: PathBuf::new(),
            source: Source::Registry,
            layer: None,
            content: Ok(Fragment { graph, undefined: HashMap::new(), declared: Vec::new(), has_root: true }),
            imports: Vec::new(),
        });
    }

    /// Builds the schemas of `files` in their order, with the types that they use from the layers added so far.
    pub fn link(&self, files: &[FileId]) -> Linked {
        let mut finder = DefinitionFinder::new(self);
        let schemas = files.iter().flat_map(|file| link::schemas_of(self, *file, &mut finder)).collect();
        Linked { schemas, guesses: finder.into_guesses() }
    }

    pub fn path(&self, file: FileId) -> &Path {
        &self.files[file.0].path
    }

    pub fn source(&self, file: FileId) -> Source {
        self.files[file.0].source
    }

    /// Whether this file has been read from the disk.
    pub fn has_read(&self, path: &Path) -> bool {
        let format = Format::of(path).unwrap_or(Format::Schema);
        self.ids.contains_key(&FileKey { is_on_disk: true, absolute: absolute(path), format })
    }

    /// Whether the file uses a type that it does not define.
    pub fn needs_other_files(&self, file: FileId) -> bool {
        self.files[file.0].content.as_ref().is_ok_and(|fragment| !fragment.undefined.is_empty())
    }

    /// Why the file could not be parsed. Unlike a missing type, this does not depend on the other files.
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
            Ok((fragment, imports)) => {
                (Ok(fragment), imports.into_iter().map(|import| ResolvedImport { import, file: None }).collect())
            }
            Err(error) => (Err(error), Vec::new()),
        };
        let id = FileId(self.files.len());
        let absolute = key.absolute.clone();
        self.files.push(ParsedFile { path: path.to_owned(), absolute, source, layer: None, content, imports });
        self.ids.insert(key, id);
        Ok(Some(id))
    }

    /// An import is relative to its file. Maven also finds one that is relative to the top of the tree, which is one
    /// of the folders above the file.
    fn read_imports(&mut self, storage: Storage<'_>, file: FileId) -> Result<(), Error> {
        let mut imports = std::mem::take(&mut self.files[file.0].imports);
        for ResolvedImport { import, file: found } in &mut imports {
            let ParsedFile { path, absolute, .. } = &self.files[file.0];
            let own_folder = folder_of(path);
            let folders = [&*own_folder].into_iter().chain(absolute.ancestors().skip(2));
            let folders = folders.chain(self.import_folders.iter().map(PathBuf::as_path));
            let path = folders
                .map(|folder| without_dots(&folder.join(&import.path)))
                .find(|candidate| storage.has_file(candidate));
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

    /// Where the schema is defined. `None` unless it is a named type and has been linked without an error.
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

/// If the text is a saved reply of a registry, returns the schema inside it. Any other text is returned as it is.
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
