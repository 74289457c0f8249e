//! `offsets`.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use reschema_sandbox::CapturedRecord;
use serde_json::json;

use crate::support::{Stage, assert_shape, numbered, wait_until};

/// A source of 110 records that the job has passed up to 105, and a target with copies of `sources`.
fn scene(topic: &str, sources: &[Option<i64>]) -> (Stage, String) {
    let stage = Stage::with_registry("http://127.0.0.1:1");
    let target = format!("out.{topic}");
    [topic, &target].into_iter().for_each(|topic_name| stage.create(topic_name, 1, &[]));
    stage.produce(&numbered(topic, 1, 0..110));
    let copy = |(index, source): (i64, &Option<i64>)| {
        let headers = source
            .iter()
            .map(|offset| ("reschema.source".to_owned(), Some(format!("{topic}:0:{offset}").into_bytes())))
            .collect();
        CapturedRecord { topic: target.clone(), timestamp: 50 - index, headers, ..Default::default() }
    };
    stage.produce(&(0..).zip(sources).map(copy).collect::<Vec<_>>());
    stage.commit(topic, topic, &[105]);
    (
        stage,
        format!(
            "offsets --name {topic} --topics {topic} --to {target} --set value.format=bytes --set key.format=bytes"
        ),
    )
}

#[test]
fn a_group_resumes_at_the_first_copy_that_it_has_not_read() {
    let (stage, command) = scene("cut", &[Some(100), Some(103), Some(104), Some(100), Some(103), None]);
    for (position, expected) in [(104, 2), (101, 1), (0, 0), (105, 5)] {
        let group = format!("cut-{position}");
        stage.commit(&group, "cut", &[position]);
        stage.run(&format!("{command} --group {group}")).expect(0, &["Nothing was committed"]);
        assert_eq!(stage.committed(&group, "out.cut"), None);
        stage.run(&format!("{command} --group {group} --apply")).expect(0, &["Committed 1 offset"]);
        assert_eq!(stage.committed(&group, "out.cut"), Some(expected));
    }
    let partition =
        json!({ "topic": "out.cut", "partition": 0, "current": 2, "offset": 2, "end": 6, "source": "cut:0:104" });
    let again = stage.run(&format!("{command} --group cut-104 --apply --format json")).expect(0, &[]).json();
    assert_shape("offsets", &again);
    assert_eq!(again, json!({ "group": "cut-104", "applied": true, "partitions": [partition] }));
}

#[test]
fn a_group_that_is_live_or_ahead_or_would_move_backwards_is_refused() {
    let (stage, command) = scene("refuse", &[Some(100), Some(103), Some(104)]);
    let apply = |group: &str, why: &str| stage.run(&format!("{command} --group {group} --apply")).expect(1, &[why]);
    apply("refuse-unknown", "has no committed offsets");
    stage.commit("refuse-ahead", "refuse", &[106]);
    apply("refuse-ahead", "is ahead of the job");
    stage.commit("refuse-back", "refuse", &[103]);
    stage.commit("refuse-back", "out.refuse", &[3]);
    apply("refuse-back", "would move backwards");
    for protocol in ["classic", "consumer"] {
        let group = format!("refuse-{protocol}");
        stage.commit(&group, "refuse", &[103]);
        let member: BaseConsumer = stage
            .client()
            .set("group.id", &group)
            .set("group.protocol", protocol)
            .set("enable.auto.commit", "false")
            .create()
            .unwrap();
        member.subscribe(&["refuse"]).unwrap();
        wait_until("the member reads", || {
            member.poll(Duration::from_millis(50)).is_some_and(|message| message.is_ok())
        });
        apply(&group, "has live members");
        assert_eq!(stage.committed(&group, "out.refuse"), None);
    }
}

#[test]
fn many_groups_move_at_once_and_one_that_is_refused_holds_up_no_other() {
    let (stage, command) = scene("many", &[Some(100), Some(103), Some(104)]);
    stage.create("many-unrelated", 1, &[]);
    for (group, topic, offset) in
        [("a", "many", 101), ("b", "many", 106), ("c", "many", 104), ("d", "many-unrelated", 0)]
    {
        stage.commit(&format!("many-{group}"), topic, &[offset]);
    }
    let committed = || ["a", "b", "c", "d"].map(|group| stage.committed(&format!("many-{group}"), "out.many"));
    stage.run(&format!("{command} --groups-regex many-[acd]")).expect(0, &["many-a  ready", "many-d  no commits"]);
    assert_eq!(committed(), [None; 4]);

    let report =
        stage.run(&format!("{command} --groups-regex many.* --apply --format json")).expect(1, &["1 group"]).json();
    assert_shape("offsets-groups", &report);
    let outcomes: Vec<_> = report["groups"].as_array().unwrap().iter().map(|group| &group["outcome"]).collect();
    assert_eq!(outcomes, ["moved", "refused", "moved", "no_commits"]);
    assert_eq!(committed(), [Some(1), None, Some(2), None]);

    stage
        .run(&format!("{command} --groups-regex many-d"))
        .expect(1, &["no group that matches --groups-regex has a committed offset"]);
    stage.run(&format!("{command} --groups-regex man")).expect(2, &["matches no consumer group"]);
    stage.run(&format!("{command} --groups-regex (")).expect(2, &["--groups-regex"]);
    stage.run(&command).expect(2, &["--group"]);
}
