//! A client for Confluent's registry API and its dialects.

mod address;
mod admin;
mod builder;
#[allow(missing_docs, reason = "reached only through hidden methods")]
mod config;
mod context;
mod dialect;
mod endpoint;
mod error;
mod escape;
#[allow(missing_docs, reason = "reached only through hidden methods")]
mod history;
mod http;
mod interrupt;
#[allow(missing_docs, reason = "reached only through hidden methods")]
mod lists;
mod oauth;
#[allow(missing_docs, reason = "exported only through the hidden `internal`")]
mod snapshot;
mod text;
mod throttle;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::Method;
use reschema_schema_model::Level;
use reschema_schema_model::limits::Limits;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::address::Address;
pub use self::builder::RegistryBuilder;
pub use self::config::Config;
pub(crate) use self::context::is_namesake;
use self::context::{name_in_context, name_on_server, subject_segment};
pub use self::context::{referred_subject, split_context, version_path};
pub(crate) use self::dialect::Dialect;
pub use self::error::{RegistryError, describe};
pub use self::escape::segment;
pub use self::history::HeldVersion;
use self::http::{ApiRequest, Http};
pub(crate) use self::interrupt::Interrupt;
pub(crate) use self::lists::{LONG_HISTORY, ListedVersion};
pub use self::snapshot::{Compatibility, SavedSubject, SavedVersion, Snapshot};
pub use self::text::{FoundSchema, Reference, SchemaText, Version};
use self::text::{SchemaReply, VersionReply};
pub(crate) use self::text::{is_alike, is_within};
use crate::SchemaId;

type Result<T> = std::result::Result<T, RegistryError>;

/// A connection to one context of a schema registry. Cheap to clone; it caches no schema and no setting.
#[derive(Clone)]
pub struct Registry {
    backend: Arc<Backend>,
    /// The prefix of this context's subjects: `:.name:`, or empty in the default context.
    context: String,
    max_lag: Duration,
    dialect: Arc<Mutex<Option<Dialect>>>,
    interrupt: Interrupt,
}

/// What answers the calls: a server, or a snapshot in memory.
#[allow(clippy::large_enum_variant, reason = "a registry has one, behind an `Arc`")]
enum Backend {
    Server(Http),
    Snapshot(Snapshot),
}

impl Registry {
    /// Starts the settings of a client. `urls` is one URL, or several separated by commas. Each may have a path, a user
    /// and a password. A path that ends in `/contexts/NAME` selects that context.
    pub fn builder(urls: &str) -> RegistryBuilder {
        RegistryBuilder::new(urls)
    }

    pub(crate) fn limits(&self) -> &Limits {
        match &*self.backend {
            Backend::Server(http) => &http.limits,
            Backend::Snapshot(snapshot) => &snapshot.limits,
        }
    }

    #[doc(hidden)]
    pub fn is_snapshot(&self) -> bool {
        matches!(*self.backend, Backend::Snapshot(_))
    }

    /// The same registry, with subjects and ids taken in the context `name`, such as `.stage`.
    pub fn in_context(&self, name: &str) -> Self {
        let name = name.trim_matches(':').trim_start_matches('.');
        Self { context: if name.is_empty() { String::new() } else { format!(":.{name}:") }, ..self.clone() }
    }

    /// The prefix of this context's subjects: `:.name:`, or empty in the default context.
    #[doc(hidden)]
    pub fn context(&self) -> &str {
        &self.context
    }

    /// The first URL, without credentials and without a context.
    pub fn url(&self) -> &str {
        match &*self.backend {
            Backend::Server(http) => http.url(),
            Backend::Snapshot(snapshot) => &snapshot.name,
        }
    }

    /// Whether both have a URL in common, and the same context.
    pub fn is_same(&self, other: &Self) -> bool {
        self.context == other.context && self.is_same_server(other)
    }

    /// The schema with this id in this context, if there is one.
    pub fn schema(&self, id: SchemaId) -> Result<Option<SchemaText>> {
        Ok(self.find_schema(id, "")?.map(|found| found.schema))
    }

    /// The live subjects of the context, sorted.
    pub fn subjects(&self) -> Result<Vec<String>> {
        let list = self.list_subjects(false)?;
        if let Some(finding) = list.cut_warning() {
            tracing::warn!("{finding}");
        }
        Ok(list.own)
    }

    /// The numbers of a subject's live versions, in order; none if there is no such subject.
    pub fn versions(&self, subject: &str) -> Result<Vec<i32>> {
        self.version_numbers(subject, false)
    }

    /// One version of a subject, even if it is soft-deleted. -1 is the latest.
    pub fn version(&self, subject: &str, number: i32) -> Result<Option<Version>> {
        Ok(self.version_in_any_context(subject, number)?.filter(|found| !self.is_elsewhere(found, subject)))
    }

    /// The live version of a subject that holds this schema.
    pub fn lookup(&self, subject: &str, schema: &SchemaText) -> Result<Option<Version>> {
        self.search(subject, schema, false)
    }

    /// Registers a schema, unless the subject has it, and returns its id.
    pub fn register(&self, subject: &str, schema: &SchemaText) -> Result<i32> {
        self.post_version(subject, &schema.body())
    }

    /// The compatibility level that is set on the subject itself.
    pub fn level(&self, subject: &str) -> Result<Option<Level>> {
        Ok(self.config(subject)?.map(|config| config.level))
    }

    /// The compatibility level of subjects that have none of their own.
    pub fn global_level(&self) -> Result<Level> {
        Ok(self.default_config()?.level)
    }

    /// Sets a subject's compatibility level.
    pub fn set_level(&self, subject: &str, level: Level) -> Result<()> {
        let body = json!({ "compatibility": level.to_string() });
        self.call::<Value>(Method::PUT, &format!("/config/{}", self.segment(subject)), Some(&body)).map(drop)
    }

    /// Asks for a schema as Java's deserializer does, with the subject that it expects to find it under. Ids are
    /// unique only within a context. Confluent's registry looks for the id under that name in every context,
    /// and only then anywhere in the default one. An empty `subject` asks for this client's context alone.
    #[doc(hidden)]
    pub fn find_schema(&self, id: SchemaId, subject: &str) -> Result<Option<FoundSchema>> {
        let reply: Option<SchemaReply> = match (id, self.segment(subject).as_str()) {
            (SchemaId::Id(_), "") => self.get(&format!("/schemas/ids/{id}"))?,
            (SchemaId::Id(_), subject) => self.get(&format!("/schemas/ids/{id}?subject={subject}"))?,
            (SchemaId::Guid(_), _) => match self.get(&format!("/schemas/guids/{id}")) {
                // Confluent answers 500 for a GUID that was hard-deleted, and a registry without GUIDs answers 404. If
                // the registry answers another call normally, it does not have the schema.
                Err(
                    RegistryError::Unavailable { status: Some(500), .. } | RegistryError::Refused { status: 404, .. },
                ) => unless_forbidden(self.global_level()).map(|_| None)?,
                other => other?,
            },
        };
        Ok(reply.map(|reply| {
            let holder = reply.subject.as_deref().map(|subject| self.own_name(subject));
            let guid = reply.guid();
            let schema = reply.into_text(|referred| self.respell(referred, holder.as_deref().unwrap_or_default()));
            FoundSchema { schema, guid, subject: holder }
        }))
    }

    /// Reads a version, and accepts an answer from another context. If the subject lacks the version, Confluent looks
    /// for it under the same name in the other contexts.
    pub(crate) fn version_in_any_context(&self, subject: &str, number: i32) -> Result<Option<Version>> {
        let reply = self.get(&version_path(&self.qualified(subject), number))?;
        Ok(reply.map(|reply| self.read_version(reply, subject)))
    }

    /// The version of a subject that holds this schema. `deleted` includes soft-deleted versions.
    pub(crate) fn search(&self, subject: &str, schema: &SchemaText, deleted: bool) -> Result<Option<Version>> {
        let path = format!("/subjects/{}{}", self.segment(subject), if deleted { "?deleted=true" } else { "" });
        let reply = found(self.call(Method::POST, &path, Some(&schema.body())))?;
        Ok(reply.map(|reply| self.read_version(reply, subject)).filter(|found| !self.is_elsewhere(found, subject)))
    }

    /// The same client, whose calls and waits fail once `interrupt` is raised.
    pub(crate) fn interrupted_by(&self, interrupt: &Interrupt) -> Self {
        Self { interrupt: interrupt.clone(), ..self.clone() }
    }

    /// The same client, for the calls that complete a write and so must be made even after an interrupt.
    pub(crate) fn uninterruptible(&self) -> Self {
        self.interrupted_by(&Interrupt::default())
    }

    /// Repeats `ask` until it finds something, for as long as a replica may lag behind a write. `backon` does not fit
    /// here, as the last call must begin after the deadline, and a wait must end on an interrupt.
    pub(crate) fn eventually<T>(&self, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        let deadline = Instant::now() + self.max_lag;
        let mut pause = Duration::from_millis(20);
        loop {
            // The time is taken before the call, as a slow answer may describe the registry as it was before the
            // deadline.
            let left = deadline.saturating_duration_since(Instant::now());
            let answer = ask()?;
            if answer.is_some() || left.is_zero() {
                return Ok(answer);
            }
            self.interrupt.sleep(pause.min(left));
            self.interrupt.check(self.url())?;
            pause = (2 * pause).min(Duration::from_secs(1));
        }
    }

    /// The error for `what`, which [`eventually`](Self::eventually) has waited for in vain.
    pub(crate) fn lagging(&self, what: &str) -> RegistryError {
        let reason = format!(
            "after {} ms it still does not show {what}. If its replicas lag, raise source.schema.registry.max.lag.ms \
             or target.schema.registry.max.lag.ms, whichever belongs to this registry",
            self.max_lag.as_millis()
        );
        RegistryError::Unavailable { url: self.url().to_owned(), status: None, reason }
    }

    /// Whether `subject` here and `theirs` in `other` are one and the same.
    #[doc(hidden)]
    pub fn is_same_subject(&self, subject: &str, other: &Self, theirs: &str) -> bool {
        self.is_same_server(other) && self.qualified(subject) == other.qualified(theirs)
    }

    /// Whether both have a URL in common, whatever their contexts.
    pub(crate) fn is_same_server(&self, other: &Self) -> bool {
        match (&*self.backend, &*other.backend) {
            (Backend::Server(mine), Backend::Server(theirs)) => mine.shares_endpoint(theirs),
            _ => Arc::ptr_eq(&self.backend, &other.backend),
        }
    }

    /// The name that a subject has on the server, with its context unless that is the default one.
    pub(crate) fn qualified(&self, subject: &str) -> String {
        name_on_server(&self.context, subject)
    }

    fn post_version(&self, subject: &str, body: &Value) -> Result<i32> {
        #[derive(Deserialize)]
        struct IdReply {
            id: i32,
        }
        let path = format!("/subjects/{}/versions", self.segment(subject));
        self.call(Method::POST, &path, Some(body)).map(|reply: IdReply| reply.id)
    }

    /// Whether the registry has answered from another context, whose ids and versions mean nothing here.
    fn is_elsewhere(&self, found: &Version, asked: &str) -> bool {
        is_namesake(&self.qualified(asked), &self.qualified(&found.subject))
    }

    fn read_version(&self, reply: VersionReply, asked: &str) -> Version {
        let subject = reply.schema.subject.as_deref().map_or(asked.to_owned(), |holder| self.own_name(holder));
        let guid = reply.schema.guid();
        let schema = reply.schema.into_text(|referred| self.respell(referred, &subject));
        Version { number: reply.version, id: reply.id, guid, schema, subject }
    }

    fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Result<T> {
        let request = ApiRequest { method, path, body, interrupt: &self.interrupt };
        match &*self.backend {
            Backend::Server(http) => http.call(&request),
            Backend::Snapshot(snapshot) => snapshot.call(&request),
        }
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        found(self.call(Method::GET, path, None))
    }

    fn segment(&self, subject: &str) -> String {
        subject_segment(&self.qualified(subject))
    }

    fn unqualified<'a>(&self, subject: &'a str) -> Option<&'a str> {
        let (context, name) = split_context(subject);
        (context == self.context).then_some(name)
    }

    /// The name by which this client reaches a subject that the server has named.
    fn own_name(&self, subject: &str) -> String {
        name_in_context(&self.context, subject)
    }

    /// The name by which this client reaches the subject `referred`, which a schema of the subject `referrer` refers
    /// to.
    fn respell(&self, referred: &str, referrer: &str) -> String {
        match split_context(referred).0 {
            "" => referred_subject(referrer, referred),
            _ => self.own_name(&self.qualified(referred)),
        }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Registry").field(&self.url()).field(&self.context).finish()
    }
}

/// Turns a 403 into `None`, for a call that these credentials need not be allowed to make.
pub fn unless_forbidden<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(RegistryError::Refused { status: 403, .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Turns "not found" into `None`. Only the registry's own error codes count: a bare 404 may come from a proxy, and must
/// not make a record look bad or a subject look new.
fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(RegistryError::Refused { code: 40400..=40499, .. }) => Ok(None),
        other => other.map(Some),
    }
}
