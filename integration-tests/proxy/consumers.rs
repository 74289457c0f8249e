//! `--for consumers`.

use super::*;
use crate::support::{ask_java, serve};

const LOOKUP: &str = "/subjects/shop-orders-value?normalize=false&deleted=true";

#[test]
fn every_way_to_ask_for_a_schema_gives_the_rewritten_one_and_the_registry_does_not_change() {
    let registry = Direct::start();
    let stored = registry.register("shop-orders-value", &orders(&[]));
    let proxy = registry.proxy("consumers", SHOP);
    registry.0.take_requests();
    for path in [
        "/schemas/ids/1?fetchMaxId=false&subject=shop-orders-value",
        "/schemas/ids/1",
        "/schemas/ids/1?subject=",
        "/schemas/ids/1?subject=:.:",
        &format!("/schemas/guids/{}", stored["guid"].as_str().unwrap()),
        "/subjects/shop-orders-value/versions/1",
        "/subjects/shop-orders-value/versions/latest",
    ] {
        let [mut shown, real] = [proxy.get(path), registry.get(path)].map(Reply::ok);
        assert_eq!((name(&shown), name(&real)), ("com.shop.orders".into(), "orders".into()), "{path}");
        shown["schema"] = real["schema"].clone();
        assert_eq!(shown, real, "{path}");
    }
    assert!(registry.0.take_requests().iter().all(|request| request.starts_with("GET")));
    proxy.get("/schemas/ids/9").expect_error(40403, &[]);
}

#[test]
fn a_lookup_finds_the_version_that_the_schema_was_made_from_on_any_instance() {
    let registry = Direct::start();
    for added in [&[][..], &["note"], &["note", "gift"]] {
        registry.register("shop-orders-value", &orders(added));
    }
    registry.call("DELETE", "/subjects/shop-orders-value/versions/1", &Value::Null).ok();
    let proxy = registry.proxy("consumers", SHOP);
    for number in 1..=3 {
        let shown = proxy.get(&format!("/schemas/ids/{number}")).ok();
        // As a client prints it: with its own order of attributes, and its own white space.
        let mut schema: Value = shown["schema"].as_str().unwrap().parse().unwrap();
        schema.sort_all_objects();
        let posted = json!({ "schema": format!("{schema:#}") });
        for instance in [&proxy, &registry.proxy("consumers", SHOP)] {
            let found = instance.post(LOOKUP, &posted).ok();
            assert_eq!(
                [&found["version"], &found["id"], &found["schema"]],
                [&json!(number), &json!(number), &posted["schema"]]
            );
            assert_eq!(
                instance.post("/subjects/shop-orders-value", &posted).status,
                if number == 1 { 404 } else { 200 }
            );
        }
    }

    let latest = proxy.get("/schemas/ids/3").ok();
    let other = json!({ "schema": latest["schema"].as_str().unwrap().replace(r#","default":null"#, "") });
    proxy.post(LOOKUP, &other).expect_error(40403, &[]);
    assert_eq!(proxy.post(LOOKUP, &orders(&["note"])).ok()["version"], 2);

    let again = json!({ "schema": latest["schema"] });
    assert_eq!(proxy.post("/subjects/shop-orders-value/versions", &again).ok()["id"], 3);
    assert_eq!(registry.get("/subjects/shop-orders-value/versions").ok(), json!([2, 3]));
}

#[test]
fn a_version_that_merely_equals_the_shown_schema_is_not_taken_for_it() {
    let registry = Direct::start();
    let prefixed =
        "transforms=r\ntransforms.r.type=RenameTypes$Value\ntransforms.r.regex=(.*)\ntransforms.r.replacement=x.$1";
    let start = || Proxy::with_job("consumers", &registry.0.url(), "--topics shop-orders", prefixed);
    registry.register("shop-orders-value", &orders(&[]));
    let shown = json!({ "schema": start().get("/schemas/ids/1").ok()["schema"] });
    assert_eq!(registry.register("shop-orders-value", &shown)["version"], 2);
    assert_eq!(start().post(LOOKUP, &shown).ok()["version"], 1);
}

#[test]
fn an_id_without_a_subject_is_refused_where_its_subjects_differ() {
    let registry = Direct::start();
    let guid = registry.register("shop-a-value", &orders(&[]))["guid"].as_str().unwrap().to_owned();
    registry.register("shop-b-value", &orders(&[]));
    let proxy = registry.proxy("consumers", SHOP);
    let by_topic = registry.proxy("consumers", "--topics-regex shop-.* --namespace com.${topic}");
    for path in ["/schemas/ids/1", &format!("/schemas/guids/{guid}")] {
        assert_eq!(name(&proxy.get(path).ok()), "com.shop.orders");
        by_topic.get(path).expect_error(42201, &["shop-a-value", "shop-b-value", "ambiguous-id"]);
    }
    assert_eq!(name(&by_topic.get("/schemas/ids/1?subject=shop-b-value").ok()), "com.shop_b.orders");

    // The answer follows the registry at once, and a deleted subject may still have records.
    registry.register("stock-value", &orders(&[]));
    registry.call("DELETE", "/subjects/stock-value", &Value::Null).ok();
    proxy.get("/schemas/ids/1").expect_error(42201, &["stock-value"]);
    assert_eq!(name(&proxy.get("/schemas/ids/1?subject=stock-value").ok()), "orders");

    registry.0.fail_matching("/versions", 404);
    proxy.get("/schemas/ids/1").expect_error(42201, &["does not say which subjects"]);
    registry.0.fail_matching("/versions", 403);
    proxy.get("/schemas/ids/1").expect_error(403, &[]);
}

#[test]
fn a_chain_that_changes_records_gives_an_error_in_place_of_the_schema() {
    let registry = Direct::start();
    registry.register("shop-orders-value", &orders(&[]));
    let proxy = registry.proxy("consumers", "--topics shop-orders --flatten");
    for path in ["/schemas/ids/1", "/schemas/ids/1?subject=shop-orders-value", "/subjects/shop-orders-value/versions/1"]
    {
        proxy.get(path).expect_error(42201, &["`flatten`", "reschema run"]);
    }
}

#[test]
fn contexts_and_references_work() {
    let registry = Direct::start();
    registry.register("stock-value", &json!({ "schema": "\"int\"" }));
    registry.register(":.stage:address", &address());
    let stored = registry.register(":.stage:shop-customers-value", &referring_to("address"));
    let proxy = registry.proxy("consumers", SHOP);
    for path in [
        "/schemas/ids/2?subject=:.stage:shop-customers-value",
        "/schemas/ids/2?subject=shop-customers-value",
        "/schemas/ids/2?subject=:.stage:",
        "/contexts/.stage/schemas/ids/2",
        "/contexts/.stage/subjects/shop-customers-value/versions/1",
        &format!("/schemas/guids/{}", stored["guid"].as_str().unwrap()),
    ] {
        let shown = proxy.get(path).ok();
        assert_eq!((name(&shown), &shown["references"]), ("com.shop.customers".into(), &Value::Null), "{path}");
        for lookup in ["/subjects/:.stage:shop-customers-value", "/contexts/.stage/subjects/shop-customers-value"] {
            let found = registry.proxy("consumers", SHOP).post(lookup, &json!({ "schema": shown["schema"] })).ok();
            assert_eq!(found["id"], 2);
        }
    }
    assert_eq!(proxy.get("/schemas/ids/1"), registry.get("/schemas/ids/1"));
}

#[test]
fn a_schema_outside_the_job_stays_readable_if_it_refers_to_one_inside() {
    let registry = Direct::start();
    registry.register("address", &address());
    registry.register("shop-address-value", &address());
    registry.register("plain-value", &referring_to("address"));
    registry.register("crm-value", &referring_to("shop-address-value"));
    let proxy = registry.proxy("consumers", SHOP);
    assert_eq!(proxy.get("/schemas/ids/2"), registry.get("/schemas/ids/2"));

    let shown = proxy.get("/schemas/ids/3").ok();
    assert_eq!(name(&shown), "customers");
    assert!(!shown["schema"].as_str().unwrap().contains("com.shop"));
    assert_eq!(proxy.post("/subjects/crm-value", &json!({ "schema": shown["schema"] })).ok()["id"], 3);

    registry.0.fail_matching("/subjects/address", 403);
    assert_eq!(proxy.get("/schemas/ids/2").ok(), registry.get("/schemas/ids/2").ok());
}

#[test]
fn a_consumer_may_name_the_subject_after_the_record_that_it_was_shown() {
    for (flags, real, derived) in [
        ("RecordNameStrategy --set subjects.regex=orders", "orders", "com.shop.orders"),
        ("TopicRecordNameStrategy", "shop-a-orders", "shop-a-com.shop.orders"),
    ] {
        let registry = Direct::start();
        registry.register(real, &orders(&[]));
        let start = || registry.proxy("consumers", &format!("{SHOP} --set value.subject.name.strategy={flags}"));
        let shown = start().get(&format!("/schemas/ids/1?subject={derived}")).ok();
        assert_eq!(name(&shown), "com.shop.orders");
        // A deserializer works without being told the strategy, and then sends the topic's subject.
        assert_eq!(start().get("/schemas/ids/1?subject=shop-a-value").ok(), shown);
        let found = start().post(&format!("/subjects/{derived}"), &json!({ "schema": shown["schema"] })).ok();
        assert_eq!([&found["subject"], &found["version"]], [&json!(derived), &json!(1)]);
    }
}

#[test]
fn a_schema_is_found_in_the_form_that_java_prints_it() {
    let registry = Direct::start();
    let proxy = registry.proxy("consumers", &format!("{SHOP} --set transforms.namespace.schema.alias=true"));
    let fields = [
        json!({ "name": "f", "type": "int", "order": "ascending" }),
        json!({ "name": "f", "type": "int", "order": "descending", "doc": null, "aliases": [] }),
        json!({ "name": "f", "type": { "type": "int" }, "doc": "", "aliases": ["b", "a", "b"] }),
        json!({ "name": "f", "type": { "type": "string", "doc": "lost", "avro.java.string": "String" } }),
        json!({ "name": "f", "type": { "type": "array", "name": "lost", "items": { "type": "long", "doc": "lost" } } }),
        json!({ "name": "f", "type": ["null", { "type": "map", "values": "K", "doc": "lost" }] }),
        json!({ "name": "f", "type": { "type": "enum", "name": "E", "symbols": ["A"], "default": "A", "size": 1 } }),
        json!({ "name": "f", "type": { "type": "fixed", "name": "x.F", "size": 2, "aliases": ["y.F", "G"], "doc": "kept" } }),
        json!({ "name": "f", "type": "double", "default": 1e10, "custom": { "doc": null, "order": "ascending" } }),
    ];
    let mut questions = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let schema = json!({ "type": "record", "name": "K", "fields": [field] });
        registry.register(&format!("shop-{index}-value"), &json!({ "schema": schema.to_string() }));
        let shown = proxy.get(&format!("/subjects/shop-{index}-value/versions/1")).ok();
        questions.push(json!({ "ask": "print", "schema": shown["schema"] }));
    }
    for (index, printed) in ask_java(questions).into_iter().enumerate() {
        for path in [format!("/subjects/shop-{index}-value"), format!("/subjects/shop-{index}-value/versions")] {
            assert_eq!(proxy.post(&path, &json!({ "schema": printed })).body["version"], 1, "{printed}");
        }
    }
}

#[test]
fn a_schema_that_is_stored_as_it_is_shown_keeps_its_own_id() {
    let registry = Direct::start();
    registry.register("shop-orders-value", &orders(&[]));
    let proxy = registry.proxy("consumers", SHOP);
    let shown = json!({ "schema": proxy.get("/schemas/ids/1").ok()["schema"] });
    assert_eq!(registry.register("shop-orders-value", &shown)["id"], 2);
    for path in [LOOKUP, "/subjects/shop-orders-value/versions"] {
        assert_eq!(proxy.post(path, &shown).ok()["id"], 2, "{path}");
    }
}

#[test]
fn an_id_of_no_subject_is_not_guessed_at() {
    let port = serve(None, |request| {
        ("200 OK".into(), if request.contains("/versions") { json!([]) } else { orders(&[]) }.to_string())
    });
    let proxy = Proxy::start("consumers", &format!("http://127.0.0.1:{port}"), SHOP);
    proxy.get("/schemas/ids/1").expect_error(42201, &["does not say which subjects"]);
}

#[test]
fn a_subject_under_another_strategy_is_warned_of_once() {
    let registry = Direct::start();
    registry.register("shop-a-orders", &orders(&[]));
    let flags = format!("--for consumers --registry {} {SHOP}", registry.0.url());
    crate::support::reschema(&format!("plan {flags}")).expect(0, &["other-strategy", "shop-a-orders"]);
    for audience in ["producers", "consumers"] {
        let proxy = registry.proxy(audience, SHOP);
        for _ in 0..2 {
            assert_eq!(name(&proxy.get("/schemas/ids/1").ok()), "orders");
            proxy.post("/subjects/shop-a-orders", &orders(&[])).ok();
        }
        assert_eq!(proxy.stop().expect(0, &[]).err.matches("TopicRecordNameStrategy").count(), 1);
    }
}
