//! The two real captures, through a real broker and a real registry.

use std::collections::HashMap;

use reschema_sandbox::CapturedRecord;
use reschema_schema_model::Level;
use reschema_testkit::{Codec, plain};
use reschema_wire::SchemaId;
use schema_registry_converter::blocking::avro::AvroDecoder;
use schema_registry_converter::blocking::schema_registry::SrSettings;
use serde_json::{Value, json};

use crate::support::{Stage, ask_java, assert_shape};

/// Pairs each source record with its output, having checked all but the value.
fn pairs(stage: &Stage, topic: &str, target: &str) -> Vec<(CapturedRecord, CapturedRecord)> {
    let inputs = stage.read(topic);
    let outputs = stage.read(target);
    assert_eq!(inputs.len(), outputs.len(), "{topic}");
    let mut offsets = HashMap::new();
    for (input, output) in inputs.iter().zip(&outputs) {
        let offset = offsets.entry(input.partition).and_modify(|count| *count += 1).or_insert(0);
        let mut expected = CapturedRecord { topic: target.to_owned(), value: output.value.clone(), ..input.clone() };
        expected
            .headers
            .push(("reschema.source".into(), Some(format!("{topic}:{}:{offset}", input.partition).into_bytes())));
        assert_eq!((output, output.value.is_some()), (&expected, input.value.is_some()));
    }
    inputs.into_iter().zip(outputs).collect()
}

fn schema_of(stage: &Stage, framed: &[u8]) -> String {
    stage.registry.schema(SchemaId::Id(i32::from_be_bytes(framed[1..5].try_into().unwrap()))).unwrap().unwrap().text
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn jdbc_tables_gain_a_namespace_and_keep_their_bodies() {
    let stage = Stage::new();
    let topics = stage.load("shop-jdbc", "");
    let command = "run --name ns --topics-regex shop-.* --namespace com.shop --to fixed.${topic} --until-end";
    stage.run(command).expect(0, &["372"]);
    let second = stage.run(&format!("{command} --format json")).expect(0, &[]).json();
    assert_shape("run", &second);
    assert!(second["topics"].as_array().unwrap().iter().all(|topic| topic["written"] == 0));

    let mut questions = Vec::new();
    for topic in &topics {
        let old = stage.history(&format!("{topic}-value"));
        let new = stage.history(&format!("fixed.{topic}-value"));
        let expected = old.iter().map(|text| {
            let mut schema = parse(text);
            schema["namespace"] = json!("com.shop");
            if schema.get("connect.name").is_some() {
                schema["connect.name"] = json!(format!("com.shop.{}", schema["name"].as_str().unwrap()));
            }
            schema
        });
        assert_eq!(new.iter().map(|text| parse(text)).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        for (input, output) in pairs(&stage, topic, &format!("fixed.{topic}")) {
            let before = input.value.unwrap();
            let after = output.value.unwrap();
            assert_eq!(before[5..], after[5..]);
            let version = old.iter().position(|version| *version == schema_of(&stage, &before)).unwrap();
            assert_eq!(schema_of(&stage, &after), new[version]);
            questions.push(json!({ "ask": "decode", "schema": new[version], "hex": hex::encode(&after[5..]) }));
        }
    }
    assert_eq!(ask_java(questions).len(), 372);
}

#[test]
fn debezium_events_are_flattened_and_nothing_else_changes() {
    let stage = Stage::new();
    let topics = stage.load("shop-debezium", "");
    stage.run(r"run --name flat --topics-regex shop\..* --flatten --to flat.${topic} --until-end").expect(0, &["430"]);

    let decoder = AvroDecoder::new(SrSettings::new(stage.registry.url().to_owned()));
    let mut questions = Vec::new();
    let mut expected = Vec::new();
    let mut codecs = HashMap::new();
    for topic in &topics {
        let old = stage.history(&format!("{topic}-value"));
        let new = stage.history(&format!("flat.{topic}-value"));
        assert_eq!(new.len(), if topic == "shop.transaction" { 1 } else { 3 });
        assert_eq!(stage.registry.level(&format!("flat.{topic}-value")).unwrap(), Some(Level::Backward));
        assert_eq!(stage.history(&format!("flat.{topic}-key")), stage.history(&format!("{topic}-key")));
        for (input, output) in pairs(&stage, topic, &format!("flat.{topic}")) {
            let (Some(before), Some(after)) = (input.value, output.value) else { continue };
            let version = old.iter().position(|version| *version == schema_of(&stage, &before)).unwrap();
            assert_eq!(schema_of(&stage, &after), new[version]);
            let codec = codecs.entry(old[version].clone()).or_insert_with(|| Codec::new(&old[version]));
            let flat = plain(&codec.flatten(codec.decode(&before[5..]).unwrap(), "_"));

            let apache_avro::types::Value::Record(consumed) = decoder.decode(Some(&after)).unwrap().value else {
                panic!("not a record")
            };
            let is_null = |value: &apache_avro::types::Value| matches!(value, apache_avro::types::Value::Union(_, value) if **value == apache_avro::types::Value::Null);
            let nulls: Vec<_> = consumed.iter().map(|(name, value)| (name, is_null(value))).collect();
            assert_eq!(
                nulls,
                flat.as_object().unwrap().iter().map(|(name, value)| (name, value.is_null())).collect::<Vec<_>>()
            );
            questions.push(json!({ "ask": "decode", "schema": new[version], "hex": hex::encode(&after[5..]) }));
            expected.push(flat);
        }
    }
    assert_eq!(expected.len(), 390);
    ask_java(questions).iter().zip(&expected).for_each(|(java, expected)| assert_eq!(java, expected));
}
