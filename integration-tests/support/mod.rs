//! What the tests stand on.

mod command;
mod http;
mod instance;
mod java;
mod pair;
mod proxy;
mod python;
mod servers;
mod snapshot;
mod stage;
pub mod worker;

pub use command::{Finished, Folder, Running, job_file, reschema, wait_until};
pub use http::{Gate, get, serve};
pub use instance::Instance;
pub use java::{SERVICES, ask_java, class_path, java, succeed};
pub use pair::{Pair, call, frame, importing, keyed, one, protobuf};
pub use proxy::{Proxy, Reply, request};
pub use python::run_python;
pub use servers::{Apicurio, IMAGE_CLUSTER_ID, Kafka, SECOND_KAFKA, free_ports};
pub use snapshot::{assert_shape, assert_snapshot};
pub use stage::{Stage, avro, json_job, numbered, numbered_with_keys};
