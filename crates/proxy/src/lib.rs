//! A proxy in front of a schema registry. If a job's transforms change only schemas, the proxy has the effect of `run`
//! without copying any record.
//!
//! A *caller* is a client that uses the proxy as its registry. A *call* is one of its requests, and may take several
//! requests to the registry. Each of those carries the caller's credentials, and no reply of the registry is cached,
//! so the registry alone decides who sees what. A schema is *shown* when the proxy hands it to a consumer.
//!
//! [`Rules`] say what becomes of a schema, without I/O. `calls` has what is done for each kind of call, and `http`
//! has the connections on both sides.

mod cache;
mod calls;
mod http;
mod monitor;
mod rules;

use std::fmt;

use reschema_wire::internal::Address;

pub use self::http::{Server, StartError};
pub use self::monitor::Monitor;
pub use self::rules::{ProxiedSchema, Rules};

/// Which clients use the proxy as their registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The schemas that they send are rewritten on their way in.
    Producers,
    /// The schemas that they ask for are rewritten on their way out.
    Consumers,
}

/// What a [`Server`] needs to start. It does not implement `Debug`, so that its private key cannot end up in a log.
pub struct Settings {
    pub audience: Audience,
    pub rules: Rules,
    pub registry: Address,
    /// The address to listen on, as `HOST:PORT`.
    pub listen: String,
    /// If there is a certificate, callers must use TLS.
    pub certificate: Option<Certificate>,
    /// The stack size of the threads that rewrite schemas.
    pub stack_bytes: usize,
}

/// The server's certificate chain and its private key, both in PEM.
#[derive(Clone)]
pub struct Certificate {
    pub chain: String,
    pub key: String,
}

impl fmt::Display for Audience {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Producers => "producers",
            Self::Consumers => "consumers",
        })
    }
}
