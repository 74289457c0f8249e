//! `--for producers`.

use super::*;

const VERSIONS: &str = "/subjects/shop-orders-value/versions";

#[test]
fn the_registry_gets_the_rewritten_schema_and_the_caller_its_own_with_the_real_ids() {
    let registry = Direct::start();
    let old = registry.register("shop-orders-value", &orders(&[]));
    let proxy = registry.proxy("producers", SHOP);
    proxy.post("/subjects/shop-orders-value", &orders(&[])).expect_error(40403, &[]);

    let reply = proxy.post(&format!("{VERSIONS}?normalize=false"), &orders(&[])).ok();
    let stored = registry.get(&format!("{VERSIONS}/latest")).ok();
    assert_eq!(name(&stored), "com.shop.orders");
    assert!(stored["schema"].as_str().unwrap().contains(r#""connect.name":"com.shop.orders""#));
    assert_eq!(
        [&reply["id"], &reply["guid"], &reply["schema"]],
        [&stored["id"], &stored["guid"], &orders(&[])["schema"]]
    );
    assert_ne!(reply["id"], old["id"]);

    assert_eq!(proxy.post(VERSIONS, &orders(&[])).ok(), reply);
    assert_eq!(registry.proxy("producers", SHOP).post("/subjects/shop-orders-value", &orders(&[])).ok(), reply);
    assert_eq!(registry.get(VERSIONS).ok(), json!([1, 2]));
    assert_eq!(proxy.get(&format!("{VERSIONS}/latest")).ok(), stored);
}

#[test]
fn compatibility_is_tested_with_the_rewritten_schema() {
    let registry = Direct::start();
    let proxy = registry.proxy("producers", &format!("{SHOP} --set transforms.namespace.schema.name=Order"));
    proxy.post(VERSIONS, &orders(&[])).ok();
    for path in [VERSIONS.to_owned(), format!("{VERSIONS}/latest")] {
        let path = format!("/compatibility{path}?verbose=true");
        assert_eq!(registry.call("POST", &path, &orders(&["note"])).ok()["is_compatible"], false);
        assert_eq!(proxy.post(&path, &orders(&["note"])).ok()["is_compatible"], true);
    }
    proxy.post(VERSIONS, &json!({ "schema": record("orders", &[("new", r#""int""#)]) })).expect_error(40901, &[]);
}

#[test]
fn a_chain_that_changes_records_is_refused_by_its_step_and_nothing_is_registered() {
    let registry = Direct::start();
    let proxy = registry.proxy("producers", &format!("--flatten {SHOP}"));
    for path in [VERSIONS, "/subjects/shop-orders-value", &format!("/compatibility{VERSIONS}")] {
        proxy
            .post(path, &orders(&[]))
            .expect_error(42201, &["shop-orders-value", "`flatten` rewrites the bytes of values", "reschema run"]);
    }
    assert_eq!(registry.get("/subjects").ok(), json!([]));

    // The same chain changes no byte of a table that is flat already.
    proxy.post(VERSIONS, &address()).ok();
    proxy.stop().expect(0, &["refused POST /subjects/shop-orders-value/versions", "changes-records"]);
}

#[test]
fn what_cannot_be_read_is_never_passed_on() {
    let registry = Direct::start();
    let proxy = registry.proxy("producers", SHOP);
    proxy.post(VERSIONS, &json!({ "schema": "{" })).expect_error(42201, &["cannot be read"]);
    proxy.post(VERSIONS, &json!({ "schema": { "type": "int" } })).expect_error(400, &["must be a string"]);
    proxy.post(VERSIONS, &json!({ "schema": "\"int\"", "references": 1 })).expect_error(400, &["`references`"]);
    proxy.post(VERSIONS, &referring_to("absent")).expect_error(42201, &["version 1 of absent"]);
    proxy.post(VERSIONS, &json!([])).expect_error(400, &["not a JSON object"]);
    let mut tagged = orders(&[]);
    tagged["propagateSchemaTags"] = true.into();
    proxy.post(VERSIONS, &tagged).expect_error(42201, &["propagateSchemaTags"]);
    assert!(registry.0.take_requests().iter().all(|request| request.starts_with("GET")));
}

#[test]
fn other_subjects_keys_and_other_formats_pass_unchanged() {
    let registry = Direct::start();
    let proxy = registry.proxy("producers", SHOP);
    let protobuf = json!({ "schemaType": "PROTOBUF", "schema": "syntax = \"proto3\"; message A {}" });
    let json_schema = json!({ "schemaType": "JSON", "schema": r#"{"type":"object"}"# });
    for (subject, body) in [
        ("stock-value", &orders(&[])),
        ("shop-orders", &orders(&[])),
        ("shop-orders-key", &orders(&[])),
        ("shop-a-value", &protobuf),
        ("shop-b-value", &json_schema),
    ] {
        let reply = proxy.post(&format!("/subjects/{subject}/versions"), body).ok();
        assert_eq!(registry.get(&format!("/subjects/{subject}/versions/1")).ok(), reply);
        assert_eq!(reply["schema"], body["schema"]);
    }
}

#[test]
fn contexts_and_references_work() {
    let registry = Direct::start();
    registry.register("address", &json!({ "schema": record("address", &[("wrong", r#""int""#)]) }));
    registry.register(":.stage:address", &address());
    let proxy = registry.proxy("producers", SHOP);
    let in_context = Proxy::start("producers", &format!("{}/contexts/.stage", registry.0.url()), SHOP);
    for (proxy, path, subject) in [
        (&proxy, "/subjects/:.stage:shop-a-value/versions", ":.stage:shop-a-value"),
        (&proxy, "/contexts/.stage/subjects/shop-b-value/versions", ":.stage:shop-b-value"),
        (&in_context, "/subjects/shop-c-value/versions", ":.stage:shop-c-value"),
    ] {
        let reply = proxy.post(path, &referring_to("address")).ok();
        assert_eq!(reply["references"], referring_to("address")["references"]);
        let stored = registry.get(&format!("/subjects/{subject}/versions/1")).ok();
        assert_eq!((name(&stored), &stored["references"]), ("com.shop.customers".into(), &Value::Null));
        assert!(stored["schema"].as_str().unwrap().contains("city"));
    }

    proxy.post("/subjects/shop-address-value/versions", &address()).ok();
    proxy.post(VERSIONS, &referring_to("shop-address-value")).expect_error(42201, &["leave shop-address-value out"]);
}

#[test]
fn a_subject_that_is_named_after_its_record_gets_the_new_name() {
    let registry = Direct::start();
    for (flags, own, real) in [
        ("RecordNameStrategy --set subjects.regex=.*", "orders", "com.shop.orders"),
        ("TopicRecordNameStrategy", "shop-a-orders", "shop-a-com.shop.orders"),
    ] {
        let proxy = registry.proxy("producers", &format!("{SHOP} --set value.subject.name.strategy={flags}"));
        assert_eq!(proxy.post(&format!("/subjects/{own}/versions"), &orders(&[])).ok()["subject"], own);
        assert_eq!(proxy.post(&format!("/subjects/{own}"), &orders(&[])).ok()["version"], 1);
        assert_eq!(name(&registry.get(&format!("/subjects/{real}/versions/1")).ok()), "com.shop.orders");
        registry.get(&format!("/subjects/{own}/versions")).expect_error(40401, &[]);
    }
}

#[test]
fn encrypted_fields_that_are_found_by_the_old_name_are_refused() {
    let registry = Direct::start();
    registry.0.keep_rule_sets();
    let mut body = orders(&["card"]);
    body["ruleSet"] = json!({ "domainRules": [{ "name": "e", "type": "ENCRYPT", "tags": ["PII"] }] });
    let proxy = registry.proxy("producers", SHOP);
    assert_eq!(proxy.post(VERSIONS, &body).ok()["ruleSet"], body["ruleSet"]);

    body["metadata"] = json!({ "tags": { "orders.card": ["PII"] } });
    proxy.post(VERSIONS, &body).expect_error(42201, &["encryption-breaks"]);
    registry.proxy("producers", &format!("{SHOP} --set findings.allow=encryption-breaks")).post(VERSIONS, &body).ok();
    // The next version inherits the tags and the rule.
    proxy.post(VERSIONS, &orders(&["card", "note"])).expect_error(42201, &["encryption-breaks"]);
}
