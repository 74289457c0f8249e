//! Finds a record's schema as a consumer with Confluent's Java deserializer does. It makes its own calls and has
//! its own cache, so that it repeats no mistake of `run`.

mod decoder;

use std::rc::Rc;

use foldhash::HashMap;
use reschema_transform::internal::is_plain_bytes;
use reschema_transform::{Input, Part};
use reschema_wire::internal::{Catalog, Found, Messages, Stored, fixed_subject, read_indexes};
use reschema_wire::{Frame, LocalSchema, Registry, RewriterOptions, SchemaId, SchemaText};

use self::decoder::Decoder;
use crate::Error;

/// A consumer's view of one registry.
pub(crate) struct Deserializer<'a> {
    pub registry: Registry,
    /// Only for parsing, and for the names of subjects.
    catalog: Catalog,
    options: &'a RewriterOptions,
    side: Side,
    /// By id, and by the subject that it was asked for under.
    answers: HashMap<(SchemaId, String), Option<Rc<WriterSchema>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    /// What the job can read counts too: the files of `missing.schemas`, and any id of a named context.
    Source,
    Target,
}

/// The schema that a consumer gets for an id.
pub(crate) struct WriterSchema {
    pub stored: Stored,
    /// The subject that it was found under, as far as that is known.
    pub subject: String,
    pub body: Body,
}

/// What a record's body is under a schema.
pub(crate) enum Body {
    Avro(Decoder),
    /// Avro's `bytes`, which travel without their length.
    PlainBytes,
    /// The indexes of a message, and the message.
    Protobuf(Messages),
    /// JSON under a JSON Schema, or ciphertext.
    Opaque,
    /// The schema cannot be parsed, for this reason.
    Unreadable(String),
}

/// A key or value as a consumer gets it.
#[derive(PartialEq)]
pub(crate) struct Datum<'a> {
    /// The full name of a Protobuf message.
    pub message: Option<&'a str>,
    pub bytes: &'a [u8],
}

impl<'a> Deserializer<'a> {
    pub fn new(registry: Registry, options: &'a RewriterOptions, side: Side) -> Self {
        Self { catalog: Catalog::new(registry.clone()), registry, options, side, answers: HashMap::default() }
    }

    /// Where the subject is named after the schema, Java asks without one first, and then with it.
    pub fn schema(&mut self, topic: &str, part: Part, id: SchemaId) -> Result<Option<Rc<WriterSchema>>, Error> {
        if let Some(subject) = fixed_subject(&self.catalog, self.options, topic, part)? {
            return self.ask(id, subject);
        }
        let Some(first) = self.ask(id, String::new())? else { return Ok(None) };
        let schema = first.stored.parsed.as_ref().ok();
        match schema.and_then(|it| self.options.strategies[part].subject(topic, part, it)) {
            Some(subject) if self.registry.context().is_empty() => self.ask(id, subject),
            _ => Ok(Some(first)),
        }
    }

    fn ask(&mut self, id: SchemaId, subject: String) -> Result<Option<Rc<WriterSchema>>, Error> {
        let question = (id, subject);
        if let Some(answer) = self.answers.get(&question) {
            return Ok(answer.clone());
        }
        let mut answer = None;
        if let Some(Found { schema, subject, .. }) = self.fetch(id, &question.1)? {
            let stored = self.catalog.read(schema)?;
            let subject = subject.unwrap_or(question.1.clone());
            answer = Some(Rc::new(WriterSchema { body: Body::of(&stored), stored, subject }));
        }
        self.answers.insert(question, answer.clone());
        Ok(answer)
    }

    fn fetch(&self, id: SchemaId, subject: &str) -> Result<Option<Found>, Error> {
        if self.side == Side::Target {
            return Ok(self.registry.find_schema(id, subject)?);
        }
        let files = || self.options.local_schemas.iter().filter(|file| SchemaId::Id(file.id) == id);
        let read = |file: &LocalSchema| Found { schema: SchemaText::new(&file.text), guid: None, subject: None };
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

impl Body {
    fn of(stored: &Stored) -> Self {
        if let Some(lost) = stored.imports.iter().find(|import| import.text.is_none()) {
            return Self::Unreadable(format!("the schema refers to {}, which the registry lacks", lost.name));
        }
        match (stored.input(), stored.messages()) {
            (Ok(Input::Avro(schema)), _) if is_plain_bytes(&schema) => Self::PlainBytes,
            (Ok(Input::Avro(schema)), _) => Decoder::new(schema.graph()).map_or_else(Self::Unreadable, Self::Avro),
            (Ok(_), Some(messages)) => Self::Protobuf(messages),
            (Ok(_), None) => Self::Opaque,
            (Err(finding), _) => Self::Unreadable(finding.message().to_owned()),
        }
    }
}

impl WriterSchema {
    /// Takes what is left of the framing off, and decodes an Avro datum to its last byte.
    pub fn decode<'a>(&'a self, frame: &Frame<'a>) -> Result<Datum<'a>, String> {
        let whole = Datum { message: None, bytes: frame.body };
        match &self.body {
            Body::Avro(decoder) => decoder.check(frame.body).map(|()| whole),
            Body::PlainBytes | Body::Opaque => Ok(whole),
            Body::Protobuf(messages) => {
                let (indexes, rest) = read_indexes(if frame.in_header { frame.tail } else { frame.body })
                    .ok_or("it does not name a Protobuf message")?;
                let message = messages.name_at(&indexes).ok_or("it names a message that its Protobuf schema lacks")?;
                Ok(Datum { message: Some(message), bytes: if frame.in_header { frame.body } else { rest } })
            }
            Body::Unreadable(why) => Err(why.clone()),
        }
    }
}
