//! reschema's jobs: over Kafka ([`plan`], [`run`], [`verify`], [`offsets`]), over registries ([`migrate`])
//! and over files ([`file`](mod@file)).
//!
//! The commands over Kafka share two modules. `process` decides what becomes of a record, without I/O, and `prepare`
//! does the I/O that a decision needs.

mod connect;
mod error;
pub mod file;
mod job;
pub mod migrate;
pub mod offsets;
mod placement;
pub mod plan;
mod prepare;
mod process;
mod progress;
pub mod run;
pub mod verify;

pub use error::{Error, Gap};
pub use job::{Host, Isolated, Job};

/// Datums nest up to the scanner's limit, which unoptimised builds need room for.
pub const STACK_BYTES: usize = 32 << 20;
