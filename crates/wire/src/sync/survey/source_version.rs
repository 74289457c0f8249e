//! The version of the source that a survey is looking at.

use std::sync::Arc;

use reschema_transform::{Finding, Outcome, Part};

use super::inventory::Inventory;
use crate::codec::WriterSchema;
use crate::options::topic_subject;
use crate::stored::StoredSchema;
use crate::sync::catalog::{HistoryEntry, ParsedHistory};
use crate::sync::naming::Destination;
use crate::sync::rewritten::{Purpose, RewrittenSchema};
use crate::sync::scope::{SubjectVersion, SurveyScope};

pub(super) struct SourceVersion<'a> {
    pub part: Part,
    /// The schema; `None` for JSON.
    pub stored: Option<&'a Arc<StoredSchema>>,
    /// The subject that holds it, if that is known.
    pub subject: Option<&'a str>,
    /// The subject whose settings apply to it. That is the topic's own, if no other is known.
    settings_subject: String,
    version: Option<SubjectVersion>,
    pub id: Option<i32>,
    is_latest: bool,
    is_deleted: bool,
    /// Whether its subject has any version that is not deleted.
    has_live_version: bool,
    pub purpose: Purpose,
}

impl<'a> SourceVersion<'a> {
    pub fn of_history(history: &'a ParsedHistory, subject: &'a str, part: Part) -> impl Iterator<Item = Self> {
        let latest = history.entries.iter().rfind(|entry| !entry.is_deleted).map(|entry| entry.version.number);
        history.entries.iter().map(move |HistoryEntry { version, is_deleted, stored }| Self {
            part,
            stored: Some(stored),
            has_live_version: latest.is_some(),
            subject: Some(&version.subject),
            settings_subject: version.subject.clone(),
            version: Some(SubjectVersion::new(subject, version.number)),
            id: Some(version.id),
            is_latest: latest == Some(version.number),
            is_deleted: *is_deleted,
            purpose: Purpose::Records,
        })
    }

    /// The schema of a record, which need not be a version of any subject.
    pub fn of_record(topic: &str, part: Part, writer: &'a WriterSchema) -> Self {
        let subject = writer.subjects.first().map(String::as_str);
        let bare = Self::of_json(topic, part);
        Self {
            stored: Some(&writer.stored),
            subject,
            settings_subject: subject.map_or(bare.settings_subject.clone(), str::to_owned),
            id: writer.id.number(),
            is_latest: false,
            ..bare
        }
    }

    /// The JSON documents of a topic, which count as its only version.
    pub fn of_json(topic: &str, part: Part) -> Self {
        Self {
            part,
            stored: None,
            subject: None,
            settings_subject: topic_subject(topic, part),
            version: None,
            id: None,
            is_latest: true,
            is_deleted: false,
            has_live_version: true,
            purpose: Purpose::Records,
        }
    }

    /// The same version as a key that the chain replaces, and that only tombstones keep.
    pub fn for_tombstones(self) -> Self {
        Self { is_latest: false, is_deleted: true, purpose: Purpose::TombstoneKeys, ..self }
    }

    /// Reports a finding about this version. For a deleted version, an error only leaves the version out, and a warning
    /// is dropped.
    pub fn report(&self, inventory: &mut Inventory, finding: Finding) {
        let finding = match self.stored {
            Some(stored) => stored.explain(finding),
            None => finding,
        };
        if !self.is_deleted {
            inventory.report(self.version.clone(), finding);
        } else if finding.is_error() {
            inventory.report(self.version.clone(), RewrittenSchema::skipped(finding.message()));
        }
    }

    pub fn report_all(&self, inventory: &mut Inventory, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.report(inventory, finding);
        }
    }

    /// What this version becomes under an outcome; `None` for JSON that stays JSON.
    pub fn rewritten(
        &self,
        scope: &SurveyScope,
        part: Part,
        destination: Destination,
        outcome: &Arc<Outcome>,
    ) -> Option<RewrittenSchema> {
        let source = self.stored.cloned().or_else(|| Some(Arc::new(StoredSchema::of_schema(outcome.schema(part)?))))?;
        // A given schema must be live, whatever has become of the versions that lead to it.
        let must_be_live = outcome.conformed_by(part).is_some() && !self.has_live_version;
        Some(RewrittenSchema {
            scope: scope.clone(),
            version: self.version.clone(),
            source_id: self.id,
            source_subject: self.settings_subject.clone(),
            is_latest: self.is_latest,
            is_deleted: self.is_deleted && !must_be_live,
            purpose: self.purpose,
            is_needed: false,
            part,
            subject: destination.subject,
            schema: outcome.schema(part).or(source.parsed.as_ref().ok()).cloned(),
            text: destination.text,
            has_target_references: false,
            outcome: outcome.clone(),
            source,
        })
    }
}
