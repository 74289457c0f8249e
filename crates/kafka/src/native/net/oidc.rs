//! Fetches tokens for OAUTHBEARER with OAuth's client-credentials grant.
//!
//! The registry's client in the crate `wire` has similar code, which is kept apart on purpose. This request must be the
//! one that librdkafka makes, because a job logs in with both clients under the same properties. For example, the scope
//! is sent as it is given, while `wire` percent-encodes it. Also, neither crate depends on the other.

use std::error::Error;
use std::io::Read;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use reqwest::Certificate;
use reqwest::blocking::Client;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::redirect::Policy;
use serde_json::Value;

use super::Pem;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: u64 = 1 << 20;
const MAX_LIFETIME_SECONDS: u64 = 86_400;

#[derive(Clone)]
pub(crate) struct OidcOptions {
    pub url: String,
    pub client_id: String,
    pub secret: String,
    pub scope: String,
    pub extensions: String,
    /// The CA certificates for the issuer, or `None` for those of the system.
    pub authorities: Option<Pem>,
}

/// Keeps the current token, which is used for all brokers.
#[derive(Default)]
pub(super) struct TokenCache(Mutex<Option<OidcToken>>);

struct OidcToken {
    text: String,
    renew_at: Instant,
}

impl TokenCache {
    pub fn token(&self, options: &OidcOptions) -> Result<String, String> {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let token = match held.take() {
            Some(token) if Instant::now() < token.renew_at => token,
            // While the issuer is unavailable, the old token is used until a broker refuses it.
            Some(old) => fetch(options).unwrap_or(old),
            None => fetch(options).map_err(|why| format!("the OAuth issuer gave no token: {why}"))?,
        };
        Ok(held.insert(token).text.clone())
    }

    pub fn forget(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Requests a token. An error includes neither the issuer's URL nor its reply, because both may hold secrets.
fn fetch(options: &OidcOptions) -> Result<OidcToken, Box<dyn Error>> {
    let mut client = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
    if let Some(authorities) = &options.authorities {
        client = client.tls_certs_only(Certificate::from_pem_bundle(&authorities.read()?)?);
    }
    let mut form = "grant_type=client_credentials".to_owned();
    if !options.scope.is_empty() {
        form += &format!("&scope={}", options.scope);
    }
    let request = client.build()?.post(&options.url).basic_auth(&options.client_id, Some(&options.secret));
    let request = request.header(ACCEPT, "application/json").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let response = request.body(form).send().map_err(reqwest::Error::without_url)?;

    let status = response.status();
    let reply: Value = serde_json::from_reader(response.take(MAX_REPLY_BYTES)).unwrap_or_default();
    let text = match reply["access_token"].as_str() {
        Some(text) if status.is_success() => text,
        _ => return Err(format!("it answered with the HTTP status {status}").into()),
    };
    // A token of unknown lifetime is renewed for each connection.
    let lifetime = Duration::from_secs(reply["expires_in"].as_u64().unwrap_or(0).min(MAX_LIFETIME_SECONDS));
    Ok(OidcToken { text: text.to_owned(), renew_at: Instant::now() + lifetime / 2 })
}
