//! `Conform` through the binary: where its schema comes from, what is registered, and what `plan` shows.

use reschema_sandbox::CapturedRecord;
use reschema_testkit::{path, record};
use reschema_wire::{Reference, SchemaText};
use serde_json::json;

use crate::support::{
    Folder, Pair, Stage, assert_shape, assert_snapshot, avro, frame, job_file, keyed, one, wait_until,
};

const WIDE: &str =
    r#"{"type":"record","name":"R","fields":[{"name":"n","type":"long"},{"name":"m","type":"int","default":1}]}"#;

fn values(stage: &Stage, topic: &str) -> Vec<Option<Vec<u8>>> {
    stage.read(topic).into_iter().map(|record| record.value).collect()
}

fn framed(id: i32, body: &[u8]) -> Option<Vec<u8>> {
    Some([&[0][..], &id.to_be_bytes(), body].concat())
}

#[test]
fn the_guide_works_from_the_first_plan_to_verify() {
    let stage = Stage::new();
    stage.load("shop-jdbc", "g.");
    for file in ["examples/schemas/Order.avsc", "examples/jobs/conform.properties"] {
        stage.folder.write(file, std::fs::read(path(file)).unwrap());
    }
    let topics = "--topics g.shop-orders --to g.orders";
    let first = stage.run(&format!("plan {topics} --conform examples/schemas/Order.avsc")).expect(1, &[]);
    assert_snapshot("conform-unmapped.txt", &first.out);

    let job = format!("-c examples/jobs/conform.properties {topics}");
    assert_snapshot("conform-mapped.txt", &stage.run(&format!("plan {job} --strict")).expect(0, &[]).out);
    assert_shape("plan-conform", &stage.run(&format!("plan {job} --format json")).expect(0, &[]).json());
    let few_symbols = "--set transforms.conform.symbols.status=new:NEW,paid:PAID,shipped:SHIPPED";
    stage.run(&format!("plan {job} --scan {few_symbols}")).expect(1, &["bad-records", "`status` is not a symbol"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["matched"]);
    stage.run(&format!("verify {job} --set transforms.conform.value.tenant=us")).expect(1, &["tenant"]);
    assert_eq!(stage.history("g.orders-value").len(), 1);
}

#[test]
fn latest_is_each_topics_own_and_stays_what_it_was_at_the_start() {
    let pair = Pair::new([
        &[("l1-value", 1, &one("R", "int")), ("l1-value", 2, WIDE), ("l2-value", 3, &one("S", "int"))],
        &[],
    ]);
    let tombstone = CapturedRecord { value: None, ..keyed("l1", &[b"k"], &[]) };
    let (stage, _) = pair.job("l1", &[avro("l1", &frame(1), &[6]), avro("l1", &frame(2), &[8, 4]), tombstone]);
    pair.job("l2", &[avro("l2", &frame(3), &[2])]);
    let running =
        stage.start(&format!("run --name l --topics l1,l2 --to out.${{topic}} --conform latest {}", pair.to_target()));
    wait_until("both topics are copied", || stage.end("out.l1") == 3 && stage.end("out.l2") == 1);
    let newer = WIDE.replace("]}", r#",{"name":"k","type":"int","default":0}]}"#);
    let newer = stage.register("l1-value", &newer);
    stage.produce(&[avro("l1", &frame(1), &[10]), avro("l1", &newer, &[2, 2, 2])]);
    wait_until("the new version pauses its topic", || running.log("err").contains("no place for `k`"));
    running.signal("INT");
    let ids = pair.ids("out.l1-value");
    let copies = values(&stage, "out.l1");
    assert_eq!(ids.len(), 1);
    assert_eq!(copies[..3], [framed(ids[0], &[6, 2]), framed(ids[0], &[8, 4]), None]);
    assert_eq!(values(&stage, "out.l2"), [framed(pair.ids("out.l2-value")[0], &[2])]);
}

#[test]
fn a_schema_that_the_target_subject_has_is_not_registered_again() {
    let pair = Pair::new([&[("had-value", 1, &one("old", "int"))], &[("out.had-value", 70, WIDE)]]);
    let (stage, job) = pair.job("had", &[avro("had", &frame(1), &[6])]);
    stage
        .folder
        .write("R.avsc", format!("// the team's\n{:#}", serde_json::from_str::<serde_json::Value>(WIDE).unwrap()));
    pair.writes();
    stage.run(&format!("run {job} --conform R.avsc --until-end")).expect(0, &[]);
    assert_eq!((values(&stage, "out.had"), pair.writes()), (vec![framed(70, &[6, 2])], Vec::new()));
    stage.run(&format!("plan {job} --conform R.avsc --set preserve.ids=true")).expect(1, &["import-clash"]);
}

#[test]
fn a_subject_keeps_its_text_and_its_references_from_either_registry() {
    let mut given = SchemaText::new(record("Order", &[("inner", r#""Inner""#)]));
    given.references.push(Reference { name: "Inner".into(), subject: "inner".into(), version: 2 });
    for (topic, is_in_target) in [("refs-source", false), ("refs-target", true)] {
        let pair = Pair::new([&[(&format!("{topic}-value"), 1, &one("old", "int"))], &[]]);
        let home = if is_in_target { &pair.target } else { &pair.source };
        for ty in ["int", "long"] {
            home.register("inner", &SchemaText::new(one("Inner", ty))).unwrap();
        }
        home.register("orders", &given).unwrap();
        let (stage, job) = pair.job(topic, &[avro(topic, &frame(1), &[6])]);
        stage.folder.write("job", job_file(&["Conform$Value schema.subject=orders from.inner.n=n"]));
        stage.run(&format!("run -c job {job} --until-end")).expect(0, &[]);
        stage.run(&format!("verify -c job {job}")).expect(0, &["1 record matched"]);
        let registered = pair.target.version(&format!("out.{topic}-value"), 1).unwrap().unwrap();
        assert_eq!(
            (&registered.schema, values(&stage, &format!("out.{topic}"))),
            (&given, vec![framed(registered.id, &[6])])
        );
    }
}

#[test]
fn a_subject_that_is_missing_or_ambiguous_is_named_and_waited_for() {
    let pair = Pair::new([&[("amb-value", 1, &one("R", "int")), ("team", 2, WIDE)], &[("team", 2, &one("R", "long"))]]);
    let (stage, job) = pair.job("amb", &[avro("amb", &frame(1), &[6])]);
    let plan = |options: &str| {
        stage.folder.write("job", job_file(&[&format!("Conform$Value {options}")]));
        stage.run(&format!("plan -c job {job}"))
    };
    plan("schema.subject=team").expect(1, &["unusable-schema", "schema.registry to source or target"]);
    plan("schema.subject=team schema.registry=source").expect(0, &["the default 1"]);
    plan("schema.subject=team schema.registry=target from.x=n").expect(1, &["version 1 of team", "has no `x`"]);
    plan("schema.subject=team schema.version=2").expect(1, &["version 2 of team, which is not in the registry"]);
    plan("schema.subject=late").expect(1, &["the latest version of late"]);
    let running = stage.start(&format!("run -c job {job}"));
    wait_until("the topic is paused", || running.log("err").contains("unusable-schema"));
    pair.target.register("late", &SchemaText::new(WIDE)).unwrap();
    wait_until("the record is copied", || stage.end("out.amb") == 1);
    running.signal("INT");
}

#[test]
fn the_source_subject_is_no_loop_if_nothing_is_added_to_it() {
    let pair = Pair::new([&[("same-value", 1, &one("R", "int")), ("same-value", 2, WIDE)], &[]]);
    let migrate =
        |schema: &str| pair.folder.run(&format!("migrate --registry {} --conform {schema}", pair.source.url()));
    migrate("latest").expect(0, &[]);
    pair.folder.write("new.avsc", WIDE.replace("int", "long"));
    migrate("new.avsc").expect(1, &["loop"]);
}

#[test]
fn keys_are_conformed_and_tested_by_a_predicate() {
    let pair = Pair::new([&[("ck-key", 1, r#""int""#), ("ck-value", 2, &one("R", "int"))], &[]]);
    let records = [2, 4].map(|key| keyed("ck", &[&frame(1), &[key]], &[&frame(2), &[6]]));
    let (stage, job) = pair.job("ck", &records);
    let steps = ["Conform$Key schema.file=Key.avsc from.n=.", "Filter predicate=p negate=true"];
    stage.folder.write("Key.avsc", one("Key", "long")).write("job", job_file(&steps));
    let job = format!(
        "-c job {job} --set predicates=p --set predicates.p.type=FieldMatches$Key --set predicates.p.field=n --set predicates.p.values=2"
    );
    stage.run(&format!("plan {job}")).expect(0, &["register 2 schemas", "key-bytes-change"]);
    stage.run(&format!("run {job} --set predicates.p.field=m --until-end")).expect(1, &["unknown-field", "`m`"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    let keys: Vec<_> = stage.read("out.ck").into_iter().map(|record| record.key).collect();
    assert_eq!(keys, [framed(pair.ids("out.ck-key")[0], &[4])]);
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
}

#[test]
fn schema_shows_the_mappings_errors_offline_in_lines_that_can_be_pasted() {
    let folder = Folder::new();
    let new = record("New", &[("orderId", r#""long""#), ("address", r#""Address""#)]);
    folder
        .write("old.avsc", record("old", &[("order_id", r#""int""#), ("city", r#""string""#), ("flag", r#""int""#)]))
        .write("team/New.avsc", new)
        .write("team/Address.avsc", record("Address", &[("city", r#""string""#)]));
    let refused = folder.run("schema old.avsc --conform team/New.avsc").expect(1, &["old.avsc: ", "unmapped-field"]);
    folder
        .run("check old.avsc --against team/New.avsc --conform team/New.avsc")
        .expect(1, &["chain-fails", "loses data: transforms.conform."]);
    folder.write("job", refused.err.lines().skip(1).collect::<Vec<_>>().join("\n"));
    let schema = folder.run("schema old.avsc -c job --conform team/New.avsc").expect(0, &[]).json();
    assert_eq!(schema["fields"][1]["type"]["fields"], json!([{ "name": "city", "type": "string" }]));
    folder.run("schema old.avsc --conform latest").expect(1, &["unusable-schema", "schema.file"]);
    folder.run("schema old.avsc --conform none.avsc").expect(2, &["transforms.conform.schema.file", "none.avsc"]);
}
