//! `Conform`, from JSON. It reads a document directly if it is the first step, and by its shape after another. Every
//! test here goes both ways.

use reschema_testkit::Generator;
use reschema_transform::Format;

use super::conform::{RULES, new_order};
use super::conversions::ty;
use super::*;

const NO_CHANGE: &str = "ReplaceField$Value";

#[track_caller]
fn read(schema: &str, options: &str, document: &str) -> Result<Value, String> {
    let step = conform(schema, options);
    let [directly, by_shape] = [&[step.as_str()][..], &[NO_CHANGE, &step]]
        .map(|steps| decoded(&mut chain(steps).plan("t", Input::Bytes, Input::Json), document.as_bytes()));
    assert_eq!(directly.as_ref().ok(), by_shape.as_ref().ok(), "{document}: {directly:?} or {by_shape:?}");
    directly
}

fn single(name: &str, token: &str) -> Result<Value, String> {
    read(&record("R", &[("a", &ty(name))]), "", &format!(r#"{{"a":{token}}}"#)).map(|output| output["a"].clone())
}

#[test]
fn the_same_rules_serve_json() {
    let document =
        r#" { "legacy_flag": [1, {}], "items": [{"qty": 2, "sku": "\u00e9\ud83d\ude00\n"}], "\u0069d": 7 } "#;
    let expected = json!({"tenant": "eu", "items": [{"quantity": 2, "sku": "é😀\n"}], "address": null, "order_id": 7});
    assert_eq!(read(&new_order(), RULES, document), Ok(expected));
    assert_eq!(
        read(&new_order(), RULES, r#"{"id":1,"items":[],"city":"Bonn"}"#).unwrap()["address"],
        json!({"city": "Bonn"})
    );
}

#[test]
fn the_schema_is_known_before_any_record() {
    let plan = chain(&["Flatten$Value", &conform(&new_order(), RULES)]).plan("t", Input::Bytes, Input::Json);
    let outcomes = plan.outcomes(&[Part::Value]).unwrap();
    assert_eq!(outcomes[0].schema(Part::Value), Some(&Schema::parse(&new_order()).unwrap()));
}

#[test]
fn values_are_exact() {
    for (name, token, expected) in [
        ("long", "9007199254740993", json!(9_007_199_254_740_993_i64)),
        ("long", "-9223372036854775808", json!(i64::MIN)),
        ("int", "1.20e2", json!(120)),
        ("double", "0.1", json!(0.1)),
        ("double", "0.10000000000000001", json!(0.1)),
        ("double", "5e-324", json!(5e-324)),
        ("float", "0.1", json!(f64::from(0.1_f32))),
        ("float", "123456792", json!(123_456_792.0)),
        ("float", "1.2345679E8", json!(123_456_792.0)),
        ("decimal(20,2)", "123456789012345678.90", json!("00ab54a98ceb1f0ad2")),
        ("decimal(4,2)", r#""-1.5""#, json!("ff6a")),
        ("timestamp-micros", r#""2024-02-29T12:00:00.000001Z""#, json!(1_709_208_000_000_001_i64)),
        ("timestamp-millis", "5", json!(5)),
        ("date", r#""1970-01-02""#, json!(1)),
        ("bytes", r#""AP8=""#, json!("00ff")),
        ("enum(A,B)", r#""B""#, json!("B")),
        ("boolean", "true", json!(true)),
    ] {
        assert_eq!(single(name, token), Ok(expected), "{token} as {name}");
    }
    for (name, token, expected) in [
        ("long", "9223372036854775808", "too large"),
        ("long", "1.5", "fraction"),
        ("long", r#""1""#, "has text in `a`"),
        ("double", "9007199254740993", "rounded"),
        ("double", "1e400", "too large"),
        ("double", "1e-400", "rounded"),
        ("float", "16777217", "rounded"),
        ("float", "123456790", "rounded"),
        ("float", "100000000000.0", "rounded"),
        ("double", "1234567890123456800", "rounded"),
        ("decimal(4,2)", "0.001", "rounded"),
        ("string", "1", "has a number in `a`"),
        ("string", r#""\ud83d""#, "not Unicode"),
        ("string", "null", "has a null in `a`"),
        ("bytes", r#""?""#, "Base64"),
    ] {
        assert_has(&single(name, token).unwrap_err(), expected);
    }
}

#[test]
fn a_key_that_goes_nowhere_makes_the_record_bad() {
    let schema = record("R", &[("a", &optional(INT)), ("in", &optional(&array(&record("I", &[("b", INT)]))))]);
    for (options, document, expected) in [
        (
            "",
            r#"{"a":1,"x":null}"#,
            r#"has a JSON key that fills no field of the given schema and is not listed in transforms.t0.drop: "x""#,
        ),
        ("drop=x", r#"{"in":[{"b":1},{"b":2,"x":3}]}"#, "has a JSON key in `in[]` that"),
        ("from.a=o.a", r#"{"o":{"x":1}}"#, "has a JSON key in `o` that"),
        ("from.a=o.a", r#"{"o":5}"#, "has no object in `o`"),
        ("from.a=z", r#"{"a":1,"z":2}"#, "has both `z` and `a`"),
        ("value.a=5", r#"{"a":1}"#, r#""a""#),
        ("", r#"{"a":1,"a":2}"#, "twice"),
    ] {
        assert_has(&read(&schema, options, document).unwrap_err(), expected);
    }
    for (options, document) in [
        ("drop=*", r#"{"a":1,"x":{"y":[]}}"#),
        ("from.a=o.a drop=o.x", r#"{"o":{"x":0,"a":1}}"#),
        ("from.a=o.a drop=o.*", r#"{"o":{"x":0,"a":1}}"#),
        ("from.a=z,o.a", r#"{"o":null,"a":1}"#),
    ] {
        assert_eq!(read(&schema, options, document), Ok(json!({"a": 1, "in": null})), "{options}");
    }
}

#[test]
fn a_path_into_items_sees_each_of_their_shapes() {
    let schema = record("R", &[("skus", &array(&optional(TEXT)))]);
    let read = |document| read(&schema, "from.skus[]=items[].sku drop=items[].qty", document);
    assert_eq!(
        read(r#"{"items":[{"sku":"a"},{"qty":1,"sku":"b"},null,{}]}"#),
        Ok(json!({"skus": ["a", "b", null, null]}))
    );
    assert_eq!(read(r#"{"items":[]}"#), Ok(json!({"skus": []})));
    for document in [r#"{"items":[{"sku":"a"},{"x":1}]}"#, r#"{"items":[{"sku":"a"},5]}"#] {
        assert!(read(document).is_err(), "{document}");
    }
}

#[test]
fn an_absent_key_takes_the_default_and_a_null_stays() {
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"a","type":["int","null"],"default":5},{"name":"b","type":"int"}]}"#;
    assert_eq!(read(schema, "", r#"{"b":1}"#), Ok(json!({"a": 5, "b": 1})));
    assert_eq!(read(schema, "", r#"{"b":1,"a":null}"#), Ok(json!({"a": null, "b": 1})));
    assert_eq!(read(schema, "", "{}"), Err("the value has no field to fill `b`, which has no default".into()));
}

#[test]
fn a_key_inside_a_null_is_null() {
    let field =
        |ty: &str| format!(r#"{{"type":"record","name":"R","fields":[{{"name":"c","type":{ty},"default":5}}]}}"#);
    let read = |ty, document| read(&field(ty), "from.c=a.b.c", document).map(|output| output["c"].clone());
    for document in [r#"{"a":null}"#, r#"{"a":{"b":null}}"#] {
        assert_eq!(read(r#"["int","null"]"#, document), Ok(json!(null)), "{document}");
        assert_has(&read(INT, document).unwrap_err(), "has a null in `a");
    }
    for document in ["{}", r#"{"a":{"b":{}}}"#] {
        assert_eq!(read(INT, document), Ok(json!(5)), "{document}");
    }
}

#[test]
fn two_arrays_do_not_fill_one() {
    let schema = record("R", &[("l", &array(&record("I", &[("p", &optional(INT)), ("q", &optional(INT))])))]);
    for drop in ["", "drop=*"] {
        let options = format!("from.l[].p=xs[].p from.l[].q=ys[].q {drop}");
        let both = read(&schema, &options, r#"{"xs":[{"p":1}],"ys":[{"q":2}]}"#);
        assert_has(&both.unwrap_err(), "has both `xs` and `ys`");
        assert_eq!(read(&schema, &options, r#"{"ys":[{"q":2}]}"#), Ok(json!({"l": [{"p": null, "q": 2}]})));
    }
}

#[test]
fn an_object_becomes_the_smallest_record_that_holds_it_or_a_map() {
    let card = record("Card", &[("n", INT), ("pan", TEXT)]);
    let cash = record("Cash", &[("n", INT)]);
    let schema = record("R", &[("pay", &array(&format!("[{card},{cash},{}]", map(LONG))))]);
    let document = json!({"pay": [{"n": 1}, {"pan": "4", "n": 2}, {"n": 3, "z": 4}]});
    assert_eq!(read(&schema, "", &document.to_string()), Ok(document));
}

#[test]
fn a_predicate_picks_the_documents_to_conform() {
    let step = conform(&record("A", &[("a", INT)]), "drop=kind predicate=p");
    let predicate = [("", "p"), (".p.type", "FieldMatches$Value"), (".p.field", "kind"), (".p.values", "a")];
    let mut keys = reschema_testkit::chain(&[&step]);
    keys.extend(predicate.map(|(key, value)| (format!("predicates{key}"), value.to_owned())));
    let chain = Chain::from_config(keys).unwrap().with_output_format(Part::Value, Format::Avro);
    let mut plan = chain.plan("t", Input::Bytes, Input::Json);
    assert_eq!(decoded(&mut plan, br#"{"kind":"a","a":1}"#), Ok(json!({"a": 1})));
    assert_has(&decoded(&mut plan, br#"{"kind":"b","b":""}"#).unwrap_err(), "no transform gives it a schema");
}

#[test]
fn later_steps_work_on_the_avro() {
    let steps = [&conform(&new_order(), RULES), "ExtractField$Value field=address", "Cast$Value spec=city:int32"];
    let mut plan = chain(&steps).plan("t", Input::Bytes, Input::Json);
    assert_eq!(decoded(&mut plan, br#"{"id":1,"items":[],"city":"5"}"#), Ok(json!({"city": 5})));
    assert_eq!(decoded(&mut plan, br#"{"id":1,"items":[]}"#), Ok(json!(null)));
}

#[test]
fn recursive_schemas_are_read_to_any_depth() {
    let schema = record("N", &[("v", INT), ("kids", &optional(&array(r#""N""#)))]);
    let tree = |key: &str| json!({key: 1, "kids": [{key: 2, "kids": [{key: 3, "kids": null}, {key: 4, "kids": []}]}]});
    assert_eq!(read(&schema, "from.v=w", &tree("w").to_string()), Ok(tree("v")));
    assert_has(&read(&schema, "", r#"{"v":1,"kids":[{"v":2,"kids":[{"v":3,"x":0}]}]}"#).unwrap_err(), r#""x""#);
    assert_has(&read(&schema, "", &r#"{"v":1,"kids":["#.repeat(1000)).unwrap_err(), "limits.json.depth");
}

#[test]
fn only_valid_json_passes_and_both_readings_agree() {
    let schema = record(
        "R",
        &[
            ("a", &array(&format!(r#"["double",{}]"#, map(TEXT)))),
            ("d", &optional(&record("D", &[("e", r#""boolean""#)]))),
        ],
    );
    let document = r#"{"a":[1,-2.5e3,{"b":"c\n\u00e9"}],"d":{"e":true,"f":null},"g":[{"h":0}]}"#;
    let step = conform(&schema, "drop=*");
    let mut plans =
        [&[step.as_str()][..], &[NO_CHANGE, &step]].map(|steps| chain(steps).plan("t", Input::Bytes, Input::Json));
    let mut rng = Generator::new(1).rng;
    let mut passed = 0;
    for _ in 0..5000 {
        let mut mutant = document.as_bytes().to_vec();
        mutant[rng.usize(..document.len())] = *rng.choice(b"{}[]\",:\\ 0.e-ntx\n\xff").unwrap();
        let [directly, by_shape] = plans.each_mut().map(|plan| value(plan, &mutant).ok());
        assert_eq!(directly, by_shape, "{}", mutant.escape_ascii());
        assert!(directly.is_none() || serde_json::from_slice::<Value>(&mutant).is_ok(), "{}", mutant.escape_ascii());
        passed += usize::from(directly.is_some());
    }
    assert!(passed > 300, "{passed}");
}

#[test]
fn avro_comes_back_from_its_json_and_neither_way_allocates() {
    let mut compared = 0;
    for seed in 0..150 {
        let mut generator = Generator::new(seed);
        let schema = generator.schema();
        let input = Input::Avro(Schema::parse(&schema.to_string()).unwrap());
        let mut to_json = Chain::default().with_output_format(Part::Value, Format::Json).plan("t", Input::Bytes, input);
        let keys = [
            ("transforms", "c"),
            ("transforms.c.type", "Conform$Value"),
            ("transforms.c.schema.text", &schema.to_string()),
        ];
        let mut to_avro = Chain::from_config(keys).unwrap().plan("t", Input::Bytes, Input::Json);
        for _ in 0..10 {
            let datum = generator.datum(&schema);
            let document = value(&mut to_json, &datum).unwrap().unwrap();
            serde_json::from_slice::<Value>(&document).unwrap();
            // A union's branch may be another one, as JSON does not name it, but the value is the same.
            let back = value(&mut to_avro, &document).unwrap_or_else(|error| panic!("seed {seed}: {error}")).unwrap();
            assert_eq!(
                parse_bytes(&value(&mut to_json, &back).unwrap().unwrap()),
                parse_bytes(&document),
                "seed {seed}"
            );
            compared += usize::from(back == datum);
            let mut out = Vec::with_capacity(1 << 20);
            let both_ways = || {
                for (plan, input) in [(&mut to_json, &datum), (&mut to_avro, &document)] {
                    plan.apply(Record::new(None, Some(input))).unwrap().unwrap().write(Part::Value, &mut out).unwrap();
                }
            };
            assert_eq!(allocation_counter::measure(both_ways).count_total, 0, "seed {seed}");
        }
    }
    assert!(compared > 500, "{compared}");
}

fn parse_bytes(document: &[u8]) -> Value {
    serde_json::from_slice(document).unwrap()
}
