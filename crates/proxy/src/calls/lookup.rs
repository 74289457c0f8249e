//! For consumers: finds the version that a shown schema was made from. A chain cannot be run backwards, so the
//! subject's versions are rewritten until one matches.

use std::sync::Arc;

use hyper::StatusCode;
use reschema_wire::internal::{segment, split_context, version_path};

use super::Call;
use super::consumers::show_version;
use super::message::{Message, parse_reply};
use super::rewriting::RewrittenText;
use crate::cache::{Cache, Digest};
use crate::http::{Answer, Failure};

const CACHE_BYTES: usize = 8 << 20;

/// What each shown schema was made from. It only spares a search: the registry is still asked, for each caller.
pub(super) struct Originals(Cache<Arc<Original>>);

struct Original {
    subject: String,
    schema: Message,
}

/// A posted schema that the proxy may have shown.
struct Lookup<'a> {
    call: &'a Call<'a>,
    subject: &'a str,
    posted: Message,
    identity: Digest,
}

impl Originals {
    pub fn new() -> Self {
        Self(Cache::new(CACHE_BYTES))
    }

    pub fn remember(&self, subject: &str, message: &Message, shown: &RewrittenText) {
        let original = Original { subject: subject.to_owned(), schema: message.schema_alone() };
        let bytes = subject.len() + original.schema.to_json().len();
        self.0.insert(Digest::of((&shown.subject, shown.identity)), Arc::new(original), bytes);
    }

    fn recall(&self, subject: &str, identity: Digest) -> Option<Arc<Original>> {
        self.0.get(Digest::of((subject, identity)))
    }
}

/// A version that is shown as it is comes first. It may be the same as an older one that has been rewritten, as when
/// producers have moved on to the new names.
pub(super) async fn look_up(call: &Call<'_>, subject: &str) -> Result<Answer, Failure> {
    let direct = call.forward().await?;
    let is_settled = if direct.status.is_success() {
        !call.matches(subject)? || is_shown_as_it_is(call, subject, &Message::of_reply(&direct)?).await?
    } else {
        direct.status != StatusCode::NOT_FOUND
    };
    if is_settled {
        return Ok(direct.unchanged());
    }
    let Some(lookup) = Lookup::new(call, subject).await? else { return Ok(direct.unchanged()) };
    let mut answer = None;
    if let Some(original) = call.proxy.originals.recall(subject, lookup.identity) {
        answer = match lookup.confirm(&original).await {
            // What was remembered may be out of date, and must not make this instance answer unlike another.
            Err(Failure::Registry(_)) => None,
            other => other?,
        };
    }
    if answer.is_none() && may_be_shown_under(call, subject)? {
        answer = lookup.search().await?;
    }
    Ok(answer.unwrap_or_else(|| direct.unchanged()))
}

/// To register a schema that a subject has gives its id and adds no version. So it is for one that is shown, and the
/// caller then needs only the right to look it up.
pub(super) async fn register(call: &Call<'_>, subject: &str) -> Result<Answer, Failure> {
    if !may_be_shown_under(call, subject)? {
        return call.pass().await;
    }
    let Some(lookup) = Lookup::new(call, subject).await? else { return call.pass().await };
    if lookup.posted.has("id") || lookup.posted.has("version") {
        return call.pass().await;
    }
    let direct = call.post(&format!("/subjects/{}", segment(subject)), &lookup.posted).await?;
    if direct.status.is_success() && is_shown_as_it_is(call, subject, &Message::of_reply(&direct)?).await? {
        return call.pass().await;
    }
    match lookup.search().await? {
        Some(answer) => Ok(answer),
        None => call.pass().await,
    }
}

fn may_be_shown_under(call: &Call<'_>, subject: &str) -> Result<bool, Failure> {
    Ok(call.proxy.rules.is_named_after_record(subject) || call.matches(subject)?)
}

async fn is_shown_as_it_is(call: &Call<'_>, subject: &str, version: &Message) -> Result<bool, Failure> {
    Ok(matches!(unless_refused(show_version(call, subject, version).await)?, Some(None)))
}

impl<'a> Lookup<'a> {
    /// `None` for all that the proxy cannot have shown, which the registry may judge.
    async fn new(call: &'a Call<'a>, subject: &'a str) -> Result<Option<Self>, Failure> {
        let Ok(posted) = Message::of_request(&call.request.body) else { return Ok(None) };
        let Ok(Some(text)) = posted.avro(subject) else { return Ok(None) };
        let identity = call.proxy.rewriter.identify(text.text).await?;
        Ok(identity.map(|identity| Self { call, subject, posted, identity }))
    }

    /// Newest first, as a registry answers with the last of equal versions.
    async fn search(&self) -> Result<Option<Answer>, Failure> {
        let deleted = self.call.request.parameter("deleted").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        for subject in self.subjects(deleted).await? {
            let versions = format!("/subjects/{}/versions?deleted={deleted}", segment(&subject));
            let Some(list) = self.call.find(&versions).await? else { continue };
            let mut numbers: Vec<i32> = parse_reply(&list)?;
            numbers.sort_unstable();
            for number in numbers.into_iter().rev() {
                let Some(reply) = self.call.find(&version_path(&subject, number)).await? else { continue };
                let version = Message::of_reply(&reply)?;
                let shown = unless_refused(show_version(self.call, &subject, &version).await)?.flatten();
                if shown.is_some_and(|shown| shown.identity == self.identity && shown.subject == self.subject)
                    && let Some(answer) = self.confirm(&Original { subject: subject.clone(), schema: version }).await?
                {
                    return Ok(Some(answer));
                }
            }
        }
        Ok(None)
    }

    /// Where subjects are named after records, the registry has the schema under its old name.
    async fn subjects(&self, deleted: bool) -> Result<Vec<String>, Failure> {
        let rules = &self.call.proxy.rules;
        if !rules.is_named_after_record(self.subject) {
            return Ok(vec![self.subject.to_owned()]);
        }
        let context = split_context(self.subject).0;
        let target = format!("/subjects?deleted={deleted}&subjectPrefix={}", segment(context));
        let mut subjects = Vec::new();
        for listed in parse_reply::<Vec<String>>(&self.call.get(&target).await?.success()?)? {
            let subject = format!("{context}{}", split_context(&listed).1);
            if rules.may_be_renamed(&subject, self.subject).map_err(|finding| Failure::refused(&subject, &[finding]))? {
                subjects.push(subject);
            }
        }
        Ok(subjects)
    }

    /// Makes the caller's lookup with the original in place of its schema, so that the registry judges its rights,
    /// its metadata and deleted versions.
    async fn confirm(&self, original: &Original) -> Result<Option<Answer>, Failure> {
        let mut message = self.posted.clone();
        message.take_schema_of(&original.schema);
        let reply = self.call.post(&format!("/subjects/{}", segment(&original.subject)), &message).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let reply = reply.success()?;
        let mut found = Message::of_reply(&reply)?;
        found.take_schema_of(&self.posted);
        if original.subject != self.subject {
            found.rename_subject(self.subject);
        }
        self.call.proxy.upstream.replace_body(reply, found.to_json()).map(Some)
    }
}

/// `None` for a version that the proxy refuses to show, which no caller can then have been shown.
fn unless_refused<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure) if failure.is_refusal() => Ok(None),
        other => other.map(Some),
    }
}
