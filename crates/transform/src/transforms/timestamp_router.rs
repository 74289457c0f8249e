//! `TimestampRouter`: names the topic after the record's timestamp.

use std::sync::Arc;

use super::{Built, Transform};
use crate::config::Options;
use crate::convert::{Conversion, ConversionAction, DateFormat, Decoder, TimeChange, TimeTarget, TimeText};
use crate::draft::expr::Expr;
use crate::draft::headers::Text;
use crate::draft::{Draft, Question, Stop};
use crate::record::Meta;
use crate::{Format, Part};

pub(super) const TEMPLATE: &str = "${topic}-${timestamp}";

struct TimestampRouter {
    template: String,
    conversion: Arc<Conversion>,
    /// The timestamp to show in the topic's name when there is no record, as in `plan`.
    example: String,
}

pub(super) fn build(options: &mut Options) -> Built {
    let format = DateFormat::new(&options.text("timestamp.format").unwrap_or("yyyyMMdd".into()))
        .map_err(|why| options.error("timestamp.format", why))?;
    let example = format.at(0).to_string();
    let action = ConversionAction::Time(TimeChange::printing(format, TimeText::Iso));
    let conversion = Conversion {
        subject: Conversion::subject("timestamp"),
        decoder: Decoder::Whole,
        action,
        result: TimeTarget::Text.ty().kind,
        formats: [Format::Avro; 2],
    };

    let template = options.text("topic.format").unwrap_or(TEMPLATE.into());
    Ok(Box::new(TimestampRouter { template, conversion: Arc::new(conversion), example }))
}

impl Transform for TimestampRouter {
    fn reads(&self) -> Option<Part> {
        None
    }

    fn routes_by_data(&self) -> bool {
        true
    }

    fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Stop> {
        if !draft.has(Meta::Timestamp)? {
            let reason = "cannot be routed by TimestampRouter: the record has no timestamp";
            return Err(Stop::Reject(Part::Value, reason.into()));
        }
        let millis = Expr::Meta(draft.current(Meta::Timestamp), Format::Avro);
        let text = Text { origin: Part::Value, expr: Expr::Convert(self.conversion.clone(), Box::new(millis)) };
        let stamp = draft.answers.text(Question::Route(text, self.example.clone()))?.unwrap_or_default();
        draft.topic = fill(&self.template, &draft.topic, &stamp);
        Ok(())
    }
}

pub(super) fn fill(template: &str, topic: &str, stamp: &str) -> String {
    template.replace("${topic}", topic).replace("${timestamp}", stamp)
}
