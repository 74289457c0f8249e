//! `MessageTimestampRouter`: names the topic after a time in the value.

use super::look_up;
use crate::Part;
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options};
use crate::convert::{ConversionAction, DateFormat, Decoder, TimeChange, TimeText};
use crate::draft::{Draft, Question, Stop};
use crate::transforms::timestamp_router::{TEMPLATE, fill};
use crate::transforms::{Built, Transform};

struct MessageTimestampRouter {
    alias: String,
    /// The fields that may hold the time. The first that is present and not null is used.
    fields: Vec<String>,
    item: ConfigItem,
    template: String,
    change: TimeChange,
    example: String,
}

pub(in crate::transforms) fn build(options: &mut Options) -> Built {
    let reads = match format(options, "message.timestamp.format", "")? {
        format if format.is_empty() => TimeText::LooseIso,
        format => {
            format.check_parsable().map_err(|why| options.error("message.timestamp.format", why))?;
            TimeText::Format(format)
        }
    };
    let prints = format(options, "topic.timestamp.format", "yyyy.MM.dd")?;
    let example = prints.at(0).to_string();
    let item = ConfigItem::new(options.key("message.timestamp.keys"), "lists only fields that no record has");
    Ok(Box::new(MessageTimestampRouter {
        alias: options.alias().to_owned(),
        fields: options.required_list("message.timestamp.keys")?,
        item: item.for_needed_field(),
        template: options.text("topic.format").unwrap_or(TEMPLATE.into()),
        example,
        change: TimeChange::printing(prints, reads),
    }))
}

fn format(options: &mut Options, option: &'static str, default: &str) -> Result<DateFormat, ConfigError> {
    let pattern = options.text(option).unwrap_or(default.to_owned());
    DateFormat::of_java_time(&pattern).map_err(|why| options.error(option, why))
}

impl Transform for MessageTimestampRouter {
    fn reads(&self) -> Option<Part> {
        Some(Part::Value)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn routes_by_data(&self) -> bool {
        true
    }

    fn config_items(&self) -> &[ConfigItem] {
        std::slice::from_ref(&self.item)
    }

    fn apply_to_null(&self, _: &mut Draft<'_>) -> Result<(), Stop> {
        Err(self.no_time())
    }

    fn apply_to_unknown(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        draft.route_to_example()
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        let Some(mut editor) = draft.edit(Part::Value) else { return Ok(()) };
        let is_json = editor.is_json();
        for name in &self.fields {
            let Some(output) = look_up(&mut editor, std::slice::from_ref(name), &self.item)? else { continue };
            let text = editor.text_by(&output, name, &|_, decoder| match decoder {
                Decoder::Whole | Decoder::Time(..) | Decoder::Text => Ok(ConversionAction::Time(self.change.clone())),
                Decoder::Double if is_json => Ok(ConversionAction::Time(self.change.clone())),
                _ => Err("is not a time".into()),
            })?;
            let stamp = draft.answers.text(Question::Route(text, self.example.clone()))?.unwrap_or_default();
            draft.topic = fill(&self.template, &draft.topic, &stamp);
            return Ok(());
        }
        Err(self.no_time())
    }
}

impl MessageTimestampRouter {
    fn no_time(&self) -> Stop {
        let fields = self.fields.join("`, `");
        Stop::Reject(Part::Value, format!("has none of `{fields}` for `{}` to name the topic after", self.alias))
    }
}
