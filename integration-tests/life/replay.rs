//! `replay`.

use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::record;
use serde_json::json;

use super::not_json;
use crate::support::{Stage, assert_shape, avro, frame};

const LOST_ID: u8 = 99;

/// A job that has run over records of which some name a schema that the registry has lost.
struct Scene {
    stage: Stage,
    /// With the cause mended.
    job: String,
    _registry: RegistryServer,
}

/// A record's key, its partition, and whether its schema is lost.
type Entry = (&'static str, i32, bool);

impl Scene {
    fn new(topic: &str, settings: &[(&str, &str)], flags: &str, entries: &[Entry]) -> Self {
        let registry = RegistryServer::start().unwrap();
        let stage = Stage::with_registry(&registry.url());
        stage.create(topic, 3, settings);
        let known = stage.register(&format!("{topic}-value"), &record("M", &[("n", r#""long""#)]));
        let make = |(number, (key, partition, is_lost)): (u8, &Entry)| CapturedRecord {
            partition: *partition,
            key: Some((*key).into()),
            timestamp: 1000 + i64::from(number),
            headers: vec![("trace".to_owned(), Some(vec![number]))],
            ..avro(topic, &if *is_lost { frame(LOST_ID).to_vec() } else { known.clone() }, &[2 * number])
        };
        stage.produce(&(0..).zip(entries).map(make).collect::<Vec<_>>());
        let job = format!(
            "--name {topic} --topics {topic} --to out.{topic} --namespace n --set key.format=bytes --set errors.tolerance=all \
             --set errors.deadletterqueue.topic.name=dead.{topic} --set source.schema.registry.max.lag.ms=0 {flags}"
        );
        stage.run(&format!("run {job} --until-end")).expect(0, &[]);
        stage
            .run(&format!("replay {job} --apply"))
            .expect(1, &["still cannot be rewritten", "Replayed 0 dead letters"]);
        stage.folder.write("lost.avsc", record("M", &[("n", r#""int""#)]));
        Self {
            stage,
            job: format!("{job} --set missing.schemas.{topic}-value.{LOST_ID}=lost.avsc"),
            _registry: registry,
        }
    }

    fn run(&self, command: &str) -> crate::support::Finished {
        self.stage.run(&format!("{command} {}", self.job))
    }
}

const ENTRIES: [Entry; 6] =
    [("a", 0, false), ("b", 1, true), ("c", 2, true), ("d", 2, false), ("e", 1, false), ("f", 2, true)];

#[test]
fn each_letter_becomes_the_copy_that_run_would_have_written_and_only_once() {
    // In a topic with limited retention, a letter does not have its record's timestamp.
    Stage::schemaless().create("dead.mended", 1, &[("retention.ms", "86400000")]);
    let scene = Scene::new("mended", &[], "--set errors.deadletterqueue.context.headers.enable=true", &ENTRIES);
    scene.stage.produce(&[CapturedRecord { timestamp: -1, ..not_json("dead.mended") }]);
    scene.run("replay").expect(0, &["--apply would replay 3 dead letters", "also has 1 record"]);
    assert_eq!(scene.stage.read("out.mended").len(), 3);
    scene.run("replay --apply").expect(0, &["Replayed 3 dead letters"]);
    let again = scene.run("replay --apply --format json").expect(0, &[]).json();
    assert_eq!([&again["topics"][0]["replayed"], &again["topics"][0]["present"]], [0, 3]);

    let report = scene.run("verify --format json").expect(0, &[]).json();
    assert_eq!([&report["topics"][0]["matched"], &report["topics"][0]["dead_lettered"]], [6, 0]);
    scene.run("run --until-end --set name=mended-whole --set target.topic=whole.mended").expect(0, &[]);
    let [replayed, whole] = ["out.mended", "whole.mended"].map(|topic| {
        let records = scene.stage.read(topic).into_iter();
        // The two subjects have other ids.
        let mut records: Vec<_> = records
            .map(|record| (record.key, record.partition, record.timestamp, record.headers, record.value.unwrap()[5]))
            .collect();
        records.sort();
        records
    });
    assert_eq!(replayed, whole);
}

#[test]
fn letters_are_placed_by_key_where_the_job_does_that() {
    let scene = Scene::new("mended-key", &[], "--set partitioning=key", &ENTRIES);
    scene.run("replay --apply").expect(0, &[]);
    scene.run("verify").expect(0, &["6 records matched"]);
}

#[test]
fn letters_from_before_a_move_forward_are_still_the_jobs() {
    let scene = Scene::new("mended-ahead", &[], "", &ENTRIES);
    scene.stage.produce(&[CapturedRecord { partition: 2, ..not_json("mended-ahead") }]);
    scene.run("reset --from latest --apply").expect(0, &["will skip 1 offset"]);
    scene.run("replay --apply").expect(0, &["Replayed 3 dead letters"]);
    assert_eq!(scene.stage.read("out.mended-ahead").len(), 6);
    scene.run("verify").expect(0, &["3 records matched"]);
}

#[test]
fn letters_from_before_the_source_was_recreated_are_left_out() {
    let scene = Scene::new("mended-anew", &[], "", &[("old", 0, true), ("old", 0, true)]);
    let known = scene.stage.register("mended-anew-value", &record("M", &[("n", r#""long""#)]));
    for topic in ["mended-anew", "out.mended-anew"] {
        scene.stage.delete(topic);
    }
    scene.stage.create("mended-anew", 3, &[]);
    scene.stage.produce(&[avro("mended-anew", &frame(LOST_ID), &[20]), avro("mended-anew", &known, &[22])]);
    let unmended = scene.job.rsplit_once(" --set ").unwrap().0;
    scene.stage.run(&format!("run {unmended} --until-end")).expect(0, &[]);

    scene.run("replay --apply").expect(0, &["Replayed 1 dead letter.", "left out 2 dead letters"]);
    scene.run("verify").expect(0, &["2 records matched"]);
}

#[test]
fn a_letter_that_would_overwrite_a_newer_value_is_left_out_with_a_warning() {
    let entries = [("old", 0, true), ("old", 0, false), ("new", 0, false), ("new", 0, true)];
    let scene = Scene::new("mended-compact", &[("cleanup.policy", "compact")], "", &entries);
    let warning = ["mended-compact, partition 0, offset 0", "newer value of the same key", "--overwrite"];
    scene.run("replay").expect(0, &warning);
    let report = scene.run("replay --apply --format json").expect(0, &warning).json();
    assert_shape("replay", &report);
    assert_eq!([&report["topics"][0]["replayed"], &report["topics"][0]["superseded"]], [1, 1]);
    let report = scene.run("verify --format json").expect(0, &[]).json();
    assert_eq!([&report["topics"][0]["matched"], &report["topics"][0]["dead_lettered"]], [&json!(2), &json!(1)]);

    scene.run("replay --apply --overwrite").expect(0, &["has overwritten it", "Replayed 1 dead letter"]);
    scene.run("verify").expect(1, &["its key's last value"]);
}

#[test]
fn a_second_job_on_the_dead_letter_topic_is_sent_to_replay() {
    let scene = Scene::new("mended-second", &[], "", &ENTRIES);
    let second = "run --until-end --name mended-second-2 --topics dead.mended-second --set value.format=bytes --set key.format=bytes \
                  --set target.topic.allow.shorter.retention=true";
    scene
        .stage
        .run(&format!("{second} --to out.mended-second"))
        .expect(1, &["dead letters of mended-second", "`reschema replay`"]);
    assert_eq!(scene.stage.read("out.mended-second").len(), 3);
    scene.stage.run(&format!("{second} --to archive.mended-second")).expect(0, &[]);

    let replay = |setting: &str| scene.stage.run(&format!("replay --apply {} --set {setting}", scene.job));
    replay("errors.tolerance=none").expect(2, &["errors.deadletterqueue.topic.name", "is required"]);
    replay("errors.deadletterqueue.topic.name=dead.nowhere").expect(2, &["has no topic dead.nowhere"]);
    replay("target.topic=other.mended-second").expect(2, &["other-target"]);
}
