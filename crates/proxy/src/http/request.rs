//! A caller's request, read within the limits.

use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use reschema_schema_model::limits::Limit;

use super::Failure;
use super::room::{ReadError, Room};

/// The bodies of all calls together may take this many times the limit of one.
const BODIES_AT_ONCE: usize = 4;

/// They are about one connection, and mean nothing on the next.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(crate) struct Request {
    pub method: Method,
    /// As it was sent, still percent-encoded.
    pub path: String,
    pub query: Option<String>,
    /// Those that go on to the registry.
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(super) struct RequestReader {
    limit: Limit,
    room: Room,
}

impl RequestReader {
    pub fn new(limit: Limit) -> Self {
        Self { limit, room: Room::new(limit.value.saturating_mul(BODIES_AT_ONCE)) }
    }

    pub async fn read(&self, request: hyper::Request<Incoming>) -> Result<Request, Failure> {
        let (head, incoming) = request.into_parts();
        let path = head.uri.path();
        if head.method == Method::CONNECT || !path.starts_with('/') {
            return Err(bad_request("it stands for a registry, and is no HTTP proxy; make it the registry's URL"));
        }
        if leads_elsewhere(path) {
            return Err(bad_request("a path must have no backslash, and no segment that is `.` or `..`"));
        }
        let body = self.room.read(incoming, self.limit.value).await.map_err(|error| match error {
            ReadError::TooLarge => {
                Failure::rejected(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {}", self.limit))
            }
            ReadError::Full => Failure::full(),
            ReadError::BrokenOff => bad_request("the body is cut short or malformed"),
        })?;
        let mut headers = head.headers;
        remove_hop_by_hop(&mut headers);
        for name in [header::HOST, header::CONTENT_LENGTH, header::EXPECT] {
            headers.remove(name);
        }
        let query = head.uri.query().map(str::to_owned);
        Ok(Request { method: head.method, path: path.to_owned(), query, headers, body })
    }
}

impl Request {
    /// The first value of a query parameter, decoded.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.query.as_deref().unwrap_or_default().as_bytes());
        pairs.find(|(given, _)| given == name).map(|(_, value)| value.into_owned())
    }
}

/// For a body that has been replaced.
pub(crate) fn remove_body_checks(headers: &mut HeaderMap) {
    for name in ["content-digest", "content-length", "content-md5", "digest", "etag", "repr-digest"] {
        headers.remove(name);
    }
}

pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<HeaderName> = lists.flat_map(|list| list.split(',')).flat_map(|name| name.trim().parse()).collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// Whether a URL parser or a server could take the path out of the registry's own, or make another call of it.
/// A gateway may decode `%2F` before it resolves the dots.
fn leads_elsewhere(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let is_dots = |segment: &str| matches!(segment.split(';').next(), Some("." | ".."));
    path.contains('\\') || decoded.split('/').any(is_dots)
}

fn bad_request(message: &str) -> Failure {
    Failure::rejected(StatusCode::BAD_REQUEST, message)
}
