//! Finds a record's schema as a consumer with Confluent's Java deserializer does. It makes its own calls and has
//! its own cache, so that it repeats no mistake of `run`.

mod decoder;

use std::rc::Rc;

use foldhash::HashMap;
use reschema_transform::internal::is_plain_bytes;
use reschema_transform::{Input, Part};
use reschema_wire::internal::{Catalog, FoundSchema, Messages, StoredSchema, fixed_subject, read_indexes};
use reschema_wire::{Frame, LocalSchema, Registry, RewriterOptions, SchemaId, SchemaText};

use self::decoder::AvroDecoder;
use crate::{Error, Side};

/// A consumer's view of one registry.
pub(crate) struct Deserializer<'a> {
    pub registry: Registry,
    /// Used only to parse schemas and to name subjects.
    catalog: Catalog,
    options: &'a RewriterOptions,
    side: Side,
    /// The results of lookups, by id and by the subject that the id was asked for under.
    cache: HashMap<(SchemaId, String), Option<Rc<WriterSchema>>>,
}

/// The schema that a consumer gets for an id.
pub(crate) struct WriterSchema {
    pub stored: StoredSchema,
    /// The subject that it was found under, as far as that is known.
    pub subject: String,
    pub body: BodyFormat,
}

/// How the bytes after the schema id are encoded.
pub(crate) enum BodyFormat {
    Avro(AvroDecoder),
    /// The schema is Avro's `bytes`, which Confluent's serializer writes without a length.
    PlainBytes,
    /// The indexes that name a message in the schema, followed by the message.
    Protobuf(Messages),
    /// JSON under a JSON Schema, or ciphertext.
    Opaque,
    /// The schema cannot be parsed, for this reason.
    Unreadable(String),
}

/// A key or value as a consumer gets it.
#[derive(PartialEq)]
pub(crate) struct Payload<'a> {
    /// The full name of the message, if the schema is Protobuf.
    pub message: Option<&'a str>,
    pub bytes: &'a [u8],
}

impl<'a> Deserializer<'a> {
    pub fn new(registry: Registry, options: &'a RewriterOptions, side: Side) -> Self {
        Self { catalog: Catalog::new(registry.clone()), registry, options, side, cache: HashMap::default() }
    }

    /// Finds the schema with this id. Where the subject is named after the schema, Java's deserializer asks without a
    /// subject first and then with it, and so does this.
    pub fn schema(&mut self, topic: &str, part: Part, id: SchemaId) -> Result<Option<Rc<WriterSchema>>, Error> {
        if let Some(subject) = fixed_subject(&self.catalog, self.options, topic, part)? {
            return self.look_up(id, subject);
        }
        let Some(first) = self.look_up(id, String::new())? else { return Ok(None) };
        let schema = first.stored.parsed.as_ref().ok();
        match schema.and_then(|schema| self.options.strategies[part].subject(topic, part, schema)) {
            Some(subject) if self.registry.context().is_empty() => self.look_up(id, subject),
            _ => Ok(Some(first)),
        }
    }

    fn look_up(&mut self, id: SchemaId, subject: String) -> Result<Option<Rc<WriterSchema>>, Error> {
        let key = (id, subject);
        if let Some(writer) = self.cache.get(&key) {
            return Ok(writer.clone());
        }
        let mut writer = None;
        if let Some(FoundSchema { schema, subject, .. }) = self.fetch(id, &key.1)? {
            let stored = self.catalog.read(schema)?;
            let subject = subject.unwrap_or(key.1.clone());
            writer = Some(Rc::new(WriterSchema { body: BodyFormat::of(&stored), stored, subject }));
        }
        self.cache.insert(key, writer.clone());
        Ok(writer)
    }

    /// On the source's side, this also finds what only the job can read: the files of `missing.schemas`, and any id of
    /// a named context.
    fn fetch(&self, id: SchemaId, subject: &str) -> Result<Option<FoundSchema>, Error> {
        if self.side == Side::Target {
            return Ok(self.registry.find_schema(id, subject)?);
        }
        let files = || self.options.local_schemas.iter().filter(|file| SchemaId::Id(file.id) == id);
        let read = |file: &LocalSchema| FoundSchema { schema: SchemaText::new(&file.text), guid: None, subject: None };
        if let Some(file) = files().find(|file| file.subject == subject) {
            return Ok(Some(read(file)));
        }
        let mut found = self.registry.find_schema(id, subject)?;
        if found.is_none() && !self.registry.context().is_empty() {
            found = self.registry.find_schema(id, "")?;
        }
        Ok(found.or_else(|| files().next().map(read)))
    }
}

impl BodyFormat {
    fn of(stored: &StoredSchema) -> Self {
        if let Some(lost) = stored.imports.iter().find(|import| import.text.is_none()) {
            return Self::Unreadable(format!("the schema refers to {}, which the registry lacks", lost.name));
        }
        match (stored.input(), stored.messages()) {
            (Ok(Input::Avro(schema)), _) if is_plain_bytes(&schema) => Self::PlainBytes,
            (Ok(Input::Avro(schema)), _) => AvroDecoder::new(schema.graph()).map_or_else(Self::Unreadable, Self::Avro),
            (Ok(_), Some(messages)) => Self::Protobuf(messages),
            (Ok(_), None) => Self::Opaque,
            (Err(finding), _) => Self::Unreadable(finding.message().to_owned()),
        }
    }
}

impl WriterSchema {
    /// Strips Protobuf's message indexes, or checks that Avro data decodes to its last byte.
    pub fn decode<'a>(&'a self, frame: &Frame<'a>) -> Result<Payload<'a>, String> {
        let whole = Payload { message: None, bytes: frame.body };
        match &self.body {
            BodyFormat::Avro(decoder) => decoder.check(frame.body).map(|()| whole),
            BodyFormat::PlainBytes | BodyFormat::Opaque => Ok(whole),
            BodyFormat::Protobuf(messages) => {
                let (indexes, rest) = read_indexes(if frame.in_header { frame.tail } else { frame.body })
                    .ok_or("its Protobuf message indexes are missing or damaged")?;
                let message = messages.name_at(&indexes).ok_or("it names a message that its Protobuf schema lacks")?;
                Ok(Payload { message: Some(message), bytes: if frame.in_header { frame.body } else { rest } })
            }
            BodyFormat::Unreadable(why) => Err(why.clone()),
        }
    }
}
