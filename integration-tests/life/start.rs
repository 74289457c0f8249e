//! `start.from`.

use serde_json::json;

use super::{numbers, scene};
use crate::support::{Stage, json_job, numbered};

#[test]
fn latest_applies_once_and_not_to_a_partition_that_comes_later() {
    let (stage, job) = scene("from-latest", 2, 0..1);
    let job = format!("{job} --set start.from=latest");
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.grow("from-latest", 3);
    stage.produce(&numbered("from-latest", 3, 1..7));
    stage.run(&format!("run {job} --until-end --set target.topic.add.partitions=true")).expect(0, &[]);
    assert_eq!(numbers(&stage, "out.from-latest"), Vec::from_iter(1..7));
    stage.run(&format!("verify {job}")).expect(0, &["6 records matched", "began after the first 1 offset"]);
}

#[test]
fn a_time_begins_at_the_first_record_of_that_time_and_verify_knows_where_that_was() {
    let stage = Stage::schemaless();
    let mut records = numbered("from-time", 2, 0..7);
    stage.create("from-time", 2, &[]);
    // Partition 1 has no record that is late enough.
    for (record, day) in records.iter_mut().zip([1, 1, 3, 1, 1, 1, 4]) {
        record.timestamp = day * 86_400_000;
    }
    stage.produce(&records);
    let job = json_job("from-time");
    stage.run(&format!("run {job} --until-end --set start.from=1970-01-04T01:00:00+01:00")).expect(0, &[]);
    assert_eq!(numbers(&stage, "out.from-time"), [2, 4, 6]);
    // The positions say where the job began, whatever its keys say now.
    let report = stage.run(&format!("verify {job} --format json")).expect(0, &[]).json();
    assert_eq!([&report["topics"][0]["matched"], &report["topics"][0]["before_start"]], [&json!(3), &json!(4)]);
}

#[test]
fn another_groups_offsets_are_taken_and_left_as_they_are() {
    let (stage, job) = scene("from-group", 2, 0..10);
    stage.commit("from-app", "from-group", &[3]);
    stage.run(&format!("run {job} --until-end --set start.from=group:from-app")).expect(0, &[]);
    assert_eq!(numbers(&stage, "out.from-group"), [1, 3, 5, 6, 7, 8, 9]);
    assert_eq!(stage.committed("from-app", "from-group"), Some(3));

    stage.run(&format!("offsets {job} --group from-app")).expect(0, &[]);
    stage.commit("from-slow", "from-group", &[2]);
    stage.run(&format!("offsets {job} --group from-slow --apply")).expect(1, &["the job began at 3"]);
}

#[test]
fn a_place_that_makes_no_sense_is_refused_before_anything_is_written() {
    let (stage, job) = scene("from-wrong", 1, 0..1);
    stage.commit("from-far", "from-wrong", &[500]);
    for (place, why) in [
        ("newest", "must be earliest, latest"),
        ("2026-01-31T08:00:00", "with its zone"),
        ("9000-01-01", "is in the future"),
        ("group:from-nobody", "has no committed offsets for the job's topics"),
        ("group:from-far", "group from-far is at offset 500"),
    ] {
        for command in ["plan", "run --until-end"] {
            stage.run(&format!("{command} {job} --set start.from={place}")).expect(2, &["start.from", why]);
        }
    }
    assert_eq!(stage.partitions("out.from-wrong"), 0);
}
