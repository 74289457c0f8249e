//! Under `partitioning=key`, every instance follows the target's number of partitions, and so does `verify`.

use reschema_sandbox::CapturedRecord;
use serde_json::json;

use crate::support::{Instance, Stage, ask_java, json_job, numbered_with_keys, wait_until};

/// Each round of records has the keys from 0 to below this.
const KEYS: i32 = 24;
const FIRST_COUNT: i32 = 2;
const GROWN_COUNT: i32 = 5;

/// Where Java's producer puts each key, for each of these numbers of partitions.
fn java_partitions(counts: impl IntoIterator<Item = i32>) -> Vec<Vec<i32>> {
    let question =
        |key: i32, count| json!({ "ask": "partition", "hex": hex::encode(key.to_string()), "partitions": count });
    let answers = ask_java(counts.into_iter().flat_map(|count| (0..KEYS).map(move |key| question(key, count))));
    let partitions: Vec<_> = answers.iter().map(|answer| answer.as_i64().unwrap() as i32).collect();
    partitions.chunks(KEYS as usize).map(<[i32]>::to_vec).collect()
}

fn key_of(record: &CapturedRecord) -> usize {
    str::from_utf8(record.key.as_ref().unwrap()).unwrap().parse().unwrap()
}

/// A job of two instances, each of which has placed records by the first number of partitions.
struct Scene {
    stage: Stage,
    topic: &'static str,
    job: String,
    instances: [Instance; 2],
    rounds: i64,
}

impl Scene {
    fn new(topic: &'static str) -> Self {
        let stage = Stage::schemaless();
        stage.create(topic, FIRST_COUNT, &[]);
        let job = format!("{} --set partitioning=key", json_job(topic));
        let flags = format!("{job} --set source.topic.metadata.refresh.interval.ms=500");
        let instances = [(); 2].map(|()| Instance::start(&stage, &flags));
        stage.await_members(topic, 2);
        let mut scene = Self { stage, topic, job, instances, rounds: 0 };
        wait_until("both instances write", || {
            scene.copy_a_round();
            scene.instances.iter().all(|instance| instance.written(topic) > 0)
        });
        scene
    }

    /// Deals one record for each key over all of the source's partitions. Returns the partition of each key's copy.
    fn copy_a_round(&mut self) -> Vec<i32> {
        self.rounds += 1;
        let mut records = numbered_with_keys(self.topic, self.stage.partitions(self.topic), 0..KEYS);
        records.iter_mut().for_each(|record| record.timestamp = self.rounds);
        self.stage.produce(&records);
        let mut partitions = vec![-1; records.len()];
        wait_until("the round is copied", || {
            for copy in self.stage.read(&format!("out.{}", self.topic)) {
                if copy.timestamp == self.rounds {
                    partitions[key_of(&copy)] = copy.partition;
                }
            }
            !partitions.contains(&-1)
        });
        partitions
    }

    fn assert_that_the_job_follows_the_grown_target(mut self) {
        let expected = java_partitions([GROWN_COUNT]).remove(0);
        // An instance may place some records by the old number before it learns of the new one.
        wait_until("both instances place records by the new number", || self.copy_a_round() == expected);
        assert_eq!(self.copy_a_round(), expected);
        for instance in self.instances {
            instance.stop().expect(0, &[]);
        }
        let report = self.stage.run(&format!("verify {} --format json", self.job)).expect(0, &[]).json();
        assert_eq!(report["topics"][0]["matched"], self.rounds * i64::from(KEYS));
    }
}

#[test]
fn the_target_grows_with_its_source_and_every_instance_follows() {
    let mut scene = Scene::new("widened");
    scene.stage.grow("widened", GROWN_COUNT);
    scene.copy_a_round();
    wait_until("the target has grown", || scene.stage.partitions("out.widened") == GROWN_COUNT);
    scene.assert_that_the_job_follows_the_grown_target();
}

#[test]
fn every_instance_follows_a_target_that_is_grown_by_hand() {
    let scene = Scene::new("by-hand");
    scene.stage.grow("out.by-hand", GROWN_COUNT);
    scene.assert_that_the_job_follows_the_grown_target();
}

#[test]
fn verify_accepts_a_partition_that_was_right_once_and_none_that_never_was() {
    let stage = Stage::schemaless();
    let job = format!("{} --set partitioning=key", json_job("once-right"));
    stage.create("once-right", FIRST_COUNT, &[]);
    let copy_a_round = || {
        stage.produce(&numbered_with_keys("once-right", FIRST_COUNT, 0..KEYS));
        stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    };
    copy_a_round();
    stage.grow("out.once-right", GROWN_COUNT);
    copy_a_round();
    stage.run(&format!("verify {job}")).expect(0, &["48 records matched"]);

    // The first copy moves to a partition where no number of partitions would have put it.
    let first = stage.read("out.once-right").remove(0);
    assert_eq!(first.partition, 0);
    let right: Vec<_> = java_partitions(1..=GROWN_COUNT).iter().map(|by_key| by_key[key_of(&first)]).collect();
    let partition = (0..GROWN_COUNT).find(|partition| !right.contains(partition)).unwrap();
    stage.produce(&[CapturedRecord { partition, ..first }]);
    stage.run(&format!("verify {job}")).expect(1, &["not a true copy"]);
    stage.truncate("out.once-right", 1);
    stage.run(&format!("verify {job}")).expect(1, &["not a true copy"]);
}
