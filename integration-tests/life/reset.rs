//! `reset`.

use serde_json::json;

use super::{numbers, scene};
use crate::support::{assert_shape, numbered, wait_until};

#[test]
fn it_reports_first_and_moves_only_the_topics_that_are_named() {
    let (stage, _) = scene("again-a", 1, 0..3);
    stage.create("again-b", 1, &[]);
    stage.produce(&numbered("again-b", 1, 0..2));
    stage.folder.write("job", "name=again\ntopics.regex=again-.\ntarget.topic=out.${topic}\nvalue.format=json");
    stage.run("run -c job --until-end").expect(0, &[]);

    stage.run("reset -c job").expect(0, &["Nothing was changed", "would hold duplicates", "5 offsets again"]);
    stage.create("again-other", 1, &[]);
    stage.run("reset -c job --topics again-a,again-other --apply").expect(2, &["again-other is not one of the job's"]);
    stage.run("reset -c job --topics-regex again-o.*").expect(2, &["matches none of the job's topics"]);
    stage.run("reset -c job --topics-regex again-[bo].*").expect(0, &["in 1 partition."]);
    assert_eq!(stage.committed("again", "again-a"), Some(3));
    let report =
        stage.run("reset -c job --topics again-a --apply --format json").expect(0, &["will hold duplicates"]).json();
    assert_shape("reset", &report);
    let moved = json!({ "topic": "again-a", "partition": 0, "current": 3, "offset": 0, "end": 3, "repeated": 3, "skipped": 0, "before_start": 0 });
    assert_eq!(report, json!({ "applied": true, "partitions": [moved] }));
    assert_eq!(numbers(&stage, "out.again-a"), [0, 1, 2], "no record is deleted");

    stage.run("run -c job --until-end").expect(0, &[]);
    assert_eq!([numbers(&stage, "out.again-a"), numbers(&stage, "out.again-b")], [vec![0, 0, 1, 1, 2, 2], vec![0, 1]]);
    stage.run("verify -c job").expect(0, &["5 records matched"]);
}

#[test]
fn a_move_forward_says_what_it_skips_and_verify_begins_there() {
    let (stage, job) = scene("ahead", 1, 0..3);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.produce(&numbered("ahead", 1, 3..7));
    stage.run("reset --name ahead --topics ahead --to latest --apply").expect(2, &["pass --from latest"]);
    assert_eq!(stage.committed("ahead", "ahead"), Some(3));
    stage.run(&format!("reset {job} --from latest --apply")).expect(0, &["will skip 4 offsets"]);
    stage.produce(&numbered("ahead", 1, 7..9));
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(numbers(&stage, "out.ahead"), [0, 1, 2, 7, 8]);
    stage.run(&format!("verify {job}")).expect(0, &["2 records matched", "began after the first 7 offsets"]);
    stage
        .run(&format!("reset {job}"))
        .expect(0, &["2 offsets again", "7 offsets from before the place where it began"]);
}

#[test]
fn a_live_job_and_a_place_that_does_not_exist_are_refused() {
    let (stage, job) = scene("busy", 1, 0..5);
    let service = stage.start(&format!("run {job}"));
    wait_until("the job commits", || stage.committed("busy", "busy") == Some(5));
    for flag in ["", "--apply"] {
        stage.run(&format!("reset {job} {flag}")).expect(2, &["the job busy has live members"]);
    }
    service.signal("TERM").expect(0, &[]);

    stage.commit("busy-reader", "busy", &[1]);
    stage.truncate("busy", 3);
    stage
        .run(&format!("reset {job} --apply --from group:busy-reader"))
        .expect(2, &["--from", "starts at offset 3 and ends at 5"]);
    stage.run(&format!("reset {job} --apply --from 12")).expect(2, &["--from", "neither a date"]);
    assert_eq!(stage.committed("busy", "busy"), Some(5));
}
