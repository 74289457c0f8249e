//! Job files in every form, and what is said about wrong ones. No server is needed, nor called.

use reschema_testkit::{path, record};
use serde_json::json;

use crate::support::{Finished, Folder, reschema};

fn nested() -> String {
    let name = record("Name", &[("first", r#""string""#), ("middle", r#"["null","string"]"#), ("last", r#""string""#)]);
    record("Event", &[("content", &record("Content", &[("id", r#""int""#), ("name", &name)]))])
}

#[test]
fn a_fragment_without_braces_flattens_json_with_dots_and_avro_with_underscores() {
    let folder = Folder::new();
    let job = r#""transforms": "flatten",
"transforms.flatten.type": "org.apache.kafka.connect.transforms.Flatten$Value",
"transforms.flatten.delimiter": ".""#;
    folder.write("job", job).write("e.avsc", nested());
    folder.write("in.json", r#"{"content":{"id":42,"name":{"first":"David","middle":null,"last":"Wong"}}}"#);
    let flat =
        r#"{"content.id":42,"content.name.first":"David","content.name.middle":null,"content.name.last":"Wong"}"#;
    assert_eq!(folder.run("file -c job in.json -").expect(0, &[]).out, format!("{flat}\n"));
    folder.run("schema -c job e.avsc").expect(2, &["job: transforms.flatten.delimiter", "use `_`"]);
    folder
        .run("schema -c job e.avsc --set transforms.flatten.delimiter=_")
        .expect(0, &["content_id", "content_name_first"]);
}

#[test]
fn an_alias_in_two_cases_and_a_bare_number_are_understood() {
    let job = r#"{"transforms": "TransformSchema",
 "transforms.TransformSchema.type": "org.apache.kafka.connect.transforms.SetSchemaMetadata$Value",
 "transforms.TransformSchema.schema.namespace": "my.new.namespace",
 "transforms.transformschema.schema.name": "NewSchemaName",
 "transforms.TransformSchema.schema.version": 42}"#;
    let schema = Folder::new()
        .write("job", job)
        .write("e.avsc", nested())
        .run("schema -c job e.avsc")
        .expect(0, &["letter case"])
        .json();
    assert_eq!(
        json!([schema["namespace"], schema["name"], schema["connect.version"]]),
        json!(["my.new.namespace", "NewSchemaName", 42])
    );
}

#[test]
fn every_form_gives_the_same_job() {
    let properties = "# job\r\n! too\r\ntransforms : f\r\ntransforms.f.type=Flatten\\\r\n  $Value\r\ntransforms.f.delimiter=\\u005f_  \r\n";
    let keys = r#""transforms":"f","transforms.f.type":"Flatten$Value","transforms.f.delimiter":"__""#;
    let forms: [Vec<u8>; 6] = [
        properties.into(),
        format!("\u{feff}{properties}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{{{keys}}}").into(),
        format!(
            r#"{{"name":"c","config":{{"connector.class":"x.Y","connection.password":"${{file:/none:p}}",{keys}}}}}"#
        )
        .into(),
        "transforms: f\ntransforms.f.type: Flatten$Value\ntransforms.f.delimiter: __\n".into(),
        format!(
            "kind: KafkaConnector\nmetadata:\n  name: c\nspec:\n  class: x.Y\n  tasksMax: 2\n  config: {{{keys}}}\n"
        )
        .into(),
    ];
    for form in forms {
        Folder::new()
            .write("job", form)
            .write("e.avsc", nested())
            .run("schema -c job e.avsc")
            .expect(0, &["content__name__last"]);
    }
}

#[test]
fn a_bad_job_is_status_2_with_its_key_before_any_call() {
    let base = "name=n\ntopics=t\ntarget.topic=u\nsource.bootstrap.servers=127.0.0.1:1\nsource.schema.registry.url=http://127.0.0.1:1\n";
    for (line, expected) in [
        ("topic.regex=a", "job: topic.regex: unknown key; did you mean `topics.regex`?"),
        ("transform.a.type=Filter", "did you mean `transforms.a.type`?"),
        ("target.topics=a", "did you mean `target.topic`?"),
        ("security.protocol=SSL", "did you mean `source.security.protocol`?"),
        ("source.linger.mss=1", "job: source.linger.mss:"),
        ("source.enable.auto.commit=true", "so that no record is lost"),
        ("value.format=xml", "job: value.format: `xml` is not supported"),
        ("topics.regex=a", "keep one"),
        ("transforms=\"a,b\"", "job: transforms: its quotes"),
        ("```", "job: the file has a Markdown code fence"),
        ("name=other", "job: name: is given twice"),
        ("source.sasl.password=${env:NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("transforms=f\ntransforms.f.type=Flatten$Value\ntransforms.f.delimiter=.", "job: transforms.f.delimiter"),
        (
            "key.converter=com.example.StringConverter",
            "job: key.converter: `com.example.StringConverter` is not supported",
        ),
        ("source.linger.ms=${env:TEST_SECRET}", "job: source.linger.ms"),
        ("target.schema.registry.url=http://me:hunter2/x@host", "job: target.schema.registry.url"),
    ] {
        let finished = Folder::new().write("job", format!("{base}{line}")).run("run -c job").expect(2, &[expected]);
        assert!(!finished.err.contains("hunter2") && !finished.err.contains("Kafka at"), "{}", finished.err);
    }
    Folder::new().write("job", "# nothing\n").run("run -c job").expect(2, &["job: the file holds no keys"]);
    reschema("run --name n --topics t --to fixed.").expect(2, &["single quotes"]);
}

#[test]
fn every_example_loads() {
    let folder = Folder::new();
    let jobs: Vec<_> = std::fs::read_dir(path("examples/jobs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!jobs.is_empty());
    // That one is for other records, and has a test of its own.
    for job in jobs.into_iter().filter(|job| !job.ends_with("conform.properties")) {
        folder
            .write("job", std::fs::read(job).unwrap())
            .write("order.avsc", std::fs::read(path("examples/order.avsc")).unwrap());
        folder.run("schema -c job order.avsc").expect(0, &["fields"]);
    }
}

#[test]
fn a_part_that_the_shell_ate_is_named_and_a_saved_reply_is_a_schema() {
    let folder = Folder::new();
    folder.write(
        "reply",
        json!({ "subject": "e-value", "id": 1, "schema": format!("// note\n{}", nested()) }).to_string(),
    );
    folder.run("schema reply --flatten").expect(0, &["content_id"]);
    folder
        .shell(r#""$0" schema reply --set transforms=f --set transforms.f.type=Flatten$Value"#)
        .expect(2, &["$Value", "shell"]);
}

/// What the job does to an empty JSON document.
fn applied(job: impl AsRef<[u8]>) -> Finished {
    let folder = Folder::new();
    folder.write("vault/pin", "0042\n").write("vault/all", "pin=7");
    folder.write("job", job).write("in.json", "{}").run("file -c job in.json -")
}

fn inserting(value: &str) -> String {
    format!(
        "transforms: a\ntransforms.a.type: InsertField$Value\ntransforms.a.static.field: f\ntransforms.a.static.value: {value}\n"
    )
}

#[test]
fn a_value_in_yaml_is_its_text_as_written() {
    for text in ["007", "0x1F", "True", "1e3", "1.50", "1_000", "no", "2024-01-01", "12345678901234567890123"] {
        assert_eq!(applied(inserting(text)).expect(0, &[]).json(), json!({ "f": text }));
    }
}

#[test]
fn the_forms_of_servers_and_operators_load() {
    let properties = inserting("x").replace(": ", "=");
    let indented =
        |depth: usize| inserting("x").lines().map(|line| format!("{:depth$}{line}\n", "")).collect::<String>();
    let keys = r#""transforms":"a","transforms.a.type":"InsertField$Value","transforms.a.static.field":"f","transforms.a.static.value":"x""#;
    let of_connectors = "connector.class=x.Y\nerrors.max.retries=3\nsource.struct.version=v2\nerror.path=/e\n";
    for form in [
        format!("! The job\n{}", inserting("x").replace(": ", " : ")),
        format!("# The job\n{properties}").replace('\n', "\r"),
        format!(
            "debezium.sink.type=http\nquarkus.log.level=INFO\n{}",
            properties.replace("transforms", "debezium.transforms")
        ),
        properties.lines().map(|line| format!("\u{a0}\u{a0}{line}\n")).collect(),
        format!("{properties}{of_connectors}transforms.a.plugin.version=1.0"),
        format!(r#"{{"_comment":"one",{keys},"_comment":"two"}}"#),
        format!(
            "apiVersion: platform.confluent.io/v1beta1\nkind: Connector\nspec:\n  class: x.Y\n  configs:\n{}",
            indented(4)
        ),
        format!(
            "kind: KafkaConnect\nspec:\n  config:\n    group.id: g\n---\nkind: KafkaConnector\nspec:\n  config:\n{}---\n",
            indented(4)
        ),
    ] {
        assert_eq!(applied(&form).expect(0, &[]).json(), json!({ "f": "x" }), "{form}");
    }
    for key in ["%prod.debezium.transforms", "DEBEZIUM_TRANSFORMS"] {
        applied(format!("{key}=a")).expect(2, &[key, "write debezium.transforms"]);
    }
    applied(inserting("x").replace('$', "$$")).expect(2, &["a doubled `$`"]);
    applied("CREATE SOURCE CONNECTOR c WITH ('transforms' = 'a');").expect(2, &["ksqlDB"]);
    applied(format!("curl -X PUT http://connect/connectors/c/config -d '{{{keys}}}'")).expect(2, &["a curl command"]);
}

#[test]
fn a_config_provider_fills_in_its_secret_or_is_refused() {
    let with = |value: &str, keys: &str| applied(format!("{}{keys}", inserting(value)).replace(": ", "="));
    let file_provider = "config.providers.secrets.class: org.apache.kafka.common.config.provider.FileConfigProvider";
    for (value, keys, expected) in [
        ("${directory:vault:pin}", "", "0042"),
        ("${secrets:vault/all:pin}", file_provider, "7"),
        ("${secrets:a:b}", "config.providers.secrets.class: none", "${secrets:a:b}"),
        ("${topic}", "", "${topic}"),
    ] {
        assert_eq!(with(value, keys).expect(0, &[]).json()["f"], expected);
    }
    with("${secrets:a:b}", "").expect(2, &["transforms.a.static.value: there is no config provider `secrets`"]);
    with("${directory:vault:../job}", "").expect(2, &["the name of a file in that folder"]);
}
