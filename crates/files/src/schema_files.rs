//! The schema files that a user names, with the files that they refer to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use reschema_schema_model::Schema;
use reschema_schema_model::limits::Limits;

use crate::error::{Error, SchemaError};
use crate::format::Format;
use crate::paths::absolute;
use crate::storage::Storage;
use crate::tree::{FileId, Linked, Role, Tree};

/// Files on the disk, and their schemas.
pub struct SchemaFiles {
    pub tree: Tree,
    /// The id of each file that was given, in the same order.
    pub ids: Vec<FileId>,
    pub linked: Linked,
}

impl SchemaFiles {
    /// Reads and links `files`. A type is looked up in `references`, then in `files`, and then in the other schema
    /// files of their folders, except for those in `excluded`.
    pub fn read(files: &[&Path], references: &[PathBuf], excluded: &[PathBuf], limits: &Limits) -> Result<Self, Error> {
        let mut tree = Tree::new(references, limits);
        let referred = tree.add_references(Storage::Disk, references)?;
        let ids: Vec<_> = tree.add_layer(Storage::Disk, files.iter().copied())?.into_iter().flatten().collect();
        let given: HashSet<_> = ids.iter().collect();
        for file in referred.into_iter().filter(|file| !given.contains(file)) {
            if let Some(error) = tree.syntax_error(file) {
                return Err(Error::Reference { path: tree.path(file).to_owned(), source: error.clone() });
            }
        }
        let mut linked = tree.link(&ids);
        if linked.lacks_types() {
            tree.add_siblings(Storage::Disk, files, excluded)?;
            linked = tree.link(&ids);
        }
        Ok(Self { tree, ids, linked })
    }
}

impl Tree {
    /// Adds each file or folder as a layer of its own.
    pub fn add_references(&mut self, storage: Storage<'_>, references: &[PathBuf]) -> Result<Vec<FileId>, Error> {
        let mut ids = Vec::new();
        for reference in references {
            let listing = storage.list(std::slice::from_ref(reference), &[])?;
            ids.extend(self.add_layer(storage, listing.files.iter().map(|file| &*file.path))?.into_iter().flatten());
        }
        Ok(ids)
    }

    /// Adds the schema files beside `files` as a layer.
    pub fn add_siblings(&mut self, storage: Storage<'_>, files: &[&Path], excluded: &[PathBuf]) -> Result<(), Error> {
        let excluded: HashSet<_> = excluded.iter().map(|path| absolute(path)).collect();
        let mut siblings = storage.beside(files.iter().copied());
        siblings.retain(|file| !excluded.contains(&absolute(file)));
        self.add_layer(storage, siblings.iter().map(PathBuf::as_path)).map(drop)
    }
}

/// Reads the main schema of a file. A path such as `orders.avdl#com.shop.Order` selects one type of an IDL or
/// protocol file. The outer error means that a file could not be used, and the inner one that the schema is invalid.
pub fn read_schema(path: &Path, references: &[PathBuf], limits: &Limits) -> Result<Result<Schema, SchemaError>, Error> {
    let (file, wanted) = split_type_name(path);
    let Linked { schemas, guesses } = SchemaFiles::read(&[file], references, &[], limits)?.linked;
    for guess in guesses {
        tracing::warn!("{guess}");
    }
    let chosen = schemas.iter().find(|schema| match (wanted, &schema.name) {
        (Some(wanted), Some(name)) => name.as_str() == wanted,
        (Some(_), None) => schema.parsed.is_err(),
        (None, _) => schema.role == Role::Main,
    });
    if let Some(schema) = chosen {
        return Ok(schema.parsed.clone());
    }
    let names: Vec<_> = schemas.iter().filter_map(|schema| Some(schema.name.as_ref()?.as_str())).take(20).collect();
    let Some(first) = names.first() else { return Ok(Err(SchemaError::new("the file declares no type"))) };
    let what = wanted.map_or("no main schema".to_owned(), |name| format!("no type `{name}`"));
    let choices = names.join(", ");
    let message = format!("the file has {what}. Choose one of {choices}, as in '{}#{first}'", file.display());
    Ok(Err(SchemaError::new(&message)))
}

/// Splits `orders.avdl#com.shop.Order` into the file and the type's name. Only IDL and protocol files take a name.
pub fn split_type_name(path: &Path) -> (&Path, Option<&str>) {
    match path.to_str().and_then(|text| text.rsplit_once('#')) {
        Some((file, name)) if has_several_types(file.as_ref()) && !path.exists() => (file.as_ref(), Some(name)),
        _ => (path, None),
    }
}

pub fn has_several_types(file: &Path) -> bool {
    matches!(Format::of(file), Some(Format::Idl | Format::Protocol))
}
