//! `migrate`, and `run` between registries. The sandbox's registry stands in for Confluent's, whose
//! recordings it replays.

use reschema_sandbox::CapturedRecord;
use reschema_schema_model::Level;
use reschema_wire::{Reference, SchemaId, SchemaText};
use serde_json::json;

use crate::support::{Pair, Stage, assert_shape, avro, frame, one, wait_until};

#[test]
fn ids_are_translated_in_values_keys_and_headers_and_the_partition_is_kept() {
    let a = one("A", "int");
    let k = one("K", "int");
    let b = one("B", "string");
    let pair = Pair::new([&[("ids-value", 7, &a), ("ids-key", 6, &k)], &[("other-value", 7, &b)]]);
    let stage = Stage::with_registry(pair.source.url());
    stage.create("ids", 6, &[("cleanup.policy", "compact")]);
    let base =
        CapturedRecord { partition: 4, key: Some([&frame(6)[..], &[0x54]].concat()), ..avro("ids", &frame(7), &[2]) };
    let headers = vec![("__value_schema_id".to_owned(), Some(frame(7).to_vec()))];
    stage.produce(&[
        base.clone(),
        CapturedRecord { value: Some(vec![2]), headers, ..base.clone() },
        CapturedRecord { value: None, ..base },
    ]);

    pair.migrate("--topics ids --to out.ids").expect(0, &["--apply would register 2 versions"]);
    assert_eq!(pair.writes(), [""; 0]);
    let job = format!("--name ids --topics ids --to out.ids {}", pair.to_target());
    stage.run(&format!("plan {job}")).expect(0, &["key-bytes-change", "partitioning=key", "--preserve-ids"]);
    let report = pair.migrate("--topics ids --to out.ids --apply --format json").expect(0, &[]).json();
    assert_shape("migrate", &report);
    let value = json!({ "source_subject": "ids-value", "source_version": 1, "source_id": 7, "deleted": false,
        "subject": "out.ids-value", "id": 9, "action": "register", "changed": false });
    assert_eq!(
        (&report["versions"][0]["id"], &report["versions"][1], &report["applied"]),
        (&json!(8), &value, &json!(true))
    );

    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    let copies = stage.read("out.ids");
    assert!(copies.iter().all(|copy| copy.partition == 4 && copy.key == Some(vec![0, 0, 0, 0, 8, 0x54])));
    assert_eq!(
        copies.iter().map(|copy| copy.value.clone()).collect::<Vec<_>>(),
        [Some(vec![0, 0, 0, 0, 9, 2]), Some(vec![2]), None]
    );
    assert_eq!(copies[1].headers[0].1, Some(frame(9).to_vec()));
    stage.run(&format!("verify {job}")).expect(0, &["the last value of each key", "1 record matched"]);
}

#[test]
fn history_is_registered_in_order_whatever_the_order_of_records() {
    let pair = Pair::new([&[("order-value", 1, &one("M", "int")), ("order-value", 2, &one("M", "long"))], &[]]);
    let stage = Stage::with_registry(pair.source.url());
    stage.create("order", 1, &[]);
    stage.produce(&[2, 1, 2].map(|id| avro("order", &frame(id), &[2])));
    stage
        .run(&format!(
            "run --name order --topics order --to out.order --namespace com.shop --until-end {}",
            pair.to_target()
        ))
        .expect(0, &[]);
    assert_eq!(pair.ids("out.order-value"), [1, 2]);
    assert_eq!(
        stage.read("out.order").into_iter().map(|record| record.value.unwrap()[4]).collect::<Vec<_>>(),
        [2, 1, 2]
    );
}

#[test]
fn a_clash_is_found_before_the_first_write_and_an_import_can_be_repeated() {
    let source: &[_] = &[("a-value", 3, &*one("Z", "int")), ("b-value", 24, &*one("A", "int"))];
    let pair = Pair::new([source, &[("other-value", 24, &one("B", "string"))]]);
    pair.migrate("--preserve-ids --apply")
        .expect(1, &["import-clash", "id 24 stands for another schema", "Nothing was written"]);
    assert_eq!(pair.writes(), [""; 0]);

    let pair = Pair::new([source, &[]]);
    pair.migrate("--preserve-ids --apply").expect(0, &["Registered 2 versions"]);
    assert!(
        pair.writes().iter().all(|request| !request.starts_with("PUT /mode") || request.ends_with("-value?force=true"))
    );
    pair.migrate("--preserve-ids --apply").expect(0, &["Registered 0 versions"]);
    assert_eq!((pair.writes(), pair.ids("a-value"), pair.ids("b-value")), (vec![], vec![3], vec![24]));
    assert!(pair.takes_new_schemas("b-value"));

    let pair = Pair::new([source, &[("b-value", 5, &one("B", "string"))]]);
    pair.migrate("--preserve-ids --apply").expect(1, &["version 1 of b-value is taken by id 5"]);
    assert_eq!(pair.writes(), [""; 0]);
}

#[test]
fn the_mode_is_restored_after_a_failure_and_after_an_interrupt() {
    let schemas: Vec<_> = (0..30).map(|n| one(&format!("R{n}"), "int")).collect();
    let source: Vec<_> = (1..).zip(&schemas).map(|(id, schema)| ("s-value", id, schema.as_str())).collect();
    let pair = Pair::new([&source, &[]]);
    pair.servers[1].fail_matching("POST /subjects/s-value/versions", 500);
    pair.migrate("--preserve-ids --apply").expect(2, &["500"]);
    assert_eq!(pair.writes().last().unwrap(), "DELETE /mode/s-value");

    pair.servers[1].fail_matching("", 0);
    pair.servers[1].set_latency(std::time::Duration::from_millis(30));
    let import = pair.start("--preserve-ids --apply");
    wait_until("the import has begun", || !pair.ids("s-value").is_empty());
    import.signal("INT").expect(2, &["stopped before the end"]);
    assert_eq!(pair.writes().last().unwrap(), "DELETE /mode/s-value");
    pair.servers[1].set_latency(std::time::Duration::ZERO);
    pair.migrate("--preserve-ids --apply").expect(0, &[]);
    assert_eq!(pair.ids("s-value"), (1..=30).collect::<Vec<_>>());
}

#[test]
fn a_registry_without_import_is_refused_before_anything_is_written() {
    let pair = Pair::new([&[("no-import-value", 900, &one("A", "int"))], &[]]);
    let stage = Stage::new();
    let line = format!(
        "migrate --preserve-ids --apply --registry {} --set target.schema.registry.url={}",
        pair.source.url(),
        stage.registry.url()
    );
    stage.folder.run(&line).expect(2, &["has no IMPORT mode"]);
    assert_eq!(stage.history("no-import-value"), [""; 0]);
}

#[test]
fn ids_are_looked_up_in_their_context() {
    let pair = Pair::new([&[("ctx-value", 1, &one("A", "string")), (":.stage:ctx-value", 1, &one("B", "int"))], &[]]);
    pair.migrate("").expect(0, &["other-contexts"]);
    let stage = Stage::with_registry(pair.source.url());
    stage.create("ctx", 1, &[]);
    stage.produce(&[avro("ctx", &frame(1), &[2])]);
    let contexts = "--set source.schema.registry.context=.stage --set target.schema.registry.context=.live";
    let job = format!("--name ctx --topics ctx --to out.ctx {contexts} {}", pair.to_target());
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
    assert!(pair.target.version(":.live:out.ctx-value", 1).unwrap().unwrap().schema.text.contains(r#""B""#));
    assert_eq!(pair.target.subjects().unwrap(), [""; 0]);
}

#[test]
fn deleted_versions_travel_and_a_lost_one_can_be_supplied() {
    let pair = Pair::new([&[("gone-value", 11, &one("M", "int")), ("gone-value", 12, &one("M", "long"))], &[]]);
    pair.source.soft_delete("gone-value", 1).unwrap();
    let stage = Stage::with_registry(pair.source.url());
    stage.create("gone", 1, &[]);
    stage.produce(&[11, 12, 10].map(|id| avro("gone", &frame(id), &[2])));
    let job = format!("--name gone --topics gone --to out.gone {}", pair.to_target());
    stage.run(&format!("plan --scan {job}")).expect(1, &["10: 1 (missing), 11: 1, 12: 1"]);
    stage
        .run(&format!("run {} --until-end", job.replace("--name gone", "--name early").replace("out.", "early.")))
        .expect(1, &["offset 2", "missing.schemas.<subject>.10"]);

    stage.folder.write("old.avsc", one("M", "int").replace(r#""name":"M""#, r#""name":"M","doc":"old""#));
    let job = format!("{job} --set missing.schemas.gone-value.10=old.avsc");
    stage
        .folder
        .run(&format!("migrate --apply --registry {} {job}", pair.source.url()))
        .expect(0, &["register, deleted"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    stage.run(&format!("verify {job}")).expect(0, &["3 records matched"]);
    assert_eq!(pair.ids("out.gone-value"), [2]);
}

#[test]
fn references_levels_metadata_and_other_schema_types_are_carried() {
    for (flags, referred) in [("", 3), ("--preserve-ids", 2)] {
        let address = |doc: &str| one("z.Address", "int").replace(r#""fields""#, &format!(r#""doc":"{doc}","fields""#));
        let other = address("theirs");
        let occupied: &[_] = &[("z.Address", 50, other.as_str())];
        let pair = Pair::new([
            &[("z.Address", 1, &address("one")), ("z.Address", 2, &address("two"))],
            if flags.is_empty() { occupied } else { &[] },
        ]);
        let mut order = SchemaText::new(one("Order", "z.Address"));
        order.references.push(Reference { name: "z.Address".into(), subject: "z.Address".into(), version: 2 });
        order.metadata = Some(json!({ "properties": { "owner": "shop" } }).to_string());
        let mut proto = SchemaText::new("syntax = \"proto3\";\nmessage P {}\n");
        proto.schema_type = "PROTOBUF".into();
        for (subject, schema) in [("a-value", &order), ("p-value", &proto)] {
            pair.source.register(subject, schema).unwrap();
        }
        pair.source.set_level("a-value", Level::FullTransitive).unwrap();

        pair.migrate("--topics p --flatten").expect(1, &["not-avro", "PROTOBUF"]);
        pair.migrate(&format!("--topics a,p --apply {flags}")).expect(0, &[]);
        let copy = |subject| pair.target.schema(SchemaId::Id(pair.ids(subject)[0])).unwrap().unwrap();
        order.references[0].version = referred;
        assert_eq!((copy("a-value"), copy("p-value")), (order, proto));
        assert_eq!(pair.target.level("a-value").unwrap(), Some(Level::FullTransitive));
        assert_eq!(pair.target.version("z.Address", referred).unwrap().unwrap().schema.text.matches("two").count(), 1);
    }
}

#[test]
fn a_protobuf_record_gets_its_new_id_and_is_otherwise_untouched() {
    let pair = Pair::new([&[], &[("other-value", 7, &one("B", "string"))]]);
    let mut proto = SchemaText::new("syntax = \"proto3\";\nmessage P { int32 n = 1; }\n");
    proto.schema_type = "PROTOBUF".into();
    pair.source.register("proto-value", &proto).unwrap();
    let stage = Stage::with_registry(pair.source.url());
    stage.create("proto", 1, &[]);
    stage.produce(&[avro("proto", &frame(1), &[0, 8, 42])]);
    let job = format!("--name proto --topics proto --to out.proto {}", pair.to_target());
    stage.run(&format!("run {job} --until-end --flatten")).expect(1, &["not-avro"]);
    stage.run(&format!("run {job} --until-end")).expect(0, &[]);
    assert_eq!(stage.read("out.proto")[0].value, Some(vec![0, 0, 0, 0, 8, 0, 8, 42]));
    stage.run(&format!("verify {job}")).expect(0, &["1 record matched"]);
}
