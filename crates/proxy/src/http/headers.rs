//! The headers that a proxy must not pass on. Neither `hyper` nor `reqwest` removes them.

use hyper::header::{self, HeaderMap, HeaderName};

/// These headers describe one connection, and mean nothing on the next (RFC 9110, section 7.6.1).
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

/// Removes the length and the checksums of a body that has been replaced.
pub(crate) fn remove_body_checks(headers: &mut HeaderMap) {
    for name in ["content-digest", "content-length", "content-md5", "digest", "etag", "repr-digest"] {
        headers.remove(name);
    }
}

/// Removes the hop-by-hop headers, including those that the `Connection` header lists.
pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<HeaderName> = lists.flat_map(|list| list.split(',')).flat_map(|name| name.trim().parse()).collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
