//! Reads the payload of an envelope, and writes it as an Avro datum. A value that does not fit its type is an error,
//! where Connect would make it 0 or null.

use foldhash::HashMap;
use reschema_schema_model::limits::Limits;

use crate::convert::{ConversionError, Meaning, exact};
use crate::format::avro::varint::write_long;
use crate::format::json::JsonKind;
use crate::format::json::text::{quote, unquote};
use crate::format::json::tokens::{JsonError, Tokens};
use crate::format::scratch::with_scratch;
use crate::format::{shown_key, shown_path};

/// Reads the values of one of Connect's schemas.
pub(super) struct PayloadReader {
    pub form: PayloadForm,
    /// If the value is optional, the byte that selects null in its union.
    pub null: Option<u8>,
    /// The default's JSON. It stands in for a member that is missing, and for a null where none is allowed.
    pub default: Option<String>,
}

pub(super) enum PayloadForm {
    Single(Meaning),
    Struct(StructReader),
    Array(Box<PayloadReader>),
    Object(Box<PayloadReader>),
    /// A map whose keys are not text, as an array of pairs.
    MapAsPairs(Box<[PayloadReader; 2]>),
}

#[derive(Default)]
pub(super) struct StructReader {
    list: Vec<FieldReader>,
    indexes: HashMap<Vec<u8>, usize>,
}

struct FieldReader {
    name: String,
    quoted: Vec<u8>,
    value: PayloadReader,
}

#[derive(Clone, Copy)]
struct Bounds {
    /// The most bytes that the output may have.
    length: usize,
    depth: usize,
}

struct PayloadError {
    reason: PayloadErrorKind,
    /// The names of the fields around the error, innermost first.
    path: Vec<String>,
}

enum PayloadErrorKind {
    Syntax(JsonError),
    Value(ConversionError),
}

type PayloadResult = Result<(), Box<PayloadError>>;

impl PayloadReader {
    /// The error is the rest of a sentence about the key or value.
    pub fn read(&self, payload: &[u8], out: &mut Vec<u8>, limits: &Limits) -> Result<(), String> {
        let mut bad_value = None;
        let bounds =
            Bounds { length: out.len().saturating_add(limits.json_bytes.value), depth: limits.json_depth.value };
        let scanned = Tokens::document(payload, limits, |tokens| {
            let Err(found) = self.value(tokens, out, bounds) else { return Ok(()) };
            Err(match found.reason {
                PayloadErrorKind::Syntax(error) => error,
                PayloadErrorKind::Value(why) => {
                    bad_value = Some((found.path, why));
                    JsonError::Invalid(why)
                }
            })
        });
        let Some((path, why)) = bad_value else { return scanned };
        let subject = if path.is_empty() { "its payload".to_owned() } else { format!("`{}`", shown_path(&path)) };
        Err(format!("does not fit the schema in its envelope: {subject} {why}"))
    }

    fn value(&self, tokens: &mut Tokens<'_>, out: &mut Vec<u8>, bounds: Bounds) -> PayloadResult {
        let first = tokens.start_of_value()?;
        if first == b'n' {
            tokens.scalar(first)?;
            return match self.null {
                Some(null) => {
                    out.push(null);
                    Ok(())
                }
                None => self.absent("is null, and is not optional", out, bounds),
            };
        }
        if let Some(null) = self.null {
            out.push(null ^ 2);
        }
        match (&self.form, first) {
            (PayloadForm::Struct(members), b'{') => members.read(tokens, out, bounds),
            (PayloadForm::Array(item), b'[') => items(tokens, out, |tokens, out| item.value(tokens, out, bounds)),
            (PayloadForm::Object(item), b'{') => items(tokens, out, |tokens, out| {
                let [start, end] = tokens.key()?;
                exact::from_json(&tokens.input[start..end], &Meaning::Text, out)?;
                item.value(tokens, out, bounds)
            }),
            (PayloadForm::MapAsPairs(pair), b'[') => {
                items(tokens, out, |tokens, out| read_pair(pair, tokens, out, bounds))
            }
            (PayloadForm::Single(_), b'{' | b'[') => Err("is an object or an array, but its type is neither".into()),
            (PayloadForm::Single(meaning), _) => {
                let start = tokens.at;
                let kind = tokens.scalar(first)?;
                Ok(single(meaning, kind, &tokens.input[start..tokens.at], out)?)
            }
            (PayloadForm::Struct(_) | PayloadForm::Object(_), _) => Err("is not an object".into()),
            (PayloadForm::Array(_) | PayloadForm::MapAsPairs(_), _) => Err("is not an array".into()),
        }
    }

    /// Writes the default, or null, for a value that is missing or null. Fails with `otherwise` if there is neither.
    fn absent(&self, otherwise: ConversionError, out: &mut Vec<u8>, bounds: Bounds) -> PayloadResult {
        // Defaults and nulls take no input, so the input does not bound them.
        if out.len() > bounds.length {
            return Err("makes the record larger than limits.json.bytes once the defaults are filled in".into());
        }
        match (&self.default, self.null) {
            (Some(default), _) => self.value(&mut Tokens { input: default.as_bytes(), at: 0 }, out, bounds),
            (None, Some(null)) => {
                out.push(null);
                Ok(())
            }
            (None, None) => Err(otherwise.into()),
        }
    }
}

#[inline]
fn single(meaning: &Meaning, kind: JsonKind, token: &[u8], out: &mut Vec<u8>) -> Result<(), ConversionError> {
    use JsonKind::{Boolean, Real, Text, Whole};
    let spelled = || str::from_utf8(token).unwrap_or_default();
    match (meaning, kind) {
        (Meaning::Text | Meaning::Bytes(_) | Meaning::Float | Meaning::Double, Text)
        | (Meaning::Whole(_) | Meaning::Decimal(_), Whole | Real)
        | (Meaning::Boolean, Boolean) => return exact::from_json(token, meaning, out),
        (Meaning::Decimal(_), Text) => return exact::from_json(token, &Meaning::Bytes(None), out),
        (Meaning::Float, Whole | Real) => {
            let value = spelled().parse::<f32>().ok().filter(|value| value.is_finite());
            out.extend(value.ok_or("is too large for its type")?.to_le_bytes());
        }
        (Meaning::Double, Whole | Real) => {
            let value = spelled().parse::<f64>().ok().filter(|value| value.is_finite());
            out.extend(value.ok_or("is too large for its type")?.to_le_bytes());
        }
        (_, Text) => return Err("is text, but the schema gives it another type"),
        (_, Boolean) => return Err("is a boolean, but the schema gives it another type"),
        _ => return Err("is a number, but the schema gives it another type"),
    }
    Ok(())
}

/// Writes the items of the next array or object as one Avro block.
fn items(
    tokens: &mut Tokens<'_>,
    out: &mut Vec<u8>,
    mut item: impl FnMut(&mut Tokens<'_>, &mut Vec<u8>) -> PayloadResult,
) -> PayloadResult {
    let start = out.len();
    let mut count = 0;
    let mut sequence = tokens.open();
    while tokens.has_next(&mut sequence)? {
        item(tokens, out)?;
        count += 1;
    }
    if count > 0 {
        let end = out.len();
        write_long(count, out);
        let width = out.len() - end;
        out[start..].rotate_right(width);
    }
    out.push(0);
    Ok(())
}

fn read_pair(pair: &[PayloadReader; 2], tokens: &mut Tokens<'_>, out: &mut Vec<u8>, bounds: Bounds) -> PayloadResult {
    const NO_PAIR: ConversionError = "has an entry that is not an array of a key and a value";
    if tokens.start_of_value()? != b'[' {
        return Err(NO_PAIR.into());
    }
    let mut sequence = tokens.open();
    for reader in pair {
        if !tokens.has_next(&mut sequence)? {
            return Err(NO_PAIR.into());
        }
        reader.value(tokens, out, bounds)?;
    }
    if tokens.has_next(&mut sequence)? { Err(NO_PAIR.into()) } else { Ok(()) }
}

impl StructReader {
    /// Adds a field. Returns false if the struct already has a field of that name.
    pub fn add(&mut self, name: &str, value: PayloadReader) -> bool {
        let mut quoted = Vec::new();
        quote(name, &mut quoted);
        self.list.push(FieldReader { name: name.to_owned(), quoted, value });
        self.indexes.insert(name.as_bytes().to_vec(), self.list.len() - 1).is_none()
    }

    /// Fields most often come in the order of the schema, and are then written as they are read. Otherwise a first pass
    /// finds the remaining fields, and a second writes them in order.
    fn read(&self, tokens: &mut Tokens<'_>, out: &mut Vec<u8>, bounds: Bounds) -> PayloadResult {
        const PLACE: usize = size_of::<usize>();
        let mut sequence = tokens.open();
        let mut done = 0;
        let mut has_next = tokens.has_next(&mut sequence)?;
        while has_next
            && let Some(member) = self.list.get(done)
            && tokens.known_key(&member.quoted).is_some()
        {
            member.value.value(tokens, out, bounds).map_err(|error| error.inside(&member.name))?;
            done += 1;
            has_next = tokens.has_next(&mut sequence)?;
        }
        if done == self.list.len() && !has_next {
            return Ok(());
        }
        with_scratch(|buffer| {
            // For each member that is left, where its value starts. No value starts at 0.
            buffer.resize((self.list.len() - done) * PLACE, 0);
            let (places, _) = buffer.as_chunks_mut::<PLACE>();
            while has_next {
                let key = tokens.key()?;
                let index = self.index_of(&tokens.input[key[0]..key[1]])?;
                match index.checked_sub(done).map(|index| &mut places[index]) {
                    Some(place) if *place == [0; PLACE] => *place = tokens.at.to_ne_bytes(),
                    _ => return Err(JsonError::RepeatedKey(key).into()),
                }
                tokens.skip_value(bounds.depth)?;
                has_next = tokens.has_next(&mut sequence)?;
            }
            for (member, place) in self.list[done..].iter().zip(places) {
                let read = match usize::from_ne_bytes(*place) {
                    0 => member.value.absent("is missing, and is not optional", out, bounds),
                    at => member.value.value(&mut Tokens { input: tokens.input, at }, out, bounds),
                };
                read.map_err(|error| error.inside(&member.name))?;
            }
            Ok(())
        })
    }

    fn index_of(&self, quoted: &[u8]) -> Result<usize, Box<PayloadError>> {
        unquote(quoted, |key| self.indexes.get(key).copied()).flatten().ok_or_else(|| {
            let key = shown_key(&quoted[1..quoted.len() - 1]);
            Box::<PayloadError>::from("is not in that schema, so it would be lost").inside(&key)
        })
    }
}

impl PayloadError {
    #[cold]
    fn inside(mut self: Box<Self>, member: &str) -> Box<Self> {
        self.path.push(member.to_owned());
        self
    }
}

impl From<JsonError> for Box<PayloadError> {
    #[cold]
    fn from(error: JsonError) -> Self {
        Self::new(PayloadError { reason: PayloadErrorKind::Syntax(error), path: Vec::new() })
    }
}

impl From<ConversionError> for Box<PayloadError> {
    #[cold]
    fn from(why: ConversionError) -> Self {
        Self::new(PayloadError { reason: PayloadErrorKind::Value(why), path: Vec::new() })
    }
}
