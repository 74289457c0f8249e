//! reschema's jobs: over Kafka ([`plan`], [`run`], [`verify`], [`offsets`], [`scan`]), over registries
//! ([`migrate`], [`registry`]) and over files ([`file`](mod@file)).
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
pub mod registry;
pub mod run;
pub mod scan;
pub mod verify;

pub use error::{Error, Gap};
pub use job::{Host, Isolated, Job, Side};

/// Datums nest up to the scanner's limit, which unoptimised builds need room for.
pub const STACK_BYTES: usize = 32 << 20;
