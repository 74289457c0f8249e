//! Whether what the target has stored is the schema that it was given.

use reschema_transform::Finding;
use serde_json::Value;

use super::{Ids, TargetRegistry, WriteError, WrittenVersion};
use crate::overrides::{ENCRYPTION_DIFFERS, MESSAGE_ORDER_UNKNOWN};
use crate::protobuf::Messages;
use crate::registry::is_within;
use crate::stored::StoredSchema;
use crate::sync::rewritten::RewrittenSchema;
use crate::{RegistryError, SchemaId, Version};

impl TargetRegistry<'_> {
    /// Fetches a newly assigned id as a consumer of the subject would, and compares the result with what was sent. A
    /// registry that takes two different schemas for the same one answers with an id under which consumers would decode
    /// wrong values.
    pub(super) fn read_back(
        &self,
        subject: &str,
        id: i32,
        rewritten: &RewrittenSchema,
    ) -> Result<WrittenVersion, WriteError> {
        let registry = &self.catalog.registry;
        let mut is_known = false;
        // Until a replica has the id, it may also answer with another context's schema.
        let written = registry.eventually(|| {
            let Some(found) = registry.find_schema(SchemaId::Id(id), subject)? else { return Ok(None) };
            is_known = true;
            let stored = self.catalog.read(found.schema)?;
            if !may_stand_for(&stored, rewritten) {
                return Ok(None);
            }
            self.catalog.note_spelling(subject, rewritten.identity(), stored.identity());
            Ok(Some(WrittenVersion {
                ids: Ids { id, guid: found.guid },
                findings: self.differences(subject, rewritten, &stored),
            }))
        })?;
        match written {
            Some(written) => Ok(written),
            None if is_known => {
                let message = format!(
                    "the target registry answered with id {id} for {subject}, but that id stands for another schema"
                );
                Err(WriteError::Refused(Finding::error(
                    "registry-refused",
                    message,
                    "write under another subject with --to",
                )))
            }
            None => {
                Err(WriteError::Registry(registry.lagging(&format!("id {id}, which it has just given to {subject}"))))
            }
        }
    }

    /// The version of `subject` that the registry matches with this schema.
    pub(super) fn search(
        &self,
        subject: &str,
        rewritten: &RewrittenSchema,
        deleted: bool,
    ) -> Result<Option<Version>, RegistryError> {
        let mut spellings = Vec::from_iter(self.as_in_target(rewritten)?);
        if !rewritten.text.references.is_empty() {
            spellings.extend(rewritten.inlined().map(|text| text.unnumbered()));
        }
        for text in spellings {
            match self.catalog.registry.search(subject, &text, deleted) {
                Ok(None) | Err(RegistryError::Refused { status: 422, .. }) => {}
                found => return found,
            }
        }
        Ok(None)
    }

    /// What consumers lose or get wrong if the target holds `stored` in place of the rewritten schema.
    pub(super) fn differences(
        &self,
        subject: &str,
        rewritten: &RewrittenSchema,
        stored: &StoredSchema,
    ) -> Vec<Finding> {
        let sent = rewritten.identity();
        let kept = stored.identity();
        if sent == kept {
            return Vec::new();
        }
        let mut findings = Vec::new();
        if is_message_order_unknown(stored, rewritten) {
            let message = format!(
                "{subject} stores the Protobuf schema in a different form from the source's, and one of the two forms \
                 is not `.proto` text. Records name their message by its position, and the order of the messages \
                 cannot be compared"
            );
            findings.push(self.options.refusal(
                MESSAGE_ORDER_UNKNOWN,
                message,
                "check that the source's schema and the target's list their messages in the same order",
            ));
        }
        let keeps_metadata = rewritten.text.keeps_metadata_in(&stored.text);
        // The metadata has the tags that say which fields are encrypted.
        if !rewritten.text.encrypts_like(&stored.text) || rewritten.text.is_encrypted() && !keeps_metadata {
            let message = format!(
                "{subject} does not store the schema with the source's encryption rules and tags, so consumers would \
                 get ciphertext or fail"
            );
            let remedy = "use a target registry that stores rule sets, and that adds no rules of its own";
            findings.push(self.options.refusal(ENCRYPTION_DIFFERS, message, remedy));
            return findings;
        }

        let sent_rules = rewritten.text.rules();
        let kept_rules = stored.text.rules();
        let [sent, kept] =
            [sent, kept].map(|identity| serde_json::from_str::<Value>(&identity.schema).unwrap_or_default());
        let has_all = |rules: &[Value], whole: &[Value]| {
            rules.iter().all(|rule| whole.iter().any(|other| is_within(rule, other)))
        };
        let mut losses = Vec::new();
        if !is_within(&sent, &kept) {
            losses.push("attributes of the schema");
        }
        if !keeps_metadata {
            losses.push("metadata");
        }
        let mut remedy = "nothing needs to be done if the target's clients do not need what was dropped; records are \
                          not affected";
        if !has_all(&sent_rules, &kept_rules) {
            losses.push("rules");
            remedy = "nothing needs to be done if the target's clients do not need what was dropped; they will no \
                      longer validate or change values by the dropped rules";
        }
        if !losses.is_empty() {
            let message = format!("{subject} was stored without some {}", losses.join(" and some "));
            findings.push(Finding::warning("target-dropped", message, remedy));
        }
        if !has_all(&kept_rules, &sent_rules) {
            let message =
                format!("{subject} was stored with rules that the source lacks, and consumers will apply them");
            findings.push(Finding::warning("target-added-rules", message, "check the subject's rules in the target"));
        }
        findings
    }
}

/// Whether consumers decode the same values with `stored` as with the rewritten schema, as far as that can be told.
pub(super) fn may_stand_for(stored: &StoredSchema, rewritten: &RewrittenSchema) -> bool {
    rewritten.decodes_like(stored) || is_message_order_unknown(stored, rewritten)
}

fn is_message_order_unknown(stored: &StoredSchema, rewritten: &RewrittenSchema) -> bool {
    let texts = [&stored.text, &rewritten.text];
    texts.iter().all(|text| text.is_protobuf())
        && texts[0].text != texts[1].text
        && texts.iter().any(|text| Messages::parse(&text.text).is_none())
}
