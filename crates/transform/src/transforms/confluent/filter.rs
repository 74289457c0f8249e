//! Confluent's `Filter`: keeps or drops the records whose key or value meets a condition.

use std::sync::Arc;

use reschema_schema_model::graph::{Kind, Type};

use super::look_up;
use crate::Part;
use crate::config::Options;
use crate::config::comparison::{Comparison, ValueKind};
use crate::config::json_path::{self, FilterCondition};
use crate::config::matcher::Matcher;
use crate::config::usage::ConfigItem;
use crate::convert::Decoder;
use crate::draft::editor::{Editor, OutputField};
use crate::draft::{Draft, Stop};
use crate::transforms::{Built, Transform};

struct ConditionFilter {
    part: Part,
    condition: FilterCondition,
    /// The comparisons that `condition` refers to by index.
    comparisons: Vec<Arc<Comparison>>,
    /// The item for each of `comparisons`, at the same index.
    config_items: Vec<ConfigItem>,
    key: String,
    keeps_matches: bool,
    on_missing: OnMissing,
    on_missing_key: String,
}

/// What happens to a record in which a compared field is missing or null.
#[derive(Clone, Copy)]
enum OnMissing {
    Fail,
    Include,
    Exclude,
}

pub(in crate::transforms) fn build(part: Part, options: &mut Options) -> Built {
    let text = options.required("filter.condition")?;
    let key = options.key("filter.condition");
    let parsed = json_path::filter(&text, &options.limits).map_err(|why| options.error("filter.condition", why))?;
    let item = |comparison: &Arc<Comparison>| {
        let complaint = format!("names `{}`, which no record has", comparison.path.join("."));
        ConfigItem::new(key.clone(), complaint).for_needed_field()
    };
    let behaviours = [("fail", OnMissing::Fail), ("include", OnMissing::Include), ("exclude", OnMissing::Exclude)];
    Ok(Box::new(ConditionFilter {
        part,
        condition: parsed.condition,
        config_items: parsed.comparisons.iter().map(item).collect(),
        comparisons: parsed.comparisons,
        key,
        keeps_matches: options.required_choice("filter.type", &[("include", true), ("exclude", false)])?,
        on_missing: options.choice("missing.or.null.behavior", &behaviours)?,
        on_missing_key: options.key("missing.or.null.behavior"),
    }))
}

impl Transform for ConditionFilter {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply_to_null(&self, _: &mut Draft<'_>) -> Result<(), Stop> {
        self.handle_missing("is null")
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let mut fields = Vec::new();
        let mut lacking = None;
        // Every field is looked up, even after one is missing, so that a misspelt name is still noticed.
        for (comparison, item) in self.comparisons.iter().zip(&self.config_items) {
            match look_up(&mut editor, &comparison.path, item) {
                Ok(Some(field)) => fields.push(field),
                Ok(None) => lacking = lacking.or(Some(comparison)),
                Err(_) if lacking.is_some() => {}
                Err(stop) => return Err(stop),
            }
        }
        if let Some(comparison) = lacking {
            return self.handle_missing(&format!("has no `{}`", comparison.path.join(".")));
        }
        let is_kept = self.holds(&self.condition, &mut editor, &fields)? == self.keeps_matches;
        if is_kept { Ok(()) } else { Err(Stop::Drop) }
    }
}

impl ConditionFilter {
    fn handle_missing(&self, what: &str) -> Result<(), Stop> {
        match self.on_missing {
            OnMissing::Include => Ok(()),
            OnMissing::Exclude => Err(Stop::Drop),
            OnMissing::Fail => {
                let remedy = format!("To keep or drop such records, set {} to include or exclude", self.on_missing_key);
                Err(Stop::Reject(self.part, format!("{what}, so {} cannot be tested. {remedy}", self.key)))
            }
        }
    }

    fn holds(
        &self,
        condition: &FilterCondition,
        editor: &mut Editor<'_>,
        fields: &[OutputField],
    ) -> Result<bool, Stop> {
        let (terms, deciding) = match condition {
            FilterCondition::Comparison(index) => return self.compare(*index, editor, &fields[*index]),
            FilterCondition::Any(terms) => (terms, true),
            FilterCondition::All(terms) => (terms, false),
        };
        for term in terms {
            if self.holds(term, editor, fields)? == deciding {
                return Ok(deciding);
            }
        }
        Ok(!deciding)
    }

    fn compare(&self, index: usize, editor: &mut Editor<'_>, field: &OutputField) -> Result<bool, Stop> {
        let comparison = &self.comparisons[index];
        let mut field = field.clone();
        if let Some(branch) = field.expr.branch(&field.field.ty, editor.layout) {
            field.field.ty = field.field.ty.branches()[branch].clone();
        }
        let kind = match Decoder::of(&editor.datum.graph, &field.field.ty) {
            Some(Decoder::Time(..)) => {
                // A time is compared as the number that stores it.
                field.field.ty = Type::from(Kind::clone(&field.field.ty.kind));
                ValueKind::Number
            }
            Some(Decoder::Boolean) => ValueKind::Boolean,
            Some(decoder) if decoder.is_number() => ValueKind::Number,
            _ => ValueKind::Text,
        };
        let matcher = Matcher::comparison(format!("{}, comparison {}", self.key, index + 1), comparison.clone(), kind);
        editor.matches(&field, &comparison.path.join("."), &Arc::new(matcher))
    }
}
