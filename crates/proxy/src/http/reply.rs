//! What a caller gets back.

use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use hyper::{Response, StatusCode};
use reqwest::Body;
use reschema_transform::Finding;
use serde_json::json;

use crate::monitor::CallOutcome;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// The registry's error code for an invalid schema. It goes with the status 422.
const INVALID_SCHEMA: u32 = 42201;

/// A reply of the registry that has been read whole.
pub(crate) struct RegistryReply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The response for the caller, and how the call is counted in the metrics.
pub(crate) struct CallResponse {
    pub response: Response<Body>,
    pub outcome: CallOutcome,
}

/// Why a call ends early.
pub(crate) enum CallError {
    /// The registry has answered with an error, which the caller gets unchanged.
    Registry(Box<RegistryReply>),
    /// An error of the proxy's own, which is sent in the registry's format. The code begins with the HTTP status.
    Proxy { code: u32, message: String, outcome: CallOutcome },
}

impl RegistryReply {
    /// Turns any status but a success into an error, which ends the call.
    pub fn success(self) -> Result<Self, CallError> {
        if self.status.is_success() { Ok(self) } else { Err(CallError::Registry(self.into())) }
    }

    pub fn unchanged(self) -> CallResponse {
        self.into_response(CallOutcome::Passed)
    }

    pub(super) fn into_response(self, outcome: CallOutcome) -> CallResponse {
        let mut response = Response::new(self.body.into());
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        CallResponse { response, outcome }
    }
}

impl CallError {
    pub fn rejected(status: StatusCode, message: impl Into<String>) -> Self {
        Self::Proxy { code: status.as_u16().into(), message: message.into(), outcome: CallOutcome::Rejected }
    }

    pub fn out_of_budget() -> Self {
        Self::rejected(
            StatusCode::SERVICE_UNAVAILABLE,
            "too many large requests or replies are in progress at once; try again",
        )
    }

    /// Uses the status 503, because every client retries that, while some cache any other error for good.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::Proxy { code: 503, message: message.into(), outcome: CallOutcome::Unavailable }
    }

    /// The registry has answered, with something that the proxy cannot use.
    pub fn bad_gateway(message: impl Into<String>) -> Self {
        Self::Proxy { code: 502, message: message.into(), outcome: CallOutcome::Unavailable }
    }

    /// `place` says which schema the findings are about.
    pub fn refused(place: &str, findings: &[Finding]) -> Self {
        let reasons: Vec<_> = findings.iter().map(|finding| format!("{finding:#}")).collect();
        let message = format!("{place}: {}", reasons.join("; "));
        Self::Proxy { code: INVALID_SCHEMA, message, outcome: CallOutcome::Refused }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Proxy { outcome: CallOutcome::Refused, .. })
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Registry(reply) if reply.status == StatusCode::FORBIDDEN)
    }

    pub fn into_response(self) -> CallResponse {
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
        RegistryReply { status, headers, body: body.to_string().into() }.into_response(outcome)
    }
}
