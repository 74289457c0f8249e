//! Reaching one broker: TCP, TLS, the login, and the versions of requests.

mod address;
mod connection;
mod link;
mod login;
mod oidc;
mod request;
mod scram;
mod tls;

use std::time::Duration;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

pub(crate) use self::address::Address;
pub(crate) use self::connection::{Connection, Dialer};
pub(super) use self::link::Link;
pub(super) use self::login::Login;
pub(super) use self::oidc::OidcOptions;
pub(crate) use self::request::Request;
pub(super) use self::tls::{Pem, TlsOptions};

#[derive(Clone)]
pub(crate) struct NetOptions {
    pub client_id: String,
    pub tls: Option<TlsOptions>,
    pub login: Option<Login>,
    /// For each step until the login is done.
    pub connect_timeout: Duration,
    /// How long a broker may be silent, beyond the time that a request gives it.
    pub socket_timeout: Duration,
    pub keeps_alive: bool,
    pub max_idle: Duration,
    pub reconnect_backoff: Duration,
    pub max_reconnect_backoff: Duration,
    pub max_reply_bytes: usize,
}

/// After any of these, the connection is of no further use.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("the broker does not answer in time")]
    TimedOut,
    #[error("the broker has closed the connection")]
    Closed,
    #[error("it does not answer as a broker does. Check the address and security.protocol")]
    NoBroker,
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("the login failed: {0}")]
    Login(String),
    #[error("the reply is damaged: {0}. Check what stands between this machine and the broker")]
    Damaged(String),
    #[error(
        "the reply takes {bytes} bytes. To read it, raise the client property receive.message.max.bytes, which is {limit}"
    )]
    TooLarge { bytes: usize, limit: usize },
    #[error("the native client cannot ask this broker: {0}. Set kafka.client=librdkafka")]
    Unsupported(String),
}

impl ConnectionError {
    /// Whether a new connection would fare no better.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::TooLarge { .. } | Self::Unsupported(_))
    }
}

pub(crate) fn name(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(crate) fn topic_name(topic: &str) -> TopicName {
    TopicName(name(topic))
}
