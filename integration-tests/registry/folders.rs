//! Pulling a registry, and restoring what was pulled.

use std::collections::BTreeSet;

use reschema_schema_model::Level;
use reschema_testkit::{path, record};
use reschema_wire::{Reference, Registry, SchemaText};
use serde_json::json;

use crate::support::{Apicurio, Folder, Pair, assert_shape, call, importing, one, protobuf};

fn referring(schema: &str, name: &str, subject: &str, version: i32) -> SchemaText {
    let mut text = SchemaText::new(schema);
    text.references.push(Reference { name: name.into(), subject: subject.into(), version });
    text
}

fn json_schema(text: &str) -> SchemaText {
    let mut schema = SchemaText::new(text);
    schema.schema_type = "JSON".into();
    schema
}

/// What `testdata/pulled` holds.
fn varied() -> Pair {
    let pair = Pair::new([&[("com.shop.Money", 100, &one("Money", "int"))], &[]]);
    let source = &pair.source;
    pair.servers.iter().for_each(|server| server.keep_rule_sets());
    call(source, "PUT", "/config", json!({ "compatibility": "FORWARD" }));
    source.set_level("com.shop.Money", Level::None).unwrap();
    source.register("com.shop.Money", &SchemaText::new(one("Money", "string"))).unwrap();
    source.register("orders-value", &SchemaText::new(record("Order", &[]))).unwrap();
    let order = record("Order", &[("total", r#""Money","doc":"é \"x\"","scale":1.50"#)]);
    let mut order = referring(&order, "Money", "com.shop.Money", 2);
    order.metadata = Some(json!({ "properties": { "major": "1" } }).to_string());
    order.rule_set =
        Some(json!({ "domainRules": [{ "name": "positive", "type": "CEL", "expr": "true" }] }).to_string());
    source.register("orders-value", &order).unwrap();
    source.soft_delete("orders-value", 1).unwrap();
    call(source, "PUT", "/config/orders-value", json!({ "compatibility": "FULL", "compatibilityGroup": "major" }));
    source.register("shop/id.proto", &protobuf("message Id { string id = 1; }")).unwrap();
    source.register("clicks-value", &importing("shop/id.proto", "message Click {\r\n  Id id = 1;\r\n}")).unwrap();
    source.register("pages-value", &json_schema(r#"{"type":"object","title":"Page"}"#)).unwrap();
    source.register("pages-key", &json_schema(r#"{ "type": "string" }"#)).unwrap();
    pair
}

fn files(folder: &Folder, root: &str) -> String {
    folder.shell(&format!("cd '{root}' && find . -type f | LC_ALL=C sort | xargs tail -n +1")).expect(0, &[]).out
}

#[test]
fn a_pull_writes_format_1_and_a_push_restores_it_with_or_without_its_ids() {
    let pair = varied();
    let report = pair.pull("saved --format json").expect(0, &[]).json();
    assert_eq!(json!([report["versions"], report["warnings"]]), json!([8, 0]));
    let stored = path("testdata/pulled").display().to_string();
    assert_eq!(files(&pair.folder, "saved"), files(&pair.folder, &stored));

    pair.push(&stored).expect(0, &["would become FORWARD", "--apply would register 8 versions under 6 subjects"]);
    assert_eq!(pair.writes(), [""; 0]);
    pair.push(&format!("{stored} --apply")).expect(0, &["is now FORWARD"]);
    assert_eq!(pair.differences(pair.source.url()), [""; 0]);
    assert!(pair.differences(&format!("{stored} --ids")).contains(&"orders-value id".to_owned()));
    pair.writes();
    assert_shape("push-folder", &pair.push("saved --apply --format json").expect(0, &[]).json());
    assert_eq!(pair.writes(), [""; 0]);

    let pair = varied();
    pair.push(&format!("{stored} --preserve-ids --apply")).expect(0, &[]);
    assert_eq!(pair.differences(&format!("{stored} --ids")), [""; 0]);
    pair.folder.run(&format!("registry pull again --registry {}", pair.target.url())).expect(0, &[]);
    assert_eq!(files(&pair.folder, "again"), files(&pair.folder, &stored));
}

#[test]
fn no_name_leaves_the_folder_or_meets_another() {
    let long = "x".repeat(300);
    let names = [
        "orders",
        "Orders",
        "ORDERS",
        "../../outside",
        "/etc/passwd",
        "..",
        ".",
        ".git",
        "a/b",
        "a_b",
        "a%2Fb",
        "con",
        "nul.txt",
        "dot.",
        "-rf",
        "é",
        "e\u{301}",
        "a b",
        "subject.json",
        &long,
        &format!("{long}y"),
    ];
    let pair = Pair::new([&[], &[]]);
    for (index, name) in names.iter().enumerate() {
        pair.source.register(name, &SchemaText::new(one(&format!("R{index}"), "int"))).unwrap();
    }
    pair.pull("deep/saved").expect(0, &[&format!("of {} subjects", names.len())]);
    assert_eq!((pair.folder.list(""), pair.folder.list("deep")), (vec!["deep".into()], vec!["saved".into()]));
    let folders: BTreeSet<_> = pair.folder.list("deep/saved/subjects").iter().map(|name| name.to_lowercase()).collect();
    assert_eq!(folders.len(), names.len());
    assert!(
        folders.iter().all(|name| name.len() < 120 && name.is_ascii() && !name.starts_with(['.', '-'])),
        "{folders:?}"
    );
    pair.push("deep/saved --apply").expect(0, &[]);
    assert_eq!(pair.target.subjects().unwrap(), pair.source.subjects().unwrap());
    assert_eq!(pair.differences(pair.source.url()), [""; 0]);
}

#[test]
fn a_second_pull_mirrors_the_registry_and_a_failed_one_changes_nothing() {
    let pair = Pair::new([&[("a", 1, &one("A", "int")), ("b", 2, &one("B", "int"))], &[]]);
    pair.folder.write("saved/README.md", "ours");
    pair.pull("saved").expect(0, &[]);
    let before = files(&pair.folder, "saved");
    pair.servers[0].fail_matching("/subjects/b/versions", 403);
    pair.pull("saved").expect(2, &["403"]);
    assert_eq!(files(&pair.folder, "saved"), before);

    pair.servers[0].fail_matching("", 0);
    call(&pair.source, "PUT", "/mode/a", json!({ "mode": "READONLY" }));
    let report = pair.pull("saved --set subjects.regex=a --format json").expect(0, &["the mode READONLY"]).json();
    assert_shape("pull", &report);
    assert_eq!((&report["removed"], pair.folder.list("saved/subjects")), (&json!(["b"]), vec!["a".into()]));
    assert_eq!(pair.folder.read("saved/README.md"), b"ours");

    pair.folder.write("saved/subjects/a/notes.txt", "ours");
    pair.pull("saved").expect(2, &["a/notes.txt: subject.json lists no such version"]);
    pair.folder.write("saved/subjects/.gitattributes", "ours");
    pair.pull("saved").expect(2, &[".gitattributes: `registry pull` would delete this file"]);
    pair.folder.write("tree/deep/A.avsc", "1");
    pair.pull("tree").expect(2, &["that `registry pull` did not write"]);
}

#[test]
fn a_folder_as_git_on_windows_saves_it_is_the_same_and_a_damaged_one_is_named() {
    let pair = Pair::new([&[], &[("a", 1, &one("A", "int"))]]);
    pair.target.register("p", &protobuf("message P {}")).unwrap();
    pair.folder.run(&format!("registry pull saved --registry {}", pair.target.url())).expect(0, &[]);
    pair.folder
        .shell(r"find saved -type f | xargs sed -i 's/$/\r/; 1s/^/\xef\xbb\xbf/'; touch saved/subjects/.DS_Store")
        .expect(0, &[]);
    pair.writes();
    pair.push("saved --apply").expect(0, &["Registered 0 versions"]);
    assert_eq!((pair.differences("saved --ids"), pair.writes()), (vec![], vec![]));

    for (script, words) in [
        (r#"sed -i 's/"format": 1/"format": 2, "new": 1/' reschema-registry.json"#, "the folder has format 2"),
        ("rm subjects/a/v1.avsc", "could not open copy/subjects/a/v1.avsc"),
        ("echo '<<<<<<< HEAD' >> subjects/a/v1.avsc", "v1.avsc: the file is not valid JSON"),
        ("cp subjects/a/v1.avsc subjects/a/v2.avsc", "v2.avsc: subject.json lists no such version"),
        ("cp -r subjects/a subjects/b", "another folder has the subject a"),
        (r#"sed -i 's/"id"/"idd"/' subjects/a/subject.json"#, "unknown field `idd`"),
        ("sed -i s/BACKWARD/BACK/ reschema-registry.json", "`BACK` is not a compatibility level"),
    ] {
        pair.folder.shell(&format!("rm -rf copy; cp -r saved copy; cd copy; {script}")).expect(0, &[]);
        pair.push("copy --apply").expect(2, &[words]);
    }
    pair.push("saved --inline").expect(2, &["apply only to a tree"]);
}

#[test]
fn a_context_is_pulled_with_a_login_and_with_what_it_refers_to_elsewhere() {
    let pair = Pair::new([&[("money", 1, &one("Money", "int")), ("other", 2, &one("Other", "int"))], &[]]);
    let stage = pair.source.in_context("stage");
    stage.register("money", &SchemaText::new(one("Decoy", "long"))).unwrap();
    stage.register("orders", &referring(&one("Order", "Money"), "Money", ":.:money", 1)).unwrap();
    call(&pair.source, "PUT", "/config/:.stage:", json!({ "compatibility": "FULL" }));
    pair.servers.iter().for_each(|server| server.require_authorization("Basic bWU6aHVudGVyMg=="));
    let run = |line: &str, url: &str, side: &str| {
        let login = format!("--set {side}.schema.registry.basic.auth.user.info=${{env:TEST_SECRET}}");
        pair.folder.run(&format!("registry {line} --registry {url} {login}"))
    };
    run("pull saved", &format!("{}/contexts/stage", pair.source.url()), "source")
        .expect(0, &["of 3 subjects", "other-contexts"]);
    assert!(!files(&pair.folder, "saved").contains("hunter2"));
    run("push saved --apply", &format!("{}/contexts/prod", pair.target.url()), "target").expect(0, &["is now FULL"]);
    let with_login = format!("{}/contexts/prod", pair.target.url().replace("//", "//me:hunter2@"));
    let finished =
        pair.folder.run(&format!("registry diff saved {with_login}")).expect(0, &["context .prod", "no difference"]);
    assert!(!format!("{finished:?}").contains("hunter2"));
    pair.push("saved").expect(2, &["401"]);
}

#[test]
fn a_target_that_is_in_use_keeps_its_default_and_one_error_stops_every_write() {
    let pair = Pair::new([&[("a", 1, &one("A", "int")), ("z", 2, &one("Z", "int"))], &[("z", 1, &one("Z", "string"))]]);
    call(&pair.source, "PUT", "/config", json!({ "compatibility": "FULL" }));
    pair.pull("saved").expect(0, &[]);
    pair.push("saved --apply").expect(1, &["incompatible-history", "the target keeps BACKWARD", "Nothing was written"]);
    assert_eq!(pair.writes(), [""; 0]);
    pair.push("saved --apply --set subjects.regex=a").expect(0, &[]);
    assert_eq!(
        (pair.target.global_level().unwrap(), pair.target.level("a").unwrap()),
        (Level::Backward, Some(Level::Full))
    );

    pair.folder.write("a.avsc", one("A", "long"));
    pair.folder.run("check a.avsc --against saved").expect(1, &["FULL (the registry's default)"]);
    pair.folder.run("check saved --against saved").expect(2, &["`registry diff`"]);
}

#[test]
fn a_real_registry_is_restored_from_a_folder_and_gives_the_same_folder_back() {
    let pair = Pair::new([&[], &[]]);
    let apicurio = Apicurio::version_3();
    for ty in ["int", "long"] {
        pair.source.register("Money", &SchemaText::new(one("Money", ty))).unwrap();
    }
    pair.source.register("orders-value", &referring(&one("Order", "Money"), "Money", "Money", 2)).unwrap();
    pair.source.register("clicks-value", &protobuf("\nmessage Click {\n  string id = 1;\n}")).unwrap();
    pair.source
        .register("pages-value", &json_schema(r#"{"$schema":"http://json-schema.org/draft-07/schema#"}"#))
        .unwrap();
    pair.source.set_level("orders-value", Level::Full).unwrap();
    pair.pull("saved").expect(0, &[]);
    let run = |line: &str| pair.folder.run(&format!("registry {line} {}", apicurio.url));
    run("push saved --preserve-ids --apply --registry").expect(2, &["no IMPORT mode"]);
    assert_eq!(Registry::builder(&apicurio.url).build().unwrap().subjects().unwrap(), [""; 0]);
    run("push saved --apply --registry").expect(0, &["Registered 5 versions"]);
    run("push saved --apply --registry").expect(0, &["Registered 0 versions"]);
    run("diff saved").expect(0, &["no difference"]);
    run("pull again --registry").expect(0, &["5 versions of 4 subjects"]);
    pair.folder.run("registry diff saved again").expect(0, &["no difference"]);
}
