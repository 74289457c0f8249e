//! Has converters read the parts of a record, so that the rest of a plan sees only Avro and plain JSON.

use reschema_schema_model::limits::Limits;

use crate::converter::{Content, ContentType, Reader};
use crate::draft::Source;
use crate::format::layout::Layout;
use crate::{Error, Input, Part, Record};

pub(super) struct Readers {
    readers: [Option<Box<dyn Reader>>; 2],
    datums: [Vec<u8>; 2],
}

/// For each part that is not null and has a converter, what it holds.
pub(super) type Contents = [Option<Content>; 2];

impl Readers {
    /// `None` if no part has a converter.
    pub fn new(inputs: &[Input; 2], limits: &Limits) -> Option<Self> {
        let readers = inputs.each_ref().map(|input| match input {
            Input::Converter(converter) => Some(converter.reader(limits)),
            _ => None,
        });
        readers.iter().any(Option::is_some).then(|| Self { readers, datums: Default::default() })
    }

    pub fn read<'a>(&'a mut self, record: Record<'a>) -> Result<(Record<'a>, Contents), Error> {
        let mut contents = [None, None];
        for part in Part::BOTH {
            if let (Some(reader), Some(bytes)) = (&mut self.readers[part], record.part(part)) {
                self.datums[part].clear();
                let content = reader.read(bytes, &mut self.datums[part]);
                contents[part] = Some(content.map_err(|reason| Error::Record { part, reason })?);
            }
        }
        let [key, value] = Part::BOTH.map(|part| match &contents[part] {
            None => record.part(part),
            Some(Content::Typed(_)) => Some(self.datums[part].as_slice()),
            Some(Content::Json { place, .. }) => record.part(part).map(|bytes| &bytes[place.clone()]),
            Some(Content::Null { .. }) => None,
        });
        Ok((record.with_parts(key, value), contents))
    }
}

impl Content {
    /// Appends what tells it from content that needs another variant. The shape of JSON is not in it.
    pub(super) fn sign(&self, signature: &mut Vec<u8>) {
        match self {
            Self::Typed(ty) => {
                signature.push(b't');
                signature.extend(ty.id.to_le_bytes());
            }
            Self::Json { format: crate::Format::Json, .. } => signature.push(b'j'),
            Self::Json { .. } => signature.push(b'w'),
            Self::Null { has_schema } => signature.push(if *has_schema { b'e' } else { b'n' }),
        }
    }
}

impl ContentType {
    pub(super) fn source(&self) -> Source {
        let mut layout = Layout::avro(self.schema.clone());
        (layout.read_as, layout.is_optional) = (self.format, self.is_optional);
        Source::Structured(layout)
    }
}
