//! Why a record could not be rewritten.

use crate::{Finding, Part};

/// Why a record could not be rewritten.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The transforms cannot be applied to the schema, so other records with that schema will fail in the same way.
    #[error("{}", Finding::join(.0))]
    Schema(Vec<Finding>),
    /// This one record is at fault.
    #[error("the {part} {reason}")]
    #[non_exhaustive]
    Record {
        /// Whether the key or the value is at fault.
        part: Part,
        /// What is wrong, with the field's path. It continues a sentence that begins with "the key" or "the value".
        reason: String,
    },
}
