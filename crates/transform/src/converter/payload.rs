//! Reads the payload of an envelope, and writes it as an Avro datum. A value that does not fit its type is an error,
//! where Connect would make it 0 or null.

use foldhash::HashMap;
use reschema_schema_model::limits::Limits;

use crate::convert::{ConversionError, Meaning, exact};
use crate::format::avro::varint::write_long;
use crate::format::json::JsonKind;
use crate::format::json::text::{quote, unquote};
use crate::format::json::tokens::{Fault, Tokens};
use crate::format::scratch::with_scratch;

/// A key in an error is cut off after so many characters.
const MAX_SHOWN_KEY: usize = 100;

/// Reads the values of one of Connect's schemas.
pub(super) struct PayloadReader {
    pub form: Form,
    /// If the value is optional, the byte that selects null in its union.
    pub null: Option<u8>,
    /// The default's JSON. It stands in for a member that is missing, and for a null where none is allowed.
    pub default: Option<String>,
}

pub(super) enum Form {
    Single(Meaning),
    Struct(Members),
    Array(Box<PayloadReader>),
    Object(Box<PayloadReader>),
    /// A map whose keys are not text, as an array of pairs.
    Pairs(Box<[PayloadReader; 2]>),
}

#[derive(Default)]
pub(super) struct Members {
    list: Vec<Member>,
    indexes: HashMap<Vec<u8>, usize>,
}

struct Member {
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

struct Misfit {
    reason: Reason,
    /// Innermost first.
    path: Vec<String>,
}

enum Reason {
    Syntax(Fault),
    Value(ConversionError),
}

type Reading = Result<(), Box<Misfit>>;

impl PayloadReader {
    /// The error is the rest of a sentence about the key or value.
    pub fn read(&self, payload: &[u8], out: &mut Vec<u8>, limits: &Limits) -> Result<(), String> {
        let mut misfit = None;
        let bounds =
            Bounds { length: out.len().saturating_add(limits.json_bytes.value), depth: limits.json_depth.value };
        let scanned = Tokens::document(payload, limits, |tokens| {
            let Err(found) = self.value(tokens, out, bounds) else { return Ok(()) };
            Err(match found.reason {
                Reason::Syntax(fault) => fault,
                Reason::Value(why) => {
                    misfit = Some((found.path, why));
                    Fault::Invalid(why)
                }
            })
        });
        let Some((path, why)) = misfit else { return scanned };
        let path: Vec<_> = path.iter().rev().take(20).map(String::as_str).collect();
        let subject = if path.is_empty() { "its payload".to_owned() } else { format!("`{}`", path.join(".")) };
        Err(format!("does not fit the schema in its envelope: {subject} {why}"))
    }

    fn value(&self, tokens: &mut Tokens<'_>, out: &mut Vec<u8>, bounds: Bounds) -> Reading {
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
            (Form::Struct(members), b'{') => members.read(tokens, out, bounds),
            (Form::Array(item), b'[') => items(tokens, out, |tokens, out| item.value(tokens, out, bounds)),
            (Form::Object(item), b'{') => items(tokens, out, |tokens, out| {
                let [start, end] = tokens.key()?;
                exact::from_json(&tokens.input[start..end], &Meaning::Text, out)?;
                item.value(tokens, out, bounds)
            }),
            (Form::Pairs(pair), b'[') => items(tokens, out, |tokens, out| read_pair(pair, tokens, out, bounds)),
            (Form::Single(_), b'{' | b'[') => Err("is an object or an array, and its type is neither".into()),
            (Form::Single(meaning), _) => {
                let start = tokens.at;
                let kind = tokens.scalar(first)?;
                Ok(single(meaning, kind, &tokens.input[start..tokens.at], out)?)
            }
            (Form::Struct(_) | Form::Object(_), _) => Err("is not an object".into()),
            (Form::Array(_) | Form::Pairs(_), _) => Err("is not an array".into()),
        }
    }

    fn absent(&self, otherwise: ConversionError, out: &mut Vec<u8>, bounds: Bounds) -> Reading {
        // Defaults and nulls take no input, so the input does not bound them.
        if out.len() > bounds.length {
            return Err("makes the record larger than limits.json.bytes, with all its defaults".into());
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
        (_, Text) => return Err("is text, and its type is not"),
        (_, Boolean) => return Err("is a boolean, and its type is not"),
        _ => return Err("is a number, and its type is not"),
    }
    Ok(())
}

/// Writes the items of the array or object at hand as one block.
fn items(
    tokens: &mut Tokens<'_>,
    out: &mut Vec<u8>,
    mut item: impl FnMut(&mut Tokens<'_>, &mut Vec<u8>) -> Reading,
) -> Reading {
    let (start, mut count) = (out.len(), 0);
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

fn read_pair(pair: &[PayloadReader; 2], tokens: &mut Tokens<'_>, out: &mut Vec<u8>, bounds: Bounds) -> Reading {
    const NO_PAIR: ConversionError = "has an entry that is no array of a key and a value";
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

impl Members {
    /// Returns false if it has a member of that name already.
    pub fn add(&mut self, name: &str, value: PayloadReader) -> bool {
        let mut quoted = Vec::new();
        quote(name, &mut quoted);
        self.list.push(Member { name: name.to_owned(), quoted, value });
        self.indexes.insert(name.as_bytes().to_vec(), self.list.len() - 1).is_none()
    }

    /// Members most often come in the order of the schema, and are then written as they are read.
    fn read(&self, tokens: &mut Tokens<'_>, out: &mut Vec<u8>, bounds: Bounds) -> Reading {
        const PLACE: usize = size_of::<usize>();
        let mut sequence = tokens.open();
        let mut done = 0;
        let mut has_next = tokens.has_next(&mut sequence)?;
        while has_next
            && let Some(member) = self.list.get(done)
            && tokens.known_key(&member.quoted).is_some()
        {
            member.value.value(tokens, out, bounds).map_err(|misfit| misfit.inside(&member.name))?;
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
                    _ => return Err(Fault::RepeatedKey(key).into()),
                }
                tokens.skip_value(bounds.depth)?;
                has_next = tokens.has_next(&mut sequence)?;
            }
            for (member, place) in self.list[done..].iter().zip(places) {
                let read = match usize::from_ne_bytes(*place) {
                    0 => member.value.absent("is missing, and is not optional", out, bounds),
                    at => member.value.value(&mut Tokens { input: tokens.input, at }, out, bounds),
                };
                read.map_err(|misfit| misfit.inside(&member.name))?;
            }
            Ok(())
        })
    }

    fn index_of(&self, quoted: &[u8]) -> Result<usize, Box<Misfit>> {
        unquote(quoted, |key| self.indexes.get(key).copied()).flatten().ok_or_else(|| {
            let key: String =
                String::from_utf8_lossy(&quoted[1..quoted.len() - 1]).chars().take(MAX_SHOWN_KEY).collect();
            Box::<Misfit>::from("is not in that schema, so it would be lost").inside(&key)
        })
    }
}

impl Misfit {
    #[cold]
    fn inside(mut self: Box<Self>, member: &str) -> Box<Self> {
        self.path.push(member.to_owned());
        self
    }
}

impl From<Fault> for Box<Misfit> {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self::new(Misfit { reason: Reason::Syntax(fault), path: Vec::new() })
    }
}

impl From<ConversionError> for Box<Misfit> {
    #[cold]
    fn from(why: ConversionError) -> Self {
        Self::new(Misfit { reason: Reason::Value(why), path: Vec::new() })
    }
}
