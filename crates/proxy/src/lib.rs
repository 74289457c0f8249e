//! A proxy before a schema registry. Where a chain changes only schemas, it has the effect of `run` without a copy.
//!
//! A *caller* is a client that takes the proxy for the registry. A *call* is one of its requests, and may take several
//! requests to the registry. Each of those carries the caller's credentials, and no answer of the registry is kept,
//! so the registry alone decides who sees what.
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
pub use self::rules::{Rewritten, Rules};

/// Whose registry URL is the proxy's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The schemas that they send are rewritten on their way in.
    Producers,
    /// The schemas that they ask for are rewritten on their way out.
    Consumers,
}

/// It has no `Debug`, as it holds a key.
pub struct Settings {
    pub audience: Audience,
    pub rules: Rules,
    pub registry: Address,
    /// As `HOST:PORT`.
    pub listen: String,
    /// With it, callers must use TLS.
    pub certificate: Option<Certificate>,
    /// The stack that rewriting a schema needs.
    pub stack_bytes: usize,
}

/// Both as PEM.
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
