//! `plan --scan` reports what would stop `run`, and records that name their own topics stop no others.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::record;

use crate::support::{Finished, Stage, avro, job_file, json_job, numbered};

const COMPACTED: &[(&str, &str)] = &[("cleanup.policy", "compact")];

/// Checks that `run` stops with `run_words`, and that `plan --scan` had failed before it. Returns that plan.
#[track_caller]
fn plan_of_a_failing_run(stage: &Stage, job: &str, run_words: &str) -> Finished {
    let plan = stage.run(&format!("plan {job} --scan"));
    let run = stage.run(&format!("run {job} --until-end"));
    assert!(matches!(run.status, Some(1 | 2)) && run.err.contains(run_words), "{run:?}");
    assert_ne!(plan.status, Some(0), "plan passed:\n{}\nand run stopped:\n{}", plan.out, run.err);
    plan
}

/// Fills `topic` with Debezium's events, each of which names one of `names` as its target. Returns the job.
fn routed_job(stage: &Stage, topic: &str, names: impl IntoIterator<Item = String>) -> String {
    let row = record("Row", &[("name", r#""string""#)]);
    let before = format!(r#"["null",{row}]"#);
    let fields = [("before", &*before), ("after", r#"["null","Row"]"#), ("op", r#""string""#), ("source", r#""null""#)];
    let frame = stage.register(&format!("{topic}-value"), &record("shop.Envelope", &fields));
    let event = |name: String| -> CapturedRecord {
        let no_before = [0];
        let has_after = [2];
        let create = b"\x02c";
        avro(topic, &frame, &[&no_before[..], &has_after, &[2 * name.len() as u8], name.as_bytes(), create].concat())
    };
    stage.create(topic, 1, &[]);
    stage.produce(&names.into_iter().map(event).collect::<Vec<_>>());
    stage.folder.write("job", job_file(&["ExtractNewRecordState route.by.field=name"]));
    format!("-c job --name {topic} --topics {topic} --to out.${{topic}}")
}

#[test]
fn a_record_that_is_routed_to_an_illegal_name_is_foreseen() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    let job = routed_job(&stage, "misrouted", ["misrouted-legal", "not legal"].map(String::from));
    plan_of_a_failing_run(&stage, &job, "offset 1").expect(1, &["bad-records"]);
}

#[test]
fn illegal_names_do_not_use_up_the_limit_on_routed_topics() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    let illegal = (0..10_001).map(|number| format!("not legal {number}"));
    let job = routed_job(&stage, "crowded", illegal.chain(["crowded-legal".to_owned()]));
    let finished = stage.run(&format!("run {job} --set errors.tolerance=all --until-end --format json")).expect(0, &[]);
    let counts = &finished.json()["topics"][0];
    let last_lines: Vec<_> = finished.err.lines().rev().take(3).collect();
    assert_eq!([&counts["written"], &counts["skipped"]], [1, 10_001], "{last_lines:#?}");
    assert_eq!(stage.read("out.crowded-legal").len(), 1);
}

#[test]
fn a_value_without_a_record_name_for_its_subject_is_foreseen() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("nameless", 1, &[]);
    stage.produce(&[avro("nameless", &stage.register("Row", &record("Row", &[("n", r#""int""#)])), &[2])]);
    stage.folder.write("job", job_file(&["ExtractField$Value field=n"]));
    let job = "-c job --name nameless --topics nameless --to out.nameless \
               --set value.subject.name.strategy=RecordNameStrategy";
    plan_of_a_failing_run(&stage, job, "not-a-record").expect(1, &["not-a-record"]);
}

#[test]
fn a_mask_that_misses_an_unlisted_schema_is_foreseen() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("unmasked", 1, &[]);
    let frame = stage.register("elsewhere", &record("User", &[("mail", r#""string""#)]));
    stage.produce(&[avro("unmasked", &frame, b"\x02@")]);
    stage.folder.write("job", job_file(&["MaskField$Value fields=email"]));
    let job = "-c job --name unmasked --topics unmasked --to out.unmasked";
    plan_of_a_failing_run(&stage, job, "mask-matches-nothing").expect(1, &["mask-matches-nothing"]);
}

#[test]
fn a_null_key_for_a_compacted_target_is_foreseen() {
    let stage = Stage::schemaless();
    stage.create("keyless", 1, &[]);
    stage.create("out.keyless", 1, COMPACTED);
    stage.produce(&numbered("keyless", 1, 0..1));
    let job = format!("{} --set target.topic.allow.shorter.retention=true", json_job("keyless"));
    plan_of_a_failing_run(&stage, &job, "the key is null").expect(1, &["bad-records"]);
}

#[test]
fn a_compacted_dead_letter_topic_is_foreseen_even_without_a_scan() {
    let stage = Stage::schemaless();
    stage.create("lossy", 1, &[]);
    stage.create("dead.lossy", 1, COMPACTED);
    stage.produce(&numbered("lossy", 1, 0..1));
    let letters = "--set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.lossy";
    let job = format!("{} {letters}", json_job("lossy"));
    plan_of_a_failing_run(&stage, &job, "compacted").expect(2, &["compacted"]);
    stage.run(&format!("plan {job}")).expect(2, &["compacted"]);
}

#[test]
fn a_record_that_fits_only_under_the_sources_compression_is_foreseen() {
    let stage = Stage::schemaless();
    stage.create("squeezed", 1, &[("max.message.bytes", "60000")]);
    // zstd halves random hex digits, and lz4, which the job writes by default, cannot shrink them.
    let mut random = fastrand::Rng::with_seed(1);
    let digits: String = std::iter::repeat_with(|| random.digit(16)).take(80_000).collect();
    let producer: BaseProducer = stage.client().set("compression.type", "zstd").create().unwrap();
    producer.send(BaseRecord::<(), _>::to("squeezed").payload(&format!(r#"{{"digits":"{digits}"}}"#))).unwrap();
    producer.flush(Duration::from_secs(60)).unwrap();
    assert_eq!(stage.end("squeezed"), 1);

    let job = json_job("squeezed");
    let with_zstd = format!("{job} --set target.compression.type=zstd");
    stage.run(&format!("plan {with_zstd} --scan")).expect(0, &[]);
    plan_of_a_failing_run(&stage, &job, "out.squeezed").expect(1, &["record-too-large"]);
    stage.run(&format!("run {with_zstd} --until-end")).expect(0, &[]);
    assert_eq!(stage.read("out.squeezed").len(), 1);
}

#[test]
fn a_timestamp_that_the_target_refuses_is_foreseen() {
    let stage = Stage::schemaless();
    stage.create("antique", 1, &[]);
    stage.create("out.antique", 1, &[("message.timestamp.before.max.ms", "3600000")]);
    stage.produce(&numbered("antique", 1, 0..1));
    plan_of_a_failing_run(&stage, &json_job("antique"), "imestamp").expect(1, &["unfit-target", "offset 0"]);
}
