//! Reads `source.schema.registry.*` and `target.schema.registry.*`, which say how to reach a registry.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use reschema_schema_model::limits::Limits;
use reschema_transform::ConfigError;
use reschema_wire::{Registry, RegistryBuilder};

use super::keys::JobKeys;
use super::tls::{Identity, Tls};

/// Confluent Cloud's keys, and the headers that they become.
const HEADERS: [(&str, &str); 2] = [
    ("bearer.auth.logical.cluster", "target-sr-cluster"),
    ("bearer.auth.identity.pool.id", "confluent-identity-pool-id"),
];

/// A key that takes milliseconds.
struct DurationKey {
    name: &'static str,
    range: RangeInclusive<u64>,
    set: fn(RegistryBuilder, Duration) -> RegistryBuilder,
}

/// All but the last are Java's keys.
const DURATIONS: [DurationKey; 5] = [
    DurationKey { name: "retries.wait.ms", range: 0..=20_000, set: RegistryBuilder::first_wait },
    DurationKey { name: "retries.max.wait.ms", range: 0..=60_000, set: RegistryBuilder::longest_wait },
    DurationKey { name: "http.connect.timeout.ms", range: 1..=600_000, set: RegistryBuilder::connect_timeout },
    DurationKey { name: "http.read.timeout.ms", range: 1..=600_000, set: RegistryBuilder::read_timeout },
    DurationKey { name: "max.lag.ms", range: 0..=60_000, set: RegistryBuilder::max_lag },
];

/// The settings of one registry's client. The type does not implement `Debug`, as it holds secrets.
#[derive(Clone)]
pub(super) struct RegistrySettings {
    url: Option<String>,
    context: Option<String>,
    login: Option<RegistryLogin>,
    headers: Vec<(&'static str, String)>,
    tls: Tls,
    retries: Option<usize>,
    /// The value of each key in [`DURATIONS`], in the same order.
    durations_ms: Vec<Option<u64>>,
}

#[derive(Clone)]
enum RegistryLogin {
    Basic(String, String),
    Token(String),
    OAuth { issuer: String, id: String, secret: String, scope: Option<String> },
}

impl RegistrySettings {
    pub fn read(keys: &mut JobKeys<'_>, side: &str) -> Result<Self, ConfigError> {
        let prefix = format!("{side}.schema.registry.");
        let key = |name: &str| format!("{prefix}{name}");
        let mut headers = Vec::new();
        for (name, header) in HEADERS {
            if let Some(value) = keys.text(&key(name))? {
                headers.push((header, value));
            }
        }
        let settings = Self {
            url: keys.text(&key("url"))?,
            context: keys.parse(&key("context"), parse_context)?,
            login: read_login(keys, &prefix)?,
            tls: Tls::read(keys, &prefix)?,
            retries: keys.number(&key("max.retries"), 0..=10)?,
            durations_ms: DURATIONS
                .iter()
                .map(|duration| keys.number(&key(duration.name), duration.range.clone()))
                .collect::<Result<_, _>>()?,
            headers,
        };
        match keys.under(&prefix)?.keys().next() {
            Some(unknown) => Err(keys.unknown(unknown, "this registry setting is not supported")),
            None => Ok(settings),
        }
    }

    /// Reads the registry settings that a connector gives its converters, such as
    /// `value.converter.schema.registry.url`. The connector's secrets may not exist on this host, so the caller decides
    /// what an error means.
    pub fn of_converters(keys: &mut JobKeys<'_>, limits: &Limits) -> Result<Self, ConfigError> {
        let mut renamed = BTreeMap::new();
        let mut originals = BTreeMap::new();
        for converter in ["value.converter.", "key.converter."] {
            let is_for_registry = |rest: &str| {
                ["schema.registry.", "basic.auth.", "bearer.auth."].iter().any(|family| rest.starts_with(family))
            };
            for (key, value) in keys.take_unresolved(|key| key.strip_prefix(converter).is_some_and(is_for_registry)) {
                let rest = &key[converter.len()..];
                let name = format!("source.schema.registry.{}", rest.strip_prefix("schema.registry.").unwrap_or(rest));
                if renamed.insert(name.clone(), value.clone()).is_some_and(|other| other != value) {
                    return Err(ConfigError::new(
                        key,
                        format!(
                            "the key converter and the value converter have different values for this setting; set \
                             {name} instead"
                        ),
                    ));
                }
                originals.insert(name, key);
            }
        }
        let read = Self::read(&mut JobKeys::new(renamed, keys.host), "source");
        read.and_then(|settings| settings.client("source", limits).map(|_| settings)).map_err(|error| {
            ConfigError::new(originals.get(error.key()).map_or(error.key(), String::as_str), error.message())
        })
    }

    pub fn has_url(&self) -> bool {
        self.url.is_some()
    }

    /// Fills in what is not set from `source`, unless these settings have a URL of their own. So credentials are never
    /// sent to another registry.
    pub fn or_else(self, source: &Self) -> Self {
        if self.url.is_some() {
            return self;
        }
        let source = source.clone();
        Self {
            url: source.url,
            context: self.context.or(source.context),
            login: self.login.or(source.login),
            headers: if self.headers.is_empty() { source.headers } else { self.headers },
            tls: Tls {
                authorities: self.tls.authorities.or(source.tls.authorities),
                identity: self.tls.identity.or(source.tls.identity),
                verifies_hostname: self.tls.verifies_hostname.or(source.tls.verifies_hostname),
            },
            retries: self.retries.or(source.retries),
            durations_ms: self
                .durations_ms
                .into_iter()
                .zip(source.durations_ms)
                .map(|(own, source)| own.or(source))
                .collect(),
        }
    }

    pub fn at(&self, url: &str) -> Self {
        Self { url: Some(url.to_owned()), ..self.clone() }
    }

    pub fn client(&self, side: &str, limits: &Limits) -> Result<Option<Registry>, ConfigError> {
        let error = |why: &str| ConfigError::new(format!("{side}.schema.registry.url"), why);
        let Some(url) = &self.url else { return Ok(None) };
        if self.tls.is_set() && url.to_ascii_lowercase().contains("http://") {
            return Err(error(
                "the URL must begin with https://, as the registry's ssl.* keys would have no effect otherwise",
            ));
        }
        let mut builder = Registry::builder(url).limits(*limits);
        builder = match &self.login {
            Some(RegistryLogin::Basic(user, password)) => builder.basic_auth(user, password),
            Some(RegistryLogin::Token(token)) => builder.bearer_token(token),
            Some(RegistryLogin::OAuth { issuer, id, secret, scope }) => {
                builder.oauth(issuer, id, secret, scope.as_deref())
            }
            None => builder,
        };
        for (name, value) in &self.headers {
            builder = builder.header(name, value);
        }
        if let Some(pem) = &self.tls.authorities {
            builder = builder.authorities(pem);
        }
        if let Some(Identity { chain, key }) = &self.tls.identity {
            builder = builder.identity(chain, key);
        }
        if let Some(verifies) = self.tls.verifies_hostname {
            builder = builder.verify_hostname(verifies);
        }
        if let Some(retries) = self.retries {
            builder = builder.retries(retries);
        }
        for (key, milliseconds) in DURATIONS.iter().zip(&self.durations_ms) {
            if let Some(milliseconds) = milliseconds {
                builder = (key.set)(builder, Duration::from_millis(*milliseconds));
            }
        }
        let registry = builder.build().map_err(|why| error(&why.to_string()))?;
        // The key wins over a context in the URL, which a target may have taken over from the source.
        Ok(Some(self.context.as_ref().map_or(registry.clone(), |name| registry.in_context(name))))
    }
}

fn parse_context(name: &str) -> Result<String, String> {
    if name.trim_matches(':').chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        Ok(name.to_owned())
    } else {
        Err("a context's name may have only letters, digits, `.`, `_` and `-`, as in `.stage`".into())
    }
}

fn read_login(keys: &mut JobKeys<'_>, prefix: &str) -> Result<Option<RegistryLogin>, ConfigError> {
    let key = |name: &str| format!("{prefix}{name}");
    keys.choice(&key("basic.auth.credentials.source"), &[("URL", ()), ("USER_INFO", ())])?;
    keys.choice(&key("bearer.auth.credentials.source"), &[("STATIC_TOKEN", ()), ("OAUTHBEARER", ())])?;
    let basic = keys.parse(&key("basic.auth.user.info"), |info| {
        info.split_once(':')
            .map(|(user, password)| RegistryLogin::Basic(user.into(), password.into()))
            .ok_or("the value must be user:password".into())
    })?;
    let mut bearer = |name: &str| keys.text(&key(&format!("bearer.auth.{name}")));
    let token = bearer("token")?.map(RegistryLogin::Token);
    let oauth = match (bearer("issuer.endpoint.url")?, bearer("client.id")?, bearer("client.secret")?, bearer("scope")?)
    {
        (None, None, None, None) => None,
        (Some(issuer), Some(id), Some(secret), scope) => Some(RegistryLogin::OAuth { issuer, id, secret, scope }),
        _ => {
            return Err(ConfigError::new(
                key("bearer.auth.issuer.endpoint.url"),
                "OAuth needs this key, bearer.auth.client.id and bearer.auth.client.secret; set all three",
            ));
        }
    };
    let mut given = [basic, token, oauth].into_iter().flatten();
    match (given.next(), given.next()) {
        (_, Some(_)) => Err(ConfigError::new(
            key("bearer.auth.token"),
            "the registry is given more than one login; keep only one of basic.auth.user.info, bearer.auth.token and \
             the OAuth keys",
        )),
        (login, None) => Ok(login),
    }
}
