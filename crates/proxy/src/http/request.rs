//! A caller's request, read within the limits.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use reschema_schema_model::limits::Limit;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Failure;

/// The bodies of all calls together may take this many times the limit of one.
const BODIES_AT_ONCE: usize = 4;
/// However low that limit is set.
const LEAST_ROOM: usize = 16 << 20;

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
    _room: Option<OwnedSemaphorePermit>,
}

/// Reads requests, and bounds the memory that their bodies take together.
pub(super) struct RequestReader {
    limit: Limit,
    /// One permit for each byte.
    room: Arc<Semaphore>,
}

impl RequestReader {
    pub fn new(limit: Limit) -> Self {
        let room = limit.value.saturating_mul(BODIES_AT_ONCE).clamp(LEAST_ROOM, Semaphore::MAX_PERMITS);
        Self { limit, room: Arc::new(Semaphore::new(room)) }
    }

    pub async fn read(&self, request: hyper::Request<Incoming>) -> Result<Request, Failure> {
        let (head, mut incoming) = request.into_parts();
        let path = head.uri.path();
        if head.method == Method::CONNECT || !path.starts_with('/') {
            return Err(bad_request("it stands for a registry, and is no HTTP proxy; make it the registry's URL"));
        }
        if leads_elsewhere(path) {
            return Err(bad_request("a path must have no backslash, and no segment that is `.` or `..`"));
        }
        let too_large = || Failure::rejected(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {}", self.limit));
        if incoming.size_hint().lower() > self.limit.value as u64 {
            return Err(too_large());
        }
        let mut body = Vec::new();
        let mut room: Option<OwnedSemaphorePermit> = None;
        while let Some(frame) = incoming.frame().await {
            let frame = frame.map_err(|_| bad_request("the body is cut short or malformed"))?;
            let Some(data) = frame.data_ref() else { continue };
            if body.len() + data.len() > self.limit.value {
                return Err(too_large());
            }
            let permit = self.room.clone().try_acquire_many_owned(data.len() as u32).map_err(|_| {
                Failure::rejected(StatusCode::SERVICE_UNAVAILABLE, "too many large bodies are under way; try again")
            })?;
            match &mut room {
                Some(held) => held.merge(permit),
                None => room = Some(permit),
            }
            body.extend_from_slice(data);
        }
        let mut headers = head.headers;
        remove_hop_by_hop(&mut headers);
        for name in [header::HOST, header::CONTENT_LENGTH, header::EXPECT] {
            headers.remove(name);
        }
        let query = head.uri.query().map(str::to_owned);
        Ok(Request { method: head.method, path: path.to_owned(), query, headers, body: body.into(), _room: room })
    }
}

impl Request {
    /// The first value of a query parameter, decoded.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.query.as_deref().unwrap_or_default().as_bytes());
        pairs.find(|(given, _)| given == name).map(|(_, value)| value.into_owned())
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
