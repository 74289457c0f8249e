//! `TimestampConverter`: between text, Unix time, and dates, times and timestamps.

use super::field_path::FieldPath;
use super::field_walk::rewrite_along;
use super::{Built, Transform};
use crate::Part;
use crate::config::Options;
use crate::config::usage::ConfigItem;
use crate::convert::{Action, DateFormat, Decoder, MILLI, TimeChange, TimeTarget};
use crate::draft::editor::{Editor, Nulls, OutputField};
use crate::draft::{Draft, Stop};

/// Debezium's times that are text with an offset.
const ISO_TYPES: [&str; 2] = ["io.debezium.time.ZonedTimestamp", "io.debezium.time.IsoTimestamp"];

struct TimestampConverter {
    part: Part,
    alias: String,
    /// None if the whole is converted.
    path: Option<FieldPath>,
    config_item: Option<ConfigItem>,
    change: TimeChange,
    nulls: Nulls,
}

pub(super) fn build(part: Part, options: &mut Options) -> Built {
    use TimeTarget::{Date, Text, Time, Timestamp, Unix};
    let target = options.required_choice(
        "target.type",
        &[("string", Text), ("unix", Unix), ("Date", Date), ("Time", Time), ("Timestamp", Timestamp)],
    )?;
    let units = [("milliseconds", MILLI), ("seconds", 1000 * MILLI), ("microseconds", 1000), ("nanoseconds", 1)];
    let format = options.text("format").filter(|it| !it.is_empty()).map(|it| DateFormat::new(&it)).transpose();
    let format = format.and_then(|format| match &format {
        None if target == Text => Err("is required with target.type=string".to_owned()),
        Some(it) if target != Text => it.check_parsable().map(|()| format),
        _ => Ok(format),
    });
    let format = format.map_err(|why| options.error("format", why))?;
    let change = TimeChange { target, unix_unit: options.choice("unix.precision", &units)?, format, reads_iso: false };
    let path = Some(FieldPath::with_items(options.text("field").unwrap_or_default(), "field", options)?)
        .filter(|it| !it.text.is_empty());
    let config_item = path.as_ref().map(FieldPath::config_item);
    Ok(Box::new(TimestampConverter {
        part,
        alias: options.alias().to_owned(),
        path,
        config_item,
        change,
        nulls: super::nulls(options)?,
    }))
}

impl Transform for TimestampConverter {
    fn reads(&self) -> Option<Part> {
        Some(self.part)
    }

    fn enters_items(&self) -> bool {
        FieldPath::any_has_items(self.path.as_slice())
    }

    fn config_items(&self) -> &[ConfigItem] {
        self.config_item.as_slice()
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(self.part) else { return Ok(()) };
        let Some(wanted) = &self.path else {
            let root = editor.root();
            return self.convert(&mut editor, root, "").map(|it| editor.set_root(it));
        };
        rewrite_along(&mut editor, &self.alias, self.path.as_slice(), self.nulls, &mut |editor, position, output| {
            if position.named_by().next().is_none() {
                return Ok(Some(output));
            }
            if let Some(item) = &self.config_item {
                editor.usage.note_match(item);
            }
            self.convert(editor, output, &wanted.text).map(Some)
        })
    }
}

impl TimestampConverter {
    fn convert(&self, editor: &mut Editor<'_>, output: OutputField, path: &str) -> Result<OutputField, Stop> {
        let is_json = editor.is_json();
        editor.convert(output, path, &self.change.target.ty(), &|attributes, decoder| {
            let reads_iso = attributes.text("connect.name").is_some_and(|it| ISO_TYPES.contains(&it));
            match (decoder, &self.change.format) {
                (Decoder::Whole | Decoder::Time(..), _) => {}
                (Decoder::Double, _) if is_json => {}
                (Decoder::Text, _) if reads_iso => {}
                (Decoder::Text, Some(format)) => {
                    format.check_parsable().map_err(|why| format!("must be parsed: {why}"))?
                }
                (Decoder::Text, None) => return Err(format!("needs transforms.{}.format", self.alias)),
                _ => return Err("is not a time".into()),
            }
            Ok(Action::Time(TimeChange { reads_iso, ..self.change.clone() }))
        })
    }
}
