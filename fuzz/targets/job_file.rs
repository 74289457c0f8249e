//! Any text as a job file, through to the job.
#![no_main]

#[path = "../../crates/reschema/src/job_file/formats.rs"]
mod formats;

use reschema_pipeline::{Isolated, Job};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(mut pairs) = formats::parse(text) else { return };
    // librdkafka loads files that some of its properties name.
    pairs.retain(|(key, _)| !key.contains("plugin"));
    Job::new(pairs.into_iter().collect(), &Isolated).ok();
});
