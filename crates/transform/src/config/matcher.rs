//! What the text of a field is compared with.

use std::sync::Arc;

use foldhash::HashSet;

use super::comparison::{Comparison, ValueKind};
use super::pattern::Pattern;
use super::{ConfigError, Options};

#[derive(Debug)]
pub(crate) struct Matcher {
    /// The key that it was read from, or its constant. No other has it.
    key: String,
    test: Test,
}

#[derive(Debug)]
enum Test {
    OneOf(HashSet<String>),
    Pattern(Box<Pattern>),
    Comparison(Arc<Comparison>, ValueKind),
}

impl Matcher {
    /// From `values` or `pattern`.
    pub fn new(options: &mut Options) -> Result<Self, ConfigError> {
        match (options.text("values"), options.text("pattern")) {
            (Some(_), None) => {
                let values = options.required_list("values")?.into_iter().collect();
                Ok(Self { key: options.key("values"), test: Test::OneOf(values) })
            }
            (None, Some(_)) => Ok(Self::pattern(options.key("pattern"), options.pattern("pattern")?)),
            (Some(_), Some(_)) => Err(options.error("pattern", "give either `values` or `pattern`, and not both")),
            (None, None) => {
                options.finish()?;
                Err(options.error("values", "give either `values` or `pattern`"))
            }
        }
    }

    pub fn equal_to(text: &str) -> Self {
        Self { key: format!("={text}"), test: Test::OneOf([text.to_owned()].into_iter().collect()) }
    }

    pub fn pattern(key: String, pattern: Pattern) -> Self {
        Self { key, test: Test::Pattern(pattern.into()) }
    }

    pub fn comparison(key: String, comparison: Arc<Comparison>, kind: ValueKind) -> Self {
        Self { key, test: Test::Comparison(comparison, kind) }
    }

    /// The error is the rest of a sentence about the key or value. It never holds the text, which may be private.
    pub fn matches(&self, text: &str) -> Result<bool, String> {
        match &self.test {
            Test::OneOf(values) => Ok(values.contains(text)),
            Test::Comparison(comparison, kind) => comparison
                .holds(*kind, text)
                .map_err(|_| format!("makes {} backtrack past limits.regex.steps", self.key)),
            Test::Pattern(pattern) => {
                pattern.matches(text).map_err(|_| format!("makes {} backtrack past {}", self.key, pattern.max_steps()))
            }
        }
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}
