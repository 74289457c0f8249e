//! For consumers: finds the version that a shown schema was made from. A chain cannot be run backwards, so the
//! subject's versions are rewritten until one matches.

use std::sync::Arc;

use hyper::StatusCode;
use reschema_wire::internal::{segment, split_context, version_path};

use super::Call;
use super::consumers::show_version;
use super::message::{SchemaMessage, parse_reply};
use super::rewriting::RewrittenText;
use crate::cache::{Cache, Digest};
use crate::http::{CallError, CallResponse};

const CACHE_BYTES: usize = 8 << 20;

/// Remembers what each shown schema was made from. This only saves a search: the registry is still asked on each call.
pub(super) struct Originals(Cache<Arc<Original>>);

struct Original {
    subject: String,
    schema: SchemaMessage,
}

/// The search for the original of a posted schema, which the proxy may have shown earlier.
struct ReverseLookup<'a> {
    call: &'a Call<'a>,
    subject: &'a str,
    posted: SchemaMessage,
    identity: Digest,
}

impl Originals {
    pub fn new() -> Self {
        Self(Cache::new(CACHE_BYTES))
    }

    pub fn remember(&self, subject: &str, message: &SchemaMessage, shown: &RewrittenText) {
        let original = Original { subject: subject.to_owned(), schema: message.schema_alone() };
        let bytes = subject.len() + original.schema.to_json().len();
        self.0.insert(Digest::of((&shown.subject, shown.identity)), Arc::new(original), bytes);
    }

    fn recall(&self, subject: &str, identity: Digest) -> Option<Arc<Original>> {
        self.0.get(Digest::of((subject, identity)))
    }
}

/// Answers a lookup of a schema. A version that is shown unchanged wins over an older one that is rewritten to the
/// same schema, as happens once producers have moved on to the new names.
pub(super) async fn look_up(call: &Call<'_>, subject: &str) -> Result<CallResponse, CallError> {
    let direct = call.forward().await?;
    let is_settled = if direct.status.is_success() {
        !call.matches(subject)? || is_shown_as_it_is(call, subject, &SchemaMessage::of_reply(&direct)?).await?
    } else {
        direct.status != StatusCode::NOT_FOUND
    };
    if is_settled {
        return Ok(direct.unchanged());
    }
    let Some(lookup) = ReverseLookup::new(call, subject).await? else { return Ok(direct.unchanged()) };
    let mut answer = None;
    if let Some(original) = call.proxy.originals.recall(subject, lookup.identity) {
        answer = match lookup.confirm(&original).await {
            // What was remembered may be out of date, and must not make two instances answer differently.
            Err(CallError::Registry(_)) => None,
            other => other?,
        };
    }
    if answer.is_none() && may_be_shown_under(call, subject)? {
        answer = lookup.search().await?;
    }
    Ok(answer.unwrap_or_else(|| direct.unchanged()))
}

/// Answers a registration. Registering a schema that the subject already has returns its id and adds no version. The
/// proxy does the same for a schema that it shows, so the caller needs only the right to look it up.
pub(super) async fn register(call: &Call<'_>, subject: &str) -> Result<CallResponse, CallError> {
    if !may_be_shown_under(call, subject)? {
        return call.pass().await;
    }
    let Some(lookup) = ReverseLookup::new(call, subject).await? else { return call.pass().await };
    if lookup.posted.has("id") || lookup.posted.has("version") {
        return call.pass().await;
    }
    let direct = call.post(&format!("/subjects/{}", segment(subject)), &lookup.posted).await?;
    if direct.status.is_success() && is_shown_as_it_is(call, subject, &SchemaMessage::of_reply(&direct)?).await? {
        return call.pass().await;
    }
    match lookup.search().await? {
        Some(answer) => Ok(answer),
        None => call.pass().await,
    }
}

fn may_be_shown_under(call: &Call<'_>, subject: &str) -> Result<bool, CallError> {
    Ok(call.proxy.rules.is_named_after_record(subject) || call.matches(subject)?)
}

async fn is_shown_as_it_is(call: &Call<'_>, subject: &str, version: &SchemaMessage) -> Result<bool, CallError> {
    match show_version(call, subject, version).await {
        Ok(rewritten) => Ok(rewritten.is_none()),
        Err(failure) if failure.is_refusal() => Ok(false),
        Err(failure) => Err(failure),
    }
}

impl<'a> ReverseLookup<'a> {
    /// Returns `None` unless the body holds a valid Avro schema. Anything else is left for the registry to judge.
    async fn new(call: &'a Call<'a>, subject: &'a str) -> Result<Option<Self>, CallError> {
        let Ok(posted) = SchemaMessage::of_request(&call.request.body) else { return Ok(None) };
        let Ok(Some(text)) = posted.avro(subject) else { return Ok(None) };
        let identity = call.proxy.rewriter.identify(text.text).await?;
        Ok(identity.map(|identity| Self { call, subject, posted, identity }))
    }

    /// Tries the newest version first, because a registry answers with the last of several equal versions.
    async fn search(&self) -> Result<Option<CallResponse>, CallError> {
        let deleted = self.call.request.parameter("deleted").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        for subject in self.subjects(deleted).await? {
            let versions = format!("/subjects/{}/versions?deleted={deleted}", segment(&subject));
            let Some(list) = self.call.find(&versions).await? else { continue };
            let mut numbers: Vec<i32> = parse_reply(&list)?;
            numbers.sort_unstable();
            for number in numbers.into_iter().rev() {
                let Some(reply) = self.call.find(&version_path(&subject, number)).await? else { continue };
                let version = SchemaMessage::of_reply(&reply)?;
                let shown = match show_version(self.call, &subject, &version).await {
                    // No caller can have been shown a version that the proxy refuses.
                    Err(failure) if failure.is_refusal() => continue,
                    other => other?,
                };
                if shown.is_some_and(|shown| shown.identity == self.identity && shown.subject == self.subject)
                    && let Some(answer) = self.confirm(&Original { subject: subject.clone(), schema: version }).await?
                {
                    return Ok(Some(answer));
                }
            }
        }
        Ok(None)
    }

    /// Returns the subjects to search. If subjects are named after records, the registry has the schema under the
    /// record's old name, so every subject that could have been renamed is searched.
    async fn subjects(&self, deleted: bool) -> Result<Vec<String>, CallError> {
        let rules = &self.call.proxy.rules;
        if !rules.is_named_after_record(self.subject) {
            return Ok(vec![self.subject.to_owned()]);
        }
        let context = split_context(self.subject).0;
        let target = format!("/subjects?deleted={deleted}&subjectPrefix={}", segment(context));
        let mut subjects = Vec::new();
        for listed in parse_reply::<Vec<String>>(&self.call.get(&target).await?.success()?)? {
            let subject = format!("{context}{}", split_context(&listed).1);
            if rules
                .may_be_renamed(&subject, self.subject)
                .map_err(|finding| CallError::refused(&subject, &[finding]))?
            {
                subjects.push(subject);
            }
        }
        Ok(subjects)
    }

    /// Makes the caller's lookup with the original in place of its schema, so that the registry judges its rights,
    /// its metadata and deleted versions.
    async fn confirm(&self, original: &Original) -> Result<Option<CallResponse>, CallError> {
        let mut message = self.posted.clone();
        message.take_schema_of(&original.schema);
        let reply = self.call.post(&format!("/subjects/{}", segment(&original.subject)), &message).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let reply = reply.success()?;
        let mut found = SchemaMessage::of_reply(&reply)?;
        found.take_schema_of(&self.posted);
        if original.subject != self.subject {
            found.rename_subject(self.subject);
        }
        self.call.proxy.upstream.replace_body(reply, found.to_json()).map(Some)
    }
}
