//! Which schema an id stands for, and whether keys and values are framed at all.

use reschema_sandbox::CapturedRecord;
use reschema_schema_model::Level;
use reschema_testkit::record;
use reschema_wire::{Reference, SchemaText};
use serde_json::{Value, json};

use crate::support::{Pair, avro, call, frame, job_file, keyed, one, wait_until};

fn name_in(pair: &Pair, subject: &str) -> Value {
    serde_json::from_str::<Value>(&pair.target.version(subject, -1).unwrap().unwrap().schema.text).unwrap()["name"]
        .take()
}

#[test]
fn an_id_is_asked_for_under_the_topics_subject_which_may_lie_in_another_context() {
    let pair = Pair::new([
        &[("refunds-value", 1, &one("Refund", "long")), (":.stage:c1-value", 1, &one("Payment", "long"))],
        &[("other-value", 7, &one("B", "string"))],
    ]);
    // Its references lie in its own context too.
    for (subject, name) in [("x.Money", "Wrong"), (":.stage:x.Money", "Right")] {
        pair.source.register(subject, &SchemaText::new(record("x.Money", &[(name, r#""int""#)]))).unwrap();
    }
    let mut second = SchemaText::new(record("Payment", &[("n", r#""long""#), ("fee", r#""x.Money""#)]));
    second.references.push(Reference { name: "x.Money".into(), subject: "x.Money".into(), version: 1 });
    pair.source.set_level(":.stage:c1-value", Level::None).unwrap();
    assert_eq!(pair.source.register(":.stage:c1-value", &second).unwrap(), 3);
    let (stage, _) = pair.job("refunds", &[avro("refunds", &frame(1), &[2])]);
    pair.job("c1", &[avro("c1", &frame(3), &[2, 4]), avro("c1", &frame(1), &[2])]);

    let job = format!("--name c1 --topics c1,refunds --to out.${{topic}} --flatten {}", pair.to_target());
    stage.run(&format!("plan {job}")).expect(0, &["no-subject", "source.schema.registry.context=.stage"]);
    stage.run(&format!("plan {job} --sample 1")).expect(0, &["fee_Right"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!([name_in(&pair, "out.c1-value"), name_in(&pair, "out.refunds-value")], ["Payment", "Refund"]);
    assert!(pair.target.version("out.c1-value", 2).unwrap().unwrap().schema.text.contains("fee_Right"));
    stage.run(&format!("verify {job}")).expect(0, &["3 records matched"]);
}

#[test]
fn framed_keys_without_their_subject_stop_the_topic_until_the_format_is_set() {
    for (topic, key_subject) in [("soft", "soft-key"), ("renamed", "shared-key")] {
        let value_subject = format!("{topic}-value");
        let key = one("K", "int");
        let pair = Pair::new([
            &[(&value_subject, 1, &one("V", "int")), (key_subject, 2, &key)],
            &[("b", 2, &one("B", "int"))],
        ]);
        pair.source.soft_delete("soft-key", 1).unwrap();
        let (stage, job) = pair.job(topic, &[keyed(topic, &[&frame(2), &[0x54]], &[&frame(1), &[2]])]);
        let refusal = ["looks-framed", "key.format=avro", "key.format=bytes"];
        stage.run(&format!("plan {job} --scan")).expect(1, &refusal);
        stage.run(&format!("run {job} --until-end --set errors.tolerance=all")).expect(1, &refusal);
        assert_eq!(stage.end(&format!("out.{topic}")), 0);

        stage.run(&format!("run {job} --until-end --set key.format=avro")).expect(0, &[]);
        let copy = stage.read(&format!("out.{topic}")).remove(0).key.unwrap();
        let schema = pair.target.schema(reschema_wire::SchemaId::Id(copy[4].into())).unwrap().unwrap();
        assert_eq!((schema.text, copy[5]), (key, 0x54));
        stage.run(&format!("verify {job} --set key.format=avro")).expect(0, &["1 record matched"]);
    }
}

#[test]
fn a_key_subject_that_appears_after_the_first_key_pauses_the_topic() {
    let pair = Pair::new([&[("late-value", 1, &one("V", "int"))], &[("b", 2, &one("B", "int"))]]);
    let (stage, job) = pair.job("late", &[keyed("late", &[b"text"], &[&frame(1), &[2]])]);
    let running = stage.start(&format!("run {job}"));
    wait_until("the first record is copied", || stage.end("out.late") == 1);
    let key = stage.register("late-key", &one("K", "int"));
    stage.produce(&[keyed("late", &[&key, &[2]], &[&frame(1), &[2]])]);
    wait_until("the topic is paused", || running.log("err").contains("looks-framed"));
    running.signal("TERM").expect(0, &["(paused)"]);
    assert_eq!(stage.end("out.late"), 1);
}

#[test]
fn binary_keys_are_copied_and_cost_a_bounded_number_of_calls() {
    let pair = Pair::new([&[("binary-value", 1, &one("V", "int"))], &[]]);
    let keys = (0..500_u64).map(|n| if n % 2 == 0 { n } else { n << 40 }.to_be_bytes());
    let records: Vec<_> = keys.map(|key| keyed("binary", &[&key], &[&frame(1), &[2]])).collect();
    let (stage, job) = pair.job("binary", &records);
    stage
        .run(&format!("run {job} --until-end --set source.schema.registry.max.lag.ms=0"))
        .expect(0, &["key.format=bytes"]);
    assert_eq!(pair.servers[0].take_requests().iter().filter(|request| request.contains("/schemas/ids/")).count(), 100);
    assert!(stage.read("out.binary").iter().zip(&records).all(|(copy, record)| copy.key == record.key));
    stage.run(&format!("verify {job}")).expect(0, &["500 records matched"]);
}

#[test]
fn converters_of_other_schema_types_mean_framed_and_the_byte_converter_is_watched() {
    let pair = Pair::new([&[], &[("other-value", 1, &one("B", "string"))]]);
    let mut schema = SchemaText::new(r#"{"type":"object"}"#);
    schema.schema_type = "JSON".into();
    pair.source.register("doc-value", &schema).unwrap();
    let in_header = vec![("__value_schema_id".to_owned(), Some(frame(1).to_vec()))];
    let (stage, job) = pair
        .job("doc", &[CapturedRecord { headers: in_header, ..avro("doc", &[], b"{}") }, avro("doc", &frame(1), b"{}")]);
    for converter in ["org.apache.kafka.connect.converters.ByteArrayConverter", "StringConverter"] {
        stage
            .run(&format!("run {job} --until-end --set value.converter={converter}"))
            .expect(1, &["looks-framed", "value.format=avro"]);
    }
    assert_eq!(stage.end("out.doc"), 0);
    stage
        .run(&format!("plan {job} --scan --set value.converter=io.confluent.connect.protobuf.ProtobufConverter"))
        .expect(0, &[]);
    let job = format!("{job} --set value.converter=io.confluent.connect.json.JsonSchemaConverter");
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(stage.read("out.doc")[1].value, Some([&frame(2)[..], b"{}"].concat()));
    stage.run(&format!("verify {job}")).expect(0, &["2 records matched"]);

    // In one registry the id stays good.
    let job = "--name doc-here --topics doc --to here.doc --set value.converter=ByteArrayConverter";
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["2 records matched"]);
}

#[test]
fn value_to_key_replaces_an_avro_key_and_a_tombstone_keeps_its_own() {
    let value = record("V", &[("id", r#""long""#)]);
    let pair =
        Pair::new([&[("new-key-key", 1, &one("K", "string")), ("new-key-value", 2, &value)], &[("b", 5, r#""int""#)]]);
    let live = keyed("new-key", &[&frame(1), &[2, b'k']], &[&frame(2), &[0x54]]);
    let (stage, job) = pair.job("new-key", &[live.clone(), CapturedRecord { value: None, ..live }]);
    stage.folder.write("job", job_file(&["ValueToKey fields=id"]));
    let job = format!("{job} -c job --set partitioning=key");
    stage.run(&format!("plan {job}")).expect(0, &["tombstone-keeps-key"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    let keys: Vec<_> = stage.read("out.new-key").into_iter().map(|record| record.key.unwrap()[4..].to_vec()).collect();
    assert_eq!((keys, pair.ids("out.new-key-key")), (vec![vec![7, 0x54], vec![6, 2, b'k']], vec![7]));
    assert_eq!(pair.target.level("out.new-key-key").unwrap(), None);
    stage.run(&format!("verify {job}")).expect(0, &["2 records matched"]);
}

#[test]
fn a_mask_follows_aliases_and_a_version_without_the_field_is_named() {
    let version = |field: Value| json!({ "type": "record", "name": "U", "fields": [field] }).to_string();
    let versions = [
        version(json!({ "name": "email", "type": "string" })),
        version(json!({ "name": "mail", "type": "string", "aliases": ["email"] })),
        version(json!({ "name": "contact", "type": "string", "default": "" })),
    ];
    let pair = Pair::new([&[1, 2, 3].map(|id| ("masked-value", id, versions[id as usize - 1].as_str())), &[]]);
    let (stage, job) = pair.job("masked", &[1, 2].map(|id| avro("masked", &frame(id), &[2, b'@'])));
    stage.folder.write("new", job_file(&["MaskField$Value fields=mail"]));
    let refusal = ["mask-misses-field", "calls the field `email`", "findings.allow=mask-misses-field"];
    stage.run(&format!("run {job} -c new --until-end")).expect(1, &refusal);
    pair.source.soft_delete("masked-value", 1).unwrap();
    stage.run(&format!("run {job} -c new --until-end")).expect(1, &refusal);
    assert_eq!(pair.writes(), [""; 0]);

    stage.folder.write("old", job_file(&["MaskField$Value fields=email"]));
    stage.run(&format!("plan {job} -c old")).expect(0, &["field-not-in-version", "masked-value v3: "]);
    stage
        .run(&format!("run {job} -c old --until-end"))
        .expect(0, &["masked-value, version 3: ", "field-not-in-version"]);
    assert!(stage.read("out.masked").into_iter().all(|record| record.value.unwrap()[5..] == [0]));
}

#[test]
fn a_forgotten_strategy_is_named() {
    let pair = Pair::new([&[("forgot-shop.A", 1, &one("shop.A", "int")), ("shop.B", 2, &one("shop.B", "int"))], &[]]);
    let (stage, job) = pair.job("forgot", &[avro("forgot", &frame(1), &[2])]);
    let by_topic = "value.subject.name.strategy=TopicRecordNameStrategy";
    stage.run(&format!("plan {job}")).expect(0, &[by_topic]);
    stage.run(&format!("run {job} --until-end")).expect(0, &["unlisted-schema", by_topic]);
    let (stage, job) = pair.job("forgot2", &[avro("forgot2", &frame(2), &[2])]);
    stage.run(&format!("plan {job}")).expect(0, &["value.subject.name.strategy=RecordNameStrategy"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &["a version of shop.B", "strategy=RecordNameStrategy"]);
}

#[test]
fn an_associated_subject_comes_before_the_strategy_on_both_sides() {
    let pair = Pair::new([
        &[("orders", 1, &one("A", "int")), ("orders", 2, &one("A", "long")), ("ids", 3, &one("K", "int"))],
        &[],
    ]);
    pair.servers[0].associate("linked", "value", "orders");
    pair.servers[0].associate("linked", "key", "ids");
    pair.servers[1].associate("out.linked", "value", "new-orders");
    let (stage, job) = pair.job("linked", &[keyed("linked", &[&frame(3), &[2]], &[&frame(2), &[2]])]);
    let job = format!(
        "{job} --set value.subject.name.strategy=AssociatedNameStrategy \
         --set key.converter.key.subject.name.strategy=io.confluent.kafka.serializers.subject.AssociatedNameStrategy"
    );
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!((pair.ids("new-orders"), pair.ids("out.linked-key")), (vec![1, 2], vec![3]));
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
}

#[test]
fn a_key_with_its_id_in_a_header_keeps_its_bytes() {
    let pair = Pair::new([&[("head-key", 5, &one("K", "int")), ("head-value", 6, &one("V", "int"))], &[]]);
    let headers = vec![("__key_schema_id".to_owned(), Some(frame(5).to_vec()))];
    let (stage, job) = pair.job("head", &[CapturedRecord { headers, ..keyed("head", &[&[2]], &[&frame(6), &[2]]) }]);
    stage.run(&format!("plan {job} --sample 1 --strict")).expect(0, &[]);
    stage.produce(&[keyed("head", &[&frame(5), &[2]], &[&frame(6), &[2]])]);
    stage.run(&format!("plan {job} --scan")).expect(0, &["key-bytes-change"]);
}

#[test]
fn a_schema_file_wins_over_an_id_that_a_rebuilt_registry_has_given_away() {
    let pair = Pair::new([&[("else-value", 4, &one("Else", "int"))], &[]]);
    let (stage, job) = pair.job("rebuilt", &[avro("rebuilt", &frame(4), &[2])]);
    stage.folder.write("old.avsc", one("Old", "int"));
    let job = format!("{job} --set missing.schemas.rebuilt-value.4=old.avsc");
    stage.run(&format!("run {job} --until-end")).expect(0, &["schema-file-differs"]);
    assert!(call(&pair.target, "GET", "/schemas/ids/1", Value::Null)["schema"].as_str().unwrap().contains("Old"));
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
}

#[test]
fn a_renamed_record_in_a_subject_of_its_own_that_lacks_a_masked_field_is_named() {
    let renamed = record("U2", &[("mail", r#""string""#)]).replace(r#""fields""#, r#""aliases":["U"],"fields""#);
    let pair = Pair::new([&[("U", 1, &record("U", &[("email", r#""string""#)])), ("U2", 2, &renamed)], &[]]);
    let (stage, job) = pair.job("moved", &[1, 2].map(|id| avro("moved", &frame(id), &[2, b'@'])));
    stage.folder.write("job", job_file(&["MaskField$Value fields=email"]));
    let job = format!("{job} -c job --set value.subject.name.strategy=RecordNameStrategy");
    stage.run(&format!("run {job} --until-end")).expect(0, &["subject U2, version 1: ", "field-not-in-version"]);
}

#[test]
fn a_key_that_names_a_lost_schema_is_not_copied_in_silence() {
    let pair = Pair::new([&[("lost-key-value", 1, &one("V", "int"))], &[("other", 5, &one("Other", "int"))]]);
    let (stage, job) = pair.job("lost-key", &[keyed("lost-key", &[&frame(5), &[2]], &[&frame(1), &[2]])]);
    for command in ["plan --scan", "run --until-end"] {
        let line = format!("{command} {job} --set source.schema.registry.max.lag.ms=0");
        stage.run(&line).expect(0, &["id-copied", "missing.schemas.<subject>.5"]);
    }
}
