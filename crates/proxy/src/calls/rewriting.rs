//! From a schema's text to its rewritten text: fetches what it refers to, and runs the chain once for each schema.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use hyper::body::Bytes;
use reschema_schema_model::Schema;
use reschema_transform::{Finding, Part};
use reschema_wire::SchemaText;
use reschema_wire::internal::{parse_with_references, version_path};
use tokio::sync::Semaphore;

use super::Call;
use super::identity::identity;
use super::message::{SchemaMessage, not_a_registry};
use crate::cache::{Cache, Digest};
use crate::http::CallError;
use crate::{Audience, ProxiedSchema, Rules};

const CACHE_BYTES: usize = 8 << 20;
/// For the caches whose values hold no text.
const SMALL_CACHE_BYTES: usize = 1 << 20;
/// The versions that one schema may refer to, directly or not. Each takes a request.
const MAX_REFERENCES: usize = 1000;
/// Parsing takes many times the memory of a schema's text.
const PARSERS_AT_ONCE: usize = 2;

/// An Avro schema, with the versions that it refers to as the registry has just shown them to this caller.
pub(super) struct ResolvedSchema {
    pub text: SchemaText,
    /// The referenced schemas, by subject and version. `None` stands for one that the registry lacks.
    referred: BTreeMap<(String, i32), Option<SchemaText>>,
    /// The digest of the text and of everything that it refers to.
    digest: Digest,
    /// The replies that `referred` was read from. They are kept so that its memory counts against the budget.
    _replies: Vec<Bytes>,
}

/// A schema as the other side of the proxy has it.
pub(super) struct RewrittenText {
    /// The schema, with its references inlined.
    pub text: String,
    pub subject: String,
    pub identity: Digest,
}

/// The rewritten schema, `None` if the schema stays as it is, or the reasons to refuse it.
type RewriteResult = Result<Option<Arc<RewrittenText>>, Vec<Finding>>;

pub(super) struct CachingRewriter {
    audience: Audience,
    rules: Arc<Rules>,
    results: Cache<RewriteResult>,
    /// The identity of each text that has been posted. `None` stands for a text that is not a schema.
    identities: Cache<Option<Digest>>,
    /// The subjects that have been warned of.
    overlooked: Cache<()>,
    parsers: Arc<Semaphore>,
}

impl ResolvedSchema {
    pub async fn fetch(call: &Call<'_>, subject: &str, text: SchemaText) -> Result<Arc<Self>, CallError> {
        let mut referred = BTreeMap::new();
        let mut pending = text.references.clone();
        let mut replies = Vec::new();
        let mut bytes = 0;
        let limit = call.proxy.rules.limits.schema_bytes;
        while let Some(reference) = pending.pop() {
            let key = (reference.subject, reference.version);
            if referred.contains_key(&key) {
                continue;
            }
            if referred.len() == MAX_REFERENCES || bytes > limit.value {
                let message = if bytes > limit.value {
                    format!("the referenced schemas together are over {limit}")
                } else {
                    format!("the schema refers to over {MAX_REFERENCES} other schemas, directly or indirectly")
                };
                let finding = Finding::error("limit-exceeded", message, "leave the subject out of the job");
                return Err(CallError::refused(subject, &[finding]));
            }
            let mut found = None;
            if let Some(reply) = call.find(&version_path(&key.0, key.1)).await? {
                let message = SchemaMessage::of_reply(&reply)?;
                found = message.avro(message.text("subject").unwrap_or(&key.0)).map_err(|_| not_a_registry())?;
                replies.push(reply.body);
            }
            if let Some(found) = &found {
                bytes += found.text.len();
                pending.extend(found.references.iter().cloned());
            }
            referred.insert(key, found);
        }
        let digest = Digest::of((&text.text, &text.references, &referred));
        Ok(Arc::new(Self { text, referred, digest, _replies: replies }))
    }

    fn parse(&self, rules: &Rules) -> Result<Schema, Finding> {
        let Ok(parsed) = parse_with_references(&self.text, &rules.limits, |reference| {
            Ok::<_, Infallible>(self.referred.get(&(reference.subject.clone(), reference.version)).cloned().flatten())
        });
        parsed
    }

    /// The first subject that it refers to and that the job rewrites.
    fn rewritten_reference(&self, rules: &Rules) -> Result<Option<&str>, Finding> {
        for (subject, _) in self.referred.keys() {
            if rules.matches(subject)? {
                return Ok(Some(subject));
            }
        }
        Ok(None)
    }
}

impl CachingRewriter {
    pub fn new(audience: Audience, rules: Arc<Rules>) -> Self {
        Self {
            audience,
            rules,
            results: Cache::new(CACHE_BYTES),
            identities: Cache::new(SMALL_CACHE_BYTES),
            overlooked: Cache::new(SMALL_CACHE_BYTES),
            parsers: Arc::new(Semaphore::new(PARSERS_AT_ONCE)),
        }
    }

    /// What the schema becomes under this subject; `None` if it stays as it is.
    pub async fn rewrite(
        &self,
        subject: &str,
        schema: &Arc<ResolvedSchema>,
    ) -> Result<Option<Arc<RewrittenText>>, CallError> {
        let key = Digest::of((subject, schema.digest));
        let rewriting = match self.results.get(key) {
            Some(known) => known,
            None => {
                let audience = self.audience;
                let owned_subject = subject.to_owned();
                let schema = schema.clone();
                let rewriting = self.off_thread(move |rules| rewrite(rules, audience, &owned_subject, &schema)).await?;
                let bytes = match &rewriting {
                    Ok(changed) => changed.as_ref().map_or(0, |changed| changed.text.len() + changed.subject.len()),
                    Err(findings) => findings.iter().map(|finding| finding.to_string().len()).sum(),
                };
                self.results.insert(key, rewriting.clone(), bytes);
                rewriting
            }
        };
        let changed = rewriting.map_err(|findings| CallError::refused(subject, &findings))?;
        if let Some(changed) = &changed {
            self.check_encryption(&schema.text, subject, changed)?;
        }
        Ok(changed)
    }

    /// Warns once if the subject is outside the job only because of the job's strategy.
    pub fn warn_if_overlooked(&self, subject: &str) {
        let key = Digest::of(subject);
        if let Some(warning) = self.rules.overlooked(subject)
            && self.overlooked.get(key).is_none()
        {
            self.overlooked.insert(key, (), 0);
            tracing::warn!(code = warning.code(), "{subject}: {warning:#}");
        }
    }

    pub fn check_encryption(&self, text: &SchemaText, subject: &str, changed: &RewrittenText) -> Result<(), CallError> {
        match self.rules.check_encryption(text, changed.subject != subject) {
            Some(finding) if finding.is_error() => Err(CallError::refused(subject, &[finding])),
            _ => Ok(()),
        }
    }

    /// Computes the identity of a posted schema, to be compared with [`RewrittenText::identity`].
    pub async fn identify(&self, text: String) -> Result<Option<Digest>, CallError> {
        let key = Digest::of(&text);
        if let Some(known) = self.identities.get(key) {
            return Ok(known);
        }
        let identify = move |rules: &Rules| Some(identity(&Schema::parse_limited(&text, &[], &rules.limits).ok()?));
        let found = self.off_thread(identify).await?;
        self.identities.insert(key, found, 0);
        Ok(found)
    }

    /// Runs `work` on another thread, because a large schema takes seconds and must not hold up the other callers.
    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Rules) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let permit = self.parsers.clone().acquire_owned().await;
        let rules = self.rules.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(&rules)
        });
        task.await.map_err(|_| {
            CallError::unavailable("an internal error stopped the work on the schema; see the proxy's log")
        })
    }
}

fn rewrite(rules: &Rules, audience: Audience, subject: &str, resolved: &ResolvedSchema) -> RewriteResult {
    let is_matched = rules.matches(subject).map_err(|finding| vec![finding])?;
    let rewritten_reference = resolved.rewritten_reference(rules).map_err(|finding| vec![finding])?;
    if !is_matched && rewritten_reference.is_none() {
        return Ok(None);
    }
    let schema = match resolved.parse(rules) {
        Ok(schema) => schema,
        // The subject is outside the job, and the caller may be able to parse what the proxy cannot.
        Err(_) if !is_matched => return Ok(None),
        Err(finding) if audience == Audience::Consumers => return Err(vec![finding]),
        Err(finding) => {
            let remedy = match rewritten_reference {
                Some(referred) => format!("leave {referred} out of the job, if the proxy has renamed its type"),
                None => "correct the schema, or leave the topic out of the job".to_owned(),
            };
            return Err(vec![Finding::error(finding.code(), finding.message(), remedy)]);
        }
    };
    let changed = |schema: &Schema, subject: &str| {
        Some(Arc::new(RewrittenText {
            text: schema.to_string(),
            subject: subject.to_owned(),
            identity: identity(schema),
        }))
    };
    match rules.rewrite(subject, &schema)? {
        Some(rewritten) => {
            log(audience, subject, &schema, &rewritten);
            Ok(changed(&rewritten.schema, &rewritten.subject))
        }
        // The references are inlined. A consumer that fetched them through the proxy would not find the old names.
        None if audience == Audience::Consumers && rewritten_reference.is_some() => Ok(changed(&schema, subject)),
        None => Ok(None),
    }
}

fn log(audience: Audience, subject: &str, old: &Schema, rewritten: &ProxiedSchema) {
    match (old.name(), rewritten.schema.name()) {
        (Some(old), Some(new)) if old != new => tracing::info!("{subject}: {old} is rewritten as {new}"),
        _ => tracing::info!("{subject}: a schema is rewritten"),
    }
    for warning in &rewritten.warnings {
        tracing::warn!(code = warning.code(), "{subject}: {warning:#}");
    }
    if audience == Audience::Producers && rewritten.part == Part::Key {
        let warning = Rules::moved_keys();
        tracing::warn!(code = warning.code(), "{subject}: {warning:#}");
    }
}
