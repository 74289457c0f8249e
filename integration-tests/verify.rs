//! `verify`, on targets that were tampered with, and after runs that decided wrongly.

use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::record;
use serde_json::{Value, json};

use crate::support::{Pair, Stage, avro, call, frame, keyed, one};

/// Ten records, copied by a real run. Each forgery is that copy, edited, under a topic of its own.
struct Scene {
    stage: Stage,
    topic: &'static str,
    copies: Vec<CapturedRecord>,
    _registry: RegistryServer,
}

impl Scene {
    fn new(topic: &'static str, settings: &[(&str, &str)]) -> Self {
        let registry = RegistryServer::start().unwrap();
        let stage = Stage::with_registry(&registry.url());
        stage.create(topic, 1, settings);
        let frame =
            stage.register(&format!("{topic}-value"), &record("M", &[("a", &record("A", &[("n", r#""int""#)]))]));
        stage.produce(
            &(0..10)
                .map(|n| CapturedRecord { key: Some(vec![b'k', n % 5]), ..avro(topic, &frame, &[2 * n]) })
                .collect::<Vec<_>>(),
        );
        let job = format!("--name {topic} --topics {topic} --flatten --to out.{topic}");
        stage.run(&format!("verify {job}")).expect(1, &["no record was compared"]);
        stage.run(&format!("run {job} --until-end")).expect(0, &[]);
        stage.run(&format!("verify {job} --set provenance.header=false")).expect(2, &["provenance.header"]);
        Self { copies: stage.read(&format!("out.{topic}")), stage, topic, _registry: registry }
    }

    /// Returns the counts that are not 0, and the first difference.
    fn forge(&self, name: &str, status: i32, edit: impl FnOnce(&mut Vec<CapturedRecord>)) -> (Value, Value) {
        let Self { stage, topic, .. } = self;
        let mut records = self.copies.clone();
        let target = format!("{name}.{topic}");
        edit(&mut records);
        records.iter_mut().for_each(|record| record.topic.clone_from(&target));
        stage.create(&target, 1, &[("cleanup.policy", &stage.setting(topic, "cleanup.policy"))]);
        stage.produce(&records);
        let job = format!("--name {topic} --topics {topic} --flatten --to {target}");
        stage.folder.run(&format!("migrate --apply {job} --registry {}", stage.registry.url())).expect(0, &[]);
        let mut counts =
            stage.run(&format!("verify {job} --format json")).expect(status, &[]).json()["topics"][0].take();
        let first = counts["differences"][0].clone();
        counts.as_object_mut().unwrap().retain(|_, count| count.as_u64().is_some_and(|count| count > 0));
        (counts, first)
    }
}

fn set_number(record: &mut CapturedRecord, bytes: &[u8]) {
    record.value.as_mut().unwrap().splice(5.., bytes.iter().copied());
}

#[test]
fn a_dropped_an_altered_and_a_reordered_record_are_caught() {
    let scene = Scene::new("proof", &[]);
    let one_different = json!({ "matched": 9, "different": 1 });
    assert_eq!(scene.forge("true", 0, |_| {}).0, json!({ "matched": 10 }));
    for at in [0, 4, 9] {
        let (counts, first) = scene.forge(&format!("dropped{at}"), 1, |copies| drop(copies.remove(at)));
        assert_eq!((counts, &first["offset"]), (json!({ "matched": 9, "missing": 1 }), &json!(at)));
    }
    let first = json!({ "partition": 0, "offset": 3, "field": "value.a_n", "message": "expected 3, found 42" });
    assert_eq!(scene.forge("altered", 1, |copies| set_number(&mut copies[3], &[0x54])), (one_different.clone(), first));
    let (counts, first) = scene.forge("reordered", 1, |copies| copies.swap(5, 6));
    assert!(counts == one_different && first["message"].as_str().unwrap().contains("out of order"), "{counts} {first}");
    assert_eq!(scene.forge("time", 1, |copies| copies[1].timestamp = 5).1["field"], "timestamp");
    assert_eq!(scene.forge("key", 1, |copies| copies[1].key = None).1["field"], "key");
    assert_eq!(scene.forge("header", 1, |copies| copies[1].headers.push(("x".into(), None))).1["field"], "headers");
    assert_eq!(scene.forge("garbage", 1, |copies| set_number(&mut copies[1], &[0x80])).0, one_different);
}

#[test]
fn repeats_are_compared_too_and_foreign_and_expired_records_are_counted() {
    let scene = Scene::new("replay", &[]);
    let replay = |copies: &mut Vec<CapturedRecord>| drop(copies.splice(7..7, scene.copies[3..7].to_vec()));
    assert_eq!(scene.forge("twice", 0, replay).0, json!({ "matched": 10, "repeated": 4 }));
    let altered = |copies: &mut Vec<CapturedRecord>| {
        replay(copies);
        set_number(&mut copies[8], &[0x54]);
    };
    assert_eq!(scene.forge("unlike", 1, altered).0, json!({ "matched": 10, "different": 1, "repeated": 3 }));
    scene.stage.truncate("replay", 2);
    scene.stage.produce(&[avro("replay", &[], &[])]);
    let foreign = |copies: &mut Vec<CapturedRecord>| copies.insert(5, avro("", &[], b"theirs"));
    assert_eq!(scene.forge("foreign", 0, foreign).0, json!({ "matched": 8, "expired": 2, "foreign": 1, "pending": 1 }));
}

#[test]
fn a_compacted_topic_is_judged_by_the_last_value_of_each_key() {
    let scene = Scene::new("last", &[("cleanup.policy", "compact")]);
    let one_different = json!({ "matched": 4, "different": 1 });
    assert_eq!(scene.forge("cleaned", 0, |copies| drop(copies.drain(..5))).0, json!({ "matched": 5 }));
    assert_eq!(scene.forge("stale", 1, |copies| copies.push(copies[1].clone())).0, one_different);
    assert_eq!(
        scene.forge("lost", 1, |copies| copies.retain(|record| record.key != Some(vec![b'k', 2]))).0,
        json!({ "matched": 4, "missing": 1 })
    );
    let (counts, first) = scene.forge("altered", 1, |copies| set_number(&mut copies[8], &[0x54]));
    assert_eq!((counts, &first["field"]), (one_different, &json!("value.a_n")));
}

#[test]
fn records_placed_by_key_filtered_and_passed_over_are_accounted_for() {
    let stage = Stage::with_registry("http://127.0.0.1:1");
    stage.create("mixed", 3, &[]);
    let mut records = crate::support::numbered("mixed", 3, 0..60);
    records.iter_mut().enumerate().for_each(|(n, record)| record.key = Some(vec![n as u8]));
    (records[7].value, records[8].value) = (None, Some(b"{".to_vec()));
    stage.produce(&records);
    let keys = "name=mixed\ntopics=mixed\ntarget.topic=out.mixed\nvalue.format=json\nkey.format=bytes\npartitioning=key\nerrors.tolerance=all\n\
                transforms=f\ntransforms.f.type=Filter\ntransforms.f.predicate=p\npredicates=p\npredicates.p.type=RecordIsTombstone";
    stage.folder.write("job", keys);
    stage.run("run -c job --until-end").expect(0, &[]);
    let topic = json!({ "topic": "mixed", "targets": ["out.mixed"], "compacted": false, "matched": 58, "missing": 0, "different": 0,
        "repeated": 0, "filtered": 1, "dead_lettered": 0, "skipped": 1, "expired": 0, "foreign": 0, "pending": 0, "differences": [] });
    assert_eq!(
        stage.run("verify -c job --format json").expect(0, &[]).json(),
        json!({ "passed": true, "topics": [topic] })
    );
    stage.run("verify -c job --set partitioning=source").expect(1, &["not a true copy"]);
}

#[test]
fn a_framed_key_that_was_copied_as_bytes_is_caught() {
    for (topic, policy) in [("raw-key", "delete"), ("raw-last", "compact")] {
        let value_subject = format!("{topic}-value");
        let pair = Pair::new([
            &[("k", 2, &one("Key", "int")), (&value_subject, 1, &one("V", "int"))],
            &[("b", 2, &one("Other", "int"))],
        ]);
        let stage = Stage::with_registry(pair.source.url());
        stage.create(topic, 1, &[("cleanup.policy", policy)]);
        stage.produce(&[keyed(topic, &[&frame(2), &[2]], &[&frame(1), &[2]])]);
        let job =
            format!("--name {topic} --topics {topic} --to out.{topic} --set key.format=bytes {}", pair.to_target());
        stage.run(&format!("run {job} --until-end")).expect(0, &["id-copied"]);
        let words =
            ["key: a consumer of the target reads it with schema 2 (Other)", "(Key)", "verify.decode.keys=false"];
        stage.run(&format!("verify {job}")).expect(1, &words);
        stage.run(&format!("verify {job} --set key.format=auto")).expect(1, &["looks-framed"]);
        stage.run(&format!("verify {job} --set verify.decode.keys=false")).expect(0, &["1 record matched"]);
    }
}

#[test]
fn a_schema_from_the_wrong_context_is_caught() {
    let pair = Pair::new([
        &[("r-value", 1, &one("Refund", "long")), (":.stage:wrong-value", 1, &one("Payment", "long"))],
        &[],
    ]);
    let (stage, job) = pair.job("wrong", &[avro("wrong", &frame(1), &[2])]);
    pair.servers[0].ignore_parameter("subject");
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    pair.servers[0].ignore_parameter("");
    stage.run(&format!("verify {job}")).expect(1, &["1 different"]);
}

#[test]
fn an_id_that_means_something_else_to_the_targets_consumers_is_caught() {
    let pair = Pair::new([&[("astray-value", 1, &one("Payment", "long"))], &[]]);
    let (stage, job) = pair.job("astray", &[avro("astray", &frame(1), &[2])]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);

    // The subject still lists the right schema under id 1, and `run` would use that id again.
    let refund = json!({ "schema": one("Refund", "long") });
    call(&pair.target, "POST", "/subjects/:.stage:r-value/versions", refund);
    pair.servers[1].redirect("/schemas/ids/1?subject=out.astray-value", "/schemas/ids/1?subject=r-value");
    stage
        .run(&format!("verify {job}"))
        .expect(1, &["reads it with schema 1 (Refund), which is not the expected one (Payment)"]);
}

#[test]
fn a_wrong_schema_that_verify_shares_with_run_is_caught_too() {
    let pair =
        Pair::new([&[("shared-value", 1, &one("Refund", "long")), ("p-value", 2, &one("Payment", "long"))], &[]]);
    let (stage, job) = pair.job("shared", &[avro("shared", &frame(1), &[2])]);
    // `run` takes its schemas from the subject's history. A consumer asks for the id, and is told otherwise.
    pair.servers[0].redirect("/schemas/ids/1?subject=shared-value", "/schemas/ids/2");
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(1, &["gets a schema (Payment) for its id 1", "for a schema (Refund)"]);
}

#[test]
fn a_readable_record_that_was_passed_over_as_bad_is_missing() {
    let pair =
        Pair::new([&[("misread-value", 1, &one("Text", "string")), ("p-value", 2, &one("Payment", "long"))], &[]]);
    let (stage, job) = pair.job("misread", &[avro("misread", &frame(1), &[0x54])]);
    pair.servers[0].redirect("/schemas/ids/1?subject=misread-value", "/schemas/ids/2");
    let job = format!("{job} --set errors.tolerance=all");
    stage.run(&format!("run {job} --until-end")).expect(0, &["skipped the bad record"]);
    stage.run(&format!("verify {job}")).expect(1, &["the job did not copy this record", "1 missing"]);
}
