//! A connection that is reopened when needed, with a backoff after failures.

use std::time::{Duration, Instant};

use super::{BrokerAddress, Connection, ConnectionError, Dialer};

pub(crate) struct ReconnectingConnection<'a> {
    dialer: &'a Dialer,
    open: Option<(BrokerAddress, Connection)>,
    /// After a failure, no connection is opened before this time.
    retry_at: Instant,
    backoff: Duration,
}

impl<'a> ReconnectingConnection<'a> {
    pub fn new(dialer: &'a Dialer) -> Self {
        Self { dialer, open: None, retry_at: Instant::now(), backoff: Duration::ZERO }
    }

    /// When the next request may be sent.
    pub fn ready_at(&self) -> Instant {
        self.open.as_ref().map_or(self.retry_at, |(_, connection)| connection.throttled_until)
    }

    /// Calls `exchange` with a connection to `address`. If `exchange` fails, the connection is closed.
    pub fn exchange<T>(
        &mut self,
        address: &BrokerAddress,
        exchange: impl FnOnce(&mut Connection) -> Result<T, ConnectionError>,
    ) -> Result<T, ConnectionError> {
        let result = self.take_connection(address).and_then(|mut connection| {
            let answer = exchange(&mut connection)?;
            self.open = Some((address.clone(), connection));
            Ok(answer)
        });
        let options = &self.dialer.options;
        self.backoff = match result {
            Ok(_) => Duration::ZERO,
            Err(_) => (self.backoff * 2).max(options.reconnect_backoff).min(options.max_reconnect_backoff),
        };
        self.retry_at = Instant::now() + self.backoff;
        result
    }

    /// Returns the open connection if it is still usable, and otherwise a new one. No request is in flight here, so an
    /// expiring login is renewed simply by reconnecting.
    fn take_connection(&mut self, address: &BrokerAddress) -> Result<Connection, ConnectionError> {
        if let Some((current, connection)) = self.open.take()
            && current == *address
            && connection.renew_at.is_none_or(|renewal| Instant::now() < renewal)
            && connection.last_used.elapsed() < self.dialer.options.max_idle
        {
            return Ok(connection);
        }
        self.dialer.connect(address)
    }
}
