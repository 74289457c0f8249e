//! Reads and checks a job's keys. Nothing here touches the network.

mod client;
mod errors;
mod fingerprint;
mod formats;
mod jaas;
mod jks;
mod keys;
mod proxy;
mod registrar;
mod registry;
mod schemas;
mod selection;
mod targets;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reschema_kafka::{ClientSettings, TopicPartition};
use reschema_schema_model::limits::Limits;
use reschema_transform::internal::{Pattern, SchemaLocation};
use reschema_transform::{Chain, ConfigError, Part};
use reschema_wire::internal::is_topic_name;
use reschema_wire::{Encoding, Registry, RewriterOptions};

use self::client::{choose_client, client_settings};
pub(crate) use self::errors::{DEAD_LETTER_KEY, DeadLetters, ErrorPolicy};
use self::fingerprint::Fingerprint;
use self::keys::JobKeys;
pub use self::keys::{Host, Isolated};
use self::proxy::ProxyKeys;
use self::registrar::{makes_avro, without_registry};
use self::registry::RegistrySettings;
use self::schemas::read_options;
pub(crate) use self::selection::{Selection, SubjectSelection};
pub(crate) use self::targets::TargetRules;
use crate::placement::Partitioning;
use crate::positions::{self, POSITIONS_TOPIC_KEY, START_KEY, Start};
use crate::throttle::Rates;

pub(crate) const VERIFY_DECODING_KEYS: [&str; 2] = ["verify.decode.keys", "verify.decode.values"];
const MAX_RATE: u64 = 1_000_000_000_000;

/// The side of a job that a cluster or a registry is on. Its keys begin with `source.` or `target.`.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Source,
    Target,
}

impl Side {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Target => "target",
        }
    }
}

/// Everything that a job file says.
pub struct Job {
    pub(crate) chain: Chain,
    pub(crate) fingerprint: String,
    limits: Limits,
    name: Option<String>,
    pub(crate) selection: Option<Selection>,
    pub(crate) subjects: Option<Pattern>,
    pub(crate) source: ClientSettings,
    pub(crate) target: ClientSettings,
    /// The clients, indexed by [`Side`].
    registries: [Option<Registry>; 2],
    /// The settings that `registries` were built from.
    registry_settings: [RegistrySettings; 2],
    pub(crate) options: RewriterOptions,
    pub(crate) target_rules: TargetRules,
    partitioning: Option<Partitioning>,
    pub(crate) tasks: usize,
    /// Whether each copy gets the `reschema.source` header.
    pub(crate) provenance: bool,
    /// Whether `verify` decodes keys, and values, through both registries.
    pub(crate) verifies_decoding: [bool; 2],
    pub(crate) errors: ErrorPolicy,
    pub(crate) is_exactly_once: bool,
    pub(crate) commit_interval: Option<Duration>,
    pub(crate) start: Start,
    pub(crate) rates: Rates,
    positions_topic: Option<String>,
    /// The flags that a command suggested by an error needs in order to reach the same servers.
    suggested_flags: String,
    listen: Option<String>,
    proxy: ProxyKeys,
    warnings: Vec<String>,
    known_keys: BTreeSet<String>,
}

impl Job {
    pub fn new(keys: BTreeMap<String, String>, host: &dyn Host) -> Result<Self, ConfigError> {
        let keys = &mut JobKeys::new(keys, host);
        let limits = read_limits(keys)?;
        let (mut chain, mut fingerprint) = read_chain(keys, &limits)?;
        let mut warnings = chain.warnings().to_vec();
        let options = read_options(keys, &limits, &mut chain, &mut warnings)?;
        for part in Part::BOTH {
            fingerprint.add(&format!("{:?} {:?}", options.encodings[part], chain.asked_format(part)));
        }
        let target_rules = TargetRules::read(keys, &chain)?;
        let mut source_registry = RegistrySettings::read(keys, "source")?;
        let target_registry = RegistrySettings::read(keys, "target")?;
        let reads_avro = options.encodings.contains(&Encoding::Avro);
        let writes_avro = makes_avro(&chain);
        if !source_registry.has_url() && (reads_avro || writes_avro && !target_registry.has_url()) {
            match RegistrySettings::of_converters(keys, &limits) {
                Ok(converters) => source_registry = source_registry.or_else(&converters),
                Err(why) => warnings.push(format!("the converters' schema registry is not used: {why}")),
            }
        }
        let target_registry = target_registry.or_else(&source_registry);
        let mut source = client_settings(keys, "source", None)?;
        let is_exactly_once =
            keys.choice("delivery", &[("at-least-once", false), ("exactly-once", true)])?.unwrap_or(false);
        if is_exactly_once
            && source.get("isolation.level").is_some_and(|level| level.eq_ignore_ascii_case("read_uncommitted"))
        {
            return Err(ConfigError::new(
                "source.isolation.level",
                "delivery=exactly-once needs read_committed here. Set that, or remove this key",
            ));
        }
        let commit_ms = keys.number("commit.interval.ms", 10..=10_000)?;
        let mut target = client_settings(keys, "target", Some(&source))?;
        warnings.extend(choose_client(keys, &mut source, &mut target)?);
        let mut job = Self {
            name: keys.text("name")?.filter(|name| !name.is_empty()),
            selection: Selection::read(keys, &limits)?,
            subjects: keys.parse("subjects.regex", |text| Pattern::new(text, &limits))?,
            registries: [source_registry.client("source", &limits)?, target_registry.client("target", &limits)?],
            partitioning: keys
                .choice("partitioning", &[("source", Partitioning::Source), ("key", Partitioning::Key)])?,
            tasks: keys.number("tasks.max", 1..=256)?.unwrap_or(1),
            provenance: keys.flag("provenance.header")?.unwrap_or(true),
            verifies_decoding: [
                keys.flag(VERIFY_DECODING_KEYS[Part::Key])?.unwrap_or(true),
                keys.flag(VERIFY_DECODING_KEYS[Part::Value])?.unwrap_or(true),
            ],
            errors: ErrorPolicy::read(keys, &mut warnings)?,
            commit_interval: commit_ms.map(Duration::from_millis),
            start: keys.parse(START_KEY, str::parse)?.unwrap_or_default(),
            rates: Rates {
                records: keys.number("max.records.per.second", 1..=MAX_RATE)?,
                bytes: keys.number("max.bytes.per.second", 1..=MAX_RATE)?,
            },
            positions_topic: keys.parse(POSITIONS_TOPIC_KEY, parse_topic_name)?,
            fingerprint: fingerprint.finish(),
            suggested_flags: String::new(),
            listen: keys.text("http.listen")?.filter(|address| !address.is_empty()),
            proxy: ProxyKeys::read(keys)?,
            registry_settings: [source_registry, target_registry],
            is_exactly_once,
            chain,
            limits,
            source,
            target,
            options,
            target_rules,
            warnings,
            known_keys: keys.asked(),
        };
        // A job that turns JSON into Avro reads from no registry, so it is enough that it names the target's.
        if job.registries[0].is_none() && !reads_avro && (writes_avro || job.chain.first_conform().is_some()) {
            job.registries[0] = job.registries[1].clone();
            job.options.encodings = job.options.encodings.map(without_registry);
        }
        let ignored = keys.ignored()?;
        if !ignored.is_empty() {
            job.warnings
                .push(format!("these keys are ignored, as reschema does not know them: {}", ignored.join(", ")));
        }
        Ok(job)
    }

    /// Warnings about keys that were accepted, but may not do what the user meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The keys that a job can have, except for open-ended families such as `transforms.*`.
    pub fn known_keys(&self) -> impl Iterator<Item = &str> {
        self.known_keys.iter().map(String::as_str)
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// How topics and subjects are named, and how records are encoded.
    pub fn rewriter_options(&self) -> &RewriterOptions {
        &self.options
    }

    /// Has the effect of `preserve.ids=true`.
    pub fn preserve_ids(&mut self) {
        self.options.preserves_ids = true;
    }

    /// Sets the flags that are appended to the commands which errors suggest. Each flag begins with a space.
    pub fn suggest_flags(&mut self, flags: String) {
        self.suggested_flags = flags;
    }

    /// Makes `topic` the job's only topic, unless the job already selects some.
    pub fn select_by_default(&mut self, topic: &str) {
        self.selection.get_or_insert_with(|| Selection::List(vec![topic.to_owned()]));
    }

    /// Whether the job selects some of a registry's subjects, rather than all.
    pub fn selects_subjects(&self) -> bool {
        self.selection.is_some() || self.subjects.is_some()
    }

    pub fn preserves_ids(&self) -> bool {
        self.options.preserves_ids
    }

    /// Where `run` and `proxy` serve their metrics and health.
    pub fn listen_address(&self) -> Option<&str> {
        self.listen.as_deref()
    }

    pub(crate) fn name(&self) -> Result<&str, ConfigError> {
        self.name.as_deref().ok_or_else(|| {
            ConfigError::new(
                "name",
                "this key is required, as it names the job's consumer group. Set it, or pass --name",
            )
        })
    }

    pub(crate) fn positions_topic(&self) -> Result<String, ConfigError> {
        match &self.positions_topic {
            Some(topic) => Ok(topic.clone()),
            None => Ok(positions::default_topic(self.name()?)),
        }
    }

    /// The command that shows one record.
    pub(crate) fn cat_command(&self, TopicPartition { topic, partition }: &TopicPartition, offset: i64) -> String {
        let flags = format!("--partition {partition} --offset {offset} --limit 1{}", self.suggested_flags);
        if topic.starts_with('-') {
            format!("reschema cat {flags} -- {topic}")
        } else {
            format!("reschema cat {topic} {flags}")
        }
    }

    /// Fails unless copies get the `reschema.source` header, by which `verify`, `offsets` and `replay` find their
    /// sources.
    pub(crate) fn require_provenance(&self) -> Result<(), ConfigError> {
        let why = "this command needs the `reschema.source` header on the target's records, but the job turns that \
                   header off. Set this key to true, and run the job again under a new `name`";
        if self.provenance { Ok(()) } else { Err(ConfigError::new("provenance.header", why)) }
    }

    pub(crate) fn selection(&self) -> Result<&Selection, ConfigError> {
        let missing = || {
            ConfigError::new(
                "topics",
                "the job names no topics. Set topics or topics.regex, or pass --topics or --topics-regex",
            )
        };
        self.selection.as_ref().ok_or_else(missing)
    }

    pub(crate) fn subject_selection(&self) -> SubjectSelection {
        SubjectSelection {
            subjects: self.subjects.clone(),
            topics: self.selection.clone(),
            options: self.options.clone(),
        }
    }

    pub(crate) fn partitioning(&self) -> Result<Partitioning, ConfigError> {
        match self.partitioning {
            None if self.chain.replaces_key() => Err(ConfigError::new(
                "partitioning",
                "this key is required, as the transforms replace the record key. Set it to `key` to partition records \
                 by their new key, or to `source` to keep each record's partition",
            )),
            chosen => Ok(chosen.unwrap_or(Partitioning::Source)),
        }
    }
}

fn parse_topic_name(text: &str) -> Result<String, String> {
    let why = "the value is not a topic name; use only letters, digits, `.`, `_` and `-`";
    if is_topic_name(text) { Ok(text.to_owned()) } else { Err(why.to_owned()) }
}

fn read_limits(keys: &mut JobKeys<'_>) -> Result<Limits, ConfigError> {
    let mut limits = Limits::default();
    for limit in limits.all_mut() {
        if let Some(value) = keys.number(limit.key, 1..=limit.ceiling)? {
            limit.value = value;
        }
    }
    Ok(limits)
}

fn read_chain(keys: &mut JobKeys<'_>, limits: &Limits) -> Result<(Chain, Fingerprint), ConfigError> {
    let mut config = BTreeMap::new();
    for section in ["transforms", "predicates"] {
        if let Some(list) = keys.text(section)? {
            config.insert(section.to_owned(), list);
        }
        config.extend(keys.under(&format!("{section}."))?);
    }
    let mut chain = Chain::from_config_limited(&config, limits)?;
    let mut fingerprint = Fingerprint::of_chain(&config);
    for source in chain.schema_sources() {
        if let SchemaLocation::File(path) = &source.location {
            let schema = keys.host.schema(path, limits).map_err(|why| ConfigError::new(&source.key, why))?;
            fingerprint.add(&schema.to_string());
            chain = chain.with_schema(&source.alias, &schema)?;
        }
    }
    Ok((chain, fingerprint))
}
