//! What the commands that work on files share: reading text as editors save it, Avro IDL, resolving the references
//! in a tree of schema files on the disk or in git, and applying a chain to a schema that belongs to no record in Kafka.

mod chain;
mod error;
mod format;
mod git;
pub mod idl;
pub mod paths;
pub mod schema_files;
pub mod storage;
pub mod text_file;
pub mod tree;

pub use chain::{ChainError, FileChain, RewrittenSchema};
pub use error::{Error, SchemaError, TextError};
pub use format::Format;
pub use git::Revision;
