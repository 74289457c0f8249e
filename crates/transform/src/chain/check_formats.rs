//! Checks a chain against the formats of keys and values, before any schema is known.

use super::Chain;
use super::step::Step;
use crate::config::ConfigError;
use crate::transforms::FormatMismatch;
use crate::{Format, Part};

impl Chain {
    /// Refuses a chain that cannot work on keys and values of these formats, before any schema is
    /// known. `None` stands for a part that is always null.
    pub fn check_formats(&self, key: Option<Format>, value: Option<Format>) -> Result<(), ConfigError> {
        let mut formats = [key, value];
        for step @ Step { alias, transform, .. } in self.steps.iter() {
            if let Some(predicate) = step.field_predicate()
                && formats[predicate.part] == Some(Format::Bytes)
            {
                return Err(ConfigError::new(predicate.key(), needs_format("predicate", predicate.part)));
            }
            let Some(part) = transform.reads() else { continue };
            let error =
                |FormatMismatch { option, reason }| ConfigError::new(format!("transforms.{alias}.{option}"), reason);
            match formats[part] {
                Some(Format::Bytes) => {
                    return Err(error(FormatMismatch { option: "type", reason: needs_format("transform", part) }));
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
        Part::BOTH.into_iter().try_for_each(|part| self.check_output_format(part, formats[part]))
    }

    /// `result` is the part's format after the last step.
    fn check_output_format(&self, part: Part, result: Option<Format>) -> Result<(), ConfigError> {
        let format_key = format!("target.{part}.format");
        match (result, self.asked_format(part), self.output_formats[part]) {
            (Some(Format::Bytes), _, Some(format)) if !format.takes_plain_bytes() => {
                let reason = format!(
                    "the {part} is read as plain bytes, which cannot be converted; {part}.format must say what the \
                     {part} holds, such as avro or json"
                );
                Err(ConfigError::new(format_key, reason))
            }
            (Some(Format::Json), Some(Format::Avro), output) => {
                let key = if output.is_some() { format_key } else { format!("{part}.converter") };
                let reason = format!(
                    "JSON has no schema, so the {part} cannot be written as Avro; add a Conform{} transform, or set \
                     target.{part}.format=json",
                    part.suffix()
                );
                Err(ConfigError::new(key, reason))
            }
            _ => Ok(()),
        }
    }
}

/// `reader` is "transform" or "predicate".
fn needs_format(reader: &str, part: Part) -> String {
    format!(
        "this {reader} looks inside the {part}, so {part}.format must say what the {part} holds, such as avro or json"
    )
}
