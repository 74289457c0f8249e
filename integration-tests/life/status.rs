//! `status`, and the progress bar.

use reschema_sandbox::RegistryServer;
use reschema_testkit::record;
use serde_json::json;

use super::{not_json, scene};
use crate::support::{Stage, assert_shape, avro, numbered, wait_until};

#[test]
fn it_follows_a_job_from_before_its_start_to_a_bad_record() {
    let (stage, job) = scene("watched", 2, 0..10);
    let status = || stage.run(&format!("status {job} --format json")).expect(0, &[]).json();
    let summary = || {
        let topic = &status()["topics"][0];
        json!([topic["state"], topic["position"], topic["lag"], topic["targets"]])
    };
    assert_eq!(summary(), json!(["not started", null, 10, ["out.watched"]]));
    assert_eq!(
        (stage.partitions("out.watched"), stage.committed("watched", "watched")),
        (0, None),
        "nothing is changed"
    );

    let service = stage.start(&format!("run {job} --set errors.tolerance=pause"));
    wait_until("the job has caught up", || summary() == json!(["running", 10, 0, ["out.watched"]]));
    stage.produce(&[not_json("watched")]);
    wait_until("the pause is shown", || summary() == json!(["paused", 10, 1, ["out.watched"]]));
    let report = status();
    assert_shape("status", &report);
    assert_eq!(report["topics"][0]["partitions"][1]["member"], report["members"][0]["id"]);
    let words = ["watched is paused: partition 0, offset 5", "1 live member", "127.0.0.1"];
    assert_eq!(stage.run(&format!("status {job}")).expect(0, &words).out.matches("reschema cat").count(), 1);
    service.signal("TERM").expect(0, &[]);

    stage.run(&format!("run {job} --until-end")).expect(1, &[]);
    stage
        .run(&format!("status {job}"))
        .expect(0, &["stopped at a bad record", "reschema cat watched --partition 0 --offset 5"]);
    stage.run(&format!("run {job} --until-end --set errors.tolerance=all")).expect(0, &[]);
    stage.produce(&numbered("watched", 2, 0..3));
    assert_eq!(summary(), json!(["stopped", 11, 3, ["out.watched"]]));
}

#[test]
fn a_topic_that_is_refused_is_shown_and_a_registry_that_is_away_hides_no_lag() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("watched-clash", 1, &[]);
    let clash = record("V", &[("user", &record("U", &[("id", r#""int""#)])), ("user_id", r#""int""#)]);
    stage.produce(&[avro("watched-clash", &stage.register("watched-clash-value", &clash), &[2, 4])]);
    let status = "status --name watched-clash --topics watched-clash --to out.${topic} --flatten";
    stage.run(status).expect(0, &["watched-clash cannot start", "`user.id`", "1 offset behind"]);
    registry.fail_matching("/", 503);
    stage
        .run(&format!("{status} --set source.schema.registry.max.retries=0"))
        .expect(0, &["could not check whether", "1 offset behind"]);
    stage.run("status --topics watched-clash").expect(2, &["name", "is required"]);
}

#[test]
fn a_terminal_gets_a_bar_with_the_time_left_and_a_pipe_does_not() {
    let (stage, job) = scene("barred", 1, 0..40);
    let run = format!("run {job} --until-end --bootstrap-server {} --set max.records.per.second=40", stage.kafka);
    let on_terminal = format!("import pty, sys; pty.spawn([sys.argv[1], *'{run}'.split()])");
    let shown = stage.folder.shell(&format!(r#"TERM=xterm python3 -c "{on_terminal}" "$0""#));
    assert!(!shown.expect(0, &["/40 records, ", "s left"]).out.contains("0/0 records"));
    assert_eq!(
        stage.folder.run(&format!("{run} --set name=barred-2 --set target.topic=out.barred-2")).expect(0, &[]).err,
        ""
    );
}
