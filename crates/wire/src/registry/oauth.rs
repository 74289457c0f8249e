//! OAuth's client-credentials grant. It is a single POST, which does not justify the `oauth2` crate.

use std::io::Read;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use super::error::{RegistryError, describe};
use super::escape::segment;
use crate::lock::lock;

const MAX_REPLY_BYTES: u64 = 1 << 20;

pub(super) struct OAuth {
    url: String,
    client_id: String,
    secret: String,
    form: String,
    token: Mutex<Option<AccessToken>>,
}

struct AccessToken {
    value: String,
    /// When to fetch a new token, which is some time before this one expires.
    renew_at: Instant,
}

impl OAuth {
    pub fn new(url: &str, client_id: &str, secret: &str, scope: Option<&str>) -> Self {
        let form = format!(
            "grant_type=client_credentials{}",
            scope.map_or(String::new(), |scope| format!("&scope={}", segment(scope)))
        );
        Self {
            url: url.to_owned(),
            client_id: client_id.to_owned(),
            secret: secret.to_owned(),
            form,
            token: Mutex::default(),
        }
    }

    /// A valid token for the registry at `registry_url`, which counts as unavailable while the issuer is.
    pub fn token(&self, client: &Client, registry_url: &str) -> Result<String, RegistryError> {
        let mut held = lock(&self.token);
        match held.as_ref().filter(|token| Instant::now() < token.renew_at) {
            Some(token) => Ok(token.value.clone()),
            None => Ok(held.insert(self.fetch(client, registry_url)?).value.clone()),
        }
    }

    /// Drops the cached token, which was revoked before it expired.
    pub fn forget(&self) {
        *lock(&self.token) = None;
    }

    /// Fetches a new token. Errors quote neither the issuer's reply nor more of its URL than the origin, as both may
    /// hold secrets.
    fn fetch(&self, client: &Client, registry_url: &str) -> Result<AccessToken, RegistryError> {
        let url = Url::parse(&self.url)
            .map_err(|_| RegistryError::Settings("the OAuth issuer's address is not a URL".into()))?;
        let issuer = url.origin().ascii_serialization();
        let unavailable = |why: String| RegistryError::Unavailable {
            url: registry_url.to_owned(),
            status: None,
            reason: format!("no token for it could be fetched from the OAuth issuer at {issuer}: {why}"),
        };
        let request = client
            .post(url)
            .basic_auth(&self.client_id, Some(&self.secret))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let response = request.body(self.form.clone()).send().map_err(|error| unavailable(describe(error)))?;
        let status = response.status();
        let reply: Value = serde_json::from_reader(response.take(MAX_REPLY_BYTES)).unwrap_or_default();
        match (status.as_u16(), reply["access_token"].as_str()) {
            (200, Some(token)) => {
                let life = Duration::from_secs(reply["expires_in"].as_u64().unwrap_or(300).min(86_400));
                Ok(AccessToken { value: token.to_owned(), renew_at: Instant::now() + life * 4 / 5 })
            }
            (408 | 429 | 500.., _) => Err(unavailable(format!("the issuer answered {status}"))),
            _ => Err(RegistryError::Settings(format!(
                "the OAuth issuer at {issuer} answered {status} and gave no token; check its URL, the client's id and \
                 secret, and the scope"
            ))),
        }
    }
}
