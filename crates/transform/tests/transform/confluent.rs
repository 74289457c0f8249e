//! Confluent's transforms, with the rules of its documentation. `Filter` also runs beside JsonPath, in the tests with Java.

use super::*;

const CONFLUENT: &str = "io.confluent.connect.transforms.";

fn order() -> String {
    let customer = record("Customer", &[("land", TEXT), ("mail", TEXT)]);
    record("Order", &[("kind", &optional(TEXT)), ("at", LONG), ("customer", &customer)])
}

fn confluent(step: &str) -> Plan {
    plan(&[&format!("{CONFLUENT}{step}")], &order())
}

fn datum(kind: Option<&str>) -> Vec<u8> {
    Codec::new(&order()).encode(&json!({ "kind": kind, "at": 86_400_000, "customer": { "land": "de", "mail": "a@b" } }))
}

/// The topic that the record goes to, `dropped`, or the error.
fn fate(plan: &mut Plan, record: Record<'_>) -> String {
    match plan.apply(record) {
        Ok(Some(rewritten)) => rewritten.outcome().topic().to_owned(),
        Ok(None) => "dropped".to_owned(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn drop_makes_one_part_null() {
    let value = datum(None);
    for (step, expected) in [("Drop$Key", [false, true]), ("Drop$Value schema.behavior=retain", [true, false])] {
        let mut plan = confluent(step);
        let rewritten = plan.apply(Record::new(Some(b"k"), Some(&value))).unwrap().unwrap();
        assert_eq!(Part::BOTH.map(|part| rewritten.write(part, &mut Vec::new()).unwrap()), expected);
    }
}

#[test]
fn extract_topic_takes_a_field_a_path_or_a_header() {
    let value = datum(Some("paid"));
    let without = datum(None);
    let headers = [("to", Some(&b"first"[..])), ("to", Some(&b"last"[..]))];
    for (step, value, expected) in [
        ("ExtractTopic$Value field=kind", &value, "paid"),
        ("ExtractTopic$Value field=$.customer.land field.format=JSON_PATH", &value, "de"),
        ("ExtractTopic$Value field=kind skip.missing.or.null=true", &without, "db-orders"),
        ("ExtractTopic$Value field=kind", &without, "set transforms.t0.skip.missing.or.null=true"),
        ("ExtractTopic$Value field=$.customer.mail field.format=JSON_PATH", &value, "a@b"),
        ("ExtractTopic$Header field=to", &value, "last"),
        ("ExtractTopic$Header field=other", &value, "no header `other`"),
    ] {
        assert_has(&fate(&mut confluent(step), Record::new(None, Some(value)).with_headers(&headers)), expected);
    }
}

#[test]
fn the_message_timestamp_router_takes_the_first_key_that_has_a_value() {
    let step = "MessageTimestampRouter message.timestamp.keys=kind,at";
    for (options, kind, expected) in [
        ("", None, "db-orders-1970.01.02"),
        ("", Some("2024-02-29T23:30:00-02:00"), "db-orders-2024.03.01"),
        (
            "message.timestamp.format=dd/MM/yyyy topic.timestamp.format=yyyy-MM topic.format=x${timestamp}",
            Some("29/02/2024"),
            "x2024-02",
        ),
        ("message.timestamp.format=dd/MM/yyyy", Some("30/02/2024"), "`kind`"),
    ] {
        let mut plan = confluent(format!("{step} {options}").trim());
        assert_has(&fate(&mut plan, Record::new(None, Some(&datum(kind)))), expected);
    }
    assert_has(&fate(&mut confluent(step), Record::new(None, None)), "has none of `kind`, `at`");
}

#[test]
fn the_tombstone_handler_drops_or_refuses_only_tombstones() {
    for (step, expected) in
        [("TombstoneHandler", "dropped"), ("TombstoneHandler behavior=fail", "behavior is set to fail")]
    {
        assert_has(&fate(&mut confluent(step), Record::new(None, None)), expected);
        assert_eq!(fate(&mut confluent(step), Record::new(None, Some(&datum(None)))), "db-orders");
    }
}

#[test]
fn dots_reach_nested_fields_in_confluents_replace_field_and_not_in_kafkas() {
    let value = |plan: &mut Plan| decoded(plan, &datum(None)).unwrap();
    assert_eq!(value(&mut confluent("ReplaceField$Value exclude=customer.mail"))["customer"], json!({ "land": "de" }));
    assert_eq!(value(&mut plan(&["ReplaceField$Value exclude=customer.mail"], &order()))["customer"]["mail"], "a@b");
    assert_eq!(value(&mut confluent("Flatten$Value delimiter=_"))["customer_land"], "de");
}

#[test]
fn a_filter_says_what_becomes_of_a_record_without_the_field() {
    let step = "Filter$Value filter.condition=$[?(@.kind=='paid'&&@.at>5)] filter.type=include";
    for (options, kind, expected) in [
        ("", Some("paid"), "db-orders"),
        ("", Some("open"), "dropped"),
        ("", None, "set transforms.t0.missing.or.null.behavior"),
        ("missing.or.null.behavior=include", None, "db-orders"),
        ("missing.or.null.behavior=exclude", None, "dropped"),
    ] {
        let mut plan = confluent(format!("{step} {options}").trim());
        assert_has(&fate(&mut plan, Record::new(None, Some(&datum(kind)))), expected);
    }
}

fn load_error(step: &str) -> String {
    Chain::from_config(reschema_testkit::chain(&[step])).unwrap_err().to_string()
}

#[test]
fn any_other_condition_is_refused_by_name_when_the_job_loads() {
    for (condition, named) in [
        ("$[?(@.a.length()>1)]", "length"),
        ("$[?(@.a==@.b)]", "two fields"),
        ("$[?(!(@.a==1))]", "!"),
        ("$..a[?(@.b==1)]", ".."),
        ("$[?(@.a[0]==1)]", "[0]"),
        ("$[?(@.a==null)]", "null"),
    ] {
        let error = load_error(&format!("{CONFLUENT}Filter$Value filter.type=include filter.condition={condition}"));
        assert_has(&error, "transforms.t0.filter.condition");
        assert_has(error.split("A supported condition").next().unwrap(), named);
    }
}

#[test]
fn a_class_is_not_taken_for_another_of_the_same_simple_name() {
    for (class, expected) in [
        (
            "io.debezium.transforms.Filter",
            "the nearest equivalent in reschema is io.confluent.connect.transforms.Filter$Value",
        ),
        ("com.example.MaskField$Value", "the nearest equivalent in reschema is MaskField, which is another class"),
        ("io.debezium.transforms.Cast$Value", "unknown transform"),
        ("io.confluent.transforms.NullFilter", "the nearest equivalent in reschema is TombstoneHandler"),
        ("Filter$Value", "by a condition, use io.confluent.connect.transforms.Filter"),
    ] {
        assert_has(&load_error(class), expected);
    }
}
