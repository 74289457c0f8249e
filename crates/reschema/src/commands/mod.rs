//! One file for each command: its arguments, its call into the pipeline, and its report.

pub mod cat;
pub mod check;
pub mod demo;
pub mod file;
pub mod migrate;
pub mod offsets;
pub mod plan;
pub mod proxy;
pub mod registry;
pub mod replay;
pub mod reset;
pub mod run;
pub mod schema;
pub mod shell;
pub mod status;
pub mod transforms;
pub mod verify;
