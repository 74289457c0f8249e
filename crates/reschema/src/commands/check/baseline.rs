//! What `--against` names, as a history for each subject.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use reschema_pipeline::Job;
use reschema_pipeline::check::rules::UNREADABLE_SCHEMA;
use reschema_pipeline::check::{Earlier, Violation};
use reschema_schema_model::{Level, Name, Schema};
use reschema_wire::internal::{Catalog, parallel_map, split_context};
use reschema_wire::{Registry, RegistryError};

use super::{Found, git};
use crate::failure::Failure;
use crate::schema_files::{self, Library, SchemaFile, folder_of, is_schema_file, stem};

pub(super) enum Baseline {
    Registry(Registry),
    /// Each is one generation, oldest first.
    Stored(Vec<String>),
}

#[derive(Default)]
pub(super) struct History {
    pub versions: Vec<Earlier>,
    /// The registry's level for the subject, and whose it is.
    pub level: Option<(Level, &'static str)>,
    pub unreadable: Vec<Found>,
    /// Whether it is Protobuf or JSON Schema.
    pub is_foreign: bool,
}

/// A schema that is to be checked, and the names that its history may go by, best first.
pub(super) struct Wanted<'a> {
    pub file: &'a Path,
    pub names: [&'a str; 2],
}

impl Baseline {
    pub fn new(against: &[String], job: &Job) -> Result<Self, Failure> {
        match against {
            [url] if url.contains("://") => Ok(Self::Registry(job.registry_at(url)?)),
            _ if against.iter().any(|it| it.contains("://")) => {
                Err(Failure::Unable("a registry's URL must be the only value of --against".into()))
            }
            _ => Ok(Self::Stored(against.to_vec())),
        }
    }

    /// One for each of `wanted`.
    pub fn histories(&self, wanted: &[Wanted<'_>], library: &Library) -> Result<Vec<History>, Failure> {
        let generations = match self {
            Self::Registry(registry) => {
                return Ok(registered(registry, &wanted.iter().map(|it| it.names[0]).collect::<Vec<_>>())?);
            }
            Self::Stored(generations) => generations,
        };
        let mut histories: Vec<_> = wanted.iter().map(|_| History::default()).collect();
        for generation in generations {
            for (index, file) in generation_of(generation, wanted, library)? {
                match file.parsed {
                    Ok(schema) => histories[index].versions.push(Earlier { label: file.label, schema }),
                    Err(error) => histories[index].unreadable.push(unreadable(file.label, &error)),
                }
            }
        }
        Ok(histories)
    }
}

/// The files of one value of `--against`, each with the index of what it is an earlier version of.
fn generation_of(
    generation: &str,
    wanted: &[Wanted<'_>],
    library: &Library,
) -> Result<Vec<(usize, SchemaFile)>, Failure> {
    let Some(revision) = generation.strip_prefix("git:") else {
        let (path, new): (_, Vec<_>) = (Path::new(generation), wanted.iter().map(|it| it.file.to_owned()).collect());
        let files = library.read_files(&schema_files::expand(path)?, &new)?;
        let by_name: HashMap<_, _> = files.iter().map(|it| (stem(Path::new(&it.label)), it)).collect();
        let is_the_one = wanted.len() == 1 && !path.is_dir();
        let find = |it: &Wanted<'_>| {
            it.names.iter().find_map(|name| by_name.get(*name).copied()).or(files.first().filter(|_| is_the_one))
        };
        let found: Vec<_> =
            wanted.iter().enumerate().filter_map(|(index, it)| Some((index, find(it)?.clone()))).collect();
        if found.is_empty() && !path.is_dir() {
            return Err(Failure::Unable(format!(
                "{generation} is named like none of the new schemas, so it is not clear whose earlier version it is"
            )));
        }
        return Ok(found);
    };
    let mut folders = BTreeMap::<PathBuf, HashMap<_, _>>::new();
    for (index, it) in wanted.iter().enumerate() {
        folders.entry(folder_of(it.file)).or_default().insert(it.file.file_name().unwrap_or_default(), index);
    }
    let mut found = Vec::new();
    for (folder, indexes) in folders {
        let files = git::files_at(revision, &folder, |it| is_schema_file(it) || indexes.contains_key(it.as_os_str()))?;
        let parsed = library.parse_all(files.iter().map(|(_, bytes)| schema_files::decode(bytes)).collect(), Vec::new);
        for ((name, _), parsed) in files.iter().zip(parsed) {
            found.extend(
                indexes
                    .get(Path::new(name).as_os_str())
                    .map(|index| (*index, SchemaFile { label: format!("{revision}:{name}"), parsed })),
            );
        }
    }
    Ok(found)
}

pub(super) fn registered(registry: &Registry, subjects: &[&str]) -> Result<Vec<History>, RegistryError> {
    let default = registry.default_config()?;
    parallel_map(subjects, |subject| {
        let (registry, subject, default) = match split_context(subject) {
            ("", _) => (registry.clone(), *subject, default.clone()),
            (context, name) => (registry.in_context(context), name, registry.in_context(context).default_config()?),
        };
        // An alias has the versions, and so the level, of the subject that it stands for.
        let (_, own) = registry.follow_alias(subject)?;
        let (config, source) = own.map_or((default.clone(), "registry"), |own| (own.inheriting(&default), "subject"));
        let mut entries = Catalog::new(registry).history(subject)?.entries;
        entries.retain(|it| !it.is_deleted);
        // A new version inherits the latest's metadata, and with that its compatibility group.
        if let Some((group, latest)) = config.group.zip(entries.last().map(|it| it.stored.clone())) {
            entries.retain(|it| it.stored.text.property(&group) == latest.text.property(&group));
        }
        let is_foreign = entries.last().is_some_and(|it| !it.stored.text.is_avro());
        let mut history = History { level: Some((config.level, source)), is_foreign, ..History::default() };
        for entry in entries {
            let label = format!("version {}", entry.version.number);
            match &entry.stored.parsed {
                Ok(schema) => history.versions.push(Earlier { label, schema: schema.clone() }),
                Err(why) => history.unreadable.push(unreadable(label, &schema_files::Unreadable::new(why.message()))),
            }
        }
        Ok(history)
    })
}

/// A schema that defines the type: by convention that of the subject with its name, else the latest of one
/// of `users`, which may refer to it.
pub(super) fn supplier(registry: &Registry, name: &Name, users: &[String]) -> Result<Option<Schema>, RegistryError> {
    for subject in users.iter().map(String::as_str).chain([name.as_str()]).rev() {
        let Some(latest) = registry.version(subject, -1)? else { continue };
        let is_referred = subject == name.as_str() || !latest.schema.references.is_empty();
        let schema = Catalog::new(registry.clone()).read(latest.schema)?.parsed.ok().filter(|_| is_referred);
        if schema.as_ref().is_some_and(|it| it.graph().definitions.iter().any(|it| it.name == *name)) {
            return Ok(schema);
        }
    }
    Ok(None)
}

pub(super) fn unreadable(place: String, error: &schema_files::Unreadable) -> Found {
    let remedy = if error.undefined.is_some() {
        "define the type, or pass the file that does with --ref"
    } else {
        "correct the schema"
    };
    Found {
        violation: Violation { line: error.line, ..Violation::new(UNREADABLE_SCHEMA, &error.message, remedy) },
        place,
        is_waived: false,
    }
}
