//! Why a codec has not rewritten a record.

use reschema_transform::{Finding, Part};

use super::need::{RegistryNeed, WriterSchema};
use crate::error::{lines, refusals};
use crate::{Error, Problem};

/// Why a codec has not rewritten a record.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CodecError {
    /// The record can be offered again once this need has been resolved and the codec has learnt the answer.
    #[error("a record of topic {} is waiting for a schema registry", .0.topic())]
    Needs(RegistryNeed),
    /// This one record is at fault.
    #[error("the {part} {reason}")]
    BadRecord {
        /// Whether the key or the value is at fault.
        part: Part,
        /// What is wrong.
        reason: String,
    },
    /// A schema of the topic cannot be rewritten.
    #[error("{}", lines(.0))]
    Refused(Vec<Problem>),
}

impl CodecError {
    /// Converts this to the error that a blocking caller reports. A need is no failure, and is returned as `Err`.
    pub fn into_error(self) -> Result<Error, RegistryNeed> {
        match self {
            Self::Needs(need) => Err(need),
            Self::BadRecord { part, reason } => Ok(Error::Record { part, reason }),
            Self::Refused(problems) => Ok(Error::Schema(problems)),
        }
    }

    pub(super) fn bad_record(part: Part, reason: impl Into<String>) -> Self {
        Self::BadRecord { part, reason: reason.into() }
    }

    pub(super) fn refused(topic: &str, finding: Finding) -> Self {
        Self::Refused(refusals(topic, vec![finding]))
    }

    pub(super) fn from_transform(
        topic: &str,
        schemas: &[Option<WriterSchema>; 2],
        error: reschema_transform::Error,
    ) -> Self {
        let explain = |finding: Finding| match finding.part().and_then(|part| schemas[part].as_ref()) {
            Some(writer) => writer.stored.explain(finding),
            None => finding,
        };
        match error {
            reschema_transform::Error::Schema(findings) => {
                Self::Refused(refusals(topic, findings.into_iter().map(explain).collect()))
            }
            reschema_transform::Error::Record { part, reason, .. } => Self::BadRecord { part, reason },
            other => Self::bad_record(Part::Value, other.to_string()),
        }
    }
}
