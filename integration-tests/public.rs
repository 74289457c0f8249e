//! Files that others wrote. They are not in this repository, so the group runs only when asked for:
//! `RESCHEMA_PUBLIC_FILES=DIR cargo test --workspace public:: -- --ignored`.

use std::path::PathBuf;

use apache_avro::Reader;
use reschema_testkit::{Codec, plain, record};

use crate::files::values;
use crate::support::Folder;

fn root() -> PathBuf {
    let holds = "RESCHEMA_PUBLIC_FILES names a folder with folders of Avro files, and connector-configs.jsonl";
    std::env::var_os("RESCHEMA_PUBLIC_FILES").expect(holds).into()
}

fn files(extension: &str) -> Vec<PathBuf> {
    let folders =
        std::fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path()).filter(|folder| folder.is_dir());
    let files = folders.flat_map(|folder| std::fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|file| file.extension().is_some_and(|actual| actual == extension)).collect();
    assert!(!files.is_empty());
    files
}

#[test]
#[ignore = "needs RESCHEMA_PUBLIC_FILES"]
fn containers_are_copied_and_flattened() {
    for file in files("avro") {
        let input = std::fs::read(&file).unwrap();
        let folder = Folder::new();
        folder.write("in", &input).run("file in copy").expect(0, &[]);
        folder.run("file --flatten in flat").expect(0, &[]);
        let reader = Reader::new(&input[..]).unwrap();
        let codec = Codec::new(&reader.writer_schema().canonical_form());
        let flat: Vec<_> = reader.map(|value| plain(&codec.flatten(value.unwrap(), "_"))).collect();
        assert!(
            values(&folder.read("copy")) == values(&input) && values(&folder.read("flat")) == flat,
            "{}",
            file.display()
        );
    }
}

#[test]
#[ignore = "needs RESCHEMA_PUBLIC_FILES"]
fn schemas_keep_their_meaning() {
    for file in files("avsc") {
        let input = std::fs::read_to_string(&file).unwrap();
        let folder = Folder::new();
        let printed = folder.write("in", &input).run("schema in").expect(0, &[]).out;
        // One file has a comment, which only Java's parser and ours take.
        if let Ok(original) = apache_avro::Schema::parse_str(&input) {
            assert_eq!(
                apache_avro::Schema::parse_str(&printed).unwrap().canonical_form(),
                original.canonical_form(),
                "{}",
                file.display()
            );
        }
        folder.run("schema --flatten in").expect(0, &["fields"]);
    }
}

/// A job that loads may still not fit the schema, which is status 1.
#[test]
#[ignore = "needs RESCHEMA_PUBLIC_FILES"]
fn connector_configurations_load() {
    let lines = std::fs::read_to_string(root().join("connector-configs.jsonl")).unwrap();
    let folder = Folder::new();
    let mut refusals = Vec::new();
    folder.write("s.avsc", record("R", &[("id", r#""int""#)]));
    for line in lines.lines() {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap();
        let finished = folder.write("job", entry["config"].to_string()).run("schema -c job s.avsc");
        if !matches!(finished.status, Some(0 | 1)) {
            refusals.push(finished.expect(2, &["job: transforms."]).err);
        }
    }
    assert!(lines.lines().count() - refusals.len() >= 162, "{}", refusals.concat());
}
