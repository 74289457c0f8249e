//! Confluent's `Filter`: keeps or drops the records whose key or value meets a condition.

use std::sync::Arc;

use reschema_schema_model::graph::{Kind, Type};

use super::look_up;
use crate::Part;
use crate::config::Options;
use crate::config::comparison::{Comparison, ValueKind};
use crate::config::json_path::{self, Condition};
use crate::config::matcher::Matcher;
use crate::config::usage::ConfigItem;
use crate::convert::Decoder;
use crate::draft::editor::{Editor, OutputField};
use crate::draft::{Draft, Stop};
use crate::transforms::{Built, Transform};

struct Filter {
    part: Part,
    condition: Condition,
    /// What the condition's indexes stand for.
    comparisons: Vec<Arc<Comparison>>,
    /// One for each of `comparisons`.
    config_items: Vec<ConfigItem>,
    key: String,
    keeps_matches: bool,
    /// Whether to keep a record in which a compared field is missing or null. `None` if it is bad.
    keeps_incomplete: Option<bool>,
    incomplete_key: String,
}

pub(in crate::transforms) fn build(part: Part, options: &mut Options) -> Built {
    let (text, key) = (options.required("filter.condition")?, options.key("filter.condition"));
    let parsed = json_path::filter(&text, &options.limits).map_err(|why| options.error("filter.condition", why))?;
    let item = |comparison: &Arc<Comparison>| {
        let complaint = format!("names `{}`, which no record has", comparison.path.join("."));
        ConfigItem::new(key.clone(), complaint).for_needed_field()
    };
    let behaviours = [("fail", None), ("include", Some(true)), ("exclude", Some(false))];
    Ok(Box::new(Filter {
        part,
        condition: parsed.condition,
        config_items: parsed.comparisons.iter().map(item).collect(),
        comparisons: parsed.comparisons,
        key,
        keeps_matches: options.required_choice("filter.type", &[("include", true), ("exclude", false)])?,
        keeps_incomplete: options.choice("missing.or.null.behavior", &behaviours)?,
        incomplete_key: options.key("missing.or.null.behavior"),
    }))
}

impl Transform for Filter {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn only_looks(&self) -> bool {
        true
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply_to_null(&self, _: &mut Draft<'_>) -> Result<(), Stop> {
        self.incomplete("is null")
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let (mut fields, mut lacking) = (Vec::new(), None);
        // All are looked up, so that a misspelt one is noticed in a version that lacks another.
        for (comparison, item) in self.comparisons.iter().zip(&self.config_items) {
            match look_up(&mut editor, &comparison.path, item) {
                Ok(Some(field)) => fields.push(field),
                Ok(None) => lacking = lacking.or(Some(comparison)),
                Err(_) if lacking.is_some() => {}
                Err(stop) => return Err(stop),
            }
        }
        if let Some(comparison) = lacking {
            return self.incomplete(&format!("has no `{}`", comparison.path.join(".")));
        }
        keep(self.holds(&self.condition, &mut editor, &fields)? == self.keeps_matches)
    }
}

impl Filter {
    fn incomplete(&self, what: &str) -> Result<(), Stop> {
        let Some(is_kept) = self.keeps_incomplete else {
            let remedy = format!("To go on, set {} to include or exclude", self.incomplete_key);
            return Err(Stop::Reject(self.part, format!("{what}, so {} cannot be tested. {remedy}", self.key)));
        };
        keep(is_kept)
    }

    fn holds(&self, condition: &Condition, editor: &mut Editor<'_>, fields: &[OutputField]) -> Result<bool, Stop> {
        let (terms, deciding) = match condition {
            Condition::Comparison(index) => return self.compare(*index, editor, &fields[*index]),
            Condition::Any(terms) => (terms, true),
            Condition::All(terms) => (terms, false),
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
                // A time is compared as its count.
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

fn keep(is_kept: bool) -> Result<(), Stop> {
    if is_kept { Ok(()) } else { Err(Stop::Drop) }
}
