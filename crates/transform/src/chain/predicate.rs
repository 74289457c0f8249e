//! Connect's predicates, and one of our own.

use super::field_matches::FieldMatches;
use crate::config::pattern::Pattern;
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options, suggestion};
use crate::draft::{Data, Draft, Stop};
use crate::transforms::catalog::PREDICATES;
use crate::transforms::classes::missing_suffix_message;
use crate::{Finding, Part};

const PACKAGE: &str = "org.apache.kafka.connect.transforms.predicates.";

pub(crate) enum Predicate {
    TopicNameMatches(Box<Pattern>, ConfigItem),
    HasHeaderKey(String),
    RecordIsTombstone,
    FieldMatches(FieldMatches),
    /// A test of a key or value that the input does not have. A file, for example, has no keys.
    Untestable(Finding),
}

impl Predicate {
    pub fn new(options: &mut Options) -> Result<Self, ConfigError> {
        let class = options.required("type")?;
        match class.strip_prefix(PACKAGE).unwrap_or(&class) {
            "TopicNameMatches" => {
                let item = ConfigItem::new(options.key("pattern"), "matches no topic's whole name");
                Ok(Self::TopicNameMatches(options.pattern("pattern")?.into(), item))
            }
            "HasHeaderKey" => Ok(Self::HasHeaderKey(options.required("name")?)),
            "RecordIsTombstone" => Ok(Self::RecordIsTombstone),
            "FieldMatches$Key" => FieldMatches::new(Part::Key, options).map(Self::FieldMatches),
            "FieldMatches$Value" => FieldMatches::new(Part::Value, options).map(Self::FieldMatches),
            "FieldMatches" => Err(options.error("type", missing_suffix_message("FieldMatches"))),
            unknown => {
                let hint = suggestion(unknown, PREDICATES.map(|(name, ..)| name));
                Err(options.error("type", format!("unknown predicate `{class}`{hint}")))
            }
        }
    }

    pub fn holds(&self, draft: &mut Draft<'_>) -> Result<bool, Stop> {
        match self {
            Self::TopicNameMatches(pattern, item) => {
                let holds = pattern.matches(&draft.topic)?;
                if holds {
                    draft.usage.note_match(item);
                }
                Ok(holds)
            }
            Self::HasHeaderKey(name) => draft.has_header(name),
            Self::RecordIsTombstone => Ok(matches!(draft.data[Part::Value], Data::Null)),
            Self::FieldMatches(predicate) => predicate.holds(draft),
            Self::Untestable(why) => Err(why.clone().into()),
        }
    }
}
