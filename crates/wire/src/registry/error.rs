//! The errors of calls to a registry.

use std::error::Error as _;

/// A call to a registry failed. No variant holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// The client's settings are unusable.
    #[error("{0}")]
    Settings(String),
    /// No usable answer came, even after retries.
    #[error("the schema registry at {url} is unavailable: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// The registry, without credentials.
        url: String,
        /// The HTTP status of the last answer, if one came.
        status: Option<u16>,
        /// What happened last.
        reason: String,
    },
    /// The registry received the request, and rejected it.
    #[error("the schema registry at {url} answered {status} to {request}: {message}")]
    #[non_exhaustive]
    Refused {
        /// The registry, without credentials.
        url: String,
        /// The method and path.
        request: String,
        /// The HTTP status.
        status: u16,
        /// The registry's `error_code`, or 0.
        code: u32,
        /// The registry's error message.
        message: String,
    },
}

impl RegistryError {
    /// Whether a later retry may succeed. A 404 counts, as gateways answer with it while the registry is unavailable.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. } | Self::Refused { status: 404, .. })
    }

    /// Whether the registry rejected this particular request, as opposed to being unavailable or not accepting the
    /// login.
    pub(crate) fn is_rejection(&self) -> bool {
        matches!(self, Self::Refused { status: 400 | 403 | 404 | 405 | 409 | 413 | 422, .. })
    }
}

/// The message of an HTTP error's innermost cause. The outer messages say only that a request failed.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}
