//! One connection to a broker, over TLS and logged in with a token.

use std::error::Error;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use native_tls::{Certificate, TlsConnector, TlsStream};

use super::messages::{Reply, Request};
use super::{Login, token};
use crate::ClientSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u32 = 100_000_000;

const SASL_HANDSHAKE: Api = Api { key: 17, version: 1 };
const SASL_AUTHENTICATE: Api = Api { key: 36, version: 1 };

#[derive(Clone, Copy)]
pub(super) struct Api {
    pub key: i16,
    pub version: i16,
}

pub(super) type Failure = Box<dyn Error + Send + Sync>;

pub(super) struct Connection(TlsStream<TcpStream>);

impl Connection {
    /// `address` is `host:port`.
    pub fn open(address: &str, settings: &ClientSettings, login: &Login) -> Result<Self, Failure> {
        let mut socket = Err(std::io::Error::other("the name has no address"));
        for resolved in address.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&resolved, CONNECT_TIMEOUT));
        }
        let socket = socket?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let mut connection = Self(connector(settings)?.connect(host.trim_matches(['[', ']']), socket)?);

        if connection.ask(SASL_HANDSHAKE, Request::default().string("OAUTHBEARER"), |reply| reply.int16())? != 0 {
            return Err("the broker does not offer OAUTHBEARER".into());
        }
        let message = format!("n,,\x01auth=Bearer {}\x01\x01", token(login)?.text);
        // A refusal comes as a challenge, and an acceptance has no bytes.
        let is_accepted = connection.ask(SASL_AUTHENTICATE, Request::default().bytes(message.as_bytes()), |reply| {
            let (code, _message, length) = (reply.int16()?, reply.nullable_string()?, reply.int32()?);
            Some(code == 0 && length == 0)
        })?;
        if is_accepted { Ok(connection) } else { Err("the broker refuses the IAM login".into()) }
    }

    pub fn ask<T>(
        &mut self,
        api: Api,
        body: &Request,
        read: impl FnOnce(&mut Reply<'_>) -> Option<T>,
    ) -> Result<T, Failure> {
        const CORRELATION_ID: i32 = 1;
        let mut message = Request::default();
        message.int16(api.key).int16(api.version).int32(CORRELATION_ID).string("reschema").raw(&body.0);
        self.0.write_all(&Request::default().bytes(&message.0).0)?;

        let (mut length, mut bytes) = ([0; 4], Vec::new());
        self.0.read_exact(&mut length)?;
        Read::by_ref(&mut self.0)
            .take(u32::from_be_bytes(length).min(MAX_REPLY_BYTES).into())
            .read_to_end(&mut bytes)?;
        let mut reply = Reply(&bytes);
        let answer = if reply.int32() == Some(CORRELATION_ID) { read(&mut reply) } else { None };
        Ok(answer.ok_or("the broker's reply is cut short or damaged")?)
    }
}

/// It trusts what librdkafka trusts under the same settings.
fn connector(settings: &ClientSettings) -> Result<TlsConnector, Failure> {
    let mut builder = TlsConnector::builder();
    let authorities = match (settings.get("ssl.ca.pem"), settings.get("ssl.ca.location")) {
        (Some(pem), _) => Some(pem.as_bytes().to_vec()),
        (None, Some("probe") | None) => None,
        (None, Some(path)) => {
            Some(std::fs::read(path).map_err(|error| format!("ssl.ca.location must name a file: {error}"))?)
        }
    };
    if let Some(pem) = authorities {
        builder.disable_built_in_roots(true);
        for certificate in Certificate::stack_from_pem(&pem)? {
            builder.add_root_certificate(certificate);
        }
    }
    builder.danger_accept_invalid_hostnames(settings.get("ssl.endpoint.identification.algorithm") == Some("none"));
    builder.danger_accept_invalid_certs(settings.get("enable.ssl.certificate.verification") == Some("false"));
    Ok(builder.build()?)
}
