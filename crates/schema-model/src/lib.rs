//! A lossless model of Avro schemas.
//!
//! [`Schema::parse`] is lenient: it reads schemas with illegal names or wrong defaults, because
//! people bring those in order to repair them. [`Schema::flaws`] lists what is wrong. Printing
//! keeps every attribute, known or not, and the spelling of every number.
//!
//! ```
//! use reschema_schema_model::Schema;
//!
//! let text = r#"{"type":"record","name":"stock","namespace":"eu-west","fields":[{"name":"n","type":{"type":"int","connect.type":"int16"}}]}"#;
//! let schema = Schema::parse(text)?;
//! assert_eq!(schema.to_string(), text);
//! assert_eq!(schema.name().map(|name| name.as_str()), Some("eu-west.stock"));
//! // Avro allows no dash in a namespace, so other parsers would refuse this schema.
//! assert!(schema.flaws()[0].is_fatal());
//! # Ok::<(), reschema_schema_model::ParseError>(())
//! ```

#![warn(missing_docs)]

mod compatibility;
mod default;
mod equality;
mod flaw;
#[allow(missing_docs, reason = "exported only through the hidden `graph`")]
mod fragment;
mod java_equality;
#[allow(missing_docs, reason = "exported only through the hidden `graph`")]
mod json;
mod level;
#[doc(hidden)]
#[allow(missing_docs, reason = "it is for reschema's own crates")]
pub mod limits;
#[allow(missing_docs, reason = "exported only through the hidden `graph`")]
mod logical;
mod name;
mod parse;
mod print;
#[allow(missing_docs, reason = "exported only through the hidden `graph`")]
mod resolve;
mod schema;
#[allow(missing_docs, reason = "exported only through the hidden `graph`")]
mod types;

pub use compatibility::{Incompatibility, IncompatibilityKind};
pub use flaw::{Flaw, FlawKind};
pub use level::{Conflict, Direction, Level, UnknownLevel};
pub use name::Name;
pub use parse::ParseError;
pub use schema::Schema;

/// The inside of a schema, for reschema's own crates. It may change in any release.
#[doc(hidden)]
pub mod graph {
    pub use crate::fragment::{Declared, Fragment};
    pub use crate::java_equality::{RESERVED_ON_TYPES, is_same_value};
    pub use crate::json::{Attributes, Json};
    pub use crate::logical::Temporal;
    pub use crate::name::is_portable_name;
    pub use crate::resolve::Resolver;
    pub use crate::types::{Body, Definition, Field, Graph, Kind, Primitive, Type, TypeId};
}
