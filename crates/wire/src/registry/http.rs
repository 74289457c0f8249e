//! HTTP for the registry client: failover, retries and limits.
//!
//! `backon` supplies only the delays. Its retry loop does not fit, as a wait must end on an interrupt, and
//! `Retry-After` and a renewed token do not count as retries.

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

/// The longest total time that one call waits because of `Retry-After`. A Kafka consumer may be waiting for the call.
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);
/// The wait for a `Retry-After` header that is 0, or that gives a date.
const SHORTEST_THROTTLE: Duration = Duration::from_secs(1);

pub(super) struct Http {
    pub client: Client,
    /// There is at least one endpoint.
    pub endpoints: Vec<Endpoint>,
    pub headers: HeaderMap,
    pub backoff: ExponentialBuilder,
    pub address: Address,
    pub limits: Limits,
    pub history: CallHistory,
}

/// What earlier calls have shown about the registry.
#[derive(Default)]
pub(super) struct CallHistory {
    /// The index of the endpoint that answered last.
    current: AtomicUsize,
    has_answered: AtomicBool,
    throttle: Throttle,
}

pub(super) struct ApiRequest<'a> {
    pub method: Method,
    pub path: &'a str,
    pub body: Option<&'a Value>,
    pub interrupt: &'a Interrupt,
}

/// One attempt that failed.
struct FailedAttempt {
    error: RegistryError,
    kind: AttemptFailure,
}

#[derive(Clone, Copy, PartialEq)]
enum AttemptFailure {
    /// A retry would end the same way.
    Permanent,
    Unavailable,
    TimedOut,
    /// The registry has said how long to wait.
    Busy(Duration),
    /// An OAuth token was revoked before it expired.
    StaleToken,
}

impl From<RegistryError> for FailedAttempt {
    fn from(error: RegistryError) -> Self {
        let kind = if matches!(error, RegistryError::Unavailable { .. }) {
            AttemptFailure::Unavailable
        } else {
            AttemptFailure::Permanent
        };
        Self { error, kind }
    }
}

/// The body of a registry's error response.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorReply {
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

    pub fn call<T: DeserializeOwned>(&self, request: &ApiRequest<'_>) -> Result<T, RegistryError> {
        let mut delays = self.backoff.build();
        let mut throttled = Duration::ZERO;
        let mut has_renewed_token = false;
        loop {
            let FailedAttempt { error, kind } = match self.try_each_endpoint(request) {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            match kind {
                AttemptFailure::Busy(pause) if pause <= LONGEST_THROTTLE - throttled => throttled += pause,
                AttemptFailure::StaleToken if !has_renewed_token => has_renewed_token = true,
                // If the registry has never answered, the address is probably wrong, and the user should learn that
                // soon.
                AttemptFailure::TimedOut if !self.history.has_answered.load(Relaxed) => return Err(error),
                AttemptFailure::Unavailable | AttemptFailure::TimedOut => {
                    request.interrupt.sleep(delays.next().ok_or(error)?)
                }
                AttemptFailure::Permanent | AttemptFailure::Busy(_) | AttemptFailure::StaleToken => return Err(error),
            }
        }
    }

    /// Starts with the endpoint that answered last, and stays with the one that answers now.
    fn try_each_endpoint<T: DeserializeOwned>(&self, request: &ApiRequest<'_>) -> Result<T, FailedAttempt> {
        let first = self.history.current.load(Relaxed);
        let mut index = first;
        loop {
            let permit = self.history.throttle.acquire(request.interrupt);
            let permit = permit
                .ok_or_else(|| FailedAttempt { error: interrupted(self.url()), kind: AttemptFailure::Permanent })?;
            let result = self.attempt(&self.endpoints[index], request, &permit);
            if !matches!(
                result,
                Err(FailedAttempt { kind: AttemptFailure::Unavailable | AttemptFailure::TimedOut, .. })
            ) {
                self.history.current.store(index, Relaxed);
                self.history.has_answered.store(true, Relaxed);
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
        request: &ApiRequest<'_>,
        permit: &Permit<'_>,
    ) -> Result<T, FailedAttempt> {
        let url = &endpoint.base;
        let ApiRequest { method, path, .. } = request;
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
            return Err(FailedAttempt {
                error: unavailable(url, Some(status), reason),
                kind: AttemptFailure::Busy(pause),
            });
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
                let reason =
                    format!("its reply to {method} {path} does not look like a schema registry's; check the URL");
                unavailable(url, Some(status), reason).into()
            });
        }

        let error = refused(url, request, status, &reply);
        if let (StatusCode::UNAUTHORIZED, Some(Credentials::OAuth(issuer))) = (status, &endpoint.credentials) {
            issuer.forget();
            return Err(FailedAttempt { error, kind: AttemptFailure::StaleToken });
        }
        Err(error.into())
    }

    fn send(&self, endpoint: &Endpoint, request: &ApiRequest<'_>) -> Result<Response, FailedAttempt> {
        let mut builder = self
            .client
            .request(request.method.clone(), format!("{}{}", endpoint.base, request.path))
            .timeout(self.address.read_timeout)
            .headers(self.headers.clone())
            .header(ACCEPT, format!("{MEDIA_TYPE}, application/json"));
        builder = match &endpoint.credentials {
            Some(Credentials::Basic { user, password }) => builder.basic_auth(user, Some(password)),
            Some(Credentials::Bearer(token)) => builder.bearer_auth(token),
            Some(Credentials::OAuth(issuer)) => builder.bearer_auth(issuer.token(&self.client, &endpoint.base)?),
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
                return FailedAttempt {
                    error: unavailable(&endpoint.base, None, reason),
                    kind: AttemptFailure::TimedOut,
                };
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

fn refused(
    url: &str,
    ApiRequest { method, path, .. }: &ApiRequest<'_>,
    status: StatusCode,
    reply: &[u8],
) -> RegistryError {
    let ErrorReply { error_code: code, message } = serde_json::from_slice(reply).unwrap_or_default();
    let message = match status.as_u16() {
        401 => "the credentials are missing or wrong".to_owned(),
        300..=399 => "redirects are not followed; use the final URL".to_owned(),
        // Confluent's codes for a missing subject or schema have five digits, so this is the web server's own answer.
        404 if code == 0 || code == 404 => "the server has no such path; check the URL and its path, which for \
                                            Apicurio is /apis/ccompat/v6 or /apis/ccompat/v7"
            .to_owned(),
        _ => message.chars().take(600).collect(),
    };
    let request = format!("{method} {path}");
    RegistryError::Refused { url: url.to_owned(), request, status: status.into(), code, message }
}
