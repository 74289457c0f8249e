//! From JSON to Avro and back, in `run` and in `file`.

use apache_avro::Reader;
use reschema_sandbox::CapturedRecord;
use reschema_testkit::{plain, record};
use serde_json::{Value, json};

use crate::support::{Folder, Pair, Stage, ask_java, avro, frame, job_file, keyed, one};

fn payment() -> String {
    let amount = r#"{"type":"bytes","logicalType":"decimal","precision":20,"scale":2}"#;
    let at = r#"["null",{"type":"long","logicalType":"timestamp-millis"}]"#;
    record("com.shop.Payment", &[("id", r#""long""#), ("amount", amount), ("at", at)])
}

const DOCUMENTS: [&str; 2] = [
    r#"{"at":"1970-01-01T01:00:01+01:00","id":9007199254740993,"amount":"1.5"}"#,
    r#"{"id":-1,"amount":100000000000000000.01}"#,
];
const WRITTEN: [&str; 2] = [
    r#"{"id":9007199254740993,"amount":1.50,"at":"1970-01-01T00:00:01.000Z"}"#,
    r#"{"id":-1,"amount":100000000000000000.01,"at":null}"#,
];

fn text(bytes: &Option<Vec<u8>>) -> Option<&str> {
    bytes.as_deref().map(|bytes| str::from_utf8(bytes).unwrap())
}

#[test]
fn a_topic_goes_from_json_to_avro_and_back() {
    let stage = Stage::new();
    stage.create("pay", 1, &[]);
    let mut records: Vec<_> = [DOCUMENTS[0], r#"{"id":1,"amount":0.001}"#, DOCUMENTS[1]]
        .map(|document| avro("pay", &[], document.as_bytes()))
        .into();
    records.push(CapturedRecord { value: None, ..keyed("pay", &[b"k"], &[]) });
    stage.produce(&records);
    stage.folder.write("Payment.avsc", payment());
    let job = "--name pay --topics pay --to pay.avro --set value.format=json --conform Payment.avsc --set errors.tolerance=all";
    stage
        .run(&format!("plan {job} --scan --sample 1"))
        .expect(0, &["register 1 schema", "the JSON of pay", "1 of the 4 records", "`amount`"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["3 records matched"]);
    let copy = hex::encode(stage.read("pay.avro")[0].value.as_ref().unwrap());
    let read = ask_java([
        json!({ "ask": "consume", "registry": stage.registry.url(), "subject": "pay.avro-value", "hex": copy }),
    ]);
    assert_eq!(read[0], json!(["com.shop.Payment", { "id": 9_007_199_254_740_993_i64, "amount": "0096", "at": 1000 }]));

    let back = "--name pay-back --topics pay.avro --to pay.json --set target.value.format=json";
    stage.run(&format!("plan {back} --sample 1")).expect(0, &["register 0 schemas", WRITTEN[0]]);
    stage.run(&format!("run {back} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {back}")).expect(0, &["3 records matched"]);
    let copies = stage.read("pay.json");
    assert_eq!(
        copies.iter().map(|copy| text(&copy.value)).collect::<Vec<_>>(),
        [Some(WRITTEN[0]), Some(WRITTEN[1]), None]
    );
    assert_eq!(stage.history("pay.json-value").len(), 0);
}

#[test]
fn a_scan_counts_bad_records_by_reason_up_to_a_limit() {
    let mut documents = vec![r#"{"n":1.5}"#.to_owned(); 3];
    documents.extend((0..30).map(|index| format!(r#"{{"n":1,"key{index}":2}}"#)));
    documents.extend([r#"{"n":2.5}"#, r#"{"n":3}"#].map(str::to_owned));
    let records: Vec<_> = documents.iter().map(|document| avro("why", &[], document.as_bytes())).collect();
    let pair = Pair::new([&[], &[]]);
    let (stage, job) = pair.job("why", &records);
    stage.folder.write("R.avsc", one("R", "int"));
    let plan = format!("plan {job} --set value.format=json --conform R.avsc --scan");
    stage.run(&plan).expect(1, &["34 of the 35", "11  (other reasons)", "4  the value cannot be converted: `n` has a"]);
    let report = stage.run(&format!("{plan} --format json")).expect(1, &[]).json();
    let reasons = report["topics"][0]["scan"]["reasons"].as_array().unwrap();
    assert_eq!((reasons.len(), &reasons[0]["records"]), (20, &json!(4)));
}

#[test]
fn keys_become_json_and_lose_the_header_with_their_id() {
    let pair = Pair::new([&[("jk-key", 1, &one("K", "int")), ("jk-value", 2, &one("V", "int"))], &[]]);
    let mut record = keyed("jk", &[&[2]], &[&frame(2), &[4]]);
    record.headers.push(("__key_schema_id".into(), Some(frame(1).into())));
    let (stage, job) = pair.job("jk", &[record]);
    let job = format!("{job} --set target.key.format=json --set provenance.header=false");
    stage.run(&format!("plan {job}")).expect(0, &["register 1 schema", "key-bytes-change"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    let copy = stage.read("out.jk").remove(0);
    assert_eq!((text(&copy.key), copy.headers.len(), pair.ids("out.jk-key")), (Some(r#"{"n":1}"#), 0, Vec::new()));
}

#[test]
fn json_needs_a_registry_only_to_write_to_and_formats_must_fit() {
    let pair = Pair::new([&[], &[]]);
    let (stage, job) = pair.job("jr", &[avro("jr", &[], br#"{"n":3}"#)]);
    stage.folder.write("R.avsc", one("R", "int"));
    let run = |flags: &str| stage.folder.run(&format!("run --bootstrap-server {} --until-end {flags}", stage.kafka));
    let bare = "--name jr --topics jr --to out.jr --set value.format=json";
    run(&format!("{bare} --conform R.avsc")).expect(2, &["schema.registry.url"]);
    run(&format!("{bare} --set target.value.format=avro")).expect(2, &["add a Conform$Value transform"]);
    run(&format!("{bare} --set target.key.format=json")).expect(2, &["which cannot be converted; key.format must say"]);
    run(&format!("{job} --set value.format=json --conform R.avsc")).expect(0, &[]);
    assert_eq!(stage.read("out.jr")[0].value, Some(vec![0, 0, 0, 0, pair.ids("out.jr-value")[0] as u8, 6]));
}

#[test]
fn a_mask_that_misses_a_renamed_field_is_refused_for_json_too() {
    let renamed = r#"{"type":"record","name":"R","fields":[{"name":"pan","type":"string","aliases":["n"]}]}"#;
    let pair = Pair::new([&[("jm-value", 1, &one("R", "string")), ("jm-value", 2, renamed)], &[]]);
    let (stage, job) = pair.job("jm", &[]);
    stage.folder.write("job", job_file(&["MaskField$Value fields=pan"]));
    stage.run(&format!("plan -c job {job} --set target.value.format=json")).expect(1, &["mask-misses-field"]);
}

#[test]
fn a_file_goes_from_json_to_a_container_and_back() {
    let folder = Folder::new();
    let many = |lines: [&str; 2]| format!("{}\n", lines.join("\n")).repeat(10_000);
    folder.write("Payment.avsc", payment()).write("in.json", many(DOCUMENTS));
    folder.run("file --conform Payment.avsc in.json out.avro").expect(0, &["20000 written"]);
    let container = folder.read("out.avro");
    let ids: Vec<Value> = Reader::new(&container[..])
        .unwrap()
        .map(|value| match value.unwrap() {
            apache_avro::types::Value::Record(fields) => plain(&fields[0].1),
            other => panic!("{other:?}"),
        })
        .collect();
    assert_eq!((ids.len(), &ids[0]), (20_000, &json!(9_007_199_254_740_993_i64)));
    for flags in ["out.avro", "--conform Payment.avsc in.json"] {
        assert!(
            folder.run(&format!("file --set target.value.format=json {flags} -")).expect(0, &[]).out == many(WRITTEN)
        );
    }

    folder.write("bad.json", format!("{}\nnull\n{{}}", DOCUMENTS[0]));
    folder.run("file --conform Payment.avsc bad.json bad.avro").expect(1, &["line 2", "a file has no tombstones"]);
    assert!(!folder.path("bad.avro").exists());
    folder.write("empty.json", "").run("file --conform Payment.avsc empty.json empty.avro").expect(0, &[]);
    assert_eq!(Reader::new(&folder.read("empty.avro")[..]).unwrap().count(), 0);
}
