//! The schemas that `Conform` transforms name by subject, called *given* schemas. Each is read once, so that `latest`
//! means the same schema for as long as the job runs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use reschema_schema_model::Schema;
use reschema_transform::internal::{FindingKind, RegistrySide, SchemaLocation, SchemaSource, SubjectLocation};
use reschema_transform::{Chain, Finding};

use super::catalog::Catalog;
use super::naming::{Catalogs, fixed_subject};
use crate::lock::lock;
use crate::registry::unless_forbidden;
use crate::{RegistryError, SchemaText};

/// A version of a subject that a `Conform` transform writes records under.
pub(crate) struct GivenSchema {
    pub text: SchemaText,
    /// The registry whose version numbers its references have.
    pub side: RegistrySide,
    schema: Schema,
    /// What messages call it, such as "version 2 of orders-value".
    label: String,
}

#[derive(Default)]
pub(crate) struct GivenSchemas(Mutex<HashMap<GivenKey, Arc<GivenSchema>>>);

/// The transform, and the topic, that a schema was read for.
#[derive(PartialEq, Eq, Hash)]
struct GivenKey {
    alias: String,
    /// `None` if all topics have the same subject.
    topic: Option<String>,
}

/// A chain with the schemas that it has for one topic.
#[derive(Clone)]
pub(crate) struct TopicChain {
    pub chain: Chain,
    /// False if some subject could not be read, so that it is worth asking again.
    pub is_complete: bool,
}

/// The outer error is a failed call to a registry, and the inner one says why the schema cannot be used.
type GivenLookup = Result<Result<Arc<GivenSchema>, Finding>, RegistryError>;

impl Catalogs {
    /// Gives the chain its schemas for one topic. A transform whose schema cannot be read refuses only the records that
    /// it applies to, as a predicate may exclude the topic from it.
    pub(crate) fn chain_for(&self, chain: &Chain, topic: &str) -> Result<TopicChain, RegistryError> {
        let mut bound = TopicChain { chain: chain.clone(), is_complete: true };
        for source in chain.schema_sources() {
            let SchemaLocation::Subject(location) = &source.location else { continue };
            let given = self.pinned(&source, location, topic)?;
            bound.is_complete &= given.is_ok();
            let with_schema = given.and_then(|given| {
                bound.chain.with_schema(&source.alias, &given.schema).map_err(|error| {
                    let remedy =
                        format!("correct {}, or exclude such topics from the transform with a predicate", error.key());
                    unusable(format!("with {}, {error}", given.label), remedy)
                })
            });
            bound.chain = with_schema.unwrap_or_else(|why| bound.chain.without_schema(&source.alias, &why));
        }
        Ok(bound)
    }

    /// The schema that a transform has been given for a topic; `None` if its schema is not from a registry.
    pub(crate) fn given(&self, alias: &str, topic: &str) -> Option<Arc<GivenSchema>> {
        let pinned = lock(&self.given.0);
        [None, Some(topic.to_owned())]
            .into_iter()
            .find_map(|topic| pinned.get(&GivenKey { alias: alias.to_owned(), topic }).cloned())
    }

    fn pinned(&self, source: &SchemaSource, location: &SubjectLocation, topic: &str) -> GivenLookup {
        if let Some(known) = self.given(&source.alias, topic) {
            return Ok(Ok(known));
        }
        let found = match &location.subject {
            Some(subject) => self.find_named(source, location, subject)?,
            None => self.find_own(source, location, topic)?,
        };
        let key = GivenKey { alias: source.alias.clone(), topic: location.subject.is_none().then(|| topic.to_owned()) };
        // If two threads have read the subject at the same time, the first result is kept.
        Ok(found.map(|given| lock(&self.given.0).entry(key).or_insert(given).clone()))
    }

    fn find_own(&self, source: &SchemaSource, location: &SubjectLocation, topic: &str) -> GivenLookup {
        let remedy = format!("name a subject in transforms.{}.schema.subject, or a file in schema.file", source.alias);
        let Some(subject) = fixed_subject(&self.source, &self.options, topic, source.part)? else {
            let message = format!(
                "{} needs the topic's own subject, but the subject name strategy names subjects after record types",
                source.key
            );
            return Ok(Err(unusable(message, remedy)));
        };
        Ok(read(&self.source, RegistrySide::Source, &subject, location)?.unwrap_or_else(|| {
            let version = label(&subject, location.version);
            Err(unusable(format!("{} refers to {version}, which the source registry lacks", source.key), remedy))
        }))
    }

    /// Reads a subject that the job names. It may be in either registry; if the two disagree, the job must choose one.
    fn find_named(&self, source: &SchemaSource, location: &SubjectLocation, subject: &str) -> GivenLookup {
        let chosen = location.registry.or(self.is_one_registry().then_some(RegistrySide::Source));
        let mut found = Vec::new();
        for (side, catalog) in [(RegistrySide::Target, &self.target), (RegistrySide::Source, &self.source)] {
            match chosen {
                None => found.extend(unless_forbidden(read(catalog, side, subject, location))?.flatten()),
                Some(chosen) if chosen == side => found.extend(read(catalog, side, subject, location)?),
                Some(_) => {}
            }
        }
        let version = label(subject, location.version);
        Ok(match found.as_slice() {
            [] => {
                let message = format!("{} names {version}, which is not in the registry", source.key);
                Err(unusable(
                    message,
                    "register the schema first, or correct the subject's name; also check that the login may read the \
                     subject",
                ))
            }
            [Ok(target), Ok(other)] if target.schema != other.schema => {
                let message =
                    format!("{version} is a different schema in the source registry and in the target registry");
                Err(unusable(message, format!("set transforms.{}.schema.registry to source or target", source.alias)))
            }
            [first, ..] => first.clone(),
        })
    }
}

/// Reads the version that `location` names. Returns `None` if the registry lacks it.
fn read(
    catalog: &Catalog,
    side: RegistrySide,
    subject: &str,
    location: &SubjectLocation,
) -> Result<Option<Result<Arc<GivenSchema>, Finding>>, RegistryError> {
    // Only a live version is accepted, as nobody means to write new records under a deleted one.
    let live = catalog.registry.versions(subject)?;
    let number = location.version.or(live.iter().max().copied()).filter(|number| live.contains(number));
    let Some(number) = number else { return Ok(None) };
    let Some(version) = catalog.registry.version_in_any_context(subject, number)? else { return Ok(None) };
    let stored = catalog.read(version.schema)?;
    let label = label(subject, Some(number));
    Ok(Some(match stored.parsed {
        Ok(schema) => Ok(Arc::new(GivenSchema { text: stored.text.unnumbered(), side, schema, label })),
        Err(why) => Err(unusable(
            format!("Conform cannot use {label}: {}", why.message()),
            "name a subject that holds a valid Avro schema",
        )),
    }))
}

fn label(subject: &str, version: Option<i32>) -> String {
    version
        .map_or_else(|| format!("the latest version of {subject}"), |number| format!("version {number} of {subject}"))
}

fn unusable(message: String, remedy: impl Into<String>) -> Finding {
    Finding::of_kind(FindingKind::UnusableSchema, message, remedy)
}
