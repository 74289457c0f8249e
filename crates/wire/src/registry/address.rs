//! Where a registry is, for a client that brings its own credentials.

use std::time::Duration;

use super::{Backend, Registry};

/// All of a [`Registry`]'s settings that do not say who is calling.
#[derive(Clone, Debug)]
pub struct Address {
    /// Without credentials, context and final slash. There is at least one.
    pub urls: Vec<String>,
    /// As `:.name:`, or nothing for the default context.
    pub context: String,
    /// The certificate authorities to trust, as PEM, in place of the system's.
    pub authorities: Option<String>,
    /// Whether the server's certificate must name its host.
    pub verifies_hostname: bool,
    /// How long connecting may take.
    pub connect_timeout: Duration,
    /// How long an answer may take.
    pub read_timeout: Duration,
    /// Whether a login, a header or a client certificate has been left out.
    pub had_credentials: bool,
}

impl Registry {
    /// A snapshot has none.
    #[doc(hidden)]
    pub fn address(&self) -> Option<Address> {
        let Backend::Server(http) = &*self.backend else { return None };
        Some(Address { context: self.context.clone(), ..http.address.clone() })
    }
}
