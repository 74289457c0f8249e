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

use self::content::PostedSchema;
use self::routes::Request;
use self::store::Store;
use crate::{Capture, Error};

/// An error response. `code` is Confluent's `error_code`: an HTTP status, which may be followed by two more digits.
struct ApiError {
    code: u32,
    message: String,
}

impl ApiError {
    fn new(code: u32, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

type Result<T, E = ApiError> = std::result::Result<T, E>;

/// A registry that listens on loopback, and stops when it is dropped.
pub struct RegistryServer {
    address: SocketAddr,
    shared: SharedState,
    _stop: oneshot::Sender<()>,
}

#[derive(Clone, Default)]
struct SharedState(Arc<Mutex<ServerState>>);

/// The registry's content, and the faults that a test has asked for.
#[derive(Default)]
struct ServerState {
    store: Store,
    latency: Duration,
    /// The statuses with which the next requests fail.
    failures: VecDeque<u16>,
    failing: Option<FailingRequests>,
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

/// Requests whose method and path contain `pattern` fail with `status`.
struct FailingRequests {
    pattern: String,
    status: u16,
}

/// At most `calls` requests are answered in each second.
struct RateLimit {
    calls: usize,
    used: usize,
    second: Instant,
}

impl RateLimit {
    fn admits(&mut self) -> bool {
        if self.second.elapsed() >= Duration::from_secs(1) {
            self.second = Instant::now();
            self.used = 0;
        }
        self.used += 1;
        self.used <= self.calls
    }
}

impl ServerState {
    /// Serves a request as a lagging follower does: a write goes to the leader, and a read sees only the writes that
    /// are older than the lag.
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

impl SharedState {
    fn lock(&self) -> MutexGuard<'_, ServerState> {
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
        let shared = SharedState::default();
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

    /// Imports a capture's schemas under their own ids, without checking their compatibility.
    pub fn load(&self, capture: &Capture) -> Result<(), Error> {
        let store = &mut self.shared.lock().store;
        for captured in &capture.schemas {
            let content = store.read(
                &captured.subject,
                PostedSchema { schema: captured.schema.clone(), ..PostedSchema::default() },
                false,
            );
            content
                .and_then(|content| store.import(&captured.subject, captured.id, None, content))
                .map_err(|error| Error::Capture(error.message))?;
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

    /// Associates `subject` with the topic's `key` or `value`, for `AssociatedNameStrategy`.
    pub fn associate(&self, topic: &str, part: &str, subject: &str) {
        self.shared.lock().store.associations.insert((topic.to_owned(), part.to_owned()), subject.to_owned());
    }

    /// Answers about modes, configuration and paging as Karapace does.
    pub fn act_as_karapace(&self) {
        self.shared.lock().is_karapace = true;
    }

    /// Drops this query parameter from every request, as a careless gateway would. An empty name turns this off.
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

    /// From now on, answers with `status` whenever a request's method and path contain `pattern`. An empty `pattern`
    /// turns this off.
    pub fn fail_matching(&self, pattern: &str, status: u16) {
        self.shared.lock().failing =
            if pattern.is_empty() { None } else { Some(FailingRequests { pattern: pattern.to_owned(), status }) };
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

async fn answer(
    State(shared): State<SharedState>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let latency = shared.lock().latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let state = &mut *shared.lock();
    let request = format!("{method} {uri}");
    let failing =
        state.failing.as_ref().filter(|failing| request.contains(&failing.pattern)).map(|failing| failing.status);
    state.requests.push(request);
    if let Some(limit) = &mut state.rate_limit
        && !limit.admits()
    {
        return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response();
    }
    let uri: Uri = state.redirects.get(&uri.to_string()).and_then(|to| to.parse().ok()).unwrap_or(uri);
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let result = match state.failures.pop_front().or(failing) {
        Some(status) => Err(ApiError::new(status.into(), "an injected fault")),
        None if state.authorization.as_deref().is_some_and(|required| Some(required) != given) => {
            Err(ApiError::new(401, "Unauthorized"))
        }
        None => state.serve(Request::new(method.as_str(), uri.path(), uri.query().unwrap_or_default(), &body)),
    };
    let (status, reply) = match result {
        Ok(reply) => (StatusCode::OK, reply),
        Err(ApiError { code, message }) => {
            let status = StatusCode::from_u16(if code > 999 { code / 100 } else { code } as u16);
            (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), json!({ "error_code": code, "message": message }))
        }
    };
    (status, [(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")], reply.to_string()).into_response()
}
