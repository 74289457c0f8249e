//! Subjects that are not the names of files.

use reschema_sandbox::RegistryServer;
use reschema_testkit::record;
use reschema_wire::{Registry, SchemaText};
use serde_json::Value;

use super::{INT, LONG, commit, findings, notices};
use crate::support::Folder;

fn statuses(report: &Value) -> Vec<String> {
    let subjects = report["subjects"].as_array().unwrap().iter();
    subjects
        .map(|subject| format!("{} {}", subject["subject"].as_str().unwrap(), subject["status"].as_str().unwrap()))
        .collect()
}

fn registry_with(subjects: &[&str]) -> RegistryServer {
    let server = RegistryServer::start().unwrap();
    let registry = Registry::builder(&server.url()).build().unwrap();
    for subject in subjects {
        registry.register(subject, &SchemaText::new(record("com.shop.Order", &[("n", LONG)]))).unwrap();
    }
    server
}

#[test]
fn a_map_gives_a_record_its_subjects_and_what_it_misses_is_a_warning() {
    let server = registry_with(&["orders-value", ":.eu:orders-value"]);
    let folder = Folder::new();
    folder.write("s/shop.avdl", "namespace com.shop; record Order { int n; Line? line = null; c.Id? id = null; } record Line {} record Refund {}");
    folder.write("s/c/id.avsc", r#"{"type":"fixed","name":"c.Id","size":1}"#).write("s/key.avsc", LONG);
    folder.write("map", "\u{feff}# topics\r\ncom.shop.Order = orders-value, :.eu:orders-value \r\ncom.shop.Order:new-value\r\ncom.shop.Refnd=refunds-value\r\nkey=orders-key");
    let report =
        folder.run(&format!("check s --subjects map --format json --against {}", server.url())).expect(1, &[]).json();
    assert_eq!(
        statuses(&report),
        ["c.Id new", "orders-key new", "orders-value changed", ":.eu:orders-value changed", "new-value new"]
    );
    assert_eq!(findings(&report), ["orders-value type-mismatch n", ":.eu:orders-value type-mismatch n"]);
    assert_eq!(notices(&report), ["unused-subject refunds-value", "no-subject com.shop.Refund"]);
    assert!(report["notices"][0]["message"].as_str().unwrap().contains("Did you mean `com.shop.Refund`?"));

    for line in ["a.B", "a.B=\"x\"", "a.B=x # why"] {
        folder
            .write("map", format!("\n{line}"))
            .run("check s --subjects map --against s")
            .expect(2, &["map, line 2: write a.B=SUBJECT"]);
    }
}

#[test]
fn the_record_name_strategy_names_subjects_after_records_and_after_the_chain() {
    let server = registry_with(&["com.shop.Order"]);
    let folder = Folder::new();
    let command = format!("check s --subject-strategy record-name --format json --against {}", server.url());
    folder.write(
        "s/all.avsc",
        format!("[{},{}]", record("com.shop.Order", &[("n", INT)]), record("com.shop.Other", &[])),
    );
    assert_eq!(statuses(&folder.run(&command).expect(1, &[]).json()), ["com.shop.Order changed", "com.shop.Other new"]);
    folder.write("s/all.avsc", record("Order", &[("n", LONG)]));
    assert_eq!(statuses(&folder.run(&format!("{command} --namespace com.shop")).json()), ["com.shop.Order unchanged"]);
}

#[test]
fn against_git_a_mapped_record_is_followed_from_file_to_file() {
    let folder = Folder::new();
    commit(folder.write("s/one.avsc", record("A", &[("n", LONG)])).write("s/two.avsc", record("B", &[])), "");
    folder
        .write("s/one.avsc", record("B", &[]))
        .write("s/two.avsc", record("A", &[("n", INT)]))
        .write("map", "A=a-value");
    let report = folder.run("check s --subjects map --against git:HEAD --format json").json();
    assert_eq!(statuses(&report), ["B unchanged", "a-value changed"]);
    assert_eq!(findings(&report), ["a-value type-mismatch n"]);

    // No schema changes, and the subject gets another one.
    commit(&folder, "");
    let report = folder.write("map", "B=a-value").run("check s --subjects map --against git:HEAD --format json").json();
    assert_eq!(findings(&report), ["a-value name-mismatch"]);
}

#[test]
fn two_files_of_one_name_are_both_checked_against_its_subject() {
    let server = registry_with(&["Event"]);
    let folder = Folder::new();
    folder
        .write("s/a/Event.avsc", record("com.shop.Order", &[("n", LONG)]))
        .write("s/b/Event.avsc", record("b.Event", &[]));
    let report = folder.run(&format!("check s --format json --against {}", server.url())).expect(1, &[]).json();
    assert_eq!(
        (findings(&report), notices(&report)),
        (vec!["Event name-mismatch".into()], vec!["subject-clash Event".into()])
    );
}

#[test]
fn against_git_a_subject_that_leaves_the_map_is_gone_and_two_schemas_for_one_clash() {
    let folder = Folder::new();
    // The other file has the subject's name, and nothing to do with it.
    folder.write("s/v1/O.avsc", record("O", &[("n", LONG)])).write("s/orders.avsc", record("Legacy", &[]));
    commit(folder.write("map", "O=orders,retries"), "");
    folder.shell("cp -r s old").expect(0, &[]);
    for against in ["git:HEAD", "old"] {
        folder.run(&format!("check s --subjects map --strict --against {against}")).expect(0, &[]);
    }
    folder.write("map", "O=orders").write("s/v2/O.avsc", record("O", &[("n", INT)]));
    let report = folder.run("check s --subjects map --against git:HEAD --format json").json();
    assert_eq!(notices(&report), ["subject-clash orders", "subject-gone retries"]);
    assert_eq!(findings(&report), ["orders type-mismatch n"]);
}

#[test]
fn a_files_subject_is_compared_whichever_type_is_its_main_schema() {
    let folder = Folder::new();
    let protocol = |more: &str| format!("protocol P {{ record Order {{ long id; }} {more} }}");
    commit(folder.write("s/orders-value.avdl", protocol("")), "");
    let check = |more| {
        folder.write("s/orders-value.avdl", protocol(more)).run("check s --against git:HEAD --format json").json()
    };
    assert_eq!(findings(&check("record Batch { array<Order> all = []; }")), ["orders-value name-mismatch"]);
    assert_eq!(notices(&check("record Unrelated {}")), ["subject-gone orders-value"]);

    folder
        .write("old.avdl", "schema A; record A {} record B {}")
        .write("new.avdl", "schema B; record A {} record B {}");
    folder.run("check new.avdl --against old.avdl --subject x").expect(1, &["name-mismatch"]);
}

#[test]
fn a_union_that_has_more_than_definitions_stays_a_schema() {
    let folder = Folder::new();
    folder.write("old/t.avsc", format!(r#"["null","string",{}]"#, record("T", &[])));
    folder.write("s/t.avsc", format!(r#"["null",{}]"#, record("T", &[]))).write("map", "T=t-value");
    for flags in ["--subjects map", "--subjects map --subject-strategy file-name", "--subject-strategy record-name"] {
        let report = folder.run(&format!("check s --against old --format json {flags}")).json();
        assert_eq!(findings(&report), ["t missing-union-branch"], "{flags}");
    }
}

#[test]
fn a_login_without_a_url_is_for_the_one_registry_and_a_mistyped_url_is_not_repeated() {
    let server = registry_with(&["a"]);
    let folder = Folder::new();
    folder.run(&format!("registry pull saved --registry {}", server.url())).expect(0, &[]);
    server.require_authorization("Basic bWU6aHVudGVyMg==");
    for side in ["source", "target"] {
        let login = format!("--set {side}.schema.registry.basic.auth.user.info=${{env:TEST_SECRET}}");
        folder.run(&format!("check {login} --against {}", server.url())).expect(0, &["1 subject"]);
        folder.run(&format!("registry diff saved {} {login}", server.url())).expect(0, &[]);
        folder.run(&format!("registry diff {0} {0} {login}", server.url())).expect(2, &["401"]);
    }
    assert!(!folder.run("check a --against me:hunter2@localhost:8081").expect(2, &["http://"]).err.contains("hunter2"));
}
