//! How to reach a registry, for a client that brings its own credentials.

use std::time::Duration;

use super::{Backend, Registry};

/// The connection settings of a [`Registry`], without its credentials.
#[derive(Clone, Debug)]
pub struct Address {
    /// The URLs, without credentials, context and trailing slash. There is at least one.
    pub urls: Vec<String>,
    /// The context as `:.name:`, or empty for the default context.
    pub context: String,
    /// The certificate authorities to trust, as PEM, in place of the system's.
    pub authorities: Option<String>,
    /// Whether the server's certificate must name its host.
    pub verifies_hostname: bool,
    /// How long connecting may take.
    pub connect_timeout: Duration,
    /// How long an answer may take.
    pub read_timeout: Duration,
    /// Whether the settings had a login, a header or a client certificate, which this address leaves out.
    pub had_credentials: bool,
}

impl Registry {
    /// The address of the server; `None` for a snapshot.
    #[doc(hidden)]
    pub fn address(&self) -> Option<Address> {
        let Backend::Server(http) = &*self.backend else { return None };
        Some(Address { context: self.context.clone(), ..http.address.clone() })
    }
}
