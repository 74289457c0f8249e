//! `offsets --apply` loses nothing that a group keeps in its commits.

use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::support::{Stage, json_job, numbered};

#[test]
fn the_metadata_of_commits_stays_at_the_source_and_is_carried_to_the_target() {
    let stage = Stage::schemaless();
    stage.create("noted", 2, &[]);
    stage.produce(&numbered("noted", 2, 0..10));
    stage.run(&format!("run {} --until-end", json_job("noted"))).expect(0, &[]);

    // Kafka Streams keeps each partition's stream time there.
    let commits = [(Offset::Offset(2), "AgAAAAAAAAPo".to_owned()), (Offset::Offset(4), "AgAAAAAAAAfQ".to_owned())];
    let mut list = TopicPartitionList::new();
    for (partition, (offset, metadata)) in (0..).zip(&commits) {
        let mut commit = list.add_partition("noted", partition);
        commit.set_offset(*offset).unwrap();
        commit.set_metadata(metadata);
    }
    let group = stage.consumer("noted-streams");
    group.commit(&list, CommitMode::Sync).unwrap();
    let commits_on = |topic: &str| {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic, 0, 1);
        let found = group.committed_offsets(partitions, Duration::from_secs(60)).unwrap();
        found.elements().iter().map(|commit| (commit.offset(), commit.metadata().to_owned())).collect::<Vec<_>>()
    };
    assert_eq!(commits_on("noted"), commits);

    stage.run(&format!("offsets {} --group noted-streams --apply", json_job("noted"))).expect(0, &[]);
    assert_eq!([commits_on("noted"), commits_on("out.noted")], [commits.clone(), commits]);
}
