//! Exactly-once between two clusters. `chaos` puts it under faults.

use std::ops::Range;

use reschema_sandbox::CapturedRecord;
use serde_json::{Value, json};

use super::{not_json, numbers, scene};
use crate::support::{Finished, SECOND_KAFKA, Stage, numbered, wait_until};

const ONCE: &str = "--set delivery=exactly-once";

struct Scene {
    source: Stage,
    target: Stage,
    topic: &'static str,
    /// Without a `delivery`.
    job: String,
}

impl Scene {
    fn new(topic: &'static str, partitions: i32, numbers: Range<i32>) -> Self {
        let ((source, job), target) = (scene(topic, partitions, numbers), Stage::schemaless_on(&SECOND_KAFKA.address));
        let job = format!(
            "{job} --set target.bootstrap.servers={} --set target.session.timeout.ms=3000 --set target.transaction.timeout.ms=5000",
            target.kafka
        );
        Self { source, target, topic, job }
    }

    fn run(&self, line: &str) -> Finished {
        self.source.run(&format!("{line} {}", self.job))
    }

    fn copy_once(&self) -> Finished {
        self.run(&format!("run --until-end {ONCE}")).expect(0, &[])
    }

    fn add(&self, partitions: i32, numbers: Range<i32>) {
        self.source.produce(&numbered(self.topic, partitions, numbers));
    }

    fn copied(&self) -> Vec<i32> {
        let name = format!("out.{}", self.topic);
        self.target.await_settled(&name);
        numbers(&self.target, &name)
    }

    fn await_copies(&self, count: usize) {
        wait_until("the copies are committed", || self.target.read(&format!("out.{}", self.topic)).len() >= count);
    }
}

#[test]
fn the_target_keeps_the_positions_and_the_other_commands_work() {
    let scene = Scene::new("far", 3, 0..30);
    scene.source.produce(&[not_json("far")]);
    let job = format!("{ONCE} --set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.far");
    scene.run(&format!("plan {job}")).expect(0, &[]);
    assert_eq!(scene.target.partitions("__reschema-positions-far"), 0, "plan writes nothing");
    scene.run(&format!("run --until-end {job} --set tasks.max=2")).expect(0, &[]);
    assert_eq!((scene.copied(), scene.target.read("dead.far").len()), (Vec::from_iter(0..30), 1));

    assert_eq!(scene.target.setting("__reschema-positions-far", "cleanup.policy"), "compact");
    let stored = scene.target.read("__reschema-positions-far");
    let last = stored.iter().rfind(|record| record.key.as_deref() == Some(b"far:0")).unwrap();
    let last: Value = serde_json::from_slice(last.value.as_ref().unwrap()).unwrap();
    assert_eq!([&last["format"], &last["name"], &last["offset"]], [&json!(1), &json!("far"), &json!(11)]);
    assert_eq!(scene.source.committed("far", "far"), Some(11), "lag monitors on the source see it");

    scene.run(&format!("verify {job}")).expect(0, &["30 records matched"]);
    scene.source.commit("far-reader", "far", &[10, 0, 0]);
    let moved = scene.run(&format!("offsets {job} --group far-reader --apply --format json")).expect(0, &[]).json();
    assert_eq!(
        [&moved["partitions"][0]["source"], &moved["partitions"][1]["source"]],
        [&Value::Null, &json!("far:1:0")]
    );
}

#[test]
fn the_group_on_the_source_is_only_a_copy() {
    let scene = Scene::new("far-copy", 1, 0..10);
    scene.copy_once();
    for (round, moved_to) in [(1, Some(3)), (2, Some(30)), (3, None)] {
        scene.add(1, 10 * round..10 * (round + 1));
        match moved_to {
            Some(offset) => scene.source.commit("far-copy", "far-copy", &[offset]),
            None => scene.source.delete_group("far-copy"),
        }
        scene.copy_once();
        assert_eq!(scene.copied(), Vec::from_iter(0..10 * (round + 1)), "after a move to {moved_to:?}");
    }
    // Even a run with nothing to do mends it.
    scene.source.commit("far-copy", "far-copy", &[3]);
    scene.copy_once();
    assert_eq!(scene.source.committed("far-copy", "far-copy"), Some(40));
}

#[test]
fn a_job_goes_on_from_where_it_was_when_its_delivery_changes() {
    let scene = Scene::new("far-change", 1, 0..10);
    scene.run("run --until-end").expect(0, &[]);
    // A commit of format 1 has no metadata.
    scene.source.commit("far-change", "far-change", &[10]);
    scene.add(1, 10..20);
    scene.copy_once();

    // As after a crash between a transaction and its copy.
    scene.source.commit("far-change", "far-change", &[10]);
    scene.add(1, 20..30);
    scene.run("run --until-end").expect(0, &[]);
    scene.add(1, 30..40);
    scene.copy_once();
    assert_eq!(scene.copied(), Vec::from_iter(0..40));
}

#[test]
fn a_positions_topic_that_the_job_has_gone_on_without_does_not_set_it_back() {
    let scene = Scene::new("far-named", 1, 0..0);
    let named = |topic| format!("{ONCE} --set positions.topic={topic}");
    let rounds = [named("far-a"), String::new(), named("far-a"), named("far-b"), named("far-a")];
    for (round, flags) in (0..).zip(rounds) {
        scene.add(1, 5 * round..5 * (round + 1));
        let finished = scene.run(&format!("run --until-end {flags}")).expect(0, &[]);
        assert_eq!(finished.err.contains("no longer names it"), [1, 3, 4].contains(&round), "round {round}");
        assert_eq!(scene.copied(), Vec::from_iter(0..5 * (round + 1)));
    }
}

#[test]
fn a_recreated_source_is_read_from_its_start_however_long_it_is() {
    let scene = Scene::new("far-anew", 1, 0..10);
    scene.copy_once();
    for numbers in [10..40, 40..45] {
        scene.source.delete("far-anew");
        scene.source.create("far-anew", 1, &[]);
        scene.add(1, numbers.clone());
        scene.copy_once().expect(0, &["reads it from its start"]);
        assert_eq!(scene.copied(), Vec::from_iter(0..numbers.end));
    }
}

#[test]
fn an_instance_that_wakes_after_its_successor_repeats_nothing() {
    let scene = Scene::new("far-frozen", 2, 0..10);
    let line = format!("run {} {ONCE} --set target.transaction.timeout.ms=60000", scene.job);
    let frozen = scene.source.start(&format!("{line} --set commit.interval.ms=4000"));
    scene.await_copies(10);
    // It holds these in an open transaction, which outlasts its successor's start.
    let before = scene.target.end("out.far-frozen");
    scene.add(2, 10..20);
    wait_until("the copies are written", || scene.target.end("out.far-frozen") >= before + 5);
    frozen.send("STOP");

    let successor = scene.source.start(&line);
    scene.add(2, 20..30);
    wait_until("the successor commits", || scene.source.committed("far-frozen", "far-frozen") == Some(15));
    frozen.send("CONT");
    scene.target.await_members("far-frozen-positions", 2);
    scene.add(2, 30..40);
    scene.await_copies(40);

    let status = scene.run(&format!("status {ONCE} --format json")).expect(0, &[]).json();
    assert_eq!((status["members"].as_array().unwrap().len(), &status["topics"][0]["state"]), (2, &json!("running")));
    scene.run(&format!("reset {ONCE} --apply")).expect(2, &["has live members"]);
    frozen.signal("TERM").expect(0, &["going back to the last commit"]);
    successor.signal("TERM").expect(0, &[]);
    assert_eq!(scene.copied(), Vec::from_iter(0..40));
}

#[test]
fn new_topics_and_partitions_are_picked_up_and_another_delivery_is_refused_meanwhile() {
    let scene = Scene::new("far-grow", 1, 0..10);
    let job = scene.job.replace("--topics far-grow --to out.far-grow", "--topics-regex far-grow.* --to out.${topic}");
    let service = scene.source.start(&format!("run {job} {ONCE}"));
    scene.await_copies(10);
    let other = scene.source.start(&format!("run {job}"));

    scene.source.grow("far-grow", 2);
    scene.add(2, 10..20);
    scene.source.create("far-grow-2", 1, &[]);
    scene.source.produce(&numbered("far-grow-2", 1, 0..5));
    scene.await_copies(20);
    wait_until("the new topic is copied", || scene.target.read("out.far-grow-2").len() == 5);
    other.finish().expect(2, &["Stop all instances before you change `delivery`"]);
    service.signal("TERM").expect(0, &[]);
    assert_eq!(scene.copied(), Vec::from_iter(0..20));
}

#[test]
fn reset_moves_the_positions_in_the_target() {
    let scene = Scene::new("far-reset", 1, 0..5);
    scene.copy_once();
    scene.run(&format!("reset {ONCE} --apply")).expect(0, &["will hold duplicates"]);
    scene.source.delete_group("far-reset");
    scene.copy_once();
    assert_eq!(scene.copied(), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]);
}

#[test]
fn a_topic_that_is_not_fit_for_this_jobs_positions_is_refused() {
    let scene = Scene::new("far-unfit", 1, 0..5);
    let run = |flags: &str| scene.run(&format!("run --until-end {ONCE} {flags}"));
    run("--set positions.topic=a/b").expect(2, &["positions.topic", "is not a topic name"]);
    run("--set positions.topic=out.far-unfit").expect(2, &["names out.far-unfit, which is also a target topic"]);
    scene.target.create("far-expiring", 1, &[]);
    run("--set positions.topic=far-expiring").expect(2, &["cleanup.policy=compact"]);

    scene.target.create("far-own", 1, &[("cleanup.policy", "compact")]);
    run("--set positions.topic=far-own").expect(0, &[]);
    run("--set positions.topic=far-own --set name=far-other").expect(2, &["belongs to the job far-unfit"]);
    scene.target.grow("far-own", 2);
    run("--set positions.topic=far-own").expect(2, &["the topic had 1 partitions, and now has 2"]);

    scene.target.create("far-used", 1, &[("cleanup.policy", "compact")]);
    scene.target.produce(&[CapturedRecord { key: Some("k".into()), ..not_json("far-used") }]);
    run("--set positions.topic=far-used").expect(2, &["is not a job's position"]);
    assert_eq!(scene.copied(), Vec::from_iter(0..5));
}
