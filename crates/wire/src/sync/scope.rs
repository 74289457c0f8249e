//! What a problem is listed under. A job is surveyed topic by topic, and a migration subject by subject.

use reschema_transform::Finding;

/// The unit that is registered or refused as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SurveyScope {
    /// A source topic of a job, with all the subjects that it uses.
    Topic(String),
    /// A source subject of a migration.
    Subject(String),
}

/// Names one version of a subject.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SubjectVersion {
    /// The subject.
    pub subject: String,
    /// The version's number in it.
    pub number: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScopedProblem {
    pub scope: SurveyScope,
    /// The source version, where the finding is about one.
    pub version: Option<SubjectVersion>,
    pub finding: Finding,
}

impl SurveyScope {
    pub fn name(&self) -> &str {
        match self {
            Self::Topic(name) | Self::Subject(name) => name,
        }
    }

    /// A problem that is not about a particular version.
    pub fn problem(&self, finding: Finding) -> ScopedProblem {
        ScopedProblem { scope: self.clone(), version: None, finding }
    }
}

impl SubjectVersion {
    pub(crate) fn new(subject: &str, number: i32) -> Self {
        Self { subject: subject.to_owned(), number }
    }
}
