//! Turns keys and values into readable JSON, however broken they are.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Once;

use reschema_schema_model::Schema;
use reschema_schema_model::graph::Json;
use reschema_transform::internal::{is_plain_bytes, readable};
use reschema_transform::{Chain, Converter, Format, Header, Input, Part, Plan, Record};
use reschema_wire::internal::{Datum, MAX_UNKNOWN_IDS};
use reschema_wire::{Encoding, Frame, SchemaId};

use crate::deserializer::Deserializer;
use crate::{Error, Job, Side};

/// A key or a value in readable form.
pub struct Shown {
    pub content: Json,
    /// How its bytes were read: `avro`, `json`, `text`, `number` or `hex`. `None` if it is null.
    pub read_as: Option<&'static str>,
    pub schema_id: Option<SchemaId>,
    /// Why the key or value could not be read with the schema that it names.
    pub error: Option<String>,
}

/// Reads one side's records, with that side's registry.
pub(super) struct Viewer<'a> {
    deserializer: Option<Deserializer<'a>>,
    formats: [Format; 2],
    /// Whether keys, and values, are known to be Avro. If so, an unknown schema id is an error. Otherwise the bytes may
    /// only happen to begin like a schema id.
    is_declared_avro: [bool; 2],
    unknown_ids: usize,
    /// A chain without transforms. Its plans tell whether Avro data fits its schema, within the job's limits.
    identity: Chain,
    plans: HashMap<(String, Part, SchemaId), Plan>,
}

impl Shown {
    pub(super) const NULL: Self = Self { content: Json::Null, read_as: None, schema_id: None, error: None };

    pub(super) fn of_datum(datum: &Datum, format: Option<Format>) -> Self {
        match &datum.schema {
            Some(schema) => Self::avro(schema, &datum.bytes),
            None => Self::unframed(format.unwrap_or(Format::Bytes), &datum.bytes),
        }
    }

    fn avro(schema: &Schema, datum: &[u8]) -> Self {
        Self { content: readable::avro(schema, datum), read_as: Some("avro"), ..Self::NULL }
    }

    fn unframed(format: Format, bytes: &[u8]) -> Self {
        let is_json = match format {
            Format::Json | Format::Converter(Converter::Json(..)) => true,
            // Avro is the default, so the topic may hold JSON whose format the user has not named.
            Format::Avro => matches!(bytes.first(), Some(b'{' | b'[')),
            _ => false,
        };
        // reschema's own parser is lenient, and would show a broken document as if it were valid.
        if is_json && serde_json::from_slice::<serde_json::Value>(bytes).is_ok() {
            return Self { content: readable::unframed(Format::Json, bytes), read_as: Some("json"), ..Self::NULL };
        }
        let content = readable::unframed(if is_json { Format::Bytes } else { format }, bytes);
        let read_as = match content.as_str() {
            Some(text) if text.as_bytes() == bytes => "text",
            Some(text) if text.starts_with("0x") => "hex",
            _ => "number",
        };
        Self { content, read_as: Some(read_as), ..Self::NULL }
    }
}

impl<'a> Viewer<'a> {
    pub fn new(job: &'a Job, side: Side) -> Self {
        let encodings = job.options.encodings;
        let deserializer = job.registry(side).map(|registry| Deserializer::new(registry, &job.options, side));
        let format = |part: Part| match side {
            Side::Source => encodings[part].format(),
            Side::Target if job.chain.may_make_avro(part) => Format::Avro,
            Side::Target => job.chain.asked_format(part).unwrap_or(encodings[part].format()),
        };
        Self {
            deserializer,
            formats: Part::BOTH.map(format),
            is_declared_avro: encodings.map(|encoding| encoding == Encoding::Avro),
            unknown_ids: 0,
            identity: job.chain.without_steps(),
            plans: HashMap::new(),
        }
    }

    /// `topic` is the topic whose subjects hold the schemas.
    pub fn show(
        &mut self,
        topic: &str,
        part: Part,
        bytes: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> Result<Shown, Error> {
        let Some(bytes) = bytes else { return Ok(Shown::NULL) };
        let format = self.formats[part];
        if format != Format::Avro {
            return Ok(Shown::unframed(format, bytes));
        }
        let Ok(Frame { id, body, .. }) = Frame::read(part, bytes, headers) else {
            return Ok(Shown::unframed(format, bytes));
        };
        let unreadable = |why| Shown { schema_id: Some(id), error: Some(why), ..Shown::unframed(format, bytes) };
        let Some(deserializer) = &mut self.deserializer else {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!(
                    "records with a schema id are not decoded, as no schema registry was given; pass --registry"
                )
            });
            return Ok(unreadable("no schema registry was given".to_owned()));
        };
        let may_be_framed = self.is_declared_avro[part] || self.unknown_ids < MAX_UNKNOWN_IDS;
        let found = if may_be_framed { deserializer.schema(topic, part, id)? } else { None };
        let schema = match found.map(|writer| writer.stored.input()) {
            None if self.is_declared_avro[part] => {
                return Ok(unreadable(format!("the registry has no schema with id {id}")));
            }
            None => {
                self.unknown_ids += 1;
                return Ok(Shown::unframed(format, bytes));
            }
            Some(Err(finding)) => return Ok(unreadable(finding.message().to_owned())),
            Some(Ok(Input::Avro(schema))) if !is_plain_bytes(&schema) => schema,
            // Protobuf, JSON under a JSON Schema, ciphertext, or bytes.
            Some(Ok(_)) => return Ok(Shown { schema_id: Some(id), ..Shown::unframed(format, body) }),
        };
        let plan = match self.plans.entry((topic.to_owned(), part, id)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(self.identity.plan(topic, Input::Bytes, Input::Avro(schema.clone()))),
        };
        Ok(match plan.apply(Record::new(None, Some(body))) {
            Ok(_) => Shown { schema_id: Some(id), ..Shown::avro(&schema, body) },
            Err(reschema_transform::Error::Record { reason, .. }) => unreadable(reason),
            Err(error) => unreadable(error.to_string()),
        })
    }
}
