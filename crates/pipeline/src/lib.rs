//! reschema's jobs: over Kafka ([`plan`], [`run`], [`verify`], [`offsets`]), over registries ([`migrate`])
//! and over files ([`file`](mod@file)).

mod error;
pub mod file;
mod job;
mod kafka;
pub mod migrate;
pub mod offsets;
mod placement;
pub mod plan;
mod preflight;
mod rewriter;
pub mod run;
pub mod verify;

pub use error::Error;
pub use job::{Host, Isolated, Job};
pub use kafka::default_client_configs;
use reschema_transform::internal::readable;

/// Datums nest up to the scanner's limit, which unoptimised builds need room for.
pub const STACK_BYTES: usize = 32 << 20;
