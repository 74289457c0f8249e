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
use self::message::SchemaMessage;
use self::rewriting::CachingRewriter;
use self::route::{ApiRoute, ParsedPath};
use crate::http::{
    CallError, CallResponse, CallerRequest, RegistryReply, RegistryRequest, Upstream, remove_body_checks,
};
use crate::{Audience, Rules};

const JSON: &str = "application/vnd.schemaregistry.v1+json, application/json";

pub(crate) struct Proxy {
    audience: Audience,
    rules: Arc<Rules>,
    pub upstream: Upstream,
    rewriter: CachingRewriter,
    originals: Originals,
}

/// One request of a caller. Every request to the registry is made through it, and so has that caller's headers.
struct Call<'a> {
    proxy: &'a Proxy,
    request: &'a CallerRequest,
    path: ParsedPath,
}

impl Proxy {
    pub fn new(audience: Audience, rules: Rules, upstream: Upstream) -> Self {
        let rules = Arc::new(rules);
        Self {
            audience,
            rewriter: CachingRewriter::new(audience, rules.clone()),
            rules,
            upstream,
            originals: Originals::new(),
        }
    }

    pub async fn answer(&self, request: &CallerRequest) -> Result<CallResponse, CallError> {
        let call = Call { proxy: self, request, path: ParsedPath::new(&request.method, &request.path) };
        match (self.audience, &call.path.route) {
            (
                Audience::Producers,
                ApiRoute::Register { subject } | ApiRoute::Lookup { subject } | ApiRoute::Test { subject, .. },
            ) => producers::post(&call, subject).await,
            (Audience::Consumers, ApiRoute::Version { .. } | ApiRoute::Id(_) | ApiRoute::Guid(_)) => {
                consumers::get(&call).await
            }
            (Audience::Consumers, ApiRoute::Lookup { subject }) => lookup::look_up(&call, subject).await,
            (Audience::Consumers, ApiRoute::Register { subject }) => lookup::register(&call, subject).await,
            _ => call.pass().await,
        }
    }
}

impl Call<'_> {
    /// Whether the job's chain runs on the subject.
    fn matches(&self, subject: &str) -> Result<bool, CallError> {
        self.proxy.rules.matches(subject).map_err(|finding| CallError::refused(subject, &[finding]))
    }

    /// Passes the call and its answer on unchanged.
    async fn pass(&self) -> Result<CallResponse, CallError> {
        self.proxy.upstream.pass(self.outgoing()).await
    }

    /// Makes the call unchanged, and reads the answer.
    async fn forward(&self) -> Result<RegistryReply, CallError> {
        self.proxy.upstream.read(self.outgoing()).await
    }

    /// Posts another message to another path, with the call's query.
    async fn post(&self, path: &str, message: &SchemaMessage) -> Result<RegistryReply, CallError> {
        let mut outgoing = self.outgoing();
        outgoing.target = format!("{}{}", self.path.prefix, self.with_query(path));
        outgoing.body = message.to_json().into();
        remove_body_checks(&mut outgoing.headers);
        self.proxy.upstream.read(outgoing).await
    }

    /// Makes an additional GET request on the caller's behalf.
    async fn get(&self, target: &str) -> Result<RegistryReply, CallError> {
        let mut headers = self.request.headers.clone();
        headers.remove(CONTENT_TYPE);
        headers.insert(ACCEPT, HeaderValue::from_static(JSON));
        let target = format!("{}{target}", self.path.prefix);
        self.proxy.upstream.read(RegistryRequest { method: Method::GET, target, headers, body: Bytes::new() }).await
    }

    /// Like [`get`](Self::get), for something that may not be there. Any other error of the registry ends the call.
    async fn find(&self, target: &str) -> Result<Option<RegistryReply>, CallError> {
        let reply = self.get(target).await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(None) } else { reply.success().map(Some) }
    }

    fn with_query(&self, path: &str) -> String {
        match &self.request.query {
            Some(query) => format!("{path}?{query}"),
            None => path.to_owned(),
        }
    }

    fn outgoing(&self) -> RegistryRequest {
        let CallerRequest { method, path, headers, body, .. } = self.request;
        RegistryRequest {
            method: method.clone(),
            target: self.with_query(path),
            headers: headers.clone(),
            body: body.clone(),
        }
    }
}
