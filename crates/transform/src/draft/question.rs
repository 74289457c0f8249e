//! A transform that needs to know something of the record asks a question. The chain stops there, and is run again
//! for each answer.

use std::sync::Arc;

use super::headers::Text;
use crate::config::matcher::Matcher;
use crate::format::layout::Slot;
use crate::record::Meta;
use crate::{Finding, Part};

/// Something that only a record can tell.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Question {
    /// 1 if a header has this name, else 0.
    HasHeader(String),
    /// The branch that a union of the input takes.
    Branch(Part, Slot),
    /// 1 if the record has this, else 0.
    Has(Meta),
    /// Text that a topic is named after, and an example for when there is no record.
    Route(Text, String),
    /// 1 if the text is not null and the matcher takes it, else 0.
    Matches(Text, Arc<Matcher>),
    /// Has one answer. To ask it gives the record the timestamp that the text spells.
    Timestamp(Text),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer {
    Index(usize),
    Text(Option<String>),
}

/// What is known of the records that a draft is for.
#[derive(Clone, Copy)]
pub(crate) struct Answers<'a>(pub &'a [(Question, Answer)]);

impl Answers<'_> {
    pub fn index(self, question: Question) -> Result<usize, Stop> {
        match self.find(&question) {
            Some(Answer::Index(index)) => Ok(*index),
            _ => Err(Stop::Ask(question)),
        }
    }

    pub fn text(self, question: Question) -> Result<Option<String>, Stop> {
        match self.find(&question) {
            Some(Answer::Text(text)) => Ok(text.clone()),
            _ => Err(Stop::Ask(question)),
        }
    }

    /// The answers that named the topic, in order.
    pub fn routing(self) -> Vec<Option<String>> {
        self.0
            .iter()
            .filter_map(|(_, answer)| if let Answer::Text(text) = answer { Some(text.clone()) } else { None })
            .collect()
    }

    fn find(&self, question: &Question) -> Option<&Answer> {
        self.0.iter().find(|(asked, _)| asked == question).map(|(_, answer)| answer)
    }
}

/// Why the chain did not run to its end.
pub(crate) enum Stop {
    Drop,
    /// The chain is run again once the answer is known.
    Ask(Question),
    Refuse(Vec<Finding>),
    /// The schema is fine, but records of this kind are bad, in this part.
    Reject(Part, String),
}

impl Stop {
    /// Ties a refusal to the input whose schema it is about.
    pub fn about(self, part: Part) -> Self {
        match self {
            Self::Refuse(findings) => Self::Refuse(findings.into_iter().map(|finding| finding.about(part)).collect()),
            other => other,
        }
    }
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Self::Refuse(vec![finding])
    }
}
