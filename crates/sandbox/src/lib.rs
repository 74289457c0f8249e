//! An in-process broker and schema registry, for the demo, for quick tests and for injecting faults.
//! Both listen on loopback. [`memory`] is a Kafka without sockets, for simulations.

mod broker;
mod capture;
pub mod memory;
mod registry;

pub use broker::Broker;
pub use capture::{Capture, CapturedRecord, CapturedSchema, produce};
pub use registry::RegistryServer;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the sandbox could not listen: {0}")]
    Io(#[from] std::io::Error),
    #[error("the sandbox's broker failed: {0}")]
    Kafka(#[from] reschema_kafka::Error),
    #[error("the captured test data is damaged: {0}")]
    Capture(String),
}
