//! Running a chain on records: a finished draft is compiled to a program, and a plan picks the program for each record.

mod compile;
mod identity;
mod outcome;
mod output;
mod plan;
mod program;
mod readers;
mod rewritten;
mod schema_only;
mod text;
mod variant;

pub use outcome::Outcome;
pub use plan::{Exploration, Plan};
pub use rewritten::Rewritten;
pub use schema_only::is_plain_bytes;
