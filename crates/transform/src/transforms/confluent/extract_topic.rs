//! `ExtractTopic`: the key, the value, one of their fields or a header becomes the topic.

use super::look_up;
use crate::Part;
use crate::config::usage::ConfigItem;
use crate::config::{ConfigError, Options, json_path};
use crate::draft::{Draft, Stop};
use crate::transforms::{Built, Transform};

struct ExtractTopic {
    /// Whether the name is in the key or the value. It is `None` for a header.
    part: Option<Part>,
    field: String,
    /// The names that lead to the field. There are none for the whole key or value.
    path: Vec<String>,
    item: ConfigItem,
    /// The job key `skip.missing.or.null`, for the error about a record without a topic name. It is `None` if that
    /// option is true, and such records keep their topic.
    skip_key: Option<String>,
}

pub(in crate::transforms) fn build(part: Part, options: &mut Options) -> Built {
    let field = options.text("field").unwrap_or_default();
    let path = match options.choice("field.format", &[("PLAIN", false), ("JSON_PATH", true), ("", false)])? {
        _ if field.is_empty() => Vec::new(),
        true => json_path::names(&field).map_err(|why| options.error("field", why))?,
        false => vec![field.clone()],
    };
    Ok(Box::new(ExtractTopic { path, ..ExtractTopic::new(Some(part), field, options)? }))
}

pub(in crate::transforms) fn build_for_header(options: &mut Options) -> Built {
    options.choice("field.format", &[("PLAIN", ()), ("", ())])?;
    Ok(Box::new(ExtractTopic::new(None, options.required("field")?, options)?))
}

impl ExtractTopic {
    fn new(part: Option<Part>, field: String, options: &mut Options) -> Result<Self, ConfigError> {
        let item = ConfigItem::new(options.key("field"), format!("names `{field}`, which no record has"));
        let skip_key =
            if options.flag("skip.missing.or.null")? { None } else { Some(options.key("skip.missing.or.null")) };
        Ok(Self { part, field, path: Vec::new(), item: item.for_needed_field(), skip_key })
    }

    fn name(&self, draft: &mut Draft<'_>) -> Result<Option<String>, Stop> {
        let Some(part) = self.part else {
            draft.usage.note_match(&self.item);
            return if draft.has_header(&self.field)? {
                draft.route(draft.headers.last(&self.field))
            } else {
                Ok(None)
            };
        };
        let Some(mut editor) = draft.edit(part) else { return Ok(None) };
        let Some(output) = look_up(&mut editor, &self.path, &self.item)? else { return Ok(None) };
        let text = editor.text(&output, &self.field)?;
        draft.route(text)
    }
}

impl Transform for ExtractTopic {
    fn reads(&self) -> Option<Part> {
        self.part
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

    fn apply_to_null(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        self.apply(draft)
    }

    fn apply_to_unknown(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        draft.route_to_example()
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        match (self.name(draft)?, &self.skip_key) {
            (Some(topic), _) => draft.topic = topic,
            (None, None) => {}
            (None, Some(key)) => {
                let what = match self.part {
                    None => format!("cannot be routed: the record has no header `{}`", self.field),
                    Some(_) if self.field.is_empty() => "is null or blank, so it has nothing".to_owned(),
                    Some(_) => format!("has no `{}`", self.field),
                };
                let reason = format!("{what} to name the topic after. To leave the topic as it is, set {key}=true");
                return Err(Stop::Reject(self.part.unwrap_or(Part::Value), reason));
            }
        }
        Ok(())
    }
}
