//! A job's keys, checked. Nothing here touches the network.

mod client;
mod errors;
mod fingerprint;
mod formats;
mod jaas;
mod jks;
mod keys;
mod proxy;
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
use reschema_wire::internal::{Access, Registrar, Registries, is_topic_name};
use reschema_wire::{Encoding, Registry, RewriterOptions, SubjectStrategy};

use self::client::{choose_client, client_settings};
pub(crate) use self::errors::{DEAD_LETTER_KEY, DeadLetters, ErrorPolicy};
use self::fingerprint::Fingerprint;
use self::keys::Keys;
pub use self::keys::{Host, Isolated};
use self::proxy::ProxyKeys;
use self::registry::RegistrySettings;
use self::schemas::read_options;
pub(crate) use self::selection::{Selection, SubjectSelection};
pub(crate) use self::targets::TargetRules;
use crate::Error;
use crate::placement::Partitioning;
use crate::positions::{self, POSITIONS_TOPIC_KEY, START_KEY, Start};
use crate::throttle::Rates;

pub(crate) const VERIFY_DECODING_KEYS: [&str; 2] = ["verify.decode.keys", "verify.decode.values"];
const MAX_RATE: u64 = 1_000_000_000_000;

/// Whose keys apply: `source.*` or `target.*`.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Source,
    Target,
}

impl Side {
    pub(crate) fn name(self) -> &'static str {
        ["source", "target"][self as usize]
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
    registries: [Option<Registry>; 2],
    /// What those were made from.
    registry_settings: [RegistrySettings; 2],
    pub(crate) options: RewriterOptions,
    pub(crate) target_rules: TargetRules,
    partitioning: Option<Partitioning>,
    pub(crate) tasks: usize,
    pub(crate) provenance: bool,
    /// Whether `verify` reads keys and values through both registries.
    pub(crate) verifies_decoding: [bool; 2],
    pub(crate) errors: ErrorPolicy,
    pub(crate) is_exactly_once: bool,
    pub(crate) commit_interval: Option<Duration>,
    pub(crate) start: Start,
    pub(crate) rates: Rates,
    positions_topic: Option<String>,
    /// What a command that an error suggests needs in order to reach the same servers.
    flags: String,
    listen: Option<String>,
    proxy: ProxyKeys,
    warnings: Vec<String>,
    known_keys: BTreeSet<String>,
}

impl Job {
    pub fn new(keys: BTreeMap<String, String>, host: &dyn Host) -> Result<Self, ConfigError> {
        let keys = &mut Keys::new(keys, host);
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
            && source.get("isolation.level").is_some_and(|it| it.eq_ignore_ascii_case("read_uncommitted"))
        {
            return Err(ConfigError::new(
                "source.isolation.level",
                "must be read_committed under delivery=exactly-once",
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
            flags: String::new(),
            listen: keys.text("http.listen")?.filter(|it| !it.is_empty()),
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
        // JSON that is given a schema needs a registry only to write to.
        if job.registries[0].is_none() && !reads_avro && (writes_avro || job.chain.first_conform().is_some()) {
            job.registries[0] = job.registries[1].clone();
            job.options.encodings = job.options.encodings.map(without_registry);
        }
        let ignored = keys.ignored()?;
        if !ignored.is_empty() {
            job.warnings.push(format!("ignored, as they are not reschema's keys: {}", ignored.join(", ")));
        }
        Ok(job)
    }

    /// What was odd about the keys, but clear enough to accept.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The keys that a job can have, but for the open families such as `transforms.*`.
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

    /// Gives the flags that the commands in errors are to end with, each after a space.
    pub fn suggest_flags(&mut self, flags: String) {
        self.flags = flags;
    }

    /// Makes this the job's topic, unless it has some.
    pub fn select_by_default(&mut self, topic: &str) {
        self.selection.get_or_insert_with(|| Selection::List(vec![topic.to_owned()]));
    }

    /// Whether it chooses among a registry's subjects.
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
        self.name
            .as_deref()
            .ok_or_else(|| ConfigError::new("name", "is required: it names the consumer group. Set it, or pass --name"))
    }

    pub(crate) fn positions_topic(&self) -> Result<String, ConfigError> {
        match &self.positions_topic {
            Some(topic) => Ok(topic.clone()),
            None => Ok(positions::default_topic(self.name()?)),
        }
    }

    /// The command that shows one record.
    pub(crate) fn cat_command(&self, TopicPartition { topic, partition }: &TopicPartition, offset: i64) -> String {
        let flags = format!("--partition {partition} --offset {offset} --limit 1{}", self.flags);
        if topic.starts_with('-') {
            format!("reschema cat {flags} -- {topic}")
        } else {
            format!("reschema cat {topic} {flags}")
        }
    }

    /// For the commands that match records with their sources.
    pub(crate) fn require_provenance(&self) -> Result<(), ConfigError> {
        let why = "is off, so no record of the target names its source. Turn it on, and run the job under a new `name`";
        if self.provenance { Ok(()) } else { Err(ConfigError::new("provenance.header", why)) }
    }

    pub(crate) fn selection(&self) -> Result<&Selection, ConfigError> {
        let missing =
            || ConfigError::new("topics", "is required. Set it or topics.regex, or pass --topics or --topics-regex");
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
                "is required, as the chain replaces the key: `key` places records by the new key, `source` keeps their partition",
            )),
            chosen => Ok(chosen.unwrap_or(Partitioning::Source)),
        }
    }

    /// A client for `url`. It has a side's credentials only if the URL is that side's, and then also its context,
    /// unless the URL names one.
    pub fn registry_at(&self, url: &str) -> Result<Registry, Error> {
        let plain = Registry::builder(url).limits(self.limits).build()?;
        let own = self.registries.iter().flatten().rfind(|side| side.in_context(plain.context()).is_same(&plain));
        Ok(match own {
            Some(side) if plain.context().is_empty() => side.clone(),
            Some(side) => side.in_context(plain.context()),
            None => plain,
        })
    }

    /// The one registry of a command: that at `url`, or else the job's on this side. Settings that come without a URL,
    /// such as a login, are meant for it.
    pub fn sole_registry(&self, side: Side, url: Option<&str>) -> Result<Registry, Error> {
        let (settings, own) = (&self.registry_settings[side as usize], &self.registries[side as usize]);
        let mut registry = url.map(|url| self.registry_at(url)).transpose()?.or(own.clone());
        if let Some(url) = url.filter(|_| self.registries.iter().all(Option::is_none)) {
            registry = settings.at(url).client(side.name(), &self.limits)?;
        }
        let key = format!("{}.schema.registry.url", side.name());
        Ok(registry.ok_or_else(|| ConfigError::new(key, "is required. Set it, or pass --registry"))?)
    }

    pub(crate) fn registry(&self, side: Side) -> Option<Registry> {
        self.registries[side as usize].clone()
    }

    /// The source's and the target's.
    pub(crate) fn registries(&self) -> Result<[Registry; 2], ConfigError> {
        let missing =
            || ConfigError::new("source.schema.registry.url", "is required for Avro. Set it, or pass --registry");
        self.registries[0].clone().zip(self.registries[1].clone()).map(Into::into).ok_or_else(missing)
    }

    /// Whether an unchanged schema keeps its id.
    pub(crate) fn has_one_registry(&self) -> bool {
        matches!(&self.registries, [Some(source), Some(target)] if source.is_same(target))
    }

    /// Checks what a job over Kafka needs beyond its topics, and makes its registrar.
    pub(crate) fn registrar(&self, access: Access) -> Result<Registrar, ConfigError> {
        match self.registries() {
            Ok([source, target]) => self.registrar_between(Some(Registries { source, target }), access),
            Err(missing) if self.options.encodings.contains(&Encoding::Avro) => Err(missing),
            Err(missing) => {
                // A registry would not help a job that has no schema to write with, so that is said first.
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
            let why = "is required with two registries and a record-name strategy: Avro keys could pass for bytes and keep the source's ids";
            return Err(ConfigError::new("key.format", why));
        }
        let [key, value] = options.encodings.map(|encoding| Some(encoding.format()));
        self.chain.check_formats(key, value)?;
        Ok(Registrar::new(self.chain.clone(), registries, options, access))
    }

    /// The chain for the files of one topic. It calls a registry only if a step names a subject.
    pub(crate) fn chain_for_files(&self, topic: &str) -> Result<Chain, Error> {
        let registries = self.registries().ok().map(|[source, target]| Registries { source, target });
        Ok(Registrar::new(self.chain.clone(), registries, self.options.clone(), Access::Lookup).chain_for(topic)?)
    }
}

fn makes_avro(chain: &Chain) -> bool {
    Part::BOTH.into_iter().any(|part| chain.may_make_avro(part))
}

/// What can be read where no registry tells what an id stands for.
fn without_registry(encoding: Encoding) -> Encoding {
    if encoding.is_self_contained() { encoding } else { Encoding::Bytes }
}

fn parse_topic_name(text: &str) -> Result<String, String> {
    let why = "is not a topic name: use letters, digits, `.`, `_` and `-`";
    if is_topic_name(text) { Ok(text.to_owned()) } else { Err(why.to_owned()) }
}

fn read_limits(keys: &mut Keys<'_>) -> Result<Limits, ConfigError> {
    let mut limits = Limits::default();
    for limit in limits.all_mut() {
        if let Some(value) = keys.number(limit.key, 1..=limit.ceiling)? {
            limit.value = value;
        }
    }
    Ok(limits)
}

fn read_chain(keys: &mut Keys<'_>, limits: &Limits) -> Result<(Chain, Fingerprint), ConfigError> {
    let mut config = BTreeMap::new();
    for section in ["transforms", "predicates"] {
        config.extend(keys.text(section)?.map(|list| (section.to_owned(), list)));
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
