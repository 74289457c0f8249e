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

use super::budget::{BodyBudget, BodyError};
use super::headers::{remove_body_checks, remove_hop_by_hop};
use super::{CallError, CallResponse, RegistryReply};
use crate::monitor::{CallOutcome, Monitor};

/// Further requests wait their turn, so that a burst of callers is not passed on as a burst of connections.
const REQUESTS_AT_ONCE: usize = 64;
/// Confluent's registry closes an idle connection after 30 seconds, and a request that meets that would fail.
const IDLE_CONNECTION: Duration = Duration::from_secs(20);

/// With any of these request headers, the reply might be compressed, partial or empty.
const REPLY_MODIFIERS: [HeaderName; 5] =
    [header::ACCEPT_ENCODING, header::IF_MODIFIED_SINCE, header::IF_NONE_MATCH, header::IF_RANGE, header::RANGE];

pub(crate) struct Upstream {
    client: Client,
    address: Address,
    /// The index of the URL to try first.
    current: AtomicUsize,
    request_permits: Semaphore,
    reply_limit: Limit,
    /// Bounds the memory of the replies that are read whole, and of the bodies that replace them.
    budget: BodyBudget,
    /// The `Via` header of this instance, by which it recognises a request that has looped back to it.
    via: HeaderValue,
    monitor: Arc<Monitor>,
}

pub(crate) struct RegistryRequest {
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
            request_permits: Semaphore::new(REQUESTS_AT_ONCE),
            reply_limit,
            budget: BodyBudget::new(reply_limit.value),
            via: HeaderValue::try_from(via).expect("the text is ASCII"),
            monitor,
        })
    }

    /// Passes the reply on as it comes, without holding it in memory.
    pub async fn pass(&self, outgoing: RegistryRequest) -> Result<CallResponse, CallError> {
        let _permit = self.request_permits.acquire().await;
        Ok(CallResponse { response: self.send(outgoing).await?, outcome: CallOutcome::Passed })
    }

    /// Reads the whole reply, for the proxy to look into.
    pub async fn read(&self, mut outgoing: RegistryRequest) -> Result<RegistryReply, CallError> {
        for name in REPLY_MODIFIERS {
            outgoing.headers.remove(name);
        }
        let _permit = self.request_permits.acquire().await;
        let (head, body) = self.send(outgoing).await?.into_parts();
        // A caller that followed the redirect would bypass the proxy without noticing.
        if head.status.is_redirection() {
            return Err(CallError::bad_gateway(
                "the registry redirects the request, and the proxy follows no redirects; \
                 give the proxy the registry's final URL",
            ));
        }
        match self.budget.read(body, self.reply_limit.value).await {
            Ok(body) => Ok(RegistryReply { status: head.status, headers: head.headers, body }),
            Err(BodyError::TooLarge) => {
                Err(CallError::bad_gateway(format!("the registry's reply is over {}", self.reply_limit)))
            }
            Err(BodyError::Full) => Err(CallError::out_of_budget()),
            Err(BodyError::BrokenOff) => Err(self.outage(self.current.load(Relaxed), "its reply broke off")),
        }
    }

    /// Answers with the status and headers of the registry's reply, but with a new body.
    pub fn replace_body(&self, reply: RegistryReply, body: String) -> Result<CallResponse, CallError> {
        let RegistryReply { status, mut headers, body: old } = reply;
        drop(old);
        remove_body_checks(&mut headers);
        let body = self.budget.hold(body).ok_or_else(CallError::out_of_budget)?;
        Ok(RegistryReply { status, headers, body }.into_response(CallOutcome::Rewritten))
    }

    /// Notes an outage unless some URL accepts a TCP connection. The proxy has no credentials to make a real request.
    pub async fn probe(&self) {
        for url in self.address.urls.iter().flat_map(|url| Url::parse(url)) {
            let place = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
            if let Ok(Ok(_)) = tokio::time::timeout(self.address.connect_timeout, TcpStream::connect(place)).await {
                return;
            }
        }
        self.monitor.note_outage(&self.address.urls.join(","), "it does not accept connections");
    }

    /// Tries the next URL only if nothing has been sent, as a request may not be safe to repeat.
    async fn send(&self, mut outgoing: RegistryRequest) -> Result<Response<Body>, CallError> {
        if outgoing.headers.get_all(header::VIA).iter().any(|via| self.is_own(via)) {
            return Err(CallError::rejected(StatusCode::LOOP_DETECTED, "the registry's URL leads back to the proxy"));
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
                    return Err(CallError::rejected(
                        StatusCode::BAD_REQUEST,
                        "the request's path is not valid in a URL",
                    ));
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
            self.fail_over(index, &format!("it answered {}", response.status()));
        }
        let mut response = Response::from(response);
        remove_hop_by_hop(response.headers_mut());
        response
    }

    /// Puts the request into the job's schema context, unless the caller names a context in its path.
    fn url(&self, index: usize, target: &str) -> String {
        let base = &self.address.urls[index];
        match self.address.context.trim_matches(':') {
            context if context.is_empty() || target.starts_with("/contexts/") => format!("{base}{target}"),
            context => format!("{base}/contexts/{}{target}", segment(context)),
        }
    }

    /// Notes an outage and returns the error for the caller. Only the log gets the registry's address.
    fn outage(&self, index: usize, reason: &str) -> CallError {
        self.fail_over(index, reason);
        CallError::unavailable(format!("the schema registry is unavailable: {reason}"))
    }

    /// Notes an outage of the URL at `index`, so that the next request tries the following URL first.
    fn fail_over(&self, index: usize, reason: &str) {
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
