//! `TimezoneConverter`: moves the timestamps of a change event into another time zone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::ChangeEvent;
use crate::config::matcher::Matcher;
use crate::config::{ConfigError, Options};
use crate::convert::{ConversionAction, MICRO, MILLI, ZoneChange, parse_offset};
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::{Draft, Stop};
use crate::transforms::{Built, FormatMismatch, Transform, needs_schema};
use crate::{Format, Part};

struct TimezoneConverter {
    alias: String,
    zone: TimeZone,
    offset_now: Offset,
    /// The fields that each rule lists. The first rule that fits a record is used. If none fits, an exclude list
    /// converts all timestamps of the rows, and an include list converts none.
    rules: BTreeMap<RuleScope, BTreeSet<String>>,
    is_include_list: bool,
}

/// The topic or table that a rule applies to, in the order in which Debezium looks for a rule. A bare name has no
/// `topic:` or `source:` before it, and may be either.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum RuleScope {
    Topic(String),
    Table(String),
    BareTopic(String),
    BareTable(String),
}

/// The fields to convert in one event.
enum SelectedFields<'a> {
    Rows,
    Only(&'a BTreeSet<String>),
    AllBut(&'a BTreeSet<String>),
}

pub(in crate::transforms) fn build(options: &mut Options) -> Built {
    let name = options.required("converted.timezone")?;
    let zone = parse_offset(&name).map(TimeZone::fixed).or_else(|| TimeZone::get(&name).ok()).ok_or_else(|| {
        let why = format!("`{name}` is neither a zone such as Europe/Berlin nor an offset such as +05:30");
        options.error("converted.timezone", why)
    })?;
    let included = rules(options, "include.list")?;
    let excluded = rules(options, "exclude.list")?;
    if !included.is_empty() && !excluded.is_empty() {
        return Err(options.error("exclude.list", "set either include.list or exclude.list, not both"));
    }
    let is_include_list = !included.is_empty();
    Ok(Box::new(TimezoneConverter {
        alias: options.alias().to_owned(),
        offset_now: zone.to_offset(Timestamp::now()),
        zone,
        rules: if is_include_list { included } else { excluded },
        is_include_list,
    }))
}

/// Parses a list of `[source:|topic:]name[:field]`. As in Debezium, an item without a prefix takes the prefix of the
/// item before it.
fn rules(options: &mut Options, option: &'static str) -> Result<BTreeMap<RuleScope, BTreeSet<String>>, ConfigError> {
    let mut rules = BTreeMap::<_, BTreeSet<_>>::new();
    let mut prefix = String::new();
    for item in options.list(option) {
        let mut parts: Vec<_> = item.split(':').map(str::trim).collect();
        if parts.len() > 1 && matches!(parts[0], "source" | "topic") {
            prefix = parts.remove(0).to_owned();
        }
        if parts.len() > 2 || parts.contains(&"") {
            let why = format!("`{item}` is not of the form source:table[:field] or topic:name[:field]");
            return Err(options.error(option, why));
        }
        let name = || parts[0].to_owned();
        let scopes = match prefix.as_str() {
            "topic" => vec![RuleScope::Topic(name())],
            "source" => vec![RuleScope::Table(name())],
            _ => vec![RuleScope::BareTopic(name()), RuleScope::BareTable(name())],
        };
        for scope in scopes {
            rules.entry(scope).or_default().extend(parts.get(1).map(|field| (*field).to_owned()));
        }
    }
    Ok(rules)
}

impl Transform for TimezoneConverter {
    fn reads(&self) -> Option<Part> {
        Some(Part::Value)
    }

    fn check(&self, format: Format) -> Result<(), FormatMismatch> {
        needs_schema(format)
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let topic = draft.topic.clone();
        let Some(mut editor) = draft.edit(Part::Value) else { return Ok(()) };
        let Some(event) = ChangeEvent::of(&mut editor, &self.alias)? else { return Ok(()) };
        let selection = match (self.rule(&mut editor, &event, &topic)?, self.is_include_list) {
            (None, true) => return Ok(()),
            (None, false) => SelectedFields::Rows,
            (Some(fields), true) if fields.is_empty() => SelectedFields::Rows,
            (Some(fields), false) if fields.is_empty() => return Ok(()),
            (Some(fields), true) => SelectedFields::Only(fields),
            (Some(fields), false) => SelectedFields::AllBut(fields),
        };
        editor.rewrite_root(&mut |editor, id, envelope| {
            let outputs = editor.output_fields(id, envelope, Nulls::Keep);
            outputs.into_iter().map(|output| self.convert_inside(editor, output, &selection)).collect()
        })
    }
}

impl TimezoneConverter {
    fn rule(
        &self,
        editor: &mut Editor<'_>,
        event: &ChangeEvent,
        topic: &str,
    ) -> Result<Option<&BTreeSet<String>>, Stop> {
        let table = editor.child(&event.source, "table");
        for (scope, fields) in &self.rules {
            let fits = match (scope, &table) {
                (RuleScope::Topic(name) | RuleScope::BareTopic(name), _) => name == topic,
                (RuleScope::Table(name) | RuleScope::BareTable(name), Some(table)) => {
                    editor.matches(table, "source.table", &Arc::new(Matcher::equal_to(name)))?
                }
                (_, None) => false,
            };
            if fits {
                return Ok(Some(fields));
            }
        }
        Ok(None)
    }

    fn convert_inside(
        &self,
        editor: &mut Editor<'_>,
        parent: OutputField,
        selection: &SelectedFields<'_>,
    ) -> Result<OutputField, Stop> {
        let name = parent.field.name.clone();
        if !matches!(name.as_str(), "before" | "after" | "source") {
            return Ok(parent);
        }
        editor.rewrite_records(parent, &mut |editor, id, record| {
            let mut outputs = editor.output_fields(id, record, Nulls::Keep);
            for output in outputs.iter_mut().filter(|output| selection.has(&name, &output.field.name)) {
                if let Some(change) = self.change(&name, output) {
                    let path = format!("{name}.{}", output.field.name);
                    *output = editor.change_values(output.clone(), &path, &ConversionAction::Zone(change))?;
                }
            }
            Ok(outputs)
        })
    }

    fn change(&self, parent: &str, output: &OutputField) -> Option<ZoneChange> {
        let ty = output.field.ty.optional().unwrap_or(&output.field.ty);
        let zone = self.zone.clone();
        let unit = match (ty.attributes.text("connect.name").or(ty.attributes.text("logicalType")), parent) {
            (Some("io.debezium.time.ZonedTimestamp"), _) => return Some(ZoneChange::Timestamp(zone)),
            (Some("io.debezium.time.ZonedTime"), _) => return Some(ZoneChange::TimeOfDay(self.offset_now)),
            (
                Some("io.debezium.time.Timestamp" | "org.apache.kafka.connect.data.Timestamp" | "timestamp-millis"),
                _,
            ) => MILLI,
            (Some("io.debezium.time.MicroTimestamp"), _) => MICRO,
            (Some("io.debezium.time.NanoTimestamp"), _) => 1,
            (None, "source") => {
                let units = [("ts_ms", MILLI), ("ts_us", MICRO), ("ts_ns", 1)];
                let (_, unit) = units.into_iter().find(|(name, _)| *name == output.field.name)?;
                return Some(ZoneChange::ToLocal { zone, unit });
            }
            _ => return None,
        };
        Some(ZoneChange::FromLocal { zone, unit })
    }
}

impl SelectedFields<'_> {
    /// A name alone stands for the column in both rows. `source` is entered only if some field of it is listed.
    fn has(&self, parent: &str, field: &str) -> bool {
        let is_row = parent != "source";
        let lists = |fields: &BTreeSet<String>| {
            fields.contains(&format!("{parent}.{field}")) || is_row && fields.contains(field)
        };
        match self {
            Self::Rows => is_row,
            Self::Only(fields) => lists(fields),
            Self::AllBut(fields) => !lists(fields) && (is_row || fields.iter().any(|name| name.starts_with("source."))),
        }
    }
}
