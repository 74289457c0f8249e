//! Times finer than milliseconds, Debezium's types, and the logical types of Avro 1.12.

use super::*;

fn debezium(base: &str, name: &str) -> String {
    format!(r#"{{"type":"{base}","connect.name":"io.debezium.time.{name}","connect.version":1}}"#)
}

fn logical(base: &str, name: &str) -> String {
    format!(r#"{{"type":"{base}","logicalType":"{name}"}}"#)
}

fn variable_decimal() -> String {
    let name = "io.debezium.data.VariableScaleDecimal";
    let mut ty = parse(&record(name, &[("scale", INT), ("value", r#""bytes""#)]));
    ty["connect.name"] = name.into();
    ty.to_string()
}

/// The type and the value that the field `f` gets.
fn converted(step: &str, ty: &str, input: Value) -> Result<(Value, Value), String> {
    let schema = record("R", &[("f", ty)]);
    let value = migrate(&mut plan(&[step.trim()], &schema), &schema, &json!({ "f": input }))?;
    Ok((rewritten(&[step.trim()], &schema)["fields"][0]["type"].clone(), value["f"].clone()))
}

fn warnings(step: &str, ty: &str) -> String {
    outcome(&[step], &record("R", &[("f", ty)])).warnings().iter().map(Finding::to_string).collect()
}

#[test]
fn more_than_three_s_are_a_fraction_both_ways() {
    let step = "TimestampConverter$Value field=f format=yyyy-MM-dd'T'HH:mm:ss.SSSSSS";
    let micros = logical("long", "timestamp-micros");
    let parse = format!("{step} target.type=Timestamp");
    for (text, count) in [("1970-01-01T00:00:01.000456", 1_000_456), ("1969-12-31T23:59:59.123456", -876_544)] {
        assert_eq!(converted(&format!("{step} target.type=string"), &micros, count.into()).unwrap().1, text);
        assert_eq!(converted(&format!("{parse} target.precision=microseconds"), TEXT, text.into()).unwrap().1, count);
    }
    assert_eq!(converted(&parse, TEXT, "1970-01-01T00:00:01.000456".into()).unwrap().1, 1000);
}

#[test]
fn a_cut_to_milliseconds_is_warned_of_and_target_precision_avoids_it() {
    let step = "TimestampConverter$Value field=f target.type=Timestamp";
    let micros = debezium("long", "MicroTimestamp");
    assert_has(&warnings(step, &micros), "set transforms.t0.target.precision=microseconds");
    assert_eq!(warnings(step, &debezium("long", "Timestamp")), "");
    for (precision, name, count) in [
        ("milliseconds", "timestamp-millis", 1234),
        ("microseconds", "timestamp-micros", 1_234_567),
        ("nanoseconds", "timestamp-nanos", 1_234_567_000),
    ] {
        let step = format!("{step} target.precision={precision}");
        let (ty, value) = converted(&step, &micros, 1_234_567.into()).unwrap();
        assert_eq!((&ty["logicalType"], value, warnings(&step, &micros)), (&json!(name), json!(count), String::new()));
    }
    assert_has(
        &converted(&format!("{step} target.precision=nanoseconds"), &micros, i64::MAX.into()).unwrap_err(),
        "`f`",
    );
}

#[test]
fn the_timestamp_converter_takes_several_fields() {
    let schema = record("R", &[("a", LONG), ("b", LONG), ("c", LONG)]);
    for fields in ["fields=a,c", "field=a,c", "field=a fields=c"] {
        let step = format!("TimestampConverter$Value {fields} target.type=string format=yyyy");
        let value = migrate(&mut plan(&[&step], &schema), &schema, &json!({ "a": 0, "b": 0, "c": -1 }));
        assert_eq!(value.unwrap(), json!({ "a": "1970", "b": 0, "c": "1969" }));
    }
}

#[test]
fn debeziums_times_become_logical_types_with_their_values() {
    for (base, name, options, input, expected_type, expected) in [
        ("int", "Date", "", json!(-3), "date", json!(-3)),
        ("int", "Time", "", json!(5), "time-millis", json!(5)),
        ("long", "MicroTime", "", json!(5), "time-micros", json!(5)),
        ("long", "Timestamp", "", json!(5), "local-timestamp-millis", json!(5)),
        ("long", "Timestamp", "timestamps=utc", json!(5), "timestamp-millis", json!(5)),
        ("long", "MicroTimestamp", "", json!(5), "local-timestamp-micros", json!(5)),
        ("long", "NanoTimestamp", "timestamps=utc", json!(5), "timestamp-nanos", json!(5)),
        ("string", "ZonedTimestamp", "", json!("1970-01-01T00:00:01.000002Z"), "timestamp-micros", json!(1_000_002)),
        (
            "string",
            "ZonedTimestamp",
            "text.precision=nanoseconds",
            json!("1970-01-01T00:00:00.000000007Z"),
            "timestamp-nanos",
            json!(7),
        ),
        (
            "string",
            "ZonedTimestamp",
            "drop.offsets=true",
            json!("1970-01-01T01:00:01+01:00"),
            "timestamp-micros",
            json!(1_000_000),
        ),
        ("string", "ZonedTime", "", json!("00:00:02.5Z"), "time-micros", json!(2_500_000)),
        ("string", "IsoDate", "", json!("1970-01-03Z"), "date", json!(2)),
        ("string", "IsoTime", "", json!("00:00:01Z"), "time-micros", json!(1_000_000)),
        ("string", "IsoTimestamp", "", json!("1970-01-01T00:00:01Z"), "local-timestamp-micros", json!(1_000_000)),
    ] {
        let step = format!("ToLogicalTypes$Value {options}");
        let (ty, value) = converted(&step, &debezium(base, name), input.clone()).unwrap();
        assert_eq!((&ty["logicalType"], &value), (&json!(expected_type), &expected), "{name} {options}");
        assert!(!ty.to_string().contains("debezium"), "{ty}");

        let nested = array(&record("Inner", &[("g", &optional(&debezium(base, name)))]));
        let (_, value) = converted(&step, &nested, json!([{ "g": input }, { "g": null }])).unwrap();
        assert_eq!(value, json!([{ "g": expected }, { "g": null }]));
    }
}

#[test]
fn what_a_logical_type_would_lose_is_a_bad_record_or_stays_with_a_warning() {
    for (base, name, input, expected) in [
        ("string", "ZonedTimestamp", json!("1970-01-01T00:00:00.000000007Z"), "text.precision=nanoseconds"),
        ("string", "ZonedTimestamp", json!("1970-01-01T01:00:00+01:00"), "drop.offsets"),
        ("string", "ZonedTimestamp", json!("infinity"), "`f`"),
        ("long", "MicroTime", json!(90_000_000_000_i64), "`f`"),
    ] {
        assert_has(&converted("ToLogicalTypes$Value", &debezium(base, name), input).unwrap_err(), expected);
    }
    let nanos = debezium("long", "NanoTime");
    assert_eq!(converted("ToLogicalTypes$Value", &nanos, 7.into()).unwrap(), (parse(&nanos), json!(7)));
    assert_has(&warnings("ToLogicalTypes$Value", &nanos), "[no-logical-type]");
    assert_eq!(warnings("ToLogicalTypes$Value exclude=f", &nanos), "");
}

#[test]
fn a_decimal_whose_scale_varies_becomes_a_big_decimal_or_one_of_a_given_scale() {
    let schema = record("R", &[("f", &variable_decimal())]);
    // 123.45
    let input = "04 04 3039";
    assert_eq!(
        rewritten(&["ToLogicalTypes$Value"], &schema)["fields"][0]["type"],
        parse(&logical("bytes", "big-decimal"))
    );
    assert_body(&["ToLogicalTypes$Value"], &schema, input, "08 04 3039 04");
    assert_body(&["ToLogicalTypes$Value decimal.precision=9 decimal.scale=3"], &schema, input, "06 01e23a");
    for options in ["decimal.precision=9 decimal.scale=1", "decimal.precision=4 decimal.scale=2"] {
        let mut plan = plan(&[&format!("ToLogicalTypes$Value {options}")], &schema);
        assert_has(&value(&mut plan, &bytes(input)).unwrap_err().to_string(), "`f`");
    }
}

#[test]
fn big_decimals_and_fixed_uuids_are_masked_and_cast_as_their_values() {
    let big = record("R", &[("f", &logical("bytes", "big-decimal"))]);
    assert_body(&["MaskField$Value fields=f"], &big, "08 04 3039 04", "06 02 00 00");
    assert_body(&["MaskField$Value fields=f replacement=-1.5"], &big, "08 04 3039 04", "06 02 f1 02");
    assert_eq!(
        decoded(&mut plan(&["Cast$Value spec=f:string"], &big), &bytes("08 04 3039 04")).unwrap()["f"],
        "123.45"
    );

    let uuid = record("R", &[("f", r#"{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}"#)]);
    let text = decoded(&mut plan(&["Cast$Value spec=f:string"], &uuid), &bytes("00112233445566778899aabbccddeeff"));
    assert_eq!(text.unwrap()["f"], "00112233-4455-6677-8899-aabbccddeeff");
}

#[test]
fn a_logical_type_on_the_wrong_base_type_is_ignored() {
    for (base, name) in [("long", "date"), ("int", "timestamp-millis"), ("long", "time-millis"), ("int", "time-micros")]
    {
        assert_eq!(converted("Cast$Value spec=f:string", &logical(base, name), 3.into()).unwrap().1, "3", "{name}");
    }
}
