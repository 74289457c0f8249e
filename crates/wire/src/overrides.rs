//! Errors that a user may turn into warnings, because they rest on something that reschema cannot know for certain.

use reschema_transform::Finding;

use crate::RewriterOptions;

/// The job key that lists the codes of those errors.
pub const ALLOW_KEY: &str = "findings.allow";

/// A source holds another job's dead letters.
pub const DEAD_LETTERS: &str = "dead-letters";
/// Consumers of the target could not decrypt the records.
pub const ENCRYPTION_BREAKS: &str = "encryption-breaks";
/// The target's schema has different encryption rules from the source's.
pub const ENCRYPTION_DIFFERS: &str = "encryption-differs";
/// The consumer group that has the job's name holds committed offsets that the job does not seem to have committed.
pub const FOREIGN_POSITIONS: &str = "foreign-positions";
pub(crate) const HIDDEN_LOOP: &str = "hidden-loop";
pub(crate) const IMPORT_DIFFERS: &str = "import-differs";
pub(crate) const INVALID_SCHEMA: &str = "invalid-schema";
pub(crate) const MASK_MISSES_FIELD: &str = "mask-misses-field";
pub(crate) const MESSAGE_ORDER_UNKNOWN: &str = "message-order-unknown";
pub(crate) const NO_IMPORT_MODE: &str = "no-import-mode";
/// The job's offsets were committed while it wrote to a different target.
pub const OTHER_TARGET: &str = "other-target";
/// The target no longer holds what the job has copied.
pub const TARGET_LOST: &str = "target-lost";
pub(crate) const TARGET_MODE: &str = "target-mode";

/// The codes that [`RewriterOptions::allowed`] may list.
pub const OVERRIDABLE: [&str; 13] = [
    DEAD_LETTERS,
    ENCRYPTION_BREAKS,
    ENCRYPTION_DIFFERS,
    FOREIGN_POSITIONS,
    HIDDEN_LOOP,
    IMPORT_DIFFERS,
    INVALID_SCHEMA,
    MASK_MISSES_FIELD,
    MESSAGE_ORDER_UNKNOWN,
    NO_IMPORT_MODE,
    OTHER_TARGET,
    TARGET_LOST,
    TARGET_MODE,
];

impl RewriterOptions {
    /// Whether the user has turned the error with this code into a warning.
    #[doc(hidden)]
    pub fn allows(&self, code: &str) -> bool {
        self.allowed.iter().any(|allowed| allowed == code)
    }

    /// An error whose remedy says how to allow it, or a warning if the user has already allowed it.
    #[doc(hidden)]
    pub fn refusal(&self, code: &'static str, message: impl Into<String>, remedy: &str) -> Finding {
        if self.allows(code) {
            return Finding::warning(
                code,
                message,
                format!("{remedy}. This is only a warning because {ALLOW_KEY} lists it"),
            );
        }
        Finding::error(code, message, format!("{remedy}. To continue anyway, set {ALLOW_KEY}={code}"))
    }
}
