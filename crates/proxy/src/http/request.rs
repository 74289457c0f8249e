//! A caller's request, read within the limits.

use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap};
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use reschema_schema_model::limits::Limit;

use super::CallError;
use super::budget::{BodyBudget, BodyError};
use super::headers::remove_hop_by_hop;

/// The bodies of all calls together may take this many times the limit of one.
const BODIES_AT_ONCE: usize = 4;

pub(crate) struct CallerRequest {
    pub method: Method,
    /// The path as it was sent, still percent-encoded.
    pub path: String,
    pub query: Option<String>,
    /// The headers that are passed on to the registry.
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(super) struct RequestReader {
    limit: Limit,
    budget: BodyBudget,
}

impl RequestReader {
    pub fn new(limit: Limit) -> Self {
        Self { limit, budget: BodyBudget::new(limit.value.saturating_mul(BODIES_AT_ONCE)) }
    }

    pub async fn read(&self, request: hyper::Request<Incoming>) -> Result<CallerRequest, CallError> {
        let (head, incoming) = request.into_parts();
        let path = head.uri.path();
        if head.method == Method::CONNECT || !path.starts_with('/') {
            return Err(bad_request(
                "this is not a general HTTP proxy; set its address as the client's schema.registry.url instead",
            ));
        }
        if leads_elsewhere(path) {
            return Err(bad_request("a path must have no backslash, and no segment that is `.` or `..`"));
        }
        let body = self.budget.read(incoming, self.limit.value).await.map_err(|error| match error {
            BodyError::TooLarge => {
                CallError::rejected(StatusCode::PAYLOAD_TOO_LARGE, format!("the request's body is over {}", self.limit))
            }
            BodyError::Full => CallError::out_of_budget(),
            BodyError::BrokenOff => bad_request("the request's body is cut short or malformed"),
        })?;
        let mut headers = head.headers;
        remove_hop_by_hop(&mut headers);
        for name in [header::HOST, header::CONTENT_LENGTH, header::EXPECT] {
            headers.remove(name);
        }
        let query = head.uri.query().map(str::to_owned);
        Ok(CallerRequest { method: head.method, path: path.to_owned(), query, headers, body })
    }
}

impl CallerRequest {
    /// The first value of a query parameter, decoded.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.query.as_deref().unwrap_or_default().as_bytes());
        pairs.find(|(given, _)| given == name).map(|(_, value)| value.into_owned())
    }
}

/// Whether a URL parser or a server could resolve the path to a place outside the registry's API, or to a different
/// call. The path is decoded first, because a gateway may decode `%2F` before it resolves the dots.
fn leads_elsewhere(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let is_dots = |segment: &str| matches!(segment.split(';').next(), Some("." | ".."));
    path.contains('\\') || decoded.split('/').any(is_dots)
}

fn bad_request(message: &str) -> CallError {
    CallError::rejected(StatusCode::BAD_REQUEST, message)
}
