//! A *rewritten schema* is what one source version becomes on one path through the chain.

use std::sync::Arc;

use reschema_schema_model::Schema;
use reschema_transform::{Finding, Outcome, Part};

use crate::stored::{Identity, Stored};
use crate::sync::naming::Destination;
use crate::sync::scope::{Scope, ScopedProblem, SubjectVersion};
use crate::{Reference, SchemaText};

/// What one source version becomes on one path through the chain.
#[derive(Clone, Debug)]
pub struct RewrittenSchema {
    pub(crate) scope: Scope,
    /// The source version. `None` for a schema that a record uses, and that is no version of its topic's subject.
    pub version: Option<SubjectVersion>,
    /// `None` if it is known only by its GUID.
    pub source_id: Option<i32>,
    /// JSON has no schema, and the one that it is given stands in.
    pub source: Arc<Stored>,
    /// The subject that holds the source's history, which is not the one in `version` if that is an alias.
    pub(crate) source_subject: String,
    /// Whether it is made from the source's latest version.
    pub is_latest: bool,
    /// Whether it is to be soft-deleted in the target.
    pub is_deleted: bool,
    pub(crate) purpose: Purpose,
    /// Whether a record is waiting for it.
    pub(crate) is_needed: bool,
    /// The part of the output that it describes.
    pub part: Part,
    /// The target subject.
    pub subject: String,
    /// `None` for Protobuf and JSON Schema.
    pub schema: Option<Schema>,
    /// What is registered. References are still the source's, unless the next field says otherwise.
    pub text: SchemaText,
    /// Whether `Conform` was given it from the target registry.
    pub(crate) has_target_references: bool,
    /// The path through the chain.
    pub outcome: Arc<Outcome>,
}

/// What a schema is in the target for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    Records,
    /// The old key, which only tombstones keep where the chain makes a new one.
    TombstoneKeys,
    /// Another schema refers to it.
    Reference,
}

impl RewrittenSchema {
    /// Whether it differs from the source's schema.
    pub fn is_changed(&self) -> bool {
        self.outcome.schema_changed(self.part)
    }

    /// Whether it is the schema that a `Conform` step was given.
    pub fn is_given(&self) -> bool {
        self.outcome.conformed_by(self.part).is_some()
    }

    /// The source's references whose types it defines itself, as it has changed.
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

    pub(crate) fn identity(&self) -> Identity {
        Identity::new(self.schema.as_ref(), &self.text, &self.source.imports)
    }

    pub(crate) fn destination(&self) -> Destination {
        Destination { subject: self.subject.clone(), text: self.text.clone() }
    }

    pub(crate) fn inlined(&self) -> Option<SchemaText> {
        Some(self.text.with_text(self.schema.as_ref()?.to_string()))
    }

    pub(crate) fn decodes_like(&self, stored: &Stored) -> bool {
        stored.decodes_like(&self.source, self.schema.as_ref())
    }

    /// A fault of a deleted version stops nothing until a record uses that version.
    pub(crate) fn is_optional(&self) -> bool {
        self.is_deleted && !self.is_needed
    }

    /// What is reported in place of an error about an optional schema.
    pub(crate) fn left_out(&self, why: &str) -> ScopedProblem {
        if self.purpose != Purpose::TombstoneKeys {
            return self.problem(Self::skipped(why));
        }
        let message = format!(
            "the old key's schema is left out until a tombstone needs it, and then becomes the latest or pauses the topic: {why}"
        );
        let remedy = "drop tombstones before the key is replaced, with a Filter whose predicate is RecordIsTombstone";
        self.problem(Finding::warning("tombstone-keeps-key", message, remedy))
    }

    pub(crate) fn skipped(why: &str) -> Finding {
        let message = format!("this deleted version is left out: {why}");
        Finding::warning("deleted-version-skipped", message, "none, unless records still use it; `plan --scan` tells")
    }

    pub(crate) fn clash(why: &str) -> Finding {
        let remedy = "import into an empty context with target.schema.registry.context, \
                      or leave out --preserve-ids and preserve.ids";
        Finding::error("import-clash", why, remedy)
    }
}
