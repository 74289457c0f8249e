//! `key.format`, `key.converter` and `target.key.format`, and the same for values: how they are read and written.

use reschema_transform::{Chain, ConfigError, Converter, DecimalFormat, Envelope, Format, Part};
use reschema_wire::Encoding;

use super::keys::Keys;

const CONNECT: &str = "org.apache.kafka.connect.converters.";

/// What a converter's class stands for.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Avro,
    /// Protobuf or JSON Schema in Confluent's framing, which is copied and never written.
    OtherFramed,
    Json,
    Single(Converter),
    Unknown,
}

/// Each with its package. Others have classes of the same simple names, which write other bytes.
const CLASSES: [(&str, &str, Class); 12] = [
    ("io.confluent.connect.avro.", "AvroConverter", Class::Avro),
    ("io.confluent.connect.protobuf.", "ProtobufConverter", Class::OtherFramed),
    ("io.confluent.connect.json.", "JsonSchemaConverter", Class::OtherFramed),
    ("org.apache.kafka.connect.json.", "JsonConverter", Class::Json),
    ("org.apache.kafka.connect.storage.", "StringConverter", Class::Single(Converter::String)),
    (CONNECT, "ByteArrayConverter", Class::Single(Converter::ByteArray)),
    (CONNECT, "ShortConverter", Class::Single(Converter::Short)),
    (CONNECT, "IntegerConverter", Class::Single(Converter::Integer)),
    (CONNECT, "LongConverter", Class::Single(Converter::Long)),
    (CONNECT, "FloatConverter", Class::Single(Converter::Float)),
    (CONNECT, "DoubleConverter", Class::Single(Converter::Double)),
    (CONNECT, "BooleanConverter", Class::Single(Converter::Boolean)),
];

/// Gives the chain the part's formats for writing, and returns how it is read, unless the job leaves that open.
pub(super) fn read_formats(
    keys: &mut Keys<'_>,
    part: Part,
    chain: &mut Chain,
    warnings: &mut Vec<String>,
) -> Result<Option<Encoding>, ConfigError> {
    let converter_key = format!("{part}.converter");
    let class_name = keys.text(&converter_key)?;
    let class = class_name.as_deref().map(class_of);
    let decimal_formats = [("BASE64", DecimalFormat::Base64), ("NUMERIC", DecimalFormat::Numeric)];
    let decimals = keys.choice(&format!("{converter_key}.decimal.format"), &decimal_formats)?;
    let formats = named_formats(decimals.unwrap_or(DecimalFormat::Base64));
    if let Some(format) = keys.choice(&format!("target.{part}.format"), &formats)? {
        *chain = chain.clone().with_output_format(part, format);
    }
    let converter = match class {
        Some(Class::Avro) => Some(Format::Avro),
        Some(Class::Single(converter)) => Some(Format::Converter(converter)),
        Some(Class::Json) => {
            let envelope = match keys.flag(&format!("{converter_key}.schemas.enable"))? {
                Some(true) => Envelope::Always,
                Some(false) => Envelope::Never,
                None => Envelope::AsRead,
            };
            Some(Format::Converter(Converter::Json(envelope, decimals.unwrap_or(DecimalFormat::Base64))))
        }
        Some(Class::OtherFramed | Class::Unknown) | None => None,
    };

    let mut inputs = formats.map(|(name, format)| (name, Some(format))).to_vec();
    if part == Part::Key {
        inputs.push(("auto", None));
    }
    let declared = keys.choice(&format!("{part}.format"), &inputs)?;
    let is_written = chain.makes(part) && chain.output_format(part).is_none();
    let is_opened = chain.reads_input(part) || chain.output_format(part).is_some();
    let name = class_name.unwrap_or_default();
    if class == Some(Class::Unknown) && declared.is_none() {
        let known = CLASSES.map(|(_, name, _)| name).join(", ");
        let why = format!(
            "`{name}` is not supported. Say what the topic holds in {part}.format, or name Kafka's or Confluent's own {known}"
        );
        return Err(ConfigError::new(converter_key, why));
    }
    match converter {
        Some(format) => *chain = chain.clone().with_converter(part, format),
        None if is_written && class.is_some() => {
            let why = format!(
                "the chain makes a new {part}, which reschema cannot write as `{name}` does; set target.{part}.format"
            );
            return Err(ConfigError::new(converter_key, why));
        }
        None => {}
    }
    if is_written || is_opened && declared.is_none() {
        refuse_other_options(keys, part, class)?;
    }

    Ok(match (declared, class, converter) {
        (Some(None), ..) => Some(Encoding::Auto),
        (Some(Some(format)), ..) => Some(encoding_of(format, is_opened)),
        // In a source connector the converter only writes, and the steps get records from the connector itself.
        (None, Some(Class::Single(converter)), _) if chain.takes_input_apart(part) => {
            warnings.push(format!(
                "{converter_key}: the steps need a {part} with fields, so {converter} only writes it, and it is read as \
                 if no converter were named. To say what the topic holds, set {part}.format"
            ));
            None
        }
        // A connector that does not look at keys or values names one of these, whatever they hold.
        (None, Some(Class::Single(Converter::String | Converter::ByteArray)), _) if !is_opened => {
            Some(Encoding::AssumedBytes)
        }
        (None, Some(Class::OtherFramed), _) => Some(Encoding::Avro),
        (None, _, format) => format.map(|format| encoding_of(format, is_opened)),
    })
}

fn class_of(name: &str) -> Class {
    let is_named =
        |package: &str, simple: &str| name.strip_prefix(package).unwrap_or(name).eq_ignore_ascii_case(simple);
    let found = CLASSES.iter().find(|(package, simple, _)| is_named(package, simple));
    found.map_or(Class::Unknown, |(_, _, class)| *class)
}

fn named_formats(decimals: DecimalFormat) -> [(&'static str, Format); 11] {
    [
        ("avro", Format::Avro),
        ("json", Format::Json),
        ("json-envelope", Format::Converter(Converter::Json(Envelope::Always, decimals))),
        ("string", Format::Converter(Converter::String)),
        ("bytes", Format::Converter(Converter::ByteArray)),
        ("short", Format::Converter(Converter::Short)),
        ("integer", Format::Converter(Converter::Integer)),
        ("long", Format::Converter(Converter::Long)),
        ("float", Format::Converter(Converter::Float)),
        ("double", Format::Converter(Converter::Double)),
        ("boolean", Format::Converter(Converter::Boolean)),
    ]
}

/// What nothing looks into needs no converter. It is copied, and JSON is only checked to be JSON.
fn encoding_of(format: Format, is_opened: bool) -> Encoding {
    match format {
        Format::Avro => Encoding::Avro,
        Format::Json | Format::Converter(Converter::Json(Envelope::Never, _)) => Encoding::Json,
        Format::Converter(converter) if is_opened => Encoding::Converter(converter),
        Format::Converter(Converter::Json(..)) => Encoding::Json,
        _ => Encoding::Bytes,
    }
}

/// Of a converter that is really used, no option that changes its bytes may be passed over.
fn refuse_other_options(keys: &mut Keys<'_>, part: Part, class: Option<Class>) -> Result<(), ConfigError> {
    let (option, usual, why): (_, &[&str], _) = match class {
        Some(Class::Single(Converter::String)) => ("converter.encoding", &["UTF-8", "UTF8"], "text is in UTF-8"),
        Some(Class::Json) => ("schema.content", &[""], "give the schema to a Conform step"),
        _ => return Ok(()),
    };
    let key = format!("{part}.converter.{option}");
    match keys.text(&key)? {
        Some(value) if !usual.iter().any(|usual| usual.eq_ignore_ascii_case(&value)) => {
            Err(ConfigError::new(key, format!("is not supported; {why}")))
        }
        _ => Ok(()),
    }
}
