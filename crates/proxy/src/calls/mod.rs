//! What the proxy does for each kind of call.

mod consumers;
mod identity;
mod lookup;
mod message;
mod producers;
mod rewriting;
mod route;

use std::sync::Arc;

use hyper::body::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{Method, StatusCode};

use self::lookup::Originals;
use self::message::Message;
use self::rewriting::Rewriter;
use self::route::{Path, Route};
use crate::http::{Answer, Failure, Outgoing, Reply, Request, Upstream, remove_body_checks};
use crate::{Audience, Rules};

const JSON: &str = "application/vnd.schemaregistry.v1+json, application/json";

pub(crate) struct Proxy {
    audience: Audience,
    rules: Arc<Rules>,
    pub upstream: Upstream,
    rewriter: Rewriter,
    originals: Originals,
}

/// One request of a caller. Every request to the registry is made through it, and so has that caller's headers.
struct Call<'a> {
    proxy: &'a Proxy,
    request: &'a Request,
    path: Path,
}

impl Proxy {
    pub fn new(audience: Audience, rules: Rules, upstream: Upstream) -> Self {
        let rules = Arc::new(rules);
        Self {
            audience,
            rewriter: Rewriter::new(audience, rules.clone()),
            rules,
            upstream,
            originals: Originals::new(),
        }
    }

    pub async fn answer(&self, request: &Request) -> Result<Answer, Failure> {
        let call = Call { proxy: self, request, path: Path::new(&request.method, &request.path) };
        match (self.audience, &call.path.route) {
            (
                Audience::Producers,
                Route::Register { subject } | Route::Lookup { subject } | Route::Test { subject, .. },
            ) => producers::post(&call, subject).await,
            (Audience::Consumers, Route::Version { .. } | Route::Id(_) | Route::Guid(_)) => consumers::get(&call).await,
            (Audience::Consumers, Route::Lookup { subject }) => lookup::look_up(&call, subject).await,
            (Audience::Consumers, Route::Register { subject }) => lookup::register(&call, subject).await,
            _ => call.pass().await,
        }
    }
}

impl Call<'_> {
    /// Whether the job's chain runs on the subject.
    fn matches(&self, subject: &str) -> Result<bool, Failure> {
        self.proxy.rules.matches(subject).map_err(|finding| Failure::refused(subject, &[finding]))
    }

    /// Passes the call and its answer on unchanged.
    async fn pass(&self) -> Result<Answer, Failure> {
        self.proxy.upstream.pass(self.outgoing()).await
    }

    /// Makes the call unchanged, and reads the answer.
    async fn forward(&self) -> Result<Reply, Failure> {
        self.proxy.upstream.read(self.outgoing()).await
    }

    /// Posts another message to another path, with the call's query.
    async fn post(&self, path: &str, message: &Message) -> Result<Reply, Failure> {
        let mut outgoing = self.outgoing();
        outgoing.target = format!("{}{}", self.path.prefix, self.with_query(path));
        outgoing.body = message.to_json().into();
        remove_body_checks(&mut outgoing.headers);
        self.proxy.upstream.read(outgoing).await
    }

    /// Asks for something that the call needs.
    async fn get(&self, target: &str) -> Result<Reply, Failure> {
        let mut headers = self.request.headers.clone();
        headers.remove(CONTENT_TYPE);
        headers.insert(ACCEPT, HeaderValue::from_static(JSON));
        let target = format!("{}{target}", self.path.prefix);
        self.proxy.upstream.read(Outgoing { method: Method::GET, target, headers, body: Bytes::new() }).await
    }

    /// Like [`get`](Self::get), for something that may not be there. Any other error of the registry ends the call.
    async fn find(&self, target: &str) -> Result<Option<Reply>, Failure> {
        let reply = self.get(target).await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(None) } else { reply.success().map(Some) }
    }

    fn with_query(&self, path: &str) -> String {
        match &self.request.query {
            Some(query) => format!("{path}?{query}"),
            None => path.to_owned(),
        }
    }

    fn outgoing(&self) -> Outgoing {
        let Request { method, path, headers, body, .. } = self.request;
        Outgoing { method: method.clone(), target: self.with_query(path), headers: headers.clone(), body: body.clone() }
    }
}
