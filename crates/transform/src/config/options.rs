//! The options of one transform or predicate.

use std::collections::{BTreeMap, HashMap, HashSet};

use reschema_schema_model::limits::Limits;

use super::pattern::{Pattern, Replacement};
use super::{ConfigError, closest, parse_boolean, split_list, suggestion};

/// The keys of one transform or predicate. It notes each option that is read, so that [`finish`](Self::finish) can
/// refuse the others as unknown.
pub(crate) struct Options {
    alias: String,
    prefix: String,
    /// The options that are set, by their names without the prefix.
    given: BTreeMap<String, GivenOption>,
    /// The options that have been read, whether or not they are set.
    asked: Vec<&'static str>,
    /// The options that the catalog lists for the transform. Debug builds check that no other is read.
    declared: Option<&'static [&'static str]>,
    pub limits: Limits,
}

struct GivenOption {
    /// The whole key, as the user typed it.
    key: String,
    value: String,
}

/// One option of a [family](Options::family).
pub(crate) struct FamilyOption {
    pub key: String,
    /// What the key has in place of `<path>`.
    pub rest: String,
    pub value: String,
}

impl Options {
    /// Splits the keys under `section` among the aliases that it lists.
    pub fn of_section(
        section: &str,
        config: &BTreeMap<String, String>,
        limits: &Limits,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Self>, ConfigError> {
        let aliases = config.get(section).map_or(Vec::new(), |list| split_list(list));
        if aliases.len() > limits.chain_steps.value {
            return Err(ConfigError::new(section, format!("the list has more aliases than {}", limits.chain_steps)));
        }
        let mut seen = HashSet::new();
        for alias in &aliases {
            if !seen.insert(alias) {
                return Err(ConfigError::new(section, format!("`{alias}` is listed twice")));
            }
        }
        let new = |alias: &String| Self {
            alias: alias.clone(),
            prefix: format!("{section}.{alias}."),
            given: BTreeMap::new(),
            asked: Vec::new(),
            declared: None,
            limits: *limits,
        };
        let mut all: Vec<Self> = aliases.iter().map(new).collect();
        let owners = all.iter().map(|options| options.prefix.clone()).zip(0..).collect();
        for (key, value) in config.iter().filter(|(key, _)| key.starts_with(&format!("{section}."))) {
            let Some(owner) = owner_of(key, &owners, &all) else {
                let alias = key.split('.').nth(1).unwrap_or_default();
                // Users switch a transform off by taking it off the list, so its keys may stay. A key whose alias has
                // no `type` is a typing error.
                if config.contains_key(&format!("{section}.{alias}.type")) && !aliases.is_empty() {
                    if key.ends_with(&format!(".{alias}.type")) {
                        warnings
                            .push(format!("`{alias}` is configured but not listed in `{section}`, so it does not run"));
                    }
                    continue;
                }
                let mut hint = suggestion(alias, aliases.iter().map(String::as_str));
                if hint.is_empty() {
                    hint = format!("; add it there, and name its class in {section}.{alias}.type");
                }
                return Err(ConfigError::new(key, format!("`{alias}` is not listed in `{section}`{hint}")));
            };
            let options = &mut all[owner];
            if !key.starts_with(&options.prefix) {
                warnings.push(format!(
                    "{key} is read as an option of `{}`, although the letter case differs",
                    options.alias
                ));
            }
            let option = key[options.prefix.len()..].to_owned();
            // In Connect this chooses among the installed versions of a plugin, which has no meaning here.
            if option == "plugin.version" {
                continue;
            }
            if let Some(earlier) = options.given.insert(option, GivenOption { key: key.clone(), value: value.clone() })
            {
                let message = format!("this option is also set as {}; remove one of the two", earlier.key);
                return Err(ConfigError::new(key, message));
            }
        }
        Ok(all)
    }

    pub fn declare(&mut self, options: &'static [&'static str]) {
        self.declared = Some(options);
    }

    pub fn alias(&self) -> &str {
        &self.alias
    }

    /// The whole key of an option, as the user typed it if it is set.
    pub fn key(&self, option: &str) -> String {
        self.given.get(option).map_or_else(|| format!("{}{option}", self.prefix), |given| given.key.clone())
    }

    pub fn error(&self, option: &str, message: impl Into<String>) -> ConfigError {
        ConfigError::new(self.key(option), message)
    }

    /// The value without surrounding space, as Connect reads it.
    pub fn text(&mut self, option: &'static str) -> Option<String> {
        let is_listed =
            self.declared.is_none_or(|declared| declared.contains(&option) || matches!(option, "predicate" | "negate"));
        debug_assert!(is_listed, "the catalog lacks the option {option}");
        if !self.asked.contains(&option) {
            self.asked.push(option);
        }
        self.given.get(option).map(|given| given.value.trim().to_owned())
    }

    /// All options that share a prefix. `family` is written as in the catalog, such as `from.<path>`.
    pub fn family(&mut self, family: &'static str) -> Vec<FamilyOption> {
        self.text(family);
        let prefix = family_prefix(family).unwrap_or(family);
        let member = |(option, GivenOption { key, value }): (&String, &GivenOption)| {
            let rest = option.strip_prefix(prefix)?.to_owned();
            Some(FamilyOption { key: key.clone(), rest, value: value.trim().to_owned() })
        };
        self.given.iter().filter_map(member).collect()
    }

    pub fn required(&mut self, option: &'static str) -> Result<String, ConfigError> {
        if let Some(value) = self.text(option) {
            return Ok(value);
        }
        let unclaimed = self.given.keys().map(String::as_str).filter(|name| !self.asked.contains(name));
        Err(match closest(option, unclaimed) {
            Some(typo) => self.error(typo, format!("unknown option; did you mean `{option}`?")),
            None => self.error(option, "this option is required"),
        })
    }

    pub fn list(&mut self, option: &'static str) -> Vec<String> {
        self.text(option).map_or(Vec::new(), |list| split_list(&list))
    }

    /// A list with at least one item.
    pub fn required_list(&mut self, option: &'static str) -> Result<Vec<String>, ConfigError> {
        let items = split_list(&self.required(option)?);
        if items.is_empty() {
            return Err(self.error(option, "this option must list at least one name"));
        }
        Ok(items)
    }

    /// Like [`choice`](Self::choice), with no default.
    pub fn required_choice<T: Copy>(&mut self, option: &'static str, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        self.required(option).and_then(|_| self.choice(option, choices))
    }

    pub fn flag(&mut self, option: &'static str) -> Result<bool, ConfigError> {
        self.text(option).map_or(Ok(false), |text| parse_boolean(&text).map_err(|why| self.error(option, why)))
    }

    /// One of `choices`, in any letter case; the first is the default.
    pub fn choice<T: Copy>(&mut self, option: &'static str, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let Some(text) = self.text(option) else { return Ok(choices[0].1) };
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.error(option, format!("`{text}` is not one of {}", names.join(", ")))
        })
    }

    pub fn pattern(&mut self, option: &'static str) -> Result<Pattern, ConfigError> {
        Pattern::new(&self.required(option)?, &self.limits).map_err(|why| self.error(option, why))
    }

    pub fn replacement(&mut self, option: &'static str, pattern: &Pattern) -> Result<Replacement, ConfigError> {
        Replacement::new(&self.required(option)?, pattern).map_err(|why| self.error(option, why))
    }

    /// Gives an option this value if the user has given it none.
    pub fn or_default(&mut self, option: &'static str, value: &str) {
        let key = self.key(option);
        self.given.entry(option.to_owned()).or_insert(GivenOption { key, value: value.to_owned() });
    }

    /// Refuses an option that the Java transform has and reschema cannot honour, unless it is set to its default.
    pub fn refuse(&mut self, option: &str, default: &str, why: &str) -> Result<(), ConfigError> {
        match self.given.get(option) {
            Some(given) if !given.value.trim().eq_ignore_ascii_case(default) => {
                Err(self.error(option, format!("this option is not supported: {why}")))
            }
            _ => {
                self.ignore(&[option]);
                Ok(())
            }
        }
    }

    /// Accepts options of the Java transform that have no effect on the result.
    pub fn ignore(&mut self, options: &[&str]) {
        self.given.retain(|option, _| !options.contains(&option.as_str()));
    }

    /// Refuses any option that is set but has not been read.
    pub fn finish(&self) -> Result<(), ConfigError> {
        let is_asked = |option: &str| {
            let covers =
                |asked: &&str| family_prefix(asked).map_or(*asked == option, |prefix| option.starts_with(prefix));
            self.asked.iter().any(covers)
        };
        let Some(unknown) = self.given.keys().find(|option| !is_asked(option)) else { return Ok(()) };
        let hint = match suggestion(unknown, self.asked.iter().copied()) {
            hint if hint.is_empty() => format!("; the options are {}", self.asked.join(", ")),
            hint => hint,
        };
        Err(self.error(unknown, format!("unknown option{hint}")))
    }
}

fn family_prefix(option: &str) -> Option<&str> {
    option.strip_suffix("<path>")
}

/// Finds the alias that `key` belongs to, as an index into `all`: the longest that matches exactly, or otherwise the
/// only one that matches in another letter case.
fn owner_of(key: &str, owners: &HashMap<String, usize>, all: &[Options]) -> Option<usize> {
    let exact = key.rmatch_indices('.').find_map(|(at, _)| owners.get(&key[..=at]).copied());
    exact.or_else(|| {
        let matches = |prefix: &str| key.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        let mut loose = (0..all.len()).filter(|at| matches(&all[*at].prefix));
        match (loose.next(), loose.next()) {
            (Some(only), None) => Some(only),
            _ => None,
        }
    })
}
