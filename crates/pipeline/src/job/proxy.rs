//! Reads `proxy.*`, and checks that the job's other keys allow it to run as a proxy.

use reschema_proxy::{Audience, Certificate, Rules, Settings};
use reschema_transform::internal::SchemaLocation;
use reschema_transform::{ConfigError, Format, Part};
use reschema_wire::{Registry, SubjectStrategy};

use super::Job;
use super::keys::JobKeys;
use super::tls::{Identity, read_identity};

const DEFAULT_LISTEN: &str = "127.0.0.1:8082";
const USE_RUN: &str = "copy the topics with `reschema run`";

pub(super) struct ProxyKeys {
    audience: Option<Audience>,
    listen: Option<String>,
    /// A connector may have keys with the same names, so this error is reported only if the job runs as a proxy.
    certificate: Result<Option<Certificate>, ConfigError>,
}

impl ProxyKeys {
    pub fn read(keys: &mut JobKeys<'_>) -> Result<Self, ConfigError> {
        let audiences = [("producers", Audience::Producers), ("consumers", Audience::Consumers)];
        Ok(Self {
            audience: keys.choice("proxy.for", &audiences)?,
            listen: keys.text("proxy.listen")?.filter(|address| !address.is_empty()),
            certificate: read_certificate(keys),
        })
    }
}

/// Refuses unknown keys under `proxy.ssl.`, so that a typo cannot turn TLS off.
fn read_certificate(keys: &mut JobKeys<'_>) -> Result<Option<Certificate>, ConfigError> {
    let identity = read_identity(keys, "proxy.")?;
    match keys.under("proxy.ssl.")?.keys().next() {
        Some(unknown) => Err(keys.unknown(
            unknown,
            "this key is not supported; the proxy takes only proxy.ssl.keystore.* and proxy.ssl.key.password",
        )),
        None => Ok(identity.map(|Identity { chain, key }| Certificate { chain, key })),
    }
}

impl Job {
    /// Whether the proxy serves producers or consumers. `None` if `proxy.for` is not set.
    pub fn proxy_audience(&self) -> Option<Audience> {
        self.proxy.audience
    }

    pub fn proxy_settings(&self) -> Result<Settings, ConfigError> {
        let missing =
            || ConfigError::new("proxy.for", "this key is required. Set it to producers or consumers, or pass --for");
        let audience = self.proxy.audience.ok_or_else(missing)?;
        let [registry, _] = self.registries()?;
        Ok(Settings {
            audience,
            rules: self.proxy_rules()?,
            registry: registry.address().ok_or_else(|| {
                ConfigError::new("source.schema.registry.url", "a proxy needs the URL of a running registry")
            })?,
            listen: self.proxy.listen.clone().unwrap_or(DEFAULT_LISTEN.to_owned()),
            certificate: self.proxy.certificate.clone()?,
            stack_bytes: crate::STACK_BYTES,
        })
    }

    /// Returns a warning for each setting that a proxy ignores, although a user may expect it to have an effect.
    pub fn ignored_by_proxy(&self) -> Vec<&'static str> {
        let mut ignored = Vec::new();
        if self.options.target_topic != "${topic}" {
            ignored.push("target.topic has no effect on a proxy: records and subjects stay where they are");
        }
        if self.registries.iter().flatten().filter_map(Registry::address).any(|address| address.had_credentials) {
            ignored.push("the job's credentials for the registry are not used: each caller must bring its own");
        }
        ignored
    }

    /// Returns the proxy's rules, or an error if no proxy could do this job, whatever its schemas are.
    pub(crate) fn proxy_rules(&self) -> Result<Rules, ConfigError> {
        self.registries()?;
        if !self.has_one_registry() {
            let why = format!(
                "the target's registry or context differs from the source's, but a proxy serves only one registry. \
                 Remove the target's registry keys, or {USE_RUN}"
            );
            return Err(ConfigError::new("target.schema.registry.url", why));
        }
        if self.chain.is_empty() {
            return Err(ConfigError::new(
                "transforms",
                "the job has no transforms, so a proxy would change nothing; add a transform, or pass --namespace",
            ));
        }
        self.check_proxy_formats()?;
        self.check_proxy_subjects()?;
        let mut sources = self.chain.schema_sources().into_iter();
        if let Some(source) = sources.find(|source| matches!(source.location, SchemaLocation::Subject(_))) {
            let why = "this key takes the schema from a subject, which a proxy cannot read as it has no credentials \
                       of its own; name a file in schema.file instead";
            return Err(ConfigError::new(source.key, why));
        }
        let selection = self.subject_selection();
        Ok(Rules {
            chain: self.chain.clone(),
            options: self.options.clone(),
            selects: Box::new(move |subject| selection.includes(subject)),
            limits: self.limits,
        })
    }

    /// Clients never call a registry about keys or values that have no schema. The proxy could not refuse those later,
    /// so the job is refused here.
    fn check_proxy_formats(&self) -> Result<(), ConfigError> {
        for part in Part::BOTH {
            if self.chain.output_format(part).is_some_and(|format| format != Format::Avro) {
                return Err(ConfigError::new(
                    format!("target.{part}.format"),
                    format!("this format changes the records, but a proxy can change only schemas; {USE_RUN}"),
                ));
            }
            if !self.options.may_be_avro(part)
                && (part == Part::Value && !self.options.may_be_avro(Part::Key) || self.chain.reads(part))
            {
                let why = format!("the format is not avro, so {part}s have no schema for a proxy to change; {USE_RUN}");
                return Err(ConfigError::new(format!("{part}.format"), why));
            }
        }
        Ok(())
    }

    /// A proxy has only a subject's name to tell the topic, and whether a schema is for keys or for values.
    fn check_proxy_subjects(&self) -> Result<(), ConfigError> {
        let strategy_key = |part: Part| format!("{part}.subject.name.strategy");
        if let Some(part) = Part::BOTH.into_iter().find(|part| self.options.follows_associations[*part]) {
            let why = "a proxy cannot follow AssociatedNameStrategy, as it knows a subject by its name alone; if the \
                       topics have no associated subjects, set this key to the fallback strategy";
            return Err(ConfigError::new(strategy_key(part), why));
        }
        if self.options.may_be_avro(Part::Key) && self.options.strategies[Part::Key] != SubjectStrategy::TopicName {
            let why = format!(
                "this strategy names subjects after records, so a proxy cannot tell keys from values; {USE_RUN}"
            );
            return Err(ConfigError::new(strategy_key(Part::Key), why));
        }
        if self.subjects.is_some() {
            return Ok(());
        }
        if self.options.strategies[Part::Value] == SubjectStrategy::RecordName {
            let why = "this key is required for a proxy under RecordNameStrategy, as a subject's name does not say \
                       which topic it belongs to";
            return Err(ConfigError::new("subjects.regex", why));
        }
        self.selection().map(drop)
    }
}
