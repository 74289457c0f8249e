//! Schemas in files, and the files that they refer to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use reschema_schema_model::graph::{Graph, Kind, TypeId};
use reschema_schema_model::limits::Limits;
use reschema_schema_model::{Name, Schema};

use crate::error::{Error, SchemaError};
use crate::text_file;

/// Named types that schemas may use without defining them.
#[derive(Clone)]
pub struct References {
    by_name: HashMap<Name, (Schema, TypeId)>,
    /// For every file that is read with them.
    limits: Limits,
}

#[derive(Clone)]
pub struct SchemaFile {
    pub label: String,
    pub parsed: Result<Schema, SchemaError>,
}

/// The content of a schema file, or why it is not text.
pub type Text = Result<String, SchemaError>;

impl References {
    /// Reads files and folders. They may refer to each other, in any order.
    pub fn read(paths: &[PathBuf], limits: &Limits) -> Result<Self, Error> {
        let files = paths.iter().map(|path| expand(path)).collect::<Result<Vec<_>, _>>()?.concat();
        let mut references = Self { by_name: HashMap::new(), limits: *limits };
        for (file, parsed) in files.iter().zip(references.parse_all(references.read_texts(&files)?, Vec::new)) {
            let schema = parsed.map_err(|source| Error::Reference { path: file.clone(), source })?;
            references.add_types(&schema, |_| true);
        }
        Ok(references)
    }

    /// Takes in those of a schema's types that are wanted and new.
    pub fn add_types(&mut self, schema: &Schema, is_wanted: impl Fn(&Name) -> bool) {
        for (id, _) in schema.graph().reachable().into_iter().filter(|(id, _)| is_wanted(&schema.graph()[*id].name)) {
            self.by_name.entry(schema.graph()[id].name.clone()).or_insert_with(|| (schema.clone(), id));
        }
    }

    /// A type that is missing is sought here, then in the other files, then in the files beside them except
    /// `excluded`.
    pub fn read_files(&self, files: &[PathBuf], excluded: &[PathBuf]) -> Result<Vec<SchemaFile>, Error> {
        let siblings = || {
            let taken: HashSet<_> = files.iter().chain(excluded).filter_map(|file| file.canonicalize().ok()).collect();
            let folders: BTreeSet<_> = files.iter().map(|file| folder_of(file)).collect();
            let beside = folders.iter().flat_map(|folder| expand(folder).unwrap_or_default());
            let beside = beside.filter(|file| file.canonicalize().is_ok_and(|file| !taken.contains(&file)));
            beside.filter_map(|file| self.read_text(&file).ok()).collect()
        };
        let parsed = files.iter().zip(self.parse_all(self.read_texts(files)?, siblings));
        Ok(parsed.map(|(file, parsed)| SchemaFile { label: file.display().to_string(), parsed }).collect())
    }

    /// Parses texts that may use each other's types, and those of `more`.
    pub fn parse_all(
        &self,
        mut texts: Vec<Text>,
        more: impl FnOnce() -> Vec<Text>,
    ) -> Vec<Result<Schema, SchemaError>> {
        let mut results: Vec<_> = texts.iter().map(|text| self.parse(text)).collect();
        if results.iter().any(|result| result.as_ref().is_err_and(|error| error.undefined.is_some())) {
            let (wanted, mut references) = (texts.len(), self.clone());
            texts.extend(more());
            results.extend(texts[wanted..].iter().map(|text| self.parse(text)));
            let mut fresh: Vec<_> = results.iter().flatten().cloned().collect();
            while !fresh.is_empty() {
                for schema in fresh.drain(..) {
                    references.add_types(&schema, |_| true);
                }
                for (text, result) in texts.iter().zip(&mut results) {
                    if result.as_ref().is_err_and(|error| references.definition_of(error.undefined.as_ref()).is_some())
                    {
                        *result = references.parse(text);
                        fresh.extend(result.as_ref().ok().cloned());
                    }
                }
            }
            results.truncate(wanted);
        }
        results
    }

    /// Takes in only the types that the text needs, so that unrelated ones cannot clash with it.
    fn parse(&self, text: &Text) -> Result<Schema, SchemaError> {
        let (text, mut references) = (text.as_ref().map_err(Clone::clone)?, Vec::<Schema>::new());
        loop {
            let error = match Schema::parse_limited(text, &references, &self.limits) {
                Ok(schema) => return Ok(schema),
                Err(error) => error,
            };
            let is_new = |(schema, id): &&(Schema, TypeId)| {
                references.iter().all(|reference| reference.name() != Some(&schema.graph()[*id].name))
            };
            let (schema, id) = self.definition_of(error.undefined_type()).filter(is_new).ok_or(error)?;
            references.push(Schema::from_graph(Graph { root: Kind::Named(*id).into(), ..schema.graph().clone() }));
        }
    }

    fn definition_of(&self, name: Option<&Name>) -> Option<&(Schema, TypeId)> {
        self.by_name.get(name?).or_else(|| self.by_name.get(&Name::new(name?.simple(), "")))
    }

    fn read_texts(&self, files: &[PathBuf]) -> Result<Vec<Text>, Error> {
        files.iter().map(|file| self.read_text(file)).collect()
    }

    fn read_text(&self, file: &Path) -> Result<Text, Error> {
        Ok(self.decode(&text_file::read_bytes(file, &self.limits)?))
    }

    /// The text of a schema file, which may also be a saved reply of a registry.
    pub fn decode(&self, bytes: &[u8]) -> Text {
        text_file::decode(bytes, &self.limits)
            .map(unwrap_reply)
            .map_err(|why| SchemaError::new(&format!("the file {why}")))
    }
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

/// A file, or the `.avsc` files of a folder in order of name.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = std::fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut files = entries.map_err(|error| Error::io("list", path, error))?;
    files.retain(|file| is_schema_file(file));
    files.sort();
    Ok(files)
}

pub fn is_schema_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("avsc"))
}

pub fn folder_of(file: &Path) -> PathBuf {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
}

/// The subject that a file is named after. Subjects have dots, so only a schema's extensions are taken off.
pub fn subject_name(file: &Path) -> String {
    let is_extension =
        is_schema_file(file) || file.extension().is_some_and(|extension| extension == "json" || extension == "txt");
    let name = if is_extension { file.file_stem() } else { file.file_name() };
    percent_encoding::percent_decode_str(&name.unwrap_or_default().to_string_lossy()).decode_utf8_lossy().into_owned()
}
