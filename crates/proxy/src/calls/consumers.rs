//! For consumers: a schema is rewritten on its way from the registry.

use std::collections::BTreeSet;
use std::sync::Arc;

use reschema_transform::Finding;
use reschema_wire::SubjectStrategy;
use reschema_wire::internal::{segment, split_context};
use serde::Deserialize;

use super::Call;
use super::message::{SchemaMessage, not_a_registry, parse_reply};
use super::rewriting::{ResolvedSchema, RewrittenText};
use super::route::ApiRoute;
use crate::http::{CallError, CallResponse};

#[derive(Deserialize)]
struct SubjectVersion {
    subject: String,
}

#[derive(Deserialize)]
struct ContextId {
    context: String,
    id: i32,
}

/// Answers a request for a schema by its id, by its GUID, or by its subject and version.
pub(super) async fn get(call: &Call<'_>) -> Result<CallResponse, CallError> {
    let reply = call.forward().await?.success()?;
    let mut message = match &call.path.whole_schema {
        Some(path) => SchemaMessage::of_reply(&call.get(&call.with_query(path)).await?.success()?)?,
        None => SchemaMessage::of_reply(&reply)?,
    };
    let Some(changed) = show(call, &message).await? else { return Ok(reply.unchanged()) };
    if call.path.whole_schema.is_some() {
        return call.proxy.upstream.replace_body(reply, changed.text.clone());
    }
    message.set_schema(&changed.text);
    call.proxy.upstream.replace_body(reply, message.to_json())
}

/// Returns what a consumer is shown in place of a version of `subject`, or `None` if the version is shown unchanged.
pub(super) async fn show_version(
    call: &Call<'_>,
    subject: &str,
    message: &SchemaMessage,
) -> Result<Option<Arc<RewrittenText>>, CallError> {
    show_under(call, &BTreeSet::from([subject.to_owned()]), message).await
}

async fn show(call: &Call<'_>, message: &SchemaMessage) -> Result<Option<Arc<RewrittenText>>, CallError> {
    if message.avro("").is_ok_and(|avro| avro.is_none()) {
        return Ok(None);
    }
    let subjects = match &call.path.route {
        ApiRoute::Version { subject } => return show_version(call, subject, message).await,
        ApiRoute::Id(id) => deciding_subjects(call, id).await?,
        ApiRoute::Guid(guid) => subjects_of_guid(call, guid).await?,
        _ => BTreeSet::new(),
    };
    show_under(call, &subjects, message).await
}

/// Rewrites the schema under each of its subjects. Fails if the results differ, as the caller could mean any of them.
async fn show_under(
    call: &Call<'_>,
    subjects: &BTreeSet<String>,
    message: &SchemaMessage,
) -> Result<Option<Arc<RewrittenText>>, CallError> {
    let Some(first) = subjects.first() else { return Err(subjects_unknown()) };
    // The registry may have found the schema in another context than the one that was asked for.
    let holder = message.text("subject").unwrap_or(first);
    let Some(text) = message.avro(holder).map_err(|_| not_a_registry())? else { return Ok(None) };
    let resolved = match ResolvedSchema::fetch(call, first, text).await {
        // A schema outside the job is passed on even if its references cannot be fetched. The caller fetches them
        // itself, and gets its own error then.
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
        Ok::<_, CallError>(changed)
    };
    let shown = show_for(first).await?;
    for subject in subjects.iter().skip(1) {
        let other = show_for(subject).await?;
        if shown.as_ref().map(|shown| &shown.text) != other.as_ref().map(|other| &other.text) {
            let message = format!(
                "it is registered under both {first} and {subject}, and the job treats those subjects differently"
            );
            return Err(needs_subject(&message, "make the job treat both subjects alike"));
        }
    }
    Ok(shown)
}

fn matches_any(call: &Call<'_>, subjects: &BTreeSet<String>) -> Result<bool, CallError> {
    for subject in subjects {
        if call.matches(subject)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns the subjects that decide how the schema with this id is rewritten. Usually that is the subject which the
/// caller names. But a caller may name no subject, only a context, or a subject that it has derived from a record's
/// new name, and then the registry is asked.
async fn deciding_subjects(call: &Call<'_>, id: &str) -> Result<BTreeSet<String>, CallError> {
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
async fn subjects_of_id(call: &Call<'_>, id: &str, scope: &str) -> Result<BTreeSet<String>, CallError> {
    let scope = if scope.is_empty() { String::new() } else { format!("&subject={}", segment(scope)) };
    let versions: Vec<SubjectVersion> =
        list(call, &format!("/schemas/ids/{}/versions?deleted=true{scope}", segment(id))).await?;
    Ok(versions.into_iter().map(|version| version.subject).collect())
}

async fn subjects_of_guid(call: &Call<'_>, guid: &str) -> Result<BTreeSet<String>, CallError> {
    let mut subjects = BTreeSet::new();
    for ContextId { context, id } in list(call, &format!("/schemas/guids/{}/ids", segment(guid))).await? {
        subjects.extend(subjects_of_id(call, &id.to_string(), &format!(":{context}:")).await?);
    }
    Ok(subjects)
}

async fn list<T: serde::de::DeserializeOwned>(call: &Call<'_>, target: &str) -> Result<Vec<T>, CallError> {
    parse_reply(&call.find(target).await?.ok_or_else(subjects_unknown)?)
}

fn subjects_unknown() -> CallError {
    needs_subject("the registry does not say which subjects have it", "copy the topic with `reschema run`")
}

fn needs_subject(message: &str, otherwise: &str) -> CallError {
    let remedy = format!("use a client that asks by id and sends the subject, or {otherwise}");
    CallError::refused("the schema was requested without a subject", &[Finding::error("ambiguous-id", message, remedy)])
}
