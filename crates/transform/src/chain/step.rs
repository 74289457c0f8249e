//! One transform of a chain, with its predicate.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::field_matches::FieldMatches;
use super::predicate::Predicate;
use crate::config::usage::{ConfigItem, Usage};
use crate::config::{ConfigError, Options, suggestion};
use crate::draft::{Data, Draft, Stop};
use crate::finding::{FindingKind, set_format_remedy};
use crate::transforms::{FormatMismatch, Transform, classes};
use crate::{Finding, Format, Part};

#[derive(Clone)]
pub(super) struct Step {
    pub alias: String,
    pub transform: Arc<dyn Transform>,
    condition: Option<Condition>,
    /// Stands for the step itself in [`Usage`]. It counts as matched once the step has run.
    item: ConfigItem,
}

#[derive(Clone)]
struct Condition {
    predicate: Arc<Predicate>,
    negate: bool,
}

impl Step {
    /// Returns one step for each stage of the transform: three for Debezium's table router, and one for any other.
    pub fn new(options: &mut Options, predicates: &BTreeMap<String, Arc<Predicate>>) -> Result<Vec<Self>, ConfigError> {
        let transforms = classes::build(options)?;
        let condition = Condition::new(options, predicates)?;
        options.finish()?;
        let alias = options.alias();
        let complaint = match transforms.last().and_then(|transform| transform.reads()) {
            Some(part) => format!("finds no {part} schema to work on"),
            None => "applies to no record".to_owned(),
        };
        let item = ConfigItem::new(format!("transforms.{alias}"), complaint);
        let step = |transform: Box<dyn Transform>| Self {
            alias: alias.to_owned(),
            transform: transform.into(),
            condition: condition.clone(),
            item: item.clone(),
        };
        Ok(transforms.into_iter().map(step).collect())
    }

    /// Runs the transform if its predicate holds. Each finding is marked with the part of the input that it concerns.
    pub fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Self { alias, transform, .. } = self;
        if let Some(condition) = &self.condition
            && condition.predicate.holds(draft)? == condition.negate
        {
            return Ok(());
        }
        let Some(part) = transform.reads() else {
            draft.usage.note_match(&self.item);
            return transform.apply(draft);
        };
        if !transform.applies_to(&draft.topic) {
            return Ok(());
        }
        // The step is meant for the new key, which a tombstone did not get. If the old key has no fields, the step has
        // nothing to take from it.
        if part == Part::Key && draft.keeps_old_key && transform.makes(part) && !draft.has_fields(part) {
            return Ok(());
        }
        let (origin, format) = match &draft.data[part] {
            Data::Null => {
                transform.apply_to_null(draft)?;
                if transform.replaces_key() && !matches!(draft.data[Part::Key], Data::Null) {
                    draft.keeps_old_key = true;
                    draft.warnings.push(tombstone_keeps_key(alias));
                }
                return Ok(());
            }
            &Data::Unknown(origin) if transform.as_conform().is_some() && draft.is_json(origin) => {
                (origin, Format::Json)
            }
            Data::Unknown(origin) => {
                if transform.replaces_key() {
                    draft.data[Part::Key] = Data::Unknown(*origin);
                }
                return transform.apply_to_unknown(draft);
            }
            Data::Opaque if part == Part::Key && draft.keeps_old_key => return Ok(()),
            Data::Opaque => {
                let reason = format!("the {part} is read as plain bytes");
                return Err(self.wrong_format(part, &reason, set_format_remedy(part)));
            }
            Data::Structured(datum) if datum.format == Format::Json => (datum.origin, Format::Json),
            Data::Structured(datum) => (datum.origin, datum.read_as),
        };
        draft.usage.note_match(&self.item);
        if let Err(FormatMismatch { option, reason }) = transform.check(format) {
            return Err(self.wrong_format(origin, &reason, format!("change transforms.{alias}.{option}")));
        }
        let earlier = draft.warnings.len();
        let result = transform.apply(draft);
        for warning in &mut draft.warnings[earlier..] {
            *warning = warning.clone().about(origin);
        }
        for part in Part::BOTH {
            if let Data::Structured(datum) = &mut draft.data[part] {
                datum.is_made |= transform.makes(part);
            }
        }
        result.map_err(|stop| stop.about(origin))
    }

    pub fn always_applies(&self) -> bool {
        self.condition.is_none()
    }

    pub fn field_predicate(&self) -> Option<&FieldMatches> {
        match &*self.condition.as_ref()?.predicate {
            Predicate::FieldMatches(predicate) => Some(predicate),
            _ => None,
        }
    }

    /// Whether the step or its predicate tests this part to decide what becomes of the record.
    pub fn tests(&self, part: Part) -> bool {
        self.field_predicate().is_some_and(|predicate| predicate.part == part)
            || self.transform.reads() == Some(part) && self.transform.is_read_only()
    }

    pub fn config_items(&self) -> impl Iterator<Item = &ConfigItem> {
        self.transform.config_items().iter().chain(self.field_predicate().map(|predicate| &predicate.item))
    }

    /// The step for input that has only this part. `None` if the step does not affect such input.
    pub fn for_part(&self, part: Part) -> Option<Self> {
        let transform = &self.transform;
        let filters_by_other =
            transform.is_read_only() && !transform.routes_by_data() && transform.reads() != Some(part);
        let is_relevant = match transform.reads() {
            _ if transform.replaces_key() => part == Part::Value && transform.makes(part),
            Some(read) => read == part || filters_by_other,
            None => !transform.routes_by_data(),
        };
        let key = match self.field_predicate() {
            _ if !is_relevant => return None,
            Some(predicate) if predicate.part != part => predicate.key().to_owned(),
            _ if filters_by_other => format!("transforms.{}", self.alias),
            _ => return Some(self.clone()),
        };
        let message = format!("{key} cannot be tested, as the input has only {part}s");
        let remedy = format!("test a field of the {part}, or take `{}` out of `transforms`", self.alias);
        let predicate = Arc::new(Predicate::Untestable(Finding::of_kind(FindingKind::WrongFormat, message, remedy)));
        Some(Self { condition: Some(Condition { predicate, negate: false }), ..self.clone() })
    }

    /// A finding for each of the step's items that has matched nothing. `known` is as for
    /// [`Chain::unmatched`](super::Chain::unmatched).
    pub fn unmatched(&self, usage: &Usage, known: &[Part]) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(condition) = &self.condition
            && let Predicate::TopicNameMatches(_, item) = &*condition.predicate
        {
            findings.extend(usage.unmatched(item));
        }
        let items = self.transform.config_items();
        findings.extend(self.config_items().filter_map(|item| usage.leak(item)));
        if self.transform.reads().is_none_or(|part| known.contains(&part)) {
            // Only the first cause is reported: a step that never ran matched nothing.
            match usage.unmatched(&self.item) {
                Some(never_ran) if findings.is_empty() => findings.push(never_ran),
                Some(_) => {}
                None => findings.extend(items.iter().filter_map(|item| usage.unmatched(item))),
            }
        }
        findings
    }

    fn wrong_format(&self, origin: Part, reason: &str, remedy: String) -> Stop {
        Finding::of_kind(FindingKind::WrongFormat, format!("`{}` cannot run: {reason}", self.alias), remedy)
            .about(origin)
            .into()
    }
}

impl Condition {
    fn new(options: &mut Options, predicates: &BTreeMap<String, Arc<Predicate>>) -> Result<Option<Self>, ConfigError> {
        let negate = options.flag("negate")?;
        let Some(alias) = options.text("predicate").filter(|alias| !alias.is_empty()) else {
            return if negate { Err(options.error("negate", "there is no `predicate` to negate")) } else { Ok(None) };
        };
        let predicate = predicates.get(&alias).cloned().ok_or_else(|| {
            let hint = suggestion(&alias, predicates.keys().map(String::as_str));
            options.error("predicate", format!("`{alias}` is not listed in `predicates`{hint}"))
        })?;
        Ok(Some(Self { predicate, negate }))
    }
}

fn tombstone_keeps_key(alias: &str) -> Finding {
    Finding::warning(
        "tombstone-keeps-key",
        format!(
            "a tombstone has no value from which `{alias}` could make a key, so it keeps its old key and does not \
             delete the records that have the new key"
        ),
        "drop tombstones before this transform, with a Filter whose predicate is RecordIsTombstone",
    )
}
