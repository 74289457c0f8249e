//! The runbook of `docs/migration.md`, between two real brokers and two real registries.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use reschema_testkit::{path, record};

use crate::support::{Apicurio, Kafka, Stage, assert_shape, wait_until};

const TOPIC: &str = "mv.shop.public.orders";

#[test]
fn the_debezium_shop_moves_is_killed_resumes_verifies_and_cuts_over() {
    let kafka = Kafka::start(1, "");
    let apicurio = Apicurio::start();
    let source = Stage::new();
    let target = Stage::on(&kafka.address, &apicurio.url);
    (0..3).for_each(|n| drop(target.register(&format!("taken-{n}"), &record(&format!("T{n}"), &[]))));
    let topics = source.load("shop-debezium", "mv.");
    let once = source.read(TOPIC);
    source.produce(&vec![once.clone(); 400].concat());
    let servers =
        format!("--set target.bootstrap.servers={} --set target.schema.registry.url={}", target.kafka, apicurio.url);
    let job = format!("-c {} --topics-regex mv[.].* {servers}", path("examples/jobs/move.properties").display());

    source.run(&format!("plan {job}")).expect(0, &["key-bytes-change"]);
    source.run(&format!("cat {TOPIC} {job} --limit 3 --rewrite")).expect(0, &[r#""outcome":"written""#]);
    source.run(&format!("migrate {job} --apply")).expect(0, &["and read each back"]);
    let slowly = "--set max.records.per.second=2000 --set target.transaction.timeout.ms=5000";
    let running = source.start(&format!("run {job} --until-end {slowly}"));
    wait_until("part of the topic is copied", || target.end(TOPIC) > 500);
    running.signal("KILL");
    assert!(source.committed("shop-move", TOPIC) < Some(source.end(TOPIC)), "the kill came too late");
    source.run(&format!("run {job} --until-end")).expect(0, &[]);
    source.run(&format!("status {job}")).expect(0, &["0 offsets behind"]);
    source.run(&format!("replay {job} --apply")).expect(0, &["holds no dead letter"]);
    let report = source.run(&format!("verify {job} --format json")).expect(0, &[]).json();
    assert_shape("verify", &report);
    let matched: u64 =
        report["topics"].as_array().unwrap().iter().map(|topic| topic["matched"].as_u64().unwrap()).sum();
    assert_eq!(matched as usize, topics.iter().map(|topic| source.read(topic).len()).sum::<usize>());
    assert_ne!(source.read(TOPIC)[0].key, target.read(TOPIC)[0].key, "the ids differ");

    let positions = [700, 0, 31];
    source.commit("billing", TOPIC, &positions);
    source.run(&format!("offsets {job} --groups-regex billing --apply")).expect(0, &["Committed 3 offsets"]);
    let consumer = target.consumer("billing");
    let mut seen = BTreeSet::new();
    let mut ended = BTreeSet::new();
    consumer.subscribe(&[TOPIC]).unwrap();
    while ended.len() < 3 {
        match consumer.poll(Duration::from_secs(1)) {
            Some(Ok(it)) => drop(seen.insert(
                String::from_utf8(it.headers().unwrap().iter().last().unwrap().value.unwrap().to_vec()).unwrap(),
            )),
            Some(Err(KafkaError::PartitionEOF(partition))) => drop(ended.insert(partition)),
            _ => {}
        }
    }
    let size = |partition| 401 * once.iter().filter(|record| record.partition == partition).count() as i64;
    let unread = (0..).zip(positions).flat_map(|(partition, from)| {
        (from..size(partition)).map(move |offset| format!("{TOPIC}:{partition}:{offset}"))
    });
    assert!(unread.collect::<BTreeSet<_>>() == seen, "a record was skipped or is read again");
    assert!(report["topics"].as_array().unwrap().iter().all(|topic| topic["repeated"] == 0));
}
