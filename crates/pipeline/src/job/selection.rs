//! Which topics and subjects a job is about.

use reschema_schema_model::limits::Limits;
use reschema_transform::ConfigError;
use reschema_transform::internal::{Pattern, split_list};
use reschema_wire::RewriterOptions;

use super::keys::JobKeys;

/// The topics that a job reads.
#[derive(Clone)]
pub(crate) enum Selection {
    List(Vec<String>),
    Regex(Box<Pattern>),
}

/// The subjects of a job that works on a registry alone. They are those that match `subjects.regex` if it is set,
/// otherwise those of the job's topics if it has any, and otherwise all.
pub(crate) struct SubjectSelection {
    pub(super) subjects: Option<Pattern>,
    pub(super) topics: Option<Selection>,
    pub(super) options: RewriterOptions,
}

impl Selection {
    pub(super) fn read(keys: &mut JobKeys<'_>, limits: &Limits) -> Result<Option<Self>, ConfigError> {
        let list = keys.text("topics")?.map(|list| split_list(&list)).filter(|list| !list.is_empty());
        let regex = match keys.text("topics.regex")? {
            Some(text) if !text.is_empty() => {
                Some(Pattern::new(&text, limits).map_err(|why| ConfigError::new("topics.regex", why))?)
            }
            _ => None,
        };
        match (list, regex) {
            (Some(_), Some(_)) => Err(ConfigError::new(
                "topics.regex",
                "this key cannot be used together with `topics`; keep one of the two",
            )),
            (list, regex) => Ok(list.map(Self::List).or(regex.map(|pattern| Self::Regex(pattern.into())))),
        }
    }

    pub fn includes(&self, topic: &str) -> Result<bool, ConfigError> {
        match self {
            Self::List(topics) => Ok(topics.iter().any(|listed| listed == topic)),
            // Kafka's and the registry's own topics are read only when they are listed.
            Self::Regex(_) if topic.starts_with("__") || topic == "_schemas" => Ok(false),
            Self::Regex(pattern) => {
                pattern.matches(topic).map_err(|why| ConfigError::new("topics.regex", why.to_string()))
            }
        }
    }
}

impl SubjectSelection {
    pub fn includes(&self, subject: &str) -> Result<bool, ConfigError> {
        match (&self.subjects, &self.topics, self.options.place_of(subject)) {
            (Some(pattern), ..) => {
                pattern.matches(subject).map_err(|why| ConfigError::new("subjects.regex", why.to_string()))
            }
            (None, Some(topics), Some((topic, _))) => topics.includes(&topic),
            (None, topics, _) => Ok(topics.is_none()),
        }
    }
}
