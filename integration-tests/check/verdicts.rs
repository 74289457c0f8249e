//! Verdicts that depend on more than one pair of schemas, or on how a registry tells schemas apart.

use reschema_sandbox::RegistryServer;
use reschema_schema_model::Schema;
use reschema_testkit::record;
use reschema_wire::{Registry, SchemaText};
use serde_json::{Value, json};

use super::{INT, LONG, findings};
use crate::support::{Folder, ask_java, call};

#[test]
fn a_revision_without_its_prefix_gets_a_hint_and_a_new_schema_is_not_called_safe() {
    let folder = Folder::new();
    folder.write("new/a.avsc", record("A", &[])).write("old/b.avsc", record("B", &[]));
    folder.run("check new --against origin/main").expect(2, &["write git:origin/main"]);
    let report = folder.run("check new --against old").expect(0, &["nothing to compare"]).out;
    assert!(!report.contains("safe"), "{report}");
}

#[test]
fn a_change_to_a_shared_type_is_shown_once_with_the_places_that_use_it() {
    let folder = Folder::new();
    for (version, amount) in [("old", LONG), ("new", INT)] {
        folder.write(&format!("{version}/Money.avsc"), record("Money", &[("amount", amount)]));
        for name in ["Bill", "Quote", "Refund"] {
            folder.write(&format!("{version}/{name}.avsc"), record(name, &[(&name.to_lowercase(), r#""Money""#)]));
        }
    }
    let words = ["1 error in 4 places", "3 more places", "at `quote.amount`"];
    assert_eq!(folder.run("check new --against old").expect(1, &words).out.matches("remedy:").count(), 1);
}

#[test]
fn a_level_that_looks_only_at_the_latest_says_which_versions_are_at_risk() {
    let folder = Folder::new();
    folder.write("v1.avsc", record("R", &[("a", INT)]));
    folder.write("v2.avsc", record("R", &[("a", INT), ("b", r#""int","default":0"#)]));
    folder.write("v3.avsc", record("R", &[("a", LONG), ("b", INT)]));
    folder.write("new.avsc", record("R", &[("a", LONG), ("b", LONG)]));
    let command = "check new.avsc --against v1.avsc v2.avsc v3.avsc";
    folder
        .run(command)
        .expect(0, &["safe for v2.avsc, v3.avsc; at risk with v1.avsc", "this schema reads data written with v1.avsc"]);
    let report = folder.run(&format!("{command} --strict --format json")).expect(1, &[]).json();
    assert_eq!(findings(&report), ["new older-version-at-risk b"]);
    let subject = &report["subjects"][0];
    assert_eq!(json!([subject["safe_for"], subject["unsafe_for"]]), json!([["v2.avsc", "v3.avsc"], ["v1.avsc"]]));

    folder.run(&format!("{command} --strict --rules registry")).expect(0, &[]);
    folder.run(&format!("{command} --level NONE")).expect(0, &["older-version-at-risk"]);
    let report = folder.run(&format!("{command} --level BACKWARD_TRANSITIVE --format json")).json();
    assert_eq!(findings(&report), ["new reader-field-missing-default-value b"]);
    // A schema that has not changed stops no build, and is not called safe either.
    folder.run("check v3.avsc --strict --against v1.avsc v2.avsc v3.avsc").expect(0, &["at risk with v1.avsc"]);
}

#[test]
fn a_rename_among_several_fields_names_the_candidates_and_pairs_none() {
    let folder = Folder::new();
    let person = |names: [&str; 2]| record("P", &names.map(|name| (name, r#""string","default":"""#)));
    folder.write("old.avsc", person(["fname", "lname"])).write("new.avsc", person(["last_name", "first_name"]));
    for level in ["BACKWARD", "FORWARD"] {
        let report = folder.run(&format!("check new.avsc --against old.avsc --level {level} --format json")).json();
        assert_eq!(findings(&report), ["new probable-rename last_name", "new probable-rename first_name"]);
        for finding in report["subjects"][0]["findings"].as_array().unwrap() {
            let [message, remedy] = ["message", "remedy"].map(|key| finding[key].as_str().unwrap());
            assert!(message.contains("lost `fname`, `lname` and gained `last_name`, `first_name`"), "{message}");
            assert!(
                remedy.ends_with("the candidates are `fname`, `lname`") && finding["example"].is_null(),
                "{finding}"
            );
        }
    }
    folder.write("new.avsc", person(["fname", "last_name"]));
    folder.run("check new.avsc --against old.avsc").expect(0, &[r#"add "aliases": ["lname"]"#]);
}

#[test]
fn two_schemas_are_one_exactly_where_java_says_so() {
    let types = [
        r#""int""#,
        r#"{"type":"int"}"#,
        r#"{"type":"int","values":"x","doc":"d","name":"n","size":1}"#,
        r#"{"type":"int","a":1,"b":{"x":1.0,"y":2}}"#,
        r#"{"type":"int","b":{"y":2,"x":1e0},"a":1}"#,
        r#"{"type":"int","a":1.0,"b":{"x":1.0,"y":2}}"#,
        r#""int","order":"ASCENDING""#,
        r#""int","order":"ignore""#,
        r#""int","size":1"#,
        r#""int","default":1"#,
        r#""double","default":1"#,
        r#""double","default":1.0"#,
        r#""double","default":"1.00""#,
        r#"{"type":"array","items":"int"}"#,
        r#"{"type":"array","items":"int","symbols":["A"],"aliases":["x"]}"#,
        r#"{"type":"array","items":"int","default":[]}"#,
        r#"{"type":"enum","name":"E","symbols":["A"]}"#,
        r#"{"type":"enum","name":"E","symbols":["A"],"size":3,"fields":[]}"#,
        r#"{"type":"record","name":"E","fields":[]}"#,
        r#"{"type":"error","name":"E","fields":[],"items":"int"}"#,
        r#"["int"]"#,
    ]
    .map(|ty| record("R", &[("f", ty)]));
    let pairs: Vec<_> = types.iter().flat_map(|a| types.iter().map(move |b| (a, b))).collect();
    let answers = ask_java(pairs.iter().map(|(a, b)| json!({ "ask": "equal", "a": a, "b": b })));
    let is_same = |a: &str, b: &str| Schema::parse(a).unwrap().equals_in_java(&Schema::parse(b).unwrap());
    for ((a, b), java) in pairs.iter().zip(&answers) {
        assert_eq!(json!(is_same(a, b)), *java, "{a} {b}");
    }
    assert!(answers.iter().filter(|answer| **answer == true).count() > types.len() + 20);

    // Beyond Java's `equals`, Confluent compares docs, and aliases as sets.
    let with = |attributes: &str| record("R", &[("f", &format!("\"int\",{attributes}"))]);
    assert!(is_same(&with(r#""aliases":["a","b"]"#), &with(r#""aliases":["b","a"]"#)));
    assert!(!is_same(&with(r#""aliases":["a"]"#), &with(r#""aliases":["b"]"#)));
    assert!(!is_same(&with(r#""doc":"a""#), &with(r#""doc":"b""#)));
}

fn with_property(schema: &str, name: &str, value: &str) -> SchemaText {
    let mut text = SchemaText::new(schema);
    text.metadata = Some(json!({ "properties": { name: value } }).to_string());
    text
}

#[test]
fn an_old_version_is_taken_again_unless_its_metadata_sets_it_apart() {
    let server = RegistryServer::start().unwrap();
    let folder = Folder::new();
    let registry = Registry::builder(&server.url()).build().unwrap();
    let [first, second] = [INT, LONG].map(|ty| record("R", &[("n", ty)]));
    registry.register("plain", &SchemaText::new(&first)).unwrap();
    registry.register("plain", &SchemaText::new(&second)).unwrap();
    registry.register("owned", &with_property(&first, "owner", "a")).unwrap();
    registry.register("owned", &with_property(&second, "owner", "b")).unwrap();
    folder.write("new.avsc", record("R", &[("n", r#"{"type":"int","values":"dropped"}"#)]));
    let check = |subject| {
        folder.run(&format!("check new.avsc --rules registry --subject {subject} --against {}", server.url()))
    };
    check("plain").expect(0, &["accepts"]);
    check("owned").expect(1, &["type-mismatch"]);
    assert!(registry.register("owned", &SchemaText::new(&first)).is_err());
}

#[test]
fn a_reserved_field_is_refused_where_the_registry_validates_fields() {
    let server = RegistryServer::start().unwrap();
    let folder = Folder::new();
    let registry = Registry::builder(&server.url()).build().unwrap();
    registry.register("r", &with_property(&record("R", &[]), "confluent:reserved", "ssn , pin")).unwrap();
    let with_field = |name| record("R", &[(name, r#""int","default":0"#)]);
    folder.write("s/r.avsc", with_field("pin")).write("s/fresh.avsc", with_field("secret"));
    let check =
        || findings(&folder.run(&format!("check s --level NONE --format json --against {}", server.url())).json());
    let configure = |path: &str, body: Value| call(&registry, "PUT", path, body);
    assert!(check().is_empty());
    configure("/config", json!({ "validateFields": true }));
    assert_eq!(check(), ["r reserved-field pin"]);
    configure("/config", json!({ "defaultMetadata": { "properties": { "confluent:reserved": "secret" } } }));
    assert_eq!(check(), ["fresh reserved-field secret", "r reserved-field pin"]);
    configure(
        "/config/r",
        json!({ "validateFields": true, "overrideMetadata": { "properties": { "confluent:reserved": "ssn" } } }),
    );
    assert_eq!(check(), ["fresh reserved-field secret", "r reserved-field"]);
    configure("/config/r", json!({ "validateFields": false }));
    assert_eq!(check(), ["fresh reserved-field secret"]);
}
