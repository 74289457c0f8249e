//! Connects to one broker: TCP, TLS, the SASL login, and the negotiation of request versions.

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

pub(crate) use self::address::BrokerAddress;
pub(crate) use self::connection::{Connection, Dialer};
pub(super) use self::link::ReconnectingConnection;
pub(super) use self::login::SaslLogin;
pub(super) use self::oidc::OidcOptions;
pub(crate) use self::request::Request;
pub(super) use self::tls::{Pem, TlsOptions};

#[derive(Clone)]
pub(crate) struct NetOptions {
    pub client_id: String,
    pub tls: Option<TlsOptions>,
    pub login: Option<SaslLogin>,
    /// The timeout of each step of connecting, up to the end of the login.
    pub connect_timeout: Duration,
    /// How long a broker may be silent, beyond the time that a request gives it.
    pub socket_timeout: Duration,
    pub keeps_alive: bool,
    pub max_idle: Duration,
    pub reconnect_backoff: Duration,
    pub max_reconnect_backoff: Duration,
    pub max_reply_bytes: usize,
}

/// Why a request or a connection failed. After any of these errors, the connection cannot be used again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("the broker did not answer in time")]
    TimedOut,
    #[error("the broker has closed the connection")]
    Closed,
    #[error("the server does not answer like a Kafka broker. Check the address and security.protocol")]
    NotABroker,
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("the login failed: {0}")]
    Login(String),
    #[error("the reply is damaged: {0}. Check any proxy or load balancer between this machine and the broker")]
    Damaged(String),
    #[error(
        "the reply is {bytes} bytes long, and the limit is {limit}. To read it, raise the client property \
         receive.message.max.bytes"
    )]
    TooLarge { bytes: usize, limit: usize },
    #[error("the native client cannot send a request to this broker: {0}. Set kafka.client=librdkafka")]
    Unsupported(String),
}

impl ConnectionError {
    /// Whether a new connection would fail in the same way.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::TooLarge { .. } | Self::Unsupported(_))
    }
}

pub(crate) fn str_bytes(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(crate) fn topic_name(topic: &str) -> TopicName {
    TopicName(str_bytes(topic))
}
