//! `TimestampConverter`: converts between text, Unix time, and dates, times and timestamps.

use reschema_schema_model::graph::Type;

use super::Built;
use super::field_path::FieldPath;
use super::field_transform::{FieldTransform, NamedFields};
use crate::config::{ConfigError, Options, split_list};
use crate::convert::{ConversionAction, DateFormat, Decoder, MICRO, MILLI, TimeChange, TimeTarget, TimeText};
use crate::draft::Stop;
use crate::draft::editor::{Editor, OutputField};
use crate::{Finding, Part};

/// Debezium's times that are text with an offset.
const ISO_TYPES: [&str; 2] = ["io.debezium.time.ZonedTimestamp", "io.debezium.time.IsoTimestamp"];

const PRECISIONS: [(&str, i64); 3] = [("milliseconds", MILLI), ("microseconds", MICRO), ("nanoseconds", 1)];

struct TimestampConverter {
    change: TimeChange,
    /// The job key that chooses the output's precision, if the user has not set it. Finer times then get a warning.
    unset_precision: Option<String>,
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
    let unset_precision = match precision_option {
        Some(option) if options.text(option).is_none() => Some(options.key(option)),
        _ => None,
    };

    options.text("field.syntax.version");
    let field = options.text("field").unwrap_or_default();
    let mut paths = Vec::new();
    for (option, names) in [("field", split_list(&field)), ("fields", options.list("fields"))] {
        for name in names {
            paths.push(FieldPath::with_items(name, option, options)?);
        }
    }
    let config_items = paths.iter().map(FieldPath::config_item).collect();
    // In Connect, `field` is one name, and a JSON key may contain a comma. So the whole text is tried too, but is not
    // reported if it matches nothing.
    if field.contains(',') {
        paths.push(FieldPath::with_items(field, "field", options)?);
    }
    TimestampConverter { change, unset_precision }.on_fields(part, paths, config_items, options)
}

fn format(options: &mut Options, target: TimeTarget) -> Result<Option<DateFormat>, ConfigError> {
    let Some(pattern) = options.text("format").filter(|pattern| !pattern.is_empty()) else {
        if target == TimeTarget::Text {
            return Err(options.error("format", "this option is required with target.type=string"));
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
        (TimeTarget::Unix, _) => "this option is only for Time and Timestamp; for Unix time, set unix.precision",
        (TimeTarget::Text, _) => {
            "this option is only for Time and Timestamp; for microseconds in text, use `SSSSSS` in the format"
        }
        (TimeTarget::Date, _) => "this option is only for Time and Timestamp; a Date counts whole days",
    };
    Err(options.error("target.precision", why))
}

impl FieldTransform for TimestampConverter {
    fn rewrite(&self, fields: &NamedFields, editor: &mut Editor<'_>) -> Result<(), Stop> {
        if fields.paths.is_empty() {
            let root = self.convert(fields, editor, editor.root(), "")?;
            editor.set_root(root);
            return Ok(());
        }
        fields.visit(editor, &mut |editor, matches, output| {
            let Some(first) = matches.named_by().next() else { return Ok(Some(output)) };
            for item in matches.named_by().filter_map(|path| fields.config_items.get(path)) {
                editor.usage.note_match(item);
            }
            self.convert(fields, editor, output, &fields.paths[first].text).map(Some)
        })
    }
}

impl TimestampConverter {
    fn convert(
        &self,
        fields: &NamedFields,
        editor: &mut Editor<'_>,
        output: OutputField,
        path: &str,
    ) -> Result<OutputField, Stop> {
        self.warn_of_truncation(fields, editor, &output.field.ty, path);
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
                    format.check_parsable().map_err(|why| format!("cannot be parsed with this format: {why}"))?
                }
                (Decoder::Text, _) => {
                    return Err(format!("can be parsed only if transforms.{}.format is set", fields.alias));
                }
                _ => return Err("is not a time".into()),
            }
            Ok(ConversionAction::Time(change))
        })
    }

    fn warn_of_truncation(&self, fields: &NamedFields, editor: &mut Editor<'_>, ty: &Type, path: &str) {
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
        let what = if path.is_empty() { format!("the {}", fields.part) } else { format!("`{path}`") };
        let message = format!("{what} has {finer}, and `{}` truncates it to milliseconds", fields.alias);
        let remedy = format!("set {key}={keeps} to keep the {keeps}, or set it to milliseconds to accept the loss");
        editor.warnings.push(Finding::warning("precision-lost", message, remedy));
    }
}
