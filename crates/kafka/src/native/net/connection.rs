//! One connection, with one request at a time.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use openssl::ssl::SslStream;

use super::login::Authenticator;
use super::tls::BrokerTls;
use super::{BrokerAddress, ConnectionError, NetOptions, Request, str_bytes};
use crate::native::NativeOptions;
use crate::{ClientSettings, Error, ErrorKind};

/// No more than this is reserved for a reply. Beyond it, the buffer grows only with the bytes that arrive, because the
/// claimed length may be false.
const MAX_RESERVED_BYTES: usize = 2 << 20;

/// Opens connections to the brokers of one cluster.
pub(crate) struct Dialer {
    pub(super) options: NetOptions,
    tls: Option<BrokerTls>,
    authenticator: Option<Authenticator>,
}

pub(crate) struct Connection {
    stream: Stream,
    client_id: StrBytes,
    socket_timeout: Duration,
    max_reply_bytes: usize,
    versions: Vec<ApiVersion>,
    correlation_id: i32,
    pub(super) last_used: Instant,
    /// When a new connection should take over, as the login is about to expire.
    pub(super) renew_at: Option<Instant>,
    /// A broker that enforces a quota has asked for no further request before this time.
    pub(super) throttled_until: Instant,
}

enum Stream {
    Plain(TcpStream),
    Tls(SslStream<TcpStream>),
}

impl Dialer {
    pub fn new(settings: &ClientSettings, options: &NativeOptions) -> Result<Self, Error> {
        let options = options.net.clone();
        let tls = options.tls.as_ref().map(BrokerTls::new).transpose();
        let tls = tls.map_err(|why| settings.error("set up TLS", why).with_kind(ErrorKind::Permanent))?;
        Ok(Self { tls, authenticator: options.login.clone().map(Authenticator::new), options })
    }

    pub fn connect(&self, address: &BrokerAddress) -> Result<Connection, ConnectionError> {
        let socket = self.open_socket(address)?;
        let stream = match &self.tls {
            Some(tls) => Stream::Tls(tls.connect(&address.host, socket)?),
            None => Stream::Plain(socket),
        };
        let mut connection = Connection {
            stream,
            client_id: str_bytes(&self.options.client_id),
            socket_timeout: self.options.connect_timeout,
            max_reply_bytes: self.options.max_reply_bytes,
            versions: Vec::new(),
            correlation_id: 0,
            last_used: Instant::now(),
            renew_at: None,
            throttled_until: Instant::now(),
        };
        connection.versions = match connection.call(&ApiVersionsRequest::default(), 0) {
            Ok(reply) if reply.error_code == 0 => reply.api_keys,
            Err(error) if !error.is_permanent() => return Err(error),
            // This error is not permanent, because another bootstrap server may work.
            _ => return Err(ConnectionError::NotABroker),
        };
        if let Some(authenticator) = &self.authenticator {
            connection.renew_at = authenticator.log_in(&mut connection)?;
        }
        connection.socket_timeout = self.options.socket_timeout;
        Ok(connection)
    }

    fn open_socket(&self, address: &BrokerAddress) -> io::Result<TcpStream> {
        let timeout = self.options.connect_timeout;
        let mut socket = Err(io::Error::other("the host name resolves to no address"));
        for resolved in (address.host.as_str(), address.port).to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&resolved, timeout));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(self.options.socket_timeout))?;
        socket2::SockRef::from(&socket).set_keepalive(self.options.keeps_alive)?;
        Ok(socket)
    }
}

impl Connection {
    /// The newest version of a request that both sides speak.
    pub fn version<R: Request>(&self) -> Result<i16, ConnectionError> {
        let theirs = self.versions.iter().find(|api| api.api_key == R::KEY as i16);
        let version =
            R::VERSIONS.rev().find(|ours| theirs.is_some_and(|api| (api.min_version..=api.max_version).contains(ours)));
        version.ok_or_else(|| {
            ConnectionError::Unsupported(format!("the two support no common version of the {:?} request", R::KEY))
        })
    }

    /// Sends a request and waits for the reply. If the broker asks for throttling, this sets `throttled_until`.
    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response, ConnectionError> {
        self.call_with_wait(request, version, 0)
    }

    /// Like [`call`](Self::call), for a request that allows the broker to delay its reply by `wait_ms`.
    pub fn call_with_wait<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        wait_ms: i32,
    ) -> Result<R::Response, ConnectionError> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let frame = self.encode(request, version).map_err(ConnectionError::Unsupported)?;
        self.stream.socket().set_read_timeout(Some(self.socket_timeout + milliseconds(wait_ms)))?;
        self.stream.write_all(&frame).map_err(connection_error)?;
        drop(frame);
        let reply = self.read_reply()?;
        self.last_used = Instant::now();
        let response = decode(reply, version, self.correlation_id).map_err(ConnectionError::Damaged)?;
        self.throttled_until = Instant::now() + milliseconds(R::throttle_time_ms(&response));
        Ok(response)
    }

    fn encode<R: Request>(&self, request: &R, version: i16) -> Result<Vec<u8>, String> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY as i16)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(self.client_id.clone()));
        let header_version = R::header_version(version);
        let size = header.compute_size(header_version).and_then(|size| Ok(size + request.compute_size(version)?));
        let size = size.map_err(|error| error.to_string())?;
        let mut frame = Vec::with_capacity(size_of::<i32>() + size);
        frame.put_i32(size.try_into().map_err(|_| "the request is too large")?);
        let encoded = header.encode(&mut frame, header_version).and_then(|()| request.encode(&mut frame, version));
        encoded.map(|()| frame).map_err(|error| error.to_string())
    }

    fn read_reply(&mut self) -> Result<Bytes, ConnectionError> {
        let bytes = self.stream.read(size_of::<u32>())?.get_u32() as usize;
        if bytes > self.max_reply_bytes {
            return Err(ConnectionError::TooLarge { bytes, limit: self.max_reply_bytes });
        }
        self.stream.read(bytes)
    }
}

impl Stream {
    fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream.get_ref(),
        }
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.write_all(bytes),
            Self::Tls(stream) => stream.write_all(bytes),
        }
    }

    /// Reads exactly `count` bytes.
    fn read(&mut self, count: usize) -> Result<Bytes, ConnectionError> {
        let mut bytes = Vec::with_capacity(count.min(MAX_RESERVED_BYTES));
        let read = match self {
            Self::Plain(socket) => socket.take(count as u64).read_to_end(&mut bytes),
            Self::Tls(stream) => stream.take(count as u64).read_to_end(&mut bytes),
        };
        if read.map_err(connection_error)? < count { Err(ConnectionError::Closed) } else { Ok(bytes.into()) }
    }
}

fn decode<T: Decodable + HeaderVersion>(mut reply: Bytes, version: i16, correlation_id: i32) -> Result<T, String> {
    let header = ResponseHeader::decode(&mut reply, T::header_version(version)).map_err(|error| error.to_string())?;
    if header.correlation_id != correlation_id {
        return Err("it answers another request".to_owned());
    }
    T::decode(&mut reply, version).map_err(|error| error.to_string())
}

/// Recognises a timeout, which a socket reports as "resource temporarily unavailable".
fn connection_error(error: io::Error) -> ConnectionError {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => ConnectionError::TimedOut,
        _ => error.into(),
    }
}

fn milliseconds(count: i32) -> Duration {
    Duration::from_millis(count.try_into().unwrap_or(0))
}
