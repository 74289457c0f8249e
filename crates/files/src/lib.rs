//! What the commands that work on files share: reading text as editors save it, resolving the references between
//! schema files, and applying a chain to a schema that belongs to no record in Kafka.

mod chain;
mod error;
pub mod schema_files;
pub mod text_file;

pub use chain::{ChainError, FileChain, RewrittenSchema};
pub use error::{Error, SchemaError, TextError};
