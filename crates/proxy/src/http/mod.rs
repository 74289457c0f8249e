//! HTTP on both sides of the proxy, with its limits. Nothing here knows what a schema is.

mod budget;
mod headers;
mod reply;
mod request;
mod server;
mod tls;
mod upstream;

pub(crate) use self::headers::remove_body_checks;
pub(crate) use self::reply::{CallError, CallResponse, RegistryReply};
pub(crate) use self::request::CallerRequest;
pub use self::server::{Server, StartError};
pub(crate) use self::upstream::{RegistryRequest, Upstream};
