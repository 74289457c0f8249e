//! Every rule, by the name that reports and waivers use. `docs/check.md` has an example of each.

use reschema_schema_model::IncompatibilityKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Impact {
    /// The registry refuses the schema.
    Refusal,
    /// The registry may accept the schema, but readers fail or get wrong values.
    Error,
    Warning,
}

#[derive(Debug, PartialEq)]
pub struct Rule {
    pub name: &'static str,
    pub impact: Impact,
}

macro_rules! rules {
    ($($constant:ident $name:literal $impact:ident)*) => {
        $(pub const $constant: &Rule = &Rule { name: $name, impact: Impact::$impact };)*
        pub const ALL: &[&Rule] = &[$($constant),*];
    };
}

rules! {
    UNREADABLE_SCHEMA "unreadable-schema" Refusal
    INVALID_SCHEMA "invalid-schema" Refusal
    CHAIN_FAILS "chain-fails" Refusal
    NAME_MISMATCH "name-mismatch" Refusal
    FIXED_SIZE_MISMATCH "fixed-size-mismatch" Refusal
    MISSING_ENUM_SYMBOLS "missing-enum-symbols" Refusal
    MISSING_DEFAULT "reader-field-missing-default-value" Refusal
    TYPE_MISMATCH "type-mismatch" Refusal
    MISSING_UNION_BRANCH "missing-union-branch" Refusal
    AMBIGUOUS_ALIAS "ambiguous-alias" Refusal
    RESERVED_FIELD "reserved-field" Refusal
    SCALE_CHANGED "decimal-scale-changed" Error
    PRECISION_NARROWED "decimal-precision-narrowed" Error
    TIME_UNIT_CHANGED "time-unit-changed" Error
    MEANING_CHANGED "meaning-changed" Error
    UNION_BRANCH_RENAMED "union-branch-renamed" Error
    ALIAS_IGNORED "alias-ignored" Error
    READER_FAILS "reader-fails" Error
    RECORDS_UNREADABLE "records-unreadable" Error
    RECORDS_MISREAD "records-misread" Error
    FULL_NAME_CHANGED "full-name-changed" Warning
    PROBABLE_RENAME "probable-rename" Warning
    LOSSY_PROMOTION "lossy-promotion" Warning
    DEFAULT_CHANGED "default-changed" Warning
    OLDER_VERSION "older-version-at-risk" Warning
    SUBJECT_GONE "subject-gone" Warning
    NO_SUBJECT "no-subject" Warning
    UNUSED_SUBJECT "unused-subject" Warning
    SUBJECT_CLASH "subject-clash" Warning
    AMBIGUOUS_TYPE "ambiguous-type" Warning
    RECORDS_NOT_CHECKED "records-not-checked" Warning
}

/// The rule for one of the registry's reasons to refuse, with two remedies. The first applies if the new schema is the
/// reader, and the second if it is the writer.
pub(crate) fn of_refusal(kind: IncompatibilityKind) -> (&'static Rule, [&'static str; 2]) {
    const NEW_FIELD: &str = "keep the field as it was, and add a new one with a default";
    match kind {
        IncompatibilityKind::NameMismatch => {
            (NAME_MISMATCH, ["add the old full name to the type's aliases", "keep the old name"])
        }
        IncompatibilityKind::FixedSizeMismatch => (FIXED_SIZE_MISMATCH, [NEW_FIELD; 2]),
        IncompatibilityKind::MissingEnumSymbols => (
            MISSING_ENUM_SYMBOLS,
            ["keep the symbols, or give the enum a default", "first release a version whose enum has a default"],
        ),
        IncompatibilityKind::ReaderFieldMissingDefaultValue => (
            MISSING_DEFAULT,
            ["give the field a default", "keep the field, or first release a version that gives it a default"],
        ),
        IncompatibilityKind::MissingUnionBranch => (
            MISSING_UNION_BRANCH,
            ["keep the union's old branch readable: undo the change, or give a new field a default", NEW_FIELD],
        ),
        IncompatibilityKind::AmbiguousAlias => {
            (AMBIGUOUS_ALIAS, ["remove the alias that names another field", "remove one of the fields"])
        }
        _ => (TYPE_MISMATCH, [NEW_FIELD; 2]),
    }
}
