//! Reads and writes the folder of `registry pull`. It is a stored format, which `docs/registry-files.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use reschema_files::storage::{PULLED_FOLDER_MARK, is_hidden};
use reschema_files::text_file;
use reschema_schema_model::graph::Json;
use reschema_schema_model::limits::Limits;
use reschema_wire::internal::{Compatibility, SavedSubject, SavedVersion, Snapshot};
use reschema_wire::{Reference, SchemaText};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;

const FORMAT: u32 = 1;
pub(super) const SUBJECTS: &str = "subjects";
const SUBJECT_FILE: &str = "subject.json";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RegistryFile {
    format: u32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    context: String,
    level: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SubjectFile {
    subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    versions: Vec<VersionEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct VersionEntry {
    version: i32,
    id: i32,
    schema_type: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    deleted: bool,
    #[serde(default, skip_serializing_if = "TextLayout::is_indented")]
    layout: TextLayout,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    references: Vec<ReferenceEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_set: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReferenceEntry {
    name: String,
    subject: String,
    version: i32,
}

/// How a version's file differs from the registry's text.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum TextLayout {
    /// The file is indented, and the registry's text is the same JSON on one line.
    #[default]
    Indented,
    /// The file differs only in its line ends and its encoding, which git or an editor may have changed.
    Lines,
    /// The file has exactly the registry's bytes.
    Exact,
}

impl TextLayout {
    fn is_indented(&self) -> bool {
        *self == Self::Indented
    }
}

impl VersionEntry {
    /// The name is derived and never stored, so that an entry cannot name a file outside its folder.
    fn file_name(&self) -> String {
        let extension = match self.schema_type.as_str() {
            "AVRO" => "avsc",
            "PROTOBUF" => "proto",
            "JSON" => "json",
            _ => "txt",
        };
        format!("v{}.{extension}", self.version)
    }
}

pub fn is_pulled_folder(path: &Path) -> bool {
    path.join(PULLED_FOLDER_MARK).is_file()
}

pub fn read_folder(folder: &Path, limits: &Limits) -> Result<Snapshot, Error> {
    let RegistryFile { context, level, group, .. } = read_registry_file(folder, limits)?;
    let default = compatibility(&level, group, &folder.join(PULLED_FOLDER_MARK))?;
    let context = if context.is_empty() { context } else { format!(":{context}:") };
    let mut subjects = BTreeMap::new();
    for path in visible_entries(&folder.join(SUBJECTS))? {
        let file = read_subject_file(&path, limits)?;
        let name = file.subject.clone();
        if subjects.insert(name.clone(), read_subject(&path, file, limits)?).is_some() {
            return Err(folder_error(
                &path,
                format!("another folder has the subject {name} too; keep only one of the two folders"),
            ));
        }
    }
    Ok(Snapshot { name: folder.display().to_string(), context, default, subjects, limits: *limits })
}

/// Returns the subjects of an earlier pull. Fails if the folder holds a file that a new pull would delete and not write
/// again.
pub(super) fn subjects_to_replace(folder: &Path, limits: &Limits) -> Result<BTreeSet<String>, Error> {
    read_registry_file(folder, limits)?;
    let subjects = folder.join(SUBJECTS);
    if !subjects.exists() {
        return Ok(BTreeSet::new());
    }
    let paths = visible_entries(&subjects)?;
    for folder in paths.iter().filter(|path| path.is_dir()).chain([&subjects]) {
        // The macOS Finder leaves a `.DS_Store` in every folder that it shows.
        if let Some(hidden) = entries(folder)?.iter().find(|entry| is_hidden(entry) && !entry.ends_with(".DS_Store")) {
            return Err(folder_error(
                hidden,
                format!("`registry pull` would delete this file; move it out of the `{SUBJECTS}` folder"),
            ));
        }
    }
    paths.iter().map(|path| Ok(read_subject_file(path, limits)?.subject)).collect()
}

pub(super) fn write_registry_file(folder: &Path, context: &str, default: &Compatibility) -> Result<(), Error> {
    let context = context.trim_matches(':').to_owned();
    let file = RegistryFile { format: FORMAT, context, level: default.level.to_string(), group: default.group.clone() };
    write_json(&folder.join(PULLED_FOLDER_MARK), &file)
}

/// Writes a subject into `folder`, which must not exist yet, so that two subjects can never share a folder.
pub(super) fn write_subject(folder: &Path, name: &str, subject: &SavedSubject, limits: &Limits) -> Result<(), Error> {
    fs::create_dir(folder).map_err(|error| io_error("create", folder, &error))?;
    let json = |text: &Option<String>| text.as_deref().and_then(|text| serde_json::from_str(text).ok());
    let mut versions = Vec::new();
    for (number, SavedVersion { id, is_deleted, text }) in &subject.versions {
        let (layout, content) = lay_out(text, limits);
        let references = text.references.iter().cloned();
        let entry = VersionEntry {
            version: *number,
            id: *id,
            schema_type: text.schema_type.clone(),
            deleted: *is_deleted,
            layout,
            references: references
                .map(|Reference { name, subject, version }| ReferenceEntry { name, subject, version })
                .collect(),
            metadata: json(&text.metadata),
            rule_set: json(&text.rule_set),
        };
        write(&folder.join(entry.file_name()), &content)?;
        versions.push(entry);
    }
    let own = subject.compatibility.as_ref();
    let level = own.map(|own| own.level.to_string());
    let group = own.and_then(|own| own.group.clone());
    write_json(&folder.join(SUBJECT_FILE), &SubjectFile { subject: name.to_owned(), level, group, versions })
}

/// Chooses a version's layout, and returns it with the file's content. A registry ignores white space in Avro, but in a
/// JSON Schema white space may be all that tells two versions apart.
fn lay_out(schema: &SchemaText, limits: &Limits) -> (TextLayout, String) {
    let text = &schema.text;
    let json = serde_json::from_str::<IgnoredAny>(text).ok().and_then(|_| Json::parse(text));
    let indented = json.filter(|json| schema.is_avro() || json.to_string() == *text).map(|json| format!("{json:#}\n"));
    match indented {
        Some(indented) if indented.len() <= limits.schema_bytes.value => (TextLayout::Indented, indented),
        _ if text.contains(['\r', '\0', '\u{feff}']) => (TextLayout::Exact, text.clone()),
        _ => (TextLayout::Lines, text.clone()),
    }
}

fn read_text(path: &Path, layout: TextLayout, limits: &Limits) -> Result<String, Error> {
    if layout == TextLayout::Exact {
        let text = String::from_utf8(text_file::read_bytes(path, limits)?).ok();
        let why = format!(
            "the file is not valid UTF-8, or is larger than {}; restore it as `registry pull` wrote it, or raise that \
             limit",
            limits.schema_bytes
        );
        return text.filter(|text| text.len() <= limits.schema_bytes.value).ok_or_else(|| folder_error(path, why));
    }
    let text = text_file::read(path, limits)?.replace("\r\n", "\n");
    if layout == TextLayout::Lines {
        return Ok(text);
    }
    let why = || serde_json::from_str::<IgnoredAny>(&text).err().map(|error| error.to_string()).unwrap_or_default();
    Json::parse(&text)
        .map(|json| json.to_string())
        .ok_or_else(|| folder_error(path, format!("the file is not valid JSON: {}", why())))
}

fn read_registry_file(folder: &Path, limits: &Limits) -> Result<RegistryFile, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let path = folder.join(PULLED_FOLDER_MARK);
    match read_json::<Versioned>(&path, limits)?.format {
        FORMAT => read_json(&path, limits),
        other => Err(folder_error(
            &path,
            format!(
                "the folder has format {other}, but this version of reschema reads only format {FORMAT}; upgrade \
                 reschema"
            ),
        )),
    }
}

/// Reads a folder's `subject.json`, and checks that every other file in the folder is one of the versions that it
/// lists.
fn read_subject_file(folder: &Path, limits: &Limits) -> Result<SubjectFile, Error> {
    let path = folder.join(SUBJECT_FILE);
    if !path.is_file() {
        return Err(folder_error(
            folder,
            format!("this is not a folder with a {SUBJECT_FILE} in it; move it out of the `{SUBJECTS}` folder"),
        ));
    }
    let file: SubjectFile = read_json(&path, limits)?;
    let known: BTreeSet<_> = file.versions.iter().map(|entry| folder.join(entry.file_name())).collect();
    match visible_entries(folder)?.iter().find(|entry| **entry != path && !known.contains(*entry)) {
        Some(stray) => Err(folder_error(
            stray,
            format!("{SUBJECT_FILE} lists no such version; add the version there, or move this file away"),
        )),
        None => Ok(file),
    }
}

fn read_subject(folder: &Path, file: SubjectFile, limits: &Limits) -> Result<SavedSubject, Error> {
    let path = folder.join(SUBJECT_FILE);
    let mut subject = SavedSubject::default();
    match (&file.level, file.group) {
        (Some(level), group) => subject.compatibility = Some(compatibility(level, group, &path)?),
        (None, Some(_)) => {
            return Err(folder_error(
                &path,
                "the file has a `group` but no `level`; add a level, or remove the group".into(),
            ));
        }
        (None, None) => {}
    }
    for entry in file.versions {
        if entry.version < 1 || subject.versions.contains_key(&entry.version) {
            return Err(folder_error(&path, format!("version {} is below 1, or is listed twice", entry.version)));
        }
        let mut text = SchemaText::new(read_text(&folder.join(entry.file_name()), entry.layout, limits)?);
        let references = entry.references.into_iter();
        text.references =
            references.map(|ReferenceEntry { name, subject, version }| Reference { name, subject, version }).collect();
        text.schema_type = entry.schema_type;
        text.metadata = entry.metadata.map(|json| json.to_string());
        text.rule_set = entry.rule_set.map(|json| json.to_string());
        subject.versions.insert(entry.version, SavedVersion { id: entry.id, is_deleted: entry.deleted, text });
    }
    Ok(subject)
}

fn compatibility(level: &str, group: Option<String>, path: &Path) -> Result<Compatibility, Error> {
    Ok(Compatibility { level: level.parse().map_err(|error| folder_error(path, format!("{error}")))?, group })
}

fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    Ok(entries(folder)?.into_iter().filter(|entry| !is_hidden(entry)).collect())
}

fn entries(folder: &Path) -> Result<BTreeSet<PathBuf>, Error> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    entries.map_err(|error| io_error("list", folder, &error))
}

fn read_json<T: DeserializeOwned>(path: &Path, limits: &Limits) -> Result<T, Error> {
    serde_json::from_str(&text_file::read(path, limits)?).map_err(|error| folder_error(path, error.to_string()))
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    write(path, &(serde_json::to_string_pretty(value).map_err(|error| folder_error(path, error.to_string()))? + "\n"))
}

fn write(path: &Path, text: &str) -> Result<(), Error> {
    fs::write(path, text).map_err(|error| io_error("write", path, &error))
}

pub(super) fn folder_error(path: &Path, reason: String) -> Error {
    Error::Folder { path: path.to_owned(), reason }
}

pub(super) fn io_error(action: &str, path: &Path, error: &std::io::Error) -> Error {
    folder_error(path, format!("could not {action} it: {error}"))
}
