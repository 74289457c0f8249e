//! Where the transforms on fields go beyond Connect.

use reschema_testkit::record;

use super::*;

const V2: &str = "field.syntax.version=V2";

/// What the one field `v` of this type becomes.
fn converted(step: &str, ty: &str, body: &str) -> Result<Value, Error> {
    shown(&mut plan(&[step], &record("R", &[("v", ty)])), Record::new(None, Some(&bytes(body))))
        .map(|record| record["value"]["v"].clone())
}

fn debezium(primitive: &str, name: &str) -> String {
    json!({ "type": primitive, "connect.name": format!("io.debezium.{name}") }).to_string()
}

#[test]
fn masks_and_exclusions_follow_aliases_and_other_steps_warn_of_them() {
    let schema = |beside: &str| {
        format!(
            r#"{{"type":"record","name":"U","fields":[{{"name":"person","aliases":["user"],"type":{{"type":"record","name":"P",
            "fields":[{{"name":"mail","aliases":["email"],"type":"string"}},{{"name":"{beside}","type":"string"}}]}}}}]}}"#
        )
    };
    let step = |step: &str| format!("{step} field.syntax.version=V2");
    let mask = step("MaskField$Value fields=user.email");
    let exclude = step("ReplaceField$Value exclude=user.email");
    assert_body(&[&mask], &schema("name"), "0261 0262", "00 0262");
    assert_body(&[&exclude], &schema("name"), "0261 0262", "0262");
    // A field that has the name wins over one that has it as an alias.
    assert_body(&[&exclude], &schema("email"), "0261 0262", "0261");

    let renamed = outcome(&[&step("Cast$Value spec=person.email:int32")], &schema("name"));
    assert_eq!(renamed.warnings().iter().map(|warning| warning.code()).collect::<Vec<_>>(), ["renamed-field"]);
}

#[test]
fn fine_timestamps_and_debeziums_types_are_understood() {
    let text = "Cast$Value spec=v:string";
    let micros = r#"{"type":"long","logicalType":"timestamp-micros"}"#;
    let variable = record("io.debezium.data.VariableScaleDecimal", &[("scale", r#""int""#), ("value", r#""bytes""#)]);
    let zoned = format!("36 {}", hex_of("1970-01-01T01:00:00.5+01:00"));
    for (step, ty, body, expected) in [
        (text, micros.to_owned(), "01", json!("1969-12-31T23:59:59.999999Z")),
        (text, r#"{"type":"long","logicalType":"timestamp-millis"}"#.into(), "01", json!("1969-12-31T23:59:59.999Z")),
        (text, debezium("long", "time.NanoTimestamp"), "02", json!("1970-01-01T00:00:00.000000001")),
        (text, debezium("long", "time.MicroTime"), "02", json!("00:00:00.000001Z")),
        (text, debezium("int", "time.Date"), "01", json!("1969-12-31")),
        (text, variable.clone(), "04 04 30 39", json!("123.45")),
        ("Cast$Value spec=v:float64", variable.clone(), "04 04 30 39", json!(123.45)),
        ("MaskField$Value fields=v", variable, "04 04 30 39", json!({ "scale": 0, "value": "00" })),
        (text, r#"{"type":"enum","name":"E","symbols":["A","B"]}"#.into(), "02", json!("B")),
        (text, r#"["null","int","boolean"]"#.into(), "04 01", json!("true")),
        (
            "TimestampConverter$Value field=v target.type=unix unix.precision=nanoseconds",
            micros.into(),
            "02",
            json!(1000),
        ),
        (
            "TimestampConverter$Value field=v target.type=Timestamp",
            debezium("int", "time.Date"),
            "02",
            json!(86_400_000),
        ),
        (
            "TimestampConverter$Value field=v target.type=unix",
            debezium("string", "time.ZonedTimestamp"),
            &zoned,
            json!(500),
        ),
        (
            "MaskField$Value fields=v replacement=1.5",
            r#"{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}"#.into(),
            "02 07",
            json!("0096"),
        ),
        ("MaskField$Value fields=v", r#"{"type":"enum","name":"E","symbols":["A"]}"#.into(), "00", json!("")),
    ] {
        assert_eq!(converted(step, &ty, body).unwrap(), expected, "{step} on {ty}");
    }
}

fn hex_of(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_date_that_does_not_exist_and_a_pattern_that_cannot_be_parsed_are_refused() {
    let parse = |format: &str, text: &str| {
        converted(
            &format!("TimestampConverter$Value field=v target.type=unix format={format}"),
            r#""string""#,
            &format!("{:02x} {}", 2 * text.len(), hex_of(text)),
        )
    };
    assert_eq!(parse("yyyyMMdd", "19700102T").unwrap(), 86_400_000);
    for (format, text) in [("yyyy-MM-dd", "2023-02-30"), ("ss.SSS", "01.000123"), ("yyyy", "é")] {
        assert!(
            parse(format, text).unwrap_err().to_string().contains(&format!("`v` does not fit the format `{format}`"))
        );
    }
    for options in ["target.type=unix format=YYYY-ww", "target.type=string format=yyyy-MM-ddTHH", "target.type=string"]
    {
        let error =
            Chain::from_config(reschema_testkit::chain(&[&format!("TimestampConverter$Value {options}")])).unwrap_err();
        assert_eq!(error.key(), "transforms.t0.format");
    }
}

#[test]
fn a_changed_type_keeps_nothing_stale_and_a_renamed_field_keeps_its_doc() {
    let ty = json!([{ "type": "int", "logicalType": "date", "connect.name": "io.debezium.time.Date", "connect.default": 1 }, "null"]);
    let schema = json!({ "type": "record", "name": "R", "fields": [{ "name": "v", "type": ty, "default": 1, "doc": "kept", "connect.default": 1 }] });
    let steps = ["Cast$Value spec=v:string", "ReplaceField$Value renames=v:w renames.alias=true"];
    let field =
        json!({ "name": "w", "type": ["string", "null"], "default": "1970-01-02", "doc": "kept", "aliases": ["v"] });
    assert_eq!(rewritten(&steps, &schema.to_string())["fields"], json!([field]));
    assert_body(&steps, &schema.to_string(), "02", "02");
    assert_body(&["Cast$Value spec=v:int64 replace.null.with.default=true"], &schema.to_string(), "02", "00 02");
}

#[test]
fn nested_fields_are_reached_and_a_shared_type_must_change_everywhere() {
    let row = record("Row", &[("id", r#""int""#), ("mail", r#""string""#)]);
    let schema = record("E", &[("before", &format!(r#"["null",{row}]"#)), ("after", r#"["null","Row"]"#)]);
    let after = |step: &str| {
        shown(&mut plan(&[&format!("{step} {V2}")], &schema), Record::new(None, Some(&bytes("00 02 54 02 61"))))
            .unwrap()["value"]
            .clone()
    };
    assert_eq!(
        after("MaskField$Value fields=after.mail"),
        json!({ "before": null, "after": { "id": 42, "mail": "" } })
    );
    assert_eq!(after("Cast$Value spec=before.id:string,after.id:string")["after"]["id"], "42");
    assert_eq!(after("ReplaceField$Value include=after.id renames=after.id:n"), json!({ "after": { "n": 42 } }));
    let steps = [
        format!("ReplaceField$Value exclude=before {V2}"),
        format!("TimestampConverter$Value field=after.id target.type=string format=SSS {V2}"),
    ];
    assert_body(&[&steps[0], &steps[1]], &schema, "00 02 54 02 61", "02 06 30 34 32 02 61");
    assert_eq!(refusal(&[&format!("Cast$Value spec=after.id:string {V2}")], &schema).code(), "conflicting-definitions");
}

#[test]
fn no_field_is_overwritten_and_no_mask_misses_unnoticed() {
    let schema = record("R", &[("a", r#""int""#), ("b", r#""int""#)]);
    for step in ["ReplaceField$Value renames=a:b", "InsertField$Value topic.field=a"] {
        assert_eq!(refusal(&[step], &schema).code(), "duplicate-field");
    }
    assert_body(&["ReplaceField$Value blacklist=a", "ReplaceField$Value whitelist=b"], &schema, "02 04", "04");
    let masking = chain(&["MaskField$Value fields=a,c"]);
    let usage_of = |schema: &str| {
        masking.plan("t", Input::Bytes, Input::Avro(Schema::parse(schema).unwrap())).explore(&[Part::Value], None).usage
    };
    // What another plan has matched counts only once it is merged.
    let other_usage = usage_of(&record("R", &[("c", r#""int""#)]));
    let mut usage = usage_of(&schema);
    let leaks = masking.leaks(&usage);
    assert!(leaks[0].is_error() && leaks[0].message().contains("`c`"));
    usage.merge(&other_usage);
    assert_eq!(masking.leaks(&usage), []);
}

#[test]
fn tombstones_stay_tombstones() {
    for step in [
        "MaskField$Value fields=a",
        "HeaderFrom$Value fields=a headers=a operation=move",
        "ValueToKey fields=a",
        "HoistField$Value field=a",
    ] {
        let shown = shown(&mut plan(&[step], &record("R", &[("a", r#""int""#)])), Record::new(None, None)).unwrap();
        assert_eq!(shown, json!({ "topic": "db-orders", "key": null, "value": null, "headers": [] }));
    }
}
