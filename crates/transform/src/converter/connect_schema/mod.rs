//! Converts between Connect's schemas, as an envelope has them in JSON, and Avro schemas. What Avro has no place for is
//! kept in the attributes that Confluent's `AvroConverter` uses: `connect.name`, `connect.version` and so on.

mod defaults;
mod parse;
mod print;

use reschema_schema_model::graph::{Field, Graph, Kind, Type};

pub(super) use self::parse::parse;
pub(crate) use self::print::lost_logical_types;
pub(super) use self::print::print;

/// What Confluent's converter calls a record that has no name. Further ones are numbered from 2.
pub(crate) const UNNAMED: &str = "io.confluent.connect.avro.ConnectDefault";

const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

/// Connect's logical types, each with Avro's.
pub(super) const LOGICAL_TYPES: [(&str, &str); 4] = [
    ("org.apache.kafka.connect.data.Date", "date"),
    ("org.apache.kafka.connect.data.Time", "time-millis"),
    ("org.apache.kafka.connect.data.Timestamp", "timestamp-millis"),
    (DECIMAL, "decimal"),
];

/// A record is one entry of a map if this attribute has the value [`MAP_ENTRY`]. An array of such records stands for a
/// map whose keys are not text.
const INTERNAL_TYPE: &str = "connect.internal.type";
const MAP_ENTRY: &str = "MapEntry";

/// The attribute that keeps Connect's schema of a map's text keys, if that is not a plain, required string.
const KEYS: &str = "connect.keys";

/// The fields for the key and the value, if `ty` stands for a map whose keys are not text.
pub(super) fn map_entry<'a>(graph: &'a Graph, ty: &Type) -> Option<&'a [Field; 2]> {
    let Kind::Array(item) = &ty.kind else { return None };
    let (id, _) = graph.record(item)?;
    let is_marked = graph[id].attributes.text(INTERNAL_TYPE) == Some(MAP_ENTRY)
        || graph[id].name.as_str() == "io.confluent.connect.avro.MapEntry";
    if is_marked { graph.fields(id).try_into().ok() } else { None }
}
