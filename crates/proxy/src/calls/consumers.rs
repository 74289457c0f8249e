//! For consumers: a schema is rewritten on its way from the registry.

use std::collections::BTreeSet;
use std::sync::Arc;

use reschema_transform::Finding;
use reschema_wire::SubjectStrategy;
use reschema_wire::internal::{segment, split_context};
use serde::Deserialize;

use super::Call;
use super::message::{Message, not_a_registry, parse_reply};
use super::rewriting::{Changed, Resolved};
use super::route::Route;
use crate::http::{Answer, Failure};

#[derive(Deserialize)]
struct SubjectVersion {
    subject: String,
}

#[derive(Deserialize)]
struct ContextId {
    context: String,
    id: i32,
}

/// A schema by its id, its GUID, or its subject and version.
pub(super) async fn get(call: &Call<'_>) -> Result<Answer, Failure> {
    let reply = call.forward().await?.success()?;
    let mut message = match &call.path.whole_schema {
        Some(path) => Message::of_reply(&call.get(&call.with_query(path)).await?.success()?)?,
        None => Message::of_reply(&reply)?,
    };
    let Some(changed) = show(call, &message).await? else { return Ok(reply.unchanged()) };
    if call.path.whole_schema.is_some() {
        return Ok(reply.rewritten(changed.text.clone()));
    }
    message.set_schema(&changed.text);
    Ok(reply.rewritten(message.to_json()))
}

/// What a consumer is shown in place of a version of `subject`; `None` if that is the version itself.
pub(super) async fn show_version(
    call: &Call<'_>,
    subject: &str,
    message: &Message,
) -> Result<Option<Arc<Changed>>, Failure> {
    show_under(call, &BTreeSet::from([subject.to_owned()]), message).await
}

async fn show(call: &Call<'_>, message: &Message) -> Result<Option<Arc<Changed>>, Failure> {
    if message.avro("").is_ok_and(|avro| avro.is_none()) {
        return Ok(None);
    }
    let subjects = match &call.path.route {
        Route::Version { subject } => return show_version(call, subject, message).await,
        Route::Id(id) => {
            let asked = call.request.parameter("subject").unwrap_or_default();
            if tells_topic(call, &asked) {
                return show_version(call, &asked, message).await;
            }
            subjects_of_id(call, id, &asked).await?
        }
        Route::Guid(guid) => subjects_of_guid(call, guid).await?,
        _ => BTreeSet::new(),
    };
    show_under(call, &subjects, message).await
}

/// It is an error if the schema becomes one thing under one of the subjects, and another under another.
async fn show_under(
    call: &Call<'_>,
    subjects: &BTreeSet<String>,
    message: &Message,
) -> Result<Option<Arc<Changed>>, Failure> {
    let Some(first) = subjects.first() else { return Ok(None) };
    // The registry may have found the schema in another context than the one that was asked for.
    let holder = message.text("subject").unwrap_or(first);
    let Some(text) = message.avro(holder).map_err(|_| not_a_registry())? else { return Ok(None) };
    let resolved = match Resolved::fetch(call, first, text).await {
        // Outside the job references are only looked at, and the caller will meet the same obstacle by itself.
        Err(failure) if (failure.is_refusal() || failure.is_forbidden()) && !matches_any(call, subjects)? => {
            return Ok(None);
        }
        other => other?,
    };
    let mut shown: Option<Option<Arc<Changed>>> = None;
    for subject in subjects {
        let changed = call.proxy.rewriter.rewrite(subject, &resolved).await?;
        if let Some(changed) = &changed {
            call.proxy.originals.remember(subject, message, changed);
        }
        let identity = |changed: &Option<Arc<Changed>>| changed.as_ref().map(|changed| changed.identity);
        if identity(shown.get_or_insert_with(|| changed.clone())) != identity(&changed) {
            let message = format!("it is a version of {first} and of {subject}, and the job treats those differently");
            return Err(needs_subject(&message, "make the job treat both alike"));
        }
    }
    Ok(shown.flatten())
}

fn matches_any(call: &Call<'_>, subjects: &BTreeSet<String>) -> Result<bool, Failure> {
    for subject in subjects {
        if call.matches(subject)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A client may send a bare context, or a subject that it has made of the name that it was shown.
fn tells_topic(call: &Call<'_>, subject: &str) -> bool {
    let rules = &call.proxy.rules;
    let is_record_name = rules.strategy() == SubjectStrategy::RecordName && rules.is_named_after_record(subject);
    !split_context(subject).1.is_empty() && !is_record_name
}

/// Deleted versions count, as their records may still be there. `scope` is a subject or a context, or empty.
async fn subjects_of_id(call: &Call<'_>, id: &str, scope: &str) -> Result<BTreeSet<String>, Failure> {
    let scope = if scope.is_empty() { String::new() } else { format!("&subject={}", segment(scope)) };
    let versions: Vec<SubjectVersion> =
        list(call, &format!("/schemas/ids/{}/versions?deleted=true{scope}", segment(id))).await?;
    Ok(versions.into_iter().map(|version| version.subject).collect())
}

async fn subjects_of_guid(call: &Call<'_>, guid: &str) -> Result<BTreeSet<String>, Failure> {
    let mut subjects = BTreeSet::new();
    for ContextId { context, id } in list(call, &format!("/schemas/guids/{}/ids", segment(guid))).await? {
        subjects.extend(subjects_of_id(call, &id.to_string(), &format!(":{context}:")).await?);
    }
    Ok(subjects)
}

async fn list<T: serde::de::DeserializeOwned>(call: &Call<'_>, target: &str) -> Result<Vec<T>, Failure> {
    match call.find(target).await? {
        Some(reply) => parse_reply(&reply),
        None => Err(needs_subject("the registry does not say which subjects have it", "copy with `reschema run`")),
    }
}

fn needs_subject(message: &str, otherwise: &str) -> Failure {
    let remedy = format!("use a client that asks by id and sends the subject, or {otherwise}");
    Failure::refused("the schema was asked for without a subject", &[Finding::error("ambiguous-id", message, remedy)])
}
