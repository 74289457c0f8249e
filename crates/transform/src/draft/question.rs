//! A transform that needs to know something of the record asks a question. The chain stops there, and is run again
//! for each answer.

use std::sync::Arc;

use super::headers::Text;
use crate::config::matcher::Matcher;
use crate::format::layout::Slot;
use crate::record::Meta;
use crate::{Finding, Part};

/// Something that only a record can tell. All questions except `Route` are answered with an index.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Question {
    /// 1 if a header has this name, and otherwise 0.
    HasHeader(String),
    /// The branch that a union of the input takes.
    Branch(Part, Slot),
    /// 1 if the record has this metadata, and otherwise 0.
    Has(Meta),
    /// Text that a topic is named after, and an example for when there is no record.
    Route(Text, String),
    /// 1 if the text is not null and the matcher accepts it, and otherwise 0.
    Matches(Text, Arc<Matcher>),
    /// Sets the record's timestamp to the number in the text. It is asked only for that effect, and its answer is
    /// always 0.
    Timestamp(Text),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer {
    Index(usize),
    Text(Option<String>),
}

/// The questions that have been answered for the records that a draft describes.
#[derive(Clone, Copy)]
pub(crate) struct KnownAnswers<'a>(pub &'a [(Question, Answer)]);

impl KnownAnswers<'_> {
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
    /// A filter drops the record.
    Drop,
    /// The chain is run again once the answer is known.
    Ask(Question),
    /// The transforms cannot work on the schema.
    Refuse(Vec<Finding>),
    /// The schema is fine, but records that come this way are bad. It holds the part at fault and the reason.
    Reject(Part, String),
}

impl Stop {
    /// Marks each finding of a refusal with the part of the input that it concerns.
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
