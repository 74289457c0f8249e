//! reschema's jobs: over Kafka ([`plan`], [`run`], [`verify`], [`offsets`], [`status`], [`reset`], [`replay`],
//! [`cat`], [`scan`]), over registries ([`migrate`], [`registry`]) and over files ([`file`](mod@file)).
//!
//! The commands over Kafka share three modules. `process` decides what becomes of a record, without I/O, `prepare`
//! does the I/O that a decision needs, and `positions` knows how far the job is.

pub mod cat;
mod connect;
mod deserializer;
mod error;
pub mod file;
mod job;
mod letter;
pub mod migrate;
pub mod offsets;
mod placement;
pub mod plan;
mod positions;
mod prepare;
mod process;
pub mod registry;
pub mod replay;
pub mod reset;
pub mod run;
pub mod scan;
mod settled;
pub mod status;
mod throttle;
pub mod verify;
mod writer;

pub use error::{Error, Gap};
pub use job::{Host, Isolated, Job, Side};
pub use positions::{Start, parse_time};

/// The stack size of threads that rewrite records. Values may nest as deeply as the scanner allows, and unoptimised
/// builds need this much stack for that.
pub const STACK_BYTES: usize = 32 << 20;
