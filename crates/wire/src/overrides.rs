//! Refusals that a user may overrule, as they rest on something that reschema cannot see for certain.

use reschema_transform::Finding;

use crate::RewriterOptions;

/// The job key that lists the overruled codes.
pub const ALLOW_KEY: &str = "findings.allow";

/// Readers of the target would lack the data keys.
pub const ENCRYPTION_BREAKS: &str = "encryption-breaks";
/// The target's schema has other rules of encryption than the source's.
pub const ENCRYPTION_DIFFERS: &str = "encryption-differs";
pub(crate) const HIDDEN_LOOP: &str = "hidden-loop";
pub(crate) const IMPORT_DIFFERS: &str = "import-differs";
pub(crate) const INVALID_SCHEMA: &str = "invalid-schema";
pub(crate) const MASK_MISSES_FIELD: &str = "mask-misses-field";
pub(crate) const MESSAGE_ORDER_UNKNOWN: &str = "message-order-unknown";
pub(crate) const NO_IMPORT_MODE: &str = "no-import-mode";
pub(crate) const TARGET_MODE: &str = "target-mode";

/// The codes that [`RewriterOptions::allowed`] may list.
pub const OVERRIDABLE: [&str; 9] = [
    ENCRYPTION_BREAKS,
    ENCRYPTION_DIFFERS,
    HIDDEN_LOOP,
    IMPORT_DIFFERS,
    INVALID_SCHEMA,
    MASK_MISSES_FIELD,
    MESSAGE_ORDER_UNKNOWN,
    NO_IMPORT_MODE,
    TARGET_MODE,
];

impl RewriterOptions {
    /// Whether the user has overruled the refusal with this code.
    #[doc(hidden)]
    pub fn allows(&self, code: &str) -> bool {
        self.allowed.iter().any(|allowed| allowed == code)
    }

    /// An error that names its override, or a warning if the user has set that.
    #[doc(hidden)]
    pub fn refusal(&self, code: &'static str, message: impl Into<String>, remedy: &str) -> Finding {
        if self.allows(code) {
            return Finding::warning(code, message, format!("{remedy}. It is a warning because of {ALLOW_KEY}"));
        }
        Finding::error(code, message, format!("{remedy}. To go on all the same, set {ALLOW_KEY}={code}"))
    }
}
