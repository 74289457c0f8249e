//! `proxy.*`, and what else a job must say, or must not, to run as a proxy.

use reschema_proxy::{Audience, Certificate, Rules, Settings};
use reschema_transform::internal::SchemaLocation;
use reschema_transform::{ConfigError, Format, Part};
use reschema_wire::{Registry, SubjectStrategy};

use super::Job;
use super::keys::Keys;
use super::tls::read_identity;

const DEFAULT_LISTEN: &str = "127.0.0.1:8082";
const USE_RUN: &str = "copy the topics with `reschema run`";

pub(super) struct ProxyKeys {
    audience: Option<Audience>,
    listen: Option<String>,
    /// A connector may have keys of the same names, so an error counts only where the job is a proxy's.
    certificate: Result<Option<Certificate>, ConfigError>,
}

impl ProxyKeys {
    pub fn read(keys: &mut Keys<'_>) -> Result<Self, ConfigError> {
        let audiences = [("producers", Audience::Producers), ("consumers", Audience::Consumers)];
        Ok(Self {
            audience: keys.choice("proxy.for", &audiences)?,
            listen: keys.text("proxy.listen")?.filter(|address| !address.is_empty()),
            certificate: read_certificate(keys),
        })
    }
}

/// A slip in these keys must not turn TLS off.
fn read_certificate(keys: &mut Keys<'_>) -> Result<Option<Certificate>, ConfigError> {
    let identity = read_identity(keys, "proxy.")?;
    match keys.under("proxy.ssl.")?.keys().next() {
        Some(unknown) => Err(keys.unknown(unknown, "the proxy takes only a key store")),
        None => Ok(identity.map(|(chain, key)| Certificate { chain, key })),
    }
}

impl Job {
    /// Whom the job is a proxy for, if it says.
    pub fn proxy_audience(&self) -> Option<Audience> {
        self.proxy.audience
    }

    pub fn proxy_settings(&self) -> Result<Settings, ConfigError> {
        let missing = || ConfigError::new("proxy.for", "is required. Set it to producers or consumers, or pass --for");
        let audience = self.proxy.audience.ok_or_else(missing)?;
        let [registry, _] = self.registries()?;
        Ok(Settings {
            audience,
            rules: self.proxy_rules()?,
            registry: registry
                .address()
                .ok_or_else(|| ConfigError::new("source.schema.registry.url", "must be a server"))?,
            listen: self.proxy.listen.clone().unwrap_or(DEFAULT_LISTEN.to_owned()),
            certificate: self.proxy.certificate.clone()?,
            stack_bytes: crate::STACK_BYTES,
        })
    }

    /// The settings that a user may expect to have an effect, and that a proxy passes over.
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

    /// Refuses a job that no proxy can do, whatever its schemas.
    pub(crate) fn proxy_rules(&self) -> Result<Rules, ConfigError> {
        self.registries()?;
        if !self.has_one_registry() {
            let why = format!("is another registry or context, and a proxy stands before one. Remove it, or {USE_RUN}");
            return Err(ConfigError::new("target.schema.registry.url", why));
        }
        if self.chain.is_empty() {
            return Err(ConfigError::new("transforms", "is empty, so a proxy would change nothing; pass --namespace"));
        }
        self.check_proxy_formats()?;
        self.check_proxy_subjects()?;
        let mut sources = self.chain.schema_sources().into_iter();
        if let Some(source) = sources.find(|source| matches!(source.location, SchemaLocation::Subject(_))) {
            let why =
                "names a subject, and a proxy has no credentials of its own to read it; name a file in schema.file";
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

    /// No call about keys or values without a schema would ever come, and so no refusal either.
    fn check_proxy_formats(&self) -> Result<(), ConfigError> {
        for part in Part::BOTH {
            if self.chain.output_format(part).is_some_and(|format| format != Format::Avro) {
                return Err(ConfigError::new(format!("target.{part}.format"), format!("changes records; {USE_RUN}")));
            }
            if !self.options.may_be_avro(part)
                && (part == Part::Value && !self.options.may_be_avro(Part::Key) || self.chain.reads(part))
            {
                let why = format!("is not avro, so {part}s have no schema for a proxy to change; {USE_RUN}");
                return Err(ConfigError::new(format!("{part}.format"), why));
            }
        }
        Ok(())
    }

    /// A proxy knows a topic and a part only by their subject's name.
    fn check_proxy_subjects(&self) -> Result<(), ConfigError> {
        let strategy_key = |part: Part| format!("{part}.subject.name.strategy");
        if let Some(part) = Part::BOTH.into_iter().find(|part| self.options.follows_associations[*part]) {
            let why = "is AssociatedNameStrategy, and a proxy knows a subject by its name alone; if topics have no \
                       associated subjects, name the strategy that it falls back on";
            return Err(ConfigError::new(strategy_key(part), why));
        }
        if self.options.may_be_avro(Part::Key) && self.options.strategies[Part::Key] != SubjectStrategy::TopicName {
            let why = format!("names subjects after records, so a proxy cannot tell keys from values; {USE_RUN}");
            return Err(ConfigError::new(strategy_key(Part::Key), why));
        }
        if self.subjects.is_some() {
            return Ok(());
        }
        if self.options.strategies[Part::Value] == SubjectStrategy::RecordName {
            let why = "is required for a proxy under RecordNameStrategy, as a subject does not tell its topic";
            return Err(ConfigError::new("subjects.regex", why));
        }
        self.selection().map(drop)
    }
}
