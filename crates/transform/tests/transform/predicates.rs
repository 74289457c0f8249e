//! `FieldMatches`.

use super::*;

/// Drops the records that the predicate holds for, after `steps`.
fn filter(predicate: &str, steps: &[&str]) -> Result<Chain, String> {
    let mut keys = reschema_testkit::chain(&[steps, &["Filter predicate=p"]].concat());
    keys.push(("predicates".into(), "p".into()));
    for word in predicate.split(' ') {
        let (option, value) = word.split_once('=').unwrap_or(("type", word));
        keys.push((format!("predicates.p.{option}"), value.into()));
    }
    Chain::from_config(keys).map_err(|error| error.to_string())
}

fn schema() -> String {
    let status = r#"{"type":"enum","name":"S","symbols":["NEW","PAID"]}"#;
    record("R", &[("status", status), ("ship", &optional(&record("A", &[("zip", &optional(INT))])))])
}

#[test]
fn it_holds_for_the_text_of_a_field_and_never_for_null() {
    let inputs = [
        json!({"status": "NEW", "ship": {"zip": 10115}}),
        json!({"status": "PAID", "ship": {"zip": null}}),
        json!({"status": "PAID", "ship": null}),
    ];
    for (options, expected) in [
        ("field=status values=PAID,LOST", [false, true, true]),
        ("field=status pattern=N.", [false; 3]),
        ("field=ship.zip pattern=.*", [true, false, false]),
        ("field=ship.zip values=10115,null", [true, false, false]),
    ] {
        let chain = filter(&format!("FieldMatches$Value {options}"), &[]).unwrap();
        let mut avro = chain.plan("t", Input::Bytes, Input::Avro(Schema::parse(&schema()).unwrap()));
        let mut json = chain.plan("t", Input::Bytes, Input::Json);
        let holds = |plan: &mut Plan, value: &[u8]| plan.apply(Record::new(None, Some(value))).unwrap().is_none();
        for (input, expected) in inputs.iter().zip(expected) {
            assert_eq!(holds(&mut avro, &Codec::new(&schema()).encode(input)), expected, "{options} on {input}");
            assert_eq!(holds(&mut json, input.to_string().as_bytes()), expected, "{options} on {input}");
        }
        assert!(avro.apply(Record::new(Some(b"k"), None)).unwrap().is_some(), "a tombstone passes");
        assert!(!holds(&mut json, br#"{"status":{"a":1},"ship":[]}"#));
    }
}

#[test]
fn it_sees_what_earlier_steps_made_and_can_test_a_whole_key() {
    let chain =
        filter("FieldMatches$Key field= values=7", &["ValueToKey fields=a", "ExtractField$Key field=a"]).unwrap();
    let mut plan = chain.plan("t", Input::Bytes, Input::Json);
    assert!(plan.apply(Record::new(None, Some(br#"{"a":7}"#))).unwrap().is_none());
    assert!(plan.apply(Record::new(None, Some(br#"{"a":8}"#))).unwrap().is_some());
}

#[test]
fn a_field_that_no_schema_has_is_an_error() {
    let chain = filter("FieldMatches$Value field=stauts values=A", &[]).unwrap();
    let plan = chain.plan("t", Input::Bytes, Input::Avro(Schema::parse(&schema()).unwrap()));
    let leaks = chain.leaks(&plan.explore(&[Part::Value], None).usage);
    assert!(leaks[0].is_error() && leaks[0].message().contains("`stauts`"), "{leaks:?}");
}

#[test]
fn wrong_options_are_refused() {
    for (predicate, expected) in [
        ("FieldMatches field=a values=1", "FieldMatches$Value"),
        ("FieldMatches$Value field=a", "either `values` or `pattern`"),
        ("FieldMatches$Value field=a value=1", "did you mean `values`"),
        ("FieldMatches$Value field=a values=1 pattern=1", "not both"),
        ("FieldMatches$Value field=a[].b values=1", "tests a single value"),
    ] {
        assert_has(&filter(predicate, &[]).unwrap_err(), expected);
    }
    let on_key = filter("FieldMatches$Key field=a values=1", &[]).unwrap();
    assert!(on_key.check_formats(Some(reschema_transform::Format::Bytes), None).is_err());
}
