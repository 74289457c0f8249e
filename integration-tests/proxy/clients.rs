//! Real clients, through a real registry and a real broker.

use std::process::Command;

use apache_avro::types::Value as Avro;
use schema_registry_converter::avro_common::get_supplied_schema;
use schema_registry_converter::blocking::avro::{AvroDecoder, AvroEncoder};
use schema_registry_converter::blocking::schema_registry::SrSettings;
use schema_registry_converter::schema_registry_common::SubjectNameStrategy;

use super::*;
use crate::support::{SERVICES, Stage, ask_java, class_path, run_python, succeed};

/// `python/registry_clients.py` lists what can be asked.
fn ask_python(question: &Value) -> Value {
    run_python("registry_clients.py", &question.to_string()).parse().unwrap()
}

fn proxies(stage: &Stage, topic: &str) -> [Proxy; 2] {
    let flags = format!("--topics {topic} --namespace com.shop");
    ["producers", "consumers"].map(|audience| Proxy::start(audience, stage.registry.url(), &flags))
}

fn python_through_both_proxies(stage: &Stage, topic: &str) {
    stage.create(topic, 1, &[]);
    let [producers, consumers] = proxies(stage, topic);
    let values = [1, 2, 3].map(|id| json!({ "id": id, "ship": { "city": "Köln", "zip": 50667 } }));
    let write = |registry: &str, value: &Value, registers: bool| {
        let schema = &orders(&[])["schema"];
        ask_python(
            &json!({ "kafka": stage.kafka, "topic": topic, "registry": registry, "write": value, "schema": schema, "register": registers }),
        )
    };
    write(stage.registry.url(), &values[0], true);
    write(&producers.url, &values[1], true);
    write(&producers.url, &values[2], false);
    let bodies: Vec<_> = stage.read(topic).iter().map(|record| record.value.as_ref().unwrap()[6..].to_vec()).collect();
    assert_eq!(bodies, [&bodies[0]; 3].map(Clone::clone));

    let read =
        |registry: &str| ask_python(&json!({ "kafka": stage.kafka, "topic": topic, "registry": registry, "read": 3 }));
    let expected = |first_name: &str, first_version: u8| {
        json!([
            { "name": first_name, "version": first_version, "value": values[0] },
            { "name": "com.shop.orders", "version": 2, "value": values[1] },
            { "name": "com.shop.orders", "version": 2, "value": values[2] },
        ])
    };
    assert_eq!(read(stage.registry.url()), expected("orders", 1));
    // Version 1 is shown as the very schema that version 2 is.
    assert_eq!(read(&consumers.url), expected("com.shop.orders", 2));

    let version = format!("/subjects/{topic}-value/versions/1");
    let whole: Value = consumers.get(&version).ok()["schema"].as_str().unwrap().parse().unwrap();
    assert_eq!(consumers.get(&format!("{version}/schema")).ok(), whole);
}

#[test]
fn pythons_serializers_write_and_read_through_apicurio_2() {
    python_through_both_proxies(&Stage::new(), "proxied-python2");
}

#[test]
fn pythons_serializers_write_and_read_through_apicurio_3() {
    python_through_both_proxies(&Stage::with_apicurio_3(), "proxied-python3");
}

/// It sends no subject with an id.
#[test]
fn schema_registry_converter_writes_and_reads() {
    let stage = Stage::with_apicurio_3();
    let [producers, consumers] = proxies(&stage, "proxied-rust");
    let schema = orders(&["only_here"]);
    let schema = apache_avro::Schema::parse_str(schema["schema"].as_str().unwrap()).unwrap();
    let strategy =
        SubjectNameStrategy::TopicNameStrategyWithSchema("proxied-rust".into(), false, get_supplied_schema(&schema));
    let ship = Avro::Record(vec![("city".into(), "Köln".into()), ("zip".into(), Avro::Int(50667))]);
    let fields = vec![
        ("id", Avro::Long(7)),
        ("ship", Avro::Union(1, ship.into())),
        ("only_here", Avro::Union(0, Avro::Null.into())),
    ];
    let write = |url: &str| AvroEncoder::new(SrSettings::new(url.into())).encode(fields.clone(), &strategy).unwrap();
    let old = write(stage.registry.url());
    let new = write(&producers.url);
    assert!(old[..5] != new[..5] && old[5..] == new[5..]);

    let record = Avro::Record(fields.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect());
    for (url, bytes, name) in [
        (stage.registry.url(), &old, "orders"),
        (stage.registry.url(), &new, "com.shop.orders"),
        (&consumers.url, &old, "com.shop.orders"),
        (&consumers.url, &new, "com.shop.orders"),
    ] {
        let decoded = AvroDecoder::new(SrSettings::new(url.into())).decode(Some(bytes)).unwrap();
        assert_eq!((decoded.name.unwrap().to_string().as_str(), &decoded.value), (name, &record));
    }
}

#[test]
fn a_java_consumer_reads_every_recorded_jdbc_row_into_generated_classes() {
    let stage = Stage::with_apicurio_3();
    let topics = stage.load("shop-jdbc", "proxied.");
    let job = format!(
        "-c {} --topics-regex proxied[.].*",
        reschema_testkit::path("examples/jobs/repair.properties").display()
    );
    stage.run(&format!("plan --for consumers {job} --export schemas")).expect(0, &["0 errors"]);
    let files: Vec<_> =
        stage.folder.list("schemas").iter().map(|name| stage.folder.path("schemas").join(name)).collect();
    let classes = stage.folder.path("java");
    let sources = ask_java([json!({ "ask": "generate", "files": files, "into": classes })]).remove(0);
    let sources = sources.as_array().unwrap().iter().map(|source| source.as_str().unwrap());
    succeed(Command::new("javac").args(["-proc:none", "-cp", &class_path(&SERVICES)]).args(sources));

    let proxy = Proxy::start("consumers", stage.registry.url(), &job);
    let question = |registry: &str, topic: &str| {
        let records = stage.read(topic).len();
        json!({ "ask": "consume-classes", "kafka": stage.kafka, "registry": registry, "topic": topic, "records": records, "folder": classes })
    };
    let questions: Vec<_> = topics.iter().map(|topic| question(&proxy.url, topic)).collect();
    for (question, answer) in questions.iter().zip(ask_java(questions.clone())) {
        let class = format!("com.shop.{}", question["topic"].as_str().unwrap().replace(['.', '-'], "_"));
        assert_eq!(answer["classes"], json!({ class: question["records"] }));
        let versions = stage.registry.versions(&format!("{}-value", question["topic"].as_str().unwrap())).unwrap();
        assert_eq!(answer["versions"], json!(versions));
    }
    let without = ask_java([question(stage.registry.url(), "proxied.shop-customers")]).remove(0);
    assert_eq!(without["classes"].as_object().unwrap().keys().collect::<Vec<_>>(), ["no class customers"]);
}

#[test]
fn the_registrys_own_path_may_stand_in_the_clients_url() {
    let stage = Stage::new();
    let (server, _) = stage.registry.url().split_once("/apis").unwrap();
    let [producers, consumers] = ["producers", "consumers"].map(|audience| Proxy::start(audience, server, SHOP));
    producers.post("/apis/ccompat/v6/subjects/shop-new-value/versions", &orders(&["new"])).ok();
    assert!(stage.history("shop-new-value")[0].contains("com.shop"));
    let id =
        stage.registry.register("shop-old-value", &reschema_wire::SchemaText::new(record("old_table", &[]))).unwrap();
    assert_eq!(name(&consumers.get(&format!("/apis/ccompat/v6/schemas/ids/{id}")).ok()), "com.shop.old_table");
}
