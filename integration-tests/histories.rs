//! A subject's history in the target: breaks, groups, aliases, rollbacks, and other people's versions.

use reschema_schema_model::Level;
use reschema_testkit::record;
use reschema_wire::{Reference, SchemaText};
use serde_json::{Value, json};

use crate::support::{Pair, avro, call, frame, job_file, one};

fn with_property(text: &str, name: &str, value: &str) -> SchemaText {
    let mut schema = SchemaText::new(text);
    schema.metadata = Some(json!({ "properties": { name: value } }).to_string());
    schema
}

#[test]
fn a_break_that_the_source_has_is_copied_and_the_level_holds_afterwards() {
    let versions = ["int", "string", "bytes"].map(|ty| one("A", ty));
    let pair = Pair::new([&[1, 2, 3].map(|id| ("a-value", id, versions[id as usize - 1].as_str())), &[]]);
    pair.migrate("--namespace n --apply").expect(0, &["history-break", "Registered 3 versions"]);
    assert_eq!(pair.target.level("a-value").unwrap(), Some(Level::Backward));
    assert!(pair.target.register("a-value", &SchemaText::new(one("n.A", "boolean"))).is_err());

    // One that comes later, in a subject with a level of its own.
    pair.source.set_level("a-value", Level::BackwardTransitive).unwrap();
    pair.migrate("--to own.${topic} --apply").expect(0, &[]);
    pair.source.set_level("a-value", Level::None).unwrap();
    pair.source.register("a-value", &SchemaText::new(one("A", "double"))).unwrap();
    pair.source.set_level("a-value", Level::BackwardTransitive).unwrap();
    pair.migrate("--to own.${topic} --apply").expect(0, &["Registered 1 version"]);
    assert_eq!(pair.target.level("own.a-value").unwrap(), Some(Level::BackwardTransitive));
    pair.target.set_level("own.a-value", Level::None).unwrap();
    pair.migrate("--to own.${topic}").expect(0, &["level-differs"]);
}

#[test]
fn a_break_that_the_chain_makes_is_refused() {
    let inner = record("In", &[("n", r#""int""#)]);
    let second = record("A", &[("a", r#""int""#), ("b", &format!(r#"{inner},"default":{{"n":1}}"#))]);
    let pair = Pair::new([&[("a-value", 1, &record("A", &[("a", r#""int""#)])), ("a-value", 2, &second)], &[]]);
    pair.folder.write("job", job_file(&["ReplaceField$Value renames=b.n:m field.syntax.version=V2"]));
    pair.migrate("-c job --apply")
        .expect(1, &["incompatible-history", "the transforms, which cause this incompatibility"]);
    assert_eq!(pair.writes(), [""; 0]);
}

#[test]
fn a_break_in_a_referred_subject_is_copied_too() {
    let pair = Pair::new([&[("x.Part", 1, &one("x.Part", "string")), ("x.Part", 2, &one("x.Part", "int"))], &[]]);
    let mut whole = SchemaText::new(one("A", "x.Part"));
    whole.references.push(Reference { name: "x.Part".into(), subject: "x.Part".into(), version: 2 });
    pair.source.register("parted-value", &whole).unwrap();
    let (stage, job) = pair.job("parted", &[avro("parted", &frame(3), &[2])]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!((pair.ids("x.Part"), pair.target.level("x.Part").unwrap()), (vec![1, 2], Some(Level::Backward)));
}

#[test]
fn a_compatibility_group_is_inherited_honoured_and_copied() {
    let pair = Pair::new([&[], &[]]);
    call(&pair.source, "PUT", "/config", json!({ "compatibilityGroup": "major" }));
    pair.source.set_level("a-value", Level::FullTransitive).unwrap();
    for (ty, major) in [("int", "1"), ("string", "2")] {
        pair.source.register("a-value", &with_property(&one("A", ty), "major", major)).unwrap();
    }
    let migrated = pair.migrate("--apply").expect(0, &["Registered 2 versions"]);
    assert!(!migrated.out.contains("history-break") && pair.writes().len() == 4);
    let config = call(&pair.target, "GET", "/config/a-value", Value::Null);
    assert_eq!(config, json!({ "compatibilityLevel": "FULL_TRANSITIVE", "compatibilityGroup": "major" }));

    pair.folder.write("a-value.avsc", one("A", "string").replace(r#""fields""#, r#""doc":"d","fields""#));
    pair.folder.run(&format!("check a-value.avsc --against {}", pair.source.url())).expect(0, &[]);
}

#[test]
fn a_teams_own_schema_is_not_buried() {
    let pair = Pair::new([
        &[("a-value", 1, &one("A", "string"))],
        &[("a-value", 5, &one("A", "int")), ("b.a-value", 6, &one("A", "bytes"))],
    ]);
    let refused = pair.migrate("--apply").expect(1, &["incompatible-history", "write to another topic with --to"]);
    assert!(!refused.out.contains("lower the compatibility level") && !refused.out.contains("NONE"));
    pair.migrate("--to b.${topic}").expect(0, &["latest-replaced"]);
}

#[test]
fn an_alias_of_the_source_subject_is_a_loop_and_so_is_a_second_url() {
    let pair = Pair::new([&[("looped-value", 1, &one("A", "int"))], &[("looped-value", 1, &one("A", "int"))]]);
    call(&pair.source, "PUT", "/config/out.looped-value", json!({ "alias": "looped-value" }));
    call(&pair.source, "PUT", "/config/nick-value", json!({ "alias": "looped-value" }));
    let (stage, _) = pair.job("looped", &[avro("looped", &frame(1), &[2])]);
    pair.job("nick", &[avro("nick", &frame(1), &[2])]);
    let refusal = ["an alias of looped-value", "findings.allow=hidden-loop"];
    stage.run("run --name looped --topics looped --to out.looped --namespace n --until-end").expect(1, &refusal);
    stage.run("run --name nick --topics nick --to looped --namespace n --until-end").expect(2, &["[loop]"]);
    assert_eq!(pair.source.versions("looped-value").unwrap(), [1]);

    pair.migrate("--namespace n --apply").expect(1, &["URLs lead to the same registry"]);
    pair.migrate("--namespace n --apply --set findings.allow=hidden-loop").expect(0, &[]);
    pair.migrate("--set findings.allow=loop").expect(2, &["`loop` cannot be allowed", "hidden-loop"]);
}

#[test]
fn aliases_modes_and_settings_that_stay_behind_are_listed() {
    let pair = Pair::new([&[("a-value", 1, &one("A", "int"))], &[]]);
    call(&pair.source, "PUT", "/config/nick-value", json!({ "alias": "a-value" }));
    call(&pair.source, "PUT", "/config", json!({ "normalize": true }));
    call(&pair.source, "PUT", "/mode/a-value", json!({ "mode": "READONLY" }));
    pair.migrate("")
        .expect(0, &["nick-value is an alias of a-value", "the mode READONLY", "global configuration", "normalize"]);
    pair.source.register("shop.Order", &SchemaText::new(one("shop.Order", "int"))).unwrap();
    pair.migrate("--flatten").expect(0, &["copied-unchanged", "shop.Order"]);
    pair.migrate("--topics a,b").expect(0, &["no subject is named after the topic b"]);

    call(&pair.target, "PUT", "/config/a-value", json!({ "alias": "real" }));
    pair.migrate("--apply").expect(0, &["target-alias"]);
    assert_eq!(pair.target.subjects().unwrap(), ["real", "shop.Order"]);
}

#[test]
fn check_takes_the_level_of_the_subject_behind_an_alias_and_names_other_contexts() {
    let pair = Pair::new([&[("a-value", 1, &one("A", "int")), (":.stage:b-value", 1, &one("B", "int"))], &[]]);
    pair.source.set_level("a-value", Level::Full).unwrap();
    call(&pair.source, "PUT", "/config/nick-value", json!({ "alias": "a-value" }));
    pair.folder.write("nick-value.avsc", one("A", "long"));
    pair.folder.run(&format!("check nick-value.avsc --against {}", pair.source.url())).expect(1, &["FULL"]);
    pair.folder.run(&format!("check --against {}", pair.source.url())).expect(0, &["1 subject in other contexts"]);
}

#[test]
fn a_return_to_an_earlier_schema_is_the_latest_in_the_target_too() {
    let pair = Pair::new([&[("back-value", 1, &one("A", "int"))], &[("other", 10, r#""int""#)]]);
    pair.source.set_level("back-value", Level::None).unwrap();
    pair.source.register("back-value", &SchemaText::new(one("A", "string"))).unwrap();
    call(&pair.source, "POST", "/subjects/back-value/versions", json!({ "schema": one("A", "int"), "version": -1 }));
    let (stage, job) = pair.job("back", &[1, 2, 3].map(|id| avro("back", &frame(id), &[0])));
    let migrated = stage.run(&format!("migrate {job} --apply")).expect(0, &["Registered 3 versions"]);
    assert!(!migrated.out.contains("warning"), "{}", migrated.out);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(pair.ids("out.back-value"), [11, 12, 13]);
    assert_eq!(
        stage.read("out.back").into_iter().map(|record| record.value.unwrap()[4]).collect::<Vec<_>>(),
        [11, 12, 13]
    );
    stage.run(&format!("verify {job}")).expect(0, &["3 records matched"]);
}

#[test]
fn a_deleted_version_that_the_target_takes_for_a_live_one_does_not_delete_that() {
    let [first, second] = [r#""x":1,"y":2"#, r#""y":2,"x":1"#]
        .map(|members| one("A", "int").replace(r#""fields""#, &format!(r#"{members},"fields""#)));
    let pair = Pair::new([&[("a-value", 1, &first), ("a-value", 2, &second)], &[]]);
    pair.source.soft_delete("a-value", 2).unwrap();
    call(&pair.target, "PUT", "/config", json!({ "normalize": true }));
    pair.migrate("--apply").expect(0, &[]);
    assert_eq!(pair.ids("a-value"), [1]);
}

#[test]
fn the_global_configuration_is_not_needed_when_the_job_names_the_level() {
    let pair = Pair::new([&[("a-value", 1, &one("A", "int"))], &[]]);
    pair.servers.iter().for_each(|server| server.fail_matching("GET /config?", 403));
    pair.migrate("").expect(2, &["403", "target.compatibility"]);
    pair.migrate("--set target.compatibility=FULL --apply").expect(0, &[]);
    assert_eq!(pair.target.level("a-value").unwrap(), Some(Level::Full));
}

#[test]
fn a_return_to_an_earlier_schema_is_recognised_in_a_target_that_stores_it_otherwise() {
    let pair = Pair::new([&[], &[]]);
    call(&pair.source, "PUT", "/config", json!({ "compatibility": "NONE" }));
    call(&pair.target, "PUT", "/config", json!({ "normalize": true }));
    for (ty, version) in [("int", None), ("string", None), ("int", Some(-1)), ("long", None)] {
        let schema = one("A", ty).replace(r#""fields""#, r#""y":1,"x":2,"fields""#);
        call(&pair.source, "POST", "/subjects/a-value/versions", json!({ "schema": schema, "version": version }));
    }
    pair.migrate("--apply").expect(0, &["Registered 4 versions"]);
    pair.migrate("--apply").expect(0, &["Registered 0 versions"]);
    assert_eq!(pair.ids("a-value"), [1, 2, 3, 4]);
}

#[test]
fn a_repeated_migration_names_what_the_source_has_deleted_or_set_since() {
    for flags in ["--apply", "--apply --preserve-ids"] {
        let pair = Pair::new([&[("a-value", 1, &one("A", "int")), ("a-value", 2, &one("A", "long"))], &[]]);
        pair.migrate(flags).expect(0, &[]);
        pair.source.soft_delete("a-value", 2).unwrap();
        pair.source.set_level("a-value", Level::Full).unwrap();
        pair.migrate(flags).expect(0, &["deleted-version-live", "stale-latest", "level-differs"]);
    }
}

#[test]
fn what_stands_in_the_way_of_a_referred_subject_is_foreseen() {
    let pair = Pair::new([&[("x.Part", 1, &one("x.Part", "string"))], &[("x.Part", 1, &one("x.Part", "int"))]]);
    let mut whole = SchemaText::new(one("A", "x.Part"));
    whole.references.push(Reference { name: "x.Part".into(), subject: "x.Part".into(), version: 1 });
    pair.source.register("blocked-value", &whole).unwrap();
    let (stage, job) = pair.job("blocked", &[]);
    stage.run(&format!("plan {job}")).expect(1, &["x.Part v1", "does not come from this job"]);
}

#[test]
fn lists_that_a_registry_cuts_short_are_read_to_their_end() {
    let versions: Vec<_> = (0..7).map(|n| json!({ "type": "int", "n": n }).to_string()).collect();
    let mut source: Vec<_> = (1..).zip(&versions).map(|(id, schema)| ("long", id, schema.as_str())).collect();
    source.extend(["a", "b", "c", "d"].map(|subject| (subject, 1, versions[0].as_str())));
    let pair = Pair::new([&source, &[]]);
    pair.source.soft_delete("long", 5).unwrap();
    pair.servers.iter().for_each(|server| server.limit_pages(3));
    pair.migrate("--apply").expect(0, &["Registered 11 versions under 5 subjects"]);
    assert_eq!(pair.target.versions("long").unwrap(), [1, 2, 3, 4, 6, 7]);
}
