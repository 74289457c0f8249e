//! A rewritten record, and the memory that it is written into.

use std::sync::Arc;

use reschema_schema_model::Schema;
use reschema_transform::internal::read_long;
use reschema_transform::{Header, Outcome, Part, Rewritten};

use super::error::CodecError;
use super::route::{Framing, OutputRoute};
use crate::frame::{header_name, id_header, write_with_length};
use crate::protobuf::IndexMap;
use crate::{Frame, SchemaId};

/// Stands in for an id that the target has not assigned yet. No registry assigns this id to a schema.
const PLACEHOLDER_ID: i32 = -1;

/// Holds one rewritten record, and reuses its memory for the next.
#[derive(Default)]
pub struct OutputBuffer {
    /// `None` if it holds no record.
    route: Option<Arc<OutputRoute>>,
    parts: [PartBuffer; 2],
    dropped_headers: ReusedList<String>,
    added_headers: ReusedList<AddedHeader>,
    timestamp: Option<i64>,
}

#[derive(Default)]
struct PartBuffer {
    payload: Vec<u8>,
    /// The length of the id at the start of the payload.
    prefix_length: usize,
    is_null: bool,
    /// The new id header; empty if the id is a prefix.
    header: Vec<u8>,
    header_id_length: usize,
    replaces_header: bool,
}

#[derive(Default)]
struct AddedHeader {
    name: String,
    value: Vec<u8>,
    is_null: bool,
}

/// A list whose items keep their allocations when it gets shorter.
#[derive(Default)]
struct ReusedList<T> {
    items: Vec<T>,
    length: usize,
}

/// A key or value without its framing.
#[derive(Clone, Debug)]
pub struct Datum {
    /// The bytes as the schema encodes them, so a value of plain `bytes` begins with its length.
    pub bytes: Vec<u8>,
    /// The schema, if the key or value is Avro.
    pub schema: Option<Schema>,
}

/// A rewritten record.
pub struct Output<'a> {
    route: &'a OutputRoute,
    buffer: &'a OutputBuffer,
    /// The headers of the input record.
    headers: &'a [Header<'a>],
}

impl<'a> Output<'a> {
    /// The target topic.
    pub fn topic(&self) -> &'a str {
        &self.route.topic
    }

    /// The key, framed if it is Avro.
    pub fn key(&self) -> Option<&'a [u8]> {
        self.part(Part::Key)
    }

    /// The value, framed if it is Avro.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.part(Part::Value)
    }

    /// The timestamp, which is the input's unless a transform has set another.
    pub fn timestamp(&self) -> Option<i64> {
        self.buffer.timestamp
    }

    /// Whether [`headers`](Self::headers) are just those of the input.
    pub fn keeps_headers(&self) -> bool {
        let OutputBuffer { parts, dropped_headers, added_headers, .. } = self.buffer;
        dropped_headers.length == 0 && added_headers.length == 0 && !parts.iter().any(|part| part.replaces_header)
    }

    /// The headers after the chain, with those that name a schema brought up to date.
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let OutputBuffer { parts, dropped_headers, added_headers, .. } = self.buffer;
        let replaced = move || Part::BOTH.into_iter().filter(|part| parts[*part].replaces_header);
        let is_kept = move |(name, _): &Header<'a>| dropped_headers.as_slice().iter().all(|dropped| dropped != name);
        let is_stale = move |name: &str| replaced().any(|part| name == header_name(part));
        let kept = self.headers.iter().copied().filter(is_kept);
        let added = added_headers.as_slice().iter().map(AddedHeader::as_header);
        let ids = replaced().map(|part| (header_name(part), parts[part].header.as_slice()));
        let ids = ids.filter(|(_, id)| !id.is_empty()).map(|(name, id)| (name, Some(id)));
        kept.chain(added).filter(move |(name, _)| !is_stale(name)).chain(ids)
    }

    /// What the chain has made of the record's schemas.
    #[doc(hidden)]
    pub fn outcome(&self) -> &'a Outcome {
        &self.route.outcome
    }

    /// Whether the key or value names a schema of the target registry.
    #[doc(hidden)]
    pub fn is_framed(&self, part: Part) -> bool {
        self.route.framings[part].is_some()
    }

    /// False if the key or value needs a schema id and the target has none for its schema. It then holds a placeholder.
    #[doc(hidden)]
    pub fn is_registered(&self, part: Part) -> bool {
        self.route.framings[part].as_ref().is_none_or(|framing| framing.target.ids.is_some())
    }

    /// A number that identifies the record's source topic, schemas and outcome. A codec never reuses one.
    #[doc(hidden)]
    pub fn route_id(&self) -> u64 {
        self.route.id
    }

    /// The key or value without its framing; `None` if it is null.
    #[doc(hidden)]
    pub fn datum(&self, part: Part) -> Option<Datum> {
        let body = &self.part(part)?[self.buffer.parts[part].prefix_length..];
        let mut bytes = Vec::new();
        if self.route.framings[part].as_ref().is_some_and(|framing| framing.is_plain_bytes) {
            write_with_length(body, &mut bytes);
        } else {
            bytes.extend_from_slice(body);
        }
        Some(Datum { bytes, schema: self.outcome().schema(part).cloned() })
    }

    fn part(&self, part: Part) -> Option<&'a [u8]> {
        let buffer = &self.buffer.parts[part];
        (!buffer.is_null).then_some(&buffer.payload)
    }
}

impl OutputBuffer {
    /// The record that it holds, given the headers of the input.
    #[inline]
    pub(crate) fn output<'a>(&'a self, headers: &'a [Header<'a>]) -> Option<Output<'a>> {
        Some(Output { route: self.route.as_deref()?, buffer: self, headers })
    }

    pub(super) fn clear(&mut self) {
        self.route = None;
    }

    /// Stores a rewritten record. `frames` and `headers` are those of the input record.
    #[inline]
    pub(super) fn write(
        &mut self,
        route: &Arc<OutputRoute>,
        rewritten: &Rewritten<'_>,
        frames: &[Option<Frame<'_>>; 2],
        headers: &[Header<'_>],
        to_codec_error: impl Fn(reschema_transform::Error) -> CodecError,
    ) -> Result<(), CodecError> {
        self.timestamp = rewritten.timestamp();
        let dropped = rewritten.dropped_headers();
        let added = rewritten.added_headers();
        for (part, buffer) in Part::BOTH.into_iter().zip(&mut self.parts) {
            let framing = route.framings[part].as_ref();
            buffer.begin(framing, frames);
            buffer.is_null = !rewritten.write(part, &mut buffer.payload).map_err(&to_codec_error)?;
            if let Some(framing) = framing {
                buffer.finish(part, framing)?;
            }
            let is_avro = frames[part].is_some() || framing.is_some();
            // No transform may leave a record without its id header, or with a wrong one.
            let is_edited = dropped.iter().chain(added).any(|name| name == header_name(part));
            let has_new_id = match id_header(part, headers) {
                Some(old) => old != buffer.header,
                // Comparing with an empty slice would be slow: on its dangling pointer, AVX-512's `memcmp` takes 70 ns.
                None => !buffer.header.is_empty(),
            };
            buffer.replaces_header = is_avro && (is_edited || has_new_id);
        }
        for (copy, name) in self.dropped_headers.resize(dropped.len()).iter_mut().zip(dropped) {
            copy.clone_from(name);
        }
        for (index, header) in self.added_headers.resize(added.len()).iter_mut().enumerate() {
            header.name.clone_from(&added[index]);
            header.value.clear();
            header.is_null = !rewritten.write_header(index, &mut header.value).map_err(&to_codec_error)?;
        }
        // Most records take the same route as the previous one, which saves updating the reference count.
        if !self.route.as_ref().is_some_and(|last| Arc::ptr_eq(last, route)) {
            self.route = Some(route.clone());
        }
        Ok(())
    }
}

impl PartBuffer {
    /// Writes the new id in the form of the old, or as a prefix if the input is JSON.
    #[inline]
    fn begin(&mut self, framing: Option<&Framing>, frames: &[Option<Frame<'_>>; 2]) {
        self.payload.clear();
        self.header.clear();
        self.prefix_length = 0;
        let Some(framing) = framing else { return };
        let old = frames[framing.origin].as_ref();
        let id = match (framing.target.ids, old.map(|old| old.id)) {
            (Some(ids), Some(SchemaId::Guid(_))) => ids.guid.map_or(SchemaId::Id(ids.id), SchemaId::Guid),
            (Some(ids), _) => SchemaId::Id(ids.id),
            (None, Some(SchemaId::Guid(_))) => SchemaId::Guid([0; 16]),
            (None, _) => SchemaId::Id(PLACEHOLDER_ID),
        };
        id.write(if old.is_some_and(|old| old.in_header) { &mut self.header } else { &mut self.payload });
        self.prefix_length = self.payload.len();
        self.header_id_length = self.header.len();
        self.header.extend_from_slice(old.map_or(&[], |old| old.tail));
    }

    /// Turns the datum that has been written into the body of a frame.
    #[inline]
    fn finish(&mut self, part: Part, framing: &Framing) -> Result<(), CodecError> {
        if framing.is_plain_bytes
            && let Some((_, length_end)) = read_long(&self.payload, self.prefix_length)
        {
            self.payload.drain(self.prefix_length..length_end);
        }
        if let Some(indexes) = &framing.target.indexes
            && !self.renumber_message(indexes)
        {
            return Err(CodecError::bad_record(part, "names a message that its Protobuf schema lacks"));
        }
        Ok(())
    }

    /// Replaces a Protobuf message's indexes, which follow the id in the payload or in the header. Returns false if
    /// they name no message.
    fn renumber_message(&mut self, indexes: &IndexMap) -> bool {
        if self.header.is_empty() {
            indexes.apply(&mut self.payload, self.prefix_length)
        } else {
            indexes.apply(&mut self.header, self.header_id_length)
        }
    }
}

impl AddedHeader {
    fn as_header(&self) -> Header<'_> {
        (&self.name, (!self.is_null).then_some(&self.value))
    }
}

impl<T: Default> ReusedList<T> {
    /// Sets the length and returns the items, which still hold whatever they held last.
    #[inline]
    fn resize(&mut self, length: usize) -> &mut [T] {
        if self.items.len() < length {
            self.items.resize_with(length, T::default);
        }
        self.length = length;
        &mut self.items[..length]
    }

    fn as_slice(&self) -> &[T] {
        &self.items[..self.length]
    }
}
