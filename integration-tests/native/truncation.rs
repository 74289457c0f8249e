//! A log that changes under a running job.

use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};

use crate::support::{Kafka, Stage, json_job, numbered, wait_until};

#[test]
fn a_new_leader_that_lacks_records_which_were_copied_stops_the_job() {
    let mut kafka = Kafka::start(3, "unclean.leader.election.enable=true\nunclean.leader.election.interval.ms=500");
    let stage = Stage::schemaless_on(&kafka.address);
    let topic = NewTopic::new("cut", 1, TopicReplication::Variable(&[&[0, 1]])).set("min.insync.replicas", "1");
    block_on(stage.admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    wait_until("the topic is listed", || stage.partitions("cut") == 1);
    stage.produce(&numbered("cut", 1, 0..3));
    // The job keeps its place in the group while the cluster has no controller.
    let job = stage.start(&format!("run {} --set source.session.timeout.ms=100000", json_job("cut")));
    wait_until("the first records are committed", || stage.committed("cut", "cut") == Some(3));

    kafka.nodes[1].kill();
    stage.produce(&numbered("cut", 1, 3..8));
    wait_until("those that only the leader has are committed", || stage.committed("cut", "cut") == Some(8));
    kafka.nodes[0].kill();
    kafka.nodes[1].launch();
    let why = "topic cut: partition 0 was read up to offset 8, and its new leader has truncated it to offset 3";
    job.finish().expect(1, &[why, "input.gaps=skip"]);
}
