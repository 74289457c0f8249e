//! The names of subjects across contexts. A *context* is a separate namespace of subjects and ids in one registry.
//! The server writes it before a subject's name, as in `:.stage:orders`, and a client leaves out its own context.

use super::escape::segment;

/// The prefix that names the default context explicitly.
pub(super) const DEFAULT_CONTEXT: &str = ":.:";

/// Splits a subject into its context and its name: `:.stage:orders` gives `:.stage:` and `orders`.
pub fn split_context(subject: &str) -> (&str, &str) {
    subject.split_at(subject.strip_prefix(":.").and_then(|rest| rest.find(':')).map_or(0, |end| end + 3))
}

/// The server's name for what a client in `context` calls `subject`.
pub(super) fn name_on_server(context: &str, subject: &str) -> String {
    match split_context(subject) {
        ("", name) => format!("{context}{name}"),
        (DEFAULT_CONTEXT, name) => name.to_owned(),
        _ => subject.to_owned(),
    }
}

/// The reverse of [`name_on_server`].
pub(super) fn name_in_context(context: &str, subject: &str) -> String {
    match split_context(subject) {
        (own, name) if own == context => name.to_owned(),
        ("", name) => format!("{DEFAULT_CONTEXT}{name}"),
        _ => subject.to_owned(),
    }
}

/// Qualifies a referenced subject. A reference stays in the context of the subject that makes it, unless it names a
/// context of its own.
pub fn referred_subject(referrer: &str, referred: &str) -> String {
    match split_context(referred).0 {
        "" => format!("{}{referred}", split_context(referrer).0),
        _ => referred.to_owned(),
    }
}

/// The path at which one version of a subject is read, even if it is soft-deleted. -1 is the latest.
pub fn version_path(subject: &str, number: i32) -> String {
    let version = if number == -1 { "latest".to_owned() } else { format!("{number}?deleted=true") };
    format!("/subjects/{}/versions/{version}", subject_segment(subject))
}

pub(super) fn subject_segment(subject: &str) -> String {
    match subject {
        // In a URL's path these would mean the current folder and its parent.
        "." | ".." => segment(&format!("{DEFAULT_CONTEXT}{subject}")).to_string(),
        _ => segment(subject).to_string(),
    }
}

/// Whether two subjects have the same name in different contexts.
pub(crate) fn is_namesake(a: &str, b: &str) -> bool {
    a != b && split_context(a).1 == split_context(b).1
}
