//! Reads the keys that say how keys and values are read and written: `key.format`, `key.converter` and
//! `target.key.format`, and the same three for values.

use reschema_transform::{Chain, ConfigError, Converter, DecimalFormat, Envelope, Format, Part};
use reschema_wire::Encoding;

use super::keys::JobKeys;

const CONVERTERS_PACKAGE: &str = "org.apache.kafka.connect.converters.";

/// What a converter's class stands for.
#[derive(Clone, Copy, PartialEq)]
enum ConverterClass {
    Avro,
    /// These records are in the Confluent wire format. reschema copies them, and never writes new ones.
    ProtobufOrJsonSchema,
    Json,
    SingleValue(Converter),
    Unknown,
}

/// The known converters, as package and simple name. The package matters, as other vendors have classes with the same
/// simple names that write different bytes.
const CLASSES: [(&str, &str, ConverterClass); 12] = [
    ("io.confluent.connect.avro.", "AvroConverter", ConverterClass::Avro),
    ("io.confluent.connect.protobuf.", "ProtobufConverter", ConverterClass::ProtobufOrJsonSchema),
    ("io.confluent.connect.json.", "JsonSchemaConverter", ConverterClass::ProtobufOrJsonSchema),
    ("org.apache.kafka.connect.json.", "JsonConverter", ConverterClass::Json),
    ("org.apache.kafka.connect.storage.", "StringConverter", ConverterClass::SingleValue(Converter::String)),
    (CONVERTERS_PACKAGE, "ByteArrayConverter", ConverterClass::SingleValue(Converter::ByteArray)),
    (CONVERTERS_PACKAGE, "ShortConverter", ConverterClass::SingleValue(Converter::Short)),
    (CONVERTERS_PACKAGE, "IntegerConverter", ConverterClass::SingleValue(Converter::Integer)),
    (CONVERTERS_PACKAGE, "LongConverter", ConverterClass::SingleValue(Converter::Long)),
    (CONVERTERS_PACKAGE, "FloatConverter", ConverterClass::SingleValue(Converter::Float)),
    (CONVERTERS_PACKAGE, "DoubleConverter", ConverterClass::SingleValue(Converter::Double)),
    (CONVERTERS_PACKAGE, "BooleanConverter", ConverterClass::SingleValue(Converter::Boolean)),
];

/// Tells the chain in which format to write the key or value. Returns the encoding to read it with, or `None` if the
/// job does not say.
pub(super) fn read_formats(
    keys: &mut JobKeys<'_>,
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
        Some(ConverterClass::Avro) => Some(Format::Avro),
        Some(ConverterClass::SingleValue(converter)) => Some(Format::Converter(converter)),
        Some(ConverterClass::Json) => {
            let envelope = match keys.flag(&format!("{converter_key}.schemas.enable"))? {
                Some(true) => Envelope::Always,
                Some(false) => Envelope::Never,
                None => Envelope::AsRead,
            };
            Some(Format::Converter(Converter::Json(envelope, decimals.unwrap_or(DecimalFormat::Base64))))
        }
        Some(ConverterClass::ProtobufOrJsonSchema | ConverterClass::Unknown) | None => None,
    };

    let mut inputs = formats.map(|(name, format)| (name, Some(format))).to_vec();
    if part == Part::Key {
        inputs.push(("auto", None));
    }
    let declared = keys.choice(&format!("{part}.format"), &inputs)?;
    let is_written = chain.makes(part) && chain.output_format(part).is_none();
    let is_decoded = chain.reads_input(part) || chain.output_format(part).is_some();
    let name = class_name.unwrap_or_default();
    if class == Some(ConverterClass::Unknown) && declared.is_none() {
        let known = CLASSES.map(|(_, name, _)| name).join(", ");
        let why = format!(
            "`{name}` is not supported. Say what the topic holds in {part}.format, or use one of Kafka's and \
             Confluent's own converters: {known}"
        );
        return Err(ConfigError::new(converter_key, why));
    }
    match converter {
        Some(format) => *chain = chain.clone().with_converter(part, format),
        None if is_written && class.is_some() => {
            let why = format!(
                "the transforms make a new {part}, and reschema cannot write it the way `{name}` does; set \
                 target.{part}.format"
            );
            return Err(ConfigError::new(converter_key, why));
        }
        None => {}
    }
    if is_written || is_decoded && declared.is_none() {
        refuse_unsupported_options(keys, part, class)?;
    }

    Ok(match (declared, class, converter) {
        (Some(None), ..) => Some(Encoding::Auto),
        (Some(Some(format)), ..) => Some(encoding_of(format, is_decoded)),
        // In a source connector the converter only writes, and the transforms get their records from the connector
        // itself.
        (None, Some(ConverterClass::SingleValue(converter)), _) if chain.takes_input_apart(part) => {
            warnings.push(format!(
                "{converter_key}: the transforms need a {part} with fields, so {converter} is used only for writing, \
                 and the {part} is read as if no converter were named. To say what the topic holds, set {part}.format"
            ));
            None
        }
        // A connector that does not look at keys or values names one of these two converters, whatever the topic holds.
        (None, Some(ConverterClass::SingleValue(Converter::String | Converter::ByteArray)), _) if !is_decoded => {
            Some(Encoding::AssumedBytes)
        }
        (None, Some(ConverterClass::ProtobufOrJsonSchema), _) => Some(Encoding::Avro),
        (None, _, format) => format.map(|format| encoding_of(format, is_decoded)),
    })
}

fn class_of(name: &str) -> ConverterClass {
    let is_named =
        |package: &str, simple: &str| name.strip_prefix(package).unwrap_or(name).eq_ignore_ascii_case(simple);
    let found = CLASSES.iter().find(|(package, simple, _)| is_named(package, simple));
    found.map_or(ConverterClass::Unknown, |(_, _, class)| *class)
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

/// A key or value that is not decoded needs no converter. It is copied, and JSON is only checked to be valid.
fn encoding_of(format: Format, is_decoded: bool) -> Encoding {
    match format {
        Format::Avro => Encoding::Avro,
        Format::Json | Format::Converter(Converter::Json(Envelope::Never, _)) => Encoding::Json,
        Format::Converter(converter) if is_decoded => Encoding::Converter(converter),
        Format::Converter(Converter::Json(..)) => Encoding::Json,
        _ => Encoding::Bytes,
    }
}

/// Refuses the options that would change the bytes of a converter that is really used, as to ignore them would give
/// wrong records.
fn refuse_unsupported_options(
    keys: &mut JobKeys<'_>,
    part: Part,
    class: Option<ConverterClass>,
) -> Result<(), ConfigError> {
    let (option, usual, why): (_, &[&str], _) = match class {
        Some(ConverterClass::SingleValue(Converter::String)) => {
            ("converter.encoding", &["UTF-8", "UTF8"], "reschema reads and writes text only as UTF-8")
        }
        Some(ConverterClass::Json) => ("schema.content", &[""], "give the schema to a Conform transform instead"),
        _ => return Ok(()),
    };
    let key = format!("{part}.converter.{option}");
    match keys.text(&key)? {
        Some(value) if !usual.iter().any(|usual| usual.eq_ignore_ascii_case(&value)) => {
            Err(ConfigError::new(key, format!("this setting is not supported; {why}")))
        }
        _ => Ok(()),
    }
}
