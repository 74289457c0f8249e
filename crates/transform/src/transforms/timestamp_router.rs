//! `TimestampRouter`: names the topic after the record's timestamp.

use std::sync::Arc;

use super::{Built, Transform};
use crate::config::Options;
use crate::convert::{Action, Conversion, DateFormat, Decoder, MILLI, TimeChange, TimeTarget};
use crate::draft::expr::Expr;
use crate::draft::headers::Text;
use crate::draft::{Draft, Question, Stop};
use crate::record::Meta;
use crate::{Format, Part};

struct TimestampRouter {
    template: String,
    stamp: Question,
}

pub(super) fn build(options: &mut Options) -> Built {
    let format = DateFormat::new(&options.text("timestamp.format").unwrap_or("yyyyMMdd".into()))
        .map_err(|why| options.error("timestamp.format", why))?;
    let example = format.at(0).to_string();
    let action =
        Action::Time(TimeChange { target: TimeTarget::Text, unix_unit: MILLI, format: Some(format), reads_iso: false });
    let conversion = Conversion {
        subject: Conversion::subject("timestamp"),
        decoder: Decoder::Whole,
        action,
        result: TimeTarget::Text.ty().kind,
        formats: [Format::Avro; 2],
    };
    let expr = Expr::Convert(Arc::new(conversion), Box::new(Expr::Meta(Meta::Timestamp, Format::Avro)));
    let template = options.text("topic.format").unwrap_or("${topic}-${timestamp}".into());
    Ok(Box::new(TimestampRouter { template, stamp: Question::Route(Text { origin: Part::Value, expr }, example) }))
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
            return Err(Stop::Reject(Part::Value, "comes with no timestamp for TimestampRouter".into()));
        }
        let stamp = draft.answers.text(self.stamp.clone())?.unwrap_or_default();
        draft.topic = self.template.replace("${topic}", &draft.topic).replace("${timestamp}", &stamp);
        Ok(())
    }
}
