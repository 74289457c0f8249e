//! Random records through Connect's own converters and transforms, and through us. The bytes must be the same.

use fastrand::Rng;
use reschema_testkit::{bytes, random_step, record};
use serde_json::{Value, json};

use crate::support::worker::{
    Case, Comparison, JSON_CONVERTER, STRING_CONVERTER, assert_agreement, compare, written_by_connect,
};

const FIELDS: [&str; 9] = ["whole", "real", "text", "flag", "time", "date", "amount", "inner", "list"];

/// A schema, and values of it.
struct Column(Value, Vec<Value>);

fn column(rng: &mut Rng, name: &str) -> Column {
    let logical = |ty: &str, name: &str| json!({ "type": ty, "name": format!("org.apache.kafka.connect.data.{name}"), "version": 1 });
    let (mut schema, values) = match (name, rng.u8(..4)) {
        ("whole", 0) => (json!({ "type": "int8" }), json!([0, -128, 42])),
        ("whole", 1) => (json!({ "type": "int16" }), json!([-1, 300, 42])),
        ("whole", 2) => (json!({ "type": "int32" }), json!([70000, -5, 42])),
        ("whole", _) => (json!({ "type": "int64" }), json!([i64::MIN / 4096, 3_000_000_000_i64, 42])),
        ("real", 0 | 1) => (json!({ "type": "float" }), json!([0.1, -2.75, 1e10, 3])),
        ("real", _) => (json!({ "type": "double" }), json!([0.1, 1.0e-5, 300.9, 3e9])),
        ("text", _) => (json!({ "type": "string" }), json!(["42", "TRUE", "", "a\"\\é\n\u{8}\u{1f}/😀\u{7f}"])),
        ("flag", _) => (json!({ "type": "boolean" }), json!([true, false])),
        ("time", 0 | 1) => (logical("int64", "Timestamp"), json!([1_700_000_000_123_i64, 90_000_001])),
        ("time", _) => (json!({ "type": "int64" }), json!([1_700_000_000, -86_400_001])),
        ("date", 0) => (logical("int32", "Date"), json!([19782, 2])),
        ("date", 1) => (logical("int32", "Time"), json!([1, 86_399_999])),
        ("date", _) => (json!({ "type": "string" }), json!(["2024-02-29", "19691231", "07-jul-99"])),
        ("amount", 0) => (json!({ "type": "bytes" }), json!(["", "AP8="])),
        ("amount", scale) => {
            let mut schema = logical("bytes", "Decimal");
            schema["parameters"] = json!({ "scale": ([0, 0, 2, 9][usize::from(scale)]).to_string() });
            (schema, json!(["MDk=", "+w==", "AA==", "AQAAAAAAAAAAAAAAAAAAAAAA"]))
        }
        ("inner", _) => {
            let Column(schema, values) = structure(rng, &["whole", "text", "amount"]);
            (schema, values.into())
        }
        (_, kind) => {
            let item = *rng.choice(&["whole", "text", "amount", "inner"]).unwrap();
            let Column(item, values) = column(rng, item);
            let each = |wrap: fn(&Value) -> Value| values.iter().map(wrap).collect::<Value>();
            match kind {
                0 | 1 => (json!({ "type": "array", "items": item }), json!([[], values])),
                2 => {
                    let keys = json!({ "type": "string", "optional": rng.bool() });
                    (json!({ "type": "map", "keys": keys, "values": item }), each(|value| json!({ "k\n": value })))
                }
                _ => (
                    json!({ "type": "map", "keys": { "type": "int32" }, "values": item }),
                    each(|value| json!([[7, value]])),
                ),
            }
        }
    };
    let mut values = values.as_array().unwrap().clone();
    if !matches!(name, "inner" | "list") && rng.u8(..5) == 0 {
        let default = rng.choice(&values).unwrap();
        // Connect's `Cast` throws on a default that is no number.
        schema["default"] = if name == "text" { &values[0] } else { default }.clone();
    }
    if rng.u8(..6) == 0 {
        schema["doc"] = "A \"doc\"\t😀".into();
    }
    if rng.bool() {
        schema["optional"] = true.into();
        values.push(Value::Null);
    }
    Column(schema, values)
}

fn structure(rng: &mut Rng, names: &[&str]) -> Column {
    let mut fields = Vec::new();
    let mut rows = vec![json!({}); 4];
    for name in names {
        let Column(mut schema, values) = column(rng, name);
        schema["field"] = (*name).into();
        fields.push(schema);
        rows.iter_mut().for_each(|row| row[name] = rng.choice(&values).unwrap().clone());
    }
    let mut schema = json!({ "type": "struct", "fields": fields });
    if rng.bool() {
        schema["name"] = (*rng.choice(&["shop.Row", "row-1"]).unwrap()).into();
        schema["version"] = 3.into();
        schema["parameters"] = json!({ "b": "1", "a": "2" });
    }
    Column(schema, rows)
}

/// Cases without steps, whose values are envelopes as Connect writes them.
fn envelopes(count: u64) -> Vec<Case> {
    let case = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let Column(schema, rows) = structure(rng, &FIELDS);
        let envelope = |row: &Value| [None, Some(json!({ "schema": schema, "payload": row }).to_string().into_bytes())];
        let decimals = *rng.choice(&["BASE64", "NUMERIC"]).unwrap();
        let keys = [("value.converter", JSON_CONVERTER), ("value.converter.decimal.format", decimals)];
        Case::new(&[""; 0], &keys, rows.iter().map(envelope).collect())
    };
    let cases: Vec<_> = (0..count).map(case).collect();
    cases.iter().zip(written_by_connect(&cases)).map(|(case, records)| Case { records, ..case.clone() }).collect()
}

fn with_steps(case: &Case, steps: &[String], keys: &[(&str, &str)]) -> Case {
    let mut config = case.config.clone();
    config.extend(Case::new(steps, keys, Vec::new()).config);
    Case { config, ..case.clone() }
}

/// Each of these is a row of the table of differences.
fn is_listed_difference(Comparison { ours, theirs, context }: &Comparison) -> bool {
    let has = |text: &str| context.contains(text);
    let without_defaults = |shown: &Value| {
        let mut value: Value = serde_json::from_str(shown["value"].as_str().unwrap_or("null")).unwrap();
        for field in value["schema"]["fields"].as_array_mut().into_iter().flatten() {
            field.as_object_mut().unwrap().shift_remove("default");
        }
        value
    };
    let without_needless_digits =
        |shown: &Value| shown.to_string().replace("1.70000004E12", "1.7E12").replace("2.25179981E15", "2.2517998E15");
    match (ours, theirs) {
        // A value that a later step discards is never converted.
        (Ok(_), Err(_)) if ["Replace", "Extract", "Mask"].iter().any(|step| has(&format!("t1.type={step}"))) => true,
        (Ok(_), Err(error)) => [
            "Flatten transformation does not support MAP",
            "Cannot mask value of type",
            "Cannot convert to",
            "does not correspond to a known timestamp type format",
            "Unexpected type in Cast transformation",
            "Unable to mask value",
            "Decimal value has mismatching scale",
        ]
        .iter()
        .any(|known| error.contains(known)),
        (Err(error), Ok(_)) => ["[wrong-type]", "not a valid date", "is not a single value", "too far from 1970"]
            .iter()
            .any(|words| error.contains(words)),
        // Connect's `Flatten` puts defaults in place of nulls whatever it is told.
        (Ok(_), Ok(_)) if has("Flatten") && has(r#"\"default\":"#) && has(":null") => true,
        (Ok(ours), Ok(theirs))
            if has("float32") && without_needless_digits(ours) == without_needless_digits(theirs) =>
        {
            true
        }
        // A masked decimal has the scale of its schema.
        (Ok(_), Ok(_)) if has("MaskField") && has("fields=amount") && has("NUMERIC") => true,
        (Ok(ours), Ok(theirs)) => {
            (has("TimestampConverter") || has("Flatten")) && without_defaults(ours) == without_defaults(theirs)
        }
        (Err(_), Err(_)) => true,
    }
}

#[test]
fn random_chains_on_envelopes_give_the_bytes_that_connect_gives() {
    let mut cases = envelopes(1200);
    for (seed, case) in cases.iter_mut().enumerate() {
        let rng = &mut Rng::with_seed(seed as u64);
        let mut steps: Vec<_> = (0..rng.usize(1..3)).map(|number| random_step(rng, &FIELDS, number)).collect();
        // What follows it would show whether the outermost struct is optional, in which the two may differ.
        steps.truncate(steps.iter().position(|step| step.starts_with("ExtractField")).map_or(steps.len(), |at| at + 1));
        if rng.u8(..10) == 0 {
            steps.insert(0, "SetSchemaMetadata$Value schema.name=a.B schema.version=2".into());
        }
        let decimals = case.config["value.converter.decimal.format"].clone();
        let keys = [("key.converter", JSON_CONVERTER), ("key.converter.decimal.format", &decimals)];
        *case = with_steps(case, &steps, &keys);
    }
    assert_agreement(&compare(&cases), 3000, is_listed_difference);
}

fn single_converters() -> Vec<String> {
    let numbers = ["Short", "Integer", "Long", "Float", "Double", "Boolean", "ByteArray"];
    numbers
        .iter()
        .map(|name| format!("org.apache.kafka.connect.converters.{name}Converter"))
        .chain([STRING_CONVERTER.into()])
        .collect()
}

#[test]
fn a_key_that_the_chain_makes_has_the_bytes_that_its_converter_gives() {
    let converters =
        [single_converters(), vec![JSON_CONVERTER.to_owned(); 3], vec![STRING_CONVERTER.to_owned(); 3]].concat();
    let mut cases = envelopes(1500);
    for (seed, case) in cases.iter_mut().enumerate() {
        let rng = &mut Rng::with_seed(seed as u64);
        let field = *rng.choice(&FIELDS).unwrap();
        let steps = match rng.u8(..4) {
            0 => vec![format!(
                "ValueToKey fields={}",
                if field == "text" { field.into() } else { format!("{field},text") }
            )],
            _ => vec![format!("ValueToKey fields={field}"), format!("ExtractField$Key field={field}")],
        };
        let keys = [
            ("key.converter", rng.choice(&converters).unwrap().as_str()),
            ("key.converter.schemas.enable", *rng.choice(&["true", "false"]).unwrap()),
            ("key.converter.decimal.format", *rng.choice(&["BASE64", "NUMERIC"]).unwrap()),
        ];
        *case = with_steps(case, &steps, &keys);
    }
    assert_agreement(&compare(&cases), 2000, |Comparison { ours, theirs, .. }| match (ours, theirs) {
        // A number of another type is written if it fits.
        (Ok(_), Err(error)) => error.contains("Failed to serialize to"),
        (Err(error), Ok(theirs)) => {
            theirs["key"].is_null() || ["it holds bytes", "it holds a map"].iter().any(|known| error.contains(known))
        }
        _ => false,
    });
}

#[test]
fn keys_made_of_avro_and_of_plain_json_have_the_bytes_that_their_converters_give() {
    let decimal = r#"{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}"#;
    let schema =
        record("R", &[("id", r#""int""#), ("big", r#""long""#), ("name", r#"["null","string"]"#), ("amount", decimal)]);
    let avro =
        Case { schema: Some(schema), ..Case::new(&[""; 0], &[], vec![[None, Some(bytes("54 01 02 04c3a9 04 3039"))]]) };
    let document = br#"{"id":42,"big":-1,"name":"\u00e9","amount":1e7}"#.to_vec();
    let plain = [("value.converter", JSON_CONVERTER), ("value.converter.schemas.enable", "false")];
    let json = Case::new(&[""; 0], &plain, vec![[None, Some(document)]]);
    let mut cases = Vec::new();
    for case in [avro, json] {
        for converter in single_converters().iter().map(String::as_str).chain([JSON_CONVERTER]) {
            for (field, is_extracted) in
                ["id", "big", "name", "amount"].into_iter().flat_map(|field| [(field, true), (field, false)])
            {
                let mut steps = vec![format!("ValueToKey fields={field}"), "ExtractField$Value field=id".to_owned()];
                if is_extracted {
                    steps.push(format!("ExtractField$Key field={field}"));
                }
                let keys = [("key.converter", converter), ("key.converter.schemas.enable", "true")];
                cases.push(with_steps(&case, &steps, &[&keys[..], &plain, &[("value.format", "json")]].concat()));
            }
        }
    }
    assert_agreement(&compare(&cases), 28, |Comparison { ours, theirs, .. }| match (ours, theirs) {
        (Ok(_), Err(error)) => error.contains("Failed to serialize to"),
        // Schemaless JSON keeps its spelling.
        (Ok(ours), Ok(_)) => ["\\u00e9", "1e7"].iter().any(|spelling| ours["key"].as_str().unwrap().contains(spelling)),
        _ => false,
    });
}

#[test]
fn single_values_are_read_as_their_converters_read_them() {
    let inputs =
        ["", "01", "02", "002a", "0000002a", "3fc00000", "8000000000000000", "0000000000000100", "3432", "c3a9"];
    let records: Vec<_> = inputs.iter().map(|input| [None, Some(bytes(input))]).collect();
    let mut cases = Vec::new();
    for converter in single_converters() {
        let name = converter.rsplit('.').next().unwrap().trim_end_matches("Converter").replace("ByteArray", "bytes");
        for step in
            ["HoistField$Value field=v", "Cast$Value spec=string", "Cast$Value spec=int64", "Cast$Value spec=float64"]
        {
            let keys = [
                ("connector.converter", converter.as_str()),
                ("value.converter", JSON_CONVERTER),
                ("value.format", &name),
                ("target.value.format", "json-envelope"),
            ];
            cases.push(Case::new(&[step], &keys, records.clone()));
        }
        cases.push(Case::new(
            &["HoistField$Value field=v", "ExtractField$Value field=v"],
            &[("value.converter", &converter)],
            records.clone(),
        ));
    }
    assert_agreement(&compare(&cases), 80, |Comparison { ours, theirs, context }| match (ours, theirs) {
        (Err(error), Ok(_)) => error.contains("is not text in UTF-8"),
        (Ok(_), Err(_)) => context.contains("ByteArray"),
        _ => false,
    });
}
