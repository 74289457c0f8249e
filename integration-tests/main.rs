//! The binary, as users run it. Tests that need servers fetch and start a real Kafka and real Apicurio
//! registries, which takes Java and Maven, and fail if they cannot.

mod apicurio;
mod captures;
mod chaos;
mod check;
mod connect;
mod delivery;
mod demo;
mod encryption;
mod files;
mod histories;
mod ids;
mod imports;
mod interface;
mod job_files;
mod limits;
mod migrate;
mod migration;
mod offsets;
mod plan;
mod protobuf;
mod public;
mod security;
mod service;
#[allow(dead_code, unused_imports, reason = "the benchmarks use the rest of it")]
mod support;
mod targets;
mod transforms;
mod unwell;
mod verify;
