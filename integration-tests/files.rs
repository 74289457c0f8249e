//! `schema` and `file`.

use std::str::FromStr;

use apache_avro::types::Value;
use apache_avro::{Codec as Compression, Reader, Writer};
use reschema_testkit::{Codec, Generator, plain, record};
use serde_json::json;

use crate::support::{Folder, ask_java};

fn container(codec: &Codec, compression: &str, values: &[Value]) -> Vec<u8> {
    let mut writer =
        Writer::with_codec(&codec.schema, Vec::new(), Compression::from_str(compression).unwrap()).unwrap();
    writer.add_user_metadata("owner".to_owned(), "shop").unwrap();
    writer.extend_from_slice(values).unwrap();
    writer.into_inner().unwrap()
}

pub fn values(file: &[u8]) -> Vec<serde_json::Value> {
    Reader::new(file).unwrap().map(|value| plain(&value.unwrap())).collect()
}

#[test]
fn every_codec_is_read_and_kept_with_the_metadata() {
    for (seed, compression) in ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"].into_iter().enumerate() {
        let mut generator = Generator::new(seed as u64);
        let schema = generator.schema();
        let codec = Codec::new(&schema.to_string());
        let input: Vec<_> = (0..2000).map(|_| codec.decode(&generator.datum(&schema)).unwrap()).collect();
        let folder = Folder::new();
        folder
            .write("in", container(&codec, compression, &input))
            .run("file --flatten in out")
            .expect(0, &["2000 written"]);
        let output = folder.read("out");
        assert!(
            values(&output) == input.into_iter().map(|value| plain(&codec.flatten(value, "_"))).collect::<Vec<_>>()
        );
        assert_eq!(Reader::new(&output[..]).unwrap().user_metadata()["owner"], b"shop");
        assert!(
            compression == "null"
                || String::from_utf8_lossy(&output).split("avro.codec").any(|rest| rest[1..].starts_with(compression))
        );
    }
}

#[test]
fn a_failure_leaves_no_partial_output() {
    let codec = Codec::new(&record("R", &[("n", r#""long""#)]));
    let whole = container(
        &codec,
        "null",
        &(0..50_000).map(|n| Value::Record(vec![("n".into(), Value::Long(n))])).collect::<Vec<_>>(),
    );
    let folder = Folder::new();
    folder
        .write("cut", &whole[..whole.len() - 30])
        .write("bad.json", "{\"a\":1}\n\n{\"a\":[1 2]}\n")
        .write("kept", "before");
    folder.run("file cut new").expect(1, &["cut: block", "ends too soon"]);
    folder.run("file --flatten bad.json kept").expect(1, &["bad.json: line 3", "not valid JSON"]);
    assert_eq!(
        (folder.list(""), folder.read("kept")),
        (["bad.json", "cut", "kept"].map(String::from).into(), b"before".into())
    );
}

#[test]
fn null_and_empty_stay_distinct_in_files() {
    let codec = Codec::new(&record("R", &[("b", r#"["null","bytes"]"#)]));
    let input = [&[0][..], &[2, 0], &[2, 2, 7]].map(|datum| codec.decode(datum).unwrap());
    let folder = Folder::new();
    folder.write("job", "transforms=x\ntransforms.x.type=ExtractField$Value\ntransforms.x.field=b");
    folder.write("in", container(&codec, "null", &input)).run("file -c job in out").expect(0, &[]);
    assert_eq!(values(&folder.read("out")), [json!(null), json!(""), json!("07")]);
    folder.write("in.json", "\u{feff}{\n  \"b\": [1, \"a b\"]\n}\r\nnull\n{\"b\":\"\"}");
    assert_eq!(folder.run("file -c job in.json -").expect(0, &[]).out, "[1,\"a b\"]\nnull\n\"\"\n");
}

#[test]
fn schema_resolves_references_and_names_what_it_cannot_rewrite() {
    let folder = Folder::new();
    folder
        .write("types/a.avsc", record("x.A", &[("b", r#""x.B""#)]))
        .write("types/b.avsc", record("x.B", &[("id", r#""int""#)]));
    folder
        .write("r.avsc", record("R", &[("a", r#""x.A""#)]))
        .write("clash.avsc", record("R", &[("b", r#""x.B""#), ("b_id", r#""int""#)]));
    folder.run("schema --flatten r.avsc").expect(1, &["r.avsc: line 1", "`x.A`", "--ref"]);
    folder.run("schema --flatten r.avsc --ref types").expect(0, &["a_b_id"]);
    let drop_all = "schema r.avsc --ref types --set transforms=f --set transforms.f.type=Filter";
    folder.run(drop_all).expect(1, &["drop every record", "`r`, which comes from the file's name"]);
    folder.run(&format!("{drop_all} --topic t")).expect(1, &["the topic name `t`; if"]);
    assert!(!folder.run("schema --flatten r.avsc --ref types --key").expect(0, &[]).out.contains("a_b_id"));
    folder
        .run("schema --flatten clash.avsc --ref types")
        .expect(1, &["clash.avsc:", "`b.id`", "set transforms.flatten.delimiter=__"]);
    let forged =
        folder.write("odd.avsc", record("R", &[(r"a\u001b[2J", r#""int""#)])).run("schema --namespace n odd.avsc");
    assert!(!forged.expect(1, &["SanitizeNames"]).err.contains('\u{1b}'));
}

#[test]
fn java_reads_random_rewritten_records_as_the_reference_does() {
    let chain = reschema_transform::Chain::from_config(reschema_testkit::chain(&[
        "Flatten$Value",
        "SetSchemaMetadata$Value schema.name=a.B",
    ]))
    .unwrap();
    let mut questions = Vec::new();
    let mut expected = Vec::new();
    for seed in 0..300 {
        use reschema_transform::{Input, Part, Record};
        let mut generator = Generator::new(seed);
        let schema = generator.schema();
        let codec = Codec::new(&schema.to_string());
        let datum = generator.datum(&schema);
        let mut out = Vec::new();
        let mut plan = chain.plan(
            "t",
            Input::Bytes,
            Input::Avro(reschema_schema_model::Schema::parse(&schema.to_string()).unwrap()),
        );
        let rewritten = plan.apply(Record::new(None, Some(&datum))).unwrap().unwrap();
        rewritten.write(Part::Value, &mut out).unwrap();
        questions.push(json!({ "ask": "decode", "schema": rewritten.outcome().schema(Part::Value).unwrap().to_string(), "hex": hex::encode(out) }));
        expected.push(plain(&codec.flatten(codec.decode(&datum).unwrap(), "_")));
    }
    ask_java(questions).iter().zip(&expected).for_each(|(java, expected)| assert_eq!(java, expected));
}

#[test]
fn primitives_errors_empty_records_and_empty_files_pass() {
    let error = r#"{"type":"error","name":"E","fields":[{"name":"n","type":"int"}]}"#;
    let folder = Folder::new();
    for (schema, datums) in
        [(r#""string""#, &[&[2, 97][..], &[0]][..]), (&record("R", &[]), &[&[], &[]]), (r#""int""#, &[])]
    {
        let codec = Codec::new(schema);
        let input =
            container(&codec, "null", &datums.iter().map(|datum| codec.decode(datum).unwrap()).collect::<Vec<_>>());
        let flag = if schema.contains("record") { "--flatten" } else { "" };
        folder
            .write("in", &input)
            .run(&format!("file {flag} in out"))
            .expect(0, &[&format!("{} written", datums.len())]);
        assert_eq!(values(&folder.read("out")), values(&input));
    }
    let schema = folder.write("e", error).run("schema --flatten --namespace n e").expect(0, &[]).json();
    assert_eq!(json!([schema["type"], schema["namespace"]]), json!(["error", "n"]));
    assert_eq!(folder.write("in", "").run("file --flatten in -").expect(0, &["0 written"]).out, "");
}

#[test]
fn blocks_keep_their_order_across_threads() {
    let codec = Codec::new(r#""long""#);
    let folder = Folder::new();
    let input = container(&codec, "snappy", &(0..400_000).map(|number| Value::Long(number << 20)).collect::<Vec<_>>());
    folder.write("in", &input).run("file in out").expect(0, &[]);
    assert!(input.len() > 1 << 20 && values(&folder.read("out")) == values(&input));
}

#[test]
fn of_several_faults_across_threads_the_first_is_reported() {
    let codec = Codec::new(&record("R", &[("text", r#""string""#), ("flag", r#""boolean""#)]));
    let row = |number| {
        let text = "x".repeat(1000) + if number < 700 { "" } else { "damaged" };
        Value::Record(vec![("text".into(), Value::String(text)), ("flag".into(), Value::Boolean(true))])
    };
    let mut input = container(&codec, "null", &(1..2000).map(row).collect::<Vec<_>>());
    for end in 0..input.len() {
        if input[..=end].ends_with(b"damaged\x01") {
            input[end] = 7;
        }
    }
    input.truncate(input.len() - 30);
    Folder::new().write("in", input).run("file in out").expect(1, &["record 700", "in `flag`"]);
}

#[test]
fn json_in_utf_16_gives_the_same_and_broken_text_is_refused() {
    let text = "\u{feff}{\"a\":{\"b\":\"é😀\"}}\r\n";
    let folder = Folder::new();
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let whole: Vec<_> = text.encode_utf16().flat_map(bytes).collect();
        for input in [&whole, &whole[2..]] {
            assert_eq!(folder.write("in", input).run("file --flatten in -").expect(0, &[]).out, "{\"a.b\":\"é😀\"}\n");
        }
        folder.write("in", &whole[..whole.len() - 1]).run("file in out").expect(2, &["broken UTF-16"]);
    }
}

#[test]
fn every_line_end_counts_once_and_a_list_of_records_gets_advice() {
    let folder = Folder::new();
    for end in ["\n", "\r\n", "\r"] {
        let text = ["{\"a\":", "{\"b\":1}}", "", "{}", ""].join(end);
        assert_eq!(folder.write("in", &text).run("file --flatten in -").expect(0, &[]).out, "{\"a.b\":1}\n{}\n");
        folder.write("in", text + "?").run("file in -").expect(1, &["line 5"]);
    }
    folder.write("in", "[ {\"a\":1} ]").run("file --flatten in -").expect(1, &["jq -c"]);
}

#[test]
fn an_output_whose_name_promises_another_format_is_warned_of() {
    let folder = Folder::new();
    folder.write("a.json", "{}").write("s.avsc", record("R", &[]));
    folder.run("file a.json a.AVRO").expect(0, &["a.AVRO holds JSON", "target.value.format"]);
    assert!(!folder.run("file a.json b.avro --conform s.avsc").expect(0, &[]).err.contains("despite"));
    folder.run("file b.avro b.json").expect(0, &["set target.value.format=json"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_leaves_no_temporary_file() {
    for signal in ["HUP", "TERM"] {
        let folder = Folder::new();
        folder.shell("mkfifo in; mkdir out").expect(0, &[]);
        // The input never ends, as this end of the pipe stays open.
        let mut input = std::fs::File::options().read(true).write(true).open(folder.path("in")).unwrap();
        std::io::Write::write_all(&mut input, "{}\n".repeat(1000).as_bytes()).unwrap();
        // The tests themselves may run under `nohup`.
        let running = folder.start_shell(r#"exec env --default-signal=HUP "$0" file in out/a.json"#);
        crate::support::wait_until("the output is begun", || !folder.list("out").is_empty());
        assert_ne!(running.signal(signal).status, Some(0));
        assert_eq!(folder.list("out"), [""; 0]);
    }
}
