//! A *rewritten schema* is what one source version becomes on one path through the chain.

use std::sync::Arc;

use reschema_schema_model::Schema;
use reschema_transform::{Finding, Outcome, Part};

use crate::stored::{SchemaIdentity, StoredSchema};
use crate::sync::naming::Destination;
use crate::sync::scope::{ScopedProblem, SubjectVersion, SurveyScope};
use crate::{Reference, SchemaText};

/// What one source version becomes on one path through the chain.
#[derive(Clone, Debug)]
pub struct RewrittenSchema {
    pub(crate) scope: SurveyScope,
    /// The source version. `None` for a schema that a record uses, and that is not a version of its topic's subject.
    pub version: Option<SubjectVersion>,
    /// The id in the source; `None` if the schema is known only by its GUID.
    pub source_id: Option<i32>,
    /// The source's schema. JSON has none, so the schema that it is written under stands in.
    pub source: Arc<StoredSchema>,
    /// The subject that holds the source's history, which is not the one in `version` if that is an alias.
    pub(crate) source_subject: String,
    /// Whether it is made from the source's latest version.
    pub is_latest: bool,
    /// Whether it is to be soft-deleted in the target.
    pub is_deleted: bool,
    pub(crate) purpose: Purpose,
    /// Whether a record is waiting for it.
    pub(crate) is_needed: bool,
    /// Whether it describes the output's key or its value.
    pub part: Part,
    /// The target subject.
    pub subject: String,
    /// The parsed Avro schema; `None` for Protobuf and JSON Schema.
    pub schema: Option<Schema>,
    /// The text to register. Its references have the source's version numbers, unless `has_target_references` is set.
    pub text: SchemaText,
    /// Whether `Conform` was given it from the target registry.
    pub(crate) has_target_references: bool,
    /// The path through the chain.
    pub outcome: Arc<Outcome>,
}

/// Why a schema is registered in the target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// Records are written with it.
    Records,
    /// It is the schema of the old key. Where the chain makes a new key, only tombstones keep the old one.
    TombstoneKeys,
    /// Another schema refers to it.
    Reference,
}

impl RewrittenSchema {
    /// Whether it differs from the source's schema.
    pub fn is_changed(&self) -> bool {
        self.outcome.schema_changed(self.part)
    }

    /// Whether it is the schema that a `Conform` transform was given.
    pub fn is_given(&self) -> bool {
        self.outcome.conformed_by(self.part).is_some()
    }

    /// The source's references that have been inlined, as they are whenever the chain changes a schema.
    pub fn inlined_references(&self) -> &[Reference] {
        if self.is_changed() && !self.is_given() && self.text.references.is_empty() {
            &self.source.text.references
        } else {
            &[]
        }
    }

    /// The references that must be carried over from the source registry.
    pub(crate) fn source_references(&self) -> &[Reference] {
        if self.has_target_references { &[] } else { &self.text.references }
    }

    pub(crate) fn problem(&self, finding: Finding) -> ScopedProblem {
        ScopedProblem { scope: self.scope.clone(), version: self.version.clone(), finding }
    }

    pub(crate) fn number(&self) -> Option<i32> {
        self.version.as_ref().map(|version| version.number)
    }

    pub(crate) fn identity(&self) -> SchemaIdentity {
        SchemaIdentity::new(self.schema.as_ref(), &self.text, &self.source.imports)
    }

    pub(crate) fn destination(&self) -> Destination {
        Destination { subject: self.subject.clone(), text: self.text.clone() }
    }

    pub(crate) fn inlined(&self) -> Option<SchemaText> {
        Some(self.text.with_text(self.schema.as_ref()?.to_string()))
    }

    pub(crate) fn decodes_like(&self, stored: &StoredSchema) -> bool {
        stored.decodes_like(&self.source, self.schema.as_ref())
    }

    /// Whether it may be left out. An error in a deleted version stops nothing until a record uses that version.
    pub(crate) fn is_optional(&self) -> bool {
        self.is_deleted && !self.is_needed
    }

    /// The warning that is reported in place of an error about an optional schema.
    pub(crate) fn left_out(&self, why: &str) -> ScopedProblem {
        if self.purpose != Purpose::TombstoneKeys {
            return self.problem(Self::skipped(why));
        }
        let message = format!(
            "tombstones keep their old key, whose schema is not registered in advance: {why}. When a tombstone \
             arrives, that schema becomes the subject's latest version, or the topic is paused"
        );
        let remedy = "drop tombstones before the key is replaced, with a Filter whose predicate is RecordIsTombstone";
        self.problem(Finding::warning("tombstone-keeps-key", message, remedy))
    }

    pub(crate) fn skipped(why: &str) -> Finding {
        let message = format!("this deleted version is not copied to the target: {why}");
        Finding::warning(
            "deleted-version-skipped",
            message,
            "nothing needs to be done unless records still use this version; `plan --scan` shows whether they do",
        )
    }

    pub(crate) fn clash(why: &str) -> Finding {
        let remedy = "import into an empty context with target.schema.registry.context, or leave out --preserve-ids \
                      and preserve.ids";
        Finding::error("import-clash", why, remedy)
    }
}
