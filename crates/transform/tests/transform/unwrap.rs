//! `ExtractNewRecordState`, against what Debezium made of the capture.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reschema_testkit::json_lines;

use super::*;

#[test]
fn the_capture_is_unwrapped_as_debezium_did_it() {
    let chain = chain(&[
        "io.debezium.transforms.ExtractNewRecordState add.fields=op,table,source.ts_ms delete.tombstone.handling.mode=rewrite",
    ]);
    let schemas = json_lines("captures/shop-debezium/schemas.jsonl");
    let mut ours = Vec::new();
    let mut counts = HashMap::<_, u64>::new();
    for record in json_lines("captures/shop-debezium/records.jsonl") {
        let count = counts.entry((record["topic"].to_string(), record["partition"].as_i64())).or_default();
        let index = std::mem::replace(count, *count + 1);
        let framed = record["value"].as_str().map(|text| STANDARD.decode(text).unwrap());
        let schema = framed
            .as_ref()
            .map(|framed| schemas.iter().find(|schema| schema["id"] == framed[4]).unwrap()["schema"].as_str().unwrap());
        let mut plan = chain.plan(
            record["topic"].as_str().unwrap(),
            Input::Bytes,
            schema.map_or(Input::Bytes, |text| Input::Avro(Schema::parse(text).unwrap())),
        );
        let shown = shown(&mut plan, Record::new(None, framed.as_ref().map(|framed| &framed[5..]))).unwrap();
        let line = json!({ "topic": shown["topic"], "partition": record["partition"], "index": index, "value": shown["value"] });
        if !shown.is_null() {
            ours.push(line.to_string());
        }
    }
    let theirs = json_lines("captures/shop-debezium/unwrapped.jsonl");
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_eq!(*ours, theirs.to_string()));
}

#[test]
fn schemaless_envelopes_are_unwrapped_and_the_old_options_are_read() {
    let steps = [
        "ExtractNewRecordState delete.handling.mode=rewrite drop.tombstones=false add.fields=op,lsn:at,transaction.id",
    ];
    let mut plan = chain(&steps).plan("t", Input::Bytes, Input::Json);
    let deleted =
        value(&mut plan, br#"{"before":{"a":1.50},"after":null,"source":{"lsn":7},"transaction":null,"op":"d"}"#);
    assert_eq!(
        deleted.unwrap().unwrap(),
        br#"{"a":1.50,"__deleted":"true","__op":"d","__at":7,"__transaction_id":null}"#
    );
    assert_eq!(value(&mut plan, br#"{"after": 1}"#).unwrap().unwrap(), br#"{"after": 1}"#);
    assert!(plan.apply(Record::new(None, None)).unwrap().is_some());
}

#[test]
fn the_old_name_drops_deletes_unless_it_is_told_otherwise() {
    let delete = br#"{"before":{"a":1},"after":null,"source":{},"op":"d"}"#;
    let unwrapped = |options: &str| {
        let step = format!("io.debezium.transforms.UnwrapFromEnvelope {options}");
        let mut plan = chain(&[step.trim()]).plan("t", Input::Bytes, Input::Json);
        shown(&mut plan, Record::new(None, Some(delete))).unwrap()
    };
    assert_eq!(unwrapped(""), Value::Null);
    assert_eq!(
        unwrapped("drop.deletes=false operation.header=true"),
        json!({ "topic": "t", "key": null, "value": null, "headers": [["__debezium-operation", "d"]] })
    );
}
