//! Transforms that change names and attributes, and never a body.

use reschema_testkit::record;
use serde_json::json;

use super::*;

fn set(options: &str) -> String {
    format!("SetSchemaMetadata$Value {options}")
}

#[test]
fn namespace_and_name_combine() {
    for (options, expected) in [
        ("schema.namespace=a.b", "a.b.Orders"),
        ("schema.name=N", "N"),
        ("schema.name=x.N", "x.N"),
        ("schema.namespace=a.b schema.name=N", "a.b.N"),
        ("schema.namespace=a.b schema.name=x.N", "a.b.x.N"),
        ("schema.namespace=", "Orders"),
        ("schema.version=42", "old.ns.Orders"),
    ] {
        let outcome = outcome(&[&set(options)], &record("old.ns.Orders", &[]));
        assert_eq!(outcome.schema(Part::Value).unwrap().name().unwrap().as_str(), expected);
    }
    assert_eq!(rewritten(&[&set("schema.version=42")], &record("R", &[]))["connect.version"], 42);
}

#[test]
fn nested_types_references_aliases_and_connect_names_follow() {
    let fees = json!({"type": "record", "name": "fees", "aliases": ["costs", "x.y"], "connect.name": "fees", "fields": [
        {"name": "amt", "type": {"type": "fixed", "name": "Amt", "size": 4, "logicalType": "decimal", "precision": 9, "scale": 2,
                                 "connect.name": "org.apache.kafka.connect.data.Decimal"}},
        {"name": "other", "type": {"type": "enum", "name": "E", "namespace": "their", "symbols": ["A"]}},
        {"name": "next", "type": ["null", "fees"]},
    ]});
    let mut expected = fees.clone();
    expected["namespace"] = json!("com.shop");
    expected["connect.name"] = json!("com.shop.fees");
    expected["aliases"] = json!([".costs", "x.y", "costs"]);
    let steps = [&*set("schema.namespace=com.shop")];
    assert_eq!(rewritten(&steps, &fees.to_string()), expected);
    assert_body(&steps, &fees.to_string(), "00000064 00 00", "00000064 00 00");
}

#[test]
fn an_illegal_name_can_be_repaired_or_copied_but_not_written() {
    let stock = record("eu-west.shop.stock", &[("id", r#""int""#)]);
    assert_eq!(rewritten(&[&set("schema.namespace=eu_west.shop")], &stock)["namespace"], "eu_west.shop");
    assert_eq!(outcome(&[], &stock).warnings()[0].code(), "illegal-name");
    let finding = refusal(&[&set("schema.version=1")], &stock);
    assert!(
        finding.message().contains("eu-west.shop.stock") && finding.remedy().contains("SanitizeNames$Value"),
        "{finding}"
    );
}

#[test]
fn a_root_union_takes_a_namespace_but_no_name() {
    let union = format!("[{},{}]", record("A", &[]), record("x.B", &[]));
    let renamed = rewritten(&[&set("schema.namespace=n")], &union);
    assert_eq!([&renamed[0]["namespace"], &renamed[1]["namespace"]], ["n", "n"]);
    assert_eq!(refusal(&[&set("schema.name=N")], &union).code(), "no-single-name");
}

#[test]
fn a_reference_to_a_type_without_a_namespace_is_refused() {
    let schema = record("a.R", &[("inner", &record("a.In", &[("up", r#"["null","a.R"]"#)]))]);
    assert_eq!(refusal(&[&set("schema.namespace=")], &schema).code(), "unportable-reference");
}

#[test]
fn a_name_can_be_built_from_the_topic() {
    let schema = Schema::parse(&record("io.confluent.connect.avro.ConnectDefault", &[])).unwrap();
    for (options, topic, expected) in [
        ("schema.namespace=com.shop schema.name=${topic}", "q-claims", "com.shop.q_claims"),
        ("schema.name=${topic}", "2024-sales", "_2024_sales"),
        ("schema.name=v${topic}", "2.a", "v2_a"),
        ("schema.namespace=com.${topic}", "a.b", "com.a_b.ConnectDefault"),
    ] {
        let outcomes = chain(&[&set(options)])
            .plan(topic, Input::Bytes, Input::Avro(schema.clone()))
            .outcomes(&[Part::Value])
            .unwrap();
        assert_eq!(outcomes[0].schema(Part::Value).unwrap().name().unwrap().as_str(), expected);
    }
}

#[test]
fn with_an_alias_the_new_schema_reads_the_old() {
    let old = record("x.orders", &[]);
    let new = outcome(&[&set("schema.name=a.N schema.alias=true")], &old);
    assert_eq!(new.schema(Part::Value).unwrap().incompatibilities(&Schema::parse(&old).unwrap()), []);
}

#[test]
fn renamed_types_take_their_references_along() {
    let envelope = |namespace: &str| {
        json!({"type": "record", "name": "Envelope", "namespace": namespace, "connect.name": format!("{namespace}.Envelope"), "fields": [
            {"name": "before", "type": ["null", parse(&record("Value", &[("id", r#""int""#)]))], "default": null},
            {"name": "after", "type": ["null", "Value"], "default": null},
            {"name": "source", "type": {"type": "record", "name": "Source", "namespace": "io.debezium.connector.mysql",
                                        "fields": [{"name": "db", "type": "string"}]}},
        ]})
    };
    let steps = [r"RenameTypes$Value regex=dev1\.shop\.(.*) replacement=com.shop.$1"];
    let old = envelope("dev1.shop.orders").to_string();
    assert_eq!(rewritten(&steps, &old), envelope("com.shop.orders"));
    assert_body(&steps, &old, "00 02 02 02 73", "00 02 02 02 73");
    assert_eq!(refusal(&["RenameTypes$Value regex=.* replacement=a.One"], &old).code(), "conflicting-definitions");
}

#[test]
fn sanitized_names_that_collide_suggest_the_other_mode() {
    let ledger = record("ledger", &[("AMT$1", r#""int""#), ("AMT#1", r#""int""#)]);
    let finding = refusal(&["SanitizeNames$Value"], &ledger);
    assert!(
        finding.message().contains("`AMT$1` and `AMT#1`") && finding.remedy() == "set transforms.t0.mode=avro_unicode",
        "{finding}"
    );
    let steps = ["SanitizeNames$Value mode=avro_unicode"];
    assert_eq!(
        rewritten(&steps, &ledger),
        parse(&record("ledger", &[("AMT_u00241", r#""int""#), ("AMT_u00231", r#""int""#)]))
    );
    assert_body(&steps, &ledger, "02 04", "02 04");
}

#[test]
fn defaults_follow_sanitized_fields_and_symbols() {
    let schema = |[namespace, field, symbol]: [&str; 3]| {
        json!({"type": "record", "name": "R", "namespace": namespace, "fields": [{"name": "a", "default": {field: [symbol]}, "type": {
            "type": "record", "name": "A", "fields": [{"name": field, "type": {"type": "array", "items":
                {"type": "enum", "name": "E", "symbols": [symbol], "default": symbol}}}]}}]})
    };
    assert_eq!(
        rewritten(&["SanitizeNames$Value"], &schema(["eu-west.1", "größe", "2 b"]).to_string()),
        schema(["eu_west._1", "gr__e", "_2_b"])
    );
}

#[test]
fn repair_drops_wrong_defaults_and_widens_impossible_decimals() {
    let decimal = |precision: i32| {
        format!(
            r#"["null",{{"type":"bytes","logicalType":"decimal","precision":{precision},"scale":127,"connect.parameters":{{"connect.decimal.precision":"{precision}"}}}}]"#
        )
    };
    let inner = |default: &str| record("A", &[("n", &format!(r#""int"{default}"#))]);
    let broken = record(
        "R",
        &[
            ("d", &decimal(0)),
            ("a", &format!(r#"{},"default":{{}}"#, inner(r#","default":"x""#))),
            ("ok", r#""int","default":1"#),
        ],
    );
    let mended = record("R", &[("d", &decimal(1000)), ("a", &inner("")), ("ok", r#""int","default":1"#)]);
    assert_eq!(rewritten(&["RepairSchema$Value"], &broken), parse(&mended));
    assert_body(&["RepairSchema$Value"], &broken, "02 04 3039 02 04", "02 04 3039 02 04");
    assert!(!outcome(&["RepairSchema$Value"], &mended).schema_changed(Part::Value));
}

#[test]
fn a_made_key_outlasts_edits_to_docs_and_a_tombstone_is_warned_of() {
    let steps = ["ValueToKey fields=id"];
    let [plain, edited] = [r#""int""#, r#""int","doc":"new","default":1,"aliases":["x"]"#]
        .map(|ty| outcome(&steps, &record("R", &[("id", ty)])).schema(Part::Key).unwrap().to_string());
    assert_eq!(plain, edited);
    let tombstone = plan(&steps, r#""int""#).outcomes(&[Part::Key]).unwrap().remove(0);
    assert_eq!(tombstone.warnings()[0].code(), "tombstone-keeps-key");
}

#[test]
fn no_number_of_routes_makes_a_record_bad() {
    let router = "TimestampRouter timestamp.format=yyyyMMdd";
    let mut plan = chain(&[router]).plan("t", Input::Bytes, Input::Bytes);
    let mut topics_by_index = std::collections::HashMap::new();
    let mut topic_of = |day: i64| {
        let record = Record::new(None, Some(b"x")).with_timestamp(Some(day * 86_400_000));
        let outcome = plan.apply(record).unwrap().unwrap().outcome();
        let first_topic = topics_by_index.entry(outcome.index()).or_insert_with(|| outcome.topic().to_owned());
        assert_eq!(first_topic, outcome.topic(), "an index stands for one topic");
        outcome.topic().to_owned()
    };
    let topics: std::collections::HashSet<_> = (0..25_000).map(&mut topic_of).collect();
    assert_eq!(topics.len(), 25_000);
    assert_eq!(topic_of(0), "t-19700101");
    assert_eq!(topic_of(10_000), "t-19970519");
}

#[test]
fn a_default_that_is_the_text_null_is_repaired_to_null() {
    let repaired = |ty: &str| {
        let schema =
            format!(r#"{{"type":"record","name":"R","fields":[{{"name":"f","type":{ty},"default":"null"}}]}}"#);
        rewritten(&["RepairSchema$Value"], &schema)["fields"][0].get("default").cloned()
    };
    assert_eq!(repaired(&optional(INT)), Some(Value::Null));
    assert_eq!(repaired(INT), None);
    assert_eq!(repaired(TEXT), Some("null".into()));
}

#[test]
fn a_clash_names_both_old_types() {
    let schema = record("R", &[("a", &record("x.Item", &[("n", INT)])), ("b", &record("y.Item", &[("n", TEXT)]))]);
    let said = refusal(&["RenameTypes$Value regex=[xy][.](.*) replacement=z.$1"], &schema).to_string();
    ["z.Item", "x.Item", "y.Item"].iter().for_each(|name| assert_has(&said, name));
}
