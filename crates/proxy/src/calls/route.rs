//! What a request asks for, as far as the proxy cares. It must recognise every spelling that a registry accepts,
//! or that call would pass through with its old schema. Routing crates match one exact spelling under a known prefix,
//! so the path is matched here.

use hyper::Method;
use percent_encoding::percent_decode_str;
use reschema_wire::internal::segment;

#[derive(Debug, PartialEq)]
pub(super) enum ApiRoute {
    Register {
        subject: String,
    },
    Lookup {
        subject: String,
    },
    /// A test of compatibility, with the version to test against, if it names one.
    Test {
        subject: String,
        version: Option<String>,
    },
    /// One version of a subject, by its number or by its metadata.
    Version {
        subject: String,
    },
    Id(String),
    Guid(String),
    Other,
}

/// A request's path, split into its prefix and its route.
#[derive(Debug, PartialEq)]
pub(super) struct ParsedPath {
    /// What comes before the route, such as `/contexts/.stage` or Apicurio's `/apis/ccompat/v7`. The proxy's own
    /// requests for the call begin with it too.
    pub prefix: String,
    pub route: ApiRoute,
    /// If the call asks for a schema's bare text, this is the path that also returns its type and its references.
    pub whole_schema: Option<String>,
}

impl ParsedPath {
    pub fn new(method: &Method, path: &str) -> Self {
        // Java's servers take what follows `;` for parameters, and ignore an empty segment at the end.
        let names = path.split('/').filter_map(|segment| segment.split(';').next()).filter(|name| !name.is_empty());
        let decoded: Vec<_> = names.map(|name| percent_decode_str(name).decode_utf8_lossy()).collect();
        let all: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        for start in 0..all.len() {
            let (prefix, rest) = all.split_at(start);
            let (segments, whole_schema) = match rest {
                ["schemas", "ids", _, "schema"] | ["subjects", _, "versions", _, "schema"] => {
                    let whole = &rest[..rest.len() - 1];
                    (whole, Some(join(whole)))
                }
                _ => (rest, None),
            };
            let route = ApiRoute::new(method, segments);
            if route != ApiRoute::Other {
                return Self { prefix: join(prefix), route, whole_schema };
            }
        }
        Self { prefix: String::new(), route: ApiRoute::Other, whole_schema: None }
    }
}

fn join(segments: &[&str]) -> String {
    segments.iter().map(|name| format!("/{}", segment(name))).collect()
}

impl ApiRoute {
    fn new(method: &Method, segments: &[&str]) -> Self {
        match (method.as_str(), segments) {
            ("POST", &["subjects", subject, "versions"]) => Self::Register { subject: subject.into() },
            ("POST", &["subjects", subject]) => Self::Lookup { subject: subject.into() },
            ("POST", &["compatibility", "subjects", subject, "versions"]) => {
                Self::Test { subject: subject.into(), version: None }
            }
            ("POST", &["compatibility", "subjects", subject, "versions", version]) => {
                Self::Test { subject: subject.into(), version: Some(version.into()) }
            }
            ("GET", &["subjects", subject, "versions", _] | &["subjects", subject, "metadata"]) => {
                Self::Version { subject: subject.into() }
            }
            ("GET", &["schemas", "ids", id]) => Self::Id(id.into()),
            ("GET", &["schemas", "guids", guid]) => Self::Guid(guid.into()),
            _ => Self::Other,
        }
    }

    /// Returns the path of the same POST request for another subject.
    pub fn posted_under(&self, subject: &str) -> String {
        let subject = segment(subject);
        match self {
            Self::Register { .. } => format!("/subjects/{subject}/versions"),
            Self::Test { version: None, .. } => format!("/compatibility/subjects/{subject}/versions"),
            Self::Test { version: Some(version), .. } => {
                format!("/compatibility/subjects/{subject}/versions/{}", segment(version))
            }
            _ => format!("/subjects/{subject}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_registration_is_one() {
        for path in [
            "/subjects/a-value/versions",
            "/subjects/a-value/versions/",
            "//subjects//a-value/versions",
            "/%73ubjects/a%2Dvalue/versions",
            "/subjects;x/a-value;y=1/versions;z",
            "/contexts/.stage/subjects/a-value/versions",
            "/apis/ccompat/v7/subjects/a-value/versions",
        ] {
            assert_eq!(
                ParsedPath::new(&Method::POST, path).route,
                ApiRoute::Register { subject: "a-value".into() },
                "{path}"
            );
        }
    }

    #[test]
    fn a_subject_may_be_named_like_a_part_of_a_route() {
        let path = ParsedPath::new(&Method::GET, "/contexts/:.c:/subjects/a%2Fschema/versions/1/schema");
        assert_eq!(path.prefix, "/contexts/%3A.c%3A");
        assert_eq!(path.route, ApiRoute::Version { subject: "a/schema".into() });
        assert_eq!(path.whole_schema.as_deref(), Some("/subjects/a%2Fschema/versions/1"));
        assert_eq!(ParsedPath::new(&Method::GET, "/subjects/schema").route, ApiRoute::Other);
    }
}
