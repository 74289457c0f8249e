//! Confluent's wire format, a schema registry client, and a rewriter that joins them to a chain of transforms.
//! A [`Rewriter`] takes records in the Confluent wire format, returns them rewritten in that format, and registers
//! the new schemas on the way.
//!
//! Calls to a registry block. From async code, make them on a thread that may block.
//!
//! This example gives the values of the topic `orders` a namespace. `url` is that of an empty schema registry.
//!
//! ```
//! use reschema_transform::{Chain, Record};
//! use reschema_wire::{Registry, Rewriter, RewriterOptions, SchemaId, SchemaText};
//!
//! # let server = reschema_sandbox::RegistryServer::start()?;
//! # let url = server.url();
//! let registry = Registry::builder(&url).build()?;
//! let orders = SchemaText::new(r#"{"type":"record","name":"orders","fields":[{"name":"id","type":"int"}]}"#);
//! assert_eq!(registry.register("orders-value", &orders)?, 1);
//!
//! let chain = Chain::from_config([
//!     ("transforms", "ns"),
//!     ("transforms.ns.type", "SetSchemaMetadata$Value"),
//!     ("transforms.ns.schema.namespace", "com.shop"),
//! ])?;
//! let mut options = RewriterOptions::default();
//! options.target_topic = "fixed.${topic}".into();
//! let mut rewriter = Rewriter::new(chain, registry.clone(), registry.clone(), options);
//!
//! // The magic byte 0, the schema id 1, and the Avro encoding of {"id": 42}.
//! let value = [0, 0, 0, 0, 1, 0x54];
//! let output = rewriter.rewrite("orders", Record::new(None, Some(&value)))?.expect("no transform drops records");
//! assert_eq!(output.topic(), "fixed.orders");
//! assert_eq!(output.value(), Some(&[0, 0, 0, 0, 2, 0x54][..]));
//!
//! // The record now names schema 2, which the rewriter has registered.
//! let rewritten = registry.schema(SchemaId::Id(2))?.expect("the schema is registered");
//! assert!(rewritten.text.contains("com.shop"));
//! assert_eq!(registry.subjects()?, ["fixed.orders-value", "orders-value"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod codec;
mod error;
mod frame;
mod lock;
mod options;
mod overrides;
mod parallel;
mod protobuf;
mod references;
mod registry;
mod rewriter;
mod stored;
mod sync;

pub use codec::Output;
pub use error::{Error, Problem};
pub use frame::{Frame, FrameError, SchemaId};
pub use options::{Encoding, LocalSchema, RewriterOptions, SubjectStrategy};
pub use registry::{Reference, Registry, RegistryBuilder, RegistryError, SchemaText, Version};
pub use rewriter::Rewriter;

/// What reschema's own crates need beyond the above. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::codec::{Codec, CodecError, Datum, OutputBuffer, RegistryNeed, Resolution};
    pub use crate::frame::foreign_framing;
    pub use crate::options::is_topic_name;
    pub use crate::overrides::{
        ALLOW_KEY, DEAD_LETTERS, ENCRYPTION_BREAKS, ENCRYPTION_DIFFERS, FOREIGN_POSITIONS, OTHER_TARGET, OVERRIDABLE,
        TARGET_LOST,
    };
    pub use crate::parallel::parallel_map;
    pub use crate::protobuf::{Messages, read_indexes};
    pub use crate::references::parse_with_references;
    pub use crate::registry::{
        Address, Compatibility, Config, FoundSchema, HeldVersion, SavedSubject, SavedVersion, Snapshot, describe,
        referred_subject, segment, split_context, unless_forbidden, version_path,
    };
    pub use crate::stored::{Aspect, StoredSchema};
    pub use crate::sync::{
        Access, Action, Catalog, HistoryEntry, MAX_UNKNOWN_IDS, MigratedVersion, Registrar, Registries, SubjectProblem,
        SubjectSurvey, SubjectVersion, Survey, SurveyedVersion, TopicSurvey, fixed_subject, is_record_name, not_copied,
        uncopied_settings,
    };
}
