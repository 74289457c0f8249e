//! Whether a record of the target is the expected one, and if not, where it differs.

use reschema_schema_model::Schema;
use reschema_schema_model::graph::{Graph, Json};
use reschema_transform::{Chain, Input, Part, Record};
use reschema_wire::{Frame, SchemaId};

use super::content::Content;
use super::deserializer::{Deserializer, Side};
use super::expect::Copy;
use crate::{Error, Job, readable};

const LONGEST_SHOWN: usize = 80;

/// The field, if it is about one, and what is wrong.
pub(super) type Fault = (Option<String>, String);

/// It knows the target's registry only.
pub(super) struct Judge<'a> {
    target: Option<Deserializer<'a>>,
    /// Tells whether a datum fits its schema.
    identity: Chain,
}

impl<'a> Judge<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self {
            target: job.registries().ok().map(|[_, target]| Deserializer::new(target, &job.options, Side::Target)),
            identity: job.chain.without_steps(),
        }
    }

    pub fn compare(&mut self, expected: &Copy, found: &Content) -> Result<Option<Fault>, Error> {
        if expected.content == *found {
            Ok(expected.fault.as_deref().cloned())
        } else {
            self.explain(expected, found).map(Some)
        }
    }

    fn explain(&mut self, expected: &Copy, found: &Content) -> Result<Fault, Error> {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for part in Part::BOTH {
            let (our_id, our_value) = self.show(expected, &expected.content, part)?;
            let (their_id, their_value) = self.show(expected, found, part)?;
            if our_id == Some(SchemaId::Id(-1)) {
                return Ok((Some(part.to_string()), "the target registry lacks the schema that it should have".into()));
            }
            for (members, id, value) in [(&mut ours, our_id, our_value), (&mut theirs, their_id, their_value)] {
                members.extend([
                    (part.to_string(), value),
                    (format!("{part}'s schema id"), id.map_or(Json::Null, |it| Json::Number(it.to_string()))),
                ]);
            }
        }
        for (members, content) in [(&mut ours, &expected.content), (&mut theirs, found)] {
            let headers = content
                .headers()
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value.map_or(Json::Null, readable::opaque)));
            members.push(("headers".into(), Json::Object(headers.collect())));
            members.push(("timestamp".into(), content.timestamp.map_or(Json::Null, |it| Json::Number(it.to_string()))));
        }
        let fault = first_difference("", &Json::Object(ours), &Json::Object(theirs));
        Ok(fault.unwrap_or((None, "its values are the same, but not its bytes".into())))
    }

    fn show(&mut self, expected: &Copy, content: &Content, part: Part) -> Result<(Option<SchemaId>, Json), Error> {
        let Some(bytes) = content.part(part) else { return Ok((None, Json::Null)) };
        let Some(frame) = Frame::read(part, bytes, &content.headers()).ok().filter(|_| expected.is_framed[part]) else {
            return Ok((
                None,
                str::from_utf8(bytes).ok().and_then(Json::parse).unwrap_or_else(|| readable::opaque(bytes)),
            ));
        };
        let fits = |schema: &Schema| {
            self.identity
                .plan("", Input::Bytes, Input::Avro(schema.clone()))
                .apply(Record::new(None, Some(frame.body)))
                .is_ok()
        };
        let schema = self.target.as_mut().map_or(Ok(None), |it| it.schema(&expected.place.0, part, frame.id))?;
        let schema = schema.and_then(|it| it.stored.parsed.clone().ok()).filter(fits);
        Ok((Some(frame.id), schema.map_or_else(|| readable::opaque(frame.body), |it| readable::avro(&it, frame.body))))
    }
}

fn first_difference(path: &str, expected: &Json, found: &Json) -> Option<Fault> {
    match (expected, found) {
        _ if expected == found => None,
        (Json::Object(a), Json::Object(b)) if a.iter().map(|it| &it.0).eq(b.iter().map(|it| &it.0)) => {
            a.iter().zip(b).find_map(|((name, a), (_, b))| first_difference(&Graph::path(path, name), a, b))
        }
        (Json::Array(a), Json::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).enumerate().find_map(|(index, (a, b))| first_difference(&format!("{path}[{index}]"), a, b))
        }
        _ => Some((Some(path.to_owned()), format!("expected {}, found {}", shortened(expected), shortened(found)))),
    }
}

fn shortened(value: &Json) -> String {
    let text = value.to_string();
    text.char_indices().nth(LONGEST_SHOWN).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}
