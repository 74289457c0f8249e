//! A job's life: where it begins, whose its positions are, and the commands that look at it or move it.

mod across;
mod cat;
mod identity;
mod rates;
mod replay;
mod reset;
mod start;
mod status;

use std::ops::Range;

use reschema_sandbox::CapturedRecord;
use serde_json::Value;

use crate::support::{Stage, avro, json_job, numbered};

/// A topic of numbered records, and the flags of the job that copies it to `out.<topic>`.
fn scene(topic: &str, partitions: i32, numbers: Range<i32>) -> (Stage, String) {
    let stage = Stage::schemaless();
    stage.create(topic, partitions, &[]);
    stage.produce(&numbered(topic, partitions, numbers));
    (stage, json_job(topic))
}

/// The numbers in a topic, in rising order.
fn numbers(stage: &Stage, topic: &str) -> Vec<i32> {
    let number = |record: CapturedRecord| {
        serde_json::from_slice::<Value>(&record.value.unwrap()).unwrap()["a"]["n"].as_i64().unwrap() as i32
    };
    let mut numbers: Vec<_> = stage.read(topic).into_iter().map(number).collect();
    numbers.sort_unstable();
    numbers
}

fn not_json(topic: &str) -> CapturedRecord {
    avro(topic, &[], b"{not JSON")
}
