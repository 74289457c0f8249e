//! Every transform by name. The parser, `reschema transforms` and the test of the manual all read this.

use super::Built;
use crate::Part;
use crate::config::{Options, suggestion};

const PACKAGES: [&str; 3] = ["org.apache.kafka.connect.transforms.", "io.debezium.transforms.", ""];
const NULLS: &str = "replace.null.with.default";
const SYNTAX: &str = "field.syntax.version";

pub struct TransformInfo {
    pub name: &'static str,
    pub summary: &'static str,
    pub options: &'static [&'static str],
    builder: Builder,
}

enum Builder {
    PerPart(fn(Part, &mut Options) -> Built),
    Whole(fn(&mut Options) -> Built),
}

/// Each with its options, and when it holds.
pub const PREDICATES: [(&str, &[&str], &str); 4] = [
    ("TopicNameMatches", &["pattern"], "The whole topic name, after earlier routers, matches."),
    ("HasHeaderKey", &["name"], "A header has this name."),
    ("RecordIsTombstone", &[], "The value is null."),
    (
        "FieldMatches",
        &["field", "values", "pattern", SYNTAX],
        "A field is one of the values, or its whole text matches. Write FieldMatches$Key or FieldMatches$Value.",
    ),
];

/// Every transform, in order of name.
pub const CATALOG: &[TransformInfo] = &[
    TransformInfo {
        name: "Cast",
        summary: "Changes the type of fields, or of the whole key or value.",
        options: &["spec", SYNTAX, NULLS],
        builder: Builder::PerPart(super::cast::build),
    },
    TransformInfo {
        name: "Conform",
        summary: "Writes every record under one given schema.",
        options: &[
            "schema.file",
            "schema.subject",
            "schema.version",
            "schema.registry",
            "schema.text",
            "from.<path>",
            "value.<path>",
            "symbols.<path>",
            "drop",
            NULLS,
        ],
        builder: Builder::PerPart(super::conform::build),
    },
    TransformInfo {
        name: "DropHeaders",
        summary: "Removes every header of these names.",
        options: &["headers"],
        builder: Builder::Whole(super::drop_headers::build),
    },
    TransformInfo {
        name: "ExtractField",
        summary: "Makes one field the whole key or value.",
        options: &["field", SYNTAX, NULLS],
        builder: Builder::PerPart(super::extract_field::build),
    },
    TransformInfo {
        name: "ExtractNewRecordState",
        summary: "Takes the row out of Debezium's envelope.",
        options: &[
            "delete.tombstone.handling.mode",
            "delete.handling.mode",
            "drop.tombstones",
            "add.fields",
            "add.fields.prefix",
            "add.headers",
            "add.headers.prefix",
            "route.by.field",
            NULLS,
        ],
        builder: Builder::Whole(super::extract_new_record_state::build),
    },
    TransformInfo {
        name: "Filter",
        summary: "Drops the record.",
        options: &[],
        builder: Builder::Whole(super::filter::build),
    },
    TransformInfo {
        name: "Flatten",
        summary: "Turns nested records into one.",
        options: &["delimiter", "keep.nested", NULLS],
        builder: Builder::PerPart(super::flatten::build),
    },
    TransformInfo {
        name: "HeaderFrom",
        summary: "Copies or moves fields into headers.",
        options: &["fields", "headers", "operation", SYNTAX, NULLS],
        builder: Builder::PerPart(super::header_from::build),
    },
    TransformInfo {
        name: "HoistField",
        summary: "Wraps the key or value in a record of one field.",
        options: &["field"],
        builder: Builder::PerPart(super::hoist_field::build),
    },
    TransformInfo {
        name: "InsertField",
        summary: "Appends the record's topic, partition, offset or timestamp, or fixed text.",
        options: &[
            "topic.field",
            "partition.field",
            "offset.field",
            "timestamp.field",
            "static.field",
            "static.value",
            NULLS,
        ],
        builder: Builder::PerPart(super::insert_field::build),
    },
    TransformInfo {
        name: "InsertHeader",
        summary: "Appends a header.",
        options: &["header", "value.literal"],
        builder: Builder::Whole(super::insert_header::build),
    },
    TransformInfo {
        name: "MaskField",
        summary: "Replaces values with zero, nothing, or a replacement.",
        options: &["fields", "replacement", SYNTAX, NULLS],
        builder: Builder::PerPart(super::mask_field::build),
    },
    TransformInfo {
        name: "RegexRouter",
        summary: "Renames topics whose whole name matches.",
        options: &["regex", "replacement"],
        builder: Builder::Whole(super::regex_router::build),
    },
    TransformInfo {
        name: "RenameTypes",
        summary: "Renames every named type whose whole full name matches.",
        options: &["regex", "replacement"],
        builder: Builder::PerPart(super::rename_types::build),
    },
    TransformInfo {
        name: "RepairSchema",
        summary: "Mends defaults and decimals.",
        options: &[],
        builder: Builder::PerPart(super::repair_schema::build),
    },
    TransformInfo {
        name: "ReplaceField",
        summary: "Drops and renames fields.",
        options: &["exclude", "include", "renames", "renames.alias", "blacklist", "whitelist", SYNTAX, NULLS],
        builder: Builder::PerPart(super::replace_field::build),
    },
    TransformInfo {
        name: "SanitizeNames",
        summary: "Makes names legal.",
        options: &["mode"],
        builder: Builder::PerPart(super::sanitize_names::build),
    },
    TransformInfo {
        name: "SetSchemaMetadata",
        summary: "Sets the root's namespace, name and version.",
        options: &["schema.namespace", "schema.name", "schema.version", "schema.alias", NULLS],
        builder: Builder::PerPart(super::set_schema_metadata::build),
    },
    TransformInfo {
        name: "TimestampConverter",
        summary: "Converts between text, numbers and time types.",
        options: &["target.type", "field", "format", "unix.precision", SYNTAX, NULLS],
        builder: Builder::PerPart(super::timestamp_converter::build),
    },
    TransformInfo {
        name: "TimestampRouter",
        summary: "Names the topic after the record's timestamp.",
        options: &["topic.format", "timestamp.format"],
        builder: Builder::Whole(super::timestamp_router::build),
    },
    TransformInfo {
        name: "ValueToKey",
        summary: "Makes the key of some fields of the value.",
        options: &["fields", SYNTAX, NULLS],
        builder: Builder::Whole(super::value_to_key::build),
    },
];

impl TransformInfo {
    /// Whether it comes as `$Key` and `$Value`.
    pub fn is_per_part(&self) -> bool {
        matches!(self.builder, Builder::PerPart(_))
    }
}

pub(crate) fn build(options: &mut Options) -> Built {
    let class = options.required("type")?;
    let short = PACKAGES.iter().find_map(|it| class.strip_prefix(it)).unwrap_or(&class);
    let (name, suffix) = short.split_at(short.find('$').unwrap_or(short.len()));
    let Some(entry) = CATALOG.iter().find(|it| it.name == name) else {
        let hint = Some(suggestion(name, CATALOG.iter().map(|it| it.name))).filter(|it| !it.is_empty());
        let hint = hint.unwrap_or_else(|| {
            format!("; there are {}", CATALOG.iter().map(|it| it.name).collect::<Vec<_>>().join(", "))
        });
        return Err(options.error("type", format!("unknown transform `{class}`{hint}")));
    };
    options.declare(entry.options);
    match (&entry.builder, Part::BOTH.into_iter().find(|part| part.suffix() == suffix)) {
        (Builder::PerPart(build), Some(part)) => build(part, options),
        (Builder::Whole(build), _) if suffix.is_empty() => build(options),
        (Builder::PerPart(_), _) => Err(options.error("type", needs_part(name))),
        (Builder::Whole(_), _) => Err(options.error("type", format!("`{name}` takes no `{suffix}`"))),
    }
}

/// What to say of a type that lacks its `$Key` or `$Value`.
pub(crate) fn needs_part(name: &str) -> String {
    format!("write `{name}$Value` or `{name}$Key`; in a shell, use single quotes, or it eats the `$Value`")
}
