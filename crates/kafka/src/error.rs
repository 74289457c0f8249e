//! Why a call to Kafka failed, and whether it is worth another try.

/// A call that failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("Kafka at {servers}: could not {action}: {reason}")]
pub struct Error {
    pub kind: ErrorKind,
    pub servers: String,
    pub action: String,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// A broker is unavailable or busy, so the call may succeed later.
    Transient,
    /// The group is rebalancing, or has evicted this member.
    Rebalance,
    /// A consumer's position is no longer in the log.
    OffsetOutOfRange,
    /// The Kafka user lacks a permission (an ACL).
    Denied,
    /// The same call would fail again.
    Permanent,
}

impl Error {
    /// Whether the same call would fail again.
    pub fn is_permanent(&self) -> bool {
        matches!(self.kind, ErrorKind::Denied | ErrorKind::Permanent)
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }
}
