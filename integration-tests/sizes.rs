//! A record is too large only if its own size says so, and then the job tells what would help.

use reschema_sandbox::CapturedRecord;
use serde_json::{Map, Value, json};

use crate::support::{Stage, json_job, numbered};

const LIMIT: &str = "--set target.message.max.bytes=10000";

/// Creates `topic` with three JSON records, of which the second has this value.
fn stage_with(topic: &str, second: Value) -> Stage {
    let stage = Stage::schemaless();
    stage.create(topic, 1, &[]);
    let mut records = numbered(topic, 1, 0..3);
    records[1] = CapturedRecord { value: Some(second.to_string().into_bytes()), ..records[1].clone() };
    stage.produce(&records);
    stage
}

fn over_the_limit() -> Value {
    json!({ "text": "x".repeat(20_000) })
}

/// Flattening repeats the long name for each field, so only the output is over the limit.
fn over_the_limit_when_flattened() -> Value {
    let fields: Map<_, _> = (0..100).map(|number| (format!("f{number}"), json!(0))).collect();
    json!({ "x".repeat(200): fields })
}

#[test]
fn a_full_producer_queue_makes_no_record_bad() {
    let stage = Stage::schemaless();
    let total = 12_000;
    stage.create("queue", 8, &[]);
    stage.produce(&numbered("queue", 8, 0..total));
    // The queue is full at every record, and is often emptied just as the worker finds it so.
    let queue = "--set target.queue.buffering.max.messages=1 --set target.linger.ms=0 --set tasks.max=8";
    let line = format!("run {} {queue} --set errors.tolerance=all --until-end --format json", json_job("queue"));
    let finished = stage.run(&line).expect(0, &[]);
    assert_eq!(finished.json()["topics"][0]["skipped"], 0, "{}", finished.err);
    let mut copied: Vec<_> = stage.read("out.queue").into_iter().map(|copy| copy.value).collect();
    copied.sort();
    copied.dedup();
    assert_eq!(copied.len(), total as usize);
}

#[test]
fn a_record_over_the_limit_is_bad_and_verify_counts_it_as_skipped() {
    let stage = stage_with("oversize", over_the_limit());
    let job = format!("{} {LIMIT}", json_job("oversize"));
    stage.run(&format!("run {job} --until-end")).expect(1, &["offset 1", "target.message.max.bytes"]);
    assert_eq!(stage.committed("oversize", "oversize"), Some(1));

    let job = format!("{job} --set errors.tolerance=all --format json");
    let ran = stage.run(&format!("run {job} --until-end")).expect(0, &[]).json();
    assert_eq!(ran["topics"][0]["skipped"], 1);
    let verified = stage.run(&format!("verify {job}")).expect(0, &[]).json();
    assert_eq!([&verified["topics"][0]["matched"], &verified["topics"][0]["skipped"]], [2, 1]);
}

#[test]
fn a_record_that_grows_past_the_limit_is_a_dead_letter_to_verify_too() {
    let stage = stage_with("swollen", over_the_limit_when_flattened());
    let letters = "--set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.swollen";
    let job = format!("{} --flatten {LIMIT} {letters} --format json", json_job("swollen"));
    let ran = stage.run(&format!("run {job} --until-end")).expect(0, &[]).json();
    assert_eq!(ran["topics"][0]["dead_lettered"], 1);
    let verified = stage.run(&format!("verify {job}")).expect(0, &[]).json();
    assert_eq!([&verified["topics"][0]["matched"], &verified["topics"][0]["dead_lettered"]], [2, 1]);
}

#[test]
fn a_record_too_large_for_a_dead_letter_stops_the_job_with_the_key_that_helps() {
    let stage = stage_with("huge", over_the_limit());
    let letters = "--set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.huge";
    let command = format!("run {} {letters} --until-end", json_job("huge"));
    let stopped = stage.run(&format!("{command} {LIMIT}")).expect(1, &["offset 1", "target.message.max.bytes"]);
    assert_eq!(stage.committed("huge", "huge"), Some(1));
    assert!(!stopped.err.contains("errors.tolerance"), "it advises a key that is already set: {}", stopped.err);

    stage.run(&format!("{command} --set target.message.max.bytes=30000")).expect(0, &[]);
    assert_eq!(stage.read("out.huge").len(), 3);
}
