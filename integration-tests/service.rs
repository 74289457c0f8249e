//! What an operator relies on: dead letters, gaps, growth, health, metrics and logs.

use std::time::Duration;

use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::consumer::Consumer;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::record;
use serde_json::{Value, json};

use crate::support::{Stage, avro, free_ports, get, json_job, numbered, reschema, wait_until};

fn plain_stage(topic: &str) -> Stage {
    let stage = Stage::with_registry("http://127.0.0.1:1");
    stage.create(topic, 1, &[]);
    stage
}

#[test]
fn a_dead_letter_keeps_the_original_and_says_why() {
    for delivery in ["at-least-once", "exactly-once"] {
        let stage = plain_stage(delivery);
        let mut records = numbered(delivery, 1, 0..3);
        records[1] = CapturedRecord {
            key: Some(vec![0xff]),
            value: Some(b"{oops".to_vec()),
            headers: vec![("h".into(), None)],
            ..records[1].clone()
        };
        stage.produce(&records);
        let job = format!(
            "{} --set delivery={delivery} --set errors.tolerance=all --set errors.deadletterqueue.context.headers.enable=true \
             --set errors.deadletterqueue.topic.name=",
            json_job(delivery)
        );
        stage.run(&format!("run {job}{delivery}")).expect(2, &["names a topic that the job reads"]);
        let report = stage.run(&format!("run {job}dead.{delivery} --until-end --format json")).expect(0, &[]);
        assert_eq!((&report.json()["topics"][0]["dead_lettered"], report.err.as_str()), (&json!(1), ""));

        let [letter] = &stage.read(&format!("dead.{delivery}"))[..] else { panic!("there is one letter") };
        assert_eq!(
            (&letter.key, &letter.value, letter.timestamp, &letter.headers[0]),
            (&records[1].key, &records[1].value, 1000, &records[1].headers[0])
        );
        let header = |name: &str| {
            String::from_utf8(
                letter
                    .headers
                    .iter()
                    .find(|header| header.0 == format!("__connect.errors.{name}"))
                    .unwrap()
                    .1
                    .clone()
                    .unwrap(),
            )
            .unwrap()
        };
        assert_eq!(["topic", "partition", "offset"].map(header), [delivery, "0", "1"]);
        assert!(header("exception.message").contains("not valid JSON"));
        assert_eq!(
            stage.run(&format!("verify {job}dead.{delivery} --format json")).expect(0, &[]).json()["topics"][0]["dead_lettered"],
            1
        );
        stage.run(&format!("verify {job}elsewhere")).expect(1, &["is not in the dead-letter topic elsewhere"]);
    }
}

#[test]
fn a_dead_letter_that_is_not_acknowledged_is_not_committed() {
    let stage = plain_stage("unburied");
    stage.create("dead.unburied", 1, &[("max.message.bytes", "1000")]);
    stage.produce(&[avro(
        "unburied",
        &[],
        &std::iter::repeat_with(|| fastrand::u8(..)).take(5000).collect::<Vec<_>>(),
    )]);
    let letters = "--set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.unburied";
    stage.run(&format!("run {} {letters} --until-end", json_job("unburied"))).expect(2, &["topic dead.unburied"]);
    assert_eq!(stage.committed("unburied", "unburied").unwrap_or(0), 0);
}

#[test]
fn a_gap_is_skipped_only_on_request() {
    let stage = plain_stage("skip");
    let job = format!("run {} --until-end", json_job("skip"));
    stage.produce(&numbered("skip", 1, 0..9));
    stage.create("out.skip", 1, &[]);
    stage.commit("skip", "skip", &[3]);
    stage.truncate("skip", 6);
    stage.run(&job).expect(1, &["input.gaps=skip"]);
    stage.run(&format!("{job} --set input.gaps=skip")).expect(0, &["offsets 3 to 5 of partition 0"]);
    assert_eq!((stage.read("out.skip").len(), stage.committed("skip", "skip")), (3, Some(9)));
}

#[test]
fn a_topic_that_is_recreated_under_a_live_job_stops_it() {
    let stage = plain_stage("reborn");
    stage.produce(&numbered("reborn", 1, 0..5));
    let job = stage.start(&format!("run {}", json_job("reborn")));
    wait_until("the job has committed", || stage.committed("reborn", "reborn") == Some(5));
    job.send("STOP");
    block_on(stage.admin.delete_topics(&["reborn"], &AdminOptions::new())).unwrap();
    wait_until("the topic is gone", || stage.partitions("reborn") == 0);
    stage.create("reborn", 1, &[]);
    stage.produce(&numbered("reborn", 1, 0..20));
    job.signal("CONT").expect(1, &["topic reborn", "recreated"]);
}

#[test]
fn a_new_partition_is_read_and_the_target_grows_with_it() {
    let stage = plain_stage("grow");
    stage.produce(&numbered("grow", 1, 0..1));
    let job = stage.start(&format!("run {} --set source.topic.metadata.refresh.interval.ms=500", json_job("grow")));
    wait_until("the first record is copied", || stage.end("out.grow") == 1);
    block_on(stage.admin.create_partitions([&NewPartitions::new("grow", 2)], &AdminOptions::new())).unwrap();
    wait_until("the partition is listed", || stage.partitions("grow") == 2);
    stage.produce(&numbered("grow", 2, 1..2));
    wait_until("the second record is copied", || stage.read("out.grow").iter().any(|record| record.partition == 1));
    job.signal("TERM").expect(0, &[]);
}

#[test]
fn an_open_transaction_and_a_fresh_start_into_a_filled_target_are_warned_of() {
    let stage = plain_stage("held");
    let timeout = Duration::from_secs(60);
    stage.create("out.held", 1, &[]);
    stage.produce(&[numbered("held", 1, 0..1), numbered("out.held", 1, 0..1)].concat());
    let producer: BaseProducer = stage.client().set("transactional.id", "held").create().unwrap();
    producer.init_transactions(timeout).and_then(|()| producer.begin_transaction()).unwrap();
    producer.send(BaseRecord::<(), _>::to("held").payload("{}")).unwrap();
    producer.flush(timeout).unwrap();
    stage
        .run(&format!("run {} --until-end", json_job("held")))
        .expect(0, &["an open transaction holds back 1", "out.held already holds records"]);
    stage.run("cat held").expect(0, &["an open transaction hides offsets 1 to 1"]);
}

#[test]
fn offsets_that_a_dead_instance_left_in_a_transaction_are_waited_for() {
    let topics = ["pending.service", "pending.batch", "pending.later"];
    let timeout = Duration::from_secs(60);
    // This one is running already, so it meets the transaction as a member of its group.
    let job = json_job(topics[2]).replace("--topics ", "--topics-regex ");
    let member = Stage::schemaless().start(&format!("run {job} --set delivery=exactly-once"));
    wait_until("it waits for its topic", || member.log("err").contains("waiting for one"));
    member.send("STOP");
    let stages = topics.map(plain_stage);
    let mut settings = stages[0].client();
    let dead: BaseProducer =
        settings.set("transactional.id", "pending").set("transaction.timeout.ms", "300000").create().unwrap();
    dead.init_transactions(timeout).and_then(|()| dead.begin_transaction()).unwrap();
    for (stage, topic) in stages.iter().zip(topics) {
        stage.produce(&numbered(topic, 1, 0..3));
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, 0, Offset::Offset(2)).unwrap();
        dead.send_offsets_to_transaction(&offsets, &stage.consumer(topic).group_metadata().unwrap(), timeout).unwrap();
    }
    let start =
        |at: usize, flag| stages[at].start(&format!("run {} --set delivery=exactly-once {flag}", json_job(topics[at])));
    let service = start(0, "");
    let batch = start(1, "--until-end");
    member.send("CONT");
    wait_until("the member lets its group go on", || member.log("err").contains("rejoining the consumer group"));
    dead.abort_transaction(timeout).unwrap();
    batch.finish().expect(0, &["which an open transaction may hide"]);
    for (process, topic) in [(service, topics[0]), (member, topics[2])] {
        wait_until("the service is through", || stages[0].committed(topic, topic) == Some(3));
        process.signal("TERM").expect(0, &[]);
    }
    for (stage, topic) in stages.iter().zip(topics) {
        stage.await_settled(&format!("out.{topic}"));
        assert_eq!(stage.read(&format!("out.{topic}")).len(), 3);
    }
}

#[test]
fn unreachable_servers_are_refused_at_the_start() {
    let [closed] = free_ports();
    reschema(&format!("run {} --bootstrap-server 127.0.0.1:{closed}", json_job("apart")))
        .expect(2, &["could not connect", "refused"]);
    Stage::with_registry(&format!("http://127.0.0.1:{closed}"))
        .run("run --name apart --topics-regex none-yet")
        .expect(2, &["is unavailable"]);
}

#[test]
fn instances_that_register_one_history_at_once_leave_it_in_order() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("race", 1, &[]);
    let versions: Vec<_> = (0..12).map(|n| record("R", &[]).replacen('{', &format!(r#"{{"doc":"v{n}","#), 1)).collect();
    versions.iter().for_each(|version| drop(stage.register("race-value", version)));
    registry.set_latency(Duration::from_millis(5));
    [(); 4]
        .map(|()| stage.start("run --name race --topics race --to out.race --namespace n --until-end"))
        .into_iter()
        .for_each(|job| drop(job.finish().expect(0, &[])));
    let docs = |texts: &[String]| {
        texts.iter().map(|text| serde_json::from_str::<Value>(text).unwrap()["doc"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(docs(&stage.history("out.race-value")), docs(&versions));
}

#[test]
fn a_paused_topic_and_an_outage_show_in_health_metrics_and_logs_and_both_pass() {
    let (registry, [port]) = (RegistryServer::start().unwrap(), free_ports());
    let stage = Stage::with_registry(&registry.url());
    for topic in ["seen-a", "seen-b"] {
        stage.create(topic, 1, &[]);
        stage.produce(&[avro(
            topic,
            &stage.register(&format!("{topic}-value"), &record("R", &[("n", r#""long""#)])),
            &[2],
        )]);
    }
    stage.register("out.seen-b-value", r#""string""#);
    let job = stage.start(&format!(
        "run --name seen --topics-regex seen-. --to out.${{topic}} --log-format json --set http.listen=127.0.0.1:{port}"
    ));
    let shows = |line: &str| wait_until(line, || get(port, "/metrics").lines().any(|metric| metric == line));
    shows(r#"reschema_records_total{outcome="written",topic="seen-a"} 1"#);
    shows(r#"reschema_bytes_total{direction="read",topic="seen-a"} 6"#);
    shows(r#"reschema_topic_paused{topic="seen-b"} 1"#);
    shows(r#"reschema_lag{partition="0",topic="seen-b"} 1"#);
    shows("reschema_registrations_total 1");
    for path in ["/healthz", "/readyz"] {
        let response = get(port, path);
        assert!(
            response.contains("200 OK") && response.contains(r#""paused":[{"topic":"seen-b","reason":"#),
            "{response}"
        );
    }

    stage.registry.soft_delete("out.seen-b-value", 1).unwrap();
    shows(r#"reschema_records_total{outcome="written",topic="seen-b"} 1"#);
    shows(r#"reschema_topic_paused{topic="seen-b"} 0"#);
    let frame = stage.register("seen-a-value", &record("R", &[("n", r#""double""#)]));
    registry.fail_matching("/", 503);
    stage.produce(&[avro("seen-a", &frame, &[0; 8])]);
    wait_until("the job is not ready", || get(port, "/readyz").contains("503"));
    assert!(
        get(port, "/healthz").contains("200 OK")
            && !get(port, "/metrics").contains(r#"reschema_errors_total{kind="registry"} 0"#)
    );
    registry.fail_matching("", 0);
    shows(r#"reschema_records_total{outcome="written",topic="seen-a"} 2"#);

    let log: Vec<Value> =
        job.signal("TERM").expect(0, &[]).err.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(log.iter().any(|entry| entry["level"] == "error"
        && entry["topic"] == "seen-b"
        && entry["code"] == "incompatible-history"
        && entry["time"].is_string()));
}
