//! The histories that a registry holds.

use reschema_files::SchemaError;
use reschema_schema_model::{Name, Schema};
use reschema_transform::internal::split_list;
use reschema_wire::internal::{Catalog, parallel_map, split_context};
use reschema_wire::{Registry, RegistryError};

use super::{History, ReservedFields};
use crate::compare::EarlierVersion;
use crate::report::{LevelSource, ReportedViolation};

const RESERVED: &str = "confluent:reserved";

/// The history of each subject. `progress` is called for each.
pub(crate) fn registered(
    registry: &Registry,
    subjects: &[&str],
    progress: &(dyn Fn() + Sync),
) -> Result<Vec<History>, RegistryError> {
    let default = registry.default_config()?;
    parallel_map(subjects, |subject| {
        progress();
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
        let mut history = History { level: Some((config.level, source)), ..History::default() };
        let mut entries = Catalog::new(registry).history(subject)?.entries;
        entries.retain(|entry| !entry.is_deleted);
        let latest = entries.last().map(|entry| entry.stored.text.clone());
        if config.validates_fields == Some(true) {
            let names = split_list(&config.inherited_property(RESERVED, latest.as_ref()).unwrap_or_default());
            let mut freed = split_list(&latest.as_ref().and_then(|text| text.property(RESERVED)).unwrap_or_default());
            freed.retain(|name| !names.contains(name));
            history.reserved = ReservedFields { names, freed };
        }
        let Some(latest) = latest else { return Ok(history) };
        // A new version inherits the latest's metadata, and with that its compatibility group.
        if let Some(group) = &config.group {
            entries.retain(|entry| entry.stored.text.property(group) == latest.property(group));
        }
        history.is_not_avro = !latest.is_avro();
        for entry in entries {
            let label = format!("version {}", entry.version.number);
            match &entry.stored.parsed {
                Ok(schema) => {
                    if !entry.stored.text.matches_bare_schema(&latest) {
                        history.with_other_metadata.insert(history.versions.len());
                    }
                    history.versions.push(EarlierVersion { label, schema: schema.clone() });
                }
                Err(why) => {
                    let error = SchemaError::new(why.message());
                    history.unreadable.push(ReportedViolation::unreadable_version(subject, &label, &error));
                }
            }
        }
        Ok(history)
    })
}

/// Finds a registered schema that defines the type `name`. By convention it is the latest version of the subject with
/// that name. Otherwise the latest version of one of the subjects `users` may refer to it.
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
