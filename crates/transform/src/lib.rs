//! Kafka Connect's transforms, compiled to programs over bytes.
//!
//! A [`Chain`] is the list of a job's transforms, read from Connect's configuration keys. For a topic and its schemas
//! it makes a [`Plan`]. The plan works out once what the transforms do to those schemas, and after that only checks and
//! copies the bytes of each record.
//!
//! This example flattens a nested record, and rewrites one value:
//!
//! ```
//! use reschema_schema_model::Schema;
//! use reschema_transform::{Chain, Input, Part, Record};
//!
//! let chain = Chain::from_config([("transforms", "flat"), ("transforms.flat.type", "Flatten$Value")])?;
//! let schema = Schema::parse(
//!     r#"{"type":"record","name":"Order","fields":[{"name":"ship","type":
//!         ["null",{"type":"record","name":"Address","fields":[{"name":"zip","type":"int"}]}]}]}"#,
//! )?;
//! let mut plan = chain.plan("orders", Input::Bytes, Input::Avro(schema));
//!
//! // The Avro encoding of {"ship": {"zip": 42}}.
//! let rewritten = plan.apply(Record::new(None, Some(&[0x02, 0x54])))?.expect("nothing is filtered");
//! let flat = rewritten.outcome().schema(Part::Value).expect("the value is Avro");
//! assert!(flat.to_string().contains("ship_zip"));
//! let mut value = Vec::new();
//! rewritten.write(Part::Value, &mut value)?;
//! // {"ship_zip": 42} has the same encoding.
//! assert_eq!(value, [0x02, 0x54]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

// Each stage uses only those before it: format, convert, config, converter, draft, transforms, chain, exec. All of them
// use `record`, `finding` and `error`.
mod chain;
mod config;
mod convert;
mod converter;
mod draft;
mod error;
mod exec;
mod finding;
mod format;
mod record;
mod transforms;

pub use chain::Chain;
pub use config::ConfigError;
pub use converter::{Converter, DecimalFormat, Envelope};
pub use error::Error;
pub use exec::{Outcome, Plan, Rewritten};
pub use finding::Finding;
pub use record::{Format, Header, Input, Part, Record};

/// Items that reschema's own crates share. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::config::pattern::Pattern;
    pub use crate::config::usage::Usage;
    pub use crate::config::{closest, parse_boolean, split_list};
    pub use crate::draft::changes::{Change, Changes, FieldSource, ValueSource};
    pub use crate::draft::redaction::Redaction;
    pub use crate::draft::value_changes::ValueChange;
    pub use crate::exec::{Exploration, is_plain_bytes};
    pub use crate::finding::FindingKind;
    pub use crate::format::avro::varint::{read_long, write_long};
    pub use crate::transforms::catalog::{CATALOG, PREDICATES};
    pub use crate::transforms::conform::{RegistrySide, SchemaLocation, SchemaSource, SubjectLocation};

    /// Keys and values as JSON for people.
    pub mod readable {
        pub use crate::convert::readable::{avro, opaque, value};
        pub use crate::converter::unframed;
    }
}
