//! What a caller gets back.

use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use hyper::{Response, StatusCode};
use reqwest::Body;
use reschema_transform::Finding;
use serde_json::json;

use crate::monitor::Outcome;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// The registry's code for a schema that it will not take.
const INVALID_SCHEMA: u32 = 42201;

/// A reply of the registry that has been read whole.
pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(crate) struct Answer {
    pub response: Response<Body>,
    pub outcome: Outcome,
}

/// Why a call ends early.
pub(crate) enum Failure {
    /// The registry has said no, and the caller gets its words.
    Registry(Box<Reply>),
    /// The proxy says no, in the registry's format. The code begins with the status.
    Proxy { code: u32, message: String, outcome: Outcome },
}

impl Reply {
    /// Anything but a success ends the call.
    pub fn success(self) -> Result<Self, Failure> {
        if self.status.is_success() { Ok(self) } else { Err(Failure::Registry(self.into())) }
    }

    pub fn unchanged(self) -> Answer {
        self.answer(Outcome::Passed)
    }

    pub(super) fn answer(self, outcome: Outcome) -> Answer {
        let mut response = Response::new(self.body.into());
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        Answer { response, outcome }
    }
}

impl Failure {
    pub fn rejected(status: StatusCode, message: impl Into<String>) -> Self {
        Self::Proxy { code: status.as_u16().into(), message: message.into(), outcome: Outcome::Rejected }
    }

    pub fn full() -> Self {
        Self::rejected(StatusCode::SERVICE_UNAVAILABLE, "too many large bodies are under way; try again")
    }

    /// Every client retries a 503, and some keep any other error for good.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::Proxy { code: 503, message: message.into(), outcome: Outcome::Unavailable }
    }

    /// The registry has answered, with something that the proxy cannot use.
    pub fn bad_gateway(message: impl Into<String>) -> Self {
        Self::Proxy { code: 502, message: message.into(), outcome: Outcome::Unavailable }
    }

    /// `place` says which schema the findings are about.
    pub fn refused(place: &str, findings: &[Finding]) -> Self {
        let reasons: Vec<_> = findings.iter().map(|finding| format!("{finding:#}")).collect();
        let message = format!("{place}: {}", reasons.join("; "));
        Self::Proxy { code: INVALID_SCHEMA, message, outcome: Outcome::Refused }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Proxy { outcome: Outcome::Refused, .. })
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Registry(reply) if reply.status == StatusCode::FORBIDDEN)
    }

    pub fn answer(self) -> Answer {
        let (code, message, outcome) = match self {
            Self::Registry(reply) => return reply.unchanged(),
            Self::Proxy { code, message, outcome } => (code, message, outcome),
        };
        let status = if code == INVALID_SCHEMA { code / 100 } else { code };
        let status = StatusCode::from_u16(status as u16).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
        if status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        let body = json!({ "error_code": code, "message": format!("reschema proxy: {message}") });
        Reply { status, headers, body: body.to_string().into() }.answer(outcome)
    }
}
