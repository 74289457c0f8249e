//! `RegexRouter`: renames the topic.

use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::config::pattern::{Pattern, Replacement};
use crate::config::usage::Usage;
use crate::draft::{Draft, Stop};

struct RegexRouter {
    pattern: Pattern,
    replacement: Replacement,
    matched: Usage,
}

pub(super) fn build(options: &mut Options) -> Built {
    let pattern = options.pattern("regex")?;
    let replacement = options.replacement("replacement", &pattern)?;
    Ok(Box::new(RegexRouter {
        pattern,
        replacement,
        matched: Usage::new(options.key("regex"), "matches no topic's whole name"),
    }))
}

impl Transform for RegexRouter {
    fn reads(&self) -> Option<Part> {
        None
    }

    fn usages(&self) -> &[Usage] {
        std::slice::from_ref(&self.matched)
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        if self.pattern.matches(&draft.topic)? {
            self.matched.note();
            draft.topic = self.pattern.replace_first(&draft.topic, &self.replacement)?;
        }
        Ok(())
    }
}
