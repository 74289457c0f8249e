//! Every transform by name. The parser, `reschema transforms` and the test of the manual all read this.

use super::classes::{CONFLUENT, DEBEZIUM, KAFKA, OUTBOX};
use super::{Built, Transform, confluent, debezium};
use crate::Part;
use crate::config::{ConfigError, Options};

const NULLS: &str = "replace.null.with.default";
const SYNTAX: &str = "field.syntax.version";

pub struct TransformInfo {
    pub name: &'static str,
    pub summary: &'static str,
    pub options: &'static [&'static str],
    pub(super) package: &'static str,
    pub(super) constructor: Constructor,
}

/// How a transform is built from its options.
pub(super) enum Constructor {
    /// The type comes as `$Key` and `$Value`.
    PerPart(fn(Part, &mut Options) -> Built),
    /// The type has no suffix.
    Whole(fn(&mut Options) -> Built),
    /// The type comes as `$Key`, `$Value` and `$Header`.
    PerPartOrHeader(fn(Part, &mut Options) -> Built, fn(&mut Options) -> Built),
    /// The type has no suffix, and runs as several transforms in a row.
    Staged(fn(&mut Options) -> Result<Stages, ConfigError>),
}

pub(super) type Stages = Vec<Box<dyn Transform>>;

/// Every predicate, as its name, its options, and a sentence that says when it holds.
pub const PREDICATES: [(&str, &[&str], &str); 4] = [
    ("TopicNameMatches", &["pattern"], "The pattern matches the whole topic name, as earlier routers have left it."),
    ("HasHeaderKey", &["name"], "The record has a header with this name."),
    ("RecordIsTombstone", &[], "The value is null."),
    (
        "FieldMatches",
        &["field", "values", "pattern", SYNTAX],
        "A field equals one of the values, or the pattern matches its whole text. Write FieldMatches$Key \
         or FieldMatches$Value.",
    ),
];

/// The options of `ByLogicalTableRouter`, and of `ToLogicalTopicRouter`, which is its newer name.
const TABLE_ROUTER_OPTIONS: &[&str] = &[
    "topic.regex",
    "topic.replacement",
    "key.enforce.uniqueness",
    "key.field.name",
    "key.field.regex",
    "key.field.replacement",
    "schema.name.adjustment.mode",
];

/// Every transform, in order of name. Where two classes share a simple name, the one that is not Kafka's goes by its
/// full name.
pub const CATALOG: &[TransformInfo] = &[
    TransformInfo {
        name: "ByLogicalTableRouter",
        summary: "Sends the change events of several tables to one topic.",
        options: TABLE_ROUTER_OPTIONS,
        package: DEBEZIUM,
        constructor: Constructor::Staged(debezium::logical_table_router::build),
    },
    TransformInfo {
        name: "Cast",
        summary: "Changes the type of fields, or of the whole key or value.",
        options: &["spec", SYNTAX, NULLS],
        package: KAFKA,
        constructor: Constructor::PerPart(super::cast::build),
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
        package: KAFKA,
        constructor: Constructor::PerPart(super::conform::build),
    },
    TransformInfo {
        name: "Drop",
        summary: "Makes the key or value null.",
        options: &["schema.behavior"],
        package: CONFLUENT,
        constructor: Constructor::PerPart(confluent::drop::build),
    },
    TransformInfo {
        name: "DropHeaders",
        summary: "Removes every header that has one of the listed names.",
        options: &["headers"],
        package: KAFKA,
        constructor: Constructor::Whole(super::drop_headers::build),
    },
    TransformInfo {
        name: "EventRouter",
        summary: "Turns each row that is inserted into an outbox table into the event that it describes.",
        options: &[
            "table.field.event.id",
            "table.field.event.key",
            "table.field.event.payload",
            "table.field.event.timestamp",
            "table.fields.additional.placement",
            "table.field.additional.missing",
            "table.op.invalid.behavior",
            "route.by.field",
            "route.topic.regex",
            "route.topic.replacement",
            "route.tombstone.on.empty.payload",
        ],
        package: OUTBOX,
        constructor: Constructor::Whole(debezium::event_router::build),
    },
    TransformInfo {
        name: "ExtractField",
        summary: "Replaces the key or value with one of its fields.",
        options: &["field", SYNTAX, NULLS],
        package: KAFKA,
        constructor: Constructor::PerPart(super::extract_field::build),
    },
    TransformInfo {
        name: "ExtractNewRecordState",
        summary: "Replaces a Debezium change event with the row in it.",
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
        package: DEBEZIUM,
        constructor: Constructor::Whole(debezium::extract_new_record_state::build),
    },
    TransformInfo {
        name: "ExtractTopic",
        summary: "Names the topic after the key, the value or one of their fields. ExtractTopic$Header takes a header.",
        options: &["field", "field.format", "skip.missing.or.null"],
        package: CONFLUENT,
        constructor: Constructor::PerPartOrHeader(
            confluent::extract_topic::build,
            confluent::extract_topic::build_for_header,
        ),
    },
    TransformInfo {
        name: "Filter",
        summary: "Drops every record that it applies to. A predicate selects the records.",
        options: &[],
        package: KAFKA,
        constructor: Constructor::Whole(super::filter::build),
    },
    TransformInfo {
        name: "Flatten",
        summary: "Moves the fields of nested records to the top level, and joins their names.",
        options: &["delimiter", "keep.nested", NULLS],
        package: KAFKA,
        constructor: Constructor::PerPart(super::flatten::build),
    },
    TransformInfo {
        name: "HeaderFrom",
        summary: "Copies or moves fields into headers.",
        options: &["fields", "headers", "operation", SYNTAX, NULLS],
        package: KAFKA,
        constructor: Constructor::PerPart(super::header_from::build),
    },
    TransformInfo {
        name: "HoistField",
        summary: "Wraps the key or value in a record of one field.",
        options: &["field"],
        package: KAFKA,
        constructor: Constructor::PerPart(super::hoist_field::build),
    },
    TransformInfo {
        name: "InsertField",
        summary: "Adds fields that hold the record's topic, partition, offset or timestamp, or fixed text.",
        options: &[
            "topic.field",
            "partition.field",
            "offset.field",
            "timestamp.field",
            "static.field",
            "static.value",
            NULLS,
        ],
        package: KAFKA,
        constructor: Constructor::PerPart(super::insert_field::build),
    },
    TransformInfo {
        name: "InsertHeader",
        summary: "Adds a header with a fixed value.",
        options: &["header", "value.literal"],
        package: KAFKA,
        constructor: Constructor::Whole(super::insert_header::build),
    },
    TransformInfo {
        name: "MaskField",
        summary: "Hides the values of fields: each becomes zero, false, empty, or a replacement that you give.",
        options: &["fields", "replacement", SYNTAX, NULLS],
        package: KAFKA,
        constructor: Constructor::PerPart(super::mask_field::build),
    },
    TransformInfo {
        name: "MessageTimestampRouter",
        summary: "Names the topic after a timestamp field of the value.",
        options: &["message.timestamp.keys", "message.timestamp.format", "topic.format", "topic.timestamp.format"],
        package: CONFLUENT,
        constructor: Constructor::Whole(confluent::message_timestamp_router::build),
    },
    TransformInfo {
        name: "RegexRouter",
        summary: "Renames each topic whose whole name matches a regular expression.",
        options: &["regex", "replacement"],
        package: KAFKA,
        constructor: Constructor::Whole(super::regex_router::build),
    },
    TransformInfo {
        name: "RenameTypes",
        summary: "Renames each record, enum or fixed type whose full name matches a regular expression.",
        options: &["regex", "replacement"],
        package: KAFKA,
        constructor: Constructor::PerPart(super::rename_types::build),
    },
    TransformInfo {
        name: "RepairSchema",
        summary: "Fixes or removes invalid defaults, and fixes the precision of invalid decimals.",
        options: &[],
        package: KAFKA,
        constructor: Constructor::PerPart(super::repair_schema::build),
    },
    TransformInfo {
        name: "ReplaceField",
        summary: "Drops and renames fields.",
        options: &["exclude", "include", "renames", "renames.alias", "blacklist", "whitelist", SYNTAX, NULLS],
        package: KAFKA,
        constructor: Constructor::PerPart(super::replace_field::build),
    },
    TransformInfo {
        name: "SanitizeNames",
        summary: "Replaces the characters that Avro forbids in the names of types, fields and enum symbols.",
        options: &["mode"],
        package: KAFKA,
        constructor: Constructor::PerPart(super::sanitize_names::build),
    },
    TransformInfo {
        name: "SetSchemaMetadata",
        summary: "Sets the namespace, name and version of the schema's top-level type.",
        options: &["schema.namespace", "schema.name", "schema.version", "schema.alias", NULLS],
        package: KAFKA,
        constructor: Constructor::PerPart(super::set_schema_metadata::build),
    },
    TransformInfo {
        name: "TimestampConverter",
        summary: "Converts times between text, Unix time, and the types Date, Time and Timestamp.",
        options: &["target.type", "field", "fields", "format", "unix.precision", "target.precision", SYNTAX, NULLS],
        package: KAFKA,
        constructor: Constructor::PerPart(super::timestamp_converter::build),
    },
    TransformInfo {
        name: "TimestampRouter",
        summary: "Names the topic after the record's timestamp.",
        options: &["topic.format", "timestamp.format"],
        package: KAFKA,
        constructor: Constructor::Whole(super::timestamp_router::build),
    },
    TransformInfo {
        name: "TimezoneConverter",
        summary: "Moves the timestamps of a change event into another time zone.",
        options: &["converted.timezone", "include.list", "exclude.list"],
        package: DEBEZIUM,
        constructor: Constructor::Whole(debezium::timezone_converter::build),
    },
    TransformInfo {
        name: "ToLogicalTopicRouter",
        summary: "Is the newer name of ByLogicalTableRouter.",
        options: TABLE_ROUTER_OPTIONS,
        package: DEBEZIUM,
        constructor: Constructor::Staged(debezium::logical_table_router::build_renamed),
    },
    TransformInfo {
        name: "ToLogicalTypes",
        summary: "Turns Debezium's times and decimals into Avro's logical types.",
        options: &["timestamps", "text.precision", "drop.offsets", "decimal.precision", "decimal.scale", "exclude"],
        package: KAFKA,
        constructor: Constructor::PerPart(super::to_logical_types::build),
    },
    TransformInfo {
        name: "TombstoneHandler",
        summary: "Drops tombstones, or fails on them.",
        options: &["behavior"],
        package: CONFLUENT,
        constructor: Constructor::Whole(confluent::tombstone_handler::build),
    },
    TransformInfo {
        name: "UnwrapFromEnvelope",
        summary: "Is the old name of ExtractNewRecordState, and drops deletes unless told otherwise.",
        options: &[
            "delete.handling.mode",
            "drop.deletes",
            "drop.tombstones",
            "operation.header",
            "add.fields",
            "add.fields.prefix",
            "add.headers",
            "add.headers.prefix",
            "route.by.field",
            NULLS,
        ],
        package: DEBEZIUM,
        constructor: Constructor::Whole(debezium::extract_new_record_state::build_old),
    },
    TransformInfo {
        name: "ValueToKey",
        summary: "Replaces the key with a record made from fields of the value.",
        options: &["fields", SYNTAX, NULLS],
        package: KAFKA,
        constructor: Constructor::Whole(super::value_to_key::build),
    },
    TransformInfo {
        name: "io.confluent.connect.transforms.Filter",
        summary: "Keeps or drops the records that meet a condition.",
        options: &["filter.condition", "filter.type", "missing.or.null.behavior"],
        package: "",
        constructor: Constructor::PerPart(confluent::filter::build),
    },
    TransformInfo {
        name: "io.confluent.connect.transforms.Flatten",
        summary: "Is the same as Flatten.",
        options: &["delimiter", "keep.nested", NULLS],
        package: "",
        constructor: Constructor::PerPart(super::flatten::build),
    },
    TransformInfo {
        name: "io.confluent.connect.transforms.ReplaceField",
        summary: "Is the same as ReplaceField, except that dots in names reach nested fields by default.",
        options: &["exclude", "include", "renames", "renames.alias", "blacklist", "whitelist", SYNTAX, NULLS],
        package: "",
        constructor: Constructor::PerPart(super::replace_field::build_nested),
    },
];

impl TransformInfo {
    /// Whether it comes as `$Key` and `$Value`.
    pub fn is_per_part(&self) -> bool {
        matches!(self.constructor, Constructor::PerPart(_) | Constructor::PerPartOrHeader(..))
    }
}
