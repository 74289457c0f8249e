//! `preserve.ids`, modes and contexts.

use reschema_wire::{Reference, SchemaId, SchemaText};
use serde_json::{Value, json};

use crate::support::{Pair, avro, call, frame, keyed, one};

#[test]
fn run_keeps_the_ids_of_new_versions_of_references_and_of_schema_files() {
    let pair = Pair::new([&[("same-key", 20, &one("K", "int")), ("same-value", 21, &one("V", "int"))], &[]]);
    let (stage, job) = pair.job("same", &[keyed("same", &[&frame(20), &[2]], &[&frame(21), &[2]])]);
    stage.run(&format!("migrate {job} --preserve-ids --apply")).expect(0, &[]);
    stage.run(&format!("plan {job}")).expect(0, &["ids-not-preserved", "preserve.ids=true"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &["ids-not-preserved"]);

    let unlisted = stage.register("else-value", &one("Else", "int"));
    stage.register("x.Part", &one("x.Part", "int"));
    let mut whole = SchemaText::new(one("V", "x.Part"));
    whole.references.push(Reference { name: "x.Part".into(), subject: "x.Part".into(), version: 1 });
    pair.source.set_level("same-value", reschema_schema_model::Level::None).unwrap();
    assert_eq!(pair.source.register("same-value", &whole).unwrap(), 24);
    let key = stage.register("same-key", &one("K", "long"));
    stage.folder.write("lost.avsc", one("Lost", "int"));
    stage.produce(&[&frame(24)[..], &frame(3), &unlisted].map(|id| keyed("same", &[&key, &[2]], &[id, &[2]])));

    let job = format!("{job} --set preserve.ids=true --set missing.schemas.same-value.3=lost.avsc");
    assert!(!stage.run(&format!("plan {job}")).expect(0, &[]).out.contains("key-bytes-change"));
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    let bytes = |topic| stage.read(topic).into_iter().map(|record| [record.key, record.value]).collect::<Vec<_>>();
    assert_eq!(bytes("out.same"), bytes("same"));
    assert_eq!(
        ["out.same-key", "out.same-value", "x.Part"].map(|subject| pair.ids(subject)),
        [vec![20, 25], vec![21, 24], vec![23]]
    );
    assert!(pair.target.schema(SchemaId::Id(3)).unwrap().unwrap().text.contains("Lost"));
    stage.run(&format!("verify {job}")).expect(0, &["4 records matched"]);
    stage.run(&format!("migrate {job} --apply")).expect(0, &["Registered 0 versions"]);
    assert!(pair.takes_new_schemas("out.same-value"));
}

#[test]
fn versions_that_become_one_schema_keep_an_id_each() {
    let documented = one("V", "int").replace(r#""fields""#, r#""doc":"d","fields""#);
    let pair = Pair::new([
        &[("twin-value", 5, &one("V", "int")), ("twin-value", 6, &documented), ("twin-value", 7, &one("V", "int"))],
        &[],
    ]);
    let (stage, job) = pair.job("twin", &[5, 7, 6].map(|id| avro("twin", &frame(id), &[2])));
    stage.run(&format!("run {job} --until-end --set preserve.ids=true")).expect(0, &[]);
    assert_eq!(
        stage.read("out.twin").into_iter().map(|record| record.value.unwrap()[4]).collect::<Vec<_>>(),
        [5, 7, 6]
    );
}

#[test]
fn karapace_is_refused_for_preserving_ids_and_takes_a_plain_migration() {
    let pair = Pair::new([&[("a-value", 9, &one("A", "int"))], &[]]);
    pair.servers[1].act_as_karapace();
    pair.migrate("--preserve-ids").expect(2, &["has no IMPORT mode"]);
    pair.migrate("--preserve-ids --apply").expect(2, &["has no IMPORT mode"]);
    assert_eq!(pair.writes(), [""; 0]);
    pair.migrate("--apply").expect(0, &["Registered 1 version"]);
}

#[test]
fn a_mode_that_takes_no_schema_is_foreseen() {
    for (mode, remedy) in [("IMPORT", "preserve.ids=true"), ("READONLY", "READWRITE")] {
        let pair = Pair::new([&[("a-value", 9, &one("A", "int"))], &[]]);
        call(&pair.target, "PUT", "/mode", json!({ "mode": mode }));
        pair.migrate("").expect(1, &[&format!("in {mode} mode"), remedy, "findings.allow=target-mode"]);
        pair.migrate("--apply --set findings.allow=target-mode").expect(1, &["registry-refused"]);
        pair.migrate("--preserve-ids --apply").expect((mode == "READONLY").into(), &[]);
    }
}

#[test]
fn a_copied_schema_that_the_target_would_refuse_is_foreseen() {
    let flawed = one("A", "int").replace(r#""int""#, r#""int","default":"x""#);
    let pair = Pair::new([&[("a-value", 9, &flawed)], &[]]);
    pair.migrate("").expect(1, &["invalid-schema", "RepairSchema", "preserve.ids=true"]);
    pair.migrate("--preserve-ids --apply").expect(0, &[]);
    call(&pair.target, "PUT", "/config", json!({ "validateNewSchemas": false }));
    pair.migrate("--to lenient.${topic} --apply").expect(0, &["Registered 1 version"]);
}

#[test]
fn a_url_may_name_the_context() {
    let pair = Pair::new([&[(":.stage:x.Part", 1, &one("x.Part", "int")), ("a-value", 1, &one("Other", "int"))], &[]]);
    let mut whole = SchemaText::new(one("A", "x.Part"));
    whole.references.push(Reference { name: "x.Part".into(), subject: "x.Part".into(), version: 1 });
    pair.source.register(":.stage:a-value", &whole).unwrap();
    let [source, target] =
        [format!("{}/contexts/.stage", pair.source.url()), format!("{}/contexts/.live/", pair.target.url())];
    let line = format!("migrate --registry {source} --set target.schema.registry.url={target} --apply");
    pair.folder.run(&line).expect(0, &["Registered 2 versions"]);
    assert_eq!(call(&pair.target, "GET", "/subjects", Value::Null), json!([":.live:a-value", ":.live:x.Part"]));
    pair.folder.write("a-value.avsc", one("A", "int"));
    pair.folder.run(&format!("check a-value.avsc --against {target}")).expect(1, &["x.Part"]);
    pair.folder.run(&format!("migrate --registry {source},{target}")).expect(2, &["different contexts"]);
}

#[test]
fn a_subject_of_the_same_name_in_another_context_is_no_clash() {
    let pair = Pair::new([
        &[("a-value", 9, &one("A", "int"))],
        &[(":.stage:a-value", 9, &one("B", "int")), (":.stage:a-value", 4, &one("B", "long"))],
    ]);
    pair.source.register("a-value", &SchemaText::new(one("A", "long"))).unwrap();
    pair.migrate("--preserve-ids --apply").expect(0, &["Registered 2 versions"]);
    assert_eq!(pair.ids("a-value"), [9, 10]);
}
