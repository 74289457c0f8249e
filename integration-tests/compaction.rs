//! Two jobs do not overwrite each other's keys in a compacted target unnoticed.

use crate::support::{Stage, numbered_with_keys};

const OVERRIDE: &str = "target.topic.allow.shorter.retention=true";

/// Two jobs to the topic `out.<name>`, whose compacted sources share some keys. The first job has run.
fn two_jobs(stage: &Stage, name: &str) -> [String; 2] {
    let jobs = [("first", 0..6), ("second", 3..9)].map(|(which, keys)| {
        let topic = format!("{name}-{which}");
        stage.create(&topic, 1, &[("cleanup.policy", "compact")]);
        stage.produce(&numbered_with_keys(&topic, 1, keys));
        format!("--name {topic} --topics {topic} --to out.{name} --set value.format=json --set key.format=bytes")
    });
    stage.run(&format!("run {} --until-end", jobs[0])).expect(0, &[]);
    assert_eq!(stage.setting(&format!("out.{name}"), "cleanup.policy"), "compact");
    jobs
}

#[test]
fn a_second_job_is_refused_a_compacted_target_that_holds_the_first_ones_records() {
    let stage = Stage::schemaless();
    let [first, second] = two_jobs(&stage, "rivals");
    stage.run(&format!("run {second} --until-end")).expect(1, &["unfit-target", OVERRIDE]);
    stage.run(&format!("plan {second}")).expect(1, &["unfit-target", OVERRIDE]);
    assert_eq!(stage.read("out.rivals").len(), 6);

    // A job's own records are no reason to refuse it.
    stage.produce(&numbered_with_keys("rivals-first", 1, 0..1));
    stage.run(&format!("plan {first}")).expect(0, &[]);
    stage.run(&format!("run {first} --until-end")).expect(0, &[]);
    assert_eq!(stage.read("out.rivals").len(), 7);
}

#[test]
fn a_key_that_another_job_has_overwritten_fails_the_proof() {
    let stage = Stage::schemaless();
    let [first, second] = two_jobs(&stage, "overwritten");
    stage.run(&format!("verify {first}")).expect(0, &[]);
    stage.run(&format!("plan {second} --set {OVERRIDE}")).expect(0, &[]);
    stage.run(&format!("run {second} --set {OVERRIDE} --until-end")).expect(0, &[]);
    assert_eq!(stage.read("out.overwritten").len(), 12);
    stage.run(&format!("verify {first}")).expect(1, &[]);
}
