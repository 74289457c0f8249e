//! `RegexRouter`: renames the topic.

use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::config::pattern::{Pattern, Replacement};
use crate::config::usage::ConfigItem;
use crate::draft::{Draft, Stop};

struct RegexRouter {
    pattern: Pattern,
    replacement: Replacement,
    pattern_item: ConfigItem,
}

pub(super) fn build(options: &mut Options) -> Built {
    let pattern = options.pattern("regex")?;
    let replacement = options.replacement("replacement", &pattern)?;
    Ok(Box::new(RegexRouter {
        pattern,
        replacement,
        pattern_item: ConfigItem::new(options.key("regex"), "matches no topic's whole name"),
    }))
}

impl Transform for RegexRouter {
    fn reads(&self) -> Option<Part> {
        None
    }

    fn config_items(&self) -> &[ConfigItem] {
        std::slice::from_ref(&self.pattern_item)
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        if let Some(topic) = self.pattern.route(&draft.topic, &self.replacement)? {
            draft.usage.note_match(&self.pattern_item);
            draft.topic = topic;
        }
        Ok(())
    }
}
