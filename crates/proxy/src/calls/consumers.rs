//! For consumers: a schema is rewritten on its way from the registry.

use std::collections::BTreeSet;
use std::sync::Arc;

use reschema_transform::Finding;
use reschema_wire::SubjectStrategy;
use reschema_wire::internal::{segment, split_context};
use serde::Deserialize;

use super::Call;
use super::message::{Message, not_a_registry, parse_reply};
use super::rewriting::{Resolved, RewrittenText};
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
        return call.proxy.upstream.replace_body(reply, changed.text.clone());
    }
    message.set_schema(&changed.text);
    call.proxy.upstream.replace_body(reply, message.to_json())
}

/// What a consumer is shown in place of a version of `subject`; `None` if that is the version itself.
pub(super) async fn show_version(
    call: &Call<'_>,
    subject: &str,
    message: &Message,
) -> Result<Option<Arc<RewrittenText>>, Failure> {
    show_under(call, &BTreeSet::from([subject.to_owned()]), message).await
}

async fn show(call: &Call<'_>, message: &Message) -> Result<Option<Arc<RewrittenText>>, Failure> {
    if message.avro("").is_ok_and(|avro| avro.is_none()) {
        return Ok(None);
    }
    let subjects = match &call.path.route {
        Route::Version { subject } => return show_version(call, subject, message).await,
        Route::Id(id) => deciding_subjects(call, id).await?,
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
) -> Result<Option<Arc<RewrittenText>>, Failure> {
    let Some(first) = subjects.first() else { return Err(subjects_unknown()) };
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
    let show_for = async |subject: &str| {
        call.proxy.rewriter.warn_if_overlooked(subject);
        let changed = call.proxy.rewriter.rewrite(subject, &resolved).await?;
        if let Some(changed) = &changed {
            call.proxy.originals.remember(subject, message, changed);
        }
        Ok::<_, Failure>(changed)
    };
    let shown = show_for(first).await?;
    for subject in subjects.iter().skip(1) {
        let other = show_for(subject).await?;
        if shown.as_ref().map(|shown| &shown.text) != other.as_ref().map(|other| &other.text) {
            let message = format!("it is a version of {first} and of {subject}, and the job treats those differently");
            return Err(needs_subject(&message, "make the job treat both alike"));
        }
    }
    Ok(shown)
}

fn matches_any(call: &Call<'_>, subjects: &BTreeSet<String>) -> Result<bool, Failure> {
    for subject in subjects {
        if call.matches(subject)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The subjects that decide what an id is shown as. That is the one which the caller names, if it stands for the
/// caller's topic. A caller may also name none, a bare context, or one that it has made of a record's new name.
async fn deciding_subjects(call: &Call<'_>, id: &str) -> Result<BTreeSet<String>, Failure> {
    let asked = call.request.parameter("subject").unwrap_or_default();
    let stands_for_topic = match call.proxy.rules.strategy() {
        SubjectStrategy::TopicName => !split_context(&asked).1.is_empty(),
        SubjectStrategy::TopicRecordName => call.matches(&asked)?,
        _ => false,
    };
    if stands_for_topic {
        return Ok(BTreeSet::from([asked]));
    }
    let holders = subjects_of_id(call, id, &asked).await?;
    Ok(if holders.contains(&asked) { BTreeSet::from([asked]) } else { holders })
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
    parse_reply(&call.find(target).await?.ok_or_else(subjects_unknown)?)
}

fn subjects_unknown() -> Failure {
    needs_subject("the registry does not say which subjects have it", "copy with `reschema run`")
}

fn needs_subject(message: &str, otherwise: &str) -> Failure {
    let remedy = format!("use a client that asks by id and sends the subject, or {otherwise}");
    Failure::refused("the schema was asked for without a subject", &[Finding::error("ambiguous-id", message, remedy)])
}
