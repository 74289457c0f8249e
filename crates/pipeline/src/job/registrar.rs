//! Gives a command the job's registries, and the registrar that rewrites and registers schemas between them.

use reschema_transform::{Chain, ConfigError, Part};
use reschema_wire::internal::{Access, Registrar, Registries};
use reschema_wire::{Encoding, Registry, SubjectStrategy};

use super::{Job, Side};
use crate::Error;

impl Job {
    /// Returns a client for `url`. If that is the URL of the job's source or target registry, the client has that
    /// registry's credentials, and also its context unless the URL names one.
    pub fn registry_at(&self, url: &str) -> Result<Registry, Error> {
        let plain = Registry::builder(url).limits(self.limits).build()?;
        let own = self.registries.iter().flatten().rfind(|side| side.in_context(plain.context()).is_same(&plain));
        Ok(match own {
            Some(side) if plain.context().is_empty() => side.clone(),
            Some(side) => side.in_context(plain.context()),
            None => plain,
        })
    }

    /// Returns the registry of a command that uses only one: the one at `url` if that is given, and otherwise the job's
    /// on `side`. If the job has registry settings such as a login, but no URL, they apply to `url`.
    pub fn sole_registry(&self, side: Side, url: Option<&str>) -> Result<Registry, Error> {
        let mut registry = url.map(|url| self.registry_at(url)).transpose()?.or(self.registry(side));
        if let Some(url) = url
            && self.registries.iter().all(Option::is_none)
        {
            registry = self.registry_settings[side as usize].at(url).client(side.name(), &self.limits)?;
        }
        let key = format!("{}.schema.registry.url", side.name());
        Ok(registry.ok_or_else(|| ConfigError::new(key, "this key is required. Set it, or pass --registry"))?)
    }

    pub(crate) fn registry(&self, side: Side) -> Option<Registry> {
        self.registries[side as usize].clone()
    }

    /// Returns the source's registry and the target's.
    pub(crate) fn registries(&self) -> Result<[Registry; 2], ConfigError> {
        let missing = || {
            ConfigError::new("source.schema.registry.url", "this key is required for Avro. Set it, or pass --registry")
        };
        self.registries[0].clone().zip(self.registries[1].clone()).map(Into::into).ok_or_else(missing)
    }

    /// Whether source and target share one registry and context, so that an unchanged schema keeps its id.
    pub(crate) fn has_one_registry(&self) -> bool {
        matches!(&self.registries, [Some(source), Some(target)] if source.is_same(target))
    }

    /// Checks what a job over Kafka needs beyond its topics, and makes its registrar.
    pub(crate) fn registrar(&self, access: Access) -> Result<Registrar, ConfigError> {
        match self.registries() {
            Ok([source, target]) => self.registrar_between(Some(Registries { source, target }), access),
            Err(missing) if self.options.encodings.contains(&Encoding::Avro) => Err(missing),
            Err(missing) => {
                // An error about formats is reported first, as a registry would not help a job that has no schema to
                // write with.
                let registrar = self.registrar_between(None, access)?;
                if makes_avro(&self.chain) { Err(missing) } else { Ok(registrar) }
            }
        }
    }

    pub(crate) fn registrar_between(
        &self,
        registries: Option<Registries>,
        access: Access,
    ) -> Result<Registrar, ConfigError> {
        let mut options = self.options.clone();
        if registries.is_none() {
            options.encodings = options.encodings.map(without_registry);
        }
        if options.encodings[Part::Key] == Encoding::Auto
            && options.strategies[Part::Key] != SubjectStrategy::TopicName
            && !registries.as_ref().is_some_and(|both| both.source.is_same(&both.target))
        {
            let why = "this key is required with two registries and a subject name strategy that uses record names, \
                       as Avro keys could be taken for bytes and keep the source's schema ids. Set it to avro if the \
                       keys are Avro, and otherwise to their format";
            return Err(ConfigError::new("key.format", why));
        }
        let [key, value] = options.encodings.map(|encoding| Some(encoding.format()));
        self.chain.check_formats(key, value)?;
        Ok(Registrar::new(self.chain.clone(), registries, options, access))
    }

    /// Returns the transforms for the files of one topic. A registry is called only if a transform names a subject.
    pub(crate) fn chain_for_files(&self, topic: &str) -> Result<Chain, Error> {
        let registries = self.registries().ok().map(|[source, target]| Registries { source, target });
        Ok(Registrar::new(self.chain.clone(), registries, self.options.clone(), Access::Lookup).chain_for(topic)?)
    }
}

pub(super) fn makes_avro(chain: &Chain) -> bool {
    Part::BOTH.into_iter().any(|part| chain.may_make_avro(part))
}

/// The encoding to read with when there is no registry to look schema ids up in.
pub(super) fn without_registry(encoding: Encoding) -> Encoding {
    if encoding.is_self_contained() { encoding } else { Encoding::Bytes }
}
