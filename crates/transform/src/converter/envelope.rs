//! `JsonConverter`'s envelope, `{"schema": …, "payload": …}`. Every record repeats its schema, so a schema is parsed
//! once and from then on recognised by its bytes.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use reschema_schema_model::graph::Json;
use reschema_schema_model::limits::Limits;

use super::payload::PayloadReader;
use super::spelling::quote_as_jackson;
use super::text_writer::TextWriter;
use super::{
    Converter, ConverterReader, ConverterWriter, DecimalFormat, Decoded, DecodedType, Envelope, connect_schema,
};
use crate::Format;
use crate::format::json::text::unquote;
use crate::format::json::tokens::Tokens;

/// When the texts of the cached schemas have this many bytes, the cache is cleared.
const MAX_KEPT_BYTES: usize = 4 << 20;

const IF_PLAIN: &str = "If it is meant as plain JSON, set schemas.enable=false on its converter";

pub(super) struct EnvelopeReader {
    envelope: Envelope,
    decimals: DecimalFormat,
    limits: Limits,
    schemas: HashMap<Vec<u8>, Arc<KnownSchema>>,
    kept_bytes: usize,
    next_id: u64,
    /// The schema of the last record, which the next record most often shares.
    last: Option<Arc<KnownSchema>>,
}

struct KnownSchema {
    /// All that stood before the payload in the first record with this schema. Empty if the payload came first.
    head: Vec<u8>,
    ty: Arc<DecodedType>,
    payload: PayloadReader,
}

/// Where the values of `schema` and `payload` lie in a document.
struct EnvelopeRanges {
    schema: Range<usize>,
    payload: Range<usize>,
}

impl EnvelopeReader {
    pub fn new(envelope: Envelope, decimals: DecimalFormat, limits: &Limits) -> Self {
        Self { envelope, decimals, limits: *limits, schemas: HashMap::default(), kept_bytes: 0, next_id: 0, last: None }
    }

    /// The fast path, for a record that differs from the last only in its payload. `None` for any other record, and for
    /// an invalid one.
    fn read_like_last(&self, bytes: &[u8], datum: &mut Vec<u8>) -> Option<Decoded> {
        let last = self.last.as_ref().filter(|last| !last.head.is_empty())?;
        let payload = bytes.strip_prefix(last.head.as_slice())?.trim_ascii_end().strip_suffix(b"}")?;
        last.read(payload, datum, &self.limits).ok()
    }

    /// `None` unless the document has just the two members of an envelope.
    fn members(&self, bytes: &[u8]) -> Result<Option<EnvelopeRanges>, String> {
        let max_depth = self.limits.json_depth.value;
        let mut schema = None;
        let mut payload = None;
        let mut count = 0;
        Tokens::document(bytes, &self.limits, |tokens| {
            if tokens.start_of_value()? != b'{' {
                return tokens.skip_value(max_depth);
            }
            let mut members = tokens.open();
            while tokens.has_next(&mut members)? {
                let [key_start, key_end] = tokens.key()?;
                tokens.start_of_value()?;
                let start = tokens.at;
                tokens.skip_value(max_depth.saturating_sub(1))?;
                unquote(&bytes[key_start..key_end], |key| match key {
                    b"schema" => schema = Some(start..tokens.at),
                    b"payload" => payload = Some(start..tokens.at),
                    _ => {}
                });
                count += 1;
            }
            Ok(())
        })?;
        Ok(match (schema, payload, count) {
            (Some(schema), Some(payload), 2) => Some(EnvelopeRanges { schema, payload }),
            _ => None,
        })
    }

    fn schema(&mut self, bytes: &[u8], members: &EnvelopeRanges) -> Result<Arc<KnownSchema>, String> {
        let text = &bytes[members.schema.clone()];
        if let Some(known) = self.schemas.get(text) {
            return Ok(known.clone());
        }
        if text.len() > self.limits.schema_bytes.value {
            return Err(format!("has a schema of more bytes than {}", self.limits.schema_bytes));
        }
        let invalid = |why| format!("has a `schema` that is not a valid Connect schema: {why}. {IF_PLAIN}");
        let json =
            str::from_utf8(text).ok().and_then(Json::parse).ok_or_else(|| invalid("it is not Unicode".into()))?;
        let parsed = connect_schema::parse(&json, &self.limits).map_err(invalid)?;
        let ty = DecodedType {
            id: self.next_id,
            schema: parsed.schema,
            is_optional: parsed.is_optional,
            format: self.format(),
            size: text.len(),
        };
        let is_schema_first = members.schema.start < members.payload.start;
        let head = if is_schema_first { bytes[..members.payload.start].to_vec() } else { Vec::new() };
        let known = Arc::new(KnownSchema { head, ty: Arc::new(ty), payload: parsed.payload });
        if self.kept_bytes > MAX_KEPT_BYTES {
            self.schemas.clear();
            self.kept_bytes = 0;
        }
        self.next_id += 1;
        self.kept_bytes += text.len() + known.head.len();
        self.schemas.insert(text.to_vec(), known.clone());
        Ok(known)
    }

    fn format(&self) -> Format {
        Format::Converter(Converter::Json(Envelope::Always, self.decimals))
    }
}

impl ConverterReader for EnvelopeReader {
    fn read(&mut self, bytes: &[u8], datum: &mut Vec<u8>) -> Result<Decoded, String> {
        let start = datum.len();
        if let Some(content) = self.read_like_last(bytes, datum) {
            return Ok(content);
        }
        datum.truncate(start);
        let may_be_envelope = match self.envelope {
            Envelope::Always => true,
            Envelope::Never => false,
            Envelope::AsRead => starts_like_envelope(bytes),
        };
        let members = if may_be_envelope { self.members(bytes)? } else { None };
        let Some(members) = members else {
            if self.envelope == Envelope::Always {
                return Err(format!("is not a JSON object with only `schema` and `payload`. {IF_PLAIN}"));
            }
            return Ok(Decoded::Json { place: 0..bytes.len(), format: Format::Json });
        };
        match (&bytes[members.schema.clone()], &bytes[members.payload.clone()]) {
            (b"null", b"null") => Ok(Decoded::Null { has_schema: false }),
            (b"null", _) => Ok(Decoded::Json { place: members.payload, format: self.format() }),
            (_, payload) => {
                let known = self.schema(bytes, &members)?;
                self.last.insert(known).read(payload, datum, &self.limits)
            }
        }
    }
}

impl KnownSchema {
    fn read(&self, payload: &[u8], datum: &mut Vec<u8>, limits: &Limits) -> Result<Decoded, String> {
        if self.ty.is_optional && payload.trim_ascii() == b"null" {
            return Ok(Decoded::Null { has_schema: true });
        }
        self.payload.read(payload, datum, limits)?;
        Ok(Decoded::Typed(self.ty.clone()))
    }
}

/// Looks at the first key only, so that plain JSON is not scanned twice.
fn starts_like_envelope(bytes: &[u8]) -> bool {
    let mut tokens = Tokens { input: bytes, at: 0 };
    if !matches!(tokens.start_of_value(), Ok(b'{')) {
        return false;
    }
    tokens.open();
    let Ok([start, end]) = tokens.key() else { return false };
    unquote(&bytes[start..end], |key| key == b"schema" || key == b"payload") == Some(true)
}

pub(super) struct EnvelopeWriter {
    head: Vec<u8>,
    /// `None` if the payload is JSON already.
    payload: Option<TextWriter>,
}

impl EnvelopeWriter {
    pub fn new(schema: &Json, payload: TextWriter) -> Self {
        Self { head: head(schema), payload: Some(payload) }
    }

    pub fn schemaless() -> Self {
        Self { head: head(&Json::Null), payload: None }
    }
}

impl ConverterWriter for EnvelopeWriter {
    fn write(&self, datum: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(&self.head);
        match &self.payload {
            Some(payload) => payload.write(datum, out)?,
            None => out.extend_from_slice(datum),
        }
        out.push(b'}');
        Ok(())
    }
}

fn head(schema: &Json) -> Vec<u8> {
    let mut head = b"{\"schema\":".to_vec();
    write_as_jackson(schema, &mut head);
    head.extend_from_slice(b",\"payload\":");
    head
}

/// `Json`'s own printing will not do, as strings must be [escaped as Jackson does it](quote_as_jackson).
fn write_as_jackson(json: &Json, out: &mut Vec<u8>) {
    match json {
        Json::String(text) => quote_as_jackson(text, out),
        Json::Array(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend_from_slice(if index > 0 { b"," } else { b"" });
                write_as_jackson(item, out);
            }
            out.push(b']');
        }
        Json::Object(members) => {
            out.push(b'{');
            for (index, (key, value)) in members.iter().enumerate() {
                out.extend_from_slice(if index > 0 { b"," } else { b"" });
                quote_as_jackson(key, out);
                out.push(b':');
                write_as_jackson(value, out);
            }
            out.push(b'}');
        }
        other => out.extend_from_slice(other.to_string().as_bytes()),
    }
}
