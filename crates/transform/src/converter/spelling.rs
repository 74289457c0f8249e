//! How single values are spelled in the three kinds of text that a datum can be written as.

use std::fmt::Debug;
use std::io::{self, Write};
use std::sync::LazyLock;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use reschema_schema_model::graph::{Graph, Type};

use super::DecimalFormat;
use super::connect_schema::LOGICAL_TYPES;
use crate::convert::{DateFormat, IsoTime, JavaFloat, MILLI, Meaning, Scalar};
use crate::format::json::text::quote;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    /// JSON for any reader, with logical types applied.
    PlainJson,
    /// JSON as `JsonConverter` writes it.
    ConnectJson(DecimalFormat),
    /// Java's `toString`, which is what `StringConverter` writes.
    Java,
}

impl Spelling {
    /// The meaning under which the values of a type are written. `None` if they are not written as single values. The
    /// error says why they cannot be written at all.
    pub fn meaning(self, graph: &Graph, ty: &Type) -> Result<Option<Meaning>, String> {
        let Some(meaning) = Meaning::of(graph, ty) else { return Ok(None) };
        let logical = graph.attributes(ty).logical_name().unwrap_or_default();
        let is_java_date = LOGICAL_TYPES.iter().any(|(connect, avro)| logical == *connect || logical == *avro);
        Ok(Some(match (self, meaning) {
            (Self::PlainJson, meaning) => meaning,
            (Self::Java, Meaning::Bytes(_)) => {
                return Err("it holds bytes, which Java prints as a hash code; Cast them to a string".into());
            }
            (Self::Java, time @ Meaning::Time(_)) if is_java_date => time,
            (_, Meaning::Time(time)) => Meaning::Whole(time.bits),
            (Self::ConnectJson(_), Meaning::VariableDecimal) => return Ok(None),
            (Self::ConnectJson(_), Meaning::BigDecimal) => Meaning::Bytes(None),
            (Self::ConnectJson(DecimalFormat::Base64), Meaning::Decimal(decimal)) => Meaning::Bytes(decimal.size),
            (_, meaning) => meaning,
        }))
    }

    #[inline]
    pub fn write(self, value: Scalar<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        match (value, self) {
            (Scalar::Boolean(value), _) => out.write_all(if value { b"true" } else { b"false" }),
            (Scalar::Whole(value), _) => out.write_all(itoa::Buffer::new().format(value).as_bytes()),
            (Scalar::Float(value), _) => self.real(value, out),
            (Scalar::Double(value), _) => self.real(value, out),
            (Scalar::Text(text), _) => {
                self.text(&text, out);
                Ok(())
            }
            (Scalar::Bytes(bytes), _) => write!(out, "\"{}\"", Base64Display::new(bytes, &STANDARD)),
            (Scalar::Uuid(uuid), Self::Java) => write!(out, "{uuid}"),
            (Scalar::Uuid(uuid), _) => write!(out, "\"{uuid}\""),
            (Scalar::Decimal(decimal), Self::PlainJson) => write!(out, "{decimal:#}"),
            (Scalar::Decimal(decimal), _) => write!(out, "{decimal}"),
            (Scalar::Time(count, _, unit), Self::Java) => java_date(count.saturating_mul(unit / MILLI), out),
            (Scalar::Time(count, kind, unit), _) => match IsoTime::new(count, kind, unit) {
                Some(time) => write!(out, "\"{time}\""),
                None => write!(out, "{count}"),
            },
        }
    }

    #[inline]
    pub fn text(self, text: &str, out: &mut Vec<u8>) {
        match self {
            Self::PlainJson => quote(text, out),
            Self::ConnectJson(_) => quote_as_jackson(text, out),
            Self::Java => out.extend_from_slice(text.as_bytes()),
        }
    }

    /// Writes the shortest digits that parse back to the same number.
    fn real<T: Copy + Debug + std::fmt::LowerExp + Into<f64>>(self, value: T, out: &mut Vec<u8>) -> io::Result<()> {
        match (self, value.into().is_finite()) {
            (Self::PlainJson, true) => write!(out, "{value:?}"),
            (Self::Java, _) | (Self::ConnectJson(_), true) => write!(out, "{}", JavaFloat(value)),
            (_, false) => write!(out, "\"{}\"", JavaFloat(value)),
        }
    }
}

/// Writes a time as a Connect worker in UTC prints a `java.util.Date`.
fn java_date(millis: i64, out: &mut Vec<u8>) -> io::Result<()> {
    static FORMAT: LazyLock<Option<DateFormat>> = LazyLock::new(|| DateFormat::new("EEE MMM dd HH:mm:ss zzz y").ok());
    FORMAT.iter().try_for_each(|format| write!(out, "{}", format.at(millis)))
}

/// Writes a JSON string as Connect's JSON library, Jackson, does. A key's bytes decide its partition, so even the
/// escapes must be the same. Unlike `serde_json`, Jackson writes hex digits in capitals, and escapes characters that
/// take two units in UTF-16.
pub(super) fn quote_as_jackson(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20 | 0xf0..)) {
        out.extend_from_slice(&rest.as_bytes()[..at]);
        let mut chars = rest[at..].chars();
        match chars.next().unwrap_or_default() {
            '"' => out.extend_from_slice(b"\\\""),
            '\\' => out.extend_from_slice(b"\\\\"),
            '\n' => out.extend_from_slice(b"\\n"),
            '\r' => out.extend_from_slice(b"\\r"),
            '\t' => out.extend_from_slice(b"\\t"),
            '\u{8}' => out.extend_from_slice(b"\\b"),
            '\u{c}' => out.extend_from_slice(b"\\f"),
            other => {
                for unit in other.encode_utf16(&mut [0; 2]) {
                    // Writing to a vector cannot fail.
                    write!(out, "\\u{unit:04X}").unwrap_or_default();
                }
            }
        }
        rest = chars.as_str();
    }
    out.extend_from_slice(rest.as_bytes());
    out.push(b'"');
}
