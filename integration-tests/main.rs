//! The binary, as users run it. Tests that need servers fetch and start a real Kafka and real Apicurio
//! registries, which takes Java and Maven, and fail if they cannot.

mod apicurio;
mod captures;
mod catching_up;
mod chaos;
mod check;
mod clusters;
mod commit_metadata;
mod compaction;
mod conform;
mod conform_java;
mod connect;
mod delivery;
mod demo;
mod encryption;
mod files;
mod foresight;
mod histories;
mod ids;
mod imports;
mod interface;
mod job_files;
mod json_formats;
mod limits;
mod migrate;
mod migration;
mod offsets;
mod outcomes;
mod partitions;
mod pausing;
mod plan;
mod protobuf;
mod proxy;
mod public;
mod registry;
mod rights;
mod security;
mod service;
mod sizes;
mod stopping;
#[allow(dead_code, unused_imports, reason = "the benchmarks use the rest of it")]
mod support;
mod targets;
mod transforms;
mod unwell;
mod verify;
