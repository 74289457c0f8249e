//! Any text as a job file, through to the job.
#![no_main]

#[path = "../../crates/reschema/src/job_file/debezium_server.rs"]
mod debezium_server;
#[path = "../../crates/reschema/src/job_file/formats.rs"]
mod formats;
#[path = "../../crates/reschema/src/job_file/yaml.rs"]
mod yaml;

use reschema_pipeline::{Isolated, Job};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(mut pairs) = formats::parse(text) else { return };
    // librdkafka loads files that some of its properties name.
    pairs.retain(|(key, _)| !key.contains("plugin"));
    Job::new(pairs.into_iter().collect(), &Isolated).ok();
});
