//! What only a real Apicurio Registry shows, in its versions 2 and 3.

use reschema_schema_model::Level;
use reschema_testkit::record;
use reschema_wire::{Registry, SchemaText};
use serde_json::{Value, json};

use crate::support::{Apicurio, Folder, Pair, Stage, ask_java, avro, call, frame, importing, job_file, one, protobuf};

fn migrate(from: &Registry, to: &Registry, flags: &str) -> crate::support::Finished {
    Folder::new().run(&format!(
        "migrate --registry {} --set target.schema.registry.url={} {flags}",
        from.url(),
        to.url()
    ))
}

/// What Java is asked about each key and value of a topic, in order.
fn questions(stage: &Stage, topic: &str) -> Vec<Value> {
    let mut questions = Vec::new();
    for record in stage.read(topic) {
        for (part, bytes) in [("key", record.key), ("value", record.value)] {
            let registry = stage.registry.url();
            let subject = format!("{topic}-{part}");
            questions.extend(bytes.map(
                |datum| json!({ "ask": "consume", "registry": registry, "subject": subject, "hex": hex::encode(datum) }),
            ));
        }
    }
    questions
}

#[test]
fn both_captures_move_from_version_2_to_3_and_java_reads_every_key_and_value() {
    let source = Stage::new();
    let target = Stage::with_apicurio_3();
    let topics = [source.load("shop-jdbc", "up."), source.load("shop-debezium", "up.")];
    // So that each of the source's ids stands for something else in the target.
    let last = source.register("last-of-up", &record("LastOfUp", &[]));
    while target.register(&format!("taken-{}", fastrand::u64(..)), &record(&format!("T{}", fastrand::u64(..)), &[]))
        < last
    {}

    let job = format!(
        "--name up --topics-regex up[.].* --to new.${{topic}} --set target.schema.registry.url={}",
        target.registry.url()
    );
    source.run(&format!("migrate {job} --apply")).expect(0, &["and read each back"]);
    source.run(&format!("run {job} --until-end")).expect(0, &["802"]);
    source.run(&format!("verify {job}")).expect(0, &["802 records matched"]);

    let mut before = Vec::new();
    let mut after = Vec::new();
    for topic in topics.iter().flatten() {
        before.extend(questions(&source, topic));
        after.extend(questions(&target, &format!("new.{topic}")));
    }
    assert_eq!((before.len(), after.len()), (1128, 1128));
    assert!(before.iter().zip(&after).all(|(old, new)| old["hex"] != new["hex"]), "an id has stayed");
    assert_eq!(ask_java(after), ask_java(before));
}

#[test]
fn over_a_thousand_subjects_and_over_five_hundred_versions_are_all_copied() {
    let apicurio = Stage::with_apicurio_3();
    let pair = Pair::new([&[], &[]]);
    for n in 0..1003 {
        apicurio.register(&format!("many-{n}"), r#""int""#);
    }
    for n in 0..503 {
        apicurio.register("many-versions", &json!({ "type": "int", "n": n }).to_string());
    }
    apicurio.registry.soft_delete("many-versions", 502).unwrap();
    migrate(&apicurio.registry, &pair.target, "--set subjects.regex=many-.* --apply")
        .expect(0, &["1506 versions under 1004 subjects"]);
    assert_eq!(pair.target.subjects().unwrap().len(), 1004);
    assert_eq!(pair.target.versions("many-versions").unwrap()[499..], [500, 501, 503]);
}

#[test]
fn the_global_level_holds_for_a_subject_without_its_own() {
    for apicurio in [Apicurio::start(), Apicurio::version_3()] {
        let source = Registry::builder(&apicurio.url).build().unwrap();
        let pair = Pair::new([&[], &[]]);
        call(&source, "PUT", "/config", json!({ "compatibility": "FULL" }));
        source.register("a-value", &SchemaText::new(one("A", "int"))).unwrap();
        migrate(&source, &pair.target, "--apply").expect(0, &[]);
        assert_eq!(pair.target.level("a-value").unwrap(), Some(Level::Full));
        pair.folder.write("a-value.avsc", one("A", "string"));
        pair.folder.run(&format!("check a-value.avsc --against {}", apicurio.url)).expect(1, &["FULL"]);

        // The other way: version 2 cannot give one subject NONE under a stricter global level.
        pair.source.set_level("b-value", Level::None).unwrap();
        for ty in ["int", "string"] {
            pair.source.register("b-value", &SchemaText::new(one("B", ty))).unwrap();
        }
        let moved = migrate(&pair.source, &source, "--apply");
        if apicurio.url.ends_with("v6") {
            moved.expect(1, &["level-differs", "global compatibility level to NONE", "Nothing was written"]);
        } else {
            moved.expect(0, &["Registered 2 versions"]);
            assert_eq!(source.level("b-value").unwrap(), Some(Level::None));
            // A level that was lifted for a break holds again, although it is the global one.
            call(&pair.source, "DELETE", "/config/b-value", Value::Null);
            call(&pair.source, "PUT", "/config", json!({ "compatibility": "FULL" }));
            migrate(&pair.source, &source, "--to full.${topic} --apply").expect(0, &["history-break"]);
            assert!(source.register("full.b-value", &SchemaText::new(one("B", "double"))).is_err());
        }
    }
}

#[test]
fn version_3_stores_the_import_mode_and_ignores_it_so_ids_are_not_preserved_there() {
    let apicurio = Stage::with_apicurio_3();
    let pair = Pair::new([&[("kept-value", 90_000, &one("A", "int"))], &[]]);
    for flags in ["--preserve-ids", "--preserve-ids --apply"] {
        migrate(&pair.source, &apicurio.registry, flags)
            .expect(2, &["has no IMPORT mode", "findings.allow=no-import-mode"]);
    }
    assert_eq!(apicurio.history("kept-value"), [""; 0]);
    migrate(&pair.source, &apicurio.registry, "--preserve-ids --apply --set findings.allow=no-import-mode")
        .expect(2, &["has no IMPORT mode"]);
}

#[test]
fn an_old_break_in_protobuf_is_copied_and_a_new_one_is_foreseen() {
    let apicurio = Stage::with_apicurio_3();
    let pair = Pair::new([&[], &[]]);
    for field in ["int32 n = 1;", "string n = 1;"] {
        pair.source.register("broken-value", &protobuf(&format!("message P {{ {field} }}"))).unwrap();
    }
    migrate(&pair.source, &apicurio.registry, "--apply").expect(0, &["history-break", "Registered 2 versions"]);
    assert_eq!(apicurio.history("broken-value").len(), 2);
    assert_eq!(apicurio.registry.level("broken-value").unwrap(), Some(Level::Backward));
    assert!(apicurio.registry.register("broken-value", &protobuf("message P { double n = 1; }")).is_err());

    apicurio.registry.register("team.broken-value", &protobuf("message P { double n = 1; }")).unwrap();
    apicurio.registry.set_level("team.broken-value", Level::Backward).unwrap();
    migrate(&pair.source, &apicurio.registry, "--to team.${topic}")
        .expect(1, &["incompatible-history", "does not come from this job"]);
}

#[test]
fn subjects_that_are_deleted_whole_stay_readable_in_version_3() {
    let apicurio = Stage::with_apicurio_3();
    let pair = Pair::new([&[], &[]]);
    pair.source.register("whole.proto", &protobuf("message Money {}")).unwrap();
    pair.source.register("whole-value", &importing("whole.proto", "message P { Money m = 1; }")).unwrap();
    for subject in ["whole-value", "whole.proto"] {
        pair.source.soft_delete(subject, 1).unwrap();
    }
    let (stage, _) = pair.job("whole", &[avro("whole", &frame(2), &[0])]);
    let job = format!(
        "--name whole --topics whole --to out.whole --set target.schema.registry.url={}",
        apicurio.registry.url()
    );
    stage.run(&format!("run {job} --until-end")).expect(0, &["whole.proto is deleted in the source, and stays live"]);
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);

    for subject in ["out.whole-value", "whole.proto"] {
        apicurio.registry.soft_delete(subject, 1).unwrap();
    }
    stage.run(&format!("verify {job}")).expect(1, &["1 different"]);
}

#[test]
fn value_to_key_takes_tombstones_although_version_2_cannot_soft_delete_their_key() {
    let stage = Stage::new();
    stage.load("shop-debezium", "vk.");
    stage.folder.write("job", job_file(&["ValueToKey fields=op"]));
    let job = "-c job --name vk --topics vk.shop.public.orders --to vk.out --set partitioning=source";
    stage.run(&format!("run {job} --until-end")).expect(0, &["tombstone-keeps-key", "history-break"]);
    stage.run(&format!("verify {job}")).expect(0, &["records matched"]);
    assert_eq!(
        (stage.history("vk.out-key").len(), stage.registry.level("vk.out-key").unwrap()),
        (2, Some(Level::Backward))
    );
}

#[test]
fn an_invalid_default_is_foreseen_and_a_withheld_version_is_named() {
    let flawed = one("A", "int").replace(r#""int""#, r#""int","default":"x""#);
    let apicurio = Stage::with_apicurio_3();
    let pair = Pair::new([&[("flawed-value", 1, &flawed)], &[]]);
    migrate(&pair.source, &apicurio.registry, "").expect(1, &["invalid-schema", "RepairSchema"]);
    migrate(&pair.source, &apicurio.registry, "--apply --set findings.allow=invalid-schema")
        .expect(1, &["registry-refused"]);

    apicurio.register("withheld-value", &one("Withheld", "int"));
    call(&apicurio.registry, "DELETE", "/subjects/withheld-value", Value::Null);
    migrate(&apicurio.registry, &pair.target, "--topics withheld")
        .expect(0, &["deleted-version-skipped", "does not return its schema"]);
}
