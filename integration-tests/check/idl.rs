//! Avro IDL and protocols, beside Java's compiler.

use std::path::{Path, PathBuf};

use reschema_files::schema_files::{SchemaFiles, read_schema};
use reschema_schema_model::Schema;
use reschema_schema_model::limits::Limits;
use reschema_testkit::{path, random_idl};
use serde_json::{Value, json};

use super::findings;
use crate::support::{Folder, ask_java};

/// Numbers are compared by value, and members in any order.
fn as_json(schema: &str) -> Value {
    serde_json::from_str(&Schema::parse(schema).unwrap().to_string()).unwrap()
}

/// `None` if a type cannot be read, or has a flaw that Java refuses.
fn our_types(file: &Path) -> Option<Vec<Schema>> {
    let schemas = SchemaFiles::read(&[file], &[], &[], &Limits::default()).unwrap().linked.schemas;
    let is_sound = |schema: &Schema| schema.flaws().iter().all(|flaw| !flaw.is_fatal());
    schemas.into_iter().map(|schema| schema.parsed.ok().filter(is_sound)).collect()
}

/// Returns how many files both have compiled.
fn assert_like_java(files: &[PathBuf]) -> usize {
    let answers = ask_java(files.iter().map(|file| json!({ "ask": "idl", "file": file })));
    for (file, java) in files.iter().zip(&answers) {
        let text = std::fs::read_to_string(file).unwrap();
        let ours = our_types(file);
        assert_eq!(ours.is_some(), !java.is_null(), "{java}\n{text}");
        let mut from_protocol = None;
        if let Some(protocol) = java["protocol"].as_str() {
            std::fs::write(file.with_extension("avpr"), protocol).unwrap();
            from_protocol = Some(our_types(&file.with_extension("avpr")).unwrap());
            std::fs::remove_file(file.with_extension("avpr")).unwrap();
        }
        for schema in ours.into_iter().flatten() {
            let theirs = schema.name().map_or(&java["main"], |name| &java["types"][name.as_str()]).as_str().unwrap();
            assert_eq!(as_json(&schema.to_string()), as_json(theirs), "{text}");
            assert!(schema.equals_in_java(&Schema::parse(theirs).unwrap()), "{text}");
        }
        for schema in from_protocol.into_iter().flatten() {
            let theirs = java["types"][schema.name().unwrap().as_str()].as_str().unwrap();
            assert_eq!(as_json(&schema.to_string()), as_json(theirs), "{text}");
        }
    }
    answers.iter().filter(|answer| !answer.is_null()).count()
}

fn copy_of_samples() -> Folder {
    let folder = Folder::new();
    folder.shell(&format!("cp -r '{}' idl", path("testdata/idl").display())).expect(0, &[]);
    folder
}

#[test]
fn every_part_of_the_grammar_gives_javas_schema() {
    let folder = copy_of_samples();
    let files = ["shop", "events", "common/money"].map(|name| folder.path(&format!("idl/{name}.avdl")));
    assert_eq!(assert_like_java(&files), 3);
    assert_eq!(our_types(&files[0]).unwrap().len(), 6);
}

#[test]
fn random_idl_gives_javas_schemas_or_is_refused_by_both() {
    let folder = Folder::new();
    let write = |seed| folder.write(&format!("{seed}/a.avdl"), random_idl(seed)).path(&format!("{seed}/a.avdl"));
    let compiled = assert_like_java(&(0..1500).map(write).collect::<Vec<_>>());
    assert!((700..1450).contains(&compiled), "{compiled}");
}

#[test]
fn other_line_ends_and_encodings_give_the_same_schema() {
    let folder = copy_of_samples();
    let command = "schema idl/shop.avdl#com.shop.Order";
    let clean = folder.run(command).expect(0, &["com.audit"]).out;
    let text = String::from_utf8(folder.read("idl/shop.avdl")).unwrap();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.replace('\n', "\r\n").into_bytes(), format!("\u{feff}{}", text.trim_end()).into_bytes(), utf16] {
        assert_eq!(folder.write("idl/shop.avdl", saved).run(command).expect(0, &[]).out, clean);
    }
}

#[test]
fn an_error_has_its_file_and_line() {
    let folder = Folder::new();
    folder.write("broken.avdl", "namespace a;\n\nrecord {");
    for (text, line, words) in [
        ("record A {\n int a\n int b; }", 3, "`;` was expected, and `int` was found"),
        ("record A {\n\n Missing m; }", 3, "`Missing` is used but not defined"),
        ("\nimport idl \"none.avdl\";", 2, "\"none.avdl\" was not found"),
        ("import idl \"broken.avdl\";", 1, "\"broken.avdl\" cannot be read: line 3"),
        ("record A {\n @x(1) A a; }", 2, "put @x before the field's name"),
        ("record A {\n string s = \"a\n; }", 2, "does not end on its line"),
        ("\n/* open", 2, "never ends"),
        ("record A {\n long n = 99999999999999999999; }", 2, "a JSON value"),
        ("record A {}\nrecord A { int a; }", 2, "two different definitions"),
        ("{\"type\": \"int\"}", 1, "`protocol`, `record`"),
        (&format!("schema {}int;", "array<".repeat(100_000)), 1, "deeper than the limit"),
    ] {
        let error =
            read_schema(&folder.write("a.avdl", text).path("a.avdl"), &[], &Limits::default()).unwrap().unwrap_err();
        assert!(error.line == line && error.message.contains(words), "{error}");
    }
    folder.run("schema a.avdl").expect(1, &["a.avdl: line 1"]);
    folder.run("check a.avdl --against a.avdl").expect(1, &["a.avdl:1: error unreadable-schema"]);
}

#[test]
fn idl_and_protocols_work_wherever_a_schema_file_does() {
    let folder = Folder::new();
    folder
        .write("two.avdl", "@namespace(\"n\") protocol P { record A { int a; B? b = null; } record B {} record C {} }");
    folder.run("schema two.avdl").expect(1, &["no main schema", "n.A, n.B, n.C", "two.avdl#n.A"]);
    folder.run("schema two.avdl#n.X").expect(1, &["no type `n.X`"]);
    folder.write("in.json", r#"{"a": 1}"#).run("file --conform two.avdl#n.A in.json out.avro").expect(0, &[]);
    assert!(String::from_utf8_lossy(&folder.read("out.avro")).contains(r#""name":"B""#));

    folder.write("lib/p.avpr", r#"{"protocol":"m.P","types":[{"type":"fixed","name":"Id","size":2}]}"#);
    folder.write("user.avsc", r#"["n.B", "m.Id"]"#);
    folder.run("schema user.avsc --ref lib").expect(0, &[r#""size": 2"#, r#""name": "B""#]);
    folder.run("schema lib/p.avpr").expect(0, &[r#""size": 2"#]);
}

#[test]
fn a_type_of_idl_is_followed_by_its_name_and_reported_on_its_line() {
    let folder = Folder::new();
    let protocol = |types: &str| format!("@namespace(\"n\") protocol P {{\n{types}\n}}");
    folder.write(
        "old/p.avdl",
        protocol("record A { long a; Part p; }\nrecord Part {}\nrecord B { long b; }\nrecord Gone {}"),
    );
    folder.write("new/p.avdl", protocol("record Batch { array<A> all; }\n\nrecord A {\n int a; }"));
    folder.write("new/b.avsc", r#"{"type":"record","name":"n.B","fields":[{"name":"b","type":"int"}]}"#);
    let report = folder.run("check new --against old --format json").expect(1, &[]).json();
    assert_eq!(findings(&report), ["b type-mismatch b", "n.A type-mismatch a"]);
    assert_eq!(report["subjects"][2]["findings"][0]["line"], 5);
    assert_eq!(super::notices(&report), ["subject-gone n.Gone"]);

    folder.write("new/p.avdl", "protocol P {");
    let report = folder.run("check new --against old --format json").expect(1, &[]).json();
    assert_eq!((findings(&report).len(), super::notices(&report)), (2, vec![]));
}
