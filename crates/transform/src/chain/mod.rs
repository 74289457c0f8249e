//! An ordered list of transforms, each behind an optional predicate.

mod predicate;
mod step;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use reschema_schema_model::limits::Limits;

use self::predicate::Predicate;
use self::step::Step;
use crate::config::usage::{ConfigItem, Usage};
use crate::config::{ConfigError, Options};
use crate::draft::{Draft, Stop};
use crate::transforms::FormatMismatch;
use crate::{Finding, Format, Part};

/// The transforms of a job. Cheap to clone; the default does nothing.
#[derive(Clone, Default)]
pub struct Chain {
    steps: Arc<[Step]>,
    warnings: Arc<[String]>,
    has_no_headers: bool,
    pub(crate) limits: Arc<Limits>,
}

impl Chain {
    /// Reads `transforms`, `predicates` and the keys under them. Other keys are passed over.
    pub fn from_config<K, V>(config: impl IntoIterator<Item = (K, V)>) -> Result<Self, ConfigError>
    where
        K: Into<String>,
        V: Into<String>,
    {
        let config = config.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self::from_config_limited(&config, &Limits::default())
    }

    /// Like [`from_config`](Self::from_config), under other limits than the defaults.
    #[doc(hidden)]
    pub fn from_config_limited(config: &BTreeMap<String, String>, limits: &Limits) -> Result<Self, ConfigError> {
        let mut warnings = Vec::new();
        let mut predicates = BTreeMap::new();
        for mut options in Options::of_section("predicates", config, limits, &mut warnings)? {
            predicates.insert(options.alias().to_owned(), Arc::new(Predicate::new(&mut options)?));
            options.finish()?;
        }
        let mut steps = Vec::new();
        for mut options in Options::of_section("transforms", config, limits, &mut warnings)? {
            steps.push(Step::new(&mut options, &predicates)?);
        }
        Ok(Self { steps: steps.into(), warnings: warnings.into(), has_no_headers: false, limits: Arc::new(*limits) })
    }

    /// What was odd about the configuration, but clear enough to accept.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Refuses a chain that cannot work on keys and values of these formats, before any schema is
    /// known. `None` stands for a part that is always null.
    pub fn check_formats(&self, key: Option<Format>, value: Option<Format>) -> Result<(), ConfigError> {
        let mut formats = [key, value];
        for Step { alias, transform, .. } in self.steps.iter() {
            let Some(part) = transform.reads() else { continue };
            let error =
                |FormatMismatch { option, reason }| ConfigError::new(format!("transforms.{alias}.{option}"), reason);
            match formats[part] {
                Some(Format::Bytes) => {
                    let reason = format!("it looks inside the {part}, so {part}.format must be avro or json");
                    return Err(error(FormatMismatch { option: "type", reason }));
                }
                Some(format) => transform.check(format).map_err(error)?,
                None => {}
            }
            if transform.replaces_key() {
                formats[Part::Key] = formats[part];
            }
        }
        Ok(())
    }

    /// Whether records may leave with a key that stands for something else, which bears on their
    /// partition.
    pub fn replaces_key(&self) -> bool {
        self.steps.iter().any(|step| step.transform.replaces_key())
    }

    /// Whether it has no steps.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether two different keys may leave as one, which compaction would then merge.
    #[doc(hidden)]
    pub fn may_merge_keys(&self) -> bool {
        let narrows = |step: &Step| step.transform.reads() == Some(Part::Key) && !step.transform.is_lossless();
        self.replaces_key() || self.steps.iter().any(narrows)
    }

    /// The choices that steps made for the user.
    #[doc(hidden)]
    pub fn assumptions(&self) -> Vec<String> {
        self.steps.iter().filter_map(|step| step.transform.assumption()).collect()
    }

    /// The steps that bear on one part of records that have no headers, as in a file.
    #[doc(hidden)]
    pub fn for_part(&self, part: Part) -> Self {
        let relevant = |step: &&Step| {
            step.transform.reads().map_or(!step.transform.routes_by_data(), |it| it == part)
                && !step.transform.replaces_key()
        };
        Self { steps: self.steps.iter().filter(relevant).cloned().collect(), has_no_headers: true, ..self.clone() }
    }

    /// A chain that only checks that datums are well formed, under the same limits.
    #[doc(hidden)]
    pub fn without_steps(&self) -> Self {
        Self { limits: self.limits.clone(), ..Self::default() }
    }

    /// Whether some topics are known only from records.
    #[doc(hidden)]
    pub fn routes_by_data(&self) -> bool {
        self.steps.iter().any(|step| step.transform.routes_by_data())
    }

    /// Whether it hides some values.
    #[doc(hidden)]
    pub fn masks(&self) -> bool {
        self.config_items().any(ConfigItem::is_mask)
    }

    /// The fields to be masked that some schema behind `usage` has lacked, and none has had.
    #[doc(hidden)]
    pub fn leaks(&self, usage: &Usage) -> Vec<Finding> {
        self.config_items().filter_map(|item| usage.leak(item)).collect()
    }

    fn config_items(&self) -> impl Iterator<Item = &ConfigItem> {
        self.steps.iter().flat_map(|step| step.transform.config_items())
    }

    /// What has matched nothing in the planning behind `usage`. A step that reads a part counts only if that part is
    /// in `known`, which says that all its schemas have been through a plan.
    #[doc(hidden)]
    pub fn unmatched(&self, usage: &Usage, known: &[Part]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for finding in self.steps.iter().flat_map(|step| step.unmatched(usage, known)) {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
        findings
    }

    pub(crate) fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        draft.headers.are_absent = self.has_no_headers;
        for step in self.steps.iter() {
            step.apply(draft)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.steps.iter().map(|step| &step.alias)).finish()
    }
}
