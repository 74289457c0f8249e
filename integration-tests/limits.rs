//! Input past a limit is refused by that limit's name, within 1 GB of memory and 5 seconds of CPU.

use reschema_pipeline::file::FileRewriter;
use reschema_pipeline::{Isolated, Job};
use reschema_sandbox::RegistryServer;
use reschema_testkit::record;
use reschema_transform::Part;
use reschema_transform::internal::write_long;
use reschema_wire::{Registry, SchemaText};

use crate::support::{Finished, Folder, job_file, serve};

fn capped(folder: &Folder, line: &str) -> Finished {
    folder.shell(&format!(r#"ulimit -d 1000000 -t 5; exec "$0" {line}"#))
}

/// One block that claims so many records and so many bytes.
fn container(schema: &str, codec: &str, [records, size]: [usize; 2], block: &[u8]) -> Vec<u8> {
    let mut out = b"Obj\x01\x04".to_vec();
    for text in ["avro.schema", schema, "avro.codec", codec] {
        write_long(text.len() as i64, &mut out);
        out.extend(text.bytes());
    }
    out.extend([0; 17]);
    [records, size].into_iter().for_each(|number| write_long(number as i64, &mut out));
    [&out, block, &[0; 16]].concat()
}

fn reused(levels: usize, leaf: &str) -> String {
    (1..levels).fold(record("R0", &[("n", leaf)]), |inner, level| {
        record(&format!("R{level}"), &[("a", &inner), ("b", &format!("\"R{}\"", level - 1))])
    })
}

#[test]
fn schemas() {
    let folder = Folder::new();
    let link = |level: usize| record(&format!("R{level}"), &[("a", &format!("\"R{}\"", level - 1))]);
    let links: Vec<_> = [record("R0", &[])].into_iter().chain((1..300).map(link)).collect();
    capped(folder.write("s", format!("[{}]", links.join(","))), "schema s").expect(1, &["limits.schema.depth"]);
    capped(&folder, "schema s --set limits.schema.depth=1000").expect(0, &["R299"]);
    capped(folder.write("s", "[".repeat(1_000_000)), "schema s").expect(1, &["the limit of 512"]);
    capped(&folder, "schema /dev/zero").expect(1, &["limits.schema.bytes"]);
    capped(folder.write("s", reused(40, r#""int""#)), "schema --flatten s").expect(1, &["limits.flatten.fields"]);
    capped(&folder, "schema --namespace n s").expect(0, &["R39"]);
}

#[test]
fn containers() {
    let folder = Folder::new();
    let file = |schema: &str, codec, records, block: &[u8]| {
        folder.write("in", container(schema, codec, [records, block.len()], block))
    };
    let list = record("L", &[("next", r#"["null","L"]"#)]);
    capped(file(&list, "null", 1, &[vec![2; 4000], vec![0]].concat()), "file in out")
        .expect(1, &["record 1", "limits.datum.depth"]);
    capped(&folder, "file in out --set limits.datum.depth=10000").expect(0, &["1 written"]);
    capped(file(r#""null""#, "null", 1 << 60, &[]), "file in out").expect(1, &["limits.empty.records"]);
    capped(file(&reused(40, r#""null""#), "null", 1, &[]), "file in out").expect(0, &["1 written"]);

    let mut nulls = Vec::new();
    [1 << 60, 0].into_iter().for_each(|number| write_long(number, &mut nulls));
    capped(file(r#"{"type":"array","items":"null"}"#, "null", 1, &nulls), "file in out").expect(0, &["1 written"]);

    capped(folder.write("in", container(r#""int""#, "null", [1, 1 << 50], &[])), "file in out")
        .expect(1, &["limits.block.bytes"]);
    for codec in ["deflate", "snappy", "zstandard", "bzip2", "xz"] {
        let mut block = vec![0; 200_000];
        codec.parse::<apache_avro::Codec>().unwrap().compress(&mut block).unwrap();
        capped(file(r#""int""#, codec, 200_000, &block), "file in out").expect(0, &["200000 written"]);
        capped(&folder, "file in out --set limits.block.bytes=100000").expect(1, &["limits.block.bytes"]);
    }
    // Frames may follow each other, so these few kilobytes hold 2 GB.
    let mut frame = vec![0; 1 << 20];
    "zstandard".parse::<apache_avro::Codec>().unwrap().compress(&mut frame).unwrap();
    capped(file(r#""int""#, "zstandard", 1, &frame.repeat(2000)), "file in out").expect(1, &["limits.block.bytes"]);
}

#[test]
fn documents_and_job_files() {
    let folder = Folder::new();
    capped(folder.write("in", "[".repeat(100_000) + &"]".repeat(100_000)), "file --flatten in -")
        .expect(1, &["limits.json.depth"]);
    capped(&folder, "file /dev/zero - --set limits.json.bytes=1000000").expect(1, &["limits.json.bytes"]);

    let aliases: String = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    for job in [format!("a0: &a0 x\n{aliases}"), format!("a:\n{}x", "- ".repeat(100_000))] {
        capped(folder.write("job", job), "file -c job in -").expect(2, &["job: ", "the limit of"]);
    }
    capped(folder.write("job", "[".repeat(100_000)), "file -c job in -").expect(2, &["job: ", "depth"]);
}

#[test]
fn backtracking() {
    let folder = Folder::new();
    folder.write("job", job_file(&[r"RegexRouter regex=(?=a)(a+)+\1b replacement=x"])).write("s", r#""int""#);
    capped(&folder, &format!("schema -c job s --topic {}", "a".repeat(60))).expect(1, &["limits.regex.steps"]);
}

#[test]
fn replies() {
    let port = serve(None, |_| ("200 OK".into(), format!("[{}\"a\"]", "\"a\",".repeat(20_000_000))));
    let line = format!("migrate --registry http://127.0.0.1:{port}");
    capped(&Folder::new(), &line).expect(2, &["limits.registry.reply.bytes"]);
}

fn flattening_job(limit: Option<(&str, &str)>) -> Job {
    let keys = [("transforms", "flat"), ("transforms.flat.type", "Flatten$Value")].into_iter().chain(limit);
    Job::new(keys.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(), &Isolated).unwrap()
}

#[test]
fn two_jobs_in_one_process_have_their_own_limits() {
    let file = |schema: &str, datum: &[u8]| container(schema, "null", [1, datum.len()], datum);
    let nested = file(&reused(3, r#""int""#), &[0; 4]);
    let mut zeros = vec![0; 5000];
    apache_avro::Codec::Snappy.compress(&mut zeros).unwrap();
    let cases = [
        ("limits.schema.bytes", "10", nested.clone()),
        ("limits.schema.depth", "2", nested.clone()),
        ("limits.flatten.fields", "2", nested.clone()),
        ("limits.datum.depth", "2", nested),
        ("limits.json.depth", "2", br#"{"a":{"b":{"c":1}}}"#.to_vec()),
        ("limits.json.bytes", "5", br#"{"a":1}"#.to_vec()),
        ("limits.block.bytes", "1000", container(&reused(1, r#""int""#), "snappy", [5000, zeros.len()], &zeros)),
        ("limits.empty.records", "2", container(&record("R", &[]), "null", [3, 0], &[])),
    ];
    for (key, value, input) in cases {
        let rewrite = |job: &Job| FileRewriter::new(job, "t", Part::Value).unwrap().file(&input[..], std::io::sink());
        let earlier = flattening_job(None);
        let strict = flattening_job(Some((key, value)));
        let later = flattening_job(None);
        rewrite(&earlier).unwrap();
        let refusal = rewrite(&strict).unwrap_err().to_string();
        assert!(refusal.contains(&format!("the limit of {value} ({key})")), "{refusal}");
        rewrite(&later).unwrap();
    }

    let server = RegistryServer::start().unwrap();
    let strict = flattening_job(Some(("limits.registry.reply.bytes", "1")));
    let subjects = |job: &Job| job.registry_at(&server.url()).unwrap().list_subjects(false).map(|list| list.own);
    assert!(subjects(&strict).unwrap_err().to_string().contains("limits.registry.reply.bytes"));
    assert!(subjects(&flattening_job(None)).unwrap().is_empty());
}

#[test]
fn check_reads_files_and_registered_schemas_under_the_limits_of_its_job() {
    let server = RegistryServer::start().unwrap();
    let deep = reused(3, r#""int""#);
    Registry::builder(&server.url()).build().unwrap().register("t-value", &SchemaText::new(&deep)).unwrap();
    let folder = Folder::new();
    folder.write("t-value.avsc", &deep);
    for line in [format!("check --against {}", server.url()), "check t-value.avsc --against t-value.avsc".to_owned()] {
        capped(&folder, &line).expect(0, &[]);
        capped(&folder, &format!("{line} --set limits.schema.depth=2")).expect(1, &["limits.schema.depth"]);
    }
}

#[test]
fn json_with_very_many_keys_or_very_long_paths() {
    let folder = Folder::new();
    let object =
        |keys: usize| format!("{{{}}}", (0..keys).map(|key| format!(r#""{key:x}":0"#)).collect::<Vec<_>>().join(","));
    folder.write("in", format!(r#"{{"{}":{}}}"#, "k".repeat(100_000), object(20_000)));
    capped(&folder, "file --flatten in out").expect(1, &["limits.path.bytes"]);
    capped(folder.write("in", object(200)), "file --flatten in out --set limits.json.keys=100")
        .expect(1, &["limits.json.keys"]);
}

#[test]
fn very_many_fields_in_a_step_and_very_many_steps() {
    let folder = Folder::new();
    let names = (0..30_000).map(|number| format!("f{number}")).collect::<Vec<_>>();
    folder.write("s", record("R", &names.iter().map(|name| (name.as_str(), r#""int""#)).collect::<Vec<_>>()));
    for step in ["MaskField$Value fields", "ReplaceField$Value include"] {
        folder.write("job", job_file(&[&format!("{step}={}", names.join(","))]));
        capped(&folder, "schema -c job s").expect(0, &["f29999"]);
    }
    folder.write("job", job_file(&["DropHeaders headers=h"; 4000])).write("s", record("R", &[]));
    capped(&folder, "schema -c job s").expect(2, &["limits.chain.steps"]);
    capped(&folder, "schema -c job s --set limits.chain.steps=4000").expect(0, &[]);
}
