//! No record is lost, whatever stops the job.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::record;
use serde_json::{Value, json};

use crate::support::{Stage, ask_java, avro, numbered, wait_until};

fn json_job(topic: &str) -> String {
    format!("run --name {topic} --topics {topic} --to out.${{topic}} --flatten --set value.format=json")
}

fn numbers(stage: &Stage, topic: &str) -> Vec<i64> {
    let number = |record: CapturedRecord| {
        serde_json::from_slice::<Value>(&record.value.unwrap()).unwrap()["a.n"].as_i64().unwrap()
    };
    stage.read(&format!("out.{topic}")).into_iter().map(number).collect()
}

#[test]
fn a_bad_record_stops_the_job_and_nothing_after_it_is_committed() {
    let stage = Stage::new();
    stage.create("bad", 1, &[]);
    let frame = stage.register("bad-value", &record("M", &[("n", r#""string""#)]));
    stage.produce(&[&[2, b'a'][..], &[0], &[8, b'a'], &[0]].map(|body| avro("bad", &frame, body)));
    let job = "run --name bad --topics bad --namespace n --to out.${topic} --until-end";
    for _ in 0..2 {
        stage.run(job).expect(1, &["topic bad, partition 0, offset 2", "in `n`"]);
        assert_eq!((stage.committed("bad", "bad"), stage.read("out.bad").len()), (Some(2), 2));
    }
    stage
        .run(&format!("{job} --set errors.tolerance=all"))
        .expect(0, &["skipped the bad record at topic bad, partition 0, offset 2"]);
    assert_eq!((stage.committed("bad", "bad"), stage.read("out.bad").len()), (Some(4), 3));
}

#[test]
fn a_refused_schema_pauses_its_topic_only() {
    let stage = Stage::new();
    let clash = record("V", &[("user", &record("U", &[("id", r#""int""#)])), ("user_id", r#""int""#)]);
    let fine = record("V", &[("a", r#""int""#), ("b", r#""int""#)]);
    // The third topic's subject is sound, so its fault shows only when the record comes.
    for (topic, subject, schema) in
        [("pause-a", "pause-a-value", &clash), ("pause-b", "pause-b-value", &fine), ("pause-c", "elsewhere", &clash)]
    {
        stage.create(topic, 1, &[]);
        stage.produce(&[avro(topic, &stage.register(subject, schema), &[2, 4])]);
    }
    let words = ["subject pause-a-value, version 1", "`user.id`", "delimiter=__", "pause-c is paused"];
    stage.run("run --name pause --topics-regex pause-. --flatten --to out.${topic} --until-end").expect(1, &words);
    assert_eq!(["a", "b", "c"].map(|suffix| stage.read(&format!("out.pause-{suffix}")).len()), [0, 1, 0]);
    assert_eq!(stage.committed("pause", "pause-c"), Some(0));
}

#[test]
fn the_service_finds_new_topics_outlasts_a_registry_outage_and_stops_cleanly() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    let add = |topic: &str| {
        let frame = stage.register(&format!("{topic}-value"), &record(&topic.replace('-', "_"), &[("id", r#""int""#)]));
        stage.create(topic, 1, &[]);
        stage.produce(&[avro(topic, &frame, &[2])]);
    };
    add("live-orders");
    let job = stage.start("run --name live --topics-regex live-.* --namespace com.shop --to out.${topic}");
    wait_until("the first table is copied", || stage.read("out.live-orders").len() == 1);
    add("live-stock");
    wait_until("the new table is copied", || stage.read("out.live-stock").len() == 1);

    let second = stage.register("live-orders-value", &record("live_orders", &[("id", r#""long""#)]));
    registry.fail_next([503; 1000]);
    stage.produce(&[4, 6, 8].map(|n| avro("live-orders", &second, &[n])));
    wait_until("the job notices the outage", || job.log("err").contains("live-orders is waiting"));
    registry.fail_next([]);
    wait_until("the job has caught up", || stage.read("out.live-orders").len() >= 4);
    job.signal("TERM").expect(0, &["out.live-stock"]);
    assert_eq!(
        stage.read("out.live-orders").into_iter().map(|record| record.value.unwrap()[5]).collect::<Vec<_>>(),
        [2, 4, 6, 8]
    );
    assert_eq!(stage.committed("live", "live-orders"), Some(4));
}

#[test]
fn an_interrupt_repeats_nothing_and_a_kill_loses_nothing() {
    let stage = Stage::with_registry("http://127.0.0.1:1");
    let total = 150_000;
    for (topic, signal) in [("interrupted", "INT"), ("killed", "KILL")] {
        stage.create(topic, 3, &[]);
        stage.produce(&numbered(topic, 3, 0..total));
        let command = format!("{} --until-end --set key.format=bytes", json_job(topic));
        let job = stage.start(&command);
        wait_until("records flow", || stage.end(&format!("out.{topic}")) > 1);
        job.signal(signal);
        stage.run(&format!("{command} --set tasks.max=2")).expect(0, &[]);
        let mut seen = std::collections::HashSet::new();
        let mut copied = numbers(&stage, topic);
        copied.retain(|number| seen.insert(*number) || signal == "INT");
        let expected: Vec<_> = (0..3).flat_map(|partition| (partition..total.into()).step_by(3)).collect();
        assert!(copied == expected, "{signal}: {} of {total} records, or out of order", copied.len());
    }
}

#[test]
fn until_end_passes_markers_aborted_records_and_empty_partitions() {
    let stage = Stage::new();
    stage.create("markers", 2, &[]);
    let producer: BaseProducer = stage.client().set("transactional.id", "markers").create().unwrap();
    let timeout = Duration::from_secs(60);
    producer.init_transactions(timeout).unwrap();
    for (number, record) in numbered("markers", 1, 0..4).iter().enumerate() {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<(), _>::to("markers").partition(0).payload(record.value.as_ref().unwrap())).unwrap();
        producer.flush(timeout).unwrap();
        if number % 2 == 0 { producer.commit_transaction(timeout) } else { producer.abort_transaction(timeout) }
            .unwrap();
    }
    wait_until("the last marker is written", || {
        stage.admin.inner().fetch_watermarks("markers", 0, timeout).unwrap().1 == 8
    });
    stage.run(&format!("{} --until-end", json_job("markers"))).expect(0, &[]);
    assert_eq!((numbers(&stage, "markers"), stage.committed("markers", "markers")), (vec![0, 2], Some(8)));
}

#[test]
fn records_that_were_deleted_unread_are_named() {
    let stage = Stage::new();
    stage.create("gap", 1, &[]);
    stage.produce(&numbered("gap", 1, 0..3));
    stage.run(&format!("{} --until-end", json_job("gap"))).expect(0, &[]);
    stage.produce(&numbered("gap", 1, 3..9));
    stage.truncate("gap", 6);
    for mode in ["--until-end", ""] {
        stage.run(&format!("{} {mode}", json_job("gap"))).expect(1, &["offsets 3 to 5 of partition 0"]);
    }
    assert_eq!(numbers(&stage, "gap"), [0, 1, 2]);
}

#[test]
fn a_failed_delivery_stops_the_job_and_no_later_record_lands() {
    let stage = Stage::new();
    stage.create("large", 1, &[]);
    stage.create("out.large", 1, &[("max.message.bytes", "2000")]);
    let mut records = numbered("large", 1, 0..500);
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(10_000).collect();
    records[200].value = Some(json!({ "a": { "n": 200, "noise": noise } }).to_string().into_bytes());
    stage.produce(&records);
    stage
        .run(&format!("{} --until-end --set errors.tolerance=all", json_job("large")))
        .expect(2, &["topic out.large, partition 0"]);
    let copied = numbers(&stage, "large");
    assert!(copied.len() <= 200 && copied.iter().copied().eq(0..copied.len() as i64), "{copied:?}");
    assert!(stage.committed("large", "large").unwrap_or(0) <= copied.len() as i64);
}

#[test]
fn null_and_empty_stay_distinct_and_filtered_records_are_counted() {
    let stage = Stage::new();
    stage.create("edges", 1, &[]);
    let header = |name: &str, value: Option<&str>| (name.to_owned(), value.map(|text| text.as_bytes().to_vec()));
    let base = CapturedRecord { topic: "edges".into(), timestamp: -1, ..Default::default() };
    let headers = vec![header("a", None), header("reschema.source", Some("old:0:0")), header("a", Some(""))];
    stage.produce(&[
        CapturedRecord { key: Some(vec![]), headers, ..base.clone() },
        CapturedRecord { headers: vec![header("drop", None)], ..base.clone() },
        CapturedRecord { value: Some(vec![]), timestamp: 5, ..base.clone() },
    ]);
    stage.folder.write("job", "transforms=f\ntransforms.f.type=Filter\ntransforms.f.predicate=p\npredicates=p\npredicates.p.type=HasHeaderKey\npredicates.p.name=drop");
    let report = stage
        .run("run -c job --name edges --topics edges --to out.edges --set value.format=bytes --until-end --format json")
        .expect(0, &[])
        .json();
    let counts = json!({ "topic": "edges", "targets": ["out.edges"], "read": 3, "written": 2, "filtered": 1, "dead_lettered": 0, "skipped": 0, "paused": false });
    assert_eq!(report, json!({ "reached_end": true, "topics": [counts] }));
    let base = CapturedRecord { topic: "out.edges".into(), ..base };
    let headers = vec![header("a", None), header("a", Some("")), header("reschema.source", Some("edges:0:0"))];
    let last = CapturedRecord {
        value: Some(vec![]),
        timestamp: 5,
        headers: vec![header("reschema.source", Some("edges:0:2"))],
        ..base.clone()
    };
    assert_eq!(stage.read("out.edges"), [CapturedRecord { key: Some(vec![]), headers, ..base }, last]);
}

#[test]
fn a_key_from_the_value_goes_where_java_would_put_it() {
    let stage = Stage::new();
    stage.create("rekey", 5, &[]);
    let frame = stage.register("rekey-value", &record("Row", &[("id", r#""string""#)]));
    stage.produce(
        &(0..40).map(|n| avro("rekey", &frame, &[vec![2 * n], vec![b'a' + n; n.into()]].concat())).collect::<Vec<_>>(),
    );
    let job = "run --name rekey --topics rekey --to out.rekey --until-end --set transforms=k --set transforms.k.type=ValueToKey --set transforms.k.fields=id";
    stage.run(job).expect(2, &["partitioning: this key is required"]);
    stage.run(&format!("{job} --set partitioning=key")).expect(0, &[]);
    let records = stage.read("out.rekey");
    assert!(
        records.len() == 40
            && records.iter().all(|record| record.key.as_ref().unwrap()[5..] == record.value.as_ref().unwrap()[5..])
    );
    let java = ask_java(records.iter().map(
        |record| json!({ "ask": "partition", "hex": hex::encode(record.key.as_ref().unwrap()), "partitions": 5 }),
    ));
    assert_eq!(java, records.iter().map(|record| json!(record.partition)).collect::<Vec<_>>());
}
