//! Jobs with converters, through the binary.

use reschema_sandbox::{CapturedRecord, RegistryServer};
use reschema_testkit::{bytes, chain, record};
use serde_json::{Value, json};

use crate::support::worker::{JSON_CONVERTER, STRING_CONVERTER};
use crate::support::{Finished, Folder, Stage, avro};

const CUSTOMER: &str = r#"{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"},{"type":"string","optional":true,"field":"tax_id"}],"optional":false,"name":"shop.Customer"},"payload":{"id":42,"tax_id":"DE1"}}"#;
const WITHOUT_TAX_ID: &str = r#"{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"}],"optional":false,"name":"shop.Customer"},"payload":{"id":42}}"#;

fn job(steps: &[&str], keys: &[(&str, &str)]) -> String {
    let keys = keys.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
    chain(steps).into_iter().chain(keys).collect::<Value>().to_string()
}

/// Plans, runs and verifies a job from `topic` to `out.<name>`, and returns what it wrote.
fn copy(stage: &Stage, topic: &str, name: &str, job: &str) -> Vec<CapturedRecord> {
    let flags = format!("-c job --name {name} --topics {topic} --to out.{name}");
    stage.folder.write("job", job);
    for command in ["plan --sample 5", "run --until-end", "verify"] {
        stage.run(&format!("{command} {flags}")).expect(0, &[]);
    }
    stage.read(&format!("out.{name}"))
}

fn text(part: &Option<Vec<u8>>) -> &str {
    std::str::from_utf8(part.as_ref().unwrap()).unwrap()
}

#[test]
fn a_key_that_the_chain_makes_is_written_by_its_converter_unless_a_target_format_says_otherwise() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("rekeyed", 1, &[]);
    stage.produce(&[avro("rekeyed", &stage.register("rekeyed-value", &record("R", &[("id", r#""int""#)])), &[0x54])]);
    let integer = "org.apache.kafka.connect.converters.IntegerConverter";
    let cases = [
        (&[("key.converter", STRING_CONVERTER)][..], &b"42"[..]),
        (&[("key.converter", integer)], &[0, 0, 0, 42]),
        (&[("key.converter", JSON_CONVERTER)], br#"{"schema":{"type":"int32","optional":false},"payload":42}"#),
        (&[("key.converter", JSON_CONVERTER), ("key.converter.schemas.enable", "false")], b"42"),
        (&[("key.converter", STRING_CONVERTER), ("target.key.format", "long")], &[0, 0, 0, 0, 0, 0, 0, 42]),
    ];
    for (index, (keys, expected)) in cases.into_iter().enumerate() {
        let job =
            job(&["ValueToKey fields=id", "ExtractField$Key field=id"], &[keys, &[("partitioning", "key")]].concat());
        let name = format!("rekeyed-{index}");
        assert_eq!(copy(&stage, "rekeyed", &name, &job)[0].key.as_deref(), Some(expected));
        assert!(stage.registry.subjects().unwrap().iter().all(|subject| !subject.ends_with("-key")));
    }
}

#[test]
fn a_tombstone_keeps_a_key_that_has_no_field_to_extract() {
    let stage = Stage::schemaless();
    stage.create("with-tombstone", 1, &[]);
    let row = CapturedRecord { key: Some(b"7".into()), ..avro("with-tombstone", &[], CUSTOMER.as_bytes()) };
    stage.produce(&[row.clone(), CapturedRecord { value: None, ..row.clone() }]);
    let steps = ["ValueToKey fields=id", "ExtractField$Key field=id"];
    for (name, converter) in [("tombstone-text", STRING_CONVERTER), ("tombstone-json", JSON_CONVERTER)] {
        let keys = [
            ("value.converter", JSON_CONVERTER),
            ("key.converter", converter),
            ("key.converter.schemas.enable", "false"),
            ("partitioning", "source"),
        ];
        let copies = copy(&stage, "with-tombstone", name, &job(&steps, &keys));
        assert_eq!([text(&copies[0].key), text(&copies[1].key)], ["42", "7"]);
    }
    let plan = "plan -c job --topics with-tombstone --to out.other-keys --scan";
    assert!(!stage.run(plan).expect(0, &["tombstone-keeps-key"]).out.contains("matches-nothing"));
    stage.produce(&[CapturedRecord { key: Some(b"old".into()), ..row }]);
    stage.run(plan).expect(1, &["key.format=bytes"]);
    stage.run(&format!("{plan} --set key.format=bytes")).expect(0, &[]);
}

#[test]
fn an_envelope_changes_with_its_payload_and_plain_json_stays_plain() {
    let stage = Stage::schemaless();
    stage.create("two-jsons", 1, &[]);
    let values = [CUSTOMER, r#"{"id":1.50,"tax_id":"DE2"}"#];
    stage.produce(&values.map(|value| avro("two-jsons", &[], value.as_bytes())));
    let job = job(&["ReplaceField$Value exclude=tax_id"], &[("value.converter", JSON_CONVERTER)]);
    let copies = copy(&stage, "two-jsons", "two-jsons", &job);
    assert_eq!([text(&copies[0].value), text(&copies[1].value)], [WITHOUT_TAX_ID, r#"{"id":1.50}"#]);

    let strict = "run -c job --name only-envelopes --topics two-jsons --to out.only-envelopes --until-end --set value.converter.schemas.enable=true";
    stage.run(strict).expect(1, &["two-jsons", "schemas.enable"]);
}

#[test]
fn a_step_takes_a_text_key_as_one_value() {
    let stage = Stage::schemaless();
    stage.create("text-keys", 1, &[]);
    stage.produce(&[CapturedRecord { key: Some(b"42".into()), ..avro("text-keys", &[], b"v") }]);
    let keys = [("key.converter", STRING_CONVERTER), ("value.format", "bytes"), ("partitioning", "source")];
    let hoisted = job(
        &["Cast$Key spec=int32", "HoistField$Key field=id"],
        &[&keys[..], &[("target.key.format", "json")]].concat(),
    );
    assert_eq!(text(&copy(&stage, "text-keys", "hoisted", &hoisted)[0].key), r#"{"id":42}"#);
    stage.folder.write("job", job(&["HoistField$Key field=id"], &keys));
    stage
        .run("plan -c job --topics text-keys --to out.struct-keys --sample 1")
        .expect(0, &["struct-as-text", "Struct{id=42}"]);
    stage.folder.write("job", job(&["Flatten$Key"], &keys));
    stage.run("plan -c job --topics text-keys --to out.flat-keys").expect(1, &["not-a-record"]);
}

#[test]
fn an_envelope_becomes_avro_and_avro_an_envelope() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("enveloped", 1, &[]);
    stage.produce(&[avro("enveloped", &[], CUSTOMER.as_bytes())]);
    let to_avro = job(&[], &[("value.converter", JSON_CONVERTER), ("target.value.format", "avro")]);
    assert_eq!(
        copy(&stage, "enveloped", "of-envelope", &to_avro)[0].value.as_ref().unwrap()[5..],
        bytes("54 02 06 444531")
    );
    assert!(stage.history("out.of-envelope-value")[0].contains("Customer"));
    let back = job(&[], &[("target.value.format", "json-envelope")]);
    assert_eq!(text(&copy(&stage, "out.of-envelope", "enveloped-again", &back)[0].value), CUSTOMER);
}

#[test]
fn an_outbox_row_becomes_its_event() {
    let stage = Stage::schemaless();
    stage.create("outbox", 1, &[]);
    let fields =
        ["id", "aggregatetype", "aggregateid", "payload"].map(|name| json!({ "type": "string", "field": name }));
    let row =
        |name: &str| json!({ "type": "struct", "optional": true, "field": name, "name": "db.Value", "fields": fields });
    let source = json!({ "type": "struct", "field": "source", "fields": [] });
    let fields = [
        row("before"),
        row("after"),
        source,
        json!({ "type": "string", "field": "op" }),
        json!({ "type": "int64", "field": "ts_ms" }),
    ];
    let after = json!({ "id": "e1", "aggregatetype": "order", "aggregateid": "7", "payload": "{\"a\": 1}" });
    let event = json!({
        "schema": { "type": "struct", "name": "db.Envelope", "fields": fields },
        "payload": { "before": null, "after": after, "source": {}, "op": "c", "ts_ms": 5000 },
    });
    stage.produce(&[avro("outbox", &[], event.to_string().as_bytes())]);
    let keys = [
        ("value.format", "json-envelope"),
        ("key.converter", STRING_CONVERTER),
        ("value.converter", STRING_CONVERTER),
        ("partitioning", "key"),
        ("provenance.header", "false"),
    ];
    stage.folder.write("job", job(&["io.debezium.transforms.outbox.EventRouter"], &keys));
    stage.run("run -c job --name outbox --topics outbox --until-end").expect(0, &[]);
    let [event] = &stage.read("outbox.event.order")[..] else { panic!("one event is expected") };
    assert_eq!((text(&event.key), text(&event.value), event.timestamp), ("7", r#"{"a": 1}"#, 5000));
    assert_eq!(event.headers, [("id".to_owned(), Some(b"e1".to_vec()))]);
}

#[test]
fn the_registry_of_the_converters_is_used() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    stage.create("of-connector", 1, &[]);
    stage.register("of-connector-value", &record("R", &[("id", r#""int""#)]));
    let plan = |url: &str| {
        let keys = [
            ("value.converter", "io.confluent.connect.avro.AvroConverter"),
            ("value.converter.schema.registry.url", url),
            ("value.converter.basic.auth.credentials.source", "USER_INFO"),
            ("value.converter.basic.auth.user.info", "${env:TEST_SECRET}"),
        ];
        let flags = format!("--topics of-connector --to out.of-connector --bootstrap-server {}", stage.kafka);
        stage.folder.write("job", job(&[], &keys)).run(&format!("plan -c job {flags}"))
    };
    plan(&registry.url()).expect(0, &["register 1 schema"]);
    let port = crate::support::serve(None, |request| {
        let status = if request.contains("Basic bWU6aHVudGVyMg==") { "418 Known" } else { "401 Unknown" };
        (status.into(), String::new())
    });
    plan(&format!("http://127.0.0.1:{port}")).expect(2, &["418"]);
}

#[test]
fn another_framing_is_named() {
    let registry = RegistryServer::start().unwrap();
    let stage = Stage::with_registry(&registry.url());
    for (index, (frame, header, name)) in [
        ("", "apicurio.value.globalId", "Apicurio's wire format, with the id in a header"),
        ("00 0000000000000007", "other", "Apicurio's wire format, with an id of 8 bytes"),
        ("0300 00112233445566778899aabbccddeeff", "other", "AWS Glue's wire format"),
        ("c301 0011223344556677", "other", "Avro's single-object encoding"),
    ]
    .into_iter()
    .enumerate()
    {
        let topic = format!("framing-{index}");
        stage.create(&topic, 1, &[]);
        stage.register(&format!("{topic}-value"), &record("R", &[("id", r#""int""#)]));
        let headers = vec![(header.to_owned(), Some(bytes("0000000000000007")))];
        stage.produce(&[CapturedRecord { headers, ..avro(&topic, &bytes(frame), &[0x54]) }]);
        for command in ["plan --sample 1", "run --until-end"] {
            let said = stage
                .run(&format!("{command} --flatten --name {topic} --topics {topic} --to out.{topic}"))
                .expect(1, &[name]);
            assert!(!format!("{}{}", said.out, said.err).contains("missing.schemas"), "{said:?}");
        }
    }
}

fn on_file(input: impl AsRef<[u8]>) -> Finished {
    let keys = [("value.converter", JSON_CONVERTER)];
    Folder::new()
        .write("job", job(&["ReplaceField$Value exclude=tax_id"], &keys))
        .write("in.json", input)
        .run("file -c job in.json -")
}

#[test]
fn an_envelope_is_the_same_however_it_was_saved() {
    let envelope: Value = serde_json::from_str(CUSTOMER).unwrap();
    let pretty = serde_json::to_string_pretty(&envelope).unwrap();
    let forms: [Vec<u8>; 5] = [
        pretty.replace('\n', "\r\n").into(),
        format!("\u{feff}\n\t{CUSTOMER} \r\n\r\n").into(),
        format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        json!({ "payload": { "tax_id": "DE1", "id": 42 }, "schema": envelope["schema"] }).to_string().into(),
        CUSTOMER.replace("payload", "p\\u0061yload").replace("tax_id", "tax\\u005fid").into(),
    ];
    for form in forms {
        assert_eq!(on_file(form).expect(0, &[]).out.trim_end(), WITHOUT_TAX_ID);
    }
}

#[test]
fn debezium_server_has_envelopes_unless_it_says_otherwise() {
    let job =
        "debezium.transforms=a\ndebezium.transforms.a.type=ReplaceField$Value\ndebezium.transforms.a.exclude=tax_id";
    let finished = Folder::new().write("job", job).write("in.json", CUSTOMER).run("file -c job in.json -");
    assert_eq!(finished.expect(0, &[]).out.trim_end(), WITHOUT_TAX_ID);
}

#[test]
fn a_payload_that_does_not_fit_its_schema_is_a_bad_record() {
    for (right, wrong, expected) in [
        (r#""id":42"#, r#""id":"42""#, "`id`"),
        (r#""id":42"#, r#""id":4.5"#, "`id`"),
        (r#""id":42"#, r#""id":3000000000"#, "`id`"),
        (r#""id":42"#, r#""id":null"#, "`id`"),
        (r#""id":42"#, r#""id":42,"more":1"#, "`more`"),
        ("int32", "int33", "int33"),
        (r#""tax_id":"DE1"}"#, r#""tax_id":"DE1""#, "in.json"),
    ] {
        assert_eq!(on_file(CUSTOMER.replace(right, wrong)).expect(1, &[expected]).out, "");
    }
}
