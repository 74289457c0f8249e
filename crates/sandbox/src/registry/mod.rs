//! A schema registry over real HTTP, with the part of Confluent's API that reschema uses.

mod content;
mod normalize;
mod register;
mod routes;
mod settings;
mod store;

use std::collections::{HashMap, VecDeque};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::content::Posted;
use self::routes::Request;
use self::store::Store;
use crate::{Capture, Error};

struct Refusal {
    code: u32,
    message: String,
}

impl Refusal {
    fn new(code: u32, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Stops when it is dropped.
pub struct RegistryServer {
    address: SocketAddr,
    shared: Shared,
    _stop: oneshot::Sender<()>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    store: Store,
    latency: Duration,
    failures: VecDeque<u16>,
    broken: Option<(String, u16)>,
    authorization: Option<String>,
    requests: Vec<String>,
    is_karapace: bool,
    ignored_parameter: String,
    redirects: HashMap<String, String>,
    lag: Duration,
    /// The store as it was before each write that readers cannot see yet, with the time of that write.
    before_writes: VecDeque<(Instant, Store)>,
    rate_limit: Option<RateLimit>,
}

/// So many calls are answered in each second.
struct RateLimit {
    calls: usize,
    used: usize,
    second: Instant,
}

impl RateLimit {
    fn admits(&mut self) -> bool {
        if self.second.elapsed() >= Duration::from_secs(1) {
            (self.second, self.used) = (Instant::now(), 0);
        }
        self.used += 1;
        self.used <= self.calls
    }
}

impl Inner {
    /// As a follower does: a write goes to the leader, and a read is answered from what has come back so far.
    fn serve(&mut self, mut request: Request<'_>) -> Result<Value> {
        request.parameters.retain(|(name, _)| *name != self.ignored_parameter);
        self.before_writes.retain(|(written, _)| written.elapsed() < self.lag);
        if !request.changes_nothing() && !self.lag.is_zero() {
            self.before_writes.push_back((Instant::now(), self.store.clone()));
        }
        let store = match self.before_writes.front_mut() {
            Some((_, stale)) if request.changes_nothing() => stale,
            _ => &mut self.store,
        };
        if self.is_karapace { routes::route_as_karapace(store, request) } else { routes::route(store, &request) }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RegistryServer {
    pub fn start() -> Result<Self, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let shared = Shared::default();
        let (stop, stopped) = oneshot::channel();
        runtime.spawn(
            axum::serve(listener, axum::Router::new().fallback(answer).with_state(shared.clone())).into_future(),
        );
        std::thread::Builder::new().spawn(move || runtime.block_on(stopped).ok())?;
        Ok(Self { address, shared, _stop: stop })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Takes in a capture's schemas under their own ids, unchecked.
    pub fn load(&self, capture: &Capture) -> Result<(), Error> {
        let store = &mut self.shared.lock().store;
        for it in &capture.schemas {
            let content = store.read(&it.subject, Posted { schema: it.schema.clone(), ..Posted::default() }, false);
            content
                .and_then(|content| store.import(&it.subject, it.id, None, content))
                .map_err(|it| Error::Capture(it.message))?;
        }
        Ok(())
    }

    /// Stores rule sets, as Confluent's commercial editions do.
    pub fn keep_rule_sets(&self) {
        self.shared.lock().store.keeps_rule_sets = true;
    }

    /// Gives no more subjects or versions than this in one reply.
    pub fn limit_pages(&self, most: usize) {
        self.shared.lock().store.page_limit = Some(most);
    }

    /// Makes `subject` that of the topic's `key` or `value`, for `AssociatedNameStrategy`.
    pub fn associate(&self, topic: &str, part: &str, subject: &str) {
        self.shared.lock().store.associations.insert((topic.to_owned(), part.to_owned()), subject.to_owned());
    }

    /// Answers about modes, configuration and paging as Karapace does.
    pub fn act_as_karapace(&self) {
        self.shared.lock().is_karapace = true;
    }

    /// Drops this query parameter from every request, as a careless gateway would. An empty name ends that.
    pub fn ignore_parameter(&self, name: &str) {
        name.clone_into(&mut self.shared.lock().ignored_parameter);
    }

    /// Answers a request for one path and query as if it had been for another, so that two routes disagree.
    pub fn redirect(&self, from: &str, to: &str) {
        self.shared.lock().redirects.insert(from.to_owned(), to.to_owned());
    }

    /// Hides each write from readers for this long.
    pub fn set_lag(&self, lag: Duration) {
        self.shared.lock().lag = lag;
    }

    /// Answers 429 with `Retry-After` past this many calls in a second.
    pub fn limit_rate(&self, calls: usize) {
        self.shared.lock().rate_limit = Some(RateLimit { calls, used: 0, second: Instant::now() });
    }

    /// Delays every answer.
    pub fn set_latency(&self, latency: Duration) {
        self.shared.lock().latency = latency;
    }

    /// Answers the next requests with these statuses, in place of any that were still to come.
    pub fn fail_next(&self, statuses: impl IntoIterator<Item = u16>) {
        self.shared.lock().failures = statuses.into_iter().collect();
    }

    /// Answers with `status` from now on whenever a request's method and path hold `part`. An empty `part`
    /// ends that.
    pub fn fail_matching(&self, part: &str, status: u16) {
        self.shared.lock().broken = Some((part.to_owned(), status)).filter(|_| !part.is_empty());
    }

    /// Refuses requests without this `Authorization` header.
    pub fn require_authorization(&self, header: &str) {
        self.shared.lock().authorization = Some(header.to_owned());
    }

    /// The method and path of each request since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().requests)
    }
}

async fn answer(State(shared): State<Shared>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let latency = shared.lock().latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let inner = &mut *shared.lock();
    let request = format!("{method} {uri}");
    let broken = inner.broken.as_ref().filter(|(part, _)| request.contains(part)).map(|(_, status)| *status);
    inner.requests.push(request);
    if inner.rate_limit.as_mut().is_some_and(|it| !it.admits()) {
        return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response();
    }
    let uri: Uri = inner.redirects.get(&uri.to_string()).and_then(|to| to.parse().ok()).unwrap_or(uri);
    let given = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
    let result = match inner.failures.pop_front().or(broken) {
        Some(status) => Err(Refusal::new(status.into(), "an injected fault")),
        None if inner.authorization.as_deref().is_some_and(|it| Some(it) != given) => {
            Err(Refusal::new(401, "Unauthorized"))
        }
        None => inner.serve(Request::new(method.as_str(), uri.path(), uri.query().unwrap_or_default(), &body)),
    };
    let (status, reply) = match result {
        Ok(reply) => (StatusCode::OK, reply),
        Err(Refusal { code, message }) => {
            let status = StatusCode::from_u16(if code > 999 { code / 100 } else { code } as u16);
            (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), json!({ "error_code": code, "message": message }))
        }
    };
    (status, [(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")], reply.to_string()).into_response()
}
