//! `source.schema.registry.*` and `target.schema.registry.*`: how to reach a registry.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use reschema_schema_model::limits::Limits;
use reschema_transform::ConfigError;
use reschema_wire::{Registry, RegistryBuilder};

use super::keys::Keys;
use super::tls::Tls;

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

/// How to reach one registry. It has no `Debug`, as it holds secrets.
#[derive(Clone)]
pub(super) struct RegistrySettings {
    url: Option<String>,
    context: Option<String>,
    login: Option<Login>,
    headers: Vec<(&'static str, String)>,
    tls: Tls,
    retries: Option<usize>,
    /// One for each of [`DURATIONS`].
    durations_ms: Vec<Option<u64>>,
}

#[derive(Clone)]
enum Login {
    Basic(String, String),
    Token(String),
    OAuth { issuer: String, id: String, secret: String, scope: Option<String> },
}

impl RegistrySettings {
    pub fn read(keys: &mut Keys<'_>, side: &str) -> Result<Self, ConfigError> {
        let prefix = format!("{side}.schema.registry.");
        let key = |name: &str| format!("{prefix}{name}");
        let mut headers = Vec::new();
        for (name, header) in HEADERS {
            headers.extend(keys.text(&key(name))?.map(|value| (header, value)));
        }
        let settings = Self {
            url: keys.text(&key("url"))?,
            context: keys.parse(&key("context"), |name| {
                let is_legal = name.trim_matches(':').chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
                is_legal
                    .then(|| name.to_owned())
                    .ok_or("a context's name has letters, digits, `.`, `_` and `-`, as `.stage`".into())
            })?,
            login: read_login(keys, &prefix)?,
            tls: Tls::read(keys, &prefix)?,
            retries: keys.number(&key("max.retries"), 0..=10)?,
            durations_ms: DURATIONS
                .iter()
                .map(|it| keys.number(&key(it.name), it.range.clone()))
                .collect::<Result<_, _>>()?,
            headers,
        };
        match keys.under(&prefix)?.keys().next() {
            Some(unknown) => Err(keys.unknown(unknown, "this registry setting is not supported")),
            None => Ok(settings),
        }
    }

    /// What a connector tells its converters, under their own names for these keys. Its secrets may not exist here,
    /// so the caller decides what an error means.
    pub fn of_converters(keys: &mut Keys<'_>, limits: &Limits) -> Result<Self, ConfigError> {
        let (mut renamed, mut originals) = (BTreeMap::new(), BTreeMap::new());
        for converter in ["value.converter.", "key.converter."] {
            let is_for_registry = |rest: &str| {
                ["schema.registry.", "basic.auth.", "bearer.auth."].iter().any(|family| rest.starts_with(family))
            };
            for (key, value) in keys.take_unresolved(|key| key.strip_prefix(converter).is_some_and(is_for_registry)) {
                let rest = &key[converter.len()..];
                let name = format!("source.schema.registry.{}", rest.strip_prefix("schema.registry.").unwrap_or(rest));
                if renamed.insert(name.clone(), value.clone()).is_some_and(|other| other != value) {
                    return Err(ConfigError::new(key, format!("differs between the two converters; set {name}")));
                }
                originals.insert(name, key);
            }
        }
        let read = Self::read(&mut Keys::new(renamed, keys.host), "source");
        read.and_then(|settings| settings.client("source", limits).map(|_| settings)).map_err(|error| {
            ConfigError::new(originals.get(error.key()).map_or(error.key(), String::as_str), error.message())
        })
    }

    pub fn has_url(&self) -> bool {
        self.url.is_some()
    }

    /// Without a URL of its own the target is the source, and only then shares its credentials.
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
            return Err(error("must begin with https://, or the ssl.* keys would have no effect"));
        }
        let mut builder = Registry::builder(url).limits(*limits);
        builder = match &self.login {
            Some(Login::Basic(user, password)) => builder.basic_auth(user, password),
            Some(Login::Token(token)) => builder.bearer_token(token),
            Some(Login::OAuth { issuer, id, secret, scope }) => builder.oauth(issuer, id, secret, scope.as_deref()),
            None => builder,
        };
        builder = self.headers.iter().fold(builder, |it, (name, value)| it.header(name, value));
        builder = self.tls.authorities.iter().fold(builder, |it, pem| it.authorities(pem));
        builder = self.tls.identity.iter().fold(builder, |it, (chain, key)| it.identity(chain, key));
        builder = self.tls.verifies_hostname.into_iter().fold(builder, |it, verifies| it.verify_hostname(verifies));
        builder = self.retries.into_iter().fold(builder, |it, retries| it.retries(retries));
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

fn read_login(keys: &mut Keys<'_>, prefix: &str) -> Result<Option<Login>, ConfigError> {
    let key = |name: &str| format!("{prefix}{name}");
    keys.choice(&key("basic.auth.credentials.source"), &[("URL", ()), ("USER_INFO", ())])?;
    keys.choice(&key("bearer.auth.credentials.source"), &[("STATIC_TOKEN", ()), ("OAUTHBEARER", ())])?;
    let basic = keys.parse(&key("basic.auth.user.info"), |info| {
        info.split_once(':')
            .map(|(user, password)| Login::Basic(user.into(), password.into()))
            .ok_or("must be user:password".into())
    })?;
    let mut bearer = |name: &str| keys.text(&key(&format!("bearer.auth.{name}")));
    let token = bearer("token")?.map(Login::Token);
    let oauth = match (bearer("issuer.endpoint.url")?, bearer("client.id")?, bearer("client.secret")?, bearer("scope")?)
    {
        (None, None, None, None) => None,
        (Some(issuer), Some(id), Some(secret), scope) => Some(Login::OAuth { issuer, id, secret, scope }),
        _ => {
            return Err(ConfigError::new(
                key("bearer.auth.issuer.endpoint.url"),
                "OAuth needs this, bearer.auth.client.id and bearer.auth.client.secret",
            ));
        }
    };
    let mut given = [basic, token, oauth].into_iter().flatten();
    match (given.next(), given.next()) {
        (_, Some(_)) => Err(ConfigError::new(
            key("bearer.auth.token"),
            "give basic credentials, a token or OAuth, and only one of them",
        )),
        (login, None) => Ok(login),
    }
}
