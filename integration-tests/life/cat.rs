//! `cat`.

use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::record;
use serde_json::{Value, json};

use super::scene;
use crate::support::{Finished, SECOND_KAFKA, Stage, assert_shape, avro, frame};

fn lines(finished: Finished) -> Vec<Value> {
    finished.expect(0, &[]).out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One good record, one that is cut short, one of an unknown schema, and a tombstone.
fn avro_scene(topic: &str, registry: &RegistryServer) -> Stage {
    let stage = Stage::with_registry(&registry.url());
    stage.create(topic, 1, &[]);
    let known =
        stage.register(&format!("{topic}-value"), &record("M", &[("a", &record("A", &[("s", r#""string""#)]))]));
    let headers = vec![("h".to_owned(), Some("v".into())), ("h".to_owned(), None)];
    stage.produce(&[
        CapturedRecord { key: Some("k".into()), headers, ..avro(topic, &known, &[2, b'x']) },
        avro(topic, &known, &[8, b'x']),
        avro(topic, &frame(99), &[0]),
        CapturedRecord { key: Some(vec![0xff]), value: None, ..avro(topic, &[], &[]) },
    ]);
    stage
}

#[test]
fn records_are_shown_as_they_are_and_as_the_chain_makes_them_and_nothing_is_written() {
    let registry = RegistryServer::start().unwrap();
    let stage = avro_scene("shown", &registry);
    let cat = "cat shown --name shown --to out.shown --flatten --rewrite --set source.schema.registry.max.lag.ms=0";
    let shown = lines(stage.run(cat));
    assert_shape("cat", &json!(shown));
    let headers = [json!({ "name": "h", "value": "v" }), json!({ "name": "h", "value": null })];
    let provenance = json!({ "name": "reschema.source", "value": "shown:0:0" });
    let expected = json!({
        "topic": "shown", "partition": 0, "offset": 0, "timestamp": 1000,
        "key": "k", "key_format": "text", "key_schema_id": null,
        "value": { "a": { "s": "x" } }, "value_format": "avro", "value_schema_id": 1,
        "headers": headers,
        "rewritten": {
            "outcome": "written", "topic": "out.shown", "partition": 0, "timestamp": 1000,
            "key": "k", "key_format": "text", "key_schema_id": null,
            "value": { "a_s": "x" }, "value_format": "avro", "value_schema_id": null,
            "headers": [headers[0], headers[1], provenance],
        },
    });
    assert_eq!(shown[0], expected);
    assert_eq!([&shown[1]["value"], &shown[1]["rewritten"]["outcome"]], ["0x00000000010878", "bad"]);
    assert!(shown[1]["value_error"].as_str().unwrap().contains("`a.s`"), "{}", shown[1]);
    assert_eq!(shown[2]["value_error"], "the registry has no schema with id 99");
    assert_eq!(
        [&shown[3]["key"], &shown[3]["key_format"], &shown[3]["value"]],
        [&json!("0xff"), &json!("hex"), &Value::Null]
    );
    let written =
        (stage.registry.subjects().unwrap().len(), stage.partitions("out.shown"), stage.committed("shown", "shown"));
    assert_eq!(written, (1, 0, None));
}

#[test]
fn the_error_for_a_bad_record_prints_the_command_that_shows_it() {
    let registry = RegistryServer::start().unwrap();
    let stage = avro_scene("blamed", &registry);
    stage.folder.write("job", "name=blamed\ntopics=blamed\ntarget.topic=out.blamed");
    let failed = stage.run("run -c job --namespace n --until-end").expect(1, &[]);
    let command = failed.err.split_once("run: reschema ").unwrap().1.lines().next().unwrap();
    let shown = lines(stage.folder.shell(&format!(r#""$0" {command}"#)));
    assert_eq!((shown.len(), &shown[0]["offset"], &shown[0]["value_schema_id"]), (1, &json!(1), &json!(1)));
}

#[test]
fn copies_and_dead_letters_are_each_read_with_the_right_registry() {
    let [source, target] = [(); 2].map(|()| RegistryServer::start().unwrap());
    let stage = avro_scene("sided", &source);
    Stage::on(&SECOND_KAFKA.address, &target.url()).register("taken", &record("Other", &[]));
    let job = format!(
        "--name sided --topics sided --flatten --set target.bootstrap.servers={} --set target.schema.registry.url={} \
         --set errors.tolerance=all --set errors.deadletterqueue.topic.name=dead.sided --set source.schema.registry.max.lag.ms=0",
        SECOND_KAFKA.address,
        target.url()
    );
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    let copy = &lines(stage.run(&format!("cat sided --target {job}")))[0];
    assert_eq!([&copy["value"], &copy["value_schema_id"]], [&json!({ "a_s": "x" }), &json!(2)]);

    stage.folder.write("lost.avsc", record("M", &[("b", &record("B", &[("n", r#""int""#)]))]));
    let letters =
        lines(stage.run(&format!("cat dead.sided --rewrite {job} --set missing.schemas.sided-value.99=lost.avsc")));
    assert_eq!(
        [&letters[1]["value"], &letters[1]["rewritten"]["value"]],
        [&json!({ "b": { "n": 0 } }), &json!({ "b_n": 0 })]
    );
    assert_eq!([&letters[1]["topic"], &letters[1]["rewritten"]["topic"]], ["dead.sided", "sided"]);
}

#[test]
fn it_begins_at_an_offset_or_a_time_and_refuses_a_place_that_is_not_there() {
    let (stage, _) = scene("ranged", 2, 0..6);
    stage.produce(&[CapturedRecord { timestamp: 86_400_000, ..avro("ranged", &[], br#"{"a":{"n":6}}"#) }]);
    let cat = |flags: &str| stage.folder.run(&format!("cat {flags} --bootstrap-server {}", stage.kafka));
    let numbers =
        |flags| lines(cat(flags)).iter().map(|line| line["value"]["a"]["n"].as_i64().unwrap()).collect::<Vec<_>>();
    assert_eq!(numbers("ranged"), [0, 2, 4, 6, 1, 3, 5]);
    assert_eq!(numbers("ranged --offset 2"), [4, 6, 5]);
    assert_eq!(numbers("ranged --partition 1 --offset 1 --limit 1"), [3]);
    assert_eq!(numbers("ranged --time 1970-01-02"), [6]);
    assert_eq!(numbers("ranged --limit 5"), [0, 2, 4, 6, 1]);

    cat("rangde").expect(2, &["did you mean `ranged`?"]);
    cat("ranged --partition 2").expect(2, &["are 0 to 1"]);
    cat("ranged --partition 1 --offset 3").expect(2, &["holds offsets 0 to 2"]);
    cat("ranged --time yesterday").expect(2, &["neither a date"]);
}

#[test]
fn control_characters_never_reach_the_terminal_raw() {
    let (stage, _) = scene("escaped", 1, 0..0);
    let text = "\u{1b}[2J\u{7}\u{7f}\u{9b}31m\r\n\u{202e}";
    let headers = vec![(text.to_owned(), Some(text.into()))];
    let value = json!({ text: text }).to_string();
    stage.produce(&[CapturedRecord { key: Some(text.into()), headers, ..avro("escaped", &[], value.as_bytes()) }]);
    let finished = stage.run("cat escaped");
    assert!(finished.out.trim_end().chars().all(|character| character.is_ascii_graphic()), "{:?}", finished.out);
    let line = &lines(finished)[0];
    assert_eq!(
        [&line["key"], &line["value"][text], &line["headers"][0]["name"], &line["headers"][0]["value"]],
        [text; 4]
    );
}
