//! HTTP on both sides of the proxy, with its limits. Nothing here knows what a schema is.

mod reply;
mod request;
mod room;
mod server;
mod tls;
mod upstream;

pub(crate) use self::reply::{Answer, Failure, Reply};
pub(crate) use self::request::{Request, remove_body_checks};
pub use self::server::{Server, StartError};
pub(crate) use self::upstream::{Outgoing, Upstream};
