//! An ordered list of transforms, each behind an optional predicate.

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
use crate::transforms::FormatMismatch;
use crate::{Finding, Format, Part};

/// The transforms of a job. Cheap to clone; the default does nothing.
#[derive(Clone, Default)]
pub struct Chain {
    steps: Arc<[Step]>,
    warnings: Arc<[String]>,
    has_no_headers: bool,
    /// What keys and values are written as, where that is not left to the steps.
    output_formats: [Option<Format>; 2],
    /// What those that a step makes are written as, unless they have an output format.
    converters: [Option<Format>; 2],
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

    /// The chain as far as it makes schemas.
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
        self.output_formats[part].or(self.converters[part].filter(|_| self.makes(part)))
    }

    /// What was odd about the configuration, but clear enough to accept.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Refuses a chain that cannot work on keys and values of these formats, before any schema is
    /// known. `None` stands for a part that is always null.
    pub fn check_formats(&self, key: Option<Format>, value: Option<Format>) -> Result<(), ConfigError> {
        let mut formats = [key, value];
        for step @ Step { alias, transform, .. } in self.steps.iter() {
            if let Some((key, part)) = step.field_predicate().map(|predicate| (predicate.key(), predicate.part))
                && formats[part] == Some(Format::Bytes)
            {
                return Err(ConfigError::new(
                    key,
                    format!(
                        "it looks inside the {part}, so {part}.format must say what that holds, such as avro or json"
                    ),
                ));
            }
            let Some(part) = transform.reads() else { continue };
            let error =
                |FormatMismatch { option, reason }| ConfigError::new(format!("transforms.{alias}.{option}"), reason);
            match formats[part] {
                Some(Format::Bytes) => {
                    let reason = format!(
                        "it looks inside the {part}, so {part}.format must say what that holds, such as avro or json"
                    );
                    return Err(error(FormatMismatch { option: "type", reason }));
                }
                Some(format) => transform.check(format).map_err(error)?,
                None => {}
            }
            if transform.replaces_key() {
                formats[Part::Key] = formats[part];
            }
            if transform.as_conform().is_some() {
                formats[part] = formats[part].map(|_| Format::Avro);
            }
        }
        for part in Part::BOTH {
            let (key, reason) = match (formats[part], self.asked_format(part), self.output_formats[part]) {
                (Some(Format::Bytes), _, Some(format)) if !format.takes_plain_bytes() => (
                    format!("target.{part}.format"),
                    format!("{part}.format must then say what the {part} holds, such as avro or json"),
                ),
                (Some(Format::Json), Some(Format::Avro), output) => {
                    let key =
                        if output.is_some() { format!("target.{part}.format") } else { format!("{part}.converter") };
                    let add = format!("add a Conform{} step, or set target.{part}.format=json", part.suffix());
                    (key, format!("JSON has no schema to be written with; {add}"))
                }
                _ => continue,
            };
            return Err(ConfigError::new(key, reason));
        }
        Ok(())
    }

    /// Whether records may leave with a key that stands for something else, which bears on their
    /// partition.
    pub fn replaces_key(&self) -> bool {
        self.steps.iter().any(|step| step.transform.replaces_key())
    }

    /// Whether a step makes the part of something else: `ValueToKey` and the outbox router of the value, `ExtractField`
    /// of one of its fields, and Debezium's table router of the key and the topic.
    #[doc(hidden)]
    pub fn makes(&self, part: Part) -> bool {
        self.steps.iter().any(|step| step.transform.makes(part))
    }

    /// Whether a step or a predicate looks into this part as it comes, before any step has replaced it.
    #[doc(hidden)]
    pub fn reads_input(&self, part: Part) -> bool {
        self.steps_on_input(part).any(|step| step.transform.reads() == Some(part) || step.tests(part))
    }

    /// Whether the part must come with fields, as a step makes it of those and none gives it any.
    #[doc(hidden)]
    pub fn takes_input_apart(&self, part: Part) -> bool {
        let mut readers = self.steps_on_input(part).map(|step| &step.transform).filter(|it| it.reads() == Some(part));
        readers.find(|transform| transform.makes(part) || transform.wraps()).is_some_and(|transform| !transform.wraps())
    }

    fn steps_on_input(&self, part: Part) -> impl Iterator<Item = &Step> {
        let replaces = |step: &Step| part == Part::Key && step.transform.replaces_key() && step.always_applies();
        let end = self.steps.iter().position(replaces).map_or(self.steps.len(), |at| at + 1);
        self.steps[..end].iter()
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
        let steps = self.steps.iter().filter_map(|step| step.for_part(part)).collect();
        let output_formats = Part::BOTH.map(|other| self.output_formats[other].filter(|_| other == part));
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

    /// Whether it hides some values.
    #[doc(hidden)]
    pub fn masks(&self) -> bool {
        self.config_items().any(ConfigItem::is_mask)
    }

    /// The fields to be masked or tested that some schema behind `usage` has lacked, and none has had.
    #[doc(hidden)]
    pub fn leaks(&self, usage: &Usage) -> Vec<Finding> {
        self.config_items().filter_map(|item| usage.leak(item)).collect()
    }

    fn config_items(&self) -> impl Iterator<Item = &ConfigItem> {
        self.steps.iter().flat_map(Step::config_items)
    }

    /// What has matched nothing in the planning behind `usage`. A step that reads a part counts only if that part is
    /// in `known`, which says that all its schemas have been through a plan.
    #[doc(hidden)]
    pub fn unmatched(&self, usage: &Usage, known: &[Part]) -> Vec<Finding> {
        // A key that is made of the value is known only if that is.
        let known = if self.replaces_key() && !known.contains(&Part::Value) { &[] } else { known };
        let mut findings = Vec::new();
        for finding in self.steps.iter().flat_map(|step| step.unmatched(usage, known)) {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
        findings
    }

    /// Whether this part decides what becomes of the rest of a record.
    #[doc(hidden)]
    pub fn tests(&self, part: Part) -> bool {
        self.steps.iter().any(|step| step.tests(part))
    }

    /// Whether the part, as long as it is JSON, is read only by `Conform`, which needs no shape.
    pub(crate) fn reads_any_json(&self, part: Part) -> bool {
        let mut readers = self.steps.iter().filter(|step| step.transform.reads() == Some(part)).peekable();
        let has_readers = readers.peek().is_some();
        let last_to_see_json = readers.find(|step| step.transform.as_conform().is_none() || step.always_applies());
        has_readers && last_to_see_json.is_none_or(|step| step.transform.as_conform().is_some())
    }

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
