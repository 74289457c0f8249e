//! The schemas that `Conform` steps name by subject. Each is read once, so that `latest` means one schema for the
//! whole of a job.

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

/// A version that a step was given.
pub(crate) struct GivenSchema {
    pub text: SchemaText,
    /// The registry whose version numbers its references have.
    pub side: RegistrySide,
    schema: Schema,
    /// Such as "version 2 of orders-value".
    label: String,
}

#[derive(Default)]
pub(crate) struct GivenSchemas(Mutex<HashMap<Recipient, Arc<GivenSchema>>>);

#[derive(PartialEq, Eq, Hash)]
struct Recipient {
    alias: String,
    /// `None` if all topics have the same subject.
    topic: Option<String>,
}

/// A chain with the schemas that it has for one topic.
#[derive(Clone)]
pub(crate) struct TopicChain {
    pub chain: Chain,
    /// False if some subject could not be had, so that it is worth asking again.
    pub is_complete: bool,
}

type Lookup = Result<Result<Arc<GivenSchema>, Finding>, RegistryError>;

impl Catalogs {
    /// A step whose schema cannot be had refuses only what it applies to, as a predicate may keep the topic out of it.
    pub(crate) fn chain_for(&self, chain: &Chain, topic: &str) -> Result<TopicChain, RegistryError> {
        let mut bound = TopicChain { chain: chain.clone(), is_complete: true };
        for source in chain.schema_sources() {
            let SchemaLocation::Subject(location) = &source.location else { continue };
            let given = self.pinned(&source, location, topic)?;
            bound.is_complete &= given.is_ok();
            let with_schema = given.and_then(|given| {
                bound.chain.with_schema(&source.alias, &given.schema).map_err(|error| {
                    let remedy =
                        format!("correct {}, or keep such topics out of the step with a predicate", error.key());
                    unusable(format!("with {}, {error}", given.label), remedy)
                })
            });
            bound.chain = with_schema.unwrap_or_else(|why| bound.chain.without_schema(&source.alias, &why));
        }
        Ok(bound)
    }

    /// What a step has been given for a topic; `None` if its schema is not from a registry.
    pub(crate) fn given(&self, alias: &str, topic: &str) -> Option<Arc<GivenSchema>> {
        let pinned = lock(&self.given.0);
        [None, Some(topic.to_owned())]
            .into_iter()
            .find_map(|topic| pinned.get(&Recipient { alias: alias.to_owned(), topic }).cloned())
    }

    fn pinned(&self, source: &SchemaSource, location: &SubjectLocation, topic: &str) -> Lookup {
        if let Some(known) = self.given(&source.alias, topic) {
            return Ok(Ok(known));
        }
        let found = match &location.subject {
            Some(subject) => self.find_named(source, location, subject)?,
            None => self.find_own(source, location, topic)?,
        };
        let key =
            Recipient { alias: source.alias.clone(), topic: location.subject.is_none().then(|| topic.to_owned()) };
        // Of two threads that have looked at the same time, the first decides.
        Ok(found.map(|given| lock(&self.given.0).entry(key).or_insert(given).clone()))
    }

    fn find_own(&self, source: &SchemaSource, location: &SubjectLocation, topic: &str) -> Lookup {
        let remedy = format!("name a subject in transforms.{}.schema.subject, or a file in schema.file", source.alias);
        let Some(subject) = fixed_subject(&self.source, &self.options, topic, source.part)? else {
            let message = format!("{} needs the topic's own subject, and subjects are named after records", source.key);
            return Ok(Err(unusable(message, remedy)));
        };
        Ok(read(&self.source, RegistrySide::Source, &subject, location)?.unwrap_or_else(|| {
            let version = label(&subject, location.version);
            Err(unusable(format!("{} stands for {version}, which the source registry lacks", source.key), remedy))
        }))
    }

    /// A team may have put its schema in either registry. Where they disagree, the job must say which is meant.
    fn find_named(&self, source: &SchemaSource, location: &SubjectLocation, subject: &str) -> Lookup {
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
                Err(unusable(message, "register it first, or correct the name; the login must be allowed to read it"))
            }
            [Ok(target), Ok(other)] if target.schema != other.schema => {
                let message = format!("{version} is one schema in the source registry, and another in the target");
                Err(unusable(message, format!("set transforms.{}.schema.registry to source or target", source.alias)))
            }
            [first, ..] => first.clone(),
        })
    }
}

/// `None` if the registry lacks the version.
fn read(
    catalog: &Catalog,
    side: RegistrySide,
    subject: &str,
    location: &SubjectLocation,
) -> Result<Option<Result<Arc<GivenSchema>, Finding>>, RegistryError> {
    // Only a live version will do: a deleted one is no schema that the team wants.
    let live = catalog.registry.versions(subject)?;
    let number = location.version.or(live.iter().max().copied()).filter(|number| live.contains(number));
    let Some(number) = number else { return Ok(None) };
    let Some(version) = catalog.registry.version_in_any_context(subject, number)? else { return Ok(None) };
    let (stored, label) = (catalog.read(version.schema)?, label(subject, Some(number)));
    Ok(Some(match stored.parsed {
        Ok(schema) => Ok(Arc::new(GivenSchema { text: stored.text.unnumbered(), side, schema, label })),
        Err(why) => Err(unusable(format!("{label} cannot be conformed to: {}", why.message()), "name an Avro schema")),
    }))
}

fn label(subject: &str, version: Option<i32>) -> String {
    version
        .map_or_else(|| format!("the latest version of {subject}"), |number| format!("version {number} of {subject}"))
}

fn unusable(message: String, remedy: impl Into<String>) -> Finding {
    Finding::of_kind(FindingKind::UnusableSchema, message, remedy)
}
