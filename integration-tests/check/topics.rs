//! `--against-topic`: the records that a topic really holds.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use reschema_check::{Baseline, Check, KeyOrValue, Subjects, TopicRecord, Waivers};
use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_schema_model::Schema;
use reschema_schema_model::limits::Limits;
use reschema_testkit::{bytes, evolved_pair, record};
use reschema_transform::{Chain, Part};
use reschema_wire::{RewriterOptions, SchemaId};
use serde_json::{Value, json};

use super::{INT, LONG, findings, notices};
use crate::support::{Folder, Stage, ask_java, assert_shape, avro};

/// How many of the datums cannot be read, would be misread, and could not be checked.
fn counts(writer: &str, reader: &str, datums: &[Vec<u8>]) -> [u64; 3] {
    let folder = Folder::new();
    let check = Check {
        new: &[folder.write("new.avsc", reader).path("new.avsc")],
        baseline: Baseline::Stored(Vec::new()),
        references: &[],
        includes_referred_types: false,
        inlines: false,
        subjects: Subjects::default(),
        level: None,
        checks_readers: true,
        waivers: Waivers::default(),
        chain: &Chain::default(),
        naming: &RewriterOptions::default(),
        limits: &Limits::default(),
        progress: &|| {},
    };
    let mut compared = check.compare_files().unwrap();
    let writer = Schema::parse(writer).unwrap();
    let mut scan = compared.scan("t", Part::Value).unwrap();
    for datum in datums {
        scan.add(&TopicRecord {
            partition: 0,
            offset: 0,
            content: KeyOrValue::Avro { id: SchemaId::Id(1), writer: &writer, datum },
        });
    }
    scan.finish();
    let counts = compared.into_report().topic.unwrap().counts;
    [counts.unreadable, counts.misread, counts.unchecked]
}

#[test]
fn a_record_counts_as_unreadable_exactly_if_javas_decoder_fails_on_it() {
    let is_sound = |text: &String| Schema::parse(text).is_ok_and(|schema| schema.flaws().is_empty());
    let pairs = (0..3000).map(|seed| evolved_pair(seed).map(|schema| schema.to_string()));
    let pairs: Vec<_> = pairs.filter(|pair| pair.iter().all(is_sound)).collect();
    let questions =
        pairs.iter().map(|[writer, reader]| json!({ "ask": "failures", "writer": writer, "reader": reader }));
    let mut mixed = 0;
    for ([writer, reader], java) in pairs.iter().zip(ask_java(questions)) {
        let datums: Vec<_> =
            java["datums"].as_array().unwrap().iter().map(|hex| bytes(hex.as_str().unwrap())).collect();
        let [unreadable, _, unchecked] = counts(writer, reader, &datums);
        assert_eq!((&json!(unreadable), unchecked), (&java["failures"], 0), "{java}\n{writer}\n{reader}");
        mixed += usize::from((1..8).contains(&unreadable));
    }
    assert!(mixed > 50, "{mixed}");
}

#[test]
fn only_the_values_that_a_change_touches_are_misread() {
    let decimal = |precision, scale| {
        format!(r#"{{"type":"bytes","logicalType":"decimal","precision":{precision},"scale":{scale}}}"#)
    };
    let time = |unit| format!(r#"{{"type":"long","logicalType":"timestamp-{unit}"}}"#);
    for (writer, reader, spared, misread) in [
        (&*decimal(9, 2), &*decimal(9, 4), "02 00", "02 07"),
        (&decimal(9, 0), &decimal(2, 0), "02 63", "02 64"),
        (&time("millis"), &time("micros"), "00", "02"),
        (&state(r#""A","B""#), &state(r#""A""#).replace('}', r#","default":"A"}"#), "00", "02"),
        (INT, r#""float""#, "80 80 80 10", "82 80 80 10"),
        (r#""bytes""#, r#""string""#, "02 61", "02 ff"),
        (&format!(r#"["null",{}]"#, time("millis")), r#"["null","long"]"#, "00", "02 00"),
        (
            &format!(r#"{{"type":"map","values":{}}}"#, time("millis")),
            r#"{"type":"map","values":"long"}"#,
            "00",
            "01 06 02 6b 02 00",
        ),
        (&record("a.A", &[("x", INT)]), &record("b.A", &[("y", r#""int","default":0,"aliases":["x"]"#)]), "00", "02"),
    ] {
        assert_eq!(counts(writer, reader, &[bytes(spared)]), [0, 0, 0], "{writer}");
        assert_eq!(counts(writer, reader, &[bytes(misread)]), [0, 1, 0], "{writer}");
    }
}

#[test]
fn a_datum_that_only_claims_its_size_is_not_checked() {
    let nulls = r#"{"type":"array","items":"null"}"#;
    assert_eq!(counts(nulls, nulls, &[bytes("fe ff ff ff ff ff ff ff 7f"), bytes("04 00"), bytes("")]), [0, 0, 2]);
    let text = r#""string""#;
    assert_eq!(counts(text, text, &[bytes("fe ff ff ff 0f"), bytes("01")]), [0, 0, 2]);
    let endless = record("R", &[("r", r#""R""#)]);
    let thread = std::thread::Builder::new().stack_size(reschema_pipeline::STACK_BYTES);
    assert_eq!(thread.spawn(move || counts(&endless, &endless, &[Vec::new()])).unwrap().join().unwrap(), [0, 0, 1]);
}

fn state(symbols: &str) -> String {
    format!(r#"{{"type":"enum","name":"State","symbols":[{symbols}]}}"#)
}

#[test]
fn a_topics_records_are_counted_by_schema_with_one_example_and_nothing_is_committed() {
    let stage = Stage::with_apicurio_3();
    let [both, one] = [r#""A","B""#, r#""A""#].map(state);
    let money = |scale| {
        format!(r#"{{"type":"bytes","logicalType":"decimal","precision":9,"scale":{scale}}},"default":"\u0000""#)
    };
    let first = stage.register("scanned-value", &record("R", &[("state", &both)]));
    let second = stage.register("scanned-value", &record("R", &[("state", &both), ("price", &money(2))]));
    let in_header = vec![("__value_schema_id".to_owned(), Some(first.clone()))];
    stage.create("scanned", 2, &[]);
    stage.produce(&[
        avro("scanned", &first, &[0]),
        avro("scanned", &first, &[2]),
        CapturedRecord { headers: in_header, ..avro("scanned", &[], &[2]) },
        CapturedRecord { partition: 1, ..avro("scanned", &second, &[0, 4, 0x30, 0x39]) },
        CapturedRecord { partition: 1, ..avro("scanned", &second, &[0, 2, 0]) },
        CapturedRecord { value: None, ..avro("scanned", &[], &[]) },
        avro("scanned", b"{}", &[]),
        avro("scanned", &first, &[]),
    ]);
    stage.folder.write("new.avsc", record("R", &[("state", &one), ("price", &money(4))]));
    stage.run("check new.avsc --against-topic scanned --set name=scanner").expect(
        1,
        &[
            "at `state`, 2 of the 8 records of topic scanned cannot be read, such as the one at partition 0, offset 1",
            r#"a record that holds the value "B" cannot be read"#,
            "at `price`, 1 of the 8 records of topic scanned would be misread, such as the one at partition 1, offset 0",
            r#""123.45" is read as "1.2345""#,
            "2 of the 8 records of topic scanned could not be checked. One of them is at partition 0, offset 4",
        ],
    );
    let report = stage.run("check new.avsc --against-topic scanned --format json").json();
    assert_shape("check-topic", &report);
    let row = |schema: &Value| json!([schema["records"], schema["unreadable"], schema["misread"], schema["unchecked"]]);
    let rows: Vec<_> =
        report["topic"]["schemas"].as_array().unwrap().iter().chain([&report["topic"]]).map(row).collect();
    assert_eq!(json!(rows), json!([[4, 2, 0, 1], [2, 0, 1, 0], [8, 2, 1, 2]]));
    assert_eq!((stage.committed("scanner", "scanned"), stage.committed("reschema-check", "scanned")), (None, None));

    // Beside --against, which also names the registry.
    stage.folder.write("s/scanned-value.avsc", record("R", &[("state", &both)])).write("s/other.avsc", INT);
    let line = format!(
        "check s --against {} --against-topic scanned --bootstrap-server {}",
        stage.registry.url(),
        stage.kafka
    );
    stage.folder.run(&line).expect(0, &["accepts", "0 cannot be read, 0 would be misread"]);
    stage.folder.write("renamed.avsc", record("R", &[("status", &format!(r#"{both},"default":"A""#))]));
    let report = stage.run("check renamed.avsc --against-topic scanned --format json").json();
    assert_eq!(findings(&report), ["renamed probable-rename status"]);
    stage.run("check new.avsc --against-topic scaned").expect(2, &["did you mean `scanned`?"]);
    stage
        .run("check new.avsc --against-topic scanned --key --strict")
        .expect(1, &["topic scanned holds no key to read"]);
    stage.folder.write("t/a.avsc", INT).write("t/b.avsc", INT);
    stage.run("check t --against-topic scanned").expect(2, &["no schema has the subject scanned-value"]);
}

#[test]
fn in_a_topic_of_several_types_each_is_read_by_the_schema_of_its_name_in_its_context() {
    let server = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&server.url());
    stage.register("decoy", &record("Decoy", &[]));
    let [a, b, c] = ["A", "B", "C"].map(|name| stage.register(&format!(":.eu:{name}"), &record(name, &[("n", LONG)])));
    stage.create("several-types", 1, &[]);
    stage.produce(&[&a, &b, &b, &c].map(|frame| avro("several-types", frame, &[2])));
    server.require_authorization("Basic bWU6aHVudGVyMg==");
    stage.folder.write("s/types.avdl", "record A { long n; } record B { int n; } record D {}");
    let login =
        "--set source.schema.registry.basic.auth.user.info=${env:TEST_SECRET} --set source.schema.registry.context=eu";
    let report = stage
        .run(&format!("check s --subject-strategy record-name --against-topic several-types --format json {login}"))
        .json();
    assert_eq!(findings(&report), ["B records-unreadable n"]);
    assert_eq!(notices(&report), ["records-not-checked several-types-value"]);
    assert_eq!(json!([report["topic"]["unreadable"], report["topic"]["unchecked"]]), json!([2, 1]));
}

#[test]
fn what_an_open_transaction_holds_back_is_said() {
    let server = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&server.url());
    let frame = stage.register("held-back-value", INT);
    stage.create("held-back", 1, &[]);
    stage.produce(&[avro("held-back", &frame, &[2])]);
    let producer: BaseProducer = stage.client().set("transactional.id", "held-back").create().unwrap();
    producer.init_transactions(Duration::from_secs(60)).and_then(|()| producer.begin_transaction()).unwrap();
    producer.send(BaseRecord::<(), _>::to("held-back").payload("junk")).unwrap();
    producer.flush(Duration::from_secs(60)).unwrap();
    stage.folder.write("new.avsc", LONG);
    stage.run("check new.avsc --against-topic held-back").expect(0, &["Read 1 record", "holds back 1 more offset"]);
    producer.abort_transaction(Duration::from_secs(60)).unwrap();
}
