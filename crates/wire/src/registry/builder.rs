//! The settings of a registry client.

use std::sync::Arc;
use std::sync::OnceLock;
use std::time::Duration;

use backon::ExponentialBuilder;
use reqwest::blocking::Client;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Identity, redirect};
use reschema_schema_model::limits::Limits;

use super::endpoint::{Credentials, Endpoint};
use super::error::describe;
use super::http::{CallHistory, Http};
use super::interrupt::Interrupt;
use super::oauth::OAuth;
use super::{Address, Backend, Registry, RegistryError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const READ_TIMEOUT: Duration = Duration::from_secs(15);

/// The settings of a [`Registry`].
#[derive(Clone)]
pub struct RegistryBuilder {
    urls: String,
    credentials: Option<Credentials>,
    retries: usize,
    first_wait: Duration,
    longest_wait: Duration,
    connect_timeout: Duration,
    read_timeout: Duration,
    max_lag: Duration,
    headers: Vec<(String, String)>,
    authorities: Option<String>,
    identity: Option<ClientIdentity>,
    verifies_hostname: bool,
    limits: Limits,
}

/// A client certificate's chain and its PKCS#8 key, both as PEM.
#[derive(Clone)]
struct ClientIdentity {
    chain: String,
    key: String,
}

impl RegistryBuilder {
    pub(super) fn new(urls: &str) -> Self {
        Self {
            urls: urls.to_owned(),
            credentials: None,
            retries: 3,
            first_wait: Duration::from_millis(250),
            longest_wait: Duration::from_secs(20),
            connect_timeout: CONNECT_TIMEOUT,
            read_timeout: READ_TIMEOUT,
            max_lag: Duration::from_secs(3),
            headers: Vec::new(),
            authorities: None,
            identity: None,
            limits: Limits::default(),
            verifies_hostname: true,
        }
    }

    /// Basic authentication, in place of any user and password in the URL.
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        Self { credentials: Some(Credentials::Basic { user: user.to_owned(), password: password.to_owned() }), ..self }
    }

    /// A fixed bearer token.
    pub fn bearer_token(self, token: &str) -> Self {
        Self { credentials: Some(Credentials::Bearer(token.to_owned())), ..self }
    }

    /// Bearer tokens from an OAuth issuer's token URL, by the client-credentials grant. They are renewed before
    /// they expire.
    pub fn oauth(self, token_url: &str, client_id: &str, secret: &str, scope: Option<&str>) -> Self {
        Self {
            credentials: Some(Credentials::OAuth(Arc::new(OAuth::new(token_url, client_id, secret, scope)))),
            ..self
        }
    }

    /// A header for every call to the registry.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// The certificate authorities to trust, as PEM, in place of the system's.
    pub fn authorities(self, pem: &str) -> Self {
        Self { authorities: Some(pem.to_owned()), ..self }
    }

    /// A client certificate's chain and its PKCS#8 key, both as PEM.
    pub fn identity(self, chain: &str, key: &str) -> Self {
        Self { identity: Some(ClientIdentity { chain: chain.to_owned(), key: key.to_owned() }), ..self }
    }

    /// Whether the server's certificate must name its host, as by default.
    pub fn verify_hostname(self, verifies_hostname: bool) -> Self {
        Self { verifies_hostname, ..self }
    }

    /// How often a call is repeated after a network failure or a status of 408, 429, 500, 502, 503 or
    /// 504. The default is 3. Each time, every URL is tried. Waiting for a `Retry-After` does not count.
    pub fn retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    /// The wait before the first retry; it doubles each time, with jitter. The default is 250 ms.
    pub fn first_wait(self, first_wait: Duration) -> Self {
        Self { first_wait, ..self }
    }

    /// The longest wait before a retry. The default is 20 s.
    pub fn longest_wait(self, longest_wait: Duration) -> Self {
        Self { longest_wait, ..self }
    }

    /// How long connecting may take. The default is 3 s.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// How long an answer may take. The default is 15 s.
    pub fn read_timeout(self, read_timeout: Duration) -> Self {
        Self { read_timeout, ..self }
    }

    /// How far a replica of the registry may lag behind a write. A rewriter keeps asking for this long before it
    /// believes that something is not there. The default is 3 s.
    pub fn max_lag(self, max_lag: Duration) -> Self {
        Self { max_lag, ..self }
    }

    /// Replaces the default limits on the registry's replies and on the schemas in them.
    #[doc(hidden)]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Checks the settings and creates the client, without calling the registry.
    pub fn build(self) -> Result<Registry, RegistryError> {
        let endpoints = self.urls.split(',').map(|url| Endpoint::new(url.trim(), self.credentials.clone()));
        let endpoints: Vec<_> = endpoints.collect::<Result<_, _>>()?;
        let context = endpoints[0].context.clone();
        if endpoints.iter().any(|endpoint| endpoint.context != context) {
            return Err(RegistryError::Settings(
                "the registry's URLs name different contexts; give them all the same context".into(),
            ));
        }
        let header = |(name, value): &(String, String)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        let headers = self.headers.iter().map(header).collect::<Option<HeaderMap>>();
        let headers = headers.ok_or_else(|| {
            RegistryError::Settings(
                "the name or value of a header for the registry has characters that HTTP forbids".into(),
            )
        })?;
        // Loading the system's certificate authorities takes some 40 ms, so all registries with the default TLS
        // settings and connect timeout share one HTTP client.
        static DEFAULT_CLIENT: OnceLock<Result<Client, String>> = OnceLock::new();
        let client = match (&self.authorities, &self.identity, self.verifies_hostname, self.connect_timeout) {
            (None, None, true, CONNECT_TIMEOUT) => {
                DEFAULT_CLIENT.get_or_init(|| self.client().map_err(describe)).clone()
            }
            _ => self.client().map_err(describe),
        };
        let client = client.map_err(RegistryError::Settings)?;
        let backoff = ExponentialBuilder::new()
            .with_min_delay(self.first_wait.min(self.longest_wait))
            .with_max_delay(self.longest_wait)
            .with_max_times(self.retries)
            .with_jitter();
        let has_login = endpoints.iter().any(|endpoint| endpoint.credentials.is_some());
        let address = Address {
            urls: endpoints.iter().map(|endpoint| endpoint.base.clone()).collect(),
            context: String::new(),
            authorities: self.authorities,
            verifies_hostname: self.verifies_hostname,
            connect_timeout: self.connect_timeout,
            read_timeout: self.read_timeout,
            had_credentials: has_login || self.identity.is_some() || !headers.is_empty(),
        };
        let http =
            Http { client, endpoints, headers, backoff, address, limits: self.limits, history: CallHistory::default() };
        let registry = Registry {
            backend: Backend::Server(http).into(),
            context: String::new(),
            max_lag: self.max_lag,
            dialect: Arc::default(),
            interrupt: Interrupt::default(),
        };
        Ok(registry.in_context(&context))
    }

    fn client(&self) -> reqwest::Result<Client> {
        // A redirect could carry credentials or a schema to another host.
        let mut client = Client::builder()
            .redirect(redirect::Policy::none())
            .tls_danger_accept_invalid_hostnames(!self.verifies_hostname);
        if let Some(pem) = &self.authorities {
            client = client.tls_certs_only(Certificate::from_pem_bundle(pem.as_bytes())?);
        }
        if let Some(ClientIdentity { chain, key }) = &self.identity {
            client = client.identity(Identity::from_pkcs8_pem(chain.as_bytes(), key.as_bytes())?);
        }
        client.connect_timeout(self.connect_timeout).timeout(READ_TIMEOUT).build()
    }
}
