//! Requests to the registry. They go to its configured URLs and nowhere else, with the caller's headers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use hyper::body::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Response, StatusCode};
use reqwest::{Body, Certificate, Client, Url, redirect};
use reschema_schema_model::limits::Limit;
use reschema_wire::internal::{Address, describe, segment};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::request::{remove_body_checks, remove_hop_by_hop};
use super::room::{ReadError, Room};
use super::{Answer, Failure, Reply};
use crate::monitor::{Monitor, Outcome};

/// Further requests wait their turn, so that a burst of callers is not passed on as a burst of connections.
const REQUESTS_AT_ONCE: usize = 64;
/// Confluent's registry closes an idle connection after 30 seconds, and a request that meets that would fail.
const IDLE_CONNECTION: Duration = Duration::from_secs(20);

/// With any of them, the reply might not be the whole and plain text.
const REPLY_MODIFIERS: [HeaderName; 5] =
    [header::ACCEPT_ENCODING, header::IF_MODIFIED_SINCE, header::IF_NONE_MATCH, header::IF_RANGE, header::RANGE];

pub(crate) struct Upstream {
    client: Client,
    address: Address,
    /// The index of the URL to try first.
    current: AtomicUsize,
    turns: Semaphore,
    reply_limit: Limit,
    /// For the replies that are read, and for what is made of them.
    room: Room,
    /// Marks this instance's requests, so that it knows one that comes back to it.
    via: HeaderValue,
    monitor: Arc<Monitor>,
}

pub(crate) struct Outgoing {
    pub method: Method,
    /// The path and the query, percent-encoded.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Upstream {
    pub fn new(address: Address, reply_limit: Limit, monitor: Arc<Monitor>) -> reqwest::Result<Self> {
        let mut client = Client::builder()
            .redirect(redirect::Policy::none())
            .no_proxy()
            .tls_danger_accept_invalid_hostnames(!address.verifies_hostname)
            .connect_timeout(address.connect_timeout)
            .read_timeout(address.read_timeout)
            .pool_idle_timeout(IDLE_CONNECTION)
            .pool_max_idle_per_host(REQUESTS_AT_ONCE);
        if let Some(pem) = &address.authorities {
            client = client.tls_certs_only(Certificate::from_pem_bundle(pem.as_bytes())?);
        }
        let via = format!("1.1 reschema-{:016x}", fastrand::u64(..));
        Ok(Self {
            client: client.build()?,
            address,
            current: AtomicUsize::new(0),
            turns: Semaphore::new(REQUESTS_AT_ONCE),
            reply_limit,
            room: Room::new(reply_limit.value),
            via: HeaderValue::try_from(via).expect("the text is ASCII"),
            monitor,
        })
    }

    /// Passes the reply on as it comes, without holding it in memory.
    pub async fn pass(&self, outgoing: Outgoing) -> Result<Answer, Failure> {
        let _turn = self.turns.acquire().await;
        Ok(Answer { response: self.send(outgoing).await?, outcome: Outcome::Passed })
    }

    /// Reads the whole reply, for the proxy to look into.
    pub async fn read(&self, mut outgoing: Outgoing) -> Result<Reply, Failure> {
        for name in REPLY_MODIFIERS {
            outgoing.headers.remove(name);
        }
        let _turn = self.turns.acquire().await;
        let (head, body) = self.send(outgoing).await?.into_parts();
        // A caller that followed it would go around the proxy, and never know.
        if head.status.is_redirection() {
            return Err(Failure::bad_gateway("the registry redirects, which is not followed; configure its final URL"));
        }
        match self.room.read(body, self.reply_limit.value).await {
            Ok(body) => Ok(Reply { status: head.status, headers: head.headers, body }),
            Err(ReadError::TooLarge) => {
                Err(Failure::bad_gateway(format!("the registry's reply is over {}", self.reply_limit)))
            }
            Err(ReadError::Full) => Err(Failure::full()),
            Err(ReadError::BrokenOff) => Err(self.outage(self.current.load(Relaxed), "its reply broke off")),
        }
    }

    /// Answers with a reply of the registry, and another body.
    pub fn replace_body(&self, reply: Reply, body: String) -> Result<Answer, Failure> {
        let Reply { status, mut headers, body: old } = reply;
        drop(old);
        remove_body_checks(&mut headers);
        let body = self.room.hold(body).ok_or_else(Failure::full)?;
        Ok(Reply { status, headers, body }.answer(Outcome::Rewritten))
    }

    /// Notes an outage unless some URL takes a connection. The proxy has no credentials to ask for more.
    pub async fn probe(&self) {
        for url in self.address.urls.iter().flat_map(|url| Url::parse(url)) {
            let place = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
            if let Ok(Ok(_)) = tokio::time::timeout(self.address.connect_timeout, TcpStream::connect(place)).await {
                return;
            }
        }
        self.monitor.note_outage(&self.address.urls.join(","), "it takes no connection");
    }

    /// Tries the next URL only if nothing has been sent, as a request may not be safe to repeat.
    async fn send(&self, mut outgoing: Outgoing) -> Result<Response<Body>, Failure> {
        if outgoing.headers.get_all(header::VIA).iter().any(|via| self.is_own(via)) {
            return Err(Failure::rejected(StatusCode::LOOP_DETECTED, "the registry's URL leads back to the proxy"));
        }
        outgoing.headers.append(header::VIA, self.via.clone());
        let first = self.current.load(Relaxed);
        let mut index = first;
        loop {
            let request = self.client.request(outgoing.method.clone(), self.url(index, &outgoing.target));
            let sent = request.headers(outgoing.headers.clone()).body(outgoing.body.clone()).send().await;
            let next = (index + 1) % self.address.urls.len();
            match sent {
                Ok(response) => return Ok(self.received(index, response)),
                Err(error) if error.is_builder() => {
                    return Err(Failure::rejected(StatusCode::BAD_REQUEST, "the path makes no legal URL"));
                }
                Err(error) if error.is_connect() && next != first => index = next,
                Err(error) => return Err(self.outage(index, &self.describe(error))),
            }
        }
    }

    /// A gateway may have joined several values of `Via` into one.
    fn is_own(&self, via: &HeaderValue) -> bool {
        via.as_bytes().windows(self.via.len()).any(|part| part == self.via.as_bytes())
    }

    fn received(&self, index: usize, response: reqwest::Response) -> Response<Body> {
        self.current.store(index, Relaxed);
        if matches!(response.status().as_u16(), 502..=504) {
            self.leave(index, &format!("it answered {}", response.status()));
        }
        let mut response = Response::from(response);
        remove_hop_by_hop(response.headers_mut());
        response
    }

    /// A caller that names a context in its path is not put into the job's.
    fn url(&self, index: usize, target: &str) -> String {
        let base = &self.address.urls[index];
        match self.address.context.trim_matches(':') {
            context if context.is_empty() || target.starts_with("/contexts/") => format!("{base}{target}"),
            context => format!("{base}/contexts/{}{target}", segment(context)),
        }
    }

    /// The registry's address is for the log, and not for callers.
    fn outage(&self, index: usize, reason: &str) -> Failure {
        self.leave(index, reason);
        Failure::unavailable(format!("the schema registry is unavailable: {reason}"))
    }

    /// Has the next request begin with another URL.
    fn leave(&self, index: usize, reason: &str) {
        self.monitor.note_outage(&self.address.urls[index], reason);
        self.current.store((index + 1) % self.address.urls.len(), Relaxed);
    }

    fn describe(&self, error: reqwest::Error) -> String {
        if error.is_timeout() && !error.is_connect() {
            return format!(
                "no answer came within {} ms (http.read.timeout.ms)",
                self.address.read_timeout.as_millis()
            );
        }
        describe(error)
    }
}
