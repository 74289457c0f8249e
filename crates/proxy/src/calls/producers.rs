//! For producers: a schema is rewritten on its way to the registry, and the caller sees only its own.

use hyper::StatusCode;
use reschema_transform::Finding;
use reschema_wire::internal::segment;

use super::Call;
use super::message::SchemaMessage;
use super::rewriting::ResolvedSchema;
use crate::http::{CallError, CallResponse};

/// With any of these the registry edits the schema, and the serializer must write with what it gets back.
const TAG_EDITS: [&str; 3] = ["schemaTagsToAdd", "schemaTagsToRemove", "propagateSchemaTags"];

/// Answers a registration, a lookup or a test of compatibility.
pub(super) async fn post(call: &Call<'_>, subject: &str) -> Result<CallResponse, CallError> {
    if !call.matches(subject)? {
        call.proxy.rewriter.warn_if_overlooked(subject);
        return call.pass().await;
    }
    match post_rewritten(call, subject).await {
        // A refusal reveals the job's configuration, so only a caller whom the registry lets in may see it.
        Err(failure) if failure.is_refusal() => {
            let reply = call.get(&format!("/subjects/{}/versions", segment(subject))).await?;
            let is_let_in = reply.status.is_success() || reply.status == StatusCode::NOT_FOUND;
            if is_let_in { Err(failure) } else { Ok(reply.unchanged()) }
        }
        other => other,
    }
}

async fn post_rewritten(call: &Call<'_>, subject: &str) -> Result<CallResponse, CallError> {
    if call.request.body.is_empty() {
        return call.pass().await;
    }
    let own = SchemaMessage::of_request(&call.request.body)?;
    let malformed = |why| CallError::rejected(StatusCode::BAD_REQUEST, why);
    let Some(text) = own.avro(subject).map_err(malformed)? else { return call.pass().await };
    let resolved = ResolvedSchema::fetch(call, subject, text).await?;
    let rewriter = &call.proxy.rewriter;
    let Some(changed) = rewriter.rewrite(subject, &resolved).await? else { return call.pass().await };
    if let Some(member) = TAG_EDITS.into_iter().find(|member| own.has(member)) {
        let message = format!(
            "the request sets `{member}`, so the registry would edit the schema without the producer seeing it"
        );
        let finding = Finding::error("tags-edited", message, "put the tags in the schema itself");
        return Err(CallError::refused(subject, &[finding]));
    }

    let mut posted = own.clone();
    posted.set_schema(&changed.text);
    let reply = call.post(&call.path.route.posted_under(&changed.subject), &posted).await?.success()?;
    let mut answer = SchemaMessage::of_reply(&reply)?;
    // The subject may have added rules of its own.
    if let Ok(Some(stored)) = answer.avro(subject) {
        rewriter.check_encryption(&stored, subject, &changed)?;
    }
    // A serializer writes with the schema in the reply, and its records do not have the new names.
    if answer.has("schema") {
        answer.take_schema_of(&own);
    }
    if changed.subject != subject {
        answer.rename_subject(subject);
    }
    call.proxy.upstream.replace_body(reply, answer.to_json())
}
