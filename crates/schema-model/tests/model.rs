//! Parsing loses nothing, and the verdicts are Confluent's.

use std::collections::BTreeSet;

use reschema_schema_model::Schema;
use reschema_testkit::{json_lines, record};
use serde_json::Value;

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn every_captured_schema_prints_as_it_was_registered() {
    let lines =
        [json_lines("captures/shop-jdbc/schemas.jsonl"), json_lines("captures/shop-debezium/schemas.jsonl")].concat();
    assert_eq!(lines.len(), 32);
    for line in lines {
        let text = line["schema"].as_str().unwrap();
        let schema = Schema::parse(text).unwrap();
        assert_eq!(schema.to_string(), text);
        assert_eq!(json(&format!("{schema:#}")), json(text));
    }
}

#[test]
fn every_attribute_and_the_spelling_of_numbers_survive() {
    let text = concat!(
        r#"{"type":"error","name":"R","namespace":"a.b","doc":"\"q\"\né","fields":["#,
        r#"{"name":"d","type":{"type":"double","x":[1.50,{"y":null}]},"doc":"d","default":1.0E10,"aliases":["e"],"order":"ignore"},"#,
        r#"{"name":"e","type":{"type":"enum","name":"E","namespace":"","symbols":["A"],"default":"A"}},"#,
        r#"{"name":"m","type":{"type":"map","values":["null","R"],"big":123456789012345678901234567890}}"#,
        r#"],"mine":true,"aliases":["Old","c.Older"]}"#
    );
    assert_eq!(Schema::parse(text).unwrap().to_string(), text);
}

#[test]
fn a_schema_is_refused_where_confluent_refuses_it() {
    let posts: Vec<_> = json_lines("registry/flawed-schemas.jsonl")
        .into_iter()
        .filter(|exchange| exchange["method"] == "POST")
        .collect();
    assert!(posts.len() > 30);
    for post in posts {
        let is_sound = |schema: Schema| schema.flaws().iter().all(|flaw| !flaw.is_refused_by_registry());
        let accepted = Schema::parse(post["body"]["schema"].as_str().unwrap()).is_ok_and(is_sound);
        assert_eq!(accepted, post["status"] == 200, "{}", post["path"]);
    }
}

#[test]
fn compatibility_is_decided_as_confluent_decides_it() {
    let cases = json_lines("vectors/compatibility.jsonl");
    assert!(cases.len() > 100);
    for case in cases {
        let [reader, writer] = ["reader", "writer"].map(|role| Schema::parse(&case[role].to_string()).unwrap());
        let found = reader.incompatibilities(&writer);
        assert_eq!(found.is_empty(), case["compatible"], "{case}");
        let kinds: BTreeSet<_> = found.iter().map(|incompatibility| incompatibility.kind().as_str()).collect();
        assert_eq!(
            kinds,
            case["kinds"].as_array().unwrap().iter().map(|kind| kind.as_str().unwrap()).collect(),
            "{case}"
        );
    }
}

#[test]
fn an_error_names_its_line() {
    let error = Schema::parse("{\"type\":\"array\",\n// a comment\n\"items\":\"a.Missing\"}").unwrap_err();
    assert_eq!((error.line(), error.undefined_type().unwrap().as_str()), (3, "a.Missing"));
}

#[test]
fn depth_is_limited_also_through_references() {
    let link = |at: usize| {
        record(&format!("T{at}"), &[("next", &if at == 0 { "\"int\"".into() } else { format!("\"T{}\"", at - 1) })])
    };
    let chain = format!("[{}]", (0..5000).map(link).collect::<Vec<_>>().join(","));
    assert!(Schema::parse(&chain).unwrap_err().to_string().contains("limit of 256"));
}

#[test]
fn schemas_are_equal_just_if_they_print_alike() {
    let mut texts: Vec<_> = [
        r#"{"type":"fixed","name":"a.F","size":1,"doc":"d","x":1}"#,
        r#"{"x":1,"doc":"d","type":"fixed","name":"F","namespace":"a","size":1}"#,
        r#"{"type":"fixed","name":"a.F","size":1,"doc":"d","x":1.0}"#,
        r#"{"type":"fixed","name":"a.F","size":1,"doc":"d","x":1,"aliases":["G"]}"#,
        r#"{"type":"record","name":"R","fields":[{"name":"next","type":["null","R"]}]}"#,
        r#"{"type":"record","name":"R","fields":[{"name":"next","type":["null","R"],"default":null}]}"#,
        r#"{"type":"record","name":"R","fields":[{"name":"next","type":["null",{"type":"R","x":1}]}]}"#,
        r#"{"type":"error","name":"R","fields":[{"name":"next","type":["null","R"]}]}"#,
        r#""int""#,
        r#"{"type":"int"}"#,
        r#"{"type":"int","logicalType":"date"}"#,
    ]
    .map(str::to_owned)
    .into();
    texts.extend((0..100).map(|seed| reschema_testkit::Generator::new(seed).schema().to_string()));
    let parse_all = || texts.iter().map(|text| Schema::parse(text).unwrap()).collect::<Vec<_>>();
    let others: Vec<_> = parse_all().into_iter().map(|schema| (schema.to_string(), schema)).collect();
    for schema in parse_all() {
        let text = schema.to_string();
        for (other_text, other) in &others {
            assert_eq!(schema == *other, text == *other_text, "{text} and {other_text}");
        }
    }
}
