//! Runs the converters on a record's key and value, so that the rest of a plan sees only Avro and plain JSON.

use reschema_schema_model::limits::Limits;

use crate::converter::{ConverterReader, Decoded, DecodedType};
use crate::draft::PartSource;
use crate::format::layout::Layout;
use crate::{Error, Input, Part, Record};

pub(super) struct Readers {
    readers: [Option<Box<dyn ConverterReader>>; 2],
    datums: [Vec<u8>; 2],
}

/// What the converter found in each part. `None` for a part that is null or has no converter.
pub(super) type DecodedParts = [Option<Decoded>; 2];

impl Readers {
    /// `None` if no part has a converter.
    pub fn new(inputs: &[Input; 2], limits: &Limits) -> Option<Self> {
        let readers = inputs.each_ref().map(|input| match input {
            Input::Converter(converter) => Some(converter.reader(limits)),
            _ => None,
        });
        readers.iter().any(Option::is_some).then(|| Self { readers, datums: Default::default() })
    }

    pub fn read<'a>(&'a mut self, record: Record<'a>) -> Result<(Record<'a>, DecodedParts), Error> {
        let mut decoded = [None, None];
        for part in Part::BOTH {
            if let (Some(reader), Some(bytes)) = (&mut self.readers[part], record.part(part)) {
                self.datums[part].clear();
                let content = reader.read(bytes, &mut self.datums[part]);
                decoded[part] = Some(content.map_err(|reason| Error::Record { part, reason })?);
            }
        }
        let [key, value] = Part::BOTH.map(|part| match &decoded[part] {
            None => record.part(part),
            Some(Decoded::Typed(_)) => Some(self.datums[part].as_slice()),
            Some(Decoded::Json { place, .. }) => record.part(part).map(|bytes| &bytes[place.clone()]),
            Some(Decoded::Null { .. }) => None,
        });
        Ok((record.with_parts(key, value), decoded))
    }
}

impl Decoded {
    /// Appends the bytes that tell this content from content that needs another variant. The caller appends the shape
    /// of a JSON document.
    pub(super) fn append_signature(&self, signature: &mut Vec<u8>) {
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

impl DecodedType {
    pub(super) fn source(&self) -> PartSource {
        let mut layout = Layout::avro(self.schema.clone());
        layout.read_as = self.format;
        layout.is_optional = self.is_optional;
        PartSource::Structured(layout)
    }
}
