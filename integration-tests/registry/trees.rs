//! Registering a tree of schema files.

use reschema_schema_model::{Level, Schema};
use reschema_testkit::{path, record};
use reschema_wire::{Registry, SchemaText};
use serde_json::{Value, json};

use crate::support::{Folder, Pair, Stage, ask_java, assert_shape, call, one};

/// The texts that a client parses for the subject's latest version, each after those that it refers to.
fn texts(registry: &Registry, subject: &str, version: i32, into: &mut Vec<String>) {
    let schema = registry.version(subject, version).unwrap().unwrap().schema;
    schema.references.iter().for_each(|reference| texts(registry, &reference.subject, reference.version, into));
    if !into.contains(&schema.text) {
        into.push(schema.text);
    }
}

fn references(registry: &Registry, subject: &str) -> Vec<String> {
    let references = registry.version(subject, -1).unwrap().unwrap().schema.references;
    references
        .iter()
        .map(|reference| format!("{} {} {}", reference.name, reference.subject, reference.version))
        .collect()
}

fn write_shop(folder: &Folder, prefix: &str, money_fields: &str) {
    folder.write(
        "s/common/money.avdl",
        format!("namespace {prefix}; record Money {{ Currency currency; {money_fields} }} enum Currency {{ EUR }}"),
    );
    folder.write(
        "s/orders/Order.avsc",
        record(&format!("{prefix}.Order"), &[("total", r#""Money""#), ("paid_in", r#""Currency""#)]),
    );
    folder.write(
        "s/refunds/refund.avdl",
        format!("namespace {prefix}; record Refund {{ Order order; Why why; }} enum Why {{ LATE }}"),
    );
    folder.write(
        "map",
        format!("{prefix}.Order={prefix}-orders-value,{prefix}-copy-value\n{prefix}.Refund={prefix}-refunds-value"),
    );
}

/// Pushes the shop, pushes it again, and changes a shared type.
fn push_shop(folder: &Folder, registry: &Registry, prefix: &str) {
    let push = |flags: &str| {
        folder.run(&format!("registry push s --subjects map --strict --registry {} {flags}", registry.url()))
    };
    let subject = |name: &str| format!("{prefix}{name}");
    write_shop(folder, prefix, "");
    push("").expect(0, &["--apply would register 5 versions"]);
    assert_eq!(registry.versions(&subject(".Money")).unwrap(), [0; 0]);
    push("--apply").expect(0, &["Registered 5 versions"]);
    push("--apply").expect(0, &["Registered 0 versions"]);

    write_shop(folder, prefix, "long cents = 0;");
    push("--apply").expect(0, &["Registered 4 versions"]);
    push("--apply").expect(0, &["Registered 0 versions"]);
    let expected = ["X.Money X.Money 2", "X.Currency X.Currency 1"].map(|line| line.replace('X', prefix));
    assert_eq!(references(registry, &subject("-orders-value")), expected);
    assert_eq!(references(registry, &subject("-refunds-value")), ["X.Order X-orders-value 2".replace('X', prefix)]);
    assert_eq!(registry.versions(&subject(".Money")).unwrap(), [1, 2]);

    let mut parts = Vec::new();
    texts(registry, &subject("-refunds-value"), -1, &mut parts);
    let java = ask_java([json!({ "ask": "references", "texts": parts })]).remove(0);
    let ours = folder.run("schema s/refunds/refund.avdl --ref s").expect(0, &["cents"]).out;
    assert_eq!(Schema::parse(java.as_str().unwrap()).unwrap(), Schema::parse(&ours).unwrap());
}

#[test]
fn shared_types_go_first_and_as_references_and_a_second_push_changes_nothing() {
    let pair = Pair::new([&[], &[]]);
    push_shop(&pair.folder, &pair.target, "shop");
    assert_eq!(pair.target.level("shop-orders-value").unwrap(), None);
    pair.writes();
    assert_shape("push-tree", &pair.push("s --subjects map --apply --format json").expect(0, &[]).json());
    assert_eq!(pair.writes(), [""; 0]);
}

#[test]
fn a_real_registry_takes_the_same_tree() {
    let stage = Stage::with_apicurio_3();
    push_shop(&stage.folder, &stage.registry, "pushed3");
}

#[test]
fn a_registry_that_cannot_tell_references_apart_gets_the_types_inlined() {
    let stage = Stage::new();
    let command = format!("registry push s --subjects map --apply --registry {}", stage.registry.url());
    for money_fields in ["", "long cents = 0;"] {
        write_shop(&stage.folder, "pushed2", money_fields);
        stage.folder.run(&command).expect(0, &["shared types are inlined", "Registered 3 versions"]);
    }
    stage.folder.run(&command).expect(0, &["Registered 0 versions"]);
    assert!(stage.history("pushed2-refunds-value")[1].contains("cents"));
}

#[test]
fn nothing_is_written_if_any_subject_would_be_refused_or_misread() {
    let decimal = |scale| {
        record("Z", &[("n", &format!(r#"{{"type":"bytes","logicalType":"decimal","precision":9,"scale":{scale}}}"#))])
    };
    let pair = Pair::new([&[], &[("z", 1, &decimal(2))]]);
    pair.folder.write("s/a.avsc", one("A", "int")).write("waivers", "type-mismatch * *\ndecimal-scale-changed * *");
    for (schema, flags, words) in [
        (one("Z", "int"), "", "type-mismatch"),
        (one("Z", "int"), "--waivers waivers", "the registry would refuse 1 subject; a waiver cannot change that"),
        ("{".to_owned(), "", "unreadable-schema"),
        (decimal(4), "", "decimal-scale-changed"),
    ] {
        pair.folder.write("s/z.avsc", schema);
        pair.push(&format!("s --apply {flags}")).expect(1, &[words, "Nothing was written"]);
    }
    call(&pair.target, "PUT", "/mode/z", json!({ "mode": "READONLY" }));
    pair.writes();
    pair.push("s --apply --waivers waivers").expect(1, &["READONLY", "Nothing was written"]);
    pair.folder.write("s/z.avsc", decimal(2)).write("s/deep/a.avsc", one("Other", "int"));
    pair.push("s --apply").expect(1, &["nothing was written", "has the subject a too"]);
    pair.push("s --apply --preserve-ids").expect(2, &["no ids to preserve"]);
    assert_eq!((pair.writes(), pair.target.subjects().unwrap()), (vec![], vec!["z".into()]));
}

#[test]
fn what_another_tool_has_registered_is_not_registered_again() {
    let currency = r#"{"type":"enum","name":"shop.Currency","symbols":["EUR"]}"#;
    let pair = Pair::new([&[], &[("shop.Money", 1, &record("shop.Money", &[("currency", currency)]))]]);
    write_shop(&pair.folder, "shop", "");
    pair.push("s --subjects map --apply").expect(0, &["Registered 4 versions"]);
    assert_eq!(pair.target.versions("shop.Money").unwrap(), [1]);
}

#[test]
fn types_that_use_each_other_are_inlined_and_java_can_read_every_subject() {
    let pair = Pair::new([&[], &[]]);
    pair.folder.shell(&format!("cp -r '{}' s", path("testdata/idl").display())).expect(0, &[]);
    let report = pair.push("s --subject-strategy record-name --apply --format json").expect(0, &[]).json();
    let subjects: Vec<_> =
        report["versions"].as_array().unwrap().iter().map(|version| version["subject"].as_str().unwrap()).collect();
    let question = |subject: &&str| {
        let mut parts = Vec::new();
        texts(&pair.target, subject, -1, &mut parts);
        json!({ "ask": "references", "texts": parts })
    };
    assert!(
        ask_java(subjects.iter().map(question)).iter().all(Value::is_string) && subjects.len() == 16,
        "{subjects:?}"
    );
    assert_eq!(references(&pair.target, "com.events.Folder"), [""; 0]);
    let statuses = pair
        .folder
        .run(&format!("check s --subject-strategy record-name --format json --against {}", pair.target.url()))
        .json();
    assert!(
        statuses["subjects"].as_array().unwrap().iter().all(|subject| subject["status"] == "unchanged"),
        "{statuses}"
    );
}

#[test]
fn types_of_ref_are_registered_too_unless_all_is_inlined_or_the_chain_changes_the_schema() {
    let pair = Pair::new([&[], &[]]);
    pair.folder
        .write("s/order.avsc", one("Order", "Money"))
        .write("lib/Money.avsc", one("Money", "int"))
        .write("lib/Unused.avsc", one("U", "int"));
    for (context, flags, subjects) in
        [("a", "", &["Money", "order"][..]), ("b", "--inline", &["order"]), ("c", "--flatten", &["Money", "order"])]
    {
        let url = format!("{}/contexts/{context}", pair.target.url());
        pair.folder
            .run(&format!("registry push s --ref lib --apply --set target.compatibility=FULL --registry {url} {flags}"))
            .expect(0, &[]);
        let registry = pair.target.in_context(context);
        assert_eq!(
            (registry.subjects().unwrap(), registry.level("order").unwrap()),
            (subjects.iter().map(|subject| subject.to_string()).collect(), Some(Level::Full))
        );
        assert_eq!(references(&registry, "order").len(), usize::from(flags.is_empty()));
    }

    // A type that only the registry has is inlined.
    pair.target.register("Money", &SchemaText::new(one("Money", "long"))).unwrap();
    pair.push("s --apply").expect(0, &["Registered 1 version"]);
    assert!(pair.target.version("order", 1).unwrap().unwrap().schema.text.contains("long"));
}

#[test]
fn a_new_version_inherits_its_subjects_rules_without_a_finding() {
    let pair = Pair::new([&[], &[]]);
    pair.servers[1].keep_rule_sets();
    let mut encrypted = SchemaText::new(one("A", "int"));
    encrypted.rule_set = Some(json!({ "domainRules": [{ "name": "pii", "type": "ENCRYPT" }] }).to_string());
    pair.target.register("a", &encrypted).unwrap();
    pair.folder.write("s/a.avsc", one("A", "long"));
    for id_and_action in [json!([2, "register"]), json!([2, "exists"])] {
        let report = pair.push("s --apply --format json").expect(0, &[]).json();
        let version = &report["versions"][0];
        assert_eq!((json!([version["id"], version["action"]]), &report["findings"]), (id_and_action, &json!([])));
    }
    assert_eq!(pair.target.version("a", 2).unwrap().unwrap().schema.rule_set, encrypted.rule_set);
}

#[test]
fn two_schemas_that_an_alias_leads_to_one_subject_stop_the_push() {
    let pair = Pair::new([&[], &[]]);
    call(&pair.target, "PUT", "/config/z", json!({ "alias": "a" }));
    pair.folder.write("s/a.avsc", one("A", "int")).write("s/z.avsc", one("Z", "long"));
    pair.writes();
    pair.push("s --apply").expect(1, &["subject-clash", "through an alias both are the subject a"]);
    assert_eq!(pair.writes(), [""; 0]);
}
