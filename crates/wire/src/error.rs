//! The three kinds of failure: a server's, a schema's and a record's.

use std::fmt;

use reschema_transform::{Finding, Part};

use crate::RegistryError;
use crate::sync::SubjectVersion;

/// Why a record was not rewritten.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A registry did not answer, or refused the credentials. Nothing is wrong with the record: try again.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// A schema of the topic cannot be rewritten or registered.
    #[error("{}", lines(.0))]
    Schema(Vec<Problem>),
    /// This one record is at fault.
    #[error("the {part} {reason}")]
    #[non_exhaustive]
    Record {
        /// Whether the key or the value is at fault.
        part: Part,
        /// What is wrong.
        reason: String,
    },
}

/// A finding, and the place that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Problem {
    /// What is wrong, and what to do.
    pub finding: Finding,
    /// The source topic.
    pub topic: String,
    /// The source subject and version, where the finding is about one.
    pub version: Option<(String, i32)>,
}

impl Error {
    /// The refusal of a topic because of one error.
    pub(crate) fn refused(topic: &str, finding: Finding) -> Self {
        Self::Schema(refusals(topic, vec![finding]))
    }
}

impl Problem {
    #[doc(hidden)]
    pub fn new(topic: &str, version: Option<SubjectVersion>, finding: Finding) -> Self {
        let version = version.map(|SubjectVersion { subject, number }| (subject, number));
        Self { finding, topic: topic.to_owned(), version }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some((subject, version)) => write!(out, "subject {subject}, version {version}: {:#}", self.finding),
            None => write!(out, "topic {}: {:#}", self.topic, self.finding),
        }
    }
}

/// The errors among `findings`, as problems of a topic.
pub(crate) fn refusals(topic: &str, findings: Vec<Finding>) -> Vec<Problem> {
    findings.into_iter().filter(Finding::is_error).map(|finding| Problem::new(topic, None, finding)).collect()
}

pub(crate) fn lines(problems: &[Problem]) -> String {
    problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n")
}
