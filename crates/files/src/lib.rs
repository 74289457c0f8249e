//! What the commands that work on files share: reading text files and Avro IDL, resolving the references between
//! schema files on the disk or in git, and applying a job's transforms to a file instead of a topic.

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
