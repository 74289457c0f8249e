//! Hands out a job's flat keys, and remembers which were asked for. A key that nothing asks for is a typo, or belongs
//! to a connector.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use reschema_schema_model::Schema;
use reschema_schema_model::limits::Limits;
use reschema_transform::ConfigError;
use reschema_transform::internal::{closest, parse_boolean};

/// Gives access to the secrets and files that a job's keys refer to. An error must not hold a secret.
pub trait Host {
    /// Fills in the secrets of a value, such as `${env:…}`.
    fn resolve(&self, value: &str) -> Result<String, String>;

    /// The content of a key store or a certificate.
    fn file(&self, path: &str) -> Result<Vec<u8>, String>;

    /// The text of a schema file.
    fn schema_text(&self, path: &str, limits: &Limits) -> Result<String, String>;

    /// The schema in a file, which may use the types of the files beside it.
    fn schema(&self, path: &str, limits: &Limits) -> Result<Schema, String> {
        Schema::parse_limited(&self.schema_text(path, limits)?, &[], limits).map_err(|why| format!("{path}, {why}"))
    }
}

/// A host with no secrets and no files.
pub struct Isolated;

impl Host for Isolated {
    fn resolve(&self, value: &str) -> Result<String, String> {
        Ok(value.to_owned())
    }

    fn file(&self, path: &str) -> Result<Vec<u8>, String> {
        Err(format!("there is no file {path}"))
    }

    fn schema_text(&self, path: &str, _limits: &Limits) -> Result<String, String> {
        self.file(path).map(|_| String::new())
    }
}

/// The beginnings of Kafka's and the registry's keys, which people often write without `source.` or `target.`.
const NEEDS_SIDE: [&str; 7] =
    ["bootstrap.servers", "schema.registry.", "security.", "sasl.", "ssl.", "basic.auth.", "bearer.auth."];

/// Keys of Debezium's and SpoolDir's connectors that would otherwise be taken for typos of reschema's keys.
const CONNECTOR_KEYS: [&str; 3] = ["errors.max.retries", "source.struct.version", "error.path"];

/// A job's keys while they are being read. Each key can be taken once.
pub(super) struct JobKeys<'a> {
    unread: BTreeMap<String, String>,
    /// The keys that were asked for, whether or not the job has them. Typos are matched against these.
    asked: Vec<String>,
    /// Keys that look like reschema's, but were set aside as a connector's.
    foreign: Vec<String>,
    pub host: &'a dyn Host,
}

impl<'a> JobKeys<'a> {
    pub fn new(keys: BTreeMap<String, String>, host: &'a dyn Host) -> Self {
        let mut this = Self { unread: keys, asked: Vec::new(), foreign: Vec::new(), host };
        this.set_aside(|key| CONNECTOR_KEYS.contains(&key));
        this
    }

    /// Whether the keys are a whole connector's configuration. A connector may have keys of its own under any prefix.
    pub fn is_connector(&self) -> bool {
        self.unread.contains_key("connector.class")
    }

    /// Marks the matching keys as a connector's, so that they are ignored and not reported as typos.
    pub fn set_aside(&mut self, is_foreign: impl Fn(&str) -> bool) {
        let taken = self.take_unresolved(is_foreign);
        self.foreign.extend(taken.into_keys());
    }

    /// Takes keys without looking up their secrets.
    pub fn take_unresolved(&mut self, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
        let taken;
        (taken, self.unread) = std::mem::take(&mut self.unread).into_iter().partition(|(key, _)| is_wanted(key));
        taken
    }

    /// Takes a key, and fills in its secrets. Those are looked up no sooner, as a connector's secrets may not exist on
    /// this host.
    pub fn text(&mut self, key: &str) -> Result<Option<String>, ConfigError> {
        self.asked.push(key.to_owned());
        self.take_resolved(key)
    }

    fn take_resolved(&mut self, key: &str) -> Result<Option<String>, ConfigError> {
        let value = self.unread.remove(key);
        value.map(|value| self.host.resolve(value.trim()).map_err(|why| ConfigError::new(key, why))).transpose()
    }

    pub fn parse<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        self.text(key)?.map(|text| parse(&text).map_err(|why| ConfigError::new(key, why))).transpose()
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>, ConfigError> {
        self.parse(key, parse_boolean)
    }

    pub fn number<T>(&mut self, key: &str, range: std::ops::RangeInclusive<T>) -> Result<Option<T>, ConfigError>
    where
        T: FromStr + PartialOrd + std::fmt::Display,
    {
        let wanted = || format!("the value must be a whole number from {} to {}", range.start(), range.end());
        self.parse(key, |text| text.parse().ok().filter(|number| range.contains(number)).ok_or_else(wanted))
    }

    /// Takes a key whose value must be one of `choices`, in any letter case and with or without a Java package.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, ConfigError> {
        self.parse(key, |text| {
            let short = text.rsplit('.').next().unwrap_or(text);
            let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(short));
            let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            chosen
                .map(|(_, value)| *value)
                .ok_or_else(|| format!("`{text}` is not supported; the choices are {}", names()))
        })
    }

    /// Takes all unread keys under `prefix`. They do not count as asked for.
    pub fn under(&mut self, prefix: &str) -> Result<BTreeMap<String, String>, ConfigError> {
        let keys: Vec<_> = self.unread.keys().filter(|key| key.starts_with(prefix)).cloned().collect();
        let mut taken = BTreeMap::new();
        for key in keys {
            let value = self.take_resolved(&key)?.unwrap_or_default();
            taken.insert(key, value);
        }
        Ok(taken)
    }

    pub fn asked(&self) -> BTreeSet<String> {
        self.asked.iter().cloned().collect()
    }

    /// The error for an unknown key under one of reschema's prefixes. It suggests a similar key, and says `otherwise`
    /// if there is none.
    pub fn unknown(&self, key: &str, otherwise: &str) -> ConfigError {
        let near = closest(key, self.asked.iter().map(String::as_str));
        ConfigError::new(key, near.map_or(otherwise.to_owned(), |near| format!("unknown key; did you mean `{near}`?")))
    }

    /// Returns the keys that are not reschema's. A key that looks like a typo of one of reschema's is an error.
    pub fn ignored(&self) -> Result<Vec<String>, ConfigError> {
        let is_connector = self.is_connector();
        // Connectors have keys such as `proxy.port` and `topic`, which are not typos.
        let may_be_typo = |key: &&String| !(key.starts_with("proxy.") || is_connector && *key == "topic");
        for key in self.unread.keys().filter(may_be_typo) {
            let (family, rest) = key.split_once('.').unwrap_or((key, ""));
            let near_family =
                closest(family, ["source", "target", "transforms", "predicates", "errors", "missing", "limits"])
                    .filter(|near| !rest.is_empty() && (!is_connector || matches!(*near, "transforms" | "predicates")));
            let meant = match (closest(key, self.asked.iter().map(String::as_str)), near_family) {
                (Some(near), _) => near.to_owned(),
                (None, Some(near)) if near == family => return Err(ConfigError::new(key, "unknown key")),
                (None, Some(near)) => format!("{near}.{rest}"),
                (None, None) if NEEDS_SIDE.iter().any(|start| key.starts_with(start)) && !is_connector => {
                    format!("source.{key}")
                }
                (None, None) => continue,
            };
            return Err(ConfigError::new(key, format!("unknown key; did you mean `{meant}`?")));
        }
        Ok(self.unread.keys().chain(&self.foreign).cloned().collect::<BTreeSet<_>>().into_iter().collect())
    }
}
