//! What `--against` names, as a history for each subject.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use reschema_files::SchemaError;
use reschema_files::schema_files::{self, References, SchemaFile, folder_of, is_schema_file, subject_name};
use reschema_schema_model::{Level, Name, Schema};
use reschema_wire::internal::{Catalog, parallel_map, split_context};
use reschema_wire::{Registry, RegistryError};

use crate::compare::{EarlierVersion, Violation};
use crate::error::Error;
use crate::git;
use crate::report::{LevelSource, ReportedViolation};
use crate::rules::UNREADABLE_SCHEMA;

/// Where the earlier versions are.
pub enum Baseline {
    Registry(Registry),
    /// Each is one generation of the schemas, oldest first: a file, a folder, or `git:` and a revision.
    Stored(Vec<String>),
}

#[derive(Default)]
pub(crate) struct History {
    pub versions: Vec<EarlierVersion>,
    /// The registry's level for the subject, and whose it is.
    pub level: Option<(Level, LevelSource)>,
    pub unreadable: Vec<ReportedViolation>,
    /// Whether it is Protobuf or JSON Schema.
    pub is_not_avro: bool,
}

/// A schema whose history is needed.
pub(crate) struct HistoryQuery<'a> {
    pub file: &'a Path,
    /// The subject after the chain. Among files, the file's own name is tried next.
    pub subject: &'a str,
}

impl Baseline {
    /// The registry's URL, if that is what the values of `--against` name. The caller makes the client, as it knows
    /// the credentials.
    pub fn registry_url(against: &[String]) -> Result<Option<&str>, Error> {
        match against {
            [url] if url.contains("://") => Ok(Some(url)),
            _ if against.iter().any(|value| value.contains("://")) => Err(Error::RegistryAmongFiles),
            _ => Ok(None),
        }
    }

    /// One for each query.
    pub(crate) fn histories(
        &self,
        queries: &[HistoryQuery<'_>],
        references: &References,
    ) -> Result<Vec<History>, Error> {
        let generations = match self {
            Self::Registry(registry) => {
                let subjects: Vec<_> = queries.iter().map(|query| query.subject).collect();
                return Ok(registered(registry, &subjects)?);
            }
            Self::Stored(generations) => generations,
        };
        let mut histories: Vec<_> = queries.iter().map(|_| History::default()).collect();
        for generation in generations {
            let files = match generation.strip_prefix("git:") {
                Some(revision) => files_in_git(revision, queries, references)?,
                None => files_on_disk(Path::new(generation), queries, references)?,
            };
            for (history, file) in histories.iter_mut().zip(files) {
                let Some(SchemaFile { label, parsed }) = file else { continue };
                match parsed {
                    Ok(schema) => history.versions.push(EarlierVersion { label, schema }),
                    Err(error) => history.unreadable.push(unreadable(&label, &error)),
                }
            }
        }
        Ok(histories)
    }
}

/// For each query, its earlier version in a file or folder.
fn files_on_disk(
    path: &Path,
    queries: &[HistoryQuery<'_>],
    references: &References,
) -> Result<Vec<Option<SchemaFile>>, Error> {
    let new_files: Vec<_> = queries.iter().map(|query| query.file.to_owned()).collect();
    let files = references.read_files(&schema_files::expand(path)?, &new_files)?;
    // One file against one file needs no names.
    if queries.len() == 1 && !path.is_dir() {
        return Ok(vec![files.into_iter().next()]);
    }
    let by_name: HashMap<_, _> = files.iter().map(|file| (subject_name(Path::new(&file.label)), file)).collect();
    let mut found = Vec::new();
    for query in queries {
        let file = by_name.get(query.subject).or_else(|| by_name.get(&subject_name(query.file)));
        found.push(file.copied().cloned());
    }
    if found.iter().all(Option::is_none) && !path.is_dir() {
        return Err(Error::UnmatchedBaseline(path.to_owned()));
    }
    Ok(found)
}

/// For each query, its file as it was at a revision.
fn files_in_git(
    revision: &str,
    queries: &[HistoryQuery<'_>],
    references: &References,
) -> Result<Vec<Option<SchemaFile>>, Error> {
    let mut folders = BTreeMap::<PathBuf, HashMap<_, _>>::new();
    for (index, query) in queries.iter().enumerate() {
        folders.entry(folder_of(query.file)).or_default().insert(query.file.file_name().unwrap_or_default(), index);
    }
    let mut found = vec![None; queries.len()];
    for (folder, indexes) in folders {
        let is_wanted = |name: &Path| is_schema_file(name) || indexes.contains_key(name.as_os_str());
        let files = git::files_at(revision, &folder, is_wanted)?;
        let texts = files.iter().map(|(_, bytes)| references.decode(bytes)).collect();
        for ((name, _), parsed) in files.iter().zip(references.parse_all(texts, Vec::new)) {
            if let Some(index) = indexes.get(Path::new(name).as_os_str()) {
                found[*index] = Some(SchemaFile { label: format!("{revision}:{name}"), parsed });
            }
        }
    }
    Ok(found)
}

/// The history of each subject in a registry.
pub(crate) fn registered(registry: &Registry, subjects: &[&str]) -> Result<Vec<History>, RegistryError> {
    let default = registry.default_config()?;
    parallel_map(subjects, |subject| {
        let (registry, subject, default) = match split_context(subject) {
            ("", _) => (registry.clone(), *subject, default.clone()),
            (context, name) => (registry.in_context(context), name, registry.in_context(context).default_config()?),
        };
        // An alias has the versions, and so the level, of the subject that it stands for.
        let (_, own) = registry.follow_alias(subject)?;
        let (config, source) = match own {
            Some(own) => (own.inheriting(&default), LevelSource::Subject),
            None => (default, LevelSource::Registry),
        };
        let mut entries = Catalog::new(registry).history(subject)?.entries;
        entries.retain(|entry| !entry.is_deleted);
        // A new version inherits the latest's metadata, and with that its compatibility group.
        if let Some((group, latest)) = config.group.zip(entries.last().map(|entry| entry.stored.clone())) {
            entries.retain(|entry| entry.stored.text.property(&group) == latest.text.property(&group));
        }
        let is_not_avro = entries.last().is_some_and(|entry| !entry.stored.text.is_avro());
        let mut history = History { level: Some((config.level, source)), is_not_avro, ..History::default() };
        for entry in entries {
            let label = format!("version {}", entry.version.number);
            match &entry.stored.parsed {
                Ok(schema) => history.versions.push(EarlierVersion { label, schema: schema.clone() }),
                Err(why) => history.unreadable.push(unreadable(&label, &SchemaError::new(why.message()))),
            }
        }
        Ok(history)
    })
}

/// A schema that defines the type: by convention that of the subject with its name, else the latest of one
/// of `users`, which may refer to it.
pub(crate) fn find_definition(
    registry: &Registry,
    name: &Name,
    users: &[String],
) -> Result<Option<Schema>, RegistryError> {
    for subject in users.iter().map(String::as_str).chain([name.as_str()]).rev() {
        let Some(latest) = registry.version(subject, -1)? else { continue };
        let is_referred = subject == name.as_str() || !latest.schema.references.is_empty();
        if let Ok(schema) = Catalog::new(registry.clone()).read(latest.schema)?.parsed
            && is_referred
            && schema.graph().definitions.iter().any(|definition| definition.name == *name)
        {
            return Ok(Some(schema));
        }
    }
    Ok(None)
}

pub(crate) fn unreadable(location: &str, error: &SchemaError) -> ReportedViolation {
    let remedy = if error.undefined.is_some() {
        "define the type, or pass the file that does with --ref"
    } else {
        "correct the schema"
    };
    let violation = Violation { line: error.line, ..Violation::new(UNREADABLE_SCHEMA, &error.message, remedy) };
    ReportedViolation::new(violation, location)
}
