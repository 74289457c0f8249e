//! Tests a field's text against a list of values, a pattern or a comparison.

use std::fmt::Display;
use std::sync::Arc;

use foldhash::HashSet;

use super::comparison::{Comparison, ValueKind};
use super::pattern::Pattern;
use super::{ConfigError, Options};

#[derive(Debug)]
pub(crate) struct Matcher {
    /// The job key that the matcher was read from, or `=` and its constant. It identifies the matcher.
    key: String,
    rule: MatchRule,
}

#[derive(Debug)]
enum MatchRule {
    OneOf(HashSet<String>),
    Pattern(Box<Pattern>),
    Comparison(Arc<Comparison>, ValueKind),
}

impl Matcher {
    /// Reads the option `values` or `pattern`, of which exactly one must be set.
    pub fn new(options: &mut Options) -> Result<Self, ConfigError> {
        match (options.text("values"), options.text("pattern")) {
            (Some(_), None) => {
                let values = options.required_list("values")?.into_iter().collect();
                Ok(Self { key: options.key("values"), rule: MatchRule::OneOf(values) })
            }
            (None, Some(_)) => Ok(Self::pattern(options.key("pattern"), options.pattern("pattern")?)),
            (Some(_), Some(_)) => Err(options.error("pattern", "set either `values` or `pattern`, not both")),
            (None, None) => {
                options.finish()?;
                Err(options.error("values", "set either `values` or `pattern`"))
            }
        }
    }

    pub fn equal_to(text: &str) -> Self {
        Self { key: format!("={text}"), rule: MatchRule::OneOf([text.to_owned()].into_iter().collect()) }
    }

    pub fn pattern(key: String, pattern: Pattern) -> Self {
        Self { key, rule: MatchRule::Pattern(pattern.into()) }
    }

    pub fn comparison(key: String, comparison: Arc<Comparison>, kind: ValueKind) -> Self {
        Self { key, rule: MatchRule::Comparison(comparison, kind) }
    }

    /// The error continues a sentence that begins with "the key" or "the value". It never quotes the text, which may be
    /// private.
    pub fn matches(&self, text: &str) -> Result<bool, String> {
        match &self.rule {
            MatchRule::OneOf(values) => Ok(values.contains(text)),
            MatchRule::Comparison(comparison, kind) => {
                comparison.holds(*kind, text).map_err(|_| self.too_costly("the limit in limits.regex.steps"))
            }
            MatchRule::Pattern(pattern) => pattern.matches(text).map_err(|_| self.too_costly(pattern.max_steps())),
        }
    }

    fn too_costly(&self, limit: impl Display) -> String {
        format!("cannot be tested: the regular expression in {} backtracks past {limit}", self.key)
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}
