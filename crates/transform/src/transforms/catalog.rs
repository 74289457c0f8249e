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
    pub(super) builder: Builder,
}

pub(super) enum Builder {
    PerPart(fn(Part, &mut Options) -> Built),
    Whole(fn(&mut Options) -> Built),
    /// It also comes as `$Header`.
    PerPartOrHeader(fn(Part, &mut Options) -> Built, fn(&mut Options) -> Built),
    /// It is several steps.
    Staged(fn(&mut Options) -> Result<Steps, ConfigError>),
}

pub(super) type Steps = Vec<Box<dyn Transform>>;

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

/// The router has two names.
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
        builder: Builder::Staged(debezium::logical_table_router::build),
    },
    TransformInfo {
        name: "Cast",
        summary: "Changes the type of fields, or of the whole key or value.",
        options: &["spec", SYNTAX, NULLS],
        package: KAFKA,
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
        package: KAFKA,
        builder: Builder::PerPart(super::conform::build),
    },
    TransformInfo {
        name: "Drop",
        summary: "Makes the key or value null.",
        options: &["schema.behavior"],
        package: CONFLUENT,
        builder: Builder::PerPart(confluent::drop::build),
    },
    TransformInfo {
        name: "DropHeaders",
        summary: "Removes every header of these names.",
        options: &["headers"],
        package: KAFKA,
        builder: Builder::Whole(super::drop_headers::build),
    },
    TransformInfo {
        name: "EventRouter",
        summary: "Makes the event that a row of an outbox table describes.",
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
        builder: Builder::Whole(debezium::event_router::build),
    },
    TransformInfo {
        name: "ExtractField",
        summary: "Makes one field the whole key or value.",
        options: &["field", SYNTAX, NULLS],
        package: KAFKA,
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
        package: DEBEZIUM,
        builder: Builder::Whole(debezium::extract_new_record_state::build),
    },
    TransformInfo {
        name: "ExtractTopic",
        summary: "Names the topic after the key, the value or one of their fields. ExtractTopic$Header takes a header.",
        options: &["field", "field.format", "skip.missing.or.null"],
        package: CONFLUENT,
        builder: Builder::PerPartOrHeader(confluent::extract_topic::build, confluent::extract_topic::build_for_header),
    },
    TransformInfo {
        name: "Filter",
        summary: "Drops the record.",
        options: &[],
        package: KAFKA,
        builder: Builder::Whole(super::filter::build),
    },
    TransformInfo {
        name: "Flatten",
        summary: "Turns nested records into one.",
        options: &["delimiter", "keep.nested", NULLS],
        package: KAFKA,
        builder: Builder::PerPart(super::flatten::build),
    },
    TransformInfo {
        name: "HeaderFrom",
        summary: "Copies or moves fields into headers.",
        options: &["fields", "headers", "operation", SYNTAX, NULLS],
        package: KAFKA,
        builder: Builder::PerPart(super::header_from::build),
    },
    TransformInfo {
        name: "HoistField",
        summary: "Wraps the key or value in a record of one field.",
        options: &["field"],
        package: KAFKA,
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
        package: KAFKA,
        builder: Builder::PerPart(super::insert_field::build),
    },
    TransformInfo {
        name: "InsertHeader",
        summary: "Appends a header.",
        options: &["header", "value.literal"],
        package: KAFKA,
        builder: Builder::Whole(super::insert_header::build),
    },
    TransformInfo {
        name: "MaskField",
        summary: "Replaces values with zero, nothing, or a replacement.",
        options: &["fields", "replacement", SYNTAX, NULLS],
        package: KAFKA,
        builder: Builder::PerPart(super::mask_field::build),
    },
    TransformInfo {
        name: "MessageTimestampRouter",
        summary: "Names the topic after a time in the value.",
        options: &["message.timestamp.keys", "message.timestamp.format", "topic.format", "topic.timestamp.format"],
        package: CONFLUENT,
        builder: Builder::Whole(confluent::message_timestamp_router::build),
    },
    TransformInfo {
        name: "RegexRouter",
        summary: "Renames topics whose whole name matches.",
        options: &["regex", "replacement"],
        package: KAFKA,
        builder: Builder::Whole(super::regex_router::build),
    },
    TransformInfo {
        name: "RenameTypes",
        summary: "Renames every named type whose whole full name matches.",
        options: &["regex", "replacement"],
        package: KAFKA,
        builder: Builder::PerPart(super::rename_types::build),
    },
    TransformInfo {
        name: "RepairSchema",
        summary: "Mends defaults and decimals.",
        options: &[],
        package: KAFKA,
        builder: Builder::PerPart(super::repair_schema::build),
    },
    TransformInfo {
        name: "ReplaceField",
        summary: "Drops and renames fields.",
        options: &["exclude", "include", "renames", "renames.alias", "blacklist", "whitelist", SYNTAX, NULLS],
        package: KAFKA,
        builder: Builder::PerPart(super::replace_field::build),
    },
    TransformInfo {
        name: "SanitizeNames",
        summary: "Makes names legal.",
        options: &["mode"],
        package: KAFKA,
        builder: Builder::PerPart(super::sanitize_names::build),
    },
    TransformInfo {
        name: "SetSchemaMetadata",
        summary: "Sets the root's namespace, name and version.",
        options: &["schema.namespace", "schema.name", "schema.version", "schema.alias", NULLS],
        package: KAFKA,
        builder: Builder::PerPart(super::set_schema_metadata::build),
    },
    TransformInfo {
        name: "TimestampConverter",
        summary: "Converts between text, numbers and time types.",
        options: &["target.type", "field", "fields", "format", "unix.precision", "target.precision", SYNTAX, NULLS],
        package: KAFKA,
        builder: Builder::PerPart(super::timestamp_converter::build),
    },
    TransformInfo {
        name: "TimestampRouter",
        summary: "Names the topic after the record's timestamp.",
        options: &["topic.format", "timestamp.format"],
        package: KAFKA,
        builder: Builder::Whole(super::timestamp_router::build),
    },
    TransformInfo {
        name: "TimezoneConverter",
        summary: "Moves the timestamps of a change event into another time zone.",
        options: &["converted.timezone", "include.list", "exclude.list"],
        package: DEBEZIUM,
        builder: Builder::Whole(debezium::timezone_converter::build),
    },
    TransformInfo {
        name: "ToLogicalTopicRouter",
        summary: "Is the newer name of ByLogicalTableRouter.",
        options: TABLE_ROUTER_OPTIONS,
        package: DEBEZIUM,
        builder: Builder::Staged(debezium::logical_table_router::build_renamed),
    },
    TransformInfo {
        name: "ToLogicalTypes",
        summary: "Turns Debezium's times and decimals into Avro's logical types.",
        options: &["timestamps", "text.precision", "drop.offsets", "decimal.precision", "decimal.scale", "exclude"],
        package: KAFKA,
        builder: Builder::PerPart(super::to_logical_types::build),
    },
    TransformInfo {
        name: "TombstoneHandler",
        summary: "Drops tombstones, or fails on them.",
        options: &["behavior"],
        package: CONFLUENT,
        builder: Builder::Whole(confluent::tombstone_handler::build),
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
        builder: Builder::Whole(debezium::extract_new_record_state::build_old),
    },
    TransformInfo {
        name: "ValueToKey",
        summary: "Makes the key of some fields of the value.",
        options: &["fields", SYNTAX, NULLS],
        package: KAFKA,
        builder: Builder::Whole(super::value_to_key::build),
    },
    TransformInfo {
        name: "io.confluent.connect.transforms.Filter",
        summary: "Keeps or drops the records that meet a condition.",
        options: &["filter.condition", "filter.type", "missing.or.null.behavior"],
        package: "",
        builder: Builder::PerPart(confluent::filter::build),
    },
    TransformInfo {
        name: "io.confluent.connect.transforms.Flatten",
        summary: "Is the same as Flatten.",
        options: &["delimiter", "keep.nested", NULLS],
        package: "",
        builder: Builder::PerPart(super::flatten::build),
    },
    TransformInfo {
        name: "io.confluent.connect.transforms.ReplaceField",
        summary: "Is ReplaceField, in which dots reach nested fields.",
        options: &["exclude", "include", "renames", "renames.alias", "blacklist", "whitelist", SYNTAX, NULLS],
        package: "",
        builder: Builder::PerPart(super::replace_field::build_nested),
    },
];

impl TransformInfo {
    /// Whether it comes as `$Key` and `$Value`.
    pub fn is_per_part(&self) -> bool {
        matches!(self.builder, Builder::PerPart(_) | Builder::PerPartOrHeader(..))
    }
}
