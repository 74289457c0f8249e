//! `TimestampConverter`: between text, Unix time, and dates, times and timestamps.

use reschema_schema_model::graph::Type;

use super::field_path::FieldPath;
use super::field_walk::rewrite_along;
use super::{Built, Transform};
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options, split_list};
use crate::convert::{Action, DateFormat, Decoder, MICRO, MILLI, TimeChange, TimeTarget, TimeText};
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::{Draft, Stop};
use crate::{Finding, Part};

/// Debezium's times that are text with an offset.
const ISO_TYPES: [&str; 2] = ["io.debezium.time.ZonedTimestamp", "io.debezium.time.IsoTimestamp"];

const PRECISIONS: [(&str, i64); 3] = [("milliseconds", MILLI), ("microseconds", MICRO), ("nanoseconds", 1)];

struct TimestampConverter {
    part: Part,
    alias: String,
    /// Empty if the whole is converted.
    paths: Vec<FieldPath>,
    /// For the first of `paths`, one each.
    config_items: Vec<ConfigItem>,
    change: TimeChange,
    /// The key that would keep more than milliseconds, if it is not set.
    unset_precision: Option<String>,
    nulls: Nulls,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    use TimeTarget::{Date, Text, Time, Timestamp, Unix};
    let target = options.required_choice(
        "target.type",
        &[("string", Text), ("unix", Unix), ("Date", Date), ("Time", Time), ("Timestamp", Timestamp)],
    )?;
    let format = format(options, target)?;
    let change = TimeChange {
        target,
        unix_unit: options.choice("unix.precision", &[&PRECISIONS[..], &[("seconds", 1000 * MILLI)]].concat())?,
        precision: precision(options, target)?,
        reads: format.clone().map_or(TimeText::Iso, TimeText::Format),
        prints: format,
    };
    let precision_option = match target {
        Time | Timestamp => Some("target.precision"),
        Unix => Some("unix.precision"),
        Date | Text => None,
    };
    let unset_precision = precision_option.filter(|option| options.text(option).is_none());

    options.text("field.syntax.version");
    let field = options.text("field").unwrap_or_default();
    let mut paths = Vec::new();
    for (option, names) in [("field", split_list(&field)), ("fields", options.list("fields"))] {
        for name in names {
            paths.push(FieldPath::with_items(name, option, options)?);
        }
    }
    let config_items = paths.iter().map(FieldPath::config_item).collect();
    // In Connect `field` is one name, and a JSON key may have a comma in it.
    if field.contains(',') {
        paths.push(FieldPath::with_items(field, "field", options)?);
    }
    Ok(Box::new(TimestampConverter {
        part,
        alias: options.alias().to_owned(),
        paths,
        config_items,
        change,
        unset_precision: unset_precision.map(|option| options.key(option)),
        nulls: super::nulls(options)?,
    }))
}

fn format(options: &mut Options, target: TimeTarget) -> Result<Option<DateFormat>, ConfigError> {
    let Some(pattern) = options.text("format").filter(|pattern| !pattern.is_empty()) else {
        if target == TimeTarget::Text {
            return Err(options.error("format", "is required with target.type=string"));
        }
        return Ok(None);
    };
    let format = DateFormat::new(&pattern).map_err(|why| options.error("format", why))?;
    if target != TimeTarget::Text {
        format.check_parsable().map_err(|why| options.error("format", why))?;
    }
    Ok(Some(format))
}

fn precision(options: &mut Options, target: TimeTarget) -> Result<i64, ConfigError> {
    let precision = options.choice("target.precision", &PRECISIONS)?;
    let why = match (target, precision) {
        (_, MILLI) | (TimeTarget::Timestamp, _) | (TimeTarget::Time, MICRO) => return Ok(precision),
        (TimeTarget::Time, _) => "Avro has no time of day in nanoseconds; use microseconds",
        (TimeTarget::Unix, _) => "is for Time and Timestamp; the unit of a plain number is unix.precision",
        (TimeTarget::Text, _) => "is for Time and Timestamp; in text, `SSSSSS` in the format gives microseconds",
        (TimeTarget::Date, _) => "is for Time and Timestamp, and a Date has whole days",
    };
    Err(options.error("target.precision", why))
}

impl Transform for TimestampConverter {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn enters_items(&self) -> bool {
        FieldPath::any_has_items(&self.paths)
    }

    fn config_items(&self) -> &[ConfigItem] {
        &self.config_items
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        if self.paths.is_empty() {
            let root = editor.root();
            return self.convert(&mut editor, root, "").map(|converted| editor.set_root(converted));
        }
        rewrite_along(&mut editor, &self.alias, &self.paths, self.nulls, &mut |editor, position, output| {
            let Some(first) = position.named_by().next() else { return Ok(Some(output)) };
            for item in position.named_by().filter_map(|path| self.config_items.get(path)) {
                editor.usage.note_match(item);
            }
            self.convert(editor, output, &self.paths[first].text).map(Some)
        })
    }
}

impl TimestampConverter {
    fn convert(&self, editor: &mut Editor<'_>, output: OutputField, path: &str) -> Result<OutputField, Stop> {
        self.warn_of_cut(editor, &output.field.ty, path);
        let is_json = editor.is_json();
        editor.convert(output, path, &self.change.ty(), &|attributes, decoder| {
            let mut change = self.change.clone();
            match (decoder, &change.reads) {
                (Decoder::Whole | Decoder::Time(..), _) => {}
                (Decoder::Double, _) if is_json => {}
                (Decoder::Text, _) if attributes.text("connect.name").is_some_and(|name| ISO_TYPES.contains(&name)) => {
                    change.reads = TimeText::Iso;
                }
                (Decoder::Text, TimeText::Format(format)) => {
                    format.check_parsable().map_err(|why| format!("must be parsed: {why}"))?
                }
                (Decoder::Text, _) => return Err(format!("needs transforms.{}.format", self.alias)),
                _ => return Err("is not a time".into()),
            }
            Ok(Action::Time(change))
        })
    }

    fn warn_of_cut(&self, editor: &mut Editor<'_>, ty: &Type, path: &str) {
        let Some(key) = &self.unset_precision else { return };
        let unit_of = |branch: &Type| match (Decoder::of(&editor.datum.graph, branch)?, &self.change.reads) {
            (Decoder::Time(_, unit), _) => Some(unit),
            (Decoder::Text, _) if ISO_TYPES.contains(&branch.attributes.text("connect.name").unwrap_or("")) => {
                Some(MICRO)
            }
            (Decoder::Text, TimeText::Format(format)) => Some(format.unit()),
            _ => Some(self.change.unix_unit),
        };
        let Some(unit @ ..MILLI) = ty.branches().iter().filter_map(unit_of).min() else { return };
        let finer = if unit < MICRO { "nanoseconds" } else { "microseconds" };
        let keeps = if self.change.target == TimeTarget::Time { "microseconds" } else { finer };
        let what = if path.is_empty() { format!("the {}", self.part) } else { format!("`{path}`") };
        let message = format!("{what} has {finer}, and `{}` cuts it to milliseconds", self.alias);
        let remedy = format!("set {key}={keeps} to keep them, or to milliseconds if the cut is meant");
        editor.warnings.push(Finding::warning("precision-lost", message, remedy));
    }
}
