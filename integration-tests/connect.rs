//! Random chains through Connect's and Debezium's own jars, and through us.

use reschema_sandbox::Capture;
use reschema_schema_model::Schema;
use reschema_testkit::{Codec, Generator, chain, plain, random_step, testdata};
use reschema_transform::{Chain, Error, Input, Part, Plan, Record};
use serde_json::{Value, json};

use crate::support::ask_java;

const TIMESTAMP: i64 = 1_735_603_200_123;
const FIELDS: [&str; 7] = ["whole", "real", "text", "flag", "time", "date", "inner"];

fn plan(steps: &[String], input: Input) -> Plan {
    Chain::from_config(config(steps)).unwrap().plan("db-t", Input::Bytes, input)
}

fn config(steps: &[String]) -> Vec<(String, String)> {
    chain(&steps.iter().map(String::as_str).collect::<Vec<_>>())
}

fn question(steps: &[String], values: Value) -> Value {
    json!({ "ask": "connect", "config": config(steps).into_iter().collect::<Value>(), "timestamp": TIMESTAMP, "values": values })
}

/// In the form of `Connect.java`, with `show` for a key's or value's schema and bytes.
fn ours(
    plan: &mut Plan,
    value: Option<&[u8]>,
    mut show: impl FnMut(Option<&Schema>, &[u8]) -> Value,
) -> Result<Value, Error> {
    let record = Record::new(None, value).with_position(2, 7).with_timestamp(Some(TIMESTAMP));
    let Some(rewritten) = plan.apply(record)? else { return Ok(Value::Null) };
    let mut shown = json!({ "topic": rewritten.outcome().topic(), "headers": [] });
    for part in Part::BOTH {
        let mut out = Vec::new();
        shown[part.to_string()] =
            if rewritten.write(part, &mut out)? { show(rewritten.outcome().schema(part), &out) } else { Value::Null };
    }
    for (index, name) in rewritten.added_headers().iter().enumerate() {
        let mut out = Vec::new();
        let value = rewritten.write_header(index, &mut out)?.then(|| String::from_utf8(out).unwrap());
        shown["headers"].as_array_mut().unwrap().push(json!([name, value]));
    }
    Ok(shown)
}

fn parsed(mut answer: Value) -> Value {
    for part in ["key", "value"] {
        if let Some(text) = answer[part].as_str() {
            answer[part] = serde_json::from_str(text).unwrap();
        }
    }
    answer
}

/// Connect adds a null for a field that a step names and a document lacks.
fn without_nulls(mut value: Value) -> Value {
    if let Some(members) = value.as_object_mut() {
        members.values_mut().for_each(|member| *member = without_nulls(member.take()));
        members.retain(|_, member| !member.is_null());
    }
    value
}

fn document(rng: &mut fastrand::Rng) -> String {
    let time = rng.i64(-70_000_000_000..4_000_000_000) * rng.choice([1, 1000]).unwrap();
    let mut pick = |choices: &[&'static str]| if rng.u8(..12) == 0 { "null" } else { rng.choice(choices).unwrap() };
    format!(
        r#"{{"whole":{},"real":{},"text":{},"flag":{},"time":{time},"date":{},"inner":{{"a":[1],"b":{{"c":"d"}}}}}}"#,
        pick(&["0", "-1", "300", "70000", "9223372036854775807"]),
        pick(&["0.1", "-2.75", "1e10", "1.0e-5", "300.9", "3e9"]),
        pick(&[r#""42""#, r#""-7""#, r#"" 1.5""#, r#""TRUE""#, r#""a\"\u00e9\n""#, r#""""#]),
        pick(&["true", "false"]),
        pick(&[
            r#""2024-02-29""#,
            r#""19691231""#,
            r#""2001-09-09T01:46:40.500-05:30""#,
            r#""1400-03-01""#,
            r#""07-jul-99""#,
            r#""31-December-20""#
        ]),
    )
}

#[test]
fn random_chains_on_json_agree_with_connect() {
    let cases: Vec<_> = (0..1500)
        .map(|seed| {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let steps: Vec<_> = (0..rng.usize(1..5)).map(|number| random_step(rng, &FIELDS, number)).collect();
            (steps, [(); 6].map(|()| document(rng)))
        })
        .collect();
    let mut compared = 0;
    let mut wrong = Vec::new();
    for ((steps, documents), answers) in
        cases.iter().zip(ask_java(cases.iter().map(|(steps, documents)| question(steps, json!(documents)))))
    {
        let mut plan = plan(steps, Input::Json);
        let has = |name: &str| steps.iter().any(|step| step.starts_with(name));
        for (document, theirs) in documents.iter().zip(answers.as_array().unwrap()) {
            let ours = ours(&mut plan, Some(document.as_bytes()), |_, bytes| serde_json::from_slice(bytes).unwrap());
            // Each of these is a row of the table of differences.
            let is_deliberate = match (&ours, theirs["error"].as_str()) {
                (Err(_), Some(_)) => true,
                // A value that a later step discards is never converted.
                (Ok(_), Some(_))
                    if steps[1..]
                        .iter()
                        .any(|step| ["Mask", "Replace", "Extract"].iter().any(|name| step.starts_with(name))) =>
                {
                    true
                }
                (Ok(_), Some(error)) if error.contains("objects as timestamps") && has("Cast") => true,
                (Ok(ours), Some(_)) => ours["value"].is_null() && has("ExtractField"),
                (Ok(_), None) if has("Cast$Value spec=time:float32") => true,
                (Ok(_), None)
                    if has("TimestampConverter$Value field=whole") && document.contains(&i64::MAX.to_string()) =>
                {
                    true
                }
                (Err(error), None) => {
                    ["duplicate-field", "not a valid date", "is not a single value", "too far from 1970"]
                        .iter()
                        .any(|words| error.to_string().contains(words))
                }
                (Ok(ours), None) => ours["value"].is_null() && has("ExtractField") && has("HoistField"),
            };
            match ours.map(without_nulls) {
                _ if is_deliberate => {}
                Ok(ours) if ours == without_nulls(parsed(theirs.clone())) => compared += 1,
                ours => wrong.push(format!(
                    "{steps:?} on {document}\n  ours {:?}\n  theirs {theirs}",
                    ours.map(|value| value.to_string())
                )),
            }
        }
    }
    assert!(
        wrong.is_empty() && compared > 5000,
        "{compared} agree, {} do not:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(8)].join("\n")
    );
}

#[test]
fn random_chains_on_avro_give_schemas_and_data_that_java_reads_whole() {
    let mut questions = Vec::new();
    let mut expected = Vec::new();
    for seed in 0..1500 {
        let mut generator = Generator::new(seed);
        let schema = generator.schema();
        let fields: Vec<_> =
            schema["fields"].as_array().unwrap().iter().map(|field| field["name"].as_str().unwrap()).collect();
        let own = [
            "SetSchemaMetadata$Value schema.namespace=n",
            "SanitizeNames$Value",
            "RepairSchema$Value",
            "RenameTypes$Value regex=gen(.*) replacement=x$1",
        ];
        let rng = &mut generator.rng;
        let steps = (0..rng.usize(1..5)).map(|number| match (rng.u8(..8), random_step(rng, &fields, number)) {
            (0, _) => rng.choice(own).unwrap().to_owned(),
            (1 | 2, step) if step.contains("$Value") && !step.starts_with("Hoist") => {
                step + " replace.null.with.default=true"
            }
            (_, step) => step,
        });
        let mut plan = plan(&steps.collect::<Vec<_>>(), Input::Avro(Schema::parse(&schema.to_string()).unwrap()));
        for _ in 0..3 {
            let result = ours(&mut plan, Some(&generator.datum(&schema)), |schema, bytes| {
                let schema = schema.unwrap().to_string();
                let mut written = json!({ "ask": "decode", "hex": hex::encode(bytes) });
                let value = Codec::new(&schema).decode(bytes).unwrap_or_else(|| panic!("seed {seed}: {schema}"));
                written["schema"] = schema.into();
                json!([written, plain(&value)])
            });
            match result {
                Ok(shown) => [&shown["key"], &shown["value"]]
                    .into_iter()
                    .filter(|shown_part| !shown_part.is_null())
                    .for_each(|shown_part| {
                        questions.push(shown_part[0].clone());
                        expected
                            .push(shown_part[1].as_object().map(|members| members.keys().cloned().collect::<Vec<_>>()));
                    }),
                Err(error) => assert!(
                    ["malformed-schema", "invalid-default", "illegal-name"]
                        .iter()
                        .all(|words| !error.to_string().contains(words)),
                    "seed {seed}: {error}"
                ),
            }
        }
    }
    assert!(questions.len() > 2000, "only {} records passed", questions.len());
    let names = ask_java(questions)
        .into_iter()
        .map(|answer| answer.as_object().map(|members| members.keys().cloned().collect::<Vec<_>>()));
    assert!(names.eq(expected));
}

#[test]
fn every_mode_of_unwrapping_agrees_with_debezium() {
    let [schemas, records] =
        ["schemas", "records"].map(|file| testdata(&format!("captures/shop-debezium/{file}.jsonl")));
    let Capture { schemas, records } = Capture::parse(&schemas, &records).unwrap();
    let schema = schemas.iter().find(|schema| schema.subject == "shop.public.products-value").unwrap();
    let of_schema = records
        .iter()
        .filter_map(|record| record.value.as_ref())
        .filter(|value| value[1..5] == schema.id.to_be_bytes());
    let mut values: Vec<_> = of_schema.map(|value| Some(value[5..].to_vec())).chain([None]).collect();
    // No before and no after, the least of a source, and the op `t`: a truncation.
    values.push(Some(reschema_testkit::bytes("0000 00000000 02 00 000000 0000 0000000000 00 0274 000000")));
    let options = "add.fields=op,lsn:at,source.ts_ms,transaction.id,nothing add.fields.prefix=_ add.headers=op,table:t,total_order route.by.field=sku";
    let modes = ["drop", "tombstone", "rewrite", "rewrite-with-tombstone", "delete-to-tombstone"];
    let chains = modes.map(|mode| {
        [format!("io.debezium.transforms.ExtractNewRecordState delete.tombstone.handling.mode={mode} {options}")]
    });
    let questions = chains.iter().map(|steps| {
        let mut question = question(steps, values.iter().map(|value| json!(value.as_ref().map(hex::encode))).collect());
        question["schema"] = schema.schema.clone().into();
        question
    });
    for (steps, answers) in chains.iter().zip(ask_java(questions)) {
        let mut plan = plan(steps, Input::Avro(Schema::parse(&schema.schema).unwrap()));
        for (value, theirs) in values.iter().zip(answers.as_array().unwrap()) {
            let ours = ours(&mut plan, value.as_deref(), |schema, bytes| {
                let mut row = plain(&Codec::new(&schema.unwrap().to_string()).decode(bytes).unwrap());
                row.as_object_mut()
                    .unwrap()
                    .iter_mut()
                    .filter(|(name, _)| !name.starts_with('_'))
                    .for_each(|(_, value)| *value = json!("column"));
                row
            });
            assert_eq!(ours.unwrap(), parsed(theirs.clone()), "{steps:?}");
        }
        assert_eq!(answers.to_string().contains(r#"__deleted\":\"true"#), steps[0].contains("rewrite"));
    }
}

/// Confluent's `Filter` is not public, but the library that it evaluates its conditions with is.
#[test]
fn random_conditions_of_confluents_filter_agree_with_json_path() {
    fn condition(rng: &mut fastrand::Rng, depth: usize) -> String {
        if depth > 0 && rng.bool() {
            let left = condition(rng, depth - 1);
            let right = condition(rng, depth - 1);
            return rng
                .choice([format!("{left} && {right}"), format!("{left}||{right}"), format!("({left} || {right})")])
                .unwrap();
        }
        let mut pick = |choices: &[&'static str]| *rng.choice(choices).unwrap();
        let field = pick(&["@.whole", "@.real", "@['text']", "@.flag", "@.inner.b.c"]);
        let constants = [
            "0",
            "-1",
            "42",
            "300",
            "0.1",
            "-2.75",
            "9223372036854775806",
            "'42'",
            "\"d\"",
            "'TRUE'",
            "'300'",
            "''",
            "true",
        ];
        let test = match pick(&["==", "!=", "<", "<=", ">", ">=", "in", "nin", "=~"]) {
            "=~" => format!("=~ {}", pick(&[r"/-?\d+/", "/true/i", "/.*a.*/s", "/d/"])),
            list @ ("in" | "nin") => format!("{list} [{}, {}]", pick(&constants), pick(&constants)),
            operator => format!("{operator} {}", pick(&constants)),
        };
        format!("{field} {test}")
    }
    let cases: Vec<_> = (0..4000)
        .map(fastrand::Rng::with_seed)
        .map(|mut rng| (format!("$[?({})]", condition(&mut rng, 2)), document(&mut rng)))
        .filter(|(_, document)| !document.contains("null"))
        .collect();
    let answers = ask_java(
        cases.iter().map(|(path, document)| json!({ "ask": "json-path", "path": path, "document": document })),
    );
    for ((path, document), theirs) in cases.iter().zip(&answers) {
        let mut keys = config(&["io.confluent.connect.transforms.Filter$Value filter.type=include".into()]);
        keys.push(("transforms.t0.filter.condition".into(), path.clone()));
        let mut plan = Chain::from_config(keys).unwrap().plan("t", Input::Bytes, Input::Json);
        let is_kept = plan.apply(Record::new(None, Some(document.as_bytes()))).unwrap().is_some();
        assert_eq!(is_kept, *theirs == true, "{path} on {document}");
    }
    assert!(answers.iter().filter(|answer| **answer == true).count() > 500);
}
