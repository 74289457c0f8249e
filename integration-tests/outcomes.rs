//! `verify` tells what truly became of each record, and passes only if none was lost.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::record;
use serde_json::{Value, json};

#[cfg(target_os = "linux")]
use crate::support::numbered_with_keys;
use crate::support::{Pair, Stage, avro, frame, json_job, numbered, one, wait_until};

/// Runs `verify`, and returns the counts of the first topic that are not 0.
#[track_caller]
fn counts(stage: &Stage, job: &str, status: i32) -> Value {
    let mut counts = stage.run(&format!("verify {job} --format json")).expect(status, &[]).json()["topics"][0].take();
    counts.as_object_mut().unwrap().retain(|_, count| count.as_u64().is_some_and(|count| count > 0));
    counts
}

#[test]
fn records_that_were_deleted_unread_are_missing_unless_the_job_skips_gaps() {
    let stage = Stage::schemaless();
    let job = json_job("unread");
    stage.create("unread", 2, &[]);
    stage.produce(&numbered("unread", 2, 0..100));
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    // Partition 0 loses the 50 records that were copied, and 900 that were not.
    stage.produce(&numbered("unread", 1, 100..1000));
    stage.truncate("unread", 950);

    stage.run(&format!("verify {job}")).expect(1, &["deleted before the job read them"]);
    assert_eq!(counts(&stage, &job, 1), json!({ "matched": 50, "missing": 900, "expired": 50 }));
    assert_eq!(counts(&stage, &format!("{job} --set input.gaps=skip"), 0), json!({ "matched": 50, "expired": 950 }));
}

#[test]
fn a_topic_that_the_job_has_not_copied_fails_the_proof() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    let sound = record("V", &[("a", r#""int""#), ("b", r#""int""#)]);
    let clashing = record("V", &[("user", &record("U", &[("id", r#""int""#)])), ("user_id", r#""int""#)]);
    for (topic, schema) in [("half-sound", &sound), ("half-refused", &clashing)] {
        stage.create(topic, 1, &[]);
        stage.produce(&[avro(topic, &stage.register(&format!("{topic}-value"), schema), &[2, 4])]);
    }
    let job = "--name half --topics half-sound,half-refused --to out.${topic} --flatten";
    stage.run(&format!("run {job} --until-end")).expect(1, &["half-refused is paused"]);
    assert_eq!((stage.read("out.half-sound").len(), stage.partitions("out.half-refused")), (1, 0));

    stage.run(&format!("verify {job}")).expect(1, &["half-refused", "has not copied"]);
    assert_eq!(stage.run(&format!("verify {job} --format json")).expect(1, &[]).json()["passed"], false);
}

#[test]
fn an_open_transaction_that_hides_copies_is_waited_for() {
    let stage = Stage::schemaless();
    let job = json_job("hidden");
    stage.create("hidden", 1, &[]);
    stage.produce(&numbered("hidden", 1, 0..3));
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);

    let timeout = Duration::from_secs(60);
    let mut settings = stage.client();
    settings.set("transactional.id", "hidden").set("transaction.timeout.ms", "300000");
    let producer: BaseProducer = settings.create().unwrap();
    producer.init_transactions(timeout).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(BaseRecord::<(), _>::to("out.hidden").payload("{}")).unwrap();
    producer.flush(timeout).unwrap();
    stage.produce(&numbered("hidden", 1, 3..6));
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);

    let mut verify = stage.start(&format!("verify {job}"));
    wait_until("verify waits or ends", || verify.log("err").contains("open transaction") || !verify.is_running());
    assert!(verify.is_running(), "verify did not wait:\n{}{}", verify.log("out"), verify.log("err"));
    producer.abort_transaction(timeout).unwrap();
    verify.finish().expect(0, &["open transaction", "6 records matched"]);
}

/// The job passes over a record whose schema is lost, and `verify` is then given that schema.
fn assert_outcome_outlasts_a_supplied_schema(topic: &str, flags: &str, outcome: &str) {
    let pair = Pair::new([&[(&format!("{topic}-value"), 1, &one("Known", "int"))], &[]]);
    let (stage, job) = pair.job(topic, &[1, 9, 1].map(|id| avro(topic, &frame(id), &[2])));
    let job = format!("{job} --set source.schema.registry.max.lag.ms=0 --set errors.tolerance=all {flags}");
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(counts(&stage, &job, 0), json!({ "matched": 2, outcome: 1 }));

    stage.folder.write("lost.avsc", one("Known", "int").replacen('{', r#"{"doc":"lost","#, 1));
    let job = format!("{job} --set missing.schemas.{topic}-value.9=lost.avsc");
    assert_eq!(counts(&stage, &job, 0), json!({ "matched": 2, outcome: 1 }));

    // A later run commits again, and the outcome must outlast that too.
    stage.produce(&[avro(topic, &frame(9), &[4])]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(counts(&stage, &job, 0), json!({ "matched": 3, outcome: 1 }));

    // It excuses no other record.
    stage.truncate(&format!("out.{topic}"), 1);
    assert_eq!(counts(&stage, &job, 1), json!({ "matched": 2, "missing": 1, outcome: 1 }));
}

#[test]
fn a_dead_letter_stays_one_when_its_schema_is_supplied() {
    let letters = "--set errors.deadletterqueue.topic.name=dead.late-letter";
    assert_outcome_outlasts_a_supplied_schema("late-letter", letters, "dead_lettered");
}

#[test]
fn a_skipped_record_stays_skipped_when_its_schema_is_supplied() {
    assert_outcome_outlasts_a_supplied_schema("late-skip", "", "skipped");
}

/// Copies `total` records, and watches the threads of `verify`. Each Kafka client has several of its own.
#[cfg(target_os = "linux")]
fn assert_verified_on_few_threads(stage: &Stage, job: &str, total: usize) {
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    let mut verify = stage.start(&format!("verify {job} --format json"));
    let mut most_threads = 0;
    wait_until("verify ends", || {
        most_threads = most_threads.max(verify.threads());
        !verify.is_running()
    });
    let report = verify.finish().expect(0, &[]).json();
    let matched = report["topics"].as_array().unwrap().iter().map(|topic| topic["matched"].as_u64().unwrap());
    assert_eq!(matched.sum::<u64>(), total as u64);
    assert!((1..64).contains(&most_threads), "verify had {most_threads} threads");
}

#[test]
#[cfg(target_os = "linux")]
fn many_topics_are_verified_on_few_threads() {
    let stage = Stage::schemaless();
    let topics = (0..36).map(|number| format!("dozens-{number}"));
    stage.create_all(topics.clone(), 1);
    let records: Vec<_> = topics.flat_map(|topic| numbered_with_keys(&topic, 1, 0..5)).collect();
    stage.produce(&records);
    let job = "--name dozens --topics-regex dozens-.* --to out.${topic} --set value.format=json --set key.format=bytes";
    assert_verified_on_few_threads(&stage, job, records.len());
}

#[test]
#[cfg(target_os = "linux")]
fn many_partitions_that_are_placed_by_key_are_verified_on_few_threads() {
    let stage = Stage::schemaless();
    stage.create("forty", 40, &[]);
    let records = numbered_with_keys("forty", 40, 0..4000);
    stage.produce(&records);
    assert_verified_on_few_threads(&stage, &format!("{} --set partitioning=key", json_job("forty")), records.len());
}

#[test]
fn a_dead_letter_of_another_job_excuses_no_missing_record() {
    let stage = Stage::schemaless();
    stage.create("borrowed", 1, &[]);
    stage.produce(&[avro("borrowed", &[], b"not JSON"), avro("borrowed", &[], b"{}")]);
    let job = |name: &str, format: &str| {
        format!(
            "--name {name} --topics borrowed --to {name}.borrowed --set key.format=bytes --set value.format={format} \
             --set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.borrowed"
        )
    };
    for job in [job("wrong", "json"), job("right", "bytes")] {
        stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    }
    stage.truncate("right.borrowed", 1);
    assert_eq!(counts(&stage, &job("right", "bytes"), 1), json!({ "matched": 1, "missing": 1 }));
}

#[test]
fn a_topic_that_is_committed_only_up_to_its_start_has_not_been_copied() {
    let stage = Stage::schemaless();
    for topic in ["begun-yes", "begun-no"] {
        stage.create(topic, 1, &[]);
        stage.produce(&numbered(topic, 1, 0..5));
    }
    let flags = "--name begun --to out.${topic} --set value.format=json --set key.format=bytes";
    stage.run(&format!("run {flags} --topics begun-yes --until-end")).expect(0, &[]);
    stage.truncate("begun-no", 3);
    stage.commit("begun", "begun-no", &[3]);
    stage.run(&format!("verify {flags} --topics-regex begun-.*")).expect(1, &["has not copied begun-no"]);
}

/// Writes `target` as a copy of `topic` would be if its records had come in this order.
fn forge(stage: &Stage, topic: &str, target: &str, offsets: impl Iterator<Item = i32>) {
    let copy = |offset: i32| CapturedRecord {
        headers: vec![("reschema.source".to_owned(), Some(format!("{topic}:0:{offset}").into_bytes()))],
        ..numbered(target, 1, offset..offset + 1).remove(0)
    };
    stage.produce(&offsets.map(copy).collect::<Vec<_>>());
}

#[test]
fn repeats_and_losses_are_counted_across_the_ranges_that_are_added_up() {
    let stage = Stage::schemaless();
    stage.create("long", 1, &[]);
    stage.produce(&numbered("long", 1, 0..140_000));
    stage.commit("long", "long", &[140_000]);
    stage.create("out.long", 1, &[]);
    // The replay spans offset 65,536, where the second range begins. The third range lacks a record.
    let offsets = (0..66_000).chain(65_000..140_000).filter(|offset| *offset != 135_000);
    forge(&stage, "long", "out.long", offsets);
    assert_eq!(counts(&stage, &json_job("long"), 1), json!({ "matched": 139_999, "missing": 1, "repeated": 1000 }));
}

#[test]
fn a_repeat_whose_first_copy_has_expired_is_not_out_of_order() {
    let stage = Stage::schemaless();
    stage.create("aged", 1, &[]);
    stage.produce(&numbered("aged", 1, 0..10));
    stage.commit("aged", "aged", &[10]);
    stage.create("out.aged", 1, &[("retention.ms", "86400000")]);
    // A record of today keeps the broker from deleting the old ones by itself.
    let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    stage.produce(&[CapturedRecord { timestamp: now, ..avro("out.aged", &[], b"{}") }]);
    forge(&stage, "aged", "out.aged", (0..10).chain(5..10));
    stage.truncate("out.aged", 9);
    assert_eq!(counts(&stage, &json_job("aged"), 0), json!({ "matched": 2, "repeated": 5, "expired": 8 }));
}

#[test]
fn ranges_without_a_record_are_read_to_their_ends_in_every_topic() {
    let stage = Stage::schemaless();
    let timeout = Duration::from_secs(60);
    let topics = ["void-a", "void-b", "void-c"];
    topics.iter().for_each(|topic| stage.create(topic, 1, &[]));
    let producer: BaseProducer = stage.client().set("transactional.id", "void").create().unwrap();
    producer.init_transactions(timeout).and_then(|()| producer.begin_transaction()).unwrap();
    for topic in topics {
        producer.send(BaseRecord::<(), _>::to(topic).payload("{}")).unwrap();
    }
    producer.flush(timeout).and_then(|()| producer.abort_transaction(timeout)).unwrap();
    stage.produce(&numbered("void-b", 1, 0..1));
    topics.iter().for_each(|topic| stage.await_settled(topic));

    let job = "--name void --topics-regex void-.* --to out.${topic} --set value.format=json --set key.format=bytes";
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
}
