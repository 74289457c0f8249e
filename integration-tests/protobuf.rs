//! Protobuf, whose records are copied with a new id.

use reschema_sandbox::CapturedRecord;
use serde_json::json;

use crate::support::{Pair, avro, call, frame, importing, one, protobuf};

/// As Confluent prints what Python's serializer has registered: the map's entry is spelled out, and counts.
const ENTRY: &str = "message Entry {
  repeated .Entry.TagsEntry tags = 1;

  message TagsEntry {
    option map_entry = true;

    string key = 1;
    string value = 2;
  }
  message Debit {
    int64 cents = 1;
  }
  message Credit {
    int64 cents = 1;
  }
}";

#[test]
fn a_record_keeps_its_message_when_the_target_folds_a_map_entry_away() {
    let pair = Pair::new([&[], &[("other-value", 7, &one("B", "string"))]]);
    pair.source.register("ledger-value", &protobuf(ENTRY)).unwrap();
    call(&pair.target, "PUT", "/config", json!({ "normalize": true }));
    let in_header = |id, indexes: &[u8]| vec![("__value_schema_id".to_owned(), Some([&frame(id), indexes].concat()))];
    let (stage, job) = pair.job(
        "ledger",
        &[
            avro("ledger", &frame(1), &[4, 0, 2, 8, 42]),
            avro("ledger", &frame(1), &[4, 0, 4, 8, 42]),
            avro("ledger", &frame(1), &[0]),
            CapturedRecord { headers: in_header(1, &[4, 0, 2]), ..avro("ledger", &[], &[8, 42]) },
        ],
    );
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert!(!pair.target.version("out.ledger-value", 1).unwrap().unwrap().schema.text.contains("TagsEntry"));
    let mut copies = stage.read("out.ledger");
    let values: Vec<_> = copies.iter().map(|copy| copy.value.clone().unwrap()).collect();
    assert_eq!(
        values,
        [&[0, 0, 0, 0, 8, 4, 0, 0, 8, 42][..], &[0, 0, 0, 0, 8, 4, 0, 2, 8, 42], &[0, 0, 0, 0, 8, 0], &[8, 42]]
    );
    assert_eq!(copies[3].headers[..1], in_header(8, &[4, 0, 0]));
    stage.run(&format!("verify {job}")).expect(0, &["4 records matched"]);

    // A copy that has only its id changed makes a debit a credit.
    copies[0].value.as_mut().unwrap()[7] = 2;
    copies.iter_mut().for_each(|copy| copy.topic = "naive.ledger".into());
    stage.create("naive.ledger", 1, &[]);
    stage.produce(&copies);
    let job = job.replace("out.", "naive.");
    stage.run(&format!("migrate {job} --apply")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(1, &["1 different"]);
}

#[test]
fn under_a_record_name_strategy_a_schema_keeps_its_subject() {
    for (topic, strategy, from, to) in [
        ("named", "RecordNameStrategy", "shop.P", "shop.P"),
        ("both", "TopicRecordNameStrategy", "both-shop.P", "out.both-shop.P"),
    ] {
        let pair = Pair::new([&[], &[("other-value", 7, &one("B", "string"))]]);
        for fields in ["", "int32 n = 1;"] {
            let schema = protobuf(&format!("package shop;\nmessage P {{ {fields} }}"));
            pair.source.register(from, &schema).unwrap();
            pair.source.register("elsewhere-value", &schema).unwrap();
        }
        let (stage, job) = pair.job(topic, &[avro(topic, &frame(2), &[0, 8, 42])]);
        let job = format!("{job} --set value.subject.name.strategy={strategy}");
        stage.run(&format!("run {job} --until-end")).expect(0, &[]);
        assert_eq!((pair.ids(to), pair.target.subjects().unwrap().len()), (vec![8, 9], 2));
        stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
        stage.run(&format!("migrate {job} --set subjects.regex={from}")).expect(0, &["register 0 versions"]);
    }
}

#[test]
fn a_deleted_version_with_a_deleted_import_is_copied_and_both_are_deleted_again() {
    let pair = Pair::new([&[], &[("other-value", 7, &one("B", "string"))]]);
    pair.source.register("money.proto", &protobuf("message Money {}")).unwrap();
    pair.source.register("old-value", &importing("money.proto", "message P { Money m = 1; }")).unwrap();
    pair.source.register("old-value", &protobuf("message P {}")).unwrap();
    pair.source.soft_delete("old-value", 1).unwrap();
    pair.source.soft_delete("money.proto", 1).unwrap();
    let (stage, job) = pair.job("old", &[2, 3].map(|id| avro("old", &frame(id), &[0])));
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!((pair.ids("out.old-value"), pair.ids("money.proto")), (vec![10], vec![]));
    assert_eq!(stage.read("out.old")[0].value, Some(vec![0, 0, 0, 0, 9, 0]));
    stage.run(&format!("verify {job}")).expect(0, &["2 records matched"]);
    stage.run(&format!("migrate {job} --apply")).expect(0, &["Registered 0 versions"]);

    // Within one registry the import must stay deleted, so the records keep the id that they have.
    let job = "--name old-here --topics old --to here.old";
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(stage.read("here.old")[0].value, Some(vec![0, 0, 0, 0, 2, 0]));
    stage.run(&format!("verify {job}")).expect(0, &["2 records matched"]);
    assert_eq!(pair.source.versions("money.proto").unwrap(), [0; 0]);
}

#[test]
fn an_import_with_another_number_in_the_target_is_recognised_again() {
    let pair = Pair::new([&[], &[]]);
    pair.target.register("money.proto", &protobuf("message Theirs {}")).unwrap();
    pair.source.register("money.proto", &protobuf("message Money {}")).unwrap();
    pair.source.register("refers-value", &importing("money.proto", "message P { Money m = 1; }")).unwrap();
    let (stage, job) = pair.job("refers", &[avro("refers", &frame(2), &[0])]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(pair.target.version("out.refers-value", 1).unwrap().unwrap().schema.references[0].version, 2);
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
}

#[test]
fn an_unrelated_schema_under_the_same_id_and_version_is_a_clash() {
    for (theirs, words) in [
        ("message Q { string s = 1; }", "id 1 stands for another schema"),
        ("message P { int32 n = 1 [deprecated = true]; }", "findings.allow=import-differs"),
    ] {
        let pair = Pair::new([&[], &[]]);
        pair.source.register("p-value", &protobuf("message P { int32 n = 1; }")).unwrap();
        pair.target.register("p-value", &protobuf(theirs)).unwrap();
        pair.writes();
        pair.migrate("--preserve-ids --apply").expect(1, &[words]);
        assert_eq!(pair.writes(), [""; 0]);
    }
}

#[test]
fn equal_texts_with_other_imports_stay_apart_although_the_target_numbers_the_imports_otherwise() {
    let pair = Pair::new([&[], &[]]);
    for field in ["", "int32 cents = 1;", "int32 euros = 1;"] {
        pair.source.register("money.proto", &protobuf(&format!("message Money {{ {field} }}"))).unwrap();
    }
    pair.source.soft_delete("money.proto", 1).unwrap();
    let mut schema = importing("money.proto", "message P { Money m = 1; }");
    for version in [2, 3] {
        schema.references[0].version = version;
        pair.source.register("twins-value", &schema).unwrap();
    }
    let (stage, job) = pair.job("twins", &[]);
    for _restart in 0..2 {
        stage.produce(&[4, 5].map(|id| avro("twins", &frame(id), &[0])));
        stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    }
    assert_eq!(
        stage.read("out.twins").into_iter().map(|record| record.value.unwrap()[4]).collect::<Vec<_>>(),
        [3, 4, 3, 4]
    );
    stage.run(&format!("verify {job}")).expect(0, &["4 records matched"]);
    pair.servers[1].redirect("/schemas/ids/3?subject=out.twins-value", "/schemas/ids/4");
    stage.run(&format!("verify {job}")).expect(1, &["2 different"]);
}
