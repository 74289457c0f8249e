//! A *chain* is the ordered list of a job's transforms. A *step* is one transform with its optional predicate.

mod check_formats;
mod field_matches;
mod given_schemas;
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

use crate::{Finding, Format, Part};

/// The transforms of a job. Cheap to clone; the default does nothing.
#[derive(Clone, Default)]
pub struct Chain {
    steps: Arc<[Step]>,
    warnings: Arc<[String]>,
    has_no_headers: bool,
    /// The formats that `target.key.format` and `target.value.format` ask for.
    output_formats: [Option<Format>; 2],
    /// The formats of `key.converter` and `value.converter`. They apply only to a key or value that a step makes, and
    /// only if it has no output format.
    converters: [Option<Format>; 2],
    pub(crate) limits: Arc<Limits>,
}

impl Chain {
    /// Reads `transforms`, `predicates` and the keys under them. Other keys are ignored.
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
            steps.extend(Step::new(&mut options, &predicates)?);
        }
        Ok(Self { steps: steps.into(), warnings: warnings.into(), limits: Arc::new(*limits), ..Self::default() })
    }

    /// The same chain, with keys or values written in this format after its last step. [`Format::Json`] writes Avro
    /// as plain JSON. [`Format::Avro`] refuses what no step has given a schema.
    pub fn with_output_format(mut self, part: Part, format: Format) -> Self {
        self.output_formats[part] = Some(format).filter(|format| *format != Format::Bytes);
        self
    }

    /// The same chain, in which a key or value that a step makes is written in this format, as Connect writes it with
    /// `key.converter`. An [output format](Self::with_output_format) wins over it.
    pub fn with_converter(mut self, part: Part, format: Format) -> Self {
        self.converters[part] = Some(format).filter(|format| *format != Format::Bytes);
        self
    }

    /// The same chain without output formats and converters, for callers that want only the schemas that it makes.
    #[doc(hidden)]
    pub fn without_output_formats(&self) -> Self {
        Self { output_formats: [None; 2], converters: [None; 2], ..self.clone() }
    }

    #[doc(hidden)]
    pub fn output_format(&self, part: Part) -> Option<Format> {
        self.output_formats[part]
    }

    pub(crate) fn converter(&self, part: Part) -> Option<Format> {
        self.converters[part]
    }

    /// The format that the part is to be written in, at least where the steps apply.
    #[doc(hidden)]
    pub fn asked_format(&self, part: Part) -> Option<Format> {
        let converter = if self.makes(part) { self.converters[part] } else { None };
        self.output_formats[part].or(converter)
    }

    /// What was odd about the configuration, but clear enough to accept.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether a transform may give records a key with another meaning, which affects the partition that they belong
    /// in.
    pub fn replaces_key(&self) -> bool {
        self.steps.iter().any(|step| step.transform.replaces_key())
    }

    /// Whether a step builds this part from something else: `ValueToKey` and the outbox router from the value,
    /// `ExtractField` from one of its fields, and Debezium's table router from the key and the topic.
    #[doc(hidden)]
    pub fn makes(&self, part: Part) -> bool {
        self.steps.iter().any(|step| step.transform.makes(part))
    }

    /// Whether a step or a predicate looks into this part as it comes, before any step has replaced it.
    #[doc(hidden)]
    pub fn reads_input(&self, part: Part) -> bool {
        self.steps_on_input(part).any(|step| step.transform.reads() == Some(part) || step.tests(part))
    }

    /// Whether the input's key or value must have fields, because a step builds the output from them and no earlier
    /// step wraps the input in a record.
    #[doc(hidden)]
    pub fn takes_input_apart(&self, part: Part) -> bool {
        let mut readers =
            self.steps_on_input(part).map(|step| &step.transform).filter(|transform| transform.reads() == Some(part));
        readers.find(|transform| transform.makes(part) || transform.wraps()).is_some_and(|transform| !transform.wraps())
    }

    /// The steps that see the part as it was read: all up to and including the first that always replaces it.
    fn steps_on_input(&self, part: Part) -> impl Iterator<Item = &Step> {
        let replaces = |step: &Step| part == Part::Key && step.transform.replaces_key() && step.always_applies();
        let end = self.steps.iter().position(replaces).map_or(self.steps.len(), |at| at + 1);
        self.steps[..end].iter()
    }

    /// Whether it has no steps.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether two different keys may become equal, so that compaction would keep only one of their records.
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

    /// The chain for input that has only keys or only values, and no headers, such as a file. It keeps the steps that
    /// affect that part.
    #[doc(hidden)]
    pub fn for_part(&self, part: Part) -> Self {
        let steps = self.steps.iter().filter_map(|step| step.for_part(part)).collect();
        let mut output_formats = [None; 2];
        output_formats[part] = self.output_formats[part];
        Self { steps, has_no_headers: true, output_formats, converters: [None; 2], ..self.clone() }
    }

    /// A chain that only checks that datums are well formed, under the same limits.
    #[doc(hidden)]
    pub fn without_steps(&self) -> Self {
        Self { limits: self.limits.clone(), ..Self::default() }
    }

    pub(crate) fn aliases(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|step| step.alias.as_str())
    }

    pub(crate) fn first_steps(&self, count: usize) -> Self {
        Self { steps: self.steps[..count].into(), ..self.clone() }
    }

    /// Whether a transform looks into this part.
    #[doc(hidden)]
    pub fn reads(&self, part: Part) -> bool {
        self.steps.iter().any(|step| step.transform.reads() == Some(part))
    }

    /// Whether some topics are known only from records.
    #[doc(hidden)]
    pub fn routes_by_data(&self) -> bool {
        self.steps.iter().any(|step| step.transform.routes_by_data())
    }

    /// Whether a transform masks some values.
    #[doc(hidden)]
    pub fn masks(&self) -> bool {
        self.config_items().any(ConfigItem::is_mask)
    }

    /// A finding for each field to be masked or tested that was missing from some schema which `usage` covers, and
    /// present in none.
    #[doc(hidden)]
    pub fn leaks(&self, usage: &Usage) -> Vec<Finding> {
        self.config_items().filter_map(|item| usage.leak(item)).collect()
    }

    fn config_items(&self) -> impl Iterator<Item = &ConfigItem> {
        self.steps.iter().flat_map(Step::config_items)
    }

    /// A finding for each configured item that has matched nothing, according to `usage`. `known` lists the parts whose
    /// schemas have all been through a plan. A step that reads any other part is left out.
    #[doc(hidden)]
    pub fn unmatched(&self, usage: &Usage, known: &[Part]) -> Vec<Finding> {
        // A key that is made from the value is known only if the value is.
        let known = if self.replaces_key() && !known.contains(&Part::Value) { &[] } else { known };
        let mut findings = Vec::new();
        for finding in self.steps.iter().flat_map(|step| step.unmatched(usage, known)) {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
        findings
    }

    /// Whether a filter, a router or a predicate tests this part to decide what becomes of the record.
    #[doc(hidden)]
    pub fn tests(&self, part: Part) -> bool {
        self.steps.iter().any(|step| step.tests(part))
    }

    /// Whether only `Conform` reads the part while it is still JSON. One plan then serves documents of every shape.
    pub(crate) fn reads_any_json(&self, part: Part) -> bool {
        let mut readers = self.steps.iter().filter(|step| step.transform.reads() == Some(part)).peekable();
        let has_readers = readers.peek().is_some();
        let last_to_see_json = readers.find(|step| step.transform.as_conform().is_none() || step.always_applies());
        has_readers && last_to_see_json.is_none_or(|step| step.transform.as_conform().is_some())
    }

    /// Whether a step looks into array items, so that the shape of a JSON document must describe them.
    pub(crate) fn needs_detailed_shapes(&self) -> bool {
        self.steps.iter().any(|step| step.transform.enters_items())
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
        out.debug_list().entries(self.aliases()).finish()
    }
}
