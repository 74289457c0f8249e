//! Logging in with SASL.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use openssl::hash::MessageDigest;

use super::oidc::{OidcOptions, TokenCache};
use super::scram::Scram;
use super::{Connection, ConnectionError, str_bytes};
use crate::msk;

/// A connection is renewed after this fraction of its SASL session's lifetime. The broker closes a connection that
/// sends a request after the session has expired.
const SESSION_SHARE: f64 = 0.85;

#[derive(Clone)]
pub(crate) enum SaslLogin {
    /// PLAIN or SCRAM.
    Password {
        mechanism: String,
        user: String,
        password: String,
    },
    Oidc(OidcOptions),
    Msk(msk::IamLogin),
}

pub(super) struct Authenticator {
    login: SaslLogin,
    tokens: TokenCache,
}

/// The messages of one login.
struct SaslExchange<'a> {
    connection: &'a mut Connection,
    renew_at: Option<Instant>,
}

impl Authenticator {
    pub fn new(login: SaslLogin) -> Self {
        Self { login, tokens: TokenCache::default() }
    }

    /// Logs in, and returns the time at which the login must be renewed, if the broker limits its lifetime.
    pub fn log_in(&self, connection: &mut Connection) -> Result<Option<Instant>, ConnectionError> {
        let mut exchange = SaslExchange { connection, renew_at: None };
        match &self.login {
            SaslLogin::Password { mechanism, user, password } => {
                exchange.begin(mechanism)?;
                match mechanism.as_str() {
                    "SCRAM-SHA-256" => exchange.scram(MessageDigest::sha256(), user, password)?,
                    "SCRAM-SHA-512" => exchange.scram(MessageDigest::sha512(), user, password)?,
                    _ => drop(exchange.send(format!("\0{user}\0{password}"))?),
                }
            }
            SaslLogin::Oidc(options) => {
                let token = self.tokens.token(options).map_err(ConnectionError::Login)?;
                let result = exchange.bearer(&token, &options.extensions);
                // The token may have been revoked before its time.
                if matches!(result, Err(ConnectionError::Login(_))) {
                    self.tokens.forget();
                }
                result?;
            }
            SaslLogin::Msk(login) => exchange.bearer(&msk::token(login).map_err(ConnectionError::Login)?.text, "")?,
        }
        Ok(exchange.renew_at)
    }
}

impl SaslExchange<'_> {
    fn begin(&mut self, mechanism: &str) -> Result<(), ConnectionError> {
        let version = self.connection.version::<SaslHandshakeRequest>()?;
        let request = SaslHandshakeRequest::default().with_mechanism(str_bytes(mechanism));
        if self.connection.call(&request, version)?.error_code.is_err() {
            return Err(ConnectionError::Login(format!("the broker does not offer the SASL mechanism {mechanism}")));
        }
        Ok(())
    }

    fn scram(&mut self, digest: MessageDigest, user: &str, password: &str) -> Result<(), ConnectionError> {
        let scram = Scram::new(digest, user)?;
        let challenge = self.send(scram.first_message())?;
        let answer = scram.answer(&String::from_utf8_lossy(&challenge), password)?;
        answer.check(&self.send(answer.message.clone())?)
    }

    /// Logs in with OAUTHBEARER. `extensions` is a comma-separated list of `key=value` pairs.
    fn bearer(&mut self, token: &str, extensions: &str) -> Result<(), ConnectionError> {
        self.begin("OAUTHBEARER")?;
        let pairs = extensions.split(',').map(str::trim).filter(|pair| !pair.is_empty());
        let extensions: String = pairs.map(|pair| format!("{pair}\x01")).collect();
        // The broker refuses a token by sending a challenge, and accepts it with an empty reply.
        if !self.send(format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01"))?.is_empty() {
            return Err(ConnectionError::Login("the broker refused the OAUTHBEARER token".to_owned()));
        }
        Ok(())
    }

    fn send(&mut self, message: String) -> Result<Bytes, ConnectionError> {
        let version = self.connection.version::<SaslAuthenticateRequest>()?;
        let sent_at = Instant::now();
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let reply = self.connection.call(&request, version)?;
        if let Some(error) = reply.error_code.err() {
            return Err(ConnectionError::Login(reply.error_message.map_or(error.to_string(), |why| why.to_string())));
        }
        if let Ok(lifetime @ 1..) = reply.session_lifetime_ms.try_into() {
            self.renew_at = sent_at.checked_add(Duration::from_millis(lifetime).mul_f64(SESSION_SHARE));
        }
        Ok(reply.auth_bytes)
    }
}
