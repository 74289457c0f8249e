//! HTTP for the registry client: failover, retries and limits.

use std::io::Read;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::blocking::{Client, Response};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Method, StatusCode};
use reschema_schema_model::limits::Limits;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::address::Address;
use super::endpoint::{Credentials, Endpoint};
use super::error::{RegistryError, describe};
use super::interrupt::{Interrupt, interrupted};
use super::throttle::{Permit, Throttle};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// How long one call waits in all because of `Retry-After`. A Kafka consumer may be waiting for the call.
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);
/// For a `Retry-After` of 0, or one that gives a date.
const SHORTEST_THROTTLE: Duration = Duration::from_secs(1);

pub(super) struct Http {
    pub client: Client,
    /// Never empty.
    pub endpoints: Vec<Endpoint>,
    pub headers: HeaderMap,
    pub backoff: ExponentialBuilder,
    pub address: Address,
    pub limits: Limits,
    pub state: State,
}

/// What earlier calls have taught.
#[derive(Default)]
pub(super) struct State {
    /// The index of the endpoint that answered last.
    current: AtomicUsize,
    has_answered: AtomicBool,
    throttle: Throttle,
}

pub(super) struct Request<'a> {
    pub method: Method,
    pub path: &'a str,
    pub body: Option<&'a Value>,
    pub interrupt: &'a Interrupt,
}

/// One attempt that failed.
struct Failure {
    error: RegistryError,
    cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// The registry has answered, and would say the same again.
    Lasting,
    Away,
    TimedOut,
    /// It has said how long to wait.
    Busy(Duration),
    /// An OAuth token was revoked before its time.
    StaleToken,
}

impl From<RegistryError> for Failure {
    fn from(error: RegistryError) -> Self {
        let cause = if matches!(error, RegistryError::Unavailable { .. }) { Cause::Away } else { Cause::Lasting };
        Self { error, cause }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error_code: u32,
    message: String,
}

impl Http {
    pub fn url(&self) -> &str {
        &self.endpoints[0].base
    }

    pub fn shares_endpoint(&self, other: &Self) -> bool {
        self.endpoints.iter().any(|mine| other.endpoints.iter().any(|theirs| mine.identity == theirs.identity))
    }

    pub fn call<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T, RegistryError> {
        let mut delays = self.backoff.build();
        let mut throttled = Duration::ZERO;
        let mut has_renewed_token = false;
        loop {
            let Failure { error, cause } = match self.try_each_endpoint(request) {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            match cause {
                Cause::Busy(pause) if pause <= LONGEST_THROTTLE - throttled => throttled += pause,
                Cause::StaleToken if !has_renewed_token => has_renewed_token = true,
                // Silence from the first call on points to a wrong address, which should show soon.
                Cause::TimedOut if !self.state.has_answered.load(Relaxed) => return Err(error),
                Cause::Away | Cause::TimedOut => request.interrupt.sleep(delays.next().ok_or(error)?),
                Cause::Lasting | Cause::Busy(_) | Cause::StaleToken => return Err(error),
            }
        }
    }

    /// Starts with the endpoint that answered last, and stays with the one that answers now.
    fn try_each_endpoint<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T, Failure> {
        let first = self.state.current.load(Relaxed);
        let mut index = first;
        loop {
            let permit = self.state.throttle.acquire(request.interrupt);
            let permit = permit.ok_or_else(|| Failure { error: interrupted(self.url()), cause: Cause::Lasting })?;
            let result = self.attempt(&self.endpoints[index], request, &permit);
            if !matches!(result, Err(Failure { cause: Cause::Away | Cause::TimedOut, .. })) {
                self.state.current.store(index, Relaxed);
                self.state.has_answered.store(true, Relaxed);
                return result;
            }
            index = (index + 1) % self.endpoints.len();
            if index == first {
                return result;
            }
        }
    }

    fn attempt<T: DeserializeOwned>(
        &self,
        endpoint: &Endpoint,
        request: &Request<'_>,
        permit: &Permit<'_>,
    ) -> Result<T, Failure> {
        let (url, Request { method, path, .. }) = (&endpoint.base, request);
        let response = self.send(endpoint, request)?;
        let status = response.status();
        if matches!(status.as_u16(), 408 | 429 | 500 | 502..=504) {
            let reason = format!("it answered {status} to {method} {path}");
            let Some(pause) = retry_after(&response) else {
                if status == StatusCode::TOO_MANY_REQUESTS {
                    permit.slow_down(Duration::ZERO);
                }
                return Err(unavailable(url, Some(status), reason).into());
            };
            if pause <= LONGEST_THROTTLE {
                permit.slow_down(pause);
            }
            let reason = format!("{reason}, and asks to wait {} s", pause.as_secs());
            return Err(Failure { error: unavailable(url, Some(status), reason), cause: Cause::Busy(pause) });
        }

        let mut reply = Vec::new();
        response
            .take(self.limits.reply_bytes.value as u64 + 1)
            .read_to_end(&mut reply)
            .map_err(|error| unavailable(url, None, error.to_string()))?;
        if reply.len() > self.limits.reply_bytes.value {
            let message = format!("the reply of {url} to {method} {path} is over {}", self.limits.reply_bytes);
            return Err(RegistryError::Settings(message).into());
        }
        if status.is_success() {
            return serde_json::from_slice(&reply).map_err(|_| {
                let reason = format!("its reply to {method} {path} is not a schema registry's; check the URL");
                unavailable(url, Some(status), reason).into()
            });
        }

        let error = refused(url, request, status, &reply);
        if let (StatusCode::UNAUTHORIZED, Some(Credentials::OAuth(issuer))) = (status, &endpoint.credentials) {
            issuer.forget();
            return Err(Failure { error, cause: Cause::StaleToken });
        }
        Err(error.into())
    }

    fn send(&self, endpoint: &Endpoint, request: &Request<'_>) -> Result<Response, Failure> {
        let mut builder = self
            .client
            .request(request.method.clone(), format!("{}{}", endpoint.base, request.path))
            .timeout(self.address.read_timeout)
            .headers(self.headers.clone())
            .header(ACCEPT, format!("{MEDIA_TYPE}, application/json"));
        builder = match &endpoint.credentials {
            Some(Credentials::Basic(user, password)) => builder.basic_auth(user, Some(password)),
            Some(Credentials::Bearer(token)) => builder.bearer_auth(token),
            Some(Credentials::OAuth(issuer)) => builder.bearer_auth(issuer.token(&self.client)?),
            None => builder,
        };
        if let Some(body) = request.body {
            builder = builder.header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string());
        }
        builder.send().map_err(|error| {
            if error.is_timeout() && !error.is_connect() {
                let reason = format!(
                    "no answer came within {} ms (http.read.timeout.ms)",
                    self.address.read_timeout.as_millis()
                );
                return Failure { error: unavailable(&endpoint.base, None, reason), cause: Cause::TimedOut };
            }
            unavailable(&endpoint.base, None, describe(error)).into()
        })
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim().parse().unwrap_or(0);
    Some(Duration::from_secs(seconds).max(SHORTEST_THROTTLE))
}

fn unavailable(url: &str, status: Option<StatusCode>, reason: String) -> RegistryError {
    RegistryError::Unavailable { url: url.to_owned(), status: status.map(u16::from), reason }
}

fn refused(url: &str, Request { method, path, .. }: &Request<'_>, status: StatusCode, reply: &[u8]) -> RegistryError {
    let Refusal { error_code: code, message } = serde_json::from_slice(reply).unwrap_or_default();
    let message = match status.as_u16() {
        401 => "the credentials are missing or wrong".to_owned(),
        300..=399 => "redirects are not followed; use the final URL".to_owned(),
        404 if code == 0 => "there is no such route; check the URL and its path".to_owned(),
        _ => message.chars().take(600).collect(),
    };
    let request = format!("{method} {path}");
    RegistryError::Refused { url: url.to_owned(), request, status: status.into(), code, message }
}
