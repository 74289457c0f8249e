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
use super::{CallError, CallResponse, Upstream, tls};
use crate::Settings;
use crate::calls::Proxy;
use crate::monitor::{CallOutcome, Monitor};

/// How often the accepting loop checks whether it should stop.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// Connections that the kernel holds until they are accepted. All callers come back at once after a restart.
const BACKLOG: u32 = 4096;
/// How many connections past the limit get an error response at once. Any more are closed without one.
const REFUSALS_AT_ONCE: usize = 64;
/// How long a connection past the limit has to send its request, and to read the error.
const REFUSAL_TIME: Duration = Duration::from_secs(2);
/// A stop waits for handshakes that are under way, so they get less time than an idle caller.
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// The file descriptors that the process needs in addition to two for each caller: one socket to the caller, and one
/// to the registry.
const SPARE_FILES: u64 = 256;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("proxy.listen: could not listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("proxy.ssl.keystore.location: the key does not match the first certificate, or is too weak: {0}")]
    Certificate(#[from] openssl::error::ErrorStack),
    #[error("could not set up the HTTP client for the schema registry: {0}")]
    Client(#[from] reqwest::Error),
    #[error("could not start the proxy: {0}")]
    Runtime(#[from] io::Error),
}

/// The proxy's HTTP server. It listens as soon as it is bound, and answers once [`serve`](Self::serve) is called.
pub struct Server {
    runtime: Runtime,
    listener: TcpListener,
    address: SocketAddr,
    context: Arc<ServerContext>,
}

/// What all connections use.
struct ServerContext {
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
        let context =
            ServerContext { proxy, reader: RequestReader::new(limits.proxy_body_bytes), tls, limits, monitor };
        Ok(Self { runtime, address: listener.local_addr()?, listener, context: Arc::new(context) })
    }

    /// The URL that callers use in place of the registry's.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.context.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Probes the registry in the background, so that readiness shows an outage even while there are no calls.
    pub fn watch_registry(&self) {
        let context = self.context.clone();
        self.runtime.spawn(async move {
            loop {
                context.proxy.upstream.probe().await;
                sleep(PROBE_INTERVAL).await;
            }
        });
    }

    /// Serves until `stop` is set. It then takes no more connections, and finishes the calls that are under way.
    pub fn serve(self, stop: &AtomicBool) {
        let Self { runtime, listener, context, .. } = self;
        runtime.block_on(async {
            let graceful = GracefulShutdown::new();
            context.monitor.set_serving(true);
            accept_until(stop, &listener, &context, &graceful).await;
            context.monitor.set_serving(false);
            drop(listener);
            graceful.shutdown().await;
        });
        // A lookup of the registry's name may still be running, and nobody waits for it.
        runtime.shutdown_background();
    }
}

async fn accept_until(
    stop: &AtomicBool,
    listener: &TcpListener,
    context: &Arc<ServerContext>,
    graceful: &GracefulShutdown,
) {
    let served = Arc::new(Semaphore::new(context.limits.proxy_connections.value));
    let refused = Arc::new(Semaphore::new(REFUSALS_AT_ONCE));
    while !stop.load(Relaxed) {
        context.monitor.note_heartbeat();
        let stream = match timeout(STOP_CHECK_INTERVAL, listener.accept()).await {
            Ok(Ok((stream, _))) => stream,
            Ok(Err(error)) => {
                tracing::warn!("could not accept a connection: {error}");
                sleep(10 * STOP_CHECK_INTERVAL).await;
                continue;
            }
            Err(_) => continue,
        };
        if let Ok(permit) = served.clone().try_acquire_owned() {
            tokio::spawn(context.clone().serve_connection(stream, Admission::Served, permit, graceful.watcher()));
        } else if let Ok(permit) = refused.clone().try_acquire_owned() {
            tokio::spawn(context.clone().serve_connection(stream, Admission::Refused, permit, graceful.watcher()));
        }
    }
}

impl ServerContext {
    async fn serve_connection(
        self: Arc<Self>,
        stream: TcpStream,
        admission: Admission,
        _permit: OwnedSemaphorePermit,
        watcher: Watcher,
    ) {
        self.monitor.connections.inc();
        stream.set_nodelay(true).ok();
        let mut stream = Box::pin(TimeoutStream::new(stream));
        stream.as_mut().set_write_timeout_pinned(Some(self.idle_timeout(admission)));
        match &self.tls {
            None => Box::pin(self.serve_http(stream, admission, watcher)).await,
            Some(acceptor) => {
                match timeout(HANDSHAKE_TIME.min(self.idle_timeout(admission)), tls::accept(acceptor, stream)).await {
                    Ok(Ok(stream)) => Box::pin(self.serve_http(stream, admission, watcher)).await,
                    Ok(Err(error)) => tracing::debug!("a caller's TLS handshake failed: {error}"),
                    Err(_) => tracing::debug!("a caller's TLS handshake took too long"),
                }
            }
        }
        self.monitor.connections.dec();
    }

    /// How long a caller may take to send the headers of its next request, or may leave a response unread.
    fn idle_timeout(&self, admission: Admission) -> Duration {
        if admission == Admission::Served { duration(self.limits.proxy_idle_ms) } else { REFUSAL_TIME }
    }

    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        admission: Admission,
        watcher: Watcher,
    ) {
        // Boxed, so that an idle connection does not hold the memory of a call.
        let service = service_fn(|request| Box::pin(self.respond(request, admission)));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.idle_timeout(admission))
            .max_header_size(self.limits.proxy_header_bytes.value)
            .keep_alive(admission == Admission::Served)
            .serve_connection(TokioIo::new(stream), service);
        match watcher.watch(connection).await {
            Err(error) if error.is_parse() => {
                self.monitor.count(CallOutcome::Rejected, Duration::ZERO);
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
            Err(CallError::Proxy { message, outcome: CallOutcome::Refused, .. }) => {
                tracing::warn!("refused {call}: {message}")
            }
            Err(CallError::Proxy { message, .. }) => tracing::debug!("{call}: {message}"),
            _ => {}
        }
        let CallResponse { response, outcome } = result.unwrap_or_else(CallError::into_response);
        self.monitor.count(outcome, began.elapsed());
        tracing::debug!("{call}: {}, {}", response.status().as_u16(), outcome.label());
        Ok(response)
    }

    async fn answer(&self, request: hyper::Request<Incoming>, admission: Admission) -> Result<CallResponse, CallError> {
        if admission == Admission::Refused {
            let message =
                format!("the number of open connections has reached {}; try again", self.limits.proxy_connections);
            return Err(CallError::rejected(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        let limit = self.limits.proxy_call_ms;
        let deadline = tokio::time::Instant::now() + duration(limit);
        let Ok(request) = tokio::time::timeout_at(deadline, self.reader.read(request)).await else {
            return Err(CallError::rejected(
                StatusCode::REQUEST_TIMEOUT,
                format!("the request's body did not arrive within {limit}"),
            ));
        };
        let answered = tokio::time::timeout_at(deadline, self.proxy.answer(&request?)).await;
        answered.unwrap_or_else(|_| Err(CallError::unavailable(format!("the call took longer than {limit}"))))
    }
}

/// Builds the socket step by step, because `TcpListener::bind` cannot set the backlog.
async fn listen_on(address: &str) -> io::Result<TcpListener> {
    let address = tokio::net::lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Raises the limit on open files. Most systems start a process with 1,024, and let it ask for more.
fn raise_file_limit(connections: Limit) {
    let needed = connections.value as u64 + SPARE_FILES;
    if let Ok(files) = rlimit::increase_nofile_limit(needed + connections.value as u64)
        && files < needed
    {
        tracing::warn!(
            "the process may open only {files} files, which is too few for {connections}; raise `ulimit -n`"
        );
    }
}

fn duration(milliseconds: Limit) -> Duration {
    Duration::from_millis(milliseconds.value as u64)
}
