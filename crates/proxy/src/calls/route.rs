//! What a request asks for, as far as the proxy cares. It must see every spelling that a registry takes for a call,
//! or that call would pass through with its old schema.

use hyper::Method;
use percent_encoding::percent_decode_str;
use reschema_wire::internal::segment;

#[derive(Debug, PartialEq)]
pub(super) enum Route {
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

/// A request's path, understood.
#[derive(Debug, PartialEq)]
pub(super) struct Path {
    /// As `/contexts/.stage`, or nothing. The proxy's own requests for the call begin with it too.
    pub context: String,
    pub route: Route,
    /// If the call asks for a schema's bare text, the path that gives all about that schema.
    pub whole_schema: Option<String>,
}

impl Path {
    pub fn new(method: &Method, path: &str) -> Self {
        // Java's servers take what follows `;` for parameters, and pass over an empty segment at the end.
        let names = path.split('/').filter_map(|segment| segment.split(';').next()).filter(|name| !name.is_empty());
        let decoded: Vec<_> = names.map(|name| percent_decode_str(name).decode_utf8_lossy()).collect();
        let all: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        let (context, segments) = match all.as_slice() {
            ["contexts", context, rest @ ..] => (format!("/contexts/{}", segment(context)), rest),
            segments => (String::new(), segments),
        };
        let (segments, whole_schema) = match segments {
            ["schemas", "ids", _, "schema"] | ["subjects", _, "versions", _, "schema"] => {
                let whole = &segments[..segments.len() - 1];
                (whole, Some(whole.iter().map(|name| format!("/{}", segment(name))).collect()))
            }
            _ => (segments, None),
        };
        Self { context, route: Route::new(method, segments), whole_schema }
    }
}

impl Route {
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

    /// The path that posts the same way under another subject.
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
        ] {
            assert_eq!(Path::new(&Method::POST, path).route, Route::Register { subject: "a-value".into() }, "{path}");
        }
    }

    #[test]
    fn a_subject_may_be_named_like_a_part_of_a_route() {
        let path = Path::new(&Method::GET, "/contexts/:.c:/subjects/a%2Fschema/versions/1/schema");
        assert_eq!(path.context, "/contexts/%3A.c%3A");
        assert_eq!(path.route, Route::Version { subject: "a/schema".into() });
        assert_eq!(path.whole_schema.as_deref(), Some("/subjects/a%2Fschema/versions/1"));
        assert_eq!(Path::new(&Method::GET, "/subjects/schema").route, Route::Other);
    }
}
