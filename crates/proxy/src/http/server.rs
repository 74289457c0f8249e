//! Callers' connections, from accepting them to a graceful stop. One thread serves them all.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use openssl::ssl::SslAcceptor;
use reschema_schema_model::limits::{Limit, Limits};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;

use super::request::RequestReader;
use super::{Answer, Failure, Upstream, tls};
use crate::Settings;
use crate::calls::Proxy;
use crate::monitor::{Monitor, Outcome};

/// How often the loop looks for the order to stop.
const TURN: Duration = Duration::from_millis(50);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// Connections that the kernel holds until they are accepted. All callers come back at once after a restart.
const BACKLOG: u32 = 4096;
/// So many connections past the limit are told why they are refused, each within the time below. More are closed.
const REFUSALS_AT_ONCE: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
/// A stop waits for handshakes that are under way, so they get less time than an idle caller.
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// The files that the process needs beside two for each connection: the caller's, and one to the registry.
const SPARE_FILES: u64 = 256;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("proxy.listen: could not listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("proxy.ssl.keystore.location: its key does not go with its first certificate, or is too weak: {0}")]
    Certificate(#[from] openssl::error::ErrorStack),
    #[error("could not make a client for the registry: {0}")]
    Client(#[from] reqwest::Error),
    #[error("could not start: {0}")]
    Runtime(#[from] io::Error),
}

/// It listens from the moment that it is made, and answers once it [serves](Self::serve).
pub struct Server {
    runtime: Runtime,
    listener: TcpListener,
    address: SocketAddr,
    shared: Arc<Shared>,
}

/// What all connections use.
struct Shared {
    proxy: Proxy,
    reader: RequestReader,
    tls: Option<SslAcceptor>,
    limits: Limits,
    monitor: Arc<Monitor>,
}

/// Whether a connection is within the limit.
#[derive(Clone, Copy, PartialEq)]
enum Admission {
    Served,
    Refused,
}

impl Server {
    pub fn bind(settings: Settings, monitor: Arc<Monitor>) -> Result<Self, StartError> {
        let Settings { audience, rules, registry, listen, certificate, stack_bytes } = settings;
        let limits = rules.limits;
        raise_file_limit(limits.proxy_connections);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(stack_bytes).build()?;
        let tls = certificate.as_ref().map(tls::acceptor).transpose()?;
        let listener = runtime.block_on(listen_on(&listen));
        let listener = listener.map_err(|source| StartError::Listen { address: listen, source })?;
        let upstream = Upstream::new(registry, limits.reply_bytes, monitor.clone())?;
        let proxy = Proxy::new(audience, rules, upstream);
        let shared = Shared { proxy, reader: RequestReader::new(limits.proxy_body_bytes), tls, limits, monitor };
        Ok(Self { runtime, address: listener.local_addr()?, listener, shared: Arc::new(shared) })
    }

    /// What callers take for the registry's URL.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.shared.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Keeps the monitor's readiness true to the registry while no caller asks for anything.
    pub fn watch_registry(&self) {
        let shared = self.shared.clone();
        self.runtime.spawn(async move {
            loop {
                shared.proxy.upstream.probe().await;
                sleep(PROBE_INTERVAL).await;
            }
        });
    }

    /// Serves until `stop` is set. It then takes no more connections, and finishes the calls that are under way.
    pub fn serve(self, stop: &AtomicBool) {
        let Self { runtime, listener, shared, .. } = self;
        runtime.block_on(async {
            let graceful = GracefulShutdown::new();
            shared.monitor.set_serving(true);
            accept_until(stop, &listener, &shared, &graceful).await;
            shared.monitor.set_serving(false);
            drop(listener);
            graceful.shutdown().await;
        });
        // A lookup of the registry's name may still be running, and nobody waits for it.
        runtime.shutdown_background();
    }
}

async fn accept_until(stop: &AtomicBool, listener: &TcpListener, shared: &Arc<Shared>, graceful: &GracefulShutdown) {
    let served = Arc::new(Semaphore::new(shared.limits.proxy_connections.value));
    let refused = Arc::new(Semaphore::new(REFUSALS_AT_ONCE));
    while !stop.load(Relaxed) {
        shared.monitor.turn();
        let stream = match timeout(TURN, listener.accept()).await {
            Ok(Ok((stream, _))) => stream,
            Ok(Err(error)) => {
                tracing::warn!("could not accept a connection: {error}");
                sleep(10 * TURN).await;
                continue;
            }
            Err(_) => continue,
        };
        if let Ok(place) = served.clone().try_acquire_owned() {
            tokio::spawn(shared.clone().connect(stream, Admission::Served, place, graceful.watcher()));
        } else if let Ok(place) = refused.clone().try_acquire_owned() {
            tokio::spawn(shared.clone().connect(stream, Admission::Refused, place, graceful.watcher()));
        }
    }
}

impl Shared {
    async fn connect(
        self: Arc<Self>,
        stream: TcpStream,
        admission: Admission,
        _place: OwnedSemaphorePermit,
        watcher: Watcher,
    ) {
        self.monitor.connections.inc();
        stream.set_nodelay(true).ok();
        let mut stream = Box::pin(TimeoutStream::new(stream));
        stream.as_mut().set_write_timeout_pinned(Some(self.patience(admission)));
        match &self.tls {
            None => Box::pin(self.converse(stream, admission, watcher)).await,
            Some(acceptor) => {
                match timeout(HANDSHAKE_TIME.min(self.patience(admission)), tls::accept(acceptor, stream)).await {
                    Ok(Ok(stream)) => Box::pin(self.converse(stream, admission, watcher)).await,
                    Ok(Err(error)) => tracing::debug!("a caller's TLS handshake failed: {error}"),
                    Err(_) => tracing::debug!("a caller's TLS handshake took too long"),
                }
            }
        }
        self.monitor.connections.dec();
    }

    /// How long a caller may take to send the head of its next request, or leave a reply unread.
    fn patience(&self, admission: Admission) -> Duration {
        if admission == Admission::Served { duration(self.limits.proxy_idle_ms) } else { REFUSAL_TIME }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        admission: Admission,
        watcher: Watcher,
    ) {
        // Boxed, so that an idle connection does not hold the memory of a call.
        let service = service_fn(|request| Box::pin(self.respond(request, admission)));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.patience(admission))
            .max_header_size(self.limits.proxy_header_bytes.value)
            .keep_alive(admission == Admission::Served)
            .serve_connection(TokioIo::new(stream), service);
        match watcher.watch(connection).await {
            Err(error) if error.is_parse() => {
                self.monitor.count(Outcome::Rejected, Duration::ZERO);
                tracing::debug!("a caller's request could not be read: {error}");
            }
            Err(error) => tracing::debug!("a caller's connection has ended: {error}"),
            Ok(()) => {}
        }
    }

    async fn respond(
        &self,
        request: hyper::Request<Incoming>,
        admission: Admission,
    ) -> Result<hyper::Response<reqwest::Body>, Infallible> {
        let began = Instant::now();
        // The query is left out of the log, as some gateways take a token in it.
        let call = format!("{} {}", request.method(), request.uri().path());
        let result = self.answer(request, admission).await;
        match &result {
            Err(Failure::Proxy { message, outcome: Outcome::Refused, .. }) => {
                tracing::warn!("refused {call}: {message}")
            }
            Err(Failure::Proxy { message, .. }) => tracing::debug!("{call}: {message}"),
            _ => {}
        }
        let Answer { response, outcome } = result.unwrap_or_else(Failure::answer);
        self.monitor.count(outcome, began.elapsed());
        tracing::debug!("{call}: {}, {}", response.status().as_u16(), outcome.label());
        Ok(response)
    }

    async fn answer(&self, request: hyper::Request<Incoming>, admission: Admission) -> Result<Answer, Failure> {
        if admission == Admission::Refused {
            let message = format!("its connections are at {}; try again", self.limits.proxy_connections);
            return Err(Failure::rejected(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        let limit = self.limits.proxy_call_ms;
        let deadline = tokio::time::Instant::now() + duration(limit);
        let Ok(request) = tokio::time::timeout_at(deadline, self.reader.read(request)).await else {
            return Err(Failure::rejected(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body did not come within {limit}"),
            ));
        };
        let answered = tokio::time::timeout_at(deadline, self.proxy.answer(&request?)).await;
        answered.unwrap_or_else(|_| Err(Failure::unavailable(format!("the call took longer than {limit}"))))
    }
}

async fn listen_on(address: &str) -> io::Result<TcpListener> {
    let address = tokio::net::lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Most systems start a process with 1,024, and let it ask for more.
fn raise_file_limit(connections: Limit) {
    let needed = connections.value as u64 + SPARE_FILES;
    if let Ok(files) = rlimit::increase_nofile_limit(needed + connections.value as u64)
        && files < needed
    {
        tracing::warn!("only {files} files may be open, which is too few for {connections}; raise `ulimit -n`");
    }
}

fn duration(milliseconds: Limit) -> Duration {
    Duration::from_millis(milliseconds.value as u64)
}
