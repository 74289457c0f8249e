//! A job goes on only from positions that are its own.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::{not_json, numbers, scene};
use crate::support::{Instance, Stage, numbered, wait_until};

#[test]
fn an_applications_idle_group_is_refused_and_keeps_its_offsets() {
    let (stage, job) = scene("id-app", 1, 0..9);
    stage.commit("id-app", "id-app", &[2]);
    let refused = |why: &str| {
        stage.run(&format!("plan {job}")).expect(1, &["foreign-positions"]);
        stage.run(&format!("run {job} --until-end")).expect(2, &[why, "choose another `name`"]);
        stage.run(&format!("reset {job} --apply")).expect(2, &["foreign-positions"]);
        assert_eq!(stage.committed("id-app", "id-app"), Some(2));
    };
    refused("out.id-app does not exist");
    stage.create("out.id-app", 1, &[]);
    refused("holds no copy");
    stage.produce(&numbered("out.id-app", 1, 100..101));
    refused("holds no copy");

    stage.run(&format!("run {job} --until-end --set findings.allow=foreign-positions")).expect(0, &["warning"]);
    assert_eq!(numbers(&stage, "out.id-app"), [2, 3, 4, 5, 6, 7, 8, 100]);
}

#[test]
fn an_applications_live_group_is_refused_before_it_has_committed() {
    for (topic, assignor) in [("id-live-a", "cooperative-sticky"), ("id-live-b", "range")] {
        let (stage, job) = scene(topic, 2, 0..4);
        let mut config = stage.client();
        config.set("group.id", topic).set("client.id", "billing").set("enable.auto.commit", "false");
        let application: BaseConsumer = config.set("partition.assignment.strategy", assignor).create().unwrap();
        application.subscribe(&[topic]).unwrap();
        wait_until("the application has joined", || {
            application.poll(Duration::from_millis(50));
            application.assignment().unwrap().count() == 2
        });
        let words = ["not reschema: the client billing", "choose another `name`"];
        stage.run(&format!("run {job} --until-end")).expect(2, &words);
        stage.run(&format!("status {job}")).expect(0, &words);
        assert_eq!(stage.committed(topic, topic), None);
    }
}

fn commit_with_metadata(stage: &Stage, topic: &str, offset: i64, metadata: &str) {
    let mut list = TopicPartitionList::new();
    let mut commit = list.add_partition(topic, 0);
    commit.set_offset(Offset::Offset(offset)).unwrap();
    commit.set_metadata(metadata);
    stage.consumer(topic).commit(&list, CommitMode::Sync).unwrap();
}

#[test]
fn commits_of_the_earlier_formats_are_accepted_and_another_programs_are_not() {
    let (stage, job) = scene("id-old", 1, 0..5);
    let run = || stage.run(&format!("run {job} --until-end"));
    run().expect(0, &[]);
    for (end, metadata) in [(5, ""), (10, r#"{"format":2,"partitions":[3]}"#)] {
        commit_with_metadata(&stage, "id-old", end.into(), metadata);
        stage.produce(&numbered("id-old", 1, end..end + 5));
        run().expect(0, &["treats them as its own", &format!("id-old 0={end}")]);
    }
    assert_eq!(run().expect(0, &[]).err, "");
    assert_eq!(numbers(&stage, "out.id-old"), Vec::from_iter(0..15));
    commit_with_metadata(&stage, "id-old", 15, "AgAAAAAAAAPo");
    run().expect(2, &["another program's metadata"]);
}

#[test]
fn a_job_without_a_mark_that_has_only_filtered_is_accepted() {
    let (stage, job) = scene("id-filter", 1, 0..5);
    let run = format!("run {job} --until-end --set transforms=f --set transforms.f.type=Filter");
    stage.create("out.id-filter", 1, &[]);
    stage.commit("id-filter", "id-filter", &[3]);
    stage.run(&run).expect(0, &[]);
    assert_eq!(stage.committed("id-filter", "id-filter"), Some(5));
}

#[test]
fn another_target_is_refused_until_the_job_is_reset() {
    let (stage, job) = scene("id-moved", 2, 0..10);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("run {job} --until-end --set target.topic=out.${{topic}}")).expect(0, &[]);

    let router = "--set target.topic=${topic} --set transforms=r --set transforms.r.type=RegexRouter \
                  --set transforms.r.regex=.* --set transforms.r.replacement=other.id-moved";
    for change in ["--set target.topic=other.id-moved", router] {
        let words =
            ["copying this topic to out.id-moved, so the new target other.id-moved would lack", "`reschema reset`"];
        stage.run(&format!("run {job} --until-end {change}")).expect(2, &words);
    }
    assert_eq!(stage.partitions("other.id-moved"), 0);
    let job = format!("{job} {router}");
    assert_eq!(stage.run(&format!("reset {job} --apply")).expect(0, &[]).err, "", "the new target gets no repeats");
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["10 records matched"]);
}

#[test]
fn a_target_that_was_deleted_is_refused_until_the_job_is_reset() {
    let (stage, job) = scene("id-lost", 1, 0..10);
    let run = || stage.run(&format!("run {job} --until-end"));
    run().expect(0, &[]);
    stage.delete("out.id-lost");
    stage.produce(&numbered("id-lost", 1, 10..12));
    run().expect(2, &["out.id-lost was deleted, so", "`reschema reset`"]);
    stage.create("out.id-lost", 1, &[]);
    run().expect(2, &["was deleted and created again"]);
    stage.run(&format!("reset {job} --apply")).expect(0, &[]);
    run().expect(0, &[]);
    assert_eq!(numbers(&stage, "out.id-lost"), Vec::from_iter(0..12));
}

#[test]
fn beside_a_live_instance_another_target_is_refused_and_other_transforms_are_shown() {
    let (stage, job) = scene("id-twins", 4, 0..8);
    let first = stage.start(&format!("run {job}"));
    wait_until("the first has committed", || stage.committed("id-twins", "id-twins") == Some(2));
    stage.run(&format!("run {job} --set target.topic=other.id-twins")).expect(2, &["other-target"]);

    let second = stage.start(&format!("run {job} --flatten"));
    let chains =
        || stage.run(&format!("status {job} --format json")).expect(0, &[]).json()["topics"][0]["chains"].clone();
    wait_until("both chains are shown", || chains().as_array().unwrap().len() == 2);
    stage.run(&format!("status {job}")).expect(0, &["last copied with other transforms", "2 live members"]);
    wait_until("the first has noticed", || first.log("err").contains("with other transforms"));
    second.signal("TERM").expect(0, &["with other transforms"]);
    first.signal("TERM").expect(0, &[]);
}

#[test]
fn an_instance_stops_when_a_commit_for_another_target_appears() {
    let (stage, job) = scene("id-race", 4, 0..8);
    let first = stage.start(&format!("run {job}"));
    wait_until("the first has committed", || stage.committed("id-race", "id-race") == Some(2));
    // It gets past the check at its start, as it would if both started at once.
    let second = stage.start(&format!("run {job} --set target.topic=other.id-race --set findings.allow=other-target"));
    first.finish().expect(2, &["other.id-race", "other-target"]);
    second.signal("TERM");
}

#[test]
fn a_bad_record_can_pause_its_topic_alone() {
    let (stage, _) = scene("id-pause-a", 1, 0..3);
    stage.produce(&[not_json("id-pause-a")]);
    stage.create("id-pause-b", 1, &[]);
    let job = "--name id-pause --topics-regex id-pause-. --to out.${topic} --set value.format=json --set errors.tolerance=pause";
    let instance = Instance::start(&stage, job);
    wait_until("the topic is paused", || instance.paused().is_some_and(|paused| paused.contains_key("id-pause-a")));
    stage.produce(&numbered("id-pause-b", 1, 0..5));
    wait_until("the other topic goes on", || instance.written("id-pause-b") == 5);
    instance.stop().expect(0, &["id-pause-a is paused", "reschema cat id-pause-a --partition 0 --offset 3"]);

    stage.produce(&numbered("id-pause-b", 1, 5..8));
    stage.run(&format!("run {job} --until-end")).expect(1, &["bad-record", "1 topic could not be rewritten"]);
    assert_eq!((stage.committed("id-pause", "id-pause-a"), stage.read("out.id-pause-b").len()), (Some(3), 8));
    stage.run(&format!("run {job} --set errors.tolerance=some")).expect(2, &["none, all, pause"]);
}
