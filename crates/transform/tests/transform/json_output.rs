//! Avro that is written as plain JSON.

use reschema_transform::Format;

use super::conversions::ty;
use super::*;

fn written(steps: &[&str], schema: &str, hex: &str) -> Result<String, String> {
    let chain = chain(steps).with_output_format(Part::Value, Format::Json);
    let mut plan = chain.plan("t", Input::Bytes, Input::Avro(Schema::parse(schema).unwrap()));
    assert_eq!(plan.outcomes(&[Part::Value]).unwrap()[0].schema(Part::Value), None);
    let document = value(&mut plan, &bytes(hex)).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(document.unwrap()).unwrap())
}

#[test]
fn values_are_written_as_the_manual_says() {
    for (name, hex, expected) in [
        ("long", "feffffffffffffffff01", "9223372036854775807"),
        ("float", "cdcccc3d", "0.1"),
        ("double", "000000000000f03f", "1.0"),
        ("double", "000000000000f87f", r#""NaN""#),
        ("float", "000080ff", r#""-Infinity""#),
        ("string", "08 22 0a c3a9", r#""\"\né""#),
        ("bytes", "04 00ff", r#""AP8=""#),
        ("fixed(1)", "ff", r#""/w==""#),
        ("enum(A,B)", "02", r#""B""#),
        ("decimal(9,2)", "04 ff6a", "-1.50"),
        ("decimal(9,9)", "02 01", "0.000000001"),
        ("variable", "02 02 0f", "1.5"),
        ("date", "01", r#""1969-12-31""#),
        ("time-millis", "02", r#""00:00:00.001""#),
        ("time-millis", "01", "-1"),
        ("timestamp-millis", "00", r#""1970-01-01T00:00:00.000Z""#),
        ("timestamp-millis", "feffffffffffffffff01", "9223372036854775807"),
        ("MicroTimestamp", "02", r#""1970-01-01T00:00:00.000001""#),
    ] {
        assert_eq!(written(&[], &ty(name), hex), Ok(expected.to_owned()), "{name}");
    }
}

#[test]
fn unions_have_no_wrappers_and_the_steps_come_first() {
    let schema = record("R", &[("a", &optional(&record("I", &[("b", &array(&optional(INT)))]))), ("m", &map(INT))]);
    let datum = "02 04 00 0202 00  02 026b 04 00";
    assert_eq!(written(&[], &schema, datum), Ok(r#"{"a":{"b":[null,1]},"m":{"k":2}}"#.into()));
    assert_eq!(written(&[FLAT], &schema, datum), Ok(r#"{"a_b":[null,1],"m":{"k":2}}"#.into()));
}

#[test]
fn what_json_cannot_hold_is_a_bad_record() {
    assert_has(&written(&[], &record("R", &[("a", TEXT)]), "02 ff").unwrap_err(), "as JSON: `a` is not UTF-8");
    assert_has(&written(&[], &array(r#""null""#), "feffffffffffffff7f 00").unwrap_err(), "limits.json.bytes");
}

#[test]
fn an_envelope_is_read_and_written_without_allocating() {
    use reschema_transform::{Converter, DecimalFormat, Envelope};
    let schema =
        json!({ "type": "struct", "fields": [{ "field": "a", "type": "string" }, { "field": "b", "type": "int32" }] });
    let envelope = json!({ "schema": schema, "payload": { "b": 1, "a": "x\n" } }).to_string();
    let input = Input::Converter(Converter::Json(Envelope::Always, DecimalFormat::Base64));
    let mut plan = chain(&["ReplaceField$Value exclude=b"]).plan("t", Input::Bytes, input);
    let mut out = Vec::new();
    let mut rewrite = || {
        out.clear();
        plan.apply(Record::new(None, Some(envelope.as_bytes())))
            .unwrap()
            .unwrap()
            .write(Part::Value, &mut out)
            .unwrap();
    };
    rewrite();
    assert_eq!(allocation_counter::measure(rewrite).count_total, 0);
    assert!(out.ends_with(br#""payload":{"a":"x\n"}}"#));
}
